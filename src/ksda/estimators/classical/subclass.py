"""Subclass discriminant analysis (Zhu and Martinez, 2006)."""

import numpy as np

from ksda._utils.arrays import Floats, Indices
from ksda.core.discriminant import between_factor, subclass_means
from ksda.core.scatter import RIDGE, covariance, leading_axes, ridged, within_scatter
from ksda.core.subclasses.ordering import Ordering, Partition


def subclass_axes(
    points: Floats, subclasses: Indices, partition: Partition, ridge: float
) -> tuple[Floats, Floats]:
    root = _between_root(points, subclasses, partition)
    axes, values = leading_axes(root @ root.T, ridged(covariance(points), ridge), root.shape[1])
    # With unit variance over all rows, an axis of noise would count as much as a perfect one.
    within = np.diag(ridged(within_scatter(points @ axes, subclasses)))
    return axes / np.sqrt(within + (ridge - RIDGE) * (axes**2).sum(axis=0)), values


def most_stable(principal: Floats, ordering: Ordering, partitions: list[Partition]) -> Partition:
    """The partition whose between-subclass axes agree least with the strongest axes of all rows.

    `principal` holds the rows on those axes, so their unit vectors are the coordinate axes.
    """

    def conflict(partition: Partition) -> float:
        root = _between_root(principal, ordering.labels(partition), partition)
        axes, values, _ = np.linalg.svd(root, full_matrices=False)
        count = max(1, -(-int(np.sum(values > 1e-6 * values[0])) // 2))
        return round(float(np.sum(np.triu(axes[:count, :count]) ** 2)) / count, 6)

    return min(partitions, key=conflict)


def _between_root(points: Floats, subclasses: Indices, partition: Partition) -> Floats:
    """R, where the between-subclass scatter is R R'."""
    means = subclass_means(points, subclasses, len(partition.sizes))
    return np.asarray(means.T @ (partition.sizes[:, None] * between_factor(partition, None)))
