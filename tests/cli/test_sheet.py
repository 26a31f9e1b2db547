"""Every file or row gets a line, and a sample that must not be answered gets a reason."""

import hashlib
import io
import json
import wave
from collections import Counter
from contextlib import chdir
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from PIL import Image

import ksda
from ksda.core.solvers.base import KernelExpansion
from tests.commands import error_from, output_of, run
from tests.corpus import (
    CASES,
    REAL,
    assert_mentions,
    assert_same_scores,
    fitted,
    needs_real_files,
    read,
    untuned,
    write,
)

AXIS = np.arange(1000, 1400, 4)
NAMES = [f"{place} nm" for place in AXIS]


def sheet_from(*arguments, status):
    result = run("predict", *arguments)
    assert result.exit_code == status, result.stderr
    assert result.stdout, result.stderr
    sheet = pd.read_csv(io.StringIO(result.stdout), keep_default_na=False, dtype=str)
    assert sheet.columns[-1] == "problem"
    assert ((sheet.prediction == "") == (sheet.problem != "")).all()
    assert (sheet.filter(like="probability")[sheet.problem != ""] == "").all(axis=None)
    return sheet


def assert_problems(sheet, expected):
    """By ID, a word that the problem has. Every other line has an answer."""
    problems = dict(zip(sheet.iloc[:, 0], sheet.problem, strict=True))
    assert {name for name, problem in problems.items() if problem} == set(expected)
    for name, word in expected.items():
        assert_mentions(problems[name], word)


# --- Spectra ---


def spectra(count, seed):
    random, is_off = np.random.default_rng(seed), np.arange(count) % 2
    peaks = np.exp(-(((AXIS - np.array([[1100], [1300]])) / 30) ** 2))
    heights = np.column_stack([np.ones(count), 0.5 + 0.3 * is_off])
    X = 0.2 + random.normal(heights, 0.03) @ peaks + random.normal(0, 0.005, (count, len(AXIS)))
    return X.round(5), np.array(["good", "off"])[is_off]


def scan(values, axis=AXIS):
    return pd.DataFrame({"wavelength (nm)": axis[: len(values)], "absorbance": values})


GOOD, KINDS = spectra(6, 1)
FAULTS = {
    "zeros": (0 * GOOD[0], "flat"),
    "holder": (np.random.default_rng(0).normal(0.02, 0.002, len(AXIS)), "signal"),
    "clipped": (np.minimum(GOOD[0], 0.8), "saturated"),
    "dropout": (np.where(AXIS > 1350, 0, GOOD[0]), "lowest"),
    "blank": (np.where((AXIS >= 1280) & (AXIS < 1320), np.nan, GOOD[1]), "10%"),
}


@pytest.fixture(scope="module", params=["files", "a table"])
def oils(request, tmp_path_factory):
    X, y = spectra(30, 0)
    with chdir(tmp_path_factory.mktemp("oils")):
        if request.param == "files":
            files = {f"{y[n]}/{n}.csv": scan(row) for n, row in enumerate(X)}
            return fitted(write("oils", files)).resolve()
        return fitted(write("oils.csv", pd.DataFrame(X, columns=NAMES).assign(kind=y))).resolve()


def todays_files():
    files = {f"good{n}.csv": scan(row) for n, row in enumerate(GOOD)}
    files |= {f"{name}.csv": scan(values) for name, (values, _) in FAULTS.items()}
    files |= {"empty.csv": "", "aborted.csv": scan([]), "short.csv": scan(GOOD[0, :60])}
    files |= {"garbled.csv": bytes(range(256)), "broken.spc": b"\0K", "README.txt": "Monday"}
    files["microns.csv"] = scan(GOOD[0]).set_axis(["wavenumber (cm-1)", "absorbance"], axis=1)
    return write("today", files | {"voice.wav": sound(400)})


@pytest.mark.parametrize("is_listed", [False, True])
def test_one_bad_file_never_stops_the_others(oils, is_listed):
    today = todays_files()
    sheet = sheet_from(oils, *(sorted(today.glob("*c*")) if is_listed else [today]), status=1)
    expected = {f"{name}.csv": word for name, (_, word) in FAULTS.items()}
    expected |= {"empty.csv": "empty", "aborted.csv": "readings", "short.csv": "1236"}
    expected |= {"garbled.csv": "garbled", "broken.spc": "broken", "microns.csv": "cm-1"}
    expected["voice.wav"] = "sound"
    assert_problems(sheet, expected)
    assert sheet.file.is_monotonic_increasing
    assert sheet.prediction[sheet.problem == ""].tolist() == KINDS.tolist()


