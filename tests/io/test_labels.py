"""Which column holds the classes, how they are spelled, and which rows have none."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.commands import error_from, output_of
from tests.corpus import (
    CASES,
    WAY_ON,
    Case,
    assert_mentions,
    cases,
    check,
    fitted,
    gives,
    or_stops,
    read,
    stops,
    untuned,
    write,
)

TYPED = CASES / "typed"
CLEAN = pd.read_csv(TYPED / "clean.csv")
VALUES, LABELS = CLEAN.drop(columns="status"), CLEAN.status
IS_ODD = np.arange(80) % 5 == 0


def labelled(*labels):
    return VALUES.assign(status=np.resize(np.array(labels, object), 80))


def with_third(label):
    return CLEAN.assign(status=LABELS.mask(IS_ODD, label))


def without_third(*says):
    return gives(VALUES[~IS_ODD], LABELS[~IS_ODD], says=[16, *says])


def as_typed(*labels):
    return gives(VALUES, labelled(*labels).status)


@cases(
    *(
        Case(" and ".join(labels), labelled(*labels), as_typed(*labels))
        for labels in [
            ("NA", "EU"),
            ("None", "mild", "severe"),
            ("wild type", "het", "null"),
            ("007", "7a"),
            ("=1+1", "<script>"),
        ]
    ),
    Case("integers", labelled(1, 3), as_typed(1, 3)),
    *(
        Case(f"no label: {cell!r}", with_third(cell), without_third())
        for cell in ("", "?", "#DIV/0!", "#REF!")
    ),
    Case("drop_class", with_third("spare"), without_third("spare"), drop_class="Spare"),
    Case("drop_class of controls", with_third("QC"), without_third("QC"), drop_class=["qc"]),
    Case("classes", with_third("spare"), without_third(), classes=["case, control"]),
    Case("a word in missing", with_third("lost"), without_third(), missing=["Lost"]),
    Case("a number in missing", labelled(0, 1), as_typed(0, 1), missing=["0"]),
    Case("no such class", with_third("spare"), stops("blank", "spare", "case"), drop_class="blank"),
    Case("no such column", CLEAN, stops("table.csv", "kind"), target="kind"),
    Case("measurements", CLEAN, stops("maa", "label"), target="maa"),
    Case(
        "two columns of the name",
        CLEAN.rename(columns={"maa": "status"}),
        stops("status"),
        target="status",
    ),
    Case("none", VALUES, gives(VALUES, such_that=lambda data: data.y is None, says=["label"])),
    Case(
        "none by the flag",
        labelled(0, 1),
        gives(labelled(0, 1).astype(float), such_that=lambda data: data.y is None),
        target=False,
    ),
)
def test_labels(case):
    case.check()


def test_one_class_is_too_few_to_tell_apart():
    data = labelled("only")
    with pytest.raises(ValueError, match="class"):
        untuned().fit(VALUES, data.status)


def is_clean_but_for_case(data):
    return len(set(data.y)) == 2 and [label.lower() for label in data.y] == LABELS.tolist()


UNKNOWN = pd.read_csv(TYPED / "label_unknown.csv").dropna()
WITH_QC = pd.read_csv(TYPED / "qc_rows.csv")


@cases(
    Case("label_case", TYPED / "label_case.csv", gives(VALUES, such_that=is_clean_but_for_case)),
    Case(
        "capitals", with_third(LABELS.str.upper()), gives(VALUES, such_that=is_clean_but_for_case)
    ),
    *(
        Case(
            f"respelled: {odd}",
            labelled("ill", "well", "ill", odd, "ill", "well"),
            as_typed("ill", "well"),
        )
        for odd in ("well.", "\uff57\uff45\uff4c\uff4c")
    ),
    Case("label_number", TYPED / "label_number.csv", gives(VALUES, (LABELS == "case").astype(int))),
    Case("two decimals", labelled("1", "2.00", "1.0", "2"), as_typed(1, 2)),
    Case("genotypes", labelled("AA", "Aa", "aa"), stops("Aa", ("--exact-labels", "exact_labels"))),
    Case(
        "label_unknown",
        TYPED / "label_unknown.csv",
        gives(UNKNOWN[list(VALUES)], UNKNOWN.status, says=[16]),
    ),
    Case(
        "qc_rows",
        TYPED / "qc_rows.csv",
        gives(WITH_QC[:80][list(VALUES)], WITH_QC.status[:80], says=[20, "QC"]),
    ),
    *(
        Case(word, with_third(word), without_third(word))
        for word in ("N/A", "unknown", "not provided", "Blank", "pool", "Pooled QC")
    ),
    *(
        Case(
            name,
            CASES / "exports/genes.csv",
            gives(shape=(30, 60), says=[10]),
            metadata=CASES / f"exports/{name}.csv",
            target="status",
        )
        for name in ("sheet_na", "sheet_not_provided")
    ),
)
def test_spellings_are_one_class_and_controls_are_none(case):
    case.check()


EXACT = [
    ("AA", "Aa", "aa"),
    ("case", "Case", "control"),
    ("case", "control", "NA"),
    ("case", "control", "QC"),
]


@pytest.mark.parametrize("labels", EXACT, ids=" ".join)
def test_exact_labels_keeps_every_label_as_typed(labels):
    check(labelled(*labels), as_typed(*labels), exact_labels=True)


def test_a_model_remembers_exact_labels():
    table = labelled("case", "Case", "NA", "QC")
    model = fitted(write("a.csv", table), "--exact-labels")
    path = write("b.csv", table.assign(**VALUES + 3))
    found = json.loads(output_of("evaluate", model, path, "--json"))
    assert found["classes"] == dict.fromkeys(["case", "Case", "NA", "QC"], 20)


def beside_sex(name):
    return VALUES.assign(**{name: LABELS, "sex": np.resize([*"MFF"], 80)})


@cases(
    Case("last_column", TYPED / "last_column.csv", or_stops(gives(y=LABELS), "--target")),
    *(
        Case(name, beside_sex(name), or_stops(gives(y=LABELS), "--target"))
        for name in ("Class", "outcome", "label")
    ),
)
def test_the_last_column_is_not_the_target_beside_one_that_is_named_so(case):
    case.check()


def test_a_last_column_of_many_whole_numbers_is_no_target():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"a": random.normal(size=5000), "price": random.permutation(5000) % 1450 + 100}
    )
    path = write("a.csv", table)
    assert read(path).y is None
    assert_mentions(error_from("fit", path), "price", "--target")


def test_labels_on_a_subjects_first_row_only_stop_the_reader():
    table = CLEAN.assign(status=LABELS.where(np.arange(80) % 4 == 0))
    table.insert(0, "patient", [f"P{row // 4}" for row in range(80)])
    check(table, stops("status", WAY_ON), target="status")


MEANS = pd.read_csv(TYPED / "mean_rows.csv")[:24]


def with_summaries(name, statistic):
    summaries = CLEAN.groupby("status", as_index=False).agg(statistic).round(3)
    summaries["sample"] = summaries.status.map(name.format)
    return pd.concat([CLEAN.assign(sample=[f"S{row}" for row in range(80)]), summaries])[
        ["sample", *CLEAN]
    ]


@cases(
    Case(
        "mean_rows",
        TYPED / "mean_rows.csv",
        gives(MEANS.iloc[:, 1:-1], MEANS.status, ids=MEANS["sample"], says=[2]),
    ),
    *(
        Case(name, with_summaries(name, statistic), gives(VALUES, LABELS))
        for name, statistic in [
            ("Average", "mean"),
            ("{} median", "median"),
            ("SD ({})", "std"),
            ("Total {}", "sum"),
        ]
    ),
)
def test_rows_that_summarise_others_are_left_out(case):
    case.check()


def test_a_row_of_means_is_left_out_under_any_name():
    check(with_summaries("S9{}", "mean"), gives(VALUES, LABELS, says=[2]))


def test_smooth_spectra_that_lie_near_their_class_mean_are_samples():
    random, axis = np.random.default_rng(0), np.linspace(0, 1, 300)
    spectra = 5 + random.normal(size=(1000, 1)) * (1 + axis) + random.normal(0, 0.01, (1000, 300))
    frame = pd.DataFrame(spectra).add_prefix("nm").assign(status=np.resize([*"ab"], 1000))
    check(frame, gives(shape=(1000, 300)))


def with_spreads():
    means, spreads = with_summaries("Media", "mean"), with_summaries("Desv. est.", "std")
    return pd.concat([means, spreads[80:]])


def with_last_named(*names):
    ids = [*(f"S{row}" for row in range(80 - len(names))), *names]
    return CLEAN.assign(sample=ids)[["sample", *CLEAN]]


def with_rows_labelled(**statistics):
    rows = VALUES.agg(list(statistics.values())).round(2).assign(status=list(statistics))
    return pd.concat([CLEAN, rows])


@cases(
    Case("spreads below means", with_spreads(), gives(VALUES, LABELS, says=[4])),
    Case("as labels", with_rows_labelled(MW="mean", Stabw="std"), gives(VALUES, LABELS, says=[2])),
    Case("a lone label", with_rows_labelled(Median="median"), gives(VALUES, LABELS, says=[1])),
    Case("Mean and Max", with_last_named("Mean", "Max"), gives(VALUES, LABELS)),
    Case("rats", with_last_named("SD-01", "SD-02"), gives(VALUES, LABELS)),
    *(Case(word, with_third(word), without_third(word)) for word in ("unbekannt", "QCpool")),
    Case("grades", labelled("-", "+", "++"), as_typed("-", "+", "++")),
    Case(
        "hyphens",
        labelled("wild-type", "mutant", "wild_type", "mutant", "wild-type", "mutant"),
        as_typed("wild-type", "mutant"),
    ),
)
def test_summaries_and_classes_are_told_from_what_resembles_them(case):
    case.check()


def test_a_test_of_a_model_leaves_out_summary_rows_too():
    path = write("a.csv", with_spreads())
    model = fitted(write("earlier.csv", CLEAN.assign(**VALUES + 3)))
    assert json.loads(output_of("evaluate", model, path, "--json"))["rows"] == 80


def test_a_record_whose_label_is_in_a_later_row_than_its_measurements_stops():
    first = VALUES.assign(record_id=range(80))
    last = pd.DataFrame({"record_id": range(80), "age": 30 + np.arange(80) % 9, "status": LABELS})
    table = pd.concat([first, last]).sort_values("record_id", kind="stable")
    check(table[["record_id", "age", *CLEAN]], stops("label", "--classes"))


SEX = np.resize([*"MFF"], 80)


@cases(
    Case("beside sex", VALUES.assign(histology=LABELS, sex=SEX), stops("histology", "--target")),
    Case("sex alone", VALUES.assign(sex=SEX), gives(VALUES, SEX)),
    Case("empty labels", VALUES.assign(diet=SEX, status=""), stops("status", "--target")),
)
def test_a_column_is_not_taken_for_the_labels_only_because_it_is_last(case):
    case.check()
