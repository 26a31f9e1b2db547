"""Each representation against a slow version of its formula."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage, signal

from ksda.core.representations.curves import Convolutions, Derivative, IntervalQuantiles
from ksda.core.representations.images import GradientDirections
from ksda.core.representations.learned import ForestLeaves
from ksda.core.representations.scalings import ColumnRanks, RowRanks
from ksda.core.representations.shapelets import Shapelets
from tests.samples import blobs

TIED = arrays(float, (24, 4), elements=st.integers(-3, 3))


def examples(X, shape=(), labels=None):
    """The first arguments of any `fit`."""
    labels = np.arange(len(X)) % 2 if labels is None else labels
    return X, labels, shape, 0


def walks(*shape):
    return np.random.default_rng(0).normal(size=shape).cumsum(axis=-1).reshape(shape[0], -1)


def mean_ranks(values):
    return np.array([np.mean(values < value) + np.mean(values == value) / 2 for value in values])


@given(TIED)
def test_ranks_count_smaller_values_and_half_of_the_ties(X):
    X[0], X[1] = -4, 4
    np.testing.assert_allclose(RowRanks.fit(*examples(X))(X) - 1 / 8, list(map(mean_ranks, X)))


@given(TIED, TIED, st.sampled_from("CF"))
def test_column_ranks_of_new_rows_count_the_knots_below(knots, X, order):
    X = np.array(1.5 * X, np.float32, order=order)
    expected = [((knots < row) + 0.5 * (knots == row)).mean(axis=0) for row in X]
    np.testing.assert_array_equal(ColumnRanks(knots)(X), expected)


@pytest.mark.parametrize(("order", "window"), [(0, 3), (1, 5), (1, 11), (2, 9)])
def test_derivatives_are_savitzky_and_golays_of_the_snv(order, window):
    X = walks(5, 2, 40)
    curves = X.reshape(5, 2, 40)
    expected = (curves - curves.mean(axis=2, keepdims=True)) / curves.std(axis=2, keepdims=True)
    if order:
        inside = signal.savgol_filter(expected, window, 2, order)[..., window // 2 : -(window // 2)]
        expected = np.pad(inside, [(0, 0), (0, 0), (window // 2,) * 2], mode="edge")
    found = Derivative.fit(*examples(X, (2, 40)), order, window)(X)
    np.testing.assert_allclose(found, expected.reshape(5, -1), atol=1e-10)


@settings(max_examples=8)
@given(st.integers(8, 70), st.integers(1, 3))
def test_convolutions_are_shares_of_outputs_above_thresholds(length, n_channels):
    X = walks(3, n_channels, length)
    features = Convolutions.fit(*examples(X, (n_channels, length)), n_sets=3)
    expected = []
    for number, (dilation, mix) in enumerate(zip(features.dilations, features.mixes, strict=True)):
        for kind, peaks in enumerate(combinations(range(9), 3)):
            taps = np.zeros(8 * dilation + 1)
            taps[::dilation] = [2 if tap in peaks else -1 for tap in range(9)]
            outputs = ndimage.correlate1d(mix @ features.curves(X), taps, mode="constant")
            if (kind + number) % 2 and length > 8 * dilation:
                outputs = outputs[:, 4 * dilation : -4 * dilation]
            expected.append(np.mean(outputs > features.thresholds[number, kind], axis=1))
    # Single precision may put the odd output on the other side of its threshold.
    assert np.mean(np.abs(features(X) - np.transpose(expected)) > 1e-9) < 0.002
    assert 0.35 < features(X).mean() < 0.65


@settings(max_examples=8)
@given(st.integers(10, 120), st.integers(1, 3), st.integers(0, 1))
@pytest.mark.parametrize("n_rows", [1, 3, 17, 40])  # few rows have several windows taken at once
def test_shapelets_give_their_least_distance_and_near_windows(n_rows, length, n_channels, order):
    X = walks(n_rows, n_channels, length)
    features, expected = Shapelets.fit(*examples(X, (n_channels, length)), 5, order), []
    for number, dilation in enumerate(features.dilations):
        curves = features.mixes[number] @ np.diff(features.curves(X), order)
        spans = np.lib.stride_tricks.sliding_window_view(curves, 8 * dilation + 1, axis=1)
        windows = spans[:, :: 1 + dilation // 8, ::dilation]
        if number != 3:
            windows = windows - windows.mean(axis=2, keepdims=True)
        if number % 2 == 0:
            windows = windows / np.sqrt((windows**2).sum(axis=2, keepdims=True) + 1e-6)
        for shape, radius in zip(features.shapes[number], features.radii[number], strict=True):
            distances = ((windows - shape) ** 2).sum(axis=2)
            expected += [distances.min(axis=1), (distances < radius).sum(axis=1)]
    np.testing.assert_allclose(features(X) ** 2, np.transpose(expected), rtol=1e-4, atol=1e-4)
    assert (features(X)[:, :32:2].min(axis=0) < 1e-3).all()  # each was cut from one of these rows


@pytest.mark.parametrize("field", ["dilations", "treatments", "mixes", "shapes", "radii"])
def test_shapelets_from_a_damaged_file_are_refused(field):
    features = Shapelets.fit(*examples(X := walks(3, 30), (30,)), 5)
    with pytest.raises(ValueError, match=r"fit|reshape"):
        replace(features, **{field: getattr(features, field)[1:]})(X)


def test_interval_quantiles_of_many_long_rows_are_those_of_each_alone():
    X = walks(40, 2, 900)
    features = IntervalQuantiles.fit(*examples(X, (2, 900)), depth=6)
    np.testing.assert_array_equal(features(X), [features(row[None])[0] for row in X])


@given(st.integers(8, 90))
def test_interval_quantiles_match_their_definition(length):
    X = walks(2, length)
    features = IntervalQuantiles.fit(*examples(X, (length,)), depth=2)
    curve, expected = features.curves(X)[0, 0], []
    slope = np.convolve(np.pad(np.diff(curve), 2, mode="edge"), np.ones(5) / 5, "valid")
    for series in (curve, slope, np.diff(curve, 2), np.abs(np.fft.rfft(curve))):
        for start, stop in ((0, 4), (0, 2), (2, 4), (1, 3)):
            part = series[start * len(series) // 4 : stop * len(series) // 4]
            count = min(-(-len(part) // 4), 16)
            shares = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
            quantiles = np.quantile(part, np.minimum(shares + 1e-12, 1), method="lower")
            expected += list(quantiles - part.mean() * (np.arange(count) % 2))
    np.testing.assert_allclose(features(X)[0], expected, atol=1e-9)


@settings(max_examples=10)
@given(arrays(float, (7, 9, 2), elements=st.integers(0, 3), fill=st.nothing()))
def test_gradient_directions_match_their_definition(image):
    turns = np.array([[np.cos(k * np.pi / 4), np.sin(k * np.pi / 4)] for k in range(9)])
    parts = np.zeros((2, 8, 7, 9))
    for colour, i, j in np.ndindex(2, 7, 9):
        y, x = (ndimage.sobel(image[..., colour], axis, mode="nearest")[i, j] for axis in (0, 1))
        k = int(np.arctan2(y, x) % (2 * np.pi) // (np.pi / 4))
        parts[colour, [k, (k + 1) % 8], i, j] = np.linalg.solve(turns[k : k + 2].T, [x, y])
    expected = []
    for row, column in np.ndindex(3, 3):
        down, across = (np.indices((7, 9)).T + 0.5).T / [[[7 / 3]], [[9 / 3]]]
        squares = (down - row - 0.5) ** 2 + (across - column - 0.5) ** 2
        weights = np.exp(-squares / (2 * (2**0.5 / np.pi) ** 2))
        expected.append((parts * weights).sum(axis=(2, 3)) / weights.sum())
    found = GradientDirections(7, 9, grid=3)(image.reshape(1, -1))
    np.testing.assert_allclose(found[0] ** 4, np.moveaxis(expected, 0, 2).ravel(), atol=1e-9)


def test_a_forest_sends_rows_down_its_trees_to_nearly_pure_leaves():
    X, _ = blobs(200, n_features=6)
    y = (X[:, 4] > np.median(X[:, 4])).astype(np.intp)
    forest = ForestLeaves.fit(*examples(X, (), y), n_trees=10, most_tries=8)

    def leaf(row, node):
        if forest.columns[node] < 0:
            return node
        return leaf(row, forest.lower[node] + (row[forest.columns[node]] > forest.thresholds[node]))

    leaves = forest(X)
    np.testing.assert_array_equal(leaves, [[leaf(row, root) for root in forest.roots] for row in X])
    shares = [y[tree == own].mean() for tree in leaves.T for own in tree]
    assert np.mean(np.abs(shares - np.tile(y, 10))) < 0.05
    assert np.bincount(forest.columns[forest.roots]).argmax() == 4


def test_trees_that_would_walk_out_of_their_arrays_are_refused():
    forest = ForestLeaves.fit(*examples(*blobs()[:1]), 2, 4)
    far_leaves = {"columns": np.where(forest.columns < 0, -(10**6), forest.columns)}
    for broken in ({"lower": 0 * forest.lower}, {"roots": forest.roots + 10**6}, far_leaves):
        with pytest.raises(ValueError, match="broken"):
            replace(forest, **broken)
    with pytest.raises(ValueError, match="more columns"):
        forest(np.zeros((1, 1)))
