"""Blocks and covariates in a study."""

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from ksda import KSDA, assess, compare
from ksda.report.page import describe

QUICK, Y = KSDA(effort="quick"), np.arange(60) % 2


def accuracies(study):
    table = study._results.compared().query("metric == 'accuracy'")
    return table.set_index("model")["value"]


@pytest.mark.parametrize("estimator", [QUICK, LinearDiscriminantAnalysis()])
def test_covariates_are_scored_alone_and_are_no_suspects(estimator):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)), columns=[*"abc", "age"])
    X["age"] += 50 + 5 * Y
    sheet = pd.DataFrame({"site": Y ^ (np.arange(60) < 6)})
    study = assess(X, Y, estimator=estimator, sheet=sheet, covariates=["age", "site"], cv=3)
    found = accuracies(study)
    assert found["measurements alone"] < 0.7 < 0.9 < found["covariates alone"]
    assert study.checks.empty


def test_each_block_is_scored_alone_named_and_checked_for_its_totals():
    random = np.random.default_rng(0)
    counts = random.poisson(random.lognormal(4, 1, 30) * (1 + Y[:, None]))
    blocks = {"rna": counts, "nir": random.normal(size=(60, 3))}
    with pytest.warns(UserWarning, match="normalise"):
        normalised = assess(blocks, Y, estimator=QUICK, cv=3)
    assert accuracies(normalised)["rna alone"] < 0.7
    study = assess(blocks, Y, estimator=QUICK, cv=3, normalize="none")
    assert accuracies(study)["nir alone"] < 0.7 < 0.9 < accuracies(study)["rna alone"]
    assert normalised.checks["column"].tolist() == ["total"]
    assert study.importances["block"].value_counts().to_dict() == {"rna": 30, "nir": 3}

    study = assess(counts, Y, estimator=KSDA(effort="quick", normalize="total"), cv=3)
    assert study.checks.empty
    assert "share of its row's total" in describe(study._results)[0]


def test_compare_takes_recordings_and_refuses_blocks():
    random = np.random.default_rng(0)
    recordings = [random.normal(size=20 + row % 7) + 3 * label for row, label in enumerate(Y[:20])]
    assert compare({"ours": QUICK}, {"waves": (recordings, Y[:20])}, cv=2)["accuracy"].min() > 0.8
    with pytest.raises(ValueError, match="dictionary of blocks"):
        compare({"ours": QUICK}, {"two": ({"a": np.eye(60)}, Y)})
