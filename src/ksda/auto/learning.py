"""What the default learns from the labels: a shared covariance, and scales for the features.

Each is cross-fitted. It is learned once without each fold, and a row is only judged on the version
that never saw it. core/representations/learned.py says why.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import repeat
from threading import Lock

import numpy as np
from scipy.linalg import block_diag

from ksda._utils.arrays import Floats, Indices, Mask, column_blocks, evenly_spaced
from ksda._utils.workers import in_parallel
from ksda.auto import policy
from ksda.auto.search import DistanceCache
from ksda.core.distances import typical_distance
from ksda.core.kernel import Exponential, Laplacian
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


def scaled_by_likelihood(cache: DistanceCache, scaling: Scaling, most: int) -> Iterator[Member]:
    """A rough kernel with a scale for each feature, after each stage of `policy.LEARNING_STEPS`.

    The scales and the ridge climb the marginal likelihood of the class indicators, on at `most` so
    many rows for each fold.
    """
    rows, kernel = cache.rows, policy.rough_kernel(scaling.n_used)
    # Single precision is twice as fast. In units of the largest value, it cannot overflow.
    points = cache.points(scaling)
    largest = max(points.max(), -points.min()) or 1.0
    points = np.divide(points, largest, out=np.empty(points.shape, np.float32))

    def spread(factors: Floats) -> float:
        probes = points[:: max(1, len(points) // 64)] * factors.astype(np.float32)
        return typical_distance(kernel.pairwise(probes, probes))

    def as_scaling(factors: Floats) -> Scaling:
        """The typical distance between rows is kept, so that a σ keeps its meaning."""
        return scaling.weighted(factors * unit / spread(factors), "learned")

    unit = spread(np.ones(points.shape[1]))
    kernel = kernel.with_sigma(kernel.sigma_at(unit))
    is_first = _without_copies(rows)
    outside = [np.flatnonzero(is_first & (rows.fold_numbers != fold)) for fold in range(N_FOLDS)]
    climbs = [_climb(kernel, points, rows, evenly_spaced(kept, most)) for kept in outside]
    parallel = cache.solves_in_parallel or cache.measures_in_parallel
    found, locks = np.empty((N_FOLDS, points.shape[1] + 1)), [Lock() for _ in climbs]

    def step(fold: int) -> None:
        with locks[fold]:
            found[fold] = next(climbs[fold])

    for n_steps in policy.LEARNING_STEPS:
        # The folds take turns step by step, so that two threads can share the three evenly.
        in_parallel(step, list(range(N_FOLDS)) * n_steps, worthwhile=parallel)
        by_fold, alpha = found[:, :-1], float(found[:, -1].mean())
        mean = by_fold.mean(axis=0)  # for new rows
        scales = CrossFitted(as_scaling(mean), tuple(map(as_scaling, by_fold)))
        yield Member(scales, kernel.widened(largest * unit / spread(mean)), alpha)


def _climb(
    kernel: Exponential | Laplacian, points: Floats, rows: Rows, kept: Indices
) -> Iterator[Floats]:
    """After each step, a factor for each feature and last the ridge, from the `kept` rows.

    It is resilient propagation (Riedmiller and Braun, 1993), which needs only a gradient's signs.
    Each logarithm has a stride, which grows while its sign stays, and is halved when that flips.
    """
    logs = np.append(np.zeros(points.shape[1]), np.log(policy.LEARNING_ALPHA))
    strides, signs = np.full(len(logs), policy.FIRST_STRIDE), np.zeros(len(logs))
    targets, weights = rows.class_indicators[kept], rows.folds.weights[kept]
    if len(np.unique(rows.labels[kept])) < 2:
        yield from repeat(np.exp(logs))
    targets = targets - np.average(targets, 0, weights)

    def gradient() -> Floats:
        """A Gaussian prior holds the scales' logarithms near their mean."""
        scaled, ridges = points[kept], np.exp(logs[-1]) / weights.clip(max=_HEAVIEST)
        scaled *= np.exp(logs[:-1]).astype(np.float32)
        pull = (logs[:-1].mean() - logs[:-1]) / policy.SCALE_SPREAD**2
        return np.asarray(likelihood_gradient(kernel, scaled, targets, ridges) + np.append(pull, 0))

    while True:
        with suppress(np.linalg.LinAlgError):  # rounding, on rows that lie very far out
            slopes, before = gradient(), signs
            signs = np.sign(slopes) * (np.abs(slopes) > _ROUNDING)
            growth = np.choose((signs * before + 1).astype(int), [0.5, 1, 1.2])
            strides = np.minimum(strides * growth, 1.0)
            logs += signs * strides
            logs[-1] = max(logs[-1], np.log(policy.LEAST_LEARNING_ALPHA))
        yield np.exp(logs)
