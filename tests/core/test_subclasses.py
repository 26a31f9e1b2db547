import numpy as np
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays

from ksda.core.distances import squared_euclidean
from ksda.core.kernel import RBF
from ksda.core.subclasses import Ordering, Targets, order_class
from tests import naive
from tests.samples import blobs


@given(arrays(int, st.tuples(st.integers(1, 25), st.just(3)), elements=st.integers(-3, 3)))
def test_order_matches_the_definition_ties_included(X):
    tenths = X / 10  # inexact, so that equal distances come out unequal
    assert order_class(squared_euclidean(tenths, tenths)).tolist() == naive.order(X)


@given(st.lists(st.integers(1, 40), min_size=2, max_size=4), st.integers(1, 7))
def test_cuts_match_the_definition(class_sizes, h):
    y = np.repeat(np.arange(len(class_sizes)), class_sizes)
    X = np.random.default_rng(h).normal(size=(len(y), 2))
    shuffled = np.random.default_rng(0).permutation(len(y))
    for ordering, rows in (
        (Ordering.of(RBF(), squared_euclidean(X, X), y), slice(None)),
        (Ordering.of_points(X[shuffled], y[shuffled]), shuffled),
    ):
        labels = ordering.labels(ordering.cut(h))
        for number, (_, wanted) in enumerate(naive.subclasses(X[rows], y[rows], h)):
            assert set(np.flatnonzero(labels == number)) == set(wanted)


def test_a_class_has_no_more_subclasses_than_distinct_rows():
    X, y = np.r_[np.arange(12) % 2, np.arange(12)][:, None] / 10, np.repeat([0, 1], 12)
    for ordering in (Ordering.of(RBF(), squared_euclidean(X, X), y), Ordering.of_points(X, y)):
        assert ordering.cut(5).counts.tolist() == [2, 5]


def test_the_segments_add_up_to_the_subclasses_of_every_partition():
    ordering = Ordering.of_points(*blobs(77))
    targets = Targets.of(ordering, ordering.candidates())
    for division, partition in zip(targets.divisions, ordering.candidates(), strict=True):
        np.testing.assert_array_equal(division[targets.segments], ordering.labels(partition))
