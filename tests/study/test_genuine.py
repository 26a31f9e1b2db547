"""The study of one class, from the command line and from Python."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ksda
from ksda import OneClassKDA, assess
from ksda.report import EXPORTED
from tests.commands import error_from, output_of, run, write
from tests.samples import blobs, spectra, strokes


def herbs(n_rows=90, seed=0):
    X, y = blobs(n_rows, gap=5, seed=seed)
    return X, np.array(["oregano", "olive", "myrtle"])[y]


def found_by(*arguments):
    return json.loads(output_of(*arguments, "--json"))


def test_the_figures_are_those_of_models_that_saw_only_the_other_folds_genuine_rows():
    X, y = herbs()
    lots = np.arange(90) // 3  # so that the genuine and the others share lots
    study = assess(X, y, genuine="oregano", groups=lots, batch="none")
    table, is_genuine = study.held_out, y == "oregano"
    assert table.groupby(lots)["fold"].nunique().max() == 1
    for fold, own in table.groupby("fold"):
        trains = is_genuine & (table["fold"] != fold)
        model = OneClassKDA().fit(X[trains], groups=lots[trains])
        np.testing.assert_allclose(
            own["distance"], model.score_samples(X[own.index]) / model.offset_
        )
    metrics = study.metrics.set_index(["metric", "class"])["value"]
    is_accepted = table["prediction"] == "oregano"
    assert metrics["genuine_accepted", ""] == pytest.approx(is_accepted[is_genuine].mean())
    assert metrics["others_rejected", "olive"] == pytest.approx(
        1 - is_accepted[y == "olive"].mean()
    )
    alone = OneClassKDA().fit(X[is_genuine], groups=lots[is_genuine])
    np.testing.assert_allclose(study.model.score_samples(X), alone.score_samples(X))


def test_the_intervals_cover_what_the_final_model_does():
    covered = []
    for random in map(np.random.default_rng, range(30)):
        y = np.repeat([0, 1], [40, 100])
        study = assess(random.normal(size=(140, 8)) + 1.1 * y[:, None], y, genuine=0)
        new = random.normal(size=(1000, 8))
        truth = np.mean(study.model.predict(new) == 1), np.mean(study.model.predict(new + 1.1) < 0)
        covered.append((study.metrics["low"][:2] <= truth) & (truth <= study.metrics["high"][:2]))
    assert (np.mean(covered, axis=0) >= 0.85).all()


def test_noise_is_not_told_apart():
    X = np.random.default_rng(0).normal(size=(80, 300))
    assert assess(X, np.arange(80) % 2, genuine=1).verdict.startswith("No difference was found")


def test_a_model_is_fitted_saved_inspected_and_tested_on_new_rows_alone():
    (X, y), (new, truth) = herbs(), herbs(60, seed=1)
    write("herbs.csv", X, herb=y)
    found = found_by("fit", "herbs.csv", "--genuine", "Oregano", "--level", 0.9, "-o", "m.ksda")
    assert (found["genuine"], found["level"], found["others_rejected"]) == ("oregano", 0.9, 1)
    assert found["verdict"] == "“oregano” is told apart from the other samples."
    manual = (Path(__file__).parents[2] / "docs" / "json.md").read_text(encoding="utf-8")
    assert [key for key in found if f"`{key.removesuffix('_interval')}`" not in manual] == []
    assert found_by("inspect", "m.ksda")["genuine"] == "oregano"
    assert "genuine accepted" in output_of("inspect", "m.ksda")

    write("later.csv", np.vstack([X[y == "oregano"], new]), herb=["oregano"] * 30 + [*truth])
    later = found_by("evaluate", "m.ksda", "later.csv")
    accepted = ksda.load("m.ksda").predict(pd.DataFrame(new).add_prefix("x"))[truth == "oregano"]
    assert (later["rows"], later["genuine_accepted"]) == (60, pytest.approx(np.mean(accepted == 1)))

    write("fakes.csv", new[truth == "olive"], herb="olive")
    assert "give --genuine 'oregano'" in error_from("evaluate", "m.ksda", "fakes.csv")
    fakes = found_by("evaluate", "m.ksda", "fakes.csv", "--genuine", "oregano")
    assert (fakes["genuine_accepted"], fakes["others_rejected"], fakes["auc"]) == (None, 1, None)
    swapped = found_by("evaluate", "m.ksda", "fakes.csv", "--genuine", "olive")
    assert swapped["verdict"].startswith("Too many genuine samples")


def test_one_class_needs_no_flag_and_no_labels_need_a_name():
    X = blobs(40, 1)[0]
    labelled = found_by("fit", write("one.csv", X, herb="oregano"))
    bare = found_by("fit", write("bare.csv", X), "--genuine", "oregano")
    assert labelled["genuine_accepted"] == bare["genuine_accepted"] > 0.85
    assert (labelled["genuine"], labelled["others_rejected"]) == ("oregano", None)
    assert assess(X, estimator=OneClassKDA()).metrics["value"][0] == bare["genuine_accepted"]
    assert OneClassKDA().fit(ksda.read("one.csv")).genuine_ == "oregano"


def test_labels_that_were_overlooked_never_train_as_genuine():
    X, y = herbs()
    write("constant.csv", X, herb=y, lab="north")
    assert "--target" in error_from("fit", "constant.csv")
    pd.DataFrame(X).add_prefix("x").assign(herb=y).iloc[:, ::-1].to_csv("first.csv", index=False)
    assert "--target" in error_from("fit", "first.csv", "--genuine", "oregano")


def test_what_cannot_be_studied_is_named():
    X, y = herbs()
    write("herbs.csv", X, herb=y)
    refusal = error_from("fit", "herbs.csv", "--genuine", "mint")
    assert "genuine class 'mint' is none of the classes: 'myrtle', 'olive'" in refusal
    flags = "--genuine", "oregano", "--kernel", "rbf", "--panel", 2
    assert "takes no --kernel, --panel" in error_from("fit", "herbs.csv", *flags)
    with pytest.raises(ValueError, match="at least 8 independent samples"):
        assess(*herbs(21), genuine="olive")
    with pytest.warns(UserWarning, match="only 8 independent genuine samples"):
        assess(*herbs(24), genuine="olive")
    with pytest.raises(ValueError, match="takes no option"):
        assess(X, y, genuine="olive", permutations=9)
    with pytest.warns(UserWarning, match="only 10 independent genuine samples"):
        assess(*herbs(30), genuine="olive")


def test_batches_are_held_out_or_said_to_be_untested():
    random, day = np.random.default_rng(0), np.arange(120) // 10
    X = random.normal(size=(120, 20)) + random.normal(0, 2, (12, 20))[day]
    # The others differ only in their days, so they are rejected only if days are not allowed for.
    path = write("days.csv", X, day=day, herb=np.where(day < 9, "oregano", "olive"))
    found = found_by("fit", path, "--genuine", "oregano", "--batch", "day")
    assert found["validation"].endswith("on whole batches of “day”")
    assert found["others_rejected"] < 0.4

    write(path, X, day=day // 6, herb=np.where(day < 6, "oregano", "olive"))
    assert "for their batch alone" in error_from(
        "fit", path, "--genuine", "oregano", "--batch", "day"
    )
    write(path, X, day=day // 4, herb=np.where(day < 6, "oregano", "olive"))
    said = run("fit", path, "--genuine", "oregano", "--batch", "day").stdout
    assert "left out 40 row(s) whose value of 'day' holds no genuine sample" in said


@pytest.mark.usefixtures("empty_pdfs")
@pytest.mark.parametrize("samples", [herbs, spectra, strokes])
def test_the_report_and_the_export_show_where_the_others_differ(samples):
    X, y = samples(90)
    study = assess(X, y, genuine=y[0])
    study.report("report.html")
    study.export("out")
    page = Path("report.html").read_text(encoding="utf-8")
    assert study.verdict in page
    assert study.verdict in repr(study)
    assert study.verdict in study._repr_html_()
    assert page.count("<img") >= 2
    written = {path.name for path in Path("out").glob("[!.]*")}
    assert {"acceptance.svg", "differences.svg"} < written < set(EXPORTED)
    shares = pd.read_csv("out/differences.csv")["share"]
    assert shares.sum() == pytest.approx(1)
    if samples is spectra:  # the bump lies at two thirds of the length
        assert abs(shares.idxmax() - 80) < 5


def test_level_sets_the_rate_of_a_classifiers_novelty():
    X, y = herbs()
    output_of("fit", write("a.csv", X, herb=y), "--effort", "quick", "--level", 0.8, "-o", "m.ksda")
    new, truth = herbs(600, seed=1)
    assert 70 < found_by("evaluate", "m.ksda", write("b.csv", new, herb=truth))["novel_rows"] < 170
    assert "where 1 in 5 is usual" in output_of("evaluate", "m.ksda", "b.csv")
