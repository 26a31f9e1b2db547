"""What the kernel estimators share: scikit-learn's interface over `ksda.model`."""

import warnings
from collections.abc import Callable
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
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from ksda import validation
from ksda.arrays import Floats, row_blocks
from ksda.compute.progress import Progress
from ksda.compute.workers import Workers
from ksda.estimators import parameters
from ksda.model.fitting import Fit, fit_exactly
from ksda.model.predictor import Predictor
from ksda.model.projection import Projection
from ksda.model.rules import fit_rule, offers
from ksda.settings import Settings

_BLOCK_ROWS = 512


def _classifier_has(method: str) -> Callable[[Any], bool]:
    return lambda estimator: offers(estimator.classifier, method)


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
            A square Gram matrix if `kernel="precomputed"`.
        y : array of shape (n_rows,)
            Class labels.
        groups : array of shape (n_rows,), optional
            The subject of each row. Tuning and calibration then hold whole subjects out.
        """
        before = dict(vars(self))
        try:
            self._fit(X, y, groups)
        except BaseException:
            # A failed or interrupted refit leaves the earlier model whole.
            self.__dict__ = before
            raise
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Project rows onto the discriminant axes."""
        return self._answer(Predictor.transform, X)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class of each row."""
        return self._answer(Predictor.predict, X)

    @available_if(_classifier_has("predict_proba"))
    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each class, in the order of `classes_`."""
        return self._answer(Predictor.predict_proba, X)

    @available_if(_classifier_has("decision_function"))
    def decision_function(self, X: ArrayLike) -> Floats:
        """A score for each class: by default its log probability, or for two the log odds."""
        return self._answer(Predictor.decision_function, X)

    @available_if(_sees_features)
    def novelty_score(self, X: ArrayLike) -> Floats:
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = not _sees_features(self)
        return tags

    def _fit(self, X: Any, y: ArrayLike | None, groups: ArrayLike | None) -> None:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        parameters.check_classifier(self.classifier)
        random = parameters.generator(self.random_state)
        X = validate_data(self, X, dtype=np.float64, ensure_all_finite=False)
        validation.check_finite(X, getattr(self, "feature_names_in_", None))
        classes, labels = validation.encode_classes(y)
        check_consistent_length(X, labels)
        settings = parameters.resolve(self.get_params(deep=False), len(classes))
        units = None if groups is None else validation.encode_groups(groups, labels)
        if not _sees_features(self):
            validation.check_gram(X)

        progress = Progress(parameters.check_verbose(self.verbose))
        with progress, Workers(parameters.check_n_jobs(self.n_jobs), progress) as workers:
            fit = fit_exactly(X, labels, units, settings, random, workers)
        self._store(fit, classes, settings)
        self._report_caps(settings)

    def _store(self, fit: Fit, classes: NDArray[Any], settings: Settings) -> None:
        subspace, leader = fit.subspace, fit.plan.leader
        rule = fit_rule(self.classifier, subspace, classes, settings.priors)
        projection = Projection(subspace.projected.expansions)
        self._predictor = Predictor(classes, projection, rule, fit.novelty)
        self._n_features_out = len(subspace.axes.variance_ratios)
        self.classes_ = classes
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

    def _report_caps(self, settings: Settings) -> None:
        if (settings.n_components or 0) > self._n_features_out:
            warnings.warn(
                f"n_components={settings.n_components}, but only {self._n_features_out} "
                "discriminant axes exist (at most one fewer than the subclasses). Keeping those.",
                stacklevel=4,
            )
        if settings.n_subclasses is not None:
            capped = self.n_subclasses_ < settings.n_subclasses
            if capped.any():
                counts = zip(self.classes_[capped], self.n_subclasses_[capped], strict=True)
                warnings.warn(
                    "Some classes have too few distinct rows for n_subclasses, which was capped: "
                    + ", ".join(f"class {name} has {count}" for name, count in counts),
                    stacklevel=4,
                )

    def _answer(self, question: Callable[[Predictor, Floats], Any], X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, ensure_all_finite=False)
        names = getattr(self, "feature_names_in_", None)

        def answer(rows: slice) -> Any:
            validation.check_finite(X[rows], names, rows.start)
            return question(self._predictor, X[rows])

        # A user's kernel or classifier may not be safe to call from two threads.
        parallel = isinstance(self.classifier, str) and not callable(self.kernel_)
        with Workers(parameters.check_n_jobs(self.n_jobs)) as workers:
            blocks = row_blocks(len(X), _BLOCK_ROWS)
            return np.concatenate(workers.map(answer, blocks, parallel=parallel))

    def _sensitivities(self) -> Floats:
        check_is_fitted(self)
        if self.kernel_ == "precomputed":
            raise AttributeError("Importances need the features, which a precomputed kernel hides.")
        return self._predictor.projection.sensitivities


def _shares(squares: Floats) -> Floats:
    totals = squares.sum(axis=0)
    return np.asarray(squares / np.where(totals > 0, totals, 1.0))
