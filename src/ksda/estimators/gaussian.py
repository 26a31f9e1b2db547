"""Classifiers that model each class's density."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ksda._utils.arrays import Floats, Indices
from ksda._utils.validation import encode_groups
from ksda.data.folds import Holdout, find_copies, make_folds, row_ranks
from ksda.estimators import parameters
from ksda.estimators.base import (
    Classifier,
)
from ksda.linear.mixtures import fit_mixtures
from ksda.linear.regularised import POOLINGS, SHRINKAGES, best_regularisation, fit_regularised
from ksda.linear.screening import usable_rows

_FOLDS = 5
_MOST_COMPONENTS = 10


class _DensityClassifier(Classifier):
    def predict(self, X: ArrayLike) -> Any:
        """The class of each row."""
        return self._answer(lambda rows: self.classes_[self._rule.predict(rows)], X)

    def predict_proba(self, X: ArrayLike) -> Any:
        """The model's own posterior probabilities. They are not calibrated."""
        return self._answer(lambda rows: self._rule.predict_proba(rows), X)

    def _priors(self, labels: Indices) -> Floats:
        sizes = np.bincount(labels)
        given = parameters.check_priors(self.priors, self.classes_)
        return sizes / len(labels) if given is None else given


class RDA(_DensityClassifier):
    """Regularised discriminant analysis (Friedman, 1989): between QDA, LDA and the nearest mean.

    Parameters
    ----------
    pooling : "auto" or float
        Friedman's λ: 0 gives each class its own covariance, and 1 gives all the pooled one.
    shrinkage : "auto" or float
        Friedman's γ: 1 makes every covariance spherical.
    priors : None, "uniform", or one number for each class
    random_state : int, generator or None
        Seeds the five folds that choose each "auto", which stop once 500 rows are tested.
        The choices are `pooling_` and `shrinkage_`.
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        *,
        pooling: float | str = "auto",
        shrinkage: float | str = "auto",
        priors: ArrayLike | None = None,
        random_state: Any = 0,
    ) -> None:
        self.pooling = pooling
        self.shrinkage = shrinkage
        self.priors = priors
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """With `groups`, the folds hold whole subjects out."""
        with self._fitting():
            pooling = parameters.share_or_auto("pooling", self.pooling)
            shrinkage = parameters.share_or_auto("shrinkage", self.shrinkage)
            random = parameters.generator(self.random_state)
            rows, self.classes_, labels, groups = self._all_rows(X, y, groups)
            units = find_copies(rows) if groups is None else encode_groups(groups, labels)
            usable = usable_rows(rows, labels)
            # Without copies, rows are numbered in sorted order, so that their own cannot matter.
            units = (row_ranks(rows).argsort().argsort() if units is None else units)[usable]
            rows, labels, priors = rows[usable], labels[usable], self._priors(labels)
            if pooling is None or shrinkage is None:
                holdout = Holdout.of(units, labels, are_copies=False)
                pooling, shrinkage = best_regularisation(
                    rows,
                    labels,
                    make_folds(labels, holdout.units, _FOLDS, random),
                    POOLINGS if pooling is None else [pooling],
                    SHRINKAGES if shrinkage is None else [shrinkage],
                    priors,
                )
            self._rule = fit_regularised(rows, labels, pooling, shrinkage, priors)
            self.pooling_, self.shrinkage_ = pooling, shrinkage
        return self


class GaussianMixtureClassifier(_DensityClassifier):
    """A full-covariance Gaussian mixture for each class, fitted by EM.

    Parameters
    ----------
    n_components : "auto" or int
        Gaussians in each class. "auto" tries 1 to 10, and takes the minimum description length.
        The counts are in `n_components_`.
    priors : "uniform", None, or one number for each class
        "uniform" is the maximum-likelihood rule, and None uses the class frequencies.
    random_state : int, generator or None
        Seeds EM's start.
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        priors: ArrayLike | None = "uniform",
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.priors = priors
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit each class's mixture."""
        with self._fitting():
            count = parameters.count_or_auto("n_components", self.n_components)
            sizes = range(count or 1, (count or _MOST_COMPONENTS) + 1)
            seed = int(parameters.generator(self.random_state).integers(2**31))
            rows, self.classes_, labels, _ = self._all_rows(X, y)
            usable = usable_rows(rows, labels)
            self._rule = fit_mixtures(
                rows[usable], labels[usable], sizes, self._priors(labels), seed
            )
            self.n_components_ = np.bincount([part.label for part in self._rule.components])
        return self
