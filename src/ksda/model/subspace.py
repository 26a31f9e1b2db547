"""The discriminant subspace for a division into subclasses, and the choice among divisions."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ksda.arrays import Floats, Indices, Mask, indicators
from ksda.axes import Axes, subclass_means
from ksda.classifiers.calibrated import CalibratedClassifier, log_softmax
from ksda.compute.workers import Workers
from ksda.model.regression import Regression, regress_exactly
from ksda.settings import Settings
from ksda.subclasses import Ordering, Partition
from ksda.training import TrainingSet
from ksda.tuning.plan import Plan

# More subclasses must lower the held-out log loss by this much, beyond two standard errors.
_WORTHWHILE_NATS = 0.002


@dataclass(frozen=True, eq=False)
class Subspace:
    """`projected` is the regression in the axes' coordinates, as is `centres`."""

    partition: Partition
    subclasses: Indices
    axes: Axes
    projected: Regression
    centres: Floats
    calibrated: CalibratedClassifier

    @classmethod
    def fit(
        cls,
        regression: Regression,
        means: Floats,
        partition: Partition,
        subclasses: Indices,
        weights: Floats,
        settings: Settings,
    ) -> Self:
        """`regression` is on the subclass indicators; `means` is its mean fit in each subclass."""
        axes = Axes.fit(means, regression.fitted, partition, settings.priors)
        axes = axes.leading(settings.n_components)
        projected = regression.times(axes.loadings)
        calibrated = CalibratedClassifier.fit(
            projected.held_out, projected.fitted, subclasses, weights, axes.loadings, partition
        )
        return cls(partition, subclasses, axes, projected, means @ axes.loadings, calibrated)

    @property
    def labels(self) -> Indices:
        return self.partition.classes[self.subclasses]

    def held_out_hits(self) -> Mask:
        return np.asarray(
            self.calibrated.logits(self.projected.held_out).argmax(axis=1) == self.labels
        )

    def held_out_losses(self) -> Floats:
        log_probabilities = log_softmax(self.calibrated.logits(self.projected.held_out))
        return -log_probabilities[np.arange(len(self.subclasses)), self.labels]


def best_subspace(
    data: TrainingSet,
    plan: Plan,
    ordering: Ordering,
    partitions: list[Partition],
    settings: Settings,
    workers: Workers,
) -> Subspace:
    """Add subclasses for as long as they clearly help on held-out rows.

    One regression on the partitions' common segments serves them all.
    """
    starts = np.unique(np.concatenate([partition.starts for partition in partitions]))
    segments = Partition(np.array([len(starts)]), np.diff(starts, append=len(data)))
    targets = indicators(ordering.labels(segments), len(starts))
    by_segment = regress_exactly(data, plan.weights, targets, workers)
    weights = data.holdout.weights

    def subspace(partition: Partition) -> Subspace:
        count, subclasses = len(partition.sizes), ordering.labels(partition)
        owners = np.searchsorted(partition.starts, starts, side="right") - 1
        regression = by_segment.times(indicators(owners, count))
        means = subclass_means(regression.fitted, subclasses, count)
        found = Subspace.fit(regression, means, partition, subclasses, weights, settings)
        if len(partitions) > 1 and weights.any():
            loss = float(np.average(found.held_out_losses(), weights=weights))
            plan.record.add_partition(plan.leader, partition, loss)
        return found

    best = subspace(partitions[0])
    for rival in map(subspace, partitions[1:]):
        as_accurate = weights @ rival.held_out_hits() >= weights @ best.held_out_hits() - 1e-9
        if not (
            as_accurate and _clear_gain(best.held_out_losses() - rival.held_out_losses(), data)
        ):
            break
        best = rival
    return best


def _clear_gain(gains: Floats, data: TrainingSet) -> bool:
    weights, units = data.holdout.weights, data.holdout.units
    if not weights.any():
        return False
    mean = np.average(gains, weights=weights)
    error = np.linalg.norm(np.bincount(units, weights * (gains - mean))) / weights.sum()
    return bool(mean > 2 * error + _WORTHWHILE_NATS)
