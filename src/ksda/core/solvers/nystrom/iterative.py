"""The Nyström equations by preconditioned conjugate gradients: for many landmarks.

Each step multiplies by K and then by K'. The matrix K'K, which float32 could not hold precisely
enough, is never formed.
"""

import operator
import warnings
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ksda._utils import triangular
from ksda._utils.arrays import Floats
from ksda._utils.workers import Workers
from ksda.core.solvers.nystrom.equations import N_MODELS, TRAINS_ON, KernelBlock, NystromFit, Sums
from ksda.core.solvers.nystrom.landmarks import Landmarks
from ksda.core.solvers.nystrom.preconditioner import preconditioner
from ksda.core.streams import Stream

# Iteration stops when a step lowers the squared error by less than this share of what is left.
TOLERANCE = 5e-3
_MOST_STEPS = 100
_MOST_FLOAT32_STEPS = 45
# The steps keep a running estimate of the squared error, and in float32 it is checked at the end.
# It may be off by the first share of the true error, plus the second share of the starting error.
_DRIFT, _NEGLIGIBLE = 0.1, 1e-3


class TooCoarse(ArithmeticError):
    """float32 could not settle the solution, so it must be found again in float64."""


def solve_iteratively(
    blocks: Stream[KernelBlock],
    landmarks: Landmarks,
    alpha: float,
    n_subclasses: int,
    workers: Workers,
) -> tuple[NystromFit, Sums]:
    sums = blocks.map(partial(Sums.of, n_subclasses=n_subclasses)).reduce(operator.add)
    with workers.progress.stage("Preconditioning"):
        outer, inner = preconditioner(landmarks, alpha, sums.model_rows[0], workers)
    divide = partial(triangular.divide, workers=workers)
    means = np.repeat(sums.kernel_means, n_subclasses, axis=0)
    rows = np.repeat(sums.model_rows, n_subclasses)[:, None]

    # With L and M from `preconditioner`, the unknowns are u = (L M)' A,
    # for which the system matrix is close to the identity.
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
    floor, slack = 1e-6 * errors, _NEGLIGIBLE * errors
    is_single = outer.dtype == np.float32
    squares = _dots(residual, residual)
    with workers.progress.stage("Solving"):
        for _ in range(_MOST_FLOAT32_STEPS if is_single else _MOST_STEPS):
            image = apply(direction)
            steps = squares / np.maximum(_dots(direction, image), 1e-300)
            solution += steps * direction
            residual -= steps * image
            gains = steps * squares
            errors -= gains
            if is_single and (errors < -slack).any():  # the steps are fitting rounding errors
                raise TooCoarse
            if _settled(gains, np.maximum(errors, floor)):
                break
            previous, squares = squares, _dots(residual, residual)
            direction = residual + squares / np.maximum(previous, 1e-300) * direction
        else:
            if is_single:
                raise TooCoarse
            warnings.warn(
                f"The Nyström solver was still improving after {_MOST_STEPS} steps. "
                "Raise alpha or n_landmarks.",
                ConvergenceWarning,
                stacklevel=2,
            )
    whitened = divide(inner, solution, transposed=True)
    coefficients = divide(outer, whitened, transposed=True).astype(float)
    fit = NystromFit.of(coefficients.reshape(N_MODELS, n_subclasses, -1), sums)
    if is_single:
        full = slice(n_subclasses)
        actual = blocks.map(partial(_squared_errors, fit)).reduce(operator.add)[:, None]
        actual += alpha * _dots(whitened[full], whitened[full])
        if not (np.abs(actual - errors[full]) <= _DRIFT * actual + slack[full]).all():
            raise TooCoarse
    return fit, sums


def _squared_errors(fit: NystromFit, block: KernelBlock) -> Floats:
    """One block's squared error under the model of all the rows, for each subclass."""
    misses = block.values @ fit.coefficients[0].T.astype(block.values.dtype) + fit.intercepts[0]
    misses[np.arange(len(misses)), block.subclasses] -= 1
    return np.asarray(block.weighted(misses**2).sum(axis=0))


def _settled(gains: Floats, errors: Floats) -> bool:
    """Whether the last step gained little for every model.

    Each subclass counts alike in that, so that a rare one is solved as well as a common one.
    """
    shares = gains / np.maximum(errors, 1e-300)
    return bool(shares.reshape(N_MODELS, -1).mean(axis=1).max() < TOLERANCE)


def _dots(first: Floats, second: Floats) -> Floats:
    return np.asarray((first * second).sum(axis=1, keepdims=True))


def _normal_product(coefficients: Floats, block: KernelBlock) -> Floats:
    """K'K times each model's coefficients, over the rows that the model trains on."""
    scores = (block.values @ coefficients.T).reshape(len(block.folds), N_MODELS, -1)
    scores[np.arange(len(scores)), block.folds + 1] = 0
    return (block.weighted(scores.reshape(len(scores), -1)).T @ block.values).astype(np.float64)
