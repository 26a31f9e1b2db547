"""The supervised linear projections.

Each is a classifier and a transformer. `n_components` is the number of axes to keep, all by
default. `classifier` is "nearest_mean", "nearest_neighbor", "smooth_nearest_neighbor",
"linear_svm" or a scikit-learn classifier.
"""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices
from ksda._utils.settings import MOST_SUBCLASSES
from ksda.estimators import parameters
from ksda.estimators.base import (
    warn_if_capped,
)
from ksda.estimators.linear_base import LinearDiscriminant, Solution
from ksda.linear.nonparametric import nonparametric_axes
from ksda.linear.pairwise import chernoff_axes, pairwise_accuracy_axes
from ksda.linear.span import Span
from ksda.linear.subclass import most_stable, subclass_axes
from ksda.representations.scalings import ColumnStatistics
from ksda.subclasses.ordering import Ordering


class SDA(LinearDiscriminant):
    """Subclass discriminant analysis (Zhu and Martinez, 2006): LDA for classes with several modes.

    `n_subclasses` is "auto" for the authors' stability criterion, an integer, or one for each
    class. The result is in `n_subclasses_` and `subclass_labels_`.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_subclasses: int | Sequence[int] | str = "auto",
        classifier: Any = "nearest_mean",
    ) -> None:
        self.n_components = n_components
        self.n_subclasses = n_subclasses
        self.classifier = classifier

    def _solve(self, X: Floats, labels: Indices, classes: NDArray[Any]) -> Solution:
        asked = parameters.check_n_subclasses(self.n_subclasses, len(classes))
        ordering = Ordering.of_points(ColumnStatistics(X).centred()(X), labels)
        partitions = ordering.candidates(asked, MOST_SUBCLASSES)
        span, partition = Span.of(X, standardise=True), partitions[0]
        # With few rows the criterion takes noise for subclasses, whose means it cannot place.
        if len(partitions) > 1 and not span.has_few_rows:
            partition = most_stable(Span.of(X, standardise=False).points, ordering, partitions)
        self.n_subclasses_ = partition.counts
        warn_if_capped(asked, partition.counts, classes)
        subclasses = ordering.labels(partition)
        found = subclass_axes(span.points, subclasses, partition, span.ridge(labels))
        return Solution(span, *found, subclasses)


class NDA(LinearDiscriminant):
    """Nonparametric discriminant analysis (Fukunaga and Mantock): axes across the boundary.

    `n_neighbors` rows of each other class give a row its local mean. `alpha` is added to the
    within-class sums of squares, as in `KNDA`; "auto" makes them invertible, and shrinks them if
    the rows are few. Without `n_components`, at most 100 axes are kept.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_neighbors: int = 5,
        alpha: float | str = "auto",
        classifier: Any = "nearest_mean",
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.classifier = classifier

    def _solve(self, X: Floats, labels: Indices, classes: NDArray[Any]) -> Solution:
        count = validation.positive_integer("n_neighbors", self.n_neighbors)
        alpha = parameters.positive_or_auto("alpha", self.alpha)
        span = Span.of(X, standardise=alpha is None)
        ridge = span.ridge(labels) if alpha is None else alpha / len(X)
        places = ColumnStatistics(X).centred()(X)
        return Solution(
            span,
            *nonparametric_axes(
                span.points, labels, count, ridge, self.n_components, places=places
            ),
        )


class HLDA(LinearDiscriminant):
    """Heteroscedastic LDA (Loog and Duin, 2004): also finds axes where only the spreads differ.

    `shrinkage`, from 0 to 1, pulls each class's covariance towards the pooled one. "auto" is
    d / (d + the class's rows).
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        shrinkage: float | str = "auto",
        classifier: Any = "nearest_mean",
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.classifier = classifier

    def _solve(self, X: Floats, labels: Indices, classes: NDArray[Any]) -> Solution:
        shrinkage = parameters.share_or_auto("shrinkage", self.shrinkage)
        span = Span.of(X, standardise=True)
        return Solution(span, *chernoff_axes(span.points, labels, shrinkage, span.ridge(labels)))


class APAC(LinearDiscriminant):
    """The approximate pairwise accuracy criterion (Loog, Duin and Haeb-Umbach, 2001).

    It is LDA, except that a class far from the others cannot take the leading axes.
    """

    def __init__(
        self, n_components: int | None = None, *, classifier: Any = "nearest_mean"
    ) -> None:
        self.n_components = n_components
        self.classifier = classifier

    def _solve(self, X: Floats, labels: Indices, classes: NDArray[Any]) -> Solution:
        span = Span.of(X, standardise=True)
        return Solution(span, *pairwise_accuracy_axes(span.points, labels, span.ridge(labels)))
