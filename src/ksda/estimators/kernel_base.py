"""What the kernel estimators share: scikit-learn's interface over `ksda.auto`."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.metaestimators import available_if

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, KernelFunction, is_dask, is_sparse
from ksda._utils.signatures import plain_signature
from ksda._utils.validation import is_word
from ksda._utils.workers import parse_budget
from ksda.auto import fit as auto
from ksda.auto.plan import Job, Settings, member_columns
from ksda.auto.routes import Route, Routes
from ksda.core.devices import open_device
from ksda.core.explanation import Parts, explain
from ksda.core.kernel import rows_a_block
from ksda.core.novelty import SpanNovelty
from ksda.core.predictor import Fallback, Predictor, PredictorWithRepeats, probability_floors
from ksda.core.projection import Projection
from ksda.core.rules import RULE_NAMES, NearestPrototype, Rule, fit_rule
from ksda.core.spans import USUAL_LEVEL
from ksda.core.streams import Source
from ksda.data.notes import listed
from ksda.data.prepared import MemorySource, Prepared, checked_block
from ksda.data.steps.pictures import NO_PIXELS
from ksda.estimators import base, parameters

_NO_CARD_ON_DASK = "A card needs the rows in this process, and not on Dask. Use device='cpu'."


def _sees_features(estimator: Any) -> bool:
    return not is_word(estimator.kernel, "precomputed")


def _can_explain(estimator: Any) -> bool:
    return _sees_features(estimator) and is_word(estimator.classifier, "auto")


@plain_signature
@dataclass(eq=False, repr=False)
class KernelDiscriminant(base.Discriminant, base.KernelEstimator):
    n_components: int | None = None
    _: KW_ONLY
    effort: str = "normal"
    criterion: str = "auto"
    kernel: str | KernelFunction = "auto"
    sigma: float | str = "auto"
    alpha: float | str = "auto"
    feature_scaling: str = "auto"
    classifier: Any = "auto"
    priors: ArrayLike | Mapping[Any, float] | None = None
    level: float = USUAL_LEVEL
    solver: str = "auto"
    n_landmarks: int | str = "auto"
    max_memory: int | str = "auto"
    n_jobs: int | None = None
    device: str = "cpu"
    random_state: Any = 0
    verbose: bool = False

    _solvers: ClassVar[Routes] = auto.SOLVERS
    _row_weights = cast("Floats | None", None)  # a model of format 1 has none
    _fallbacks = cast("tuple[Fallback, ...]", ())

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Tune and fit the projection and its classifier.

        A failed or interrupted call leaves the earlier model as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            May hold text and gaps, and may be memory-mapped or a Dask collection. An array with
            more dimensions holds a curve or an image in each row. A list may hold recordings of
            unequal length, each (readings,) or (channels, readings), or images of any size, each
            (height, width, colours). A dictionary holds named blocks of measurements on the same
            rows, each with members of its own. If `kernel="precomputed"`, X is a Gram matrix.
        y : array of shape (n_rows,)
            Class labels.
        groups : array of shape (n_rows,), optional
            The subject of each row. Tuning and calibration then hold whole subjects out.
        sample_weight : array of shape (n_rows,), optional
            How much each row counts, relative to the others. A row of weight 0 is left out.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from ksda import KSDA
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> KSDA().fit(X, y).classes_.tolist()
        [0, 1, 2]
        """
        with self._fitting():
            parameters.check_classifier(self.classifier, ("auto", *RULE_NAMES))
            parameters.check_level(self.level)
            random = parameters.generator(self.random_state)
            data, classes, job, route = self._plan(X, y, groups, sample_weight)
            remote_map, device = None, job.settings.device
            if device.is_card and job.source.is_remote:
                raise ValueError(_NO_CARD_ON_DASK)
            if auto.must_fetch_rows(job, route):
                from ksda.data.on_dask import gathered, map_remotely

                # Once here, the rows are read like any in memory, with their gaps and text.
                if is_dask(X):
                    data, classes, job, route = self._plan(*gathered(X, y, groups, sample_weight))
                else:  # this data set only sent a copy to the cluster
                    local = replace(data, place=None)
                    _, classes, job, route = self._plan(local, data.y, None, data.weights)
                remote_map = map_remotely
            with device.explaining_failure(), self._workers(job.n_threads, remote_map):
                fit, settings = auto.fit_model(job, route, random), job.settings
            if not base.is_lazy(data):  # its rows do not stay on any cluster that fitted them
                labels, held_out = np.asarray(fit.subclass_labels), np.asarray(fit.held_out)
                fit = replace(fit, subclass_labels=labels, held_out=held_out)
            self.solver_, self._row_weights = route.name, data.weights
            self._store(fit, classes, settings)
            base.warn_if_fewer_axes(settings.n_components, self._n_features_out)
            base.warn_if_capped(settings.n_subclasses, self.n_subclasses_, classes)
        return self

    @available_if(_sees_features)
    def novelty_score(self, X: ArrayLike) -> Any:
        """Measure how unlike the known classes each row is. Absent for a precomputed kernel.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            New rows, with the columns that `fit` saw.

        Returns
        -------
        array of shape (n_rows,)
            Higher for stranger rows. Above `novelty_threshold_`, suspect an unknown class.

        Examples
        --------
        >>> from ksda import KSDA
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = KSDA().fit(X[:100], y[:100])
        >>> bool(model.novelty_score([[1.0, 9.0, 9.0, 9.0]])[0] > model.novelty_threshold_)
        True
        """
        return self._ask(lambda predictor, rows: predictor.novelty_score(rows), X)

    @base.classifier_has("predict_proba")
    def predict_set(self, X: ArrayLike, level: float = 0.9) -> Any:
        """Find the classes that cannot be ruled out for each row. It needs probabilities.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            New rows, with the columns that `fit` saw.
        level : float, default 0.9
            About this share of each class's rows have their own class in their set.

        Returns
        -------
        array of bool, of shape (n_rows, n_classes)
            True for each class that is still possible, in the order of `classes_`.

        Examples
        --------
        >>> from ksda import KSDA
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> KSDA().fit(X, y).predict_set(X[:1], level=0.95).tolist()
        [[True, False, False]]
        """
        self._check_fitted()
        if self.held_out_embedding_ is None:
            raise ValueError(
                "Prediction sets need held_out_embedding_, which a model fitted on Dask loses "
                "when it is saved. Fit it with ksda fit --scheduler, which keeps it."
            )
        labels = training_labels(self)

        def sets(part: Fallback, X: Any) -> Any:
            rule, points = part.predictor.rule, np.asarray(part.held_out)
            floors = probability_floors(rule, points, labels, level, self._row_weights)
            return self._answer(part.predictor.plausibility, X) >= floors

        return self._by_blocks(X, sets)

    @available_if(_can_explain)
    def explain(self, X: ArrayLike) -> Any:
        """Measure how far each column moved each row towards its predicted class.

        It needs the default classifier.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            New rows, with the columns that `fit` saw.

        Returns
        -------
        array of shape (n_rows, n_columns)
            A row's values add up to the change in that class's log odds from the median training
            row, or for curves from the mean one.

        Examples
        --------
        >>> from ksda import KSDA
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> KSDA().fit(X, y).explain(X[:3]).shape
        (3, 4)
        """
        self._check_fitted()
        schema, whole = self._schema, self._predictor
        if schema.network is not None:
            raise ValueError(NO_PIXELS)
        # A model of an earlier release has another novelty, and keeps its reasons as they were.
        recorded = schema.recorded if isinstance(whole.novelty, SpanNovelty) else {}
        parts = Parts.of(schema.blocks, recorded, whole.projection, whole.novelty)

        def by_column(predictor: Predictor, rows: Floats) -> Floats:
            credits = explain(predictor.projection, predictor.rule, parts, rows)  # type: ignore[arg-type]
            if base.section_of(
                self, "cutoff"
            ):  # the answer may then be the less probable of the two
                credits[self._decide(predictor, rows) != predictor.predict(rows)] *= -1
            return schema.by_column(schema.completion.credited(credits.T, np.add), rows=rows).T

        return self._ask(by_column, X)

    @property
    def novelty_threshold_(self) -> float | None:
        """The `novelty_score` that ordinary rows stay within, as often as `level` says."""
        self._check_fitted()
        level = parameters.check_level(self.level)
        novelty = self._predictor.novelty
        return None if novelty is None else novelty.threshold(level)

    @property
    def sample_columns_(self) -> Indices:
        """The places in X of the columns that `sample_shape_` describes."""
        self._check_fitted()
        is_table = self.structure_ == "table"
        return np.arange(self.n_features_in_) if is_table else self._schema.sample_columns

    @property
    def axis_importances_(self) -> Floats:
        """Features × axes: each feature's share of an axis's sensitivity."""
        return _shares(self._sensitivities())

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the whole projection's sensitivity."""
        return _shares(self._sensitivities().sum(axis=1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = not _sees_features(self)
        tags.input_tags.sparse = tags.input_tags.allow_nan = _sees_features(self)
        return tags

    # --- Answering ---

    @property
    def _parts(self) -> list[Fallback]:
        """The whole model, and then those of fewer and fewer blocks, for rows that lack some."""
        whole = Fallback(tuple(self._schema.parts), self._predictor, self.held_out_embedding_)
        return [whole, *self._fallbacks]

    def _ask(self, method: Callable[[Predictor, Floats], Any], X: Any) -> Any:
        self._check_fitted()
        return self._by_blocks(X, lambda part, X: self._answer(partial(method, part.predictor), X))

    def _decide(self, predictor: Predictor, rows: Floats) -> Any:
        if (cutoff := base.section_of(self, "cutoff")) is None:
            return predictor.predict(rows)
        place = [part.predictor for part in self._parts].index(predictor)
        threshold, label = cutoff["thresholds"][place], cutoff["label"]
        is_positive = predictor.predict_proba(rows)[:, label] >= threshold
        return self.classes_[np.where(is_positive, label, 1 - label)]

    def _by_blocks(self, X: Any, answer: Callable[[Fallback, Any], Any]) -> Any:
        """`answer(part, X)`, where each row is put to the part for its own blocks."""
        schema = self._schema
        if self._move_to_device() and base.is_lazy(X):
            raise ValueError(_NO_CARD_ON_DASK)
        if not schema.has_blocks or base.is_lazy(X):
            return answer(self._parts[0], X)
        features = self._features(X)
        patterns, of_row = np.unique(schema.blocks_present(features), axis=0, return_inverse=True)
        places = [np.flatnonzero(of_row.ravel() == number) for number in range(len(patterns))]
        answers = []
        for pattern, rows in zip(patterns, places, strict=True):
            part = self._part_for(set(compress(schema.parts, pattern)), len(rows))
            answers.append(answer(part, Prepared.of(schema, features[rows])))
        return np.concatenate(answers)[np.argsort(np.concatenate(places))]

    def _move_to_device(self) -> bool:
        """Have the members answer on `device`, which may be new. Says whether that is a card."""
        device = open_device(self.device)
        for part in self._parts:
            terms = cast(Projection, part.predictor.projection).terms
            for place, term in enumerate(terms):
                if (moved := term.expansion.on(device)) is not term.expansion:
                    terms[place] = replace(term, expansion=moved)
        return device.is_card

    def _part_for(self, present: set[str], n_rows: int) -> Fallback:
        """The first that needs no other blocks. If there is none, the whole model must do."""
        whole, *fallbacks = self._parts
        part = next((each for each in (whole, *fallbacks) if present >= set(each.blocks)), whole)
        outcome = f"They are answered from {listed(part.blocks)}, which may be less accurate"
        if part is whole:
            outcome = "Those take the training medians, so the answers are less sure than they seem"
        if absent := listed([name for name in whole.blocks if name not in present]):
            warnings.warn(f"{n_rows:,} row(s) lack the block(s) {absent}. {outcome}.", stacklevel=4)
        return part

    def _rows_at_once(self, width: int) -> int:
        most = max(term.expansion.rows_at_once for term in self._predictor.projection.terms)
        return rows_a_block(width, parse_budget(self.max_memory), most)

    # --- Fitting ---

    def _plan(self, *arguments: Any) -> tuple[Prepared, NDArray[Any], Job, Route]:
        """From the arguments of `fit`: the data set, its classes, and how to fit it."""
        data = self._dataset(*arguments)
        schema, X = data.completed(self._wishes)
        if not _sees_features(self):
            if is_sparse(X):
                raise TypeError("With kernel='precomputed', X must be dense, and not sparse.")
            validation.check_gram(checked_block(data.computed().features, schema, 0))
        self._schema, (source, classes) = schema, _source_of(data, X)
        validation.warn_if_mostly_distinct(len(classes), data.n_rows)
        given = schema.completion.allowed(self.get_params(deep=False))
        blocks = tuple(map(schema.completion.widened, schema.candidate_blocks()))
        settings = parameters.resolve(given, blocks, classes, self._solvers)
        if is_word(self.classifier, "auto") and settings.n_neighbors is None:
            source, settings = auto.with_rare_class_raised(source, settings)
        with self._workers() as workers:
            job = Job.of(source, settings, workers.count)
        return data, classes, *auto.choose_route(job, self._solvers)

    def _store(self, fit: auto.Fit, classes: NDArray[Any], settings: Settings) -> None:
        schema, subspace, leader = self._schema, fit.subspace, fit.plan.leader
        self._store_structure(fit.blocks)

        def predictor(own: auto.Fit) -> Predictor:
            rule = self._fit_rule(own, classes, settings.priors)
            parts = classes, own.projection, rule, own.novelty
            if own.repeats:
                return PredictorWithRepeats(*parts, repeats=own.repeats)
            return Predictor(*parts)

        self._predictor: Any = predictor(fit)
        self._fallbacks = tuple(
            Fallback(names, predictor(own), np.asarray(own.held_out))
            for names, own in fit.without_blocks.items()
        )
        self._rows = fit.rows
        self._n_features_out = len(subspace.axes.ratios)
        self.classes_ = classes
        self.n_landmarks_ = len(fit.projection.terms[0].expansion.centres)
        self.kernel_ = leader.kernel.parameter
        self.sigma_ = leader.kernel.width
        self.alpha_ = leader.alpha
        scales, ones = schema.completion.scales(leader.scaling), np.ones(schema.n_columns)
        # A column of several features gets the largest of their scales.
        self.feature_scales_ = ones if scales is None else schema.by_column(scales, np.maximum)
        self.members_ = member_columns(fit.plan.weights)
        self.n_subclasses_ = subspace.partition.counts
        self.subclass_labels_ = fit.subclass_labels
        self.explained_variance_ratio_ = subspace.axes.ratios
        self.held_out_embedding_ = fit.held_out
        self.tuning_results_ = fit.plan.record.columns(fit.plan.weights)

    def _fit_rule(self, fit: auto.Fit, classes: NDArray[Any], priors: Floats | None) -> Rule:
        subspace, partition = fit.subspace, fit.subspace.partition
        if is_word(self.classifier, "auto"):
            rule = subspace.calibrated
            return rule if priors is None else replace(rule, priors=priors)
        if is_word(self.classifier, "nearest_mean"):  # these means are over all rows
            return NearestPrototype(subspace.centres, partition.classes)
        shares = np.bincount(partition.classes, partition.shares)
        emphasis = None if priors is None else priors / shares
        rows = subspace.fitted, subspace.labels, subspace.subclasses
        return fit_rule(self.classifier, *rows, classes, emphasis, fit.weights)

    def _sensitivities(self) -> Floats:
        self._check_fitted()
        if self.kernel_ == "precomputed":
            raise AttributeError("Importances need the features, which a precomputed kernel hides.")
        if self._schema.network is not None:
            raise AttributeError(NO_PIXELS)
        self._move_to_device()
        schema, projection = self._schema, self._predictor.projection
        with self._workers():
            return schema.by_column(schema.completion.sensitivities(projection))


def training_labels(model: KernelDiscriminant) -> Indices:
    """Each training row's place among the classes."""
    owners = np.repeat(np.arange(len(model.classes_)), model.n_subclasses_)
    return np.asarray(owners[np.asarray(model.subclass_labels_)])


def held_out_probabilities(model: KernelDiscriminant) -> list[Floats]:
    """Each training row's, from a fit without it: by the whole model, and by each fallback."""
    return [part.predictor.rule.predict_proba(np.asarray(part.held_out)) for part in model._parts]


def _source_of(data: Prepared, X: Any) -> tuple[Source, NDArray[Any]]:
    """The complete rows X as a source, wherever they are to be fitted; and the classes."""
    placed = X if data.place is None or is_sparse(X) else data.place(X)
    if not is_dask(placed):
        return MemorySource.of(data, X), data.classes
    from ksda.data.on_dask import DaskSource, aligned

    groups = data.groups if is_dask(X) else data.kept_together
    remote = DaskSource.of(*aligned(placed, data.y, groups), data.weights, data.schema)
    return remote, remote.classes


def _shares(squares: Floats) -> Floats:
    totals = squares.sum(axis=0)
    return np.asarray(squares / np.where(totals > 0, totals, 1.0))
