"""One pass over half of a Gram matrix, in cache-sized tiles, summing by segments of rows."""

from functools import partial

import numpy as np

from ksda._utils.arrays import Floats, Indices, indicators, row_blocks
from ksda._utils.workers import Workers
from ksda.core.kernels.base import Kernel

_TILE = 168


class SegmentSums:
    """Sums of k and k², with their derivatives k' in log σ, over segments of ordered rows.

    A radial kernel is summed as k − 1. That changes no centred quantity, and avoids
    cancellation at large σ, where every k is nearly 1.
    """

    def __init__(self, pairwise: Floats, order: Indices, starts: Indices, workers: Workers) -> None:
        self._workers = workers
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
        self._tiles = workers.map(gather, range(len(self._strips)), parallel=self._parallel)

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
        run = self._workers.stream if self._parallel else map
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
