"""What the kernel estimators share: scikit-learn's interface over `ksda.model`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ksda import validation
from ksda.arrays import Floats
from ksda.classifiers.calibrated import CalibratedClassifier
from ksda.classifiers.nearest import NearestPrototype
from ksda.classifiers.rules import RULE_NAMES, Rule, fit_rule
from ksda.compute.progress import Progress
from ksda.compute.workers import Workers
from ksda.estimators import inputs, parameters, shell
from ksda.model.fitting import Fit, fit_exactly
from ksda.model.nonparametric import fit_nonparametric
from ksda.model.predictor import Predictor
from ksda.model.projection import Projection
from ksda.model.sizing import Exact, Job, Neighbourly, fit_to_budget
from ksda.model.streaming import fit_by_blocks
from ksda.model.subspace import Subspace
from ksda.rows.survey import count_classes
from ksda.settings import Settings

_LABEL_BLOCK_ROWS = 2**16


def _sees_features(estimator: Any) -> bool:
    return not validation.is_word(estimator.kernel, "precomputed")


class KernelDiscriminant(
    ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, BaseEstimator
):
    # With metadata routing on, groups reach `fit` without a call to `set_fit_request`.
    __metadata_request__fit: ClassVar = {"groups": True}

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Tune and fit the projection and its classifier.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_features)
            May be memory-mapped or a Dask collection.
            A square Gram matrix if `kernel="precomputed"`.
        y : array of shape (n_rows,)
            Class labels.
        groups : array of shape (n_rows,), optional
            The subject of each row. Tuning and calibration then hold whole subjects out.
        """
        with shell.all_or_nothing(self):
            self._fit(X, y, groups)
        return self

    def transform(self, X: ArrayLike) -> Any:
        """Project rows onto the discriminant axes."""
        return self._answer(Predictor.transform, X)

    def predict(self, X: ArrayLike) -> Any:
        """The class of each row."""
        return self._answer(Predictor.predict, X)

    @available_if(shell.classifier_has("predict_proba"))
    def predict_proba(self, X: ArrayLike) -> Any:
        """The probability of each class, in the order of `classes_`."""
        return self._answer(Predictor.predict_proba, X)

    @available_if(shell.classifier_has("decision_function"))
    def decision_function(self, X: ArrayLike) -> Any:
        """A score for each class: by default its log probability, or for two the log odds."""
        return self._answer(Predictor.decision_function, X)

    @available_if(_sees_features)
    def novelty_score(self, X: ArrayLike) -> Any:
        """Higher for stranger rows. Above `novelty_threshold_`, suspect an unknown class."""
        return self._answer(Predictor.novelty_score, X)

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
        return {name: None if inputs.is_dask(value) else value for name, value in state.items()}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = not _sees_features(self)
        return tags

    def _fit(self, X: Any, y: ArrayLike | None, groups: ArrayLike | None) -> None:
        parameters.check_classifier(self.classifier, ("auto", *RULE_NAMES))
        random = parameters.generator(self.random_state)
        rows = inputs.training_rows(self, X, y, groups)
        names = getattr(self, "feature_names_in_", None)
        with Workers(self._threads(callable(self.kernel))) as workers:
            census = count_classes(rows.blocks(_LABEL_BLOCK_ROWS, workers))
        classes = census[0]
        validation.warn_if_mostly_distinct(len(classes), rows.shape[0])
        settings = parameters.resolve(self.get_params(deep=False), len(classes))
        job, layout = fit_to_budget(
            Job(*rows.shape, len(classes), workers.count, rows.is_remote, settings)
        )
        with self._workers(job.n_threads) as workers:
            if isinstance(layout, Exact):
                fit = fit_exactly(
                    rows.gather(), classes, job.settings, layout.tuning_rows, names, random, workers
                )
            elif isinstance(layout, Neighbourly):
                fit = fit_nonparametric(rows, census, job.settings, layout, names, random, workers)
            else:
                fit = fit_by_blocks(rows, census, job, layout, names, random, workers)
        self.solver_ = "exact" if layout.is_exact(job) else "nystrom"
        self._store(fit, classes, settings)
        shell.warn_if_fewer_axes(settings.n_components, self._n_features_out)
        shell.warn_if_capped(settings.n_subclasses, self.n_subclasses_, classes)

    def _store(self, fit: Fit, classes: NDArray[Any], settings: Settings) -> None:
        subspace, leader = fit.subspace, fit.plan.leader
        rule = self._fit_rule(subspace, classes, settings.priors)
        projection = Projection(subspace.projected.expansions)
        self._predictor = Predictor(classes, projection, rule, fit.novelty)
        self._n_features_out = len(subspace.axes.variance_ratios)
        self.classes_ = classes
        self.n_landmarks_ = fit.n_landmarks
        self.kernel_ = leader.kernel.family
        self.sigma_ = leader.kernel.sigma if leader.kernel.is_radial else None
        self.alpha_ = leader.alpha
        self.feature_scales_ = leader.view.scale.copy()
        self.n_subclasses_ = subspace.partition.counts
        self.subclass_labels_ = fit.subclass_labels
        self.explained_variance_ratio_ = subspace.axes.variance_ratios
        self.held_out_embedding_ = fit.held_out
        self.novelty_threshold_ = fit.novelty.threshold if fit.novelty else None
        self.tuning_results_ = fit.plan.results()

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
        points, labels = subspace.projected.fitted, subspace.labels
        return fit_rule(self.classifier, points, labels, subspace.subclasses, classes, emphasis)

    def _answer(self, question: Callable[[Predictor, Floats], Any], X: Any) -> Any:
        check_is_fitted(self)
        X = inputs.checked_matrix(self, X, reset=False)
        names = getattr(self, "feature_names_in_", None)
        calls_user_code = callable(self.kernel_) or not isinstance(self.classifier, str)
        with self._workers(self._threads(calls_user_code)) as workers:
            return inputs.answer_in_blocks(partial(question, self._predictor), X, names, workers)

    def _threads(self, calls_user_code: bool) -> int | None:
        n_jobs = parameters.check_n_jobs(self.n_jobs)
        # A user's kernel or classifier may not be safe to call from two threads, unless they say.
        return 1 if n_jobs is None and calls_user_code else n_jobs

    @contextmanager
    def _workers(self, n_jobs: int | None) -> Iterator[Workers]:
        progress = Progress(parameters.check_verbose(self.verbose))
        with progress, Workers(n_jobs, progress) as workers:
            yield workers

    def _sensitivities(self) -> Floats:
        check_is_fitted(self)
        if self.kernel_ == "precomputed":
            raise AttributeError("Importances need the features, which a precomputed kernel hides.")
        assert isinstance(self._predictor.projection, Projection)
        return self._predictor.projection.sensitivities


def _shares(squares: Floats) -> Floats:
    totals = squares.sum(axis=0)
    return np.asarray(squares / np.where(totals > 0, totals, 1.0))
