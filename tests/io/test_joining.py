"""Labels in a second file, which is joined by the samples' IDs."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest

from tests.commands import error_from
from tests.corpus import CASES, Case, assert_mentions, cases, check, gives, stops, write

CLEAN = pd.read_csv(CASES / "clean.csv", index_col="Sample")
VALUES, LABELS = CLEAN.drop(columns="Group"), CLEAN.Group
TABLE, SHEET = CASES / "intensities.tsv", CASES / "sample_sheet.tsv"
AGES = pd.read_csv(SHEET, sep="\t", index_col=0).age[CLEAN.index]
PARTNERS = CLEAN[["Group"]].assign(partner_id=CLEAN.index[::-1]).rename_axis("own_id").to_csv()
SERIES = re.sub(r'(?m)^"m.*\n', "", (CASES / "series_matrix.txt").read_text())
IS_CLEAN = gives(VALUES, LABELS, ids=CLEAN.index)
RENAMED = LABELS[3:].map({"case": "ill", "control": "well"})


@cases(
    Case(
        "the sheet is no feature",
        TABLE,
        gives(VALUES, LABELS, sheet={"age": AGES}, says=[1]),
        metadata=SHEET,
        target="Group",
    ),
    Case(
        "groups and weights",
        TABLE,
        gives(VALUES, groups=AGES.astype(str), weights=AGES),
        metadata=SHEET,
        target="Group",
        groups="age",
        weights="age",
    ),
    Case(
        "text around the ids",
        VALUES.rename(index="run7_{}_pos".format).to_csv(),
        gives(VALUES, LABELS),
        metadata=SHEET,
        target="Group",
    ),
    Case(
        "no ids",
        VALUES.reset_index(drop=True).to_csv(),
        stops("--join-on"),
        metadata=LABELS[::-1].reset_index(drop=True).to_csv(),
        target="Group",
    ),
    Case(
        "a format without ids",
        CASES / "weka.arff",
        stops("--join-on"),
        metadata=SHEET,
        target="Group",
    ),
    Case(
        "a sheet whose samples have several runs",
        VALUES.T.to_csv(),
        gives(VALUES, ids=CLEAN.index, groups=np.repeat([*"abcdefghij"], 4)),
        metadata=LABELS.rename_axis("run")
        .reset_index()
        .assign(sample=np.repeat([*"abcdefghij"], 4)),
        target="Group",
        groups="sample",
    ),
    Case("two columns of ids", TABLE, stops("--join-on"), metadata=PARTNERS, target="Group"),
    Case("join_on", TABLE, IS_CLEAN, metadata=PARTNERS, target="Group", join_on="own_id"),
    Case(
        "an id with two labels",
        TABLE,
        stops("S01"),
        metadata=LABELS.to_csv() + "S02,case\nS01,control\n",
        target="Group",
    ),
    Case(
        "the sheet's labels prevail",
        CASES / "clean.csv",
        gives(VALUES[3:], RENAMED, says=[3]),
        metadata=RENAMED.to_csv(),
        target="Group",
    ),
    Case("a series without its table", SERIES, stops("--metadata"), target="Group"),
    Case("a series as the sheet", VALUES.T.to_csv(), IS_CLEAN, metadata=SERIES, target="Group"),
    Case(
        "numbered features",
        pd.DataFrame(np.eye(12) / 3).add_prefix("gene_"),
        stops("ID"),
        metadata=pd.DataFrame({"id": range(1, 13), "status": [*"ab"] * 6}),
        target="status",
    ),
)
def test_joins(case):
    case.check()


def test_a_sheet_of_several_columns_needs_a_target():
    assert_mentions(error_from("fit", TABLE, "--metadata", SHEET), "--target", "age", "Group")


@pytest.mark.parametrize("is_turned", [False, True])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("S{}", "S{}"),
        ("{}", "{}"),
        ("X{}.a", "{}-A"),
        ("runs/S{}.bam", "S{}"),
        ("00{}", "{}"),
        ("90071992547409{}", "90071992547409{}"),
    ],
)
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_ids_are_matched_as_programs_respell_them(ours, theirs, is_turned, suffix):
    numbers = 1000 + 37 * np.arange(40) % 101
    table = VALUES.set_axis(pd.Index(map(ours.format, numbers), name="id"))
    sheet = pd.DataFrame({"subject": map(theirs.format, numbers), "Group": LABELS.to_numpy()})
    sheet = sheet.sample(frac=1, random_state=0).reset_index(drop=True)
    path = write(f"sheet{suffix}", sheet.to_csv if suffix == ".csv" else sheet.to_excel)
    content = gzip.compress((table.T if is_turned else table).to_csv().encode("utf-16"))
    check(content, gives(VALUES, LABELS), "table.csv.gz", metadata=path, target="Group")


def test_a_sheet_with_a_row_for_each_subject():
    donors = pd.DataFrame({"donor": CLEAN.index[:8], "status": [*"ab"] * 4, "m1": [*"xyzz"] * 2})
    table, each = VALUES.assign(who=[*donors.donor] * 5), pd.concat([donors] * 5)
    expected = gives(VALUES, each.status, groups=each.donor, sheet={"m1 (metadata)": each.m1})
    check(table, expected, metadata=donors, target="status", groups="donor")


@pytest.mark.parametrize("name", ["{}.txt", "all/{}.csv", "{}/scan.txt", "all/{}_raman_1.txt"])
def test_a_folders_files_are_joined_by_name_or_by_subfolder(name):
    files = {
        name.format(sample): "".join(f"{400 + 2 * x},{value}\n" for x, value in enumerate(row))
        for sample, row in VALUES.iterrows()
    }
    check(
        files,
        gives(VALUES.sort_index().to_numpy(), LABELS.sort_index()),
        "spectra",
        metadata=LABELS[::-1].to_csv(),
        target="Group",
    )
