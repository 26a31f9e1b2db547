import numpy as np
import pytest
from hypothesis import given, strategies as st

from ksda.core import distances, kernel as operations
from ksda.core.kernel import KERNELS, kernel_for
from tests import naive

NAMES = ["rbf", "exponential", "laplacian", "linear"]


@pytest.mark.parametrize("name", [*NAMES, "hamming"])
def test_tiled_gram_matches_the_formula(name, workers, monkeypatch):
    X = np.random.default_rng(0).normal(size=(600, 5))
    X[7], X[:, 4] = X[500], X[:, 4].round()
    kernel, expected = KERNELS[name].with_sigma(1.7), naive.gram(X, X, 1.7, name)
    monkeypatch.setattr(operations, "TILE", 70)
    monkeypatch.setattr(operations, "_ROWS_AT_ONCE", 250)
    pairwise, weights = operations.pairwise_square(kernel, X, X, workers), X[:, :2]
    np.testing.assert_allclose(kernel.values(pairwise, pairwise), expected, atol=1e-10)
    for rows in (X, X[:200]):
        gram = operations.lower_gram(kernel, rows, rows, np.float64, workers)
        np.testing.assert_allclose(gram, np.tril(expected[: len(rows), : len(rows)]), atol=1e-10)
    np.testing.assert_allclose(
        operations.gram(kernel, X, X, X[:, 0]), expected - X[:, 0], atol=1e-10
    )
    np.testing.assert_allclose(operations.multiply(kernel, X, X, weights), expected @ weights)


def test_tiled_nearest_distances_match_the_formula(monkeypatch):
    monkeypatch.setattr(distances, "TILE", 7)
    random = np.random.default_rng(0)
    points, centres, units = random.random((9, 3)), random.random((30, 3)), 1 + random.random(30)
    expected = (naive.cdist(points, centres) / units).min(axis=1)
    np.testing.assert_allclose(distances.nearest_distances(points, centres, units), expected)


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda A, B: A.sum(axis=1), "returned shape"), (lambda A, B: np.nan * A @ B.T, "NaN")],
)
def test_a_kernel_function_that_misbehaves_is_refused(function, message):
    with pytest.raises(ValueError, match=message):
        kernel_for(function)(np.eye(3), np.eye(3))


@given(st.sampled_from(NAMES[:3]), st.integers(1, 70), st.integers(1, 11), st.floats(0.01, 100))
def test_compiled_kernel_values_are_right_to_a_few_roundings(name, n_rows, width, sigma):
    X = np.random.default_rng(n_rows).normal(size=(n_rows, width))
    kernel = KERNELS[name].with_sigma(sigma)
    distances, expected = kernel.lower_pairwise(X), np.empty((n_rows, n_rows))
    np.testing.assert_allclose(
        np.tril(kernel.values(distances, expected)),
        np.tril(naive.gram(X, X, sigma, name)),
        atol=1e-8,
    )
    for dtype in (np.float32, np.float64):
        kernel.lower_values(distances, values := np.empty(expected.shape, dtype))
        np.testing.assert_allclose(values, np.tril(expected), rtol=0, atol=5 * np.finfo(dtype).eps)
