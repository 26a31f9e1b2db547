"""The smooth nearest-neighbour classifier."""

from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import ArrayLike

from ksda._utils import validation
from ksda.core.classifiers.rules import MAX_HYPERPLANES, smooth_rule
from ksda.core.representations.scalings import ColumnStatistics
from ksda.estimators import parameters
from ksda.estimators.base import (
    Classifier,
)


@dataclass(eq=False, repr=False, kw_only=True)
class SmoothNearestNeighbor(Classifier):
    """A weighted vote of the facets of the nearest-neighbour boundary (Pujol and Masip, 2009).

    Parameters
    ----------
    smoothing : "auto" or float
        λ, which pulls the facets' weights towards equality. "auto" cross-validates it.
    max_facets : int
        The most for each pair of classes. The closest pairs of rows make them.
    """

    smoothing: float | str = "auto"
    max_facets: int = MAX_HYPERPLANES

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Find and weigh the facets between each pair of classes."""
        with self._fitting():
            smoothing = parameters.positive_or_auto("smoothing", self.smoothing)
            most = validation.positive_integer("max_facets", self.max_facets)
            rows, data = self._all_rows(X, y)
            ColumnStatistics(rows)  # refuses rows that are all equal, or too extreme to square
            self._rule = smooth_rule(rows, data.labels, smoothing, most)
        return self

    def predict(self, X: ArrayLike) -> Any:
        """The class of each row."""
        return self._answer(lambda rows: self.classes_[self._rule.predict(rows)], X)

    def decision_function(self, X: ArrayLike) -> Any:
        """The weighted vote for two classes; for more, each class's one-against-one wins."""
        return self._answer(lambda rows: self._rule.decision_function(rows), X)
