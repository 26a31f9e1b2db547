"""The default: a few kernels on a few representations, averaged by their held-out loss."""

import math
from dataclasses import replace

import numpy as np

from ksda._utils.settings import Settings
from ksda.kernels.functions import Kernel
from ksda.kernels.operations import KernelCache
from ksda.representations.scalings import ColumnStatistics, Scaling
from ksda.solvers.base import Member
from ksda.subclasses.ordering import Ordering
from ksda.subclasses.targets import Targets
from ksda.tuning import policy
from ksda.tuning.feature_scales import ScaleLearner
from ksda.tuning.plan import Plan, Record, fixed_scaling
from ksda.tuning.search import HeldOutScorer, MemberSearch


def plan_ensemble(
    cache: KernelCache, settings: Settings, most_members: int, random: np.random.Generator
) -> Plan:
    columns, search = ColumnStatistics(cache.data.X), MemberSearch(cache, settings)
    asked, scorer = settings.feature_scaling, search.scorer
    is_open = asked in (None, "learned")
    scalings = (
        [s(columns) for s in policy.SCALINGS] if is_open else [fixed_scaling(columns, settings)]
    )

    members = []
    for kernel in _kernels(settings, int(columns.varies.sum())):
        members += _across_scalings(search, kernel, scalings)
    for fit in policy.REPRESENTATIONS if asked is None else ():
        source = fit(cache.data.X)
        scaling = ColumnStatistics(cache.represented.features(source), source).standard()
        members.append(search.tune(search.start(scaling, members[0].kernel)))
    if asked == "learned":
        members = [_with_learned_scales(search, scorer.best(members))]
    elif asked is None and policy.LEARNING_ROUNDS and columns.varies.sum() > 1:
        members.append(_with_learned_scales(search, scorer.best(members)))

    weights, record = _weigh(scorer, members, most_members), Record()
    record.add_members(scorer.losses)
    leader = next(iter(weights))
    ordering = Ordering.of_rows(cache, leader.representation, leader.kernel, settings.n_subclasses)
    if settings.n_subclasses is None:
        ordering = ordering.with_least_size(policy.ROWS_A_SUBCLASS)
    partitions = ordering.candidates(settings.n_subclasses, settings.most_subclasses)
    novelty_scaling = columns.ranged() if is_open else scalings[0]
    return Plan(weights, Targets.of(ordering, partitions), novelty_scaling, record)


def _kernels(settings: Settings, n_features: int) -> list[Kernel]:
    if settings.kernel is not None:
        return [Kernel(settings.kernel)]
    rough = "laplacian" if n_features <= policy.WIDEST_FOR_LAPLACIAN else "exponential"
    return [Kernel("rbf"), Kernel(rough)]


def _across_scalings(search: MemberSearch, kernel: Kernel, scalings: list[Scaling]) -> list[Member]:
    """Tune on the first and carry the result to the others; tune again only a new best."""
    tuned = search.tune(search.start(scalings[0], kernel))
    members = [tuned, *(search.moved(tuned, scaling) for scaling in scalings[1:])]
    best = search.scorer.best(members)
    return [search.tune(m) if m is best and m is not tuned else m for m in members]


def _with_learned_scales(search: MemberSearch, parent: Member) -> Member:
    """Learn scales for as long as held-out rows say that they help."""
    scorer, cache = search.scorer, search.cache
    learner, tried, previous = ScaleLearner(cache, parent.representation), [], parent
    for rounds in policy.LEARNING_ROUNDS:
        scaling, blind = learner.advance(rounds)
        member = replace(search.moved(previous, scaling), blind=blind)
        before, after = scorer([previous, member])
        if after < (1 - policy.CLEAR_GAIN) * before:
            member = search.tune(member)
        for each in blind:
            cache.forget(each)
        tried.append(member)
        if after > (1 - policy.LEARNING_GAIN) * before:
            break
        previous = member
    best = scorer.best(tried)
    mildest, least = scorer([tried[0], best])
    return tried[0] if cache.data.is_sample and least > (1 - policy.CLEAR_GAIN) * mildest else best


def _weigh(scorer: HeldOutScorer, members: list[Member], most: int) -> dict[Member, float]:
    """Weights that fall off with the excess loss, faster when more rows measure it."""
    losses = np.array(scorer(members))
    if not np.isfinite(losses).any():
        return {members[0]: 1.0}
    excess = (losses + 1e-9) / (losses.min() + 1e-9) - 1
    weights = np.exp(-excess * math.sqrt(max(scorer.cache.data.holdout.weights.sum(), 1)))
    weights = weights.round(2)  # so that rounding error in the losses does not reach the model
    weights[weights < policy.LEAST_WEIGHT] = 0
    if most < policy.LIMITS.members[0]:
        is_learned = np.array([bool(member.blind) for member in members])
        weights[is_learned & (weights < policy.LEAST_LEARNED_WEIGHT * weights.sum())] = 0
    kept = np.argsort(-weights, kind="stable")[: min(most, np.count_nonzero(weights))]
    return {members[index]: float(weights[index] / weights[kept].sum()) for index in kept}
