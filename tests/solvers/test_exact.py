import numpy as np
import pytest
from hypothesis import given, strategies as st

from ksda._utils.workers import Workers
from ksda.core.kernels.base import Kernel
from ksda.core.members import Member
from ksda.core.representations.scalings import ColumnStatistics
from tests import naive
from tests.samples import blobs, cache_of


def solve(X, y, units, alpha, dtype=np.float64, sigma=2.0):
    member = Member(ColumnStatistics(X).centred(), Kernel("rbf", sigma), alpha)
    with Workers() as workers:
        cache = cache_of(X, y, workers, units)
        return solve_ridge(cache, member, cache.data.class_indicators, dtype), cache.data


@given(st.integers(8, 80), st.sampled_from([None, 3, 20]), st.floats(1e-7, 100))
def test_held_out_scores_equal_real_refits_with_the_mean_of_all_rows(n_rows, n_units, alpha):
    X, y = blobs(n_rows, seed=n_rows)
    fit, data = solve(X, y, np.arange(n_rows) % (n_units or n_rows), alpha)
    K, targets, units = naive.gram(data.X, data.X, 2.0), data.class_indicators, data.holdout.units
    coefficients, intercept = naive.ridge(K, targets, alpha)
    others_means = np.array([targets[units != unit].mean(axis=0) for unit in units])
    expected = naive.refits(K, targets, alpha, units) - others_means + targets.mean(axis=0)
    np.testing.assert_allclose(fit.coefficients, coefficients, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(fit.fitted, K @ coefficients + intercept, atol=1e-7)
    np.testing.assert_allclose(fit.held_out, expected, atol=1e-7)


@pytest.mark.parametrize("sigma", [1.0, 4.0, 20.0])
@pytest.mark.parametrize(("n_rows", "alpha"), [(600, 3e-4), (600, 3e-3), (120, 1e-4), (120, 1e-3)])
def test_float32_ranks_candidates_closely_enough_at_its_smallest_ridges(n_rows, alpha, sigma):
    fits = [solve(*blobs(n_rows, gap=0.7), None, alpha, t, sigma) for t in (np.float32, np.float64)]
    single, double = (((fit.held_out - data.class_indicators) ** 2).mean() for fit, data in fits)
    assert single != double
    assert single == pytest.approx(double, rel=3e-3)


@pytest.mark.parametrize("n_units", [30, 7])
def test_a_model_that_learned_nothing_does_not_give_the_label_away(n_units):
    fit, _ = solve(*blobs(30), np.arange(30) % n_units, alpha=1e9)
    np.testing.assert_allclose(fit.held_out, 1 / 3, atol=1e-7)
