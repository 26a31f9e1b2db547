"""NumPy, SciPy and MATLAB files: a matrix, and perhaps vectors of labels or groups beside it."""

import math
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ksda._utils.arrays import is_sparse, row_blocks
from ksda._utils.validation import InputError
from ksda.inputs.formats.matlab import UNREADABLE, read_matlab
from ksda.inputs.guards import MOST_COLUMNS, check_size, parsing
from ksda.inputs.sheet import BLOCK_CELLS, Hints, Sheet, listed, numbered

MATRIX_NAMES = ("x", "data", "features", "fea")
_LABEL_NAMES = ("y", "labels", "label", "class", "classes", "target", "gnd", "targets")
_SPARSE_PARTS = {"format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets"}

Arrays = dict[str, Any]


def open_npy(path: Path, hints: Hints) -> Sheet:
    return sheet_of_arrays(path, {"X": _read_npy(path)}, hints)


def _read_npy(path: Path) -> NDArray[Any]:
    with parsing(path, "a NumPy array"):
        array = np.lib.format.open_memmap(path, mode="r")
    if not array.ndim:
        raise InputError(f"{path} holds a single value, not rows.")
    return array


def open_npz(path: Path, hints: Hints) -> Sheet:
    arrays: Arrays = {}
    with parsing(path, "a NumPy archive"), zipfile.ZipFile(path) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            with archive.open(name) as member:
                try:
                    arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member)
                except ValueError as error:
                    if "allow_pickle" not in str(error):
                        raise
                    raise InputError(
                        f"{path}: {name} holds Python objects, which could run code when loaded. "
                        "Save it with .astype(str) or .astype(float), or a sparse matrix with "
                        "scipy.sparse.save_npz."
                    ) from None
        if {"shape", "data"} <= arrays.keys() and arrays.keys() & {"format", "indptr"}:
            others = {name: array for name, array in arrays.items() if name not in _SPARSE_PARTS}
            arrays = others | {"X": _sparse_matrix(path, arrays)}
    return sheet_of_arrays(path, arrays, hints)


def _sparse_matrix(path: Path, arrays: Arrays) -> Any:
    check_size(path, 8 * int(max(arrays["shape"])))
    if "format" in arrays:
        matrix: Any = sparse.load_npz(path)
    else:
        parts = (arrays["data"], arrays["indices"], arrays["indptr"])
        matrix = sparse.csr_array(parts, tuple(arrays["shape"]))
    return checked_sparse(matrix)


def checked_sparse(matrix: Any) -> Any:
    if hasattr(matrix, "check_format"):  # a damaged index could crash SciPy
        matrix.check_format()
    matrix = sparse.csr_array(matrix)
    matrix.sum_duplicates()
    return matrix


def open_matlab(path: Path, hints: Hints) -> Sheet:
    arrays = read_matlab(path)
    has_objects = arrays.pop(UNREADABLE, None) is not None
    sheet = sheet_of_arrays(path, arrays, hints)
    if has_objects and not sheet.n_extras and hints.expected_width is None:
        raise InputError(
            f"{path} holds a string, categorical or table, which only MATLAB can read. "
            "Save the labels as y = cellstr(y), or the table with writetable."
        )
    return sheet


def sheet_of_arrays(path: Path, arrays: Arrays, hints: Hints) -> Sheet:
    if hints.labels is not None:
        arrays = arrays | {"y": _read_npy(hints.labels)}
    matrix_name = _matrix_name(path, arrays)
    matrix = arrays[matrix_name]
    notes = [f"matrix {matrix_name!r}"] if len(arrays) > 1 else []
    others = {name: array for name, array in arrays.items() if name != matrix_name}
    vectors = {
        name: array.reshape(-1)
        for name, array in others.items()
        if array.dtype.kind in "biufUSO" and array.size in array.shape
    }
    named = [name for usual in _LABEL_NAMES for name in others if name.lower() == usual]
    target = next((name for name in named if name in vectors), None)
    if target is None and named and others[named[0]].ndim == 2:
        target = named[0]
        vectors[target] = _decoded(others[target], matrix.shape, f"{path}: {target!r}")
        notes.append(f"decoded the one-hot {target!r}, numbering its classes from 0")
    is_turned = bool(hints.transpose)
    if hints.transpose is None and target and matrix.ndim == 2:
        is_turned = matrix.shape[0] != len(vectors[target]) == matrix.shape[1]
    if is_turned:
        matrix = matrix.T.tocsr() if is_sparse(matrix) else np.moveaxis(matrix, -1, 0)
        notes.append("turned, as each column is a sample; see --no-transpose")
    n_rows, width = matrix.shape[0], math.prod(matrix.shape[1:])
    if target and len(vectors[target]) != n_rows:
        raise InputError(
            f"{hints.labels or path}: {target!r} has {len(vectors[target])} labels, but "
            f"{matrix_name!r} has {n_rows} rows."
        )
    vectors = {name: vector for name, vector in vectors.items() if len(vector) == n_rows}
    if not 0 < width <= MOST_COLUMNS:
        raise InputError(f"{path} has {width:,} columns, and may have 1 to {MOST_COLUMNS:,}.")

    def blocks(as_typed: Collection[int], whole: bool) -> Iterator[pd.DataFrame]:
        for rows in row_blocks(n_rows, 2**14 if is_sparse(matrix) else BLOCK_CELLS // width):
            index = pd.RangeIndex(rows.start + 1, rows.stop + 1)
            frame = pd.DataFrame(index=index)
            if not is_sparse(matrix):
                values = np.asarray(matrix[rows], dtype=np.float64).reshape(-1, width)
                frame = pd.DataFrame(values, index, copy=False)
            for place, vector in enumerate(vectors.values(), start=width):
                frame[place] = pd.Series(vector[rows].tolist(), index)
            yield frame

    return Sheet(
        path,
        [*numbered(width), *vectors],
        False,
        blocks,
        len(vectors),
        target,
        shape=matrix.shape[1:] if matrix.ndim > 2 else None,
        may_hold_ids=False,
        notes=notes,
        is_turned=is_turned,
        matrix=matrix if is_sparse(matrix) else None,
    )


def _decoded(one_hot: NDArray[Any], shape: tuple[int, ...], where: str) -> NDArray[Any]:
    """Each sample's class, from one-hot labels. MATLAB often has a sample in each column."""
    for marks in (one_hot, one_hot.T):
        is_coded = len(marks) in shape and np.isin(marks, (-1, 0, 1)).all()
        if is_coded and ((marks == 1).sum(axis=1) == 1).all():
            return np.asarray(marks.argmax(axis=1))
    raise InputError(
        f"{where} has shape {one_hot.shape}, but is not one-hot. Give one label for each row."
    )


def _matrix_name(path: Path, arrays: Arrays) -> str:
    numeric = [name for name, array in arrays.items() if array.dtype.kind in "biuf" and array.ndim]
    named = [name for usual in MATRIX_NAMES for name in numeric if name.lower() == usual]
    for name, array in arrays.items():
        if array.dtype.kind == "c" and name.lower() in MATRIX_NAMES and not named:
            raise InputError(
                f"{path}: {name!r} holds complex numbers. Save their magnitudes, or their real and "
                "imaginary parts side by side."
            )
    wide = [name for name in numeric if arrays[name].size not in arrays[name].shape]
    wide = [name for name in wide if name.lower() not in _LABEL_NAMES] or wide
    if not named and len(wide) != 1:
        raise InputError(
            f"{path} must hold one matrix of real numbers, or call it X. "
            f"It holds {listed(arrays) or 'nothing that can be read'}."
        )
    return (named or wide)[0]
