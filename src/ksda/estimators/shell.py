"""What every estimator does around its numerical code."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from ksda import validation
from ksda.arrays import Floats, Indices
from ksda.classifiers.rules import offers
from ksda.compute.workers import Workers
from ksda.estimators import inputs


@contextmanager
def all_or_nothing(estimator: Any) -> Iterator[None]:
    """A failed or interrupted refit leaves the earlier model whole."""
    before = dict(vars(estimator))
    vars(estimator).pop("_encoder", None)  # it describes the table of an earlier `ksda fit`
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


def classifier_has(method: str) -> Callable[[Any], bool]:
    return lambda estimator: offers(estimator.classifier, method)


def all_rows(estimator: Any, X: Any) -> Floats:
    """X in memory, for the estimators that do not work in blocks."""
    X = inputs.checked_matrix(estimator, X, reset=True)
    names = getattr(estimator, "feature_names_in_", None)
    return np.asarray(validation.numeric_block(X, names, 0), dtype=np.float64)


def all_labelled_rows(estimator: Any, X: Any, y: Any) -> tuple[Floats, NDArray[Any], Indices]:
    """X in memory, the classes, and each row's class number."""
    inputs.require_labels(estimator, y)
    rows = all_rows(estimator, X)
    classes, labels = validation.encode_classes(y)
    check_consistent_length(rows, labels)
    validation.warn_if_mostly_distinct(len(classes), len(labels))
    return rows, classes, labels


def answer(estimator: Any, X: Any, question: Callable[[Floats], Any]) -> Any:
    """Check X, then put the question to it block by block."""
    check_is_fitted(estimator)
    X = inputs.checked_matrix(estimator, X, reset=False)
    names = getattr(estimator, "feature_names_in_", None)
    # A user's classifier may not be safe to call from two threads.
    with Workers(None if isinstance(getattr(estimator, "classifier", ""), str) else 1) as workers:
        return inputs.answer_in_blocks(question, X, names, workers)


def warn_if_fewer_axes(asked: int | None, n_axes: int) -> None:
    if (asked or 0) > n_axes:
        warnings.warn(
            f"n_components={asked}, but only {n_axes} discriminant axes exist. Keeping those.",
            stacklevel=4,
        )


def warn_if_capped(asked: Indices | None, counts: Indices, classes: NDArray[Any]) -> None:
    if asked is not None and (capped := counts < asked).any():
        named = zip(classes[capped], counts[capped], strict=True)
        warnings.warn(
            "Some classes have too few distinct rows for n_subclasses, which was capped: "
            + ", ".join(f"class {name} has {count}" for name, count in named),
            stacklevel=4,
        )
