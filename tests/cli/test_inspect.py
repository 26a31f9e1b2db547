"""`ksda inspect`, on data and on models."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ksda
from tests.commands import error_from, output_of
from tests.corpus import CASES, assert_mentions, fitted, write
from tests.samples import blobs

MODELS = Path(__file__).parents[1] / "persistence" / "models"
CLEAN = pd.read_csv(CASES / "clean.csv", index_col="Sample")
VALUES = CLEAN.drop(columns="Group")
KERNEL_MODELS = ["KSDA", "KDA", "KNDA"]
PROJECTIONS = ["SDA", "NDA", "HLDA", "APAC", "LPP"]
CLASSIFIERS = ["RDA", "GaussianMixtureClassifier", "SmoothNearestNeighbor"]
SHEET = ["--metadata", CASES / "sample_sheet.tsv", "--target", "Group"]


def found_in(*arguments):
    return json.loads(output_of("inspect", *arguments, "--json"))


def lines_of(*arguments):
    """The text after each title, with its further lines."""
    lines, title = {}, ""
    for line in output_of("inspect", *arguments).splitlines():
        if not line.startswith(" "):
            title, line = line.split(":", 1)
        lines[title] = f"{lines.get(title, '')}\n{line.strip()}".strip()
    return lines


def test_a_table_has_its_settings_and_a_role_for_every_column():
    table = CLEAN.assign(day="2031-01-08", sex=np.resize([*"mff"], 40))
    path = write("a.csv", table.to_csv(sep=";", decimal=","))
    (layout,) = found_in(path, "--target", "group")["layouts"].values()
    assert layout["settings"]["delimiter"] == {"value": ";", "given": False}
    assert layout["settings"]["target"] == {"value": "Group", "given": True}
    assert list(layout["roles"]) == ["Sample", *table]
    roles = [layout["roles"][name] for name in ("m1", "sex", "day", "Group")]
    assert roles == ["number", "category", "date", "target"]
    lines = lines_of(path, "--target", "group")
    assert lines["Given"] == "--target Group"
    assert_mentions(lines["Guessed"], "--delimiter ';'", "--decimal ,", "--header 1")
    assert_mentions(lines["Roles"], "as categories: sex", "left out, dates or times: day")


def test_it_reads_as_the_fit_does():
    arguments = [CASES / "typed/qc_rows.csv"]
    found = found_in(*arguments)
    fit = json.loads(output_of("fit", *arguments, "--kernel", "linear", "--json"))
    del found["layouts"]
    assert found == {key: fit[key] for key in found}


@pytest.mark.parametrize(
    "arguments",
    [
        [CASES / "typed/qc_rows.csv"],
        [CASES / "weka.arff"],
        [CASES / "intensities.tsv", *SHEET],
        [
            CASES / "exports/genes.csv",
            "--metadata",
            CASES / "exports/sheet.csv",
            "--target",
            "status",
        ],
        [CASES / "exports/spectrum_files"],
    ],
    ids=lambda arguments: arguments[0].name,
)
def test_the_guessed_flags_can_be_given_and_change_nothing(arguments):
    guessed = shlex.split(lines_of(*arguments)["Guessed"])
    before, after = found_in(*arguments), found_in(*arguments, *guessed)
    assert "Guessed" not in lines_of(*arguments, *guessed)
    assert after["layouts"][""]["roles"] == before["layouts"][""]["roles"]
    assert (after["features"], after["classes"]) == (before["features"], before["classes"])


def test_a_turned_table_with_a_sheet():
    lines = lines_of(write("a.csv", VALUES.T.to_csv()), *SHEET)
    assert_mentions(lines["Guessed"], " --transpose", "--join-on Sample")
    assert_mentions(lines["Roles"], "m1", "the labels: Group", "about the samples: age")
    assert lines["Classes"] == "case (20), control (20)"


def test_a_file_without_labels_is_shown_and_a_bad_one_is_refused():
    found = found_in(CASES / "intensities.tsv")
    assert (found["target"], found["classes"], found["features"]) == (None, {}, list(VALUES))
    assert "--target" in lines_of(CASES / "intensities.tsv")["Read as"]
    assert "'kind'" in error_from("inspect", CASES / "clean.csv", "--target", "kind")
    assert "ksda model" in error_from("inspect", write("a.ksda", "not one"))


def test_a_folder_of_spectra():
    folder = CASES / "exports/spectrum_files"
    assert_mentions(lines_of(folder)["Samples"], "curves", 230)
    assert found_in(folder)["layouts"][""]["settings"]["kind"]["value"] == "spectrum"


def test_each_block_has_its_own_layout():
    first = write("first.csv", CLEAN.iloc[:, :5].to_csv())
    second = write("second.tsv", VALUES[["m7", "m8"]].to_csv(sep="\t"))
    arguments = [first, second, *SHEET]
    layouts = found_in(*arguments)["layouts"]
    assert [each["settings"]["delimiter"]["value"] for each in layouts.values()] == [",", "\t"]
    assert "m7, m8" in lines_of(*arguments)["Roles (second)"]
    assert found_in(fitted(*arguments))["blocks"] == ["first", "second"]


def test_a_model_shows_how_its_file_was_read_and_what_its_study_found():
    arguments = [CASES / "intensities.tsv", *SHEET, "--missing", "no peak"]
    model = fitted(*arguments).rename("any name")
    found, lines = found_in(model), lines_of(model)
    assert found["layouts"][""]["roles"] == found_in(*arguments)["layouts"][""]["roles"]
    assert (found["classes"], found["features"]) == (["case", "control"], list(VALUES))
    assert (found["study"]["rows"], found["members"][0]["kernel"]) == (40, "linear")
    assert lines["Given"] == "--metadata sample_sheet.tsv --target Group --missing 'no peak'"
    assert "accuracy" in lines["Its study"]
    assert "training rows" in lines["Take care"]


def test_every_key_of_the_json_is_documented():
    manual = (Path(__file__).parents[2] / "docs" / "json.md").read_text(encoding="utf-8")
    cells = re.findall(r"^\| (`.*?) \|", manual.partition("## From `ksda inspect`")[2], re.M)
    found = found_in(fitted(CASES / "typed/clean.csv"))
    assert set(re.findall(r"`(\w+)`", " ".join(cells))) == {*found, *found["layouts"][""]}


@pytest.mark.parametrize("name", [*KERNEL_MODELS, *PROJECTIONS, *CLASSIFIERS])
def test_a_model_of_every_estimator(name):
    X, y = blobs(60)
    ksda.save(getattr(ksda, name)().fit(pd.DataFrame(X, columns=[*"abcd"]), y), "model.ksda")
    found = found_in("model.ksda")
    assert (found["estimator"], found["features"], found["layouts"]) == (name, [*"abcd"], {})
    assert found["classes"] == ([] if name == "LPP" else [*"012"])
    assert "a, b, c, d" in lines_of("model.ksda")["Samples"]


@pytest.mark.parametrize(
    "path", sorted(MODELS.rglob("*.ksda")), ids=lambda path: path.relative_to(MODELS).as_posix()
)
def test_a_model_of_every_earlier_format(path):
    assert lines_of(path)["Model"].startswith(found_in(path)["estimator"])
