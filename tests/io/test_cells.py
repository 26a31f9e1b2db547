"""What a cell means: numbers as people type them, gaps, limits, units and categories."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import ksda
from tests.commands import output_of, run
from tests.corpus import (
    CASES,
    Case,
    cases,
    check,
    fitted,
    gives,
    or_stops,
    read,
    scores,
    stops,
    write,
)

TYPED, EXPORTS = CASES / "typed", CASES / "exports"
CLEAN = pd.read_csv(TYPED / "clean.csv")
VALUES, LABELS = CLEAN.drop(columns="status"), CLEAN.status
IS_MARKED = np.arange(80) % 7 == 0
WITH_GAPS = VALUES.assign(maa=VALUES.maa.mask(IS_MARKED))


def marked(cell):
    return CLEAN.assign(maa=CLEAN.maa.astype(object).mask(IS_MARKED, cell))


def filled(value):
    return gives(WITH_GAPS.fillna(value), LABELS)


def typed_as(pattern):
    return CLEAN.assign(maa=CLEAN.maa.map(pattern.format))


def beside(cells):
    return CLEAN.assign(extra=np.resize(cells, 80))[["extra", *CLEAN]]


def has_extra(cells):
    return gives(beside(cells).drop(columns="status"), LABELS)


@pytest.mark.parametrize(
    "gap", ["", "?", "n/a", "NA", "NaN", " - ", "#N/A", "#DIV/0!", "Not Available", "Filtered"]
)
def test_words_for_a_gap(gap):
    check(marked(gap), filled(np.nan))


def test_gaps_and_rows_without_a_label_are_counted():
    table = marked("?").assign(status=LABELS.mask(LABELS.index.isin([1, 2, 3])))
    found = json.loads(output_of("fit", write("a.csv", table), "--kernel", "linear", "--json"))
    assert (found["filled"], found["unlabelled_rows"], found["rows"]) == ({"maa": 12}, 3, 77)


@cases(
    Case("a word by the flag", marked("FAIL"), filled(np.nan), missing=["fail"]),
    Case("a code by the flag", marked(-9999), filled(np.nan), missing=["-9999.0"]),
    Case("zero by the flag", marked(0), filled(np.nan), missing=["0"]),
    Case("99 by the flag", marked(99), filled(np.nan), missing=["99"]),
    Case("an unknown word", marked("no peak"), stops("maa", "no peak", "--missing")),
    Case("a typo", CLEAN.to_csv(index=False).replace("8.72,", "8.x,", 1), stops(3, "maa", "8.x")),
    Case("infinity", CLEAN.to_csv(index=False).replace("8.72,", "inf,", 1), stops(3, "maa", "inf")),
    Case(
        "999 once, by chance",
        beside([999, *range(40), *range(39)]),
        has_extra([999, *range(40), *range(39)]),
    ),
    Case(
        "999 among its like",
        beside([999, 999, *range(0, 990, 90)]),
        has_extra([999, 999, *range(0, 990, 90)]),
    ),
    Case("per cent", typed_as("{}%"), gives(VALUES.assign(maa=VALUES.maa / 100))),
    Case("a minus at the end", typed_as("{:.4f}-"), gives(VALUES.assign(maa=-VALUES.maa))),
    Case("dollars", typed_as("${}"), gives(VALUES)),
    Case("true and false", beside(["true", "FALSE", "False"]), has_extra([1, 0, 0])),
    Case("a stated lower limit", marked("<0.4"), filled(0.2)),
    Case("a stated upper limit", marked(">9e4"), filled(9e4)),
    Case("an upper limit with a unit", marked("\u2265 90000 pg/mL"), filled(9e4)),
    *(Case(cell, marked(cell), filled(WITH_GAPS.maa.max())) for cell in ("> ULOQ", "OOR >")),
    *(
        Case(cell, marked(cell), filled(WITH_GAPS.maa.min() / 2))
        for cell in ("<LOD", "< LOQ", "n.d.", "BLQ")
    ),
)
def test_cells_among_numbers(case):
    case.check()


def test_an_unstated_upper_limit_is_the_one_that_other_cells_state():
    table = marked("OOR >")
    table.loc[0, "maa"] = ">9e4"
    check(table, filled(9e4))


@pytest.mark.parametrize("mark", ["NA", "n/a"])
def test_a_gap_among_categories_is_read_in_the_next_file_as_in_the_first(mark):
    table = CLEAN.copy()
    table.insert(0, "smoker", np.resize(["yes", "no", mark], len(table)))
    model = fitted(path := write("table.csv", table))
    assert "unseen" not in run("predict", model, path).stderr
    expected = ksda.load(model).transform(pd.read_csv(path))
    np.testing.assert_allclose(scores(model, path), expected, atol=1e-6)


@cases(
    Case(
        "gap_code",
        TYPED / "gap_code.csv",
        gives(pd.read_csv(TYPED / "gap_code.csv", na_values=[-9999])[list(VALUES)], says=["9999"]),
    ),
    Case(
        "sentinel",
        EXPORTS / "sentinel.csv",
        gives(pd.read_csv(EXPORTS / "sentinel_as_gaps.csv").drop(columns="status")),
    ),
    *(Case(f"the code {code}", marked(code), filled(np.nan)) for code in (-999, -99999)),
    *(
        Case(f"the code {code}", marked(code), or_stops(filled(np.nan), "--missing"))
        for code in (9999, -99)
    ),
    Case("888", marked(888), stops("maa", 888, "--missing")),
    Case(
        "-99 among ages",
        CLEAN.assign(maa=np.resize([20, -99, 45, 80, 61], len(CLEAN))),
        stops("maa", "--missing"),
    ),
    Case("dashes", typed_as("\u2013{}"), gives(VALUES.assign(maa=-VALUES.maa))),
    Case("a minus at the end", typed_as("{}-"), gives(VALUES.assign(maa=-VALUES.maa))),
    Case("99 could be a value", marked(99), stops("maa", 99, "--missing")),
    Case(
        "unit",
        TYPED / "unit.csv",
        gives(VALUES.assign(maa=pd.read_csv(TYPED / "unit.csv").maa.str[:-3].astype(float))),
    ),
    *(
        Case(f"in {unit}", typed_as("{}" + unit), gives(VALUES))
        for unit in ("mg", " µg/mL", " °C", " mmol/L", " mm Hg", " 10^3/uL", " mL/min/1.73m2")
    ),
    Case(
        "a unit and decimal commas",
        typed_as("{} cm").to_csv(sep=";", index=False).replace(".", ","),
        gives(VALUES),
    ),
    Case(
        "a unit and gaps",
        typed_as("{} kg").mask(WITH_GAPS.isna().assign(status=False), "n/a"),
        filled(np.nan),
    ),
)
def test_codes_are_gaps_and_numbers_with_a_unit_are_numbers(case):
    case.check()


def test_two_units_in_one_column_are_not_taken_for_one():
    table = typed_as("{} kg")
    table.loc[IS_MARKED, "maa"] = [f"{1000 * mass:.0f} g" for mass in CLEAN.maa[IS_MARKED]]
    check(table, or_stops(gives(VALUES), "maa"))


@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_digits_read_back(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    check(f"x;class\n{text};a\n0{marks[1]}5;b\n", gives([cents / 100, 0.5]))


@pytest.mark.parametrize("n_rows", [4, 900])
@pytest.mark.parametrize("row", ["{};{}\n", '"{}",{}\n'])
def test_a_german_column_with_grouped_digits(n_rows, row):
    cells, labels = ["mass", *["1.234"] * n_rows, "1.234,5"], ["class", *"ab" * n_rows]
    check("".join(map(row.format, cells, labels)), gives([1234] * n_rows + [1234.5]))


@pytest.mark.parametrize("name", ["below_limit_few.csv", "below_limit_most.csv"])
@pytest.mark.parametrize("rule", [None, "zero", "gap"])
def test_values_below_the_limit(name, rule):
    typed = pd.read_csv(CASES / name, dtype=str).filter(regex=r"^m\d")
    measured = typed.apply(pd.to_numeric, errors="coerce")
    stated = typed.apply(lambda cells: pd.to_numeric(cells.str.lstrip("<"), errors="coerce"))
    half = measured.fillna(stated / 2).fillna(measured.min() / 2)
    expected = {None: half, "gap": measured, "zero": measured.fillna(0)}[rule]
    count = int(measured.isna().sum().sum())
    check(CASES / name, gives(expected, says=[count]), target="Group", below_limit=rule)


def test_the_logarithm_of_zero_is_a_little_under_the_rest():
    typed = pd.read_csv(CASES / "minus_infinity.csv").filter(regex=r"^m\d")
    finite = typed.where(np.isfinite(typed))
    assert finite.isna().any(axis=None)
    expected = finite.fillna(finite.min() - 0.05 * (finite.max() - finite.min()))
    check(CASES / "minus_infinity.csv", gives(expected), target="Group")


CYCLES = pd.read_csv(EXPORTS / "not_available.csv", na_values="Not Available").drop(
    columns="status"
)


@cases(
    Case("not_available", EXPORTS / "not_available.csv", gives(CYCLES)),
    Case("above_limit", EXPORTS / "above_limit.csv", gives(CYCLES.fillna(29))),
)
def test_cycle_thresholds(case):
    case.check()


SCALES = [
    ["red", "blue", ""],
    ["2", "3", "4", "5more"],
    ["0", "1", ">1"],
    ["<5", ">5"],
    ["01", "02", "A1", "B1"],
]


@cases(
    *(Case(" ".join(cells), beside(cells), has_extra(cells)) for cells in SCALES),
    Case("genotypes", beside(["AA", "Aa", "aa"]), or_stops(has_extra(["AA", "Aa", "aa"]), "extra")),
    Case("numbers by the flag", beside([1, 2, 5]), has_extra([*"125"]), categorical=["extra"]),
    Case(
        "doses by the flag",
        beside(["5 mg", "10 mg", "20 mg"]),
        has_extra(["5 mg", "10 mg", "20 mg"]),
        categorical="extra",
    ),
)
def test_categories_stay_as_typed(case):
    case.check()


def test_codes_late_in_a_long_file_stay_as_typed():
    content = "code,class\n" + "A1,a\nB1,b\nB1,a\n" * 100_000 + "01,a\n02,b\n02,a\n" * 90_000
    assert set(read(write("a.csv", content)).X["code"]) == {"01", "02", "A1", "B1"}


@pytest.mark.parametrize(
    "table",
    [
        pd.read_csv(TYPED / "category_case.csv"),
        beside(["Male", "male ", "FEMALE", "female", "MALE"]),
    ],
    ids=["category_case", "sexes"],
)
def test_a_category_in_several_letter_cases_is_one(table):
    found = read(write("a.csv", table), target="status").X.iloc[:, 0]
    expected = table.iloc[:, 0].str.strip().str.lower()
    assert (found.nunique(), found.astype(str).str.lower().tolist()) == (2, expected.tolist())
