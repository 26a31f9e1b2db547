"""One fit, from a source of rows to a discriminant subspace."""

import warnings
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ksda._utils.arrays import Floats, Indices
from ksda._utils.workers import Workers
from ksda.auto import policy
from ksda.auto.cache import DistanceCache
from ksda.auto.candidates import plan_default
from ksda.auto.job import Job
from ksda.auto.many_classes import with_linear_discriminant
from ksda.auto.named import plan_by_criterion
from ksda.auto.plan import Plan
from ksda.auto.routes.base import Route, Scores, Task
from ksda.auto.samples import Samples
from ksda.auto.settings import Settings
from ksda.auto.structure import find_structures
from ksda.auto.subspace import best_subspace, on_same_axes
from ksda.core.kernels.operations import rows_a_block
from ksda.core.members import Member
from ksda.core.model.novelty import Novelty
from ksda.core.model.projection import Projection
from ksda.core.model.repeats import Repeats
from ksda.core.model.subspace import Subspace
from ksda.core.representations.on_block import Block, OnColumns
from ksda.core.streams import Batch, Source
from ksda.core.subclasses.targets import Targets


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
    without_blocks: "dict[tuple[str, ...], Fit]" = field(default_factory=dict)  # as in the plan


def fit_model(job: Job, route: Route, random: np.random.Generator, workers: Workers) -> Fit:
    samples = route.read(job, random, workers)
    cache = DistanceCache(samples.tuning, workers)
    with workers.progress.stage("Tuning"):
        job, structures = _with_structures(job, route, samples.tuning.X)
        if job.settings.criterion is None:
            plan = plan_default(cache, job, structures, route.most_members(job), random)
        else:
            plan = plan_by_criterion(cache, job, random)

    task, rows = Task(job, samples, plan.targets, cache, random), samples.calibration
    if not samples.tunes_on_all_rows:
        targets, cache = _settled_targets(task, plan), DistanceCache(rows, workers)
        task = Task(job, samples, targets, cache, random)
    weights, by_member = with_linear_discriminant(*route.fit(plan, task), task)
    plan = replace(plan, weights=weights)
    subspace = best_subspace([by_member[member] for member in weights], plan, task)
    projection, held_out = _projection(weights, by_member, subspace, rows.X)
    novelty = None
    if not job.settings.has_gram_matrix:
        novelty = Novelty.fit(rows, plan.novelty_scaling, subspace)
    if samples.tunes_on_all_rows:
        labels = subspace.subclasses[np.argsort(rows.positions)]
    else:
        step = rows_a_block(job.n_features, job.settings.max_memory, 8192)
        found = job.source.batches(step, workers).map(partial(_subclasses, task.targets))
        labels = found.stack(subspace.subclasses, "Subclass labels")
    blocks = _likeliest(job.settings.blocks, structures)
    fit = Fit(blocks, plan, subspace, rows.weights, projection, novelty, labels, held_out)
    fit = replace(fit, repeats=_repeats(task, subspace))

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
    subspace = on_same_axes(whole.subspace, [solved[m] for m in plan.weights], plan, task)
    projection, held_out = _projection(plan.weights, solved, subspace, rows.X)
    columns = np.concatenate([block.seen for block in whole.blocks if block.name in names])
    novelty = Novelty.fit(rows.only(columns), plan.novelty_scaling.only(columns), subspace)
    # The estimator has one threshold, so these scores are brought to the whole model's scale.
    assert whole.novelty is not None
    factor = novelty.threshold / whole.novelty.threshold
    novelty = replace(
        novelty,
        scaling=replace(novelty.scaling, source=OnColumns(None, columns)),
        reaches=novelty.reaches * factor,
        centre_unit=novelty.centre_unit * factor,
        threshold=whole.novelty.threshold,
    )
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
    """For each block, the structures to try. Among several, it counts only its own columns."""
    first, *others = blocks = job.settings.blocks
    parts = [(X[:, b.seen], replace(b, start=0)) for b in blocks] if others else [(X, first)]
    structures = [find_structures(*part) for part in parts]
    name = max(structures, key=len)[-1].structure
    found = replace(job, is_table=name == "table")
    if route.bytes(found) <= job.settings.max_memory:
        return found, structures
    warnings.warn(
        f"Each row looks like a {name}, but max_memory leaves no room for that, so X is "
        f"taken as a table. Raise max_memory, or say structure={name!r} to make room.",
        stacklevel=4,
    )
    return job, [each[:1] for each in structures]


def _likeliest(blocks: tuple[Block, ...], structures: list[list[Block]]) -> tuple[Block, ...]:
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
        division = best_subspace(trial.solve_in_memory([alone.leader]), alone, trial).division
    return plan.targets.extended(division, rows.X, plan.leader.scaling)


def _subclasses(targets: Targets, batch: Batch) -> Indices:
    return targets(batch.X, batch.labels)
