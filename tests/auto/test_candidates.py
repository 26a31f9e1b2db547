from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from sklearn.datasets import load_digits, load_wine

from ksda import KDA, KSDA
from ksda._utils.arrays import indicators
from ksda.auto import policy
from ksda.auto.learning import scaled_by_f, scaled_by_likelihood
from ksda.auto.search import DistanceCache, Scorer, line_search
from ksda.core.kernel import Exponential, Laplacian
from ksda.core.representations.learned import likelihood_gradient
from ksda.core.representations.scalings import ColumnStatistics
from ksda.core.rows import Rows
from tests import naive
from tests.samples import blobs, bursts, halves, spectra, strokes, xor


def test_the_ridge_is_near_the_best_of_a_grid_of_real_refits():
    X, y = blobs(60, gap=0.8)
    model = KDA(criterion="homoscedastic").fit(X, y)
    K, targets = naive.gram(X, X, model.sigma_), indicators(y, 3)

    def loss(alpha):
        return ((naive.refits(K, targets, alpha, np.arange(60)) - targets) ** 2).sum()

    assert loss(model.alpha_) < 1.01 * min(map(loss, np.logspace(-4, 2, 19)))


def cache_of(X, y):
    rows = Rows.arrange(X, y.astype(int), np.arange(len(y)), np.random.default_rng(0))
    return DistanceCache(rows)


@pytest.mark.parametrize("kernel", [Laplacian(1.5), Exponential(0.8)], ids=lambda k: k.name)
def test_the_likelihoods_gradient_matches_finite_differences(kernel):
    X, y = blobs(41)
    targets = indicators(y, 3) - indicators(y, 3).mean(axis=0)
    ridges = np.random.default_rng(0).uniform(0.1, 0.5, 41)

    def log_likelihood(logs):
        points = X * np.exp(logs[:-1])
        gram = naive.gram(points, points, kernel.sigma, kernel.name)
        inverse = np.linalg.inv(gram + np.diag(ridges * np.exp(logs[-1])))
        return np.linalg.slogdet(inverse)[1] - 41 * np.log(np.trace(targets.T @ inverse @ targets))

    expected = [(log_likelihood(s) - log_likelihood(-s)) / 2e-5 for s in 1e-5 * np.eye(5)]
    np.testing.assert_allclose(likelihood_gradient(kernel, X, targets, ridges), expected, atol=1e-5)


def first_learned(cache, scaling):
    return next(scaled_by_likelihood(cache, scaling, 50)).representation


@pytest.mark.parametrize("learn", [scaled_by_f, first_learned])
def test_cross_fitted_scales_do_not_depend_on_their_folds_labels(learn):
    X, y = xor(90)
    rows = cache_of(X, y).rows
    flipped = replace(rows, labels=np.where(rows.fold_numbers == 0, 1 - rows.labels, rows.labels))
    first, second = (
        learn(DistanceCache(each), ColumnStatistics(X).robust()).by_fold for each in (rows, flipped)
    )
    np.testing.assert_array_equal(first[0].scale, second[0].scale)
    assert not np.allclose(first[1].scale, second[1].scale)


@given(st.floats(-3.5, 3.5), st.sampled_from([1, 2]), st.integers(-4, 0), st.integers(0, 4))
def test_a_line_search_goes_down_a_bowl_but_not_beyond_its_range(bottom, at_once, low, high):
    class Bowl(Scorer):
        """A candidate is its own step, and its error grows with its distance from the bottom."""

        def held_out(self, steps):
            return [np.array([[1.0, step - bottom]]) for step in steps]

    scorer = Bowl(np.zeros((1, 2)), np.ones(1))
    scorer.at_once = at_once
    found = line_search(scorer, lambda step: step, range(low, high + 1))
    assert low <= min(scorer.losses) <= max(scorer.losses) <= high
    is_inside = low + 0.51 < bottom < high - 0.51
    assert found == pytest.approx(np.clip(bottom, low, high), abs=0.13 if is_inside else 0.51)


@pytest.mark.parametrize("criterion", ["auto", "homoscedastic"])
def test_learned_scales_find_the_features_that_matter(criterion):
    model = KDA(criterion=criterion, feature_scaling="learned").fit(*xor())
    assert set(np.argsort(model.feature_scales_)[-2:]) == {0, 1}
    assert model.score(*xor(seed=1)) > 0.9


@pytest.mark.parametrize(("load", "floor"), [(load_wine, 0.95), (load_digits, 0.98)])
def test_the_default_handles_raw_tables_and_pixels(load, floor):
    X, X_test, y, y_test = halves(*load(return_X_y=True))
    assert KSDA().fit(X, y).score(X_test, y_test) >= floor


