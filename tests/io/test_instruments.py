"""The formats of instruments."""

import re
from pathlib import Path

import brukeropus
import numpy as np
import pytest

from tests.corpus import (
    CASES,
    REAL,
    Case,
    cases,
    check,
    gives,
    needs_real_files,
    or_stops,
    read,
    stops,
)
from tests.instrument_files import AXIS, COUNTS, PLAIN, SQUEEZED, jcamp, lines, opus, spc, wdf

FORMATS, INSTRUMENTS = CASES / "formats", REAL / "instruments"
PAIRS = "".join(f"{x / 10}, {y};\n" for x, y in zip(AXIS, COUNTS, strict=True))
FILES = {
    "plain.jdx": jcamp(),
    "squeezed.DX": jcamp(SQUEEZED),
    "pairs.jcm": jcamp(PAIRS, "(XY..XY)", XFACTOR=10),
    "comma.txt": jcamp(YFACTOR="0,5"),
    "a.spc": spc(),
    "a.12": opus(),
    "a.wdf": wdf(),
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_spectrum_and_states_its_scales(name):
    check(FILES[name], gives([COUNTS / 2], axis=AXIS, ids=[name]), name)
    for header in ["nm,y"] if name == "a.wdf" else ["nm,y", "cm-1,%T"]:
        files = {
            f"a/{name}": FILES[name],
            "b/other.csv": f"{header}\n" + lines(axis=AXIS, values=COUNTS),
        }
        check(files, stops(name, "other.csv"), "mixed")


SEVERAL = {
    "a.spc": spc([COUNTS, 2 * COUNTS]),
    "a.wdf": wdf([COUNTS / 2, COUNTS]),
    "a.jdx": jcamp() + jcamp(YFACTOR=1, FIRSTY=12),
}


@pytest.mark.parametrize("name", SEVERAL)
def test_several_spectra_give_a_row_each(name):
    files = {f"{label}/{name}": SEVERAL[name] for label in "xy"}
    check(
        files,
        gives([COUNTS / 2, COUNTS] * 2, "xxyy", groups=np.repeat(list(files), 2)),
        "spectra",
        groups="file",
    )


FLAWED = {
    "no end.jdx": jcamp()[:-9],
    "a point too few.jdx": jcamp(PLAIN[:-5] + "\n"),
    "another first value.jdx": jcamp(FIRSTY=60),
    "endless repeats.jdx": jcamp("2000A2S999999999\n"),
    "peaks.jdx": jcamp().replace(b"XYDATA", b"PEAK TABLE"),
    "old.spc": spc(version=0x4D),
    "cut.spc": spc()[:-4],
    "too few.0": opus(n_stated=12),
    "cut.0": opus()[:-100],
    "cut.wdf": wdf()[:-8],
    "damaged.wdf": wdf() + bytes(16),
}


@pytest.mark.parametrize("name", FLAWED)
def test_flawed_files_are_refused_by_name(name):
    check(FLAWED[name], stops(name), name)


def test_an_spc_file_may_name_its_axis_in_words():
    content = bytearray(spc())
    content[0], content[28] = 0x20, 0  # it has labels of its own, and no code for the axis
    content[218:248] = b"Wavenumber (cm-1)\0Absorbance".ljust(30, b"\0")
    check(bytes(content), gives([COUNTS / 2], axis=AXIS), "a.spc")
    files = {"a/1.spc": bytes(content), "b/2.csv": "nm,y\n" + lines(axis=AXIS, values=COUNTS)}
    check(files, stops("1.spc", "2.csv"), "mixed")


def peaks_at_three_ppm(data):
    """The three folders differ in their instrument's frequency, and in their reference."""
    return np.allclose(data.X.idxmax(axis=1).astype(float), 3, atol=0.03)


BY_LINE = np.array(re.findall(rb"\r([\d.]+) (\d+)", (FORMATS / "cr_only.jdx").read_bytes()), float)


@cases(
    Case(
        "nmr",
        FORMATS / "nmr",
        or_stops(gives(y="aaabbbccc", such_that=peaks_at_three_ppm), ("ppm", "hertz", "Hz")),
    ),
    Case("km", FORMATS / "km", stops("absorbance", "Kubelka")),
    Case(
        "cr_only.jdx",
        FORMATS / "cr_only.jdx",
        gives([BY_LINE[:, 1]], axis=np.linspace(400, 4000, 50)),
    ),
    Case(
        "masses.jdx",
        jcamp(
            "41, 12\n43, 100\n58, 27\n71, 5\n",
            "(XY..XY)",
            XUNITS="M/Z",
            YUNITS="RELATIVE ABUNDANCE",
            YFACTOR=1,
            FIRSTX=41,
            LASTX=71,
            NPOINTS=4,
            FIRSTY=12,
            **{"DATA TYPE": "MASS SPECTRUM"},
        ),
        stops("masses.jdx", "peak"),
    ),
)
def test_jcamp_files_that_need_care(case):
    case.check()


@needs_real_files
def test_real_files_equal_their_exports():
    files = [file for file in INSTRUMENTS.glob("spc/[!Dm]*") if file.suffix.lower() == ".spc"]
    for file in [*files, INSTRUMENTS / "opus/peach_juice.0"]:
        export = file.with_suffix(".dpt") if file.suffix == ".0" else Path(f"{file}.txt")
        if export.exists():
            axis, *rows = np.loadtxt(export, comments=("#", ";")).T
            np.testing.assert_allclose(check(file, gives(axis=axis)).X, rows, atol=1e-5)


@needs_real_files
def test_real_jcamp_files_agree_with_their_headers_and_each_other():
    files = [
        file
        for file in (INSTRUMENTS / "jcamp").iterdir()
        if not file.stem.startswith(("DX-DIR", "ISAS_MS"))
    ]
    found = {file.stem: read(file).X.to_numpy()[0] for file in files}
    for file in files:
        if stated := re.search(rb"##MAXY= *([-+.\dE]+)", file.read_bytes()):
            assert found[file.stem].max() == pytest.approx(float(stated[1]), rel=1e-3)
    for name in ("BRUKPAC", "BRUKSQZ", "TEST32"):
        np.testing.assert_array_equal(found[name], found["BRUKAFFN"])
    np.testing.assert_allclose(100 * 10 ** -found["BRUKER2"], found["BRUKER1"].clip(0), atol=0.1)


@needs_real_files
@pytest.mark.parametrize(
    ("name", "block"), [("calculator.0", "aria"), ("compact.0", "a_c"), ("derivative.0", "a_2")]
)
def test_the_absorbance_is_found_in_an_altered_opus_file(name, block):
    path = INSTRUMENTS / "altered/opus" / name
    check(path, gives([getattr(brukeropus.read_opus(path), block).y]))
