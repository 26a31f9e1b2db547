"""Whether a long table's features are places on an axis, such as times or wavelengths."""

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices, Mask
from ksda._utils.validation import InputError
from ksda.inputs import cells
from ksda.inputs.column_kinds import is_date
from ksda.inputs.ids import is_id
from ksda.inputs.known_names import ANNOTATION, MEASURED, SPECTRAL, TIME
from ksda.inputs.samples.trace import Trace
from ksda.inputs.sheet import Hints, Sheet, name_key

_CLOCK = re.compile(r"(\d+ days?,? )?\d\d?:\d\d:\d\d(\.\d+)?")
_UNIT = re.compile(r"(?<![^ _(\[/])(s|ms|min|nm|cm-1)[)\]]?$")
_HALF_A_DAY = 12 * 3600

Kind = Literal["spectrum", "recording"]


class Axis(NamedTuple):
    places: Floats  # one for each row of the long table
    names: NDArray[Any]  # the same as text, so that 400 and 400.0 are one
    unit: str
    kind: Kind | None  # of the traces. None if the samples share their readings, and form a table.


def find_axis(
    texts: NDArray[Any], rows: Indices, sheet: Sheet, places: list[int], n_values: int, hints: Hints
) -> Axis | None:
    """None if the features are only names, as Entrez numbers are. `rows` numbers the samples."""
    name = sheet.names[places[0]]
    is_time, is_spectral = (bool(p.fullmatch(name)) for p in (TIME, SPECTRAL))
    if len(places) > 1 or (not is_time and (is_id(name) or MEASURED.fullmatch(name))):
        return None
    numbers, unit = _seconds(texts, rows, sheet, name), "s"
    if numbers is not None:
        is_time = True
    else:
        read = cells.numbers(pd.Series(texts, dtype=object), sheet.decimal)
        is_bad = ~np.isfinite(read.values) | read.unsure | read.below | read.above
        if (is_time or is_spectral) and is_bad.any() and (read.unsure.any() or is_bad.mean() < 0.1):
            raise InputError(
                f"{sheet.path}, column {name!r}: {texts[is_bad][0][:60]!r} is not a plain number. "
                "Correct it, or see --decimal."
            )
        if is_bad.any():
            return None
        numbers, unit = read.values, found[1] if (found := _UNIT.search(name[-9:])) else ""
    columns, distinct = pd.factorize(numbers)
    names = np.array(list(map(cells.as_text, distinct)), dtype=object)
    filled = len(pd.unique(rows * len(distinct) + columns)) / (len(distinct) * (rows.max() + 1))

    kind: Kind | None = "recording" if is_time or n_values > 1 else "spectrum"
    expected = set(map(name_key, hints.expected_names or ()))
    if hints.sample_kind in ("spectrum", "recording"):
        kind = "spectrum" if hints.sample_kind == "spectrum" and n_values == 1 else "recording"
    elif n_values == 1 and (filled == 1 or 2 * len(expected & set(names)) > len(names)):
        kind = None
    elif n_values == 1 and not (is_time or is_spectral):
        # Under a name that tells nothing, these may be numbered features or peaks, with gaps.
        if _counts_up(numbers, rows):
            kind = "recording"
        elif filled >= 0.5 or not (numbers % 1).any() or ANNOTATION.fullmatch(name):
            kind = None
    return Axis(numbers, names[columns], unit, kind)


def _seconds(texts: NDArray[Any], rows: Indices, sheet: Sheet, name: str) -> Floats | None:
    """If these are timestamps, the seconds since each sample's first."""
    codes, distinct = pd.factorize(texts)
    stamps = pd.Series(distinct, dtype=object)
    times: Any
    if clock := _CLOCK.fullmatch(distinct[0]):
        times = pd.to_timedelta(stamps, errors="coerce")
    elif is_date(distinct[0]):
        times = pd.to_datetime(stamps, format="ISO8601", utc=True, errors="coerce")
    else:
        return None
    if times.isna().any():
        raise InputError(
            f"{sheet.path}, column {name!r}: {distinct[times.isna()][0][:60]!r} is not a time such "
            "as 2024-03-31 14:05:00.25. Write the year first, or give the times as numbers."
        )
    each = times.take(codes).reset_index(drop=True)
    seconds = np.asarray((each - each.groupby(rows).transform("min")).dt.total_seconds(), float)
    if clock and not clock[1] and np.diff(np.unique(seconds), prepend=0).max() > _HALF_A_DAY:
        raise InputError(
            f"{sheet.path}, column {name!r}: a recording seems to pass midnight, so the order of "
            "its times is unclear. Put the date before each, as in 2024-03-31 23:59:58."
        )
    return seconds


def _counts_up(numbers: Floats, rows: Indices) -> bool:
    """Whether each sample's readings are numbered from one start, with none skipped."""
    each = pd.Series(numbers).groupby(rows).agg(["min", "max", "nunique"])
    is_whole = each["max"] - each["min"] + 1 == each["nunique"]
    return bool(each["min"].nunique() == 1 and is_whole.all())


def traces_along(
    axis: Axis,
    is_used: Mask,
    rows: Indices,
    values: Floats,
    channels: tuple[str, ...],
    ids: Sequence[str] | NDArray[Any],
) -> list[Trace]:
    """A trace for each sample. `rows` and `values` hold only the axis's rows that are used."""
    assert axis.kind is not None
    places = axis.places[is_used]
    order = np.lexsort((places, rows))
    parts = np.split(order, np.flatnonzero(np.diff(rows[order])) + 1)
    named = channels if axis.kind == "recording" else ()
    return [
        Trace(values[own].T.copy(), axis.kind, places[own], axis.unit, channels=named, name=name)
        for own, name in zip(parts, ids, strict=True)
    ]
