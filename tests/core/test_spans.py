"""The distance from a span of rows, against its definition."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.spatial.distance import cdist

from ksda import KDA, KSDA
from ksda.core import spans
from tests.samples import blobs


def by_the_formula(points, new):
    """k(z,z) − k'Gk + (1 − k'G1)² / 1'G1. The constant makes the kernel positive definite."""

    def kernel(a, b):
        return 50 - np.sqrt(1 + cdist(a, b, "sqeuclidean"))

    G = np.linalg.inv(kernel(points, points) + spans._RIDGE * np.eye(len(points)))
    k = kernel(new, points)
    return 49 - np.sum(k @ G * k, axis=1) + (1 - k @ G.sum(axis=1)) ** 2 / G.sum()


@given(st.integers(0, 999), st.integers(1, 12), st.integers(1, 20))
def test_distances_follow_the_formula(seed, n_rows, n_features):
    points, new = np.random.default_rng(seed).normal(size=(2, n_rows, n_features))
    weights, squares = spans.Span(points).mixtures(new)
    np.testing.assert_allclose(squares, by_the_formula(points, new), atol=1e-8)
    np.testing.assert_allclose(weights.sum(axis=1), 1)


@given(st.integers(0, 999))
def test_held_out_distances_equal_refits_without_the_unit(seed):
    random = np.random.default_rng(seed)
    points, units = random.normal(size=(14, 3)), np.r_[0, 1, random.integers(7, size=12)]
    new, new_units = np.vstack([points, random.normal(size=(9, 3))]), np.r_[units, range(9)]
    expected = [
        by_the_formula(points[units != unit], row[None])[0]
        for row, unit in zip(new, new_units, strict=True)
    ]
    found = spans.Span(points).held_out(new, new_units, units)
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_the_distance_keeps_growing_far_away():
    model = KDA(feature_scaling="none", effort="quick").fit(*blobs())
    assert (np.diff(model.novelty_score(np.outer(np.logspace(2, 9, 8), [1, -1, 1, -1]))) > 0).all()
    assert np.isfinite(model.novelty_score(np.full((1, 4), 1e40)))


@pytest.mark.parametrize("level", [0.8, 0.95, 0.99])
def test_level_sets_the_share_of_rows_that_are_flagged_and_needs_no_refit(level):
    X, y = blobs(900)
    model, new = KSDA(effort="quick", level=level).fit(X, y), blobs(5000, seed=1)[0]
    flagged = np.mean(model.novelty_score(new) > model.novelty_threshold_)
    assert flagged == pytest.approx(1 - level, rel=0.3, abs=0.005)
    changed = KSDA(effort="quick").fit(X, y).set_params(level=level)
    assert changed.novelty_threshold_ == model.novelty_threshold_