def test_a_bad_file_alone_gets_its_line_and_a_sample_sheet_still_joins(oils):
    today = todays_files()
    assert_problems(
        sheet_from(oils, today / "zeros.csv", today / "empty.csv", status=1),
        {"zeros.csv": "flat", "empty.csv": "empty"},
    )
    names = sorted(path.name for path in today.glob("*c*"))
    lots = pd.DataFrame({"file": names, "lot": [f"L-{name}" for name in names], "litres": 5})
    lots = write("lots.csv", lots)
    sheet = sheet_from(oils, today, "--metadata", lots, "--id", "lot", status=1)
    assert sheet.lot.tolist() == [f"L-{name}" for name in names]


def test_the_same_faults_are_found_in_the_rows_of_a_table(oils):
    rows = {name: values for name, (values, _) in FAULTS.items()} | {"ok": GOOD[1]}
    table = pd.DataFrame(rows | {"none": np.nan}, NAMES).T.rename_axis("sample").reset_index()
    sheet = sheet_from(oils, write("new.csv", table), status=1)
    assert_problems(sheet, {name: word for name, (_, word) in FAULTS.items()} | {"none": "empty"})


def test_a_second_cohort_is_scored_without_the_rows_that_would_get_no_answer(oils):
    X, y = spectra(20, 2)
    sound = pd.DataFrame(X, [f"S{row}" for row in range(20)], NAMES).assign(kind=y)
    rows = {name: values for name, (values, _) in FAULTS.items()} | {"none": np.nan}
    faulty = pd.DataFrame(rows, NAMES).T.assign(kind="off")

    def evaluated(table):
        path = write("new.csv", table.rename_axis("sample").reset_index())
        return run("evaluate", oils, path, "--target", "kind", "--json")

    mixed = evaluated(pd.concat([faulty, sound]))
    found, expected = json.loads(mixed.stdout), json.loads(evaluated(sound).stdout)
    assert (found["rows"], found["metrics"]) == (20, expected["metrics"])
    assert "left out 6 row(s) that would get no answer" in " ".join(found["notes"])
    assert_mentions(mixed.stderr, "zeros", "clipped", "none")
    assert_mentions(evaluated(faulty).stderr, "Every row has a fault", "flat")


def test_a_gap_or_two_is_bridged_and_python_answers_every_row(oils):
    table = pd.DataFrame(GOOD, columns=NAMES)
    table.iloc[:, [7, 75]] = np.nan
    assert sheet_from(oils, write("new.csv", table), status=0).prediction.tolist() == list(KINDS)
    assert set(ksda.load(oils).predict(0 * GOOD)) <= {"good", "off"}


def test_what_is_usual_in_training_is_no_fault():
    X, y = spectra(30, 0)
    X = np.minimum(X, 0.8)
    X[::5, 40:52], X[[1, 3, 6]] = np.nan, 0
    ksda.save(untuned().fit(X, y), "model.ksda")
    np.save("new.npy", X)
    assert not sheet_from("model.ksda", "new.npy", status=0).problem.any()


# --- Samples that are far from every class ---


def test_a_novel_row_is_only_flagged_unless_it_is_far_or_one_of_too_many():
    X, y = spectra(60, 0)
    ksda.save(model := ksda.KSDA(effort="quick").fit(X, y), "model.ksda")
    ordinary = spectra(200, 2)[0]
    foreign = ordinary + np.outer(np.linspace(0, 0.15, 200), np.exp(-(((AXIS - 1200) / 20) ** 2)))
    ratios = model.novelty_score(foreign) / model.novelty_threshold_
    near, far = foreign[(ratios > 1.05) & (ratios < 1.95)][:10], foreign[ratios > 2.5][:3]
    assert (len(near), len(far)) == (10, 3)

    def sheet_of(*rows):
        np.save("new.npy", np.vstack(rows))
        return sheet_from("model.ksda", "new.npy", status=0)

    sheet = sheet_of(near, far, ordinary)
    assert set(sheet.novel[:13]) == {"True"}
    assert sheet.problem[:13].str.contains("unlike").tolist() == [False] * 10 + [True] * 3
    assert (sheet.problem[13:] != "").mean() <= 0.01
    sheet = sheet_of(near, ordinary[:10])
    assert ((sheet.problem != "") == (sheet.novel == "True")).all()
    assert (sheet.problem != "")[:10].all()
    # A low level flags many rows, and they keep their answers.
    ksda.save(model.set_params(level=0.5), "model.ksda")
    sheet = sheet_of(ordinary)
    assert (sheet.novel == "True").mean() > 0.3
    assert (sheet.problem != "").mean() <= 0.01


