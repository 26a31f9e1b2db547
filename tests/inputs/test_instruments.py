"""The formats of instruments, and of archives of recordings."""

import os
import re
from pathlib import Path
from random import Random

import numpy as np
import pytest

from ksda._utils.validation import InputError
from tests.fuzz import damage
from tests.inputs.test_sample_folders import extras, lines, opened, write
from tests.instrument_files import (
    AXIS,
    COUNTS,
    PLAIN,
    RELATIONAL,
    SQUEEZED,
    TS,
    jcamp,
    opus,
    spc,
    wdf,
    write_sample,
)

REAL = Path(os.environ.get("KSDA_DATA", "absent")) / "real" / "instruments"
needs_data = pytest.mark.skipif(
    not REAL.is_dir(), reason="needs the instruments' files in KSDA_DATA"
)
PAIRS = "".join(f"{x / 10}, {y};\n" for x, y in zip(AXIS, COUNTS, strict=True))


def by_name(value):
    return value if isinstance(value, str) else ""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.jdx", jcamp()),
        ("squeezed.DX", jcamp(SQUEEZED)),
        ("pairs.jcm", jcamp(PAIRS, "(XY..XY)", XFACTOR=10)),
        ("comma.txt", jcamp(YFACTOR="0,5")),
        ("nmr.dx", jcamp(YFACTOR="0,5", **{"DATA TYPE": "NMR SPECTRUM"})),
        ("a.spc", spc()),
        ("a.12", opus()),
        ("a.wdf", wdf()),
    ],
    ids=by_name,
)
def test_each_format_gives_the_same_spectrum(name, content, tmp_path):
    (trace,) = opened(write(tmp_path, {name: content}) / name).samples
    assert (trace.kind, trace.unit, trace.name) == ("spectrum", "cm-1", name)
    assert trace.quantity == ("" if name.endswith("wdf") else "absorbance")
    np.testing.assert_allclose([trace.axis, *trace.values], [AXIS, COUNTS / 2])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.spc", spc([COUNTS, 2 * COUNTS])),
        ("a.wdf", wdf([COUNTS / 2, COUNTS])),
        ("a.jdx", jcamp() + jcamp(YFACTOR=1, FIRSTY=12)),
    ],
    ids=by_name,
)
def test_several_spectra_give_a_row_each(name, content, tmp_path):
    sheet = opened(write(tmp_path, {name: content}))
    np.testing.assert_allclose(sheet.samples, [[COUNTS / 2], [COUNTS]])
    assert (extras(sheet)["file"], sheet.samples[1].name) == ([name] * 2, f"{name}, spectrum 2")
    assert "--groups file" in sheet.notes[0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jdx", jcamp()[:-9], "no ##END"),
        ("a.jdx", jcamp(PLAIN[:-5] + "\n"), "states 10 points, but holds 9"),
        ("a.jdx", jcamp(FIRSTY=60), "FIRSTY"),
        ("a.jdx", jcamp("2000A2S999999999\n"), "the limit is"),
        ("a.jdx", jcamp().replace(b"XYDATA", b"PEAK TABLE"), "Peak tables"),
        ("a.spc", spc(version=0x4D), "old SPC format"),
        ("a.spc", spc()[:-4], "cannot be read as SPC"),
        ("a.0", opus(n_stated=12), "OPUS file|should hold 12"),
        ("a.0", opus()[:-100], "cannot be read as an OPUS file"),
        ("a.wdf", wdf()[:-8], "should hold"),
        ("a.wdf", wdf() + bytes(16), "damaged"),
        ("a.ts", TS[:-8], "line 6: '9,0' is not one of the labels"),
        ("a.ts", TS + b"1,2:Up\n", r"line 7: found 1 channel\(s\), but expected 2"),
        ("a.ts", TS.replace(b"7", b"x"), "line 6: could not convert"),
        ("a.ts", b"@timeStamps true\n" + TS, "--long"),
        ("a.arff", RELATIONAL + b"'1,2,3',Up\n", "line 11: found 1 channel"),
    ],
    ids=by_name,
)
def test_flawed_files_are_refused_by_name(name, content, message, tmp_path):
    with pytest.raises(InputError, match=rf"{name}.*({message})"):
        opened(write(tmp_path, {name: content}) / name)


