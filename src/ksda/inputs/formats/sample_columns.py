"""What the columns of one sample's text file are: its axis, its channels, and what describes it."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats
from ksda._utils.validation import InputError
from ksda.inputs import cells
from ksda.inputs.formats.sample_table import NoReadingsError, Table
from ksda.inputs.formats.traces import quantity_in, unit_in
from ksda.inputs.sheet import plain

LABEL = re.compile(r"(class|label|target|activity|gesture|category|condition|status)( ?(id|name))?")
MOST_CODES = 30  # a column named "activity" that has more values is a measurement
_TIME = re.compile(r"(^|[ .-])(time|timestamps?|datetime|date|elapsed|zeit|temps|tiempo)\b")
# These mean a time only in the first column. Elsewhere T is a temperature or a transmittance.
_SHORT_TIME = re.compile(r"(t|ts|s|secs?|seconds?|ms|millis(econds)?|min(utes)?|epoch|utc)\b.*")
_COUNTER = re.compile(
    r"|#|n|i|nr|no|idx|index|row|step|tick|unnamed: 0|count(er)?|"
    r"(sample|frame|packet|point|scan)s? ?(index|count(er)?|number|no|nr|#)?"
)
_SPECTRAL = re.compile(r"wave ?(number|length)|^wave$|raman ?shift|m/z|cm-1|1/cm|2.?theta")
_SPECTRAL_UNITS = ("cm-1", "nm", "um", "ppm", "m/z", "eV", "Hz")
# A setting that names an axis, such as "XUNITS 1/CM" or "Y axis unit: %T".
_AXIS_SETTING = re.compile(r"\W*([xy])[ _-]?(?:axis)?[ _-]?(?:units?|label)[\s:=,;\"]+(.+)", re.I)
_DAY = 86_400  # seconds


@dataclass
class Columns:
    """One file's columns. What they leave in doubt is settled for the whole folder."""

    path: Path
    has_names: bool
    axis: Floats | None = None
    axis_label: str = ""
    kind: str = ""  # "spectrum" or "recording", if the axis is named or typed as one's
    channels: dict[str, Floats] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)  # each channel's name with its unit
    settings: dict[str, str] = field(default_factory=dict)  # the labels of "x" and "y"
    constants: dict[str, str] = field(default_factory=dict)  # text that describes the sample
    left_out: list[str] = field(default_factory=list)

    @property
    def may_begin_with_axis(self) -> bool:
        first, *others = self.channels.values()
        return self.axis is None and bool(others) and is_ordered(first)

    def take_axis(self, name: str) -> None:
        self.axis, self.axis_label = self.channels.pop(name), self.labels[name]

    def spectral_labels(self) -> tuple[str, str]:
        axis, values = self.axis_label, self.labels[next(iter(self.channels))]
        return (
            axis if unit_in(axis) else self.settings.get("x", ""),
            values if quantity_in(values) else self.settings.get("y", ""),
        )


def words_of(name: str) -> str:
    """Gives "subject id" for SubjectID and for subject_id."""
    return plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def names_an_axis(name: str) -> bool:
    words = words_of(name)
    return bool(_TIME.search(words) or _SHORT_TIME.fullmatch(words) or _SPECTRAL.search(words))


def is_ordered(values: Floats, share: float = 1.0) -> bool:
    """Whether this share of its steps go one way. Rounding may repeat a few values."""
    steps = np.diff(values)
    return bool(
        max(np.mean(steps >= 0), np.mean(steps <= 0)) >= share and np.mean(steps != 0) > 0.5
    )


