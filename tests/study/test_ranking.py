from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scikit_posthocs
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import friedmanchisquare

from ksda import plots, rank

DEMSAR = pd.read_csv(Path(__file__).parents[1] / "reference" / "demsar_table6.csv", index_col=0)


def bars(ranking):
    from matplotlib.figure import Figure

    ax = plots.critical_difference(ranking, ax=Figure().subplots())
    return [line for line in ax.lines if line.get_gid() == "join"]


def test_demsars_example():
    result = rank(DEMSAR)
    assert result.mean_ranks[DEMSAR.columns].round(3).tolist() == [3.143, 2.0, 2.893, 1.964]
    figures = (
        result.friedman_statistic,
        result.iman_davenport_statistic,
        result.critical_difference,
    )
    assert np.round(figures, 2).tolist() == [9.28, 3.69, 1.25]
    holm = rank(DEMSAR, control=result.mean_ranks.index[0]).holm
    assert holm.index[holm.significant].tolist() == ["c45"]
    assert not result.holm.significant.any()


def test_scipy_and_scikit_posthocs_agree():
    scores = pd.DataFrame(np.random.default_rng(0).normal(size=(15, 6)) + np.arange(6) / 2)
    result = rank(scores)
    assert result.friedman_statistic == pytest.approx(friedmanchisquare(*scores.T.to_numpy())[0])
    ranks = result.mean_ranks.sort_index().to_numpy()
    differ = np.abs(ranks[:, None] - ranks) >= result.critical_difference
    np.testing.assert_array_equal(differ, scikit_posthocs.posthoc_nemenyi_friedman(scores) < 0.05)
    raw = scikit_posthocs.posthoc_siegel_friedman(scores)[result.mean_ranks.index[0]]
    np.testing.assert_allclose(result.holm.p_value, raw[result.holm.index])
    best, pairs = result.mean_ranks.index[0], scikit_posthocs.posthoc_siegel_friedman
    adjusted = pairs(scores, p_adjust="holm")[best]
    np.testing.assert_allclose(result.holm.adjusted_p_value, adjusted[result.holm.index])
    named = rank(scores, control=2).holm
    raw = pairs(scores)[2][named.index]
    expected = [min(max(q * np.sum(raw >= q) for q in raw[raw <= p]), 1) for p in raw]
    np.testing.assert_allclose(named.adjusted_p_value, expected)


def test_few_data_sets_get_the_exact_p_value():
    scores = pd.DataFrame([[3, 2, 1], [3, 2, 1], [3, 1, 2]])
    assert rank(scores).p_value == pytest.approx(7 / 36)


def test_a_sampled_p_value_is_near_the_exact_one(monkeypatch):
    scores = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 4)) + np.arange(4) / 3)
    sampled = rank(scores).p_value
    monkeypatch.setattr("ksda.study.ranking._SHUFFLES", 24**4)
    assert 0 < abs(rank(scores).p_value - sampled) < 0.01


def test_errors_rank_as_their_accuracies_do():
    pd.testing.assert_series_equal(
        rank(1 - DEMSAR, higher_is_better=False).mean_ranks, rank(DEMSAR).mean_ranks
    )


def test_all_scores_tied():
    result = rank(pd.DataFrame({"a": [0.1 + 0.2] * 4, "b": [0.3] * 4}))
    assert (result.friedman_statistic, result.p_value, len(bars(result))) == (0, 1, 1)


def test_one_order_everywhere_gets_its_exact_chance():
    result = rank(pd.DataFrame({"a": [2, 2, 2], "b": [1, 1, 1]}))
    assert (result.iman_davenport_statistic, result.p_value) == (np.inf, pytest.approx(0.25))


def test_methods_that_all_differ_get_no_bar():
    assert not bars(rank(pd.DataFrame(np.tile([1, 2, 3], (40, 1)))))
    assert len(bars(rank(pd.DataFrame(np.tile([1, 2, 3], (6, 1)))))) == 2


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ({"a": [1, 2], "b": [1, None]}, "'b' on 1 is missing"),
        ({"a": [1, "failed"], "b": [1, 2]}, "'failed', which is not a finite number"),
        ({"a": [1, 2]}, "two methods"),
        ({"a": [1], "b": [2]}, "two data sets"),
    ],
)
def test_faults_are_named(scores, message):
    with pytest.raises(ValueError, match=message):
        rank(pd.DataFrame(scores))


@given(arrays(int, st.tuples(st.integers(2, 6), st.integers(2, 5)), elements=st.integers(0, 3)))
def test_no_table_gives_nan(scores):
    result = rank(pd.DataFrame(scores))
    assert result.mean_ranks.mean() == pytest.approx((scores.shape[1] + 1) / 2)
    assert 0 < result.p_value <= 1
    assert not result.holm.isna().any(axis=None)
