import numpy as np
import pytest
from hypothesis import given, strategies as st
from sklearn.datasets import make_circles

from ksda import KDA, KSDA, criteria
from tests import naive
from tests.samples import blobs


@pytest.mark.parametrize("name", ["fisher", "bregman"])
@given(seed=st.integers(0, 99), sigma=st.floats(0.5, 8), h=st.integers(1, 4))
def test_value_and_gradient_match_the_formula(name, seed, sigma, h):
    X, y = blobs(31, seed=seed)
    parts = naive.subclasses(X, y, h)
    below, at, above = (
        getattr(naive, name)(naive.gram(X, X, sigma * factor), parts)
        for factor in (1 - 1e-4, 1, 1 + 1e-4)
    )
    value, gradient = getattr(criteria, name)(X, y, sigma, h)
    assert value == pytest.approx(at, rel=1e-7)
    assert gradient == pytest.approx((above - below) / (2e-4 * sigma), rel=1e-4, abs=1e-6 * at)


def test_fisher_uses_the_diagonal_of_a_kernel_that_is_not_radial():
    X, y = blobs()
    results = KSDA(criterion="fisher", kernel="linear", n_subclasses=2).fit(X, y).tuning_results_
    assert results["criterion"][0] == pytest.approx(
        naive.fisher(X @ X.T, naive.subclasses(X, y, 2))
    )


def test_the_fisher_search_beats_a_fine_grid():
    X, y = make_circles(80, noise=0.05, factor=0.3, random_state=0)
    found = criteria.fisher(X, y, KDA(criterion="fisher").fit(X, y).sigma_)[0]
    assert found >= max(criteria.fisher(X, y, s)[0] for s in np.geomspace(0.02, 50, 60)) * (
        1 - 1e-4
    )
