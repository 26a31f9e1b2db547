"""The paper's procedure: one criterion picks σ and the subclasses, then held-out error picks α."""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ksda.auto import policy
from ksda.auto.cache import DistanceCache
from ksda.auto.cross_validation import cross_validate_bandwidth
from ksda.auto.job import Job
from ksda.auto.learned_scales import scaled_by_likelihood
from ksda.auto.plan import Plan, Record, fixed_scaling
from ksda.auto.search import MemberSearch
from ksda.auto.settings import Settings
from ksda.core.criteria.bandwidth import Bandwidth, best_at, search_bandwidth, starting_sigma
from ksda.core.criteria.block_sums import BlockSummer
from ksda.core.criteria.named import CRITERIA
from ksda.core.members import Member
from ksda.core.representations.scalings import ColumnStatistics
from ksda.core.subclasses.ordering import Ordering, Partition
from ksda.core.subclasses.targets import Targets


def plan_by_criterion(cache: DistanceCache, job: Job, random: np.random.Generator) -> Plan:
    settings = job.settings
    assert settings.kernel is not None
    scaling, record = fixed_scaling(ColumnStatistics(cache.rows.X), settings), Record()
    member = Member(
        scaling, settings.kernel.with_sigma(settings.sigma or 1.0), settings.alpha or 1.0
    )
    if settings.feature_scaling == "learned":
        learned = next(scaled_by_likelihood(cache, scaling))
        member = replace(member, representation=learned.representation)

    def sample(size: int) -> DistanceCache:
        rows = cache.rows.sample(size, random)
        return cache if rows is cache.rows else DistanceCache(rows, cache.workers)

    ordering = cache.ordering(member, settings.n_subclasses)
    partitions = ordering.candidates(settings.n_subclasses, job.most_subclasses)
    if settings.criterion == "cv":
        some = sample(policy.CV_ROWS)
        bandwidth = cross_validate_bandwidth(some, member, partitions, settings, random)
    else:
        bandwidth = _bandwidth(cache, member, ordering, partitions, settings)
    record.add_bandwidth(bandwidth, member.scaling, partitions)
    member = replace(member, kernel=bandwidth.kernel)
    if bandwidth.at_bound:
        warnings.warn(
            f"The {settings.criterion} criterion was still improving at sigma="
            f"{bandwidth.kernel.width:.4g}, the end of its search range. Scale the features, "
            "give sigma, or use another criterion.",
            ConvergenceWarning,
            stacklevel=2,
        )
    if settings.alpha is None:
        search = MemberSearch(sample(max(policy.TUNING_ROWS[2], len(cache.rows) // 4)), settings)
        member = search.with_best_ridge(member)
        record.add_members(search.scorer.losses)
    targets = Targets.of(ordering, [bandwidth.partition])
    return Plan({member: 1.0}, targets, scaling, record, candidates={member: np.nan})


def _bandwidth(
    cache: DistanceCache,
    member: Member,
    ordering: Ordering,
    partitions: list[Partition],
    settings: Settings,
) -> Bandwidth:
    kernel, criterion = member.kernel, CRITERIA[str(settings.criterion)]
    pairwise = cache.pairwise(member.scaling, kernel)
    summer = BlockSummer(pairwise, ordering, partitions, cache.workers)
    if kernel.width is None or settings.sigma is not None:
        return best_at(summer, criterion, kernel)
    found = search_bandwidth(summer, criterion, kernel.with_sigma(starting_sigma(pairwise, kernel)))
    if found.at_bound and settings.criterion == "bregman":
        # Every divergence is nearly 0 there, so their order says nothing about subclasses.
        return replace(found, partition=partitions[0])
    return found
