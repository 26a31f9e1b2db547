"""What every estimator does around its numerical code: take input in, and answer in blocks."""

from __future__ import annotations

import copy
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.metrics import accuracy_score
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, is_dask, is_sparse
from ksda._utils.workers import Progress, RemoteMap, Workers, parse_budget
from ksda.core.kernel import rows_a_block
from ksda.core.novelty import Novelty
from ksda.core.predictor import Predictor
from ksda.core.representations.base import Block
from ksda.core.rules import offers
from ksda.core.solvers.base import Expansion
from ksda.data.absence import blind_to_absence
from ksda.data.dataset import SOLE, Dataset, as_blocks, as_dataset
from ksda.data.notes import Note, warn_of
from ksda.data.prepared import Prepared, answer_in_blocks, checked_block, prepare
from ksda.data.samples import are_samples, in_array
from ksda.data.schema import Schema
from ksda.data.steps import Context, Wishes
from ksda.data.table import Table
from ksda.estimators import Pickling, parameters

_FEW_ROWS = 8  # starting threads would take longer than answering so many

State = dict[str, Any]

# A section's name is part of the format. The attribute that holds it may be renamed at will.
_ATTRIBUTES = {
    "columns": "_schema",
    "rows": "_rows",
    "row_weights": "_row_weights",
    "predictor": "_predictor",
    "fallbacks": "_fallbacks",
    "novelty": "_span_novelty",
    "projection": "_projection",
    "rule": "_rule",
    "n_axes": "_n_features_out",
    "study": "_cohort",
    "cutoff": "_cutoff",
}


