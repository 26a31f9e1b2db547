"""Whole files as laboratories' programs export them, against values cut out by position."""

import numpy as np
import pandas as pd
import pytest

from tests.corpus import CASES, Case, cases, check, gives, or_stops, read

EXPORTS, LAYOUTS = CASES / "exports", CASES / "layouts"
SHEET = pd.read_csv(EXPORTS / "sheet.csv", index_col="sample").status


def turned(name, like="K", **options):
    """The columns that are named like the samples, as rows."""
    table = pd.read_csv(
        EXPORTS / name, sep="," if name.endswith(".csv") else "\t", index_col=0, **options
    )
    return table.filter(like=like).T.rename(columns=str)


def joined(name, values, **keywords):
    expected = gives(values, SHEET[: len(values)], ids=SHEET.index[: len(values)])
    return Case(
        name, EXPORTS / name, expected, metadata=EXPORTS / "sheet.csv", target="status", **keywords
    )


def upright(name, *others):
    table = pd.read_csv(EXPORTS / name)
    return Case(name, EXPORTS / name, gives(table.drop(columns=["status", *others]), table.status))


PROTEINS = pd.read_csv(EXPORTS / "proteinGroups.txt", sep="\t", index_col=0)
IS_DECOY = PROTEINS[["Reverse", "Potential contaminant"]].notna().any(axis=1).to_numpy()


@cases(
    *(
        joined(name, turned(name))
        for name in ("genes.csv", "depth_varies.tsv", "short_rows.tsv", "otu_first.tsv")
    ),
    *(joined(name, turned(name).filter(regex="^G")) for name in ("htseq.tsv", "star.tsv")),
    joined("filtered.tsv", turned("filtered.tsv", na_values="Filtered")),
    joined("featurecounts_star.txt", turned("featurecounts_star.txt", header=1)),
    joined("mzmine_quant.csv", turned("mzmine_quant.csv", "Peak area").to_numpy()),
    joined(
        "proteinGroups.txt",
        turned("proteinGroups.txt", "LFQ").loc[:, ~IS_DECOY],
        columns="LFQ intensity",
    ),
    joined(
        "long.csv",
        pd.read_csv(EXPORTS / "long.csv").pivot(index="SampleID", columns="Assay", values="NPX"),
        long="SampleID,Assay,NPX",
    ),
    upright("cellprofiler.csv", "ImageNumber", "Metadata_Plate"),
    upright("lipids.csv"),
    upright("spectra.csv"),
    Case("cells.h5ad", EXPORTS / "cells.h5ad", gives(y=SHEET, shape=(40, 60), ids=SHEET.index)),
)
def test_exports_of_one_study(case):
    case.check()


def cells(name, sheet=0):
    """A file's cells, by position."""
    if name.endswith(".xlsx"):
        return pd.read_excel(LAYOUTS / name, sheet, header=None)
    lines = (LAYOUTS / name).read_text().splitlines()
    return pd.DataFrame([line.split("," if name.endswith(".csv") else "\t") for line in lines])


def named(values, names):
    return values.astype(float).set_axis(list(names), axis=1)


def check_with_sheet(name, values, ids, target, **keywords):
    sheet = (LAYOUTS / name).with_name("samples.csv")
    labels = pd.read_csv(sheet, index_col=0)[target][list(ids)]
    check(LAYOUTS / name, gives(values, labels, ids=ids), metadata=sheet, target=target, **keywords)


def test_olinks_wide_table_is_named_by_its_assays():
    found = cells("olink_wide/npx.xlsx")
    values = named(found.iloc[7:37, 1:17], [f"PRT{n}" for n in range(16)])
    check_with_sheet("olink_wide/npx.xlsx", values, found[0][7:37], "status")


def test_nanostrings_genes_are_named_and_its_controls_left_out():
    found = cells("nanostring_controls/counts.csv")
    values = named(found.iloc[1:31, 3:].T, [f"GEN{n}" for n in range(30)])
    check_with_sheet("nanostring_controls/counts.csv", values, found.iloc[0, 3:], "status")


