"""Criteria that score a width σ and a division into subclasses, and the search for the best.

Every criterion is built from sums over blocks of the Gram matrix. For subclasses s and t, of n_s
and n_t rows, K_st is their block and J_s centres n_s rows:

    T_st = ‖J_s K_st J_t‖² = Σk² − Σ(row sums)²/n_t − Σ(column sums)²/n_s + (Σk)²/(n_s n_t)
    d_st = mean(K_ss) − 2 mean(K_st) + mean(K_tt)

T_st is the trace of the product of their scatter matrices in feature space, and d_st the squared
distance between their means. The criteria come first, then how the sums are computed, and last the
search for σ.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise as neighbours

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, indicators, row_blocks
from ksda._utils.workers import in_parallel, streamed
from ksda.core.distances import typical_distance
from ksda.core.kernel import RBF, Kernel, pairwise_square
from ksda.core.representations.scalings import ColumnStatistics
from ksda.core.rows import Rows
from ksda.core.subclasses import Ordering, Partition, common_segments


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


def homoscedasticity(sums: BlockSums) -> tuple[float, float]:
    """Q = Q1·Q2 and its derivative in log σ, over pairs of subclasses of different classes.

    Q1 = mean of T_st / (T_ss + T_tt) is ½ when the scatter matrices are equal.
    Q2 = Σ p_s p_t d_st is the between-subclass scatter.
    """
    pairs, products = sums.partition.between_pairs, sums.scatter_products
    own = np.diagonal(products, axis1=1, axis2=2)
    total = own[:, :, None] + own[:, None, :]
    inverse = np.divide(1.0, total[0], out=np.zeros(pairs.shape), where=pairs & (total[0] > 0))
    ratio = products[0] * inverse
    likeness = ratio.sum() / pairs.sum()
    likeness_slope = np.vdot(products[1] - ratio * total[1], inverse) / pairs.sum()

    spread, spread_slope = sums.between_scatter
    return float(likeness * spread), float(likeness_slope * spread + likeness * spread_slope)


# Keeps the ratio finite when no subclass has any spread.
_FLOOR = 1e-12


def fisher_ratio(sums: BlockSums) -> tuple[float, float]:
    """Q2 / Σ p_s tr(Σ_s), and its derivative in log σ."""
    between, between_slope = sums.between_scatter
    if between <= 0:
        return 0.0, 0.0
    within, within_slope = sums.variances @ sums.partition.shares
    if within <= _FLOOR * between:
        return 1 / _FLOOR, 0.0
    ratio = between / within
    return float(ratio), float((between_slope - ratio * within_slope) / within)


def negated_divergence(sums: BlockSums) -> tuple[float, float]:
    """Minus the mean of ‖Σ_s − Σ_t‖² between classes, and its derivative in log σ."""
    sizes = sums.partition.sizes
    products = sums.scatter_products / np.outer(sizes, sizes)
    own = np.diagonal(products, axis1=1, axis2=2)
    gaps = own[:, :, None] + own[:, None, :] - 2 * products
    value, slope = -gaps[:, sums.partition.between_pairs].mean(axis=1)
    return float(value), float(slope)


# A criterion returns a value to maximise and its derivative in log σ.
Criterion = Callable[[BlockSums], tuple[float, float]]
CRITERIA: dict[str, Criterion] = {
    "homoscedastic": homoscedasticity,
    "fisher": fisher_ratio,
    "bregman": negated_divergence,
}


# --- Computing the sums ---
#
# The subclasses of every partition are made of the same few segments (see `common_segments`). So
# one pass over half of the Gram matrix, in tiles that fit the cache, serves all the partitions.


# T_st is a difference of sums of size Σk², so anything this much smaller is rounding error.
_NOISE = 1e-13
_SUMS_WORTH_THREADS = 200_000


class BlockSummer:
    """Computes `BlockSums` at any σ for some partitions, from the rows' square `pairwise`."""

    def __init__(
        self,
        pairwise: Floats,
        ordering: Ordering,
        partitions: list[Partition],
    ) -> None:
        self.partitions = partitions
        # The diagonal of what is summed. For a kernel without a width, `pairwise` is k itself. For
        # a radial one, the distances and the k − 1 that is summed both have zeros there.
        self._diagonal = np.diag(pairwise)[ordering.rows]
        starts, divisions = common_segments(partitions)
        self._segment_sums = SegmentSums(pairwise, ordering.rows, starts)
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
        return in_parallel(lambda cut: merge(*cut), cuts, worthwhile=parallel)[::-1]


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


