"""One fit, from a source of rows to a discriminant subspace.

`choose_route` finds a way to run the job within its memory. `fit_model` then tunes the members,
solves them on all the rows, and chooses the subclasses.
"""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ksda._utils.arrays import Floats, Indices, indicators
from ksda._utils.workers import stage
from ksda.auto import policy
from ksda.auto.by_criterion import plan_by_criterion
from ksda.auto.candidates import plan_default
from ksda.auto.local_route import local_routes
from ksda.auto.novelty import novelty_of_classes
from ksda.auto.nystrom_route import nystrom_routes
from ksda.auto.plan import Job, Plan, Settings
from ksda.auto.routes import Route, Routes, Scores, Task, exact_routes, first_that_fits
from ksda.auto.samples import Samples
from ksda.auto.search import DistanceCache
from ksda.auto.structure import find_structures
from ksda.core.calibration import CalibratedClassifier, Subspace, design_effect
from ksda.core.discriminant import Axes
from ksda.core.kernel import rows_a_block
from ksda.core.members import Member
from ksda.core.novelty import Novelty
from ksda.core.predictor import Repeats
from ksda.core.projection import Projection
from ksda.core.representations.base import Block, OnColumns
from ksda.core.streams import Batch, Source
from ksda.core.subclasses import Targets

# With solver="auto" they are asked in this order.
SOLVERS: dict[str, Callable[[Job], Iterable[Route]]] = {
    "local": local_routes,
    "exact": exact_routes,
    "nystrom": nystrom_routes,
}


def choose_route(job: Job, solvers: Routes) -> tuple[Job, Route]:
    """Spend the budget on landmarks, then on subclasses, and last on threads.

    In that order, the number of threads can change no result.
    """

    def largest(jobs: Iterable[Job]) -> Job:
        return next(job for job in jobs if route.has_room(job))

    least = replace(job, n_threads=1, most_subclasses=1)
    names = [job.settings.solver] if job.settings.solver else solvers
    route = first_that_fits((route for name in names for route in solvers[name](least)), least)
    serial = largest(replace(least, most_subclasses=n) for n in range(job.most_subclasses, 0, -1))
    return largest(replace(serial, n_threads=n) for n in range(job.n_threads, 0, -1)), route


def must_fetch_rows(job: Job, route: Route) -> bool:
    """Whether the rows are on a cluster, and the route's model is going to keep them all.

    A caller who names the Nyström solver has asked to leave them there.
    """
    keeps_rows = route.name in ("local", "exact") and job.settings.solver != "nystrom"
    return job.source.is_remote and keeps_rows


# --- The fit ---


@dataclass(frozen=True, eq=False)
class Fit:
    """`subclass_labels` and `held_out` follow the caller's rows, and may be Dask arrays."""

    blocks: tuple[Block, ...]  # what a row was taken to be
    plan: Plan
    subspace: Subspace
    weights: Floats | None  # of the subspace's rows
    projection: Projection
    novelty: Novelty | None
    subclass_labels: Any
    held_out: Any
    repeats: Repeats | None = None
    # The rows of which members and novelty scores hold scaled copies, if several do. A stored model
    # then holds only these.
    rows: Floats | None = None
    without_blocks: "dict[tuple[str, ...], Fit]" = field(default_factory=dict)  # as in the plan


def fit_model(job: Job, route: Route, random: np.random.Generator) -> Fit:
    samples = route.read(job, random)
    cache = DistanceCache(samples.tuning)
    with stage("Tuning"):
        job, structures = _with_structures(job, route, samples.tuning.X)
        if job.settings.criterion is None:
            plan = plan_default(cache, job, structures, route.most_members(job), random)
        else:
            plan = plan_by_criterion(cache, job, random)

    task, rows = Task(job, samples, plan.targets, cache, random), samples.calibration
    if not samples.tunes_on_all_rows:
        targets, cache = _settled_targets(task, plan), DistanceCache(rows)
        task = Task(job, samples, targets, cache, random)
    weights, by_member = route.fit(plan, task)
    plan = replace(plan, weights=weights)
    subspace = best_subspace(by_member, plan, task)
    projection, held_out = _projection(weights, by_member, subspace, rows.X)
    blocks, novelty = likeliest(job.settings.blocks, structures), None
    if not job.settings.has_gram_matrix:
        novelty = novelty_of_classes(rows, plan.novelty_scaling, blocks, subspace)
    if samples.tunes_on_all_rows:
        labels = subspace.subclasses[rows.callers_order]
    else:
        step = rows_a_block(job.n_features, job.settings.max_memory, 8192)
        found = job.source.batches(step).map(partial(_subclasses, task.targets))
        labels = found.stack(subspace.subclasses, "Subclass labels")
    fit = Fit(blocks, plan, subspace, rows.weights, projection, novelty, labels, held_out)
    fit = replace(fit, repeats=_repeats(task, subspace))
    if novelty is not None and (len(rows) == job.n_rows or plan.without_blocks):
        fit = replace(fit, rows=rows.X)

    needed = dict.fromkeys(m for own in plan.without_blocks.values() for m in own)
    unsolved = [member for member in needed if member not in by_member]
    by_member |= zip(unsolved, route.solve_alone(unsolved, task) if unsolved else (), strict=True)
    smaller = {names: _of_some_blocks(fit, names, by_member, task) for names in plan.without_blocks}
    return replace(fit, without_blocks=smaller)


