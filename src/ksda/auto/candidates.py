"""The default: kernels on several representations, stacked by their held-out scores.

`plan_default` tries kernels on the columns themselves, then the recipes in policy.py that suit the
rows' structure, and last scales for the columns that are learned from the labels. Many small
classes may end that search early, if their means alone clearly do better than the kernels.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ksda._utils.arrays import Mask
from ksda._utils.workers import in_parallel
from ksda.auto import learning, policy
from ksda.auto.plan import Job, Plan, Record, fixed_scaling
from ksda.auto.policy import Recipe
from ksda.auto.search import DistanceCache, MemberSearch
from ksda.auto.structure import evened, joined, joined_sets, smaller_sets, widener
from ksda.core.kernel import KERNELS, RBF
from ksda.core.members import Member, logit_weights
from ksda.core.modes import (
    find_modes,
)
from ksda.core.representations.base import Block, OnBlock, Representation, varying_columns
from ksda.core.representations.learned import (
    CrossFitted,
    SideBySide,
)
from ksda.core.representations.scalings import ColumnStatistics, Scaling
from ksda.core.rows import N_FOLDS, Rows
from ksda.core.solvers.means import ClassMeans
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
    settings = job.settings
    size = policy.screening_rows(job.n_rows, settings.is_quick)
    is_table = all(block.structure == "table" for found in structures for block in found)
    screened = _screened(cache.rows, size, random, is_table=is_table)
    search = CandidateSearch(cache, screened, job, int(random.integers(2**31)))
    needs: dict[Member, set[str]] = {}  # the blocks that each member must have
    if len(structures) == 1:
        # Only the route that holds all the rows allows several members, and it can solve any kind.
        may_take_means = most_members > 1 and job.suits_class_means and len(structures[0]) == 1
        members = search.candidates(structures[0], may_take_means=may_take_means)
    else:
        for block, found in zip(settings.blocks, structures, strict=True):
            needs |= {member: {block.name} for member in search.on_block(block, found)}
        # The classes may show only in two blocks together, so they are also tried as one table.
        for names in joined_sets(settings):
            block = joined([each for each in settings.blocks if each.name in names])
            table = [Block("table", 0, (len(block.seen),))]
            needs |= {member: set(names) for member in search.on_block(block, table)}
        members = list(needs)
    scorer, record = search.scorer, Record()
    most = 1 if settings.is_quick else most_members
    most += (len(structures) - 1) * (most_members > 1)
    is_costly = settings.is_quick or most_members < policy.MOST_MEMBERS
    weights = scorer.stack(members, most, is_costly=is_costly)
    record.add_members(scorer.losses)
    return Plan(
        weights,
        _targets(cache, next(iter(weights)), job),
        evened(search.fixed_scaling or search.columns.ranged(), settings.blocks),
        record,
        {member: scorer.loss(member) for member in sorted(members, key=scorer.loss)},
        were_screened=len(screened) < job.n_rows,
        without_blocks={
            names: scorer.stack(own, most, is_costly=is_costly)
            for names in smaller_sets(settings)
            if (own := [member for member in members if needs[member] <= set(names)])
        },
    )


def _screened(rows: Rows, size: int, random: np.random.Generator, *, is_table: bool) -> Rows:
    """About `size` rows on which to compare the candidates."""
    if policy.are_batches(rows):  # with whole batches held out, the losses are noisy enough
        return rows
    n_classes = len(rows.class_sizes)
    step = min(len(rows) // size, n_classes // policy.MANY_CLASSES)
    if is_table and step > 1 and policy.has_small_classes(len(rows), n_classes):
        # Two or three rows of each class would pose another problem. Some whole classes pose the
        # same one, and have fewer scores to compute. Not so for images: half of the classes are
        # told apart by coarser features than all of them need, which cost faces four points.
        classes = np.argsort(-rows.class_sizes, kind="stable")[::step]
        rows = rows.take(np.flatnonzero(np.isin(rows.labels, classes)))
        rows = replace(rows, labels=np.unique(rows.labels, return_inverse=True)[1])
    return rows.sample(size, random)


def _targets(cache: DistanceCache, leader: Member, job: Job) -> Targets:
    """The divisions into subclasses to choose among."""
    counts, labels, most = job.settings.n_subclasses, cache.rows.labels, job.most_subclasses
    if job.settings.may_show_modes and leader.finds_modes:  # a subclass for each clear mode
        by_class = np.split(cache.points(leader.scaling), np.cumsum(cache.rows.class_sizes)[:-1])
        modes = [
            find_modes(own, most, policy.ROWS_A_SUBCLASS, policy.MODE_CLARITY) for own in by_class
        ]
        found, segments = np.unique(labels * most + np.concatenate(modes), return_inverse=True)
        return Targets(segments, labels, [np.arange(len(found))])
    # A tuned kernel follows a class of several modes by itself. Subclasses help only a fixed or
    # linear kernel, a classifier that goes by means, or a caller who wants more axes than classes.
    if counts is None and (job.settings.is_quick or not job.settings.may_need_subclasses):
        counts = np.ones(job.n_classes, np.intp)
    ordering = cache.ordering(leader, counts)
    if counts is None:
        ordering = ordering.with_least_size(policy.ROWS_A_SUBCLASS)
    return Targets.of(ordering, ordering.candidates(counts, most))


class CandidateSearch(MemberSearch):
    """Judges candidates on the `screened` rows, but learns them from all that are `taught`."""

    def __init__(self, taught: DistanceCache, screened: Rows, job: Job, seed: int) -> None:
        is_same, settings = screened is taught.rows, job.settings
        super().__init__(taught if is_same else DistanceCache(screened), settings)
        self.taught, self.job, self.seed = taught, job, seed
        self.columns = ColumnStatistics(taught.rows.X)
        is_fixed = settings.feature_scaling in ("none", "standard")
        self.fixed_scaling = fixed_scaling(self.columns, settings) if is_fixed else None

    def on_block(self, block: Block, structures: list[Block]) -> list[Member]:
        """The candidates of a search on one of several blocks. This one takes over their scores."""
        taught = DistanceCache(self.taught.rows.only(block.seen))
        if not varying_columns(taught.rows.X).any():
            return []
        screened = taught.rows if self.cache is self.taught else self.cache.rows.only(block.seen)
        own, widened = CandidateSearch(taught, screened, self.job, self.seed), widener(block)
        members = own.candidates(structures)
        own.scorer(members)
        self.scorer.losses |= {widened(m): loss for m, loss in own.scorer.losses.items()}
        self.scorer.scores |= {widened(m): scores for m, scores in own.scorer.scores.items()}
        return list(map(widened, members))

    def candidates(self, structures: list[Block], *, may_take_means: bool = False) -> list[Member]:
        settings, scorer = self.settings, self.scorer
        n_varying, is_thorough = int(self.columns.varies.sum()), not settings.is_quick
        members, to_weigh = self._on_columns(), list[Member]()
        for block in reversed(structures) if settings.is_open else ():
            least = min(scorer(members))
            recipes = [
                recipe
                for recipe in policy.RECIPES
                if recipe.structure == block.structure
                and n_varying in recipe.columns
                and (is_thorough or recipe.is_quick)
                and (recipe.modes is None or block is structures[-1])  # the likeliest structure
                and recipe.suits(self.taught.rows)
            ]
            first = [recipe for recipe in recipes if not (recipe.follows or recipe.sees_labels)]
            found = self._try_recipes(first, block, members)
            members += found.values()
            if may_take_means and (means := self._by_class_means(members)):
                return [means]
            bar = policy.OUTCLASSED * min(scorer(members))
            in_reach = {recipe.name for recipe in found if scorer.loss(found[recipe]) < bar}
            later = [r for r in recipes if r.sees_labels or in_reach.intersection(r.follows)]
            members += self._try_recipes(later, block, members).values()
            to_weigh += [member for recipe, member in found.items() if recipe.wants_f]
            if min(scorer(members)) < (1 - policy.CLEAR_GAIN) * least:
                break

        # Scales are learned for the best member that still has one feature for each column.
        parent = scorer.best(m for m in members if m.scaling.keeps_columns and not m.sees_labels)
        if settings.feature_scaling == "learned":
            return [self._with_learned_scales(parent)]
        least = min(scorer(member for member in members if not member.sees_labels))
        if not is_thorough or scorer.loss(parent) > policy.OUTCLASSED * least:
            return members
        if settings.is_open and n_varying >= policy.COLUMNS_FOR_F:
            for each in dict.fromkeys([parent, *to_weigh]):
                scales = learning.scaled_by_f(self.taught, each.scaling)
                members.append(self._with_scales(each, scales))
        if not settings.feature_scaling and policy.LEARNING_STEPS and n_varying > 1:
            members.append(self._with_learned_scales(parent))
        return members

    def _on_columns(self) -> list[Member]:
        """Each kernel on the columns themselves, under a few scalings."""
        settings, scorer, fixed = self.settings, self.scorer, self.fixed_scaling
        first, *others = [fixed] if fixed else [scale(self.columns) for scale in policy.SCALINGS]
        usual = [KERNELS["rbf"], policy.rough_kernel(int(self.columns.varies.sum()))]
        kernels = [settings.kernel] if settings.kernel else usual
        if settings.is_quick:  # only the better kernel gets its ridge tuned, and one more scaling
            best = self.tune_ridge(scorer.best(self.start(first, kernel) for kernel in kernels))
            return [best, *(self.moved(best, scaling) for scaling in others[:1])]

        # A kernel is tuned on the first scaling, and tuned again only on another that proves
        # better. The next kernel tries no scaling but the first and that one.
        members: list[Member] = []
        for kernel in kernels:
            tuned = self.tune(self.start(first, kernel))
            tried = [tuned, *(self.moved(tuned, scaling) for scaling in others)]
            best = scorer.best(tried)
            members += [self.tune(m) if m is best and m is not tuned else m for m in tried]
            others = [scaling for scaling in others if scaling is best.scaling]
        return members

    def _by_class_means(self, rivals: list[Member]) -> Member | None:
        """A member that compares rows with the classes' means alone, if it beats the rivals.

        It is tried on their representations, and in the units of the classes' shared covariance.
        If it wins, the classes are as good as Gaussian, and nothing else need be tried.
        """
        scorer, rows = self.scorer, self.cache.rows
        standard = replace(self.columns.standard(), name="shared covariance")
        shared = learning.in_shared_units(self.taught, standard, policy.ROUND_NOISE)
        losses = {}
        plain = [member.representation for member in rivals if not member.sees_labels]
        for representation in dict.fromkeys([*plain, shared]):
            wide = replace(self.start(representation, RBF()), alpha=0.0, solver=ClassMeans())
            scorer([wide])
            # The likeliest factor on the kernel's logarithms says how much narrower it should be.
            logs = np.log(scorer.scores[wide] / rows.class_sizes + 1e-30)
            (factor,), own = logit_weights(logs[None], scorer.targets, scorer.votes, ridge=0.0)
            losses[replace(wide, kernel=wide.kernel.widened(factor**-0.5))] = own
        best = min(losses, key=lambda member: scorer.votes @ losses[member])
        scores = np.array([scorer.scores[member] for member in rivals if member in scorer.scores])
        theirs = logit_weights(scores, scorer.targets, scorer.votes, policy.LOGIT_PULL)[1]
        gain, error = rows.mean_and_error(theirs - losses[best])
        scorer([best])  # for the record
        margin = policy.MEANS_GAIN * np.average(theirs, weights=scorer.votes)
        return best if gain > 2 * error + margin else None

    # --- From a recipe to a candidate: its representation fitted, and its σ and α found ---

    def _try_recipes(
        self, recipes: list[Recipe], block: Block, rivals: list[Member]
    ) -> dict[Recipe, Member]:
        """A member for each recipe whose features vary. Only one that leads is tuned further."""
        cache, scorer, members = self.cache, self.scorer, dict[Recipe, Member]()
        # Very wide rows leave room for only one recipe at a time.
        guess = partial(self._guesses, block)
        all_guesses = in_parallel(guess, recipes, worthwhile=not cache.is_wide)
        for recipe, guesses in zip(recipes, all_guesses, strict=True):
            if not guesses:
                continue
            member = scorer.best(guesses)
            loss, least = scorer([member, scorer.best([*rivals, *members.values()])])
            if member.sees_labels:  # each further try would cost a solve for every fold
                cache.forget(member.representation.by_fold)
            elif loss < least and not self.settings.is_quick:
                member = self.tune(member, is_near=True)
            members[recipe] = member
        return members

    def _guesses(self, block: Block, recipe: Recipe) -> list[Member]:
        """The recipe's member, with each of the ridges that it starts from."""
        cache, rows, fit = self.cache, self.taught.rows, recipe.fit

        def scaled(source: Representation | None) -> Scaling:
            statistics = ColumnStatistics(cache.features(source), source)
            return replace(recipe.scaling(statistics), name=recipe.name)

        def fitted(kept: Mask | slice, fold: int) -> Representation:
            assert fit is not None
            X, labels = rows.X[kept, block.columns], rows.labels[kept]
            return OnBlock.fit(fit(X, labels, block.shape, self.seed + fold), rows.X, block)

        representation: Scaling | CrossFitted
        if recipe.sees_labels:
            outside = learning.outside_folds(rows)
            parts = in_parallel(lambda fold: fitted(outside[fold], fold), range(N_FOLDS))
            representation = CrossFitted(scaled(SideBySide(parts)), tuple(map(scaled, parts)))
        else:
            representation = scaled(None if fit is None else fitted(slice(None), 0))
        if not representation.whole.n_used:
            return []
        if recipe.modes:
            representation = learning.in_shared_units(
                self.taught, representation.whole, recipe.modes
            )
        start = self.start(representation, recipe.kernel)
        alphas = [start.alpha * alpha / policy.STARTING_ALPHA for alpha in recipe.alphas]
        start = replace(start, kernel=start.kernel.widened(recipe.width), block=block)
        start = replace(start, finds_modes=bool(recipe.modes), least_weight=recipe.least_weight)
        return [start] if self.settings.alpha else [replace(start, alpha=alpha) for alpha in alphas]

    # --- Scales for the features, from the labels ---

    def _with_scales(self, parent: Member, scales: Scaling | CrossFitted) -> Member:
        """The parent under these scales. So different a space may want its own σ and α."""
        member = self.moved(parent, scales)
        before, after = self.scorer([parent, member])
        if after < (1 - policy.CLEAR_GAIN) * before:
            member = self.tune(member)
        self.cache.forget(scales.by_fold)
        return member

    def _with_learned_scales(self, parent: Member) -> Member:
        """Learn for as long as held-out rows say that it helps, or nothing else has helped."""
        scorer, tried = self.scorer, [parent]
        guessing = self.taught.rows.class_indicators.var(axis=0).sum()
        has_found_nothing = scorer.loss(parent) > policy.NEAR_CHANCE * guessing
        goes_on = has_found_nothing and parent.scaling.n_used >= policy.COLUMNS_TO_HIDE_IN
        # On few columns the kernel that the scales were learned for does best. Many columns, and a
        # caller's own settings, want the parent's kernel.
        is_free = self.settings.is_open and self.settings.alpha is None
        keeps_kernel = is_free and parent.scaling.n_used <= policy.NARROW
        most = policy.learning_rows(self.job.n_rows, parent.scaling.n_used)
        for learned in learning.scaled_by_likelihood(self.taught, parent.scaling, most):
            member = replace(learned, block=parent.block)
            if not keeps_kernel:
                member = self._with_scales(tried[-1], learned.representation)
            before, after = scorer([tried[-1], member])
            self.cache.forget(member.representation.by_fold)
            tried.append(member)
            if after > (1 - policy.LEARNING_GAIN) * before and not goes_on:
                break
        return scorer.best(tried[1:])
