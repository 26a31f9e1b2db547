"""Spectra in text files, and on axes that differ."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import ksda
from tests.commands import error_from, output_of, run, table_from
from tests.corpus import (
    CASES,
    Case,
    assert_mentions,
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
from tests.instrument_files import SPECTRUM as VALUES, WAVENUMBERS, lines

LAYOUTS = CASES / "layouts"
SETTINGS = "".join(f"SETTING {number}\t{number}\n" for number in range(80))
PLAIN = {
    "commas": lines(),
    "spaces and decimal commas": lines(" ", ","),
    "semicolons": lines(";", ",", end=";\r\n"),
    "CR": lines("   ", end="\r"),
    "UTF-16": lines("\t").encode("utf-16"),
    "empty lines": lines(", ", end="\n\n"),
    "the end mark of DOS": lines() + "\x1a",
    "quoted": '"' + lines('","', ",", end='"\n"')[:-1],
    "a commented header": "#Wave\t\t#Intensity\n" + lines("\t"),
    "numbers above": "PE IR\n21/03/15\n4000.0\n50\n8\n" + lines("\t"),
    "between marks": "Time\t12:30\nPixels\t50\n>>Begin<<\n" + lines("\t") + ">>End<<\n",
    "an index": pd.DataFrame({"x": WAVENUMBERS, "y": VALUES}).to_csv(),
    "counting names": pd.DataFrame(np.c_[WAVENUMBERS, VALUES]),
    "stray quotation marks": 'Title "film\n' + lines() + 'Width 5"\n',
}
IN_WAVENUMBERS = {
    "transmittance": "1/cm,%T\n" + lines(),
    "many settings": f"XUNITS\t1/CM\nYUNITS\tABSORBANCE\n{SETTINGS}XYDATA\n"
    + lines("\t")
    + "\n"
    + SETTINGS,
    "a count above": "XUNITS\t1/CM\nNPOINTS\t50\n" + lines("\t"),
    "Raman": pd.DataFrame({"Raman shift": WAVENUMBERS, "I": VALUES}).to_csv(),
    "the axis last": "counts,wavenumber\n" + lines(axis=VALUES, values=WAVENUMBERS),
}
IN_WAVELENGTHS = {
    "after a hash": "# Wavelength (nm), Absorbance\n" + lines(),
    "a name with spaces": "Wavelength (nm) Abs\n" + lines(" "),
    "a row of units": "Wavelength;R\nµm;%\n".encode("cp1252") + lines(";").encode(),
    "a title and a footer": "Sample 1,,\nWavelength (nm),Abs,\n"
    + lines(end=",\n")
    + "\nCary 60,,\n",
}
SAVED = PLAIN | IN_WAVENUMBERS | IN_WAVELENGTHS


@pytest.mark.parametrize("name", SAVED)
def test_a_spectrum_is_the_same_however_it_was_saved(name):
    check(
        dict.fromkeys(["a/1.txt", "b/2.txt"], SAVED[name]),
        gives([VALUES] * 2, "ab", axis=WAVENUMBERS),
        "spectra",
    )


@pytest.mark.parametrize("name", IN_WAVENUMBERS | IN_WAVELENGTHS)
def test_a_stated_unit_does_not_mix_with_another(name):
    other = "nm,y\n" if name in IN_WAVENUMBERS else "cm-1,y\n"
    check({"a/1.txt": SAVED[name], "b/2.txt": other + lines()}, stops("1.txt", "2.txt"), "spectra")


@given(
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", "."), (" ", "."), ("|", ".")]),
    st.lists(st.floats(-1e9, 1e9), min_size=4, max_size=30),
    st.sampled_from(["", "Title\n", "Laser: 785 nm\nScans: 32\n\n", "x y\n"]),
)
def test_any_readings_come_back(marks, values, preamble):
    axis = 400.25 + np.arange(len(values))
    check(
        {"a/1.txt": preamble + lines(*marks, axis, values)}, gives([values], axis=axis), "spectra"
    )


def flawed(name, text, *words):
    return Case(
        name, {"a/1.csv": lines(), "a/2.csv": lines(), "b/bad.csv": text}, stops("bad.csv", *words)
    )


@cases(
    flawed("a word", lines().replace(str(VALUES[20]), "over"), 21, "over"),
    flawed("a word on the axis", lines().replace(str(WAVENUMBERS[20]), "oops"), 21, "oops"),
    flawed("a word near the end", lines().replace(str(WAVENUMBERS[-2]), "oops"), 49, "oops"),
    *(
        flawed(f"{cell} on line {row + 1}", lines().replace(str(WAVENUMBERS[row]), cell))
        for cell in ("#DIV/0!", "inf", "about 1500.5", "NaN", "")
        for row in (0, 20)
    ),
    flawed("cut off", lines() + "1596.2", 51),
    flawed("decimal commas between commas", lines(",", ",")),
    flawed("empty", ""),
    flawed("not text", b"\0\1\2"),
    Case(
        "two quantities",
        {"a/1.csv": "cm-1,Absorbance\n" + lines(), "b/2.csv": "cm-1,%T\n" + lines()},
        stops("1.csv", "2.csv", "absorbance", "transmittance"),
    ),
    Case(
        "gaps and a repeated position",
        {"a/1.txt": "400,1\n401,2\n401,4\n402,\n403,NaN\n404,5\n"},
        gives([[1, 3, np.nan, np.nan, 5]], axis=range(400, 405)),
    ),
)
def test_flaws(case):
    case.check()


@pytest.mark.parametrize(
    ("header", "starts", "step", "is_spectrum"),
    [
        ("", (400, 402, 398), 2, True),
        ("", (2.5, 2.5, 2.5), 0.1, True),
        ("Raman shift,v\n", (0, 0, 0), 2, True),
        ("", (0, 0, 0), 0.1, False),
        ("", (1, 1, 1), 1, False),
        ("", (100, 900, 5000), 1, False),
        ("", (1.7e9, 1.7e9, 1.7e9), 1, False),
        ("time,v\n", (400, 400, 400), 2, False),
    ],
)
def test_two_columns_are_a_spectrum_or_a_recording(header, starts, step, is_spectrum):
    """Spectra are aligned by their axes and must share them, where recordings each start afresh."""
    files = {
        f"a/{n}.csv": header
        + lines(axis=start + step * np.arange(50), values=VALUES[: 50 - n * (not is_spectrum)])
        for n, start in enumerate(starts)
    }
    data = read(write("samples", files))
    if is_spectrum:
        assert max(starts) <= data.X.columns.astype(float).min() <= max(starts) + step
    else:
        assert_values(data.X, [VALUES, VALUES[:49], VALUES[:48]])


def test_a_half_written_spectrum_is_named():
    files = {f"{'ab'[n % 2]}/{n}.csv": lines() for n in range(40)}
    check(
        files | {"b/17.csv": lines(axis=WAVENUMBERS[:27], values=VALUES[:27])},
        stops("17.csv"),
        "spectra",
    )


def in_blocks(file):
    pairs = np.array(re.findall(r"(?m)^([\d.]+)\t(\d+)$", file.read_text()), float)
    return pairs[:, 1].reshape(-1, 40)


# How to cut each layout's spectra out of a file, with the axis rising.
MAPS = {
    "labspec_map": lambda file: np.loadtxt(file, skiprows=1)[:, 2:],
    "wire_series": lambda file: np.loadtxt(file)[:, 2].reshape(3, 40)[:, ::-1],
    "witec_no_units": lambda file: np.loadtxt(file, skiprows=1)[:, 1:].T,
    "witec_columns": lambda file: np.loadtxt(file, skiprows=2)[:, 1:].T,
}


def holds_maps(folder, spectra_in):
    files = sorted(folder.glob("*/*"))
    owners = [file for file in files for _ in spectra_in(file)]

    def has_the_spectra(data):
        axis = data.X.columns.astype(float)
        assert (axis.min(), axis.max()) == pytest.approx((600, 1102.71))
        assert_values(
            data.X.iloc[:, axis.argsort()], np.vstack([spectra_in(file) for file in files])
        )
        return len(files) == len(owners) or pd.factorize(data.groups)[0].tolist() == list(
            map(files.index, owners)
        )

    return gives(
        y=[file.parent.name for file in owners], shape=(len(owners), 40), such_that=has_the_spectra
    )


@pytest.mark.parametrize("name", MAPS)
def test_a_map_has_many_spectra_and_its_file_is_their_subject(name):
    check(folder := LAYOUTS / name / "maps", holds_maps(folder, MAPS[name]))


def test_spectra_in_blocks_are_read_or_get_a_way_on():
    check(folder := LAYOUTS / "witec_blocks/maps", or_stops(holds_maps(folder, in_blocks), "piece"))


def test_a_reference_and_a_target_beside_the_reflectance_are_no_samples():
    folder = LAYOUTS / "svc_sig/leaves"
    check(
        folder,
        or_stops(holds_maps(folder, lambda file: np.loadtxt(file, skiprows=4)[:, 3:].T), "sig"),
    )


def test_two_scans_in_one_file_are_never_taken_for_one():
    for between in ("", "Second scan\n"):
        files = {"a/1.csv": lines(), "b/both.csv": lines() + between + lines(values=-VALUES)}
        with suppress(ValueError):
            assert_values(read(write("spectra", files)).X, [VALUES, VALUES, -VALUES])
            continue
        check(Path("spectra"), stops("both.csv"))


AXIS = np.linspace(1800, 900, 61)
Y = np.arange(24) % 2


def spectra(axis=AXIS, seed=0):
    amounts = np.random.default_rng(seed).normal(1, 0.05, (24, 5)) + np.outer(Y, [0, 0, 0, 0.5, 0])
    bands = np.exp(-(((axis - np.c_[900:1800:200]) / 200) ** 2))
    return pd.DataFrame(amounts @ bands, columns=[f"{each:.4f}" for each in axis])


def write_files(folder, axes, header="wavenumber (cm-1)"):
    for row, label in enumerate(Y):
        (path := folder / "ab"[label] / f"{row:02}.csv").parent.mkdir(parents=True, exist_ok=True)
        axis = axes[row // 2 % len(axes)]
        pd.DataFrame({header: axis, "counts": spectra(axis).iloc[row]}).to_csv(path, index=False)
    return folder


@pytest.fixture(scope="module")
def model():
    return ksda.KDA(effort="quick").fit(spectra(), Y)


@pytest.fixture
def saved(model, tmp_path):
    ksda.save(model, tmp_path / "model.ksda")
    return tmp_path / "model.ksda"


@settings(max_examples=15)
@given(st.integers(0, 999), st.booleans())
def test_interpolation_is_numpys_on_any_axis(seed, is_falling):
    random, order = np.random.default_rng(seed), slice(None, None, -1 if is_falling else 1)
    axis, values = 400 + random.uniform(0.5, 2, 20).cumsum(), random.normal(size=20)
    common = np.linspace(axis[0], axis[-1], 23).round(3)[1:-1]
    files = dict.fromkeys(["a/1.csv", "a/2.csv"], lines(axis=common, values=VALUES[:21]))
    data = read(
        write("spectra", files | {"b/3.csv": lines(axis=axis[order], values=values[order])})
    )
    np.testing.assert_allclose(
        data.X.iloc[2], np.interp(common, axis, values), atol=0.01 * np.ptp(values)
    )


@pytest.mark.parametrize("axis", [AXIS + 0.02, AXIS[::-1] - 3, np.geomspace(850, 1900, 300)])
def test_a_frame_on_another_axis_gets_the_same_answers(model, axis):
    with pytest.warns(UserWarning, match="interpolated"):
        found = model.transform(spectra(axis))
    np.testing.assert_allclose(found, model.transform(spectra()), atol=0.1)


def test_a_table_on_another_axis_is_predicted_and_evaluated(saved, tmp_path):
    table = spectra(np.linspace(890, 1810, 200), seed=1).assign(label=Y)
    table.insert(0, "sample_id", [f"S{row}" for row in range(24)])
    table.to_csv(path := tmp_path / "new.csv", index=False)
    answers = table_from("predict", saved, path, "--id", "sample_id")
    assert answers["prediction"].tolist() == Y.tolist()
    assert answers["sample_id"][3] == "S3"
    assert "interpolated" in run("predict", saved, path).stderr
    assert "100.0%" in output_of("evaluate", saved, path, "--target", "label")


def test_an_axis_that_falls_short_or_has_a_hole_is_refused_and_a_lost_column_is_named(saved):
    for axis in (np.linspace(1000, 1810, 99), np.r_[890:1200:7, 1500:1810:7] + 0.5):
        assert_mentions(
            error_from("predict", saved, write("short.csv", spectra(axis))), "short.csv", "axis"
        )
    assert "1500" in error_from(
        "predict", saved, write("lost.csv", spectra().drop(columns="1500.0000"))
    )


def test_a_folder_of_two_axes_is_read_onto_the_part_that_they_share():
    folder = write_files(Path("spectra"), [AXIS, AXIS, np.linspace(1000, 1900, 400)])
    data = check(folder, gives(axis=AXIS[:-7], says=[1005, 7]), groups="axis")
    np.testing.assert_allclose(
        data.X, spectra(AXIS[:-7]).iloc[[int(name[2:4]) for name in data.ids]], atol=1e-3
    )
    assert sorted(np.unique(data.groups, return_counts=True)[1]) == [8, 16]


def test_spectra_that_hardly_overlap_are_refused_by_name():
    check(
        write_files(Path("spectra"), [AXIS] * 5 + [AXIS + 700]),
        stops(("10.csv", "11.csv", "22.csv", "23.csv")),
    )


def test_a_model_of_files_takes_one_file_or_a_table_but_not_another_unit():
    model = fitted(folder := write_files(Path("train"), [AXIS]))
    assert_same_scores(model, folder / "b/01.csv", spectra()[1:2])
    new = write_files(Path("new"), [np.linspace(880, 1820, 99)])
    assert table_from("predict", model, new / "b/01.csv")["prediction"].tolist() == ["b"]
    assert_mentions(
        error_from("predict", model, write_files(Path("other"), [AXIS], "wavelength (nm)")),
        "nm",
        ("cm-1", "cm⁻¹"),
    )


def test_float_labels_are_an_axis_and_a_reversed_frame_is_turned(model):
    def labelled(axis):
        return spectra(axis).set_axis(axis, axis=1)

    np.testing.assert_allclose(model.transform(spectra(AXIS[::-1])), model.transform(spectra()))
    fitted = ksda.KDA(effort="quick").fit(labelled(AXIS), Y)
    with pytest.warns(UserWarning, match="interpolated"):
        assert fitted.score(labelled(np.linspace(880, 1820, 150)), Y) == 1
    with pytest.raises(ValueError, match="axis"):
        fitted.predict(labelled(AXIS - 200))
    coarse = ksda.KDA(effort="quick").fit(labelled(AXIS[::2]), Y)
    np.testing.assert_allclose(
        coarse.transform(labelled(AXIS)), coarse.transform(labelled(AXIS).iloc[:, ::2])
    )


def rows(table, delimiter="\t"):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in table)


SPOTS = 5 + np.outer([1, 1.2, 1.5], np.abs(VALUES)).round(3)
IN_ROWS = [[1.5 * number, 2.5, *spot] for number, spot in enumerate(SPOTS)]
OTHER_MAPS = {
    "named coordinates": rows([["X", "Y", *WAVENUMBERS], *IN_ROWS], ","),
    "spaces": rows([["", "", *WAVENUMBERS], *IN_ROWS], " "),
    "decimal commas": rows([["", "", *WAVENUMBERS], *IN_ROWS], ";").replace(".", ","),
    "no coordinates": rows([WAVENUMBERS, *SPOTS]),
    "columns without names": rows(np.c_[WAVENUMBERS, SPOTS.T]),
    "lettered columns": "Raman shift\tspot A\tspot B\tspot C\n" + rows(np.c_[WAVENUMBERS, SPOTS.T]),
    "one below the other": "#X\t\t#Y\t\t#Wave\t\t#Intensity\n"
    + rows(np.c_[np.repeat([0, 1.5, 3], 50), np.ones(150), np.tile(WAVENUMBERS, 3), SPOTS.ravel()]),
}


@pytest.mark.parametrize("name", OTHER_MAPS)
def test_a_map_is_the_same_however_it_was_saved(name):
    files = dict.fromkeys(["a/1.txt", "b/2.txt"], OTHER_MAPS[name])
    groups = np.repeat(list(files), 3)
    check(files, gives([*SPOTS, *SPOTS], "aaabbb", axis=WAVENUMBERS, groups=groups), "maps")


def test_the_user_picks_the_spectrum_among_columns_of_other_kinds():
    text = "Wavelength\tDark\tReference\tSample\n" + rows(np.c_[WAVENUMBERS, SPOTS.T])
    files = dict.fromkeys(["a/1.txt", "b/2.txt"], text)
    check(files, stops("1.txt", "--columns"), "spectra")
    check(files, gives([SPOTS[2]] * 2, "ab"), "spectra", columns="sample")


@pytest.mark.parametrize("name", MAPS)
def test_a_model_of_maps_answers_for_each_spectrum_of_one_file_or_several(name):
    folder = LAYOUTS / name / "maps"
    model, files = fitted(folder), sorted(folder.glob("bone/*"))
    expected = scores(model, folder / "bone")
    np.testing.assert_allclose(scores(model, *files), expected)
    np.testing.assert_allclose(scores(model, files[0]), expected[: len(MAPS[name](files[0]))])