def test_the_ids_of_a_turned_table_are_not_named_after_a_column_of_annotations():
    folder = LAYOUTS / "nanostring_controls"
    data = read(folder / "counts.csv", metadata=folder / "samples.csv", target="status")
    assert data.sheet.columns[0] == "sample"


def test_the_rows_in_which_perseus_describes_its_columns_are_no_features():
    found, sheet = cells("perseus/matrix.txt"), LAYOUTS / "perseus/samples.csv"
    expected = gives(
        found.iloc[4:, :20].T.to_numpy(float),
        ["fed"] * 10 + ["fasted"] * 10,
        such_that=lambda data: list(data.X) in (list(found[23][4:]), list(found[24][4:])),
    )
    check(LAYOUTS / "perseus/matrix.txt", expected, metadata=sheet, target="group")


def test_the_sheet_that_has_the_named_columns_is_read():
    rows = cells("quantstudio/run.xlsx", "Results")[42:114]
    values = rows.groupby([2, 3])[6].first().unstack().astype(float)
    assert values.shape == (12, 3)
    check_with_sheet(
        "quantstudio/run.xlsx",
        values,
        values.index,
        "group",
        long="Sample Name,Target Name,Ct Mean",
    )


def test_metabolons_features_are_named_by_their_compounds():
    found = cells("metabolon/report.xlsx")
    values = named(found.iloc[5:, 8:].T, [f"compound {n}" for n in range(30)])
    check(
        LAYOUTS / "metabolon/report.xlsx",
        gives(values, found.iloc[1, 8:], shape=(18, 30)),
        target="GROUP_DESC",
    )


def test_biocrates_bar_codes_times_and_statuses_are_no_features():
    found = cells("biocrates/plate.txt")
    values = named(found.iloc[4:, 8::2], [f"Met{n}" for n in range(10)])
    check(
        LAYOUTS / "biocrates/plate.txt", gives(values, found[4][4:], shape=(48, 10)), target="Sex"
    )


def test_the_rows_in_which_lefse_describes_the_samples_are_no_features():
    found = cells("lefse/taxa.txt")
    values = named(found.iloc[3:, 1:].T, found[0][3:])
    check(
        LAYOUTS / "lefse/taxa.txt",
        gives(values, found.iloc[0, 1:], shape=(36, 20)),
        target="habitat",
    )


def test_a_code_for_the_class_is_no_feature():
    table = pd.read_csv(path := LAYOUTS / "label_copy/assays.csv")
    check(path, gives(table.iloc[:, 1:11], table["class"], says=["code"]), target="class")


@pytest.mark.parametrize(("name", "width"), [("mwtab", 160), ("mwtab_short", 15)])
def test_the_workbenchs_table_is_found_among_its_sections(name, width):
    found = cells(f"{name}/study.txt")
    values = named(found.iloc[59 : 59 + width, 1:25].T, [f"compound {n}" for n in range(width)])
    expected = gives(values, found.iloc[58, 1:25], ids=found.iloc[57, 1:25])
    check(LAYOUTS / name / "study.txt", expected, target="Factors")


def test_redcaps_events_are_one_record():
    records = pd.read_csv(path := LAYOUTS / "redcap_events/export.csv").groupby("record_id").first()
    labs = ["lab1", "lab2", "lab3"]
    expected = gives(
        y=records.outcome,
        such_that=lambda data: (
            set(labs) <= set(data.X) and np.allclose(data.X[labs], records[labs])
        ),
    )
    check(path, or_stops(expected), target="outcome")


def test_nsolvers_statistics_are_no_samples_and_its_controls_no_genes():
    counts = pd.DataFrame(np.arange(160).reshape(4, 40) * 37 % 101, columns=SHEET.index)
    about = pd.DataFrame({"Probe Name": ["KIT", "MAX", "LIG_POS_A", "cel-miR-248"], "%CV": 1.5})
    about["Class Name"] = ["Endogenous", "Housekeeping", "Ligation", "SpikeIn"]
    expected = gives(named(counts[:2].T, ["KIT", "MAX"]), SHEET)
    check(about.join(counts), expected, metadata=EXPORTS / "sheet.csv", target="status")
