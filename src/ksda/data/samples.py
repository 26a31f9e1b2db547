"""Samples that are not yet rows of one length: spectra, recordings, sounds and images.

The first three are a `Trace`. An image is a `Photo`, which stays in its file until its pixels are
needed. Beside them are the wrappers for three kinds of matrix that must say more than their values.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ksda._utils.arrays import Floats, Mask, Shape
from ksda._utils.guards import InputError, parsing, require
from ksda.data.axes import check_unit, moved

# An array of objects. Each is a `Trace`, a `Photo`, or an array of any size. In one of
# several blocks, None stands for a sample that the block lacks.
Samples = NDArray[np.object_]

_PNM = (".pnm", ".pgm", ".ppm", ".pbm")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", *_PNM)
# Pillow picks a format by content and not by suffix, and runs outside programs for some. So only
# these are allowed.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
# TIFF's and Exif's tags.
_BITS, _COMPRESSION, _PHOTOMETRIC, _DESCRIPTION, _ORIENTATION = 258, 259, 262, 270, 274
_PAGE_KIND, _BANDS, _SAMPLE_FORMAT = 254, 277, 339
_WHITE_IS_ZERO, _THUMBNAIL, _SIGNED = 0, 1, 2


@dataclass(frozen=True, eq=False)
class Trace:
    """`values` is channels × readings, with NaN in any gap. NumPy takes a trace as that array.

    A spectrum has one channel, and an `axis` that rises or falls strictly. A recording's `axis`
    holds its rising times, if the file gave any. A sound has a `rate` instead, in hertz.
    """

    values: Floats
    kind: Literal["spectrum", "recording", "sound"] = "recording"
    axis: Floats | None = None
    unit: str = ""  # of the axis, such as "cm-1", "nm" or "s". Empty if the file does not say.
    rate: float | None = None
    channels: tuple[str, ...] = ()  # their names, if the file gave any
    name: str = ""  # its file or its ID, for messages
    quantity: str = ""  # such as "absorbance" or "transmittance", if a spectrum's file says
    fault: str = ""  # why its file could not be read, if it only stands in for a model's next one

    @property
    def shape(self) -> Shape:
        return self.values.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.values, dtype, copy=copy)


class Recorded(np.ndarray):
    """An array whose rows are known to be recordings. `ksda.read` gives one if they are all alike.

    It is an ordinary array to other libraries, but spares `fit` from finding out what a row is.
    """


@dataclass(frozen=True, eq=False)
class LazyRows:
    """Rows of numbers that Dask holds, with the names of their columns if they came as a frame."""

    array: Any
    names: Sequence[str] = ()


class NamedSparse(sparse.csr_array):
    """A sparse matrix whose columns have names, as the genes of an .h5ad file do.

    pandas would hold each column apart, so that with 20,000 of them every step took a second.
    """

    names: list[str]

    @classmethod
    def of(cls, matrix: Any, names: list[str]) -> Self:
        named = cls(matrix)
        named.names = names
        return named

    def __getitem__(self, rows: Any) -> Any:
        return self.of(self.array[rows], self.names)

    @property
    def array(self) -> Any:
        return sparse.csr_array(self)

    def as_frame(self) -> pd.DataFrame:
        frame: pd.DataFrame = pd.DataFrame.sparse.from_spmatrix(self.array)  # type: ignore[attr-defined]
        if frame.dtypes.iloc[0].fill_value != 0:  # pandas 3.0 takes what is not stored for a gap
            stored = (column.array for _, column in frame.items())
            own = (pd.arrays.SparseArray(c.sp_values, c.sp_index, fill_value=0) for c in stored)
            frame = pd.DataFrame(dict(enumerate(own)), copy=False)
        frame.columns = pd.Index(self.names, dtype=object)
        frame.attrs["keep"] = True  # no gene is to be taken for an ID
        return frame


def as_samples(X: Any) -> Samples | None:
    """X as samples, or None if it is a matrix, or a list that NumPy can stack into an array."""
    if isinstance(X, Recorded) and X.ndim > 1:
        return in_array(list(np.asarray(X)))
    is_of_objects = isinstance(X, np.ndarray | pd.Series) and X.dtype == object and X.ndim == 1
    if not (is_of_objects or isinstance(X, list | tuple)) or not len(X):
        return None
    items = list(X)
    are_from_files = any(isinstance(item, Trace | Photo) for item in items[:100])
    try:
        shapes = set() if are_from_files else {np.shape(item) for item in items if item is not None}
    except ValueError:
        raise ValueError("The channels of a recording in X must all have one length.") from None
    if () in shapes or not (shapes or are_from_files) or (len(shapes) == 1 and not is_of_objects):
        return None
    return in_array(items)


def in_array(items: Sequence[Any]) -> Samples:
    """Unlike a list, this can be indexed by an array of rows, as cross-validation does."""
    return np.fromiter(items, object, len(items))


def unpadded_length(gaps: Mask) -> Any:
    """For gaps of … × channels × readings: the readings before every channel's last run of gaps."""
    is_read = ~gaps.all(axis=-2)
    return (is_read * np.arange(1, gaps.shape[-1] + 1)).max(axis=-1, initial=0)


