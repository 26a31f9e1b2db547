"""Setting aside the rows that would dominate a covariance matrix: wild and much repeated ones."""

import warnings

import numpy as np

from ksda._utils.arrays import Floats, Indices, Mask
from ksda.core.copies import without_floods
from ksda.inputs.dataset import Dataset

_WILD = 1000.0
_MOST_WILD_SHARE = 0.02


def usable_rows(X: Floats, data: Dataset) -> Mask:
    """X holds the data set's complete rows."""
    labels, (numbers, kind, _) = data.labels, data.units
    usable = without_floods(np.arange(len(X)) if kind == "groups" else numbers, labels)
    _report(usable, "as copies of a much repeated row")
    tame = np.ones_like(usable)
    tame[usable] = _tame(X[usable], labels[usable])
    _report(tame, f"for values over {_WILD:.0f} times a column's usual range from its median")
    return usable & tame


def _tame(X: Floats, labels: Indices) -> Mask:
    low, middle, high = np.quantile(X, [0.1, 0.5, 0.9], axis=0)
    reach = np.where(high > low, _WILD * (high - low), np.inf)
    tame: Mask = np.asarray((np.abs(X - middle) < reach).all(axis=1))
    tame |= np.bincount(labels, tame)[labels] == 0
    # If more than a few rows are wild, the data have heavy tails, and all rows are kept.
    return tame if np.sum(~tame) <= max(1, _MOST_WILD_SHARE * len(X)) else np.ones_like(tame)


def _report(kept: Mask, reason: str) -> None:
    if not kept.all():
        warnings.warn(
            f"Left out {np.sum(~kept)} of {len(kept)} rows, starting with row {kept.argmin()}, "
            f"{reason}.",
            stacklevel=4,
        )
