"""Tables with a row for each measurement."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from ksda._utils.validation import InputError
from ksda.inputs.files.arranging import open_labelled
from ksda.inputs.files.new_rows import read_new_rows
from ksda.inputs.files.reading import read_dataset
from ksda.inputs.files.roles import Roles, find_labelling
from ksda.inputs.sheet import Hints

IDS, ASSAYS = [f"{n:03}" for n in range(8)], ["Na", *(f"IL{n}" for n in range(11))]
WIDE = pd.DataFrame(np.random.default_rng(0).normal(5, 1, (8, 12)).round(3), IDS, ASSAYS)
LONG = WIDE.rename_axis("SampleID").melt(ignore_index=False, var_name="Assay", value_name="NPX")
LONG = LONG.reset_index().assign(LOD=np.repeat(np.arange(12) / 7, 8), status=[*"ab"] * 48)
FLAG = "SampleID,Assay,NPX"


@pytest.fixture
def saved(tmp_path):
    def saved(table):
        table.to_csv(tmp_path / "long.csv", index=False)
        return tmp_path / "long.csv"

    return saved


@pytest.fixture
def read(saved):
    return lambda table, long=FLAG, roles=None, **hints: read_dataset(
        saved(table), roles or Roles("status"), Hints(long=long, **hints)
    )


@pytest.fixture
def opened(saved):
    return lambda table, long, **hints: open_labelled(
        saved(table), Roles(), Hints(long=long, **hints)
    )[0]


@pytest.mark.filterwarnings("ignore:Filled")
@settings(max_examples=10)
@given(st.permutations(range(96)), st.integers(0, 7))
def test_any_order_of_rows_pivots_as_pandas_does(order, n_absent):
    table = LONG.iloc[order[n_absent:]]
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder) / "long.csv", index=False)
        data = read_dataset(path, Roles(), Hints(long=FLAG))
    expected = table.pivot(index="SampleID", columns="Assay", values="NPX")
    np.testing.assert_array_equal(data.features, expected.loc[data.ids, list(data.X)])
    assert data.y.tolist() == ["ab"[int(text) % 2] for text in data.ids]
    assert data.remarks.tally.missing.total() == n_absent


def test_columns_that_are_constant_within_a_sample_are_its_origin(read):
    once = LONG.status.where(LONG.Assay == "Na", "")
    data = read(LONG.assign(plate=[*"1122"] * 24, status=once), missing=["NA"])
    assert data.sheet.to_dict("list") == {"SampleID": IDS, "plate": [*"1122"] * 2}
    assert (list(data.X), data.y.tolist()) == (ASSAYS, [*"ab"] * 4)
    with pytest.raises(InputError, match=r"one sample has both 'a' and 'b'.*SAMPLE\+status"):
        read(LONG.assign(status=["a"] * 48 + ["b"] * 48))


def test_limits_gaps_and_faults_among_the_values(read):
    table = LONG.astype({"NPX": object})
    table.loc[:3, "NPX"] = ["<2", ">9", "#N/A", -1]
    np.testing.assert_array_equal(
        read(table, missing=["-1"]).features[:4, 0], [1, 9, *[np.nan] * 2]
    )
    table.loc[20, "NPX"] = "5.x"
    with pytest.raises(InputError, match=r"row 22, column 'NPX': '5\.x'"):
        read(table)


@pytest.mark.parametrize("name", ["Assay", "what"])
def test_without_the_flag_the_message_gives_it(read, name):
    table = LONG.rename(columns={"Assay": name})
    with pytest.raises(InputError, match=f"--long SampleID,{name},NPX.*--groups SampleID"):
        read(table, None)
    assert read(table, None, Roles("status", "SampleID")).n_rows == 96


def test_repeated_visits_with_several_measurements_are_no_long_table(read):
    table = LONG.rename(columns={"Assay": "visit"}).assign(mass=np.arange(96) % 13 / 3)
    assert read(table, None).n_rows == 96


def test_repeats_are_never_averaged(read):
    np.testing.assert_array_equal(read(pd.concat([LONG, LONG[:5]])).features, WIDE)
    twice = pd.concat([LONG.assign(visit=1), LONG.assign(visit=2, NPX=LONG.NPX + 1)])
    with pytest.raises(InputError, match=r"rows 2 and 98.*'000'.*'Na'.*SAMPLE\+visit"):
        read(twice)
    data = read(twice, "SampleID+visit,Assay,NPX", Roles("status", "SampleID"))
    np.testing.assert_allclose(data.features, pd.concat([WIDE, WIDE + 1]))
    assert data.groups.tolist() == IDS * 2
    assert read(twice, "SampleID,Assay+visit,NPX").features.shape == (8, 24)


def test_two_transitions_of_one_molecule_are_two_features(read, saved):
    table = LONG.replace({"Assay": {"IL0": "Na"}}).assign(LOD=np.repeat(range(200, 212), 8))
    table.insert(2, "rank", [1, 2] * 4 + [2, 1] * 4 + [1] * 80)
    data = read(table)
    assert list(data.X)[:3] == ["Na (200)", "Na (201)", "IL1"]
    np.testing.assert_array_equal(data.features, WIDE)
    one = saved(table[table.SampleID == "003"].assign(noise=range(12))[::-1])
    with pytest.warns(UserWarning, match="as several, by 'LOD'"):
        (new,) = read_new_rows({"new": one}, data.schema, Hints(), ())
    np.testing.assert_array_equal(new.features, WIDE[3:4])


@pytest.mark.parametrize("flag", [FLAG, "1,2,3"])
@pytest.mark.parametrize("table", [LONG, WIDE.reset_index(), WIDE.T.reset_index(names="name")])
def test_the_next_file_may_be_long_or_wide(read, saved, flag, table):
    schema = read(LONG, flag).schema
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        (new,) = read_new_rows({"new": saved(table)}, schema, Hints(), ())
    np.testing.assert_array_equal(new.features, WIDE)


@pytest.mark.parametrize(
    ("flag", "message"),
    [("SampleID,NPX", "three columns"), ("SampleID,Gene,NPX", "no column"), ("1,2,2", "twice")],
)
def test_a_wrong_flag_is_named(read, flag, message):
    with pytest.raises(InputError, match=f"--long.*{message}"):
        read(LONG, flag)


def readings(name, places_of):
    rows = [
        {"id": f"r{n}", name: place, "x": n + step, "y": -step, "kind": "ab"[n % 2]}
        for n in range(4)
        for step, place in enumerate(places_of(n))
    ]
    return pd.DataFrame(rows).sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    ("time_of", "unit"),
    [
        (lambda n, step: step / 2, ""),
        (lambda n, step: f"2024-03-0{n + 1} 10:00:{step / 2:04.1f}", "s"),
        (lambda n, step: f"9:0{n}:{step / 2:04.1f}", "s"),
    ],
)
def test_recordings_are_sorted_by_time(opened, time_of, unit):
    table = readings("time", lambda n: [time_of(n, step) for step in range(21 + n)])
    sheet = opened(table, "id,time,x,y", missing=["-3"])
    assert (sheet.width, sheet.names, sheet.declared) == (0, ["id", "kind"], {0: "ID"})
    assert find_labelling(sheet, Roles()).target == 1
    assert [trace.name for trace in sheet.samples] == sheet.columns([0])[0].tolist()
    for trace in sheet.samples:
        steps = np.arange(21 + (n := int(trace.name[1])))
        assert (trace.kind, trace.channels, trace.unit) == ("recording", ("x", "y"), unit)
        np.testing.assert_array_equal(trace.axis, steps / 2)
        np.testing.assert_array_equal(
            trace.values, [n + steps, np.where(steps == 3, np.nan, -steps)]
        )


@pytest.mark.filterwarnings("ignore")
def test_a_model_of_recordings_takes_one_of_them_with_or_without_its_id(read, saved):
    table = readings("time", lambda n: range(40 + n)).sort_values("time")
    data = read(table, "id,time,x,y", Roles())
    one = table[table.id == "r1"].drop(columns="kind")
    for form in (one, one.drop(columns="id")):
        (new,) = read_new_rows({"new": saved(form)}, data.schema, Hints(), ())
        np.testing.assert_allclose(new.features[0], data.features[data.ids.tolist().index("r1")])


def test_shared_readings_are_a_table_in_numeric_order(opened):
    table = readings("wavelength", lambda n: [950, "1000.0" if n else 1000, 1050.5])
    assert opened(table, "id,wavelength,x").names == ["id", "950", "1000", "1050.5", "kind"]
    traces = opened(table, "id,wavelength,x", sample_kind="spectrum").samples
    assert traces[0].axis.tolist() == [950, 1000, 1050.5]


@pytest.mark.parametrize(
    ("name", "places_of", "kind"),
    [
        ("Raman shift (cm-1)", lambda n: np.arange(9) + n / 7, "spectrum"),
        ("position", lambda n: np.arange(9) + n / 7, "spectrum"),
        ("t", lambda n: [0, 5, 20 + n], "recording"),
        ("i", lambda n: range(9 + n), "recording"),
        ("entrez", lambda n: [7157, 672, 1956 + n], None),
        ("g", lambda n: [7157, 672, 1956 + n], None),
        ("m/z", lambda n: np.arange(9) + n / 7, None),
    ],
)
def test_readings_that_differ_are_traces_unless_they_are_names(opened, name, places_of, kind):
    sheet = opened(readings(name, places_of), f"id,{name},x")
    assert (sheet.samples and sheet.samples[0].kind) == kind


def test_times_that_could_be_read_two_ways_are_refused(opened):
    with pytest.raises(InputError, match="year first"):
        opened(readings("date", lambda n: ["01/02/2024", "02/02/2024"]), "id,date,x,y")
    with pytest.raises(InputError, match="midnight"):
        opened(readings("time", lambda n: ["23:59:59", "00:00:00"]), "id,time,x,y")


def test_recordings_read_row_by_row_get_a_hint(read):
    table = readings("time", lambda n: [f"2024-03-0{n + 1} 10:00:{step}" for step in range(10, 30)])
    assert "--long id,time,x,y" in "".join(read(table, None, Roles("kind")).remarks.notes)
