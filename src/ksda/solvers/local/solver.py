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
            "solver='local' needs rows that are not on Dask, and the default's search. Leave "
            "criterion, kernel, sigma, alpha, feature_scaling and n_landmarks at 'auto'."
        )
    if not (is_open and isinstance(source, LocalRows)):
        return
    values = job.n_rows * (job.n_features + limits.trees * job.n_classes)
    stays_sparse = is_sparse(source.whole.X) and job.n_rows > limits.exact_rows
    suits = job.n_rows > limits.local_rows and values <= limits.local_values and not stays_sparse
    if suits or settings.solver == "local":
        yield from map(LocalSolver, job.tuning_sizes(job.n_rows // 4))


@dataclass(frozen=True)
class LocalSolver:
    tuning_rows: int
    name = "local"

    def most_members(self, job: Job) -> int:
        return 1

    def growth(self, job: Job) -> Growth:
        limits, first = job.limits, self._first_landmarks(job)
        counts, most = [first], min(nystrom.wanted_landmarks(job), job.n_rows - 1)
        while counts[-1] < most:
            count = counts[-1] * limits.landmark_growth
            counts.append(count if count < most / 1.5 else most)
        # A landmark solve that comes near the exact one costs more, since it solves each fold too.
        costly = [m for m in counts[1:] if m > job.n_rows / 2.5 and self._may_be_exact(job)]
        affordable = [m for m in counts[1:] if m not in costly and self._on_landmarks(job, m)]
        affordable += [job.n_rows] * bool(costly)
        return Growth([first, *affordable], int(limits.local_values // job.n_rows))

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
        spare = replace(
            job.settings, max_memory=int(job.settings.max_memory - self._own_bytes(job))
        )
        return solver.solve([member], replace(problem, job=replace(job, settings=spare)))[0]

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
        needed = self._own_bytes(job) + ExactSolver(self.tuning_rows).bytes(job)
        return job.n_rows <= job.limits.exact_rows and needed <= job.settings.max_memory

    def _on_landmarks(self, job: Job, count: int) -> nystrom.NystromSolver | None:
        """A solver with just so many landmarks, if there is room for one."""
        spare = job.settings.max_memory - self._own_bytes(job)
        return next((w for w in self._ways_on_landmarks(job, count) if w.bytes(job) <= spare), None)

    def _ways_on_landmarks(self, job: Job, count: int) -> Iterator[nystrom.NystromSolver]:
        for way in takewhile(lambda way: way.n_landmarks == count, nystrom.ways_with(job, count)):
            yield replace(way, tuning_rows=self.tuning_rows)

    def _own_bytes(self, job: Job) -> float:
        limits, n = job.limits, job.n_rows
        points = 4 * limits.members[1] * min(n * job.width, limits.local_values)
        scores = n * job.n_outputs * (8 * limits.trees + 16 * limits.members[1] + 16)
        cells = job.n_threads * limits.cell_rows * (20 * limits.cell_rows + 8 * job.width)
        return max(8 * n * job.n_features, points + scores + cells) + 8 * n * (job.n_features + 30)
