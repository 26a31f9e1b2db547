"""AnnData's .h5ad and GEO's series matrix: named measurements, with facts about each sample."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any

import pandas as pd

from ksda._utils.arrays import is_sparse
from ksda._utils.guards import InputError, check_size, in_own_process, parsing, require
from ksda.data import cells
from ksda.data.names import numbered, plain
from ksda.data.notes import listed
from ksda.data.table import Role, with_names
from ksda.io import turning
from ksda.io.formats.arrays import checked_sparse
from ksda.io.layout import FileTable, Layout, table_of
from ksda.io.text import encoding_of, open_text

ROW_NAME = "row name"
_ACCESSION = "geo_accession"
_GEO_LINES = (_ACCESSION, "title", "source_name_ch1", "source_name_ch2", "description")
_SECOND_USE = re.compile(r"\.\d+$| ch\d$")


def names_in(index: "pd.Index[Any]") -> list[str] | None:
    """None if the rows or the columns are only numbered."""
    return None if index.dtype.kind in "iu" else list(map(cells.as_text, index))


def described_matrix(
    path: Path, layout: Layout, matrix: pd.DataFrame, facts: pd.DataFrame
) -> FileTable:
    """`facts` has a row for each of the matrix. If it has only one column, that is the labels."""
    names, ids = names_in(matrix.columns), names_in(matrix.index)
    frame = with_names(matrix, names or numbered(matrix.shape[1]))
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    layout = layout if names else replace(layout, header=0)
    table = table_of(path, layout, frame, has_names=bool(names), is_arranged=True)
    table = table.with_roles(dict.fromkeys(table.names, Role.NUMBER))

    # A fact must not replace the feature of the same name, such as the gene SEX.
    taken = set(map(plain, table.names))
    facts = facts.rename(columns=lambda name: f"{name} of sample" if plain(name) in taken else name)
    roles = {facts.columns[0]: Role.TARGET} if facts.shape[1] == 1 else {}
    if ids:
        facts = facts.assign(**{ROW_NAME: ids})
        roles[ROW_NAME] = Role.ID
    return table.with_facts(facts).with_roles(roles)


def open_h5ad(path: Path, layout: Layout) -> FileTable:
    """--sheet names a layer to read in place of X."""
    if layout.transpose:
        raise InputError(f"--transpose: {path} always has a row of `obs` for each sample.")
    layer = layout.sheet or "X"
    matrix, facts, names, n_layers = in_own_process(_load_h5ad, path, "an .h5ad file", layer)
    frame = _sparse_frame(matrix) if is_sparse(matrix) else pd.DataFrame(matrix, copy=False)
    frame.index = facts.index
    table = described_matrix(path, layout.decided(transpose=False), with_names(frame, names), facts)
    if n_layers > 1:
        table.note("sheet", n_layers, value=layer)
    return table


def _load_h5ad(file: str, path: Path, layer: str) -> tuple[Any, pd.DataFrame, list[str], int]:
    """The matrix, the facts about its rows, the names of its columns, and the number of layers."""
    anndata, h5py = require("anndata", "omics"), require("h5py", "omics")
    items: list[Any] = []
    with h5py.File(file) as opened:
        opened.visititems(lambda _, item: items.append(item))
        n_bytes = sum(item.nbytes for item in items if isinstance(item, h5py.Dataset))
    check_size(path, n_bytes, "unpacks to")
    data = anndata.read_h5ad(file)
    layers = {"X": data.X, **data.layers}
    layers = {name: matrix for name, matrix in layers.items() if name and matrix is not None}
    if layer not in layers:
        raise InputError(f"{path} has no {layer!r}. --sheet may be: {listed(layers) or 'none'}.")
    matrix = layers[layer]
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{layer} does not hold real numbers")
    matrix = checked_sparse(matrix) if is_sparse(matrix) else matrix
    return matrix, data.obs, list(data.var_names), len(layers)


def _sparse_frame(matrix: Any) -> pd.DataFrame:
    frame: pd.DataFrame = pd.DataFrame.sparse.from_spmatrix(matrix)  # type: ignore[attr-defined]
    if all(dtype.fill_value == 0 for dtype in set(frame.dtypes)):
        return frame
    # pandas 3.0 takes what is not stored for a gap, though it is a zero.
    stored = (column.array for _, column in frame.items())
    return pd.DataFrame(
        {
            place: pd.arrays.SparseArray(each.sp_values, each.sp_index, fill_value=0)
            for place, each in enumerate(stored)
        }
    )


def open_geo(path: Path, layout: Layout) -> FileTable:
    """Lines that describe the samples, then a table that has one in each column.

    A series of sequencing runs has no such table. Its file can still serve as --metadata.
    """
    check_size(path, path.stat().st_size)
    layout = layout.decided(encoding=layout.encoding or encoding_of(path))
    with parsing(path, "a GEO series matrix"), path.open(encoding=layout.encoding) as file:
        facts, n_lines = _characteristics(file)
        filled = islice(filter(str.strip, file), 2)
        has_table = sum(not line.startswith("!") for line in filled) == 2
    varied = [n for n in facts.columns if n not in _GEO_LINES and facts[n].nunique() > 1]
    varied = [name for name in varied if not _SECOND_USE.search(name)] or varied
    target = dict.fromkeys(varied if len(varied) == 1 else [], Role.TARGET)
    if not has_table:
        roles = dict.fromkeys(facts, Role.SHEET) | target | {_ACCESSION: Role.ID}
        return table_of(path, layout, facts, roles=roles, is_arranged=True)

    own = replace(layout, delimiter="\t", header=n_lines + 1, transpose=True)
    table = turning.turned(open_text(path, own, n_lines).whole())
    if not table.having(Role.ID):
        raise InputError(f"{path}: its table's header must name each sample once.")
    facts = facts.drop_duplicates(_ACCESSION).set_index(_ACCESSION)
    facts = facts.reindex(table.texts(table.having(Role.ID)[0]))
    notes = [note for note in table.notes if note.kind != "rows below"]  # that is GEO's end mark
    return replace(table, notes=notes, is_arranged=True).with_facts(facts).with_roles(target)


def _characteristics(lines: Iterator[str]) -> tuple[pd.DataFrame, int]:
    """A column for each, and the number of lines before the table.

    Each cell names its own characteristic, since a line mixes several if some sample lacks one.
    A key becomes "key ch2" in another channel, and "key.1" where one sample repeats it.
    """
    columns: dict[str, dict[int, str]] = {}
    first_used_in: dict[str, str] = {}
    n_lines = 0
    for line in lines:
        n_lines += 1
        if line.lower().startswith("!series_matrix_table_begin"):
            break
        if not line.startswith("!Sample_"):
            continue
        name, *row = next(csv.reader([line.removeprefix("!Sample_")], delimiter="\t"))
        for sample, cell in enumerate(row, start=1):
            if cell and name in _GEO_LINES:
                columns.setdefault(name, {}).setdefault(sample, cell.strip())
            elif cell and name.startswith("characteristics"):
                key, value = map(str.strip, cell.split(":", 1) if ":" in cell else (name, cell))
                if first_used_in.setdefault(key, name) != name:
                    key = f"{key} {name.rpartition('_')[2]}"
                uses = (f"{key}.{use}" if use else key for use in count())
                free = next(use for use in uses if sample not in columns.get(use, ()))
                columns.setdefault(free, {})[sample] = value
    if _ACCESSION not in columns:
        raise ValueError("it has no line !Sample_geo_accession")
    return pd.DataFrame(columns, dtype=object).sort_index(), n_lines
