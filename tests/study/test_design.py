"""A study follows its design: its batches, its pairs and its totals. Noise must score as noise."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from ksda import KSDA, assess, compare, read
from ksda._utils.guards import InputError
from tests.commands import error_from, output_of, run, write

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NEAREST, RIDGE, LOGISTIC = KNeighborsClassifier(1), RidgeClassifier(), LogisticRegression()
QUICK = KSDA(effort="quick")
WELL, NONE_FOUND = "The classes separate well.", "No separation was found."


def noise(n_rows, width=20, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, width))


def separate(n_rows=60):
    y = np.arange(n_rows) % 2
    return noise(n_rows) + 1.5 * y[:, None], y


def confounded(shift=0.0):
    """Two batches that differ much, and five rows in six go with the class."""
    batch = np.arange(120) % 2
    y = batch ^ (np.arange(120) < 20)
    return noise(120) + 2 * noise(2, seed=1)[batch] + shift * y[:, None], y, batch


def sites(count=5, shift=0.5):
    site, y = np.arange(30 * count) // 30, np.arange(30 * count) % 2
    return noise(len(y)) + 0.7 * noise(count, seed=1)[site] + shift * y[:, None], y, site


def studied(X, y, estimator=LOGISTIC, groups=None, **sheet):
    return assess(X, y, estimator=estimator, groups=groups, sheet=pd.DataFrame(sheet), n_jobs=1)


def figure(study, metric="accuracy"):
    return study.metrics.set_index(["metric", "class"]).loc[metric, ""]


def actions(study):
    return dict(zip(study.checks["column"], study.checks["action"], strict=True))


def fitted(path, *flags):
    return json.loads(output_of("fit", path, "--effort", "quick", "--json", *flags))


# --- Too few batches to hold out ---


def test_noise_in_two_confounded_batches_scores_as_noise_everywhere(tmp_path):
    X, y, batch = confounded()
    path = write(tmp_path / "data.csv", X, batch=np.array(["A", "B"])[batch], status=y)
    assert fitted(path, "--batch", "none")["accuracy"] > 0.75
    found = fitted(path, "--export", "out", "--report", "page.html")
    assert found["design"] == {
        "subject": None,
        "batch": "batch",
        "paired": False,
        "normalize": None,
    }
    assert 0.35 < found["accuracy"] < 0.62
    assert not found["separation_found"]
    assert not found["cautions"]
    assert fitted(path, "--groups", "batch")["accuracy"] == found["accuracy"]
    assert f"AUC {found['auc']:.2f}" in (tmp_path / "out/roc.svg").read_text()
    for text in ((tmp_path / name).read_text() for name in ("out/methods.txt", "page.html")):
        assert "compared the classes only within 2 batch(es)" in text
    confusion = pd.read_csv("out/confusion.csv").to_numpy()[:, 1:]
    assert np.trace(confusion) / confusion.sum() == pytest.approx(found["accuracy"], abs=0.02)

    data = read(path, target="status")
    assert data.batch.tolist() == np.array(["A", "B"])[batch].tolist()
    frame = pd.read_csv(path)
    for study in (
        assess(data, estimator=QUICK),
        assess(data.X, data.y, groups=data.groups, estimator=QUICK),
        assess(data.X, data.y, batch=data.batch, estimator=QUICK),
        assess(frame.drop(columns="status"), frame["status"], estimator=QUICK),
    ):
        assert figure(study).value == pytest.approx(found["accuracy"])
    for given_as in (data, (frame.drop(columns="status"), y), (X, y, batch)):
        scores = compare({"ridge": RIDGE, "nearest": NEAREST}, {"noise": given_as})
        assert scores.groupby("method")["accuracy"].mean().max() < 0.65


def test_the_figures_within_batches_follow_from_the_held_out_rows():
    X, y, batch = confounded(0.5)
    study = assess(X, y, batch=batch, estimator=LOGISTIC)
    rows = study.held_out
    mixes = rows.groupby(["batch", "true"])["weight"].sum().unstack()
    assert (mixes[1] / mixes.sum(axis=1)).tolist() == pytest.approx([0.5, 0.5])
    accuracy = accuracy_score(rows["true"], rows["prediction"], sample_weight=rows["weight"])
    areas = [roc_auc_score(own["true"], own["probability_1"]) for _, own in rows.groupby("batch")]
    assert figure(study).value == pytest.approx(accuracy)
    assert figure(study, "auc").value == pytest.approx(np.average(areas, weights=mixes[1]))
    assert study.subgroups.query("metric == 'auc'")["value"].tolist() == pytest.approx(areas)
    assert study.verdict != NONE_FOUND
    assert (study.importances.empty, actions(study)) == (True, {"batch": "measured within"})


def test_a_class_that_is_its_batch_stops_the_study_but_not_the_reading(tmp_path):
    X, y = separate()
    path = write(tmp_path / "data.csv", X, seqRun=np.where(y, "A", "B"), status=y)
    assert "Class and batch cannot be told apart" in error_from("fit", path)
    assert "cannot be told apart" in run("inspect", path).stderr
    assert fitted(path, "--batch", "none")["accuracy"] > 0.9
    with pytest.raises(ValueError, match="measure some samples of each class in one batch"):
        studied(X, y, plate=2 * y + np.arange(60) // 30)
    named = np.where(y, "early", "late")
    assert studied(X, named, cohort=named, study_arm=np.where(y, "a", "b")).verdict == WELL


def test_a_class_with_a_batch_to_itself_is_named_and_the_others_are_measured():
    X, y = separate(90)
    day = np.arange(90) // 30
    study = studied(X, np.where(day == 2, "alone", y), day=day)
    assert study.verdict == WELL
    assert "left out alone (30 rows) as untestable" in repr(study)
    assert study.model.classes_.tolist() == ["0", "1"]


def test_batches_that_hold_different_classes_raise_the_level_of_chance():
    batch = np.arange(120) // 60
    y = 2 * batch + np.arange(120) % 2
    study = assess(noise(120) + 3 * batch[:, None], y, batch=batch, estimator=LOGISTIC)
    assert study.verdict == NONE_FOUND
    assert "where chance is 50.0%" in repr(study)


def test_a_drift_in_time_counts_only_if_the_rows_show_it():
    y, order = np.arange(120) // 60, np.arange(120)
    dates = (pd.Timestamp("2020-01-01") + pd.to_timedelta(order, "D")).strftime("%d.%m.%Y")
    assert actions(studied(noise(120), y, run_date=dates)) == {"run_date": "reported only"}
    with pytest.raises(ValueError, match="cannot be told apart"):
        studied(noise(120) + np.outer(order / 30, noise(1)), y, run_date=dates)


def test_a_drift_over_days_that_repeat_is_no_separation():
    y, day = np.arange(100) // 50, np.arange(100) // 5
    dates = (pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")).strftime("%Y-%m-%d")
    own_days = noise(100) + noise(20, seed=1)[day]
    assert actions(studied(own_days, y, run_date=dates)) == {"run_date": "held out whole"}
    with pytest.raises(ValueError, match="cannot be told apart"):
        studied(noise(100) + np.outer(day / 6, noise(1)), y, run_date=dates)


@pytest.mark.parametrize("stray", ["C", "", "NA"])
def test_a_few_stray_rows_make_no_third_batch(stray):
    X, y, batch = confounded(0.8)
    plate = np.array(["A", "B"], object)[batch]
    plate[[0, 1, 40, 41]] = stray
    study = studied(X, y, plate=plate)
    assert actions(study) == {"plate": "measured within"}
    assert figure(study).value > 0.8


def test_two_batch_columns_that_go_with_the_class_are_both_allowed_for():
    random, y = np.random.default_rng(0), np.arange(240) % 2
    plate, machine = y ^ (random.random((2, 240)) < 0.2)
    X = noise(240) + 2 * noise(2, seed=1)[plate] + 2 * noise(2, seed=2)[machine]
    study = studied(X, y, plate=plate, instrument=machine)
    assert actions(study) == {"plate and instrument": "measured within"}
    assert study.verdict == NONE_FOUND
    with pytest.raises(ValueError, match="cannot be told apart"):
        assess(X, y, batch=np.arange(240) // 48, sheet=pd.DataFrame({"plate": y}))


@pytest.mark.parametrize(
    "name", ["sequencing_run", "extraction batch", "BATCHNO", "study_site", "clinic", "TMT set"]
)
def test_a_batch_is_known_by_many_names_among_the_features_too(name):
    X, y, batch = confounded()
    frame = pd.DataFrame(X).add_prefix("x").assign(**{name: np.array(["A", "B"])[batch]})
    assert actions(assess(frame, y, estimator=LOGISTIC)) == {name: "measured within"}


def test_clinical_columns_are_no_batches():
    X, y = separate(120)
    sheet = {
        "primary_site": np.where(y, "colon", "not applicable"),
        "30_day_mortality": y * (np.arange(120) % 4 > 1),
    }
    sheet |= {"cohort": np.where(y, "IBD", "Healthy"), "site": np.where(y, "left", "NA")}
    sheet |= {"surgery_date": np.where(y, "2020-03-04", "2021-03-04"), "hospital_stay": 3 * y}
    study = studied(X, y, **sheet)
    assert (study.verdict, set(study.checks["action"])) == (WELL, {"reported only"})


def test_a_search_that_takes_no_weights_is_still_measured_within_batches():
    X, y, batch = confounded()
    search = GridSearchCV(
        make_pipeline(NEAREST), {"kneighborsclassifier__n_neighbors": [1, 5]}, cv=2
    )
    assert figure(assess(X, y, batch=batch, estimator=search, cv=2)).value < 0.62


def test_a_model_that_takes_no_weights_does_not_learn_the_batch():
    X, y, batch = confounded()
    model = assess(X, y, batch=batch, estimator=LinearDiscriminantAnalysis()).model
    new = noise(400, seed=2) + 2 * noise(2, seed=1)[np.arange(400) % 2]
    assert np.mean(model.predict(new) == np.arange(400) % 2) == pytest.approx(0.5, abs=0.15)
    X, y, batch = confounded(1.0)
    scores = compare({"lda": LinearDiscriminantAnalysis()}, {"shifted": (X, y, batch)})
    assert scores["accuracy"].mean() > 0.75


def test_the_absence_of_a_block_is_no_evidence():
    y, protein = np.arange(120) % 2, noise(120, 10, seed=1)
    protein[(y == 0) & (np.arange(120) >= 24)] = np.nan
    study = assess({"rna": noise(120), "protein": protein}, y, estimator=QUICK)
    scores = study.comparison.query("metric == 'accuracy'").set_index("model")["value"]
    assert max(scores["KSDA"], scores["protein alone"]) < 0.65
    assert study.verdict == NONE_FOUND


# --- Enough batches ---


def test_enough_batches_are_held_out_whole_each_with_its_figure_and_curve(tmp_path):
    X, y, site = sites(8)
    path = write(tmp_path / "data.csv", X, site=[f"site {n}" for n in site], status=y)
    found = fitted(path, "--export", "out")
    assert found["design"]["batch"] == "site"
    assert "site" not in found["features"]
    rows = pd.read_csv("out/held_out.csv")
    assert rows.groupby("fold")["batch"].nunique().tolist() == [1] * 8
    assert found["auc"] == pytest.approx(roc_auc_score(rows["true"], rows["probability_1"]))
    areas = pd.read_csv("out/subgroups.csv").query("metric == 'auc'")
    assert areas["level"].tolist() == [f"site {n}" for n in range(8)]
    curves = (tmp_path / "out/roc_batches.svg").read_text()
    assert all(f"{row.level}: AUC {row.value:.2f}" in curves for row in areas.itertuples())
    assert 0.6 < found["auc_interval"][0] < found["auc"] < found["auc_interval"][1] < 0.99
    assert found["checks"][0]["accuracy_held_out"] == found["accuracy"]


def test_batches_that_disagree_widen_the_interval_and_deny_the_verdict():
    X, y, site = sites(4, shift=1)
    X[(site == 3) & (y == 1)] -= 2
    study = assess(X, y, batch=site, estimator=LOGISTIC)
    assert figure(study, "auc").low < 0.5
    assert study.verdict.startswith("No separation was found")


def test_an_even_batch_is_taken_if_it_shows_in_the_rows_or_in_how_the_classes_differ():
    y, batch = np.arange(120) % 2, np.arange(120) // 30
    own_ways = noise(4, seed=1)[batch] * (y[:, None] - 0.5) * 2
    assert actions(studied(noise(120) + own_ways, y, plate=batch)) == {"plate": "held out whole"}
    assert actions(studied(noise(120) + y[:, None], y, plate=batch)) == {}


@pytest.mark.parametrize("words", [("PlateA", "PlateB"), ("B1", "B2"), ("LON", "NYC")])
def test_a_batch_is_found_inside_the_ids(words):
    X, y, batch = confounded()
    ids = pd.Index([f"{words[own]}_{row:03}" for row, own in enumerate(batch)], name="id")
    study = assess(pd.DataFrame(X, ids), y, estimator=LOGISTIC)
    assert (study.verdict, actions(study)) == (NONE_FOUND, {"id (stem)": "measured within"})


def test_the_coarser_of_two_confounded_batches_decides():
    X, y, site = confounded()
    plate = 8 * site + 4 * y + np.arange(120) // 2 % 4
    assert actions(studied(X, y, plate=plate, site=site))["site"] == "measured within"


def test_subjects_who_recur_in_every_batch_are_held_out_too():
    who, machine = np.arange(120) % 40, np.arange(120) // 40
    X = 2 * noise(40)[who] + noise(3, seed=1)[machine] + 0.5 * noise(120, seed=2)
    study = assess(X, who % 2, groups=who, batch=machine, estimator=NEAREST)
    assert study.held_out["row"].tolist() == list(range(120))
    assert study.held_out.groupby("fold")["batch"].nunique().max() == 1
    assert figure(study).value < 0.7


def test_the_groups_that_read_gives_keep_the_batches_beside_the_subjects(tmp_path):
    X, y, batch = confounded()
    who = np.arange(120) // 4 * 2 + batch
    data = read(write(tmp_path / "data.csv", X, patient=who, batch=batch, status=y))
    assert len(set(data.groups)) == 60
    whole = assess(data, estimator=LOGISTIC)
    apart = assess(data.X, data.y, groups=data.groups, estimator=LOGISTIC)
    pd.testing.assert_frame_equal(apart.metrics, whole.metrics)
    assert type(data.groups == "0") is np.ndarray


def test_groups_that_part_a_subject_are_joined_and_a_splitter_may_not_part_a_batch():
    who = np.arange(120) // 4
    X = noise(30)[who] + 0.7 * noise(120, seed=1)
    study = studied(X, who % 2, NEAREST, groups=np.arange(120) // 2, patient=who)
    assert study.held_out["group"].nunique() == 30
    X, y, site = sites()
    frame = pd.DataFrame(X).add_prefix("x").assign(plate=site)
    with pytest.raises(ValueError, match="come from batches, which cv splits"):
        compare({"ridge": RIDGE}, {"sites": (frame, y)}, cv=KFold(3, shuffle=True, random_state=0))


def test_a_new_cohort_is_measured_within_its_own_batches(tmp_path):
    X, y, batch = confounded()
    first = write(tmp_path / "first.csv", X, batch=batch, status=y)
    second = write(tmp_path / "second.csv", X + 0.8 * noise(120, seed=5), batch=batch, status=y)
    output_of("fit", first, "--effort", "quick", "--batch", "none", "-o", "naive.ksda")
    flags = ["--batch", "batch", "--json", "--export", "out"]
    found = json.loads(output_of("evaluate", "naive.ksda", second, *flags))
    assert found["design"]["batch"] == "batch"
    assert found["accuracy"] < 0.7
    assert "did not allow for “batch”" in (tmp_path / "out/methods.txt").read_text()
    output_of("fit", first, "--effort", "quick", "-o", "fair.ksda")
    output_of("evaluate", "fair.ksda", second, "--export", "out")
    assert "cross-validation, within each value of" in (tmp_path / "out/methods.txt").read_text()


# --- Pairs ---


def pairs(count=30):
    who, y = np.divmod(np.arange(2 * count), 2)
    return 3 * noise(count)[who] + noise(2 * count, seed=1) + 0.7 * y[:, None], y, who


def test_a_paired_study_asks_how_each_subject_changed_and_saves_no_model(tmp_path):
    X, y, who = pairs()
    path = write(tmp_path / "data.csv", X, patient=who, status=y)
    plain, paired = fitted(path), fitted(path, "--paired")
    assert paired["design"]["paired"]
    assert paired["accuracy"] > 0.9 > 0.75 > plain["accuracy"]
    assert "saves no model" in error_from("fit", path, "--paired", "-o", "model.ksda")
    with pytest.raises(ValueError, match="no subjects were found"):
        assess(X, y, paired=True)

    study = assess(X, y, groups=who, estimator=LOGISTIC)
    scores = study.held_out["probability_1"].to_numpy()
    assert figure(study, "pairs_ranked_right").value == pytest.approx(
        np.mean(scores[1::2] > scores[::2])
    )
    study = assess(X[1:], y[1:], groups=who[1:], paired=True, estimator=LOGISTIC)
    assert study.model is None
    assert len(study.held_out) == 58


@pytest.mark.parametrize("replicates", [(1, 3), (1, 2, 4)])
def test_uneven_replicates_do_not_give_a_paired_study_away(replicates):
    y = np.tile(np.repeat(np.arange(len(replicates)), replicates), 30)
    who = np.arange(len(y)) // sum(replicates)
    X = noise(90)[who * len(replicates) + y] + 0.5 * noise(len(y), seed=1)
    study = assess(X, y, groups=who, paired=True, estimator=QUICK)
    assert study.verdict == NONE_FOUND
    assert len(study.held_out) == 30 * len(replicates)


# --- Totals ---


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("normalize", [None, "total"])
def test_the_zeros_of_sparse_counts_do_not_give_the_depth_away(form, normalize):
    random, y = np.random.default_rng(0), np.arange(60) % 2
    counts = random.poisson(random.lognormal(-0.5, 1.5, 400) * (1 + 2 * y[:, None]))
    study = assess(form(counts), y, estimator=QUICK, normalize=normalize)
    assert study.verdict == NONE_FOUND
    assert not (study.importances["q_value"] < 0.05).any()


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_deeper_sequencing_is_normalised_and_abundant_markers_are_not(form):
    random, y = np.random.default_rng(0), np.arange(40) % 2
    means = random.lognormal(4, 1, 60) * random.lognormal(0, 0.3, (40, 60))
    deeper = form(random.poisson(means * (1 + y[:, None])))
    assert assess(deeper, y, estimator=NEAREST, normalize="none").verdict != NONE_FOUND
    for estimator in (NEAREST, QUICK):
        study = assess(deeper, y, estimator=estimator)
        assert (study.verdict, actions(study)) == (NONE_FOUND, {"total": "normalised"})
    assert study.model.normalize == "total"
    assert compare({"nearest": NEAREST}, {"counts": (deeper, y)})["accuracy"].mean() < 0.7
    means[:, :5] *= 1 + 20 * y[:, None]
    study = assess(form(random.poisson(means)), y, estimator=NEAREST)
    assert (study.verdict, actions(study)) == (WELL, {})


def test_the_brightness_of_a_curve_is_a_measurement():
    random, y = np.random.default_rng(0), np.arange(40) % 2
    peaks = np.exp(-((np.arange(100) - random.normal(50, 4, (40, 1))) ** 2) / 200)
    assert actions(assess(500 * peaks * (1 + y[:, None]), y, estimator=NEAREST)) == {}


# --- Other columns ---


def test_a_stage_and_an_age_are_reported_and_the_headline_stands(tmp_path):
    X, y = separate(120)
    random, ids = np.random.default_rng(0), [f"S{row}" for row in range(120)]
    sheet = {"stage": np.where(y, random.integers(1, 4, 120), ""), "twin": np.where(y, "p", "q")}
    sheet["age"] = random.integers(40, 70, 120) + 12 * y
    study = studied(X, y, **sheet)
    assert study.verdict == WELL
    pd.testing.assert_frame_equal(study.metrics, assess(X, y, estimator=LOGISTIC).metrics)
    checks = study.checks.set_index("column")
    assert checks["finding"].tolist() == ["matches the class"] * 2 + ["goes with the class"]
    assert checks["accuracy_held_out"].isna().all()
    assert checks["auc_within"]["age"] > 0.95

    path = write(tmp_path / "data.csv", X, sample_id=ids)
    pd.DataFrame({"sample_id": ids, "status": y, **sheet}).to_csv("sheet.csv", index=False)
    flags = ["--metadata", "sheet.csv", "--target", "status", "--ignore", "stage"]
    found = fitted(path, *flags, "--export", "out")
    assert [check["column"] for check in found["checks"]] == ["twin", "age"]
    assert "“twin” matches the class" in (tmp_path / "out/methods.txt").read_text()


def test_subgroups_are_the_held_out_rows_of_each_value_or_quarter():
    X, y = separate(120)
    sheet = pd.DataFrame({"sex": ["f", "F", "m", "m", "", "m"] * 20, "age": 20.5 + np.arange(120)})
    study = assess(X * 0.1 + noise(120, seed=1), y, sheet=sheet, by=["Sex", "age"], estimator=RIDGE)
    found = study.subgroups.query("metric == 'accuracy'").set_index("level")
    ages = ["20.5 to 49.5", "50.5 to 79.5", "80.5 to 109.5", "110.5 to 139.5"]
    assert found["rows"].to_dict() == {"f": 40, "m": 60, "not stated": 20} | dict.fromkeys(ages, 30)
    assert found.index[3:].tolist() == ages
    hits = study.held_out.eval("true == prediction")
    assert found["value"]["m"] == pytest.approx(hits[sheet["sex"] == "m"].mean())
    with pytest.raises(ValueError, match="no column 'height'"):
        assess(X, y, sheet=sheet, by=["height"])


def test_many_harmless_columns_are_left_alone_in_19_runs_of_20():
    (X, y), alarms = separate(), 0
    for random in map(np.random.default_rng, range(40)):
        sheet = {f"kind{n}": random.integers(n, size=60) for n in (2, 3, 5, 10)}
        sheet |= {"age": random.integers(20, 80, 60), "plate": random.integers(3, size=60)}
        sheet |= {"site": random.integers(2, size=60), "run order": random.permutation(60)}
        study = assess(
            X, y, sheet=pd.DataFrame(sheet), cv=2, estimator=LinearDiscriminantAnalysis()
        )
        alarms += any(action != "reported only" for action in study.checks["action"])
    assert alarms <= 2


CELLS = [["", "a", "b"], [None, 1, 2.5, np.inf], ["2020-01-02", "2021-13-45", ""], range(99), [""]]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(12, 40), st.booleans())
def test_no_sheet_of_chance_values_stops_a_study(seed, n_rows, has_groups):
    random, (X, y) = np.random.default_rng(seed), separate(n_rows)
    kinds = [np.array(CELLS[kind], dtype=object) for kind in random.integers(len(CELLS), size=4)]
    names = ["patient", "batch", "note", "total"]
    sheet = {name: random.choice(cells, n_rows) for name, cells in zip(names, kinds, strict=True)}
    study = studied(X, y, NEAREST, np.arange(n_rows) // 2 if has_groups else None, **sheet)
    assert figure(study).low <= figure(study).value <= figure(study).high


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(2, 7), st.integers(2, 3), st.booleans(), st.integers(1, 2))
def test_any_batches_give_figures_within_their_intervals_or_a_cause(
    seed, n_batches, n_classes, has_subjects, repeats
):
    random = np.random.default_rng(seed)
    batch, who = random.geometric(0.4, 60) % n_batches, random.integers(20, size=60)
    y = np.where(random.random(60) < 0.6, batch, random.integers(9, size=60)) % n_classes
    asked = {"batch": batch, "groups": who if has_subjects else None, "repeats": repeats}
    study = assess(noise(60, 4) + y[:, None], y, estimator=LOGISTIC, **asked)
    for table in (study.metrics.dropna(), study.subgroups):
        assert (table["low"] <= table["value"] + 1e-12).all()
        assert (table["value"] <= table["high"] + 1e-12).all()
    assert study.held_out.groupby("row").size().eq(repeats).all()


def test_a_sheet_follows_the_rows_that_have_weight_and_must_fit():
    X, y, site = sites()
    weights = 1.0 * (np.arange(150) >= 7)
    study = assess(X, y, estimator=RIDGE, sheet=pd.DataFrame({"site": site}), sample_weight=weights)
    assert study.held_out["batch"].tolist() == list(map(str, site[7:]))
    with pytest.raises(ValueError, match="sheet has 5 rows, but X has 150"):
        assess(X, y, sheet=pd.DataFrame({"site": site[:5]}))
    with pytest.raises(ValueError, match=r"batch has shape \(5,\)"):
        assess(X, y, batch=site[:5])


# --- Stops that a window can put as a question ---

FACTS = pd.DataFrame({"age": np.arange(60) % 7, "code": [f"S{row}" for row in range(60)]})


@pytest.mark.parametrize(
    ("asked", "choices"),
    [
        ({"sheet": pd.DataFrame({"plate": np.arange(60) % 2})}, {"batch": ["none"]}),
        ({"batch": "lot"}, {"batch": ["age", "code"]}),
        ({"batch": ["", "a"] * 30}, {"batch": ["none"]}),
        ({"groups": np.zeros(60)}, {"groups": ["none"]}),
        ({"paired": True}, {"groups": ["age", "code"], "paired": [None]}),
        ({"positive": "ill"}, {"positive": ["0", "1"]}),
        ({"normalize": "sum"}, {"normalize": ["total", "clr", "none"]}),
        ({"normalize": "clr", "estimator": QUICK}, {"normalize": [None]}),
        ({"by": ["height"]}, {"by": ["age", "code"]}),
        ({"by": ["code"]}, {"by": []}),
        ({"covariates": ["height"]}, {"covariates": ["age", "code"]}),
        ({"sensitivity": 90}, {"sensitivity": []}),
        ({"sensitivity": 0.9, "estimator": RIDGE}, {"sensitivity": [None]}),
        ({"prevalence": 0}, {"prevalence": []}),
        ({"repeats": 0}, {"repeats": []}),
        ({"panel": 21}, {"panel": []}),
        ({"panel": 2}, {"panel": [None]}),
    ],
)
def test_a_stop_names_the_keywords_that_would_settle_it(asked, choices):
    with pytest.raises(InputError) as caught:
        assess(*separate(), **{"estimator": LOGISTIC, "sheet": FACTS} | asked)
    assert caught.value.choices == choices
