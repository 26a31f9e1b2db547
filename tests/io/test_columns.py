"""Which columns are features, and which only say where a sample came from."""

import json

import numpy as np
import pandas as pd
import pytest

import ksda
from tests.commands import output_of
from tests.corpus import CASES, Case, cases, check, gives, stops, write

TYPED = CASES / "typed"
CLEAN = pd.read_csv(TYPED / "clean.csv")
VALUES, LABELS = CLEAN.drop(columns="status"), CLEAN.status
ROWS = np.arange(80)
DAYS = pd.Timestamp("2031-01-06") + pd.to_timedelta(ROWS // 8 * 3, "D")
IDS = [f"S{row}" for row in ROWS]


def left_out(name, cells, title=None):
    table = CLEAN.assign(**{name: cells})[[name, *CLEAN]]
    return Case(title or name, table, gives(VALUES, LABELS, says=[name]), target="status")


def kept(name, cells, **keywords):
    table = CLEAN.assign(**{name: cells})[[name, *CLEAN]]
    return Case(f"{name} is kept", table, gives(table.drop(columns="status"), LABELS), **keywords)


@cases(
    left_out("count", 37 * ROWS % 80),
    left_out("animal", ROWS + ROWS // 9),
    left_out("SampleID", 7 * ROWS),
    left_out("name", IDS),
    *(left_out(name, 11398 + 37 * ROWS % 80 * 101) for name in ("Record No", "accession")),
    left_out("day", DAYS.strftime("%Y-%m-%d")),
    left_out("blank", ""),
    left_out("ref", 1200 + 37 * ROWS + ROWS % 5),
    left_out("Aufnahme", 11398 + 90000 * (LABELS == "case") + 37 * ROWS % 80 * 101),
    left_out("taken", 45123 + 37 * ROWS % 80 // 4 * 9),
    left_out("tube", 10**17 + 977 * ROWS**2),
    left_out("ImageNumber", np.resize([3, 9, 9], 80)),
    left_out("Metadata_Plate", np.resize([7, 8], 80)),
    left_out("__no_feature", ROWS % 3 * 1e6),
    left_out("N_unmapped", ROWS % 3 * 1e6),
    left_out("Unassigned_NoFeatures", ROWS % 3 * 1e6),
    left_out("taxonomy", np.resize(["k__Bacteria; p__a", "k__Bacteria; p__b"], 80)),
    kept("taxonomy", np.resize(["bird", "fish"], 80)),
    kept("lipid", 7 * (37 * ROWS % 80)),
    kept("ID1", ROWS / 3),
    kept("platelets", np.random.default_rng(0).integers(150_000, 450_000, 80)),
    kept("income", np.random.default_rng(0).integers(40_000, 50_000, 80)),
    kept("count", 37 * ROWS % 80, keep=["count"]),
    kept("N_unmapped", ROWS % 3 * 1e6, keep="N_unmapped"),
    Case("ignore", CLEAN, gives(VALUES.iloc[:, 2:]), ignore=["MAA", "2"]),
    Case(
        "bar_code",
        CASES / "bar_code.csv",
        gives(says=["barcode"], such_that=lambda data: "barcode" not in data.X),
    ),
    Case(
        "no feature is left",
        pd.DataFrame({"sample_id": IDS, "status": LABELS}),
        stops("table.csv", "feature"),
    ),
)
def test_columns_are_features_or_are_left_out_by_name(case):
    case.check()


def is_origin(name, column):
    table = pd.read_csv(TYPED / f"{name}.csv")
    expected = gives(
        table[list(VALUES)],
        table.status,
        says=[column],
        such_that=lambda data: column in data.sheet,
    )
    return Case(name, TYPED / f"{name}.csv", expected, target="status")


SPELLINGS = ["%d %B %Y", "%b-%d-%y", "%Y%m%d", "%d-%b-%Y %H:%M", "%A, %B %d, %Y", "%d%b%Y"]


@cases(
    *(is_origin(f"date_{number}", "Date") for number in range(1, 6)),
    is_origin("record_number", "MRN"),
    *(left_out("collected", DAYS.strftime(form), form) for form in SPELLINGS),
    left_out("Run date", 47854 + ROWS // 8),
    *(
        left_out(name, 11398 + 9000 * (ROWS // 40) + 37 * ROWS % 80 * 101)
        for name in ("mrn", "medical_record")
    ),
)
def test_dates_and_record_numbers_are_origin_in_any_spelling(case):
    case.check()


@cases(
    *(
        left_out("collected", DAYS.strftime(form), f"as {form}")
        for form in ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y-%m-%dT%H:%M:%S"]
    )
)
def test_dates_in_digits_are_origin(case):
    case.check()


TWICE = pd.read_csv(TYPED / "label_twice.csv")


@cases(
    Case(
        "label_twice",
        TYPED / "label_twice.csv",
        gives(TWICE[list(VALUES)], TWICE.status, says=["Group", "--keep"]),
        target="status",
    ),
    left_out("is_ill", (LABELS == "case").astype(int)),
    left_out("arm", LABELS.map({"case": "treated", "control": "sham"})),
)
def test_a_column_that_restates_the_class_is_left_out(case):
    case.check()


def test_a_rare_finding_does_not_restate_the_class():
    table = pd.concat([CLEAN, CLEAN], ignore_index=True).iloc[:, -4:]
    table.insert(0, "grade", (table.status == "case").add(1).where(table.index % 8 == 0))
    assert "grade" in ksda.read(write("a.csv", table), target="status").X


def test_a_column_that_restates_the_class_can_be_kept():
    check(
        TYPED / "label_twice.csv",
        gives(TWICE.drop(columns="status")),
        target="status",
        keep="Group",
    )


def test_the_metadata_that_qiime_appends_to_its_taxa_are_no_features():
    taxa = VALUES.set_axis(
        ["Unassigned;__", *(f"d__Bacteria;p__{name}" for name in "abcdefghi")], axis=1
    )
    table = taxa.assign(body=np.resize(["gut", "palm"], 80), year=2008 + ROWS % 3, status=LABELS)
    content = table.set_axis(IDS).to_csv(index_label="index")
    check(
        content,
        gives(taxa, ids=IDS, sheet={"body": table.body, "year": table.year}),
        target="status",
    )
    check(content, gives(taxa.assign(year=table.year)), target="status", keep="year")


def test_a_table_comes_with_its_ids_and_what_else_is_known():
    table = CLEAN.assign(who=ROWS // 2, day="2024-05-01", sample_id=IDS, w=1 + ROWS % 3)
    expected = gives(
        VALUES,
        LABELS,
        ids=IDS,
        groups=table.who.astype(str),
        weights=table.w,
        sheet={"day": table.day},
        says=["day", "sample_id"],
    )
    check(table, expected, target="status", groups="who", weights="w")


@pytest.mark.filterwarnings("error")
def test_a_clean_table_needs_no_keyword_and_gets_no_warning():
    data = ksda.read(str(TYPED / "clean.csv"))
    pd.testing.assert_frame_equal(data.X, VALUES)
    assert data.groups is data.ids is data.weights is None
    assert data.sheet.shape == (80, 0)


def test_the_json_says_what_was_read():
    table = CLEAN.assign(sample_id=IDS, diet=np.resize(["oats", "rye", "rye"], 80))
    found = json.loads(
        output_of(
            "fit", write("a.csv", table), "--target", "status", "--kernel", "linear", "--json"
        )
    )
    assert (found["rows"], found["target"], found["classes"]) == (
        80,
        "status",
        {"case": 40, "control": 40},
    )
    assert (found["features"], found["categories"]) == (
        [*VALUES, "diet"],
        {"diet": ["oats", "rye"]},
    )
    assert list(found["left_out"]) == ["sample_id"]


@cases(
    Case("header", CLEAN, stops("header"), header=-1),
    Case("below_limit", CLEAN, stops("half", "zero", "gap"), below_limit="median"),
    Case("ignore", CLEAN, stops("weight"), ignore="weight"),
)
def test_a_bad_keyword_is_named(case):
    case.check()


SERIAL = np.sort(np.random.default_rng(0).choice(9000, 80, replace=False)) + 1000
ROUGH = ["%b-%y", "%B %Y", "%d-%b", "%m/%Y", "%Y-W%W", "%Y年%m月%d日", "%Y. %m. %d.", "%Y_%m_%d"]
ROUGH += ["%a %b %d %H:%M:%S %Y", "%d%b%Y:%H:%M:%S", "%Y%m%d%H%M%S", "%d de enero de %Y"]


@cases(
    *(left_out("collected", DAYS.strftime(form), form) for form in ROUGH),
    left_out("drawn", np.resize(["08:30", "14:15"], 80)),
    *(left_out(name, 47854 + ROWS // 8) for name in ("Entnahmedatum", "VISITDT")),
    *(left_out(name, SERIAL) for name in ("SUBJID", "Probennummer", "Chart #", "N°")),
    left_out("ill", np.where(LABELS == "case", "x", "")),
    left_out("stage", np.where(LABELS == "case", np.resize(["I", "II", "III"], 80), "")),
    left_out("status_code", ((LABELS == "case") ^ (ROWS == 4)).astype(int)),
    left_out("QC Deviation from median", ROWS % 7 / 100),
    kept("titre", np.resize(["1:20", "1:40"], 80)),
    kept("marker", np.resize(["Marker-10", "Marker-11"], 80)),
    kept("WELL", SERIAL[37 * ROWS % 80]),
    kept("cell number", SERIAL),
    kept("salary", 10 * SERIAL),
)
def test_more_spellings_of_origin_and_measurements_that_resemble_them(case):
    case.check()


def test_one_hot_copies_of_the_class_are_left_out_but_a_trait_of_one_class_stays():
    labels = pd.Series(np.resize(["bird", "fish", "frog"], 80))
    values = VALUES.assign(feathers=(labels == "bird").astype(int))
    table = values.join(pd.get_dummies(labels, prefix="is", dtype=int)).assign(status=labels)
    check(table, gives(values, labels, says=["is_bird", "is_frog"]))


def test_whether_redcaps_forms_are_complete_is_no_feature():
    table = CLEAN.assign(record_id=ROWS, labs_complete=ROWS % 3)
    check(table[["record_id", "labs_complete", *CLEAN]], gives(VALUES, LABELS))


@pytest.mark.parametrize("counter", ["No", "ID", "", "n"])
def test_a_code_after_a_row_counter_is_the_id_but_a_remark_is_not(counter):
    def ids(**columns):
        table = pd.concat([pd.DataFrame({counter: ROWS + 1, **columns}), CLEAN], axis=1)
        with pytest.warns(UserWarning, match="left out"):
            return ksda.read(
                write("a.csv", table.to_csv(index=False)), target="status"
            ).ids.tolist()

    assert ids(tag=IDS) == IDS
    assert ids(record_id=5000 + 7 * ROWS) == list(map(str, 5000 + 7 * ROWS))
    if counter:
        assert ids(remark=[f"seen {row} days late" for row in ROWS]) == list(map(str, ROWS + 1))
