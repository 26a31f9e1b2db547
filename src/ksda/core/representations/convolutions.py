"""Convolution features, after MiniRocket (Dempster, Schmidt and Webb, 2021).

Each of 84 filters has nine taps: 2 in three places and −1 in the rest. Its taps are spread by
dilations of up to an eighth of the curve. A feature is the share of a filter's output that
exceeds a threshold, so it sees a shape wherever it comes.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from ksda._utils.arrays import Floats, Indices, Shape
from ksda._utils.compiled import compiled
from ksda.core.representations.curves import CurveRepresentation, channel_mixes

PEAKS = np.array(list(combinations(range(9), 3)))
_MOST_OUTPUTS = 64  # of a filter along one curve, among which its threshold is chosen
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True, eq=False)
class Convolutions(CurveRepresentation):
    """Set s applies all 84 filters, at `dilations[s]`, to the sum of the channels in `mixes[s]`.

    Every other filter leaves out the outputs whose taps pass an end, where the curve counts as 0.
    """

    dilations: Indices
    mixes: Floats  # sets × channels
    thresholds: Floats  # sets × filters

    @classmethod
    def fit(cls, X: Floats, labels: Indices, shape: Shape, seed: int, n_sets: int) -> Self:
        """A threshold is a quantile of its filter's output on one training row."""
        levels, units = cls.levels_and_units(X, shape[-1])
        random, length = np.random.default_rng(seed), shape[-1]
        n_sets *= min(len(levels), 2)
        dilations = np.geomspace(1, max((length - 1) / 8, 1), n_sets).astype(np.intp)
        mixes = channel_mixes(len(levels), n_sets, random)
        features = cls(levels, units, dilations, mixes, np.empty((n_sets, len(PEAKS))))

        shares = (np.arange(features.thresholds.size) * _GOLDEN_RATIO % 1).reshape(n_sets, -1)
        filters, weights = np.arange(len(PEAKS)), 3 * np.eye(9)[PEAKS].sum(axis=1) - 1
        marks = np.linspace(0, length - 1, min(length, _MOST_OUTPUTS)).astype(np.intp)
        curves, thresholds = features.curves(X[:: len(X) // 256 + 1]), []
        for dilation, mix, share in zip(dilations, mixes, shares, strict=True):
            rows = random.integers(len(curves), size=len(PEAKS))
            places = marks + dilation * np.arange(-4, 5)[:, None]
            inside = (places >= 0) & (places < length)
            taps = np.einsum("c,fctl->ftl", mix, curves[rows][:, :, places * inside]) * inside
            outputs = np.sort((weights[:, None] @ taps)[:, 0], axis=1)
            # Equal outputs are common. Just above them, rounding cannot put some on each side.
            thresholds.append(outputs[filters, (share * len(marks)).astype(np.intp)] + 1e-4)
        return replace(features, thresholds=np.array(thresholds))

    def __call__(self, X: Floats) -> Floats:
        curves = self.curves(X).clip(-1e30, 1e30).astype(np.float32)
        mixes, thresholds = self.mixes.astype(np.float32), self.thresholds.astype(np.float32)
        # The compiled loop checks nothing, and these arrays may come from a damaged file.
        fit_in = 0 < self.dilations.min() <= self.dilations.max() <= curves.shape[2]
        if not fit_in or thresholds.shape != (len(self.dilations), len(PEAKS)):
            raise ValueError("The convolutions' dilations or thresholds do not fit.")
        mixes = mixes.reshape(len(thresholds), curves.shape[1])
        return _shares_above(curves, mixes, self.dilations, thresholds, PEAKS).reshape(len(X), -1)


@compiled
def _shares_above(
    curves: Floats, mixes: Floats, dilations: Indices, thresholds: Floats, peaks: Indices
) -> Floats:
    """Rows × sets × filters: the share of each filter's outputs that exceed its threshold.

    The *peaks* are a filter's three taps of 2. Its output is three times the values under those,
    less the sum under all nine taps. Consecutive filters mostly share their first two peaks, so
    that part of the output is computed once for them all.
    """
    n_rows, n_channels, length = curves.shape
    shares = np.empty((n_rows, len(dilations), len(peaks)))
    total, shared, three = np.empty(length, np.float32), np.empty(length, np.float32), np.float32(3)
    for number, dilation in enumerate(dilations):
        margin = 4 * dilation
        padded = np.zeros(length + 2 * margin, np.float32)
        middle = padded[margin : margin + length]
        for row in range(n_rows):
            middle[:] = 0
            for channel in range(n_channels):
                curve, weight = curves[row, channel], mixes[number, channel]
                for i in range(length):
                    middle[i] += weight * curve[i]
            total[:] = 0
            for tap in range(9):
                shifted = padded[tap * dilation :]
                for i in range(length):
                    total[i] += shifted[i]
            for kind in range(len(peaks)):
                if peaks[kind, 2] == peaks[kind, 1] + 1:
                    first = padded[peaks[kind, 0] * dilation :]
                    second = padded[peaks[kind, 1] * dilation :]
                    for i in range(length):
                        shared[i] = three * (first[i] + second[i]) - total[i]
                start = margin if (kind + number) % 2 and length > 2 * margin else 0
                third, rest = padded[start + peaks[kind, 2] * dilation :], shared[start:]
                threshold, count = thresholds[number, kind], np.float32(0)
                for i in range(length - 2 * start):
                    count += np.float32(three * third[i] + rest[i] > threshold)
                shares[row, number, kind] = count / (length - 2 * start)
    return shares
