"""What analyses of omics are saved as: AnnData's .h5ad, and R's .rds and .RData.

Both hold a matrix whose rows and columns have names, and beside it facts about each sample. In R's
files the objects are loose, so it must be found out which describe the samples, and in what order.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.arrays import is_sparse
from ksda._utils.guards import InputError, check_size, in_own_process, parsing, require
from ksda.data import cells
from ksda.data.names import numbered, plain, told_apart
from ksda.data.notes import listed
from ksda.data.table import Role, with_names
from ksda.io.files import inner_name
from ksda.io.formats.arrays import MATRIX_NAMES, checked_sparse
from ksda.io.layout import FileTable, Layout, table_of

ROW_NAME = "row name"
_VECTORS = ("LGL", "INT", "REAL", "STR")
_TIME_UNITS: dict[str, Any] = {"Date": "D", "POSIXct": "s"}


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


# --- AnnData ---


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


# --- R ---


@dataclass(frozen=True)
class _Item:
    """One of R's objects as a frame. Its `kind` is "vector", "matrix", "data frame" or "S4"."""

    kind: str
    frame: pd.DataFrame


def open_r_data(path: Path, layout: Layout) -> FileTable:
    rdata = require("rdata", "omics")
    check_size(path, path.stat().st_size)
    suffix = inner_name(path).suffix.lower()
    with parsing(path, "R data"):
        parsed = rdata.parser.parse_file(os.fspath(path), extension=suffix)
        # R records ASCII where no locale is set, and then passes UTF-8 through unchanged.
        stated = re.sub(r".*(ANSI|ASCII|unknown).*", "", parsed.extra.encoding or "")
        converter = _Converter(rdata.conversion, layout.encoding or stated or "utf-8")
        items = dict(converter.items_in(parsed.object, ""))
    tables = [name for name, item in items.items() if item.kind in ("matrix", "data frame")]
    name = _choose(path, items, tables, layout.sheet)
    chosen = items.pop(name)
    # A data frame that has words needs nothing else, since its labels are among them.
    is_whole = chosen.kind == "data frame" and any(t.kind not in "fiu" for t in chosen.frame.dtypes)
    beside = [
        with_names(item.frame, [other]) if item.kind == "vector" else item.frame
        for other, item in items.items()
        if item.kind in ("vector", "data frame") and not is_whole
    ]
    table = _table_of(path, layout.decided(decimal="."), chosen.frame, beside)
    if len(tables) > 1:
        table.note("sheet", len(tables), value=name)
    return table


def _choose(path: Path, items: dict[str, _Item], tables: list[str], wanted: str | None) -> str:
    """The table that --sheet names, or the only one, or one of a usual name, or the only matrix."""
    usual = [name for name in tables if name.lower() in MATRIX_NAMES]
    matrices = [name for name in tables if items[name].kind == "matrix"]
    # A data frame beside an S4 object, such as a sparse matrix, may only describe its samples.
    is_in_s4 = any(item.kind == "S4" for item in items.values()) and not (usual or matrices)
    if not tables or (is_in_s4 and not wanted):
        raise InputError(
            f"{path} holds no data frame or matrix of measurements that can be read. Name one with "
            "--sheet, or take them out of its objects in R, as in saveRDS(list(X = "
            "as.matrix(assay(x)), samples = as.data.frame(colData(x))), ...)."
        )
    choices = [[name for name in tables if name == wanted]] if wanted else [tables, usual, matrices]
    for names in choices:
        if len(names) == 1:
            return names[0]
    raise InputError(f"Name the table in {path} with --sheet: {listed(tables)}.")


