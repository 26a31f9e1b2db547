import numpy as np
import pytest
from hypothesis import given, strategies as st

from ksda._utils.arrays import row_blocks
from ksda._utils.workers import Workers
from ksda.core.kernels.base import Kernel
from ksda.core.members import Member
from ksda.core.representations.scalings import ColumnStatistics
from ksda.core.solvers.nystrom import iterative
from ksda.core.solvers.nystrom.direct import solve_directly
from ksda.core.solvers.nystrom.equations import KernelBlock
from ksda.core.solvers.nystrom.iterative import TooCoarse, solve_iteratively
from ksda.core.solvers.nystrom.landmarks import Landmarks
from ksda.core.solvers.nystrom.preconditioner import float32_is_safe
from tests import naive
from tests.samples import blobs


def scores(solver, X, y, m, kernel, alpha, block_rows=64, dtype=np.float64):
    folds = np.arange(len(X)) % 3
    landmarks = Landmarks.of(X[:m], Member(ColumnStatistics(X).centred(), kernel, alpha), dtype)
    parts = [
        KernelBlock(landmarks(X[rows]), y[rows], folds[rows])
        for rows in row_blocks(len(X), block_rows)
    ]
    with Workers(2) as workers:
        fit, _ = solver(
            LocalBlocks(parts, lambda part: part, len(X), workers), landmarks, alpha, 3, workers
        )
    return fit.scores(landmarks(X), folds)


def naive_scores(X, y, m, kernel, alpha):
    K, targets = naive.gram(X, X[:m], kernel.sigma, kernel.family), np.eye(3)[y]
    coefficients, intercept = naive.nystrom(K, K[:m], targets, alpha)
    fitted, held_out = K @ coefficients + intercept, np.empty_like(targets)
    for fold in range(3):
        out = np.arange(len(X)) % 3 == fold
        coefficients, intercept = naive.nystrom(K[~out], K[:m], targets[~out], alpha)
        held_out[out] = K[out] @ coefficients + intercept
    return fitted, held_out


@given(
    st.integers(5, 60),
    st.integers(1, 200),
    st.sampled_from(["rbf", "exponential", "laplacian"]),
    st.floats(1e-3, 10),
)
def test_direct_solver_matches_the_formula_for_any_blocks(m, block_rows, name, alpha):
    problem = (*blobs(150), m, Kernel(name, 1.5), alpha)
    np.testing.assert_allclose(
        scores(solve_directly, *problem, block_rows), naive_scores(*problem), atol=1e-6
    )


def test_iterative_solver_converges_to_the_formula(monkeypatch):
    monkeypatch.setattr(iterative, "TOLERANCE", 1e-16)
    problem = (*blobs(500), 150, Kernel("exponential", 1.5), 0.1)
    np.testing.assert_allclose(
        scores(solve_iteratively, *problem), naive_scores(*problem), atol=1e-6
    )


def test_iterative_solver_in_float32_stops_close_to_it():
    problem = (*blobs(3000, n_features=8, gap=0.7), 1200, Kernel("rbf", 2.0), 0.5)
    found = np.array(scores(solve_iteratively, *problem, 700, np.float32))
    assert np.sqrt(np.mean((found - naive_scores(*problem)) ** 2)) < 0.02


@pytest.mark.parametrize("solver", [solve_directly, solve_iteratively])
def test_every_row_a_landmark_is_the_exact_solution(solver, monkeypatch):
    monkeypatch.setattr(iterative, "TOLERANCE", 1e-16)
    X, y = blobs(200)
    K = naive.gram(X, X, 2.0)
    coefficients, intercept = naive.ridge(K, np.eye(3)[y], 0.1)
    fitted, _ = scores(solver, X, y, 200, Kernel("rbf", 2.0), 0.1)
    np.testing.assert_allclose(fitted, K @ coefficients + intercept, atol=1e-7)


def test_float32_is_refused_for_a_smooth_kernel_with_a_small_ridge():
    X, _ = blobs(600, n_features=3)
    scaling = ColumnStatistics(X).centred()
    verdicts = [
        float32_is_safe(X, Member(scaling, Kernel(name, 3.0), alpha), 5000, 50_000)
        for name, alpha in (("rbf", 1e-6), ("rbf", 1.0), ("laplacian", 1e-6), ("linear", 1.0))
    ]
    assert verdicts == [False, True, True, False]


def test_float32_is_refused_where_landmarks_would_crowd():
    X = np.random.default_rng(0).random((2000, 2))
    member = Member(ColumnStatistics(X).centred(), Kernel("laplacian", 2.0), 1e-6)
    assert float32_is_safe(X, member, 800, 50_000)
    assert not float32_is_safe(X, member, 5000, 50_000)


@pytest.mark.parametrize("damage", [0.6, 0.9])
def test_float32_steps_that_claim_a_false_error_are_caught(damage, monkeypatch):
    honest = iterative._normal_product
    monkeypatch.setattr(iterative, "_normal_product", lambda *given: damage * honest(*given))
    problem = (*blobs(600, n_features=8, gap=0.9), 200, Kernel("rbf", 2.0), 0.5)
    with pytest.raises(TooCoarse):
        scores(solve_iteratively, *problem, 700, np.float32)
