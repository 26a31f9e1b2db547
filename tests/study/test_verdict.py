"""A near miss, reversed labels, and the intervals that go with a verdict."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from ksda.study.metrics import headline, wilson
from ksda.study.verdict import Grade, judge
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
    assert judge(shifted_by(-2), is_new_batch=True).grade is Grade.REVERSED
    assert judge(shifted_by(-0.2), is_new_batch=True).grade is Grade.NOTHING
    assert judge(shifted_by(-2)).grade is Grade.NOTHING


@pytest.mark.parametrize(("n_right", "factor"), [(20, 1.8125), (50, 1.8125), (100, 1.125)])
def test_an_accuracys_interval_widens_most_at_chance(n_right, factor):
    truth = np.arange(100) % 2
    answers = answers_of(truth, np.eye(2)[truth ^ (np.arange(100) >= n_right)])
    found = headline(replace(answers, inflation=2.25))["accuracy"]
    assert found[1:] == pytest.approx(wilson(n_right / 100, 100 / factor))
