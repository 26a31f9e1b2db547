"""Tables with a row for each measurement."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from tests.corpus import (
    Case,
    assert_same_scores,
    assert_values,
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

IDS, ASSAYS = [f"{n:03}" for n in range(8)], ["Na", *(f"IL{n}" for n in range(11))]
WIDE = pd.DataFrame(np.random.default_rng(0).normal(5, 1, (8, 12)).round(3), IDS, ASSAYS)
LONG = WIDE.rename_axis("SampleID").melt(ignore_index=False, var_name="Assay", value_name="NPX")
LONG = LONG.reset_index().assign(LOD=np.repeat(np.arange(12) / 7, 8), status=[*"ab"] * 48)
FLAG = "SampleID,Assay,NPX"
LABELS = [*"ab"] * 4
PIVOTED = {"long": FLAG, "target": "status"}


def holds(wide, **more):
    """The columns may come in any order."""

    def has_the_values(data):
        assert sorted(data.X) == sorted(wide)
        assert_values(data.X, wide.loc[data.ids, list(data.X)])
        return data.y.tolist() == [LABELS[int(name)] for name in data.ids]

    return gives(such_that=has_the_values, shape=wide.shape, **more)


def with_values(*cells):
    return LONG.assign(NPX=[*cells, *LONG.NPX[len(cells) :]])


@settings(max_examples=10)
@given(st.permutations(range(96)), st.integers(0, 7))
def test_any_order_of_rows_pivots_as_pandas_does(order, n_absent):
    table = LONG.iloc[order[n_absent:]]
    check(table, holds(table.pivot(index="SampleID", columns="Assay", values="NPX")), long=FLAG)


def test_the_order_of_the_rows_changes_nothing():
    first = read(write("a.csv", LONG), **PIVOTED)
    check(LONG.sample(frac=1, random_state=0), gives(first.X, first.y, ids=first.ids), **PIVOTED)


TWICE = pd.concat([LONG.assign(visit=1), LONG.assign(visit=2, NPX=LONG.NPX + 1)])
TRANSITIONS = LONG.replace({"Assay": {"IL0": "Na"}}).assign(LOD=np.repeat(range(200, 212), 8))
SPLIT = WIDE.rename(columns={"Na": "Na (200)", "IL0": "Na (201)"})


@cases(
    Case(
        "constant columns are origin",
        LONG.assign(plate=[*"1122"] * 24),
        holds(WIDE, sheet={"plate": "1122" * 2}),
        missing="NA",
        **PIVOTED,
    ),
    Case(
        "a label given once",
        LONG.assign(status=LONG.status.where(LONG.Assay == "Na", "")),
        holds(WIDE),
        **PIVOTED,
    ),
    Case("columns by number", LONG, holds(WIDE), long="1,2,3"),
    Case("two labels", LONG.assign(status=["a"] * 48 + ["b"] * 48), stops("status"), **PIVOTED),
    Case(
        "limits and gaps",
        with_values("<2", ">9", "#N/A", -1),
        holds(WIDE.assign(Na=[1, 9, np.nan, np.nan, *WIDE.Na[4:]])),
        missing="-1",
        **PIVOTED,
    ),
    Case("a typo", with_values(1, 2, "5.x"), stops(4, "NPX", "5.x"), **PIVOTED),
    Case("no flag", LONG, stops("--long SampleID,Assay,NPX", "--groups"), target="status"),
    Case(
        "no flag, other names",
        LONG.rename(columns={"Assay": "what"}),
        stops("--long SampleID,what,NPX"),
        target="status",
    ),
    Case(
        "row by row",
        LONG,
        gives(y=LONG.status, groups=LONG.SampleID),
        target="status",
        groups="SampleID",
    ),
    Case(
        "visits are no long table",
        LONG.rename(columns={"Assay": "visit"}).assign(mass=np.arange(96) % 13 / 3),
        gives(y=LONG.status),
        target="status",
    ),
    Case("equal repeats", pd.concat([LONG, LONG[:5]]), holds(WIDE), **PIVOTED),
    Case("unequal repeats", TWICE, stops("000", "+visit"), **PIVOTED),
    Case(
        "a feature of two columns",
        TWICE,
        gives(shape=(8, 24)),
        long="SampleID,Assay+visit,NPX",
        target="status",
    ),
    Case("two transitions", TRANSITIONS, holds(SPLIT, says=["LOD"]), **PIVOTED),
    Case("two names", LONG, stops("--long"), long="SampleID,NPX"),
    Case("a wrong name", LONG, stops("Gene"), long="SampleID,Gene,NPX"),
    Case("a column twice", LONG, stops("--long"), long="1,2,2"),
)
def test_pivoting(case):
    case.check()


def test_a_sample_may_be_named_by_two_columns():
    data = read(
        write("a.csv", TWICE), long="SampleID+visit,Assay,NPX", target="status", groups="SampleID"
    )
    order = np.lexsort([data.X["Na"], data.groups.astype(str)])
    assert_values(data.X[ASSAYS].iloc[order], pd.concat([WIDE, WIDE + 1]).sort_index(kind="stable"))


def test_the_next_file_may_be_long_or_wide():
    model = fitted(write("a.csv", LONG), "--long", FLAG)
    assert_same_scores(model, WIDE, LONG, WIDE.reset_index(), WIDE.T.reset_index(names="name"))


def test_one_new_sample_has_its_transitions_told_apart():
    model = fitted(write("a.csv", TRANSITIONS), "--long", FLAG)
    assert_same_scores(
        model, SPLIT[3:4], TRANSITIONS[LONG.SampleID == "003"].assign(noise=range(12))[::-1]
    )


def readings(name, places_of):
    rows = [
        {"id": f"r{n}", name: place, "x": n + step, "y": -step, "kind": "ab"[n % 2]}
        for n in range(4)
        for step, place in enumerate(places_of(n))
    ]
    return pd.DataFrame(rows).sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    "time_of",
    [
        lambda n, step: step / 2,
        lambda n, step: f"2024-03-0{n + 1} 10:00:{step / 2:04.1f}",
        lambda n, step: f"2024-03-0{n + 1} 10:00:{step / 2:04.1f}".replace(".", ","),
        lambda n, step: f"9:0{n}:{step / 2:04.1f}",
    ],
    ids=["numbers", "timestamps", "with a decimal comma", "clock times"],
)
def test_recordings_are_sorted_by_time(time_of):
    table = readings("time", lambda n: [time_of(n, step) for step in range(21 + n)])
    data = read(write("a.csv", table), long="id,time,x,y", missing="-3")
    assert sorted(data.ids) == ["r0", "r1", "r2", "r3"]
    for name, label, recording in zip(data.ids, data.y, data.X, strict=True):
        steps = np.arange(21 + (n := int(name[1])))
        assert label == "ab"[n % 2]
        np.testing.assert_array_equal(recording, [n + steps, np.where(steps == 3, np.nan, -steps)])


def test_a_model_of_recordings_takes_one_of_them_with_or_without_its_id():
    table = readings("time", lambda n: range(40 + n)).sort_values(["id", "time"])
    model = fitted(path := write("a.csv", table), "--long", "id,time,x,y")
    one = table[table.id == "r1"].drop(columns="kind")
    for form in (one, one.drop(columns="id")):
        np.testing.assert_allclose(
            scores(model, write("one.csv", form)), scores(model, path)[1:2], atol=1e-5
        )


def by_place(name, places_of, expected):
    return Case(name, readings(name, places_of), expected, long=f"id,{name},x")


def has_lengths(*lengths):
    return gives(
        such_that=lambda data: sorted(np.size(np.asarray(each)) for each in data.X) == list(lengths)
    )


@cases(
    by_place(
        "wavelength",
        lambda n: [950, "1000.0" if n else 1000, 1050.5],
        gives(axis=[950, 1000, 1050.5]),
    ),
    by_place(
        "Raman shift (cm-1)",
        lambda n: np.arange(9) + n / 7,
        gives(such_that=lambda data: data.X.shape[1] <= 9 and data.X.notna().all(axis=None)),
    ),
    by_place("i", lambda n: range(9 + n), has_lengths(9, 10, 11, 12)),
    by_place("entrez", lambda n: [7157, 672, 1956 + n], gives(shape=(4, 6))),
    by_place("m/z", lambda n: np.arange(9) + n / 7, gives(shape=(4, 36))),
    Case(
        "day or month first",
        readings("date", lambda n: ["01/02/2024", "02/02/2024"]),
        stops("date", "year"),
        long="id,date,x,y",
    ),
    Case(
        "past midnight",
        readings("time", lambda n: ["23:59:59", "00:00:00"]),
        stops("midnight"),
        long="id,time,x,y",
    ),
    Case(
        "recordings without the flag",
        readings("time", lambda n: [f"2024-03-0{n + 1} 10:00:{step}" for step in range(10, 30)]),
        or_stops(gives(says=["--long id,time,x,y"]), "--long id,time,x,y"),
        target="kind",
    ),
)
def test_features_that_are_numbers_are_an_axis_unless_they_are_names(case):
    case.check()


def test_a_last_column_of_ranks_does_not_hide_that_a_table_is_long():
    ranked = LONG.drop(columns="status").assign(Rank=np.resize([1, 1, 1, 1, 2], len(LONG)))
    ranked["SampleID"] = "K" + ranked["SampleID"]
    check(ranked, stops(f"--long {FLAG}"))
    check(ranked, gives(y=ranked["Rank"]), target="Rank")
    check(ranked, gives(y=ranked["Rank"]), groups="SampleID")
