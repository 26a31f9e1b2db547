"""Array types, and the ways in which arrays are cut into blocks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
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
