"""NumPy and MATLAB files: a matrix, and perhaps vectors of labels or groups beside it."""

import math
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils.arrays import row_blocks
from ksda._utils.errors import InputError
from ksda.data.sheet import BLOCK_CELLS, Hints, Sheet, listed, numbered
from ksda.tables.formats.matlab import read_matlab
from ksda.tables.guards import MOST_COLUMNS, check_size, parsing

_MATRIX_NAMES = ("x", "data", "features", "fea")
_LABEL_NAMES = ("y", "labels", "label", "class", "classes", "target", "gnd")

Arrays = dict[str, NDArray[Any]]


def open_npy(path: Path, hints: Hints, labels: Path | None = None) -> Sheet:
    """The labels are one of its columns, or a second .npy file."""
    arrays: Arrays = {}
    for name, file in (("X", path), ("y", labels)):
        if file is not None:
            with parsing(file, "a NumPy array"):
                arrays[name] = np.lib.format.open_memmap(file, mode="r")
            if not arrays[name].ndim:
                raise InputError(f"{file} holds a single value, not rows.")
    if labels is not None and arrays["y"].size != len(arrays["X"]):
        raise InputError(
            f"{labels} has {arrays['y'].size} labels, but {path} has {len(arrays['X'])} rows."
        )
    return _sheet(path, arrays)


def open_npz(path: Path, hints: Hints) -> Sheet:
    arrays = {}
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
                        "Save it with .astype(str) or .astype(float)."
                    ) from None
    return _sheet(path, arrays)


def open_matlab(path: Path, hints: Hints) -> Sheet:
    return _sheet(path, read_matlab(path))


def _sheet(path: Path, arrays: Arrays) -> Sheet:
    matrix_name = _matrix_name(path, arrays)
    matrix = arrays[matrix_name]
    vectors = {
        name: array.reshape(-1)
        for name, array in arrays.items()
        if name != matrix_name and array.dtype.kind in "biufUSO" and array.size in array.shape
    }
    target = next(
        (name for usual in _LABEL_NAMES for name in vectors if name.lower() == usual), None
    )
    notes = [f"matrix {matrix_name!r}"] if len(arrays) > 1 else []
    if target and matrix.ndim == 2 and len(matrix) != len(vectors[target]) == matrix.shape[1]:
        matrix = matrix.T
        notes.append("a sample in each column")
    if target and len(vectors[target]) != len(matrix):
        raise InputError(
            f"{path}: {target!r} has {len(vectors[target])} labels, but {matrix_name!r} has "
            f"{len(matrix)} rows."
        )
    vectors = {name: vector for name, vector in vectors.items() if len(vector) == len(matrix)}
    width = math.prod(matrix.shape[1:])
    if not 0 < width <= MOST_COLUMNS:
        raise InputError(f"{path} has {width:,} columns, and may have 1 to {MOST_COLUMNS:,}.")

    def blocks(as_typed: Collection[int], whole: bool) -> Iterator[pd.DataFrame]:
        for rows in row_blocks(len(matrix), BLOCK_CELLS // width):
            values = np.asarray(matrix[rows], dtype=np.float64).reshape(-1, width)
            frame = pd.DataFrame(values, pd.RangeIndex(rows.start + 1, rows.stop + 1), copy=False)
            for place, vector in enumerate(vectors.values(), start=width):
                frame[place] = pd.Series(vector[rows].tolist(), frame.index)
            yield frame

    names = [*numbered(width), *vectors]
    return Sheet(
        path,
        names,
        False,
        blocks,
        len(vectors),
        target,
        shape=matrix.shape[1:] if matrix.ndim > 2 else None,
        may_hold_ids=False,
        notes=notes,
    )


def _matrix_name(path: Path, arrays: Arrays) -> str:
    numeric = [name for name, array in arrays.items() if array.dtype.kind in "biuf" and array.ndim]
    named = [name for usual in _MATRIX_NAMES for name in numeric if name.lower() == usual]
    wide = [name for name in numeric if arrays[name].size not in arrays[name].shape]
    if not named and len(wide) != 1:
        raise InputError(
            f"{path} must hold one matrix of real numbers, or call it X. "
            f"It holds {listed(arrays) or 'nothing that can be read'}."
        )
    return (named or wide)[0]
