import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from sklearn.datasets import make_circles
from sklearn.exceptions import ConvergenceWarning

from ksda import KDA, KNDA, KSDA, criteria
from tests import naive
from tests.samples import blobs, subjects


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


@pytest.mark.parametrize("estimator", [KSDA, KDA, KNDA])
def test_bregman_ends_at_its_bound_with_whole_classes(estimator):
    X, y = blobs(gap=5)
    with pytest.warns(ConvergenceWarning, match="end of its search range"):
        model = estimator(criterion="bregman").fit(X, y)
    assert model.n_subclasses_.tolist() == [1, 1, 1]
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("estimator", [KSDA, KDA, KNDA])
def test_cv_takes_the_most_accurate_of_its_grid(estimator):
    (X, y), new = (make_circles(100, noise=0.1, factor=0.4, random_state=seed) for seed in (0, 1))
    model = estimator(criterion="cv").fit(X, y)
    tried = pd.DataFrame(model.tuning_results_).query("stage == 'criterion'")
    chosen = tried[(tried.sigma == model.sigma_) & (tried.n_subclasses == model.n_subclasses_[0])]
    assert chosen.criterion.item() == tried.criterion.max() > 0.9
    assert model.score(*new) > 0.9


@pytest.mark.parametrize("estimator", [KSDA, KNDA])
def test_cv_holds_whole_groups_out(estimator):
    X, y, groups = subjects()
    by_row, by_group = (
        np.nanmax(estimator(criterion="cv").fit(X, y, g).tuning_results_["criterion"])
        for g in (None, groups)
    )
    assert by_row > 0.95
    assert by_group < 0.8


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("criterion", ["fisher", "bregman", "cv"])
@pytest.mark.parametrize("estimator", [KSDA, KNDA])
@pytest.mark.parametrize(
    "settings",
    [{"kernel": "precomputed"}, {"n_landmarks": 30}, {"feature_scaling": "learned"}],
    ids=str,
)
def test_every_criterion_works_with_the_other_options(criterion, estimator, settings):
    X, y = blobs(gap=5)
    X = naive.gram(X, X, 4.0) if "kernel" in settings else X
    assert estimator(criterion=criterion, **settings).fit(X, y).score(X, y) > 0.95
