import numpy as np
import pytest
from hypothesis import given, strategies as st
from sklearn.datasets import make_moons
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from ksda import SmoothNearestNeighbor
from ksda.core.rules import fit_rule, gabriel_pairs
from tests import naive
from tests.samples import blobs


@given(seed=st.integers(0, 999), width=st.integers(1, 12), on_grid=st.booleans())
def test_pruning_loses_no_gabriel_pair(seed, width, on_grid):
    X = np.random.default_rng(seed).normal(size=(40, width))
    X = X.round() if on_grid else X
    assert set(map(tuple, gabriel_pairs(X, 17, 1000).tolist())) == naive.gabriel_pairs(X, 17)


def test_a_limit_keeps_the_shortest_pairs():
    X = np.random.default_rng(0).normal(size=(40, 6))
    ordered = sorted(
        naive.gabriel_pairs(X, 20), key=lambda pair: np.linalg.norm(X[pair[0]] - X[pair[1]])
    )
    assert list(map(tuple, gabriel_pairs(X, 20, 9).tolist())) == ordered[:9]


@pytest.mark.parametrize("width", [2, 9])
def test_the_smooth_rule_matches_the_formula(width):
    X, y = blobs(80, 2, width, gap=0.5)
    X, X_new, y = X[:50][np.argsort(y[:50])], X[50:], np.sort(y[:50])
    pairs = naive.gabriel_pairs(X, np.sum(y == 0))
    A, A_new = (
        np.transpose([np.sign((rows - (X[i] + X[j]) / 2) @ (X[j] - X[i])) for i, j in pairs])
        for rows in (X, X_new)
    )
    weights = np.linalg.solve(A.T @ A + 9 * np.eye(len(pairs)), A.T @ (2 * y - 1) + 9 / len(pairs))
    ours = SmoothNearestNeighbor(smoothing=3).fit(X, y).decision_function(X_new)
    np.testing.assert_allclose(ours, A_new @ weights, atol=1e-9)


def test_smoothing_beats_the_nearest_neighbour_on_noisy_classes():
    train, test = (make_moons(n, noise=0.35, random_state=n) for n in (400, 3000))
    smooth, rough = (
        m.fit(*train).score(*test) for m in (SmoothNearestNeighbor(), KNeighborsClassifier(1))
    )
    assert smooth > rough + 0.02


@pytest.mark.parametrize("n_classes", [2, 5])
def test_the_stored_linear_svm_is_scikit_learns(n_classes):
    X, y = blobs(200, n_classes, gap=0.7)
    ours, theirs = (
        fit_rule("linear_svm", X, y, y, np.unique(y)),
        SVC(kernel="linear", break_ties=True).fit(X, y),
    )
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
