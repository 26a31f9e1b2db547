"""Interval quantiles, after Quant (Dempster, Schmidt and Webb, 2024)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.ndimage import uniform_filter1d

from ksda._utils.arrays import Floats, Indices, Shape
from ksda.core.representations.curves import CurveRepresentation

_MOST_QUANTILES = 16
_SMOOTHING = 5


@dataclass(frozen=True, eq=False)
class IntervalQuantiles(CurveRepresentation):
    """Quantiles of a curve, its smoothed slope, its second differences and its spectrum.

    Each is taken whole, in halves, in quarters and so on, `depth` sizes in all. An interval gives
    a quantile for every four readings, and every second one has the interval's mean taken off.
    """

    depth: int

    @classmethod
    def fit(cls, X: Floats, labels: Indices, shape: Shape, seed: int, depth: int) -> Self:
        levels, units = cls.levels_and_units(X, shape[-1])
        # Many channels get coarser intervals, so that the features stay about as many.
        return cls(levels, units, max(depth - int(np.log2(len(levels))), 1))

    def __call__(self, X: Floats) -> Floats:
        curves = self.curves(X)
        slopes = uniform_filter1d(np.diff(curves), _SMOOTHING, mode="nearest")
        spectra = np.abs(np.fft.rfft(curves))
        parts = []
        for series in (curves, slopes, np.diff(curves, 2), spectra):
            for start, stop in intervals(series.shape[2], self.depth):
                values = np.sort(series[:, :, start:stop])
                count, last = min((stop - start + 3) // 4, _MOST_QUANTILES), stop - start - 1
                places = np.arange(count) * last // (count - 1) if count > 1 else [last // 2]
                parts.append(values[:, :, places])
                parts[-1][:, :, 1::2] -= values.mean(axis=2, keepdims=True)
        return np.concatenate(parts, axis=2).reshape(len(X), -1)


def intervals(length: int, depth: int) -> Iterator[tuple[int, int]]:
    """The whole, its halves, its quarters and so on; and each size again, shifted by a half."""
    for level in range(min(depth, max(length.bit_length() - 1, 1))):
        marks = [mark * length // 2 ** (level + 1) for mark in range(2 ** (level + 1) + 1)]
        yield from pairwise(marks[::2])
        yield from pairwise(marks[1::2])