def _table_of(
    path: Path, layout: Layout, frame: pd.DataFrame, beside: list[pd.DataFrame]
) -> FileTable:
    """The objects `beside` a matrix show which way round it is. Without any, later stages judge."""
    by_rows, by_columns = (_paired(beside, ids) for ids in frame.axes)
    is_turned = layout.transpose
    if is_turned is None:
        is_turned = _merit(by_columns) > _merit(by_rows)
    if paired := by_columns if is_turned else by_rows:
        facts = pd.concat([part for part, _ in paired], axis=1)
        facts = with_names(facts, told_apart(list(map(str, facts.columns))))
        matrix = frame.T if is_turned else frame
        table = described_matrix(path, replace(layout, transpose=is_turned), matrix, facts)
        if is_turned:
            table.note("turned")
        return table

    names, ids = names_in(frame.columns), names_in(frame.index)
    frame = with_names(frame, names or numbered(frame.shape[1]))
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    roles = dict.fromkeys(frame.select_dtypes("category"), Role.CATEGORY)
    if ids:
        frame.insert(0, ROW_NAME, ids, allow_duplicates=True)
        roles[ROW_NAME] = Role.ID
    layout = layout if names else replace(layout, header=0)
    return table_of(path, layout, frame, roles=roles, has_names=bool(names))


def _paired(parts: list[pd.DataFrame], ids: "pd.Index[Any]") -> list[tuple[pd.DataFrame, bool]]:
    """The parts that could describe these samples, in their order, and whether names showed that.

    R pairs objects by position. But where they name the same samples, the names decide.
    """
    wanted = pd.Index(names_in(ids) or [], dtype=object)
    paired = []
    for part in parts:
        if (key := _names_of_samples(part, wanted)) is not None:
            paired.append((part.set_axis(key).reindex(wanted).reset_index(drop=True), True))
        elif len(part) == len(ids):
            paired.append((part.reset_index(drop=True), False))
    return paired


def _names_of_samples(part: pd.DataFrame, wanted: "pd.Index[Any]") -> "pd.Index[Any] | None":
    """Its row names or a column, if that has most of the wanted names.

    A column of numbers must have them all, since it could share many of them by chance.
    """
    row_names = pd.Series(names_in(part.index) or [], dtype=object)
    for column in (row_names, *(column for _, column in part.items())):
        key: pd.Index[Any] = pd.Index(cells.texts(column))
        n_found = wanted.isin(key).sum()
        is_enough = n_found == len(wanted) or column.dtype.kind not in "iuf"
        if key.is_unique and 2 * n_found > len(wanted) and is_enough:
            return key
    return None


def _merit(paired: list[tuple[pd.DataFrame, bool]]) -> tuple[bool, bool, bool]:
    """Features may be described too, so what counts most is a column that could be labels."""
    has_labels = any((2 * part.nunique() <= len(part)).any() for part, _ in paired)
    return has_labels and any(is_named for _, is_named in paired), has_labels, bool(paired)


