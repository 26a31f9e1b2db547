"""Kernel ridge on all rows by one Cholesky factorisation, with exact held-out predictions.

An unpenalised intercept is the same as centring in feature space. With G = (K + αI)⁻¹:

    b = 1'GY / 1'G1        P = G − G11'G / 1'G1        A = PY

The fit is K A + b, and its residual is αA. Refitting without the rows g leaves them the residual
(P_gg)⁻¹ A_g. G is never formed: with W the inverse Cholesky factor, G = W'W.
"""

from dataclasses import dataclass

import numpy as np

from ksda.arrays import Floats, Precision
from ksda.compute import lapack
from ksda.compute.workers import Workers
from ksda.holdout import Holdout
from ksda.kernels.functions import Kernel

# Below this BLAS's threads gain little, and go on spinning afterwards at the pool's expense.
_ROWS_WORTH_THREADS = 1500


@dataclass(frozen=True, eq=False)
class RidgeFit:
    """`refits` holds each row's prediction by a model fitted without the row's unit."""

    coefficients: Floats
    intercept: Floats
    fitted: Floats
    refits: Floats


def solve_exactly(
    pairwise: Floats,
    kernel: Kernel,
    alpha: float,
    targets: Floats,
    holdout: Holdout,
    workers: Workers,
    dtype: Precision = np.float64,
) -> RidgeFit:
    """Raises LinAlgError when K + αI is not positive definite."""
    factor = kernel.lower_gram(pairwise, dtype, workers)
    factor.flat[:: len(factor) + 1] += alpha
    with workers.lend_to_blas(len(factor) >= _ROWS_WORTH_THREADS):
        lapack.cholesky(factor)
        lapack.invert_lower(factor)
    right: Floats = np.column_stack([targets, np.ones(len(targets))]).astype(dtype, copy=False)
    solved = ((right.T @ factor.T) @ factor).T.astype(np.float64, copy=False)
    inverse_ones = solved[:, -1]
    total = inverse_ones.sum()
    intercept = inverse_ones @ targets / total
    coefficients = solved[:, :-1] - np.outer(inverse_ones, intercept)

    diagonal = np.einsum("ij,ij->j", factor, factor) - inverse_ones**2 / total
    residuals = coefficients / diagonal[:, None]
    for rows in holdout.batches:
        columns = factor[rows.min() :].T[rows]
        ones = inverse_ones[rows]
        blocks = columns @ columns.mT - ones[:, :, None] * (ones[:, None, :] / total)
        residuals[rows] = np.linalg.solve(blocks, coefficients[rows])
    return RidgeFit(coefficients, intercept, targets - alpha * coefficients, targets - residuals)


def held_out_scores(refits: Floats, targets: Floats, holdout: Holdout) -> Floats:
    """Refits with the mean of all targets in place of the mean of the others.

    The others' mean is low wherever a row's own target is high. On pure noise that alone
    would let a classifier read the label back from the score.
    """
    centred = targets - targets.mean(axis=0)
    shift = centred / (len(targets) - 1)
    for rows in holdout.batches:
        shift[rows] = centred[rows].sum(axis=1, keepdims=True) / (len(targets) - rows.shape[1])
    return np.asarray(refits + shift)
