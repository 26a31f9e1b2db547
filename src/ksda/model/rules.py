"""The classifiers that the `classifier` parameter names, behind one interface."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.svm import SVC

from ksda.arrays import Floats
from ksda.classifiers.calibrated import CalibratedClassifier
from ksda.classifiers.nearest import NearestPrototype
from ksda.model.subspace import Subspace

CLASSIFIER_NAMES = ("auto", "nearest_mean", "nearest_neighbor", "linear_svm")


@dataclass(frozen=True, eq=False)
class ExternalClassifier:
    """A scikit-learn classifier, fitted on the caller's own labels."""

    estimator: Any


Rule = CalibratedClassifier | NearestPrototype | ExternalClassifier


def fit_rule(
    classifier: Any, subspace: Subspace, classes: NDArray[Any], priors: Floats | None
) -> Rule:
    partition = subspace.partition
    frequencies = np.bincount(partition.classes, partition.sizes) / partition.sizes.sum()
    emphasis = np.ones(len(classes)) if priors is None else priors / frequencies
    points, labels = subspace.projected.fitted, subspace.labels
    if not isinstance(classifier, str):
        return ExternalClassifier(clone(classifier).fit(points, classes[labels]))
    if classifier == "nearest_mean":
        return NearestPrototype(subspace.centres, partition.classes)
    if classifier == "nearest_neighbor":
        return NearestPrototype(points, labels)
    if classifier == "linear_svm":
        svm = SVC(kernel="linear", break_ties=True)
        return ExternalClassifier(svm.fit(points, classes[labels], sample_weight=emphasis[labels]))
    return subspace.calibrated if priors is None else replace(subspace.calibrated, priors=priors)


def offers(classifier: Any, method: str) -> bool:
    """Whether the `classifier` parameter's rule will have `predict_proba` and the like."""
    if not isinstance(classifier, str):
        return hasattr(classifier, method)
    return classifier == "auto" or (classifier, method) == ("linear_svm", "decision_function")
