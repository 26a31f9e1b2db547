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
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ksda._utils.arrays import is_sparse
from ksda._utils.guards import InputError, check_size, in_own_process, parsing, require
from ksda.data import cells
from ksda.data.names import numbered, plain, told_apart
from ksda.data.notes import listed
from ksda.data.samples import NamedSparse
from ksda.data.table import Role, with_names
from ksda.io.files import inner_name
from ksda.io.formats.apart import load_h5ad
from ksda.io.formats.arrays import MATRIX_NAMES, ROW_NAME, described, names_in, table_of_any
from ksda.io.layout import FileTable, Layout, wrong_flag

_VECTORS = ("LGL", "INT", "REAL", "STR")
_TIME_UNITS: dict[str, Any] = {"Date": "D", "POSIXct": "s"}


# --- AnnData ---


def open_h5ad(path: Path, layout: Layout) -> FileTable:
    """--sheet names a layer to read in place of X."""
    if layout.transpose:
        raise wrong_flag("transpose", f"{path} always has a row of `obs` for each sample.", [None])
    layer = layout.sheet or "X"
    matrix, facts, names, n_layers = in_own_process(load_h5ad, path, "an .h5ad file", layer)
    if not is_sparse(matrix):
        matrix = with_names(pd.DataFrame(matrix, copy=False), names)
    else:
        matrix = NamedSparse.of(matrix, told_apart(names))
        matrix = matrix.as_frame() if _picks_columns(layout, matrix.names) else matrix
    table = described(path, layout.decided(transpose=False), matrix, facts)
    if n_layers > 1:
        table.note("sheet", n_layers, value=layer)
    return table


def _picks_columns(layout: Layout, names: list[str]) -> bool:
    """Whether a flag names a gene, or a model has other genes. Only a frame can be picked from."""
    asked = [*layout.named, *layout.ignore, *layout.keep, *layout.categorical]
    is_other_model = layout.trained is not None and layout.expected != names
    return is_other_model or not set(map(plain, asked)).isdisjoint(map(plain, names))


# --- R ---


class _Item(NamedTuple):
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
            "as.matrix(assay(x)), samples = as.data.frame(colData(x))), ...).",
            sheet=tables,
        )
    choices = [[name for name in tables if name == wanted]] if wanted else [tables, usual, matrices]
    for names in choices:
        if len(names) == 1:
            return names[0]
    raise InputError(f"Name the table in {path} with --sheet: {listed(tables)}.", sheet=tables)


def _table_of(
    path: Path, layout: Layout, frame: pd.DataFrame, beside: list[pd.DataFrame]
) -> FileTable:
    """The table of a matrix or a data frame, with whichever objects `beside` it describe it.

    Those show which way round it is, by whether they fit its rows or its columns. If none fits, the
    later stages judge as they do for a file of text.
    """
    by_rows, by_columns = (_paired(beside, ids) for ids in frame.axes)
    is_turned = layout.transpose
    if is_turned is None:
        is_turned = _merit(by_columns) > _merit(by_rows)
    if paired := by_columns if is_turned else by_rows:
        facts = pd.concat([part for part, _ in paired], axis=1)
        facts = with_names(facts, told_apart(list(map(str, facts.columns))))
        matrix = frame.T if is_turned else frame
        facts.index = matrix.index
        return described(path, replace(layout, transpose=is_turned), matrix, facts)

    table = table_of_any(path, layout, frame)
    roles = dict.fromkeys(table.frame.select_dtypes("category").columns, Role.CATEGORY)
    if ids := names_in(frame.index):  # they come first, since the last column may be the labels
        name = told_apart([*table.names, ROW_NAME])[-1]
        table.frame.insert(0, name, ids)
        roles[name] = Role.ID
    return table.with_roles(roles)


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
    """Which sample each row of a part describes, or None if the part does not say.

    Its row names or a column must have most of the `wanted` names. A column of numbers must have
    them all, since it could share many of them by chance.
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
    """How likely it is that these parts describe the samples. A larger result is likelier.

    The features may be described too, so what counts most is a column that could be labels.
    """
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
