"""The linear projections. axes.py holds their mathematics.

All but LPP are supervised. Those share one `fit`, and are classifiers as well as transformers.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices
from ksda.core.discriminant import axis_signs
from ksda.core.linear import class_means
from ksda.core.predictor import Predictor
from ksda.core.projection import LinearMap
from ksda.core.rules import RULE_NAMES, fit_rule
from ksda.core.subclasses import Ordering
from ksda.estimators import parameters
from ksda.estimators.base import Discriminant, Estimator, warn_if_capped, warn_if_fewer_axes
from ksda.estimators.classical import axes as methods
from ksda.estimators.classical.axes import FoundAxes, usable_rows


@dataclass(eq=False, repr=False)
class LinearDiscriminant(Discriminant):
    n_components: int | None = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the projection and its classifier.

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
        >>> from ksda import SDA
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> SDA().fit(X, y).classes_.tolist()
        [0, 1, 2]
        """
        with self._fitting():
            parameters.check_classifier(self.classifier, RULE_NAMES)
            count = parameters.check_n_components(self.n_components)
            rows, data = self._all_rows(X, y)
            usable, classes = usable_rows(rows, data), data.classes
            rows, labels = rows[usable], data.labels[usable]
            span, axes, eigenvalues, subclasses = self._solve(rows, labels)

            axes = axes[:, :count]
            means = class_means(span.points @ axes, labels)
            signs = axis_signs(means, Ordering.whole_classes(np.bincount(labels)).cut(1))
            projection = span.basis.times(axes * signs)
            groups = labels if subclasses is None else subclasses
            rule = fit_rule(self.classifier, projection(rows), labels, groups, classes)
            self._predictor = Predictor(classes, projection, rule)
            _store_axes(self, projection)
            self.explained_variance_ratio_ = (eigenvalues / eigenvalues.sum())[:count]
            if subclasses is not None:
                self.subclass_labels_ = np.full(len(usable), -1)
                self.subclass_labels_[usable] = subclasses
        return self

    def _solve(self, X: Floats, labels: Indices) -> FoundAxes:
        raise NotImplementedError


def _store_axes(model: Estimator, projection: LinearMap) -> None:
    """`components_` is axes × features, in the features' own units."""
    model.components_ = projection.matrix.T * projection.scaling.scale
    model._n_features_out = len(model.components_)
    warn_if_fewer_axes(model.n_components, model._n_features_out)


@dataclass(eq=False, repr=False, kw_only=True)
class SDA(LinearDiscriminant):
    """Subclass discriminant analysis (Zhu and Martinez, 2006): LDA for classes with several modes.

    Parameters
    ----------
    n_components : int, optional
        Axes to keep; all by default.
    n_subclasses : "auto", int, or one int for each class
        "auto" uses the authors' stability criterion.
    classifier : str or classifier, default "nearest_mean"
        The rule in the subspace. The others are "nearest_neighbor", "smooth_nearest_neighbor",
        "linear_svm" and any scikit-learn classifier.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    components_ : array of shape (n_axes, n_features)
        The axes, in the features' own units.
    explained_variance_ratio_ : array of shape (n_axes,)
    n_subclasses_ : array of shape (n_classes,)
    subclass_labels_ : array of shape (n_rows,)
        Each training row's subclass, or -1 if the row was left out.

    Examples
    --------
    >>> from ksda import SDA
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> SDA(n_subclasses=2).fit(X, y).n_subclasses_.tolist()
    [2, 2, 2]
    """

    n_subclasses: int | Sequence[int] | str = "auto"
    classifier: Any = "nearest_mean"

    def _solve(self, X: Floats, labels: Indices) -> FoundAxes:
        asked = parameters.check_n_subclasses(self.n_subclasses, len(self.classes_))
        found, self.n_subclasses_ = methods.subclass_axes(X, labels, asked)
        warn_if_capped(asked, self.n_subclasses_, self.classes_)
        return found


@dataclass(eq=False, repr=False, kw_only=True)
class NDA(LinearDiscriminant):
    """Nonparametric discriminant analysis (Fukunaga and Mantock): axes across the boundary.

    Parameters
    ----------
    n_components : int, optional
        Axes to keep; by default up to 100.
    n_neighbors : int, default 5
        That many rows of each other class give a row its local mean.
    alpha : "auto" or float
        Added to the within-class sums of squares, as in `KNDA`. "auto" makes them invertible, and
        shrinks them if the rows are few.
    classifier : str or classifier, default "nearest_mean"
        The rule in the subspace. The others are "nearest_neighbor", "smooth_nearest_neighbor",
        "linear_svm" and any scikit-learn classifier.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    components_ : array of shape (n_axes, n_features)
        The axes, in the features' own units.
    explained_variance_ratio_ : array of shape (n_axes,)

    Examples
    --------
    >>> from ksda import NDA
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> NDA(n_components=2).fit(X, y).score(X, y) > 0.9
    True
    """

    n_neighbors: int = 5
    alpha: float | str = "auto"
    classifier: Any = "nearest_mean"

    def _solve(self, X: Floats, labels: Indices) -> FoundAxes:
        count = validation.positive_integer("n_neighbors", self.n_neighbors)
        alpha = parameters.positive_or_auto("alpha", self.alpha)
        return methods.boundary_axes(X, labels, count, alpha, self.n_components)


