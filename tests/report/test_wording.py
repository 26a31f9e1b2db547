"""What a study says of a weak result, of its model, and of the cohort that it was trained on."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import ksda
from ksda import KDA, assess
from ksda.auto.policy import RECIPES
from ksda.report import summary, wording
from ksda.report.canvas import Canvas
from ksda.report.figures import _predictions, _scores
from ksda.report.page import describe
from ksda.report.summary import in_plain_words
from ksda.report.wording import as_percent
from ksda.study.new_batch import beside_training
from tests.commands import output_of, write
from tests.datasets import evaluated
from tests.samples import blobs

LINEAR = KDA(kernel="linear", alpha=1)


@pytest.fixture(scope="module")
def noise():
    X = np.random.default_rng(1).normal(size=(40, 12))
    return assess(X, np.arange(40) % 2, estimator=LINEAR, cv=2, panel=5)


def card(study, name):
    """The HTML of the page's table of this name."""
    return study._page().split(f'<div id="{name}"')[1].split("</table>")[0]


def with_p(results, p_value):
    return replace(results, finding=replace(results.finding, p_value=p_value))


def test_on_noise_the_markers_and_the_panel_each_say_that_they_mean_nothing(noise):
    found = summary.what_was_found(noise._results)
    assert "this panel means nothing here" in found["Panel of 5"]
    assert "mean nothing here" in found["Leading features"]
    assert "Misclassified" not in found
    assert "this panel means nothing here" in card(noise, "panel")
    figure = noise._gallery.figures["importances"]
    assert figure.get_suptitle().endswith("these markers mean nothing here.")


def test_a_near_miss_gets_its_p_value_and_other_words_than_noise(noise):
    near, far = (summary.what_was_found(with_p(noise._results, p)) for p in (0.02, 0.46))
    assert "(p = 0.02). That hints at a difference" in near["Verdict"]
    assert "(p = 0.46), so do not rely" in far["Verdict"]
    assert "may mean nothing" in near["Panel of 5"]


def test_a_weak_result_on_images_suggests_an_embedding_and_not_more_rows(noise):
    def on_images(results, network=""):
        results = replace(results)
        vars(results)["form"] = results.form._replace(picture=(32, 24, 3), network=network)
        return wording.on_the_verdict(results)

    weak, strong = (assess(*blobs(80, 2, gap=g), estimator=LINEAR, cv=2) for g in (0.6, 6))
    assert weak._results.finding.separates
    for results in (noise._results, with_p(noise._results, 0.02), weak._results):
        assert "at 32 by 24" in on_images(results)
        assert "--embedding dinov2" in on_images(results)
        assert "rows" not in on_images(results)
        assert "embedding" not in wording.on_the_verdict(results)
    assert on_images(strong._results) == ""
    assert on_images(weak._results, "dinov2") == ""


def test_blocks_are_named_and_one_sentence_says_what_they_add_to_the_covariates():
    (X, y), ages = blobs(60, 2, gap=4), pd.DataFrame({"age": np.arange(60.0) % 7})
    model, blocks = KDA(effort="quick"), {"genes": pd.DataFrame(X).add_prefix("g")}
    study = assess(blocks, y, estimator=model, cv=2, sheet=ages, covariates=["age"])
    results = study._results
    found = summary.what_was_found(results)
    assert found["Rows taken as"] == "the blocks genes (4 columns), covariates"
    assert "covariates alone: accuracy" in found["Parts"]
    alone = results.parts["covariates"].hits.mean()
    assert f"add to the covariates: accuracy goes from {alone:.1%} to 100.0%" in repr(found)
    assert card(study, "leading").split("<small>")[1].startswith("genes; highest in")


def test_the_members_are_put_in_plain_words():
    def words(*members):
        names = ("representation", "kernel", "weight", "block")
        return in_plain_words([dict(zip(names, each, strict=False)) for each in members])

    assert words(("linear", "linear", 1)) == "a linear model of the readings as they are"
    assert words(("shared covariance, class means", "rbf", 1)).startswith("a linear model")
    assert words(("new", "rbf", 0.4), ("robust", "rbf", 0.3), ("robust", "laplacian", 0.3)) == (
        "a nonlinear blend of standardised columns (60%) and new (40%)"
    )
    assert words(("stretched: convolutions", "rbf", 0.7, "ecg"), ("robust", "rbf", 0.3, "lab")) == (
        "a nonlinear blend of short patterns after stretching to one length in “ecg” (70%) and "
        "standardised columns in “lab” (30%)"
    )
    assert not [each.name for each in RECIPES if words((each.name, "rbf", 1)).endswith(each.name)]


