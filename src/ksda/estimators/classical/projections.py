"""The supervised linear projections. Each is a classifier and a transformer."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from numpy.typing import NDArray

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices
from ksda.core.nonparametric import nonparametric_axes
from ksda.core.representations.scalings import ColumnStatistics
from ksda.core.subclasses.ordering import MOST_SUBCLASSES, Ordering
from ksda.estimators import parameters
from ksda.estimators.base import warn_if_capped
from ksda.estimators.classical.base import FoundAxes, LinearDiscriminant
from ksda.estimators.classical.pairwise import chernoff_axes, pairwise_accuracy_axes
from ksda.estimators.classical.span import Span
from ksda.estimators.classical.subclass import most_stable, subclass_axes


@dataclass(eq=False, repr=False)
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

    n_components: int | None = None
    _: KW_ONLY
    n_subclasses: int | Sequence[int] | str = "auto"
    classifier: Any = "nearest_mean"

    def _solve(self, X: Floats, labels: Indices, classes: NDArray[Any]) -> FoundAxes:
        asked = parameters.check_n_subclasses(self.n_subclasses, len(classes))
        ordering = Ordering.of_points(ColumnStatistics(X).centred()(X), labels)
        partitions = ordering.candidates(asked, MOST_SUBCLASSES)
        span, partition = Span.of(X, standardise=True, labels=labels), partitions[0]
        # With few rows the criterion takes noise for subclasses, whose means it cannot place.
        if len(partitions) > 1 and not span.has_few_rows:
            partition = most_stable(Span.of(X, standardise=False).points, ordering, partitions)
        self.n_subclasses_ = partition.counts
        warn_if_capped(asked, partition.counts, classes)
        subclasses = ordering.labels(partition)
        found = subclass_axes(span.points, subclasses, partition, span.ridge(labels))
        return FoundAxes(span, *found, subclasses)


@dataclass(eq=False, repr=False)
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

    n_components: int | None = None
    _: KW_ONLY
    n_neighbors: int = 5
    alpha: float | str = "auto"
    classifier: Any = "nearest_mean"

    def _solve(self, X: Floats, labels: Indices, classes: NDArray[Any]) -> FoundAxes:
        count = validation.positive_integer("n_neighbors", self.n_neighbors)
        alpha = parameters.positive_or_auto("alpha", self.alpha)
        span = Span.of(X, standardise=alpha is None, labels=labels if alpha is None else None)
        ridge = span.ridge(labels) if alpha is None else alpha / len(X)
        places = ColumnStatistics(X).centred()(X)
        found = nonparametric_axes(
            span.points, labels, count, ridge, self.n_components, places=places
        )
        return FoundAxes(span, *found)


@dataclass(eq=False, repr=False)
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

    n_components: int | None = None
    _: KW_ONLY
    shrinkage: float | str = "auto"
    classifier: Any = "nearest_mean"

    def _solve(self, X: Floats, labels: Indices, classes: NDArray[Any]) -> FoundAxes:
        shrinkage = parameters.share_or_auto("shrinkage", self.shrinkage)
        span = Span.of(X, standardise=True, labels=labels)
        return FoundAxes(span, *chernoff_axes(span.points, labels, shrinkage, span.ridge(labels)))


@dataclass(eq=False, repr=False)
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

    n_components: int | None = None
    _: KW_ONLY
    classifier: Any = "nearest_mean"

    def _solve(self, X: Floats, labels: Indices, classes: NDArray[Any]) -> FoundAxes:
        span = Span.of(X, standardise=True, labels=labels)
        return FoundAxes(span, *pairwise_accuracy_axes(span.points, labels, span.ridge(labels)))
