"""The default: kernels on several representations, stacked by their held-out scores."""

import math
from dataclasses import replace

import numpy as np

from ksda._utils.settings import Settings
from ksda.kernels.functions import Kernel
from ksda.kernels.operations import KernelCache
from ksda.representations.base import Examples
from ksda.representations.scalings import ColumnStatistics, Scaling
from ksda.representations.structure import Structure
from ksda.solvers.base import Job, Member
from ksda.subclasses.ordering import Ordering
from ksda.subclasses.targets import Targets
from ksda.tuning import policy
from ksda.tuning.feature_scales import ScaleLearner, scaled_by_f
from ksda.tuning.plan import Plan, Record, fixed_scaling
from ksda.tuning.recipes import try_recipes
from ksda.tuning.search import MemberSearch


def plan_ensemble(
    cache: KernelCache,
    job: Job,
    structure: Structure,
    most_members: int,
    random: np.random.Generator,
) -> Plan:
    """Candidates race on a sample of the rows. What needs the labels is learned from them all."""
    data, columns, settings = cache.data, ColumnStatistics(cache.data.X), job.settings
    racers = data.sample(policy.racing_rows(job.n_rows, settings.is_quick), random)
    # A race keeps so many of the rows that its widths need no narrowing, unless those are a sample.
    race = KernelCache(replace(racers, is_sample=data.is_sample), cache.workers)
    search = MemberSearch(cache if racers is data else race, settings)
    members = _candidates(search, cache, columns, structure, int(random.integers(2**31)))

    scorer, record, most = search.scorer, Record(), 1 if settings.is_quick else most_members
    weights = scorer.stack(members, most, is_costly=most < policy.LIMITS.members[0])
    record.add_members(scorer.losses)
    is_fixed = settings.feature_scaling in ("none", "standard")
    return Plan(
        weights,
        _targets(cache, next(iter(weights)), job),
        fixed_scaling(columns, settings) if is_fixed else columns.ranged(),
        record,
        luck=max(policy.LUCK, policy.LUCK_OF_ONE + 2 * math.log(len(members))),
        is_settled=not racers.is_sample,
        candidates={m: scorer.losses[m] for m in sorted(members, key=scorer.losses.__getitem__)},
    )


def _candidates(
    search: MemberSearch,
    cache: KernelCache,
    columns: ColumnStatistics,
    structure: Structure,
    seed: int,
) -> list[Member]:
    data, settings, scorer = cache.data, search.settings, search.scorer
    n_varying, is_thorough = int(columns.varies.sum()), not settings.is_quick
    members = (_on_columns if is_thorough else _quickly_on_columns)(search, columns)

    for name, shape in reversed(structure.shapes.items()) if settings.is_open else ():
        least, examples = (
            min(scorer(members)),
            Examples(data.X, data.labels, columns.varies, shape, seed),
        )
        recipes = [r for r in policy.RECIPES if r.structure == name and n_varying in r.columns]
        recipes = [recipe for recipe in recipes if is_thorough or recipe.is_quick]
        members += try_recipes(search, recipes, examples, data.folds, members)
        if min(scorer(members)) < (1 - policy.STRUCTURE_GAIN) * least:
            break

    parent = scorer.best(m for m in members if m.is_aligned)
    if settings.feature_scaling == "learned":
        return [_with_learned_scales(search, cache, parent)]
    if is_thorough and settings.is_open and n_varying >= policy.COLUMNS_FOR_F:
        members.append(_with_scales(search, parent, *scaled_by_f(cache, parent.representation)))
    if is_thorough and not settings.feature_scaling and policy.LEARNING_ROUNDS and n_varying > 1:
        members.append(_with_learned_scales(search, cache, parent))
    return members


def _targets(cache: KernelCache, leader: Member, job: Job) -> Targets:
    """The divisions into subclasses to choose among."""
    counts = job.settings.n_subclasses
    if counts is None and job.settings.is_quick:
        counts = np.ones(job.n_classes, np.intp)
    ordering = Ordering.of_rows(cache, leader.representation, leader.kernel, counts)
    if counts is None:
        ordering = ordering.with_least_size(policy.ROWS_A_SUBCLASS)
    return Targets.of(ordering, ordering.candidates(counts, job.settings.most_subclasses))


def _on_columns(search: MemberSearch, columns: ColumnStatistics) -> list[Member]:
    """Tune on the first scaling and carry the result to the others; tune again only a new best."""
    scorer, (first, *others) = search.scorer, _scalings(search.settings, columns)
    members: list[Member] = []
    for kernel in _kernels(search.settings, columns):
        tuned = search.tune(search.start(first, kernel))
        tried = [tuned, *(search.moved(tuned, scaling) for scaling in others)]
        best = scorer.best(tried)
        members += [search.tune(m) if m is best and m is not tuned else m for m in tried]
        others = [scaling for scaling in others if scaling is best.representation]
    return members


def _quickly_on_columns(search: MemberSearch, columns: ColumnStatistics) -> list[Member]:
    """Each kernel at its natural width. The better gets its ridge tuned, and a second scaling."""
    scorer, (first, *others) = search.scorer, _scalings(search.settings, columns)[:2]
    best = scorer.best(search.start(first, kernel) for kernel in _kernels(search.settings, columns))
    best = search.tune_ridge(best)
    return [best, *(search.moved(best, scaling) for scaling in others)]


def _scalings(settings: Settings, columns: ColumnStatistics) -> list[Scaling]:
    if settings.feature_scaling in ("none", "standard"):
        return [fixed_scaling(columns, settings)]
    return [make(columns) for make in policy.SCALINGS]


def _kernels(settings: Settings, columns: ColumnStatistics) -> list[Kernel]:
    is_narrow = bool(columns.varies.sum() <= policy.WIDEST_FOR_LAPLACIAN)
    return list(map(Kernel, [settings.kernel] if settings.kernel else policy.KERNELS[is_narrow]))


def _with_scales(
    search: MemberSearch, parent: Member, scaling: Scaling, blind: tuple[Scaling, ...]
) -> Member:
    """The parent under scales from the labels. So different a space may want its own σ and α."""
    member = replace(search.moved(parent, scaling), blind=blind)
    if member.kernel.is_radial and search.settings.alpha is None:
        member = replace(member, alpha=min(member.alpha, policy.MOST_INHERITED_ALPHA))
    before, after = search.scorer([parent, member])
    if after < (1 - policy.CLEAR_GAIN) * before:
        member = search.tune(member)
    for each in blind:
        search.cache.forget(each)
    return member


def _with_learned_scales(search: MemberSearch, cache: KernelCache, parent: Member) -> Member:
    """Learn scales for as long as held-out rows say that they help, or nothing else has."""
    scorer = search.scorer
    learner, tried = ScaleLearner(cache, parent.representation), [parent]
    chance = cache.data.class_indicators.var(axis=0).sum()
    is_lost = scorer([parent])[0] > policy.NEAR_CHANCE * chance
    goes_on = is_lost and np.count_nonzero(parent.representation.scale) >= policy.COLUMNS_TO_HIDE_IN
    for rounds in policy.LEARNING_ROUNDS:
        tried.append(_with_scales(search, tried[-1], *learner.advance(rounds)))
        before, after = scorer(tried[-2:])
        if after > (1 - policy.LEARNING_GAIN) * before and not goes_on:
            break
    best = scorer.best(tried[1:])
    mildest, least = scorer([tried[1], best])
    return tried[1] if cache.data.is_sample and least > (1 - policy.CLEAR_GAIN) * mildest else best
