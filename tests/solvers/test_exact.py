import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ksda.arrays import indicators
from ksda.compute.workers import Workers
from ksda.holdout import Holdout
from ksda.kernels.functions import Kernel
from ksda.solvers.exact import held_out_scores, solve_exactly
from tests import naive
from tests.samples import blobs


def solve(X, y, units, alpha, dtype=np.float64, sigma=2.0):
    kernel, holdout = Kernel("rbf", sigma), Holdout.of(units, y, are_copies=False)
    with Workers() as workers:
        pairwise = kernel.pairwise(X, X)
        return solve_exactly(pairwise, kernel, alpha, indicators(y, 3), holdout, workers, dtype)


@given(st.integers(8, 80), st.sampled_from([None, 3, 20]), st.floats(1e-4, 100))
def test_held_out_predictions_equal_real_refits(n_rows, n_units, alpha):
    X, y = blobs(n_rows, seed=n_rows)
    units = np.arange(n_rows) % (n_units or n_rows)
    fit, K, targets = solve(X, y, units, alpha), naive.gram(X, X, 2.0), indicators(y, 3)
    coefficients, intercept = naive.ridge(K, targets, alpha)
    np.testing.assert_allclose(fit.coefficients, coefficients, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(fit.fitted, K @ coefficients + intercept, atol=1e-7)
    np.testing.assert_allclose(fit.refits, naive.refits(K, targets, alpha, units), atol=1e-7)


@pytest.mark.parametrize("sigma", [1.0, 20.0])
def test_float32_ranks_candidates_closely_enough_at_its_smallest_ridge(sigma):
    X, y = blobs(600, gap=0.7)
    single, double = (
        ((solve(X, y, np.arange(600), 3e-4, dtype, sigma).refits - indicators(y, 3)) ** 2).mean()
        for dtype in (np.float32, np.float64)
    )
    assert single == pytest.approx(double, rel=3e-3)


@pytest.mark.parametrize("n_units", [30, 7])
def test_a_model_that_learned_nothing_does_not_give_the_label_away(n_units):
    X, y = blobs(30)
    units = np.arange(30) % n_units
    refits = solve(X, y, units, alpha=1e9).refits
    scores = held_out_scores(refits, indicators(y, 3), Holdout.of(units, y, are_copies=False))
    assert np.ptp(refits) > 0.03
    np.testing.assert_allclose(scores, 1 / 3, atol=1e-7)
