"""Text or Parquet files of one sample each, as spectra or as recordings with the same channels."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ksda._utils.arrays import Floats
from ksda._utils.validation import InputError
from ksda.inputs import cells
from ksda.inputs.formats import parquet, sample_parquet
from ksda.inputs.formats.compressed import inner_name, unpacked
from ksda.inputs.formats.sample_columns import LABEL, MOST_CODES, Columns, columns_of, words_of
from ksda.inputs.formats.sample_table import NoReadingsError, read_table
from ksda.inputs.formats.traces import spectrum, unit_in
from ksda.inputs.guards import check_samples
from ksda.inputs.samples.trace import Trace
from ksda.inputs.sheet import Hints, listed, plain

SUFFIXES = (".csv", ".tsv", ".dpt", ".xy", ".asc", ".ascii", ".prn", ".tab", ".dat", ".txt")
_ORIGIN = re.compile(
    r"(.* )?id|(subject|user|participant|patient|person|trial|session|group|rep(etition)?)"
    r"( ?(id|no|nr|number|code))?"
)
_SECONDS = {"s": 1.0, "ms": 1e-3, "min": 60.0}
_CLOCK = 1e8  # more than this is a count of seconds since 1970, and no spectrum's axis


class Sample(NamedTuple):
    file: Path
    trace: Trace
    extras: dict[str, str]  # the columns that have one value throughout the file


def read_texts(
    root: Path, paths: list[Path], doubted: Collection[Path], hints: Hints, notes: list[str]
) -> list[Sample]:
    """`doubted` files are left out, and not refused, if they hold something else than the rest."""
    files, n_bytes = list[Columns](), 0
    for path in paths:
        is_parquet = inner_name(path).suffix.lower() in parquet.SUFFIXES
        read = sample_parquet.read_table if is_parquet else read_table
        try:
            file = columns_of(read(unpacked(path), hints), hints.missing)
        except NoReadingsError:
            if path not in doubted:
                raise
            continue
        file.path = path  # and not its unpacked copy, which can now be deleted
        files.append(file)
        check_samples(root, n_bytes := n_bytes + sum(row.nbytes for row in file.channels.values()))
    layouts = Counter(frozenset(map(plain, file.channels)) for file in files)
    usual = max(layouts, key=layouts.__getitem__, default=frozenset())
    # A sample sheet has a column of varied text, and other names than the samples have.
    files = [
        file
        for file in files
        if not (
            file.path in doubted and file.left_out and usual.isdisjoint(map(plain, file.channels))
        )
    ]
    if not files:
        return []
    if hints.sample_kind == "spectrum" or (hints.sample_kind is None and _are_spectra(files)):
        return list(map(_spectrum, files))
    return _recordings(files, hints.sample_kind is not None, notes)


def _are_spectra(files: list[Columns]) -> bool:
    """A name for the axis decides between spectra and recordings.

    Without one, spectra are two columns whose first runs over a range that the files share. A
    recording's first column counts up from 0 or 1, or starts wherever its clock stood.
    """
    if kinds := [file.kind for file in files if file.kind]:
        return 2 * kinds.count("spectrum") > len(kinds)
    pairs = [file for file in files if file.may_begin_with_axis and len(file.channels) == 2]
    if 2 * len(pairs) < len(files):
        return False
    axes = [next(iter(file.channels.values())) for file in pairs]
    lowest, highest = np.array([(axis.min(), axis.max()) for axis in axes]).T
    middle = np.median(lowest + highest) / 2
    counts_up = [axis[0] < axis[-1] and 0 <= axis[0] <= max(1, axis[1] - axis[0]) for axis in axes]
    is_shared = (lowest <= middle) & (middle <= highest) & (lowest < _CLOCK)
    return bool(np.mean(is_shared & ~np.array(counts_up)) > 0.5)


def _spectrum(file: Columns) -> Sample:
    if file.kind == "recording" or len(file.channels) + (file.axis is not None) < 2:
        raise InputError(f"{file.path} is not a spectrum, which has an axis and then its readings.")
    if file.axis is None:
        file.take_axis(next(iter(file.channels)))
    flat = [name for name, values in file.channels.items() if _is_flat(values)]
    extras = _constants(file, flat if len(flat) < len(file.channels) else [])
    file.channels = {name: row for name, row in file.channels.items() if name not in extras}
    if len(file.channels) > 1:
        raise InputError(
            f"{file.path} has {len(file.channels)} columns beside its axis "
            f"({listed(file.channels, 6)}). Save each spectrum as two columns, or give a table of "
            "all the spectra, with --transpose."
        )
    (values,) = file.channels.values()
    return Sample(
        file.path, spectrum(file.path, file.axis, values, *file.spectral_labels()), extras
    )


def _recordings(files: list[Columns], is_for_model: bool, notes: list[str]) -> list[Sample]:
    """A model picks its channels by name. So it is also offered the columns that are in doubt,
    since a true channel may happen to be flat, or to rise throughout, in a few new files."""
    has_clock = np.mean([file.may_begin_with_axis for file in files]) > 0.8
    for file in files:
        first, values = next(iter(file.channels.items()))
        if has_clock and file.axis is None and len(file.channels) > 1:
            file.take_axis(first)
            if is_for_model and file.has_names:
                file.channels[first] = values
        if not file.has_names:
            file.channels = {str(n): row for n, row in enumerate(file.channels.values(), start=1)}
    names = _match_channels(files)
    flat = [name for name in names if all(_is_flat(file.channels[name]) for file in files)]
    codes = [name for name in names if name not in flat and _holds_codes(name, files)]
    if not (is_for_model and files[0].has_names) and len(flat + codes) < len(names):
        names = [name for name in names if name not in flat + codes]
        if flat and not is_for_model:
            notes.append(f"took {listed(flat, 6)} for no channel, as it is constant in each file")
    unused = [name for file in files for name in file.left_out if name not in names]
    if unused := list(dict.fromkeys(unused + [name for name in codes if name not in names])):
        notes.append(f"left out the column(s) {listed(unused, 6)}, which hold no readings")
    samples = [Sample(file.path, _recording(file, names), _constants(file, flat)) for file in files]
    pairs = zip(files, samples, strict=True)
    if odd := [
        f.path.name for f, sample in pairs if f.axis is not None and sample.trace.axis is None
    ]:
        why = "in order, as the times do not always rise"
        notes.append(f"took the rows of {len(odd)} file(s) {why}: {listed(odd, 6)}")
    return samples


def _recording(file: Columns, names: list[str]) -> Trace:
    values, times = np.array([file.channels[name] for name in names]), file.axis
    channels, unit = tuple(names) if file.has_names else (), unit_in(file.axis_label)
    if times is not None and (np.diff(times) <= 0).all() and times[0] > times[-1]:
        values, times = values[:, ::-1], times[::-1]  # the newest reading came first
    if times is None or not (np.diff(times) > 0).all():
        return Trace(values, channels=channels)
    times = (times - times[0] if times[0] > _CLOCK else times) * _SECONDS.get(unit, 1)
    return Trace(values, axis=times, unit="s" if unit in _SECONDS else "", channels=channels)


def _is_flat(values: Floats) -> bool:
    return not np.fmax.reduce(values) > np.fmin.reduce(values)


def _constants(file: Columns, flat: list[str]) -> dict[str, str]:
    """A number that never changes in a file, such as an age, describes the sample as text does."""
    numbers = {name: cells.as_text(np.fmax.reduce(file.channels[name])) for name in flat}
    return file.constants | numbers


def _holds_codes(name: str, files: list[Columns]) -> bool:
    """Such as a label that is 0 before and after the gesture."""
    if not LABEL.fullmatch(words_of(name)):
        return _ORIGIN.fullmatch(words_of(name)) is not None
    return len(np.unique(np.concatenate([file.channels[name] for file in files]))) <= MOST_CODES


def _match_channels(files: list[Columns]) -> list[str]:
    """Gives every file the first one's spelling of the channels' names, which are returned."""
    first = files[0]
    spellings = {plain(name): name for name in first.channels}
    # A column of remarks passes for numbers in a file where it is empty.
    texts = {name for file in files for name in (*file.left_out, *file.constants)}
    for file in files:
        for name in texts & file.channels.keys():
            if _is_flat(file.channels[name]) and len(file.channels) > 1:
                file.constants = _constants(file, [name])
                del file.channels[name]
        if file.channels.keys() != first.channels.keys():
            file.channels = {spellings.get(plain(n), n): row for n, row in file.channels.items()}
        if len(file.channels) == len(first.channels) == 1:  # it may be named after its sample
            file.channels = dict(zip(first.channels, file.channels.values(), strict=True))
        if file.channels.keys() != first.channels.keys():
            raise InputError(
                f"{file.path} has the channels {listed(file.channels, 8)}, but {first.path} has "
                f"{listed(first.channels, 8)}. Every recording needs the same ones."
            )
    return list(first.channels)
