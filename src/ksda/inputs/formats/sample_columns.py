"""What the columns of one sample's text file are: its axis, its channels, and what describes it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats
from ksda._utils.errors import InputError
from ksda.inputs import cells
from ksda.inputs.formats.sample_text import NoReadingsError, Table
from ksda.inputs.formats.traces import quantity_in, spectrum, unit_in
from ksda.inputs.ids import is_named_like_an_id
from ksda.inputs.samples.trace import Trace
from ksda.inputs.sheet import listed, plain

_TIME = re.compile(
    r"(.*[ .-])?(time|time ?stamps?|date ?time|date|elapsed|zeit|temps|tiempo|epoch)([ .([/-].*)?|"
    r"(t|ts|s|secs?|seconds?|ms|millis(econds)?|nanos|min(utes)?|utc)( ?[(\[/].*| [mun]?s(ec)?)?"
)
_COUNTER = re.compile(
    r"#|n|i|nr|no|idx|index|row|step|tick|unnamed: 0|"
    r"(sample|frame|packet|point|scan)s? ?(index|count(er)?|number|no|nr|#)?|count(er)?"
)
_SPECTRAL = re.compile(r"wave(?!form)|raman|shift$|m/z|cm-1|1/cm|^nm$|^ppm$|2.?theta")
LABEL = re.compile(r"(class|label|target|activity|gesture|category|condition|status)( ?(id|name))?")
_ORIGIN = re.compile(
    r"(subject|user|participant|patient|person|trial|session|group|rep)( ?\w{1,6})?"
)
_SECONDS = {"s": 1.0, "ms": 1e-3, "min": 60.0}
_SPECTRAL_UNITS = ("cm-1", "nm", "um", "ppm", "m/z", "eV", "Hz")
_CLOCK = 1e8  # more than this is a count of seconds since 1970, and no spectrum's axis


@dataclass
class Columns:
    """One file's columns. Whether it is a spectrum is settled later, for the whole folder."""

    path: Path
    has_names: bool
    axis: Floats | None = None
    axis_label: str = ""
    value_label: str = ""
    says: str = ""  # "spectrum" or "recording", if the axis is named or typed as one's
    channels: dict[str, Floats] = field(default_factory=dict)
    constants: dict[str, str] = field(default_factory=dict)  # text that describes the sample
    left_out: list[str] = field(default_factory=list)

    def as_spectrum(self) -> Trace:
        if self.axis is None or self.says == "recording":
            raise InputError(
                f"{self.path} is not a spectrum, whose first column rises or falls throughout."
            )
        if len(self.channels) != 1:
            raise InputError(
                f"{self.path} has {len(self.channels)} columns beside its axis "
                f"({listed(self.channels, 6)}). Save each spectrum as two columns, or give a table "
                "of all the spectra."
            )
        (values,) = self.channels.values()
        return spectrum(self.path, self.axis, values, self.axis_label, self.value_label)

    def as_recording(self, names: Sequence[str]) -> Trace:
        values, axis = np.array([self.channels[name] for name in names]), self.axis
        if axis is not None and (np.diff(axis) <= 0).all() and axis[0] > axis[-1]:
            values, axis = values[:, ::-1], axis[::-1]  # the newest reading came first
        if axis is not None and not (np.diff(axis) > 0).all():
            axis = None
        unit = "" if axis is None else unit_in(self.axis_label)
        if axis is not None:
            axis = (axis - axis[0] if axis[0] > _CLOCK else axis) * _SECONDS.get(unit, 1)
        unit, channels = "s" if unit in _SECONDS else "", tuple(names) * self.has_names
        return Trace(values, "recording", axis, unit, channels=channels)


def are_spectra(files: Sequence[Columns]) -> bool:
    """Whether these files hold spectra, and not recordings.

    A name for the axis decides. Without one, spectra are two columns whose first runs over a range
    that the files share. A recording's first column starts from 0 or 1, or wherever its clock was.
    """
    said = [file.says for file in files if file.says]
    if said:
        return 2 * said.count("spectrum") > len(said)
    axes = [file.axis for file in files if file.axis is not None and len(file.channels) == 1]
    if 2 * len(axes) <= len(files):
        return False
    lowest, highest = np.array([(axis.min(), axis.max()) for axis in axes]).T
    middle = np.median(lowest + highest) / 2
    counts_up = [axis[0] < axis[-1] and 0 <= axis[0] <= max(1, axis[1] - axis[0]) for axis in axes]
    is_shared = (lowest <= middle) & (middle <= highest) & (lowest < _CLOCK)
    return bool(np.mean(is_shared & ~np.array(counts_up)) > 0.5)


