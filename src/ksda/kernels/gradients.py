"""Gradients of f(x) = Σ_j k(x, z_j) a_j with respect to x."""

import numpy as np

from ksda.arrays import Floats
from ksda.kernels.functions import Kernel


def euclidean_slopes(kernel: Kernel, pairwise: Floats, values: Floats) -> Floats:
    """The matrix w for which the gradient of k(x_i, z_j) is w_ij (z_j − x_i).

    The exponential kernel has a cusp at distance 0, where the mean of its slopes is 0.
    """
    if kernel.power == 2:
        return 2 * kernel.rate * values
    slopes = np.zeros_like(values)
    np.divide(kernel.rate * values, pairwise, out=slopes, where=pairwise > 0)
    return slopes


def gradient_at(kernel: Kernel, point: Floats, centres: Floats, coefficients: Floats) -> Floats:
    """The Jacobian of f at one point, features by outputs."""
    if kernel.family == "linear":
        return centres.T @ coefficients
    if not kernel.is_radial:
        steps = 1e-5 * np.maximum(np.ptp(centres, axis=0), np.finfo(float).tiny ** 0.25)
        # Forward steps stay in the domain of kernels that need non-negative input.
        change = kernel(point + np.diag(steps), centres) - kernel(point[None], centres)
        return np.asarray(change @ coefficients / steps[:, None])
    pairwise = kernel.pairwise(point[None], centres)[0]
    values = kernel.values(pairwise, out=np.empty_like(pairwise))
    if kernel.family == "laplacian":
        return np.asarray(
            np.sign(centres - point).T @ (kernel.rate * values[:, None] * coefficients)
        )
    weighted = euclidean_slopes(kernel, pairwise, values)[:, None] * coefficients
    return np.asarray(centres.T @ weighted - np.outer(point, weighted.sum(axis=0)))