def name_of(sample: Any, place: int) -> str:
    """For messages."""
    return getattr(sample, "name", "") or f"Sample {place} of X, counting from 0,"


def are_samples(block: Any) -> bool:
    return isinstance(block, np.ndarray) and block.dtype == object


def kind_of(samples: Samples) -> str:
    """One of "spectrum", "recording", "sound" and "image"."""
    if isinstance(samples[0], Trace):
        return samples[0].kind
    is_image = isinstance(samples[0], Photo) or any(np.ndim(sample) > 2 for sample in samples)
    return "image" if is_image else "recording"


def on_axis(spectra: Iterable[Trace], axis: Floats, unit: str) -> Floats:
    """Spectra × the readings of the axis. A spectrum that does not cover it is refused."""
    rows = []
    for each in spectra:
        assert each.axis is not None
        check_unit(each.name, each.unit, unit, "the model's axis is")
        rows.append(moved(each.name, each.values, each.axis, axis))
    return np.vstack(rows)


def as_one_array(samples: Samples) -> Any:
    """The samples stacked, if an array can say all that they do, and else as they are."""
    are_from_files = all(isinstance(sample, Trace | Photo) for sample in samples)
    if not are_from_files or len({sample.shape for sample in samples}) > 1:
        return samples
    if isinstance(samples[0], Photo):
        picture = usual_picture([samples[0].shape])
        if picture != samples[0].shape:  # they would be shrunk
            return samples
        pixels = np.array([photo.pixels(picture) for photo in samples]).reshape(-1, *picture)
        # Files of real or signed numbers may need a scale that an array of images cannot have.
        return pixels if 0 <= pixels.min() <= pixels.max() <= 1 else samples
    if any(each.rate or each.channels or each.axis is not None for each in samples):
        return samples
    stack = np.array([each.values for each in samples])
    return (stack[:, 0] if stack.shape[1] == 1 else stack).view(Recorded)


# --- An image's file ---
# Pillow reads it. Some scientific images it would read in part, or wrongly, without a word. Those
# are refused by their headers, whenever the file is opened.


@dataclass(frozen=True, eq=False)
class Photo:
    """NumPy takes it as height × width × colours: upright, on white, and at full resolution.

    An 8-bit image gives bytes. A deeper one gives float32: whole numbers as shares of 65,535, and
    real numbers as they are.
    """

    path: Path
    name: str = ""  # for messages

    @property
    def shape(self) -> Shape:
        """Its height, width and colours. This reads only the file's header."""
        with self._opened() as opened:
            # Pillow gives a TIFF's size as it is shown, and any other's as it is stored.
            is_sideways = opened.format != "TIFF" and opened.getexif().get(_ORIENTATION, 1) > 4
            height, width = opened.size if is_sideways else opened.size[::-1]
            return height, width, 1 if _is_grey(opened) else 3

    def extremes(self) -> tuple[float, float]:
        """Its lowest and highest value. An 8-bit image counts as 0 to 1, and is not decoded."""
        with self._opened() as opened:
            if not _is_deep(opened):
                return 0.0, 1.0
        values = np.asarray(self)
        return float(np.nanmin(values)), float(np.nanmax(values))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        image, brightest = self._upright(None)
        values = np.atleast_3d(np.array(image))
        return np.asarray(values / np.float32(brightest) if image.mode == "F" else values, dtype)

    def pixels(self, picture: Shape) -> Floats:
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
            _check_whole(opened, self.path)
            yield opened

    def _upright(self, colours: int | None) -> tuple[Any, int]:
        """Pillow's image, and the value that stands for white in it."""
        pillow, operations = require("PIL.Image", "formats"), require("PIL.ImageOps", "formats")
        with self._opened() as opened:
            is_grey = _is_grey(opened) if colours is None else colours == 1
            upright = operations.exif_transpose(opened)
            if _is_deep(opened):
                brightest = 1 if upright.mode == "F" else 65535
                return pillow.fromarray(_deep_values(upright, _tags(opened), brightest)), brightest
            if upright.has_transparency_data:
                white = pillow.new("RGBA", upright.size, "white")
                upright = pillow.alpha_composite(white, upright.convert("RGBA"))
            return upright.convert("L" if is_grey else "RGB"), 255


