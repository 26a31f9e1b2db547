"""Folders with a file for each spectrum, recording or sound."""

import gzip
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given, settings, strategies as st
from PIL import Image

from ksda._utils.validation import InputError
from ksda.inputs import guards
from ksda.inputs.files.opening import readable, reader_for
from ksda.inputs.sheet import Hints

AXIS = np.arange(1800, 1600, -4) + 0.25
VALUES = np.random.default_rng(0).normal(size=len(AXIS)).round(4)
MOTION = np.random.default_rng(1).normal(size=(3, 30)).round(4)


def opened(path, **hints):
    path = readable(path)
    return reader_for(path)(path, Hints(**hints))


def extras(sheet):
    frame = pd.concat(sheet.read()).set_axis(sheet.names, axis=1)
    return frame.iloc[:, sheet.width :].to_dict("list")


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return root


def lines(delimiter=",", decimal=".", axis=AXIS, values=VALUES, end="\n"):
    rows = (
        [str(cell).replace(".", decimal) for cell in row] for row in zip(axis, values, strict=True)
    )
    return "".join(delimiter.join(row) + end for row in rows)


def motion(**more):
    return pd.DataFrame(more | dict(zip("xyz", MOTION, strict=True)))


def only_sample(root, text, **hints):
    (trace,) = opened(write(root, {"a/1.txt": text}), **hints).samples
    return trace


SETTINGS = "".join(f"SETTING {number}\t{number}\n" for number in range(80))


@pytest.mark.parametrize(
    ("text", "unit", "quantity"),
    [
        (lines(), "", ""),
        (lines(" ", ","), "", ""),
        (lines(";", ",", end=";\r\n"), "", ""),
        (lines("   ", end="\r"), "", ""),
        (lines("\t").encode("utf-16"), "", ""),
        (lines(", ", end="\n\n"), "", ""),
        (lines() + "\x1a", "", ""),
        ('"' + lines('","', ",", end='"\n"')[:-1], "", ""),
        ("1/cm,%T\n" + lines(), "cm-1", "transmittance"),
        ("#Wave\t\t#Intensity\n" + lines("\t"), "", ""),
        ("# Wavelength (nm), Absorbance\n" + lines(), "nm", "absorbance"),
        ("Wavelength (nm) Abs\n" + lines(" "), "nm", "absorbance"),
        ("Wavelength;R\nµm;%\n".encode("cp1252") + lines(";").encode(), "um", "reflectance"),
        ("PE IR\n21/03/15\n4000.0\n50\n8\n" + lines("\t"), "", ""),
        ("Time\t12:30\nPixels\t50\n>>Begin<<\n" + lines("\t") + ">>End<<\n", "", ""),
        (
            "Sample 1,,\nWavelength (nm),Abs,\n" + lines(end=",\n") + "\nCary 60,,\n",
            "nm",
            "absorbance",
        ),
        (
            f"XUNITS\t1/CM\nYUNITS\tABSORBANCE\n{SETTINGS}XYDATA\n" + lines("\t") + "\n" + SETTINGS,
            "cm-1",
            "absorbance",
        ),
        ("XUNITS\t1/CM\nNPOINTS\t50\n" + lines("\t"), "cm-1", ""),
        (pd.DataFrame({"Raman shift": AXIS, "I": VALUES}).to_csv(), "cm-1", ""),
        (pd.DataFrame({"x": AXIS, "y": VALUES}).to_csv(), "", ""),
        (pd.DataFrame(np.c_[AXIS, VALUES]).to_csv(index=False), "", ""),
        ("counts,wavenumber\n" + lines(axis=VALUES, values=AXIS), "cm-1", ""),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_spectrum_is_the_same_however_it_was_saved(text, unit, quantity, tmp_path):
    trace = only_sample(tmp_path, text)
    assert (trace.kind, trace.unit, trace.quantity) == ("spectrum", unit, quantity)
    np.testing.assert_allclose([trace.axis, trace.values[0]], [AXIS, VALUES])


@settings(max_examples=40)
@given(
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", "."), (" ", "."), ("|", ".")]),
    st.lists(st.floats(-1e9, 1e9), min_size=4, max_size=30),
    st.sampled_from(["", "Title\n", "Laser: 785 nm\nScans: 32\n\n", "x y\n"]),
)
def test_any_readings_come_back(marks, values, preamble):
    axis = 400.25 + np.arange(len(values))
    with tempfile.TemporaryDirectory() as folder:
        trace = only_sample(Path(folder), preamble + lines(*marks, axis, values))
    np.testing.assert_allclose([trace.axis, trace.values[0]], [axis, values], atol=1e-12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines().replace(str(VALUES[20]), "over"), r"line 21, column '2': 'over' is not a finite"),
        (lines().replace(str(AXIS[20]), "oops"), r"line 21: 'oops.*interrupts"),
        (lines().replace(str(AXIS[-2]), "oops"), r"line 49: 'oops.*interrupts"),
        (lines() + "Second scan\n" + lines(), "line 51: 'Second scan' interrupts"),
        (lines() + "1596.2", "line 51: found 1 cells, but expected 2"),
        (lines() + lines(), "axis turns back at 1604.25"),
        ("wavenumber,y\n" + lines() + lines(), "axis turns back at 1604.25"),
        (
            "wavenumber,a,b\n" + lines(values=[f"{v},{-v}" for v in VALUES]),
            r"2 columns beside its axis \(a, b\)",
        ),
        (lines(",", ","), "decimal commas"),
        ("", "holds no columns of readings"),
        (b"\0\1\2", "not plain text"),
    ],
    ids=lambda value: repr(value)[-20:],
)
def test_a_flawed_spectrum_is_refused_by_name(text, message, tmp_path):
    write(tmp_path, {"a/1.csv": lines(), "a/2.csv": lines(), "b/bad.csv": text})
    with pytest.raises(InputError, match=rf"bad\.csv.*{message}"):
        opened(tmp_path)


