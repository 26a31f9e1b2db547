"""The supervised linear projections.

Each is a classifier and a transformer. `n_components` is the number of axes to keep, all by
default. `classifier` is "nearest_mean", "nearest_neighbor", "smooth_nearest_neighbor",
"linear_svm" or a scikit-learn classifier.
"""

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
from ksda.estimators.base import (
    warn_if_capped,
)
from ksda.estimators.classical.base import FoundAxes, LinearDiscriminant
from ksda.estimators.classical.pairwise import chernoff_axes, pairwise_accuracy_axes
from ksda.estimators.classical.span import Span
from ksda.estimators.classical.subclass import most_stable, subclass_axes


@dataclass(eq=False, repr=False)
class SDA(LinearDiscriminant):
    """Subclass discriminant analysis (Zhu and Martinez, 2006): LDA for classes with several modes.

    `n_subclasses` is "auto" for the authors' stability criterion, an integer, or one for each
    class. The result is in `n_subclasses_` and `subclass_labels_`.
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

    `n_neighbors` rows of each other class give a row its local mean. `alpha` is added to the
    within-class sums of squares, as in `KNDA`; "auto" makes them invertible, and shrinks them if
    the rows are few. Without `n_components`, at most 100 axes are kept.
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
        return FoundAxes(
            span,
            *nonparametric_axes(
                span.points, labels, count, ridge, self.n_components, places=places
            ),
        )


@dataclass(eq=False, repr=False)
class HLDA(LinearDiscriminant):
    """Heteroscedastic LDA (Loog and Duin, 2004): also finds axes where only the spreads differ.

    `shrinkage`, from 0 to 1, pulls each class's covariance towards the pooled one. "auto" is
    d / (d + the class's rows).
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
    """

    n_components: int | None = None
    _: KW_ONLY
    classifier: Any = "nearest_mean"

    def _solve(self, X: Floats, labels: Indices, classes: NDArray[Any]) -> FoundAxes:
        span = Span.of(X, standardise=True, labels=labels)
        return FoundAxes(span, *pairwise_accuracy_axes(span.points, labels, span.ridge(labels)))
