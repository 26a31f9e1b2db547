"""From a folder's columns of readings to its spectra or recordings.

This goes in four steps, which are the parts of this file:

1. A column whose name says that it is an axis or a clock becomes the file's axis.
2. One rule decides whether the folder holds spectra or recordings.
3. Each file gives one recording, or one spectrum, or all the spectra of a map.
4. For a fit, the spectra are put on one axis.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils.arrays import Floats
from ksda._utils.guards import InputError
from ksda.data import cells
from ksda.data.axes import counts_up, is_covered, names_of, span
from ksda.data.names import Name, plain, quantity_in, unit_in
from ksda.data.notes import Note, listed
from ksda.data.samples import Trace, on_axis
from ksda.io.layout import Layout, noted
from ksda.io.readings import FEWEST_IN_AN_AXIS, Columns, axis_across, is_ordered

MOST_CODES = 30  # a column named "activity" that has more values is a measurement
_SECONDS = {"s": 1.0, "ms": 1e-3, "min": 60.0}
_CLOCK = 1e8  # more than this is a count of seconds since 1970, and no spectrum's axis
_LEAST_SHARED = 0.5  # of a usual spectrum's readings. With less, some file does not belong.
# It is an error if a tenth of the spectra or fewer would cost all the others over a twentieth of
# their readings. Those few are more likely to be cut short.
_FEW_SPECTRA, _MANY_READINGS = 0.1, 0.05

# A setting that names an axis, such as "XUNITS 1/CM" or "Y axis unit: %T".
_AXIS_SETTING = re.compile(
    r"(?im)^[^\w\n]*([xy])[ _-]?(?:axis)?[ _-]?(?:units?|label)[ \t:=,;\"]+(.+)"
)
_NUMBERING = re.compile(r"[\W_][A-Z]$|[\W\d_]")  # as in Scan(0/2), or spot B


def traces_in(files: list[Columns], layout: Layout, notes: list[Note]) -> list[list[Trace]]:
    """Each file's samples. A model reads its new files as the kind that it was fitted on."""
    for file in files:
        _take_named_axis(file)
    if (layout.kind or _kind_of(files)) == "spectrum":
        return [_spectra(file, layout.columns) for file in files]
    return [[recording] for recording in _recordings(files, layout, notes)]


def _is_flat(values: Floats) -> bool:
    """Whether it has no two different values, apart from gaps."""
    return not np.fmax.reduce(values) > np.fmin.reduce(values)


def _keep_facts(file: Columns, flat: list[str]) -> None:
    """Record the file's columns of one value as facts about its sample, such as its label.

    Those of text are found here, and those of numbers are the `flat` ones.
    """
    for name, texts in file.texts.items():
        if len(distinct := set(texts) - {""}) == 1:
            file.facts[name] = distinct.pop()
    file.facts |= {name: cells.as_text(np.fmax.reduce(file.numbers[name])) for name in flat}


# --- The axis ---


def _take_named_axis(file: Columns) -> None:
    """Make a column the file's axis if its name or its timestamps say that it is one.

    A name such as "wavenumber" counts in any column. A short name or a unit counts only in the
    first, since elsewhere T is a temperature. A file may have both a spectral axis and times, and
    then the spectral one wins if it runs in order, once or several times over.
    """
    spectral, clocks = [], []
    for place, (name, values) in enumerate(file.numbers.items() if file.has_names else ()):
        kind, is_first = kind_of_name(file.label(name)), place == 0
        if kind == "spectrum" and (Name.AXIS.fits(name) or (is_first and is_ordered(values))):
            spectral.append(name)
        elif kind == "recording" and (is_first or Name.CLOCK.fits(name)) and _is_clock(values):
            clocks.append(name)
    if spectral and 0 < _sweep(axis := file.numbers[spectral[0]]) < len(axis):
        clocks = []  # in a series the times tell the spectra apart, as a map's coordinates do
    # Clocks are taken out of the channels, as long as one column remains. Of several clocks, one
    # that always rises becomes the axis.
    times = [(file.numbers.pop(name), file.label(name)) for name in clocks[: len(file.numbers) - 1]]
    for name, texts in list(file.texts.items()):
        if cells.is_date(texts[0]) and len(set(texts)) > 1:
            times.append((_seconds(file.texts.pop(name)), "seconds"))
    # A series of spectra has times too, but a recording may have a wavelength among its channels.
    if spectral and len(file.numbers) > 1 and (not times or _sweep(file.numbers[spectral[0]])):
        file.take_axis(spectral[0])
    elif times:
        file.axis, file.axis_label = max(times, key=lambda time: (np.diff(time[0]) > 0).all())


