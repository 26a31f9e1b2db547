"""Folders with a file for each sample: what is a sample, its class, and what is skipped."""

import gzip
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.corpus import (
    WAY_ON,
    Case,
    assert_values,
    cases,
    check,
    gives,
    or_stops,
    read,
    stops,
    write,
)
from tests.instrument_files import MOTION, SPECTRUM, lines, motion, opus, spc


def picture(path):
    Image.new("L", (4, 4)).save(path)


TWO = {"ill/1.csv": lines(), "well/2.csv": lines()}
NESTED = {"ill/p1/1.dpt": lines(), "well/2.dpt.gz": gzip.compress(lines().encode())}
STRAYS = {
    "README.txt": "1 a\n2 b\n3 c\n",
    "sheet.csv": "id,age\nA,1\nB,2\nC,3\n",
    "ill/x.log": "",
    "plot.png": picture,
}
FLAT = {
    "A.csv": lines(),
    "B.csv": lines(),
    "design.csv": "id,age,status\nA,31,ill\nB,25,well\nC,60,ill\n",
    "notes.txt": "Hello",
}
OWN = {"a/1.spc": spc(), "a/2.0": opus(), "b/3.0": opus(), "b/3.1": opus()}
HAS_TWO = gives([SPECTRUM] * 2, ["ill", "well"])


@cases(
    Case(
        "classes and groups",
        NESTED | STRAYS,
        gives(
            [SPECTRUM] * 2,
            ["ill", "well"],
            ids=NESTED,
            groups=["ill/p1", "well"],
            says=["README.txt", 4],
        ),
        groups="folder",
    ),
    Case("hidden files", TWO | {"ill/.DS_Store": b"\0", "ill/._1.csv": b"\0"}, HAS_TWO),
    Case(
        "a flat folder",
        FLAT,
        gives([SPECTRUM] * 2, ids=["A.csv", "B.csv"], says=["design.csv", "notes.txt"]),
    ),
    Case("its own sheet", FLAT, HAS_TWO, metadata=Path("samples/design.csv"), target="status"),
    Case(
        "a file and its export",
        OWN | dict.fromkeys(["a/1.spc.txt", "a/1.csv", "a/2.0.dpt", "a/2.dpt"], lines()),
        gives(ids=OWN, says=[4]),
    ),
    Case(
        "images beside annotations",
        {f"{c}/{n}.csv": lines() for c in "ab" for n in range(20)}
        | {"a/1.png": picture, "b/1.png": picture},
        gives(ids=["a/1.png", "b/1.png"], says=[40]),
    ),
    Case(
        "parts beside text",
        {"A.csv": lines(), "part.parquet": motion().to_parquet},
        gives(motion()),
        target=False,
    ),
    Case(
        "masks",
        dict.fromkeys(["a/x.png", "a/x_mask.png", "a/x_mask_2.png", "a/mask_x.png"], picture)
        | dict.fromkeys(["b/images/y.png", "b/masks/y.png", "b/mask.png"], picture),
        gives(ids=["a/x.png", "b/images/y.png", "b/mask.png"], says=[4]),
    ),
    Case(
        "masks in a tree of their own, and Cellpose's",
        dict.fromkeys(["images/a/x.png", "images/b/y.png"], picture)
        | dict.fromkeys(["masks/a/x.png", "images/b/y_cp_masks.png"], picture),
        gives(y=["a", "b"], says=[2]),
    ),
    Case(
        "numbered folds",
        dict.fromkeys(["fold1/a/x.png", "fold1/b/y.png", "fold2/a/z.png"], picture),
        gives(y=["a", "b", "a"]),
    ),
    Case(
        "a series of spectra with their times",
        dict.fromkeys(
            ["a/x.txt", "b/y.txt"],
            "#Time\t#Wave\t#Intensity\n"
            + "".join(f"{t}\t{400 + n}\t{n * 7 % 11 + t}\n" for t in range(3) for n in range(30)),
        ),
        gives(y=[*"aaabbb"], shape=(6, 30)),
    ),
    Case(
        "a header in a later file",
        {"a/1.csv": lines(), "a/2.csv": "#nm,y\n" + lines(), "b/3.csv": "cm-1,y\n" + lines()},
        stops("2.csv", "3.csv"),
    ),
    Case(
        "a shorter footer in a later file",
        {"ill/1.csv": lines() + "End\nof\ndata\n", "well/2.csv": lines()},
        HAS_TWO,
    ),
    Case("empty lines in the first file", TWO | {"ill/1.csv": "\n\n" + lines()}, HAS_TWO),
    Case("an unread format", {"a/1.SPA": b"\0"}, stops("OMNIC", WAY_ON)),
    Case(
        "spectra and recordings",
        {"a/1.csv": "wavenumber,y\n" + lines(), "b/2.csv": motion(time=np.arange(30) / 10)},
        stops("1.csv", "2.csv"),
    ),
)
def test_folders(case):
    case.check()


