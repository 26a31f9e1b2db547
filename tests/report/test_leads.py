"""What matters most comes first, and nothing is hidden."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from ksda import KSDA, assess
from tests.commands import output_of, write

LDA, QUICK = LinearDiscriminantAnalysis(), KSDA(effort="quick")


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def page_of(study, tmp_path):
    study.report(tmp_path / "page.html")
    return (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_rare_class_that_is_missed_leads(tmp_path):
    y = np.where(np.arange(300) < 15, "case", "control")
    study = assess(noise(300, 3), y, estimator=LDA)
    assert repr(study).startswith("Mostly missed: case, with a sensitivity of 0.0%")
    assert re.search(r'class="name">(.*?)<', page_of(study, tmp_path))[1] == "Sensitivity"


def test_many_classes_get_a_list_of_mistakes_and_all_flagged_samples_can_be_opened(tmp_path):
    y = np.arange(250) % 25
    study = assess(noise(250, 6) + noise(275, 6)[250 + y], y, estimator=LDA, cv=2)
    page, wrong = page_of(study, tmp_path), study.held_out.query("true != prediction")
    worst = wrong.value_counts(["true", "prediction"]).iloc[0]
    assert re.search(r"commonest mistakes.*?<td>(\d+) of 10<", page, re.S)[1] == str(worst)
    assert len(wrong) > 70
    assert all(f"<td>row {row}<" in page for row in wrong["row"])


def test_each_of_many_channels_is_named_and_has_an_importance_at_the_top(tmp_path):
    X, y = 0.3 * noise(40, 19, 30).cumsum(axis=2), np.arange(40) % 2
    X[y == 1, 7, 10:20] += 4
    study = assess(X, y, estimator=KSDA(effort="quick", structure="curve"), cv=2)
    shares = study.importances.groupby("channel")["importance"].sum()
    top = page_of(study, tmp_path).split("</header>")[0]
    assert f"Channels by their importance: {shares.idxmax()} ({shares.max():.0%})" in top
    study.export("out")
    figure = (tmp_path / "out/importances.svg").read_text(encoding="utf-8")
    assert all(f">{name}<" in figure for name in shares.index)


def test_a_second_instrument_is_named_as_the_likely_cause(tmp_path):
    y = np.arange(60) % 2
    first = write(tmp_path / "first.csv", noise(60, 5) + 2 * y[:, None], status=y)
    output_of("fit", first, "--effort", "quick", "-o", "model.ksda")
    second = write(tmp_path / "second.csv", 50 + noise(120, 5)[60:], status=y)
    said = output_of("evaluate", "model.ksda", second)
    assert "instrument" in said
    assert "More rows" not in said


@pytest.mark.parametrize(("zeros", "baseline"), [(0.7, "Random forest"), (0, "PLS-DA")])
def test_mostly_absent_taxa_are_set_beside_a_forest(zeros, baseline):
    amounts = np.exp(noise(40, 120)) * (np.random.default_rng(1).random((40, 120)) >= zeros)
    shares = pd.DataFrame(amounts / amounts.sum(axis=1, keepdims=True))
    study = assess(shares, np.arange(40) % 2, estimator=QUICK, cv=2)
    assert study.comparison["model"].iloc[-1] == baseline
