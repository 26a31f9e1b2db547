"""What every estimator does around its numerical code: take input in, and answer in blocks."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, is_dask
from ksda._utils.memory import parse_budget
from ksda._utils.progress import Progress
from ksda._utils.workers import Workers
from ksda.classifiers.rules import offers
from ksda.data.blocks import Block, LocalRows, Rows, answer_in_blocks
from ksda.estimators import parameters
from ksda.kernels.operations import rows_a_block
from ksda.model.predictor import Predictor
from ksda.representations.base import Table

_BLOCK_ROWS = 512
_LARGE_FRAME = 2**20


class Estimator(BaseEstimator):
    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """A failed or interrupted refit leaves the earlier model whole."""
        before = dict(vars(self))
        self.__dict__.pop("_encoder", None)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _training_rows(self, X: Any, y: Any, groups: Any = None) -> Rows:
        """Also records the number and the names of the features, and a table's encoder."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if isinstance(X, Table):
            encoder = X.encoder.filling_from(X.features)
            rows = self._training_rows(X.place(encoder.fill(X.features)), y, groups)
            self._encoder = encoder
            if encoder.has_header:
                self.feature_names_in_ = np.array(encoder.features, dtype=object)
            return rows
        if is_dask(X):
            from ksda.data.distributed import DaskRows

            rows = DaskRows(X, y if is_dask(y) else validation.label_column("y", y), groups)
            self._check_lazy_columns(X, rows.shape[1], reset=True)
            return rows
        X, y = self._checked(X, reset=True), validation.label_column("y", y)
        check_consistent_length(X, y)
        if groups is not None:
            groups = validation.label_column("groups", groups)
            if len(groups) != len(y):
                raise ValueError(f"groups has {len(groups)} entries, but X has {len(y)} rows.")
        return LocalRows(Block(X, y, groups, 0))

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

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """X with its shape and names checked. Its values are checked block by block, when read."""
        if is_dask(X):
            self._check_lazy_columns(X, X.shape[-1], reset=reset)
            return X
        # A model from `ksda fit` reads a frame as it read its table: by name, with text and gaps.
        if hasattr(self, "_encoder") and hasattr(X, "iloc") and X.ndim == 2:
            X = self._encoder(X)
        if hasattr(X, "iloc") and X.ndim == 2:
            validation.check_frame(X)
            if X.size > _LARGE_FRAME:  # converting a frame of mixed types would copy it whole
                validate_data(self, X.iloc[:1], reset=reset, ensure_all_finite=False)
                return X
        return validate_data(self, X, reset=reset, ensure_all_finite=False)

    def _check_lazy_columns(self, X: Any, n_features: int, *, reset: bool) -> None:
        """Let scikit-learn check a Dask collection's width and names on a row of zeros."""
        stand_in: Any = np.zeros((1, n_features))
        if hasattr(X, "columns"):
            import pandas as pd

            stand_in = pd.DataFrame(stand_in, columns=X.columns)
        validate_data(self, stand_in, reset=reset)

    def _answer(self, question: Callable[[Floats], Any], X: Any) -> Any:
        """Check X, then put the question to it block by block."""
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        budget = parse_budget(getattr(self, "max_memory", "auto"))
        step = rows_a_block(self.n_features_in_, budget, _BLOCK_ROWS)
        has_own_rule = not isinstance(getattr(self, "classifier", ""), str)
        calls_user_code = has_own_rule or callable(getattr(self, "kernel_", None))
        with self._workers(self._threads(calls_user_code)) as workers:
            return answer_in_blocks(question, X, self._names, step, workers)

    @property
    def _names(self) -> Any:
        return getattr(self, "feature_names_in_", None)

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
            self._checked(X, reset=False)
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
        check_is_fitted(self)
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
