"""R's .rds and .rda files: a data frame, or a matrix with the vectors that describe its samples."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from ksda._utils.validation import InputError
from ksda.inputs.formats.arrays import MATRIX_NAMES
from ksda.inputs.formats.named_matrix import sheet_of_named_matrix
from ksda.inputs.guards import check_size, parsing, require
from ksda.inputs.sheet import Hints, Sheet, listed, numbered

SUFFIXES = (".rds", ".rda", ".rdata")


def open_r_data(path: Path, hints: Hints) -> Sheet:
    library = require("rdata", "omics")
    check_size(path, path.stat().st_size)
    with parsing(path, "R data"):
        parsed = library.parser.parse_file(os.fspath(path), extension=path.suffix.lower())
        loaded = library.conversion.convert(
            parsed, _constructors(library), default_encoding="utf-8"
        )
        objects = dict(_flattened(loaded, ""))
        tables = {name: _as_frame(item) for name, item in objects.items() if _ndim(item) == 2}
        matrices = [name for name in tables if not isinstance(objects[name], pd.DataFrame)]
        name = _choose(path, list(tables), matrices, hints.sheet)
        table, notes = tables[name], [f"sheet {name!r}; see --sheet"] * (len(tables) > 1)
        if name not in matrices and _has_labels(table):
            return _sheet_of_frame(path, table, notes)
        beside = {n: tables[n] for n in tables if n != name and n not in matrices}
        beside |= {
            n: _as_frame(item).set_axis([n], axis=1)
            for n, item in objects.items()
            if _ndim(item) == 1
        }
        is_turned = hints.transpose
        if is_turned is None:
            is_turned = _fit_of(beside, table.columns) > _fit_of(beside, table.index)
        ids = table.columns if is_turned else table.index
        parts = [_in_order(part, ids) for part in beside.values() if len(part) == len(ids)]
        if not parts:  # its labels are in the metadata, which also shows which way round it is
            return _sheet_of_frame(path, table, notes)
        table = table.T if is_turned else table
        values = table.to_numpy(np.float64, na_value=np.nan)
    samples = pd.concat(parts, axis=1)
    sheet = sheet_of_named_matrix(path, values, _names(table.columns), _names(ids), samples)
    sheet.notes.extend(
        notes + ["turned, as each column is a sample; see --no-transpose"] * is_turned
    )
    return replace(sheet, is_turned=is_turned)


def _constructors(library: Any) -> dict[str, Any]:
    usual = dict(library.conversion.DEFAULT_CLASS_MAP)

    def data_frame(columns: Any, attributes: Any) -> Any:
        if len(columns) < len(attributes["names"]):  # the library has kept only the last
            raise ValueError("a data frame uses a name twice; see make.unique")
        flat: dict[str, Any] = {}
        for name, column in columns.items():
            if _ndim(column) == 2:  # spectra are often stored as one column that is a matrix
                part = _as_frame(column)
                names = _names(part.columns) or [f"{name}_{n}" for n in numbered(part.shape[1])]
                flat |= {own: part.iloc[:, place].array for place, own in enumerate(names)}
            else:
                flat[name] = column
        return usual["data.frame"](flat, attributes)

    def dates(unit: Literal["D", "s"]) -> Any:
        """The library gives plain numbers, which would pass for a measurement."""
        return lambda numbers, _: pd.to_datetime(_with_gaps(numbers), unit=unit).array

    return usual | {"data.frame": data_frame, "Date": dates("D"), "POSIXct": dates("s")}


def _flattened(item: Any, name: str) -> Iterator[tuple[str, Any]]:
    """What is in lists, at any depth. Only the outermost list's name is dropped."""
    if not isinstance(item, dict):
        yield name or "X", item
        return
    for key, inner in item.items():
        is_only_list = len(item) == 1 and isinstance(inner, dict)
        yield from _flattened(inner, name if is_only_list else f"{name}${key}".lstrip("$"))


def _with_gaps(numbers: Any) -> Any:
    """The library masks a whole number that is NA."""
    return np.ma.filled(np.ma.asarray(numbers, float), np.nan)


def _ndim(item: Any) -> int:
    return int(getattr(item, "ndim", 0))


def _as_frame(item: Any) -> pd.DataFrame:
    """The library gives a matrix or a vector that has names as an xarray."""
    if isinstance(item, pd.DataFrame):
        return item
    if isinstance(item, np.ma.MaskedArray):
        return pd.DataFrame(_with_gaps(item))
    return pd.DataFrame(item.to_pandas() if hasattr(item, "to_pandas") else item)


def _names(index: "pd.Index[Any]") -> list[str] | None:
    return None if index.dtype.kind in "iu" else list(map(str, index))


def _has_labels(table: pd.DataFrame) -> bool:
    return any(dtype.kind not in "fiu" for dtype in table.dtypes)


def _choose(path: Path, tables: list[str], matrices: list[str], wanted: str | None) -> str:
    if not tables:
        raise InputError(
            f"{path} holds no data frame or matrix. In R, take them out of its objects, as in "
            "saveRDS(list(X = as.matrix(assay(x)), samples = as.data.frame(colData(x))), ...)."
        )
    usual = [name for name in tables if name.lower() in MATRIX_NAMES]
    choices = [[name for name in tables if name == wanted]] if wanted else [tables, usual, matrices]
    for names in choices:
        if len(names) == 1:
            return names[0]
    raise InputError(f"Name the table in {path} with --sheet: {listed(tables)}.")


def _fit_of(beside: dict[str, pd.DataFrame], ids: "pd.Index[Any]") -> tuple[bool, ...]:
    """How well the other objects suit these IDs: best if they have labels and the same names."""
    fitting = [part for part in beside.values() if len(part) == len(ids)]
    is_named = any(_names(ids) and set(part.index) == set(ids) for part in fitting)
    has_labels = [(2 * part.nunique() <= len(ids)).any() for part in fitting]
    return is_named and any(has_labels), any(has_labels), bool(fitting)


def _in_order(part: pd.DataFrame, ids: "pd.Index[Any]") -> pd.DataFrame:
    """R pairs objects by position. But where they name the same samples, the names decide."""
    if wanted := _names(ids):
        for own in (part.index, *(part[name] for name in part)):
            if len(set(wanted)) == len(wanted) and set(map(str, own)) == set(wanted):
                return part.set_axis(list(map(str, own))).loc[wanted].reset_index(drop=True)
    return part.reset_index(drop=True)


def _sheet_of_frame(path: Path, table: pd.DataFrame, notes: list[str]) -> Sheet:
    names, ids = _names(table.columns), _names(table.index)
    frame = table.reset_index(drop=ids is None, allow_duplicates=True)
    frame = frame.set_axis(range(frame.shape[1]), axis=1).set_axis(range(1, len(frame) + 1))
    factors = [place for place, dtype in enumerate(frame.dtypes) if dtype == "category"]
    return Sheet(
        path,
        ["row name"] * (ids is not None) + (names or numbered(table.shape[1])),
        names is not None,
        lambda *_: iter([frame] if len(frame) else []),
        decimal=".",
        notes=notes,
        declared=dict.fromkeys(factors, "categorical") | ({} if ids is None else {0: "ID"}),
    )
