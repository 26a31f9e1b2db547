"""Checking `sample_weight`, and leaving out the rows that have none."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing  # documented as public, despite its name

from ksda._utils.arrays import Floats, Indices, is_dask
from ksda.representations.base import Table

# Lighter rows than this, relative to the mean, would swamp a factorisation with their ridges.
_LIGHTEST = 1e-12


def weighted_rows(
    X: Any, y: Any, groups: Any, sample_weight: Any, *, is_gram: bool
) -> tuple[Any, Any, Any, Floats | None]:
    """The rows that have weight, and their weights with a mean of 1: None if all are equal."""
    if sample_weight is None or y is None:
        return X, y, groups, None
    if is_dask(X) and hasattr(X, "columns"):
        from ksda.data.frames import has_no_fixed_order

        if has_no_fixed_order(X):
            raise ValueError(
                "X was shuffled, sorted or merged lazily, so its rows could part from their "
                "weights. Call .persist() on the frame, and take X, y and sample_weight from that."
            )
    weights = _checked(sample_weight, _length(y))
    kept = np.flatnonzero(weights)
    if len(kept) < len(weights):
        if is_gram:
            raise ValueError(
                "With kernel='precomputed' no sample_weight may be zero. Remove those rows and "
                "their columns from the Gram matrix."
            )
        X, y, groups = (_rows(part, kept, len(weights)) for part in (X, y, groups))
    weights = weights[kept] / weights.max()
    is_even = weights.min() == 1
    return X, y, groups, None if is_even else np.maximum(weights / weights.mean(), _LIGHTEST)


def _checked(sample_weight: Any, n_rows: int) -> Floats:
    try:
        weights = np.asarray(sample_weight, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError("sample_weight must hold numbers, with none missing.") from None
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but must hold a number for each of the "
            f"{n_rows} rows."
        )
    if (is_bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise ValueError(
            f"sample_weight is {weights[is_bad][0]} at row {is_bad.argmax()}, counting from 0. "
            "Weights must be finite and not negative."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero. At least two classes need some weight.")
    return weights


def _length(part: Any) -> int:
    if is_dask(part) and not hasattr(part, "to_dask_array"):
        return len(part.copy().compute_chunk_sizes())
    if hasattr(part, "tocsr"):
        return int(part.shape[0])
    return len(part if hasattr(part, "__len__") else np.asarray(part))


def _rows(part: Any, kept: Indices, n_rows: int) -> Any:
    if part is None:
        return None
    if isinstance(part, Table):
        return replace(part, features=_rows(part.features, kept, n_rows))
    if (length := _length(part)) != n_rows:
        raise ValueError(f"X, y and groups must have as many rows: found {length} and {n_rows}.")
    if is_dask(part):
        from ksda.data.distributed import some_rows

        return some_rows(part, kept)
    if hasattr(part, "tocsr"):
        return part.tocsr()[kept]
    return _safe_indexing(part if hasattr(part, "__getitem__") else np.asarray(part), kept)
