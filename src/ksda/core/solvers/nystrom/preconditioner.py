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

# In jitters: a margin over the 20 or so at which rounding errors swamp a solve.
_LEAST_PIVOT = 50


def preconditioner(
    landmarks: Landmarks, alpha: float, n_rows: float, workers: Workers
) -> tuple[Floats, Floats]:
    """L, the outer factor, and M, the inner."""
    size = len(landmarks)
    # The root of the shares saves as many steps as the shares, and costs none on noisy classes.
    counts = np.sqrt(landmarks.shares)
    counts *= n_rows / counts.sum()
    for caution in (1, 10, 100):
        outer = landmarks.lower_gram(workers)
        outer.flat[:: size + 1] += caution * _jitter(outer.dtype, size) * np.trace(outer) / size
        try:
            with workers.lend_to_blas():
                lapack.cholesky(outer)
            inner = lower_square(outer, counts, workers)
            # Rows reach directions that the landmarks barely span, about as far as a landmark
            # lies from the span of the others. Allowing for that more than halves the steps.
            unspanned = 0.3 * n_rows / size * np.median(np.diag(outer)) ** 2
            inner.flat[:: size + 1] += alpha + unspanned
            with workers.lend_to_blas():
                lapack.cholesky(inner)
        except np.linalg.LinAlgError:
            outer = inner = np.empty(0)  # freed before the next try
            continue
        return outer, inner
    raise np.linalg.LinAlgError("The landmarks' Gram matrix is not positive definite.")


def float32_is_safe(
    kernel: Kernel, features: Floats, alpha: float, n_landmarks: int, n_rows: int
) -> bool:
    """Whether float32 resolves the kernel on so many landmarks. `features` is a random sample."""
    if not kernel.width:
        return False
    single, double = (Landmarks.of(kernel, features, dtype) for dtype in (np.float32, np.float64))
    gram = double.kernel(double.points, double.points)
    if np.abs(single.kernel(single.points, single.points) - gram).max() > 1e-3:
        return False
    # The jitter hides the directions weaker than itself. That is harmless if the ridge hides
    # them anyway, or if landmarks are so unlike that there are few.
    jitter = _jitter(single.points.dtype, n_landmarks)
    if alpha * n_landmarks / n_rows > jitter:
        return True
    return typical_pivot(gram, n_landmarks) > _LEAST_PIVOT * jitter


def _jitter(dtype: np.dtype[np.floating], size: int) -> float:
    """About the rounding error of a Cholesky factorisation, relative to the diagonal."""
    return float(np.finfo(dtype).eps) * size / 4


def typical_pivot(gram: Floats, n_landmarks: int) -> float:
    """A landmark's squared distance from the span of those before it.

    `gram` is that of a random sample of rows, and is overwritten. The distance falls as landmarks
    crowd, and its fall over the sample is continued as a power law to `n_landmarks`.
    """
    gram.flat[:: len(gram) + 1] += 1e-8
    lapack.cholesky(gram)
    pivots, size = np.diag(gram) ** 2, len(gram)
    early, late = float(np.median(pivots[: size // 4 + 1])), float(np.median(pivots))
    return float(late * min(late / early, 1) ** max(math.log(n_landmarks / size, 4), 0))
