"""Scales for the features, learned from the labels and therefore cross-fitted."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ksda._utils.arrays import Floats, column_blocks
from ksda.auto import policy
from ksda.auto.cache import DistanceCache
from ksda.core.folds import N_FOLDS
from ksda.core.kernels.distances import typical_distance
from ksda.core.kernels.radial import Exponential
from ksda.core.representations.cross_fitted import CrossFitted
from ksda.core.representations.feature_scales import f_statistics, gradient_sizes, scaled_distances
from ksda.core.representations.scalings import Scaling
from ksda.core.solvers.ridge import least_precision


def scaled_by_f(cache: DistanceCache, scaling: Scaling) -> CrossFitted:
    """Weigh each feature by its F statistic."""
    rows, points = cache.rows, cache.points(scaling)
    variances = np.concatenate([points[:, part].var(axis=0) for part in column_blocks(points)])
    floor = policy.F_FLOOR * float(np.median(variances[variances > 0]))

    def without(fold: int) -> Scaling:
        kept = np.flatnonzero(rows.fold_numbers != fold)
        factors = f_statistics(points, kept, rows.class_indicators, floor) + 1e-9
        factors *= (variances.sum() / (variances @ factors**2)) ** 0.5  # keeps the total variance
        return scaling.weighted(factors, "F-scaled")

    # No row is in fold −1, so the first scaling is learned from them all.
    folds, parallel = range(-1, N_FOLDS), cache.measures_in_parallel
    whole, *by_fold = cache.workers.map(without, folds, parallel=parallel)
    return CrossFitted(whole, tuple(by_fold))


def scaled_by_gradients(cache: DistanceCache, scaling: Scaling) -> Iterator[CrossFitted]:
    """The scales after each stage of `policy.LEARNING_ROUNDS`. New rows get the folds' mean."""
    rows, points, weights = cache.rows, cache.points(scaling), cache.rows.folds.weights
    if len(points) >= policy.FLOAT32_ROWS and 1e-3 < np.abs(points).max() < 1e3:
        points = points.astype(least_precision(Exponential(), policy.LEARNING_ALPHA, weights))
    probes, ones = np.arange(0, len(points), max(1, len(points) // 64)), np.ones(points.shape[1])
    spread = typical_distance(scaled_distances(points, probes, ones))

    def normalised(factors: Floats) -> Floats:
        """Keep the typical distance between rows, so that σ keeps its meaning."""
        new_spread = typical_distance(scaled_distances(points, probes, factors))
        return np.asarray(factors * (spread / new_spread) ** 0.5)

    def learn(rounds: int, fold: int) -> Floats:
        kept, factors = np.flatnonzero(rows.fold_numbers != fold), by_fold[fold]
        for _ in range(rounds):
            factors = factors * gradient_sizes(
                points, kept, factors, rows.class_indicators, weights, policy.LEARNING_ALPHA
            )
        return normalised(factors)

    by_fold: list[Floats] = [ones] * N_FOLDS
    parallel = cache.solves_in_parallel or cache.measures_in_parallel
    for rounds in policy.LEARNING_ROUNDS:
        by_fold = cache.workers.map(partial(learn, rounds), range(N_FOLDS), parallel=parallel)
        every = (normalised(np.mean(by_fold, axis=0)), *by_fold)
        whole, *own = (scaling.weighted(factors, "learned") for factors in every)
        yield CrossFitted(whole, tuple(own))
