import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import ksda
from tests.commands import error_from, output_of, run
from tests.samples import blobs

NAMES = np.array(["healthy", "ill"])


def batch(seed, n_rows=80):
    X, y = blobs(n_rows, 2, gap=1.5, seed=seed)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(sample_id=[f"S{i}" for i in range(n_rows)])
    return pd.concat([pd.Series(NAMES[y], name="state"), frame], axis=1)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    batch(0).to_csv(folder / "train.csv", index=False)
    flags = ["--target", "state", "-o", folder / "model.ksda", "--json", "--panel", 2]
    return folder / "model.ksda", json.loads(output_of("fit", folder / "train.csv", *flags))


@pytest.fixture
def arguments(fitted, tmp_path):
    def arguments(frame):
        frame.to_csv(tmp_path / "batch.csv", index=False)
        return "evaluate", fitted[0], tmp_path / "batch.csv"

    return arguments


def test_the_command_computes_what_assess_does(fitted):
    study = ksda.assess(batch(0)[list("abcd")], batch(0)["state"], panel=2)
    pd.testing.assert_frame_equal(
        pd.DataFrame(fitted[1]["metrics"]), study.metrics, check_dtype=False
    )
    assert fitted[1]["panel"] == study.panel.to_dict("records")


def test_a_new_batch_gets_the_models_own_answers_a_report_and_an_export(
    fitted, arguments, tmp_path
):
    new, model, out = batch(1), ksda.load(fitted[0]), tmp_path / "out"
    flags = ["--json", "--positive", "healthy", "--export", out, "--report", out / "report.html"]
    result = run(*arguments(new.iloc[:, ::-1]), *flags)
    found = json.loads(result.stdout)
    assert (result.stderr, found["positive"], found["separation_found"]) == ("", "healthy", True)
    assert found["accuracy"] == model.score(new, new["state"])
    assert found["auc"] == pytest.approx(roc_auc_score(new["state"], model.decision_function(new)))
    assert pd.read_csv(out / "held_out.csv")["sample_id"].equals(new["sample_id"])
    assert "without refitting" in (out / "report.html").read_text(encoding="utf-8")
    assert (out / "novelty.pdf").exists()


def test_a_batch_in_other_units_gets_a_warning(arguments):
    new = batch(1)
    assert "far from the training rows" in run(*arguments(new.assign(b=new["b"] + 6))).stderr


def test_an_unknown_class_counts_as_wrong_and_another_spelling_does_not(arguments):
    new = batch(1)
    expected = json.loads(output_of(*arguments(new), "--json"))
    loud = run(*arguments(new.assign(state=new["state"].str.upper())), "--json")
    assert json.loads(loud.stdout)["metrics"] == expected["metrics"]
    assert "'ILL' for 'ill'" in loud.stderr
    result = run(*arguments(pd.concat([new, batch(2, 20).assign(state="cured")])), "--json")
    assert "knows no class 'cured'" in result.stderr
    assert json.loads(result.stdout)["accuracy"] == pytest.approx(0.8 * expected["accuracy"])
    assert "none of the model's classes" in error_from(*arguments(new.assign(state="x")))
    assert "'state'" in error_from(*arguments(new.drop(columns="state")))


@pytest.mark.parametrize("flags", [[], ["--classes", "wild-type,mutant"]])
def test_spellings_that_are_one_class_in_a_file_are_one_between_files(tmp_path, flags):
    def written(seed, spelling):
        frame = batch(seed).replace({"healthy": spelling, "ill": "mutant"})
        frame.to_csv(tmp_path / "data.csv", index=False)
        return tmp_path / "data.csv"

    model, flags = tmp_path / "model.ksda", [*flags, "--target", "state", "--effort", "quick"]
    output_of("fit", written(0, "wild-type"), *flags, "--positive", "Wild_Type", "-o", model)
    same, other = (
        json.loads(run("evaluate", model, written(1, spelling), "--json").stdout)
        for spelling in ("wild-type", "wild_type")
    )
    assert (other["rows"], other["positive"], other["cautions"]) == (80, "wild-type", [])
    assert other["metrics"] == same["metrics"]


def test_a_batch_of_one_class_has_a_sensitivity_and_no_auc(arguments, tmp_path):
    ill = batch(1).query("state == 'ill'")
    flags = ["--positive", "ill", "--report", tmp_path / "report.html"]
    printed = output_of(*arguments(ill), *flags)
    assert re.search(r"Sensitivity: +\d.*cannot be judged", printed, re.S)
    assert "AUC" not in printed


def test_every_key_of_the_json_is_documented(fitted, arguments):
    manual = (Path(__file__).parents[2] / "docs" / "json.md").read_text(encoding="utf-8")
    found = fitted[1] | json.loads(output_of(*arguments(batch(1)), "--json"))
    manual = manual.partition("## For one class")[0]  # test_genuine.py and test_inspect.py go on
    assert set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", manual, re.M)))) == set(
        found
    )
    inner = [found[name][0] for name in ("metrics", "members", "panel", "comparison")]
    assert all(f"`{key}`" in manual for each in [*inner, found["parameters"]] for key in each)


