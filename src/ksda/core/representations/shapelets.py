"""Dilated shapelets, after Guillaume, Vrain and Elloumi (2022).

A *shapelet* is nine evenly spaced readings, cut from a training curve. It is slid along a curve,
and gives two features: how closely it matches at its best place, and at how many places it is
near. Unlike a filter, it can find one particular shape that occurs only once.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ksda._utils.arrays import Floats, Indices, Shape
from ksda._utils.compiled import compiled_with_arrays
from ksda.core.representations.curves import CurveRepresentation, channel_mixes

TAPS, _SET_SIZE = 9, 16
# What is done to a shapelet, and to each window that it is compared with. The sets take turns.
AS_IT_IS, CENTRED, STANDARDISED = range(3)
_TREATMENTS = (STANDARDISED, CENTRED, STANDARDISED, AS_IT_IS, STANDARDISED)
FLAT = 1e-6  # is added to a window's sum of squares, so that a flat one has no shape
STEPS_A_TAP = 8  # a window with widely spaced taps moves by about this part of their spacing
_PLACES = 64  # along a second curve, at which a shapelet's radius is measured
_LANES = 32  # the compiled loop is fastest on a multiple of so many windows at a time


@dataclass(frozen=True, eq=False)
class Shapelets(CurveRepresentation):
    """Set s slides `shapes[s]`, at `dilations[s]`, along the sum of the channels in `mixes[s]`.

    A window is near a shapelet if their squared distance is under the shapelet's radius. With an
    `order` of 1, the curves are replaced by their slopes.
    """

    order: int
    dilations: Indices
    treatments: Indices
    mixes: Floats  # sets × channels
    shapes: Floats  # sets × shapelets × taps
    radii: Floats  # sets × shapelets

    @classmethod
    def fit(
        cls, X: Floats, labels: Indices, shape: Shape, seed: int, n_sets: int, order: int = 0
    ) -> Self:
        """A radius takes in 5 to 10% of the windows of another training row."""
        levels, units = cls.levels_and_units(X, shape[-1])
        random, length = np.random.default_rng(seed), max(shape[-1] - order, TAPS)
        dilations = np.geomspace(1, max((length - 1) / TAPS, 1), n_sets).astype(np.intp)
        treatments = np.resize(_TREATMENTS, n_sets)
        mixes = channel_mixes(len(levels), n_sets, random)
        empty = cls(levels, units, order, dilations, treatments, mixes, np.empty(0), np.empty(0))
        curves, shapes, radii = empty._long_enough(X[:: len(X) // 256 + 1]), [], []

        def windows(number: int, starts: Indices) -> Floats:
            """Shapelets × starts × taps. Each shapelet has a random row of its own."""
            rows = random.integers(len(curves), size=(_SET_SIZE, 1, 1))
            places = starts[..., None] + dilations[number] * np.arange(TAPS)
            return treated(curves[rows, :, places] @ mixes[number], treatments[number])

        for number, last in enumerate(length - 1 - (TAPS - 1) * dilations):
            cut = windows(number, random.integers(last + 1, size=(_SET_SIZE, 1)))
            others = windows(number, np.linspace(0, last, _PLACES).astype(np.intp))
            distances = np.sort(((others - cut) ** 2).sum(axis=2))
            ranks = random.integers(_PLACES // 20, _PLACES // 10 + 1, size=_SET_SIZE)
            shapes.append(cut[:, 0])
            # Equal distances are common. Just above them, rounding cannot put some on each side.
            radii.append(1.001 * distances[np.arange(_SET_SIZE), ranks] + 1e-5)
        return replace(empty, shapes=np.array(shapes), radii=np.array(radii))

    def __call__(self, X: Floats) -> Floats:
        curves, n_sets = self._long_enough(X), len(self.dilations)
        # The compiled loop checks nothing, and these arrays may come from a damaged file.
        fit_in = 0 < self.dilations.min() <= self.dilations.max() < curves.shape[2] / (TAPS - 1)
        if not fit_in or self.shapes.shape != (n_sets, self.radii.shape[-1], TAPS):
            raise ValueError("The shapelets' dilations or sizes do not fit.")
        # Few rows would leave most lanes idle, so each then gets several, for different windows.
        n_turns = 2 * _LANES // len(X) if 2 * len(X) < _LANES else 1
        found = _matches(
            np.ascontiguousarray(curves.transpose(1, 2, 0), np.float32),
            self.mixes.astype(np.float32).reshape(n_sets, curves.shape[1]),
            self.dilations,
            self.treatments.reshape(n_sets),
            self.shapes.astype(np.float32),
            self.radii.astype(np.float32).reshape(self.shapes.shape[:2]),
            n_turns,
            -(-n_turns * len(X) // _LANES) * _LANES,
        )
        found = found[..., : n_turns * len(X)].reshape(-1, 2, n_turns, len(X))
        features = np.stack([found[:, 0].min(axis=1), found[:, 1].sum(axis=1)], axis=1)
        return np.asarray(np.sqrt(features.reshape(-1, len(X)).T, dtype=float, order="C"))

    def _long_enough(self, X: Floats) -> Floats:
        """The curves, with the last reading repeated if there are too few for one window."""
        curves = np.diff(self.curves(X).clip(-1e15, 1e15), self.order)  # squares must fit float32
        return curves[..., np.arange(max(curves.shape[2], TAPS)).clip(max=curves.shape[2] - 1)]


def treated(windows: Floats, treatment: int) -> Floats:
    """The taps run along the last axis."""
    if treatment >= CENTRED:
        windows = windows - windows.mean(axis=-1, keepdims=True)
    if treatment == STANDARDISED:
        windows = windows / np.sqrt((windows**2).sum(axis=-1, keepdims=True) + FLAT)
    return windows


@compiled_with_arrays
def _matches(
    curves: Floats,
    mixes: Floats,
    dilations: Indices,
    treatments: Indices,
    shapes: Floats,
    radii: Floats,
    n_turns: int,
    n_lanes: int,
) -> Floats:
    """Sets × shapelets × 2 × lanes: the least squared distance, and the number of near windows.

    `curves` is channels × readings × rows. The inner loops run along the *lanes*, as vector code,
    which is as fast for short curves as for long ones. The lanes hold one window of every row, then
    the next, for `n_turns` windows. A window past the end is NaN: never near or least.
    """
    n_channels, length, n_rows = curves.shape
    found = np.empty((len(shapes), shapes.shape[1], 2, n_lanes), np.float32)
    spare, turns = length * n_rows, np.arange(n_lanes) // n_rows
    mixed = np.empty(spare + TAPS * n_lanes, np.float32)  # the readings, and then room to gather
    window = np.empty((TAPS, n_lanes), np.float32)
    zero, one, share, flat = np.float32(0), np.float32(1), np.float32(1 / TAPS), np.float32(FLAT)
    centre, scale = np.empty(n_lanes, np.float32), np.empty(n_lanes, np.float32)
    for number, dilation in enumerate(dilations):
        found[number, :, 0], found[number, :, 1], mixed[:] = np.inf, 0, 0
        for channel in range(n_channels):
            weight, readings = mixes[number, channel], curves[channel].ravel()
            for i in range(len(readings) if weight else 0):
                mixed[i] += weight * readings[i]
        step, stop = 1 + dilation // STEPS_A_TAP, length - (TAPS - 1) * dilation
        for start in range(0, stop, step * n_turns):
            # A single turn's lanes lie side by side already. Those of several are gathered.
            first, apart = start * n_rows, dilation * n_rows
            if n_turns > 1:
                for i in range(n_lanes):
                    place = first + i + (step - 1) * turns[i] * n_rows
                    is_used = turns[i] < n_turns and start + step * turns[i] < stop
                    for tap in range(TAPS):
                        value = mixed[place + tap * apart] if is_used else np.float32(np.nan)
                        mixed[spare + tap * n_lanes + i] = value
                first, apart = spare, n_lanes
            centre[:], scale[:] = 0, flat
            for tap in range(TAPS if treatments[number] >= CENTRED else 0):
                line = mixed[first + tap * apart :]
                for i in range(n_lanes):
                    centre[i] += share * line[i]
            for tap in range(TAPS):
                line, out = mixed[first + tap * apart :], window[tap]
                for i in range(n_lanes):
                    out[i] = line[i] - centre[i]
                    scale[i] += out[i] * out[i]
            if treatments[number] == STANDARDISED:
                for i in range(n_lanes):
                    scale[i] = one / np.sqrt(scale[i])
                for tap in range(TAPS):
                    for i in range(n_lanes):
                        window[tap, i] *= scale[i]
            for kind in range(shapes.shape[1]):
                shape, radius = shapes[number, kind], radii[number, kind]
                # Named values stay in registers, where those of an array would be read again.
                a, b, c, d, e = shape[0], shape[1], shape[2], shape[3], shape[4]
                f, g, h, j = shape[5], shape[6], shape[7], shape[8]
                least, count = found[number, kind, 0], found[number, kind, 1]
                for i in range(n_lanes):
                    p, q, r = window[0, i] - a, window[1, i] - b, window[2, i] - c
                    s, t, u = window[3, i] - d, window[4, i] - e, window[5, i] - f
                    v, w, x = window[6, i] - g, window[7, i] - h, window[8, i] - j
                    distance = p * p + q * q + r * r + s * s + t * t + u * u + v * v + w * w + x * x
                    least[i] = distance if distance < least[i] else least[i]
                    count[i] += one if distance < radius else zero
    return found
