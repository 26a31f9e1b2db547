"""The Nyström equations by one pass in float64: for few landmarks, or rows costly to reread."""

from contextlib import suppress
from functools import partial

import numpy as np

from ksda._utils import lapack
from ksda._utils.arrays import Floats
from ksda._utils.workers import Workers
from ksda.core.folds import N_FOLDS
from ksda.core.solvers.nystrom.equations import TRAINS_ON, KernelBlock, NystromFit, Sums
from ksda.core.solvers.nystrom.landmarks import Landmarks
from ksda.core.streams import Stream

# K'K squares the condition number, so rounding can leave it short of positive definite. These
# shares of its trace are added to its diagonal, the smallest first, until it can be factorised.
_JITTERS = (1e-16, 1e-14, 1e-12, 1e-10)

Moments = tuple[Sums, Floats]


def solve_directly(
    blocks: Stream[KernelBlock],
    landmarks: Landmarks,
    alpha: float,
    n_subclasses: int,
    workers: Workers,
) -> tuple[NystromFit, Sums]:
    sums, products = blocks.map(partial(_moments, n_subclasses)).reduce(_add, "Solving")
    penalty = alpha * landmarks.lower_gram(workers)
    means, right_sides = sums.kernel_means, sums.right_sides

    def solve(model: int) -> Floats:
        for jitter in _JITTERS:
            matrix = np.tensordot(TRAINS_ON[model], products, 1)
            size = np.trace(matrix) + np.trace(penalty)
            matrix -= np.outer(sums.model_rows[model] * means[model], means[model])
            matrix += penalty
            with suppress(np.linalg.LinAlgError):
                return lapack.solve_ridged(matrix, jitter * size, right_sides[model].T).T
        raise np.linalg.LinAlgError("The landmarks' Gram matrix is not positive definite.")

    return NystromFit.of(np.array(workers.map(solve, range(len(TRAINS_ON)))), sums), sums


def _moments(n_subclasses: int, block: KernelBlock) -> Moments:
    """One block's sums, and its part of K'K for each fold."""
    products = np.empty((N_FOLDS, block.values.shape[1], block.values.shape[1]))
    for fold in range(N_FOLDS):
        values = block.values[block.folds == fold]
        if block.weights is not None:
            values *= np.sqrt(block.weights[block.folds == fold, None])
        np.matmul(values.T, values, out=products[fold])
    return Sums.of(block, n_subclasses), products


def _add(first: Moments, second: Moments) -> Moments:
    return first[0] + second[0], first[1] + second[1]
