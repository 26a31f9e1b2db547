"""The classifiers that find no projection.

Two model each class's density, as gaussians.py describes. The third smooths the boundary of the
nearest-neighbour rule.
"""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices
from ksda.core.representations.scalings import ColumnStatistics
from ksda.core.rows import Rows
from ksda.core.rules import MAX_HYPERPLANES, smooth_rule
from ksda.estimators import parameters
from ksda.estimators.base import Classifier
from ksda.estimators.classical.axes import usable_rows
from ksda.estimators.classical.gaussians import best_regularisation, fit_mixtures, fit_regularised

_MOST_COMPONENTS = 10


class _RuleClassifier(Classifier):
    """`fit` sets a `_rule`, which gives the class numbers of complete rows."""

    def predict(self, X: ArrayLike) -> Any:
        """Predict the class of each row.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            New rows, with the columns that `fit` saw.

        Returns
        -------
        array of shape (n_rows,)
            Labels of the type that `fit` was given.

        Examples
        --------
        >>> from ksda import RDA
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> RDA().fit(X, y).predict(X[[0, 60, 120]]).tolist()
        [0, 1, 2]
        """
        return self._answer(lambda rows: self.classes_[self._rule.predict(rows)], X)


class _DensityClassifier(_RuleClassifier):
    def predict_proba(self, X: ArrayLike) -> Any:
        """Give the model's own posterior probabilities, which are not calibrated.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            New rows, with the columns that `fit` saw.

        Returns
        -------
        array of shape (n_rows, n_classes)
            In the order of `classes_`. Each row sums to 1.

        Examples
        --------
        >>> from ksda import RDA
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> RDA().fit(X, y).predict_proba(X[:1]).round().tolist()
        [[1.0, 0.0, 0.0]]
        """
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
        None uses the class frequencies.
    random_state : int, generator or None
        Seeds the five folds that choose each "auto", which stop once 500 rows are tested.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    pooling_, shrinkage_ : float
        The values that were used.

    Examples
    --------
    >>> from ksda import RDA
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> RDA().fit(X, y).score(X, y) > 0.9
    True
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    pooling: float | str = "auto"
    shrinkage: float | str = "auto"
    priors: ArrayLike | None = None
    random_state: Any = 0

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Choose any "auto" by cross-validation, and fit each class's Gaussian.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            May hold text and gaps.
        y : array of shape (n_rows,)
            Class labels.
        groups : array of shape (n_rows,), optional
            The subject of each row. The folds then hold whole subjects out.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from ksda import RDA
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> RDA(pooling=1.0).fit(X, y).pooling_
        1.0
        """
        with self._fitting():
            pooling = parameters.share_or_auto("pooling", self.pooling)
            shrinkage = parameters.share_or_auto("shrinkage", self.shrinkage)
            random = parameters.generator(self.random_state)
            rows, data = self._all_rows(X, y, groups)
            if data.groups is not None:
                validation.check_groups(data.units.numbers, data.labels)
            usable, priors = usable_rows(rows, data), self._priors(data.labels)
            given = rows[usable], data.labels[usable], data.units.numbers[usable]
            kept = Rows.arrange(*given, random, canonical=True)
            if pooling is None or shrinkage is None:
                pooling, shrinkage = best_regularisation(kept, pooling, shrinkage, priors, random)
            self._rule = fit_regularised(kept, pooling, shrinkage, priors)
            self.pooling_, self.shrinkage_ = pooling, shrinkage
        return self


@dataclass(eq=False, repr=False)
class GaussianMixtureClassifier(_DensityClassifier):
    """A full-covariance Gaussian mixture for each class, fitted by EM.

    Parameters
    ----------
    n_components : "auto" or int
        Gaussians in each class. "auto" tries 1 to 10, and takes the minimum description length.
    priors : "uniform", None, or one number for each class
        "uniform" is the maximum-likelihood rule, and None uses the class frequencies.
    random_state : int, generator or None
        Seeds EM's start.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    n_components_ : array of shape (n_classes,)
        The Gaussians in each class.

    Examples
    --------
    >>> from ksda import GaussianMixtureClassifier
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> GaussianMixtureClassifier(2).fit(X, y).n_components_.tolist()
    [2, 2, 2]
    """

    n_components: int | str = "auto"
    _: KW_ONLY
    priors: ArrayLike | None = "uniform"
    random_state: Any = 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit each class's mixture.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            May hold text and gaps.
        y : array of shape (n_rows,)
            Class labels.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from ksda import GaussianMixtureClassifier
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> GaussianMixtureClassifier(1).fit(X, y).classes_.tolist()
        [0, 1, 2]
        """
        with self._fitting():
            count = parameters.count_or_auto("n_components", self.n_components)
            sizes = range(count or 1, (count or _MOST_COMPONENTS) + 1)
            seed = int(parameters.generator(self.random_state).integers(2**31))
            rows, data = self._all_rows(X, y)
            usable, labels = usable_rows(rows, data), data.labels
            priors = self._priors(labels)
            self._rule = fit_mixtures(rows[usable], labels[usable], sizes, priors, seed)
            self.n_components_ = np.bincount([part.label for part in self._rule.components])
        return self


@dataclass(eq=False, repr=False, kw_only=True)
class SmoothNearestNeighbor(_RuleClassifier):
    """A weighted vote of the facets of the nearest-neighbour boundary (Pujol and Masip, 2009).

    Parameters
    ----------
    smoothing : "auto" or float
        λ, which pulls the facets' weights towards equality. "auto" cross-validates it.
    max_facets : int
        The most for each pair of classes. The closest pairs of rows make them.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)

    Examples
    --------
    >>> from ksda import SmoothNearestNeighbor
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> SmoothNearestNeighbor().fit(X, y).score(X, y) > 0.9
    True
    """

    smoothing: float | str = "auto"
    max_facets: int = MAX_HYPERPLANES

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Find and weigh the facets between each pair of classes.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            May hold text and gaps.
        y : array of shape (n_rows,)
            Class labels.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from ksda import SmoothNearestNeighbor
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> SmoothNearestNeighbor().fit(X, y).classes_.tolist()
        [0, 1, 2]
        """
        with self._fitting():
            smoothing = parameters.positive_or_auto("smoothing", self.smoothing)
            most = validation.positive_integer("max_facets", self.max_facets)
            rows, data = self._all_rows(X, y)
            ColumnStatistics(rows)  # refuses rows that are all equal, or too extreme to square
            self._rule = smooth_rule(rows, data.labels, smoothing, most)
        return self

    def decision_function(self, X: ArrayLike) -> Any:
        """Count the votes for each class.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            New rows, with the columns that `fit` saw.

        Returns
        -------
        array of shape (n_rows, n_classes), or (n_rows,) for two classes
            Each class's one-against-one wins, or the weighted vote for the second class.

        Examples
        --------
        >>> from ksda import SmoothNearestNeighbor
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> SmoothNearestNeighbor().fit(X, y).decision_function(X[:5]).shape
        (5, 3)
        """
        return self._answer(lambda rows: self._rule.decision_function(rows), X)