@needs_real_files
def test_foreign_herbs_are_not_called_oregano():
    table = pd.read_parquet(REAL.parent / "one_class" / "oregano.parquet")
    fakes, is_new = table[table["class"] != "Oregano"], table.pop("part") == "test"
    train = pd.concat([table[~is_new], fakes[:9].drop(columns="part")])
    ksda.save(ksda.KSDA().fit(train.drop(columns="class"), train["class"]), "model.ksda")
    new = write("new.csv", table[is_new].drop(fakes.index[:9]))
    is_called = sheet_from("model.ksda", new, status=0).prediction == "Oregano"
    counts = is_called.groupby(pd.read_csv(new)["class"]).sum()
    assert counts["Oregano"] >= 17
    assert counts["Non_Or"] <= 4


def test_a_model_of_one_class_answers_with_it_or_other():
    X, y = spectra(80, 0)
    data = read(write("oils", {f"good/{n}.csv": scan(row) for n, row in enumerate(X[y == "good"])}))
    ksda.save(model := ksda.OneClassKDA().fit(replace(data, y=np.full(40, "good"))), "model.ksda")
    new = pd.DataFrame([*spectra(40, 3)[0], 0 * X[0]], columns=NAMES)
    flags = [write("new.csv", new), "--explain", 1, "--report", "sheet.html"]
    sheet = sheet_from("model.ksda", *flags, status=1)
    assert list(sheet) == ["prediction", "distance", "reason_1", "problem"]
    expected = np.where(model.predict(new[:40]) == 1, "good", "other")
    assert sheet.prediction.tolist() == [*expected, ""]
    assert set(expected[1::2]) == {"other"}
    assert np.mean(expected[::2] != "other") > 0.7
    assert_mentions(
        Path("sheet.html").read_text(), "of 41 accepted", "Distance", "95%", "other", "flat"
    )
    stricter = sheet_from("model.ksda", "new.csv", "--level", 0.3, status=1)
    assert (stricter.prediction == "other").sum() > (expected == "other").sum()
    assert "level" in error_from("predict", "model.ksda", "new.csv", "--level", 90)
    new.iloc[:, 5] = np.nan  # filling a gap from genuine samples would favour a fake
    sheet = sheet_from("model.ksda", write("gaps.csv", new[:40]), status=1)
    assert set(sheet.prediction) == {"other", ""}
    assert sheet.problem[sheet.prediction == ""].str.contains("blank cells").all()


# --- Tables ---


def patients(count, seed):
    random, is_ill = np.random.default_rng(seed), np.arange(count) % 2
    table = pd.DataFrame(random.normal(size=(count, 4)).round(3) + 10, columns=list("abcd"))
    table["a"] += 6 * is_ill
    table.insert(0, "code", [f"S{seed}-{number:02}" for number in range(count)])
    return table.assign(sex=np.resize(list("FFMM"), count), status=np.array([3, 7])[is_ill])


NEW = patients(12, 1).drop(columns="status")
STATUSES = ["3", "7"] * 6


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("clinic")):
        return fitted(write("train.csv", patients(60, 0)), "--target", "status").resolve()


def with_lines(table, **lines):
    """The table's text, with other text in place of some rows, as in row_3="S1,4"."""
    rows = table.to_csv(index=False).splitlines()
    for name, text in lines.items():
        rows[int(name.removeprefix("row_")) + 1] = text
    return write("new.csv", "\n".join(rows) + "\n")


