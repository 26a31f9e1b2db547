"""Kernel ridge by one Cholesky factorisation, with exact held-out predictions.

An unpenalised intercept is the same as centring in feature space. With D the diagonal of α over
each row's weight, and G = (K + D)⁻¹:

    b = 1'GY / 1'G1        P = G − G11'G / 1'G1        A = PY

The fit is K A + b, and its residual is DA. Refitting without the rows g leaves them the residual
(P_gg)⁻¹ A_g. G is never formed: with W the inverse Cholesky factor, G = W'W.
"""

from dataclasses import dataclass

import numpy as np

from ksda._utils import lapack
from ksda._utils.arrays import Floats, Indices, Precision
from ksda.kernels.functions import Kernel


@dataclass(frozen=True, eq=False)
class RidgeFit:
    """`held_out` holds each row's scores from a model fitted without the row's unit."""

    coefficients: Floats
    intercept: Floats
    fitted: Floats
    held_out: Floats


def least_precision(kernel: Kernel, alpha: float, weights: Floats) -> Precision:
    is_well_posed = kernel.is_radial and alpha / weights.max() >= _least_float32_ridge(len(weights))
    return np.float32 if is_well_posed else np.float64


def _least_float32_ridge(n_rows: int) -> float:
    """Down to this, float32 keeps nearly three digits of the held-out error."""
    return 5e-7 * max(n_rows, 200)


def fit_ridge(gram: Floats, ridges: Floats, targets: Floats, units: list[Indices]) -> RidgeFit:
    """Overwrites `gram`, a lower triangle with zeros above. `units` are `Holdout.batches`.

    Raises LinAlgError when K + D is not positive definite.
    """
    factor = gram
    factor.reshape(-1)[:: len(factor) + 1] += ridges
    if factor.itemsize == 4 and ridges.min() >= 10 * _least_float32_ridge(len(factor)):
        lapack.invert_cholesky(factor)
    else:
        lapack.cholesky(factor)
        lapack.invert_lower(factor)
    right = np.ones((targets.shape[1] + 1, len(targets)), factor.dtype)
    right[:-1] = targets.T
    solved = lapack.multiply_by_square(factor, right).T.astype(np.float64, copy=False)
    inverse_ones = solved[:, -1]
    total = inverse_ones.sum()
    intercept = inverse_ones @ targets / total
    coefficients = solved[:, :-1] - inverse_ones[:, None] * intercept

    diagonal = np.einsum("ij,ij->j", factor, factor) - inverse_ones**2 / total
    residuals = coefficients / diagonal[:, None]
    for rows in units:
        columns = factor[rows.min() :].T[rows]
        ones = inverse_ones[rows]
        blocks = columns @ columns.mT - ones[:, :, None] * (ones[:, None, :] / total)
        residuals[rows] = np.linalg.solve(blocks, coefficients[rows])
    fitted = targets - ridges[:, None] * coefficients
    return RidgeFit(coefficients, intercept, fitted, targets - residuals)
