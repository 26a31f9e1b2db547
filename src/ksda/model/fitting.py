"""The whole fit: tune, solve on all rows, choose the subclasses, and find the axes."""

from dataclasses import dataclass

import numpy as np

from ksda.arrays import Floats, Indices
from ksda.compute.workers import Workers
from ksda.model.novelty import Novelty
from ksda.model.subspace import Subspace, best_subspace
from ksda.settings import Settings
from ksda.subclasses import Ordering, Partition
from ksda.training import FEW_ROWS, TrainingSet
from ksda.tuning.committee import plan_committee
from ksda.tuning.named import order_rows, plan_by_criterion
from ksda.tuning.plan import Plan

_LEAST_TUNING_ROWS = 1000
_MEMBERS_ON_MANY_ROWS = 2
# The default does not consider subclasses smaller than this.
_ROWS_PER_SUBCLASS = 10


@dataclass(frozen=True, eq=False)
class Fit:
    """`subclass_labels` and `held_out` are in the order of the caller's rows."""

    plan: Plan
    subspace: Subspace
    novelty: Novelty | None
    subclass_labels: Indices
    held_out: Floats


def tuning_size(n_rows: int) -> int:
    return min(max(_LEAST_TUNING_ROWS, n_rows // 4), FEW_ROWS, n_rows)


def tune(
    data: TrainingSet, settings: Settings, random: np.random.Generator, workers: Workers
) -> Plan:
    with workers.progress.stage("Tuning"):
        if settings.criterion is None:
            return plan_committee(data, settings, random, workers)
        return plan_by_criterion(data, settings, workers)


def subclass_candidates(
    data: TrainingSet, plan: Plan, settings: Settings, workers: Workers
) -> tuple[Ordering, list[Partition]]:
    if plan.subclasses is not None:
        return plan.subclasses[0], [plan.subclasses[1]]
    ordering = order_rows(data, plan.leader, settings, workers)
    if settings.n_subclasses is None:
        ordering = ordering.with_least_size(_ROWS_PER_SUBCLASS)
    return ordering, ordering.candidates(settings.n_subclasses)


def fit_exactly(
    X: Floats,
    labels: Indices,
    groups: Indices | None,
    settings: Settings,
    random: np.random.Generator,
    workers: Workers,
) -> Fit:
    is_default = settings.criterion is None
    data = TrainingSet.arrange(X, labels, groups, random, canonical=is_default)
    size = tuning_size(len(data)) if is_default else len(data)
    plan = tune(data.sample(size, random), settings, random, workers)
    if len(data) > FEW_ROWS:
        plan = plan.trimmed(_MEMBERS_ON_MANY_ROWS)
    ordering, partitions = subclass_candidates(data, plan, settings, workers)
    subspace = best_subspace(data, plan, ordering, partitions, settings, workers)
    novelty = (
        None if settings.kernel == "precomputed" else Novelty.fit(data, plan.novelty_view, subspace)
    )
    restore = np.argsort(data.positions)
    return Fit(
        plan, subspace, novelty, subspace.subclasses[restore], subspace.projected.held_out[restore]
    )