@pytest.mark.parametrize("cells_at_once", [20, 10**6])
def test_each_faulty_row_says_why(clinic, lower, cells_at_once):
    lower("cells in a block of text", cells_at_once)
    rows = {"row_0": "first,,,,,", "row_3": "typo,1o.2,10,10,10,F", "row_4": "short,10,10,10"}
    rows |= {"row_6": "marks,n/a,?,,-,NA", "row_7": "most,,,,10,", "row_11": "last,,,,,"}
    sheet = sheet_from(clinic, with_lines(NEW, **rows), status=1)
    expected = {"first": "empty", "typo": "row 5, column 'a': '1o.2'", "short": "found 4 cells"}
    assert_problems(sheet, expected | {"marks": "empty", "most": "80%", "last": "empty"})
    assert sheet.prediction[sheet.problem == ""].tolist() == ["7", "3", "7", "3", "7", "3"]


@pytest.mark.parametrize("cells_at_once", [20, 10**6])
def test_a_row_with_too_many_cells_costs_no_other_its_answer(clinic, lower, cells_at_once):
    lower("cells in a block of text", cells_at_once)
    path = with_lines(NEW, row_0="first,10,5,10,10,10,F", row_9="late,10,10,10,10,F,see,note")
    sheet = sheet_from(clinic, path, status=1)
    assert_problems(sheet, {"first": "row 2: found 7 cells", "late": "row 11: found 8 cells"})
    assert sheet.prediction.tolist() == ["" if n in (0, 9) else STATUSES[n] for n in range(12)]


@given(st.sets(st.integers(0, 11), max_size=11))
@settings(max_examples=6)
def test_typos_anywhere_leave_the_other_answers_as_they_were(clinic, rows):
    typed = NEW.astype(object)
    typed.loc[list(rows), "b"] = "failed"
    sheet = sheet_from(clinic, write(clinic.with_name("new.csv"), typed), status=int(bool(rows)))
    assert sheet.prediction.tolist() == ["" if n in rows else STATUSES[n] for n in range(12)]


@pytest.mark.parametrize("empty", ["", ",,,,"])
@pytest.mark.parametrize("cells_at_once", [20, 10**6])
def test_an_empty_row_shifts_no_answer(clinic, empty, lower, cells_at_once):
    lower("cells in a block of text", cells_at_once)
    sheet = sheet_from(clinic, with_lines(NEW, row_0=empty, row_5=empty), status=0)
    assert list(zip(sheet.code, sheet.prediction, strict=True)) == [
        pair for n, pair in enumerate(zip(NEW.code, STATUSES, strict=True)) if n not in (0, 5)
    ]
    path = with_lines(NEW.drop(columns="code"), row_0=empty, row_5=empty)
    expected = ["" if n in (0, 5) else STATUSES[n] for n in range(12)]
    assert sheet_from(clinic, path, status=0).prediction.tolist() == expected
    assert len(output_of("transform", clinic, path).splitlines()) == 13


def test_the_id_is_the_one_of_the_fit_and_never_an_unasked_name():
    names = [
        f"{first} {last}" for first in ("Ann", "Bo", "Cy") for last in ("Lee", "Orr", "Day", "Fox")
    ]
    train = patients(12, 0).assign(who=names)
    new = write("new.csv", NEW.assign(who=names, tube_id=range(500, 512)).iloc[:, ::-1])
    model = fitted(write("a.csv", train), "--target", "status")
    assert list(sheet_from(model, new, status=0))[:2] == ["code", "prediction"]
    without = write("without.csv", NEW.drop(columns="code").assign(who=names))
    assert sheet_from(model, without, status=0).columns[0] == "prediction"
    model = fitted("a.csv", "--target", "status", "--id", "who")
    assert sheet_from(model, new, status=0).who.tolist() == names


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_category_in_another_coding_is_refused(clinic, command):
    table = patients(12, 1)
    for values, count in (([1, 2], 3), (["female", "male"], 12), (["X"], 12)):
        path = write("new.csv", table.assign(sex=np.resize(values, 12))[:count])
        assert_mentions(error_from(command, clinic, path), "'sex'", f"'{values[0]}'", "'F'")
    assert run(command, clinic, path, "--absent", "gap").exit_code == 0
    one = write("new.csv", table.assign(sex=["X", *table.sex[1:]]))
    assert "unseen in training: 'X'" in run(command, clinic, one).stderr