def usual_picture(shapes: Sequence[Shape], most_pixels: int = 64 * 64) -> Shape:
    """The median size, shrunk to at most so many pixels. It is grey only if every image is."""
    heights, widths, colours = zip(*shapes, strict=True)
    height, width = median(heights), median(widths)
    shrink = min(1.0, (most_pixels / (width * height)) ** 0.5)
    return max(1, round(height * shrink)), max(1, round(width * shrink)), max(colours)


def _is_grey(opened: Any) -> bool:
    return bool(require("PIL.Image", "formats").getmodebase(opened.mode) == "L")


def _is_deep(opened: Any) -> bool:
    """Whether it is grey with over 8 bits, in whole or in real numbers."""
    return opened.mode[0] in "IF"


def _tags(opened: Any) -> Any:
    return opened.tag_v2 if opened.format == "TIFF" else {}


def _count_pages(opened: Any) -> int:
    """Without the previews that follow the picture in a camera's JPEG and in some TIFF files."""
    if opened.format != "TIFF":
        return 1 if opened.format == "MPO" else getattr(opened, "n_frames", 1)
    # ImageJ may list only the first page of a stack.
    if stack := re.search(r"(?s)^ImageJ=.*\bimages=(\d+)", str(opened.tag_v2.get(_DESCRIPTION))):
        return int(stack[1])
    pages = require("PIL.ImageSequence", "formats").Iterator(opened)
    kinds = [page.tag_v2.get(_PAGE_KIND, 0) for page in pages]
    opened.seek(0)
    return 1 + sum(bool(kinds[0] & _THUMBNAIL or not kind & _THUMBNAIL) for kind in kinds[1:])


def _check_whole(opened: Any, file: Path) -> None:
    if (n_pages := _count_pages(opened)) > 1:
        raise InputError(f"{file} has {n_pages} pages. Save each as an image of its own.")
    tags, decoders = _tags(opened), [tile[3] for tile in opened.tile]
    n_bands, bits = tags.get(_BANDS, 1), np.max(tags.get(_BITS, 8))
    # A PNG's depth shows only in the name of its decoder, and a PPM's in the decoder's top value.
    top = decoders[0][-1] if opened.format == "PPM" and isinstance(decoders[0], tuple) else 255
    has_more_bits = bits > 8 or ";16B" in str(decoders) or top > 255
    is_swapped = bool(tags) and tags.prefix == b"MM" and tags.get(_COMPRESSION, 1) != 1
    faults = {
        f"{n_bands} bands": n_bands > len(opened.getbands()),
        "16-bit colour": has_more_bits and not _is_deep(opened),
        "signed bytes": bits == 8 and tags.get(_SAMPLE_FORMAT) == (_SIGNED,),
        "compressed big-endian numbers": is_swapped and opened.mode in ("I", "F"),
    }
    if fault := next(filter(faults.get, faults), None):
        raise InputError(
            f"{file} has {fault}, which would be misread. Save it uncompressed in 8-bit colour or "
            "in deeper grey, or all the images as one array in a .npy file."
        )


def _deep_values(image: Any, tags: Any, brightest: int) -> Any:
    """Pillow inverts only an 8-bit TIFF whose zero is white, and takes 32 bits to have a sign."""
    if image.mode == "I" and tags.get(_BITS) == (32,) and tags.get(_SAMPLE_FORMAT) != (_SIGNED,):
        values = np.asarray(image).view(np.uint32).astype(np.float32)
    else:
        values = np.asarray(image.convert("F"))
    return brightest - values if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO else values
