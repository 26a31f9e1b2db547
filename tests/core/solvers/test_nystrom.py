import numpy as np
import pytest
from hypothesis import given, strategies as st

from ksda._utils.arrays import row_blocks
from ksda._utils.workers import Workers
from ksda.core.kernel import KERNELS, RBF, Exponential, Laplacian
from ksda.core.solvers import nystrom
from ksda.core.solvers.landmarks import KernelBlock
from ksda.core.solvers.nystrom import NystromSolver, TooCoarse, float32_is_safe
from ksda.core.streams import LocalStream
from tests import naive
from tests.samples import blobs


def scores(is_iterative, X, y, m, kernel, alpha, block_rows=64, dtype=np.float64):
    """The fitted and the held-out scores, with the first m rows as landmarks."""
    folds, solver = np.arange(len(X)) % 3, NystromSolver(X[:m], None, is_iterative, dtype, True)
    parts = [(X[rows], y[rows], folds[rows], None) for rows in row_blocks(len(X), block_rows)]
    with Workers(2):
        blocks = LocalStream(parts, lambda part: part, len(X))
        found = solver.solve_blocks(kernel, blocks, 3, alpha)
    return found.fit.scores(found.landmarks(X), folds)


def naive_scores(X, y, m, kernel, alpha):
    K, targets = naive.gram(X, X[:m], kernel.sigma, kernel.name), np.eye(3)[y]
    coefficients, intercept = naive.nystrom(K, K[:m], targets, alpha)
    fitted, held_out = K @ coefficients + intercept, np.empty_like(targets)
    for fold in range(3):
        out = np.arange(len(X)) % 3 == fold
        coefficients, intercept = naive.nystrom(K[~out], K[:m], targets[~out], alpha)
        held_out[out] = K[out] @ coefficients + intercept
        held_out[out] += targets.mean(axis=0) - targets[~out].mean(axis=0)
    return fitted, held_out


@given(
    st.integers(5, 60),
    st.integers(1, 200),
    st.sampled_from(["rbf", "exponential", "laplacian"]),
    st.floats(1e-3, 10),
)
def test_direct_solver_matches_the_formula_for_any_blocks(m, block_rows, name, alpha):
    problem = (*blobs(150), m, KERNELS[name].with_sigma(1.5), alpha)
    np.testing.assert_allclose(
        scores(False, *problem, block_rows), naive_scores(*problem), atol=1e-6
    )


def test_iterative_solver_converges_to_the_formula(monkeypatch):
    monkeypatch.setattr(nystrom, "TOLERANCE", 1e-16)
    problem = (*blobs(500), 150, Exponential(1.5), 0.1)
    np.testing.assert_allclose(scores(True, *problem), naive_scores(*problem), atol=1e-6)


def test_iterative_solver_in_float32_stops_close_to_it():
    problem = (*blobs(3000, n_features=8, gap=0.7), 1200, RBF(2.0), 0.5)
    found = np.array(scores(True, *problem, 700, np.float32))
    assert np.sqrt(np.mean((found - naive_scores(*problem)) ** 2)) < 0.02


@pytest.mark.parametrize("is_iterative", [False, True])
def test_every_row_a_landmark_is_the_exact_solution(is_iterative, monkeypatch):
    monkeypatch.setattr(nystrom, "TOLERANCE", 1e-16)
    X, y = blobs(200)
    K = naive.gram(X, X, 2.0)
    coefficients, intercept = naive.ridge(K, np.eye(3)[y], 0.1)
    fitted, _ = scores(is_iterative, X, y, 200, RBF(2.0), 0.1)
    np.testing.assert_allclose(fitted, K @ coefficients + intercept, atol=1e-7)


def test_float32_is_refused_for_a_smooth_kernel_with_a_small_ridge():
    X, _ = blobs(600, n_features=3)
    verdicts = [
        float32_is_safe(KERNELS[name].with_sigma(3.0), X - X.mean(axis=0), alpha, 5000, 50_000)
        for name, alpha in (("rbf", 1e-6), ("rbf", 1.0), ("laplacian", 1e-6), ("linear", 1.0))
    ]
    assert verdicts == [False, True, True, False]


def test_float32_is_refused_where_landmarks_would_crowd():
    X = np.random.default_rng(0).random((800, 2))
    assert float32_is_safe(Laplacian(2.0), X - 0.5, 1e-6, 800, 50_000)
    assert not float32_is_safe(Laplacian(2.0), X - 0.5, 1e-6, 5000, 50_000)


@pytest.mark.parametrize("damage", [0.6, 0.9])
def test_float32_steps_that_claim_a_false_error_are_caught(damage, monkeypatch):
    honest = KernelBlock.normal_product
    monkeypatch.setattr(KernelBlock, "normal_product", lambda *a, **k: damage * honest(*a, **k))
    problem = (*blobs(600, n_features=8, gap=0.9), 200, RBF(2.0), 0.5)
    with pytest.raises(TooCoarse):
        scores(True, *problem, 700, np.float32)
