"""Images in files."""

from contextlib import nullcontext, suppress

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import ksda
from tests.corpus import CASES, WAY_ON, Case, cases, check, gives, or_stops, read, stops
from tests.samples import strokes

FORMATS, LAYOUTS = CASES / "formats", CASES / "layouts"


def image(pixels, **options):
    return lambda path: Image.fromarray(pixels).save(path, **options)


def levels(sample):
    """From 0 to 1, whether a sample holds bytes or shares."""
    pixels = np.squeeze(np.asarray(sample))
    return pixels / 255 if pixels.dtype == np.uint8 else pixels


def shows(*pictures, **more):
    def has_the_pixels(data):
        for sample, picture in zip(data.X, pictures, strict=True):
            np.testing.assert_allclose(levels(sample), picture, atol=1e-6)
        return True

    return gives(such_that=has_the_pixels, **more)


def shows_files(files, labels):
    """In any order."""

    def has_the_files(data):
        found = sorted(
            (label, (255 * levels(sample)).round().tolist())
            for sample, label in zip(data.X, data.y, strict=True)
        )
        return found == sorted(
            (label, np.asarray(Image.open(file)).tolist())
            for file, label in zip(files, labels, strict=True)
        )

    return gives(such_that=has_the_files)


def test_images_of_mixed_sizes_and_depths():
    files = {
        "a/1.png": image(np.full((8, 4), 255, np.uint8)),
        "a/2.tif": image(np.full((8, 4), 13107, np.uint16)),
        "b/x/3.jpg": image(np.zeros((20, 10), np.uint8)),
        "b/x/4.png": image(np.zeros((8, 4, 2), np.uint8)),  # transparent, and so white
    }
    expected = shows(1, 0.2, 0, 1, y="aabb", ids=files, groups=["a", "a", "b/x", "b/x"])
    check(files | {"a/Thumbs.db": ""}, expected, "images", groups="folder")
    check({"b/5.png": "not a picture"}, stops("5.png"), "images")


@pytest.mark.parametrize("suffix", [".tif", ".png"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_rotated_images_are_set_upright(suffix, orientation, turns):
    pixels, exif = np.arange(24, dtype=np.uint8).reshape(4, 6), Image.Exif()
    exif[274] = orientation
    check(image(np.rot90(pixels, turns), exif=exif), shows(pixels / 255), f"a{suffix}")


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_a_grey_tiff_is_read_rightly_or_refused(dtype, photometric):
    top = {"u1": 255, "u2": 65535, "f4": 1}[dtype]
    values = (np.arange(12).reshape(3, 4) * top / 11).astype(dtype)
    expected = shows(values / top if photometric == "minisblack" else 1 - values / top)
    for order, compression in [("<", None), ("<", "zlib"), (">", None), (">", "zlib")]:
        tifffile.imwrite(
            "a.tif", values, byteorder=order, compression=compression, photometric=photometric
        )
        with suppress(ValueError) if order == ">" else nullcontext():
            expected(read("a.tif"), "")


PAGE = Image.new("RGB", (4, 4))


@cases(
    Case(
        "stack.tif",
        lambda path: PAGE.save(path, save_all=True, append_images=[PAGE]),
        stops("stack.tif", 2, WAY_ON),
    ),
    Case("ij.tif", FORMATS / "ij.tif", stops("ij.tif", 5, WAY_ON)),
    Case("nir.tif", FORMATS / "nir.tif", stops("nir.tif", 4, WAY_ON)),
    Case("c16.ppm", FORMATS / "c16.ppm", stops("c16.ppm", 16, WAY_ON)),
    Case(
        "deep.tif",
        lambda path: tifffile.imwrite(path, np.full((4, 4, 3), 300, "u2"), photometric="rgb"),
        or_stops(shows(300 / 65535), "deep.tif"),
    ),
    Case("bef.tif", FORMATS / "bef.tif", or_stops(shows(0.25), "bef.tif")),
    *(Case(name, FORMATS / name, shows(1)) for name in ("w8.tif", "w16.tif")),
)
def test_an_image_is_read_whole_or_refused(case):
    case.check()


SEEDS = sorted((LAYOUTS / "split_folders/seeds").glob("*/*/*"))
LEAVES = sorted((LAYOUTS / "masks/leaves").glob("*/*).png"))
ONE_HOT = pd.read_csv(
    LAYOUTS / "one_hot_sheet/train/_classes.csv", index_col=0, skipinitialspace=True
)
PNMS = sorted(FORMATS.glob("pnm/*/*"))


def in_their_classes(files):
    return shows_files(files, [file.parent.name for file in files])


SPLIT = {
    f"{part}/{label}/{n}.png": image(np.full((4, 4), n, np.uint8))
    for part in ("Training", "val")
    for label in "xy"
    for n in range(2)
}


@cases(
    Case("split_folders", LAYOUTS / "split_folders/seeds", in_their_classes(SEEDS)),
    Case(
        "training and validation",
        SPLIT,
        gives(such_that=lambda data: sorted(data.y) == [*"xxxxyyyy"]),
    ),
    Case("masks", LAYOUTS / "masks/leaves", or_stops(in_their_classes(LEAVES), "mask")),
    Case(
        "one_hot_sheet",
        LAYOUTS / "one_hot_sheet/train",
        shows_files(
            [LAYOUTS / "one_hot_sheet/train" / name for name in ONE_HOT.index],
            ONE_HOT.idxmax(axis=1),
        ),
        metadata=LAYOUTS / "one_hot_sheet/train/_classes.csv",
    ),
    Case("pnm", FORMATS / "pnm", in_their_classes(PNMS)),
    Case(
        "thumbnail.tif",
        FORMATS / "thumbnail.tif",
        shows(tifffile.imread(FORMATS / "thumbnail.tif", key=0) / 255),
    ),
)
def test_collections_as_they_are_published(case):
    case.check()


def test_a_folder_of_images_keeps_their_shape():
    rows, labels = strokes(12)
    pictures = (128 + 20 * rows).clip(0, 255).astype(np.uint8).reshape(-1, 14, 18)
    files = {f"{'ab'[labels[n]]}/slide{n // 4}/{n:02}.png": image(pictures[n]) for n in range(12)}
    expected = shows(*pictures[::2] / 255, *pictures[1::2] / 255, ids=sorted(files))
    data = check(files, expected, "slides", groups="folder")
    model = ksda.KSDA(effort="quick").fit(data.X, data.y, data.groups)
    assert model.structure_ == "image"
    unlabelled = read("slides/a/slide0")
    assert unlabelled.y is None
    np.testing.assert_allclose(model.transform(unlabelled.X), model.transform(data.X[:2]))