def test_the_positive_class_is_the_fits_whichever_is_rarer_in_the_batch(fitted, arguments):
    new = batch(1).sort_values("state")[30:]
    assert json.loads(output_of(*arguments(new), "--json"))["positive"] == fitted[1]["positive"]


def test_the_fits_groups_and_positive_class_are_remembered(tmp_path):
    data, model = tmp_path / "data.csv", tmp_path / "model.ksda"
    batch(0).assign(donor=np.arange(80) // 4).to_csv(data, index=False)
    flags = ["--groups", "donor", "--positive", "healthy"]
    output_of("fit", data, "--target", "state", "--effort", "quick", "-o", model, *flags)
    batch(1).assign(donor=100 + np.arange(80) // 4).to_csv(data, index=False)
    remembered, told = (run("evaluate", model, data, "--json", *f).stdout for f in ([], flags))
    assert json.loads(remembered)["positive"] == "healthy"
    assert json.loads(remembered)["metrics"] == json.loads(told)["metrics"]


# --- Rows and subjects that the model has seen ---


def test_training_rows_are_left_out_with_a_count_even_if_rounded(arguments):
    expected = json.loads(output_of(*arguments(batch(1)), "--json"))["metrics"]
    for old in (batch(0)[:30], batch(0)[:30].round(2)):
        mixed = pd.concat([old.assign(sample_id="old" + old["sample_id"]), batch(1)])
        found = json.loads(output_of(*arguments(mixed), "--json"))
        assert found["metrics"] == expected
        assert "left out 30 row(s) that the model was trained on" in found["notes"]
    assert "No row is new" in error_from(*arguments(batch(0)))


def visit(path, people, seed, pattern="P{:03}", numbers=None, column="patient", takes=2):
    """Noise in which each of these people has a look of their own."""
    who = np.repeat(people, takes)
    looks, random = np.random.default_rng(0).normal(size=(2000, 20)), np.random.default_rng(seed)
    frame = pd.DataFrame(looks[who] + 0.7 * random.normal(size=(len(who), 20))).add_prefix("x")
    codes = [pattern.format(each) for each in np.repeat(numbers or people, takes)]
    frame.assign(**{column: codes}, state=NAMES[who % 2]).to_csv(path, index=False)
    return path


@pytest.mark.parametrize(
    ("early", "late", "form"),
    [
        ("P{:03}", "p{:03}", {}),
        ("P{:03}", "P{:03}", {"takes": 1}),
        ("P{:03}_visit1", "P{:03}_visit2", {"takes": 1, "column": "sample"}),
    ],
    ids=["groups", "one row each", "in the ID"],
)
def test_later_visits_of_the_training_subjects_are_left_out(early, late, form):
    output_of(
        "fit", visit("a.csv", range(30), 1, early, **form), "--effort", "quick", "-o", "m.ksda"
    )
    with zipfile.ZipFile("m.ksda") as model:
        assert not any(b"p007" in model.read(name).lower() for name in model.namelist())
    again = visit("b.csv", range(30), 2, late, **form)
    assert "rows of subjects" in error_from("evaluate", "m.ksda", again).replace("(s)", "s")
    assert "left out" not in output_of("evaluate", "m.ksda", again, "--groups", "none", "--json")
    mixed = visit("c.csv", range(25, 55), 2, late, **form)
    found = json.loads(output_of("evaluate", "m.ksda", mixed, "--json"))
    assert found["rows"] == 25 * form.get("takes", 2)


def test_other_people_with_the_same_numbers_are_new_in_19_runs_of_20():
    output_of("fit", visit("a.csv", range(30), 1), "--effort", "quick", "-o", "m.ksda")
    others = (range(30 * k, 30 * k + 30) for k in range(1, 21))
    files = (visit("b.csv", people, people[0], numbers=range(30)) for people in others)
    assert sum(run("evaluate", "m.ksda", file).exit_code != 0 for file in files) <= 1


def test_new_rows_of_few_or_coarse_columns_are_not_taken_for_training_rows():
    random = np.random.default_rng(0)
    for draw in (lambda: random.normal(size=(300, 2)), lambda: random.integers(4, size=(300, 3))):
        for name in ("a.csv", "b.csv"):
            X = draw()
            frame = pd.DataFrame(X).add_prefix("x")
            frame.assign(y=X[:, 0] + random.normal(size=300) > 1).to_csv(name, index=False)
        output_of("fit", "a.csv", "--effort", "quick", "-o", "m.ksda")
        assert json.loads(output_of("evaluate", "m.ksda", "b.csv", "--json"))["rows"] == 300


def test_a_model_that_keeps_only_some_rows_stops_at_any_of_them():
    batch(0, 6000).to_csv("a.csv", index=False)
    flags = ["--kernel", "rbf", "--solver", "nystrom", "--n-landmarks", 50, "--effort", "quick"]
    output_of("fit", "a.csv", "--target", "state", *flags, "-o", "m.ksda")
    assert "only a sample" in error_from("evaluate", "m.ksda", "a.csv")
