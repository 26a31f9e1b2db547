import numpy as np
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays

from ksda.core.kernels.distances import squared_euclidean
from ksda.core.subclasses.ordering import Ordering, order_class
from tests import naive


@given(arrays(int, st.tuples(st.integers(1, 25), st.just(3)), elements=st.integers(-3, 3)))
def test_order_matches_the_definition_ties_included(X):
    tenths = X / 10  # inexact, so that equal distances come out unequal
    assert order_class(squared_euclidean(tenths, tenths)).tolist() == naive.order(X)


@given(st.lists(st.integers(1, 40), min_size=2, max_size=4), st.integers(1, 7))
def test_cuts_match_the_definition(class_sizes, h):
    y = np.repeat(np.arange(len(class_sizes)), class_sizes)
    X = np.random.default_rng(h).normal(size=(len(y), 2))
    stops = np.cumsum(class_sizes)
    slices = [slice(stop - size, stop) for size, stop in zip(class_sizes, stops, strict=True)]
    ordering = Ordering.of(squared_euclidean(X, X), slices)
    labels = ordering.labels(ordering.cut(h))
    for number, (_, rows) in enumerate(naive.subclasses(X, y, h)):
        assert set(np.flatnonzero(labels == number)) == set(rows)
