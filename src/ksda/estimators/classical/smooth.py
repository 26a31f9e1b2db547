"""The smooth nearest-neighbour classifier."""

from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import ArrayLike

from ksda._utils import validation
from ksda.core.classifiers.rules import MAX_HYPERPLANES, smooth_rule
from ksda.core.representations.scalings import ColumnStatistics
from ksda.estimators import parameters
from ksda.estimators.base import Classifier


@dataclass(eq=False, repr=False, kw_only=True)
class SmoothNearestNeighbor(Classifier):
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
        >>> from ksda import SmoothNearestNeighbor
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> SmoothNearestNeighbor().fit(X, y).predict(X[[0, 60, 120]]).tolist()
        [0, 1, 2]
        """
        return self._answer(lambda rows: self.classes_[self._rule.predict(rows)], X)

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
