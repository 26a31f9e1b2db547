"""The next file is read as the model's own was."""

import json
import sys
from contextlib import chdir, suppress

import numpy as np
import pandas as pd
import pytest

import ksda
from ksda.__main__ import main
from tests.commands import error_from, output_of, table_from
from tests.corpus import (
    CASES,
    assert_mentions,
    assert_same_scores,
    fitted,
    read,
    scores,
    untuned,
    write,
)

EXPORTS = CASES / "exports"
CLEAN = pd.read_csv(CASES / "clean.csv", index_col="Sample")
VALUES = CLEAN.drop(columns="Group")
JOINED = ["--metadata", CASES / "sample_sheet.tsv", "--target", "Group"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("model")):
        return fitted(
            CASES / "intensities.tsv", *JOINED, "--missing", "lost", "--missing", -1
        ).resolve()


def test_columns_are_matched_by_name_whichever_way_round(model):
    respelled = VALUES.rename(columns=lambda name: f" {name.upper()}")
    german = VALUES.to_csv(sep=";", decimal=",")
    assert_same_scores(
        model,
        VALUES,
        VALUES.iloc[:, ::-1].assign(more=1),
        respelled,
        german,
        VALUES.T[::-1].to_csv(),
        VALUES.to_csv(header=False, index=False),
        CASES / "weka.arff",
    )
    assert_same_scores(model, VALUES[1:2], CLEAN[1:2].T[::-1].to_csv())
    np.testing.assert_allclose(
        scores(model, CASES / "clean.csv"), ksda.load(model).transform(VALUES), atol=1e-5
    )


def test_the_marks_for_a_gap_are_remembered(model):
    is_gap = np.arange(320).reshape(40, 8) % 7 < 2
    assert_same_scores(
        model, *(VALUES.astype(object).mask(is_gap, mark) for mark in (np.nan, "lost", -1, "n/a"))
    )


def test_a_code_for_a_gap_is_one_in_the_next_file_too(model):
    assert_same_scores(
        model, *(VALUES.assign(m1=[mark] * 5 + [*VALUES.m1[5:]]) for mark in (np.nan, -9999))
    )


@pytest.mark.parametrize(("rule", "value"), [("zero", 0), ("gap", np.nan)])
def test_columns_that_a_new_table_lacks(model, rule, value):
    fewer = write("fewer.csv", VALUES.drop(columns=["m2", "m8"]).assign(new=1).T.to_csv())
    assert_mentions(error_from("predict", model, fewer), "m2", "m8", "--absent")
    assert_same_scores(model, VALUES.assign(m2=value, m8=value), (fewer, "--absent", rule))
    flags = [*JOINED, "--absent", rule, "--groups", "none", "--json"]
    other = write("later.csv", (2 * VALUES.drop(columns=["m2", "m8"])).T.to_csv())
    assert json.loads(output_of("evaluate", model, other, *flags))["rows"] == 40
    assert "m1" in error_from(
        "predict", model, write("other.csv", VALUES.add_prefix("x")), "--absent", rule
    )


def test_a_sheet_can_choose_the_rows(model):
    answers = table_from(
        "predict",
        model,
        CASES / "intensities.tsv",
        *JOINED[:2],
        "--classes",
        "case",
        "--id",
        "Sample",
    )
    assert answers.iloc[:, 0].tolist() == CLEAN.index[CLEAN.Group == "case"].tolist()


@pytest.mark.parametrize("rule", ["zero", "half"])
def test_limits_are_filled_as_in_training(rule):
    smallest = VALUES.m1[3:].min()
    model = fitted(
        write("a.csv", CLEAN.assign(m1=["<LOD"] * 3 + [*VALUES.m1[3:]])),
        "--target",
        "Group",
        "--below-limit",
        rule,
    )
    assert_same_scores(
        model,
        *(
            VALUES[:2].assign(m1=[cell, 99])
            for cell in ("<LOD", 0 if rule == "zero" else smallest / 2)
        ),
    )


def test_a_unit_and_a_categorys_letter_case_are_read_as_in_training():
    table = CLEAN.assign(smoker=np.resize(["yes", "no", "no"], 40))
    typed = table.assign(
        m1=table.m1.map("{} kg".format),
        smoker=np.resize(["yes", "No", "NO", "Yes", "no", "no"], 40),
    )
    assert_same_scores(fitted(write("a.csv", typed), "--target", "Group"), typed, table)


def test_wavelengths_match_however_they_are_written():
    assert_same_scores(
        fitted(CASES / "wavelengths_train.csv"),
        CASES / "wavelengths_train.csv",
        CASES / "wavelengths_new.csv",
    )


def test_taxa_that_the_next_table_lacks_can_be_zero():
    model = fitted(
        EXPORTS / "otu_first.tsv", "--metadata", EXPORTS / "sheet.csv", "--target", "status"
    )
    first, second = (
        pd.read_csv(EXPORTS / f"otu_{n}.tsv", sep="\t", index_col=0) for n in ("first", "second")
    )
    assert_same_scores(
        model,
        second.reindex(first.index, fill_value=0).T,
        (EXPORTS / "otu_second.tsv", "--absent", "zero"),
    )


