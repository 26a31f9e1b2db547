"""Local members in cells, beside global ones on landmarks. All the rows are held in memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile

import numpy as np

from ksda._utils.arrays import is_sparse, row_blocks
from ksda._utils.workers import Workers
from ksda.data.blocks import LocalRows
from ksda.data.samples import Samples
from ksda.data.training_set import TrainingSet
from ksda.solvers.base import Growth, Job, Member, Problem, Solution
from ksda.solvers.exact import ExactSolver
from ksda.solvers.local.cells import fit_trees
from ksda.solvers.nystrom import solver as nystrom
from ksda.subclasses.axes import subclass_means


def ways(job: Job) -> Iterator["LocalSolver"]:
    settings, limits, source = job.settings, job.limits, job.rows.source
    is_open = settings.is_open and settings.alpha is None and settings.n_landmarks is None
    if settings.solver == "local" and not (is_open and isinstance(source, LocalRows)):
        raise ValueError(
            "solver='local' needs rows that are neither on Dask nor wide and sparse, and the "
            "default's search. Leave criterion, kernel, sigma, alpha, feature_scaling and "
            "n_landmarks at 'auto'."
        )
    if not (is_open and isinstance(source, LocalRows)):
        return
    values = job.n_rows * (job.n_features + limits.trees * job.n_classes)
    stays_sparse = is_sparse(source.whole.X) and job.n_rows > limits.exact_rows
    least = limits.local_rows[job.n_features > limits.narrow_features]
    suits = job.n_rows > least and values <= limits.local_values and not stays_sparse
    if suits or settings.solver == "local":
        yield from map(LocalSolver, job.tuning_sizes(job.n_rows // 4))


@dataclass(frozen=True)
class LocalSolver:
    tuning_rows: int
    name = "local"

    def most_members(self, job: Job) -> int:
        return 1

    def growth(self, job: Job, leader: Member) -> Growth:
        limits, n, counts = job.limits, job.n_rows, [self._first_landmarks(job)]
        most = min(nystrom.wanted_landmarks(job), max(limits.grown_values / n, limits.landmarks[1]))
        most = int(most * (limits.blind_share if leader.blind else 1))
        while counts[-1] < min(most, n - 1):
            count = counts[-1] * limits.landmark_growth
            counts.append(count if count < most / 1.5 else most)
        # So many landmarks cost as much as the exact solver, since they solve each fold too.
        costly = [m for m in counts[1:] if m > n / 1.8 and self._may_be_exact(job)]
        steps = [m for m in counts[1:] if m < n and m not in costly and self._on_landmarks(job, m)]
        return Growth([counts[0], *steps, *[n] * bool(costly)], int(limits.local_values // n))

    def bytes(self, job: Job) -> float:
        ways = self._ways_on_landmarks(job, self._first_landmarks(job))
        return self._own_bytes(job) + min(way.bytes(job) for way in ways)

    def read(self, job: Job, random: np.random.Generator, workers: Workers) -> Samples:
        data = TrainingSet.gather(job.rows, job.settings, random)
        return Samples.within(job.rows, data, self.tuning_rows, job.limits.exact_rows, random)

    def solve(self, members: list[Member], problem: Problem) -> list[Solution]:
        return [(self._in_cells if m.n_trees else self._globally)(m, problem) for m in members]

    def _globally(self, member: Member, problem: Problem) -> Solution:
        if member.n_landmarks == problem.job.n_rows:  # so few rows are all calibration rows
            (solution,) = ExactSolver(self.tuning_rows).solve([member], problem)
            held_out = solution.held_out[np.argsort(problem.samples.calibration.positions)]
            return replace(solution, embed=partial(np.matmul, held_out))
        job, solver = problem.job, self._on_landmarks(problem.job, member.n_landmarks)
        assert solver is not None
        job = replace(job, settings=replace(job.settings, max_memory=int(self._spare_bytes(job))))
        samples = problem.samples.with_fresh_candidates(member.n_landmarks, problem.random)
        return solver.solve([member], replace(problem, job=job, samples=samples))[0]

    def _in_cells(self, member: Member, problem: Problem) -> Solution:
        samples, workers, count = problem.samples, problem.cache.workers, problem.targets.count
        data, cell_rows = samples.candidates, problem.job.limits.cell_rows
        blocks = row_blocks(len(data), 4096)
        segments = np.concatenate([problem.targets(data.X[b], data.labels[b]) for b in blocks])
        is_seen = np.isin(data.units, samples.tuning.units)
        expansion, fitted, held_out = fit_trees(
            member, data, segments, is_seen, cell_rows, problem.random, workers
        )
        places = np.argsort(data.positions)  # of the caller's rows among ours
        some, weights = places[samples.calibration.positions], data.row_weights
        embed = partial(np.matmul, held_out[places])
        means, sizes = (
            subclass_means(fitted, segments, count, weights),
            np.bincount(segments, weights).astype(np.float64),
        )
        return Solution(expansion, fitted[some], held_out[some], means, sizes, embed)

    def _first_landmarks(self, job: Job) -> int:
        return min(job.limits.first_landmarks, job.n_rows - 1)

    def _may_be_exact(self, job: Job) -> bool:
        has_room = ExactSolver(self.tuning_rows).bytes(job) <= self._spare_bytes(job)
        return job.n_rows <= job.limits.exact_rows and has_room

    def _on_landmarks(self, job: Job, count: int) -> nystrom.NystromSolver | None:
        """A solver with just so many landmarks, if there is room for one."""
        ways = list(self._ways_on_landmarks(job, count))
        may_keep = 4 * count * job.n_rows <= job.limits.kept_bytes
        if may_keep and count > job.limits.first_landmarks:  # float32 is twice as fast
            ways.insert(0, nystrom.iterating(job, self.tuning_rows, count))
        return next((way for way in ways if way.bytes(job) <= self._spare_bytes(job)), None)

    def _ways_on_landmarks(self, job: Job, count: int) -> Iterator[nystrom.NystromSolver]:
        for way in takewhile(lambda way: way.n_landmarks == count, nystrom.ways_with(job, count)):
            yield replace(way, tuning_rows=self.tuning_rows)

    def _spare_bytes(self, job: Job) -> float:
        return job.settings.max_memory - self._own_bytes(job)

    def _own_bytes(self, job: Job) -> float:
        limits, n = job.limits, job.n_rows
        points = 4 * limits.members[1] * min(n * job.width, limits.local_values)
        scores = n * job.n_outputs * (8 * limits.trees + 16 * limits.members[1] + 16)
        cells = job.n_threads * limits.cell_rows * (20 * limits.cell_rows + 8 * job.width)
        return max(8 * n * job.n_features, points + scores + cells) + 8 * n * (job.n_features + 30)
