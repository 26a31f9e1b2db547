import numpy as np
import pytest

from ksda.kernels.functions import Kernel
from ksda.kernels.gradients import gradient_at
from tests import naive

NAMES = ["rbf", "exponential", "laplacian", "linear"]


@pytest.mark.parametrize("name", NAMES)
def test_tiled_gram_matches_the_formula(name, workers):
    X = np.random.default_rng(0).normal(size=(600, 5))
    X[7] = X[500]
    kernel, expected = Kernel(name, 1.7), naive.gram(X, X, 1.7, name)
    gram = kernel.lower_gram(kernel.pairwise_square(X, X, workers), np.float64, workers)
    np.testing.assert_allclose(gram, np.tril(expected), atol=1e-10)
    np.testing.assert_allclose(kernel(X[:3], X), expected[:3], atol=1e-10)


@pytest.mark.parametrize("family", [*NAMES, lambda A, B: (A @ B.T + 1) ** 2])
def test_gradient_matches_finite_differences(family):
    random = np.random.default_rng(0)
    centres, coefficients, point = (random.normal(size=size) for size in ((20, 3), (20, 2), 3))
    kernel, steps = Kernel(family, 1.3), 1e-5 * np.eye(3)
    change = kernel(point + steps, centres) - kernel(point - steps, centres)
    np.testing.assert_allclose(
        gradient_at(kernel, point, centres, coefficients), change @ coefficients / 2e-5, rtol=1e-3
    )
