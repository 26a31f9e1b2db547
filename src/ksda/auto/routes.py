"""Routes: the ways to read the rows and solve the members, within a memory budget.

A `Route` is given a `Task`, and returns each member's `Scores`. The simplest route, which holds all
the rows, is here too. Each of the others has a file of its own, and fit.py chooses among them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from rich.filesize import decimal

from ksda._utils.arrays import Floats, Indices, indicators, row_blocks
from ksda._utils.guards import MemoryBudgetError
from ksda.auto import policy
from ksda.auto.plan import Job, Plan, Settings
from ksda.auto.samples import Samples
from ksda.auto.search import DistanceCache, stack
from ksda.core.devices import PANEL
from ksda.core.discriminant import Axes, subclass_means
from ksda.core.members import Member, solve_members
from ksda.core.projection import Term
from ksda.core.representations.scalings import LazyFeatures
from ksda.core.rows import Rows
from ksda.core.solvers.base import Solution, Solver
from ksda.core.solvers.ridge import ExactSolver
from ksda.core.subclasses import Partition, Targets


@dataclass(frozen=True, eq=False)
class Scores:
    """A solved member. `fitted` and `held_out` are its scores on the calibration rows.

    `means` is its mean score in each segment, and `sizes` the segments' weights, over all rows.
    `embed(matrix)` gives all rows' held-out scores times the matrix, in the caller's order.
    """

    term: Term
    fitted: Floats
    held_out: Floats
    means: Floats
    sizes: Floats
    embed: Callable[[Floats], Any]

    def axes(
        self, merge: Floats, centres: Floats, partition: Partition, settings: Settings
    ) -> tuple[Axes, Floats]:
        """The axes, and where on them each subclass would lie if the regression were perfect.

        `merge` adds the segments' scores up to the subclasses', whose mean scores are `centres`.
        """
        axes = Axes.fit(centres @ merge, self.fitted @ merge, partition, settings.priors)
        axes = axes.leading(settings.n_components)
        return replace(axes, loadings=merge @ axes.loadings), axes.loadings


@dataclass(frozen=True, eq=False)
class Task:
    """What the members are to be solved on. `cache` holds the calibration rows."""

    job: Job
    samples: Samples
    targets: Targets
    cache: DistanceCache
    random: np.random.Generator

    def segments_of(self, rows: Rows) -> Indices:
        """Each row's target."""
        if rows is self.samples.tuning:
            return self.targets.segments
        blocks = row_blocks(len(rows), 4096)
        return np.concatenate([self.targets(rows.X[block], rows.labels[block]) for block in blocks])

    @cached_property
    def segments(self) -> Indices:
        return self.segments_of(self.samples.calibration)

    def held_out_in_batches(
        self, held_out: Callable[[Floats, Indices], Floats], block_rows: int, like: Floats
    ) -> Any:
        """`held_out(X, folds)` for all the source's rows. It gives as many columns as `like`."""
        folds_of = self.samples.folds_of  # a cluster is sent this, and must not be sent the task
        batches = self.job.source.batches(block_rows)
        scores = batches.map(lambda batch: held_out(batch.X, folds_of(batch)))
        return scores.stack(like, "Held-out projections")

    def class_scores(self, scores: Scores) -> Floats:
        """The calibration rows' held-out scores, summed over each class's segments."""
        return scores.held_out @ indicators(self.targets.classes, self.job.n_classes)

    def solve_in_memory(
        self, members: list[Member], *, parallel: bool = False, in_blocks: bool = False
    ) -> list[Scores]:
        """Each member by its own solver, where the candidates are all the rows.

        With `in_blocks`, the features are not cached, but computed as the solver asks for them.
        """
        rows, count = self.samples.candidates, self.targets.count
        is_cached = rows is self.cache.rows
        lazy = partial(LazyFeatures, X=rows.X)
        features_under = self.cache.points if is_cached and not in_blocks else lazy
        segments = self.segments if is_cached else self.segments_of(rows)
        solutions = solve_members(
            members, features_under, indicators(segments, count), rows.folds, parallel=parallel
        )
        return [self.scores_of(*each, segments) for each in zip(members, solutions, strict=True)]

    def scores_of(self, member: Member, solution: Solution, segments: Indices) -> Scores:
        """For a member that was solved on all the candidates, whose targets were `segments`."""
        rows = self.samples.candidates
        places, weights = rows.callers_order, rows.folds.weights
        some = places[np.searchsorted(rows.positions[places], self.samples.calibration.positions)]
        return Scores(
            Term(member.scaling, solution.expansion),
            solution.fitted[some],
            solution.held_out[some],
            subclass_means(solution.fitted, segments, self.targets.count, weights),
            np.bincount(segments, weights).astype(np.float64),
            partial(_in_order, solution.held_out, places),
        )


def _in_order(scores: Floats, places: Indices, matrix: Floats) -> Floats:
    # BLAS rounds a row by its place, so the product comes before the caller's order is restored.
    return np.asarray((scores @ matrix)[places])