_TILE = 168


class SegmentSums:
    """Sums of k and k², with their derivatives k' in log σ, over segments of ordered rows.

    A radial kernel is summed as k − 1. That changes no centred quantity, and avoids
    cancellation at large σ, where every k is nearly 1.
    """

    def __init__(self, pairwise: Floats, order: Indices, starts: Indices) -> None:
        self._shape = (len(starts), 2, len(order))
        self._strips = row_blocks(len(order), _TILE)
        segment_of_row = np.searchsorted(starts, np.arange(len(order)), side="right") - 1
        self._segments: list[slice] = []
        self._membership: list[Floats] = []
        for strip in self._strips:
            first, last = segment_of_row[strip][[0, -1]]
            self._segments.append(slice(first, last + 1))
            self._membership.append(indicators(segment_of_row[strip] - first, last + 1 - first).T)

        def gather(index: int) -> list[Floats]:
            rows = pairwise[order[self._strips[index]]]
            return [rows.take(order[columns], axis=1) for columns in self._strips[: index + 1]]

        self._parallel = len(self._strips) > 2
        self._tiles = in_parallel(gather, range(len(self._strips)), worthwhile=self._parallel)

    def __call__(self, kernel: Kernel, *, quick: bool) -> tuple[Floats, Floats]:
        """Return (row sums, squares).

        Row sums, segments × 2 × rows, hold each row's Σk and Σk' within each segment.
        Squares, 2 × segments × segments, hold each block's Σk² and Σk·k'.

        `quick` computes k − 1 in float32. The sums stay in float64, so they are exact for a Gram
        matrix whose entries are off by one part in ten million.
        """
        row_sums = np.zeros(self._shape)
        squares = np.zeros((2, self._shape[0], self._shape[0]))
        indices = range(len(self._strips))[::-1]
        sum_strip = partial(self._sum_strip, kernel=kernel, quick=quick)
        run = streamed if self._parallel else map
        for index, (across, down) in zip(indices, run(sum_strip, indices), strict=True):
            strip, segments = self._strips[index], self._segments[index]
            row_sums[:, :, strip] += across.transpose(1, 0, 2)
            row_sums[segments, :, : strip.stop] += down[:2].transpose(1, 0, 2)
            for other in range(index + 1):
                block = down[2:, :, self._strips[other]] @ self._membership[other].T
                squares[:, segments, self._segments[other]] += block
                if other < index:
                    squares[:, self._segments[other], segments] += block.transpose(0, 2, 1)
        return row_sums, squares

    def _sum_strip(self, index: int, kernel: Kernel, quick: bool) -> tuple[Floats, Floats]:
        """Sum one strip of the lower triangle along its rows, and down its columns.

        The matrix is symmetric, so the sums down are those along the rows of the upper triangle.
        """
        strip, own = self._strips[index], self._membership[index]
        across = np.zeros((2, self._shape[0], strip.stop - strip.start))
        down = np.empty((4, len(own), strip.stop))
        for other, tile in enumerate(self._tiles[index]):
            terms = np.empty((4, *tile.shape))  # k, k', k² and k·k'
            kernel.values_and_slopes(tile, terms, may_round=quick)
            np.multiply(terms[:2], terms[0], out=terms[2:])
            down[:, :, self._strips[other]] = own @ terms
            if other < index:
                across[:, self._segments[other]] += self._membership[other] @ terms[:2].mT
        return across, down


def block_summer(
    X: ArrayLike, y: ArrayLike, counts: Sequence[object], most_rows: int = 2**62
) -> tuple[BlockSummer, Floats]:
    """For the classes cut into each count of subclasses. Also gives the rows' squared distances."""
    X, classes, labels = validation.labelled_rows(X, y)
    random = np.random.default_rng(0)
    rows = Rows.arrange(X, labels, np.arange(len(X)), random).sample(most_rows, random)
    points = ColumnStatistics(rows.X).centred()(rows.X)
    distances = pairwise_square(RBF(), points, points)
    ordering = Ordering.of(RBF(), distances, rows.labels)
    partitions = [ordering.cut(validation.subclass_counts(h, len(classes))) for h in counts]
    distinct = list({partition.counts.tobytes(): partition for partition in partitions}.values())
    return BlockSummer(distances, ordering, distinct), distances


