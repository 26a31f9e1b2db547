"""`ksda.assess`, its report and its export."""

import html
import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from ksda import KDA, KSDA, assess
from ksda.data.names import positive_class
from ksda.report import EXPORTED
from ksda.report.summary import features_in_words
from tests.samples import blobs, spectra, xor

QUICK = KSDA(effort="quick")


def patients():
    """One column repeats the marker, one is a second marker, and the rest say nothing."""
    random, y = np.random.default_rng(0), np.where(np.arange(80) % 4, "healthy", "bösartig")
    X = pd.DataFrame(random.normal(size=(80, 14))).add_prefix("gene ")
    X["gene 3"] += 3 * (y != "healthy")
    X["gene 8"] -= 2.5 * (y != "healthy")
    X["twin"] = X["gene 3"] + 0.05 * random.normal(size=80)
    X["site"] = random.choice(["north", "south"], 80)
    X.iloc[:3, 0] = np.nan
    return X.set_axis(pd.Index([f"S{row}" for row in range(80)], name="scan")), y


@pytest.fixture(scope="module")
def study():
    return assess(*patients(), repeats=2, panel=2)


@pytest.fixture(scope="module")
def folder(study, tmp_path_factory):
    study.export(folder := tmp_path_factory.mktemp("study") / "new" / "results")
    return folder


def test_the_frames_have_their_columns(study):
    assert list(study.metrics) == ["metric", "class", "value", "low", "high"]
    released = "column importance low high highest_in stability"
    assert " ".join(study.importances) == f"{released} effect p_value q_value"
    assert " ".join(study.held_out) == (
        "row scan repeat fold true prediction probability_bösartig probability_healthy"
    )
    first, second = (rows.reset_index() for _, rows in study.held_out.groupby("repeat"))
    assert first["scan"].tolist() == second["scan"].tolist() == list(patients()[0].index)
    assert (first["fold"] != second["fold"]).mean() > 0.5
    assert pickle.loads(pickle.dumps(study)).verdict == study.verdict


def test_held_out_rows_are_scikit_learns_own_cross_validation():
    X, y = blobs(45, gap=1)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    found = assess(X, y, estimator=QUICK, cv=3, n_jobs=2)
    expected = cross_val_predict(QUICK, X, y, cv=folds, method="predict_proba")
    np.testing.assert_allclose(found.held_out.filter(like="probability"), expected, atol=1e-9)
    np.testing.assert_allclose(found.model.transform(X), clone(QUICK).fit(X, y).transform(X))


def test_exported_metrics_recompute_from_the_exported_rows(folder):
    rows = pd.read_csv(folder / "held_out.csv")
    table = pd.read_csv(folder / "metrics.csv", keep_default_na=False)
    pair, sick = (rows["true"], rows["prediction"]), {"pos_label": "bösartig"}
    expected = {
        ("accuracy", ""): metrics.accuracy_score(*pair),
        ("balanced_accuracy", ""): metrics.balanced_accuracy_score(*pair),
        ("auc", ""): metrics.roc_auc_score(rows["true"], rows["probability_healthy"]),
        ("log_loss", ""): metrics.log_loss(rows["true"], rows.filter(like="probability")),
        ("sensitivity", "bösartig"): metrics.recall_score(*pair, **sick),
        ("specificity", "bösartig"): metrics.recall_score(*pair, pos_label="healthy"),
        ("precision", "bösartig"): metrics.precision_score(*pair, **sick),
    }
    found = table.set_index(["metric", "class"])["value"]
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    confusion = pd.read_csv(folder / "confusion.csv", index_col=0)
    np.testing.assert_array_equal(confusion, metrics.confusion_matrix(*pair))


def test_importances_give_the_markers_with_their_direction(study):
    table = study.importances.set_index("column")
    leading = table[:3]
    assert leading["highest_in"].to_dict() == {
        "gene 3": "bösartig",
        "twin": "bösartig",
        "gene 8": "healthy",
    }
    assert (leading["stability"] == 1).all()
    assert table[3:]["stability"].mean() < 0.6
    assert table.eval("low <= importance <= high").all()
    assert table.loc["site", "highest_in"] == ""
    np.testing.assert_allclose(
        table.loc[study.model.feature_names_in_, "importance"], study.model.feature_importances_
    )