def test_notes_in_a_class_folder():
    check(
        TWO | {"ill/notes.txt": "Measured by Ann\non a wet day\n"},
        or_stops(HAS_TWO, "notes.txt"),
        "samples",
    )


@pytest.mark.skipif(sys.platform != "linux", reason="needs links")
@pytest.mark.parametrize("link", ["ill/again", "ill/up"])
def test_a_link_to_its_own_folder_is_not_followed(link):
    folder = write("samples", TWO)
    (folder / link).symlink_to("." if link.endswith("again") else "..")
    check(folder, or_stops(HAS_TWO, link))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf_8_stay_apart():
    names = [
        os.fsdecode(b"%s/pr%cve.csv" % (label, letter))
        for label in (b"a", b"b")
        for letter in b"\xe4\xf6\xf8"
    ]
    expected = gives(
        y="aaabbb", such_that=lambda data: len({name.encode() for name in data.ids}) == 6
    )
    check(dict.fromkeys(names, lines()), or_stops(expected), "samples")


CLASS_FILES = ["run/1", "run/2", "walk/1", "walk/2"]


@pytest.mark.parametrize(
    "frame",
    [
        motion(),
        motion(time=np.arange(30) / 10).assign(subject="S1", label="run"),
        motion().set_axis(pd.date_range("2024-03-01", periods=30, freq="s", name="time")),
        pd.DataFrame({"wavelength (nm)": 400.0 + 2 * np.arange(50), "absorbance": SPECTRUM}),
    ],
)
def test_a_parquet_file_for_each_sample_is_read_as_its_csv_is(frame):
    expected = gives([MOTION if "x" in frame else SPECTRUM] * 4, ["run", "run", "walk", "walk"])
    check({f"{name}.csv": frame.to_csv for name in CLASS_FILES}, expected, "text")
    check({f"{name}.parquet": frame.to_parquet for name in CLASS_FILES}, expected, "parquet")


@pytest.mark.parametrize(
    ("names", "frame"),
    [
        (["a=1/x", "a=1/y", "a=2/x", "a=2/y"], motion()),
        (["2023/part-0", "2023/part-1", "2024/part-0", "2024/part-1"], motion()),
        (CLASS_FILES, motion(time=np.arange(30)).assign(fraud=[0, 1] * 15)),
        (["0/a", "0/b", "1/a", "1/b"], motion().assign(ill=0)),
        (CLASS_FILES, motion(species=["a", "b"] * 15)),
    ],
)
def test_parquet_parts_in_folders_stay_one_table(names, frame):
    data = read(
        write("parts", {f"{name}.parquet": frame.to_parquet for name in names}), target=False
    )
    assert_values(data.X[[*"xyz"]], np.tile(MOTION.T, (4, 1)))


def test_a_link_to_a_class_folder_is_no_further_class(tmp_path):
    for label in "ab":
        (tmp_path / "set" / label).mkdir(parents=True)
        picture(tmp_path / "set" / label / "x.png")
    (tmp_path / "set/latest").symlink_to("a")
    check(tmp_path / "set", gives(y=["a", "b"]))