@dataclass(frozen=True)
class _Converter:
    """Frames from the objects that rdata has parsed.

    rdata's own conversion drops the names of a vector of labels, and fails on a whole file for the
    sake of one function in it. So it only decodes text, and the attributes are heeded here.
    """

    library: Any
    encoding: str

    def items_in(self, item: Any, name: str) -> Iterator[tuple[str, _Item]]:
        """What is in lists, at any depth. Anything else, such as a function, is passed over."""
        kind = item.info.type.name
        if kind == "S4":
            yield name or "X", _Item("S4", pd.DataFrame())
        if kind not in (*_VECTORS, "VEC", "LIST"):
            return
        classes = self.attribute(item, "class")
        if kind == "LIST" or self.is_list(item):
            members = [(key, inner) for key, inner in self.members(item) if key]
            for key, inner in members:
                # The name of a file's only list says nothing, so --sheet does without it.
                is_only_list = len(members) == 1 and self.is_list(inner)
                full = name if is_only_list else f"{name}${key}".lstrip("$")
                yield from self.items_in(inner, full)
        elif "data.frame" in classes:
            yield name or "X", _Item("data frame", self.data_frame(item))
        # Beside other objects, what table() gives is only a summary of them.
        elif len(shape := self.attribute(item, "dim")) < 3 and not (name and "table" in classes):
            yield name or "X", _Item("matrix" if len(shape) == 2 else "vector", self.array(item))

    def is_list(self, item: Any) -> bool:
        return item.info.type.name == "VEC" and "data.frame" not in self.attribute(item, "class")

    def members(self, item: Any) -> Iterator[tuple[str, Any]]:
        """The names and the contents of a list, or of a chain of pairs."""
        if item.info.type.name == "VEC":
            yield from zip(self.attribute(item, "names"), item.value, strict=False)
        while item.info.type.name == "LIST":
            yield self.library.convert(item.tag, default_encoding=self.encoding), item.value[0]
            item = item.value[1]

    def attribute(self, item: Any, name: str) -> Any:
        found = dict(self.members(item.attributes)).get(name) if item.attributes else None
        return [] if found is None else self.bare(found)

    def bare(self, item: Any) -> Any:
        """The values as they are stored, with NaN or None for NA."""
        kind = item.info.type.name
        if kind == "VEC":
            return [self.bare(inner) for inner in item.value]
        if kind == "STR":
            decode = partial(self.library.convert_char, default_encoding=self.encoding)
            texts = list(map(decode, item.value))
            if any(isinstance(text, bytes) for text in texts):
                raise ValueError(f"its text is not in {self.encoding}; name its --encoding")
            return np.array(texts, object)
        if np.ma.is_masked(item.value):
            return item.value.astype(float).filled(np.nan)
        return np.asarray(item.value if kind in _VECTORS else [])

    def vector(self, item: Any) -> Any:
        """The values that its class makes of them. As a number, a date would pass for a feature."""
        values, classes = self.bare(item), self.attribute(item, "class")
        if "integer64" in classes:  # its bits are stored as if they were a float's
            whole = values.astype(np.float64).view(np.int64)
            is_gap = whole == np.iinfo(np.int64).min
            return np.where(is_gap, None, whole) if is_gap.any() else whole
        if "factor" in classes:  # its codes count from 1
            levels = np.array([None, *self.attribute(item, "levels")], object)
            return pd.Categorical(levels[np.nan_to_num(values).astype(int)])
        units = [_TIME_UNITS[name] for name in classes if name in _TIME_UNITS]
        return pd.to_datetime(values, unit=units[0]).array if units else values

    def array(self, item: Any) -> pd.DataFrame:
        """A matrix, or a vector as one column, with any names of its rows and its columns."""
        values, shape = self.vector(item), self.attribute(item, "dim")
        if len(shape) == 2:
            values = np.reshape(np.asarray(values), shape, order="F")
        axes = self.attribute(item, "dimnames") or [self.attribute(item, "names")]
        return pd.DataFrame(values, *(names if len(names) else None for names in axes))

    def data_frame(self, item: Any) -> pd.DataFrame:
        """A column that is a matrix, as spectra often are, becomes columns.

        They keep their own names, unless they have none or another column shares one.
        """
        columns: list[tuple[str, str, Any]] = []  # a short name, a full one, and the values
        for name, column in self.members(item):
            if "data.frame" in self.attribute(column, "class"):
                inner = self.data_frame(column).items()
                columns += [(str(own), f"{name}_{own}", each.array) for own, each in inner]
            if column.info.type.name not in _VECTORS:
                continue
            if len(shape := self.attribute(column, "dim")) != 2 or shape[1] == 1:
                columns.append((name, name, self.vector(column)))
                continue
            matrix = self.array(column)
            names = names_in(matrix.columns)
            for place, own in enumerate(names or numbered(shape[1])):
                full = f"{name}_{own}"
                columns.append((own if names else full, full, matrix.iloc[:, place].to_numpy()))
        are_distinct = len({short for short, _, _ in columns}) == len(columns)
        ids = np.asarray(self.attribute(item, "row.names"))
        frame = pd.DataFrame(
            {place: values for place, (_, _, values) in enumerate(columns)},
            ids if ids.dtype == object else None,
        )
        return with_names(frame, (short if are_distinct else full for short, full, _ in columns))
