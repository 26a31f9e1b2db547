"""The criteria's sums for a caller's own rows, under the RBF kernel and with no scaling."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ksda._utils import validation
from ksda._utils.arrays import Floats
from ksda._utils.workers import Workers
from ksda.core.criteria.block_sums import BlockSummer
from ksda.core.kernels.operations import pairwise_square
from ksda.core.kernels.radial import RBF
from ksda.core.representations.scalings import ColumnStatistics
from ksda.core.rows import Rows
from ksda.core.subclasses.ordering import Ordering


def block_summer(
    X: ArrayLike, y: ArrayLike, counts: Sequence[object], workers: Workers, most_rows: int = 2**62
) -> tuple[BlockSummer, Floats]:
    """For the classes cut into each count of subclasses. Also gives the rows' squared distances."""
    X, classes, labels = validation.labelled_rows(X, y)
    random = np.random.default_rng(0)
    rows = Rows.arrange(X, labels, np.arange(len(X)), random).sample(most_rows, random)
    points = ColumnStatistics(rows.X).centred()(rows.X)
    distances = pairwise_square(RBF(), points, points, workers)
    ordering = Ordering.of(RBF(), distances, rows.labels)
    partitions = [ordering.cut(validation.subclass_counts(h, len(classes))) for h in counts]
    distinct = list({partition.counts.tobytes(): partition for partition in partitions}.values())
    return BlockSummer(distances, ordering, distinct, workers), distances
