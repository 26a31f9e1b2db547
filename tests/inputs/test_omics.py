"""One made-up study, as the programs of proteomics, metabolomics and sequencing export it."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from ksda._utils.validation import InputError
from ksda.core.representations.base import Block
from ksda.inputs import cells
from ksda.inputs.families import families_of, family_with
from ksda.inputs.files.arranging import open_for_model, open_labelled
from ksda.inputs.files.id_spellings import rows_for
from ksda.inputs.files.new_rows import read_new_rows
from ksda.inputs.files.reading import read_dataset, read_test_set
from ksda.inputs.files.roles import Roles, find_labelling
from ksda.inputs.formats import long_rows
from ksda.inputs.sheet import Hints
from tests.commands import error_from, output_of, run, table_from

SAMPLES = [f"K{number}" for number in range(1, 13)]
LABELS = ["control", "case"] * 6
GENES = ["Alb", "Tf", "Na", "Hp", "C3", "Fga"]
VALUES = pd.DataFrame(
    np.random.default_rng(0).lognormal(8, 1, (12, 6)).round(1),
    pd.Index(SAMPLES, name="sample"),
    GENES,
)


@pytest.fixture(autouse=True)
def in_a_folder_with_the_sheet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sheet = pd.DataFrame({"sample": SAMPLES, "status": LABELS, "batch": [*"AB"] * 3 + ["C"] * 6})
    sheet[::-1].to_csv("sheet.csv", index=False)


@pytest.fixture
def saved(tmp_path):
    def saved(table, name="table.tsv"):
        text = table if isinstance(table, str) else table.to_csv(sep="\t", index=False)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return saved


@pytest.fixture
def read(saved, tmp_path):
    def read(table, roles=None, **hints):
        hints = Hints(**{"metadata": tmp_path / "sheet.csv"} | hints)
        return read_dataset(saved(table), roles or Roles("status"), hints)

    return read


def export(*families, values=VALUES, **described):
    """A sample in each column. The last family holds the values, and the others multiples."""
    parts = [pd.DataFrame(described or {"Protein": list(values)})]
    for factor, family in zip(range(len(families), 0, -1), families, strict=True):
        names = [family.format(s, n=n, label=LABELS[n]) for n, s in enumerate(values.index)]
        parts.append(pd.DataFrame(values.to_numpy().T * factor, columns=names))
    return pd.concat(parts, axis=1)


def upright(values=VALUES, **more):
    return values.assign(**more, status=LABELS).reset_index()


def new_rows(path, data, **hints):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        blocks = read_new_rows({"new": path}, data.schema, Hints(**hints), ())
        return np.vstack([block.features for block in blocks])


def assert_holds(data, values=VALUES):
    np.testing.assert_allclose(data.features, values.to_numpy(float))
    assert (data.schema.encoding.names, data.y.tolist()) == (list(values), LABELS)


def notes(data):
    return "\n".join(data.remarks.notes)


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
def test_text_around_the_ids_is_dropped_and_other_columns_describe_the_features(read, family):
    data = read(export(family, Checked=False, Protein=GENES, Coverage=np.arange(6) / 7))
    assert_holds(data)
    assert (data.ids.tolist(), list(data.sheet)) == (SAMPLES, ["sample", "batch"])
    assert "left out 2 other column(s): Checked, Coverage" in notes(data)


def test_so_it_is_around_the_ids_of_rows(read):
    assert_holds(read(VALUES.rename(index="run7_{}_pos".format).reset_index()))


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
def test_families_are_listed_chosen_and_remembered(read, saved, families, text):
    table = export(*families, Protein=GENES, Intensity=1.5)
    with pytest.raises(InputError, match=rf"has {len(families)} families(?i:.*{text}').*--columns"):
        read(table)
    assert_holds(data := read(table, columns=text))
    np.testing.assert_allclose(new_rows(saved(table), data), VALUES)
    for other_form in (export("{}"), upright()):
        np.testing.assert_allclose(new_rows(saved(other_form), data), VALUES)


def test_a_family_that_the_join_found_is_remembered(read, saved):
    table = export("{}.mzML Peak area", row=GENES, correlation=np.arange(6) % 4)
    np.testing.assert_allclose(new_rows(saved(table), read(table)), VALUES)


def test_a_family_keeps_a_sample_that_the_sheet_lacks(read):
    data = read(export("Area {}").assign(**{"Area extra": 1.0}))
    assert data.remarks.n_unlabelled == 1
    assert "the metadata lacks: extra" in notes(data)


def test_a_wrong_use_of_columns_is_named(read):
    with pytest.raises(InputError, match=r"'iBAQ' in its name. It has 'Area', 'Height'"):
        read(export("Area {}", "Height {}"), columns="iBAQ")
    with pytest.raises(InputError, match="has one in each row"):
        read(upright(), columns="Alb")


def test_numbered_features_are_not_taken_for_numbered_samples(read, saved):
    sheet = saved(pd.DataFrame({"id": range(1, 13), "status": LABELS}), "numbers.tsv")
    with pytest.raises(InputError, match="Too few IDs"):
        read(pd.DataFrame(np.eye(12) / 3).add_prefix("gene_"), metadata=sheet)


@given(
    st.lists(
        st.sampled_from(["A1", "A1_2", "A12", "B1", "B1-A", "A", "B"]), min_size=2, unique=True
    ),
    st.sampled_from(["LFQ {}", "{} area", "x/{}.y.z"]),
)
def test_each_column_gets_its_own_id_though_one_id_begins_another(ids, family):
    names = ["Protein", *map(family.format, ids)]
    (found,) = families_of(names, {text: text for text in ids})
    assert found.samples == dict(enumerate(ids, 1))
    assert found.text in family


def test_samples_whose_names_begin_alike_all_stay_in_their_family():
    names = ["Area WT", "Area WT 2", "Area KO", "Area Het", "Area"]
    assert list(family_with("area", names).samples.values()) == ["WT", "WT 2", "KO", "Het"]


def test_decoys_and_contaminants_are_left_out_unless_kept(read):
    names = [*GENES[:5], "CON__P02768"]
    marks = {"Reverse": ["", "+", "", "", "", ""], "Potential contaminant": ["+", *[""] * 5]}
    data = read(table := export("LFQ {}", Protein=names, **marks))
    assert_holds(data, VALUES[GENES[2:5]])
    assert "left out 3 feature(s) marked as decoys" in notes(data)
    assert_holds(read(table, Roles("status", keep=["Alb"])), VALUES[["Alb", *GENES[2:5]]])


def test_very_long_cells_are_no_obstacle(read):
    """Each of these once took minutes, or was refused."""
    cells_of = [";".join(map(str, range(40_000))), "1" * 200_000 + "x", "qc " * 60_000]
    assert_holds(read(export("LFQ {}", Protein=GENES, Evidence=cells_of * 2)))
    assert rows_for(np.array(cells_of, object), np.array(SAMPLES, object)).tolist() == [-1] * 3


def test_rows_above_the_header_describe_the_samples(read):
    table = export("{}", Name=GENES, Adduct="H", Fill=0.5).assign(case=7.5)
    above = {"Class": [*LABELS, "NA"], "Batch ID": [*"12" * 6, "Average"]}
    top = "".join("\t".join(["", "", name, *row]) + "\n" for name, row in above.items())
    data = read(top + table.to_csv(sep="\t", index=False), Roles("Class"), metadata=None)
    assert_holds(data)
    assert data.sheet["Batch ID"].tolist() == [*"12" * 6]


@pytest.mark.parametrize("name", ["__no_feature", "N_unmapped", "Unassigned_NoFeatures"])
def test_a_counters_summary_is_no_gene(read, name):
    table = export("{}", values=VALUES.assign(**{name: np.arange(12) % 2 * 1e6}))
    assert_holds(data := read(table))
    assert "counter's summary" in data.remarks.left_out[name]
    assert name in read(table, Roles("status", keep=[name])).schema.encoding.names


def test_what_cellprofiler_records_is_origin(read):
    data = read(upright(ImageNumber=[3, 9, 9] * 4, Metadata_Plate=[7, 8] * 6), metadata=None)
    assert_holds(data)
    assert data.sheet.Metadata_Plate.tolist() == [*"78" * 6]
    assert "ImageNumber" in data.sheet


IS_GAP = np.arange(72).reshape(12, 6) % 7 < 2
WITH_GAPS = VALUES.mask(IS_GAP)


@pytest.mark.parametrize("is_turned", [False, True])
@pytest.mark.parametrize(
    ("mark", "missing"),
    [("Filtered", []), ("Undetermined", []), ("FAIL", ["fail"]), (-9999, ["-9999.0"]), (0, ["0"])],
)
def test_words_and_codes_for_a_gap(read, saved, mark, missing, is_turned):
    values = VALUES.astype(object).mask(IS_GAP, mark).assign(never=mark)
    table = values.T.reset_index() if is_turned else values.reset_index()
    assert_holds(data := read(table, missing=missing), WITH_GAPS)
    np.testing.assert_allclose(new_rows(saved(table), data), WITH_GAPS)


def test_an_unknown_word_or_a_likely_code_names_the_flag(read, saved):
    with pytest.raises(InputError, match="--missing 'no peak'"):
        read(upright(VALUES.astype(object).mask(IS_GAP, "no peak")))
    narrow = VALUES / 1000
    coded = upright(narrow.mask(IS_GAP, -9999))
    with pytest.warns(UserWarning, match=f"{IS_GAP.sum()} cell.*--missing -9999"):
        read(coded)
    clean = read(upright(narrow))
    with pytest.warns(UserWarning, match="--missing -9999"):
        list(read_new_rows({"new": saved(coded)}, clean.schema, Hints(), ()))


@pytest.mark.filterwarnings("error")
def test_a_count_that_is_999_by_chance_is_no_code(read):
    counts = VALUES.assign(rare=[999, *range(11)], spread=[999, 999, *range(0, 900, 90)])
    assert_holds(read(upright(counts + 0.0), Roles("status", keep=["rare"])), counts)


def test_a_word_in_missing_is_no_label_but_a_number_is(read):
    table = upright().assign(status=["not provided", *"01" * 5, "0"])
    data = read(table, metadata=None)
    assert "looks like a missing label; --drop-class 'not provided'" in notes(data)
    data = read(table, metadata=None, missing=["Not provided", "0"])
    assert (data.y.tolist(), data.remarks.n_unlabelled) == ([0, 1] * 5 + [0], 1)


@pytest.mark.parametrize(
    ("cell", "value"),
    [(">9e4", 9e4), ("\u2265 90000 pg/mL", 9e4), ("> ULOQ", None), ("OOR >", None)],
)
def test_a_value_above_a_limit(read, cell, value):
    data = read(upright(VALUES.astype(object).mask(IS_GAP, cell)))
    assert_holds(data, WITH_GAPS.fillna(value or WITH_GAPS.max()))
    assert data.remarks.tally.above.total() == IS_GAP.sum()
    assert cells.is_absent(cell)


def test_a_scale_that_ends_above_a_number_stays_categories(read):
    data = read(upright(children=["0", "1", ">1"] * 4, age=["<5", ">5"] * 6))
    assert data.schema.encoding.categories == {"children": ["0", "1", ">1"], "age": ["<5", ">5"]}


@pytest.mark.parametrize("narrowest", [3, 200])
def test_a_turned_table_may_omit_trailing_gaps_but_not_be_cut_off(read, narrowest, monkeypatch):
    monkeypatch.setattr(long_rows, "_NARROWEST", narrowest)
    lines = export("{}", values=WITH_GAPS).to_csv(sep="\t", index=False).splitlines()
    text = "".join(line.rstrip("\t") + "\n" for line in lines)
    assert_holds(data := read(text), WITH_GAPS)
    assert f"absent from the ends of {IS_GAP[-1].sum()} row(s)" in notes(data)
    with pytest.raises(InputError, match=r"row 7: found .* cut off"):
        read(text[:-30])


def test_columns_that_a_new_table_lacks(read, saved, tmp_path):
    data = read(export("{}"))
    path, lacking = saved(export("{}", values=VALUES[["Hp", "Tf"]].assign(new=1))), GENES[4:]
    with pytest.raises(InputError, match=r"'Alb', 'Na', 'C3', 'Fga'.*--absent zero"):
        new_rows(path, data)
    for rule, value in (("zero", 0), ("gap", np.nan)):
        expected = VALUES.assign(**dict.fromkeys(["Alb", "Na", *lacking], value))
        np.testing.assert_allclose(new_rows(path, data, absent=rule), expected)
        hints = Hints(metadata=tmp_path / "sheet.csv", absent=rule)
        assert_holds(test := read_test_set(path, data.schema, Roles(), hints), expected)
        assert "took 4 of the model's 6 columns" in notes(test)
    with pytest.raises(InputError, match="lacks"):
        new_rows(saved(export("{}", Protein=[*"uvwxyz"])), data, absent="zero")


def test_every_column_of_the_sheet_reaches_the_origin(read, saved):
    subjects = pd.DataFrame({"donor": SAMPLES[:6], "status": LABELS[:6], "Hp": [*"xyzxyz"]})
    table = VALUES.assign(who=SAMPLES[:6] * 2).reset_index(drop=True)
    data = read(table, Roles("status", "donor"), metadata=saved(subjects, "subjects.tsv"))
    assert_holds(data)
    assert data.groups.tolist() == SAMPLES[:6] * 2
    assert data.sheet["Hp (metadata)"].tolist() == [*"xyz" * 4]


@pytest.mark.parametrize("name", ["{}.txt", "all/{}.csv", "{}/scan.txt", "all/{}_raman_1.txt"])
def test_a_folders_files_are_joined_by_name_or_by_subfolder(name, tmp_path):
    for sample in SAMPLES:
        path = tmp_path / "spectra" / name.format(sample)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{400 + x},{int(sample[1:]) + x % 3}\n" for x in range(40)))
    hints = Hints(metadata=tmp_path / "sheet.csv")
    sheet, roles = open_labelled(tmp_path / "spectra", Roles("status"), hints)
    target = find_labelling(sheet, roles).target
    expected = [LABELS[int(trace.values[0, 0]) - 1] for trace in sheet.samples]
    assert sheet.columns([target])[target].tolist() == expected


def test_a_header_of_nothing_but_other_wavelengths_is_no_sample(read, saved):
    axis = np.array([400.0, 403, 410, 412, 430, 431])
    data = read(upright(VALUES.set_axis(axis, axis=1)))
    schema = data.schema.with_blocks(Block("curve", 0, (6,), axis=axis))
    path = saved(VALUES.set_axis(axis + 0.02, axis=1))
    assert open_for_model(path, schema, Roles(), Hints())[0].names[0] == "400.02"
    rising = pd.DataFrame([axis + 1, axis + 2]).to_csv(header=False, index=False)
    assert not open_for_model(saved(rising), schema, Roles(), Hints())[0].has_header


def test_the_commands_pass_the_flags_on(saved):
    table = saved(export("Peptides {}", "LFQ {}", values=VALUES.mask(IS_GAP, -1)))
    flags = ["--metadata", "sheet.csv", "--target", "status", "--missing", "-1", "--columns", "LFQ"]
    assert "Filled:" in output_of("fit", table, *flags, "--kernel", "linear", "-o", "model.ksda")
    answers = table_from("predict", "model.ksda", table)
    assert answers["sample"].tolist() == SAMPLES
    fewer = saved(export("LFQ {}", values=VALUES[GENES[1:]]), "fewer.tsv")
    assert "--absent" in error_from("transform", "model.ksda", fewer)
    assert (
        "took 1 of the model's 6" in run("predict", "model.ksda", fewer, "--absent", "gap").stderr
    )


def test_the_metadata_that_qiime_appends_to_its_taxa_are_no_features():
    taxa = ["Unassigned;__", *(f"d__Bacteria;p__{name}" for name in GENES[1:])]
    table = VALUES.set_axis(taxa, axis=1).rename_axis("index")
    table.assign(site=LABELS, year=[2008, 2009] * 6, status=LABELS).to_csv("level-2.csv")
    data = read_dataset(Path("level-2.csv"), Roles("status"))
    assert (data.schema.encoding.names, list(data.sheet)) == (taxa, ["index", "site", "year"])
    kept = read_dataset(Path("level-2.csv"), Roles("status", keep=["year"]))
    assert kept.schema.encoding.names == [*taxa, "year"]


@pytest.mark.parametrize(("cell", "more"), [("k__Bacteria; p__", []), ("bird", ["taxonomy"])])
def test_a_column_of_lineages_is_no_feature(cell, more):
    VALUES.assign(status=LABELS, taxonomy=[cell + "a", cell + "b"] * 6).to_csv("table.csv")
    assert read_dataset(Path("table.csv"), Roles("status")).schema.encoding.names == GENES + more
