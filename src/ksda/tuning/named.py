"""The paper's procedure: one criterion picks σ and the subclasses, then held-out error picks α."""

import warnings
from dataclasses import replace

from sklearn.exceptions import ConvergenceWarning

from ksda.compute.workers import Workers
from ksda.criteria import CRITERIA, Criterion
from ksda.criteria.block_sums import BlockSummer
from ksda.kernels.functions import Kernel
from ksda.settings import Settings
from ksda.solvers.members import Member
from ksda.subclasses import Ordering
from ksda.training import TrainingSet
from ksda.tuning.bandwidth import Bandwidth, best_at, search_bandwidth, starting_sigma
from ksda.tuning.feature_scales import ScaleLearner
from ksda.tuning.judge import Judge
from ksda.tuning.plan import Plan, Record
from ksda.tuning.ridge import search_ridge, starting_alpha
from ksda.views import Columns, View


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


def plan_by_criterion(data: TrainingSet, settings: Settings, workers: Workers) -> Plan:
    assert settings.criterion is not None
    assert settings.kernel is not None
    view = fixed_view(Columns(data.X), settings)
    member = Member(view, Kernel(settings.kernel, settings.sigma or 1.0), settings.alpha or 1.0)
    if settings.feature_scaling == "learned":
        learned, blind = ScaleLearner(data, view, workers).advance(rounds=2)
        member = replace(member, view=learned, blind_views=blind)

    record = Record()
    ordering = order_rows(data, member, settings, workers)
    bandwidth = _bandwidth(
        data, member, ordering, CRITERIA[settings.criterion], settings, record, workers
    )
    member = replace(member, kernel=bandwidth.kernel)
    if bandwidth.at_bound:
        warnings.warn(
            f"The {settings.criterion} criterion was still rising at sigma="
            f"{bandwidth.kernel.sigma:.4g}, the end of its search range. Scale the features, "
            "or give sigma.",
            ConvergenceWarning,
            stacklevel=2,
        )
    if settings.alpha is None:
        judge = Judge(data, workers)
        start = replace(member, alpha=starting_alpha(judge, member.view, member.kernel))
        member = search_ridge(judge, start)
        record.add_members(judge.losses)
    return Plan({member: 1.0}, view, record, (ordering, bandwidth.partition))


def _bandwidth(
    data: TrainingSet,
    member: Member,
    ordering: Ordering,
    criterion: Criterion,
    settings: Settings,
    record: Record,
    workers: Workers,
) -> Bandwidth:
    kernel = member.kernel
    pairwise = data.pairwise(member.view, kernel, workers)
    summer = BlockSummer(
        pairwise,
        ordering,
        ordering.candidates(settings.n_subclasses, settings.most_subclasses),
        workers,
    )
    if kernel.is_radial and settings.sigma is None:
        start = kernel.with_sigma(starting_sigma(pairwise, kernel))
        bandwidth = search_bandwidth(summer, criterion, start)
    else:
        bandwidth = best_at(summer, criterion, kernel)
    record.add_bandwidth(bandwidth, member.view, summer.partitions)
    return bandwidth