@dataclass(frozen=True)
class Route(ABC):
    """One way to run a fit, with its sizes settled. `name` is the estimator's `solver_`."""

    name: str
    tuning_rows: int

    def most_members(self, job: Job) -> int:
        return 1

    @abstractmethod
    def bytes(self, job: Job) -> float:
        """An upper bound on what the fit allocates, the caller's own arrays aside."""

    def card_bytes(self, job: Job) -> float:
        """The same for a card, if the job has one. `bytes` then leaves out what is there."""
        return 0

    def has_room(self, job: Job, taken: float = 0) -> bool:
        """Whether it fits both budgets, if so many bytes of `max_memory` are `taken` already."""
        if self.bytes(job) > job.settings.max_memory - taken:
            return False
        return not job.settings.device.is_card or self.card_bytes(job) <= job.settings.device.memory

    @abstractmethod
    def read(self, job: Job, random: np.random.Generator) -> Samples: ...

    @abstractmethod
    def solve(self, members: list[Member], task: Task) -> list[Scores]: ...

    def solve_alone(self, members: list[Member], task: Task) -> list[Scores]:
        """Solve further candidates, which `fit` did not ask for."""
        return self.solve(members, task)

    def fit(self, plan: Plan, task: Task) -> tuple[dict[Member, float], dict[Member, Scores]]:
        """Solve the plan on all the rows. Gives the final weights, and the solved members."""
        members, samples = list(plan.weights), task.samples
        solved = dict(zip(members, self.solve(members, task), strict=True))
        if len(members) == 1 or not plan.were_screened:
            return plan.weights, solved
        scores = {member: task.class_scores(each) for member, each in solved.items()}
        targets = samples.calibration.class_indicators
        return stack(scores, targets, samples.votes, len(members)), solved


# By the name that users give: the routes that could run a job, the best first.
Routes = Mapping[str, Callable[[Job], Iterable[Route]]]
SomeRoute = TypeVar("SomeRoute", bound=Route)


def first_that_fits(routes: Iterable[SomeRoute], job: Job) -> SomeRoute:
    refused, settings = [], job.settings
    for route in routes:
        if route.has_room(job):
            return route
        refused.append(route)
    if settings.has_gram_matrix:
        advice = ", or pass the features and a kernel so that solver='nystrom' can run"
    elif settings.solver == "exact":
        advice = ", or use solver='auto' or 'nystrom'"
    else:
        advice = "" if settings.n_landmarks is None else ", or lower n_landmarks"
    need = min(route.bytes(job) for route in refused)
    limit = f", but max_memory is {decimal(settings.max_memory)}. Raise max_memory"
    if need <= settings.max_memory:
        need = min(route.card_bytes(job) for route in refused)
        budget = decimal(int(settings.device.memory))
        limit = f" on the card, whose budget is {budget}. Use device='cpu'"
    raise MemoryBudgetError(
        f"Fitting {job.n_rows:,} rows of {job.n_features:,} features in {job.n_classes:,} "
        f"classes needs about {decimal(int(need))}{limit}{advice}."
    )


# --- The route for a few thousand rows: all are held, and every member sees them at once ---


def exact_routes(job: Job, *, always: bool = False) -> Iterator[Route]:
    settings, n = job.settings, job.n_rows
    # A named criterion would search among all the rows, and on the processor.
    is_for_card = settings.device.is_card and settings.criterion is None
    is_usual = not settings.n_landmarks and (n <= policy.EXACT_ROWS or is_for_card)
    if always or is_usual or settings.solver == "exact":
        # A model that the user has specified is solved to full precision.
        solver = ExactSolver(settings.is_open and n >= policy.FLOAT32_ROWS, settings.device)
        yield from whole_routes("exact", solver, job)


def whole_routes(name: str, solver: Solver, job: Job) -> Iterator[Route]:
    """For any solver that needs no more memory than the exact one."""
    sizes = [job.n_rows] if job.settings.criterion else job.tuning_sizes(job.n_rows // 4)
    for tuning_rows in sizes:
        yield WholeRoute(name, tuning_rows, solver)


@dataclass(frozen=True)
class WholeRoute(Route):
    solver: Solver

    def most_members(self, job: Job) -> int:
        is_small = (
            job.n_rows <= policy.FEW_ROWS and job.n_rows * job.n_features <= policy.FEW_VALUES
        )
        return policy.MOST_MEMBERS if is_small else policy.MOST_COSTLY_MEMBERS

    def bytes(self, job: Job) -> float:
        return job.exact_bytes(job.n_rows, self.tuning_rows)

    def card_bytes(self, job: Job) -> float:
        # Holding out a large group copies its part of the factor. Small fits run side by side.
        n, squares = job.n_rows, 2.5 if job.source.has_groups else 1
        at_once = job.n_threads if n <= policy.FEW_ROWS else 1
        return 8 * n * (squares * n + 4 * min(n, PANEL) + job.card_width) * at_once

    def read(self, job: Job, random: np.random.Generator) -> Samples:
        # The paper's criteria depend on the order of the rows, so they keep it.
        rows = job.source.rows(random, canonical=job.settings.criterion is None)
        samples = Samples.in_memory(rows, self.tuning_rows, len(rows), random)
        return replace(samples, tunes_on_all_rows=samples.tuning is rows)

    def solve(self, members: list[Member], task: Task) -> list[Scores]:
        members = [m if m.has_class_means else replace(m, solver=self.solver) for m in members]
        return task.solve_in_memory(members, parallel=task.cache.measures_in_parallel)
