from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from sklearn.datasets import make_circles

from ksda import KDA, KSDA, criteria
from ksda.core.criteria import block_summer, homoscedasticity, search_bandwidth
from ksda.core.kernel import RBF
from ksda.criteria import homoscedastic
from tests import naive
from tests.samples import blobs

REFERENCE = pd.read_csv(Path(__file__).parents[1] / "reference" / "homoscedastic.csv")


def training_rows(folder, name):
    table = pd.read_csv(folder / f"{name}_train.csv")
    return table.drop(columns="class"), table["class"]


@pytest.mark.parametrize("row", list(REFERENCE.itertuples()), ids=lambda row: f"{row[1]}-{row[2]}")
def test_value_and_width_match_the_authors_program(row, paper_data):
    X, y = training_rows(paper_data, row.dataset)
    value, _ = homoscedastic(X, y, row.best_sigma, row.n_subclasses)
    assert value == pytest.approx(row.criterion, rel=1e-6)
    model = KSDA(criterion="homoscedastic", n_subclasses=row.n_subclasses).fit(X, y)
    assert model.sigma_ == pytest.approx(row.best_sigma, rel=0.01)


@pytest.mark.parametrize("name", REFERENCE.dataset.unique())
def test_search_finds_the_authors_best(name, paper_data):
    best = REFERENCE.loc[REFERENCE[REFERENCE.dataset == name].criterion.idxmax()]
    model = KSDA(criterion="homoscedastic").fit(*training_rows(paper_data, name))
    assert set(model.n_subclasses_) == {best.n_subclasses}
    assert model.sigma_ == pytest.approx(best.best_sigma, rel=0.01)


@given(st.integers(6, 420), st.integers(2, 5), st.integers(1, 5), st.floats(0.5, 30))
def test_value_matches_the_formula_and_gradient_finite_differences(n_rows, n_classes, h, sigma):
    X, y = blobs(n_rows, n_classes, seed=n_rows)
    value, gradient = homoscedastic(X, y, sigma, h)
    expected = naive.homoscedastic(naive.gram(X, X, sigma), naive.subclasses(X, y, h))
    assert value == pytest.approx(expected, rel=1e-7, abs=1e-13)
    above, below = (homoscedastic(X, y, sigma * step, h)[0] for step in (1.0001, 0.9999))
    assert gradient == pytest.approx((above - below) / (0.0002 * sigma), rel=1e-4, abs=1e-8)


def test_a_very_wide_kernel_reaches_the_linear_limit():
    X, y = blobs()
    linear = naive.homoscedastic(X @ X.T, naive.subclasses(X, y, 2))
    assert homoscedastic(X, y, 1e6, 2)[0] * 1e12 == pytest.approx(linear, rel=1e-6)


def test_subclasses_without_spread_add_nothing():
    assert homoscedastic([[0.1]] * 7 + [[0.8]] * 9, [0] * 7 + [1] * 9, 0.9) == (0, 0)


@pytest.mark.parametrize("kernel", ["rbf", "exponential", "laplacian"])
@pytest.mark.parametrize("seed", range(3))
def test_search_is_as_good_as_a_dense_grid(kernel, seed):
    X, modes = blobs(120, n_classes=6, seed=seed)
    X, y = X * np.logspace(0, seed, 4), modes % 2
    model = KSDA(criterion="homoscedastic", kernel=kernel).fit(X, y)
    tried = pd.DataFrame(model.tuning_results_).query("stage == 'criterion'")
    chosen = tried.loc[tried.criterion.idxmax()]
    assert (chosen.sigma, chosen.n_subclasses) == (model.sigma_, model.n_subclasses_[0])
    for sigma in model.sigma_ * np.logspace(-1.5, 1.5, 25):
        fixed = KSDA(criterion="homoscedastic", kernel=kernel, sigma=sigma, alpha=1.0).fit(X, y)
        assert np.nanmax(fixed.tuning_results_["criterion"]) <= chosen.criterion * (1 + 1e-4)


@pytest.mark.parametrize("unit", [1e-25, 1.0, 1e25])
def test_the_search_finds_the_same_peak_in_any_unit_and_says_when_it_is_out_of_reach(unit):
    X, y = blobs()
    summer, _ = block_summer(unit * X, y, [1])
    near, far = (search_bandwidth(summer, homoscedasticity, RBF(unit * s)) for s in (1, 1e4))
    assert homoscedastic(X, y, near.kernel.width / unit)[1] == pytest.approx(0, abs=1e-4)
    assert (near.at_bound, far.at_bound) == (False, True)
    assert far.kernel.width / unit == pytest.approx(100)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((0.0, 1), "sigma"), ((1.0, 0), "n_subclasses"), ((1.0, [1, 2]), "3 classes")],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        homoscedastic(*blobs(), *arguments)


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
