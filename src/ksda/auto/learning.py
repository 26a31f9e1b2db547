"""What the default learns from the labels: a shared covariance, and scales for the features.

Each is cross-fitted. It is learned once without each fold, and a row is only judged on the version
that never saw it. core/representations/learned.py says why.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from ksda._utils.arrays import Floats, Mask, column_blocks
from ksda._utils.workers import in_parallel
from ksda.auto import policy
from ksda.auto.search import DistanceCache
from ksda.core.distances import typical_distance
from ksda.core.members import Member
from ksda.core.modes import (
    Modes,
    SharedCovariance,
    principal_axes,
    shared_axes,
)
from ksda.core.representations.learned import (
    CrossFitted,
    f_statistics,
    likelihood_gradient,
)
from ksda.core.representations.scalings import Scaling
from ksda.core.rows import N_FOLDS, Rows


def outside_folds(rows: Rows) -> list[Mask]:
    """For each fold, the rows to learn from. If all are in one fold, none can be held out."""
    return [(rows.fold_numbers != fold) | ~rows.fold_numbers.any() for fold in range(N_FOLDS)]


def _without_copies(rows: Rows) -> Mask:
    """Marks one of each set of copies. They agree perfectly, so they would hide the noise."""
    is_first = np.zeros(len(rows), bool)
    is_first[np.unique(rows.units, return_index=True)[1] if rows.units_are_copies else ...] = True
    return is_first


def in_shared_units(cache: DistanceCache, scaling: Scaling, modes: Modes) -> CrossFitted:
    """The scaling's features, in the units of the covariance that their modes share.

    Each fold has axes that were learned without it, and new rows get the three sets side by side.
    So a fold's representation is the whole one, with a scale of 0 on the axes that saw its rows.
    """
    rows, points, is_first = cache.rows, cache.points(scaling), _without_copies(cache.rows)
    has_batches = policy.are_batches(rows)
    # The only row of a class shows no noise. But if it lay far out, it would turn the components.
    emphasis = rows.folds.weights * np.where(rows.class_sizes > 1, 1, 1e-9)[rows.labels]

    def learned_from(outside: Mask) -> tuple[Floats, Floats, Floats]:
        kept = outside & is_first
        most = np.clip(kept.sum() // policy.ROWS_A_COMPONENT, 1, modes.most_components)
        own, labels, weights = points[kept], rows.labels[kept], emphasis[kept]
        # A new batch has a spread of its own, so it cannot say which components will hold.
        components = principal_axes(own, weights, points[~(outside | has_batches)], most)
        scores = own @ components
        return components, scores.std(axis=0), shared_axes(scores, labels, weights, modes)

    components, spreads, axes = zip(*map(learned_from, outside_folds(rows)), strict=True)
    source = SharedCovariance(scaling, np.hstack(components), np.hstack(spreads), block_diag(*axes))
    owners = np.repeat(np.arange(N_FOLDS), [each.shape[1] for each in axes])
    every = Scaling(scaling.name, np.zeros(len(owners)), np.ones(len(owners)), source=source)
    by_fold = tuple(every.rescaled(1.0 * (owners == fold)) for fold in range(N_FOLDS))
    return CrossFitted(every.rescaled(N_FOLDS**-0.5), by_fold)


# --- Scales for the features, learned from the labels and therefore cross-fitted ---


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
    whole, *by_fold = in_parallel(without, folds, worthwhile=parallel)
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
    is_first = _without_copies(rows)

    def climbed(n_steps: int, fold: int, climb: _Climb) -> _Climb:
        kept = np.flatnonzero(is_first & (rows.fold_numbers != fold))
        most = max(policy.LEARNING_ROWS, policy.LEARNING_ROWS_A_SCALE * scaling.n_used)
        if len(kept) > most:
            kept = kept[np.arange(most) * len(kept) // most]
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
    by_fold = [_Climb.at(start)] * N_FOLDS
    parallel = cache.solves_in_parallel or cache.measures_in_parallel
    for n_steps in policy.LEARNING_STEPS:
        jobs = [partial(climbed, n_steps, *each) for each in enumerate(by_fold)]
        by_fold = in_parallel(call, jobs, worthwhile=parallel)
        # New rows get the mean of the folds' scales.
        mean = _Climb.at(np.log(np.mean([np.exp(climb.logs) for climb in by_fold], axis=0)))
        scales = CrossFitted(as_scaling(mean), tuple(map(as_scaling, by_fold)))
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
    def at(cls, logs: Floats) -> Self:
        return cls(logs, np.full(len(logs), policy.FIRST_STRIDE), np.zeros(len(logs)))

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
