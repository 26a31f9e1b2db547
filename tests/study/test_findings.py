"""What a study says of a near miss, of reversed labels, and of what reading changed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu

from ksda import KSDA
from ksda.inputs.files.reading import read_dataset
from ksda.inputs.files.roles import Roles
from ksda.inputs.sheet import Hints
from ksda.study.analysis import Protocol, analyse
from ksda.study.metrics import headline, wilson
from ksda.study.report.methods import describe
from ksda.study.verdict import judge
from tests.study.test_metrics import answers_of


def shifted_by(shift):
    truth = np.arange(60) % 2
    chances = 1 / (1 + np.exp(-np.linspace(-2, 2, 30).repeat(2) - shift * (truth - 0.5)))
    return answers_of(truth, np.c_[1 - chances, chances])


def test_a_near_miss_has_its_p_value_and_differs_from_noise():
    near, noise = (judge(replace(shifted_by(shift), inflation=2.25)) for shift in (0.7, 0))
    scores = shifted_by(0.7).scores[:, 1]
    expected = mannwhitneyu(scores[1::2], scores[::2], alternative="greater").pvalue
    assert near.p_value == pytest.approx(expected, abs=0.01)
    assert (near.separates, near.is_near_miss, noise.is_near_miss) == (False, True, False)


def test_only_a_new_batch_that_is_ranked_clearly_backwards_may_be_reversed():
    assert "reversed" in judge(shifted_by(-2), is_new_batch=True).verdict
    assert not judge(shifted_by(-0.2), is_new_batch=True).is_reversed
    assert not judge(shifted_by(-2)).is_reversed


@pytest.mark.parametrize(("n_right", "factor"), [(20, 1.8125), (50, 1.8125), (100, 1.125)])
def test_an_accuracys_interval_widens_most_at_chance(n_right, factor):
    truth = np.arange(100) % 2
    answers = answers_of(truth, np.eye(2)[truth ^ (np.arange(100) >= n_right)])
    found = headline(replace(answers, inflation=2.25))["accuracy"]
    assert found[1:] == pytest.approx(wilson(n_right / 100, 100 / factor))


def test_the_methods_count_every_exclusion_and_substitution(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).random((40, 2)), columns=["a", "b"], dtype=object)
    table.loc[20:22, "a"], table.loc[30:31, "b"] = "<0.01", ""
    table["sample_id"], table["kind"] = range(40), ["QC"] * 4 + [""] * 6 + ["x", "y"] * 15
    table.to_csv(tmp_path / "data.csv", index=False)
    data = read_dataset(tmp_path / "data.csv", Roles(), Hints(drop_class=["QC"]))
    results = analyse(data, KSDA(effort="quick"), Protocol(cv=2))
    paragraph = describe(replace(results, fit_baseline=None))[0]
    for fact in (
        "left out 4 row(s) of class QC;",
        "3 value(s) below the detection limit",
        "6 rows without a label",
        "1 column (an ID): “sample_id”",
        "2 missing values",
    ):
        assert fact in paragraph
    assert "--" not in paragraph