def _is_clock(values: Floats) -> bool:
    """Whether a column runs like a clock, with at most a tenth of its steps going the other way.

    A clock may stand still or jump back now and then. A reaction time is named like a clock too,
    but goes up and down, and is a channel.
    """
    steps = np.diff(values)
    n_against = min(np.count_nonzero(steps < 0), np.count_nonzero(steps > 0))
    return bool(n_against <= 0.1 * len(steps)) and not _is_flat(values)


def _seconds(stamps: NDArray[Any]) -> Floats:
    """Timestamps as the seconds since the first."""
    seconds = cells.seconds(stamps, may_guess_order=not stamps[0][:4].isdecimal())
    if re.match(r"\d+:", stamps[0]):  # a time of day may pass midnight
        seconds = np.unwrap(seconds, period=86_400)
    return np.asarray(seconds - seconds[0])


def _sweep(values: Floats) -> int:
    """The length of the ordered run that a column consists of, once or many times, or else 0.

    A map may list its spectra one below the other, so that its axis starts again for each spot.
    Each such run is a sweep.
    """
    if is_ordered(values):
        return len(values)
    length = int(np.argmax(values[1:] == values[0])) + 1
    if length < FEWEST_IN_AN_AXIS or len(values) % length or not is_ordered(values[:length]):
        return 0
    return length if (values.reshape(-1, length) == values[:length]).all() else 0


def _unnamed_axis(file: Columns) -> str | None:
    """The column that looks like an axis by its values, if the file has no axis yet.

    That is the first column if it is in order. In a map it is the last but one, between the spot's
    coordinates and the readings.
    """
    names = list(file.numbers)
    if file.axis is not None or len(names) < 2:
        return None
    if is_ordered(file.numbers[names[0]]):
        return names[0]
    return names[-2] if len(names) > 2 and _sweep(file.numbers[names[-2]]) else None


# --- Spectra or recordings ---


@lru_cache
def kind_of_name(label: str) -> str | None:
    """Whether a column of this name would be the axis of a "spectrum" or of a "recording"."""
    unit = unit_in(label)
    if unit in _SECONDS or Name.CLOCK.fits(label):
        return "recording"
    if unit or Name.SPECTRAL.fits(label) or Name.AXIS.fits(label):
        return "spectrum"
    return "recording" if Name.TIME.fits(label) else None