def test_a_sample_is_judged_by_the_blocks_that_it_has():
    table = patients(40, 0)
    blocks = {"one": table[["a", "b"]], "two": table[["c", "d"]]}
    write("one.csv", NEW[["code", "a", "b"]].assign(a=[None, *NEW.a[1:]], b=[None, *NEW.b[1:]]))
    write("two.csv", NEW[["code", "c", "d"]][2:])
    ksda.save(ksda.KSDA(effort="quick").fit(blocks, table.status), "model.ksda")
    assert_problems(sheet_from("model.ksda", "one.csv", "two.csv", status=1), {"S1-00": "empty"})
    # This one has no model of the other block, and would answer from medians.
    ksda.save(ksda.SDA().fit(blocks, table.status), "model.ksda")
    sheet = sheet_from("model.ksda", "one.csv", "two.csv", status=1)
    assert_problems(sheet, {"S1-00": "empty", "S1-01": "two: "})


def test_the_class_is_the_models_own_answer(clinic, monkeypatch):
    monkeypatch.setattr(ksda.KSDA, "predict", lambda self, X: np.full(X.n_rows, 7))
    assert set(sheet_from(clinic, write("new.csv", NEW), status=0).prediction) == {"7"}


@pytest.fixture
def kernel_rows(monkeypatch):
    """For each member, the number of rows whose kernel values it has computed."""
    counts, expand = Counter(), KernelExpansion.__call__

    def counting(member, points):
        counts[member] += len(points)
        return expand(member, points)

    monkeypatch.setattr(KernelExpansion, "__call__", counting)
    return counts


@pytest.mark.parametrize("n_copies", [1, 100], ids=["one block of rows", "several"])
@pytest.mark.parametrize("command", [["predict"], ["predict", "--level", 0.9], ["transform"]])
def test_kernel_values_are_computed_once_for_each_row(clinic, kernel_rows, command, n_copies):
    new = pd.concat([NEW] * n_copies, ignore_index=True)
    new[new.select_dtypes(float).columns[0]] += new.index / 1e4  # no two rows are the same
    output_of(*command, clinic, write("new.csv", new))
    # One row is tried on loading, and one shows the shape of an answer in several blocks.
    assert len(new) <= min(kernel_rows.values()) <= max(kernel_rows.values()) <= len(new) + 2


def test_shared_kernel_values_give_the_models_own_answers(clinic):
    sheet, model = sheet_from(clinic, write("new.csv", NEW), status=0), ksda.load(clinic)
    probabilities = sheet.filter(like="probability").astype(float)
    np.testing.assert_allclose(probabilities, model.predict_proba(NEW))
    np.testing.assert_allclose(sheet.novelty.astype(float), model.novelty_score(NEW))


# --- Ct values ---


def cycles(count, seed):
    """A case has much of the first target, and so a low Ct."""
    values = np.random.default_rng(seed).normal(30, 0.7, (count, 3)).round(2)
    values[:, 0] -= 8 * (np.arange(count) % 3 > 0)
    labels = np.where(np.arange(count) % 3 > 0, "case", "control")
    return pd.DataFrame(values, columns=["N1", "N2", "RP"]).assign(status=labels)


@pytest.mark.parametrize("word", ["Undetermined", "No Ct", "UNDET."])
@pytest.mark.parametrize("is_from_python", [False, True])
def test_an_undetermined_well_is_above_the_upper_limit(word, is_from_python):
    train = cycles(30, 0)
    if is_from_python:
        ksda.save(untuned().fit(train.drop(columns="status"), train.status), model := "m.ksda")
    else:
        model = fitted(write("train.csv", train))
    new = cycles(3, 1).drop(columns="status")
    assert_same_scores(model, new.assign(N1=train.N1.max()), new.assign(N1=word))
    assert set(sheet_from(model, "new.csv", status=0).prediction) == {"control"}


@pytest.mark.parametrize("form", ["upright", "turned", "long"])
def test_in_training_it_is_cycle_40(form):
    table = cycles(12, 0).assign(sample=[f"S{n:02}" for n in range(12)]).set_index("sample")
    expected = table.N1.where(table.status == "case", 40)
    table["N1"] = table.N1.astype(object).where(table.status == "case", "Undetermined")
    long = table.reset_index().melt(["sample", "status"]).to_csv(index=False)
    text = {"upright": table.to_csv(), "turned": table.T.to_csv(), "long": long}[form]
    flags = {"long": "sample,variable,value"} if form == "long" else {}
    path = write("a.csv", text)
    assert read(path, target="status", **flags).X.N1.tolist() == expected.tolist()
    assert read(path, target="status", missing="undetermined", **flags).X.N1.isna().sum() == 4


