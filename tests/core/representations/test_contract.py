"""What `Representation` promises, for every representation."""

from dataclasses import fields
from functools import partial

import numpy as np
import pytest

from ksda.core.modes import Modes, SharedCovariance, principal_axes, shared_axes
from ksda.core.representations.base import Block, OnBlock, OnColumns, Representation
from ksda.core.representations.curves import (
    Convolutions,
    CurveRepresentation,
    Derivative,
    IntervalQuantiles,
)
from ksda.core.representations.images import GradientDirections
from ksda.core.representations.learned import ForestLeaves, SideBySide
from ksda.core.representations.scalings import (
    ColumnRanks,
    ColumnStatistics,
    LogShares,
    RowRanks,
    Scaling,
)
from ksda.core.representations.shapelets import Shapelets

X = np.random.default_rng(0).normal(size=(140, 64)).cumsum(axis=1)
X.flags.writeable = False
LABELS = np.arange(140) % 2
forest = partial(ForestLeaves.fit, n_trees=5, most_tries=8)


def scaled_ranks(X, labels, shape, seed):
    source = RowRanks.fit(X, labels, shape, seed)
    return ColumnStatistics(source(X), source).robust()


def two_forests(X, labels, shape, seed):
    return SideBySide([forest(X, labels, shape, seed + number) for number in range(2)])


def curve_among_columns(X, labels, shape, seed):
    block = Block("curve", 3, (56,))
    source = Derivative.fit(X[:, block.columns], labels, block.shape, seed, order=1, window=5)
    return OnBlock.fit(source, X, block)


def in_shared_units(X, labels, shape, seed):
    source, weights = Scaling("none", X[0], np.ones(64)), np.ones(len(X))
    components = principal_axes(source(X), weights, X[:0], 10)
    axes = shared_axes(source(X) @ components, labels, weights, Modes(3, 3, 2))
    return SharedCovariance(source, components, (source(X) @ components).std(axis=0), axes)


FITS = {
    "log shares": (LogShares.fit, (64,)),
    "shared covariance": (in_shared_units, (64,)),
    "column ranks": (lambda X, *_: ColumnRanks(X[:24]), (64,)),
    "row ranks": (RowRanks.fit, (64,)),
    "forest": (forest, (64,)),
    "SNV": (partial(Derivative.fit, order=0, window=3), (64,)),
    "derivative": (partial(Derivative.fit, order=2, window=25), (2, 32)),
    "convolutions": (partial(Convolutions.fit, n_sets=3), (2, 32)),
    "shapelets": (partial(Shapelets.fit, n_sets=5), (2, 32)),
    "shapelets of short slopes": (partial(Shapelets.fit, n_sets=5, order=1), (8, 8)),
    "quantiles": (partial(IntervalQuantiles.fit, depth=5), (64,)),
    "gradients": (partial(GradientDirections.fit, grid=7), (8, 8)),
    "gradients in colour": (partial(GradientDirections.fit, grid=12), (4, 8, 2)),
    "scaling": (scaled_ranks, (64,)),
    "side by side": (two_forests, (64,)),
    "on a block": (curve_among_columns, (64,)),
    "on some columns": (lambda *_: OnColumns(None, np.array([5, 3, 40])), (64,)),
}
every_fit = pytest.mark.parametrize(("fit", "shape"), FITS.values(), ids=FITS)


def test_no_representation_is_left_out():
    kinds = {*Representation.__subclasses__(), *CurveRepresentation.__subclasses__()}
    ours = {kind for kind in kinds if kind.__module__.startswith("ksda.core")}
    tested = {type(fit(X, LABELS, shape, 0)) for fit, shape in FITS.values()}
    assert ours - tested == {CurveRepresentation}


@every_fit
def test_a_rows_features_depend_only_on_that_row_and_the_stored_fields(fit, shape):
    features = fit(X, LABELS, shape, 0)
    whole = features(X)
    rebuilt = type(features)(*(getattr(features, field.name) for field in fields(features)))
    np.testing.assert_allclose(features.in_blocks(X), whole, atol=1e-9)
    np.testing.assert_allclose(rebuilt(X[-1:]), whole[-1:], atol=1e-9)
    np.testing.assert_array_equal(fit(X, LABELS, shape, 0)(X), whole)
    assert whole.shape == X.shape or not features.is_aligned


@every_fit
def test_flat_wild_and_integer_rows_get_finite_features(fit, shape):
    features, small = fit(X, LABELS, shape, 0), np.abs(X).astype(np.uint8)
    assert np.isfinite(features(np.array([np.zeros(64), 1e99 * X[0]]))).all()
    np.testing.assert_allclose(features(small), features(small.astype(float)), atol=1e-9)


@every_fit
@pytest.mark.parametrize("n_rows", [1, 4])
def test_it_can_be_fitted_on_rows_that_are_all_equal(fit, shape, n_rows):
    """The rows outside one fold can be so, even if the whole table's are not."""
    assert np.isfinite(fit(np.tile(X[0], (n_rows, 1)), LABELS[:n_rows], shape, 0)(X)).all()


@every_fit
def test_an_occlusion_changes_only_the_columns_of_its_window(fit, shape):
    occlusions = list(fit(X, LABELS, shape, 0).occlusions(X[:3], X[3:6]))
    assert occlusions
    for window, changed in occlusions:
        np.testing.assert_array_equal(changed[:, window == 0], X[:3, window == 0])
        assert (changed != X[:3]).any()
