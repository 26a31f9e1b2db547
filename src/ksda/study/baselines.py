"""The methods that ours is set beside.

Their parameters are cross-validated inside `fit`, by group if there are groups.
"""

import warnings
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.signal import savgol_filter
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.utils import all_estimators

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, indicators
from ksda.core.representations.curves import standard_normal_variate
from ksda.core.rules import RULE_NAMES, fit_rule
from ksda.data.prepared import Prepared
from ksda.estimators.classical.classifiers import RDA, GaussianMixtureClassifier
from ksda.estimators.classical.projections import APAC, HLDA, LPP, NDA, SDA
from ksda.estimators.kernel import KDA, KNDA, KSDA
from ksda.study.folds import Split, make_splits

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
        model = KernelPCA(_DIMENSIONS[-1], kernel="rbf", eigen_solver=solver, random_state=0)
        return [clone(model).set_params(gamma=_natural_gamma(X) * each) for each in (1, 1 / 4, 4)]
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
    """Partial least squares on the class indicators, with the components cross-validated.

    If it is told whether the rows are curves, their preprocessing is cross-validated too. Its
    probabilities are not calibrated. They serve only to rank the rows, for the AUC.
    """

    def __init__(self, is_curve: bool | None = None) -> None:
        self.is_curve = is_curve

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        given, (self.classes_, labels) = validation.as_numbers(X), np.unique(y, return_inverse=True)
        targets, tried = indicators(labels, len(self.classes_)), []
        for steps in self._preparations(given):
            prepare = make_pipeline(SimpleImputer(keep_empty_features=True), *steps)
            rows = np.asarray(prepare.fit_transform(given), dtype=np.float64)
            # Rotating the rows does not change what PLS finds. Rotated into their own span, wide
            # rows have far fewer columns, which makes it much faster.
            basis = np.linalg.qr(rows.T)[0]
            rows, hits = rows @ basis, np.zeros(_MOST_COMPONENTS)
            for train, test in _inner_folds(labels, groups):
                guesses = pls_scores(rows[train], targets[train])(rows[test]).argmax(axis=2)
                hits += (guesses == labels[test]).sum(axis=1)
            tried.append((hits, rows, prepare, basis))
        hits, rows, self.prepare_, self.basis_ = max(tried, key=lambda each: each[0].max())
        self.n_components_, self._scores = int(hits.argmax()) + 1, pls_scores(rows, targets)
        return self

    def _preparations(self, X: Floats) -> list[list[Any]]:
        if self.is_curve is None:
            return [[]]
        if self.is_curve:
            changes = (None, standard_normal_variate, _derivative(1), _derivative(2))
            return [[FunctionTransformer(change)] for change in changes]
        if (X < 0).any() or not (X > 0).any():
            return [[StandardScaler()]]
        floor = X[X > 0].min()
        logarithms = FunctionTransformer(lambda rows: np.log1p(rows.clip(0) / floor))
        return [[StandardScaler()], [logarithms, StandardScaler()]]

    def predict_proba(self, X: ArrayLike) -> Floats:
        rows = np.asarray(self.prepare_.transform(validation.as_numbers(X))) @ self.basis_
        return np.asarray(softmax(self._scores(rows)[self.n_components_ - 1], axis=1))

    def predict(self, X: ArrayLike) -> Any:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def _derivative(order: int) -> Callable[[Floats], Floats]:
    return partial(savgol_filter, window_length=11, polyorder=2, deriv=order, mode="nearest")


def pls_scores(X: Floats, targets: Floats) -> Callable[[Floats], Floats]:
    """Fit PLS once. The function returned gives components × rows × classes of scores.

    A model with fewer components is the start of one with more, so one fit serves every count.
    """
    # There can be no more components than the rank. The first rows usually show that it is enough.
    rank = np.linalg.matrix_rank(X[: _MOST_COMPONENTS + 1] - X[0])
    count = _MOST_COMPONENTS if rank == _MOST_COMPONENTS else np.linalg.matrix_rank(X - X[0])
    with warnings.catch_warnings(action="ignore"):  # later components may have nothing to explain
        model = PLSRegression(int(np.clip(count, 1, _MOST_COMPONENTS)), scale=False).fit(X, targets)

    def scores(new: Floats) -> Floats:
        terms = np.asarray(model.transform(new)).T[:, :, None] * model.y_loadings_.T[:, None, :]
        lasts = np.arange(_MOST_COMPONENTS).clip(max=len(terms) - 1)
        return np.asarray(targets.mean(axis=0) + np.cumsum(terms, axis=0)[lasts])

    return scores


# --- The tool that a reader would have used instead ---

_TREES, _MOST_ROWS_A_TREE = 200, 10_000
# PLS-DA needs a component or more for each class, so with many classes it is no fair rival.
_MOST_CLASSES_FOR_PLS, _MOST_ROWS_FOR_PLS, _WIDE = 10, 2500, 100
_ROWS_LOOKED_AT, _MOSTLY_ZEROS = 200, 0.3
_FEWEST_UNITS_FOR_PLS = 4  # its inner folds need at least two classes with so many units


