"""What every estimator does around its numerical code: take input in, and answer in blocks."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import (
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, is_dask, is_sparse
from ksda._utils.memory import parse_budget
from ksda._utils.progress import Progress
from ksda._utils.workers import Workers
from ksda.classifiers.rules import offers
from ksda.data.blocks import answer_in_blocks
from ksda.estimators import parameters
from ksda.estimators.front import TakesAnyInput
from ksda.kernels.operations import rows_a_block
from ksda.model.predictor import Predictor

_BLOCK_ROWS = 512
_FEW_ROWS = 8


class Estimator(TakesAnyInput):
    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """A failed or interrupted refit leaves the earlier model whole."""
        before = dict(vars(self))
        for part in ("_encoder", "_front"):
            self.__dict__.pop(part, None)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _all_rows(
        self, X: Any, y: Any, groups: Any = None
    ) -> tuple[Floats, NDArray[Any], Indices, Any]:
        """X in memory, the classes, each row's class number, and any groups."""
        whole = self._training_rows(X, y, groups).gather()
        rows, (classes, labels) = self._numbers(whole.X), validation.encode_classes(whole.y)
        validation.warn_if_mostly_distinct(len(classes), len(labels))
        return rows, classes, labels, whole.groups

    def _numbers(self, X: Any) -> Floats:
        return np.asarray(validation.numeric_block(X, self._names, 0), dtype=np.float64)

    def _answer(self, question: Callable[[Floats], Any], X: Any) -> Any:
        """Check X, then put the question to it block by block."""
        self._check_fitted()
        X = self._new_features(X)
        if type(X) is np.ndarray and len(X) <= _FEW_ROWS:  # starting threads would take longer
            return question(self._complete(X, 0))
        budget = parse_budget(getattr(self, "max_memory", "auto"))
        stays_sparse = self._has_coordinates and is_sparse(X)
        step = self._block_rows(1 if stays_sparse else self.n_features_in_, budget)
        has_own_rule = not isinstance(getattr(self, "classifier", ""), str)
        calls_user_code = has_own_rule or callable(getattr(self, "kernel_", None))
        with self._workers(self._threads(calls_user_code)) as workers:
            return answer_in_blocks(
                lambda rows, start: question(self._complete(rows, start)), X, step, workers
            )

    def _block_rows(self, width: int, budget: int) -> int:
        """Each block fetches every cell that it touches, so cells want many rows at a time."""
        projection = getattr(getattr(self, "_predictor", None), "projection", None)
        if getattr(projection, "has_cells", False):
            return rows_a_block(width, budget, 64 * _BLOCK_ROWS, least_width=128)
        return rows_a_block(width, budget, _BLOCK_ROWS)

    def _check_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):  # scikit-learn's own test is slow
            check_is_fitted(self)

    def _threads(self, calls_user_code: bool) -> int | None:
        n_jobs = parameters.check_n_jobs(getattr(self, "n_jobs", None))
        # A user's kernel or classifier may not be safe to call from two threads, unless they say.
        return 1 if n_jobs is None and calls_user_code else n_jobs

    @contextmanager
    def _workers(self, n_jobs: int | None) -> Iterator[Workers]:
        progress = Progress(parameters.check_verbose(getattr(self, "verbose", False)))
        with progress, Workers(n_jobs, progress) as workers:
            yield workers


class Classifier(ClassifierMixin, Estimator):
    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of rows whose class is predicted correctly."""
        if not is_dask(X):
            return float(super().score(X, y, sample_weight))
        from ksda.data.distributed import DaskRows, compute

        rows = DaskRows(X, y, sample_weight)  # one graph, so that rows keep their labels
        with warnings.catch_warnings():  # the names were lost with the frame, so check them here
            self._new_features(X)
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            predicted, truth, weights = compute(self.predict(rows.X), rows.y, rows.groups)
        truth = validation.label_column("y", truth)
        weights = None if weights is None else weights.astype(float)
        return float(accuracy_score(truth, predicted, sample_weight=weights))


def _classifier_has(method: str) -> Callable[[Any], bool]:
    return lambda estimator: offers(estimator.classifier, method)


class Discriminant(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Classifier):
    """A projection, and a classifier in its subspace."""

    def transform(self, X: ArrayLike) -> Any:
        """Project rows onto the discriminant axes."""
        return self._ask(Predictor.transform, X)

    def predict(self, X: ArrayLike) -> Any:
        """The class of each row."""
        return self._ask(Predictor.predict, X)

    @available_if(_classifier_has("predict_proba"))
    def predict_proba(self, X: ArrayLike) -> Any:
        """The probability of each class, in the order of `classes_`."""
        return self._ask(Predictor.predict_proba, X)

    @available_if(_classifier_has("decision_function"))
    def decision_function(self, X: ArrayLike) -> Any:
        """The classifier's scores. Ours are log probabilities, or for two classes the log odds."""
        return self._ask(Predictor.decision_function, X)

    def _ask(self, method: Callable[[Predictor, Floats], Any], X: Any) -> Any:
        self._check_fitted()
        return self._answer(partial(method, self._predictor), X)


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
