"""Checking an estimator's parameters, and resolving each "auto" that the others decide."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_classifier

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices
from ksda._utils.guards import InputError
from ksda._utils.validation import is_integer, is_word, one_of, positive_integer
from ksda._utils.workers import parse_budget
from ksda.auto.plan import Settings
from ksda.core.criteria import CRITERIA
from ksda.core.devices import open_device
from ksda.core.kernel import KERNELS, kernel_for
from ksda.core.representations.base import Block
from ksda.data.steps import Wishes
from ksda.data.steps.normalizing import NORMALIZATIONS

_SCALINGS = ("none", "standard", "learned")
# These parameters refer to the columns in the caller's own units.
_IN_OWN_UNITS = ("feature_scaling", "criterion", "sigma")


def resolve(
    parameters: dict[str, Any],
    blocks: tuple[Block, ...],
    classes: NDArray[Any],
    solvers: Collection[str],
) -> Settings:
    """The settings hold None for each "auto" that is still open."""
    criterion = _choice_or_auto("criterion", parameters["criterion"], (*CRITERIA, "cv"))
    scaling = _choice_or_auto("feature_scaling", parameters["feature_scaling"], _SCALINGS)
    solver = _choice_or_auto("solver", parameters["solver"], solvers)
    sigma, kernel = positive_or_auto("sigma", parameters["sigma"]), parameters["kernel"]
    if not callable(kernel):
        kernel = _choice_or_auto("kernel", kernel, KERNELS, "a function of two matrices")
    if kernel == "precomputed":
        hidden = "needs the features, which kernel='precomputed' hides."
        if scaling not in (None, "none"):
            advice = "Scale them before computing the kernel."
            raise ValueError(f"feature_scaling={scaling!r} {hidden} {advice}")
        if solver == "nystrom":
            raise ValueError(f"solver='nystrom' {hidden}")
        scaling, solver = "none", "exact"
    # A width means something else to each kernel, so a given one is the RBF kernel's.
    if kernel is None and (criterion or sigma):
        kernel = "rbf"
    if scaling is None and (criterion or callable(kernel)):
        scaling = "none"
    if scaling is None and kernel == "linear":  # softening would bend a linear model
        scaling = "standard"

    max_memory = parse_budget(parameters["max_memory"])
    most_on_card = np.inf if is_word(parameters["max_memory"], "auto") else max_memory
    n_neighbors = None
    if "n_neighbors" in parameters:  # only KNDA has them
        n_neighbors = positive_integer("n_neighbors", parameters["n_neighbors"])
    settings = Settings(
        criterion=criterion,
        kernel=None if kernel is None else kernel_for(kernel),
        sigma=sigma,
        alpha=positive_or_auto("alpha", parameters["alpha"]),
        n_subclasses=check_n_subclasses(parameters.get("n_subclasses", 1), len(classes)),
        feature_scaling=scaling,
        priors=check_priors(parameters["priors"], classes),
        n_components=check_n_components(parameters["n_components"]),
        solver=solver,
        n_landmarks=count_or_auto("n_landmarks", parameters["n_landmarks"]),
        max_memory=max_memory,
        device=open_device(parameters["device"], most_on_card),
        n_neighbors=n_neighbors,
        blocks=blocks,
        is_quick=one_of("effort", parameters["effort"], ("normal", "quick")) == "quick",
        is_calibrated=is_word(parameters["classifier"], "auto"),
    )
    structure = parameters["structure"]
    if settings.is_open and structure != "table":
        return settings
    if structure != "table" and (structure != "auto" or parameters["sample_shape"] is not None):
        raise InputError(
            "structure and sample_shape need the default's search. Leave criterion, kernel, sigma "
            "and feature_scaling at 'auto', or take the rows as a table.",
            structure=["table"],
        )
    return replace(settings, blocks=tuple(replace(each, structure="table") for each in blocks))


def wishes(parameters: Mapping[str, Any]) -> Wishes:
    """The parameters that bear on how the data is prepared."""
    shape, normalize = parameters["sample_shape"], parameters["normalize"]
    is_gram = is_word(parameters.get("kernel"), "precomputed")
    if is_gram and (parameters["embedding"] or normalize):
        raise ValueError("embedding and normalize need the features, and not a Gram matrix.")
    return Wishes(
        one_of("structure", parameters["structure"], ("auto", "table", "curve", "image")),
        None if shape is None else _sides(shape),
        parameters["embedding"],
        None if normalize is None else one_of("normalize", normalize, NORMALIZATIONS, "None"),
        is_gram,
        may_weigh=all(is_word(parameters.get(name, "auto"), "auto") for name in _IN_OWN_UNITS),
        keeps_distances=True,
        device=parameters.get("device", "cpu"),
    )


def _sides(value: Any) -> tuple[int, ...]:
    sides = np.ravel(np.asarray(value, dtype=object)).tolist()
    if not (0 < len(sides) <= 3 and all(is_integer(side) and side > 0 for side in sides)):
        raise _must_be("sample_shape", "None, or up to three positive integers", value)
    return tuple(map(int, sides))


def _must_be(name: str, what: str, value: object) -> ValueError:
    return InputError(f"{name} must be {what}; got {value!r}.", **{name: []})


def check_level(level: object) -> float:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.", level=[])
    return float(level)


def _choice_or_auto(name: str, value: object, choices: Collection[str], other: str = "") -> Any:
    return None if one_of(name, value, ("auto", *choices), other) == "auto" else value


def positive_or_auto(name: str, value: object) -> float | None:
    return None if is_word(value, "auto") else validation.positive_number(name, value, "'auto' or ")


def count_or_auto(name: str, value: object) -> int | None:
    return None if is_word(value, "auto") else positive_integer(name, value, "'auto' or ")


def share_or_auto(name: str, value: object) -> float | None:
    if is_word(value, "auto"):
        return None
    if isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1:
        return float(value)
    raise _must_be(name, "'auto' or a number from 0 to 1", value)


def check_n_components(value: object) -> int | None:
    return None if value is None else positive_integer("n_components", value, "None or ")


def check_n_subclasses(value: object, n_classes: int) -> Indices | None:
    is_open = is_word(value, "auto")
    return None if is_open else validation.subclass_counts(value, n_classes, "'auto', ")


def check_classifier(classifier: object, names: Collection[str]) -> None:
    if not (isinstance(classifier, BaseEstimator) and is_classifier(classifier)):
        one_of("classifier", classifier, names, "a scikit-learn classifier instance")


def check_n_jobs(n_jobs: Any) -> int | None:
    if n_jobs is not None and (not is_integer(n_jobs) or n_jobs == 0):
        raise _must_be("n_jobs", "None or a non-zero integer", n_jobs)
    return None if n_jobs is None else int(n_jobs)


def check_verbose(verbose: object) -> bool:
    if not (isinstance(verbose, bool | np.bool_) or is_integer(verbose)):
        raise _must_be("verbose", "True or False", verbose)
    return bool(verbose)


def generator(seed: Any) -> np.random.Generator:
    if isinstance(seed, np.random.RandomState):
        return np.random.default_rng(seed.randint(2**31 - 1))
    if seed is None or isinstance(seed, np.random.Generator) or (is_integer(seed) and seed >= 0):
        return np.random.default_rng(seed)
    raise _must_be("random_state", "None, a non-negative integer or a NumPy generator", seed)


def is_by_label(priors: Any, classes: NDArray[Any]) -> bool:
    """A dictionary, or a pandas series whose index names the classes."""
    is_series = hasattr(priors, "iloc")
    return isinstance(priors, Mapping) or (is_series and {*classes.tolist()} <= {*priors.index})


def check_priors(priors: Any, classes: NDArray[Any]) -> Floats | None:
    if priors is None:
        return None
    n_classes, names = len(classes), classes.tolist()
    if is_by_label(priors, classes):
        if missing := [name for name in names if name not in priors]:
            raise ValueError(
                f"priors has no entry for the class {missing[0]!r}. Its keys are {list(priors)}."
            )
        priors = [priors[name] for name in names]  # a fold may lack a class that it names
    if is_word(priors, "uniform"):
        return np.full(n_classes, 1 / n_classes)
    try:
        values = np.array(priors, dtype=np.float64)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.shape != (n_classes,) or not (np.isfinite(values) & (values > 0)).all():
        raise InputError(
            f"priors must be None, 'uniform', or a positive number for each of the {n_classes} "
            f"classes, by label or in sorted order; got {priors!r}.",
            priors=[],
        )
    return np.asarray(values / values.sum())