def test_a_panel_passes_over_a_column_that_repeats_another(study):
    assert set(study.panel["column"]) in ({"gene 3", "gene 8"}, {"twin", "gene 8"})
    accuracies = study.comparison.query("metric == 'accuracy'").set_index("model")["value"]
    assert list(accuracies.index) == ["KSDA", "Panel of 2", "Random forest"]
    assert accuracies.min() > 0.9


def test_figures_are_a_journal_column_wide_and_keep_their_text(folder):
    of_other_studies = ("novelty", "subgroups", "roc_batches", "acceptance", "differences")
    assert {path.name for path in folder.glob("[!.]*")} == {
        n for n in EXPORTED if not n.startswith(of_other_studies)
    }
    for path in folder.glob("*.svg"):
        width = float(ElementTree.parse(path).getroot().get("width").removesuffix("pt"))
        assert width / 72 * 25.4 == pytest.approx(85)
        assert b"/Type3" not in path.with_suffix(".pdf").read_bytes()
    assert "bösartig: AUC" in (folder / "roc.svg").read_text(encoding="utf-8")


@pytest.mark.usefixtures("empty_pdfs")
def test_the_methods_say_what_was_run_and_cite_only_that(study, folder):
    text = (folder / "methods.txt").read_text(encoding="utf-8")
    for fact in ("repeated 2 times", "seeds 0 to 1", "3 missing", "Ambroise C", "Breiman L"):
        assert fact in text
    assert re.search(r"ksda \d.*scikit-learn \d", text)
    assert "Barker" not in text
    assess(*blobs(30), estimator=make_pipeline(StandardScaler(), LinearSVC())).export(folder)
    assert not (folder / "panel.csv").exists()
    assert not re.search("panel|You et al|DeLong", (folder / "methods.txt").read_text("utf-8"))


def test_the_report_describes_the_fitted_model_and_a_notebook_shows_it(study, tmp_path):
    study.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for member in pd.DataFrame(study.model.members_).itertuples():
        words = features_in_words(member.representation)
        assert f"{words} (weight {member.weight:.0%}," in html.unescape(page)
    assert "kernel width" not in page
    framed = html.unescape(re.search(r'srcdoc="(.*)"', study._repr_html_(), re.S)[1])
    assert framed == page + '<base href="about:srcdoc">'
    with pytest.raises(ValueError, match="web page"):
        study.report(tmp_path / "report.pdf")


def test_the_report_says_whether_the_kernel_gained(study):
    assert "no gain over it was shown" in study._repr_html_()
    X, y = xor(100, n_noise=0)
    wide = X @ np.random.default_rng(0).normal(size=(2, 100))
    assert re.search("PLS-DA scored.*gained on it", assess(wide, y, estimator=QUICK)._repr_html_())


def test_the_baseline_is_not_hobbled_by_small_units():
    X, y = blobs(40, 2, gap=4)
    scores = assess(1e-12 * X, y, estimator=QUICK, cv=2).comparison.set_index(["model", "metric"])
    assert scores.loc[("Random forest", "accuracy"), "value"] == 1


def test_a_curves_figure_follows_its_wavelengths(tmp_path):
    X, y = spectra(40, 60, bump=3)
    frame = pd.DataFrame(X, columns=[f"{1700 - 10 * place} nm" for place in range(60)])
    found = assess(frame, y, estimator=QUICK)
    figure = found._gallery.figures["importances"]
    means, _, shares = figure.axes
    np.testing.assert_allclose(means.lines[1].get_ydata(), X[y == 1].mean(axis=0))
    np.testing.assert_allclose(shares.lines[0].get_ydata(), 100 * found.model.feature_importances_)
    assert (shares.get_xlim(), shares.get_xlabel()) == ((1700, 1110), "Wavelength (nm)")


