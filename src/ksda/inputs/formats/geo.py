"""GEO's series matrix: lines that describe the samples, then a table with one in each column."""

import csv
import re
from dataclasses import replace
from itertools import count
from pathlib import Path

import pandas as pd

from ksda._utils.validation import InputError
from ksda.inputs.formats import dialect
from ksda.inputs.formats.text import open_text
from ksda.inputs.guards import check_size, parsing
from ksda.inputs.sheet import Hints, Sheet
from ksda.inputs.turning import turned

_ACCESSION = "geo_accession"
_LINES = (_ACCESSION, "title", "source_name_ch1", "source_name_ch2", "description")
_SECOND_USE = re.compile(r"\.\d+$| ch\d$")


def open_geo(path: Path, hints: Hints) -> Sheet:
    samples, n_lines = read_samples(path, hints)
    own = replace(hints, delimiter="\t", header=1, transpose=True)
    try:
        sheet = turned(open_text(path, own, n_lines))
    except InputError as error:
        if not str(error).endswith(("has no rows of data.", "is empty.")):
            raise
        raise InputError(
            f"{path} describes samples, but holds no measurements. Give the series' table of "
            "counts, and this file as --metadata."
        ) from None
    ids = next(sheet.blocks((), True))[0]
    samples = samples.drop_duplicates(_ACCESSION).set_index(_ACCESSION).reindex(ids)
    notes = [
        note for note in sheet.notes if "below the table" not in note
    ]  # that is GEO's end mark
    varied = [name for name in samples if name not in _LINES and samples[name].nunique() > 1]
    varied = [name for name in varied if not _SECOND_USE.search(str(name))] or varied
    target = varied[0] if len(varied) == 1 else None
    return replace(sheet, notes=notes).with_extras(samples, str(target) if target else None)


def read_samples(path: Path, hints: Hints) -> tuple[pd.DataFrame, int]:
    """A column for each characteristic, and the number of lines before the table."""
    check_size(path, path.stat().st_size)
    columns: dict[str, dict[int, str]] = {}
    channels: dict[str, str] = {}
    with parsing(path, "a GEO series matrix"):
        with dialect.open_as(path, hints.encoding or dialect.find_encoding(path)) as file:
            n_lines = 0
            for n_lines, line in enumerate(file, start=1):  # noqa: B007
                if line.lower().startswith("!series_matrix_table_begin"):
                    break
                if line.startswith("!Sample_"):
                    name, *cells = next(csv.reader([line], delimiter="\t"))
                    _note_line(name.removeprefix("!Sample_"), cells, columns, channels)
        if _ACCESSION not in columns:
            raise ValueError("it has no line !Sample_geo_accession")
        return pd.DataFrame(columns, dtype=object).sort_index(), n_lines


def _note_line(
    name: str, cells: list[str], columns: dict[str, dict[int, str]], channels: dict[str, str]
) -> None:
    """Each cell names its own characteristic. A line can mix several, if some sample lacks one.

    `channels` holds the line that first used each key. In another channel the key becomes
    "key ch2", and where one sample repeats it, "key.1".
    """
    for place, cell in enumerate(cells):
        key, colon, value = map(str.strip, cell.partition(":"))
        if cell and name in _LINES:
            columns.setdefault(name, {}).setdefault(place, cell.strip())
        elif cell and name.startswith("characteristics"):
            key, value = (key, value) if colon else (name, key)
            if channels.setdefault(key, name) != name:
                key = f"{key} {name.rpartition('_')[2]}"
            uses = (f"{key}.{use}" if use else key for use in count())
            free = next(use for use in uses if place not in columns.get(use, ()))
            columns.setdefault(free, {})[place] = value
