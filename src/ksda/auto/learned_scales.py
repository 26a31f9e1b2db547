"""Scales for the features, learned from the labels and therefore cross-fitted."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Self

import numpy as np

from ksda._utils.arrays import Floats, column_blocks
from ksda.auto import policy
from ksda.auto.cache import DistanceCache
from ksda.core.folds import N_FOLDS
from ksda.core.kernels.distances import typical_distance
from ksda.core.members import Member
from ksda.core.representations.cross_fitted import CrossFitted
from ksda.core.representations.feature_scales import f_statistics, likelihood_gradient
from ksda.core.representations.scalings import Scaling

_HEAVIEST = 10.0  # a row of more weight would have too small a ridge for float32
_ROUNDING = 1e-6  # a smaller gradient may be a rounding error, and has no sign to trust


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


def scaled_by_likelihood(cache: DistanceCache, scaling: Scaling) -> Iterator[Member]:
    """A rough kernel with a scale for each feature, after each stage of `policy.LEARNING_STEPS`.

    The scales and the ridge climb the marginal likelihood of the class indicators.
    """
    rows, kernel = cache.rows, policy.rough_kernel(scaling.n_used)
    # Single precision is twice as fast. In units of the largest value, it cannot overflow.
    points = cache.points(scaling)
    largest = max(points.max(), -points.min()) or 1.0
    points = np.divide(points, largest, out=np.empty(points.shape, np.float32))
    weights = rows.folds.weights

    def spread(factors: Floats) -> float:
        probes = points[:: max(1, len(points) // 64)] * factors.astype(np.float32)
        return typical_distance(kernel.pairwise(probes, probes))

    unit = spread(np.ones(points.shape[1]))
    kernel = kernel.with_sigma(kernel.sigma_at(unit))
    # Copies agree perfectly, which would make the labels look free of noise.
    is_first = np.zeros(len(rows), bool)
    is_first[np.unique(rows.units, return_index=True)[1] if rows.units_are_copies else ...] = True

    def climbed(n_steps: int, fold: int, climb: _Climb) -> _Climb:
        kept = is_first & (rows.fold_numbers != fold)
        if len(np.unique(rows.labels[kept])) < 2:
            return climb
        targets = rows.class_indicators[kept]
        targets = targets - np.average(targets, 0, weights[kept])
        for _ in range(n_steps):
            scaled, ridges = points[kept], climb.alpha / weights[kept].clip(max=_HEAVIEST)
            scaled *= climb.factors.astype(np.float32)
            with suppress(np.linalg.LinAlgError):  # rounding, on rows that lie very far out
                climb = climb.stepped(likelihood_gradient(kernel, scaled, targets, ridges))
        return climb

    def as_scaling(climb: _Climb) -> Scaling:
        """The typical distance between rows is kept, so that a σ keeps its meaning."""
        return scaling.weighted(climb.factors * unit / spread(climb.factors), "learned")

    start = np.append(np.zeros(points.shape[1]), np.log(policy.LEARNING_ALPHA))
    by_fold = [_Climb.at(start, policy.FIRST_STRIDE)] * N_FOLDS
    parallel = cache.solves_in_parallel or cache.measures_in_parallel
    n_last = policy.LAST_STEPS * (len(rows) >= policy.ROWS_A_SCALE * scaling.n_used)
    for n_steps in policy.LEARNING_STEPS:
        jobs = [partial(climbed, n_steps, *each) for each in enumerate(by_fold)]
        by_fold = cache.workers.map(call, jobs, parallel=parallel)
        # For new rows, the folds' mean is refined on all the rows: none is in fold −1.
        mean = _Climb.at(np.log(np.mean([np.exp(c.logs) for c in by_fold], 0)), policy.LAST_STRIDE)
        scales = CrossFitted(as_scaling(climbed(n_last, -1, mean)), tuple(map(as_scaling, by_fold)))
        yield Member(scales, kernel.widened(largest * unit / spread(mean.factors)), mean.alpha)


@dataclass(frozen=True, eq=False)
class _Climb:
    """Resilient propagation (Riedmiller and Braun, 1993), which needs only a gradient's signs.

    `logs` holds the logarithms of the features' scales, and last that of the ridge. Each has a
    stride of its own, which grows while its gradient keeps its sign, and is halved when that flips.
    """

    logs: Floats
    strides: Floats
    signs: Floats

    @classmethod
    def at(cls, logs: Floats, stride: float) -> Self:
        return cls(logs, np.full(len(logs), stride), np.zeros(len(logs)))

    @property
    def factors(self) -> Floats:
        return np.exp(self.logs[:-1])

    @property
    def alpha(self) -> float:
        return float(np.exp(self.logs[-1]))

    def stepped(self, gradient: Floats) -> Self:
        """A Gaussian prior holds the scales' logarithms near their mean."""
        pull = (self.logs[:-1].mean() - self.logs[:-1]) / policy.SCALE_SPREAD**2
        gradient = gradient + np.append(pull, 0)
        signs = np.sign(gradient) * (np.abs(gradient) > _ROUNDING)
        strides = self.strides * np.choose((signs * self.signs + 1).astype(int), [0.5, 1, 1.2])
        logs = self.logs + signs * (strides := strides.clip(max=1.0))
        logs[-1] = max(logs[-1], np.log(policy.LEAST_LEARNING_ALPHA))
        return type(self)(logs, strides, signs)
