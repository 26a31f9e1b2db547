"""`normalize`, which takes each row's total out."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy import sparse

import ksda
from tests.corpus import untuned


def quick(**given):
    return ksda.KDA(effort="quick", **given)


@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from(["total", "clr"]))
def test_normalising_follows_its_formula_and_ignores_each_rows_total(seed, method):
    random, y = np.random.default_rng(seed), np.arange(12) % 2
    counts = random.poisson(2, (12, 8)) + np.eye(12, 8)
    shares = counts / counts.sum(axis=1, keepdims=True)
    expected = np.log(1 + shares / np.median([row[row > 0].min() / 2 for row in shares]))
    expected -= expected.mean(axis=1, keepdims=True) * (method == "clr")
    found = (
        untuned(normalize=method)
        .fit(counts, y)
        .transform(counts * random.uniform(0.01, 99, (12, 1)))
    )
    np.testing.assert_allclose(found, untuned().fit(expected, y).transform(expected), atol=1e-6)


def test_wide_sparse_counts_equal_the_dense():
    counts, y = (
        sparse.random_array((12, 1100), density=0.02, format="csr", random_state=0),
        np.arange(12) % 2,
    )
    model = ksda.KDA(normalize="total", kernel="rbf", sigma=9.0, alpha=0.1, feature_scaling="none")
    expected = model.fit(counts.toarray(), y).transform(counts.toarray())
    np.testing.assert_allclose(model.fit(counts, y).transform(counts), expected, atol=1e-5)


def test_depth_alone_separates_nothing_once_it_is_taken_out(tmp_path):
    random, y = np.random.default_rng(0), np.arange(300) % 2
    means = np.outer(1 + y, random.uniform(50, 500, 40))
    counts = random.poisson(means * random.gamma(9, 1 / 9, means.shape))
    assert quick().fit(counts[:60], y[:60]).score(counts[60:], y[60:]) == 1
    ksda.save(quick(normalize="total").fit(counts[:60], y[:60]), tmp_path / "model.ksda")
    model = ksda.load(tmp_path / "model.ksda")
    np.testing.assert_allclose(model.transform(counts * 7), model.transform(counts), atol=1e-6)
    assert model.score(counts[60:], y[60:]) < 0.65
    with pytest.raises(ValueError, match="-1"):
        model.predict(-np.ones((1, 40)))
    with pytest.raises(ValueError, match="logarithm"):
        quick(normalize="total").fit(counts - 999, y)