def _projection(
    weights: dict[Member, float], solved: dict[Member, Scores], subspace: Subspace, X: Floats
) -> tuple[Projection, Any]:
    """The members' weighted sum on the axes, and where it puts each row when that is held out."""
    parts = [(solved[m], weight * subspace.axes.loadings) for m, weight in weights.items()]
    projection = Projection.of([scores.term.times(matrix) for scores, matrix in parts], X)
    embeddings = (scores.embed(matrix) for scores, matrix in parts)
    return projection, sum(embeddings, next(embeddings))


def _repeats(task: Task, subspace: Subspace) -> Repeats | None:
    """What the labels of a row's copies add, if the probabilities are left to the default."""
    settings, rows, judged = task.job.settings, task.samples.candidates, task.samples.calibration
    is_default = settings.is_open and settings.is_calibrated and settings.priors is None
    has_all_rows = len(rows) == task.job.n_rows and rows.weights is None
    has_copies = rows.units_are_copies and len(np.unique(rows.units)) < len(rows)
    if not (is_default and has_all_rows and has_copies):
        return None
    chances = np.exp(-subspace.held_out_results()[1])
    return Repeats.fit(rows.X, rows.labels, judged.X, judged.labels, chances)


def _of_some_blocks(
    whole: Fit, names: tuple[str, ...], solved: dict[Member, Scores], task: Task
) -> Fit:
    """The model for samples that have only these blocks."""
    plan, rows = replace(whole.plan, weights=whole.plan.without_blocks[names]), task.cache.rows
    # It is calibrated anew, but on the whole model's axes, so that those keep their meaning.
    scores = _sum(solved, plan)
    subspace = _subspace(scores, plan, task, whole.subspace.division, whole.subspace.axes)
    projection, held_out = _projection(plan.weights, solved, subspace, rows.X)
    blocks = [block for block in whole.blocks if block.name in names]
    columns = np.concatenate([block.seen for block in blocks])
    scaling = replace(plan.novelty_scaling.only(columns), source=OnColumns(None, columns))
    novelty = novelty_of_classes(rows, scaling, blocks, subspace)
    return replace(
        whole,
        subspace=subspace,
        projection=projection,
        novelty=novelty,
        held_out=held_out,
        repeats=None,
    )


def with_rare_class_raised(source: Source, settings: Settings) -> tuple[Source, Settings]:
    """Weigh a rare class up, and let the priors give the probabilities its true frequency back.

    This is only for two classes, and only if the caller has set neither weights nor a kernel.
    """
    sizes = source.class_sizes
    is_rare = int(sizes.min()) in policy.RARE_ROWS and sizes.min() < policy.RARE_SHARE * sizes.sum()
    is_free = settings.is_open and source.weights is None and len(sizes) == 2
    if not (is_rare and is_free) or source.labels is None:
        return source, settings
    weights = ((sizes.max() / sizes) ** policy.RARE_POWER)[source.labels]
    priors = sizes / sizes.sum() if settings.priors is None else settings.priors
    return replace(source, weights=weights / weights.mean()), replace(settings, priors=priors)


def _with_structures(job: Job, route: Route, X: Floats) -> tuple[Job, list[list[Block]]]:
    """For each block, the structures that the budget has room to try."""
    structures = structures_of(X, job.settings.blocks)
    name = max(structures, key=len)[-1].structure
    found = replace(job, is_table=name == "table")
    if route.has_room(found):
        return found, structures
    warnings.warn(
        f"Each row looks like a {name}, but max_memory leaves no room for that, so X is "
        f"taken as a table. Raise max_memory, or say structure={name!r} to make room.",
        stacklevel=4,
    )
    return job, [each[:1] for each in structures]


