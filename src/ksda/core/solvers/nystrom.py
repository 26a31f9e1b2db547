"""The solver for many rows, which it sees a block at a time and does not keep.

It has two ways to solve the equations in landmarks.py. One pass in float64 suits few landmarks, or
rows that are costly to read again. Conjugate gradients suit many landmarks.
"""

import math
import operator
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ksda._utils import lapack
from ksda._utils.arrays import Floats, Indices, Precision, row_blocks
from ksda._utils.workers import in_parallel, lend_to_blas, stage
from ksda.core.devices import PROCESSOR, Device, Placed, device_of
from ksda.core.distances import TILE
from ksda.core.kernel import Kernel
from ksda.core.rows import N_FOLDS, Folds
from ksda.core.solvers.base import Features, KernelExpansion, Solution, Solver
from ksda.core.solvers.landmarks import TRAINS_ON, KernelBlock, Landmarks, NystromFit, Sums
from ksda.core.streams import LocalStream, Stream

# A block of rows: their features, the number of each one's target, their folds and any weights.
FeatureBlock = tuple[Floats, Indices, Indices, Floats | None]


@dataclass(frozen=True, eq=False)
class StreamedSolution:
    """The fit on all rows and one without each fold. `blocks` holds the rows' kernel values."""

    expansion: KernelExpansion
    landmarks: Landmarks
    fit: NystromFit
    sums: Sums
    blocks: Stream[KernelBlock]

    def scores(self) -> list[Floats]:
        """Every row's fitted scores, and its held-out ones. The rows must be in this process."""
        by_block = self.blocks.map(lambda each: np.hstack(self.fit.scores(each.values, each.folds)))
        like = np.empty((0, 2 * len(self.expansion.intercept)))
        return np.hsplit(by_block.stack(like, "Scoring"), 2)


@dataclass(frozen=True, eq=False)
class NystromSolver(Solver):
    """`centres` holds the landmarks' features, and `shares` how many rows each stands for.

    It makes one pass in float64, unless it `is_iterative`. Conjugate gradients make a pass for
    each step, and are far faster if the solver `keeps_blocks` of kernel values between those.
    """

    centres: Floats
    shares: Floats | None = None
    is_iterative: bool = False
    dtype: Precision = np.float64
    keeps_blocks: bool = False
    device: Device = PROCESSOR

    def solve(
        self, kernel: Kernel, features: Features, targets: Floats, alpha: float, folds: Folds
    ) -> Solution:
        def block(rows: slice) -> FeatureBlock:
            numbers = targets[rows].argmax(axis=1)
            return features[rows], numbers, folds.numbers[rows], folds.weights[rows]

        blocks = LocalStream(row_blocks(len(targets), TILE), block, len(targets))
        found = self.solve_blocks(kernel, blocks, targets.shape[1], alpha)
        return Solution(found.expansion, *found.scores())

    def solve_blocks(
        self, kernel: Kernel, blocks: Stream[FeatureBlock], n_outputs: int, alpha: float
    ) -> StreamedSolution:
        """The same for rows that need not be in memory, or even on this machine."""
        landmarks = Landmarks.of(kernel, self.centres, self.dtype, self.shares, self.device)
        values = blocks.map(partial(_kernel_block, landmarks))
        values = values.kept("Kernel blocks") if self.keeps_blocks else values
        method = solve_iteratively if self.is_iterative else solve_directly
        fit, sums = method(values, landmarks, alpha, n_outputs)
        # Each fold's fit gets the mean of all the targets, for the reason in `with_common_mean`.
        fit = replace(fit, intercepts=fit.intercepts + sums.target_means[0] - sums.target_means)
        coefficients = fit.coefficients[0].T
        intercept = fit.intercepts[0] - landmarks.offset @ coefficients
        expansion = KernelExpansion(kernel, self.centres, coefficients, intercept)
        return StreamedSolution(expansion, landmarks, fit, sums, values)


def _kernel_block(landmarks: Landmarks, block: FeatureBlock) -> KernelBlock:
    return KernelBlock(landmarks(block[0]), *block[1:])


# --- By one pass ---


# K'K squares the condition number, so rounding can leave it short of positive definite. These
# shares of its trace are added to its diagonal, the smallest first, until it can be factorised.
_JITTERS = (1e-16, 1e-14, 1e-12, 1e-10)

Moments = tuple[Sums, Placed]


def solve_directly(
    blocks: Stream[KernelBlock], landmarks: Landmarks, alpha: float, n_subclasses: int
) -> tuple[NystromFit, Sums]:
    sums, products = blocks.map(partial(_moments, n_subclasses)).reduce(_add, "Solving")
    penalty = alpha * landmarks.lower_gram()
    means, right_sides = sums.kernel_means, sums.right_sides
    device, xp, put = landmarks.device, landmarks.device.xp, landmarks.device.put

    def solve(model: int) -> Floats:
        for jitter in _JITTERS:
            matrix = xp.tensordot(put(TRAINS_ON[model]), products, axes=1)
            size = float(xp.linalg.trace(matrix) + xp.linalg.trace(penalty))
            matrix -= xp.linalg.outer(put(sums.model_rows[model] * means[model]), put(means[model]))
            matrix += penalty
            with suppress(np.linalg.LinAlgError):
                device.cholesky(matrix, jitter * size)
                halfway = device.divide(matrix, right_sides[model])
                return device.divide(matrix, halfway, transposed=True)
        raise np.linalg.LinAlgError("The landmarks' Gram matrix is not positive definite.")

    return NystromFit.of(np.array(in_parallel(solve, range(len(TRAINS_ON)))), sums), sums


