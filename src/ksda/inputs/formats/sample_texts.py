"""Text files of one sample each, as spectra or as recordings with the same channels."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ksda._utils.errors import InputError
from ksda.inputs import cells
from ksda.inputs.formats.compressed import unpacked
from ksda.inputs.formats.sample_columns import Columns, are_spectra, columns_of
from ksda.inputs.formats.sample_text import NoReadingsError, read_table
from ksda.inputs.guards import check_samples
from ksda.inputs.samples.trace import Trace
from ksda.inputs.sheet import Hints, listed, plain

SUFFIXES = (".csv", ".tsv", ".dpt", ".xy", ".asc", ".ascii", ".prn", ".tab", ".dat", ".txt")


class Sample(NamedTuple):
    file: Path
    trace: Trace
    extras: dict[str, str]  # the columns that have one value throughout the file


def read_texts(
    root: Path, files: list[Path], doubted: Collection[Path], hints: Hints, notes: list[str]
) -> list[Sample]:
    """`doubted` files are left out, and not refused, if they hold something else than the rest."""
    found: dict[Path, Columns] = {}
    n_bytes = 0
    for file in files:
        try:
            columns = columns_of(read_table(unpacked(file), hints))
        except NoReadingsError:
            if file not in doubted:
                raise
            continue
        columns.path, found[file] = file, columns
        n_bytes += sum(values.nbytes for values in columns.channels.values())
        check_samples(root, n_bytes)
    if not found:
        return []
    layouts = {file: frozenset(map(plain, each.channels)) for file, each in found.items()}
    usual = Counter(layouts.values()).most_common(1)[0][0]
    for file in found.keys() & doubted:
        if found[file].left_out and not layouts[file] & usual:  # a sample sheet has varied text
            del found[file]
    kept = list(found.values())
    if vars(hints).get("sample_kind") == "spectrum" or (
        vars(hints).get("sample_kind") is None and are_spectra(kept)
    ):
        return [Sample(each.path, each.as_spectrum(), each.constants) for each in kept]
    return _recordings(kept, vars(hints).get("sample_kind") is not None, notes)


def _recordings(files: list[Columns], is_for_model: bool, notes: list[str]) -> list[Sample]:
    names = _match_channels(files)
    # A number that never changes within a recording, such as an age or a label, is no channel.
    is_flat = {name: all(_is_flat(file.channels[name]) for file in files) for name in names}
    flat = [name for name in names if is_flat[name]] if not all(is_flat.values()) else []
    if flat and not is_for_model:
        notes.append(f"took {listed(flat, 6)} for no channel, as it is constant in each file")
    # A model picks its channels by name, and one of them may happen to be flat in these files.
    if not (is_for_model and files[0].has_names):
        names = [name for name in names if name not in flat]
    samples = []
    for file in files:
        constants = {name: cells.as_text(np.fmax.reduce(file.channels[name])) for name in flat}
        samples.append(Sample(file.path, file.as_recording(names), file.constants | constants))
    if left_out := dict.fromkeys(name for file in files for name in file.left_out):
        notes.append(f"left out the column(s) {listed(left_out, 6)}, which hold no readings")
    pairs = zip(files, samples, strict=True)
    if odd := [
        file.path.name for file, s in pairs if file.axis is not None and s.trace.axis is None
    ]:
        notes.append(f"took the rows of {listed(odd, 6)} in order, as the times do not always rise")
    return samples


def _is_flat(values: np.ndarray) -> bool:
    return not np.fmax.reduce(values) > np.fmin.reduce(values)


def _match_channels(files: list[Columns]) -> list[str]:
    """Gives every file the first one's spelling of the channels' names, which are returned."""
    first = files[0]
    spellings = {plain(name): name for name in first.channels}
    for file in files[1:]:
        if file.channels.keys() != first.channels.keys():
            file.channels = {spellings.get(plain(n), n): row for n, row in file.channels.items()}
        if file.channels.keys() != first.channels.keys():
            raise InputError(
                f"{file.path} has the channels {listed(file.channels, 8)}, but {first.path} has "
                f"{listed(first.channels, 8)}. Every recording needs the same ones."
            )
    return list(first.channels)