def test_long_names_stay_inside_every_figure():
    X, y = blobs(60, 4)
    names = np.array([f"{'Wide name ' * 5}{letter}{' of a class' * 3}" for letter in "ABCD"])
    frame = pd.DataFrame(X, columns=[f"{'MEASUREMENT ' * 6}{number}" for number in range(4)])
    for name, figure in assess(frame, names[y], estimator=QUICK)._gallery.figures.items():
        drawn = figure.get_tightbbox()
        assert drawn.min.min() >= 0, name
        assert (drawn.max <= figure.get_size_inches()).all(), name
        assert not any(
            legend.get_window_extent().overlaps(ax.get_tightbbox())
            for legend in figure.legends
            for ax in figure.axes
        )


@pytest.mark.parametrize("form", [list, pl.DataFrame, sparse.coo_array, "dask", "gram"])
def test_every_form_of_x_gives_the_same_study(form):
    X, y = blobs(40, 2, gap=0.7)
    model = KDA(kernel="linear", alpha=1, feature_scaling="none")
    expected = assess(X, y, estimator=model).held_out
    if form == "gram":
        X, model = X @ X.T, model.set_params(kernel="precomputed")
    else:
        X = pytest.importorskip("dask.array").from_array(X) if form == "dask" else form(X)
    found = assess(X, y, estimator=model)
    assert found.held_out["prediction"].equals(expected["prediction"])
    assert "KDA" in set(found.comparison["model"])


def test_rows_without_weight_are_neither_fitted_nor_tested():
    X, y = blobs(60, 2, gap=4)
    y[:10] = 1 - y[:10]
    found = assess(X, y, estimator=QUICK, sample_weight=(np.arange(60) >= 10) * (1 + y))
    assert found.held_out["row"].tolist() == list(range(10, 60))
    assert found.held_out.eval("true == prediction").all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "at least 2"),
        ({"repeats": 0}, "repeats"),
        ({"panel": 5}, "the 4 columns"),
        ({"positive": 7}, "none of the classes"),
        ({"groups": [1, 2]}, "groups has 2 entries"),
        ({"groups": [1] * 90}, "two groups"),
        ({"estimator": StandardScaler()}, "classifier"),
        ({"estimator": LinearSVC(), "panel": 2}, "one importance for each column"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        assess(*blobs(), **options)


@pytest.mark.parametrize(("names", "twice"), [(list("aabc"), "a"), ([1, "1", "b", "c"], "1")])
def test_columns_of_one_name_are_refused(names, twice):
    X, y = blobs()
    with pytest.raises(ValueError, match=f"more than one column named '{twice}'"):
        assess(pd.DataFrame(X, columns=names), y)


def test_missing_labels_are_named():
    with pytest.raises(ValueError, match="y is None"):
        assess(blobs()[0], None)


def test_progress_goes_to_standard_error(capsys):
    assess(*blobs(30), estimator=QUICK, verbose=True)
    printed = capsys.readouterr()
    assert (printed.out, bool(re.search("Testing.*100%", printed.err))) == ("", True)


@pytest.mark.parametrize(
    ("names", "sizes", "expected"),
    [
        (["case", "control"], [20, 20], "case"),
        (["cancer", "Healthy"], [30, 10], "cancer"),
        (["a", "b"], [10, 30], "a"),
        (["a", "b"], [20, 20], "b"),
        (["benign", "normal"], [10, 30], "benign"),
        ([0, 1], [10, 30], 1),
        ([-1.0, 1.0], [10, 30], 1.0),
        ([1, 2], [10, 30], 1),
        ([False, True], [10, 30], True),
        (["no", "yes"], [10, 30], "yes"),
        (["non-tumour", "tumour"], [10, 30], "tumour"),
        (["NonResponder", "Responder"], [10, 30], "Responder"),
        (["Apc", "wild type"], [30, 10], "Apc"),
        (["AD", "Healthy_Controls"], [30, 10], "AD"),
        (["ER+", "ER-"], [30, 10], "ER+"),
        (["exposed", "unexposed"], [30, 10], "exposed"),
        (["other", "tumor"], [10, 30], "tumor"),
        (["abnormal", "normal"], [30, 10], "abnormal"),
        (["north", "south"], [10, 30], "north"),
    ],
)
def test_the_positive_class_is_not_the_controls(names, sizes, expected):
    assert names[positive_class(None, np.array(names), sizes)] == expected
