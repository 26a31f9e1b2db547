"""The route for a few thousand rows: all are held, and every member sees them at once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ksda._utils.workers import Workers
from ksda.auto import policy
from ksda.auto.job import Job
from ksda.auto.routes.base import Route, Scores, Task
from ksda.auto.samples import Samples
from ksda.core.members import Member
from ksda.core.solvers.base import Solver
from ksda.core.solvers.exact import ExactSolver


def exact_routes(job: Job, *, always: bool = False) -> Iterator[Route]:
    settings, n = job.settings, job.n_rows
    is_usual = not settings.n_landmarks and n <= policy.EXACT_ROWS
    if always or is_usual or settings.solver == "exact":
        # A model that the user has specified is solved to full precision.
        solver = ExactSolver(may_round=settings.is_open and n >= policy.FLOAT32_ROWS)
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

    def read(self, job: Job, random: np.random.Generator, workers: Workers) -> Samples:
        # The paper's criteria depend on the order of the rows, so they keep it.
        rows = job.source.rows(random, canonical=job.settings.criterion is None)
        samples = Samples.in_memory(rows, self.tuning_rows, len(rows), random)
        return replace(samples, tunes_on_all_rows=samples.tuning is rows)

    def solve(self, members: list[Member], task: Task) -> list[Scores]:
        members = [replace(member, solver=self.solver) for member in members]
        return task.solve_in_memory(members, parallel=task.cache.measures_in_parallel)
