"""Training and test rows for cross-validation."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold

from ksda._utils.arrays import Indices
from ksda.core.rows import make_folds

Split = tuple[Indices, Indices]


def make_splits(
    y: NDArray[Any], units: NDArray[Any] | None, count: int, repeat: int = 0
) -> list[Split]:
    """Training and test rows for up to `count` folds: fewer if the rows or units are too few."""
    labels = np.unique(y, return_inverse=True)[1]
    sizes = np.bincount(labels)
    if len(sizes) < 2 or np.sort(sizes)[-2] < 2:
        raise ValueError("Measuring accuracy needs at least two classes with two rows each.")
    if units is None:  # scikit-learn's own folds, so that its tools can check the figures
        splitter = StratifiedKFold(int(min(count, sizes.max())), shuffle=True, random_state=repeat)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            return list(splitter.split(labels, labels))
    # Dealing the units in order of size balances the folds best, but gives the same folds each
    # time. So only the first repeat does that.
    folds = make_folds(labels, units, count, np.random.default_rng(repeat), by_size=not repeat)
    if not folds.any():
        raise ValueError("Measuring accuracy by group needs at least two groups.")
    return [(np.flatnonzero(folds != f), np.flatnonzero(folds == f)) for f in np.unique(folds)]
