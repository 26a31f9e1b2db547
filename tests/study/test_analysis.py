"""Data that could fool a study's author, in either direction."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import ksda
from ksda import KSDA, assess, compare
from tests.commands import run, write
from tests.samples import blobs, subjects

NEAREST, LDA, QUICK = KNeighborsClassifier(1), LinearDiscriminantAnalysis(), KSDA(effort="quick")
NONE_FOUND = "No separation was found."


def whole(study, metric="accuracy"):
    return study.metrics.set_index(["metric", "class"]).loc[(metric, "")]


def test_a_minority_that_is_ranked_well_but_seldom_predicted_separates():
    X, y = np.random.default_rng(0).normal(size=(300, 5)), np.arange(300) < 30
    X[y, 0] += 1.2
    study = assess(X, y)
    assert study.verdict != NONE_FOUND
    assert study.held_out.query("true")["prediction"].mean() < 0.5


def test_a_minority_of_one_in_a_hundred_is_ranked_nearly_as_lda_ranks_it():
    def draw(n_rows, seed, shift=2.9):
        X, y = np.random.default_rng(seed).normal(size=(n_rows, 5)), np.arange(n_rows) % 100 == 0
        return X + np.outer(y, [shift, 0, 0, 0, 0]), y

    (X_new, y_new), gaps = draw(20_000, 9), []
    for seed in range(3):
        ours, lda = (clone(m).fit(*draw(1000, seed)).predict_proba(X_new) for m in (KSDA(), LDA))
        gaps.append(roc_auc_score(y_new, lda[:, 1]) - roc_auc_score(y_new, ours[:, 1]))
        assert ours[:, 1].mean() == pytest.approx(0.01, abs=0.007)
    assert np.mean(gaps) < 0.03
    assert not KSDA().fit(*draw(1000, 0, shift=0)).predict(X_new[:2000]).any()


def test_on_noise_the_interval_holds_chance_and_nothing_is_found():
    draws = (np.random.default_rng(seed).normal(size=(50, 5)) for seed in range(80))
    studies = [assess(X, np.arange(50) % 2, estimator=LDA, n_jobs=1) for X in draws]
    for metric in ("accuracy", "auc"):
        bounds = [whole(study, metric) for study in studies]
        assert sum(not each.low <= 0.5 <= each.high for each in bounds) <= 5
    assert sum(study.verdict != NONE_FOUND for study in studies) <= 4


@pytest.mark.parametrize(("width", "jitter"), [(5, 0), (5, 1e-6), (2, 1e-6), (500, 1e-3)])
def test_copies_and_near_copies_stay_in_one_fold(width, jitter):
    random = np.random.default_rng(0)
    X = np.tile(random.normal(size=(40, width)), (3, 1)) + jitter * random.normal(size=(120, width))
    study = assess(X, np.arange(120) % 2, estimator=QUICK)
    assert (study.held_out.groupby(np.arange(120) % 40)["fold"].nunique() == 1).all()
    assert study.verdict == NONE_FOUND
    assert "copies of a row kept together" in repr(study)


def test_copies_of_a_few_bits_stay_in_one_fold():
    X = np.tile(np.random.default_rng(0).integers(2, size=(40, 10)), (5, 1))
    study = assess(X, np.arange(200) % 2, estimator=QUICK)
    assert (study.held_out.groupby(np.arange(200) % 40)["fold"].nunique() == 1).all()
    assert study.verdict == NONE_FOUND


def test_noisy_replicates_are_held_out_together():
    X, y, groups = subjects()
    with pytest.warns(UserWarning, match="30 tight clusters of rows for replicates"):
        assert assess(X, y, estimator=NEAREST).verdict == NONE_FOUND
    assert whole(assess(X, y, estimator=NEAREST, groups="none")).value > 0.9
    assert assess(X, y, estimator=NEAREST, groups=groups).verdict == NONE_FOUND


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_ordinary_data_gets_no_warning(load):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        study = assess(*load(return_X_y=True, as_frame=True), estimator=LDA)
    assert "near copies" not in repr(study)


@pytest.mark.parametrize(("name", "prefix"), [("patient_id", "P"), ("subject", ""), ("who", "S")])
def test_a_repeated_subject_column_that_is_not_held_out_is_named_with_the_flag(
    name, prefix, tmp_path
):
    X, y = blobs(60, 2)
    names = {name: [f"{prefix}{100 + 2 * (row // 4) + label}" for row, label in enumerate(y)]}
    path = write(tmp_path / "data.csv", X, **names, label=y)
    assert f"--groups {name!r}" in run("fit", path, "--effort", "quick", "--groups", "none").stderr
    assert not run("fit", path, "--effort", "quick", "--groups", name).stderr


def test_classes_of_two_rows_are_named_and_have_no_say():
    X, y = blobs(128, 2, gap=4)
    y[:8] = np.repeat([2, 3, 4, 5], 2)
    study = assess(X, y, estimator=QUICK)
    assert study.verdict == "The classes separate well."
    assert "Too small to judge: 2, 3, 4, 5" in repr(study)


def test_many_rows_get_one_hold_out_unless_a_class_is_rare():
    X, y = blobs(6000)
    assert len(assess(X, y, estimator=LDA).held_out) == 1200
    y[:30] = 3
    assert assess(X, y, estimator=LDA).held_out["row"].tolist() == list(range(6000))


def test_the_permutation_test_shuffles_whole_subjects():
    assert "p = 0.05\n" in repr(assess(*blobs(gap=4), estimator=NEAREST, permutations=19))
    X, y, groups = subjects()
    assert assess(X, y, estimator=NEAREST, groups=groups, permutations=19).verdict == NONE_FOUND


def test_ten_subjects_can_show_a_perfect_separation():
    X, y, groups = subjects(10)
    assert assess(X + 10 * y[:, None], y, estimator=NEAREST, groups=groups).verdict != NONE_FOUND


def test_a_panel_is_chosen_inside_each_fold():
    X, y = np.random.default_rng(0).normal(size=(60, 1000)), np.arange(60) % 2
    study = assess(X, y, estimator=QUICK, panel=10)
    panel = study.comparison.set_index(["model", "metric"]).loc[("Panel of 10", "accuracy")]
    assert panel.low < 0.5 < panel.high
    leaked = pd.DataFrame(X).add_prefix("x")[study.panel["column"]]
    assert whole(assess(leaked, y, estimator=QUICK)).value > panel.value + 0.15


def test_two_groups_that_are_said_to_be_no_batches_each_test_the_other():
    batches = np.arange(60) // 30
    study = assess(*blobs(60, gap=4), estimator=QUICK, groups=batches, batch="none")
    assert study.held_out.groupby(batches)["fold"].nunique().tolist() == [1, 1]
    assert whole(study).value > 0.9


@pytest.mark.parametrize(("name", "width"), [("group", 2), ("oil", 20)])
def test_a_numbered_specimen_among_the_features_is_no_feature(name, width):
    X, y = blobs(60, 2, width)
    frame = pd.DataFrame(X).add_prefix("x").assign(**{name: 2 * (np.arange(60) // 6) + y})
    with pytest.warns(UserWarning, match=repr(name)):
        study = ksda.assess(frame, y, estimator=ksda.KSDA(effort="quick"))
    assert study.importances.set_index("column")["importance"][name] == 0


def noise_sorted_by_class():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))
    return X.assign(sample_id=range(60)), np.arange(60) // 30


def test_a_frames_id_is_no_feature_and_names_the_held_out_rows():
    with pytest.warns(UserWarning, match="left out 'sample_id'"):
        study = assess(*noise_sorted_by_class(), estimator=QUICK)
    assert study.verdict == NONE_FOUND
    assert study.held_out["sample_id"].tolist() == list(map(str, range(60)))


def test_another_librarys_estimator_gets_no_id_unasked():
    forest, (X, y) = RandomForestClassifier(10, random_state=0), noise_sorted_by_class()
    with pytest.warns(UserWarning, match="left out 'sample_id'"):
        study = assess(X, y, estimator=forest, panel=1, cv=2)
    assert study.verdict == NONE_FOUND
    assert "sample_id" not in [*study.model.feature_names_in_, *study.panel["column"]]

    def picking(*steps):
        return make_pipeline(make_column_transformer(*steps, remainder="passthrough"), forest)

    methods = {
        "bare": forest,
        "the rest": picking(("drop", [X.columns[1]])),
        "asked": picking(("passthrough", ["sample_id"])),
    }
    with pytest.warns(UserWarning, match="left out 'sample_id'"):
        means = compare(methods, {"noise": (X, y)}).groupby("method")["accuracy"].mean()
    assert max(means["bare"], means["the rest"]) < 0.7 < 0.85 < means["asked"]
    X.attrs["keep"] = ["sample_id"]
    assert compare({"kept": forest}, {"noise": (X, y)})["accuracy"].mean() > 0.85


@pytest.mark.parametrize("name", ["y", "groups", "sample_weight", "sheet"])
def test_what_has_the_index_of_x_in_another_order_is_refused(name):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)))
    y = pd.Series(np.arange(40) % 2)
    given = {"y": y} | {name: (y + 1).sample(frac=1, random_state=0)}
    with pytest.raises(ValueError, match="different indexes"):
        assess(X, **given)
    if name != "sheet":
        parts = [given.get(each) for each in ("y", "groups", "sample_weight")]
        with pytest.raises(ValueError, match="different indexes"):
            compare({"ours": QUICK}, {"data": (X, *parts)})
        named = {key: each.rename(index="S{}".format) for key, each in given.items()}
        with pytest.raises(ValueError, match="different indexes"):
            KSDA().fit(X.rename(index="S{}".format), **named)
