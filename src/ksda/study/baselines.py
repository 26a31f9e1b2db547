"""Methods whose parameters are cross-validated inside `fit`, by group if there are groups."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, indicators
from ksda.core.rules import fit_rule
from ksda.estimators.classical.projections import HLDA, LPP, NDA
from ksda.study.splits import Split, make_splits

_DIMENSIONS = (1, 2, 3, 5, 8, 13, 21, 34, 55, 100)
_MOST_COMPONENTS = 25
# With more rows than this, one fold of the five is enough to choose among the candidates.
_ROWS_FOR_ALL_FOLDS = 1500


def _inner_folds(labels: Indices, groups: ArrayLike | None) -> list[Split]:
    folds = make_splits(labels, None if groups is None else np.asarray(groups), 5)
    return folds if len(labels) <= _ROWS_FOR_ALL_FOLDS else folds[:1]


def _natural_gamma(X: Floats) -> float:
    return 1 / (float(X.var(axis=0).sum()) or 1.0)


class TunedSVM(ClassifierMixin, BaseEstimator):
    """scikit-learn's SVC, over a five-by-five grid of C and the RBF width."""

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        rows, self.classes_, labels = validation.labelled_rows(X, y)
        gammas = _natural_gamma(rows) * 4.0 ** np.arange(-2, 3)
        grid = {"C": [0.1, 1, 10, 100, 1000], "gamma": gammas}
        search = GridSearchCV(SVC(), grid, cv=_inner_folds(labels, groups))
        self.svm_ = search.fit(rows, labels).best_estimator_
        return self

    def predict(self, X: ArrayLike) -> Any:
        return self.classes_[self.svm_.predict(np.asarray(X, dtype=np.float64))]


class TunedProjection(ClassifierMixin, BaseEstimator):
    """A projection with as many axes as suit the nearest-mean and nearest-neighbour rules."""

    def __init__(self, method: str, classifier: str = "nearest_mean") -> None:
        self.method = method
        self.classifier = classifier

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        rows, self.classes_, labels = validation.labelled_rows(X, y)
        candidates, folds = _candidates(self.method, rows), _inner_folds(labels, groups)
        hits = [np.sum([_hits(model, rows, labels, f) for f in folds], 0) for model in candidates]
        best, dimension = divmod(int(np.argmax(hits)), len(_DIMENSIONS))
        self.projection_ = candidates[best].fit(rows, labels)
        self.n_components_ = _DIMENSIONS[dimension]
        points = np.asarray(self.projection_.transform(rows))[:, : self.n_components_]
        # Scale the first axis to unit spread, since a linear SVM learns nothing from tiny values.
        self.scale_ = 1 / (float(points[:, 0].std()) or 1.0)
        self.rule_ = fit_rule(self.classifier, points * self.scale_, labels, labels, self.classes_)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        points = np.asarray(self.projection_.transform(np.asarray(X, dtype=np.float64)))
        return np.asarray(points[:, : self.n_components_] * self.scale_)

    def predict(self, X: ArrayLike) -> Any:
        return self.classes_[self.rule_.predict(self.transform(X))]


def _candidates(method: str, X: Floats) -> list[Any]:
    if method == "kpca":
        solver = "dense" if len(X) <= _ROWS_FOR_ALL_FOLDS else "randomized"
        return [
            KernelPCA(
                _DIMENSIONS[-1], kernel="rbf", gamma=gamma, eigen_solver=solver, random_state=0
            )
            for gamma in _natural_gamma(X) * np.array([1, 1 / 4, 4])
        ]
    linear = {"pca": PCA, "lda": LinearDiscriminantAnalysis, "nda": NDA, "hlda": HLDA, "lpp": LPP}
    return [linear[method]()]


def _hits(model: Any, X: Floats, labels: Indices, fold: Split) -> Indices:
    """The right answers with each number of axes. One fit serves all, by dropping later axes."""
    train, test = fold
    fitted = clone(model).fit(X[train], labels[train])
    known, new = (np.asarray(fitted.transform(X[rows])) for rows in fold)
    hits = np.zeros(len(_DIMENSIONS), np.intp)
    for place, count in enumerate(_DIMENSIONS):
        for name in ("nearest_mean", "nearest_neighbor"):
            rule = fit_rule(name, known[:, :count], labels[train], labels[train], np.unique(labels))
            hits[place] += np.sum(rule.predict(new[:, :count]) == labels[test])
    return hits


class PLSDA(ClassifierMixin, BaseEstimator):
    """Partial least squares on the class indicators, with the components cross-validated."""

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        rows, self.classes_, labels = validation.labelled_rows(X, y)
        targets, hits = indicators(labels, len(self.classes_)), np.zeros(_MOST_COMPONENTS)
        for train, test in _inner_folds(labels, groups):
            guesses = pls_scores(rows[train], targets[train])(rows[test]).argmax(axis=2)
            hits += (guesses == labels[test]).sum(axis=1)
        self.n_components_, self.hits_ = int(hits.argmax()) + 1, hits.max()
        self._scores = pls_scores(rows, targets)
        return self

    def class_scores(self, X: ArrayLike) -> Floats:
        return np.asarray(self._scores(np.asarray(X, dtype=np.float64))[self.n_components_ - 1])

    def predict(self, X: ArrayLike) -> Any:
        return self.classes_[self.class_scores(X).argmax(axis=1)]


def pls_scores(X: Floats, targets: Floats) -> Callable[[Floats], Floats]:
    """Fit PLS once. The function returned gives components × rows × classes of scores.

    A model with fewer components is the start of one with more, so one fit serves every count.
    """
    # There can be no more components than the rank. The first rows usually show that it is enough.
    rank = np.linalg.matrix_rank(X[: _MOST_COMPONENTS + 1] - X[0])
    count = _MOST_COMPONENTS if rank == _MOST_COMPONENTS else np.linalg.matrix_rank(X - X[0])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # further components may have nothing left to explain
        model = PLSRegression(int(np.clip(count, 1, _MOST_COMPONENTS)), scale=False).fit(X, targets)
    return partial(_nested_scores, model, targets.mean(axis=0))


def _nested_scores(model: Any, means: Floats, X: Floats) -> Floats:
    terms = np.asarray(model.transform(X)).T[:, :, None] * model.y_loadings_.T[:, None, :]
    lasts = np.arange(_MOST_COMPONENTS).clip(max=len(terms) - 1)
    return np.asarray(means + np.cumsum(terms, axis=0)[lasts])