def test_legends_of_long_names_are_whole():
    names = np.array([f"{'Widely differentiated mammary ' * 3:.66} {n:03}" for n in range(25)])
    y = np.arange(100) % 25
    X = np.random.default_rng(0).normal(size=(len(y), 3)) + y[:, None] % [3, 4, 5]
    results = assess(X, names[y], estimator=LINEAR, cv=2)._results
    for picture in [*_scores(results), *_predictions(results)]:
        if picture.name in ("scores", "roc"):
            figure = Canvas([]).draw(picture.paint, picture.aspect, is_wide=picture.is_wide)
            figure.draw_without_rendering()
            texts = figure.legends[0].findobj(Text)
            boxes = [text.get_window_extent() for text in texts]
            assert all(0 <= box.x0 <= box.x1 <= figure.bbox.x1 and box.y0 >= 0 for box in boxes)
            shown = {" ".join(text.get_text().split()).split(":")[0] for text in texts} - {""}
            assert len(shown & set(names)) == len(shown) == (25 if picture.name == "scores" else 4)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, (X, y) = tmp_path_factory.mktemp("cohort"), blobs(120, 2, gap=2)
    flags = ["--kernel", "linear", "--alpha", 1, "-o", folder / "model.ksda"]
    printed = output_of("fit", write(folder / "first.csv", X, label=y), *flags)
    return folder / "model.ksda", printed.split("Held-out accuracy:")[1].split()[0]


def on_batch(model, n_rows, gap, relabel=lambda y: y):
    X, y = blobs(n_rows, 2, gap=gap, seed=1)
    return evaluated(model, X, relabel(y))


def test_evaluate_sets_the_training_cohort_beside_the_batch(trained, tmp_path, monkeypatch):
    for name in ("_scores", "_predictions"):  # drawing is slow, and test_evaluate.py does it
        monkeypatch.setattr(f"ksda.report.figures.{name}", lambda _: [])
    (path, accuracy), (X, y) = trained, blobs(80, 2, gap=2, seed=1)
    X[17] *= 40
    batch = write(tmp_path / "new.csv", X, id=[f"S{row}" for row in range(80)], label=y)
    printed = output_of("evaluate", path, batch, "--report", tmp_path / "new.html")
    page = (tmp_path / "new.html").read_text(encoding="utf-8").replace("&#39;", "'")
    top, methods = page.split('id="methods"')
    for text in (printed, top, methods):
        assert all(fact in text for fact in ("120 rows", accuracy, "figures held"))
    assert "is usual: S17" in printed
    assert "The strangest first</dt><dd>S17" in top


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_figures_fall_or_cannot_be_compared(trained):
    def outcomes(results):
        return {wording.pair_name(results, p): p.outcome for p in beside_training(results)}

    model = ksda.load(trained[0])
    swapped = on_batch(model, 80, 2, lambda y: 1 - y)
    assert set(outcomes(swapped).values()) == {"fell"}
    assert "how this batch's labels are coded" in wording.on_the_verdict(swapped)
    assert not next(_scores(swapped)).warning
    assert outcomes(on_batch(model, 4, 2))["accuracy"] == "unclear"
    one_class = outcomes(on_batch(model, 80, 2, np.ones_like))
    assert one_class["accuracy"] == "other classes"
    assert one_class["sensitivity for “1”"] == "fell"


def test_a_refit_forgets_the_study_and_gives_only_its_size(trained):
    results = on_batch(ksda.load(trained[0]).fit(*blobs(50, 2, gap=2)), 40, 2)
    assert wording.training_study(results).startswith("50 rows. The model file does not hold")
    assert not wording.whether_it_held(results)
    assert "trained on 50 rows" in describe(results)[0]


def test_a_probability_is_not_rounded_to_a_certainty():
    assert list(map(as_percent, [0, 1e-5, 0.5, 0.99999])) == ["0.0%", "<0.1%", "50.0%", ">99.9%"]
