import numpy as np
import pytest
from hypothesis import given, strategies as st

from ksda.core.kernels import operations
from ksda.core.kernels.base import Kernel
from tests import naive

NAMES = ["rbf", "exponential", "laplacian", "linear"]


@pytest.mark.parametrize("name", [*NAMES, "hamming"])
def test_tiled_gram_matches_the_formula(name, workers, monkeypatch):
    X = np.random.default_rng(0).normal(size=(600, 5))
    X[7], X[:, 4] = X[500], X[:, 4].round()
    kernel, expected = Kernel(name, 1.7), naive.gram(X, X, 1.7, name)
    monkeypatch.setattr(operations, "TILE", 70)
    monkeypatch.setattr(operations, "_ROWS_AT_ONCE", 250)
    pairwise, weights = operations.pairwise_square(kernel, X, X, workers), X[:, :2]
    for source, is_pairwise in ((pairwise, True), (X, False)):
        gram = operations.lower_gram(kernel, source, np.float64, workers, is_pairwise=is_pairwise)
        np.testing.assert_allclose(gram, np.tril(expected), atol=1e-10)
    np.testing.assert_allclose(
        operations.gram(kernel, X, X, X[:, 0]), expected - X[:, 0], atol=1e-10
    )
    np.testing.assert_allclose(operations.multiply(kernel, X, X, weights), expected @ weights)


def test_tiled_nearest_distances_match_the_formula(monkeypatch):
    monkeypatch.setattr(operations, "TILE", 7)
    random = np.random.default_rng(0)
    points, centres, units = random.random((9, 3)), random.random((30, 3)), 1 + random.random(30)
    expected = (naive.cdist(points, centres) / units).min(axis=1)
    np.testing.assert_allclose(operations.nearest_distances(points, centres, units), expected)


@pytest.mark.parametrize("family", [*NAMES, lambda A, B: (A @ B.T + 1) ** 2])
def test_gradient_matches_finite_differences(family):
    random = np.random.default_rng(0)
    centres, coefficients, points = (random.normal(size=s) for s in ((20, 3), (20, 2), (4, 3)))
    kernel, steps = Kernel(family, 1.3), 1e-5 * np.eye(3)
    change = np.array([kernel(x + steps, centres) - kernel(x - steps, centres) for x in points])
    np.testing.assert_allclose(
        kernel.gradients(points, centres, coefficients), change @ coefficients / 2e-5, rtol=1e-3
    )


@given(st.sampled_from(NAMES[:3]), st.integers(1, 70), st.integers(1, 11), st.floats(0.01, 100))
def test_compiled_kernel_values_are_right_to_a_few_roundings(name, n_rows, width, sigma):
    X, kernel = np.random.default_rng(n_rows).normal(size=(n_rows, width)), Kernel(name, sigma)
    distances, expected = kernel.lower_pairwise(X), np.empty((n_rows, n_rows))
    np.testing.assert_allclose(
        np.tril(kernel.values(distances, expected)),
        np.tril(naive.gram(X, X, sigma, name)),
        atol=1e-8,
    )
    for dtype in (np.float32, np.float64):
        kernel.lower_values(distances, values := np.empty(expected.shape, dtype))
        np.testing.assert_allclose(values, np.tril(expected), rtol=0, atol=5 * np.finfo(dtype).eps)
