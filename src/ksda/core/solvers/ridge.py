"""Kernel ridge by one Cholesky factorisation, with exact held-out predictions.

K is the n × n Gram matrix and Y the targets. The fit is K A + b, with coefficients A and an
intercept b. The intercept has no penalty, which is the same as centring the rows in feature space.
With D the diagonal matrix of α over each row's weight, and G = (K + D)⁻¹:

    b = 1'GY / 1'G1        P = G − G11'G / 1'G1        A = PY

The residuals are DA. A refit without the rows g would leave those rows the residuals (P_gg)⁻¹ A_g,
so no refit is needed. G is never formed: with W the inverse of the Cholesky factor, G = W'W.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ksda._utils.arrays import Floats, Indices, Precision
from ksda._utils.workers import lend_to_blas
from ksda.core.devices import PROCESSOR, Device, Placed, device_of
from ksda.core.kernel import Kernel
from ksda.core.rows import Folds
from ksda.core.solvers.base import Features, KernelExpansion, Solution, Solver

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class RidgeFit:
    """`held_out` holds each row's scores from a model fitted without the row's unit."""

    coefficients: Floats
    intercept: Floats
    fitted: Floats
    held_out: Floats


def in_least_precision(
    fit: Callable[[Precision], Result], kernel: Kernel, alpha: float, folds: Folds
) -> Result:
    """Call `fit` with float32 where that is safe and saves time, or else with float64.

    If rounding makes the first fail, the second is tried.
    """
    n_rows = len(folds.weights)
    is_safe = kernel.width and alpha / folds.weights.max() >= _least_float32_ridge(n_rows)
    if is_safe and n_rows >= 64:
        with suppress(np.linalg.LinAlgError):
            return fit(np.float32)
    return fit(np.float64)


def _least_float32_ridge(n_rows: int) -> float:
    """With a ridge of at least this, float32 keeps nearly three digits of the held-out error."""
    return 5e-7 * max(n_rows, 400)


def fit_ridge(gram: Placed, ridges: Floats, targets: Floats, units: list[Indices]) -> RidgeFit:
    """Fit the targets, and find the held-out scores. `ridges` is the diagonal of D.

    `gram` is the lower triangle of K with zeros above, and is overwritten. `units` lists the rows
    that are held out together, as `Folds.shared_units` does. Any other row is held out alone.

    Raises LinAlgError when K + D is not positive definite.
    """
    factor, device = gram, device_of(gram)
    xp, put = device.xp, device.put
    xp.reshape(factor, (-1,))[:: len(factor) + 1] += put(ridges)
    has_digit_to_spare = ridges.min() >= 10 * _least_float32_ridge(len(factor))
    device.invert_cholesky(factor, may_round=factor.dtype == xp.float32 and has_digit_to_spare)
    solved = device.multiply_by_square(factor, np.vstack([targets.T, np.ones(len(targets))])).T
    coefficients, intercept, inverse_ones = _with_intercept(solved, targets)
    total = inverse_ones.sum()

    diagonal = device.column_squares(factor) - inverse_ones**2 / total
    residuals = coefficients / diagonal[:, None]
    for rows in units:
        columns = factor[int(rows.min()) :].T[put(rows)]
        ones = put(inverse_ones[rows])
        blocks = columns @ columns.mT - ones[:, :, None] * (ones[:, None, :] / float(total))
        residuals[rows] = device.get(xp.linalg.solve(blocks, put(coefficients[rows])))
    fitted = targets - ridges[:, None] * coefficients
    return RidgeFit(coefficients, intercept, fitted, targets - residuals)


def _with_intercept(solved: Floats, targets: Floats) -> tuple[Floats, Floats, Floats]:
    """A, b and G1, from the columns of GY followed by G1."""
    inverse_ones = solved[:, -1].astype(np.float64)
    intercept = inverse_ones @ targets / inverse_ones.sum()
    return solved[:, :-1] - inverse_ones[:, None] * intercept, intercept, inverse_ones


# --- The solver for a few thousand rows, which factorises the whole Gram matrix ---


# On fewer rows, BLAS's own threads gain little. They also keep their cores busy for a while after
# each call, which slows our threads.
_ROWS_WORTH_THREADS = 1500


@dataclass(frozen=True)
class ExactSolver(Solver):
    """With `may_round` it uses float32, where that keeps nearly three digits of the scores."""

    may_round: bool = False
    device: Device = PROCESSOR

    def solve(
        self, kernel: Kernel, features: Features, targets: Floats, alpha: float, folds: Folds
    ) -> Solution:
        points = features[:]
        centres = kernel.centres(points, folds.positions)
        placed = self.device.put(points)
        placed_centres = placed if centres is points else self.device.put(centres)

        def fit(dtype: Precision) -> RidgeFit:
            gram = self.device.lower_gram(kernel, placed, placed_centres, dtype)
            with lend_to_blas(len(gram) >= _ROWS_WORTH_THREADS):
                return fit_ridge(gram, alpha / folds.weights, targets, folds.shared_units)

        found = in_least_precision(fit, kernel, alpha, folds) if self.may_round else fit(np.float64)
        expansion = KernelExpansion(kernel, centres, found.coefficients, found.intercept)
        return Solution(expansion, found.fitted, with_common_mean(found.held_out, targets, folds))


def held_out_scores(
    kernel: Kernel, pairwise: Floats, targets: Floats, alpha: float, folds: Folds
) -> Floats:
    """The solver's held-out scores, for a search that tries many widths on one `pairwise`."""

    def fit(dtype: Precision) -> RidgeFit:
        kernel.lower_values(pairwise, gram := np.empty(pairwise.shape, dtype))
        with lend_to_blas(len(gram) >= _ROWS_WORTH_THREADS):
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
