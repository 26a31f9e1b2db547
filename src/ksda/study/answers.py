"""A model's answers for rows that it had not seen."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from scipy.stats.contingency import crosstab

from ksda._utils.arrays import Floats, Indices, Mask, indicators


@dataclass(frozen=True, eq=False)
class Answers:
    """One entry for each tested row in each repeat. `truth` and `predicted` index `classes`.

    Rows that are not independent, such as those of one subject, share a number in `units`. Classes
    that the model does not know come last, and have no column of `probabilities`. Variances are
    multiplied by `inflation`, which allows for the folds sharing their training rows.
    """

    classes: NDArray[Any]
    rows: Indices
    repeats: Indices
    folds: Indices
    units: Indices
    truth: Indices
    predicted: Indices
    probabilities: Floats | None
    inflation: float = 1.0

    @property
    def hits(self) -> Mask:
        return np.asarray(self.truth == self.predicted)

    @property
    def n_repeats(self) -> int:
        return int(self.repeats.max()) + 1

    @cached_property
    def scores(self) -> Floats:
        """What ranks the rows for each class. A model without probabilities has only its labels."""
        if self.probabilities is None:
            return indicators(self.predicted, len(self.classes))
        return self.probabilities

    @cached_property
    def scores_within_folds(self) -> Floats | None:
        """Each score as its quantile in its own fold, which makes the folds' models comparable.

        None if there is only one fold, or if some fold has fewer than two units of some class.
        """
        places = self.repeats * (self.folds.max() + 1) + self.folds
        if not places.any():
            return None
        distinct = np.unique(np.c_[self.units, places, self.truth], axis=0)
        if crosstab(distinct[:, 1], distinct[:, 2]).count.min() < 2:
            return None
        quantiles = np.empty(self.scores.shape)
        for place in np.unique(places):
            own = places == place
            quantiles[own] = (rankdata(self.scores[own], axis=0) - 0.5) / own.sum()
        return quantiles

    @cached_property
    def class_rows(self) -> Floats:
        """How many rows of each class were tested, not counting repeats."""
        return np.bincount(self.truth, minlength=len(self.classes)) / self.n_repeats

    @cached_property
    def class_units(self) -> Indices:
        count = len(self.classes)
        return np.bincount(np.unique(self.units * count + self.truth) % count, minlength=count)

    @property
    def confusion(self) -> Indices:
        """True × predicted classes."""
        count = len(self.classes)
        pairs = self.truth * count + self.predicted
        return np.bincount(pairs, minlength=count**2).reshape(count, count)

    @property
    def ranked_classes(self) -> Indices:
        """The classes that have an ROC curve: the model scores them, and some rows are in them
        and some are not."""
        sizes = self.class_rows[: self.scores.shape[1]]
        return np.flatnonzero((sizes > 0) & (sizes < self.class_rows.sum()))

    def where(self, kept: Mask) -> Self:
        names = ("rows", "repeats", "folds", "units", "truth", "predicted", "probabilities")
        parts = {name: v[kept] for name in names if (v := getattr(self, name)) is not None}
        return replace(self, **parts)
