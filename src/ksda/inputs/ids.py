"""Which of a table's columns are features, and which only name or number its rows."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats, Mask
from ksda.inputs import cells, known_names
from ksda.inputs.column_kinds import FREE_TEXT, MOST_INDICATORS, Kind, categories_of, kind_of
from ksda.inputs.numbers import checked_numbers
from ksda.inputs.people import is_column_of_names
from ksda.inputs.sheet import Sheet

_SHORTEST_COUNTER = 10
_NO_NAME = re.compile(r"|Unnamed: \d+|__index_level_\d+__|\.\.\.1")
_ID = re.compile(
    r"(?i:(.*[ _.-])?id|id[ _.-]\D.*|(sample|patient|subject|row|case|record)id)|.*[a-z]I[Dd]"
)
_NUMBERING = re.compile(
    r"#|index|idx|row|(.*[ _.-])?(no\.?|nr\.?|number|code|order)|sample|patient|subject|"
    r"bar.?code|accession|serial",
    re.I,
)
_AN_ID, _UNNAMED, _NAMES = "an ID", "no name", "names"
_NO_FEATURES = {
    "a counter's summary of unassigned reads": known_names.COUNTER_SUMMARY,
    "a record of the sample's origin": known_names.ORIGIN,
}


def decide_kind(
    sheet: Sheet,
    place: int,
    role: str | None,
    column: "pd.Series[Any] | None",
    first_numbers: Floats,
    is_whole: bool,
) -> Kind:
    """What a column holds, by its name, its cells and the `role` that the user gave it.

    A column of plain numbers may be too long to hold. So `column` is then None, and `first_numbers`
    holds its first block. `is_whole` says whether that block is all there is.
    """
    name, is_doubted = sheet.names[place], sheet.may_hold_ids and role is None
    if role == "ignore":
        return "ignored"
    reason = reason_by_name(sheet, place) if role is None else None
    # A saved index has no name, but neither have the measurements under a merged heading.
    if reason and not (reason == _UNNAMED and sheet.is_frame and _has_fractions(column)):
        return reason
    if column is not None:
        if is_doubted and is_column_of_names(name, cells.texts(column[:2000])):
            return _NAMES
        kind = categories_of(column) if role == "categorical" else kind_of(column, place, sheet)
        if kind is None:
            flags = ", or name the column in --categorical or --ignore"
            advice = ', or give the column the dtype "category"' if sheet.is_frame else flags
            values = checked_numbers(column, place, sheet, advice, allows_limits=True).values
            return _AN_ID if is_doubted and _numbers_the_rows(name, values) else None
        if role is not None:
            return categories_of(column) if isinstance(kind, str) else kind
        is_declared = sheet.is_frame and (column.dtype == "category" or not is_doubted)
        count = len(kind) - ("" in kind) if isinstance(kind, list) else 0
        if count > MOST_INDICATORS and not is_declared:
            is_id = 2 * count > np.sum(~cells.are_empty(column))
            unless = "" if sheet.is_frame else " without --categorical"
            return FREE_TEXT if is_id else f"{count} categories, too many{unless}"
        return kind
    if not is_doubted or not len(first_numbers):
        return None
    if is_whole and np.isnan(first_numbers[0]) and np.isnan(first_numbers).all():
        return "empty"
    return _AN_ID if _numbers_the_rows(name, first_numbers) else None


def may_be_no_features(start: Floats, n_rows: int) -> Mask:
    """Marks the columns of numbers that could be empty or IDs, judged by their first few rows.

    This quick test clears nearly every column of a wide table, so that few need a closer look.
    """
    if not len(start):
        return np.zeros(start.shape[1], bool)
    ordered = np.sort(np.where(np.isinf(start), np.nan, start), axis=0)
    is_measured = (ordered % 1 > 0).any(axis=0) | (np.diff(ordered, axis=0) == 0).any(axis=0)
    is_spread = (np.fmax.reduce(ordered) - ordered[0] > 1.25 * n_rows) & (ordered[0] < 10**5)
    return np.asarray(~is_measured & ~is_spread)


def ids_by_name(sheet: Sheet) -> set[int]:
    """The columns that must be read as typed, since a long ID would lose digits as a float."""
    names = enumerate(sheet.names[: sheet.width] if sheet.may_hold_ids else ())
    named = {
        place
        for place, name in names
        if _NO_NAME.fullmatch(name) or is_named_like_an_id(name) or _known_reason(name)
    }
    return named | {place for place, role in sheet.declared.items() if role in ("ID", "meta")}


def long_codes(sheet: Sheet, first: pd.DataFrame) -> dict[Any, str]:
    """Integers of 16 digits or more are IDs, here as in a text file. A float cannot hold them."""
    integers = first[:200].select_dtypes(["int64", "uint64"]) if sheet.may_hold_ids else first[[]]
    return dict.fromkeys(integers.columns[integers.astype(float).min() >= 10**15], _AN_ID)


def is_id(name: str) -> bool:
    """Whether the name alone shows that a column is an ID, as sample_id does."""
    return bool(_ID.fullmatch(name))


def is_named_like_an_id(name: str) -> bool:
    """This includes names such as "number" or "sample", for which the values must decide."""
    return bool(_ID.fullmatch(name) or _NUMBERING.fullmatch(name))


def id_reason(sheet: Sheet, place: int, column: "pd.Series[Any]") -> str | None:
    """For a column that a fitted model does not use, why it may be an ID."""
    texts = cells.texts(column)
    is_distinct = len(set(texts)) == len(texts) and cells.numbers(column, sheet.decimal).wrong.all()
    return reason_by_name(sheet, place) or (FREE_TEXT if is_distinct else None)


def reason_by_name(sheet: Sheet, place: int) -> str | None:
    if (declared := sheet.declared.get(place)) in ("ID", "meta"):
        return _AN_ID if declared == "ID" else "declared as no feature"
    if not sheet.may_hold_ids:
        return None
    if _NO_NAME.fullmatch(sheet.names[place]):
        return _UNNAMED
    return _AN_ID if _ID.fullmatch(sheet.names[place]) else _known_reason(sheet.names[place])


def _known_reason(name: str) -> str | None:
    return next((why for why, pattern in _NO_FEATURES.items() if pattern.fullmatch(name)), None)


def names_rows(reason: str) -> bool:
    """Whether a column that was left out for this reason may name the samples or their subjects."""
    return reason in (_AN_ID, _UNNAMED, _NAMES, FREE_TEXT) or "too many" in reason


def _has_fractions(column: "pd.Series[Any] | None") -> bool:
    values = pd.Series() if column is None else pd.to_numeric(column, errors="coerce")
    return bool((values[np.isfinite(values)] % 1).any())


def ranks_among(found: dict[int, Kind], sheet: Sheet) -> set[int]:
    """A table has a row counter or two. If more columns look like one, they hold ranks."""
    counters = {place for place, kind in found.items() if kind == _AN_ID}
    counters -= ids_by_name(sheet) if counters else set()
    return counters if len(counters) > 2 else set()


def _numbers_the_rows(name: str, values: Any) -> bool:
    """Whether a column of numbers is an ID. Its values must be whole and distinct.

    That is enough under a name such as "number". Otherwise they must also count up with few values
    skipped, in any order, or be long serial numbers that mostly rise.
    """
    first, last = float(values[0]), float(values[-1])
    if first % 1 > 0 or last % 1 > 0:
        return False
    values = values[np.isfinite(values)]
    if len(values) < 3 or not (values % 1 == 0).all():
        return False
    if not _NUMBERING.fullmatch(name):
        if len(values) < _SHORTEST_COUNTER:
            return False
        # Measurements that the file is sorted by would not share their leading digits.
        is_serial = values[0] >= 10**5 and np.ptp(values) < values[0] / 10
        mostly_rises = np.mean(np.diff(values) > 0) > 0.9
        if np.ptp(values) > 1.25 * len(values) and not (is_serial and mostly_rises):
            return False
    return len(np.unique(values)) == len(values)