def structures_of(X: Floats, blocks: tuple[Block, ...]) -> list[list[Block]]:
    """For each block, the structures to try. Among several, it counts only its own columns."""
    if len(blocks) == 1:
        return [find_structures(X, blocks[0])]
    return [find_structures(X[:, block.seen], replace(block, start=0)) for block in blocks]


def likeliest(blocks: tuple[Block, ...], structures: list[list[Block]]) -> tuple[Block, ...]:
    if len(blocks) == 1:
        return (structures[0][-1],)
    return tuple(
        replace(block, structure=last.structure, shape=last.shape if simpler else block.shape)
        for block, (*simpler, last) in zip(blocks, structures, strict=True)
    )


def _settled_targets(task: Task, plan: Plan) -> Targets:
    """Choose the subclasses on the tuning rows, since solving for every choice on all is costly."""
    division, rows = plan.targets.divisions[0], task.samples.tuning
    if len(plan.targets.divisions) > 1:
        alone = replace(plan, weights={plan.best_for_its_cost: 1.0})
        trial = replace(task, samples=Samples.in_memory(rows, len(rows), len(rows), task.random))
        (scores,) = trial.solve_in_memory([alone.leader])
        division = best_subspace({alone.leader: scores}, alone, trial).division
    return plan.targets.extended(division, rows.X, plan.leader.scaling)


def _subclasses(targets: Targets, batch: Batch) -> Indices:
    return targets(batch.X, batch.labels)


# --- Choosing among the divisions into subclasses, once the members are solved ---


def best_subspace(solved: dict[Member, Scores], plan: Plan, task: Task) -> Subspace:
    """Add subclasses for as long as they clearly help on held-out rows."""
    subspace, votes = partial(_subspace, _sum(solved, plan), plan, task), task.samples.votes
    first, *others = task.targets.divisions
    best = subspace(first)
    if not others or not votes.any():
        return best
    hits, losses = best.held_out_results()
    plan.record.add_partition(plan.leader, best.partition, np.average(losses, weights=votes))
    for finer in map(subspace, others):
        new_hits, new_losses = finer.held_out_results()
        loss = np.average(new_losses, weights=votes)
        plan.record.add_partition(plan.leader, finer.partition, loss)
        gain, error = task.samples.calibration.mean_and_error(losses - new_losses)
        if votes @ (new_hits - hits) < -1e-9 or gain <= 2 * error + policy.SUBCLASS_GAIN:
            break
        best, hits, losses = finer, new_hits, new_losses
    return best


def _sum(solved: dict[Member, Scores], plan: Plan) -> Scores:
    """The scores of the plan's members, added up by their weights."""
    parts = [solved[member] for member in plan.weights]
    sums: dict[str, Any] = {
        name: np.tensordot(list(plan.weights.values()), [getattr(each, name) for each in parts], 1)
        for name in ("fitted", "held_out", "means")
    }
    return replace(parts[0], **sums)


def _subspace(
    scores: Scores, plan: Plan, task: Task, division: Indices, axes: Axes | None = None
) -> Subspace:
    partition = task.targets.partition(division, scores.sizes)
    merge = indicators(division, len(partition.sizes))
    centres = (merge.T * scores.sizes) @ scores.means / partition.sizes[:, None]
    if axes is None:
        axes, ideals = scores.axes(merge, centres, partition, task.job.settings)
    else:
        ideals = axes.loadings[merge.argmax(axis=0)]
    fitted, held_out = scores.fitted @ axes.loadings, scores.held_out @ axes.loadings
    subclasses = division[task.segments]
    if task.job.settings.may_show_modes and len(partition.sizes) > task.job.n_classes:
        # The modes' axes span the classes' own, so the answers can be just those of whole classes.
        whole = _subspace(scores, plan, task, task.targets.classes)
        calibrated = whole.calibrated.after(np.linalg.lstsq(axes.loadings, whole.axes.loadings)[0])
    else:
        rows, votes = task.samples.calibration, task.samples.votes
        if not rows.units_are_copies:  # copies share one vote already
            votes = votes / design_effect(held_out, ideals[subclasses], votes, rows.folds.units)
        calibrated = CalibratedClassifier.fit(
            held_out,
            fitted,
            subclasses,
            votes,
            ideals,
            partition,
            policy.chance_gain(len(plan.candidates)),
            are_probabilities=plan.leader.has_class_means,
        )
    centres = centres @ axes.loadings
    return Subspace(division, partition, axes, centres, subclasses, fitted, held_out, calibrated)
