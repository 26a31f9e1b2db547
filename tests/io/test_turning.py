"""Tables with a sample in each column, as the programs of omics export them."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import ksda
from tests.commands import error_from, table_from
from tests.corpus import (
    CASES,
    Case,
    assert_same_scores,
    cases,
    check,
    fitted,
    gives,
    read,
    stops,
    write,
)

CLEAN = pd.read_csv(CASES / "clean.csv", index_col="Sample")
VALUES, LABELS = CLEAN.drop(columns="Group"), CLEAN.Group
SHEET = CASES / "sample_sheet.tsv"
TURNED = CLEAN.T
TURNED_FORMS = {
    "labels last.csv": lambda path: TURNED.to_csv(path),
    "german.csv": lambda path: path.write_text(TURNED.to_csv(sep=";").replace(".", ",")),
    "r.txt": lambda path: TURNED.to_csv(path, sep=" ", index_label=False, quoting=1),
    "labels on top.csv": lambda path: CLEAN.set_index("Group").T.to_csv(path, index_label="Group"),
    "labels above ids.csv": lambda path: CLEAN.reset_index()[["Group", "Sample", *VALUES]].T.to_csv(
        path, header=False
    ),
    "no corner over the labels.csv": lambda path: (
        CLEAN[["Group", *VALUES]].rename_axis(None).T.to_csv(path)
    ),
    "units.csv": lambda path: path.write_text(
        TURNED.to_csv().replace("\n", "\n" + ",ng" * 40 + "\n", 1)
    ),
    "dashes.csv": lambda path: path.write_text(
        TURNED.to_csv().replace("\n", "\n" + ",-" * 40 + "\n", 1)
    ),
    "numbered samples.csv": lambda path: TURNED.set_axis(
        1000 + 37 * np.arange(40) % 101, axis=1
    ).to_csv(path, index_label="gene"),
    "annotated.tsv": lambda path: TURNED.assign(
        mz=[*range(100, 108), None], about=[*"abcdefgh", None]
    ).to_csv(path, sep="\t"),
    "indexed.csv": lambda path: TURNED.reset_index(names="name").to_csv(path),
    "titled.csv": lambda path: path.write_text("Run 12\n\n" + TURNED.to_csv() + "\nBy Ann\n"),
    "book.xlsx": lambda path: TURNED.to_excel(path),
    "table.parquet": lambda path: TURNED.astype(str).to_parquet(path),
}


@pytest.mark.parametrize("name", TURNED_FORMS)
@pytest.mark.parametrize("transpose", [None, True])
def test_samples_in_columns_are_turned(name, transpose):
    expected = gives(VALUES, LABELS, says=[] if transpose else ["transpose"])
    check(TURNED_FORMS[name], expected, name, target="Group", transpose=transpose)


def test_a_turned_table_of_many_samples():
    table = pd.concat([CLEAN] * 8).set_axis([f"S{row}" for row in range(320)])
    check(
        table.T.to_csv(), gives(table[list(VALUES)], table.Group, ids=table.index), target="Group"
    )


@settings(max_examples=25)
@given(
    st.lists(
        st.sampled_from(["1.5", "-2", "3e2", "", "NA", "<0.4", "n.d."]), min_size=8, max_size=8
    ),
    st.sampled_from([["007", "7a"], ["NA", "None"], ["1", "2"], ["a b", "c,d"]]),
    st.integers(0, 3),
)
def test_a_turned_table_reads_as_the_upright_one(cells, classes, place):
    frame = pd.DataFrame(
        {"a": [*cells, "7", "8"], "b": np.arange(10) ** 2 / 4, "c": [*"uuvvv"] * 2}
    )
    frame.insert(place, "Group", classes * 5)
    frame.index = pd.Index([f"s{row}" for row in range(10)], name="Sample")
    upright = read(write("a.csv", frame.to_csv()), target="Group")
    check(frame.T.to_csv(), gives(upright.X, upright.y, ids=frame.index), target="Group")


OTUS = (
    pd.read_csv(CASES / "otu_table.tsv", sep="\t", header=1, index_col=0).drop(columns="taxonomy").T
)
RENAMED = (CASES / "otu_table.tsv").read_text().replace("#OTU ID", "x").replace("taxonomy", "y")


@cases(
    Case(
        "names last",
        TURNED.assign(name=TURNED.index),
        gives(VALUES, LABELS),
        target="Group",
        transpose=True,
    ),
    Case("no names", VALUES.T, gives(VALUES.to_numpy(), LABELS), target="Group", metadata=SHEET),
    Case(
        "otus",
        CASES / "otu_table.tsv",
        gives(OTUS, LABELS, ids=CLEAN.index, says=["taxonomy"]),
        target="Group",
        metadata=CASES / "otu_metadata.tsv",
    ),
    Case("a short row", TURNED.to_csv().replace("3.92,6.31", "3.92"), stops(3), target="Group"),
    Case(
        "a typo",
        TURNED.to_csv().replace("3.92,6.31", "3.92,6.x"),
        stops("m2", "6.x"),
        target="Group",
    ),
    Case(
        "plates named over their first samples",
        "plate" + (",P1" + "," * 19) + (",P2" + "," * 19) + "\n" + VALUES.T.to_csv(),
        gives(VALUES, LABELS),
        target="Group",
        metadata=SHEET,
    ),
    Case(
        "the same IDs both ways",
        pd.DataFrame(np.eye(40) / 3, CLEAN.index, CLEAN.index).to_csv(),
        stops("--transpose"),
        target="Group",
        metadata=SHEET,
    ),
    Case("no target", CASES / "samples_in_columns.csv", stops("--target")),
    Case(
        "not to be turned",
        CASES / "samples_in_columns.csv",
        stops("Group"),
        target="Group",
        transpose=False,
    ),
    Case("otus without labels", CASES / "otu_table.tsv", stops("--metadata"), target="Group"),
)
def test_turning(case):
    case.check()


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (RENAMED, []),
        (CASES / "otu_table.tsv", []),
        (CASES / "otu_table.tsv", ["--transpose"]),
        (CASES / "intensities.tsv", []),
    ],
    ids=range(4),
)
def test_features_are_never_classified_for_want_of_labels(content, flags):
    assert "--metadata" in error_from("fit", write("table.tsv", content), *flags)


def export(*families, values=VALUES, **described):
    """A sample in each column. The last family holds the values, and the others multiples."""
    parts = [pd.DataFrame(described or {"Protein": list(values)})]
    for factor, family in zip(range(len(families), 0, -1), families, strict=True):
        names = [family.format(s, n=n, label=LABELS[s]) for n, s in enumerate(values.index)]
        parts.append(pd.DataFrame(values.to_numpy().T * factor, columns=names))
    return pd.concat(parts, axis=1)


JOINED = {"metadata": SHEET, "target": "Group"}
FLAGS = ["--metadata", SHEET, "--target", "Group"]


@pytest.mark.parametrize(
    "family",
    [
        "{}.mzML Peak area",
        "bam/{}_Aligned.sortedByCoord.out.bam",
        "D:\\runs\\202401{n}_{}_Slot{n}-2_77{n}.d",
        "[{n}] {}.raw.PG.Quantity",
        "quants/{}/quant.sf",
        "{label}_{}",
    ],
)
def test_text_around_the_ids_is_dropped_and_other_columns_describe_the_features(family):
    table = export(family, Checked=False, Protein=list(VALUES), Coverage=np.arange(8) / 7)
    check(table, gives(VALUES, LABELS, ids=CLEAN.index, says=["Checked", "Coverage"]), **JOINED)


@pytest.mark.parametrize(
    ("families", "text"),
    [
        (["Peptides {}", "Intensity {}", "LFQ intensity {}"], "LFQ intensity"),
        (["LFQ intensity {}", "Intensity {}"], "Intensity"),
        (["{} MaxLFQ Intensity", "{} Unique Intensity", "{} Intensity"], "intensity"),
        (["[{n}] {}.MS1Quantity", "[{n}] {}.MS2Quantity"], "MS2Quantity"),
        (["{}_1", "{}_2"], "_2"),
    ],
)
def test_families_are_listed_and_chosen(families, text):
    table = export(*families, Protein=list(VALUES), Intensity=1.5)
    check(table, stops(text, "--columns"), **JOINED)
    check(table, gives(VALUES, LABELS), columns=text, **JOINED)


@pytest.mark.parametrize(
    ("families", "flags"),
    [(["Peptides {}", "LFQ {}"], ["--columns", "LFQ"]), (["{}.mzML Peak area"], [])],
)
def test_a_model_remembers_its_family(families, flags):
    table = export(*families, row=list(VALUES), correlation=np.arange(8) % 4)
    model = fitted(path := write("a.csv", table), *FLAGS, *flags)
    assert_same_scores(model, VALUES, table, export("{}"))
    assert table_from("predict", model, path)["sample"].tolist() == list(CLEAN.index)


@settings(max_examples=15)
@given(
    st.lists(
        st.sampled_from(["A1", "A1_2", "A12", "B1", "B1-A", "A", "B"]), min_size=4, unique=True
    ),
    st.sampled_from(["LFQ {}", "{} area", "x/{}.y.z"]),
)
def test_each_column_gets_its_own_id_though_one_id_begins_another(ids, family):
    values, labels = VALUES[: len(ids)], np.resize([*"ab"], len(ids))
    content = values.set_axis(map(family.format, ids)).T.to_csv(index_label="Protein")
    sheet = pd.DataFrame({"sample": ids, "status": labels})[::-1]
    check(content, gives(values, labels, ids=ids), metadata=sheet, target="status")


MARKS = {"Reverse": ["", "+", *[""] * 6], "Potential contaminant": ["+", *[""] * 7]}
DECOYS = export("LFQ {}", Protein=[*list(VALUES)[:7], "CON__P02768"], **MARKS)
GAPPY = VALUES.mask(np.arange(320).reshape(40, 8) % 7 < 2)
RAGGED = re.sub(",+\n", "\n", export("{}", values=GAPPY).to_csv(index=False, lineterminator="\n"))
ABOVE = {"Class": [*LABELS, "NA"], "Batch ID": [*"1221" * 10, "Average"]}
TOP = "".join(",".join(["", "", name, *row]) + "\n" for name, row in ABOVE.items())


@cases(
    Case(
        "a sample that the sheet lacks",
        export("Area {}").assign(**{"Area extra": 1.0}),
        gives(VALUES, says=[1]),
        **JOINED,
    ),
    Case(
        "no such family",
        export("Area {}", "Height {}"),
        stops("iBAQ", "Area", "Height"),
        columns="iBAQ",
        **JOINED,
    ),
    Case(
        "a family of an upright table",
        CASES / "clean.csv",
        stops("--columns"),
        columns="m1",
        **JOINED,
    ),
    Case("decoys", DECOYS, gives(VALUES.iloc[:, 2:7], says=[3]), **JOINED),
    Case(
        "a kept contaminant", DECOYS, gives(VALUES.iloc[:, [0, *range(2, 7)]]), keep="m1", **JOINED
    ),
    Case(
        "very long cells",
        export("LFQ {}", Protein=list(VALUES), Evidence=";".join(map(str, range(40_000)))),
        gives(VALUES),
        **JOINED,
    ),
    Case("rows that end early", RAGGED, gives(GAPPY, LABELS), **JOINED),
    Case("cut off", RAGGED[:-30], stops(9, "cut"), **JOINED),
    Case(
        "a word for a gap",
        export("{}", values=GAPPY).fillna(-1).replace(-1, "FAIL"),
        gives(GAPPY),
        missing="fail",
        **JOINED,
    ),
    Case(
        "rows above the header",
        TOP
        + export("{}", Name=list(VALUES), Adduct="H", Fill=0.5)
        .assign(case=7.5)
        .to_csv(index=False),
        gives(VALUES, LABELS, sheet={"Batch ID": "1221" * 10}),
        target="Class",
    ),
)
def test_exports(case):
    case.check()


@pytest.mark.parametrize("keywords", [{"target": "Group"}, {}])
def test_a_large_table_may_end_in_its_rows_of_labels(keywords, lower):
    lower("cells in a block of text", 60)
    lower("cells of a large text", 100)
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 42)).round(2)).add_prefix("g")
    labels = ["case", "control"] * 6
    table = values.assign(Group=labels).set_axis([f"S{row}" for row in range(12)]).T
    check(table.to_csv(), gives(values, labels), transpose=True, **keywords)


def test_a_large_upright_table_keeps_its_last_rows_of_words(lower, tmp_path):
    lower("cells in a block of text", 60)
    lower("cells of a large text", 100)
    frame = pd.DataFrame({"size": np.arange(40) / 7, "Group": ["case", "control"] * 20})
    words = {name: [""] + ["red", "green", "blue"] * 13 for name in "abcdef"}
    frame.assign(**words).to_csv(tmp_path / "data.csv", index=False)
    assert len(ksda.read(tmp_path / "data.csv", target="Group").y) == 40


@pytest.mark.parametrize("order", [["Sex", "Group"], ["Group", "Sex"]])
def test_a_large_turned_table_keeps_a_row_of_categories_beside_its_labels(order, lower):
    lower("cells of a large text", 100)
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 42)).round(2)).add_prefix("g")
    words = pd.DataFrame({"Sex": ["F", "F", "M"] * 4, "Group": ["case", "control"] * 6})
    values.join(words[order]).set_axis([f"S{row}" for row in range(12)]).T.to_csv("data.csv")
    data = read("data.csv", target="Group")
    assert list(data.X) == [*values, "Sex"]
    assert list(data.X["Sex"]) == list(words["Sex"])
    assert list(data.y) == list(words["Group"])
