"""Checking `sample_weight`."""

from typing import Any

import numpy as np

from ksda._utils.arrays import Floats, Indices

# A row's ridge is divided by its weight. A weight under this share of the mean is raised to it,
# because so large a ridge would ruin the precision of the factorisation.
_LIGHTEST = 1e-12


def weighted_rows(sample_weight: Any, n_rows: int) -> tuple[Indices | None, Floats | None]:
    """The rows that have any weight, and their weights with a mean of 1.

    The first is None if that is every row, and the second if they all weigh the same.
    """
    if sample_weight is None:
        return None, None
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
    kept = np.flatnonzero(weights)
    weights = weights[kept] / weights.max()
    scaled = None if weights.min() == 1 else np.maximum(weights / weights.mean(), _LIGHTEST)
    return (kept if len(kept) < n_rows else None), scaled
