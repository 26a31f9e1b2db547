"""Convolution features, after MiniRocket (Dempster, Schmidt and Webb, 2021).

Each of 84 filters has nine taps: 2 in three places and −1 in the rest. Its taps are spread by
dilations of up to an eighth of the curve. A feature is the share of a filter's output that
exceeds a threshold, so it sees a shape wherever it comes.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from ksda._utils.arrays import Floats, Indices
from ksda._utils.compiled import compiled
from ksda.representations.base import Examples
from ksda.representations.curves import CurveRepresentation

PEAKS = np.array(list(combinations(range(9), 3)))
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
    def fit(cls, examples: Examples, n_sets: int) -> Self:
        """A threshold is a quantile of its filter's output on one training row."""
        levels, units = cls.levels_and_units(examples)
        random, length = np.random.default_rng(examples.seed), examples.shape[-1]
        n_sets *= min(len(levels), 2)
        dilations = np.geomspace(1, max((length - 1) / 8, 1), n_sets).astype(np.intp)
        # The channels take turns, and every third set adds a second to see what they do together.
        mixes = np.eye(len(levels))[np.arange(n_sets) % len(levels)]
        mixes[np.arange(0, n_sets, 3), random.integers(len(levels), size=len(mixes[::3]))] = 1
        features = cls(levels, units, dilations, mixes, np.empty((n_sets, len(PEAKS))))

        shares = (np.arange(features.thresholds.size) * _GOLDEN_RATIO % 1).reshape(n_sets, -1)
        filters, weights = np.arange(len(PEAKS)), 3 * np.eye(9)[PEAKS].sum(axis=1) - 1
        thresholds = []
        for dilation, mix, share in zip(dilations, mixes, shares, strict=True):
            curves = mix @ features.curves(examples.X[random.integers(len(examples.X), size=84)])
            padded = np.pad(curves, ((0, 0), (4 * dilation, 4 * dilation)))
            taps = np.lib.stride_tricks.sliding_window_view(padded, length, axis=1)[:, ::dilation]
            outputs = np.sort(np.einsum("ft,ftl->fl", weights, taps), axis=1)
            # A little above the output itself, so that rounding decides no tie.
            thresholds.append(outputs[filters, (share * length).astype(np.intp)] + 1e-4)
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
    n_rows, n_channels, length = curves.shape
    shares = np.empty((n_rows, len(dilations), len(peaks)))
    total = np.empty(length, np.float32)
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
                start = margin if (kind + number) % 2 and length > 2 * margin else 0
                first = padded[start + peaks[kind, 0] * dilation :]
                second = padded[start + peaks[kind, 1] * dilation :]
                third = padded[start + peaks[kind, 2] * dilation :]
                rest, threshold, count = total[start:], thresholds[number, kind], 0
                for i in range(length - 2 * start):
                    count += np.float32(3) * (first[i] + second[i] + third[i]) - rest[i] > threshold
                shares[row, number, kind] = count / (length - 2 * start)
    return shares
