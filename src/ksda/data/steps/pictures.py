"""Images of any size as rows: their pixels at one small size, and a network's features of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ksda._utils import validation
from ksda._utils.arrays import Floats, is_dask, new_matrix
from ksda._utils.guards import InputError, require
from ksda.core.representations.base import Block
from ksda.data.photo import Photo, Picture, usual_picture
from ksda.data.samples import Samples, Trace, are_samples, kind_of, name_of
from ksda.data.steps import Context, Sampling, Training, Wishes
from ksda.data.steps.network import Network

# Beside a network, the pixels serve only to notice an odd image, so a few will do.
_PIXELS_BESIDE_A_NETWORK = 16 * 16
NO_PIXELS = (
    "A model with an embedding cannot say which pixels matter, since each of the network's "
    "features comes from the whole picture."
)


@dataclass(frozen=True, eq=False)
class Pictures(Sampling):
    """The columns hold the pixels at the size `picture`. Any network's features are added.

    A network takes values from 0 to 1, but a file of real or signed numbers has no such scale. So
    `levels` holds the values that stand for black and white in all such files. Where it is empty,
    each file is scaled as an array is.
    """

    picture: tuple[int, ...]
    network: Network | None = None
    flat_shape: tuple[int, ...] = ()  # of the training images, if they came as the rows of a matrix
    levels: tuple[float, ...] = ()

    @classmethod
    def fit(cls, rows: Any, training: Training) -> tuple[Self, Floats] | None:
        step = cls._suited_to(rows, training.readings[0], training.wishes)
        return None if step is None else (step, step(rows, training))

    @classmethod
    def _suited_to(cls, rows: Any, readings: Block, wishes: Wishes) -> Self | None:
        """For images of their own sizes, and for any images that the user wants embedded."""
        are_images = are_samples(rows) and kind_of(rows) == "image"
        if wishes.embedding is None:
            return cls.of(rows) if are_images else None
        if is_dask(rows):
            raise ValueError("embedding needs the images in this process, and not on Dask.")
        shape = readings.shape
        if are_samples(rows) and not isinstance(rows[0], Trace) and min(map(np.ndim, rows)) > 1:
            return cls.of(rows, Network.open(wishes.embedding))
        if are_samples(rows) or len(shape) < 2 or readings.size != rows.shape[1]:
            raise ValueError(
                "embedding needs images: a folder of them, a list of arrays of (height, width, "
                "colours), or an array with one in each row. If X is flat, give sample_shape."
            )
        images = list(validation.as_numbers(rows).reshape(-1, *shape))
        return replace(cls.of(images, Network.open(wishes.embedding)), flat_shape=shape)

    @classmethod
    def of(cls, images: Sequence[Any] | Samples, network: Network | None = None) -> Self:
        shapes = [_checked_shape(image, place) for place, image in enumerate(images)]
        if network is None:
            return cls(usual_picture(shapes))
        picture = usual_picture(shapes, _PIXELS_BESIDE_A_NETWORK)
        return cls(picture, network, levels=_levels_of(images))

    @property
    def block(self) -> Block:
        return Block("auto", 0, self.picture)

    def views(self, start: int) -> list[Block]:
        if self.network is None:
            return [self.block]
        sizes = {"whole picture": self.network.n_whole, "all layers": self.network.n_features}
        return [Block("table", start, (size,), name=name) for name, size in sizes.items()]

    @property
    def n_added(self) -> int:
        return self.network.n_features if self.network else 0

    def __call__(self, rows: Any, context: Context) -> Floats:
        samples = rows if are_samples(rows) else self.split(validation.as_numbers(rows))
        return self.rows_of(samples, context)

    def rows_of(self, samples: Sequence[Any] | Samples, context: Context) -> Floats:
        size, picture = math.prod(self.picture), (self.picture[0], self.picture[1], self.picture[2])
        rows = new_matrix(len(samples), size + self.n_added)

        def square(place: int, side: int) -> Floats:
            # The small pixels are taken here, so that a large file is decoded only once.
            image = self._from_0_to_1(samples[place], place)
            rows[place, :size] = resized_picture(image, picture).ravel()
            return resized_picture(image, (side, side, 3))

        if self.network is not None:
            rows[:, size:] = self.network(
                [partial(square, n) for n in range(len(rows))], context.verbose
            )
            return rows
        for place, image in enumerate(samples):
            is_file = isinstance(image, Photo)  # then exactly as the folder's reader does it
            small = (
                image.pixels(picture)
                if is_file
                else resized_picture(_in_range(image, place), picture)
            )
            rows[place] = small.ravel()
        return rows

    def _from_0_to_1(self, given: Any, place: int) -> np.ndarray:
        # An array brings its own scale, unless the training files had an unusual one.
        if not self.levels or (self.levels == (0, 1) and not isinstance(given, Photo)):
            return _in_range(given, place)
        _checked_shape(given, place)
        image, (black, white) = np.atleast_3d(np.asarray(given)), self.levels
        if image.dtype == np.uint8:
            return image
        shares = (image.astype(np.float32) - np.float32(black)) / np.float32(white - black)
        if not -1 <= shares.min() <= shares.max() <= 2:
            raise InputError(
                f"{name_of(given, place)} holds values from {image.min():g} to {image.max():g}, "
                f"but the model's images run from {black:g} to {white:g}, with no gaps. Save it on "
                "their scale."
            )
        return np.asarray(shares.clip(0, 1))

    def split(self, X: Floats) -> Sequence[Any]:
        if X.ndim > 2:
            return list(X)
        shape = self.flat_shape or self.picture
        if X.shape[1] != math.prod(shape):
            raise ValueError(
                f"X has {X.shape[1]:,} columns, but the model needs images of {shape}."
            )
        return list(X.reshape(-1, *shape))

    def credited(self, values: Floats, combine: np.ufunc, rows: Floats | None = None) -> Floats:
        if self.network is not None and combine is np.add:
            raise ValueError(NO_PIXELS)
        return values[: self.block.size]


def resized_picture(image: np.ndarray, picture: Picture) -> Floats:
    """From 0 to 1. The image is height × width × colours, as bytes or from 0 to 1."""
    pillow, (height, width, colours) = require("PIL.Image", "formats"), picture
    planes = (pillow.fromarray(plane).resize((width, height)) for plane in np.moveaxis(image, 2, 0))
    small = np.dstack(list(map(np.asarray, planes))) / (255.0 if image.dtype == np.uint8 else 1.0)
    if small.shape[2] in (2, 4):  # what is transparent shows white
        small = 1 - small[..., -1:] * (1 - small[..., :-1])
    if colours == 1 and small.shape[2] == 3:
        small = small @ [[0.299], [0.587], [0.114]]  # Pillow's weights for grey
    return np.broadcast_to(small, picture)


def _levels_of(images: Sequence[Any] | Samples) -> tuple[float, float]:
    """0 and 1 if the files keep within those, and otherwise the range that they all span."""
    extremes = [image.extremes() for image in images if isinstance(image, Photo)]
    lowest, highest = float(np.min(extremes, initial=0)), float(np.max(extremes, initial=0))
    return (0.0, 1.0) if lowest == 0 and highest <= 1 else (lowest, highest)


def _checked_shape(image: Any, place: int) -> Picture:
    shape = np.shape(image)
    if len(shape) not in (2, 3) or not all(shape) or shape[2:] > (4,):
        raise ValueError(
            f"{name_of(image, place)} has the shape {shape}, but an image is (height, width, "
            "colours), with up to four colours."
        )
    return shape[0], shape[1], 3 if shape[2:] > (2,) else 1


def _in_range(given: Any, place: int) -> np.ndarray:
    """As bytes, or from 0 to 1. Other numbers are taken to run to 255 if any is over 1."""
    _checked_shape(given, place)
    image = np.atleast_3d(np.asarray(given))
    if image.dtype == np.uint8:
        return image
    low, high = float(image.min()), float(image.max())
    brightest = 65535 if image.dtype == np.uint16 else 1 if high <= 1 else 255
    if not 0 <= low <= high <= brightest:
        raise ValueError(
            f"{name_of(given, place)} holds values from {low:g} to {high:g}. An image must run "
            "from 0 to 1, or from 0 to 255, and have no gaps."
        )
    return image.astype(np.float32) / np.float32(brightest)
