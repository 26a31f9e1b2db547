"""The route for thousands to a million rows in memory: local members, and one global member.

Local members follow fine detail. But a smooth boundary in many dimensions needs more rows than a
cell has, so a global member on landmarks joins them, and is given more landmarks while it gains.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

import numpy as np

from ksda._utils.workers import Workers
from ksda.auto import policy
from ksda.auto.cell_search import local_members
from ksda.auto.job import Job
from ksda.auto.plan import Plan
from ksda.auto.routes.base import Route, Scores, Task
from ksda.auto.routes.exact import WholeRoute
from ksda.auto.routes.landmarks import probe_features
from ksda.auto.routes.mixing import mixed, without_negligible
from ksda.auto.routes.nystrom import iterative_route, routes_on_landmarks, wanted_landmarks
from ksda.auto.samples import Samples
from ksda.core.members import Member
from ksda.core.solvers.exact import ExactSolver
from ksda.core.solvers.nystrom.preconditioner import typical_pivot
from ksda.core.stacking import squared_error


def local_routes(job: Job) -> Iterator[Route]:
    settings, source = job.settings, job.source
    is_open = settings.is_open and settings.alpha is None and settings.n_landmarks is None
    if settings.solver == "local" and not is_open:
        raise ValueError(
            "solver='local' needs rows that are not wide and sparse, and the default's search. "
            "Leave criterion, kernel, sigma, alpha, feature_scaling and n_landmarks at 'auto'."
        )
    values = job.n_rows * (job.n_features + policy.TREES * job.n_classes)
    stays_sparse = source.is_sparse and job.n_rows > policy.EXACT_ROWS
    has_rows = job.n_rows > policy.LOCAL_ROWS[job.n_features > policy.NARROW]
    suits = has_rows and values <= policy.LOCAL_VALUES and not stays_sparse
    if (is_open and suits) or settings.solver == "local":
        yield from (LocalRoute("local", rows) for rows in job.tuning_sizes(job.n_rows // 4))


class LocalRoute(Route):
    def bytes(self, job: Job) -> float:
        routes = self._with_landmarks(job, min(policy.FIRST_LANDMARKS, job.n_rows - 1))
        return _own_bytes(job) + min(route.bytes(job) for route in routes)

    def read(self, job: Job, random: np.random.Generator, workers: Workers) -> Samples:
        rows = job.source.rows(random, canonical=True)
        return Samples.in_memory(rows, self.tuning_rows, policy.EXACT_ROWS, random)

    def solve(self, members: list[Member], task: Task) -> list[Scores]:
        return task.solve_in_memory(members, in_blocks=True)

    def solve_alone(self, members: list[Member], task: Task) -> list[Scores]:
        """On landmarks. A candidate's own solver is the exact one, for which there is no room."""
        return [
            _solve_globally(member, *self._global_routes(task.job, member)[:2][-1], task)[1]
            for member in members
        ]

    def fit(self, plan: Plan, task: Task) -> tuple[dict[Member, float], dict[Member, Scores]]:
        samples, workers, leader = task.samples, task.cache.workers, plan.best_for_its_cost
        is_quick, widest = task.job.settings.is_quick, policy.LOCAL_VALUES // task.job.n_rows
        candidates = [
            m for m in plan.candidates if m.kernel.form_in_cells and len(m.scaling.scale) <= widest
        ]
        with workers.progress.stage("Tuning in cells"):
            members = local_members(candidates, samples, is_quick, task.random, workers)
        local = solved = dict(zip(members, self.solve(members, task), strict=True))

        loss, steps = np.inf, self._global_routes(task.job, leader)[: 1 if is_quick else None]
        while steps:
            member, scores = _solve_globally(leader, *steps.pop(0), task)
            before, (weights, loss) = loss, mixed(local | {member: scores}, task)
            solved = local | {member: scores} if loss < before else solved
            is_promising = policy.LOSS_TO_GROW < loss < (1 - policy.LANDMARK_GAIN) * before
            if not is_promising or weights.get(member, 0) < policy.WEIGHT_TO_GROW:
                break
            if weights[member] >= policy.WEIGHT_TO_LEAP:
                steps = steps[-1:]
        truth = samples.calibration.class_indicators, samples.votes
        errors = {m: squared_error(task.class_scores(each), *truth) for m, each in solved.items()}
        plan.record.add_members(errors, "all rows")
        return without_negligible(solved, task), solved

    def _global_routes(self, job: Job, leader: Member) -> list[tuple[int, Route]]:
        """Rising numbers of landmarks for the global member, each with a route that has room."""
        n, spare = job.n_rows, job.settings.max_memory - _own_bytes(job)
        most = min(wanted_landmarks(job), max(policy.GROWN_VALUES / n, policy.LANDMARKS[1]))
        most = int(most * (policy.CROSS_FITTED_SHARE if leader.sees_labels else 1))
        counts = [min(policy.FIRST_LANDMARKS, n - 1)]
        while counts[-1] < min(most, n - 1):
            count = counts[-1] * policy.LANDMARK_GROWTH
            counts.append(count if count < most / 1.5 else most)

        exact = WholeRoute("exact", self.tuning_rows, ExactSolver(may_round=True))
        may_be_exact = n <= policy.EXACT_ROWS and exact.bytes(job) <= spare
        found: dict[int, Route] = {}
        for count in counts:
            # Landmarks solve each fold too, so this many cost as much as the exact solver.
            if found and count > n / 1.8 and may_be_exact:
                found[n] = exact
            elif count < n:
                routes = [r for r in self._with_landmarks(job, count) if r.bytes(job) <= spare]
                found |= {count: routes[0]} if routes else {}
        least = policy.LANDMARKS_A_FEATURE * leader.scaling.n_used
        return [each for each in found.items() if each[0] >= least] or list(found.items())[-1:]

    def _with_landmarks(self, job: Job, count: int) -> Iterator[Route]:
        """The routes with just so many, the fastest first."""
        if count > policy.FIRST_LANDMARKS and 4 * count * job.n_rows <= policy.KEPT_BYTES:
            yield iterative_route(job, self.tuning_rows, count)  # float32 is twice as fast
        for route in takewhile(lambda r: r.n_landmarks == count, routes_on_landmarks(job, count)):
            yield replace(route, tuning_rows=self.tuning_rows)


def _solve_globally(leader: Member, count: int, route: Route, task: Task) -> tuple[Member, Scores]:
    job, samples, kernel = task.job, task.samples, leader.kernel
    if kernel.width and count < job.n_rows:
        # What the landmarks cannot span acts as noise, which the ridge has to absorb.
        probe = probe_features(leader, samples.tuning)
        leader = replace(
            leader, alpha=leader.alpha + typical_pivot(kernel(probe, probe), 2 * count)
        )
    spare = replace(job.settings, max_memory=int(job.settings.max_memory - _own_bytes(job)))
    samples = samples.with_candidates_apart(count, task.random)
    task = replace(task, job=replace(job, settings=spare), samples=samples)
    return leader, route.solve([leader], task)[0]


def _own_bytes(job: Job) -> float:
    """What the local members take, and the copy of X."""
    n, members, cell_rows = job.n_rows, policy.MOST_COSTLY_MEMBERS, policy.CELL_ROWS
    points = 4 * members * min(n * job.width, policy.LOCAL_VALUES)
    scores = n * job.n_outputs * (8 * policy.TREES + 16 * members + 16)
    cells = job.n_threads * cell_rows * (20 * cell_rows + 8 * job.width)
    return max(8 * n * job.n_features, points + scores + cells) + 8 * n * (job.n_features + 30)
