"""What curves share: channels of readings in order. And the derivatives that suit spectra."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import correlate1d

from ksda._utils.arrays import Floats
from ksda.representations.base import Examples, Occlusion, Representation, blended, tents

_WINDOWS = 48


@dataclass(frozen=True, eq=False)
class CurveRepresentation(Representation):
    """Curves are read as (x − level) / unit by channel, so that no offset costs precision."""

    levels: Floats
    units: Floats

    @staticmethod
    def levels_and_units(examples: Examples) -> tuple[Floats, Floats]:
        some = examples.X[:: len(examples.X) // 32 + 1]
        curves = some.reshape(len(some), -1, examples.shape[-1])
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
    def fit(cls, examples: Examples, order: int, window: int) -> Self:
        longest = max(examples.shape[-1] // 3, 3)
        return cls(*cls.levels_and_units(examples), order, min(window, longest) | 1)

    def __call__(self, X: Floats) -> Floats:
        curves, half = self.curves(X), self.window // 2
        curves -= curves.mean(axis=2, keepdims=True)
        curves /= np.maximum(curves.std(axis=2, keepdims=True), 1e-9)
        if self.order:
            powers = np.vander(np.arange(-half, half + 1), 3, increasing=True)
            weights = self.order * np.linalg.pinv(powers)[self.order]
            inside = np.arange(curves.shape[2]).clip(half, curves.shape[2] - 1 - half)
            curves = correlate1d(curves, weights, axis=2)[:, :, inside]
        return curves.reshape(X.shape)
