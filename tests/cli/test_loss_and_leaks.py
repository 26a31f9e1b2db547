"""A command loses none of the user's files, and writes down nothing that should stay private."""

import json
import os
import stat
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifier

import ksda
from tests.commands import error_from, output_of, run, write

pytestmark = [
    pytest.mark.usefixtures("empty_pdfs"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]
Y = np.where(np.arange(40) % 2, "case", "control")
X = np.random.default_rng(0).normal(size=(40, 12)) + 0.7 * (Y == "case")[:, None]
IDS = [f"K{row:03}" for row in range(40)]
# Made up from the letters, so that they belong to nobody.
NAMES = [f"{a}qua {b}zor" for a, b in product("ABCDEFGH", "VWXYZ")]
QUICK = ("--effort", "quick")


@pytest.fixture(scope="module")
def study():
    return ksda.assess(X, Y, estimator=RidgeClassifier(), cv=2)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def spectra():
    for name, label, values in zip(IDS, Y, X, strict=True):
        (folder := Path("spectra", label)).mkdir(parents=True, exist_ok=True)
        np.savetxt(folder / f"{name}.csv", np.c_[400 + 10 * np.arange(12), values], delimiter=",")
    return "spectra"


def published(command, *arguments):
    """All that a command gives the user to pass on, as one text."""
    found = output_of(command, *arguments, "--json", "--report", "out/r.html", "--export", "out")
    files = [*Path("out").iterdir(), *Path().glob("*.ksda")]
    return found + "".join(path.read_text(errors="replace") for path in files)


@pytest.mark.parametrize("name", ["samples.csv", "methods.txt", "roc.svg"])
def test_an_export_refuses_a_folder_with_the_users_own_file(study, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    assert name in error_from("fit", write("data.csv", X, status=Y), "--export", "out")
    with pytest.raises(ValueError, match=name):
        study.export("out")
    assert contents("out") == {name: b"mine"}


def test_an_export_replaces_an_earlier_one_whole_unless_it_was_edited(study):
    data = write("data.csv", X, status=Y)
    output_of("fit", data, *QUICK, "--panel", 2, "--export", "out", "-o", "out/m.ksda")
    for folder in ("out", "fresh"):
        output_of("evaluate", "out/m.ksda", write("new.csv", -X, status=Y), "--export", folder)
    assert contents("out").keys() == {*contents("fresh"), "m.ksda"}
    Path("out/methods.txt").write_text("in my own words")
    with pytest.raises(ValueError, match=r"methods\.txt"):
        study.export("out")


@pytest.mark.parametrize(("step", "survivor"), [("fsync", "before"), ("replace", "after")])
def test_an_interrupted_export_leaves_one_whole_study(study, monkeypatch, step, survivor):
    other = ksda.assess(X[:30], Y[:30], estimator=RidgeClassifier(), cv=2)
    for folder, each in {"before": study, "out": study, "after": other}.items():
        each.export(folder)
    original, calls = getattr(os, step), []

    def interrupted(*arguments):
        is_in_place = step == "fsync" or Path(arguments[1]).parent.name == "out"
        calls.extend([arguments] if is_in_place else [])
        if is_in_place and len(calls) == 3:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(os, step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        other.export("out")
    assert contents("out") == contents(survivor)


def test_no_output_lands_among_the_samples_and_an_export_there_is_not_read(study):
    folder = spectra()
    before = contents("spectra/case")
    for command in (
        ["predict", "m.ksda", folder, "-o", "spectra/case/K001.csv"],
        ["transform", "m.ksda", folder, "-o", "spectra/case/new.csv"],
        ["compare", folder, "-o", "spectra/scores.csv"],
        ["fit", folder, "--export", "spectra/results"],
    ):
        assert "among the data" in error_from(*command)
    assert contents("spectra/case") == before
    study.export("spectra/results")
    assert sorted(ksda.read(folder).y) == sorted(Y)


def test_an_output_replaces_only_a_file_of_its_own_kind(study):
    data = write("data.csv", X, status=Y)
    for name, command in {
        "notes.txt": ["fit", data, *QUICK, "-o"],
        "page.html": ["fit", data, *QUICK, "--report"],
        "sheet.csv": ["predict", "notes.txt", data, "-o"],
        "axes.csv": ["transform", "notes.txt", data, "-o"],
        "scores.csv": ["compare", data, "--methods", "lda", "--n-jobs", 1, "-o"],
    }.items():
        Path(name).write_text("mine")
        assert f"{name} exists" in error_from(*command, name)
        assert Path(name).read_text() == "mine"
        Path(name).unlink()
        for _ in range(2):
            output_of(*command, name)
    Path("index.html").write_text("<html>mine</html>")
    with pytest.raises(ValueError, match="not a report"):
        study.report("index.html")


@pytest.mark.parametrize(
    ("columns", "flags"),
    [
        ({"Name": NAMES, "study_id": IDS}, []),
        ({"Kunde": NAMES}, []),
        ({"patient": np.repeat(NAMES[:10], 4)}, []),
        ({"Surname": [name.split()[1] for name in NAMES]}, ["--groups", "none"]),
        ({"who": np.repeat(NAMES[:10], 4)}, ["--groups", "who"]),
    ],
    ids=["beside an ID", "as the only ID", "as subjects", "as categories", "as groups"],
)
def test_peoples_names_are_not_written(columns, flags):
    data = write("data.csv", X, **columns, status=Y)
    text = published("fit", data, *QUICK, *flags, "-o", "m.ksda")
    assert not any(name.split()[1] + end in text for name in NAMES for end in ',"< ')
    first = pd.read_csv("out/samples.csv").columns[0]
    assert first == ("study_id" if "study_id" in columns else "row")


def test_names_are_written_only_if_asked_for():
    data = write("data.csv", X, Name=NAMES, study_id=IDS, status=Y)
    assert NAMES[7] in published("fit", data, *QUICK, "--id", "Name", "-o", "m.ksda")
    data = write("new.csv", -X, Name=NAMES, study_id=IDS, status=Y)
    assert NAMES[7] not in published("evaluate", "m.ksda", data)
    assert NAMES[7] in published("evaluate", "m.ksda", data, "--id", "Name")
    assert "--id" in error_from("fit", data, "--id", "nobody")
    frame = pd.read_csv(data, index_col="Name")
    study = ksda.assess(frame.drop(columns="status"), Y, estimator=ksda.KSDA(effort="quick"), cv=2)
    assert study.held_out["study_id"].tolist() == IDS
    assert "Name" not in study.held_out


def test_a_model_of_a_frame_holds_no_names():
    frame = pd.DataFrame(X).add_prefix("x").assign(name=np.repeat(NAMES[:10], 4))
    ksda.save(ksda.KSDA(effort="quick").fit(frame, Y), "m.ksda")
    assert NAMES[0].encode() not in Path("m.ksda").read_bytes()


def test_what_is_published_has_base_names_and_counts(tmp_path):
    sheet = tmp_path / "private_folder" / "sheet.csv"
    sheet.parent.mkdir()
    pd.DataFrame({"id": [*IDS[1:], "ONLY9"], "status": [*Y[1:], "case"]}).to_csv(sheet, index=False)
    other = write(sheet.with_name("other.csv"), X[:-1] ** 2, id=IDS[:-1])
    flags = [write("data.csv", X, id=IDS), other, "--metadata", sheet, *QUICK]
    text = published("fit", *flags)
    assert not any(secret in text for secret in ("private_folder", "ONLY9", IDS[0]))
    notes = " ".join(json.loads(output_of("fit", *flags, "--json"))["notes"])
    assert "sheet.csv" in notes
    assert "1 sample(s)" in notes
    assert IDS[-1] not in notes
    assert "ONLY9" in output_of("fit", *flags)  # the terminal still says which


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_model_is_its_owners_alone_and_holds_no_id():
    Path("m.ksda").touch(0o644)
    result = run("fit", spectra(), *QUICK, "--groups", "file", "-o", "m.ksda")
    assert "training rows" in result.stderr
    assert IDS[7].encode() not in Path("m.ksda").read_bytes()
    ksda.save(ksda.load("m.ksda"), "copy.ksda")
    for name in ("m.ksda", "copy.ksda"):
        assert stat.S_IMODE(Path(name).stat().st_mode) == 0o600