def _kind_of(files: list[Columns]) -> str:
    """Whether the folder's files are each a "spectrum" or a "recording".

    The names of their axes decide if they can. Otherwise a sample of the files is looked at: an
    axis across the header means spectra, and no axis at all means recordings. An unnamed axis down
    a column is that of spectra if they run over a range that they share, whereas a recording counts
    up from 0 or 1, or starts wherever its clock stood.
    """
    named = {kind_of_name(file.axis_label): file for file in files}
    if {"spectrum", "recording"} <= named.keys():
        raise InputError(
            f"{named['spectrum'].path} is a spectrum, but {named['recording'].path} is a "
            "recording. Keep each kind in a folder of its own."
        )
    if kind := next(filter(None, named), None):
        return kind
    some = files[:: len(files) // 50 + 1]
    if 2 * sum(axis_across(list(file.numbers)) is not None for file in some) > len(some):
        return "spectrum"
    axes = [file.numbers[name] for file in some if (name := _unnamed_axis(file))]
    if 2 * len(axes) < len(some):
        return "recording"
    # Several columns beside an unnamed axis are usually channels. They are a map only if they are
    # positive, as intensities are, and most files agree on the axis's start, as no clocks would.
    columns = list(some[0].numbers.values())
    n_agreeing = max(Counter(axis[0] for axis in axes).values())
    is_map = np.mean(np.array(columns[-2:]) < 0) < 0.1 and 2 * n_agreeing > len(axes) > 1
    lowest, highest = np.array([(np.nanmin(axis), np.nanmax(axis)) for axis in axes]).T
    middle = np.median(lowest + highest) / 2
    is_shared = (lowest <= middle) & (middle <= highest) & (lowest < _CLOCK)
    are_spectra = is_shared & ~np.array([counts_up(axis) for axis in axes])
    return "spectrum" if (len(columns) <= 2 or is_map) and are_spectra.mean() > 0.5 else "recording"


# --- A file's spectra ---


def spectrum(path: Path, axis: Any, values: Any, unit: str, quantity: str) -> Trace:
    """A spectrum, once it is checked. Readings at a repeated position are averaged."""
    axis, values = np.asarray(axis, np.float64), np.asarray(values, np.float64)
    if axis.ndim != 1 or axis.shape != values.shape:
        raise InputError(
            f"{path} should hold {axis.size:,} readings, but {values.size:,} could be read. "
            "It may be cut short."
        )
    if not np.isfinite(axis).all() or np.isinf(values).any():
        raise InputError(f"{path} has a gap in its axis, or an infinite value.")
    steps = axis[1:] - axis[:-1]
    if not steps.any() or np.isnan(values).all():
        raise InputError(f"{path} holds no spectrum.")
    if steps.min() < 0 < steps.max():
        turn = np.argmax(steps * steps[steps != 0][0] < 0)
        raise InputError(
            f"{path}: the axis turns back at {axis[turn]:g}. Save one spectrum in each file, in "
            "the order of its axis."
        )
    if not steps.all():
        means = pd.Series(values).groupby(axis, sort=False).mean()
        axis, values = means.index.to_numpy(), means.to_numpy()
    return Trace(values[np.newaxis], "spectrum", axis, unit, quantity=quantity)


def _spectra(file: Columns, wanted: str | None) -> list[Trace]:
    """A file holds one spectrum, or a map: a spectrum in each row, each column or each sweep."""
    axis, flat, label = axis_across(list(file.numbers)), [], ""
    if axis is not None:
        rows = np.column_stack(list(file.numbers.values())[-len(axis) :])
    else:
        axis = _own_axis(file)
        names = _spectrum_columns(file, len(axis), wanted)
        rows = np.reshape([file.numbers[name] for name in names], (-1, len(axis)))
        # Beside the readings, a column of one value is a fact about the sample.
        flat = [name for name in file.numbers if name not in names and _is_flat(file.numbers[name])]
        label = file.label(names[0])
    _keep_facts(file, flat)
    # What the columns' names do not say, the settings above the table may.
    settings = {letter.lower(): text for letter, text in _AXIS_SETTING.findall(file.settings)}
    unit = unit_in(file.axis_label) or unit_in(settings.get("x", ""))
    quantity = quantity_in(label) or quantity_in(settings.get("y", ""))
    return [spectrum(file.path, axis, row, unit, quantity) for row in rows]


def _own_axis(file: Columns) -> Floats:
    """The positions of one spectrum, which a map may repeat for each of its spots."""
    if file.axis is None and len(file.numbers) > 1:
        file.take_axis(_unnamed_axis(file) or next(iter(file.numbers)))
    if file.axis is None or kind_of_name(file.axis_label) == "recording":
        raise InputError(f"{file.path} is no spectrum, which has an axis and then its readings.")
    # Without coordinates to tell them apart, a second sweep may be a reference or a mistake.
    return file.axis[: _sweep(file.axis) or None] if len(file.numbers) > 1 else file.axis


def _spectrum_columns(file: Columns, length: int, wanted: str | None) -> list[str]:
    """The columns beside the axis that are spectra. `length` is that of one sweep.

    `wanted` is the text of --columns. Without it, several columns are spectra only if they are
    alike, since a reference or an error is no sample. Their names must differ only in their
    numbering, or if they have none, their mean sizes must be within a factor of three.
    """
    names = list(file.numbers)
    if len(names) == 1:
        return names
    if wanted:
        names = [n for n in names if (plain(wanted) in plain(n) if file.has_names else wanted == n)]
    else:  # a column that is constant along each sweep holds a coordinate or a setting
        names = [n for n in names if np.ptp(file.numbers[n].reshape(-1, length), axis=1).any()]
    levels = [np.nanmean(np.abs(file.numbers[name])) for name in names]
    stems = {_NUMBERING.sub("", name) for name in names}
    if names and (wanted or (len(stems) == 1 if file.has_names else max(levels) < 3 * min(levels))):
        return names
    raise InputError(
        f"{file.path} has the columns {listed(file.numbers, 8)} beside its axis. Give --columns "
        "with the name or number of the spectrum's. If they are the channels of a recording, name "
        'the axis "time".',
        columns=file.numbers,
    )


# --- A folder's recordings ---


def _recordings(files: list[Columns], layout: Layout, notes: list[Note]) -> list[Trace]:
    """Which columns are channels is decided for all files together.

    A model picks its channels by name. So it is also offered the columns that are in doubt, since
    a true channel may happen to be flat, or to rise throughout, in a few new files.
    """
    is_for_model = layout.trained is not None and files[0].has_names
    _take_unnamed_clocks(files, is_for_model)
    names = _shared_channels(files)
    flat = [name for name in names if all(_is_flat(file.numbers[name]) for file in files)]
    channels = [name for name in names if name not in flat and not _holds_codes(name, files)]
    if is_for_model or not channels:
        channels = names
    for file in files:
        _keep_facts(file, flat)
    recordings = [_recording(file, channels) for file in files]

    constant = [name for name in flat if name not in channels]
    unused = {name for file in files for name in (*file.texts, *names) if name not in file.facts}
    unused -= set(channels)
    notes += noted("constant columns", len(constant), constant)
    notes += noted("no readings", len(unused), sorted(unused))
    pairs = zip(files, recordings, strict=True)
    unordered = [
        file.path.name for file, own in pairs if file.axis is not None and own.axis is None
    ]
    notes += noted("unordered times", len(unordered), samples=unordered)
    return recordings


def _take_unnamed_clocks(files: list[Columns], stays_a_channel: bool) -> None:
    """A first column is the time, whatever its name, if it is in order in nearly every file."""
    has_clock = np.mean([_unnamed_axis(file) == next(iter(file.numbers)) for file in files]) > 0.8
    for file in files:
        first = next(iter(file.numbers))
        if has_clock and file.axis is None and len(file.numbers) > 1:
            file.axis, file.axis_label = file.numbers[first], file.label(first)
            if not stays_a_channel:
                del file.numbers[first]
        # Channels without names are numbered anew, as the clock may have been the first column.
        if not file.has_names:
            file.numbers = {str(n): row for n, row in enumerate(file.numbers.values(), start=1)}


def _shared_channels(files: list[Columns]) -> list[str]:
    """The channels' names, which every file must have.

    Each file's columns are renamed to the first file's spelling of them.
    """
    remarks = {name for file in files for name in file.texts}
    first = files[0]
    spellings = {plain(name): name for name in first.numbers}
    for file in files:
        # A column of remarks passes for numbers in a file where it is empty, or holds one code.
        for name in remarks & file.numbers.keys():
            if _is_flat(file.numbers[name]) and len(file.numbers) > 1:
                file.texts[name] = cells.texts(pd.Series(file.numbers.pop(name)))
        if len(file.numbers) == len(first.numbers) == 1:  # it may be named after its sample
            file.numbers = dict(zip(first.numbers, file.numbers.values(), strict=True))
        elif file.numbers.keys() != first.numbers.keys():
            file.numbers = {spellings.get(plain(n), n): row for n, row in file.numbers.items()}
        if file.numbers.keys() != first.numbers.keys():
            raise InputError(
                f"{file.path} has the channels {listed(file.numbers, 8)}, but {first.path} has "
                f"{listed(first.numbers, 8)}. Every recording needs the same ones. Remove the "
                "files of one kind, or join those of each recording into one."
            )
    return list(first.numbers)


def _holds_codes(name: str, files: list[Columns]) -> bool:
    """Whether a column of numbers describes the recording, and is no channel.

    It may be a subject's number, or a label that is 0 before and after the gesture.
    """
    if Name.ACTIVITY.fits(name):
        return len(np.unique(np.concatenate([file.numbers[name] for file in files]))) <= MOST_CODES
    return Name.TRIAL.fits(name)


def _recording(file: Columns, names: list[str]) -> Trace:
    """It has an axis only if its times always rise. They are in seconds if their unit is known."""
    values, times = np.array([file.numbers[name] for name in names]), file.axis
    channels = tuple(names) if file.has_names else ()
    if times is not None and (np.diff(times) <= 0).all() and times[0] > times[-1]:
        values, times = values[:, ::-1], times[::-1]  # the newest reading came first
    if times is None or not (np.diff(times) > 0).all():
        return Trace(values, channels=channels)
    if times[0] > _CLOCK:
        times = times - times[0]
    if (unit := unit_in(file.axis_label)) in _SECONDS:
        return Trace(values, axis=times * _SECONDS[unit], unit="s", channels=channels)
    return Trace(values, axis=times, channels=channels)


# --- One axis for all spectra ---


def on_common_axis(spectra: Sequence[Trace], notes: list[Note]) -> pd.DataFrame:
    """The spectra on their commonest axis, without the readings that some of them do not cover."""
    unit = next((each.unit for each in spectra if each.unit), "")  # folders.py refuses a mixture
    keys = list(map(_axis_key, spectra))
    counts = Counter(keys)
    examples = dict(zip(keys[::-1], spectra[::-1], strict=True))  # the first on each axis
    # Ties go to the longer axis and then by its values, so the files' order does not matter.
    usual = examples[max(counts, key=lambda key: (counts[key], len(key), key))]
    axis = _axis(usual)
    if len(counts) > 1:
        axis = _shared_part(usual, [examples[key] for key in counts], list(counts.values()))
        notes.append(Note("common axis", len(counts), value=span(axis)))
    notes += noted("lost readings", len(_axis(usual)) - len(axis))
    frame = pd.DataFrame(on_axis(spectra, axis, unit), columns=names_of(axis), copy=False)
    frame.attrs["axis_unit"] = unit
    return frame


def _shared_part(usual: Trace, examples: list[Trace], counts: list[int]) -> Floats:
    """The part of the usual axis that all spectra cover.

    `examples` has a spectrum on each axis, and `counts` says how many spectra have that axis.
    """
    axis = _axis(usual)
    lacks = ~np.array([is_covered(axis, _axis(each)) for each in examples])
    n_lacking = np.dot(counts, lacks)
    is_lost_to_few = (n_lacking > 0) & (n_lacking <= max(_FEW_SPECTRA * sum(counts), 1))
    if np.mean(n_lacking == 0) < _LEAST_SHARED or is_lost_to_few.mean() > _MANY_READINGS:
        odd = examples[lacks.sum(axis=1).argmax()]
        raise InputError(
            f"{odd.name} runs from {span(_axis(odd))}, but {usual.name} from {span(axis)}. All "
            f"spectra would lose {np.count_nonzero(n_lacking):,} of their {len(axis):,} readings. "
            "Remove the odd ones, which may be cut short, or save all over one range."
        )
    return np.asarray(axis[n_lacking == 0])


def axis_labels(spectra: Sequence[Trace]) -> list[str]:
    """A name for each spectrum's axis. Spectra on one axis tend to come from one day's settings."""
    keys, labels = list(map(_axis_key, spectra)), dict[bytes, str]()
    for key, each in zip(keys, spectra, strict=True):
        if key not in labels:
            labels[key] = f"axis {len(labels) + 1}: {span(_axis(each))}"
    return [labels[key] for key in keys]


def _axis_key(each: Trace) -> bytes:
    """It is the same for an axis that runs the other way, or that was written with more digits."""
    axis = _axis(each)
    return (axis if axis[0] < axis[-1] else axis[::-1]).astype(np.float32).tobytes()


def _axis(each: Trace) -> Floats:
    assert each.axis is not None
    return each.axis
