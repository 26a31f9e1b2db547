"""Outer folds, and fitting any scikit-learn classifier inside one."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from ksda.arrays import Indices
from ksda.compute.scratch import MOST_BYTES_IN_MEMORY
from ksda.holdout import Holdout, repeats_are_natural, row_ranks

Split = tuple[Indices, Indices]

# scikit-learn's splitter is slow on more.
_MOST_GROUPS_BALANCED = 2000


def copies(X: Any) -> Indices | None:
    """Equal rows as groups, if there are any: across folds they would vouch for each other."""
    if 8 * np.prod(X.shape) > MOST_BYTES_IN_MEMORY:
        return None
    try:
        rows = np.asarray(X, dtype=np.float64).reshape(X.shape[0], -1)
    except (TypeError, ValueError):  # text or a sparse matrix, for a pipeline to deal with
        return None
    ranks = row_ranks(rows)
    return None if ranks.max() + 1 == len(rows) or repeats_are_natural(rows, ranks) else ranks


def stratified_folds(
    y: NDArray[Any], groups: NDArray[Any] | None, count: int, seed: int = 0
) -> list[Split]:
    """Up to `count` shuffled folds: fewer if the rows or the groups are too few."""
    labels = np.unique(y, return_inverse=True)[1]
    sizes = np.bincount(labels)
    if len(sizes) < 2 or np.sort(sizes)[-2] < 2:
        raise ValueError("Measuring accuracy needs at least two classes with two rows each.")
    n_groups = len(y if groups is None else np.unique(groups))
    if n_groups < 2:
        raise ValueError("Measuring accuracy by group needs at least two groups.")
    if groups is not None and n_groups > _MOST_GROUPS_BALANCED:
        holdout = Holdout.of(np.unique(groups, return_inverse=True)[1], labels, are_copies=False)
        dealt = holdout.folds(labels, count, np.random.default_rng(seed))
        return [(np.flatnonzero(dealt != f), np.flatnonzero(dealt == f)) for f in np.unique(dealt)]
    splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
    folds = splitter(int(min(count, sizes.max(), n_groups)), shuffle=True, random_state=seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        return [(train, test) for train, test in folds.split(labels, labels, groups) if len(test)]


def fit_with_groups(model: Any, X: Any, y: NDArray[Any], groups: NDArray[Any] | None) -> Any:
    """Hand the groups to every part of the model that tunes with them."""
    with config_context(enable_metadata_routing=False):
        return model.fit(X, y, **dict.fromkeys([] if groups is None else _takers(model), groups))


def _takers(model: Any) -> list[str]:
    if isinstance(model, Pipeline):
        steps = [(name, step) for name, step in model.steps if hasattr(step, "fit")]
        return [f"{name}__{taker}" for name, step in steps for taker in _takers(step)]
    splits_by_group = get_routing_for_object(getattr(model, "cv", None)).consumes(
        "split", ["groups"]
    )
    return ["groups"] if splits_by_group or has_fit_parameter(model, "groups") else []


def select_rows(X: Any, rows: Indices) -> Any:
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def balanced_accuracy(truth: Indices, hits: NDArray[Any]) -> float:
    """The mean accuracy over the classes that occur."""
    sizes = np.bincount(truth)
    return float(np.mean(np.bincount(truth, hits)[sizes > 0] / sizes[sizes > 0]))
