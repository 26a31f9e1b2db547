"""Deciding what a training table's column holds: numbers, categories, or no feature at all."""

import re
import warnings
from collections import Counter
from datetime import date, time, timedelta
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.validation import InputError
from ksda.inputs import cells
from ksda.inputs.sheet import Sheet

MOST_INDICATORS = 100  # a column with more categories is described by their class shares
_MOST_LEVELS = 20
_MOST_DOSES = 10  # so few values such as "5 mg" may well be meant as categories
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T].*)?|\d\d?[/.]\d\d?[/.]\d\d(\d\d)?( .*)?")
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?([^\d\s.,]{1,6})")
FREE_TEXT = "an ID or free text"

# A column's categories, or the reason to leave it out, or None if it holds numbers.
Kind = list[str] | str | None
Kinds = dict[int, list[str] | None]  # by place, for the columns that are used


def kind_of(column: "pd.Series[Any]", place: int, sheet: Sheet) -> Kind:
    """What the column holds, judged by its cells. ids.py also considers its name."""
    first = column.dropna().iloc[:50]
    if column.dtype.kind in "mM" or 2 * sum(map(is_date, first)) > len(first):
        return "dates or times"
    read = cells.numbers(column, sheet.decimal)
    numbers = read.values[np.isfinite(read.values) & ~read.below & ~read.above]
    if not read.wrong.any() and not len(numbers):
        if read.above.any() or len(set(cells.texts(column[read.below]))) > 1:  # such as <5 and <10
            return categories_of(column)
        return "always below the limit" if read.below.any() else "empty"
    # A column of many different numbers and a word or two holds measurements, even if most cells
    # hold the word. Calling it numeric makes the reader report that word as a fault.
    is_word = read.wrong | read.above
    is_varied = len(np.unique(numbers)) > 3 * len(set(cells.texts(column[is_word])))
    is_numeric = len(numbers) >= read.wrong.sum() or is_varied or column.dtype.kind in "biuf"
    # In a file numerals are numbers, unless words are common among them, as in 2, 3, 4 and 5more.
    is_scale = not is_varied and is_word.mean() >= 0.1 and not (numbers % 1).any()
    if is_numeric and not ((sheet.is_frame or is_scale) and _holds_levels(column, read)):
        return None
    counts = Counter(cells.texts(column))
    n_filled, distinct = len(column) - counts[""], len(counts) - ("" in counts)
    is_free_text, unit = distinct > max(0.7 * n_filled, 2), _common_unit(counts)
    fault = f"{sheet.path}, column {sheet.names[place]!r}: its numbers end in {unit!r}"
    if unit and (is_free_text or distinct > MOST_INDICATORS):
        raise InputError(f"{fault}. Move that to the header, or leave the column out (--ignore).")
    if unit and distinct > _MOST_DOSES:
        warnings.warn(
            f"{fault}, so they count as {distinct} categories, in no order. If they are "
            "measurements, move the unit to the header.",
            stacklevel=2,
        )
    return FREE_TEXT if is_free_text else sorted(counts)


def categories_of(column: "pd.Series[Any]") -> list[str]:
    return sorted(set(cells.texts(column)))


def _holds_levels(column: "pd.Series[Any]", read: cells.Numbers) -> bool:
    """Whether numerals are categories, such as the answers "1" to "5".

    pandas also stores measurements as text, if one cell holds a typo or a mark such as "?".
    """
    is_word = read.wrong | read.above  # a scale may end in >3
    has_fractions = not read.wrong.any() and (read.values[np.isfinite(read.values)] % 1).any()
    if isinstance(dtype := column.dtype, pd.CategoricalDtype):
        return not (dtype.categories.dtype.kind in "iuf" and (dtype.ordered or has_fractions))
    if has_fractions:
        return False
    if pd.api.types.infer_dtype(column) != "string" or read.below.any():
        return False
    texts = cells.texts(column)
    has_marks = (np.isnan(read.values) & ~is_word & (texts != "")).any()
    if has_marks and not is_word.any():
        return False
    has_typo = read.wrong.sum() == 1
    return len(set(texts)) <= min(_MOST_LEVELS, len(texts) / 3) and not has_typo


def is_date(cell: object) -> bool:
    if isinstance(cell, str):
        return _DATE.fullmatch(cell.strip()) is not None
    return isinstance(cell, date | time | timedelta)


def _common_unit(counts: Counter[str]) -> str | None:
    """The unit that follows the number in most of the different cells, as in "5 mg"."""
    units = Counter(match[1] for text in counts if (match := _WITH_UNIT.fullmatch(text)))
    return next((unit for unit, count in units.items() if count > len(counts) / 2), None)