@dataclass(eq=False, repr=False, kw_only=True)
class HLDA(LinearDiscriminant):
    """Heteroscedastic LDA (Loog and Duin, 2004): also finds axes where only the spreads differ.

    Parameters
    ----------
    n_components : int, optional
        Axes to keep; all by default.
    shrinkage : "auto" or float
        From 0 to 1. It pulls each class's covariance towards the pooled one. With d features,
        "auto" is d / (d + the class's rows).
    classifier : str or classifier, default "nearest_mean"
        The rule in the subspace. The others are "nearest_neighbor", "smooth_nearest_neighbor",
        "linear_svm" and any scikit-learn classifier.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    components_ : array of shape (n_axes, n_features)
        The axes, in the features' own units.
    explained_variance_ratio_ : array of shape (n_axes,)

    Examples
    --------
    >>> from ksda import HLDA
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> HLDA(n_components=2).fit(X, y).score(X, y) > 0.9
    True
    """

    shrinkage: float | str = "auto"
    classifier: Any = "nearest_mean"

    def _solve(self, X: Floats, labels: Indices) -> FoundAxes:
        shrinkage = parameters.share_or_auto("shrinkage", self.shrinkage)
        return methods.chernoff_axes(X, labels, shrinkage)


@dataclass(eq=False, repr=False, kw_only=True)
class APAC(LinearDiscriminant):
    """The approximate pairwise accuracy criterion (Loog, Duin and Haeb-Umbach, 2001).

    It is LDA, except that a class far from the others cannot take the leading axes.

    Parameters
    ----------
    n_components : int, optional
        Axes to keep; all by default.
    classifier : str or classifier, default "nearest_mean"
        The rule in the subspace. The others are "nearest_neighbor", "smooth_nearest_neighbor",
        "linear_svm" and any scikit-learn classifier.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    components_ : array of shape (n_axes, n_features)
        The axes, in the features' own units.
    explained_variance_ratio_ : array of shape (n_axes,)

    Examples
    --------
    >>> from ksda import APAC
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> APAC(n_components=2).fit(X, y).score(X, y) > 0.9
    True
    """

    classifier: Any = "nearest_mean"

    def _solve(self, X: Floats, labels: Indices) -> FoundAxes:
        return methods.pairwise_accuracy_axes(X, labels)


@dataclass(eq=False, repr=False)
class LPP(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Locality preserving projections (He and Niyogi, 2003): keep near rows near, without labels.

    Parameters
    ----------
    n_components : int, optional
        Axes to keep; all by default.
    n_neighbors : int
        Each row is linked to this many.
    sigma : "auto" or float
        A link weighs exp(−distance² / 2σ²). "auto" sets 2σ² to the links' mean squared length.

    Attributes
    ----------
    components_ : array of shape (n_axes, n_features)
        The axes, in the features' own units.

    Examples
    --------
    >>> from ksda import LPP
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> LPP(2).fit_transform(X).shape
    (150, 2)
    """

    n_components: int | None = None
    _: KW_ONLY
    n_neighbors: int = 5
    sigma: float | str = "auto"

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the axes.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            May hold text and gaps.
        y : ignored

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from ksda import LPP
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> LPP(2).fit(X).components_.shape
        (2, 4)
        """
        with self._fitting():
            count = parameters.check_n_components(self.n_components)
            n_neighbors = validation.positive_integer("n_neighbors", self.n_neighbors)
            sigma = parameters.positive_or_auto("sigma", self.sigma)
            rows, data = self._all_rows(X, None)
            if len(rows) == 1:
                raise ValueError("X has only 1 sample, and so no neighbours.")
            rows = rows[usable_rows(rows, data)]
            self._projection = methods.locality_map(rows, n_neighbors, sigma, count)
            _store_axes(self, self._projection)
        return self

    def transform(self, X: ArrayLike) -> Any:
        """Project rows onto the axes.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            New rows, with the columns that `fit` saw.

        Returns
        -------
        array of shape (n_rows, n_axes)

        Examples
        --------
        >>> from ksda import LPP
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> LPP(2).fit(X).transform(X[:5]).shape
        (5, 2)
        """
        return self._answer(lambda rows: self._projection(rows), X)
