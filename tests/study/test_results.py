"""Which samples a study names, and where the scores figure says that they are."""

import numpy as np
import pandas as pd
from sklearn.svm import LinearSVC

from ksda import KDA, assess
from ksda.report.wording import sample_names
from ksda.study.results import sample_table
from tests.datasets import evaluated, prepared
from tests.samples import blobs

FIXED = KDA(kernel="rbf", sigma=4, alpha=0.3)


def spoilt(seed=0):
    """S3 is multiplied by 40, and S8 has the wrong label."""
    random, y = np.random.default_rng(seed), np.arange(60) % 2
    X = random.normal(size=(60, 5)) + 5 * y[:, None]
    X[3] *= 40
    y[8] = 1
    return pd.DataFrame(X, pd.Index([f"S{row}" for row in range(60)], name="id")), y


def test_an_outlier_and_a_wrong_label_come_first_and_are_named():
    study = assess(*spoilt(), estimator=FIXED, cv=3, repeats=2)
    table = study.samples
    assert list(table) == ["id", "true", "prediction", "probability", "novelty", "flag"]
    assert table["id"][:2].tolist() == ["S3", "S8"]
    assert table["flag"].tolist() == ["outlier", "label in doubt", *[""] * 58]
    assert table["probability"][1:].is_monotonic_increasing
    assert "Outliers: S3\nLabels in doubt: S8\n" in repr(study)
    rows = study.held_out
    own = rows["probability_1"].where(rows["true"] == 1, rows["probability_0"])
    means = own.groupby(rows["id"]).mean()
    np.testing.assert_allclose(table["probability"], means[table["id"]])


def test_a_new_batch_has_its_samples_too_and_an_unknown_class_is_only_a_mistake():
    (X, y), (new, labels) = spoilt(), spoilt(1)
    model, labels[20] = KDA(kernel="rbf", sigma=4, alpha=0.3).fit(X[9:], y[9:]), 7
    results = evaluated(model, new, labels)
    assert ("unknown classes", ["7"], 1, 0) in results.cautions
    table = sample_table(results)
    flags = dict(table.loc[table["flag"] != "", ["id", "flag"]].to_numpy())
    assert flags == {"S3": "outlier", "S8": "label in doubt", "S20": "misclassified"}
    ratios = pd.Series(model.novelty_score(new) / model.novelty_threshold_, new.index)
    np.testing.assert_allclose(table["novelty"], ratios[table["id"]])


def test_clean_classes_that_overlap_have_mistakes_but_no_suspects():
    flags = set()
    for seed, gap in enumerate([0.3, 0.6, 1]):
        flags |= set(
            assess(*blobs(80, 2, gap=gap, seed=seed), estimator=FIXED, cv=3).samples["flag"]
        )
    assert flags == {"", "misclassified"}


def test_without_ids_or_probabilities_the_rows_keep_their_places():
    X, y = blobs(40, 2, gap=6)
    y[5], weights = 1 - y[5], np.r_[0, np.ones(39)]
    table = assess(X, y, estimator=LinearSVC(C=0.01), cv=2, sample_weight=weights).samples
    assert table.loc[0, ["row", "flag"]].tolist() == [5, "misclassified"]
    assert table[["probability", "novelty"]].isna().all(axis=None)


def test_an_id_that_repeats_gets_its_row():
    X, y = spoilt()
    data = prepared(X.rename(index={"S1": "S0"}), y)
    assert sample_names(data, [1, 2]) == ["S0 (row 1)", "S2"]


def test_reading_the_results_fits_nothing(monkeypatch):
    study = assess(*blobs(40, 2), estimator=KDA(kernel="linear", alpha=1), cv=2)
    with monkeypatch.context() as patched:
        patched.setattr("ksda.study.folds.fit_on", None)
        assert study._results.compared()["model"].unique().tolist() == ["KDA"]
        assert study.verdict in repr(study)
    assert study.comparison["model"].unique().tolist() == ["KDA", "Random forest"]
