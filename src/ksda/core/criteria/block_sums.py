"""The sums over blocks of the Gram matrix from which the criteria are built.

For subclasses s and t, of n_s and n_t rows, K_st is their block and J_s centres n_s rows:

    T_st = ‖J_s K_st J_t‖² = Σk² − Σ(row sums)²/n_t − Σ(column sums)²/n_s + (Σk)²/(n_s n_t)
    d_st = mean(K_ss) − 2 mean(K_st) + mean(K_tt)

T_st is the trace of the product of their scatter matrices in feature space, and d_st the squared
distance between their means. The subclasses of every partition are made of the same few segments
(see `common_segments`), so one pass that sums by segment serves all the partitions.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from ksda._utils.arrays import Floats
from ksda._utils.workers import SERIAL, Workers
from ksda.core.criteria.segment_sums import SegmentSums
from ksda.core.kernels.base import Kernel
from ksda.core.subclasses.ordering import Ordering, Partition, common_segments

# T_st is a difference of sums of size Σk², so anything this much smaller is rounding error.
_NOISE = 1e-13
_SUMS_WORTH_THREADS = 200_000


@dataclass(frozen=True, eq=False)
class BlockSums:
    """Arrays of 2 × subclasses × subclasses: the values, and then their derivatives in log σ."""

    partition: Partition
    scatter_products: Floats  # T
    mean_distances: Floats  # d
    variances: Floats  # mean(diag K_ss) − mean(K_ss), as 2 × subclasses

    @property
    def between_scatter(self) -> Floats:
        """Q2 = Σ p_s p_t d_st, over pairs of subclasses of different classes."""
        shares = self.partition.shares
        return (self.mean_distances * self.partition.between_pairs) @ shares @ shares


class BlockSummer:
    """Computes `BlockSums` at any σ for some partitions, from the rows' square `pairwise`."""

    def __init__(
        self,
        pairwise: Floats,
        ordering: Ordering,
        partitions: list[Partition],
        workers: Workers = SERIAL,
    ) -> None:
        self.partitions = partitions
        self._workers = workers
        # The diagonal of what is summed. For a kernel without a width, `pairwise` is k itself. For
        # a radial one, the distances and the k − 1 that is summed both have zeros there.
        self._diagonal = np.diag(pairwise)[ordering.rows]
        starts, divisions = common_segments(partitions)
        self._segment_sums = SegmentSums(pairwise, ordering.rows, starts, workers)
        # Multiplying by one of these adds up the segments of each subclass.
        ones, segments = np.ones(len(starts)), np.arange(len(starts))
        self._mergers = [csr_array((ones, (subclasses, segments))) for subclasses in divisions]

    def __call__(self, kernel: Kernel, *, quick: bool = False) -> list[BlockSums]:
        """The sums for each partition. `quick` rounds the kernel's values to float32."""
        row_sums, squares = self._segment_sums(kernel, quick=quick)
        merge = partial(_merge, row_sums, squares, self._diagonal)
        # The last partition has the most subclasses and takes longest, so it is started first.
        cuts = list(zip(self.partitions, self._mergers, strict=True))[::-1]
        parallel = row_sums.size > _SUMS_WORTH_THREADS
        return self._workers.map(lambda cut: merge(*cut), cuts, parallel=parallel)[::-1]


def _merge(
    row_sums: Floats, squares: Floats, diagonal: Floats, partition: Partition, merger: csr_array
) -> BlockSums:
    sizes, starts = partition.sizes, partition.starts
    first_segments = merger.indptr[:-1]
    squares = np.add.reduceat(np.add.reduceat(squares, first_segments, 2), first_segments, 1)
    rows = (merger @ row_sums.reshape(len(row_sums), -1)).reshape(len(sizes), 2, -1)
    totals = np.add.reduceat(rows, starts, axis=2).transpose(1, 0, 2)
    row_squares = np.add.reduceat(rows * rows[:, :1], starts, axis=2).transpose(1, 0, 2)
    row_squares /= sizes[:, None]
    means = totals / np.outer(sizes, sizes)

    products = squares - row_squares - row_squares.transpose(0, 2, 1) + means * totals[0]
    products[1] *= 2
    products[:, products[0] <= _NOISE * squares[0]] = 0.0
    # A subclass without spread overlaps with nothing.
    has_spread = np.diag(products[0]) > 0
    products *= np.outer(has_spread, has_spread)

    own = np.diagonal(means, axis1=1, axis2=2)
    variances = -own
    variances[0] += np.add.reduceat(diagonal, starts) / sizes
    return BlockSums(partition, products, own[:, :, None] + own[:, None, :] - 2 * means, variances)
