"""A caller's X, as a pandas frame, a NumPy array or a sparse matrix."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array

from ksda._utils.arrays import is_sparse
from ksda.inputs import cells
from ksda.inputs.samples.base import as_samples
from ksda.inputs.sheet import Sheet

_LARGE_FRAME = 2**20


def standard_form(X: Any) -> Any:
    """Polars frames and arrays of text become pandas frames. A sparse matrix becomes CSR.

    Samples of unequal sizes become an array of objects.
    """
    if (samples := as_samples(X)) is not None:
        return samples
    rows = (row for row in X if isinstance(row, list | tuple)) if isinstance(X, list) else ()
    if any(isinstance(cell, str) for row in rows for cell in row):
        X = np.array(X, dtype=object)
    if hasattr(X, "get_columns"):  # Polars' own to_pandas would need PyArrow
        X = pd.DataFrame({column.name: _from_polars(column) for column in X.get_columns()})
    elif isinstance(X, np.ndarray) and X.dtype.kind in "OU" and X.ndim == 2:
        try:
            X = X.astype(np.float64)
        except ValueError:
            X = pd.DataFrame(X).infer_objects()
    elif hasattr(X, "column_names"):  # a PyArrow table
        X = X.to_pandas()
    return X if isinstance(X, pd.DataFrame) and X.size else _checked(X)


def _from_polars(column: Any) -> Any:
    is_category = str(column.dtype).startswith(("Categorical", "Enum"))
    values = column.to_list() if column.dtype.is_nested() else column.to_numpy()
    return pd.Series(values, dtype="category") if is_category else values


def _checked(X: Any) -> Any:
    """The values are checked later, a block at a time, so that X is read only once."""
    X = check_array(X, accept_sparse=True, ensure_all_finite=False, allow_nd=True, input_name="X")
    if is_sparse(X) and not (X := sparse.csr_array(X)).has_canonical_format:
        X = X.copy()  # it may share the caller's arrays
        X.sum_duplicates()
    return X


def has_text(frame: pd.DataFrame) -> bool:
    """Whether it holds anything but plain numbers."""
    return any(dtype.kind not in "biufc" for dtype in set(frame.dtypes))


def frame_numbers(frame: pd.DataFrame) -> Any:
    """A frame of numbers as a matrix. A large one stays a frame, since converting would copy it."""
    if frame.size > _LARGE_FRAME and not hasattr(frame, "sparse"):
        _checked(frame.iloc[:1])
        return frame
    return _checked(frame)


def sheet_of(frame: pd.DataFrame) -> Sheet:
    """A caller's frame, described as a file would be."""
    given = frame.columns.tolist()
    names = [name if isinstance(name, str) else cells.as_text(name) for name in given]
    is_named = any(isinstance(name, str) for name in given)
    sheet = Sheet(Path("X"), names, is_named, may_hold_ids=is_named, is_frame=True)
    return replace(sheet, blocks=lambda *_: iter([frame.set_axis(range(len(names)), axis=1)]))
