"""The search for the σ and the subclasses that maximise a criterion.

One pass over the Gram matrix, at one σ, gives the criterion's value and slope for every partition.
So all the partitions are searched together. A cubic through each two neighbouring passes predicts
any peak between them, and the next pass goes to the highest peak that is predicted.
"""

import math
from dataclasses import dataclass
from itertools import pairwise as neighbours

import numpy as np

from ksda._utils.arrays import Floats
from ksda.core.criteria.block_sums import BlockSummer
from ksda.core.criteria.named import Criterion
from ksda.core.kernels.base import Kernel
from ksda.core.kernels.distances import typical_distance
from ksda.core.subclasses.ordering import Partition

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


def best_at(summer: BlockSummer, criterion: Criterion, kernel: Kernel) -> Bandwidth:
    """Choose only the partition, for a kernel that is already fixed."""
    values = np.array([criterion(sums)[0] for sums in summer(kernel)])
    return Bandwidth(kernel, summer.partitions[values.argmax()], False, {kernel: values})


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
