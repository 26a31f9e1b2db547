"""Everything that `ksda fit` finds out about a data set."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from ksda._utils.arrays import Floats, Indices
from ksda._utils.progress import Progress
from ksda._utils.scratch import copy_rows
from ksda.evaluation.assessment import Assessment, assess
from ksda.representations.base import Table
from ksda.tables.dataset import Dataset

# Moves rows to wherever they are to be fitted.
Placer = Callable[[Floats], Any]


@dataclass(frozen=True, eq=False)
class Analysis:
    data: Dataset
    model: Any
    assessment: Assessment
    fit_seconds: float

    @property
    def classes(self) -> dict[str, int]:
        names, counts = np.unique(self.data.y, return_counts=True)
        return dict(zip(map(str, names), counts.tolist(), strict=True))

    @property
    def members(self) -> list[dict[str, Any]]:
        """The heaviest first. A kernel without a width has None for its sigma."""
        columns = {name: values.tolist() for name, values in self.model.members_.items()}
        columns["sigma"] = [None if np.isnan(sigma) else sigma for sigma in columns["sigma"]]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    @property
    def importances(self) -> dict[str, float]:
        """By column, the largest first."""
        values = self.model.feature_importances_.tolist()
        shares = dict(zip(self.data.encoder.columns, values, strict=True))
        return dict(sorted(shares.items(), key=lambda entry: -entry[1]))


def analyse(
    data: Dataset, model: Any, n_permutations: int, place: Placer, progress: Progress
) -> Analysis:
    """Test the model by outer folds, then fit it on all rows."""
    labels = np.unique(data.y, return_inverse=True)[1]
    fit_fold = partial(_fit_fold, data, model, place)
    assessment = assess(fit_fold, data.X, labels, data.groups, n_permutations, progress)

    start = time.perf_counter()
    with progress.stage("Fitting all rows"):
        fitted = clone(model).fit(
            Table(data.X, data.encoder, place, data.shape), data.y, data.groups
        )
    seconds = time.perf_counter() - start
    return Analysis(data, fitted, assessment, seconds)


def _fit_fold(
    data: Dataset, model: Any, place: Placer, labels: Indices, train: Indices, test: Indices
) -> tuple[Indices, Floats | None]:
    groups = None if data.groups is None else data.groups[train]
    present = np.unique(labels[train])
    if len(present) < 2:
        raise ValueError(
            "Holding rows out leaves a single class to learn from. Each class needs rows in at "
            "least two groups."
        )
    # A tiny class can be missing from a fold, and must then be missing from these lists too.
    by_class = {
        name: [values[label] for label in present]
        for name in ("priors", "n_subclasses")
        if isinstance(values := getattr(model, name), list) and len(values) == labels.max() + 1
    }
    fitted = clone(model).set_params(**by_class)
    fitted.fit(
        Table(copy_rows(data.X, train), data.encoder, place, data.shape), labels[train], groups
    )
    new = data.table.take(test)
    if not hasattr(fitted, "predict_proba"):
        return fitted.predict(new), None
    probabilities = np.zeros((len(test), labels.max() + 1))
    probabilities[:, fitted.classes_] = fitted.predict_proba(new)
    return probabilities.argmax(axis=1), probabilities
