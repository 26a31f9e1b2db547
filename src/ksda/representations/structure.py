"""Telling a table from a curve from an image, by how alike columns are at each distance apart."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from ksda._utils.arrays import Floats

_VALUES_LOOKED_AT = 2**19
_SHORTEST_CURVE = 16
_SHORTEST_SIDE = 6
LEAST_READINGS = 8
# Neighbours must differ by less than this share of what distant columns do.
_SMOOTH = 0.7
# A pixel and the one below it must differ by less than this share of the most in between.
_ABOVE = 0.6


@dataclass(frozen=True)
class Structure:
    """`shapes` holds each structure worth trying, with a row's shape under it. The last is ours."""

    shapes: dict[str, tuple[int, ...]]

    @property
    def name(self) -> str:
        return list(self.shapes)[-1]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.shapes[self.name]


def find_structure(X: Floats, name: str | None, shape: tuple[int, ...] | None) -> Structure:
    """What the user did not say is found from X. Every guess keeps the simpler ones in play."""
    flat = (X.shape[1],)
    shapes: dict[str, tuple[int, ...]] = {"table": flat}
    if name == "table" or not X.shape[1]:
        return Structure(shapes)
    if name == "curve" or (name == "image" and shape):
        return Structure(shapes | {name: shape or flat})
    if shape is not None:  # two numbers could be channels and readings, or height and width
        shapes |= {"curve": shape} if suits(shape, "curve") else {}
        is_image = len(shape) == 3 or (len(shape) == 2 and _could_be_image(*shape))
        return Structure(shapes | {"image": shape} if is_image else shapes)

    rows = _standardised(X[:: max(len(X) // max(_VALUES_LOOKED_AT // X.shape[1], 16), 1)])
    picture = _picture(rows)
    if name == "image" and picture is None:
        raise ValueError(
            f"structure='image', but no width shows in the {X.shape[1]} columns of X. "
            "Give sample_shape=(height, width)."
        )
    if name is None and (picture or _is_curve(rows)):
        shapes["curve"] = flat
    return Structure(shapes | {"image": picture} if picture else shapes)


def suits(shape: tuple[int, ...], name: str) -> bool:
    """Whether rows of this shape can have the structure, which may be "auto"."""
    is_curve = len(shape) < 3 and shape[-1] >= LEAST_READINGS
    is_image = 1 < len(shape) < 4 and min(shape[:2]) > 1 and (len(shape) == 2 or shape[2] <= 4)
    guessed = is_curve or (is_image and (len(shape) == 3 or _could_be_image(*shape)))
    return {"curve": is_curve, "image": is_image, "auto": guessed, "table": True}[name]


def _could_be_image(height: int, width: int) -> bool:
    return min(height, width) >= _SHORTEST_SIDE and max(height, width) <= 8 * min(height, width)


def _standardised(X: Floats) -> Floats:
    """Wild values are clipped, and constant columns become 0."""
    low, high = np.quantile(X, [0.01, 0.99], axis=0, method="nearest")
    rows = (X.clip(low, high) - low) / np.where(high > low, high - low, 1.0)
    rows -= rows.mean(axis=0)
    return np.asarray(rows / np.where(high > low, rows.std(axis=0), 1.0))


def _unlikeness(rows: Floats) -> Floats:
    """At each lag, one less the mean correlation of the varying columns that lie so far apart."""
    size = next_fast_len(2 * rows.shape[1])
    products, pairs = (
        irfft(np.mean(np.abs(rfft(values, size)) ** 2, axis=0), size)[: rows.shape[1]]
        for values in (rows, 1.0 * np.any(rows, axis=0, keepdims=True))
    )
    return np.asarray(1 - products / np.maximum(pairs, 1))


def _is_curve(rows: Floats) -> bool:
    if rows.shape[1] < _SHORTEST_CURVE:
        return False
    gaps = _unlikeness(rows)
    return bool(gaps[1] < _SMOOTH * np.median(gaps[1 : len(gaps) // 2]))


def _picture(rows: Floats) -> tuple[int, ...] | None:
    if rows.shape[1] % 3 == 0 and rows.shape[1] >= 3 * _SHORTEST_SIDE**2 and _has_colours(rows):
        sides = _sides(_standardised(rows.reshape(len(rows), -1, 3).mean(axis=2)))
        if sides is not None:
            return (*sides, 3)
    return _sides(rows)


def _has_colours(rows: Floats) -> bool:
    """Either the same colour is the nearest kin, or every third step is to another pixel."""
    gaps, steps = _unlikeness(rows), (np.diff(rows, append=rows[:, -1:]) ** 2).mean(axis=0)
    red_green, green_blue, blue_red = np.median(steps.reshape(-1, 3), axis=0)
    return bool(gaps[3] < min(gaps[1:3]) or blue_red > 1.2 * max(red_green, green_blue))


def _sides(rows: Floats) -> tuple[int, int] | None:
    """The width is the divisor at which columns become alike again."""
    size = rows.shape[1]
    widths = [w for w in range(1, size // 2) if size % w == 0 and _could_be_image(size // w, w)]
    if not widths:
        return None
    gaps = _unlikeness(rows)
    dips = [w for w in widths if gaps[w] < min(gaps[w - 1], gaps[w + 1])]
    width = min(dips, key=lambda w: gaps[w], default=None)
    if width is None or max(gaps[1], gaps[width]) > _ABOVE * gaps[1:width].max():
        return None
    return size // width, width
