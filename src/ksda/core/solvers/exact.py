"""The solver for a few thousand rows: one factorisation of the whole Gram matrix."""

from dataclasses import dataclass

import numpy as np

from ksda._utils.arrays import Floats, Precision
from ksda._utils.workers import SERIAL, Workers
from ksda.core.folds import Folds
from ksda.core.kernels.base import Kernel
from ksda.core.kernels.operations import lower_gram
from ksda.core.solvers.base import Features, KernelExpansion, Solution, Solver
from ksda.core.solvers.ridge import RidgeFit, fit_ridge, in_least_precision

# On fewer rows, BLAS's own threads gain little. They also keep their cores busy for a while after
# each call, which slows our threads.
_ROWS_WORTH_THREADS = 1500


@dataclass(frozen=True)
class ExactSolver(Solver):
    """With `may_round` it uses float32, where that keeps nearly three digits of the scores."""

    may_round: bool = False

    def solve(
        self,
        kernel: Kernel,
        features: Features,
        targets: Floats,
        alpha: float,
        folds: Folds,
        workers: Workers = SERIAL,
    ) -> Solution:
        points = features[:]
        centres = kernel.centres(points, folds.positions)

        def fit(dtype: Precision) -> RidgeFit:
            gram = lower_gram(kernel, points, centres, dtype, workers)
            with workers.lend_to_blas(len(gram) >= _ROWS_WORTH_THREADS):
                return fit_ridge(gram, alpha / folds.weights, targets, folds.shared_units)

        found = in_least_precision(fit, kernel, alpha, folds) if self.may_round else fit(np.float64)
        expansion = KernelExpansion(kernel, centres, found.coefficients, found.intercept)
        return Solution(expansion, found.fitted, with_common_mean(found.held_out, targets, folds))


def held_out_scores(
    kernel: Kernel, pairwise: Floats, targets: Floats, alpha: float, folds: Folds, workers: Workers
) -> Floats:
    """The solver's held-out scores, for a search that tries many widths on one `pairwise`."""

    def fit(dtype: Precision) -> RidgeFit:
        kernel.lower_values(pairwise, gram := np.empty(pairwise.shape, dtype))
        with workers.lend_to_blas(len(gram) >= _ROWS_WORTH_THREADS):
            return fit_ridge(gram, alpha / folds.weights, targets, folds.shared_units)

    return with_common_mean(in_least_precision(fit, kernel, alpha, folds).held_out, targets, folds)


def with_common_mean(held_out: Floats, targets: Floats, folds: Folds) -> Floats:
    """Shift held-out scores, as if each fit had known the mean of all the targets.

    A fit without a row knows only the mean of the others, which is low wherever the row's own
    target is high. On pure noise, that alone would let a classifier read the label from the score.
    """
    weights, total = folds.weights, folds.weights.sum()
    pulls = weights[:, None] * (targets - weights @ targets / total)
    shift = pulls / (total - weights)[:, None]
    for rows in folds.shared_units:
        others = total - weights[rows].sum(axis=1)
        shift[rows] = pulls[rows].sum(axis=1, keepdims=True) / others[:, None, None]
    return np.asarray(held_out + shift)
