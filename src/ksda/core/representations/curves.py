"""Representations of curves, which are channels of readings in order.

Derivatives suit spectra, whose peaks stay in place. Quantiles over intervals and convolutions suit
signals, in which a shape may come sooner or later. shapelets.py holds one more for those.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations, pairwise
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import correlate1d, uniform_filter1d

from ksda._utils.arrays import Floats, Indices, Shape, row_blocks
from ksda._utils.compiled import compiled_with_arrays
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


# --- Interval quantiles, after Quant (Dempster, Schmidt and Webb, 2024) ---


_MOST_QUANTILES = 16
_SMOOTHING = 5
_CACHED_VALUES = 2**15  # so many readings, with their sorted copies, stay in the processor's cache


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
        blocks = row_blocks(len(X), _CACHED_VALUES // X.shape[1])
        return np.vstack([self._of_curves(self.curves(X[rows])) for rows in blocks])

    def _of_curves(self, curves: Floats) -> Floats:
        slopes = uniform_filter1d(np.diff(curves), _SMOOTHING, mode="nearest")
        spectra = np.abs(np.fft.rfft(curves))
        series = curves, slopes, np.diff(curves, 2), spectra
        groups, order = _by_length(tuple(each.shape[2] for each in series), self.depth)
        joined, parts = np.concatenate(series, axis=2), []
        for starts, length, places in groups:
            values = sliding_window_view(joined, length, axis=2)[:, :, starts]
            values.sort()
            quantiles = values.take(places, axis=3)
            quantiles[..., 1::2] -= values.mean(axis=3, keepdims=True)
            parts.append(quantiles.reshape(*curves.shape[:2], -1))
        return np.concatenate(parts, axis=2).take(order, axis=2).reshape(len(curves), -1)


@lru_cache(maxsize=16)
def _by_length(lengths: Shape, depth: int) -> tuple[list[tuple[Indices, int, Indices]], Indices]:
    """The intervals of several series that lie end to end, in groups that are sorted in one call.

    A group is the starts of equally long intervals, that length, and the places of the quantiles.
    The second result puts all the quantiles back in the intervals' order.
    """
    offsets = np.cumsum(lengths) - lengths
    bounds = [np.add(list(intervals(n, depth)), at) for n, at in zip(lengths, offsets, strict=True)]
    starts, stops = np.vstack(bounds).T
    groups, owners = [], []
    for length in np.unique(stops - starts):
        own = np.flatnonzero(stops - starts == length)
        count, last = min((length + 3) // 4, _MOST_QUANTILES), length - 1
        places = np.arange(count) * last // (count - 1) if count > 1 else np.array([last // 2])
        groups.append((starts[own], int(length), places))
        owners.append(np.repeat(own, len(places)))
    return groups, np.argsort(np.concatenate(owners), kind="stable")


def intervals(length: int, depth: int) -> Iterator[tuple[int, int]]:
    """The whole, its halves, its quarters and so on; and each size again, shifted by a half."""
    for level in range(min(depth, max(length.bit_length() - 1, 1))):
        marks = [mark * length // 2 ** (level + 1) for mark in range(2 ** (level + 1) + 1)]
        yield from pairwise(marks[::2])
        yield from pairwise(marks[1::2])


# --- Convolution features, after MiniRocket (Dempster, Schmidt and Webb, 2021) ---
#
# Each of 84 filters has nine taps: 2 in three places and −1 in the rest. Its taps are spread by
# dilations of up to an eighth of the curve. A feature is the share of a filter's output that
# exceeds a threshold, so it sees a shape wherever it comes.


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


@compiled_with_arrays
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
