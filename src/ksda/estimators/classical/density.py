"""Classifiers that model each class's density."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices
from ksda.core.folds import make_folds
from ksda.core.rows import Rows
from ksda.estimators import parameters
from ksda.estimators.base import (
    Classifier,
)
from ksda.estimators.classical.mixtures import fit_mixtures
from ksda.estimators.classical.regularised import (
    POOLINGS,
    SHRINKAGES,
    best_regularisation,
    fit_regularised,
)
from ksda.estimators.classical.screening import usable_rows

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


@dataclass(eq=False, repr=False, kw_only=True)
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

    pooling: float | str = "auto"
    shrinkage: float | str = "auto"
    priors: ArrayLike | None = None
    random_state: Any = 0

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """With `groups`, the folds hold whole subjects out."""
        with self._fitting():
            pooling = parameters.share_or_auto("pooling", self.pooling)
            shrinkage = parameters.share_or_auto("shrinkage", self.shrinkage)
            random = parameters.generator(self.random_state)
            rows, data = self._all_rows(X, y, groups)
            if data.groups is not None:
                validation.check_groups(data.units.numbers, data.labels)
            usable, priors = usable_rows(rows, data), self._priors(data.labels)
            given = rows[usable], data.labels[usable], data.units.numbers[usable]
            arranged = Rows.arrange(*given, random, canonical=True)
            rows, labels = arranged.X, arranged.labels
            if pooling is None or shrinkage is None:
                pooling, shrinkage = best_regularisation(
                    rows,
                    labels,
                    make_folds(labels, arranged.folds.units, _FOLDS, random),
                    POOLINGS if pooling is None else [pooling],
                    SHRINKAGES if shrinkage is None else [shrinkage],
                    priors,
                )
            self._rule = fit_regularised(rows, labels, pooling, shrinkage, priors)
            self.pooling_, self.shrinkage_ = pooling, shrinkage
        return self


@dataclass(eq=False, repr=False)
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

    n_components: int | str = "auto"
    _: KW_ONLY
    priors: ArrayLike | None = "uniform"
    random_state: Any = 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit each class's mixture."""
        with self._fitting():
            count = parameters.count_or_auto("n_components", self.n_components)
            sizes = range(count or 1, (count or _MOST_COMPONENTS) + 1)
            seed = int(parameters.generator(self.random_state).integers(2**31))
            rows, data = self._all_rows(X, y)
            usable, labels = usable_rows(rows, data), data.labels
            self._rule = fit_mixtures(
                rows[usable], labels[usable], sizes, self._priors(labels), seed
            )
            self.n_components_ = np.bincount([part.label for part in self._rule.components])
        return self