def test_elsewhere_it_is_a_gap_and_a_model_of_a_bare_array_refuses_it():
    table = cycles(12, 0).assign(N1=["Undetermined", *np.arange(11) + 150.5])
    assert read(write("a.csv", table)).X.N1.isna().sum() == 1
    train = cycles(30, 0)
    ksda.save(untuned().fit(train.iloc[:, :3].to_numpy(), train.status), "m.ksda")
    new = write("new.csv", "22.1,30,30\n22.4,30,30\nUndetermined,30,30\n")
    assert sheet_from("m.ksda", new, status=1).prediction.tolist() == ["case", "case", ""]


# --- Peaks that were aligned anew ---


def test_peaks_are_matched_by_mass_and_time():
    exports = CASES / "exports"
    table, random = pd.read_csv(exports / "mzmine_quant.csv"), np.random.default_rng(0)
    table.loc[1, ["row m/z", "row retention time"]] = table.iloc[0, 1], table.iloc[0, 2] + 0.1
    model = fitted(write("a.csv", table), "--metadata", exports / "sheet.csv", "--target", "status")
    anew = pd.concat([table, table[:3].assign(**{"row m/z": [90.1, 91.1, 92.1]})])
    anew["row ID"] = random.permutation([*table["row ID"], 1, 2, 3])
    anew["row m/z"] *= random.normal(1, 2e-6, len(anew))
    anew["row retention time"] += random.normal(0.2, 0.01, len(anew))
    assert_same_scores(model, table, anew.sort_values("row ID"))
    assert "--absent" in error_from("predict", model, write("b.csv", anew[2:]))
    other = write("c.csv", table.assign(**{"row m/z": table["row m/z"] + 0.5}))
    assert "m/z" in error_from("predict", model, other, "--absent", "zero")


# --- Recordings, sounds and images ---


def vibration(kind, length=100, seed=0):
    times = np.arange(length) / 50
    noise = np.random.default_rng(seed).normal(0, 0.1, length)
    return pd.DataFrame({"time (s)": times, "x": np.sin(2 * np.pi * kind * times) + noise})


def sound(pitch, rate=8000, seconds=0.25, seed=0):
    times = np.arange(int(rate * seconds)) / rate
    noise = np.random.default_rng(seed).normal(0, 500, len(times))

    def save(path):
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            tone = (8000 * np.sin(2 * np.pi * pitch * times) + noise) * bool(pitch)
            file.writeframes(tone.astype("<i2").tobytes())

    return save


@pytest.mark.parametrize("lengths", [[100], [96, 100, 104]])
def test_recordings_of_another_length_or_kind_are_refused(lengths):
    files = {
        f"{2 + 2 * (n % 2)}hz/{n}.csv": vibration(2 + 2 * (n % 2), lengths[n % len(lengths)], n)
        for n in range(18)
    }
    model = fitted(write("train", files))
    new = {f"{length}.csv": vibration(2, length, 99) for length in (50, 100, 103, 200, 10_000)}
    new |= {"tone.wav": sound(400, seconds=2), "dead.csv": vibration(2).assign(x=0.25)}
    new["other.csv"] = vibration(2).rename(columns={"x": "y"}).assign(z=np.cos(np.arange(100)))
    new["blank.csv"] = vibration(2).assign(x=vibration(2).x.drop(range(40, 50)))
    sheet = sheet_from(model, write("new", new), status=1)
    expected = {
        "blank.csv": "10%",
        "50.csv": 50,
        "200.csv": 200,
        "10000.csv": 10_000,
        "tone.wav": "sound",
    }
    assert_problems(sheet, expected | {"dead.csv": "flat", "other.csv": "'x'"})
    assert set(sheet.prediction) == {"", "2hz"}


def test_a_sound_is_refused_though_the_sensors_files_had_no_times():
    files = {f"{n % 2}/{n}.txt": vibration(2 + n % 2, seed=n).x for n in range(12)}
    texts = {name: x.to_csv(index=False, header=False) for name, x in files.items()}
    model, tone = fitted(write("train", texts)), write("tone.wav", sound(400, seconds=100 / 8000))
    assert_problems(sheet_from(model, tone, "train/0/0.txt", status=1), {"tone.wav": "sound"})


