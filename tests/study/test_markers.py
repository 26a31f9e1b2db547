"""The rank test of each column, against SciPy's."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy import sparse, stats
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from ksda import KSDA, assess
from ksda.study import markers
from ksda.study.markers import rank_tests
from tests.datasets import prepared

TREE = DecisionTreeClassifier(random_state=0)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(2, 4), st.sampled_from(["dense", "gaps", "sparse"]))
def test_they_equal_scipys_on_the_units_means(seed, n_classes, kind):
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(24), 2 ** random.integers(3, size=24))
    y, X = groups % n_classes, random.integers(-2, 3, size=(len(groups), 4)).astype(float)
    if kind == "gaps":
        X[groups == 0, 0] = np.nan
    data = prepared(sparse.csr_array(X) if kind == "sparse" else X, y, groups)
    found = rank_tests(data)
    for column, means in pd.DataFrame(X).groupby(groups).mean().items():
        means = means.dropna()
        labels = means.index % n_classes
        p_value = stats.kruskal(*(means[labels == c] for c in range(n_classes))).pvalue
        highest = means.rank().groupby(labels).mean().idxmax()
        effect = roc_auc_score(labels == highest, means)
        assert found.iloc[column, 1:3].tolist() == pytest.approx([effect, p_value])
        assert found["highest_in"][column] == (highest if effect > 0.5 + 1e-9 else "")
    assert found["q_value"].tolist() == pytest.approx(stats.false_discovery_control(found.p_value))


def test_text_and_constants_are_not_tested_and_the_panel_has_the_direction():
    groups = np.repeat(np.arange(30), [3, 7] * 15)
    y, noise = groups % 2, np.random.default_rng(0).normal(size=len(groups))
    X = pd.DataFrame({"kind": np.where(noise > 0, "u", "v"), "flat": 0.1, "down": noise - 9 * y})
    columns = prepared(X, y, groups)
    assert rank_tests(columns).isna().sum(axis=1).tolist() == [3, 3, 0]
    panel = assess(X[["flat", "down"]], y, groups=groups, estimator=TREE, panel=1, cv=2).panel
    assert panel.iloc[0, :4].tolist() == ["down", 1, 0, 1]
    assert 1e-6 < panel["q_value"][0] < 1e-5  # as for 30 subjects, and not for 150 rows


def test_a_sample_of_many_units_keeps_a_rare_class(monkeypatch):
    monkeypatch.setattr(markers, "MOST_UNITS", 100)
    y = np.arange(2000) < 10
    X = np.random.default_rng(0).normal(size=(2000, 1)) + 9 * y[:, None]
    found = rank_tests(prepared(X, y))
    n_pairs = 10 * 90
    assert found["effect"][0] == 1
    assert found["p_value"][0] == pytest.approx(stats.chi2.sf(3 * n_pairs / 101, 1))


def rank_tested(X, y, **design):
    study = assess(X, y, estimator=TREE, cv=2, **design)
    return study.importances.set_index("column").loc[[f"x{n}" for n in range(X.shape[1])]]


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 999))
def test_pairs_get_the_signed_rank_test(seed):
    random, (who, y) = np.random.default_rng(seed), np.divmod(np.arange(40), 2)
    X = 1.0 * random.integers(4, size=(40, 3)) + 10 * random.integers(9, size=(20, 3))[who]
    expected = stats.wilcoxon(X[::2], X[1::2], method="approx", correction=False).pvalue
    assert rank_tested(X, y, groups=who)["p_value"].tolist() == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:The study")
@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 999))
def test_batches_get_van_elterens_test(seed):
    random, batch = np.random.default_rng(seed), np.repeat([0, 1, 2], [12, 20, 28])
    y = np.arange(60) % (2 + batch) == 0
    X = 1.0 * random.integers(5, size=(60, 2)) + 9 * batch[:, None]
    total = variance = 0
    for own in (batch == number for number in range(3)):
        n, m = own.sum(), y[own].sum()
        scores = stats.rankdata(X[own], axis=0) / (n + 1) - 0.5
        total += scores[y[own]].sum(axis=0)
        variance += m * (n - m) / (n * (n - 1)) * np.sum(scores**2, axis=0)
    expected = stats.chi2.sf(total**2 / variance, 1)
    assert rank_tested(X, y, batch=batch, groups=np.arange(60))[
        "p_value"
    ].tolist() == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:The study")
def test_batches_of_one_class_each_count_once():
    batch = np.arange(80) // 10
    X = (
        np.random.default_rng(0).normal(size=(80, 1)) * 0.1
        + batch[:, None] // 4
        + 0.3 * batch[:, None]
    )
    means = X.reshape(8, 10).mean(axis=1)
    expected = stats.kruskal(means[:4], means[4:]).pvalue
    assert rank_tested(X, batch // 4, batch=batch)["p_value"].item() == pytest.approx(expected)


def test_zeros_stay_tied_under_a_centred_log_ratio():
    random, y = np.random.default_rng(0), np.arange(60) % 2
    X = random.poisson(20, (60, 80)) * (random.random((60, 80)) < 0.03)
    X[:, :20] = random.poisson(20, (60, 20)) * (random.random((60, 20)) < 0.9 - 0.6 * y[:, None])
    for method in ("total", "clr"):
        study = assess(X, y, estimator=KSDA(effort="quick", normalize=method), cv=2)
        markers = study.importances.query("q_value < 0.05")["column"]
        assert len(markers) >= 3
        assert markers.isin([f"x{n}" for n in range(20)]).all()  # none of the rare ones
