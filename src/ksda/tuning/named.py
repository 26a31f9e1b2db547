"""The paper's procedure: one criterion picks σ and the subclasses, then held-out error picks α."""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ksda.compute.workers import Workers
from ksda.criteria import CRITERIA
from ksda.criteria.block_sums import BlockSummer
from ksda.kernels.functions import Kernel
from ksda.settings import Settings
from ksda.solvers.members import Member
from ksda.subclasses import Ordering, Partition
from ksda.training import TrainingSet
from ksda.tuning.bandwidth import Bandwidth, best_at, search_bandwidth, starting_sigma
from ksda.tuning.cross_validation import cross_validate_bandwidth
from ksda.tuning.feature_scales import ScaleLearner
from ksda.tuning.judge import Judge
from ksda.tuning.plan import Plan, Record
from ksda.tuning.ridge import best_ridge
from ksda.views import Columns, View

_CROSS_VALIDATED_ROWS = 1000
_RIDGE_ROWS = 2000


def fixed_view(columns: Columns, settings: Settings) -> View:
    """The view for any `feature_scaling` but "auto". Learned scales start from it."""
    if settings.feature_scaling == "standard":
        return columns.standard()
    if settings.feature_scaling == "learned":
        return columns.robust()
    # Centring changes nothing for our own kernels, but could for a user's.
    if callable(settings.kernel) or settings.kernel == "precomputed":
        return columns.untouched()
    return columns.centred()


def order_rows(data: TrainingSet, member: Member, settings: Settings, workers: Workers) -> Ordering:
    if settings.n_subclasses is not None and settings.n_subclasses.max() == 1:
        return Ordering.whole_classes(data.class_sizes)
    pairwise = data.pairwise(member.view, member.kernel, workers)
    return Ordering.of(pairwise, data.class_slices, is_gram=not member.kernel.is_radial)


def plan_by_criterion(
    data: TrainingSet, settings: Settings, random: np.random.Generator, workers: Workers
) -> Plan:
    assert settings.kernel is not None
    view = fixed_view(Columns(data.X), settings)
    member = Member(view, Kernel(settings.kernel, settings.sigma or 1.0), settings.alpha or 1.0)
    if settings.feature_scaling == "learned":
        learned, blind = ScaleLearner(data, view, workers).advance(rounds=2)
        member = replace(member, view=learned, blind_views=blind)

    record = Record()
    ordering = order_rows(data, member, settings, workers)
    partitions = ordering.candidates(settings.n_subclasses, settings.most_subclasses)
    if settings.criterion == "cv":
        sample = data.sample(_CROSS_VALIDATED_ROWS, random)
        bandwidth = cross_validate_bandwidth(sample, member, partitions, settings, random, workers)
    else:
        bandwidth = _bandwidth(data, member, ordering, partitions, settings, workers)
    record.add_bandwidth(bandwidth, member.view, partitions)
    member = replace(member, kernel=bandwidth.kernel)
    if bandwidth.at_bound:
        warnings.warn(
            f"The {settings.criterion} criterion was still improving at sigma="
            f"{bandwidth.kernel.sigma:.4g}, the end of its search range. Scale the features, "
            "give sigma, or use another criterion.",
            ConvergenceWarning,
            stacklevel=2,
        )
    if settings.alpha is None:
        judge = Judge(data.sample(max(_RIDGE_ROWS, len(data) // 4), random), workers)
        member = best_ridge(judge, member)
        record.add_members(judge.losses)
    return Plan({member: 1.0}, view, record, (ordering, bandwidth.partition))


def _bandwidth(
    data: TrainingSet,
    member: Member,
    ordering: Ordering,
    partitions: list[Partition],
    settings: Settings,
    workers: Workers,
) -> Bandwidth:
    kernel, criterion = member.kernel, CRITERIA[str(settings.criterion)]
    pairwise = data.pairwise(member.view, kernel, workers)
    summer = BlockSummer(pairwise, ordering, partitions, workers)
    if not kernel.is_radial or settings.sigma is not None:
        return best_at(summer, criterion, kernel)
    found = search_bandwidth(summer, criterion, kernel.with_sigma(starting_sigma(pairwise, kernel)))
    if found.at_bound and settings.criterion == "bregman":
        # Every divergence is nearly 0 there, so their order says nothing about subclasses.
        return replace(found, partition=partitions[0])
    return found