def columns_of(table: Table) -> Columns:
    found = Columns(table.path, any(table.names))
    times: list[tuple[Floats, str]] = []
    counters: list[Floats] = []
    labels: dict[str, str] = {}
    for place, (given, unit) in enumerate(zip(table.names, table.units, strict=True)):
        column, name = table.frame[place], given or str(place + 1)
        key = plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", given))
        describes = bool(
            LABEL.fullmatch(key) or _ORIGIN.fullmatch(key) or (given and is_named_like_an_id(given))
        )
        if cells.are_empty(column).all() and not given:
            continue
        values = None if describes else _numbers(table, place, name)
        if name in labels:
            raise InputError(f"{table.path} has more than one column named {name!r}. Rename them.")
        labels[name] = f"{given} ({unit})" if unit else given
        if values is None and (texts := set(cells.texts(column)) - {""}) and len(texts) == 1:
            found.constants[name] = texts.pop()
        elif values is None and not describes and (seconds := _seconds(column)) is not None:
            times.append((seconds, "seconds"))
        elif values is None:
            found.left_out.append(name)
        elif _TIME.fullmatch(key):
            times.append((values, labels[name]))
        elif (_COUNTER.fullmatch(key) or (found.has_names and not given)) and _is_ordered(values):
            counters.append(values)
        else:
            found.channels[name] = values
    if not found.channels:
        raise NoReadingsError(f"{table.path} holds no columns of readings.")
    _choose_axis(found, times, counters, labels, table.preamble)
    return found


def _choose_axis(
    found: Columns,
    times: list[tuple[Floats, str]],
    counters: list[Floats],
    labels: dict[str, str],
    preamble: list[str],
) -> None:
    """A time comes first, then a column named as a spectrum's axis, then one that is in order."""
    channels, first = found.channels, next(iter(found.channels))
    if times:
        rising = [time for time in times if (np.diff(time[0]) > 0).all()]
        (found.axis, found.axis_label), found.says = (rising or times)[0], "recording"
        return
    named = [name for name in channels if _SPECTRAL.search(labels[name].lower())]
    if unit_in(labels[first]) in _SPECTRAL_UNITS and _is_ordered(channels[first]):
        named.append(first)
    if len(channels) > 1 and len(set(named)) == 1:
        found.axis, found.axis_label = channels.pop(named[0]), labels[named[0]]
        found.says = "spectrum"
    elif counters:
        found.axis = counters[0]
    elif (
        len(channels) > 1
        and _is_ordered(channels[first])
        and (len(channels) == 2 or not found.has_names)
    ):
        found.axis, found.axis_label = channels.pop(first), labels[first]
    found.value_label = labels[next(iter(channels))]
    # Settings such as "XUNITS 1/CM" and "Y axis unit: %T" name the axes too.
    for line in preamble:
        if match := re.match(r"\W*([xy])[ _-]?(axis)?[ _-]?(units?|label)\W+(.+)", line, re.I):
            if match[1] in "xX" and not unit_in(found.axis_label):
                found.axis_label = match[4]
            elif match[1] in "yY" and not quantity_in(found.value_label):
                found.value_label = line[match.end(3) :]
    if not found.has_names:
        found.channels = {str(count): row for count, row in enumerate(channels.values(), start=1)}


def _is_ordered(values: Floats) -> bool:
    """Whether it rises or falls throughout. Rounding may repeat a few values."""
    steps = np.diff(values)
    return bool(((steps >= 0).all() or (steps <= 0).all()) and np.mean(steps != 0) > 0.5)


def _numbers(table: Table, place: int, name: str) -> Floats | None:
    """None for a column of text."""
    column = table.frame[place]
    if column.dtype.kind == "b":
        return column.to_numpy(np.float64)
    if column.dtype.kind not in "iuf":
        some = cells.texts(column.dropna().iloc[:: len(column) // 20 + 1])
        some = [cell for cell in some if cell.lower() not in cells.MISSING]
        if 2 * sum(map(cells.is_number, some)) < len(some):
            return None
    read = cells.numbers(column, table.decimal)
    for faults, problem in (
        (read.wrong | read.below, "is not a finite number. Correct it"),
        (read.unsure, 'could be a decimal or thousands. Give --decimal "," or --decimal "."'),
    ):
        if faults.any():
            cell, line = column.iloc[faults.argmax()], column.index[faults.argmax()]
            text = cells.as_text(cell)[:60]
            raise InputError(f"{table.path}, line {line}, column {name!r}: {text!r} {problem}.")
    return read.values


def _seconds(column: "pd.Series[Any]") -> Floats | None:
    """Since the first row, if the column holds timestamps or times of day."""
    texts = pd.Series(cells.texts(column), dtype=object)
    if not re.match(r"\d+[-/.:]\d+[-/.:]\d+|\d+:\d\d", texts[0]):
        return None
    texts = texts.str.replace(r"(?<=:\d\d),(?=\d)", ".", regex=True)
    ways = [
        lambda: pd.to_timedelta(texts.where(texts.str.count(":") > 1, "0:" + texts)),
        lambda: pd.to_datetime(texts, utc=True, format="ISO8601"),
        lambda: pd.to_datetime(texts, utc=True, format="mixed", dayfirst="/" not in texts[0]),
    ]
    for way in ways:
        try:
            stamps = way()
        except (ValueError, OverflowError):
            continue
        return np.asarray((stamps - stamps.iloc[0]).dt.total_seconds(), np.float64)
    return None
