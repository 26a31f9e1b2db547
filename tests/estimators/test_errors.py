import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge
from sklearn.svm import SVC

from ksda import KDA, KSDA
from tests.samples import blobs

X, y = blobs(30)
BAD_VALUES = {
    "n_components": [0, 1.5, "all"],
    "criterion": ["homo", None],
    "kernel": ["poly", 3, lambda A, B: A, lambda A, B: np.nan * A @ B.T],
    "sigma": [0, -1, np.nan, np.inf, "wide", True, None, [1, 2]],
    "alpha": [0, "0.1"],
    "n_subclasses": [0, 2.5, [1, 2], "many", None, [[1, 1, 1]]],
    "feature_scaling": ["minmax", True],
    "classifier": ["svm", Ridge(), SVC, None],
    "priors": ["equal", [0.5, 0.5], [1, 0, 0], [1, np.nan, 1], {0: 1}],
    "solver": ["falkon", None],
    "n_landmarks": [0, 0.5, "all"],
    "max_memory": [0, -5, "lots", "4 parsecs", None, True],
    "n_jobs": [0, "two"],
    "random_state": [-1, "seed"],
    "verbose": ["yes"],
}


@pytest.mark.parametrize(
    ("name", "value"), [(name, value) for name, values in BAD_VALUES.items() for value in values]
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        KSDA(**{name: value}).fit(X, y)


def holding(value):
    changed = X.copy()
    changed[4, 2] = value
    return changed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            (pd.DataFrame(holding(-np.inf), columns=list("abcd")), y),
            "infinity at row 4, column 'c'",
        ),
        ((holding(1e300), y), "huge value"),
        ((X * 1e-200, y), "too extreme"),
        ((csr_array(holding(np.inf)), y), "infinity at row 4, column 2"),
        ((pd.DataFrame({"m": ["1.x", *X[1:, 0]]}), y), "row 0, column 'm': '1.x'"),
        ((X[:, 0], y), "Reshape"),
        ((np.ones_like(X), y), "All rows of X are equal"),
        ((X, X[:, 0]), "continuous"),
        ((X, ["a"] * 30), "only one class, 'a'"),
        ((X, y[1:]), "inconsistent numbers"),
        ((X, [None, *y[1:]]), "missing value.*row 0"),
        ((X, ["a", np.nan] * 15), "missing value.*row 1"),
        ((X, pd.array(["a", "b", None] * 10)), "missing value.*row 2"),
        ((X, np.array(["a", 1] * 15, dtype=object)), "int and str"),
        ((X, y, y[1:]), "groups has 29"),
        ((X, y, [np.nan] * 30), "groups has a missing"),
        ((X, y, y), "single group"),
    ],
)
def test_bad_arrays_are_explained(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        KSDA().fit(*arguments)


@pytest.mark.parametrize(
    ("matrix", "parameters", "message"),
    [
        (X, {}, "square"),
        (1 - np.eye(30), {}, "looks like distances"),
        (np.tri(30), {}, "symmetric"),
        (-X @ X.T, {"alpha": 0.01}, "positive semi-definite"),
        (X @ X.T, {"solver": "nystrom"}, "needs the features"),
        (X @ X.T, {"feature_scaling": "standard"}, "needs the features"),
    ],
)
def test_bad_gram_matrices_are_explained(matrix, parameters, message):
    with pytest.raises(ValueError, match=message):
        KDA(kernel="precomputed", **parameters).fit(matrix, y)


def test_prediction_counts_rows_across_blocks():
    with pytest.raises(ValueError, match="infinity at row 904"):
        KDA().fit(X, y).predict(np.vstack([np.tile(X, (30, 1)), holding(np.inf)]))


def test_a_failed_refit_keeps_the_earlier_model():
    model = KDA().fit(X, y)
    expected = model.predict_proba(X)
    with pytest.raises(ValueError, match="one class"):
        model.fit(X[:, :2], np.zeros(30))
    np.testing.assert_array_equal(model.predict_proba(X), expected)
