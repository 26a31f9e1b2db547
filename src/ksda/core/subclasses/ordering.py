"""Ordering each class from one end to the other, and cutting that order into subclasses."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices, Mask, row_blocks
from ksda.core.kernels.base import Kernel
from ksda.core.kernels.distances import squared_euclidean, without_noise

MOST_SUBCLASSES = 5  # for each class, as in the paper
_TIE_BITS = 30
_STRIP_VALUES = 2**21


def order_class(distances: Floats) -> Indices:
    """The order of one class's rows, from their square matrix of distances.

    The two most distant rows become the first and the last. Then, in turn, the unplaced row that
    is nearest to the first comes next from the front, and that nearest to the last from the back.
    """
    return _order_from_ends(distances.max(axis=1), distances.__getitem__)


def _order_from_ends(reaches: Floats, distances_from: Callable[[int], Floats]) -> Indices:
    """`reaches` holds each row's greatest distance to another."""

    def rounded(row: int) -> Floats:
        return without_noise(distances_from(row), _TIE_BITS)

    size = len(reaches)
    first = int(np.argmax(without_noise(reaches, _TIE_BITS)))
    last = int(np.argmax(rounded(first)))
    if first == last:
        return np.arange(size)
    ends: tuple[list[int], list[int]] = ([first], [last])
    placed = {first, last}
    by_nearness = [np.argsort(rounded(end), kind="stable").tolist() for end in (first, last)]
    unplaced = [filterfalse(placed.__contains__, rows) for rows in by_nearness]
    for turn in range(size - 2):
        placed.add(row := next(unplaced[turn % 2]))
        ends[turn % 2].append(row)
    return np.array(ends[0] + ends[1][::-1])


def _order_points(points: Floats) -> Indices:
    """`order_class` without the square matrix."""
    strips = row_blocks(len(points), _STRIP_VALUES // len(points))
    reaches = [squared_euclidean(points[strip], points).max(axis=1) for strip in strips]
    return _order_from_ends(
        np.concatenate(reaches), lambda row: ((points - points[row]) ** 2).sum(axis=1)
    )


def _count_distinct(distances: Floats) -> int:
    return sum(
        int(np.sum(np.argmax(distances[rows] <= 0, axis=1) == np.arange(rows.start, rows.stop)))
        for rows in row_blocks(len(distances), 256)
    )


@dataclass(frozen=True, eq=False)
class Partition:
    """Subclasses as consecutive runs of the ordered rows."""

    counts: Indices  # subclasses in each class
    sizes: NDArray[Any]  # rows in each subclass or, once it is solved, their weight

    @cached_property
    def classes(self) -> Indices:
        """The class of each subclass."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @cached_property
    def shares(self) -> Floats:
        return np.asarray(self.sizes / self.sizes.sum())

    @cached_property
    def starts(self) -> Indices:
        return np.asarray(np.cumsum(self.sizes) - self.sizes)

    @cached_property
    def between_pairs(self) -> Mask:
        """Marks each pair of subclasses of different classes, once."""
        return self.classes[:, None] < self.classes


def common_segments(partitions: list[Partition]) -> tuple[Indices, list[Indices]]:
    """The runs of rows, or *segments*, that are left when the cuts of all the partitions are made.

    Gives each segment's first row and, for each partition, the subclass of every segment.
    """
    starts = np.unique(np.concatenate([partition.starts for partition in partitions]))
    return starts, [np.searchsorted(p.starts, starts, side="right") - 1 for p in partitions]


@dataclass(frozen=True, eq=False)
class Ordering:
    """`rows` holds the rows' numbers, class after class, and each class as `order_class` has it.

    `caps` is the most subclasses that each class can be cut into. A subclass needs two rows, and a
    class can have no more subclasses than it has distinct rows.
    """

    rows: Indices
    class_sizes: Indices
    caps: Indices

    @classmethod
    def whole_classes(cls, class_sizes: Indices) -> Self:
        """For rows that are sorted by class, when no class is to be cut."""
        return cls(np.arange(class_sizes.sum()), class_sizes, np.ones_like(class_sizes))

    @classmethod
    def of(cls, kernel: Kernel, pairwise: Floats, labels: Indices) -> Self:
        """Order rows that are sorted by class, by the distances that a kernel sees."""
        orders, caps, sizes = [], [], np.bincount(labels)
        for stop, size in zip(np.cumsum(sizes), sizes, strict=True):
            own = slice(stop - size, stop)
            distances = kernel.distances(pairwise[own, own])
            orders.append(own.start + order_class(distances))
            caps.append(min(size // 2, _count_distinct(distances)))
        return cls(np.concatenate(orders), sizes, np.maximum(caps, 1))

    @classmethod
    def of_points(cls, points: Floats, labels: Indices) -> Self:
        """Order rows that need not be sorted, with memory in proportion to their number."""
        members = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
        caps = [min(len(rows) // 2, len(np.unique(points[rows], axis=0))) for rows in members]
        orders = [rows[_order_points(points[rows])] for rows in members]
        return cls(np.concatenate(orders), np.bincount(labels), np.maximum(caps, 1))

    def with_least_size(self, rows: int) -> Self:
        """Allow no cut that leaves a subclass with fewer rows than this."""
        return replace(self, caps=np.clip(self.class_sizes // rows, 1, self.caps))

    def cut(self, n_subclasses: int | Indices) -> Partition:
        """Cut each class into equal runs of rows. The middle run also takes the remainder."""
        counts = np.minimum(n_subclasses, self.caps)
        sizes = np.repeat(self.class_sizes // counts, counts)
        sizes[np.cumsum(counts) - counts + counts // 2] += self.class_sizes % counts
        return Partition(counts, sizes)

    def candidates(
        self, n_subclasses: Indices | None = None, most: int = MOST_SUBCLASSES
    ) -> list[Partition]:
        """The one partition asked for, or one for each count of subclasses up to `most`."""
        if n_subclasses is not None:
            return [self.cut(n_subclasses)]
        return [self.cut(h) for h in range(1, min(most, self.caps.max()) + 1)]

    def labels(self, partition: Partition) -> Indices:
        """Each row's subclass, numbered across all classes."""
        labels = np.empty_like(self.rows)
        labels[self.rows] = np.repeat(np.arange(len(partition.sizes)), partition.sizes)
        return labels
