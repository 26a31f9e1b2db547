"""Accuracy on rows that neither fitting nor tuning has seen."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from ksda.arrays import Floats

_FOLDS = 5
# With this many rows one fold measures accuracy well enough.
_ROWS_FOR_ONE_FOLD = 5000


@dataclass(frozen=True)
class Assessment:
    accuracy: float
    majority_baseline: float
    method: str


def assess(model: Any, X: Floats, y: NDArray[Any], groups: NDArray[Any] | None) -> Assessment:
    counts = np.unique(y, return_counts=True)[1]
    n_folds = int(min(_FOLDS, counts.max(), len(y if groups is None else np.unique(groups))))
    if n_folds < 2 or np.sort(counts)[-2:].min() < 2:
        raise ValueError("Measuring accuracy needs at least two classes with two rows each.")
    splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        folds = list(splitter(n_folds, shuffle=True, random_state=0).split(X, y, groups))
    method = f"{n_folds}-fold cross-validation"
    if len(y) >= _ROWS_FOR_ONE_FOLD:
        folds, method = folds[:1], f"a hold-out of {len(folds[0][1])} rows"

    hits = []
    for train, test in folds:
        if len(test):
            fitted = clone(model).fit(X[train], y[train], None if groups is None else groups[train])
            hits.append(fitted.predict(X[test]) == y[test])
    return Assessment(
        float(np.concatenate(hits).mean()),
        float(counts.max() / len(y)),
        method if groups is None else f"{method} by group",
    )
