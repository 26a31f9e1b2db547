"""Pooled gradient directions (Liu, Nakashima, Sako and Fujisawa, 2003)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ksda._utils.arrays import Floats
from ksda._utils.compiled import compiled
from ksda.representations.base import Examples, Occlusion, Representation, blended, tents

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
    def fit(cls, examples: Examples, grid: int) -> Self:
        return cls(examples.shape[0], examples.shape[1], grid)

    def __call__(self, X: Floats) -> Floats:
        images = np.moveaxis(X.reshape(len(X), self.height, self.width, -1), 3, 1)
        planes = np.ascontiguousarray(images, dtype=np.float64).reshape(-1, *images.shape[2:])
        down, across = (self.pooling(length) for length in (self.height, self.width))
        pooled = down @ _parts_pooled_across(planes, np.ascontiguousarray(across.T))
        return np.asarray(np.sqrt(np.sqrt(pooled)).reshape(len(X), -1))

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


@compiled
def _parts_pooled_across(planes: Floats, weights: Floats) -> Floats:
    """Planes × directions × pixel rows × grid columns. Edge pixels are repeated outwards."""
    n_planes, height, width = planes.shape
    pooled = np.zeros((n_planes, 8, height, weights.shape[1]))
    for number in range(n_planes):
        plane = planes[number]
        for i in range(height):
            above, here, below = plane[max(i - 1, 0)], plane[i], plane[min(i + 1, height - 1)]
            for j in range(width):
                left, right = max(j - 1, 0), min(j + 1, width - 1)
                rising, falling = above[right] - below[left], below[right] - above[left]
                x = rising + falling + 2 * (here[right] - here[left])
                y = falling - rising + 2 * (below[j] - above[j])
                straight, slanted = abs(abs(x) - abs(y)), 2**0.5 * min(abs(x), abs(y))
                # Directions count eighths of a turn from x towards y.
                axis = (0 if x > 0 else 4) if abs(x) > abs(y) else (2 if y > 0 else 6)
                diagonal = (1 if x > 0 else 3) if y > 0 else (7 if x > 0 else 5)
                for k in range(weights.shape[1]):
                    pooled[number, axis, i, k] += straight * weights[j, k]
                    pooled[number, diagonal, i, k] += slanted * weights[j, k]
    return pooled
