"""Fitting and scoring any scikit-learn classifier inside an outer fold."""

from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from ksda._utils.arrays import Floats, Indices
from ksda._utils.scratch import MOST_BYTES_IN_MEMORY
from ksda.data.folds import find_copies


def copies(X: Any) -> Indices | None:
    """`find_copies` for any X that is numeric, and small enough to sort."""
    if 8 * np.prod(X.shape) > MOST_BYTES_IN_MEMORY:
        return None
    try:
        rows = np.asarray(X, dtype=np.float64).reshape(X.shape[0], -1)
    except (TypeError, ValueError):  # text or a sparse matrix, for a pipeline to deal with
        return None
    return find_copies(rows)


def fit_with_groups(
    model: Any, X: Any, y: NDArray[Any], groups: NDArray[Any] | None, weights: Floats | None = None
) -> Any:
    """Hand the groups to every part of the model that tunes with them, and weights to its last."""
    given = dict.fromkeys([] if groups is None else _takers(model), groups)
    if weights is not None:
        name, final = model.steps[-1] if isinstance(model, Pipeline) else ("", model)
        takes = signature(final.fit).parameters.values()
        if not any(each.name == "sample_weight" or each.kind == each.VAR_KEYWORD for each in takes):
            raise ValueError(f"{final!r} takes no sample_weight. Choose another estimator.")
        last = f"{name}__" if name else ""
        given[f"{last}sample_weight"] = weights
    with config_context(enable_metadata_routing=False):
        return model.fit(X, y, **given)


def _takers(model: Any) -> list[str]:
    if isinstance(model, Pipeline):
        steps = [(name, step) for name, step in model.steps if hasattr(step, "fit")]
        return [f"{name}__{taker}" for name, step in steps for taker in _takers(step)]
    splits_by_group = get_routing_for_object(getattr(model, "cv", None)).consumes(
        "split", ["groups"]
    )
    return ["groups"] if splits_by_group or has_fit_parameter(model, "groups") else []


def balanced_accuracy(truth: Indices, hits: NDArray[Any]) -> float:
    """The mean accuracy over the classes that occur."""
    sizes = np.bincount(truth)
    return float(np.mean(np.bincount(truth, hits)[sizes > 0] / sizes[sizes > 0]))
