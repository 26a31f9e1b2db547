"""Whatever a caller gives as X, as numbers: frames with text, arrays with gaps, sparse matrices."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ksda._utils.arrays import is_sparse
from ksda._utils.validation import as_numbers
from ksda.data.sheet import listed
from ksda.representations.base import Table
from ksda.representations.column_kinds import kind_of
from ksda.representations.columns import ColumnEncoder, sheet_of
from ksda.representations.numbers import Tally, checked_numbers, measured_ranges


def standard_form(X: Any) -> Any:
    """Polars' frames and arrays of text as pandas' frames; a sparse matrix as canonical CSR."""
    rows = (row for row in X if isinstance(row, list | tuple)) if isinstance(X, list) else ()
    if any(isinstance(cell, str) for row in rows for cell in row):
        X = np.array(X, dtype=object)
    if is_sparse(X) and X.ndim == 2:
        X = sparse.csr_array(X)
        if not X.has_canonical_format:
            X = X.copy()  # it may share the caller's arrays
            X.sum_duplicates()
    elif hasattr(X, "get_columns"):  # Polars' own to_pandas would need PyArrow
        if all(dtype.is_float() or dtype.is_integer() for dtype in X.dtypes):
            return pd.DataFrame(X.to_numpy(), columns=X.columns)
        X = pd.DataFrame({column.name: _from_polars(column) for column in X.get_columns()})
    elif isinstance(X, np.ndarray) and X.dtype.kind in "OU" and X.ndim == 2:
        try:
            return X.astype(np.float64)
        except ValueError:
            return pd.DataFrame(X).infer_objects()
    return X


def _from_polars(column: Any) -> Any:
    is_category = str(column.dtype).startswith(("Categorical", "Enum"))
    values = column.to_list() if column.dtype.is_nested() else column.to_numpy()
    return pd.Series(values, dtype="category" if is_category else None)


def has_text(X: Any) -> bool:
    """Whether it is a frame with anything but plain numbers."""
    return isinstance(X, pd.DataFrame) and any(dtype.kind not in "biufc" for dtype in X.dtypes)


def as_table(X: Any) -> Table:
    """Any X in memory, read once, so that its folds share their categories."""
    X = standard_form(X)
    if isinstance(X, Table):
        return X
    if has_text(X):
        return _read_frame(X)
    names = list(getattr(X, "columns", [None]))
    features = X if is_sparse(X) else as_numbers(X)
    is_named = all(isinstance(name, str) for name in names)
    return Table(
        features, ColumnEncoder.of_numbers(features.shape[-1], names if is_named else None)
    )


def _read_frame(frame: pd.DataFrame) -> Table:
    sheet, tally = sheet_of(frame), Tally()
    if not len(frame):
        raise ValueError("X has no rows.")
    if twice := sorted({repr(name) for name in frame.columns[frame.columns.duplicated()]}):
        raise ValueError(f"X has more than one column named {listed(twice)}. Rename them.")
    frame = frame.set_axis(range(sheet.width), axis=1)
    kinds: dict[int, list[str] | None] = {}
    left_out = []
    for place, dtype in enumerate(frame.dtypes):
        kind = None if dtype.kind in "biuf" else kind_of(frame[place], place, sheet)
        if kind is None and dtype.kind not in "biuf":
            advice = ', or give the column the dtype "category"'
            checked_numbers(frame[place], place, sheet, advice, allows_below=True)
        if isinstance(kind, str):
            left_out.append(f"{sheet.names[place]!r} ({kind})")
        kinds[place] = [] if isinstance(kind, str) else kind
    if len(left_out) == len(kinds):
        raise ValueError(f"X has no column of numbers or categories, only {listed(left_out)}.")
    if left_out:
        warnings.warn(f"Left out of X: {listed(left_out)}.", stacklevel=2)
    encoder = replace(ColumnEncoder.of(sheet, kinds, None), below_limit="gap")
    X = encoder.read(frame, encoder.places, sheet, tally)
    encoder = replace(encoder, below_limit="half", ranges=measured_ranges(X))
    if tally.below:
        tally.warn_of_surprises("half")
        X = encoder.read(frame, encoder.places, sheet, Tally())
    return Table(np.ascontiguousarray(X), encoder)
