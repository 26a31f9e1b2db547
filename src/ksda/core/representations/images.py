"""Pooled gradient directions (Liu, Nakashima, Sako and Fujisawa, 2003)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ksda._utils.arrays import Floats, Indices, Shape
from ksda._utils.compiled import compiled_with_arrays
from ksda.core.representations.base import Occlusion, Representation, blended, tents

_WINDOWS = 10


@dataclass(frozen=True, eq=False)
class GradientDirections(Representation):
    """How much edge runs in each of eight directions around each point of a grid, by colour.

    A pixel's Sobel gradient is the sum of two parts, along the two nearest directions. Each
    direction's parts are averaged under Gaussians, and the features are their fourth roots, so
    that a faint edge counts beside a strong one.
    """

    height: int
    width: int
    grid: int  # points along a square image's side

    @classmethod
    def fit(cls, X: Floats, labels: Indices, shape: Shape, seed: int, grid: int) -> Self:
        return cls(shape[0], shape[1], grid)

    def __call__(self, X: Floats) -> Floats:
        images = np.moveaxis(X.reshape(len(X), self.height, self.width, -1), 3, 1)
        planes = images.reshape(-1, self.height, self.width).astype(np.float64, copy=False)
        pooled = _pooled_parts(np.ascontiguousarray(planes), *self._poolings)
        return np.asarray(np.sqrt(np.sqrt(pooled)).reshape(len(X), -1))

    @cached_property
    def _poolings(self) -> tuple[Floats, Floats]:
        return self.pooling(self.height), np.pad(self.pooling(self.width), ((0, 0), (0, 2)))

    def pooling(self, length: int) -> Floats:
        """Grid points × pixels along one side. The spread is Liu's: √2/π of the spacing."""
        wanted = round(self.grid * length / (self.height * self.width) ** 0.5)
        spacing = length / (count := max(min(wanted, length // 2), 1))
        gaps = np.arange(length) + 0.5 - spacing * (np.arange(count)[:, None] + 0.5)
        weights = np.exp(-((np.pi * gaps / spacing) ** 2) / 4)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def occlusions(self, X: Floats, others: Floats) -> Iterator[Occlusion]:
        colours = np.ones(X.shape[1] // (self.height * self.width))
        for down in tents(self.height, _WINDOWS):
            for across in tents(self.width, _WINDOWS):
                yield blended(X, others, (down[:, None, None] * across[:, None] * colours).ravel())


@compiled_with_arrays
def _pooled_parts(planes: Floats, down: Floats, across: Floats) -> Floats:
    """Planes × directions × grid rows × grid columns. Edge pixels are repeated outwards.

    Each plane gets a frame of one pixel, and is then read as a single line, so that the loops are
    long and have no branches. That adds two meaningless gradients to each row of pixels, and
    `across` gives those a weight of 0.
    """
    n_planes, height, width = planes.shape
    step, size = width + 2, height * (width + 2)
    pooled = np.empty((n_planes, 8, len(down), len(across)))
    framed, parts = np.zeros(size + 2 * step + 2), np.empty((8, size))
    x, y = np.empty(size), np.empty(size)
    for number in range(n_planes):
        for i in range(height + 2):
            pixels, line = planes[number, min(max(i - 1, 0), height - 1)], framed[i * step :]
            line[0], line[width + 1] = pixels[0], pixels[-1]
            for j in range(width):
                line[j + 1] = pixels[j]
        above, here, below = framed, framed[step:], framed[2 * step :]
        for p in range(size):
            rising, falling = above[p + 2] - below[p], below[p + 2] - above[p]
            x[p] = rising + falling + 2 * (here[p + 2] - here[p])
            y[p] = falling - rising + 2 * (below[p + 1] - above[p + 1])
        # Directions count eighths of a turn from x towards y. Each pass turns by two.
        for turn in range(0, 8, 2):
            straight, slanted = parts[turn], parts[turn + 1]
            for p in range(size):
                straight[p] = max(x[p] - abs(y[p]), 0.0)
                slanted[p] = 2**0.5 * max(min(x[p], y[p]), 0.0)
                x[p], y[p] = y[p], -x[p]
        sideways = across @ parts.reshape(8 * height, step).T
        both = (sideways.reshape(-1, height) @ down.T).reshape(len(across), 8, len(down))
        for turn in range(8):
            for i in range(len(down)):
                for j in range(len(across)):
                    pooled[number, turn, i, j] = both[j, turn, i]
    return pooled
