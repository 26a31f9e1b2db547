"""The reader's flags and formats, in every command that reads data."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import PredefinedSplit

import ksda
from tests.commands import error_from, output_of, run, table_from
from tests.corpus import CASES, assert_mentions
from tests.samples import documents

JOINED = [CASES / "otu_table.tsv", "--metadata", CASES / "otu_metadata.tsv"]


def test_evaluate_joins_turns_and_drops_the_classes_that_fit_did(tmp_path):
    model = tmp_path / "model.ksda"
    earlier = pd.read_csv(CASES / "qc_rows.csv")
    numbers = earlier.select_dtypes(float)
    earlier[numbers.columns] += np.random.default_rng(0).normal(size=numbers.shape) * [
        numbers.std()
    ]
    earlier.assign(Sample="old" + earlier["Sample"]).to_csv("earlier.csv", index=False)
    said = output_of("fit", "earlier.csv", "--drop-class", "QC", "--kernel", "rbf", "-o", model)
    assert_mentions(said, 10, "QC")
    found = [
        json.loads(output_of("evaluate", model, *arguments, "--json"))
        for arguments in (
            [CASES / "qc_rows.csv"],
            [CASES / "samples_in_columns.csv"],
            [CASES / "series_matrix.txt"],
            [CASES / "intensities.tsv", "--metadata", CASES / "sample_sheet.tsv"],
        )
    ]
    assert {(each["rows"], each["accuracy"]) for each in found} == {(40, found[0]["accuracy"])}
    assert "half" in error_from("evaluate", model, *JOINED, "--below-limit", "x")


def test_compare_takes_the_flags(tmp_path):
    flags = ["--target", "Group", "--weights", "age", "--methods", "kda,lda", "--cv", 2]
    result = run("compare", *JOINED, *flags, "--n-jobs", 1, "-o", tmp_path / "out.csv")
    assert "joined" in result.stderr
    scores = pd.read_csv(tmp_path / "out.csv").groupby("method")
    assert scores.accuracy.min()["kda"] > 0.8
    assert "takes no weights" in scores.error.first()["lda"]


def test_weights_count_in_a_comparisons_fits_and_scores():
    data = np.arange(6.0)[:, None], [0, 0, 1, 0, 1, 1], None, [1, 1, 5, 3, 1, 1]
    folds = PredefinedSplit([-1, -1, -1, 0, 0, 0])
    found = ksda.compare({"commonest": DummyClassifier()}, {"a": data}, cv=folds)
    assert (found.accuracy[0], found.balanced_accuracy[0]) == pytest.approx((0.4, 0.5))


def test_rank_takes_methods_in_rows(tmp_path):
    scores = pd.DataFrame(np.random.default_rng(0).random((6, 3)), list("uvwxyz"), list("abc"))
    scores.to_csv(tmp_path / "upright.csv")
    scores.T.to_csv(tmp_path / "turned.csv.gz")
    expected = output_of("rank", tmp_path / "upright.csv")
    assert output_of("rank", tmp_path / "turned.csv.gz", "--transpose") == expected


@pytest.mark.parametrize("n_words", [40, 3000])
@pytest.mark.usefixtures("empty_pdfs")
def test_svmlight_from_fit_to_predictions(n_words, tmp_path):
    X, y = documents(60, n_words)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    data, model = tmp_path / "words.svm", tmp_path / "model.ksda"
    dump_svmlight_file(X, y, str(data), zero_based=False)
    output_of("fit", data, "--kernel", "rbf", "-o", model, "--export", tmp_path / "results")
    assert table_from("predict", model, data).prediction.tolist() == y.tolist()
    assert ksda.load(model).score(X[:, : ksda.load(model).n_features_in_], y) == 1
    assert "60 row(s) that the model was trained on" in error_from("evaluate", model, data)
    dump_svmlight_file(documents(60, n_words, 1)[0].toarray(), y, "new.svm", zero_based=False)
    assert json.loads(output_of("evaluate", model, "new.svm", "--json"))["accuracy"] > 0.9
    assert "failed" not in output_of("compare", data, "--methods", "kda", "--cv", 2, "--n-jobs", 1)


def test_rows_of_no_weight_teach_fit_nothing(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).lognormal(size=(24, 3)), columns=list("abc"))
    table = X.assign(site=list("uv") * 12, weight=1, label=list("ppqq") * 6)
    table.loc[0] = [-1, 1, 1, "w", 0, "p"]  # it could not be normalised, and has its own category
    table.to_csv(path := tmp_path / "table.csv", index=False)
    flags = ["--weights", "weight", "--normalize", "total", "--kernel", "rbf"]
    output_of("fit", path, *flags, "-o", tmp_path / "model.ksda")
    X, model = table[[*"abc", "site"]], ksda.load(tmp_path / "model.ksda")
    same = ksda.KSDA(normalize="total", kernel="rbf").fit(
        X, table.label, sample_weight=table.weight
    )
    with pytest.warns(UserWarning, match="'w'"):
        model.predict(X[1:].assign(site="w"))
    np.testing.assert_allclose(model.predict_proba(X[1:]), same.predict_proba(X[1:]), atol=1e-6)
