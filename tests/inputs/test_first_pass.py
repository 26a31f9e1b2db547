import numpy as np
from hypothesis import given, strategies as st

from ksda._utils.workers import Workers
from ksda.auto.samples import draw_sample
from ksda.core.rows import class_quotas, row_keys
from ksda.inputs.arguments import as_dataset
from ksda.inputs.training import source_of


def first_pass(X, y, block_rows):
    with Workers(1) as workers:
        source, _ = source_of(as_dataset(X, y), X)
        batches, counts = source.batches(block_rows, workers), source.class_sizes
        return counts, *draw_sample(batches, class_quotas(counts, 30), salt=5)


@given(st.integers(1, 300), st.integers(0, 99))
def test_the_sample_ignores_order_and_chunking_and_counts_copies(block_rows, seed):
    X = np.random.default_rng(0).integers(4, size=(300, 3)).astype(float)
    y = np.array(["a", "bb", "c"])[np.arange(300) % 7 % 3]
    order = np.random.default_rng(seed).permutation(300)
    counts, sample, rows = first_pass(X[order], y[order], block_rows)
    assert counts.tolist() == np.unique(y, return_counts=True)[1].tolist()
    np.testing.assert_array_equal(rows, first_pass(X, y, 300)[2])
    for row, label, copies in zip(rows, sample.labels, sample.copies, strict=True):
        assert copies == np.sum((row == X).all(axis=1) & (y == np.unique(y)[label]))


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
