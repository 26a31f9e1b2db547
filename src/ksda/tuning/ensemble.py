"""The default: kernels on several representations, stacked by their held-out scores."""

import math
from dataclasses import replace

import numpy as np

from ksda._utils.settings import Settings
from ksda.data.folds import N_FOLDS
from ksda.kernels.functions import Kernel
from ksda.kernels.operations import KernelCache
from ksda.representations.base import Examples, Representation
from ksda.representations.scalings import ColumnStatistics, Scaling
from ksda.representations.structure import Structure
from ksda.solvers.base import Member
from ksda.subclasses.ordering import Ordering
from ksda.subclasses.targets import Targets
from ksda.tuning import policy
from ksda.tuning.feature_scales import ScaleLearner, scaled_by_f
from ksda.tuning.plan import Plan, Record, fixed_scaling
from ksda.tuning.search import MemberSearch
from ksda.tuning.stacking import stack


def plan_ensemble(
    cache: KernelCache,
    settings: Settings,
    structure: Structure,
    most_members: int,
    random: np.random.Generator,
) -> Plan:
    data, search = cache.data, MemberSearch(cache, settings)
    columns, asked = ColumnStatistics(data.X), settings.feature_scaling
    n_varying, is_fixed = int(columns.varies.sum()), asked in ("none", "standard")
    members = _on_columns(search, columns, is_fixed)

    examples = Examples(data.X, data.labels, columns.varies, (), int(random.integers(2**31)))
    for recipe in policy.RECIPES if settings.is_open and not settings.is_quick else ():
        if recipe.structure in structure.shapes and n_varying in recipe.columns:
            shaped = replace(examples, shape=structure.shapes[recipe.structure])
            members += _from_recipe(search, recipe, shaped, search.scorer.best(members))

    parent = search.scorer.best(m for m in members if m.is_aligned)
    if settings.is_open and not settings.is_quick and n_varying >= policy.COLUMNS_FOR_F:
        members.append(_with_scales(search, parent, *scaled_by_f(cache, parent.representation)))
    if asked == "learned":
        members = [_with_learned_scales(search, parent)]
    elif asked is None and not settings.is_quick and policy.LEARNING_ROUNDS and n_varying > 1:
        members.append(_with_learned_scales(search, parent))

    weights, record = stack(search.scorer, members, most_members), Record()
    record.add_members(search.scorer.losses)
    leader = next(iter(weights))
    ordering = Ordering.of_rows(cache, leader.representation, leader.kernel, settings.n_subclasses)
    if settings.n_subclasses is None:
        ordering = ordering.with_least_size(policy.ROWS_A_SUBCLASS)
    partitions = ordering.candidates(settings.n_subclasses, settings.most_subclasses)
    novelty_scaling = fixed_scaling(columns, settings) if is_fixed else columns.ranged()
    luck = max(policy.LUCK, policy.LUCK_OF_ONE + 2 * math.log(len(members)))
    return Plan(weights, Targets.of(ordering, partitions), novelty_scaling, record, luck)


def _on_columns(search: MemberSearch, columns: ColumnStatistics, is_fixed: bool) -> list[Member]:
    """Tune on the first scaling and carry the result to the others; tune again only a new best."""
    settings, scorer = search.settings, search.scorer
    is_narrow = columns.varies.sum() <= policy.WIDEST_FOR_LAPLACIAN
    families = [settings.kernel] if settings.kernel else policy.KERNELS[bool(is_narrow)]
    makers = [lambda c: fixed_scaling(c, settings)] if is_fixed else policy.SCALINGS
    first, *others = (make(columns) for make in makers)
    members: list[Member] = []
    for family in families:
        tuned = search.tune(search.start(first, Kernel(family)))
        tried = [tuned, *(search.moved(tuned, scaling) for scaling in others)]
        best = scorer.best(tried)
        members += [search.tune(m) if m is best and m is not tuned else m for m in tried]
        others = [scaling for scaling in others if scaling is best.representation]
    return members


def _from_recipe(
    search: MemberSearch, recipe: policy.Recipe, examples: Examples, rival: Member
) -> list[Member]:
    """The recipe's member, unless its features are constant. Only a contender is tuned finely."""
    cache, scorer = search.cache, search.scorer

    def without(fold: int) -> Representation | None:
        rows = cache.data.folds != fold if cache.data.folds.any() else slice(None)
        X, labels = examples.X[rows], examples.labels[rows]
        return recipe.fit(replace(examples, X=X, labels=labels, seed=examples.seed + fold))

    def scaled(source: Representation | None) -> Scaling:
        statistics = ColumnStatistics(cache.features(source), source)
        return replace(recipe.scaling(statistics), name=recipe.name)

    blind = cache.workers.map(without, range(N_FOLDS)) if recipe.join else []
    scaling = scaled(recipe.join(blind) if recipe.join else recipe.fit(examples))
    if not scaling.scale.any():
        return []
    start = search.start(scaling, Kernel(recipe.kernel), tuple(map(scaled, blind)))
    kernel = start.kernel.with_sigma(start.kernel.sigma * recipe.width)
    alphas = [start.alpha * alpha / policy.STARTING_ALPHA for alpha in recipe.alphas]
    alphas = [search.settings.alpha] if search.settings.alpha else alphas
    member = scorer.best(replace(start, kernel=kernel, alpha=alpha) for alpha in alphas)
    loss, least = scorer([member, rival])
    if not blind and loss < least * (1 + recipe.contends):
        member = (search.tune if loss < least else search.tune_ridge)(member, is_near=True)
    for each in member.blind:
        cache.forget(each)
    return [member]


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


def _with_learned_scales(search: MemberSearch, parent: Member) -> Member:
    """Learn scales for as long as held-out rows say that they help, or nothing else has."""
    scorer, cache = search.scorer, search.cache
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
