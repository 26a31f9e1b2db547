"""The default: kernels on several representations, stacked by their held-out scores."""

from dataclasses import replace

import numpy as np

from ksda.auto import policy
from ksda.auto.blocks import evened, joined, joined_sets, smaller_sets, widener
from ksda.auto.cache import DistanceCache
from ksda.auto.job import Job
from ksda.auto.learned_scales import scaled_by_f, scaled_by_likelihood
from ksda.auto.plan import Plan, Record, fixed_scaling
from ksda.auto.recipes import try_recipes
from ksda.auto.search import MemberSearch
from ksda.core.kernels.named import KERNELS
from ksda.core.members import Member
from ksda.core.representations.base import varying_columns
from ksda.core.representations.cross_fitted import CrossFitted
from ksda.core.representations.on_block import Block
from ksda.core.representations.scalings import ColumnStatistics, Scaling
from ksda.core.subclasses.targets import Targets


def plan_default(
    cache: DistanceCache,
    job: Job,
    structures: list[list[Block]],
    most_members: int,
    random: np.random.Generator,
) -> Plan:
    """Candidates are screened on a sample of the rows. What needs labels learns from them all.

    `structures` holds what `find_structures` gave for each of the settings' blocks.
    """
    rows, columns, settings = cache.rows, ColumnStatistics(cache.rows.X), job.settings
    screened = rows.sample(policy.screening_rows(job.n_rows, settings.is_quick), random)
    search = MemberSearch(
        cache if screened is rows else DistanceCache(screened, cache.workers), settings
    )
    seed = int(random.integers(2**31))
    needs: dict[Member, set[str]] = {}  # the blocks that each member must have
    if len(structures) == 1:
        members = _candidates(search, cache, columns, structures[0], seed)
    else:
        for block, found in zip(settings.blocks, structures, strict=True):
            needs |= {m: {block.name} for m in _on_block(search, cache, block, found, seed)}
        # The classes may show only in two blocks together, so they are also tried as one table.
        for names in joined_sets(settings):
            block = joined([each for each in settings.blocks if each.name in names])
            table = [Block("table", 0, (len(block.seen),))]
            needs |= {m: set(names) for m in _on_block(search, cache, block, table, seed)}
        members = list(needs)
    scorer, record = search.scorer, Record()
    most = 1 if settings.is_quick else most_members
    most += (len(structures) - 1) * (most_members > 1)
    is_costly = settings.is_quick or most_members < policy.MOST_MEMBERS
    weights = scorer.stack(members, most, is_costly=is_costly)
    record.add_members(scorer.losses)
    is_fixed = settings.feature_scaling in ("none", "standard")
    return Plan(
        weights,
        _targets(cache, next(iter(weights)), job),
        evened(fixed_scaling(columns, settings) if is_fixed else columns.ranged(), settings.blocks),
        record,
        {member: scorer.loss(member) for member in sorted(members, key=scorer.loss)},
        were_screened=len(screened) < job.n_rows,
        without_blocks={
            names: scorer.stack(own, most, is_costly=is_costly)
            for names in smaller_sets(settings)
            if (own := [member for member in members if needs[member] <= set(names)])
        },
    )


def _on_block(
    whole: MemberSearch, cache: DistanceCache, block: Block, structures: list[Block], seed: int
) -> list[Member]:
    """The candidates on one of several blocks. The `whole` search is told how they scored."""
    own = DistanceCache(cache.rows.only(block.seen), cache.workers)
    if not varying_columns(own.rows.X).any():
        return []
    screened = whole.cache.rows.only(block.seen) if whole.cache is not cache else None
    search = MemberSearch(DistanceCache(screened, own.workers) if screened else own, whole.settings)
    members = _candidates(search, own, ColumnStatistics(own.rows.X), structures, seed)
    widened, scorer = widener(block), search.scorer
    scorer(members)
    whole.scorer.losses |= {widened(member): loss for member, loss in scorer.losses.items()}
    whole.scorer.scores |= {widened(member): each for member, each in scorer.scores.items()}
    return list(map(widened, members))


