"""What a study's figures show, and what their captions say."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from ksda import KDA, assess
from ksda.core.representations.base import Block
from ksda.report import charts
from ksda.report.canvas import Canvas
from ksda.report.page import captions
from ksda.report.scatter import Dots, projected
from tests.datasets import evaluated
from tests.samples import blobs

LINEAR = KDA(kernel="linear", alpha=1)


@pytest.mark.parametrize("gap", [0, 4])
def test_the_scores_figure_warns_where_no_separation_was_found(gap):
    study = assess(*blobs(40, 2, gap=gap), estimator=LINEAR, cv=2)
    gallery, caption = study._gallery, captions(study._results, study._gallery)["scores"][1]
    assert "chosen on all rows" in caption
    for text in (caption, gallery.svgs["scores"].decode()):
        assert ("No separation was found" in text) == (gap == 0)
    texts = [
        text for each in gallery.figures.values() for text in each.findobj(Text) if text.get_text()
    ]
    assert {round(text.get_fontsize(), 1) for text in texts} == {7}  # as the manual says


@pytest.mark.parametrize("plot", [charts.roc, charts.precision_recall])
def test_the_few_named_curves_differ_in_colour(plot):
    y = np.arange(370) % 37
    centres = np.where(y % 12, 10 * y, 0)  # the worst four would all have the first colour
    X = np.random.default_rng(0).normal(centres)[:, None]
    results = assess(X, y, estimator=LinearDiscriminantAnalysis(), cv=2)._results
    plot(results, ax := Figure().subplots())
    named = [handle.get_color() for handle in ax.get_legend().legend_handles]
    assert len(set(named)) == 4
    assert [line.get_color() for line in ax.lines if len(line.get_xdata()) > 2] == named


def along(places, n_classes=3):
    table = pd.DataFrame({"column": list(map(str, places)), "importance": 1, "low": 0, "high": 2})
    means, figure = pd.DataFrame(np.ones((n_classes, len(places)))), Figure()
    block = Block("curve", 0, (len(places),), np.array(places, dtype=float))
    charts.along_a_curve(table, means, block, "Importance", ax=figure.subplots())
    return figure.axes


@pytest.mark.parametrize(
    ("places", "breaks"),
    [
        (np.r_[3000:2960:-4, 1800:1740:-6], [10]),
        (np.r_[0:10, 50, 100:110], [10, 12]),
        (np.r_[400:410, 410:510:10], []),
        (2 ** np.arange(12), []),
    ],
    ids=["cut out", "a lone reading", "coarser", "doubling"],
)
def test_lines_break_only_where_a_region_was_cut_out(places, breaks):
    for ax in along(places):
        assert np.flatnonzero(np.isnan(ax.lines[0].get_ydata())).tolist() == breaks
    assert len(ax.collections[0].get_paths()) == len(breaks) + 1


def test_class_means_differ_in_their_markers_or_the_caption_says_that_they_are_unnamed():
    assert [line.get_marker() for line in along(range(20))[0].lines] == ["o", "s", "^"]
    X, y = np.random.default_rng(0).normal(size=(52, 20)), np.arange(52) % 13
    model = KDA(effort="quick", structure="curve")
    study = assess(X, y, estimator=model, cv=2)
    assert "not named" in captions(study._results, study._gallery)["importances"][1]


@pytest.mark.parametrize("ratios", [[0.2, 0.99, 1.01, 7], [0.1, 0.99, 1.01, 10]])
def test_no_bar_of_novelty_straddles_the_threshold(ratios):
    charts.novelty(np.array(ratios), ax := Figure().subplots())
    counts, edges, _ = ax.patches[0].get_data()
    assert (counts[edges[1:] <= 1].sum(), counts[edges[:-1] >= 1].sum()) == (2, 2)


def test_a_missing_font_is_reported_once(tmp_path):
    X, y = blobs(30, 2)
    letter = "\U00013000\U00017000\U0001b170"  # hieroglyphs, Tangut and Nüshu
    if not Canvas([letter]).undrawable:
        pytest.skip("This machine has fonts for them all.")
    study = assess(X, np.array(["a", letter])[y], estimator=LINEAR, cv=2)
    with pytest.warns(UserWarning, match="No installed font.*font cache") as caught:
        study.export(tmp_path)
    assert len(caught) == 1


@pytest.mark.parametrize("n_axes", [1, 2])
def test_each_drawn_dot_has_its_spot_and_very_many_rows_have_a_bounded_number(n_axes, monkeypatch):
    monkeypatch.setattr("ksda.study.verdict.SHUFFLES", 9)
    model, (X, y) = KDA(kernel="linear", alpha=1).fit(*blobs(40, 2)), blobs(7000, 2)
    X[-1] *= 40
    results = evaluated(model, X, y, np.arange(7000))
    results = replace(results, answers=replace(results.answers, novelty=np.r_[np.zeros(6999), 9]))
    dots, ax = Dots(results, X[:, :n_axes], y), Figure().subplots()
    dots.ring(projected(X[:, :n_axes], y, [0, 1], np.ones(n_axes), ax=ax))
    spots = dots.spots(ax)
    assert 2000 < len(spots) <= 3010
    assert "row 6999 (6999)" in [spot.name for spot in spots if spot.is_ringed]
    shares = np.array([[spot.across, 100 - spot.down] for spot in spots]) / 100
    places = (ax.figure.transFigure - ax.transData).transform(shares)
    rows = [int(spot.name.split()[1]) for spot in spots]
    np.testing.assert_allclose(places[:, 0], X[rows, 0], atol=1e-6)
    drawn = np.vstack([each.get_offsets() for each in ax.collections[:2]])
    assert {*map(tuple, drawn.round(5).tolist())} <= {*map(tuple, places.round(5).tolist())}


def test_a_dot_that_a_single_hold_out_did_not_test_says_so():
    X, y = blobs(40, 2)
    results = assess(X, y, estimator=LINEAR, cv=2)._results
    vars(results)["samples"] = results.samples.drop(index=[3])
    spots = Dots(results, X[:, :2], y).spots(Figure().subplots())
    lines = {spot.name: spot.lines for spot in spots}
    assert lines["row 3"] == [f"Class: {y[3]}", "Not among the tested rows"]
    assert lines["row 4"][1].startswith("Probability of that class")