# --- The search for σ and the subclasses ---
#
# One pass over the Gram matrix, at one σ, gives the criterion's value and slope for every
# partition. So all the partitions are searched together. A cubic through each two neighbouring
# passes predicts any peak between them, and the next pass goes to the highest peak that is
# predicted.


_STARTS = (0.12, 0.5, 1.5)  # multiples of the starting σ: a criterion can have several peaks
_REACH = math.log(100)
_STEP = math.log(4)  # outwards, while the criterion still rises at an end of the passes so far
_MOST_PASSES = 40


@dataclass(frozen=True, eq=False)
class Bandwidth:
    """The best width and partition. `at_bound` says that the search ended at its limit."""

    kernel: Kernel
    partition: Partition
    at_bound: bool
    tried: dict[Kernel, Floats]  # the criterion at each width, for each partition


def starting_sigma(pairwise: Floats, kernel: Kernel) -> float:
    """The paper's first σ, from the mean distance. If outliers rule that, the median is used."""
    by_mean = kernel.sigma_at(float(pairwise.mean()))
    by_median = kernel.sigma_at(typical_distance(pairwise))
    return by_mean if 0 < by_mean < 10 * by_median else by_median


def search_bandwidth(
    summer: BlockSummer, criterion: Criterion, start: Kernel, tolerance: float = 0.003
) -> Bandwidth:
    """Search log σ within a factor of 100 of `start`, to within `tolerance`."""
    passes: dict[float, Floats] = {}  # by log(σ / σ0): partitions × (value, slope)

    def kernel_at(offset: float) -> Kernel:
        return start.widened(math.exp(offset))

    def visit(offset: float) -> None:
        all_sums = summer(kernel_at(offset), quick=True)
        passes[offset] = np.array([criterion(sums) for sums in all_sums])

    def curve(index: int) -> list[tuple[float, float, float]]:
        return [(x, passes[x][index, 0], passes[x][index, 1]) for x in sorted(passes)]

    for factor in _STARTS:
        visit(math.log(factor))
    while len(passes) < _MOST_PASSES:
        to_beat = max(result[:, 0].max() for result in passes.values())
        to_beat += 1e-7 * abs(to_beat)
        prospects = [
            (hope, offset)
            for index in range(len(summer.partitions))
            for hope, offset in _prospects(curve(index))
            if hope > to_beat and min(abs(offset - seen) for seen in passes) > tolerance
        ]
        if not prospects:
            break
        visit(max(prospects)[1])

    # Of equal values, as when no subclass has any spread, take the σ nearest the start.
    best = max(passes, key=lambda offset: (passes[offset][:, 0].max(), -abs(offset)))
    partition = summer.partitions[passes[best][:, 0].argmax()]
    tried = {kernel_at(offset): passes[offset][:, 0] for offset in sorted(passes)}
    return Bandwidth(kernel_at(best), partition, abs(best) > _REACH - 2 * tolerance, tried)


def _prospects(curve: list[tuple[float, float, float]]) -> list[tuple[float, float]]:
    """(hoped-for value, place) for each possible peak of a curve of (place, value, slope)."""
    prospects = []
    for (place, value, slope), direction in ((curve[0], -1), (curve[-1], 1)):
        if slope * direction > 0:
            further = min(max(place + direction * _STEP, -_REACH), _REACH)
            prospects.append((value + 2 * abs(slope) * _STEP, further))
    for (left, low, left_slope), (right, high, right_slope) in neighbours(curve):
        width = right - left
        # The cubic low + c·t + b·t² + a·t³ on 0 ≤ t ≤ 1 matches both values and slopes.
        c = left_slope * width
        b = 3 * (high - low) - 2 * c - right_slope * width
        a = high - low - b - c
        discriminant = b * b - 3 * a * c
        if discriminant <= 0 or math.sqrt(discriminant) == b:
            continue
        t = c / (math.sqrt(discriminant) - b)
        if 0 < t < 1:
            peak = low + t * (c + t * (b + t * a))
            # A cubic over a wide interval can fall short, so hope for twice its rise.
            prospects.append((2 * peak - max(low, high), left + t * width))
    return prospects