def _candidates(
    search: MemberSearch,
    cache: DistanceCache,
    columns: ColumnStatistics,
    structures: list[Block],
    seed: int,
) -> list[Member]:
    settings, scorer = search.settings, search.scorer
    n_varying, is_thorough = int(columns.varies.sum()), not settings.is_quick
    members = _on_columns(search, columns)
    for block in reversed(structures) if settings.is_open else ():
        least, n_earlier = min(scorer(members)), len(members)
        recipes = [
            recipe
            for recipe in policy.RECIPES
            if recipe.structure == block.structure
            and n_varying in recipe.columns
            and (is_thorough or recipe.is_quick)
        ]
        first = [recipe for recipe in recipes if not recipe.is_follow_up]
        members += try_recipes(search, first, cache.rows, block, seed, members)
        shapes = scorer(m for m in members[n_earlier:] if not m.scaling.keeps_columns)
        if min(shapes, default=0) < policy.OUTCLASSED * min(scorer(members)):
            later = [recipe for recipe in recipes if recipe.is_follow_up]
            members += try_recipes(search, later, cache.rows, block, seed, members)
        if min(scorer(members)) < (1 - policy.CLEAR_GAIN) * least:
            break

    # Scales are learned for the best member that still has one feature for each column.
    parent = scorer.best(m for m in members if m.scaling.keeps_columns and not m.sees_labels)
    if settings.feature_scaling == "learned":
        return [_with_learned_scales(search, cache, parent)]
    least = min(scorer(member for member in members if not member.sees_labels))
    if not is_thorough or scorer.loss(parent) > policy.OUTCLASSED * least:
        return members
    if settings.is_open and n_varying >= policy.COLUMNS_FOR_F:
        members.append(_with_scales(search, parent, scaled_by_f(cache, parent.scaling)))
    if not settings.feature_scaling and policy.LEARNING_STEPS and n_varying > 1:
        members.append(_with_learned_scales(search, cache, parent))
    return members


def _targets(cache: DistanceCache, leader: Member, job: Job) -> Targets:
    """The divisions into subclasses to choose among."""
    counts = job.settings.n_subclasses
    # A tuned kernel follows a class of several modes by itself. Subclasses help only a fixed or
    # linear kernel, a classifier that goes by means, or a caller who wants more axes than classes.
    if counts is None and (job.settings.is_quick or not job.settings.may_need_subclasses):
        counts = np.ones(job.n_classes, np.intp)
    ordering = cache.ordering(leader, counts)
    if counts is None:
        ordering = ordering.with_least_size(policy.ROWS_A_SUBCLASS)
    return Targets.of(ordering, ordering.candidates(counts, job.most_subclasses))


def _on_columns(search: MemberSearch, columns: ColumnStatistics) -> list[Member]:
    """Each kernel on the columns themselves, under a few scalings."""
    settings, scorer = search.settings, search.scorer
    is_fixed = settings.feature_scaling in ("none", "standard")
    first, *others = (
        [fixed_scaling(columns, settings)] if is_fixed else [s(columns) for s in policy.SCALINGS]
    )
    usual = [KERNELS["rbf"], policy.rough_kernel(int(columns.varies.sum()))]
    kernels = [settings.kernel] if settings.kernel else usual
    if settings.is_quick:  # only the better kernel gets its ridge tuned, and one more scaling
        best = search.tune_ridge(scorer.best(search.start(first, kernel) for kernel in kernels))
        return [best, *(search.moved(best, scaling) for scaling in others[:1])]

    # A kernel is tuned on the first scaling, and tuned again only on another that proves better.
    # The next kernel tries no scaling but the first and that one.
    members: list[Member] = []
    for kernel in kernels:
        tuned = search.tune(search.start(first, kernel))
        tried = [tuned, *(search.moved(tuned, scaling) for scaling in others)]
        best = scorer.best(tried)
        members += [search.tune(m) if m is best and m is not tuned else m for m in tried]
        others = [scaling for scaling in others if scaling is best.scaling]
        if kernel is usual[0] and settings.is_open and policy.CRITERION_TOLERANCE:
            members.append(search.homoscedastic(best))
    return members


def _with_scales(search: MemberSearch, parent: Member, scales: Scaling | CrossFitted) -> Member:
    """The parent under scales from the labels. So different a space may want its own σ and α."""
    member = search.moved(parent, scales)
    before, after = search.scorer([parent, member])
    if after < (1 - policy.CLEAR_GAIN) * before:
        member = search.tune(member)
    search.cache.forget(scales.by_fold)
    return member


def _with_learned_scales(search: MemberSearch, cache: DistanceCache, parent: Member) -> Member:
    """Learn scales for as long as held-out rows say that they help, or nothing else has helped."""
    scorer, tried = search.scorer, [parent]
    guessing = cache.rows.class_indicators.var(axis=0).sum()
    has_found_nothing = scorer.loss(parent) > policy.NEAR_CHANCE * guessing
    goes_on = has_found_nothing and parent.scaling.n_used >= policy.COLUMNS_TO_HIDE_IN
    # On few columns the kernel that the scales were learned for does best. Many columns, and a
    # caller's own settings, want the parent's kernel.
    is_free = search.settings.is_open and search.settings.alpha is None
    keeps_kernel = is_free and parent.scaling.n_used <= policy.NARROW
    for learned in scaled_by_likelihood(cache, parent.scaling):
        member = replace(learned, block=parent.block)
        if not keeps_kernel:
            member = _with_scales(search, tried[-1], learned.representation)
        before, after = scorer([tried[-1], member])
        search.cache.forget(member.representation.by_fold)
        tried.append(member)
        if after > (1 - policy.LEARNING_GAIN) * before and not goes_on:
            break
    return scorer.best(tried[1:])
