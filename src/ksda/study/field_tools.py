"""The tool that a reader would have used instead, to be tested on the same folds."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.signal import savgol_filter
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from ksda._utils.arrays import Floats, Indices
from ksda.core.representations.curves import standard_normal_variate
from ksda.inputs.dataset import Dataset
from ksda.study.baselines import PLSDA

_TREES, _MOST_ROWS_A_TREE = 200, 10_000
# PLS-DA needs a component or more for each class, so with many classes it is no fair rival.
_MOST_CLASSES_FOR_PLS, _MOST_ROWS_FOR_PLS, _WIDE = 10, 2500, 100
_FEWEST_UNITS_FOR_PLS = 4  # its inner folds need at least two classes with so many units


def field_tool(data: Dataset, structure: str, class_units: Indices) -> tuple[str, str, Any]:
    """Its name, how it is set up, and the estimator, which takes the data set's features."""
    n_rows, width = data.features.shape
    is_wide = structure == "table" and width >= max(_WIDE, n_rows / 2)
    suits_pls = len(data.classes) <= _MOST_CLASSES_FOR_PLS and n_rows <= _MOST_ROWS_FOR_PLS
    suits_pls &= bool(np.sort(class_units)[-2] >= _FEWEST_UNITS_FOR_PLS)
    is_dense = not sparse.issparse(data.features)
    if (is_wide or structure == "curve") and suits_pls and is_dense and data.weights is None:
        rows = "autoscaled columns" if is_wide else "raw, SNV or differentiated curves"
        setup = f"on {rows}, tuned with up to 25 components by inner cross-validation"
        return "PLS-DA", setup, PreparedPLSDA(is_curve=not is_wide)
    most = _MOST_ROWS_A_TREE if n_rows > 2 * _MOST_ROWS_A_TREE else None
    setup = f"with {_TREES} trees" + (f" of {most:,} rows each" if most else "")
    forest = RandomForestClassifier(_TREES, max_samples=most, random_state=0)
    # The trees treat values within 1e-7 of each other as equal, so tiny units must be scaled up.
    return "Random forest", setup, make_pipeline(StandardScaler(with_mean=is_dense), forest)


def _derivative(order: int) -> Callable[[Floats], Floats]:
    return partial(savgol_filter, window_length=11, polyorder=2, deriv=order, mode="nearest")


class PreparedPLSDA(ClassifierMixin, BaseEstimator):
    """PLS-DA whose preprocessing is also chosen by inner cross-validation.

    Its probabilities are not calibrated. They serve only to rank the rows, for the AUC.
    """

    def __init__(self, is_curve: bool) -> None:
        self.is_curve = is_curve

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        for_curves = (None, standard_normal_variate, _derivative(1), _derivative(2))
        tried = []
        for step in map(FunctionTransformer, for_curves) if self.is_curve else [StandardScaler()]:
            prepare = make_pipeline(SimpleImputer(strategy="mean", keep_empty_features=True), step)
            rows = np.asarray(prepare.fit_transform(X))
            # Rotating the rows does not change what PLS finds. Rotated into their own span, wide
            # rows have far fewer columns, which makes it much faster.
            basis = np.linalg.qr(rows.T)[0]
            tried.append((PLSDA().fit(rows @ basis, y, groups), prepare, basis))
        self.pls_, self.prepare_, self.basis_ = max(tried, key=lambda each: each[0].hits_)
        self.classes_ = self.pls_.classes_
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        rows = np.asarray(self.prepare_.transform(X)) @ self.basis_
        return np.asarray(softmax(self.pls_.class_scores(rows), axis=1))

    def predict(self, X: ArrayLike) -> Any:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
