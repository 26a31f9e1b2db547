"""The covariance that subclasses share, against its formulas."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.linalg import eigh
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

from ksda.core.modes import Modes, find_modes, principal_axes, shared_axes
from ksda.core.representations.scalings import LogShares


def naive_axes(points, labels, weights, modes):
    total, axes = np.cov(points.T, aweights=weights, bias=True), np.eye(points.shape[1])
    for _ in range(modes.n_rounds):
        products, shares = [], []
        for i, point in enumerate(points):
            mates = [j for j in range(len(points)) if labels[j] == labels[i] and j != i]
            mates.sort(key=lambda j: np.linalg.norm((points[j] - point) @ axes))
            for j in mates[: modes.n_neighbours]:
                products.append(np.outer(point - points[j], point - points[j]) / 2)
                shares.append(weights[i] * weights[j])
        shared = np.average(products, axis=0, weights=shares)
        ratios, axes = eigh(total, shared + 0.1 * np.diag(np.diag(shared)) + 0.002 * total)
        axes *= np.maximum(1 - 1 / ratios, 0.02) ** 0.5
    return axes / np.trace(axes.T @ total @ axes) ** 0.5


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(1, 4), st.integers(1, 3))
def test_the_axes_give_the_distances_of_the_formula(seed, n_neighbours, n_rounds):
    random = np.random.default_rng(seed)
    points, weights = random.normal(size=(25, 4)).cumsum(axis=1), random.uniform(0.2, 2, 25)
    labels = np.append(np.arange(22) % 2 * 3, [5, 5, 6])  # some classes are too small, or absent
    found, expected = (
        pdist(points @ axes(points, labels, weights, Modes(4, n_neighbours, n_rounds)))
        for axes in (shared_axes, naive_axes)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_with_whole_classes_a_weight_of_two_is_a_repeated_row():
    points, labels = np.random.default_rng(0).normal(size=(30, 4)), np.arange(30) % 3
    counts = 1 + (np.arange(30) < 10)
    repeated = np.repeat(points, counts, axis=0), np.repeat(labels, counts), np.ones(40)
    found = shared_axes(points, labels, 1.0 * counts, Modes(4))
    np.testing.assert_allclose(
        pdist(points @ found), pdist(points @ shared_axes(*repeated, Modes(4)))
    )


@pytest.mark.parametrize("shape", [(40, 8), (8, 40)])
def test_the_principal_axes_are_scikit_learns(shape):
    points = np.random.default_rng(0).normal(size=shape).cumsum(axis=1)
    found = principal_axes(points, np.ones(len(points)), points[:0], 5)
    np.testing.assert_allclose(np.abs(PCA(5).fit(points).components_ @ found), np.eye(5), atol=1e-8)


def test_components_that_follow_only_their_own_rows_noise_are_left_out():
    random = np.random.default_rng(0)
    points = random.normal(size=(100, 2)) @ random.normal(size=(2, 1000))
    points += random.normal(size=points.shape)
    assert principal_axes(points[:60], np.ones(60), points[60:], 30).shape == (1000, 2)


def test_only_clear_clusters_are_modes():
    random, truth = np.random.default_rng(0), np.repeat([0, 1, 2], [60, 25, 15])
    noise = random.normal(size=(100, 3))
    found = find_modes(noise + 8 * np.eye(3)[truth], 5, 10, 0.15)
    assert len(set(found)) == len(set(zip(found, truth, strict=True))) == 3
    assert not find_modes(noise, 5, 10, 0.15).any()
    assert not find_modes(noise * [20, 1, 1], 5, 10, 0.15).any()
    assert not find_modes(np.zeros((50, 3)), 5, 10, 0.15).any()


def test_log_shares_ignore_a_rows_total_and_turn_ratios_into_differences():
    X = np.random.default_rng(0).lognormal(0, 3, (20, 50))
    shares = LogShares.fit(X, np.zeros(20, int), (50,), 0)
    np.testing.assert_allclose(shares(X * np.arange(1, 21)[:, None]), shares(X))
    large = np.sort(X[0])[-5:]
    np.testing.assert_allclose(
        np.diff(np.sort(shares(X)[0])[-5:]), np.diff(np.log(large)), atol=1e-4
    )