def test_a_file_and_its_export_are_one_sample(tmp_path):
    kept = {"a/1.spc": spc(), "a/2.0": opus(), "a/2.1": opus(), "b/1.txt": lines()}
    exports = dict.fromkeys(["a/1.spc.txt", "a/1.csv", "a/2.0.dpt", "a/2.dpt"], lines())
    sheet = opened(write(tmp_path, kept | exports))
    assert extras(sheet)["file"] == list(kept)
    assert "differ only in their suffix" in sheet.notes[0]
    assert sheet.notes[-1].startswith("skipped 4 file(s)")


@pytest.mark.parametrize(("name", "content"), [("a.ts", TS), ("a.arff", RELATIONAL)], ids=by_name)
def test_archives_of_recordings_lose_their_padding(name, content, tmp_path):
    sheet = opened(write(tmp_path, {name: content}) / name)
    np.testing.assert_equal(
        [trace.values for trace in sheet.samples], [[[1, 2, 3], [4, np.nan, 6]], [[7, 8], [9, 0]]]
    )
    assert (extras(sheet), sheet.usual_target) == ({"class": ["Up", "down"]}, "class")


FUZZED = ("jdx", "spc", "0", "wdf", "ts", "arff", "dpt", "csv", "wav", "flac", "rds")


@pytest.mark.parametrize("suffix", FUZZED)
def test_damaged_files_are_read_or_refused_by_name(suffix, tmp_path):
    """KSDA_FUZZ asks for more rounds."""
    (tmp_path / "a").mkdir()
    write_sample(path := tmp_path / "a" / f"sample.{suffix}")
    source, good = tmp_path if suffix in ("dpt", "csv") else path, path.read_bytes()
    assert extras(opened(source)) is not None
    refusals = []
    for seed in range(int(os.environ.get("KSDA_FUZZ", 12))):
        path.write_bytes(damage(good, Random(seed)))
        try:
            extras(opened(source))
        except InputError as error:
            refusals.append(str(error))
    assert refusals
    assert [message for message in refusals if path.name not in message] == []


@needs_data
def test_real_files_equal_their_exports():
    files = [file for file in REAL.glob("spc/*") if file.suffix.lower() == ".spc"]
    for file in {*files, REAL / "opus/peach_juice.0"} - {*REAL.glob("spc/[Dm]*")}:
        export = file.with_suffix(".dpt") if file.suffix == ".0" else Path(f"{file}.txt")
        axis, *rows = np.loadtxt(export, comments=("#", ";")).T
        traces = opened(file).samples
        np.testing.assert_allclose(traces[0].axis, axis, rtol=1e-6)
        np.testing.assert_allclose(np.concatenate(traces), rows, atol=1e-5)


@needs_data
def test_real_jcamp_files_agree_with_their_headers_and_each_other():
    unread = ("DX-DIR", "ISAS_MS1", "ISAS_MS3")
    files = [file for file in (REAL / "jcamp").iterdir() if file.stem not in unread]
    found = {file.stem: opened(file).samples[0].values[0] for file in files}
    for file in files:
        if stated := re.search(rb"##MAXY= *([-+.\dE]+)", file.read_bytes()):
            assert found[file.stem].max() == pytest.approx(float(stated[1]), rel=1e-3)
    for name in ("BRUKPAC", "BRUKSQZ", "TEST32"):
        np.testing.assert_array_equal(found[name], found["BRUKAFFN"])
    np.testing.assert_allclose(100 * 10 ** -found["BRUKER2"], found["BRUKER1"].clip(0), atol=0.1)
