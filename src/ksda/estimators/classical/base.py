"""What the supervised linear projections share: a classifier in the subspace."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ksda._utils.arrays import Floats, Indices
from ksda.core.classifiers.rules import RULE_NAMES, fit_rule
from ksda.core.discriminant import axis_signs
from ksda.core.model.predictor import Predictor
from ksda.core.model.projection import LinearMap
from ksda.core.scatter import class_means
from ksda.core.subclasses.ordering import Ordering
from ksda.estimators import parameters
from ksda.estimators.base import Discriminant, warn_if_fewer_axes
from ksda.estimators.classical.screening import usable_rows
from ksda.estimators.classical.span import Span


@dataclass(frozen=True, eq=False)
class FoundAxes:
    """`axes` are in the span's coordinates."""

    span: Span
    axes: Floats
    eigenvalues: Floats
    subclasses: Indices | None = None


class LinearDiscriminant(Discriminant):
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
            found = self._solve(rows, labels, classes)

            axes = found.axes[:, :count]
            means = class_means(found.span.points @ axes, labels)
            axes = axes * axis_signs(means, Ordering.whole_classes(np.bincount(labels)).cut(1))
            projection = found.span.basis.times(axes)
            subclasses = labels if found.subclasses is None else found.subclasses
            rule = fit_rule(self.classifier, projection(rows), labels, subclasses, classes)
            self._predictor = Predictor(classes, projection, rule)
            self._n_features_out = axes.shape[1]
            self.components_ = components(projection)
            self.explained_variance_ratio_ = (found.eigenvalues / found.eigenvalues.sum())[:count]
            if found.subclasses is not None:
                self.subclass_labels_ = np.full(len(usable), -1)
                self.subclass_labels_[usable] = found.subclasses
            warn_if_fewer_axes(count, axes.shape[1])
        return self

    def _solve(self, X: Floats, labels: Indices, classes: NDArray[Any]) -> FoundAxes:
        raise NotImplementedError


def components(projection: LinearMap) -> Floats:
    """Axes × features, in the features' own units."""
    return projection.matrix.T * projection.scaling.scale
