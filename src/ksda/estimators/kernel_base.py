"""What the kernel estimators share: scikit-learn's interface over `ksda.model`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, is_dask
from ksda._utils.settings import Settings
from ksda._utils.workers import Workers
from ksda.classifiers.calibrated import CalibratedClassifier
from ksda.classifiers.nearest import NearestPrototype
from ksda.classifiers.rules import RULE_NAMES, Rule, fit_rule, offers
from ksda.classifiers.sets import probability_floors
from ksda.data.blocks import LabelledRows
from ksda.estimators import parameters
from ksda.estimators.base import Discriminant, warn_if_capped, warn_if_fewer_axes
from ksda.estimators.coordinates import for_coordinates, gradients
from ksda.estimators.rare_class import with_rare_class_raised
from ksda.estimators.weights import weighted_rows
from ksda.model.explanation import Parts, explain
from ksda.model.fit import Fit, fit_model
from ksda.model.predictor import Predictor
from ksda.model.projection import Projection
from ksda.model.subspace import Subspace
from ksda.representations.base import Table
from ksda.representations.columns import ColumnEncoder
from ksda.representations.sparse import SparseCoordinates
from ksda.representations.structure import suits
from ksda.solvers.base import Job, Member, Solvers
from ksda.solvers.select import SOLVERS, select_solver
from ksda.tuning import policy
from ksda.tuning.plan import member_columns


def _sees_features(estimator: Any) -> bool:
    return not validation.is_word(estimator.kernel, "precomputed")


def _can_explain(estimator: Any) -> bool:
    return _sees_features(estimator) and validation.is_word(estimator.classifier, "auto")


class KernelDiscriminant(Discriminant):
    _solvers: ClassVar[Solvers] = SOLVERS
    # For pickles from before these parameters.
    structure: str = "auto"
    sample_shape: Sequence[int] | None = None
    effort: str = "normal"
    sample_shape_: tuple[int, ...]
    _first_reading = 0
    _row_weights: Floats | None = None
    # With metadata routing on, groups reach `fit` without a call to `set_fit_request`.
    __metadata_request__fit: ClassVar = {"groups": True}

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Tune and fit the projection and its classifier.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_features)
            May hold text and gaps. May be memory-mapped or a Dask collection.
            A square Gram matrix if `kernel="precomputed"`.
        y : array of shape (n_rows,)
            Class labels.
        groups : array of shape (n_rows,), optional
            The subject of each row. Tuning and calibration then hold whole subjects out.
        sample_weight : array of shape (n_rows,), optional
            How much each row counts, relative to the others. A row of weight 0 is left out.
        """
        with self._fitting():
            parameters.check_classifier(self.classifier, ("auto", *RULE_NAMES))
            random = parameters.generator(self.random_state)
            X, y, groups, weights = weighted_rows(
                X, y, groups, sample_weight, is_gram=not _sees_features(self)
            )
            source = self._training_rows(X, y, groups)
            with Workers(self._threads(callable(self.kernel))) as workers:
                rows = replace(LabelledRows.count(source, self._names, workers), weights=weights)
            classes = rows.classes
            validation.warn_if_mostly_distinct(len(classes), source.shape[0])
            settings = self._settings(X, classes)
            if validation.is_word(self.classifier, "auto") and settings.n_neighbors is None:
                rows, settings = with_rare_class_raised(rows, settings)
            is_table = settings.structure == "table" or not (
                settings.structure or settings.sample_shape
            )
            job = Job(rows, settings, policy.LIMITS, workers.count, is_table)
            job, solver = select_solver(job, self._solvers)
            with self._workers(job.n_threads) as workers:
                fit = fit_model(job, solver, random, workers)
            if isinstance(X, Table):  # its rows do not stay on the cluster, so nothing may be lazy
                labels, held_out = np.asarray(fit.subclass_labels), np.asarray(fit.held_out)
                fit = replace(fit, subclass_labels=labels, held_out=held_out)
            self.solver_, self._row_weights = solver.name, weights
            self._store(fit, classes, settings)
            warn_if_fewer_axes(settings.n_components, self._n_features_out)
            warn_if_capped(settings.n_subclasses, self.n_subclasses_, classes)
        return self

    @available_if(_sees_features)
    def novelty_score(self, X: ArrayLike) -> Any:
        """Higher for stranger rows. Above `novelty_threshold_`, suspect an unknown class."""
        return self._ask(Predictor.novelty_score, X)

    @available_if(lambda estimator: offers(estimator.classifier, "predict_proba"))
    def predict_set(self, X: ArrayLike, level: float = 0.9) -> Any:
        """Rows × classes: True for the classes that cannot be ruled out.

        About `level` of each class's rows have their own class in their set.
        """
        check_is_fitted(self)
        if self.held_out_embedding_ is None:
            raise ValueError(
                "Prediction sets need held_out_embedding_, which a model fitted on Dask loses "
                "when it is saved. Fit it with ksda fit --scheduler, which keeps it."
            )
        owners = np.repeat(np.arange(len(self.classes_)), self.n_subclasses_)
        points, labels = self.held_out_embedding_, owners[np.asarray(self.subclass_labels_)]
        rule = self._predictor.rule
        floors = probability_floors(rule, np.asarray(points), labels, level, self._row_weights)
        return self._ask(Predictor.plausibility, X) >= floors

    @available_if(_can_explain)
    def explain(self, X: ArrayLike) -> Any:
        """Rows × columns: how far each column moved the row towards its predicted class.

        A row's values add up to the change in that class's log odds from the median training row,
        or for curves from the mean one.
        """
        check_is_fitted(self)
        predictor = self._predictor
        parts = Parts.of(self.structure_, self.sample_shape_, self._first_reading, predictor)
        return self._answer(lambda rows: self._by_column(explain(predictor, parts, rows).T).T, X)

    @property
    def sample_columns_(self) -> Indices:
        """The places in X of the columns that `sample_shape_` describes."""
        check_is_fitted(self)
        places = np.arange(math.prod(self.sample_shape_))
        if self.structure_ == "table":
            return places
        return ColumnEncoder.for_model(self).source_places[self._first_reading + places]

    @property
    def axis_importances_(self) -> Floats:
        """Features × axes: each feature's share of an axis's sensitivity."""
        return _shares(self._sensitivities())

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the whole projection's sensitivity."""
        return _shares(self._sensitivities().sum(axis=1))

    def __getstate__(self) -> dict[str, Any]:
        # Lazy per-row results refer to the training data and its cluster, which cannot come along.
        state = super().__getstate__()
        return {name: None if is_dask(value) else value for name, value in state.items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "tuning_results_" in state and "members_" not in state:  # from format 1
            self.structure_, self.sample_shape_ = "table", (self.n_features_in_,)
            self.members_ = _members_of_format_1(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = not _sees_features(self)
        return tags

    def _settings(self, X: Any, classes: NDArray[Any]) -> Settings:
        given = self.get_params(deep=False)
        if self._has_coordinates:
            given = for_coordinates(given)
        shape = X.shape if isinstance(X, Table) and self.sample_shape is None else None
        readings = self._find_readings(parameters.size_of(shape or self.sample_shape))
        settings = parameters.resolve(given, readings, classes, self._solvers)
        if shape and math.prod(shape) == len(readings) and suits(shape, self.structure):
            return replace(settings, sample_shape=shape)
        return settings

    def _store(self, fit: Fit, classes: NDArray[Any], settings: Settings) -> None:
        subspace, leader = fit.subspace, fit.plan.leader
        rule = self._fit_rule(subspace, classes, settings.priors)
        self._predictor = Predictor(classes, fit.projection, rule, fit.novelty)
        self._n_features_out = len(subspace.variance_ratios)
        self.classes_ = classes
        self.n_landmarks_ = len(fit.projection.expansions[0].centres)
        self.kernel_ = leader.kernel.family
        self.sigma_ = leader.kernel.sigma if leader.kernel.is_radial else None
        self.alpha_ = leader.alpha
        self.feature_scales_ = self._column_scales(leader.representation)
        self.structure_, self._first_reading = fit.structure.name, settings.readings.start
        is_table = self.structure_ == "table"
        self.sample_shape_ = (self.n_features_in_,) if is_table else fit.structure.shape
        self.members_ = member_columns(fit.plan.weights)
        self.n_subclasses_ = subspace.partition.counts
        self.subclass_labels_ = fit.subclass_labels
        self.explained_variance_ratio_ = subspace.variance_ratios
        self.held_out_embedding_ = fit.held_out
        self.novelty_threshold_ = fit.novelty.threshold if fit.novelty else None
        self.tuning_results_ = fit.plan.record.columns(fit.plan.weights)

    def _fit_rule(
        self, subspace: Subspace, classes: NDArray[Any], priors: Floats | None
    ) -> CalibratedClassifier | Rule:
        partition, calibrated = subspace.partition, subspace.calibrated
        if validation.is_word(self.classifier, "auto"):
            return calibrated if priors is None else replace(calibrated, priors=priors)
        if validation.is_word(self.classifier, "nearest_mean"):  # these means are over all rows
            return NearestPrototype(subspace.centres, partition.classes)
        shares = np.bincount(partition.classes, partition.shares)
        emphasis = None if priors is None else priors / shares
        points, labels = subspace.fitted, subspace.labels
        return fit_rule(
            self.classifier,
            points,
            labels,
            subspace.subclasses,
            classes,
            emphasis,
            subspace.weights,
        )

    def _sensitivities(self) -> Floats:
        check_is_fitted(self)
        if self.kernel_ == "precomputed":
            raise AttributeError("Importances need the features, which a precomputed kernel hides.")
        assert isinstance(self._predictor.projection, Projection)
        if isinstance(front := getattr(self, "_front", None), SparseCoordinates):
            return front.sensitivities(gradients(self._predictor.projection))
        return self._by_column(self._predictor.projection.sensitivities)


def _shares(squares: Floats) -> Floats:
    totals = squares.sum(axis=0)
    return np.asarray(squares / np.where(totals > 0, totals, 1.0))


def _members_of_format_1(state: dict[str, Any]) -> dict[str, NDArray[Any]]:
    tried, expansions = state["tuning_results_"], state["_predictor"].projection.expansions
    kept = np.argsort(-np.nan_to_num(tried["weight"]), kind="stable")[: len(expansions)]
    if len(expansions) == 1:  # its ridge may have been given, and so never recorded
        (term,) = expansions
        return member_columns({Member(term.representation, term.kernel, state["alpha_"]): 1.0})
    names = ("kernel", "sigma", "alpha", "weight")
    return {"representation": tried["feature_scaling"][kept]} | {n: tried[n][kept] for n in names}