@pytest.mark.parametrize("name", ["spectra_rounded.csv", "spectra_shifted.csv"])
def test_spectra_whose_axis_is_written_otherwise_are_answered(name):
    table, usual = pd.read_csv(EXPORTS / name), pd.read_csv(EXPORTS / "spectra.csv")
    model = ksda.KDA(effort="quick").fit(usual.drop(columns="status"), usual.status)
    ksda.save(model, "model.ksda")
    renamed = table.set_axis(usual.columns, axis=1)
    assert_same_scores("model.ksda", renamed, EXPORTS / name)


def test_several_files_of_spectra_are_samples():
    model, files = fitted(EXPORTS / "spectrum_files"), sorted(EXPORTS.glob("spectrum_files/case/*"))
    np.testing.assert_allclose(scores(model, *files), scores(model, files[0].parent), atol=1e-5)


def test_a_star_stays_a_star_on_windows(monkeypatch):
    """Typer expands the wildcards in arguments on Windows, unless it is told not to."""
    calls = []
    monkeypatch.setattr("typer.core.TyperGroup.main", lambda *_, **options: calls.append(options))
    monkeypatch.setattr(sys, "argv", ["ksda", "fit", "a.csv", "--missing", "*"])
    with suppress(SystemExit):
        main()
    assert calls[0].get("args") is not None or calls[0].get("windows_expand_args") is False


def evaluated(model, frame, *flags):
    """With other measurements, since a test leaves out the training rows."""
    frame = frame.assign(**dict(zip(VALUES, np.random.default_rng(1).random((8, 40)), strict=True)))
    return json.loads(output_of("evaluate", model, write("batch.csv", frame), "--json", *flags))


def with_labels(*labels):
    return VALUES.assign(status=np.resize(labels, 40))


@pytest.mark.parametrize("odd", ["NA", "QC"])
def test_a_class_of_the_model_is_tested_whatever_it_is_called(odd):
    """From Python a model takes any label, and so it does from a file of only two classes."""
    ksda.save(untuned().fit(VALUES, np.resize(["ill", "well", odd], 40)), "three.ksda")
    batch = with_labels("ill", "well", odd, "blank")
    assert evaluated("three.ksda", batch)["classes"] == dict.fromkeys([odd, "ill", "well"], 10)
    model = fitted(write("a.csv", with_labels("ill", odd)))
    assert evaluated(model, batch)["classes"] == dict.fromkeys([odd, "ill", "well"], 10)


def test_controls_are_left_out_of_a_batch_that_has_only_one_class():
    model = fitted(write("a.csv", with_labels("ill", "well", "QC", "NA")))
    assert evaluated(model, with_labels("ill", "QC"))["classes"] == {"ill": 20}
    assert evaluated(model, with_labels("well", "NA"))["classes"] == {"well": 20}
    assert len(table_from("predict", model, write("b.csv", with_labels("ill", "QC")))) == 40


def test_a_model_remembers_its_groups_or_that_there_are_none():
    table = with_labels("ill", "ill", "well", "well")
    table.insert(0, "tray", [f"T{row // 4}" for row in range(40)])
    table.insert(0, "patient", [f"P{row // 2}" for row in range(40)])
    path = write("a.csv", table)

    def subject(model, *flags, batch=table):
        return evaluated(model, batch, *flags)["design"]["subject"]

    model = fitted(path, "--groups", "tray")
    assert subject(model) == "tray"
    assert subject(model, batch=table.rename(columns={"tray": "Tray"})) == "Tray"
    assert subject(model, batch=table.drop(columns="tray")) == "patient"
    assert subject(model, "--groups", "none") is None
    assert subject(fitted(path, "--ignore", "tray")) == "patient"
    assert subject(fitted(path, "--groups", "none")) is None


def test_the_ids_of_answers_are_named_after_their_column():
    model = fitted(CASES / "clean.csv", "--target", "Group")
    bare = write("bare.csv", VALUES.to_csv(header=False))
    every = write("every.csv", pd.read_csv(CASES / "clean.csv").to_csv(header=False, index=False))
    turned = write("turned.csv", VALUES.T.rename_axis("peak").to_csv())
    for arguments, name in [
        ((bare, "--id", 1), "1"),
        ((every, "--id", 1), "1"),
        ((turned,), "sample"),
    ]:
        answers = table_from("predict", model, *arguments)
        assert (answers.columns[0], answers.iloc[:, 0].tolist()) == (name, VALUES.index.tolist())
    model = fitted(write("a.csv", with_labels("ill", "well").to_csv(header=False, index=False)))
    assert table_from("predict", model, bare, "--id", 1).columns[0] == "1"


def test_a_geo_series_as_the_sheet_gives_its_facts_and_not_its_probes():
    def line(title, cells):
        return "\t".join([title, *(f'"{cell}"' for cell in cells)]) + "\n"

    series = line("!Sample_geo_accession", CLEAN.index)
    series += line("!Sample_characteristics_ch1", "state: " + CLEAN.Group)
    series += "!series_matrix_table_begin\n"
    series += VALUES.add_prefix("probe_").T.rename_axis("ID_REF").to_csv(sep="\t")
    series += "!series_matrix_table_end\n"
    data = read(write("a.csv", VALUES.to_csv()), metadata=write("series_matrix.txt", series))
    assert (list(data.X), data.y.tolist()) == (list(VALUES), CLEAN.Group.tolist())
    assert not [name for name in data.sheet if "probe" in name]