def field_tool(X: Any, structure: str, class_units: Indices, is_weighted: bool) -> tuple[str, Any]:
    """Its name, and an estimator that takes these features."""
    (n_rows, width), is_dense = X.shape, not sparse.issparse(X)
    is_wide = structure == "table" and width >= max(_WIDE, n_rows / 2)
    # Taxa are mostly absent and very skewed, which does not suit PLS-DA. Their field uses forests.
    is_wide = is_wide and is_dense and np.mean(X[:_ROWS_LOOKED_AT] == 0) < _MOSTLY_ZEROS
    suits_pls = len(class_units) <= _MOST_CLASSES_FOR_PLS and n_rows <= _MOST_ROWS_FOR_PLS
    suits_pls &= bool(np.sort(class_units)[-2] >= _FEWEST_UNITS_FOR_PLS)
    if (is_wide or structure == "curve") and suits_pls and is_dense and not is_weighted:
        return "PLS-DA", PLSDA(is_curve=not is_wide)
    most = _MOST_ROWS_A_TREE if n_rows > 2 * _MOST_ROWS_A_TREE else None
    forest = RandomForestClassifier(_TREES, max_samples=most, random_state=0)
    # The trees treat values within 1e-7 of each other as equal, so tiny units must be scaled up.
    return "Random forest", make_pipeline(StandardScaler(with_mean=is_dense), forest)


# --- The methods that the commands know by name ---

DEFAULTS = {"ksda": KSDA, "kda": KDA, "knda": KNDA}
_CRITERIA = {"h": "homoscedastic", "f": "fisher", "b": "bregman", "cv": "cv"}
_SELF_SUFFICIENT = {"default": KSDA} | DEFAULTS  # they fill gaps and choose a scaling themselves
_RIVALS = {"mog": GaussianMixtureClassifier, "ksvm": TunedSVM, "plsda": PLSDA, "rda": RDA}
# These classify by themselves. The other methods only project, and need a rule after them.
DIRECT: dict[str, Any] = _SELF_SUFFICIENT | _RIVALS
KERNEL_METHODS = tuple(f"{family}_{criterion}" for family in DEFAULTS for criterion in _CRITERIA)
PAPER_METHODS = (
    *KERNEL_METHODS,
    *("mog", "ksvm", "kpca", "pca", "lda", "nda", "apac", "hlda", "lpp", "rda", "sda"),
)


def make_method(name: str, classifier: str = "nearest_mean") -> Any:
    """`classifier` is the rule for the methods that only project."""
    if name in DIRECT:
        return DIRECT[name]()
    if name in KERNEL_METHODS:
        family, criterion = name.split("_")
        return DEFAULTS[family](criterion=_CRITERIA[criterion], classifier=classifier)
    if name in ("sda", "apac"):
        return (SDA if name == "sda" else APAC)(classifier=classifier)
    return TunedProjection(name, classifier)


def chosen_names(what: str, asked: Iterable[str], known: Collection[str]) -> list[str]:
    names = list(dict.fromkeys(name.strip().lower() for name in asked if name.strip()))
    for name in names or [""]:
        if name not in known:
            raise ValueError(f"There is no {what} named {name!r}. Choose from {', '.join(known)}.")
    return names


def named_methods(asked: Iterable[str], classifier: str) -> dict[str, Any]:
    """Each is one of our names, "all" for all of those, or a class of scikit-learn's."""
    validation.one_of("--classifier", classifier, RULE_NAMES)
    known, models = [*DEFAULTS, *PAPER_METHODS, "plsda"], {}
    for name in map(str.strip, asked):
        if name.startswith("sklearn."):
            models[name.rpartition(".")[2]] = _scikit_learn_classifier(name)
        else:
            names = known if name == "all" else chosen_names("method", [name], ["default", *known])
            models |= {each: make_method(each, classifier) for each in names}
    return models


def _scikit_learn_classifier(name: str) -> Any:
    """It is looked up in scikit-learn's own list, so a name can import nothing else."""
    try:
        return dict(all_estimators("classifier"))[name.rpartition(".")[2]]()
    except (KeyError, TypeError):
        problem = f"{name} is not a scikit-learn classifier that works without arguments."
        raise ValueError(problem) from None


def with_scaling(
    models: dict[str, Any], datasets: Iterable[Prepared], *, standardize: bool
) -> dict[str, Any]:
    """All but our defaults get steps that fill the gaps, and perhaps standardise."""
    steps = [SimpleImputer(strategy="median", keep_empty_features=True)]
    if standardize:  # centring would make a sparse matrix dense
        is_dense = not any(sparse.issparse(each.features) for each in datasets)
        steps.append(StandardScaler(with_mean=is_dense))
    return {
        name: model if name in _SELF_SUFFICIENT else make_pipeline(*steps, model)
        for name, model in models.items()
    }
