"""Matrices that live on disk when they are large."""

import os
import tempfile
from typing import Any

import numpy as np

from ksda._utils.arrays import Floats, Indices, row_blocks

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
