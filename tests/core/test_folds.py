"""Folds keep copies and subjects whole, and samples protect rare classes."""

import numpy as np
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays

from ksda.core.rows import Rows, class_quotas, make_folds, row_keys, row_ranks
from ksda.study.folds import make_splits


@given(arrays(float, (12, 3), elements=st.sampled_from([-1e9, -1.5, -0.0, 0.0, 1e-300, 2.0])))
def test_row_ranks_follow_dictionary_order(X):
    distinct = sorted(set(map(tuple, X)))
    assert row_ranks(X).tolist() == [distinct.index(tuple(row)) for row in X]


def test_folds_keep_units_whole_and_classes_spread():
    units = np.repeat(np.arange(12), 3)
    labels = units % 2
    folds = make_folds(labels, units, 3, np.random.default_rng(0))
    assert all(len(set(folds[units == unit])) == 1 for unit in range(12))
    assert np.bincount(folds * 2 + labels).tolist() == [6] * 6


def test_copies_share_a_vote_unless_they_are_their_whole_class():
    units, labels = np.array([0, 0, 1, 2, 2, 3]), np.array([0, 0, 0, 1, 1, 2])
    rows = Rows.arrange(units[:, None] * 1.0, labels, units, np.random.default_rng(0))
    assert rows.votes.tolist() == [0.5, 0.5, 1, 1, 1, 0]


@given(st.integers(0, 999))
def test_outer_folds_by_group_are_stratified_even_for_a_class_inside_mixed_groups(seed):
    random = np.random.default_rng(seed)
    groups = random.permutation(np.repeat(np.arange(40), random.integers(3, 6, 40)))
    labels = np.where(groups < 10, 1, 0)
    labels[np.unique(groups, return_index=True)[1][35:]] = 2
    for train, test in make_splits(labels, groups, 5):
        assert not set(groups[train]) & set(groups[test])
        assert [len(set(groups[test][labels[test] == c])) for c in (1, 2)] == [2, 1]


def test_keys_of_similar_rows_do_not_collide():
    grid = np.indices((3,) * 10).reshape(10, -1).T - 1
    assert len(np.unique(row_keys(grid, 0))) == len(grid)


@given(st.lists(st.integers(1, 10**8), min_size=2, max_size=9), st.integers(18, 5000))
def test_quotas_add_up_and_protect_rare_classes(class_sizes, size):
    class_sizes = np.array(class_sizes)
    quotas = class_quotas(class_sizes, size)
    assert quotas.sum() == min(size, class_sizes.sum())
    assert np.all(quotas <= class_sizes)
    assert np.all(quotas >= np.minimum(class_sizes, size // (4 * len(class_sizes))))
