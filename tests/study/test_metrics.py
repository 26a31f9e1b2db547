"""Each metric against scikit-learn, and each interval against its formula or a bootstrap."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn import metrics

from ksda.study.metrics import Answers, accuracy_gain, as_table, figures_of, headline


def answers_of(truth, probabilities, units=None):
    rows, classes = np.arange(len(truth)), np.arange(probabilities.shape[1])
    units = rows if units is None else units
    predicted = probabilities.argmax(axis=1)
    return Answers(classes, rows, 0 * rows, 0 * rows, units, truth, predicted, probabilities)


def made_up(n_rows, n_classes, seed, rows_a_unit=1):
    random, units = np.random.default_rng(seed), np.arange(n_rows) // rows_a_unit
    truth = units % n_classes
    noise = (
        random.normal(size=(n_rows, n_classes))[units] + random.normal(size=(n_rows, n_classes)) / 2
    )
    logits = np.round(np.eye(n_classes)[truth] + noise)  # rounded, for ties
    return answers_of(truth, softmax(logits, axis=1), units)


@given(st.integers(8, 60), st.integers(2, 4), st.integers(0, 999), st.integers(1, 2))
def test_every_metric_is_scikit_learns_and_lies_in_its_interval(n_rows, n_classes, seed, size):
    answers = made_up(n_rows, n_classes, seed, size)
    truth, predicted, scores = answers.truth, answers.predicted, answers.probabilities
    areas = [metrics.roc_auc_score(truth == c, scores[:, c]) for c in range(n_classes)]
    expected = {
        ("accuracy", ""): metrics.accuracy_score(truth, predicted),
        ("balanced_accuracy", ""): metrics.balanced_accuracy_score(truth, predicted),
        ("auc", ""): np.mean(areas),
        ("log_loss", ""): metrics.log_loss(truth, scores),
    }
    for c in range(n_classes):
        own, given = truth == c, predicted == c
        expected |= {
            ("sensitivity", c): metrics.recall_score(own, given),
            ("specificity", c): metrics.recall_score(~own, ~given),
            ("precision", c): metrics.precision_score(own, given, zero_division=np.nan),
            ("auc", c): areas[c],
        }
    table = as_table(figures_of(answers)).set_index(["metric", "class"])
    assert table["value"].to_dict() == pytest.approx(expected, nan_ok=True)
    assert table.dropna().eval("low <= value <= high and low < high").all()


@pytest.mark.parametrize("n_right", [0, 80, 100])
def test_on_independent_rows_the_interval_is_wilsons(n_right):
    answers = answers_of(1 * (np.arange(100) < n_right), np.tile([0.1, 0.9], (100, 1)))
    wilsons = binomtest(n_right, 100).proportion_ci(method="wilson")
    assert headline(answers)["accuracy"][1:] == pytest.approx(tuple(wilsons))


@pytest.mark.parametrize("rows_a_unit", [1, 4])
def test_widths_match_a_bootstrap_of_whole_units(rows_a_unit):
    answers, random = made_up(300 * rows_a_unit, 2, 0, rows_a_unit), np.random.default_rng(0)
    drawn = []
    for _ in range(300):
        rows = (random.integers(300, size=(300, 1)) * rows_a_unit + range(rows_a_unit)).ravel()
        truth, scores = answers.truth[rows], answers.scores[rows, 1]
        gaps = np.sign(np.subtract.outer(scores[truth == 1], scores[truth == 0]))
        drawn.append([answers.hits[rows].mean(), (gaps.mean() + 1) / 2])
    found = [headline(answers)[name] for name in ("accuracy", "auc")]
    widths = [each.high - each.low for each in found]
    assert widths == pytest.approx(2 * 1.96 * np.std(drawn, axis=0), rel=0.15)


def test_repeats_that_agree_narrow_nothing():
    once = made_up(60, 2, 0)
    thrice = replace(once.where(np.tile(np.arange(60), 3)), repeats=np.arange(180) // 60)
    columns = ["value", "low", "high"]
    np.testing.assert_allclose(
        as_table(figures_of(thrice))[columns], as_table(figures_of(once))[columns]
    )


def test_a_gain_is_paired():
    answers = made_up(400, 2, 0)
    worse = replace(
        answers, predicted=np.where(answers.rows < 20, 1 - answers.truth, answers.predicted)
    )
    gain = accuracy_gain(answers, worse)
    assert gain.value == pytest.approx(answers.hits[:20].sum() / 400)
    error = np.std(answers.hits - 1.0 * worse.hits) / 20
    assert gain.high - gain.low == pytest.approx(2 * 1.96 * error, rel=1e-3)


def test_folds_that_differ_in_confidence_lower_the_auc_but_not_its_upper_end():
    truth, folds = np.arange(100) % 2, np.arange(100) // 20
    scores = 0.1 + 0.2 * folds + 0.01 * truth  # each fold ranks its own rows perfectly
    area = headline(replace(answers_of(truth, np.c_[1 - scores, scores]), folds=folds))["auc"]
    assert (area.value, area.high) == pytest.approx((0.6, 1))
