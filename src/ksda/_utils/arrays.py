"""Array types, the ways in which arrays are cut into blocks, and matrices too large for memory."""

import os
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]
Keys = NDArray[np.uint64]  # hashes
Mask = NDArray[np.bool_]
Texts = NDArray[Any]  # strings, as objects
Shape = tuple[int, ...]
Precision = type[np.float32] | type[np.float64]
KernelFunction = Callable[[Floats, Floats], Floats]


def indicators(labels: Indices, count: int) -> Floats:
    """Labels × count: each row has a 1 in its label's column, and 0 elsewhere."""
    matrix = np.zeros((len(labels), count))
    matrix[np.arange(len(labels)), labels] = 1.0
    return matrix


def is_dask(collection: object) -> bool:
    # An xarray has Dask's methods even when it is in memory. Only it has a `variable`.
    return hasattr(collection, "__dask_graph__") and not hasattr(collection, "variable")


def is_sparse(X: object) -> bool:
    return hasattr(X, "tocsr")


def take_rows(X: Any, rows: slice | Indices) -> Any:
    """Some rows of an array, a sparse matrix or a pandas frame."""
    return getattr(X, "iloc", X)[rows]


def row_blocks(n_rows: int, block_rows: int) -> list[slice]:
    """Consecutive slices of at most `block_rows` that cover `n_rows`."""
    step = max(1, block_rows)
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def column_blocks(X: Floats) -> list[slice]:
    """Slices of columns small enough that a few copies of one cost little memory."""
    return row_blocks(X.shape[1], 2**20 // len(X))


def known_medians(X: Floats) -> Floats:
    """Each column's median, or 0 if it has only gaps. NumPy's nanmedian is many times slower."""
    parts = []
    for columns in column_blocks(X):
        ordered = np.sort(X[:, columns].T.astype(np.float64, order="C"))
        last = np.maximum(np.count_nonzero(np.isfinite(ordered), axis=1) - 1, 0)
        middles = ordered[np.arange(len(ordered)), [last // 2, (last + 1) // 2]]
        parts.append(np.where(np.isfinite(middles), middles / 2, 0).sum(axis=0))
    return np.concatenate(parts)


# --- Matrices that live on disk when they are large ---


MOST_BYTES_IN_MEMORY = 2**29


def new_matrix(n_rows: int, n_columns: int) -> Floats:
    """An unfilled matrix. A large one is backed by a temporary file, which goes when it does."""
    size = 8 * n_rows * n_columns
    if size <= MOST_BYTES_IN_MEMORY:
        return np.empty((n_rows, n_columns))
    with tempfile.TemporaryFile() as file:
        if hasattr(os, "posix_fallocate"):  # a full disk is then an error here, not a crash later
            try:
                os.posix_fallocate(file.fileno(), 0, size)
            except OSError as error:
                raise OSError(error.errno, error.strerror, tempfile.gettempdir()) from None
        return np.memmap(file, np.float64, "w+", shape=(n_rows, n_columns))


def blocks_of(X: Any) -> list[slice]:
    """Slices of rows that are small enough to copy, even if X is on disk or sparse."""
    return row_blocks(X.shape[0], 2**21 // max(X.shape[1], 1))


def copy_rows(X: Floats, rows: Indices) -> Floats:
    copy = new_matrix(len(rows), X.shape[1])
    for block in blocks_of(copy):
        copy[block] = X[rows[block]]
    return copy


def evenly_spaced(rows: Indices, most: int) -> Indices:
    """So many of these rows, in their order, or all of them if there are no more."""
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]
