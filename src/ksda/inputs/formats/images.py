"""A folder of images with a subfolder for each class, as rows of pixels."""

from collections.abc import Collection, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats, row_blocks
from ksda._utils.errors import InputError
from ksda.inputs.guards import check_size, parsing, require
from ksda.inputs.sheet import BLOCK_CELLS, Hints, Picture, Sheet, numbered

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pgm", ".ppm")
# Pillow picks a format by content and not by suffix, and runs outside programs for some. So only
# these are allowed.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
_MOST_PIXELS = 64 * 64
_ORIENTATION, _BITS_A_SAMPLE = 274, 258  # TIFF's and Exif's tags


def open_images(path: Path, hints: Hints) -> Sheet:
    root = path if path.is_dir() else path.parent
    found = [path] if path.is_file() else sorted(_visible_files(path))
    files = [file for file in found if file.suffix.lower() in SUFFIXES]
    if not files:
        raise InputError(f"{path} is a folder with no images ({', '.join(SUFFIXES)}) in it.")
    picture = hints.picture or _usual_picture(files)
    width = int(np.prod(picture))
    tone = "grey" if picture[2] == 1 else "colour"
    notes = [f"images at {picture[1]}x{picture[0]} pixels, in {tone}"]
    if len(files) < len(found):
        notes.append(f"skipped {len(found) - len(files)} file(s) of other kinds")

    def blocks(as_typed: Collection[int], whole: bool) -> Iterator[pd.DataFrame]:
        if whole:
            check_size(path, 8 * width * len(files))
        for rows in row_blocks(len(files), len(files) if whole else BLOCK_CELLS // width):
            pixels = np.array([_pixels(file, picture) for file in files[rows]])
            frame = pd.DataFrame(pixels, pd.RangeIndex(rows.start + 1, rows.stop + 1), copy=False)
            names = [file.relative_to(root) for file in files[rows]]
            frame[width] = [name.as_posix() for name in names]
            frame[width + 1] = [name.parts[0] if len(name.parts) > 1 else "" for name in names]
            frame[width + 2] = [name.parent.as_posix() for name in names]
            yield frame

    names = [*numbered(width), "file", "class", "folder"]
    return Sheet(
        path,
        names,
        False,
        blocks,
        3,
        "class",
        picture=picture,
        may_hold_ids=False,
        notes=notes,
        declared={width: "ID"},
    )


def files_in(folder: Path) -> list[Path]:
    return [file for file in _visible_files(folder) if file.suffix.lower() in SUFFIXES]


def _visible_files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    for entry in folder.iterdir():
        if entry.name.startswith((".", "__MACOSX")):
            continue
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in above:  # links are followed, but not in a circle
            yield from _visible_files(entry, (*above, folder.resolve()))


def _usual_picture(files: list[Path]) -> Picture:
    image = require("PIL.Image", "formats")
    sizes, is_grey = [], True
    for file in files:
        with parsing(file, "an image"), image.open(file, formats=_FORMATS) as opened:
            # Pillow gives a TIFF's size as it is shown, and any other's as it is stored.
            is_sideways = opened.format != "TIFF" and opened.getexif().get(_ORIENTATION, 1) > 4
            sizes.append(opened.size[::-1] if is_sideways else opened.size)
            is_grey &= image.getmodebase(opened.mode) == "L"
    width, height = (median(lengths) for lengths in zip(*sizes, strict=True))
    shrink = min(1.0, (_MOST_PIXELS / (width * height)) ** 0.5)
    return max(1, round(height * shrink)), max(1, round(width * shrink)), 1 if is_grey else 3


def _check_whole(opened: Any, file: Path) -> None:
    """Pillow would give only the first page, and only the upper 8 bits of a colour."""
    if opened.format != "MPO" and getattr(opened, "n_frames", 1) > 1:  # a camera's JPEG and preview
        raise InputError(f"{file} has {opened.n_frames} pages. Save each as an image of its own.")
    bits = getattr(opened, "tag_v2", {}).get(_BITS_A_SAMPLE, 8)
    is_deep = np.max(bits) > 8 or any(";16B" in str(tile[3]) for tile in opened.tile)
    if is_deep and opened.mode[0] not in "IF":
        raise InputError(
            f"{file} has 16-bit colour, of which only 8 bits could be read. Save it in 8-bit "
            "colour or 16-bit grey, or all the images as one array in a .npy file."
        )


def _pixels(file: Path, picture: Picture) -> Floats:
    image, operations = require("PIL.Image", "formats"), require("PIL.ImageOps", "formats")
    height, width, channels = picture
    # Given a path, Pillow maps a plain TIFF into memory, and scrambles one that lies on its side.
    with (
        parsing(file, "an image"),
        file.open("rb") as content,
        image.open(content, formats=_FORMATS) as opened,
    ):
        _check_whole(opened, file)
        upright = operations.exif_transpose(opened)
        if upright.has_transparency_data and upright.mode[0] not in "IF":
            white = image.new("RGBA", upright.size, "white")
            upright = image.alpha_composite(white, upright.convert("RGBA"))
        # Converting a deep image to bytes would clip it.
        brightest = {"I": 65535, "F": 1}.get(upright.mode[0], 255)
        mode = "F" if brightest != 255 else "L" if channels == 1 else "RGB"
        values = np.asarray(upright.convert(mode).resize((width, height)), dtype=np.float64)
    return np.broadcast_to(np.atleast_3d(values), picture).ravel() / brightest
