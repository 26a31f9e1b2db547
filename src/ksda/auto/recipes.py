"""From a recipe to a candidate: its representation fitted, and its σ and α found."""

from dataclasses import replace
from functools import partial

from ksda._utils.arrays import Mask
from ksda.auto import policy
from ksda.auto.policy import Recipe
from ksda.auto.search import MemberSearch
from ksda.core.folds import N_FOLDS
from ksda.core.members import Member
from ksda.core.representations.base import Representation
from ksda.core.representations.cross_fitted import CrossFitted, SideBySide
from ksda.core.representations.on_block import Block, OnBlock
from ksda.core.representations.scalings import ColumnStatistics, Scaling
from ksda.core.rows import Rows


def try_recipes(
    search: MemberSearch,
    recipes: list[Recipe],
    rows: Rows,
    block: Block,
    seed: int,
    rivals: list[Member],
) -> list[Member]:
    """A member for each recipe whose features vary. Only one that leads is tuned further.

    The representations are fitted on `rows`, which may be more than the search's own.
    """
    cache, scorer, members = search.cache, search.scorer, list[Member]()
    prepare = partial(_first_guesses, search, rows, block, seed)
    # Cross-fitting shares out its own work, and very wide rows leave room for one recipe at a time.
    is_shared = not (cache.is_wide or any(recipe.sees_labels for recipe in recipes))
    all_guesses = cache.workers.map(prepare, recipes, parallel=is_shared)
    for guesses in filter(None, all_guesses):
        member = scorer.best(guesses)
        loss, least = scorer([member, scorer.best(rivals + members)])
        if member.sees_labels:  # each further try would cost a solve for every fold
            cache.forget(member.representation.by_fold)
        elif loss < least and not search.settings.is_quick:
            member = search.tune(member, is_near=True)
        members.append(member)
    return members


def _first_guesses(
    search: MemberSearch, rows: Rows, block: Block, seed: int, recipe: Recipe
) -> list[Member]:
    cache, fit = search.cache, recipe.fit

    def scaled(source: Representation | None) -> Scaling:
        statistics = ColumnStatistics(cache.features(source), source)
        return replace(recipe.scaling(statistics), name=recipe.name)

    def fitted(kept: Mask | slice, seed: int) -> Representation:
        assert fit is not None
        source = fit(rows.X[kept, block.columns], rows.labels[kept], block.shape, seed)
        return OnBlock.fit(source, rows.X, block)

    representation: Scaling | CrossFitted
    if recipe.sees_labels:
        # If all rows are in one fold, there is nothing to hold out.
        outside = [(rows.fold_numbers != f) | ~rows.fold_numbers.any() for f in range(N_FOLDS)]
        parts = cache.workers.map(lambda fold: fitted(outside[fold], seed + fold), range(N_FOLDS))
        representation = CrossFitted(scaled(SideBySide(parts)), tuple(map(scaled, parts)))
    else:
        representation = scaled(None if fit is None else fitted(slice(None), seed))
    if not representation.whole.n_used:
        return []
    start = search.start(representation, recipe.kernel)
    alphas = [start.alpha * alpha / policy.STARTING_ALPHA for alpha in recipe.alphas]
    start = replace(start, kernel=start.kernel.widened(recipe.width), block=block)
    return [start] if search.settings.alpha else [replace(start, alpha=alpha) for alpha in alphas]
