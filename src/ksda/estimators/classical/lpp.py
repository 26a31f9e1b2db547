"""Locality preserving projections."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ksda._utils import validation
from ksda.core.copies import row_ranks
from ksda.core.representations.scalings import ColumnStatistics
from ksda.estimators import parameters
from ksda.estimators.base import Estimator, warn_if_fewer_axes
from ksda.estimators.classical.base import components
from ksda.estimators.classical.locality import locality_axes
from ksda.estimators.classical.screening import usable_rows
from ksda.estimators.classical.span import Span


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
            rows = rows[np.argsort(row_ranks(rows))]  # so that their order breaks no tie
            span, places = Span.of(rows, standardise=True), ColumnStatistics(rows).centred()(rows)
            axes, mean = locality_axes(span.points, places, n_neighbors, sigma)
            projection = span.basis.centred_on(mean).times(axes[:, :count])
            sizes = np.abs(projection.matrix)
            largest = np.argmax(sizes >= (1 - 1e-6) * sizes.max(axis=0), axis=0)
            signs = np.sign(projection.matrix[largest, np.arange(len(largest))])
            self._projection = projection.times(np.diag(signs))
            self._n_features_out = len(signs)
            self.components_ = components(self._projection)
            warn_if_fewer_axes(count, len(signs))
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
