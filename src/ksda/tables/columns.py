"""Deciding what each column of a training table is: numbers, categories, or no feature at all."""

import re
from collections import Counter
from datetime import date, time, timedelta
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats
from ksda._utils.errors import InputError
from ksda.data import cells
from ksda.data.sheet import Sheet
from ksda.representations.columns import checked_numbers

_MOST_CATEGORIES = 100
_SHORTEST_COUNTER = 10
_NO_NAME = re.compile(r"|Unnamed: \d+|__index_level_\d+__|\.\.\.1")
_ID = re.compile(
    r"(?i:(.*[ _.-])?id|id[ _.-]\D.*|(sample|patient|subject|row|case|record)id)|.*[a-z]I[Dd]"
)
_NUMBERING = re.compile(
    r"#|index|idx|row|(.*[ _.-])?(no\.?|nr\.?|number)|sample|patient|subject", re.I
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T].*)?|\d\d?[/.]\d\d?[/.]\d\d(\d\d)?( .*)?")
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?([^\d\s.,]{1,6})")

# A column's categories, or the reason to leave it out, or None if it holds numbers.
Kind = list[str] | str | None


def decide_kind(
    sheet: Sheet,
    place: int,
    role: str | None,
    column: "pd.Series[Any] | None",
    first_numbers: Floats,
    is_whole: bool,
) -> Kind:
    """`role` is "keep" or "categorical" if the user named the column.

    Plain numbers come not as `column` but as their first block, which may be the whole.
    """
    name, is_doubted = sheet.names[place], sheet.may_hold_ids and role is None
    if is_doubted and (reason := _reason_by_name(name)):
        return reason
    if column is not None:
        kind = _read_kind(column, place, sheet, is_text=role == "categorical")
        if isinstance(kind, str) and role == "keep":
            return None if kind == "an ID" else _read_kind(column, place, sheet, is_text=True)
        return kind
    if not is_doubted or not len(first_numbers):
        return None
    if is_whole and np.isnan(first_numbers[0]) and np.isnan(first_numbers).all():
        return "empty"
    return "an ID" if _numbers_the_rows(name, first_numbers) else None


def _reason_by_name(name: str) -> str | None:
    if _NO_NAME.fullmatch(name):
        return "no name"
    return "an ID" if _ID.fullmatch(name) else None


def _numbers_the_rows(name: str, values: Any) -> bool:
    """Distinct whole numbers, with a name that says so or with few gaps."""
    if values[0] % 1 > 0 or values[-1] % 1 > 0:
        return False
    values = values[np.isfinite(values)]
    is_named = len(values) > 2 and _NUMBERING.fullmatch(name) is not None
    if not is_named and (len(values) < _SHORTEST_COUNTER or np.ptp(values) > 1.25 * len(values)):
        return False
    return bool((values % 1 == 0).all() and len(np.unique(values)) == len(values))


def _read_kind(column: "pd.Series[Any]", place: int, sheet: Sheet, *, is_text: bool) -> Kind:
    if not is_text:
        filled = column.dropna()
        if column.dtype.kind in "mM" or 2 * sum(map(_is_date, filled.iloc[:50])) > len(
            filled.iloc[:50]
        ):
            return "dates or times"
        values, wrong, _ = cells.numbers(column, sheet.decimal)
        if not wrong.any() and np.isnan(values).all():
            return "empty"
        numbers = values[np.isfinite(values)]
        # Many different numbers beside a word or two, such as ND, are measurements too.
        is_varied = len(np.unique(numbers)) > 3 * len(set(cells.texts(column[wrong])))
        if len(numbers) >= wrong.sum() or is_varied or column.dtype.kind in "biuf":
            advice = ", or name the column in --categorical or --ignore"
            values = checked_numbers(column, place, sheet, advice)
            return "an ID" if _numbers_the_rows(sheet.names[place], values) else None
    counts = Counter(cells.texts(column))
    n_filled = len(column) - counts[""]
    distinct = len(counts) - ("" in counts)
    if is_text and distinct <= 10 * _MOST_CATEGORIES:
        return sorted(counts)
    if is_text or distinct > min(_MOST_CATEGORIES, max(0.7 * n_filled, 2)):
        _refuse_units(counts, place, sheet)
        return (
            "an ID or free text" if distinct > n_filled / 2 else f"{distinct} categories, too many"
        )
    return sorted(counts)


def _is_date(cell: object) -> bool:
    if isinstance(cell, str):
        return _DATE.fullmatch(cell.strip()) is not None
    return isinstance(cell, date | time | timedelta)


def _refuse_units(counts: Counter[str], place: int, sheet: Sheet) -> None:
    units = Counter(match[1] for text in counts if (match := _WITH_UNIT.fullmatch(text)))
    for unit, count in units.most_common(1):
        if count > len(counts) / 2:
            raise InputError(
                f"{sheet.path}, column {sheet.names[place]!r}: its numbers end in {unit!r}. "
                "Move that to the header, or name the column in --ignore."
            )
