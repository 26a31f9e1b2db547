"""One made-up study, as laboratories and their programs save it."""

import bz2
import gzip
import json
import lzma
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from ksda._utils.validation import InputError
from ksda.inputs import guards
from ksda.inputs.files.reading import read_dataset
from ksda.inputs.files.roles import Roles
from ksda.inputs.formats import long_rows, text_table
from ksda.inputs.sheet import Hints
from tests.commands import error_from, output_of, run, table_from

CASES = Path(__file__).parents[1] / "inputs" / "cases"
CLEAN = pd.read_csv(CASES / "clean.csv", index_col="Sample")
VALUES = CLEAN.drop(columns="Group")
SHEET = CASES / "sample_sheet.tsv"


def read(path, target="Group", **hints):
    return read_dataset(CASES / path, Roles(target), Hints(**hints))


def assert_clean(data, values=VALUES):
    np.testing.assert_allclose(data.features, values, rtol=1e-12)
    assert data.y.tolist() == CLEAN.Group.tolist()
    assert data.schema.encoding.names == list(values)


def notes(data):
    return "\n".join(data.remarks.notes)


def saved(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def zipped(path, **members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("pack", [None, gzip, bz2, lzma, zipfile])
@pytest.mark.parametrize(
    ("name", "target", "hints"),
    [
        ("clean.csv", "Group", {}),
        ("samples_in_columns.csv", "group", {}),
        ("samples_in_columns.csv", None, {"transpose": True}),
        ("intensities.tsv", "Group", {"metadata": SHEET}),
        ("series_matrix.txt", "Group", {}),
        ("series_matrix.txt", None, {}),
        ("orange.tab", None, {}),
        ("weka.arff", None, {}),
        ("r_write_table.txt", "Group", {}),
        ("two_row_header.csv", "Group", {}),
        ("qc_rows.csv", "Group", {"drop_class": ["qc"]}),
        ("qc_rows.csv", "Group", {"classes": ["case, control"]}),
    ],
)
def test_each_form_is_the_clean_table_however_it_is_packed(name, target, hints, pack, tmp_path):
    path, content = CASES / name, (CASES / name).read_bytes()
    if pack is zipfile:
        path = zipped(tmp_path / "study.zip", **{f"a/{name}": content, "__MACOSX/._a": b""})
    elif pack:
        suffix = {gzip: "gz", bz2: "bz2", lzma: "xz"}[pack]
        path = saved(tmp_path, f"{name}.{suffix}", pack.compress(content))
    assert_clean(read(path, target, **hints))


def test_a_compressed_file_is_limited_named_in_errors_and_cleaned_up(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    assert_clean(read("clean.csv.gz"))
    assert not list(scratch.iterdir())
    with pytest.raises(InputError, match=r"cases.clean\.csv\.gz has no column named 'kind'"):
        read("clean.csv.gz", "kind")
    with pytest.raises(InputError, match=r"cut\.gz cannot be read as a compressed file"):
        read(saved(tmp_path, "cut.gz", (CASES / "clean.csv.gz").read_bytes()[:-30]))
    with pytest.raises(InputError, match=r"holds 2 files \(a, b\)"):
        read(zipped(tmp_path / "two.zip", a="1", b="2"))
    monkeypatch.setattr(guards, "MOST_FILE_BYTES", 1500)
    for path in ("clean.csv.gz", zipped(tmp_path / "large.zip", a="1" * 2000)):
        with pytest.raises(InputError, match=r"unpacks to .*the limit is 1\.5 kB"):
            read(path)


@pytest.fixture(params=[3, 200])
def either_parser(request, monkeypatch):
    """That of long rows and the usual one, in small blocks."""
    monkeypatch.setattr(long_rows, "_NARROWEST", request.param)
    monkeypatch.setattr(long_rows, "_BATCH_CELLS", 25)
    monkeypatch.setattr(text_table, "BLOCK_CELLS", 100)


TURNED = CLEAN.T
TURNED_FORMS = {
    "labels last.csv": lambda path: TURNED.to_csv(path),
    "german.csv": lambda path: path.write_text(TURNED.to_csv(sep=";").replace(".", ",")),
    "r.txt": lambda path: TURNED.to_csv(path, sep=" ", index_label=False, quoting=1),
    "labels on top.csv": lambda path: CLEAN.set_index("Group").T.to_csv(path, index_label="Group"),
    "labels above ids.csv": lambda path: CLEAN.reset_index()[["Group", "Sample", *VALUES]].T.to_csv(
        path, header=False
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
def test_samples_in_columns_are_turned(name, transpose, tmp_path, either_parser):
    TURNED_FORMS[name](tmp_path / name)
    data = read(tmp_path / name, transpose=transpose)
    assert_clean(data)
    assert "turned, as each column is a sample; see --no-transpose" in data.remarks.notes


@pytest.mark.filterwarnings("ignore:The labels")
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.sampled_from(["1.5", "-2", "3e2", "", "NA", "<0.4", "n.d."]), min_size=8, max_size=8
    ),
    st.sampled_from([["007", "7"], ["NA", "None"], ["1", "2"], ["a b", "c,d"]]),
    st.integers(0, 3),
)
def test_a_turned_table_reads_as_the_upright_one(either_parser, cells, classes, place):
    frame = pd.DataFrame({"a": [*cells, "7", "8"], "b": np.arange(10) ** 2 / 4, "c": [*"uv"] * 5})
    frame.insert(place, "Group", classes * 5)
    frame.index = pd.Index([f"s{row}" for row in range(10)], name="Sample")
    with tempfile.TemporaryDirectory() as folder:
        upright = read(saved(Path(folder), "a.csv", frame.to_csv()))
        turned = read(saved(Path(folder), "b.csv", frame.T.to_csv()))
    np.testing.assert_array_equal(turned.features, upright.features)
    assert (turned.y.tolist(), turned.remarks.tally) == (upright.y.tolist(), upright.remarks.tally)


def test_the_rows_names_need_not_come_first(tmp_path):
    path = saved(tmp_path, "a.csv", TURNED.assign(name=TURNED.index).to_csv(index=False))
    assert_clean(read(path, transpose=True))
    unnamed = read(saved(tmp_path, "b.csv", VALUES.T.to_csv(index=False)), metadata=SHEET)
    assert_clean(unnamed, VALUES.set_axis(list("12345678"), axis=1))


def test_a_fault_in_a_turned_table_is_located_as_the_file_has_it(tmp_path, either_parser):
    with pytest.raises(InputError, match="row 3: found 40 cells"):
        read(saved(tmp_path, "a.csv", TURNED.to_csv().replace("3.92,6.31", "3.92")))
    with pytest.raises(InputError, match=r"row 'm2', column 4: '6\.x'"):
        read(saved(tmp_path, "a.csv", TURNED.to_csv().replace("3.92,6.31", "3.92,6.x")))


@pytest.mark.parametrize(
    ("name", "target", "hints", "flag"),
    [
        ("samples_in_columns.csv", None, {}, "--target"),
        ("samples_in_columns.csv", "Group", {"transpose": False}, "no column named"),
        ("otu_table.tsv", None, {}, "--metadata"),
        ("otu_table.tsv", "Group", {}, "--metadata"),
        ("otu_table.tsv", None, {"transpose": True}, "--metadata"),
        ("intensities.tsv", None, {}, "--metadata"),
        ("intensities.tsv", None, {"metadata": SHEET}, "--target: age, Group"),
        ("weka.arff", "Group", {"metadata": SHEET}, "--join-on"),
        ("qc_rows.csv", "Group", {"drop_class": ["blank"]}, "no class 'blank', only QC, case"),
        ("repeated_names.csv", "m7", {}, "more than one column"),
    ],
)
def test_where_it_cannot_be_sure_it_names_the_flag(name, target, hints, flag):
    with pytest.raises(InputError, match=flag):
        read(name, target, **hints)


def test_taxa_are_not_classified_under_any_names(tmp_path):
    content = (CASES / "otu_table.tsv").read_text().replace("#OTU ID", "x").replace("taxonomy", "y")
    with pytest.raises(InputError, match=r"lineages.*--metadata"):
        read(saved(tmp_path, "table.tsv", content), None)


def test_an_otu_table_is_turned_and_joined(either_parser):
    data = read("otu_table.tsv", metadata=CASES / "otu_metadata.tsv")
    counts = pd.read_csv(CASES / "otu_table.tsv", sep="\t", header=1, index_col=0)
    assert_clean(data, counts.drop(columns="taxonomy").T)
    assert "left out taxonomy" in notes(data)
    assert data.ids.tolist() == list(CLEAN.index)


def test_the_metadata_gives_groups_and_weights_but_no_features():
    roles = Roles("Group", groups="age", weights="age")
    data = read_dataset(CASES / "intensities.tsv", roles, Hints(metadata=SHEET))
    ages = pd.read_csv(SHEET, sep="\t", index_col=0).age[CLEAN.index]
    assert_clean(data)
    assert data.weights.tolist() == ages.tolist()
    assert data.groups.tolist() == list(map(str, ages))
    assert "left out 1 sample(s) that only the metadata has" in notes(data)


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
def test_ids_are_matched_as_programs_respell_them(ours, theirs, is_turned, suffix, tmp_path):
    numbers = 1000 + 37 * np.arange(40) % 101
    table = VALUES.set_axis(pd.Index(map(ours.format, numbers), name="id"))
    sheet = pd.DataFrame({"subject": map(theirs.format, numbers), "Group": CLEAN.Group.to_numpy()})
    sheet = sheet.sample(frac=1, random_state=0).reset_index(drop=True)
    (sheet.to_csv if suffix == ".csv" else sheet.to_excel)(tmp_path / f"sheet{suffix}")
    content = (table.T if is_turned else table).to_csv().encode("utf-16")
    path = saved(tmp_path, "table.csv.gz", gzip.compress(content))
    assert_clean(read(path, metadata=tmp_path / f"sheet{suffix}"))


def test_rows_are_never_joined_by_their_order(tmp_path):
    table = saved(tmp_path, "table.csv", VALUES.reset_index(drop=True).to_csv())
    sheet = saved(tmp_path, "sheet.csv", CLEAN[["Group"]][::-1].reset_index(drop=True).to_csv())
    with pytest.raises(InputError, match="--join-on"):
        read(table, metadata=sheet)


def test_a_doubtful_join_stops(tmp_path):
    sheet = CLEAN[["Group"]].assign(partner_id=CLEAN.index[::-1]).rename_axis("own_id")
    path = saved(tmp_path, "sheet.csv", sheet.to_csv())
    with pytest.raises(InputError, match=r"different results.*--join-on"):
        read("intensities.tsv", metadata=path)
    assert_clean(read("intensities.tsv", metadata=path, join_on="own_id"))
    twice = saved(tmp_path, "twice.csv", CLEAN[["Group"]].to_csv() + "S02,case\nS01,control\n")
    with pytest.raises(InputError, match="different rows for the ID 'S01'"):
        read("intensities.tsv", metadata=twice)


def test_samples_that_the_metadata_lacks_are_left_out_and_its_labels_prevail(tmp_path):
    labels = CLEAN.Group[3:].str.upper()
    data = read("clean.csv", metadata=saved(tmp_path, "sheet.csv", labels.to_csv()))
    assert (data.y.tolist(), data.remarks.n_unlabelled) == (labels.tolist(), 3)
    np.testing.assert_array_equal(data.features, VALUES[3:])


def test_a_series_without_a_table_serves_as_metadata(tmp_path):
    lines = (CASES / "series_matrix.txt").read_text().splitlines(keepends=True)
    series = saved(tmp_path, "series.txt", "".join(line for line in lines if line[:2] != '"m'))
    with pytest.raises(InputError, match=r"no measurements.*--metadata"):
        read(series)
    assert_clean(read(saved(tmp_path, "counts.csv", VALUES.T.to_csv()), metadata=series))


def test_repeated_names_are_told_apart():
    data = read("repeated_names.csv")
    assert_clean(data, VALUES.rename(columns={"m8": "m7.1"}))
    assert "repeated name(s) m7" in notes(data)


@pytest.mark.parametrize(
    "header",
    [
        ",a,a,a,a,b,b,b,b,\nSample,{},Group",
        "info,a,a,a,a,b,b,b,b,info\nSample,{},Group",
        "Sample,a,,,,b,,,,Group\n,{},",
        ",a,,b,,c,d,e,f,\nSample,{},Group",
        "Run 12\n\nSample,{},Group\n\nstring," + "continuous," * 8 + "discrete\n,,",
        "mS#Sample,{},cD#Group",
        "Sample,{},Group\ns,c,c,c,c,c,c,c,c,case control\nmeta,,,,,,,,,class",
    ],
)
def test_headers_of_several_rows(header, tmp_path):
    content = header.format(",".join(VALUES)) + "\n" + CLEAN.to_csv(header=False)
    assert_clean(read(saved(tmp_path, "table.csv", content)))


def test_arff_with_quotes_gaps_and_sparse_rows(tmp_path):
    content = (
        "@RELATION x\n@ATTRIBUTE class {'a, b',\"it's\"}\n@attribute 'höhe cm' REAL\n"
        "@attribute dose {0,1}\n@attribute id string\n@DATA\n% remark\n"
        "'a, b', 1.5, 1, p\n\"it's\",?,0,q\n{0 'it\\'s', 3 r}\n{1 4, 2 1, 3 s}\n"
    )
    data = read(saved(tmp_path, "table.txt", content), None)
    assert data.y.tolist() == ["a, b", "it's", "it's", "a, b"]
    assert data.schema.encoding.features == ["höhe cm", "dose=0", "dose=1"]
    np.testing.assert_array_equal(
        data.features, [[1.5, 0, 1], [np.nan, 1, 0], [0, 1, 0], [4, 0, 1]]
    )


@pytest.mark.parametrize("name", ["below_limit_few.csv", "below_limit_most.csv"])
@pytest.mark.parametrize("rule", [None, "zero", "gap"])
def test_values_below_the_limit(name, rule):
    typed = pd.read_csv(CASES / name, dtype=str)[list(VALUES)]
    measured = typed.apply(pd.to_numeric, errors="coerce")
    stated = typed.apply(lambda cells: pd.to_numeric(cells.str.lstrip("<"), errors="coerce"))
    expected = {None: measured.fillna(stated / 2).fillna(measured.min() / 2), "gap": measured}
    data = read(name, below_limit=rule)
    assert_clean(data, expected.get(rule, measured.fillna(0)))
    assert f"read {measured.isna().sum().sum()} value(s) below the detection limit" in notes(data)


def test_the_logarithm_of_zero_is_a_little_under_the_rest():
    typed = pd.read_csv(CASES / "minus_infinity.csv")[list(VALUES)]
    finite = typed.where(np.isfinite(typed))
    expected = finite.fillna(finite.min() - 0.05 * (finite.max() - finite.min()))
    assert finite.isna().any(axis=None)
    assert_clean(read("minus_infinity.csv"), expected)


def test_controls_are_pointed_out():
    assert "--drop-class QC" in notes(read("qc_rows.csv"))


def test_a_bar_code_is_no_evidence():
    found = json.loads(output_of("fit", CASES / "bar_code.csv", "--json", "--kernel", "rbf"))
    assert (found["left_out"]["barcode"], found["separation_found"]) == ("an ID", False)


def test_a_model_reads_the_next_file_alike(tmp_path):
    model, typed = tmp_path / "model.ksda", pd.read_csv(CASES / "below_limit_most.csv", index_col=0)
    table = saved(tmp_path, "a.gz", gzip.compress(typed[list(VALUES)].T.to_csv().encode()))
    flags = ["--metadata", SHEET, "--target", "Group", "--below-limit", "zero", "--weights", "age"]
    output_of("fit", table, *flags, "--kernel", "rbf", "-o", model)
    turned = table_from("predict", model, table)
    zeros = typed.apply(pd.to_numeric, errors="coerce").fillna(0)[list(VALUES)]
    upright = table_from("predict", model, saved(tmp_path, "b.csv", zeros.to_csv()))
    assert turned.pop("sample").tolist() == list(CLEAN.index)
    pd.testing.assert_frame_equal(turned, upright)
    single = table_from("predict", model, saved(tmp_path, "c.csv", typed[1:2].T[::-1].to_csv()))
    assert single.probability_case[0] == pytest.approx(upright.probability_case[1])
    assert len(table_from("predict", model, table, "--metadata", SHEET, "--classes", "case")) == 20
    assert "needs: 'm8'" in error_from("predict", model, saved(tmp_path, "d", TURNED[:7].to_csv()))


def test_wavelengths_match_however_they_are_written(tmp_path):
    model = tmp_path / "model.ksda"
    output_of("fit", CASES / "wavelengths_train.csv", "--kernel", "rbf", "-o", model)
    new, old = (run("predict", model, CASES / f"wavelengths_{n}.csv") for n in ("new", "train"))
    assert (new.exit_code, new.stdout) == (0, old.stdout)
    assert "position" not in new.stderr
