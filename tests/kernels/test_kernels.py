import numpy as np
import pytest

from ksda.kernels import operations
from ksda.kernels.functions import Kernel
from tests import naive

NAMES = ["rbf", "exponential", "laplacian", "linear"]


@pytest.mark.parametrize("name", [*NAMES, "hamming"])
def test_tiled_gram_matches_the_formula(name, workers, monkeypatch):
    X = np.random.default_rng(0).normal(size=(600, 5))
    X[7], X[:, 4] = X[500], X[:, 4].round()
    kernel, expected = Kernel(name, 1.7), naive.gram(X, X, 1.7, name)
    monkeypatch.setattr(operations, "TILE", 70)
    pairwise, weights = operations.pairwise_square(kernel, X, X, workers), X[:, :2]
    for given, is_pairwise in ((pairwise, True), (X, False)):
        gram = operations.lower_gram(kernel, given, np.float64, workers, is_pairwise=is_pairwise)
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
    centres, coefficients, point = (random.normal(size=size) for size in ((20, 3), (20, 2), 3))
    kernel, steps = Kernel(family, 1.3), 1e-5 * np.eye(3)
    change = kernel(point + steps, centres) - kernel(point - steps, centres)
    np.testing.assert_allclose(
        kernel.gradient(point, centres, coefficients), change @ coefficients / 2e-5, rtol=1e-3
    )