def test_subclasses_are_added_only_when_they_help():
    random = np.random.default_rng(0)
    modes = np.arange(400) % 4
    X = np.array([[0, 0], [6, 0], [6, 6], [0, 6]])[modes] + random.normal(size=(400, 2))
    linear = KSDA(kernel="linear", feature_scaling="standard", alpha=1.0)
    assert linear.fit(X, modes % 2).n_subclasses_.tolist() == [2, 2]
    assert linear.score(X, modes % 2) > 0.97
    assert KSDA(n_components=2).fit(*blobs(300, gap=0.7)).n_subclasses_.tolist() == [1, 1, 1]
    model = KSDA().fit(X, modes % 2)
    assert "subclasses" not in model.tuning_results_["stage"]
    assert model.score(X, modes % 2) > 0.97


@pytest.mark.parametrize("criterion", ["auto", "homoscedastic"])
@pytest.mark.parametrize(
    "given",
    [{"sigma": 1.5}, {"alpha": 0.37}, {"kernel": "exponential"}, {"n_subclasses": [1, 3, 2]}],
)
def test_a_given_value_is_never_tuned(criterion, given):
    model = KSDA(criterion=criterion, **given).fit(*blobs())
    ((name, value),) = given.items()
    assert np.array_equal(getattr(model, f"{name}_"), value)
    if name != "n_subclasses":
        assert set(pd.Series(model.tuning_results_[name]).dropna()) <= {value}


def test_results_list_the_members_with_the_leader_heaviest():
    model = KSDA().fit(*blobs(gap=0.8))
    tried = pd.DataFrame(model.tuning_results_)
    assert tried.weight.sum() == pytest.approx(1)
    heaviest = tried[tried.weight == tried.weight.max()]
    assert [model.kernel_, model.sigma_, model.alpha_] in heaviest[
        ["kernel", "sigma", "alpha"]
    ].to_numpy().tolist()


def test_many_rows_are_tuned_on_a_sample_that_keeps_rare_classes():
    X, y = blobs(2700, n_classes=2, gap=3)
    X[:6], y[:6] = X[:6] / 10 + 30, 2
    model = KDA().fit(X, y)
    assert model.held_out_embedding_.shape == (2700, 2)
    assert model.predict([[30.0] * 4]) == [2]


def test_scales_go_on_learning_while_nothing_has_been_found():
    assert KDA().fit(*xor(600, n_noise=60, seed=1)).score(*xor(n_noise=60, seed=2)) > 0.8


def test_f_scales_follow_the_f_statistic_of_the_rows_outside_their_fold():
    cache = cache_of(*blobs(90, n_features=6))
    data, parent = cache.rows, ColumnStatistics(cache.rows.X).standard()
    scales, folds = scaled_by_f(cache, parent), data.fold_numbers
    for scaling, rows in ((scales.whole, folds >= 0), (scales.by_fold[1], folds != 1)):
        points, y = parent(data.X)[rows], data.labels[rows]
        within = np.diag(naive.within(points, y))
        statistics = (points.var(axis=0) - within) / (within + 0.1)
        ratios = scaling.scale / parent.scale / (statistics + 1e-9)
        np.testing.assert_allclose(ratios, ratios[0], rtol=1e-6)


def test_a_forest_is_scored_only_by_trees_that_never_saw_the_row(monkeypatch):
    monkeypatch.setattr(policy, "RECIPES", [r for r in policy.RECIPES if r.sees_labels])
    X, y = np.random.default_rng(0).normal(size=(200, 5)), np.arange(200) % 2
    tried = pd.DataFrame(KDA().fit(X, y).tuning_results_)
    assert tried.query("feature_scaling == 'forest leaves'").held_out_loss.min() > 0.48


def test_members_screened_on_a_sample_are_weighed_on_all_the_rows(monkeypatch):
    def useless_first(scorer, members, *_, **__):
        return {replace(members[0], alpha=1e3): 0.9, members[0]: 0.1}

    monkeypatch.setattr("ksda.auto.search.Scorer.stack", useless_first)
    assert KDA().fit(*blobs(100)).alpha_ == 1e3
    assert KDA().fit(*blobs(500)).alpha_ < 1e3


@pytest.mark.parametrize("make", [lambda seed: blobs(seed=seed), spectra, bursts, strokes])
def test_quick_tries_a_fraction_and_still_knows_each_structure(make):
    (X, y), (X_test, y_test) = make(seed=0), make(seed=1)
    quick, normal = (KSDA(effort=effort).fit(X, y) for effort in ("quick", "normal"))
    assert 2 * len(quick.tuning_results_["alpha"]) < len(normal.tuning_results_["alpha"])
    assert (len(quick.members_["weight"]), quick.structure_) == (1, normal.structure_)
    assert quick.score(X_test, y_test) > 0.85