def _moments(n_subclasses: int, block: KernelBlock) -> Moments:
    """One block's sums, and its part of K'K for each fold."""
    device, size = device_of(block.values), block.values.shape[1]
    products = device.xp.empty((N_FOLDS, size, size), dtype=device.xp.float64, device=device.name)
    for fold in range(N_FOLDS):
        values = block.values[device.put(block.folds == fold)]
        if block.weights is not None:
            values *= device.put(np.sqrt(block.weights[block.folds == fold, None]))
        device.xp.matmul(values.T, values, out=products[fold])
    return Sums.of(block, n_subclasses), products


def _add(first: Moments, second: Moments) -> Moments:
    return first[0] + second[0], first[1] + second[1]


# --- By preconditioned conjugate gradients ---
#
# Each step multiplies by K and then by K'. The matrix K'K, which float32 could not hold precisely
# enough, is never formed.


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
    blocks: Stream[KernelBlock], landmarks: Landmarks, alpha: float, n_subclasses: int
) -> tuple[NystromFit, Sums]:
    sums = blocks.map(partial(Sums.of, n_subclasses=n_subclasses)).reduce(operator.add)
    with stage("Preconditioning"):
        outer, inner = preconditioner(landmarks, alpha, sums.model_rows[0])
    device, divide = landmarks.device, landmarks.device.divide
    means = np.repeat(sums.kernel_means, n_subclasses, axis=0)
    rows = np.repeat(sums.model_rows, n_subclasses)[:, None]

    # With L and M from `preconditioner`, the unknowns are u = (L M)' A,
    # for which the system matrix is close to the identity.
    def apply(direction: Floats) -> Floats:
        whitened = divide(inner, direction, transposed=True)
        coefficients = divide(outer, whitened, transposed=True)
        placed = device.put(coefficients)
        by_block = blocks.map(partial(KernelBlock.normal_product, coefficients=placed))
        product = device.get(by_block.reduce(operator.add))
        product -= rows * means * (means * coefficients).sum(axis=1, keepdims=True)
        return divide(inner, divide(outer, product) + alpha * whitened)

    residual = divide(inner, divide(outer, sums.right_sides.reshape(len(means), -1))).astype(float)
    solution, direction = np.zeros_like(residual), residual.copy()
    counts = TRAINS_ON @ sums.counts
    errors = (counts * (1 - counts / sums.model_rows[:, None])).reshape(-1, 1)
    floor, slack = 1e-6 * errors, _NEGLIGIBLE * errors
    is_single = landmarks.dtype == np.float32
    squares = _dots(residual, residual)
    with stage("Solving"):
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
    fit = NystromFit.of(coefficients.reshape(len(TRAINS_ON), n_subclasses, -1), sums)
    if is_single:
        full = slice(n_subclasses)
        actual = blocks.map(fit.squared_errors).reduce(operator.add)[:, None]
        actual += alpha * _dots(whitened[full], whitened[full])
        if not (np.abs(actual - errors[full]) <= _DRIFT * actual + slack[full]).all():
            raise TooCoarse
    return fit, sums


def _settled(gains: Floats, errors: Floats) -> bool:
    """Whether the last step gained little for every model.

    Each subclass counts alike in that, so that a rare one is solved as well as a common one.
    """
    shares = gains / np.maximum(errors, 1e-300)
    return bool(shares.reshape(len(TRAINS_ON), -1).mean(axis=1).max() < TOLERANCE)


def _dots(first: Floats, second: Floats) -> Floats:
    return np.asarray((first * second).sum(axis=1, keepdims=True))


# --- FALKON's preconditioner (Rudi, Carratino and Rosasco, 2017), and when float32 can hold it ---
#
# The landmarks stand in for all rows: K'K ≈ K_mm D K_mm, where the diagonal D counts the rows that
# each stands for. With K_mm = L L' and L'DL + αI = M M', the system matrix is close to (L M)(L M)'.


# Rounding errors swamp a solve once a typical pivot is under about 20 times `_jitter`. This bound
# on that ratio leaves a margin.
_LEAST_PIVOT = 50


def preconditioner(landmarks: Landmarks, alpha: float, n_rows: float) -> tuple[Placed, Placed]:
    """L, the outer factor, and M, the inner."""
    size, device = len(landmarks.points), landmarks.device

    def diagonal(matrix: Placed) -> Floats:
        return device.get(device.xp.linalg.diagonal(matrix))

    # D uses the square roots of the shares. In trials that saved as many steps as the shares
    # themselves, and unlike them it added no steps on noisy classes.
    counts = np.sqrt(landmarks.shares)
    counts *= n_rows / counts.sum()
    for caution in (1, 10, 100):
        outer = landmarks.lower_gram()
        jitter = caution * _jitter(landmarks.dtype, size) * diagonal(outer).sum() / size
        try:
            with lend_to_blas():
                device.cholesky(outer, jitter)
            inner = device.lower_square(outer, counts)
            # Other rows also vary in directions that the landmarks barely span. A landmark's
            # distance from the span of the others, its pivot, shows by how much. Adding that
            # to the ridge more than halves the steps.
            unspanned = 0.3 * n_rows / size * np.median(diagonal(outer)) ** 2
            with lend_to_blas():
                device.cholesky(inner, float(alpha + unspanned))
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