def test_a_sound_that_is_silent_too_long_or_too_coarse_is_refused():
    files = {f"{pitch}/{n}.wav": sound(pitch, seed=n) for pitch in (500, 900) for n in range(6)}
    model = fitted(write("train", files))
    new = {"ok.wav": sound(900, seed=9), "silent.wav": sound(0), "long.wav": sound(900, seconds=25)}
    new |= {"coarse.wav": sound(900, rate=4000), "cut.wav": b"RIFF"}
    expected = {"silent.wav": "flat", "long.wav": 200_000, "coarse.wav": 4000, "cut.wav": "cut.wav"}
    assert_problems(sheet_from(model, write("new", new), status=1), expected)


def test_a_black_or_damaged_image_is_refused():
    def picture(level, seed):
        pixels = np.random.default_rng(seed).integers(level, 2 * level + 1, (8, 8), np.uint8)
        return Image.fromarray(pixels).save

    files = {f"{level}/{n}.png": picture(level, n) for level in (60, 120) for n in range(8)}
    model = fitted(write("train", files))
    new = {"ok.png": picture(60, 99), "black.png": picture(0, 0), "damaged.png": b"\x89PNG"}
    sheet = sheet_from(model, write("new", new), status=1)
    assert_problems(sheet, {"black.png": "flat", "damaged.png": "cannot be read"})


# --- The workbook and the page ---

HOSTILE = ["=1+1", "#N/A", "007", "<script>alert(1)</script>", "a\x07b", "{{ 7 * 7 }}"]


def test_the_workbook_holds_the_same_answers_and_text_stays_text(clinic):
    path = write("new.csv", NEW[:6].assign(code=HOSTILE, b=[*NEW.b[:5], "failed"]))
    printed = sheet_from(clinic, path, status=1)
    for _ in range(2):  # the second replaces the first
        assert "could not be answered" in error_from("predict", clinic, path, "-o", "out.XLSX")
    header, *rows = openpyxl.load_workbook("out.XLSX").active.iter_rows()
    assert [cell.value for cell in header] == list(printed)
    assert [row[0].value for row in rows] == [text.replace("\x07", "\ufffd") for text in HOSTILE]
    assert {row[0].data_type for row in rows} == {"s"}
    assert [row[1].value for row in rows] == [3, 7, 3, 7, 3, None]
    assert [row[2].value for row in rows[:5]] == pytest.approx(
        printed.probability_3[:5].astype(float).tolist()
    )
    assert [row[-1].value or "" for row in rows] == printed.problem.tolist()


def test_neither_output_replaces_a_file_of_another_kind(clinic, monkeypatch):
    path = write("new.csv", NEW)
    NEW.to_excel("mine.xlsx")
    write("study.html", "<title>oils: ksda report</title>")
    for flag, name in (("-o", "mine.xlsx"), ("--report", "study.html")):
        before = Path(name).read_bytes()
        assert "exists" in error_from("predict", clinic, path, flag, name)
        assert Path(name).read_bytes() == before
    monkeypatch.setattr("ksda.cli.workbook._MOST_ROWS", 12)
    assert "out.csv" in error_from("predict", clinic, path, "-o", "out.xlsx")
    assert not Path("out.xlsx").exists()


def test_the_page_has_the_date_the_model_and_every_sample(clinic, monkeypatch):
    path = write("<b>.csv", NEW[:6].assign(code=HOSTILE, b=[*NEW.b[:5], "<i>"]))
    flags = ["--report", "sheet.html", "--level", 0.9, "--explain", 1]
    sheet_from(clinic, path, *flags, status=1)
    page = Path("sheet.html").read_text()
    checksum = hashlib.sha256(clinic.read_bytes()).hexdigest()
    assert_mentions(page, date.today().isoformat(), "model.ksda", checksum, "1 of 6 samples")
    assert_mentions(page, "=1+1", "007", "&lt;script&gt;", "{{ 7 * 7 }}", "&lt;i&gt;", "Reasons")
    assert not any(tag in page for tag in ("<script", "<i>", "<b>", str(clinic.parent)))
    monkeypatch.setattr("ksda.study.sheet.MOST_KEPT", 5)
    sheet_from(clinic, write("new.csv", NEW), "--report", "sheet.html", status=0)
    assert_mentions(Path("sheet.html").read_text(), "All 12 samples", "the first 5 of 12")
