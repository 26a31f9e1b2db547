"""A cut-off for a wanted sensitivity, predictive values, and calibration."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy.optimize import minimize
from scipy.special import logit
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import brier_score_loss

from ksda import KSDA, assess, load, save
from ksda.study.screening import cutoff_for
from tests.commands import error_from, output_of, table_from, write

QUICK, LOGISTIC = KSDA(effort="quick"), LogisticRegression()


def cohort(n_rows=300, seed=0, noise=1.0):
    """A third are cases, which a model without a cut-off often misses."""
    y = np.where(np.arange(n_rows) % 3, "control", "case")
    X = np.random.default_rng(seed).normal(0, noise, (n_rows, 4))
    return X + 0.7 * (y == "case")[:, None], y


def figures(study):
    return study.metrics.set_index(["metric", "class"])


@pytest.mark.parametrize("estimator", [QUICK, LOGISTIC], ids=["ours", "another library's"])
def test_the_cutoff_finds_the_share_of_new_cases_that_was_asked_for(estimator):
    plain, study = (assess(*cohort(), estimator=estimator, sensitivity=s) for s in (None, 0.9))
    assert figures(plain)["value"]["sensitivity", "case"] < 0.7
    assert figures(study)["value"]["sensitivity", "case"] == pytest.approx(0.9, abs=0.04)
    assert figures(study)["value"]["auc", ""] == figures(plain)["value"]["auc", ""]
    X, y = cohort(3000, seed=1)
    answers = study.model.predict(X)
    assert np.mean(answers[y == "case"] == "case") == pytest.approx(0.9, abs=0.05)
    assert (pickle.loads(pickle.dumps(study.model)).predict(X) == answers).all()
    # The baseline gets a cut-off too, or else it would win by naming the larger class.
    assert abs(study.comparison.query("metric == 'accuracy_gain'")["value"].item()) < 0.12


def test_a_model_keeps_its_cutoff_until_it_is_fitted_again_and_explains_its_answer():
    X, y = cohort()
    model = assess(X, y, estimator=QUICK, sensitivity=0.9, cv=2).model
    save(model, "model.ksda")
    answers, likeliest = (
        load("model.ksda").predict(X),
        model.classes_[model.predict_proba(X).argmax(1)],
    )
    assert (answers == model.predict(X)).all()
    is_raised = answers != likeliest
    assert set(answers[is_raised]) == {"case"}
    reasons = model.explain(X)
    assert (model.fit(X, y).predict(X) == likeliest).all()
    np.testing.assert_allclose(reasons, np.where(is_raised[:, None], -1, 1) * model.explain(X))


@pytest.mark.filterwarnings("ignore:.*lack the block")
def test_a_sample_without_a_block_is_judged_by_a_cutoff_of_its_own():
    def blocks(n_rows, seed):
        X, y = cohort(n_rows, seed)
        return {"weak": X[:, :2], "strong": X[:, 2:] + 2 * (y == "case")[:, None]}, y

    model = assess(*blocks(300, 0), estimator=QUICK, sensitivity=0.9, cv=2).model
    X, y = blocks(3000, 1)
    for given_blocks in (X, {"weak": X["weak"]}):
        found = np.mean(model.predict(given_blocks)[y == "case"] == "case")
        assert found == pytest.approx(0.9, abs=0.06)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(10, 80), st.sampled_from([0.8, 0.9]))
def test_on_average_a_cutoff_misses_half_a_case_less_than_it_may(n_cases, sensitivity):
    # For uniform probabilities, the share of new cases below a cut-off is the cut-off itself.
    draws = np.random.default_rng(0).random((1000, n_cases))
    missed = np.mean([cutoff_for(sensitivity, own) for own in draws])
    assert missed == pytest.approx(1 - sensitivity - 0.5 / (n_cases + 1), abs=0.01)


def test_predictive_values_the_brier_score_and_the_slope_follow_their_formulas():
    study = assess(*cohort(), estimator=LOGISTIC, prevalence=0.02)
    table, rows = figures(study), study.held_out
    found, cleared = (table["value"][name, "case"] for name in ("sensitivity", "specificity"))
    right, wrong = 0.02 * found, 0.98 * (1 - cleared)
    assert table["value"]["ppv", ""] == pytest.approx(right / (right + wrong))
    assert table["value"]["npv", ""] == pytest.approx(0.98 * cleared / (1 - right - wrong))
    risks, is_case = rows["probability_case"], rows["true"] == "case"
    assert table["value"]["brier", ""] == pytest.approx(brier_score_loss(is_case, risks))

    def deviance(line):
        odds = line[0] * logit(risks) + line[1]
        return np.sum(np.logaddexp(0, odds) - is_case * odds)

    slope = minimize(deviance, [1, 0]).x[0]
    assert table["value"]["calibration_slope", ""] == pytest.approx(slope, rel=1e-3)
    assert table.eval("low < value < high").all()


def test_a_perfect_test_has_no_slope_and_its_predictive_value_is_still_in_doubt():
    X, y = cohort(60)
    table = figures(assess(X + 9 * (y == "case")[:, None], y, estimator=LOGISTIC, prevalence=0.01))
    assert "calibration_slope" not in table.index
    assert table["low"]["ppv", ""] < 0.1 < table["value"]["ppv", ""] == 1


def test_predict_and_evaluate_use_the_cutoff_and_notice_probabilities_that_are_too_sure(tmp_path):
    def file(name, *arguments):
        X, y = cohort(*arguments)
        return write(tmp_path / name, X, status=y)

    flags = ["--effort", "quick", "--sensitivity", "0.9", "--prevalence", "0.01", "--json"]
    found = json.loads(output_of("fit", file("first.csv", 600), *flags, "-o", "model.ksda"))
    cutoff = found["cutoff"]
    assert (cutoff["positive"], cutoff["sensitivity"]) == ("case", 0.9)
    assert "chosen for a sensitivity of 90%" in output_of("inspect", "model.ksda")
    later = file("later.csv", 900, 1, 1.4)
    lines = table_from("predict", "model.ksda", later).dropna(subset="prediction")
    is_called = lines["probability_case"].astype(float) >= cutoff["probability"]
    assert ((lines["prediction"] == "case") == is_called).mean() > 0.995  # but for rounding

    said = " ".join(output_of("evaluate", "model.ksda", later, "--export", "out").split())
    assert "The probabilities are too sure here" in said
    assert "At a prevalence of 1%" in said
    assert "Predicted risk of case" in (tmp_path / "out/calibration.svg").read_text()
    assert pd.read_csv("out/held_out.csv").eval("prediction == 'case'").mean() > 0.5
    assert "too sure" not in output_of("evaluate", "model.ksda", file("same.csv", 300, 2))


def test_what_cannot_have_a_cutoff_is_refused(tmp_path):
    X, y = cohort(60)
    with pytest.raises(ValueError, match="needs probabilities"):
        assess(X, y, estimator=RidgeClassifier(), sensitivity=0.9)
    with pytest.raises(ValueError, match="for two classes, but there are 3"):
        assess(X, np.arange(60) % 3, prevalence=0.1)
    path = write(tmp_path / "data.csv", X, status=y)
    assert "such as 0.9 for 90%" in error_from("fit", path, "--sensitivity", "90")
