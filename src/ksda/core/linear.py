"""Linear methods: the scatter matrices and the eigenproblem that they share.

Every linear method ends in one generalised eigenproblem, which `leading_axes` solves. It finds the
axes along which one scatter matrix is largest against another.
"""

import numpy as np
from scipy.linalg import eigh

from ksda._utils.arrays import Floats, Indices
from ksda.core.discriminant import subclass_means

# Added to the covariance of standardised features: enough to make it invertible, and no more.
RIDGE = 1e-6
_NEGLIGIBLE = 1e-10


def leading_axes(
    wanted: Floats, against: Floats | None, most: int | None = None
) -> tuple[Floats, Floats]:
    """The strongest solutions of wanted·v = λ·against·v, with v'·against·v = 1, and their λ.

    None stands for the identity.
    """
    size = len(wanted)
    subset = None if most is None or most >= size else (size - most, size - 1)
    values, vectors = eigh(wanted, against, subset_by_index=subset, check_finite=False)
    values, vectors = np.maximum(values[::-1], 1e-300), vectors[:, ::-1]
    kept = values > _NEGLIGIBLE * values[0] if values[0] > 1e-300 else np.arange(len(values)) < 1
    return vectors[:, kept], values[kept]


def ridged(matrix: Floats, ridge: float = RIDGE) -> Floats:
    return matrix + ridge * np.eye(len(matrix))


def class_means(points: Floats, labels: Indices, weights: Floats | None = None) -> Floats:
    return subclass_means(points, labels, labels.max() + 1, weights)


def within_scatter(points: Floats, labels: Indices, weights: Floats | None = None) -> Floats:
    """The pooled covariance, divided by the number of rows."""
    residuals = points - class_means(points, labels, weights)[labels]
    if weights is not None:
        residuals *= np.sqrt(weights)[:, None]
    return residuals.T @ residuals / len(points)


def covariance(points: Floats) -> Floats:
    centred = points - points.mean(axis=0)
    return np.asarray(centred.T @ centred / len(points))


def matrix_function(matrix: Floats, power: float | None = None) -> Floats:
    """A power of a positive definite matrix, or by default its logarithm."""
    values, vectors = np.linalg.eigh(matrix)
    values = np.maximum(values, np.finfo(float).eps * values[-1])
    return np.asarray(vectors * (np.log(values) if power is None else values**power) @ vectors.T)
