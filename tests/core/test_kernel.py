"""What `Kernel` promises, for every kernel that has a name and for a caller's function."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from sklearn.gaussian_process.kernels import Matern

from ksda.core.devices import PROCESSOR
from ksda.core.distances import nearest_distances
from ksda.core.kernel import KERNELS, kernel_for, lower_gram, pairwise_square
from tests import naive

X = np.random.default_rng(0).normal(size=(30, 4)).round(1)
X[7] = X[20]
GRAM = np.exp(X @ X.T / 4)
EVERY = KERNELS | {
    "function": kernel_for(lambda A, B: (A @ B.T + 1) ** 2),
    "unhashable object": kernel_for(Matern(2.0)),
}


def cases(is_wanted=lambda kernel: True):
    """Each kernel with some rows that it takes, and the same rows as centres."""
    found = {}
    for name, kernel in EVERY.items():
        rows = (GRAM if name == "precomputed" else X).copy()
        rows.flags.writeable = False
        if is_wanted(kernel):
            found[name] = kernel.with_sigma(1.3), rows, kernel.centres(rows, np.arange(len(rows)))
    return pytest.mark.parametrize(("kernel", "rows", "centres"), found.values(), ids=found)


@cases()
def test_a_gram_matrix_is_symmetric_and_positive_semi_definite(kernel, rows, centres):
    gram = kernel(rows, centres)
    np.testing.assert_allclose(gram, gram.T, atol=1e-12)
    assert np.linalg.eigvalsh(gram).min() > -1e-10 * gram.max()
    np.testing.assert_allclose(kernel(rows[3:4], centres[5:9]), gram[3:4, 5:9], atol=1e-12)
    assert kernel.size(kernel.pairwise(rows, centres)) > 0
    assert kernel_for(kernel.parameter).with_sigma(1.3) in {kernel}


@cases()
def test_every_route_from_pairwise_gives_the_same_values(kernel, rows, centres):
    gram, pairwise = kernel(rows, centres), kernel.widened(5).pairwise(rows, centres)
    kernel.lower_values(pairwise[10:20, :20], strip := np.empty((10, 30)), 10)
    np.testing.assert_allclose(strip, np.tril(gram)[10:20], atol=1e-12)
    np.testing.assert_allclose(kernel.values(pairwise, out=pairwise), gram, atol=1e-12)


@cases()
def test_distances_rank_pairs_as_the_feature_space_does(kernel, rows, centres):
    gram, distances = kernel(rows, centres), kernel.distances(kernel.pairwise(rows, centres))
    in_feature_space = np.add.outer(np.diag(gram), np.diag(gram)) - 2 * gram
    assert np.diff(in_feature_space.ravel()[distances.ravel().argsort()]).min() > -1e-9
    assert distances[7, 20] == pytest.approx(0, abs=1e-12)


@cases()
@pytest.mark.parametrize("may_round", [False, True])
def test_slopes_are_derivatives_in_log_sigma(kernel, rows, centres, may_round):
    values, slopes = terms = np.empty((2, 30, 30))
    kernel.values_and_slopes(kernel.pairwise(rows, centres), terms, may_round=may_round)
    assert np.ptp(values - kernel(rows, centres)) < 1e-6
    wider, narrower = (kernel.widened(np.exp(step))(rows, centres) for step in (1e-5, -1e-5))
    np.testing.assert_allclose(slopes, (wider - narrower) / 2e-5, atol=1e-6)


@cases(lambda kernel: kernel.width)
def test_widths_mean_what_they_say(kernel, rows, centres):
    factor, unit = kernel.with_unit_width()
    np.testing.assert_allclose(unit(factor * rows, factor * rows), kernel(rows, rows), atol=1e-12)
    distance = kernel.pairwise(rows, centres)[0, 1]
    at_distance = kernel.with_sigma(kernel.sigma_at(distance))
    assert at_distance(rows, centres)[0, 1] == pytest.approx(1 / np.e)
    single = rows.astype(np.float32)
    np.testing.assert_allclose(kernel(single, single), kernel(rows, rows), atol=1e-5)
    np.testing.assert_allclose(
        np.tril(kernel.lower_pairwise(rows) - kernel.pairwise(rows, rows)), 0
    )


@cases(lambda kernel: kernel.may_centre)
def test_moving_all_rows_alike_leaves_the_centred_gram_matrix(kernel, rows, centres):
    centring, moved = np.eye(30) - 1 / 30, rows + 3
    change = kernel(moved, moved) - kernel(rows, rows)
    np.testing.assert_allclose(centring @ change @ centring, 0, atol=1e-9)


# A precomputed kernel hides the features, so there is nothing to take a gradient along.
@cases(lambda kernel: kernel.has_gradient and kernel.name != "precomputed")
def test_gradients_match_finite_differences(kernel, rows, centres):
    coefficients, points = np.random.default_rng(1).normal(size=(30, 2)), rows[:4] + 0.03
    steps = 1e-5 * np.eye(rows.shape[1])
    change = np.array([kernel(x + steps, centres) - kernel(x - steps, centres) for x in points])
    found, expected = kernel.gradients(points, centres, coefficients), change @ coefficients / 2e-5
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


NAMES = ["rbf", "exponential", "laplacian", "linear"]


@pytest.mark.parametrize("name", [*NAMES, "hamming"])
def test_tiled_gram_matches_the_formula(name, workers, monkeypatch):
    X = np.random.default_rng(0).normal(size=(600, 5))
    X[7], X[:, 4] = X[500], X[:, 4].round()
    kernel, expected = KERNELS[name].with_sigma(1.7), naive.gram(X, X, 1.7, name)
    monkeypatch.setattr("ksda.core.devices.TILE", 70)
    monkeypatch.setattr("ksda.core.kernel._ROWS_AT_ONCE", 250)
    pairwise, weights = pairwise_square(kernel, X, X), X[:, :2]
    np.testing.assert_allclose(kernel.values(pairwise, pairwise), expected, atol=1e-10)
    for rows in (X, X[:200]):
        lower = lower_gram(kernel, rows, rows, np.float64)
        np.testing.assert_allclose(lower, np.tril(expected[: len(rows), : len(rows)]), atol=1e-10)
    np.testing.assert_allclose(
        PROCESSOR.gram(kernel, X, X, X[:, 0]), expected - X[:, 0], atol=1e-10
    )
    np.testing.assert_allclose(PROCESSOR.multiply(kernel, X, X, weights), expected @ weights)


def test_tiled_nearest_distances_match_the_formula(monkeypatch):
    monkeypatch.setattr("ksda.core.distances.TILE", 7)
    random = np.random.default_rng(0)
    points, centres, units = random.random((9, 3)), random.random((30, 3)), 1 + random.random(30)
    expected = (naive.cdist(points, centres) / units).min(axis=1)
    np.testing.assert_allclose(nearest_distances(points, centres, units), expected)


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