def columns_of(table: Table, missing: Sequence[str]) -> Columns:
    found, times = Columns(table.path, any(table.names)), list[tuple[Floats, str]]()
    for place, (given, unit) in enumerate(zip(table.names, table.units, strict=True)):
        column, name, words = table.frame[place], given or str(place + 1), words_of(given)
        if not given and column.hasnans and column.isna().all():
            continue
        if name in found.labels:
            raise InputError(f"{table.path} has more than one column named {name!r}. Rename them.")
        found.labels[name] = f"{given} ({unit})" if unit else given
        if (values := _numbers(table, column, name, missing)) is None:
            if len(texts := set(cells.texts(column)) - {""}) == 1:
                found.constants[name] = texts.pop()
            elif (seconds := _seconds(column)) is not None:
                times.append((seconds, "seconds"))
            else:
                found.left_out.append(name)
        elif _is_time(words, values, is_first=not found.channels):
            times.append((values, found.labels[name]))
        elif not (found.has_names and _COUNTER.fullmatch(words) and is_ordered(values, 0.9)):
            found.channels[name] = values
    if not found.channels:
        raise NoReadingsError(f"{table.path} holds no columns of readings.")
    named = [name for name in found.channels if _names_spectral_axis(name, found)]
    if len(named) == 1 < len(found.channels) and (
        not times or is_ordered(found.channels[named[0]])
    ):
        found.take_axis(named[0])
        found.kind = "spectrum"
    elif times:
        rising = [time for time in times if (np.diff(time[0]) > 0).all()]
        (found.axis, found.axis_label), found.kind = (rising or times)[0], "recording"
    matches = filter(None, map(_AXIS_SETTING.match, table.preamble))
    found.settings = {match[1].lower(): match[2] for match in matches}
    return found


def _is_time(words: str, values: Floats, *, is_first: bool) -> bool:
    """A clock may stand still or jump back now and then, but a reaction time is a channel."""
    if not (_TIME.search(words) or (is_first and _SHORT_TIME.fullmatch(words))):
        return False
    steps = np.diff(values[~np.isnan(values)])
    return bool(min(np.sum(steps < 0), np.sum(steps > 0)) <= 0.1 * len(steps))


def _names_spectral_axis(name: str, found: Columns) -> bool:
    label, is_first = found.labels[name], name == next(iter(found.channels))
    has_unit = is_first and unit_in(label) in _SPECTRAL_UNITS and is_ordered(found.channels[name])
    return has_unit or _SPECTRAL.search(label.lower()) is not None


def _numbers(
    table: Table, column: "pd.Series[Any]", name: str, missing: Sequence[str]
) -> Floats | None:
    """None for a column of text."""
    if missing:
        codes = [cells.number(word, ".") for word in missing]
        is_word = (
            pd.Series(cells.texts(column), column.index).str.lower().isin(map(str.lower, missing))
        )
        column = column.mask(is_word | column.isin([code for code in codes if code is not None]))
    if column.dtype.kind not in "biuf":
        some = cells.texts(column.dropna().iloc[:: len(column) // 20 + 1]).tolist()
        some = [cell for cell in some if cell.lower() not in cells.MISSING]
        if 4 * sum(map(cells.is_number, some)) < len(some):
            return None
    read = cells.numbers(column, table.decimal)
    for faults, problem in (
        (read.wrong | read.below, "is not a finite number. Correct it, or give --missing"),
        (read.unsure, 'could be a decimal or thousands. Give --decimal "," or --decimal "."'),
    ):
        if faults.any():
            line, text = column.index[faults][0], cells.as_text(column.iloc[faults.argmax()])
            raise InputError(
                f"{table.path}, line {line}, column {name!r}: {text[:60]!r} {problem}."
            )
    return read.values


def _seconds(column: "pd.Series[Any]") -> Floats | None:
    """Since the first row, if the column holds timestamps or times of day."""
    texts = pd.Series(cells.texts(column), dtype=object)
    if not re.search(r"\d[-/. ]\w+[-/. ]\d|\d:\d\d", first := texts[0][:60]):
        return None
    texts = texts.str.replace(r"(?<=:\d\d),(?=\d)", ".", regex=True)
    if re.fullmatch(r"\d+:[\d:.,]+", first):
        spans = texts.where(texts.str.count(":") > 1, "0:" + texts)
        seconds = pd.to_timedelta(spans, errors="coerce").dt.total_seconds().to_numpy()
        return np.asarray(np.unwrap(seconds - seconds[0], period=_DAY))  # it may pass midnight
    # 01/02 is read both ways. The wrong one jumps by months from one day to the next.
    ways: list[dict[str, Any]] = [{"dayfirst": True}, {"dayfirst": False}]
    if re.match(r"\d{4}-\d\d-", first):
        ways = [{"format": "ISO8601"}]
    found: list[Floats] = []
    for way in ways:
        with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
            stamps = pd.to_datetime(texts, utc=True, **way)
            found.append((stamps - stamps.iloc[0]).dt.total_seconds().to_numpy(np.float64))
    return min(found, key=lambda seconds: np.abs(np.diff(seconds)).sum(), default=None)
