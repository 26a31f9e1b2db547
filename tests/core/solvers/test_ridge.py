import numpy as np
import pytest
from hypothesis import given, strategies as st

from ksda.core.kernel import RBF
from ksda.core.rows import Folds
from ksda.core.solvers.ridge import ExactSolver, held_out_scores
from tests import naive
from tests.samples import blobs


def solve(X, y, units, alpha, may_round=False, sigma=2.0):
    folds = Folds(units, units % 3, np.ones(len(X)), np.arange(len(X)))
    return ExactSolver(may_round).solve(RBF(sigma), X - X.mean(axis=0), np.eye(3)[y], alpha, folds)


@given(st.integers(8, 80), st.sampled_from([None, 3, 20]), st.floats(1e-7, 100))
def test_held_out_scores_equal_real_refits_with_the_mean_of_all_rows(n_rows, n_units, alpha):
    X, y = blobs(n_rows, seed=n_rows)
    K, targets, units = naive.gram(X, X, 2.0), np.eye(3)[y], np.arange(n_rows) % (n_units or n_rows)
    fit = solve(X, y, units, alpha)
    coefficients, intercept = naive.ridge(K, targets, alpha)
    others_means = np.array([targets[units != unit].mean(axis=0) for unit in units])
    expected = naive.refits(K, targets, alpha, units) - others_means + targets.mean(axis=0)
    np.testing.assert_allclose(fit.expansion.coefficients, coefficients, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(fit.fitted, K @ coefficients + intercept, atol=1e-7)
    np.testing.assert_allclose(fit.held_out, expected, atol=1e-7)


def test_the_shortcut_for_searches_agrees_with_the_solver():
    X, y = blobs(50)
    fit, targets, folds = solve(X, y, np.arange(50), 0.3), np.eye(3)[y], Folds.of_single_rows(50)
    scores = held_out_scores(RBF(2.0), RBF().pairwise(X, X), targets, 0.3, folds)
    np.testing.assert_allclose(scores, fit.held_out, atol=1e-9)


@pytest.mark.parametrize("sigma", [1.0, 4.0, 20.0])
@pytest.mark.parametrize(("n_rows", "alpha"), [(600, 3e-4), (600, 3e-3), (120, 2e-4), (120, 1e-3)])
def test_float32_ranks_candidates_closely_enough_at_its_smallest_ridges(n_rows, alpha, sigma):
    X, y = blobs(n_rows, gap=0.7)
    fits = [solve(X, y, np.arange(n_rows), alpha, may_round, sigma) for may_round in (True, False)]
    single, double = (((fit.held_out - np.eye(3)[y]) ** 2).mean() for fit in fits)
    assert single != double
    assert single == pytest.approx(double, rel=3e-3)


@pytest.mark.parametrize("n_units", [30, 7])
def test_a_model_that_learned_nothing_does_not_give_the_label_away(n_units):
    fit = solve(*blobs(30), np.arange(30) % n_units, alpha=1e9)
    np.testing.assert_allclose(fit.held_out, 1 / 3, atol=1e-7)
