"""Checking an estimator's parameters, and resolving each "auto" that the others decide."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from ksda.arrays import Floats
from ksda.compute.memory import parse_budget
from ksda.criteria import CRITERIA
from ksda.kernels.functions import KERNEL_NAMES
from ksda.model.rules import CLASSIFIER_NAMES
from ksda.settings import Settings
from ksda.validation import (
    is_integer,
    is_word,
    one_of,
    positive_integer,
    positive_number,
    subclass_counts,
)

_SCALINGS = ("auto", "none", "standard", "learned")


def resolve(parameters: dict[str, Any], n_classes: int) -> Settings:
    criterion = one_of("criterion", parameters["criterion"], ("auto", *CRITERIA))
    scaling = one_of("feature_scaling", parameters["feature_scaling"], _SCALINGS)
    kernel = parameters["kernel"]
    if not callable(kernel):
        one_of("kernel", kernel, ("auto", *KERNEL_NAMES), "a function of two matrices")
    sigma, alpha = (
        None if is_word(value, "auto") else positive_number(name, value, "'auto' or ")
        for name, value in (("sigma", parameters["sigma"]), ("alpha", parameters["alpha"]))
    )
    if kernel == "precomputed" and scaling not in ("auto", "none"):
        raise ValueError(
            f"feature_scaling={scaling!r} needs the features, which kernel='precomputed' hides. "
            "Scale them before computing the kernel."
        )
    # A width means something else to each kernel, so a given one is the RBF kernel's.
    if kernel == "auto" and (criterion != "auto" or sigma is not None):
        kernel = "rbf"
    if scaling == "auto" and (criterion != "auto" or callable(kernel) or kernel == "precomputed"):
        scaling = "none"
    if scaling == "auto" and kernel == "linear":  # softening would bend a linear model
        scaling = "standard"

    solver = one_of("solver", parameters["solver"], ("auto", "exact", "nystrom"))
    landmarks = parameters["n_landmarks"]
    n_landmarks = (
        None
        if is_word(landmarks, "auto")
        else positive_integer("n_landmarks", landmarks, "'auto' or ")
    )
    if kernel == "precomputed":
        if solver == "nystrom":
            raise ValueError(
                "solver='nystrom' needs the features, which kernel='precomputed' hides."
            )
        solver = "exact"

    subclasses, components = parameters.get("n_subclasses", 1), parameters["n_components"]
    return Settings(
        criterion=None if criterion == "auto" else criterion,
        kernel=None if kernel == "auto" else kernel,
        sigma=sigma,
        alpha=alpha,
        n_subclasses=(
            None
            if is_word(subclasses, "auto")
            else subclass_counts(subclasses, n_classes, "'auto', ")
        ),
        feature_scaling=None if scaling == "auto" else scaling,
        priors=_priors(parameters["priors"], n_classes),
        n_components=(
            None if components is None else positive_integer("n_components", components, "None or ")
        ),
        solver=None if solver == "auto" else solver,
        n_landmarks=n_landmarks,
        max_memory=parse_budget(parameters["max_memory"]),
    )


def check_classifier(classifier: object) -> None:
    if not (isinstance(classifier, BaseEstimator) and is_classifier(classifier)):
        one_of("classifier", classifier, CLASSIFIER_NAMES, "a scikit-learn classifier instance")


def check_n_jobs(n_jobs: Any) -> int | None:
    if n_jobs is not None and (not is_integer(n_jobs) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer; got {n_jobs!r}.")
    return None if n_jobs is None else int(n_jobs)


def check_verbose(verbose: object) -> bool:
    if not (isinstance(verbose, bool | np.bool_) or is_integer(verbose)):
        raise ValueError(f"verbose must be True or False; got {verbose!r}.")
    return bool(verbose)


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1))
    is_seed = is_integer(random_state) and random_state >= 0
    if random_state is None or is_seed or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    raise ValueError(
        "random_state must be None, a non-negative integer or a NumPy generator; "
        f"got {random_state!r}."
    )


def _priors(priors: Any, n_classes: int) -> Floats | None:
    if priors is None:
        return None
    if is_word(priors, "uniform"):
        return np.full(n_classes, 1 / n_classes)
    try:
        values = np.array(priors, dtype=np.float64)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.shape != (n_classes,) or not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(
            f"priors must be None, 'uniform', or a positive number for each of the {n_classes} "
            f"classes in sorted order; got {priors!r}."
        )
    return np.asarray(values / values.sum())