class Estimator(BaseEstimator):
    """One that lacks a parameter such as `n_jobs` or `verbose` acts as if it had the default."""

    _schema: Schema

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    # --- Pickling and copying ---

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()
        return Pickling.pack(state) if "n_features_in_" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        is_fitted = "_document" in state or "n_features_in_" in state  # the latter in old pickles
        super().__setstate__(Pickling.unpack(state) if is_fitted else state)

    def __copy__(self) -> Self:
        """Without this, a copy would be made as a pickle is, by way of the model's document."""
        twin = type(self).__new__(type(self))
        twin.__dict__ = dict(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = copy.copy(self)
        twin.__dict__ = copy.deepcopy(dict(vars(self)), memo)
        return twin

    # --- Fitting ---

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """A failed or interrupted refit leaves the earlier model whole."""
        before = dict(vars(self))
        for name in ("_cohort", "_cutoff"):  # what a study found is not true of a refit
            self.__dict__.pop(name, None)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _dataset(self, X: Any, y: Any, groups: Any = None, weights: Any = None) -> Prepared:
        """The arguments of `fit`, prepared. This also records the columns' number and names."""
        if y is None and get_tags(self).target_tags.required:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if is_dask(X):
            from ksda.data.on_dask import lazy_dataset

            data: Dataset = lazy_dataset(X, y, groups, weights)
        else:
            data = as_dataset(X, y, groups, weights, self._wishes)
        if not isinstance(data, Prepared):  # a study prepares its rows once, for all its fits
            data = blind_to_absence(data, can_weigh=has_fit_parameter(self, "sample_weight"))
            data = prepare(data, self._wishes, verbose=self._is_verbose)
        if not isinstance(X, Dataset):  # whoever made a data set has shown its notes
            warn_of(data.notes, "X")
        self.n_features_in_ = data.schema.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if data.schema.has_names:
            self.feature_names_in_ = np.array(data.schema.columns, dtype=object)
        return data

    @property
    def _wishes(self) -> Wishes:
        return Wishes()

    @property
    def _is_verbose(self) -> bool:
        return parameters.check_verbose(vars(self).get("verbose", False))

    def _all_rows(self, X: Any, y: Any, groups: Any = None) -> tuple[Floats, Prepared]:
        """For the estimators that hold every row: those rows, complete, and their data set."""
        data = self._dataset(X, y, groups).computed()
        if y is not None:
            validation.check_classes(data.classes)
            self.classes_ = data.classes
            validation.warn_if_mostly_distinct(len(data.classes), data.n_rows)
        self._schema, X = data.completed(self._wishes)
        return np.asarray(checked_block(X, self._schema, 0), dtype=np.float64), data

    # --- Answering ---

    def _answer(self, question: Callable[[Floats], Any], X: Any) -> Any:
        """Check X, then put the question to its complete rows, block by block."""
        self._check_fitted()
        schema = self._schema
        if is_lazy(X):
            return self._answer_lazily(question, X)
        is_callers, X = not isinstance(X, Prepared), self._features(X)
        # The kernel estimators have sorted the rows by their blocks before they come here.
        if schema.has_blocks and is_callers and not schema.blocks_present(X).all():
            warnings.warn("Some rows lack a block, which takes the training medians.", stacklevel=2)
        if X.shape[0] <= _FEW_ROWS:
            return question(schema.complete(X, 0))
        stays_sparse = is_sparse(X) and not schema.completion.keeps_columns
        step = self._rows_at_once(1 if stays_sparse else X.shape[1])
        with self._workers():
            return answer_in_blocks(
                lambda rows, start: question(schema.complete(rows, start)), X, step
            )

    def _features(self, X: Any) -> Any:
        """The prepared features of X. Their values are checked later, block by block."""
        if isinstance(X, Prepared):
            return X.features
        schema = self._current_schema()
        # scikit-learn's checks take longer than one row's answer, so the commonest X skips them.
        is_usual = type(X) is np.ndarray and X.dtype.kind in "biuf" and X.ndim == 2 and len(X) > 0
        if is_usual and schema.takes_arrays_as_they_are and X.shape[1] == schema.n_columns:
            return X
        context = Context(verbose=self._is_verbose)
        blocks = X.blocks if isinstance(X, Dataset) else as_blocks(X)
        if SOLE in blocks and not schema.has_blocks and not isinstance(X, Dataset):
            blocks = {SOLE: self._checked_as_in_scikit_learn(X, blocks[SOLE])}
        features = schema.features(blocks, context)
        warn_of(context.notes, "X")
        return features

    def _checked_as_in_scikit_learn(self, X: Any, block: Any) -> Any:
        """A model of plain numbers wants the very columns that it was fitted on, in their order."""
        part = self._schema.first
        encoding, readings = part.encoding, part.encoding.readings
        if isinstance(block, Table):
            is_same = block.names == encoding.names and block.has_names == encoding.has_names
            if encoding.is_strict and readings.axis is None and not is_same:
                validate_data(self, block.for_caller(), reset=False, skip_check_array=True)
        elif not (are_samples(block) or part.takes_any_size):
            is_list_of_arrays = isinstance(X, list) and all(type(each) is np.ndarray for each in X)
            if is_list_of_arrays and readings.structure == "curve" and X[0].size != encoding.width:
                return in_array(X)  # recordings that happen to be equally long
            if block.ndim == 2 and not (encoding.categories or encoding.left_out):
                validate_data(self, block, reset=False, skip_check_array=True)
        return block

    def _answer_lazily(self, question: Callable[[Floats], Any], X: Any) -> Any:
        from ksda.data.on_dask import answer_lazily

        schema = self._schema
        X = X.features if isinstance(X, Prepared) else self._lazy_features(X)

        def answer(rows: Any, start: int) -> Any:
            features = schema.first.after_encoding(validation.as_numbers(rows), Context())
            return question(schema.complete(np.asarray(features), start))

        return answer_lazily(answer, X, self._rows_at_once(X.shape[-1]))

    def _lazy_features(self, X: Any) -> Any:
        """The encoding's features of a Dask collection, as another such collection."""
        from ksda.data.on_dask import encoded_lazily

        encoding = self._schema.first.encoding
        if self._schema.has_blocks:
            raise ValueError("A model of several blocks needs X in this process, and not on Dask.")
        if encoding.categories or encoding.left_out:
            if encoding.has_names and not hasattr(X, "columns"):
                warn_of([Note("by position")], "X")
            return encoded_lazily(X, encoding)
        # scikit-learn checks the width and the names, on a row of zeros.
        zeros = pd.DataFrame(np.zeros((1, X.shape[-1])), columns=getattr(X, "columns", None))
        validate_data(self, zeros, reset=False)
        return X

    def _current_schema(self) -> Schema:
        """The user may have said since the fit where the pretrained network lies, or is to run."""
        network = self._schema.network
        if network and self.embedding is not None and str(self.embedding) != network.asked:
            self._schema = self._schema.with_network_at(self.embedding)
        if (network := self._schema.network) and network.device != self._wishes.device:
            self._schema = self._schema.with_network(replace(network, device=self._wishes.device))
        return self._schema

    def _check_fitted(self) -> None:
        if "_schema" not in vars(self):  # scikit-learn's own test is slow
            check_is_fitted(self)

    def _rows_at_once(self, width: int) -> int:
        return rows_a_block(width, parse_budget("auto"), Expansion.rows_at_once)

    @contextmanager
    def _workers(
        self, count: int | None = None, remote: RemoteMap | None = None
    ) -> Iterator[Workers]:
        given = vars(self).get
        # A user's kernel or classifier may not be safe to call from two threads at once.
        is_ours = not callable(given("kernel")) and isinstance(given("classifier", "auto"), str)
        n_jobs = count or parameters.check_n_jobs(given("n_jobs")) or (None if is_ours else 1)
        with Progress(self._is_verbose) as bar, Workers(n_jobs, bar, remote) as workers:
            yield workers


@dataclass(eq=False, repr=False, kw_only=True)
class KernelEstimator(Estimator):
    """Takes curves, images and recordings as such, where the others see only columns."""

    structure: str = "auto"
    sample_shape: Sequence[int] | None = None
    embedding: str | os.PathLike[str] | None = None
    normalize: str | None = None

    # With metadata routing on, groups reach `fit` without a call to `set_fit_request`.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    @property
    def _wishes(self) -> Wishes:
        return parameters.wishes(vars(self))

    def _store_structure(self, blocks: tuple[Block, ...]) -> None:
        schema = self._schema = self._schema.with_structure(blocks)
        is_table = schema.structure == "table"
        self.structure_ = schema.structure
        self.sample_shape_ = (schema.n_columns,) if is_table else schema.first.readings.shape


# --- What other parts may ask of an estimator ---


def is_lazy(X: Any) -> bool:
    """Whether X is a Dask collection, or a data set of one."""
    return is_dask(X.features if isinstance(X, Prepared) else X)


def wishes_of(estimator: Any) -> Wishes:
    """How an estimator wants its data prepared. Those of other libraries take it as it comes."""
    if isinstance(estimator, Estimator):
        return estimator._wishes
    return Wishes(structure="table", is_gram=bool(get_tags(estimator).input_tags.pairwise))


def schema_of(model: Estimator) -> Schema:
    """What a fitted model takes."""
    return model._current_schema()


def novelty_of(model: Estimator) -> Novelty | None:
    """The training rows that a kernel model keeps, to tell how strange a new row is."""
    predictor = section_of(model, "predictor")
    return section_of(model, "novelty") if predictor is None else predictor.novelty  # type: ignore[no-any-return]


def answer_with(model: Estimator, question: Callable[[Floats], Any], data: Prepared) -> Any:
    """Put a question to the rows as the model's method sees them, a block of them at a time."""
    return model._answer(question, data)


def move_network(model: Estimator, location: str) -> None:
    """Take the model's pretrained network from this folder, or download it under this name."""
    model._schema = model._schema.with_network_at(location)
    model.set_params(embedding=location)


def _is_fitted_attribute(name: str) -> bool:
    """Whether it is named as scikit-learn names what a fit has found."""
    return name.endswith("_") and not name.startswith("_")


def split_state(state: State) -> tuple[State, State]:
    """An estimator's attributes as the sections that a fit made, and the rest."""
    rest = dict(state)
    public = {name: rest.pop(name) for name in state if _is_fitted_attribute(name)}
    sections = {section: rest.pop(name) for section, name in _ATTRIBUTES.items() if name in rest}
    # Lazy per-row results refer to the training data and its cluster, which cannot come along.
    attributes = {name: None if is_dask(value) else value for name, value in public.items()}
    return sections | {"attributes": attributes}, rest


def state_of(sections: State) -> State:
    """The attributes that hold these sections, which may come from a damaged file."""
    private = dict(sections)
    public = private.pop("attributes")
    if not all(map(_is_fitted_attribute, public)) or private.keys() - _ATTRIBUTES.keys():
        raise ValueError("its attributes are wrong")
    return {_ATTRIBUTES[section]: value for section, value in private.items()} | {**public}


def section_of(model: Any, section: str) -> Any:
    """None if the model has no such section, as another library's never has."""
    return vars(model).get(_ATTRIBUTES[section])


def keep_study(model: Any, figures: State) -> None:
    """Have a fitted model remember what its study found, until it is fitted again."""
    vars(model)[_ATTRIBUTES["study"]] = figures


def keep_cutoff(model: Any, label: int, sensitivity: float, thresholds: list[float]) -> None:
    """Have a model of two classes name the one at `label` wherever that is probable enough.

    The first threshold is the whole model's, and each of its fallbacks has one more.
    """
    cutoff = {"label": label, "sensitivity": sensitivity, "thresholds": thresholds}
    vars(model)[_ATTRIBUTES["cutoff"]] = cutoff


# --- Classifiers ---


class Classifier(ClassifierMixin, Estimator):
    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of rows whose class is predicted correctly.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            New rows, with the columns that `fit` saw.
        y : array of shape (n_rows,)
            Their true classes.
        sample_weight : array of shape (n_rows,), optional
            How much each row counts.

        Returns
        -------
        float
            The accuracy, from 0 to 1.

        Examples
        --------
        >>> from ksda import KSDA
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> KSDA().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.85
        True
        """
        if not is_dask(X):
            return float(super().score(X, y, sample_weight))
        from ksda.data.on_dask import aligned, compute

        self._check_fitted()
        # One graph, so that rows keep their labels.
        rows, y, weights = aligned(self._lazy_features(X), y, sample_weight)
        predicted = self.predict(Prepared.of(self._schema, rows))
        predicted, truth, weights = compute(predicted, y, weights)
        truth = validation.label_column("y", truth)
        weights = None if weights is None else weights.astype(float)
        return float(accuracy_score(truth, predicted, sample_weight=weights))


def classifier_has(method: str) -> Any:
    """A decorator for a method that exists only if the estimator's `classifier` has this one."""
    return available_if(lambda estimator: offers(estimator.classifier, method))


class Discriminant(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Classifier):
    """A projection, and a classifier in its subspace."""

    def transform(self, X: ArrayLike) -> Any:
        """Project rows onto the discriminant axes.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            New rows, with the columns that `fit` saw.

        Returns
        -------
        array of shape (n_rows, n_axes)
            The axes that separate the classes best come first. The first has unit variance on the
            training rows.

        Examples
        --------
        >>> from ksda import KSDA
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> KSDA(n_components=2).fit(X, y).transform(X).shape
        (150, 2)
        """
        return self._ask(lambda predictor, rows: predictor.transform(rows), X)

    def predict(self, X: ArrayLike) -> Any:
        """Predict the class of each row: with the default classifier, the most probable.

        A model from a study that asked for a `sensitivity` goes by its cut-off instead.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            New rows, with the columns that `fit` saw.

        Returns
        -------
        array of shape (n_rows,)
            Labels of the type that `fit` was given.

        Examples
        --------
        >>> from ksda import KSDA
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> KSDA().fit(X, y).predict(X[[0, 60, 120]]).tolist()
        [0, 1, 2]
        """
        return self._ask(self._decide, X)

    @classifier_has("predict_proba")
    def predict_proba(self, X: ArrayLike) -> Any:
        """Estimate the probability of each class.

        With the default classifier, they are calibrated on rows that were held out. Your own
        classifier must have probabilities.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            New rows, with the columns that `fit` saw.

        Returns
        -------
        array of shape (n_rows, n_classes)
            In the order of `classes_`. Each row sums to 1.

        Examples
        --------
        >>> from ksda import KSDA
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> KSDA().fit(X, y).predict_proba(X[:1]).round().tolist()
        [[1.0, 0.0, 0.0]]
        """
        return self._ask(lambda predictor, rows: predictor.predict_proba(rows), X)

    @classifier_has("decision_function")
    def decision_function(self, X: ArrayLike) -> Any:
        """Give the classifier's score for each class.

        Absent for the nearest mean and the nearest neighbour.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            New rows, with the columns that `fit` saw.

        Returns
        -------
        array of shape (n_rows, n_classes), or (n_rows,) for two classes
            With the default classifier, log probabilities, or the second class's log odds.

        Examples
        --------
        >>> from ksda import KSDA
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> KSDA().fit(X, y).decision_function(X[:2]).argmax(axis=1).tolist()
        [0, 0]
        """
        return self._ask(lambda predictor, rows: predictor.decision_function(rows), X)

    def _decide(self, predictor: Predictor, rows: Floats) -> Any:
        return predictor.predict(rows)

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
