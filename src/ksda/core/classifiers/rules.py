"""The classifiers that the `classifier` parameter names."""

import warnings
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.svm import SVC
from sklearn.utils.validation import has_fit_parameter

from ksda._utils.arrays import Floats, Indices
from ksda.core.classifiers.base import Rule
from ksda.core.classifiers.boundary import BoundaryHyperplanes
from ksda.core.classifiers.nearest import NearestPrototype
from ksda.core.classifiers.one_vs_one import Hyperplane, OneVsOne
from ksda.core.discriminant import subclass_means

RULE_NAMES = ("nearest_mean", "nearest_neighbor", "smooth_nearest_neighbor", "linear_svm")
MAX_HYPERPLANES = 1000


@dataclass(frozen=True, eq=False)
class ExternalClassifier(Rule):
    """A scikit-learn classifier, fitted on the caller's own labels."""

    estimator: Any

    def predict(self, points: Floats) -> Indices:
        return np.asarray(np.searchsorted(self.estimator.classes_, self.estimator.predict(points)))

    def predict_proba(self, points: Floats, familiarity: Floats | float = 1.0) -> Floats:
        return np.asarray(self.estimator.predict_proba(points))

    def decision_function(self, points: Floats, familiarity: Floats | float = 1.0) -> Floats:
        return np.asarray(self.estimator.decision_function(points))


def fit_rule(
    classifier: Any,
    points: Floats,
    labels: Indices,
    subclasses: Indices,
    classes: NDArray[Any],
    emphasis: Floats | None = None,
    weights: Floats | None = None,
) -> Rule:
    """`emphasis` weighs each class's rows in the linear SVM, and `weights` each row."""
    if not isinstance(classifier, str):
        if weights is not None and not has_fit_parameter(classifier, "sample_weight"):
            raise ValueError(f"{classifier!r} takes no sample_weight. Choose another classifier.")
        passed = {} if weights is None else {"sample_weight": weights}
        return ExternalClassifier(clone(classifier).fit(points, classes[labels], **passed))
    if classifier == "nearest_mean":
        present, first, numbers = np.unique(subclasses, return_index=True, return_inverse=True)
        return NearestPrototype(subclass_means(points, numbers, len(present)), labels[first])
    if weights is not None and classifier.endswith("nearest_neighbor"):
        warnings.warn(
            f"sample_weight shapes the projection, but classifier={classifier!r} counts every "
            "neighbour alike.",
            stacklevel=2,
        )
    if classifier == "nearest_neighbor":
        return NearestPrototype(points, labels)
    if classifier == "smooth_nearest_neighbor":
        return smooth_rule(points, labels, None, MAX_HYPERPLANES)
    if emphasis is not None:
        weights = emphasis[labels] * (1.0 if weights is None else weights)
    svm = SVC(kernel="linear").fit(points, labels, sample_weight=weights)
    # With more than two classes, scikit-learn's margins favour the earlier class.
    sign = 1.0 if len(classes) == 2 else -1.0
    planes = zip(sign * svm.coef_, (sign * svm.intercept_).tolist(), strict=True)
    return OneVsOne(len(classes), [Hyperplane(*plane) for plane in planes])


def smooth_rule(points: Floats, labels: Indices, smoothing: float | None, most: int) -> OneVsOne:
    sides = [points[labels == label] for label in range(labels.max() + 1)]
    rules = (BoundaryHyperplanes.fit(*two, smoothing, most) for two in combinations(sides, 2))
    return OneVsOne(len(sides), list(rules))


def offers(classifier: Any, method: str) -> bool:
    """Whether the `classifier` parameter's rule will have `predict_proba` and the like."""
    if not isinstance(classifier, str):
        return hasattr(classifier, method)
    has_margins = classifier in ("linear_svm", "smooth_nearest_neighbor")
    return classifier == "auto" or (has_margins and method == "decision_function")
