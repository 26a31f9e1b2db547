"""One image, which stays in its file until its pixels are needed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats
from ksda._utils.errors import InputError
from ksda.inputs.guards import parsing, require
from ksda.inputs.sheet import Picture

# Pillow picks a format by content and not by suffix, and runs outside programs for some. So only
# these are allowed.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
_ORIENTATION, _BITS_A_SAMPLE = 274, 258  # TIFF's and Exif's tags


@dataclass(frozen=True, eq=False)
class Photo:
    """NumPy takes it as height × width × colours: upright, on white, and at full resolution.

    An 8-bit image gives bytes. A deeper one gives float32, on a scale from 0 to 1.
    """

    path: Path
    name: str = ""  # for messages

    @property
    def shape(self) -> Picture:
        """This reads only the file's header."""
        with self._opened() as opened:
            # Pillow gives a TIFF's size as it is shown, and any other's as it is stored.
            is_sideways = opened.format != "TIFF" and opened.getexif().get(_ORIENTATION, 1) > 4
            height, width = opened.size if is_sideways else opened.size[::-1]
            return height, width, 1 if _is_grey(opened) else 3

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        image, brightest = self._upright(None)
        values = np.atleast_3d(np.array(image))
        return np.asarray(values / np.float32(brightest) if image.mode == "F" else values, dtype)

    def pixels(self, picture: Picture) -> Floats:
        """As one row from 0 to 1, at the given size and number of colours."""
        height, width, colours = picture
        image, brightest = self._upright(colours)
        values = np.asarray(image.resize((width, height)), dtype=np.float64)
        return np.broadcast_to(np.atleast_3d(values), picture).ravel() / brightest

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        pillow = require("PIL.Image", "formats")
        # Given a path, Pillow maps a plain TIFF into memory, and scrambles one that is sideways.
        with (
            parsing(self.path, "an image"),
            self.path.open("rb") as content,
            pillow.open(content, formats=_FORMATS) as opened,
        ):
            yield opened

    def _upright(self, colours: int | None) -> tuple[Any, int]:
        """Pillow's image, and the value that stands for white in it."""
        pillow, operations = require("PIL.Image", "formats"), require("PIL.ImageOps", "formats")
        with self._opened() as opened:
            _check_whole(opened, self.path)
            is_grey = _is_grey(opened) if colours is None else colours == 1
            upright = operations.exif_transpose(opened)
            if upright.has_transparency_data and upright.mode[0] not in "IF":
                white = pillow.new("RGBA", upright.size, "white")
                upright = pillow.alpha_composite(white, upright.convert("RGBA"))
            # Converting a deep image to bytes would clip it.
            brightest = {"I": 65535, "F": 1}.get(upright.mode[0], 255)
            return upright.convert(
                "F" if brightest != 255 else "L" if is_grey else "RGB"
            ), brightest


def usual_picture(shapes: Sequence[Picture], most_pixels: int = 64 * 64) -> Picture:
    """The median size, shrunk to at most so many pixels. It is grey only if every image is."""
    heights, widths, colours = zip(*shapes, strict=True)
    height, width = median(heights), median(widths)
    shrink = min(1.0, (most_pixels / (width * height)) ** 0.5)
    return max(1, round(height * shrink)), max(1, round(width * shrink)), max(colours)


def _is_grey(opened: Any) -> bool:
    return bool(require("PIL.Image", "formats").getmodebase(opened.mode) == "L")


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
