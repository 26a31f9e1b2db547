"""The exact fit: tune, solve on all rows, choose the subclasses, and find the axes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksda import validation
from ksda.compute.workers import Workers
from ksda.model.novelty import Novelty
from ksda.model.subspace import Subspace, best_subspace
from ksda.rows.blocks import Block
from ksda.settings import Settings
from ksda.subclasses import Ordering, Partition
from ksda.training import FEW_ROWS, TrainingSet
from ksda.tuning.committee import plan_committee
from ksda.tuning.named import order_rows, plan_by_criterion
from ksda.tuning.plan import Plan

_MEMBERS_ON_MANY_ROWS = 2
# The default does not consider subclasses smaller than this.
_ROWS_PER_SUBCLASS = 10


@dataclass(frozen=True, eq=False)
class Fit:
    """`subclass_labels` and `held_out` follow the caller's rows, and may be Dask arrays."""

    plan: Plan
    subspace: Subspace
    novelty: Novelty | None
    subclass_labels: Any
    held_out: Any
    n_landmarks: int


def tune(
    data: TrainingSet, settings: Settings, random: np.random.Generator, workers: Workers
) -> Plan:
    with workers.progress.stage("Tuning"):
        if settings.criterion is None:
            return plan_committee(data, settings, random, workers)
        return plan_by_criterion(data, settings, random, workers)


def subclass_candidates(
    data: TrainingSet, plan: Plan, settings: Settings, workers: Workers
) -> tuple[Ordering, list[Partition]]:
    if plan.subclasses is not None:
        return plan.subclasses[0], [plan.subclasses[1]]
    ordering = order_rows(data, plan.leader, settings, workers)
    if settings.n_subclasses is None:
        ordering = ordering.with_least_size(_ROWS_PER_SUBCLASS)
    return ordering, ordering.candidates(settings.n_subclasses, settings.most_subclasses)


def training_set(
    whole: Block,
    classes: NDArray[Any],
    settings: Settings,
    feature_names: Any,
    random: np.random.Generator,
) -> TrainingSet:
    X = np.asarray(validation.numeric_block(whole.X, feature_names, 0), dtype=np.float64)
    if settings.kernel == "precomputed":
        validation.check_gram(X)
    labels = np.searchsorted(classes, whole.y)
    groups = None if whole.groups is None else validation.encode_groups(whole.groups, labels)
    return TrainingSet.arrange(X, labels, groups, random, canonical=settings.criterion is None)


def fit_exactly(
    whole: Block,
    classes: NDArray[Any],
    settings: Settings,
    tuning_rows: int,
    feature_names: Any,
    random: np.random.Generator,
    workers: Workers,
) -> Fit:
    data = training_set(whole, classes, settings, feature_names, random)
    plan = tune(data.sample(tuning_rows, random), settings, random, workers)
    if len(data) > FEW_ROWS:
        plan = plan.trimmed(_MEMBERS_ON_MANY_ROWS)
    ordering, partitions = subclass_candidates(data, plan, settings, workers)
    subspace = best_subspace(data, plan, ordering, partitions, settings, workers)
    return exact_fit(data, plan, subspace)


def exact_fit(data: TrainingSet, plan: Plan, subspace: Subspace) -> Fit:
    """Add the novelty score, and return the rows to the caller's order."""
    sees_features = plan.leader.kernel.family != "precomputed"
    restore = np.argsort(data.positions)
    return Fit(
        plan,
        subspace,
        Novelty.fit(data, plan.novelty_view, subspace) if sees_features else None,
        subspace.subclasses[restore],
        subspace.projected.held_out[restore],
        len(data),
    )
