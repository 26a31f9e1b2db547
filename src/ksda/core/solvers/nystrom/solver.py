"""Kernel ridge restricted to landmarks. It sees the rows a block at a time, and keeps none."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ksda._utils.arrays import Floats, Indices, Precision, row_blocks
from ksda._utils.workers import SERIAL, Workers
from ksda.core.folds import Folds
from ksda.core.kernels.base import Kernel
from ksda.core.kernels.operations import TILE
from ksda.core.solvers.base import Features, KernelExpansion, Solution, Solver
from ksda.core.solvers.nystrom.direct import solve_directly
from ksda.core.solvers.nystrom.equations import KernelBlock, NystromFit, Sums
from ksda.core.solvers.nystrom.iterative import solve_iteratively
from ksda.core.solvers.nystrom.landmarks import Landmarks
from ksda.core.streams import LocalStream, Stream

# A block of rows: their features, the number of each one's target, their folds and any weights.
FeatureBlock = tuple[Floats, Indices, Indices, Floats | None]


@dataclass(frozen=True, eq=False)
class StreamedSolution:
    """The fit on all rows and one without each fold. `blocks` holds the rows' kernel values."""

    expansion: KernelExpansion
    landmarks: Landmarks
    fit: NystromFit
    sums: Sums
    blocks: Stream[KernelBlock]

    def scores(self) -> list[Floats]:
        """Every row's fitted scores, and its held-out ones. The rows must be in this process."""
        by_block = self.blocks.map(lambda each: np.hstack(self.fit.scores(each.values, each.folds)))
        like = np.empty((0, 2 * len(self.expansion.intercept)))
        return np.hsplit(by_block.stack(like, "Scoring"), 2)


@dataclass(frozen=True, eq=False)
class NystromSolver(Solver):
    """`centres` holds the landmarks' features, and `shares` how many rows each stands for.

    It makes one pass in float64, unless it `is_iterative`. Conjugate gradients make a pass for
    each step, and are far faster if the solver `keeps_blocks` of kernel values between those.
    """

    centres: Floats
    shares: Floats | None = None
    is_iterative: bool = False
    dtype: Precision = np.float64
    keeps_blocks: bool = False

    def solve(
        self,
        kernel: Kernel,
        features: Features,
        targets: Floats,
        alpha: float,
        folds: Folds,
        workers: Workers = SERIAL,
    ) -> Solution:
        def block(rows: slice) -> FeatureBlock:
            numbers = targets[rows].argmax(axis=1)
            return features[rows], numbers, folds.numbers[rows], folds.weights[rows]

        blocks = LocalStream(row_blocks(len(targets), TILE), block, len(targets), workers)
        found = self.solve_blocks(kernel, blocks, targets.shape[1], alpha, workers)
        return Solution(found.expansion, *found.scores())

    def solve_blocks(
        self,
        kernel: Kernel,
        blocks: Stream[FeatureBlock],
        n_outputs: int,
        alpha: float,
        workers: Workers,
    ) -> StreamedSolution:
        """The same for rows that need not be in memory, or even on this machine."""
        landmarks = Landmarks.of(kernel, self.centres, self.dtype, self.shares)
        values = blocks.map(partial(_kernel_block, landmarks))
        values = values.kept("Kernel blocks") if self.keeps_blocks else values
        method = solve_iteratively if self.is_iterative else solve_directly
        fit, sums = method(values, landmarks, alpha, n_outputs, workers)
        # Each fold's fit gets the mean of all the targets, for the reason in `with_common_mean`.
        fit = replace(fit, intercepts=fit.intercepts + sums.target_means[0] - sums.target_means)
        coefficients = fit.coefficients[0].T
        intercept = fit.intercepts[0] - landmarks.offset @ coefficients
        expansion = KernelExpansion(kernel, self.centres, coefficients, intercept)
        return StreamedSolution(expansion, landmarks, fit, sums, values)


def _kernel_block(landmarks: Landmarks, block: FeatureBlock) -> KernelBlock:
    return KernelBlock(landmarks(block[0]), *block[1:])
