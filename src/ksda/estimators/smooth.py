"""The smooth nearest-neighbour classifier."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin

from ksda import validation
from ksda.classifiers.rules import MOST_FACETS, smooth_duels
from ksda.estimators import parameters, shell
from ksda.views import Columns


class SmoothNearestNeighbor(ClassifierMixin, BaseEstimator):
    """A weighted vote of the facets of the nearest-neighbour boundary (Pujol and Masip, 2009).

    Parameters
    ----------
    smoothing : "auto" or float
        λ, which pulls the facets' weights towards equality. "auto" cross-validates it.
    max_facets : int
        The most for each pair of classes. The closest pairs of rows make them.
    """

    def __init__(self, *, smoothing: float | str = "auto", max_facets: int = MOST_FACETS) -> None:
        self.smoothing = smoothing
        self.max_facets = max_facets

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Find and weigh the facets between each pair of classes."""
        with shell.all_or_nothing(self):
            smoothing = parameters.positive_or_auto("smoothing", self.smoothing)
            most = validation.positive_integer("max_facets", self.max_facets)
            rows, self.classes_, labels = shell.all_labelled_rows(self, X, y)
            Columns(rows)  # refuses rows that are all equal, or too extreme to square
            self._rule = smooth_duels(rows, labels, smoothing, most)
        return self

    def predict(self, X: ArrayLike) -> Any:
        """The class of each row."""
        return shell.answer(self, X, lambda rows: self.classes_[self._rule.predict(rows)])

    def decision_function(self, X: ArrayLike) -> Any:
        """The weighted vote for two classes; for more, each class's one-against-one wins."""
        return shell.answer(self, X, lambda rows: self._rule.decision_function(rows))
