"""What a solver regresses on: for each row, the indicator of a segment of its class."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ksda._utils.arrays import Floats, Indices
from ksda.core.kernels.distances import squared_euclidean
from ksda.core.representations.scalings import Scaling
from ksda.core.subclasses.ordering import Ordering, Partition, common_segments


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
