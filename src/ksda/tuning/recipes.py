"""From a recipe to a candidate: its representation fitted, and its σ and α found."""

from dataclasses import replace
from functools import partial

from ksda._utils.arrays import Indices
from ksda.data.folds import N_FOLDS
from ksda.kernels.functions import Kernel
from ksda.representations.base import Examples, Representation
from ksda.representations.readings import AmongOthers, only_readings
from ksda.representations.scalings import ColumnStatistics, Scaling
from ksda.solvers.base import Member
from ksda.tuning import policy
from ksda.tuning.search import MemberSearch

_VALUES_WORTH_THREADS = 10_000


def try_recipes(
    search: MemberSearch,
    recipes: list[policy.Recipe],
    examples: Examples,
    folds: Indices,
    rivals: list[Member],
) -> list[Member]:
    """A member for each recipe whose features vary. Only a contender is tuned finely."""
    cache, scorer, members = search.cache, search.scorer, list[Member]()
    prepare = partial(_first_guesses, search, examples, folds)
    # A forest shares out its own work, and very wide rows leave room for one recipe at a time.
    is_shared = not (cache.is_wide or any(recipe.join for recipe in recipes))
    parallel = is_shared and examples.X.size > _VALUES_WORTH_THREADS
    for recipe, guesses in zip(
        recipes, cache.workers.map(prepare, recipes, parallel=parallel), strict=True
    ):
        if not guesses:
            continue
        member = scorer.best(guesses)
        loss, least = scorer([member, scorer.best(rivals + members)])
        if (
            not member.blind
            and loss < least * (1 + recipe.contends)
            and not search.settings.is_quick
        ):
            member = (search.tune if loss < least else search.tune_ridge)(member, is_near=True)
        for each in member.blind:
            cache.forget(each)
        members.append(member)
    return members


def _first_guesses(
    search: MemberSearch, examples: Examples, folds: Indices, recipe: policy.Recipe
) -> list[Member]:
    cache = search.cache

    def without(fold: int) -> Representation | None:
        rows = folds != fold if folds.any() else slice(None)
        X, labels = examples.X[rows], examples.labels[rows]
        return recipe.fit(replace(examples, X=X, labels=labels, seed=examples.seed + fold))

    def scaled(source: Representation | None) -> Scaling:
        statistics = ColumnStatistics(cache.features(source), source)
        return replace(recipe.scaling(statistics), name=recipe.name)

    blind = cache.workers.map(without, range(N_FOLDS)) if recipe.join else []
    readings = search.settings.readings
    scaling = scaled(recipe.join(blind) if recipe.join else _fitted(recipe, examples, readings))
    if not scaling.scale.any():
        return []
    start = search.start(scaling, Kernel(recipe.kernel), tuple(map(scaled, blind)))
    kernel = start.kernel.with_sigma(start.kernel.sigma * recipe.width)
    alphas = [start.alpha * alpha / policy.STARTING_ALPHA for alpha in recipe.alphas]
    alphas = [search.settings.alpha] if search.settings.alpha else alphas
    return [replace(start, kernel=kernel, alpha=alpha) for alpha in alphas]


def _fitted(recipe: policy.Recipe, examples: Examples, readings: range) -> Representation | None:
    if recipe.structure == "table" or len(readings) == examples.X.shape[1]:
        return recipe.fit(examples)
    source = recipe.fit(only_readings(examples, readings))
    return source and AmongOthers.fit(source, examples.X, readings)