def test_gaps_stay_and_repeated_positions_are_averaged(tmp_path):
    trace = only_sample(tmp_path, "400,1\n401,2\n401,4\n402,\n403,NaN\n404,5\n")
    np.testing.assert_equal(
        [trace.axis, trace.values[0]], [range(400, 405), [1, 3, np.nan, np.nan, 5]]
    )


def test_folders_give_the_class_and_the_group(tmp_path):
    files = {"ill/p1/1.dpt": lines(), "well/2.dpt.gz": gzip.compress(lines().encode())}
    strays = {
        "README.txt": "1 a\n2 b\n3 c\n",
        "sheet.csv": "id,age\nA,1\nB,2\nC,3\n",
        "ill/x.log": "",
    }
    sheet = opened(write(tmp_path, files | strays))
    Image.new("L", (4, 4)).save(tmp_path / "plot.png")
    assert extras(sheet) == extras(opened(tmp_path))
    assert extras(sheet) == {
        "file": list(files),
        "class": ["ill", "well"],
        "folder": ["ill/p1", "well"],
    }
    assert (sheet.width, sheet.declared, sheet.usual_target) == (0, {0: "ID"}, "class")
    assert [trace.name for trace in sheet.samples] == list(files)
    assert sheet.notes == ["skipped 3 file(s) of other kinds: README.txt, ill/x.log, sheet.csv"]


def test_a_sample_sheet_in_a_flat_folder_is_no_sample(tmp_path):
    sheet = "id,age,status\nA,31,ill\nB,25,well\nC,60,ill\n"
    write(tmp_path, {"A.csv": lines(), "B.csv": lines(), "design.csv": sheet, "notes.txt": "Hello"})
    found = opened(tmp_path)
    assert extras(found)["file"] == ["A.csv", "B.csv"]
    assert found.notes == ["skipped 2 file(s) of other kinds: design.csv, notes.txt"]
    assert opened(tmp_path, metadata=tmp_path / "design.csv").notes[0].endswith("kinds: notes.txt")


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (
            "cm-1,Absorbance",
            "cm-1,%T",
            r"mixes absorbance \(.*1.csv\) and transmittance \(.*2.csv\)",
        ),
        ("cm-1,y", "nm,y", "mixes cm-1 .* and nm"),
    ],
)
def test_spectra_on_different_scales_are_refused(first, second, message, tmp_path):
    write(tmp_path, {"a/1.csv": f"{first}\n{lines()}", "b/2.csv": f"{second}\n{lines()}"})
    with pytest.raises(InputError, match=message):
        opened(tmp_path)


