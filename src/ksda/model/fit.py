"""One fit, from rows to a discriminant subspace, whichever solver runs it."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ksda._utils.arrays import Floats, Indices
from ksda._utils.validation import as_numbers
from ksda._utils.workers import Workers
from ksda.data.blocks import Block
from ksda.data.first_pass import Labeller
from ksda.data.samples import Samples
from ksda.kernels.operations import KernelCache, rows_a_block
from ksda.model.novelty import Novelty
from ksda.model.projection import OCCLUSION_PROBES, Projection
from ksda.model.subspace import Subspace, best_subspace
from ksda.representations.structure import Structure, find_structure
from ksda.solvers.base import Job, Problem, Solver
from ksda.solvers.exact import ExactSolver
from ksda.subclasses.targets import Targets
from ksda.tuning.ensemble import plan_ensemble
from ksda.tuning.named import plan_by_criterion
from ksda.tuning.plan import Plan
from ksda.tuning.solving import solve_plan


@dataclass(frozen=True, eq=False)
class Fit:
    """`subclass_labels` and `held_out` follow the caller's rows, and may be Dask arrays."""

    structure: Structure
    plan: Plan
    subspace: Subspace
    projection: Projection
    novelty: Novelty | None
    subclass_labels: Any
    held_out: Any


def fit_model(job: Job, solver: Solver, random: np.random.Generator, workers: Workers) -> Fit:
    samples = solver.read(job, random, workers)
    cache, settings = KernelCache(samples.tuning, workers), job.settings
    with workers.progress.stage("Tuning"):
        job, structure = _with_structure(job, solver, samples.tuning.X)
        if settings.criterion is None:
            plan = plan_ensemble(cache, job, structure, solver.most_members(job), random)
        else:
            plan = plan_by_criterion(cache, settings, random)

    problem = Problem(job, samples, plan.targets, cache, random)
    if not samples.tunes_on_all_rows:
        targets = _settled_targets(problem, plan)
        cache = KernelCache(samples.calibration, workers)
        problem = Problem(job, samples, targets, cache, random)
    plan, solutions = solve_plan(plan, solver, problem)
    subspace = best_subspace(solutions, plan, problem)

    loadings = [weight * subspace.loadings for weight in plan.weights.values()]
    parts = list(zip(solutions, loadings, strict=True))
    projection = Projection([solution.expansion.times(matrix) for solution, matrix in parts])
    if not all(term.has_gradient for term in projection.expansions):
        rows = samples.calibration.X
        projection.probes = rows[:: len(rows) // OCCLUSION_PROBES + 1].copy()
    novelty = None
    if plan.leader.kernel.family != "precomputed":
        novelty = Novelty.fit(samples.calibration, plan.novelty_scaling, subspace)

    if samples.labeller is None:
        restore = np.argsort(samples.calibration.positions)
        labels, held_out = subspace.subclasses[restore], subspace.held_out[restore]
    else:
        step = rows_a_block(job.n_features, job.settings.max_memory, 8192)
        find = partial(_subclasses, problem.targets, samples.labeller)
        labels = (
            job.rows.source.blocks(step, workers)
            .map(find)
            .stack(subspace.subclasses, "Subclass labels")
        )
        embeddings = (solution.embed(matrix) for solution, matrix in parts if solution.embed)
        held_out = sum(embeddings, next(embeddings))
    return Fit(structure, plan, subspace, projection, novelty, labels, held_out)


def _with_structure(job: Job, solver: Solver, X: Floats) -> tuple[Job, Structure]:
    X = X[:, job.settings.readings.start : job.settings.readings.stop]
    structure = find_structure(X, job.settings.structure, job.settings.sample_shape)
    found = replace(job, is_table=structure.name == "table")
    if solver.bytes(found) <= job.settings.max_memory:
        return found, structure
    warnings.warn(
        f"Each row looks like a {structure.name}, but max_memory leaves no room for that, so X is "
        f"taken as a table. Raise max_memory, or say structure={structure.name!r} to make room.",
        stacklevel=4,
    )
    return job, find_structure(X, "table", None)


def _settled_targets(problem: Problem, plan: Plan) -> Targets:
    """On many rows each further target is costly, so the tuning rows choose the subclasses."""
    division, data = plan.targets.divisions[0], problem.samples.tuning
    if len(plan.targets.divisions) > 1:
        pilot = replace(problem, samples=Samples.whole(data, len(data), problem.random))
        alone = replace(plan, weights={plan.frugal_leader: 1.0})
        solutions = ExactSolver(len(data)).solve([alone.leader], pilot)
        division = best_subspace(solutions, alone, pilot).division
    return plan.targets.extended(division, problem.cache, plan.leader.representation)


def _subclasses(targets: Targets, labeller: Labeller, block: Block) -> Indices:
    return targets(as_numbers(block.X), labeller.labels(block))
