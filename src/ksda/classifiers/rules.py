"""The classifiers that the `classifier` parameter names, behind one interface."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.svm import SVC

from ksda.arrays import Floats, Indices
from ksda.axes import subclass_means
from ksda.classifiers.duels import Duels, Hyperplane
from ksda.classifiers.facets import Facets
from ksda.classifiers.nearest import NearestPrototype

RULE_NAMES = ("nearest_mean", "nearest_neighbor", "smooth_nearest_neighbor", "linear_svm")
MOST_FACETS = 1000


@dataclass(frozen=True, eq=False)
class ExternalClassifier:
    """A scikit-learn classifier, fitted on the caller's own labels."""

    estimator: Any

    def predict(self, points: Floats) -> Indices:
        if hasattr(self.estimator, "predict_proba"):
            return np.asarray(self.predict_proba(points).argmax(axis=1))
        return np.asarray(np.searchsorted(self.estimator.classes_, self.estimator.predict(points)))

    def predict_proba(self, points: Floats) -> Floats:
        return np.asarray(self.estimator.predict_proba(points))

    def decision_function(self, points: Floats) -> Floats:
        return np.asarray(self.estimator.decision_function(points))


Rule = NearestPrototype | Duels | ExternalClassifier


def fit_rule(
    classifier: Any,
    points: Floats,
    labels: Indices,
    subclasses: Indices,
    classes: NDArray[Any],
    emphasis: Floats | None = None,
) -> Rule:
    """`emphasis` weighs each class's rows in the linear SVM."""
    if not isinstance(classifier, str):
        return ExternalClassifier(clone(classifier).fit(points, classes[labels]))
    if classifier == "nearest_mean":
        present, first, numbers = np.unique(subclasses, return_index=True, return_inverse=True)
        return NearestPrototype(subclass_means(points, numbers, len(present)), labels[first])
    if classifier == "nearest_neighbor":
        return NearestPrototype(points, labels)
    if classifier == "smooth_nearest_neighbor":
        return smooth_duels(points, labels, None, MOST_FACETS)
    weights = None if emphasis is None else emphasis[labels]
    svm = SVC(kernel="linear").fit(points, labels, sample_weight=weights)
    # With more than two classes, scikit-learn's margins favour the earlier class.
    sign = 1.0 if len(classes) == 2 else -1.0
    planes = zip(sign * svm.coef_, (sign * svm.intercept_).tolist(), strict=True)
    return Duels(len(classes), [Hyperplane(*plane) for plane in planes])


def smooth_duels(points: Floats, labels: Indices, smoothing: float | None, most: int) -> Duels:
    sides = [points[labels == label] for label in range(labels.max() + 1)]
    return Duels(len(sides), [Facets.fit(*two, smoothing, most) for two in combinations(sides, 2)])


def offers(classifier: Any, method: str) -> bool:
    """Whether the `classifier` parameter's rule will have `predict_proba` and the like."""
    if not isinstance(classifier, str):
        return hasattr(classifier, method)
    has_margins = classifier in ("linear_svm", "smooth_nearest_neighbor")
    return classifier == "auto" or (has_margins and method == "decision_function")
