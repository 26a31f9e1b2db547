"""FALKON's preconditioner (Rudi, Carratino and Rosasco, 2017), and when float32 can hold it.

The landmarks stand in for all rows: K'K ≈ K_mm D K_mm, where the diagonal D counts the rows that
each stands for. With K_mm = L L' and L'DL + αI = M M', the system matrix is close to (L M)(L M)'.
"""

import math

import numpy as np

from ksda._utils import lapack
from ksda._utils.arrays import Floats
from ksda._utils.triangular import lower_square
from ksda._utils.workers import Workers
from ksda.core.kernels.base import Kernel
from ksda.core.solvers.nystrom.landmarks import Landmarks

# Rounding errors swamp a solve once a typical pivot is under about 20 times `_jitter`. This bound
# on that ratio leaves a margin.
_LEAST_PIVOT = 50


def preconditioner(
    landmarks: Landmarks, alpha: float, n_rows: float, workers: Workers
) -> tuple[Floats, Floats]:
    """L, the outer factor, and M, the inner."""
    size = len(landmarks.points)
    # D uses the square roots of the shares. In trials that saved as many steps as the shares
    # themselves, and unlike them it added no steps on noisy classes.
    counts = np.sqrt(landmarks.shares)
    counts *= n_rows / counts.sum()
    for caution in (1, 10, 100):
        outer = landmarks.lower_gram(workers)
        jitter = caution * _jitter(outer.dtype, size) * np.trace(outer) / size
        try:
            with workers.lend_to_blas():
                lapack.cholesky(outer, jitter)
            inner = lower_square(outer, counts, workers)
            # Other rows also vary in directions that the landmarks barely span. A landmark's
            # distance from the span of the others, its pivot, shows by how much. Adding that
            # to the ridge more than halves the steps.
            unspanned = 0.3 * n_rows / size * np.median(np.diag(outer)) ** 2
            with workers.lend_to_blas():
                lapack.cholesky(inner, float(alpha + unspanned))
            return outer, inner
        except np.linalg.LinAlgError:
            outer = inner = np.empty(0)  # freed before the next try
    raise np.linalg.LinAlgError("The landmarks' Gram matrix is not positive definite.")


def float32_is_safe(
    kernel: Kernel, features: Floats, alpha: float, n_landmarks: int, n_rows: int
) -> bool:
    """Whether float32 is precise enough for so many landmarks. `features` is a random sample."""
    if not kernel.width:
        return False
    single, double = (Landmarks.of(kernel, features, dtype) for dtype in (np.float32, np.float64))
    gram = double.kernel(double.points, double.points)
    if np.abs(single.kernel(single.points, single.points) - gram).max() > 1e-3:
        return False
    # Adding the jitter to the diagonal drowns any direction with less variance than itself. That is
    # harmless if the ridge drowns those anyway, or if the landmarks differ so much that few exist.
    jitter = _jitter(single.points.dtype, n_landmarks)
    if alpha * n_landmarks / n_rows > jitter:
        return True
    return typical_pivot(gram, n_landmarks) > _LEAST_PIVOT * jitter


def _jitter(dtype: np.dtype[np.floating], size: int) -> float:
    """About the rounding error of a Cholesky factorisation, relative to the diagonal."""
    return float(np.finfo(dtype).eps) * size / 4


def typical_pivot(gram: Floats, n_landmarks: int) -> float:
    """A typical landmark's squared distance, in feature space, from the span of those before it.

    `gram` is that of a random sample of rows, and is overwritten. The distance falls as landmarks
    are added. Its fall within the sample is continued, as a power law, out to `n_landmarks`.
    """
    lapack.cholesky(gram, 1e-8)
    pivots, size = np.diag(gram) ** 2, len(gram)
    early, late = float(np.median(pivots[: size // 4 + 1])), float(np.median(pivots))
    return float(late * min(late / early, 1) ** max(math.log(n_landmarks / size, 4), 0))
