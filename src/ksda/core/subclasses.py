"""Cutting each class into subclasses, and making a regression's targets from those.

A class's rows are put in order from one end of it to the other, which is an `Ordering`. Cutting
that order into equal runs gives a `Partition`. `Targets` lets one regression serve several
partitions.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices, Mask, row_blocks
from ksda.core.distances import squared_euclidean, without_noise
from ksda.core.kernel import Kernel
from ksda.core.representations.scalings import Scaling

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


@dataclass(frozen=True, eq=False)
class Targets:
    """Several ways to cut the classes into subclasses, all served by one regression.

    The cuts of all those ways together part each class into *segments*. The regression has an
    output for each segment, and the score of a subclass is the sum of its segments' scores. Each
    of `divisions` gives the subclass of every segment, under one way of cutting.

    `segments` and `labels` have an entry for each of the *tuning rows*, the sample that was ordered
    and cut. Once the targets are `extended`, any other row joins the segment of the nearest tuning
    row of its class.
    """

    segments: Indices
    labels: Indices
    divisions: list[Indices]
    tuning_points: tuple[Scaling, Floats] | None = None

    @classmethod
    def of(cls, ordering: Ordering, partitions: list[Partition]) -> Self:
        starts, divisions = common_segments(partitions)
        common = Partition(np.array([len(starts)]), np.diff(starts, append=len(ordering.rows)))
        return cls(ordering.labels(common), ordering.labels(ordering.cut(1)), divisions)

    @property
    def count(self) -> int:
        return len(self.divisions[0])

    @cached_property
    def classes(self) -> Indices:
        """The class of each segment."""
        return self.labels[np.unique(self.segments, return_index=True)[1]]

    def partition(self, division: Indices, segment_sizes: Floats) -> Partition:
        classes = self.classes[np.unique(division, return_index=True)[1]]
        return Partition(np.bincount(classes), np.bincount(division, segment_sizes))

    def extended(self, division: Indices, X: Floats, scaling: Scaling) -> Self:
        """Settle on one division, and make it apply to any row. X holds the tuning rows."""
        segments = division[self.segments]
        points = (scaling, scaling(X)) if division[-1] > self.labels[-1] else None
        # Equal rows on both sides of a cut all join one side, which can leave the other empty.
        found = replace(self, segments=segments, tuning_points=points)(X, self.labels)
        used, segments = np.unique(found, return_inverse=True)
        return type(self)(segments, self.labels, [np.arange(len(used))], points)

    def __call__(self, X: Floats, labels: Indices) -> Indices:
        """The segments of any rows, once `extended`."""
        if self.tuning_points is None:
            return labels
        scaling, known_points = self.tuning_points
        found, points = np.empty_like(labels), scaling(X)
        for label in np.unique(labels):
            rows, known = labels == label, self.labels == label
            nearest = squared_euclidean(points[rows], known_points[known]).argmin(axis=1)
            found[rows] = self.segments[known][nearest]
        return found
