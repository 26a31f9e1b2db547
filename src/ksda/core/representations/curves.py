"""What curves share: channels of readings in order. And the derivatives that suit spectra."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import correlate1d

from ksda._utils.arrays import Floats, Indices, Shape
from ksda.core.representations.base import Occlusion, Representation, blended, tents

_WINDOWS = 48


@dataclass(frozen=True, eq=False)
class CurveRepresentation(Representation):
    """Curves are read as (x − level) / unit by channel, so that no offset costs precision."""

    levels: Floats
    units: Floats

    @staticmethod
    def levels_and_units(X: Floats, length: int) -> tuple[Floats, Floats]:
        some = X[:: len(X) // 32 + 1]
        curves = some.reshape(len(some), -1, length)
        levels = np.quantile(curves, 0.5, axis=(0, 2), method="lower")
        units = np.abs(curves - levels[:, None]).mean(axis=(0, 2))
        return levels, np.where(units > 0, units, 1.0)

    def curves(self, X: Floats) -> Floats:
        """Rows × channels × readings."""
        channels = X.reshape(len(X), len(self.levels), -1)
        return (channels - self.levels[:, None]) / self.units[:, None]

    def occlusions(self, X: Floats, others: Floats) -> Iterator[Occlusion]:
        n_channels = len(self.levels)
        windows = tents(X.shape[1] // n_channels, max(_WINDOWS // n_channels, 4))
        for window in np.kron(np.eye(n_channels), windows):
            yield blended(X, others, window)


@dataclass(frozen=True, eq=False)
class Derivative(CurveRepresentation):
    """A Savitzky-Golay derivative of the standard normal variate (SNV).

    SNV centres and scales each curve within itself, which removes scatter. A derivative then
    removes the baseline: it is that of a parabola fitted to each window of readings. Where the
    window would pass an end, the last whole one's value is repeated.
    """

    order: int
    window: int
    is_aligned = True

    @classmethod
    def fit(
        cls, X: Floats, labels: Indices, shape: Shape, seed: int, order: int, window: int
    ) -> Self:
        longest = max(shape[-1] // 3, 3)
        return cls(*cls.levels_and_units(X, shape[-1]), order, min(window, longest) | 1)

    def __call__(self, X: Floats) -> Floats:
        curves, half = standard_normal_variate(self.curves(X), least_spread=1e-9), self.window // 2
        if self.order:
            powers = np.vander(np.arange(-half, half + 1), 3, increasing=True)
            weights = self.order * np.linalg.pinv(powers)[self.order]
            inside = np.arange(curves.shape[2]).clip(half, curves.shape[2] - 1 - half)
            curves = correlate1d(curves, weights, axis=2)[:, :, inside]
        return curves.reshape(X.shape)


def standard_normal_variate(curves: Floats, least_spread: float = 1e-300) -> Floats:
    """Centre and scale each curve within itself. The readings run along the last axis."""
    centred = curves - curves.mean(axis=-1, keepdims=True)
    centred /= np.maximum(centred.std(axis=-1, keepdims=True), least_spread)
    return np.asarray(centred)


def channel_mixes(n_channels: int, n_sets: int, random: np.random.Generator) -> Floats:
    """Sets × channels: 1 for each channel that a set of features looks at.

    The channels take turns, and every third set adds a second to see what they do together.
    """
    mixes = np.eye(n_channels)[np.arange(n_sets) % n_channels]
    mixes[np.arange(0, n_sets, 3), random.integers(n_channels, size=len(mixes[::3]))] = 1
    return mixes
