"""Random trees that cut the rows into compact cells of equal size.

The shape of a tree follows from its number of cells. The cells from `first` up to `stop` are
parted at `middle`, halfway between, by the plane numbered `middle` − 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices
from ksda._utils.compiled import compiled

_SAMPLED_ROWS = 128
# Fully settled means would give every tree the same planes, and then no gain from averaging.
_MEANS_STEPS = 2


@dataclass(frozen=True, eq=False)
class Tree:
    rows: NDArray[np.int32]  # the training rows, cell after cell
    normals: Floats  # planes × features
    offsets: Floats

    @classmethod
    def grow(cls, points: Floats, factors: Floats, n_cells: int, seed: int) -> Self:
        """Each plane is normal to the line between two means, found under the features' factors."""
        # Rows come sorted by class. Unshuffled, equal ones would be parted by their labels.
        random = np.random.default_rng(seed)
        rows = random.permutation(len(points)).astype(np.int32)
        normals = np.empty((n_cells - 1, points.shape[1]), points.dtype)
        tree = cls(rows, normals, np.empty(n_cells - 1))

        def part(first: int, stop: int) -> None:
            if (middle := (first + stop) // 2) == first:
                return
            own, n_below = rows[tree.span(first, stop)], len(rows[tree.span(first, middle)])
            some = points[random.choice(own, _SAMPLED_ROWS)] * factors
            normals[middle - 1] = _between_two_means(some) * factors
            heights = _heights(points, own, normals[middle - 1])
            order = np.argpartition(heights, n_below)
            below, above = heights[order[:n_below]].max(), heights[order[n_below]]
            tree.offsets[middle - 1], own[:] = (below + above) / 2, own[order]
            part(first, middle)
            part(middle, stop)

        part(0, n_cells)
        return tree

    @property
    def n_cells(self) -> int:
        return len(self.normals) + 1

    def span(self, first: int, stop: int | None = None) -> slice:
        """The place in `rows` of one cell, or of a run of them."""
        size, count = len(self.rows), self.n_cells
        return slice(size * first // count, size * (stop or first + 1) // count)

    def route(self, points: Floats) -> Iterator[tuple[int, Indices]]:
        """Each cell that some of the points fall in, with their numbers."""
        cells = _cells(points, self.normals, self.offsets)
        order, ends = np.argsort(cells), np.cumsum(np.bincount(cells)).tolist()
        for cell, (start, stop) in enumerate(pairwise([0, *ends])):
            if stop > start:
                yield cell, order[start:stop]


def _between_two_means(points: Floats) -> Floats:
    """A unit vector, or zeros if the points are equal. The first point seeds one mean."""
    points = points - points.mean(axis=0)
    direction = points[0] - points[np.argmax((points != points[0]).any(axis=1))]
    for _ in range(_MEANS_STEPS):
        direction = np.sign(points @ direction) @ points
        direction /= np.linalg.norm(direction) or 1.0
    return np.asarray(direction)


@compiled
def _height(point: Floats, normal: Floats) -> float:
    """Not by BLAS, whose rounding would let a row's cell depend on the rows beside it."""
    total = np.float32(0)
    for k in range(len(normal)):
        total += point[k] * normal[k]
    return float(total)


@compiled
def _heights(points: Floats, rows: NDArray[np.int32], normal: Floats) -> Floats:
    heights = np.empty(len(rows))
    for i, row in enumerate(rows):
        heights[i] = _height(points[row], normal)
    return heights


@compiled
def _cells(points: Floats, normals: Floats, offsets: Floats) -> Indices:
    cells = np.empty(len(points), np.intp)
    for row in range(len(points)):
        first, stop = 0, len(normals) + 1
        while stop - first > 1:
            middle = (first + stop) // 2
            if _height(points[row], normals[middle - 1]) > offsets[middle - 1]:
                first = middle
            else:
                stop = middle
        cells[row] = first
    return cells
