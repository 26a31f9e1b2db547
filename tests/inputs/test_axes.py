"""Spectra on axes that differ."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import ksda
from ksda.inputs.samples.spectra import interpolated, is_covered
from tests.commands import error_from, output_of, run, table_from

AXIS = np.linspace(1800, 900, 61)
Y = np.arange(24) % 2


def spectra(axis=AXIS):
    amounts = np.random.default_rng(0).normal(1, 0.05, (24, 5)) + np.outer(Y, [0, 0, 0, 0.5, 0])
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


@given(st.integers(0, 999), st.booleans())
def test_interpolation_is_numpys_on_any_axis(seed, is_falling):
    random = np.random.default_rng(seed)
    axis, rows = random.uniform(0.5, 2, 20).cumsum(), random.normal(size=(3, 20))
    wanted, order = random.uniform(axis[0], axis[-1], 9), slice(None, None, -1 if is_falling else 1)
    expected = [np.interp(wanted, axis, row) for row in rows]
    found = interpolated(rows[:, order], axis[order], wanted)
    np.testing.assert_allclose(found, expected, atol=0.01 * np.ptp(rows))


def test_a_region_that_was_cut_out_is_not_covered():
    axis = np.r_[0:20, 50:70].astype(float)
    assert is_covered(np.array([-0.9, 19.5, 35, 69.9, 71]), axis).tolist() == [1, 1, 0, 1, 0]


@pytest.mark.parametrize("axis", [AXIS + 0.02, AXIS[::-1] - 3, np.geomspace(850, 1900, 300)])
def test_a_frame_on_another_axis_gets_the_same_answers(model, axis):
    with pytest.warns(UserWarning, match="interpolated"):
        found = model.transform(spectra(axis))
    np.testing.assert_allclose(found, model.transform(spectra()), atol=0.1)


def test_a_table_on_another_axis_is_predicted_and_evaluated(saved, tmp_path):
    table = spectra(np.linspace(890, 1810, 200)).assign(label=Y)
    table.insert(0, "sample_id", [f"S{row}" for row in range(24)])
    table.to_csv(path := tmp_path / "new.csv", index=False)
    answers = table_from("predict", saved, path, "--id", "sample_id")
    assert answers["prediction"].tolist() == Y.tolist()
    assert answers["sample_id"][3] == "S3"
    assert "interpolated" in run("predict", saved, path).stderr
    assert "100.0%" in output_of("evaluate", saved, path, "--target", "label")


def test_an_axis_that_falls_short_is_refused_and_a_lost_column_is_named(saved, tmp_path):
    spectra(np.linspace(1000, 1810, 99)).to_csv(short := tmp_path / "short.csv", index=False)
    assert "does not cover the model's axis" in error_from("predict", saved, short)
    spectra().drop(columns="1500.0000").to_csv(lost := tmp_path / "lost.csv", index=False)
    assert "lacks column(s) that the model needs: '1500.0000'" in error_from("predict", saved, lost)


def test_a_folder_of_two_axes_is_read_onto_the_part_that_they_share(tmp_path):
    folder = write_files(tmp_path, [AXIS, AXIS, np.linspace(1000, 1900, 400)])
    with pytest.warns(UserWarning, match="2 axes onto one, from 1005 to 1800; 7 readings are left"):
        data = ksda.read(folder, groups="axis")
    rows = [int(name[2:4]) for name in data.ids]
    np.testing.assert_allclose(data.X, spectra(AXIS[:-7]).iloc[rows], atol=1e-3)
    assert data.X.columns.astype(float).tolist() == AXIS[:-7].tolist()
    assert sorted(np.unique(data.groups, return_counts=True)[1]) == [8, 16]


def test_spectra_that_hardly_overlap_are_refused_by_name(tmp_path):
    folder = write_files(tmp_path, [AXIS] * 5 + [AXIS + 700])
    assert "share too little of their axes" in error_from("fit", folder)


def test_a_model_of_files_takes_one_file_but_not_another_unit(tmp_path):
    folder, path = write_files(tmp_path / "train", [AXIS]), tmp_path / "model.ksda"
    output_of("fit", folder, "--effort", "quick", "--output", path)
    new = write_files(tmp_path / "new", [np.linspace(880, 1820, 99)])
    assert table_from("predict", path, new / "b" / "01.csv")["prediction"].tolist() == ["b"]
    other = write_files(tmp_path / "other", [AXIS], "wavelength (nm)")
    assert "in nm, but the model's axis is in cm-1" in error_from("predict", path, other)


def test_float_labels_are_an_axis_and_a_reversed_frame_is_turned(model):
    def labelled(axis):
        return spectra(axis).set_axis(axis, axis=1)

    np.testing.assert_allclose(model.transform(spectra(AXIS[::-1])), model.transform(spectra()))
    fitted = ksda.KDA(effort="quick").fit(labelled(AXIS), Y)
    with pytest.warns(UserWarning, match="interpolated"):
        assert fitted.score(labelled(np.linspace(880, 1820, 150)), Y) == 1
    with pytest.raises(ValueError, match="does not cover"):
        fitted.predict(labelled(AXIS - 200))
