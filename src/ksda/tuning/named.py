"""The paper's procedure: one criterion picks σ and the subclasses, then held-out error picks α."""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ksda._utils.settings import Settings
from ksda.criteria import CRITERIA
from ksda.criteria.block_sums import BlockSummer
from ksda.kernels.functions import Kernel
from ksda.kernels.operations import KernelCache
from ksda.representations.scalings import ColumnStatistics
from ksda.solvers.base import Member
from ksda.subclasses.ordering import Ordering, Partition
from ksda.subclasses.targets import Targets
from ksda.tuning.bandwidth import Bandwidth, best_at, search_bandwidth, starting_sigma
from ksda.tuning.cross_validation import cross_validate_bandwidth
from ksda.tuning.feature_scales import ScaleLearner
from ksda.tuning.plan import Plan, Record, fixed_scaling
from ksda.tuning.search import MemberSearch

_CROSS_VALIDATED_ROWS = 1000
_RIDGE_ROWS = 2000


def plan_by_criterion(cache: KernelCache, settings: Settings, random: np.random.Generator) -> Plan:
    assert settings.kernel is not None
    scaling, record = fixed_scaling(ColumnStatistics(cache.data.X), settings), Record()
    member = Member(scaling, Kernel(settings.kernel, settings.sigma or 1.0), settings.alpha or 1.0)
    if settings.feature_scaling == "learned":
        learned, blind = ScaleLearner(cache, scaling).advance(rounds=2)
        member = replace(member, representation=learned, blind=blind)

    def sample(size: int) -> KernelCache:
        data = cache.data.sample(size, random)
        return cache if data is cache.data else KernelCache(data, cache.workers)

    ordering = Ordering.of_rows(cache, member.representation, member.kernel, settings.n_subclasses)
    partitions = ordering.candidates(settings.n_subclasses, settings.most_subclasses)
    if settings.criterion == "cv":
        some = sample(_CROSS_VALIDATED_ROWS)
        bandwidth = cross_validate_bandwidth(some, member, partitions, settings, random)
    else:
        bandwidth = _bandwidth(cache, member, ordering, partitions, settings)
    record.add_bandwidth(bandwidth, member.representation, partitions)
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
        search = MemberSearch(sample(max(_RIDGE_ROWS, len(cache.data) // 4)), settings)
        member = search.with_best_ridge(member)
        record.add_members(search.scorer.losses)
    return Plan({member: 1.0}, Targets.of(ordering, [bandwidth.partition]), scaling, record)


def _bandwidth(
    cache: KernelCache,
    member: Member,
    ordering: Ordering,
    partitions: list[Partition],
    settings: Settings,
) -> Bandwidth:
    kernel, criterion = member.kernel, CRITERIA[str(settings.criterion)]
    pairwise = cache.pairwise(member.representation, kernel)
    summer = BlockSummer(pairwise, ordering, partitions, cache.workers)
    if not kernel.is_radial or settings.sigma is not None:
        return best_at(summer, criterion, kernel)
    found = search_bandwidth(summer, criterion, kernel.with_sigma(starting_sigma(pairwise, kernel)))
    if found.at_bound and settings.criterion == "bregman":
        # Every divergence is nearly 0 there, so their order says nothing about subclasses.
        return replace(found, partition=partitions[0])
    return found
