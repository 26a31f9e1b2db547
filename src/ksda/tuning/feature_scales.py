"""Per-feature scales learned from the labels.

A round fits a kernel ridge, then multiplies each feature's scale by the root mean square of the
fitted scores' gradient along it: a diagonal recursive feature machine (Radhakrishnan, Beaglehole,
Pandit and Belkin). Scales that have seen a row make it look predictable even when held out, so
they are learned once without each fold, and a row is only ever judged by the scales blind to it.
"""

from collections.abc import Iterator

import numpy as np

from ksda._utils import lapack
from ksda._utils.arrays import Floats, Indices, column_blocks
from ksda.data.folds import N_FOLDS
from ksda.data.training_set import TrainingSet
from ksda.kernels.functions import Kernel, squared_euclidean, typical_distance
from ksda.kernels.operations import KernelCache
from ksda.representations.scalings import Scaling
from ksda.solvers.ridge import least_precision
from ksda.tuning import policy


class ScaleLearner:
    """Each call to `advance` continues from the last."""

    def __init__(self, cache: KernelCache, scaling: Scaling) -> None:
        self._cache, self._scaling = cache, scaling
        self._factors: list[Floats] = [np.ones(len(scaling.scale))] * N_FOLDS

    def advance(self, rounds: int) -> tuple[Scaling, tuple[Scaling, ...]]:
        """Return the scaling to predict with, which averages the folds', and the folds' own."""
        cache, data, points = self._cache, self._cache.data, self._cache.points(self._scaling)
        if len(points) >= policy.LIMITS.float32_rows and _suits_float32(points, data):
            points = points.astype(np.float32)
        probes = np.arange(0, len(points), max(1, len(points) // 64))
        spread = typical_distance(_squared_distances(points, probes, np.ones(points.shape[1])))

        def normalised(factors: Floats) -> Floats:
            """Keep the typical distance, so that σ keeps its meaning."""
            new_spread = typical_distance(_squared_distances(points, probes, factors))
            return np.asarray(factors * (spread / new_spread) ** 0.5)

        def learn(fold: int) -> Floats:
            rows, factors = np.flatnonzero(data.folds != fold), self._factors[fold]
            for _ in range(rounds):
                factors = factors * _sensitivities(points, rows, factors, data)
            return normalised(factors)

        self._factors = cache.workers.map(
            learn, range(N_FOLDS), parallel=cache.worth_threads or cache.has_long_rows
        )
        every = (normalised(np.mean(self._factors, axis=0)), *self._factors)
        scalings = [self._scaling.weighted(factors, "learned") for factors in every]
        return scalings[0], tuple(scalings[1:])


def scaled_by_f(cache: KernelCache, scaling: Scaling) -> tuple[Scaling, tuple[Scaling, ...]]:
    """Weigh each feature by its F statistic: on all rows, and without each fold."""
    data, points = cache.data, cache.points(scaling)
    variances = np.concatenate([points[:, part].var(axis=0) for part in column_blocks(points)])

    def weighted(rows: Indices) -> Scaling:
        blocks = _in_blocks(points, rows, np.ones(points.shape[1]))
        between, within = np.hstack([_scatters(b, data.class_indicators[rows]) for b in blocks])
        # The addition keeps a feature that barely varies from winning by chance.
        factors = between / (within + 0.1 * np.median(variances[variances > 0]) * len(rows)) + 1e-9
        return scaling.weighted(
            factors * (variances.sum() / (variances @ factors**2)) ** 0.5, "F-scaled"
        )

    subsets = [np.flatnonzero(data.folds != fold) for fold in range(N_FOLDS + 1)]  # the last is all
    *blind, whole = cache.workers.map(weighted, subsets, parallel=cache.has_long_rows)
    return whole, tuple(blind)


def _suits_float32(points: Floats, data: TrainingSet) -> bool:
    precision = least_precision(Kernel("exponential"), policy.LEARNING_ALPHA, data.row_weights)
    return precision is np.float32 and bool(1e-3 < np.abs(points).max() < 1e3)


def _scatters(points: Floats, targets: Floats) -> Floats:
    """Each feature's sum of squares between the classes, and within them."""
    centred = points - points.mean(axis=0)
    between = 1 / np.maximum(targets.sum(axis=0), 1) @ (targets.T @ centred) ** 2
    return np.array([between, np.maximum((centred**2).sum(axis=0) - between, 0)])


def _in_blocks(points: Floats, rows: Indices, factors: Floats) -> Iterator[Floats]:
    return (points[rows, columns] * factors[columns] for columns in column_blocks(points))


def _squared_distances(points: Floats, rows: Indices, factors: Floats) -> Floats:
    blocks = (squared_euclidean(block, block) for block in _in_blocks(points, rows, factors))
    return sum(blocks, next(blocks))


def _sensitivities(points: Floats, rows: Indices, factors: Floats, data: TrainingSet) -> Floats:
    """How fast each row's score for its own class changes along each feature, relative to 1."""
    unchanged = np.ones(points.shape[1])
    targets, weights = data.class_indicators[rows], data.row_weights[rows]
    if len(rows) < 2:
        return unchanged
    # Far smaller factors change nothing, and would make subnormal numbers in float32.
    factors = np.maximum(factors / factors.max(), 1e-8).astype(points.dtype)
    kernel, distances = Kernel("exponential"), np.sqrt(_squared_distances(points, rows, factors))
    kernel = kernel.with_sigma(kernel.sigma_at(typical_distance(distances)))
    gram = kernel.values(distances, out=np.empty_like(distances))
    slopes = kernel.slopes(distances, gram)

    gram.flat[:: len(gram) + 1] += policy.LEARNING_ALPHA / weights
    lapack.cholesky(gram)
    centred = targets - targets.mean(axis=0)
    solved = lapack.solve_cholesky(gram, np.column_stack([centred, np.ones(len(gram))]))
    ones = solved[:, -1]
    coefficients = solved[:, :-1] - np.outer(ones, ones @ centred / ones.sum())

    own_class = np.sqrt(weights)[:, None] * (targets - 1 / targets.shape[1])
    slopes *= own_class.astype(slopes.dtype) @ coefficients.T.astype(slopes.dtype)
    slopes.flat[:: len(slopes) + 1] -= slopes.sum(axis=1)
    blocks = _in_blocks(points, rows, factors)
    sizes = np.concatenate([np.linalg.norm(slopes @ block, axis=0) for block in blocks])
    # The floor keeps a feature that these rows happen not to vary in from vanishing for good.
    return np.maximum(sizes / sizes.max(), 1e-3, dtype=float) if sizes.any() else unchanged
