"""The Nyström equations by preconditioned conjugate gradients: for many landmarks.

The preconditioner is FALKON's (Rudi, Carratino and Rosasco, 2017). The landmarks stand in for
all rows, K'K ≈ (n/m) K_mm², so with K_mm = L L' and (n/m) L'L + αI = M M' the system matrix is
close to (L M)(L M)'. K'K is never formed, which is what lets float32 serve.
"""

import operator
import warnings
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ksda.arrays import Floats, row_blocks
from ksda.compute import lapack
from ksda.compute.workers import Workers
from ksda.rows.blocks import Blocks
from ksda.solvers.members import Member
from ksda.solvers.nystrom import N_MODELS, TRAINS_ON, KernelBlock, Landmarks, NystromFit, Sums

# Iteration stops when a step lowers the squared error by less than this share of what is left.
TOLERANCE = 5e-3
_MOST_STEPS = 100
_MOST_FLOAT32_STEPS = 45
_PROBE_ROWS = 800


class TooCoarse(ArithmeticError):
    """float32 could not settle the solution, so it must be found again in float64."""


def _jitter(dtype: np.dtype[np.floating], size: int) -> float:
    """About the rounding error of a Cholesky factorisation, relative to the diagonal."""
    return float(np.finfo(dtype).eps) * size / 4


def float32_is_safe(X: Floats, member: Member, n_landmarks: int, n_rows: int) -> bool:
    """Whether float32 resolves the kernel on landmarks like the rows of X."""
    view, kernel = member.view, member.kernel
    if not kernel.is_radial:
        return False
    probe = X[:: max(1, len(X) // _PROBE_ROWS)]
    single, double = (
        Landmarks.of(probe, view, kernel, dtype) for dtype in (np.float32, np.float64)
    )
    gram = double.kernel(double.points, double.points)
    if np.abs(single.kernel(single.points, single.points) - gram).max() > 1e-3:
        return False
    # The jitter hides the directions weaker than itself. That is harmless if the ridge hides
    # them anyway, or if landmarks are so unlike that there are few.
    jitter = _jitter(single.points.dtype, n_landmarks)
    if member.alpha * n_landmarks / n_rows > jitter:
        return True
    gram.flat[:: len(gram) + 1] += 1e-8
    lapack.cholesky(gram)
    return bool(np.median(np.diag(gram)[len(gram) // 2 :]) ** 2 > 20 * jitter)


def solve_iteratively(
    blocks: Blocks[KernelBlock],
    landmarks: Landmarks,
    alpha: float,
    n_subclasses: int,
    workers: Workers,
) -> tuple[NystromFit, Sums]:
    sums = blocks.map(partial(Sums.of, n_subclasses=n_subclasses)).reduce(operator.add)
    with workers.progress.stage("Preconditioning"):
        outer, inner = _preconditioner(landmarks, alpha, sums.model_rows[0], workers)
    means = np.repeat(sums.kernel_means, n_subclasses, axis=0)
    rows = np.repeat(sums.model_rows, n_subclasses)[:, None]

    def divide(factor: Floats, vectors: Floats, *, transposed: bool = False) -> Floats:
        """Vectors are rows here; each thread takes some."""
        parts = row_blocks(len(vectors), -(-len(vectors) // workers.count))
        solve = partial(lapack.solve_lower, factor, transposed=transposed)
        return np.vstack(workers.map(solve, [vectors[part] for part in parts]))

    # The unknowns are u = (L M)' A, for which the system matrix is close to the identity.
    def apply(direction: Floats) -> Floats:
        whitened = divide(inner, direction, transposed=True)
        coefficients = divide(outer, whitened, transposed=True)
        product = blocks.map(partial(_normal_product, coefficients)).reduce(operator.add)
        product -= rows * means * (means * coefficients).sum(axis=1, keepdims=True)
        return divide(inner, divide(outer, product) + alpha * whitened)

    residual = divide(inner, divide(outer, sums.right_sides.reshape(len(means), -1))).astype(float)
    solution, direction = np.zeros_like(residual), residual.copy()
    counts = TRAINS_ON @ sums.counts
    errors = (counts * (1 - counts / sums.model_rows[:, None])).reshape(-1, 1)
    floor = 1e-6 * errors
    squares = _dots(residual, residual)
    with workers.progress.stage("Solving"):
        for step in range(_MOST_STEPS):
            if step == _MOST_FLOAT32_STEPS and outer.dtype == np.float32:
                raise TooCoarse
            image = apply(direction)
            steps = squares / np.maximum(_dots(direction, image), 1e-300)
            solution += steps * direction
            residual -= steps * image
            gains = steps * squares
            errors -= gains
            if _settled(gains, np.maximum(errors, floor)):
                break
            previous, squares = squares, _dots(residual, residual)
            direction = residual + squares / np.maximum(previous, 1e-300) * direction
        else:
            warnings.warn(
                f"The Nyström solver was still improving after {_MOST_STEPS} steps. "
                "Raise alpha or n_landmarks.",
                ConvergenceWarning,
                stacklevel=2,
            )
    coefficients = divide(outer, divide(inner, solution, transposed=True), transposed=True)
    return NystromFit.of(coefficients.astype(float).reshape(N_MODELS, n_subclasses, -1), sums), sums


def _settled(gains: Floats, errors: Floats) -> bool:
    """Each subclass counts alike, so that a rare one is solved as well as a common one."""
    shares = gains / np.maximum(errors, 1e-300)
    return bool(shares.reshape(N_MODELS, -1).mean(axis=1).max() < TOLERANCE)


def _dots(first: Floats, second: Floats) -> Floats:
    return np.asarray((first * second).sum(axis=1, keepdims=True))


def _normal_product(coefficients: Floats, block: KernelBlock) -> Floats:
    """K'K times each model's coefficients, over the rows that the model trains on."""
    scores = (block.values @ coefficients.T).reshape(len(block.folds), N_MODELS, -1)
    scores[np.arange(len(scores)), block.folds + 1] = 0
    return (scores.reshape(len(scores), -1).T @ block.values).astype(np.float64)


def _preconditioner(
    landmarks: Landmarks, alpha: float, n_rows: float, workers: Workers
) -> tuple[Floats, Floats]:
    size = len(landmarks)
    for caution in (1, 10, 100):
        outer = landmarks.lower_gram(workers)
        jitter = caution * _jitter(outer.dtype, size) * np.trace(outer) / size
        outer.flat[:: size + 1] += jitter
        try:
            with workers.lend_to_blas():
                lapack.cholesky(outer)
            inner = _lower_square(outer, workers)
            inner *= n_rows / size
            # Rows reach directions that the landmarks barely span, about as far as a landmark
            # lies from the span of the others. Allowing for that more than halves the steps.
            inner.flat[:: size + 1] += alpha + 0.4 * n_rows / size * np.median(np.diag(outer)) ** 2
            with workers.lend_to_blas():
                lapack.cholesky(inner)
        except np.linalg.LinAlgError:
            outer = inner = np.empty(0)  # freed before the next try
            continue
        return outer, inner
    raise np.linalg.LinAlgError("The landmarks' Gram matrix is not positive definite.")


def _lower_square(factor: Floats, workers: Workers) -> Floats:
    """The lower triangle of L'L, skipping the zeros of L."""
    square = np.zeros(factor.shape, factor.dtype)

    def fill(strip: slice) -> None:
        below = factor[strip.start :]
        np.matmul(below[:, strip].T, below[:, : strip.stop], out=square[strip, : strip.stop])

    workers.map(fill, row_blocks(len(factor), 384))
    return square