@pytest.mark.parametrize(
    ("header", "starts", "step", "kind"),
    [
        ("", (400, 402, 399), 2, "spectrum"),
        ("", (2.5, 2.5, 2.5), 0.1, "spectrum"),
        ("", (0, 0, 0), 0.1, "recording"),
        ("", (1, 1, 1), 1, "recording"),
        ("", (100, 900, 5000), 1, "recording"),
        ("", (1.7e9, 1.7e9, 1.7e9), 1, "recording"),
        ("time,v\n", (400, 400, 400), 2, "recording"),
        ("Raman shift,v\n", (0, 0, 0), 2, "spectrum"),
    ],
)
def test_two_columns_are_a_spectrum_or_a_recording(header, starts, step, kind, tmp_path):
    axes = [start + step * np.arange(len(VALUES)) for start in starts]
    write(tmp_path, {f"a/{n}.csv": header + lines(axis=axis) for n, axis in enumerate(axes)})
    for trace in opened(tmp_path).samples:
        assert trace.kind == kind
        np.testing.assert_allclose(trace.values, [VALUES])


TIMES = np.arange(30) / 50
STAMPS = pd.Timestamp("2024-12-31 23:59:59.8") + pd.to_timedelta(20 * np.arange(30), "ms")


@pytest.mark.parametrize(
    ("text", "axis", "unit"),
    [
        (motion().to_csv(index=False), None, ""),
        (motion().to_csv(), None, ""),
        (motion(t=STAMPS, by="me").to_csv(index=False, quoting=1), TIMES, "s"),
        (motion(t=TIMES).to_csv(index=False).replace("z\n", "z\n-,-,-,-\n"), TIMES, ""),
        (motion(time=TIMES).to_csv(), TIMES, ""),
        (motion(time=TIMES)[::-1].to_csv(index=False), TIMES, ""),
        (motion(time=TIMES.round()).to_csv(index=False), None, ""),
        (
            motion(**{"Time (ms)": 1000 * TIMES}).to_csv(index=False, sep=";", decimal=","),
            TIMES,
            "s",
        ),
        (motion(timestamp_ms=1.7e12 + 1000 * TIMES).to_csv(index=False), TIMES, "s"),
        (motion(loggedAt=STAMPS).to_csv(index=False), TIMES, "s"),
        (
            motion(at=STAMPS.strftime("%d.%m.%Y %H:%M:%S,%f")).to_csv(index=False, sep=";"),
            TIMES,
            "s",
        ),
        (motion(at=STAMPS.strftime("%H:%M:%S.%f")).to_csv(index=False), TIMES, "s"),
        (motion(at=STAMPS.strftime("%Y-%m-%dT%H:%M:%S.%fZ")).to_csv(index=False), TIMES, "s"),
        (
            "Device,A7\nt,x,y,z\ns,g,g,g\n" + motion(t=TIMES).to_csv(index=False, header=False),
            TIMES,
            "s",
        ),
        (motion(device="left wrist", t=TIMES).to_csv(index=False), TIMES, ""),
        (motion(event=["up", "down", ""] * 10).to_csv(index=False), None, ""),
        (motion().to_csv(sep=" ", index_label=False), None, ""),
        (motion(clock=100 + TIMES**2).to_csv(index=False), 100 + TIMES**2, ""),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_recording_is_the_same_however_it_was_saved(text, axis, unit, tmp_path):
    trace = only_sample(tmp_path, text)
    assert (trace.kind, trace.channels, trace.unit) == ("recording", ("x", "y", "z"), unit)
    np.testing.assert_allclose(trace.values, MOTION)
    assert trace.axis is None if axis is None else np.allclose(trace.axis, axis)


def test_a_flawed_first_row_is_no_header_and_missing_names_a_gap(tmp_path):
    text = motion().assign(y=[-999, *MOTION[1, 1:]]).to_csv(index=False)
    text = text.replace(str(MOTION[0, 0]), "ERR")
    with pytest.raises(InputError, match="line 2, column 'x': 'ERR' is not a finite number"):
        only_sample(tmp_path, text)
    expected = MOTION.copy()
    expected[:2, 0] = np.nan
    np.testing.assert_allclose(only_sample(tmp_path, text, missing=["err", "-999"]), expected)


def test_recordings_without_a_header(tmp_path):
    trace = only_sample(tmp_path, motion(t=TIMES).to_csv(index=False, header=False))
    assert trace.channels == ()
    np.testing.assert_allclose(np.r_[[trace.axis], trace.values], np.r_[[TIMES], MOTION])
    for decimal in ".,":
        text = "ecg\n" + "".join(f"{value}\n".replace(".", decimal) for value in VALUES)
        np.testing.assert_allclose(only_sample(tmp_path, text).values, [VALUES])


def test_what_is_constant_in_each_recording_describes_it(tmp_path):
    for number, activity in enumerate(["walk", "run"]):
        frame = motion(activity=activity, subject_id=7 + number, age=30 + number, label=[0, 1] * 15)
        frame = frame.assign(z=0) if number else frame
        frame.iloc[: 30 - number, :: 1 - 2 * number].to_csv(tmp_path / f"{number}.csv", index=False)
    first, second = (sheet := opened(tmp_path)).samples
    assert (first.channels, second.channels) == (("x", "y", "z"),) * 2
    np.testing.assert_allclose(second.values, MOTION[:, :29] * [[1], [1], [0]])
    described = {"activity": ["walk", "run"], "subject_id": ["7", "8"], "age": ["30", "31"]}
    assert described.items() <= extras(sheet).items()
    assert sheet.usual_target == "activity"
    assert "left out the column(s) label, which hold no readings" in sheet.notes


def test_recordings_need_the_same_channels(tmp_path):
    files = {"a/1.csv": motion(), "a/2.csv": motion().rename(columns=str.upper)}
    write(tmp_path, {name: frame.to_csv() for name, frame in files.items()})
    assert opened(tmp_path).samples[1].channels == ("x", "y", "z")
    write(tmp_path, {"b/3.csv": motion()[["x", "y"]].to_csv()})
    with pytest.raises(InputError, match=r"3\.csv has the channels x, y, but .*1\.csv has x, y, z"):
        opened(tmp_path)


def test_a_model_takes_one_file_as_one_sample_and_a_wide_one_as_a_table(tmp_path):
    write(tmp_path, {"one.txt": lines("\t", ","), "walk.csv": motion().assign(z=0).to_csv()})
    pd.DataFrame([VALUES] * 9, columns=AXIS).to_csv(tmp_path / "table.csv", index=False)
    model = {"sample_kind": "spectrum", "expected_width": 50}
    sheet = opened(tmp_path / "one.txt", **model)
    assert extras(sheet)["file"] == ["one.txt"]
    np.testing.assert_allclose(sheet.samples[0].values, [VALUES])
    assert opened(tmp_path / "table.csv", **model).width == 50
    assert opened(tmp_path / "one.txt").samples is None
    (trace,) = opened(tmp_path / "walk.csv", sample_kind="recording", expected_width=90).samples
    assert trace.channels == ("x", "y", "z")


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_sounds_keep_their_rate_and_channels(name, tmp_path):
    wave = np.random.default_rng(0).uniform(-1, 1, (4000, 2))
    soundfile.write(path := tmp_path / name, wave, 22050, "PCM_24")
    write(tmp_path, {"a.txt": "0.1 0.5 hello\n"})
    (trace,) = opened(tmp_path).samples
    assert (trace.kind, trace.rate, trace.name) == ("sound", 22050, name)
    np.testing.assert_allclose(trace, wave.T, atol=1e-6)
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match=f"{name} cannot be read as a sound"):
        opened(tmp_path)


def test_folders_have_limits(tmp_path, monkeypatch):
    for name in "ab":
        soundfile.write(tmp_path / f"{name}.flac", np.zeros(10**5), 8000)
    monkeypatch.setattr(guards, "MOST_FILE_BYTES", 10**6)
    with pytest.raises(InputError, match=r"at least 1\.6 MB of readings; the limit is 1\.0 MB"):
        opened(tmp_path)
    monkeypatch.setattr(guards, "MOST_FILES", 1)
    with pytest.raises(InputError, match="over 1 files"):
        opened(tmp_path)


def test_images_stay_the_samples_beside_their_annotations(tmp_path):
    write(tmp_path, {f"{name}/{n}.csv": lines() for name in "ab" for n in range(20)})
    for name in "ab":
        Image.new("RGBA", (6, 4), (9, 9, 9, 0)).save(tmp_path / name / "1.png")
    photo = (sheet := opened(tmp_path)).samples[0]
    assert (photo.name, photo.shape, sheet.width) == ("a/1.png", (4, 6, 3), 72)
    np.testing.assert_array_equal(np.asarray(photo), np.full((4, 6, 3), 255, np.uint8), strict=True)
    assert sheet.notes[1].startswith("skipped 40 file(s)")


def test_parquet_parts_stay_a_table_unless_they_are_the_sheet(tmp_path):
    motion().to_parquet(part := write(tmp_path, {"A.csv": lines()}) / "part.parquet")
    sheet = opened(tmp_path)
    assert (sheet.width, sheet.notes) == (3, ["skipped 1 file(s) of other kinds: A.csv"])
    assert extras(opened(tmp_path, metadata=part))["file"] == ["A.csv"]


def test_a_folder_of_an_unread_format_says_how_to_convert_it(tmp_path):
    with pytest.raises(InputError, match=r"Each \.spa file is an OMNIC spectrum\. Export"):
        opened(write(tmp_path, {"a/1.SPA": b"\0"}))


@pytest.mark.parametrize("row", [0, 1, 15, 29])
@pytest.mark.parametrize("remark", ["two\nlines", 'a ""5"" mark,\n\n1,2,3,4,5'])
def test_a_quoted_line_break_stays_in_its_cell(row, remark, tmp_path):
    frame = motion(time=np.arange(30) / 10).assign(remark=["still", "moving"] * 15)
    frame.loc[row, "remark"] = remark
    text = frame.rename(columns={"x": "left\nright"}).to_csv(index=False)
    trace = only_sample(tmp_path, text)
    assert trace.channels == ("left right", "y", "z")
    np.testing.assert_array_equal(trace.values, MOTION)
    with pytest.raises(InputError, match=f"line {text.count(chr(10)) + 1}, column 'y'"):
        only_sample(tmp_path, text + "3.0,1,1x,1,still\n")


def test_stray_quotation_marks_around_the_readings_join_nothing(tmp_path):
    trace = only_sample(tmp_path, 'Title "film\n' + lines() + 'Width 5"\n')
    np.testing.assert_array_equal(trace.values[0], VALUES)


CLASS_FILES = ["run/1", "run/2", "walk/1", "walk/2"]


def write_frames(root, names, frame, suffix):
    for name in names:
        (file := root / f"{name}.{suffix}").parent.mkdir(parents=True, exist_ok=True)
        getattr(frame, f"to_{suffix}")(file)
    return root


@pytest.mark.parametrize(
    "frame",
    [
        motion(),
        motion(time=np.arange(30) / 10).assign(subject="S1", label="run"),
        motion().set_axis(pd.date_range("2024-03-01", periods=30, freq="s", name="time")),
        pd.DataFrame({"wavelength (nm)": AXIS, "absorbance": VALUES}),
    ],
)
def test_a_parquet_file_for_each_sample_is_read_as_its_csv_is(frame, tmp_path):
    ours, theirs = (
        opened(write_frames(tmp_path / kind, CLASS_FILES, frame, kind))
        for kind in ("parquet", "csv")
    )
    assert extras(ours) | {"file": []} == extras(theirs) | {"file": []}
    np.testing.assert_equal(*(vars(sheet.samples[3]) | {"name": ""} for sheet in (ours, theirs)))
    # A fitted model also takes one such file, or a folder without classes.
    hints = {"sample_kind": theirs.samples[0].kind, "expected_width": 90}
    for path, count in (("parquet/run", 2), ("parquet/run/1.parquet", 1)):
        assert len(opened(tmp_path / path, **hints).samples) == count


@pytest.mark.parametrize(
    ("names", "frame"),
    [
        (["a=1/x", "a=1/y", "a=2/x", "a=2/y"], motion()),
        (["2023/part-0", "2023/part-1", "2024/part-0", "2024/part-1"], motion()),
        (CLASS_FILES, motion(time=np.arange(30)).assign(fraud=[0, 1] * 15)),
        (CLASS_FILES, motion(species=["a", "b"] * 15)),
        (CLASS_FILES, motion(label="run")),
    ],
)
def test_parquet_parts_in_folders_stay_one_table(names, frame, tmp_path):
    sheet = opened(write_frames(tmp_path, names, frame, "parquet"))
    assert (sheet.samples, len(pd.concat(sheet.read()))) == (None, 120)
