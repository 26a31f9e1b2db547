"""The default: kernels on several representations, stacked by their held-out scores.

`plan_default` tries kernels on the columns themselves, then the recipes in policy.py that suit the
rows' structure, and last scales for the columns that are learned from the labels.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from ksda._utils.arrays import Floats, Indices, Mask, column_blocks
from ksda.auto import policy
from ksda.auto.plan import Job, Plan, Record, fixed_scaling
from ksda.auto.policy import Recipe
from ksda.auto.search import DistanceCache, MemberSearch
from ksda.auto.structure import evened, joined, joined_sets, smaller_sets, widener
from ksda.core.distances import typical_distance
from ksda.core.kernel import KERNELS
from ksda.core.members import Member
from ksda.core.modes import (
    SharedCovariance,
    find_modes,
    principal_axes,
    shared_axes,
)
from ksda.core.representations.base import Block, OnBlock, Representation, varying_columns
from ksda.core.representations.learned import (
    CrossFitted,
    SideBySide,
    f_statistics,
    likelihood_gradient,
)
from ksda.core.representations.scalings import ColumnStatistics, Scaling
from ksda.core.rows import N_FOLDS, Rows
from ksda.core.subclasses import Targets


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
    n_screened = policy.screening_rows(job.n_rows, settings.is_quick)
    # With whole batches held out, the losses are noisy enough on all the rows.
    screened = rows if policy.are_batches(rows) else rows.sample(n_screened, random)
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
    members, to_weigh = _on_columns(search, columns), list[Member]()
    for block in reversed(structures) if settings.is_open else ():
        least = min(scorer(members))
        recipes = [
            recipe
            for recipe in policy.RECIPES
            if recipe.structure == block.structure
            and n_varying in recipe.columns
            and (is_thorough or recipe.is_quick)
            and (recipe.modes is None or block is structures[-1])  # only the likeliest structure's
            and recipe.suits(cache.rows)
        ]
        first = [recipe for recipe in recipes if not recipe.follows]
        found = try_recipes(search, first, cache, block, seed, members)
        members += found.values()
        bar = policy.OUTCLASSED * min(scorer(members))
        in_reach = {recipe.name for recipe, member in found.items() if scorer.loss(member) < bar}
        later = [recipe for recipe in recipes if in_reach.intersection(recipe.follows)]
        members += try_recipes(search, later, cache, block, seed, members).values()
        to_weigh += [member for recipe, member in found.items() if recipe.wants_f]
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
        for each in dict.fromkeys([parent, *to_weigh]):
            members.append(_with_scales(search, each, scaled_by_f(cache, each.scaling)))
    if not settings.feature_scaling and policy.LEARNING_STEPS and n_varying > 1:
        members.append(_with_learned_scales(search, cache, parent))
    return members


def _targets(cache: DistanceCache, leader: Member, job: Job) -> Targets:
    """The divisions into subclasses to choose among."""
    counts = job.settings.n_subclasses
    if job.settings.may_show_modes and leader.finds_modes:
        return _modes(cache.points(leader.scaling), cache.rows.labels, job.most_subclasses)
    # A tuned kernel follows a class of several modes by itself. Subclasses help only a fixed or
    # linear kernel, a classifier that goes by means, or a caller who wants more axes than classes.
    if counts is None and (job.settings.is_quick or not job.settings.may_need_subclasses):
        counts = np.ones(job.n_classes, np.intp)
    ordering = cache.ordering(leader, counts)
    if counts is None:
        ordering = ordering.with_least_size(policy.ROWS_A_SUBCLASS)
    return Targets.of(ordering, ordering.candidates(counts, job.most_subclasses))


def _modes(points: Floats, labels: Indices, most: int) -> Targets:
    """A subclass for each clear mode of a class."""
    modes = np.zeros_like(labels)
    for label in np.unique(labels):
        own = labels == label
        modes[own] = find_modes(points[own], most, policy.ROWS_A_SUBCLASS, policy.MODE_CLARITY)
    found, segments = np.unique(labels * most + modes, return_inverse=True)
    return Targets(segments, labels, [np.arange(len(found))])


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


# --- From a recipe to a candidate: its representation fitted, and its σ and α found ---


def try_recipes(
    search: MemberSearch,
    recipes: list[Recipe],
    taught: DistanceCache,
    block: Block,
    seed: int,
    rivals: list[Member],
) -> dict[Recipe, Member]:
    """A member for each recipe whose features vary. Only one that leads is tuned further.

    The representations are fitted on the rows of `taught`, which may be more than the search's own.
    """
    cache, scorer, members = search.cache, search.scorer, dict[Recipe, Member]()
    prepare = partial(_first_guesses, search, taught, block, seed)
    # A forest shares out its own work, and very wide rows leave room for one recipe at a time.
    is_shared = not (cache.is_wide or any(recipe.sees_labels for recipe in recipes))
    all_guesses = cache.workers.map(prepare, recipes, parallel=is_shared)
    for recipe, guesses in zip(recipes, all_guesses, strict=True):
        if not guesses:
            continue
        member = scorer.best(guesses)
        loss, least = scorer([member, scorer.best([*rivals, *members.values()])])
        if member.sees_labels:  # each further try would cost a solve for every fold
            cache.forget(member.representation.by_fold)
        elif loss < least and not search.settings.is_quick:
            member = search.tune(member, is_near=True)
        members[recipe] = member
    return members


def _first_guesses(
    search: MemberSearch, taught: DistanceCache, block: Block, seed: int, recipe: Recipe
) -> list[Member]:
    cache, rows, fit = search.cache, taught.rows, recipe.fit

    def scaled(source: Representation | None) -> Scaling:
        statistics = ColumnStatistics(cache.features(source), source)
        return replace(recipe.scaling(statistics), name=recipe.name)

    def fitted(kept: Mask | slice, seed: int) -> Representation:
        assert fit is not None
        source = fit(rows.X[kept, block.columns], rows.labels[kept], block.shape, seed)
        return OnBlock.fit(source, rows.X, block)

    representation: Scaling | CrossFitted
    if recipe.sees_labels:
        outside = _outside_folds(rows)
        parts = cache.workers.map(lambda fold: fitted(outside[fold], seed + fold), range(N_FOLDS))
        representation = CrossFitted(scaled(SideBySide(parts)), tuple(map(scaled, parts)))
    else:
        representation = scaled(None if fit is None else fitted(slice(None), seed))
    if not representation.whole.n_used:
        return []
    if recipe.modes:
        representation = in_shared_units(taught, representation.whole, recipe.modes)
    start = search.start(representation, recipe.kernel)
    alphas = [start.alpha * alpha / policy.STARTING_ALPHA for alpha in recipe.alphas]
    kernel = start.kernel.widened(recipe.width)
    start = replace(start, kernel=kernel, block=block)
    start = replace(start, finds_modes=bool(recipe.modes), least_weight=recipe.least_weight)
    return [start] if search.settings.alpha else [replace(start, alpha=alpha) for alpha in alphas]


def _outside_folds(rows: Rows) -> list[Mask]:
    """For each fold, the rows to learn from. If all are in one fold, none can be held out."""
    return [(rows.fold_numbers != fold) | ~rows.fold_numbers.any() for fold in range(N_FOLDS)]


def _without_copies(rows: Rows) -> Mask:
    """Marks one of each set of copies. They agree perfectly, so they would hide the noise."""
    is_first = np.zeros(len(rows), bool)
    is_first[np.unique(rows.units, return_index=True)[1] if rows.units_are_copies else ...] = True
    return is_first


def in_shared_units(cache: DistanceCache, scaling: Scaling, modes: policy.Modes) -> CrossFitted:
    """The scaling's features, in the units of the covariance that their modes share.

    Each fold has axes that were learned without it, and new rows get the three sets side by side.
    So a fold's representation is the whole one, with a scale of 0 on the axes that saw its rows.
    """
    rows, points, is_first = cache.rows, cache.points(scaling), _without_copies(cache.rows)

    has_batches = policy.are_batches(rows)

    def learned_from(outside: Mask) -> tuple[Floats, Floats, Floats]:
        kept = outside & is_first
        most = np.clip(kept.sum() // policy.ROWS_A_COMPONENT, 1, modes.most_components)
        own, labels, weights = points[kept], rows.labels[kept], rows.folds.weights[kept]
        # A new batch has a spread of its own, so it cannot say which components will hold.
        components = principal_axes(own, weights, points[~(outside | has_batches)], most)
        scores = own @ components
        axes = shared_axes(scores, labels, weights, modes.n_neighbours, modes.n_rounds)
        return components, scores.std(axis=0), axes

    components, spreads, axes = zip(*map(learned_from, _outside_folds(rows)), strict=True)
    source = SharedCovariance(scaling, np.hstack(components), np.hstack(spreads), block_diag(*axes))
    owners = np.repeat(np.arange(N_FOLDS), [each.shape[1] for each in axes])
    every = Scaling(scaling.name, np.zeros(len(owners)), np.ones(len(owners)), source=source)
    by_fold = tuple(every.rescaled(1.0 * (owners == fold)) for fold in range(N_FOLDS))
    return CrossFitted(every.rescaled(N_FOLDS**-0.5), by_fold)


# --- Scales for the features, learned from the labels and therefore cross-fitted ---


_HEAVIEST = 10.0  # a row of more weight would have too small a ridge for float32
_ROUNDING = 1e-6  # a smaller gradient may be a rounding error, and has no sign to trust


def scaled_by_f(cache: DistanceCache, scaling: Scaling) -> CrossFitted:
    """Weigh each feature by its F statistic."""
    rows, points = cache.rows, cache.points(scaling)
    variances = np.concatenate([points[:, part].var(axis=0) for part in column_blocks(points)])
    floor = policy.F_FLOOR * float(np.median(variances[variances > 0]))

    def without(fold: int) -> Scaling:
        kept = np.flatnonzero(rows.fold_numbers != fold)
        factors = f_statistics(points, kept, rows.class_indicators, floor) + 1e-9
        factors *= (variances.sum() / (variances @ factors**2)) ** 0.5  # keeps the total variance
        return scaling.weighted(factors, "F-scaled")

    # No row is in fold −1, so the first scaling is learned from them all.
    folds, parallel = range(-1, N_FOLDS), cache.measures_in_parallel
    whole, *by_fold = cache.workers.map(without, folds, parallel=parallel)
    return CrossFitted(whole, tuple(by_fold))


def scaled_by_likelihood(cache: DistanceCache, scaling: Scaling) -> Iterator[Member]:
    """A rough kernel with a scale for each feature, after each stage of `policy.LEARNING_STEPS`.

    The scales and the ridge climb the marginal likelihood of the class indicators.
    """
    rows, kernel = cache.rows, policy.rough_kernel(scaling.n_used)
    # Single precision is twice as fast. In units of the largest value, it cannot overflow.
    points = cache.points(scaling)
    largest = max(points.max(), -points.min()) or 1.0
    points = np.divide(points, largest, out=np.empty(points.shape, np.float32))
    weights = rows.folds.weights

    def spread(factors: Floats) -> float:
        probes = points[:: max(1, len(points) // 64)] * factors.astype(np.float32)
        return typical_distance(kernel.pairwise(probes, probes))

    unit = spread(np.ones(points.shape[1]))
    kernel = kernel.with_sigma(kernel.sigma_at(unit))
    is_first = _without_copies(rows)

    def climbed(n_steps: int, fold: int, climb: _Climb) -> _Climb:
        kept = is_first & (rows.fold_numbers != fold)
        if len(np.unique(rows.labels[kept])) < 2:
            return climb
        targets = rows.class_indicators[kept]
        targets = targets - np.average(targets, 0, weights[kept])
        for _ in range(n_steps):
            scaled, ridges = points[kept], climb.alpha / weights[kept].clip(max=_HEAVIEST)
            scaled *= climb.factors.astype(np.float32)
            with suppress(np.linalg.LinAlgError):  # rounding, on rows that lie very far out
                climb = climb.stepped(likelihood_gradient(kernel, scaled, targets, ridges))
        return climb

    def as_scaling(climb: _Climb) -> Scaling:
        """The typical distance between rows is kept, so that a σ keeps its meaning."""
        return scaling.weighted(climb.factors * unit / spread(climb.factors), "learned")

    start = np.append(np.zeros(points.shape[1]), np.log(policy.LEARNING_ALPHA))
    by_fold = [_Climb.at(start, policy.FIRST_STRIDE)] * N_FOLDS
    parallel = cache.solves_in_parallel or cache.measures_in_parallel
    n_last = policy.LAST_STEPS * (len(rows) >= policy.ROWS_A_SCALE * scaling.n_used)
    for n_steps in policy.LEARNING_STEPS:
        jobs = [partial(climbed, n_steps, *each) for each in enumerate(by_fold)]
        by_fold = cache.workers.map(call, jobs, parallel=parallel)
        # For new rows, the folds' mean is refined on all the rows: none is in fold −1.
        mean = _Climb.at(np.log(np.mean([np.exp(c.logs) for c in by_fold], 0)), policy.LAST_STRIDE)
        scales = CrossFitted(as_scaling(climbed(n_last, -1, mean)), tuple(map(as_scaling, by_fold)))
        yield Member(scales, kernel.widened(largest * unit / spread(mean.factors)), mean.alpha)


@dataclass(frozen=True, eq=False)
class _Climb:
    """Resilient propagation (Riedmiller and Braun, 1993), which needs only a gradient's signs.

    `logs` holds the logarithms of the features' scales, and last that of the ridge. Each has a
    stride of its own, which grows while its gradient keeps its sign, and is halved when that flips.
    """

    logs: Floats
    strides: Floats
    signs: Floats

    @classmethod
    def at(cls, logs: Floats, stride: float) -> Self:
        return cls(logs, np.full(len(logs), stride), np.zeros(len(logs)))

    @property
    def factors(self) -> Floats:
        return np.exp(self.logs[:-1])

    @property
    def alpha(self) -> float:
        return float(np.exp(self.logs[-1]))

    def stepped(self, gradient: Floats) -> Self:
        """A Gaussian prior holds the scales' logarithms near their mean."""
        pull = (self.logs[:-1].mean() - self.logs[:-1]) / policy.SCALE_SPREAD**2
        gradient = gradient + np.append(pull, 0)
        signs = np.sign(gradient) * (np.abs(gradient) > _ROUNDING)
        strides = self.strides * np.choose((signs * self.signs + 1).astype(int), [0.5, 1, 1.2])
        logs = self.logs + signs * (strides := strides.clip(max=1.0))
        logs[-1] = max(logs[-1], np.log(policy.LEAST_LEARNING_ALPHA))
        return type(self)(logs, strides, signs)
