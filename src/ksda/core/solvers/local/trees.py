"""Random trees that cut the rows into compact cells of equal size.

A tree stores no links, because its shape follows from its number of cells. A node holds the cells
from `first` up to `stop`. It splits them at `middle`, halfway between, by plane `middle` − 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices
from ksda._utils.compiled import compiled

_SAMPLED_ROWS = 128
# Steps of 2-means clustering for each plane. If it ran until it settled, every tree would get the
# same planes, and averaging the trees would gain nothing.
_MEANS_STEPS = 2


@dataclass(frozen=True, eq=False)
class Tree:
    rows: NDArray[np.int32]  # the training rows, cell after cell
    normals: Floats  # planes × features
    offsets: Floats

    @classmethod
    def grow(cls, points: Floats, factors: Floats, n_cells: int, seed: int) -> Self:
        """Split the rows again and again, each time across the line between two cluster means.

        The clusters are found among a sample of the node's points, multiplied by `factors`.
        """
        # Rows come sorted by class. Without a shuffle, a plane through a run of equal rows would
        # send one class to each side, and the cells would then give the labels away.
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
        order, present = np.argsort(cells), np.flatnonzero(sizes := np.bincount(cells))
        return zip(present.tolist(), np.split(order, np.cumsum(sizes[present])), strict=False)


def _between_two_means(points: Floats) -> Floats:
    """The unit vector between the means of two clusters, or zeros if the points are all equal."""
    points = points - points.mean(axis=0)
    direction = points[0] - points[np.argmax((points != points[0]).any(axis=1))]
    for _ in range(_MEANS_STEPS):
        direction = np.sign(points @ direction) @ points
        direction /= np.linalg.norm(direction) or 1.0
    return np.asarray(direction)


@compiled
def _height(point: Floats, normal: Floats) -> float:
    """A dot product. BLAS rounds differently in a batch, which could change a row's cell."""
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
