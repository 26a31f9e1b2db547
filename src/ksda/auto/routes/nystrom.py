"""The route for many rows: it holds a sample, and reads the rest in blocks, wherever they are."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ksda._utils.arrays import Floats, Indices, Precision, row_blocks
from ksda._utils.workers import Workers
from ksda.auto import policy
from ksda.auto.job import Job
from ksda.auto.routes.base import Route, Scores, Task, first_that_fits
from ksda.auto.routes.exact import exact_routes
from ksda.auto.routes.landmarks import choose_landmarks, probe_features
from ksda.auto.samples import Samples
from ksda.core.folds import N_FOLDS, merge_folds
from ksda.core.kernels.operations import TILE, rows_a_block
from ksda.core.members import Member
from ksda.core.model.projection import Term
from ksda.core.representations.scalings import Scaling
from ksda.core.solvers.nystrom.equations import N_MODELS, NystromFit
from ksda.core.solvers.nystrom.iterative import TooCoarse
from ksda.core.solvers.nystrom.landmarks import Landmarks
from ksda.core.solvers.nystrom.preconditioner import float32_is_safe
from ksda.core.solvers.nystrom.solver import FeatureBlock, NystromSolver, StreamedSolution
from ksda.core.streams import Batch
from ksda.core.subclasses.targets import Targets


def nystrom_routes(job: Job) -> Iterator[Route]:
    n, asked = job.n_rows, job.settings.n_landmarks
    landmarks = asked or wanted_landmarks(job)
    if landmarks >= n:  # the two solvers then give one answer, and the exact one is cheaper
        yield from exact_routes(job, always=True)
    if (asked or 0) < n:
        yield from routes_on_landmarks(job, min(landmarks, n - 1))


def wanted_landmarks(job: Job) -> int:
    n, (_, usual, most) = job.n_rows, policy.LANDMARKS
    wanted = min(policy.LANDMARKS_A_ROOT_ROW * math.sqrt(n), policy.KEPT_BYTES / (4 * n), most)
    return max(int(round(wanted, -2)), usual)


def routes_on_landmarks(
    job: Job, landmarks: int, dtype: Precision = np.float32
) -> Iterator["NystromRoute"]:
    """From so many landmarks down. `dtype` is for conjugate gradients: a direct pass is float64."""
    is_asked, most_direct = job.settings.n_landmarks is not None, policy.LANDMARKS[1]
    for m in job.landmark_counts(landmarks):
        for tuning_rows in job.tuning_sizes(min(m, job.n_rows // 4)):
            if m <= most_direct or job.n_rows * m * m <= policy.CHEAP_DIRECT_PASS:
                for rows in (8192, 2048, 256):
                    yield NystromRoute("nystrom", tuning_rows, m, _block_rows(job, rows))
            if m > most_direct or is_asked:
                yield (kept := replace(iterative_route(job, tuning_rows, m), dtype=dtype))
                if is_asked:  # recomputing the kernel at every step is many times slower
                    yield replace(kept, keeps_blocks=False)


def iterative_route(job: Job, tuning_rows: int, landmarks: int) -> "NystromRoute":
    """By conjugate gradients, on kept blocks in float32."""
    rows = _block_rows(job, TILE)
    return NystromRoute("nystrom", tuning_rows, landmarks, rows, True, np.float32, True)


def _block_rows(job: Job, most: int) -> int:
    return min(most, max(2**22 // job.n_features, 16))


@dataclass(frozen=True)
class NystromRoute(Route):
    """The last three fields are those of `NystromSolver`."""

    n_landmarks: int
    block_rows: int
    is_iterative: bool = False
    dtype: Precision = np.float64
    keeps_blocks: bool = False

    def most_members(self, job: Job) -> int:
        return 1 if job.is_table and len(job.settings.blocks) == 1 else policy.MOST_COSTLY_MEMBERS

    def bytes(self, job: Job) -> float:
        m, threads, width = self.n_landmarks, job.n_threads, np.dtype(self.dtype).itemsize
        rows = min(self.block_rows, job.n_rows)
        sample = min(max(sum(self._sample_rows), 2 * job.n_classes), job.n_rows)
        in_flight = 3 if threads == 1 else 2 * threads + 3
        samples = 8 * sample * (4 * job.n_features + 10 * job.n_outputs + 50)
        samples += 0 if job.is_table else 8 * (4 * m + sample) * job.width
        reading = 8 * rows * (job.width + job.n_outputs + 8) * (4 * threads + in_flight)
        tiles = 8 * threads * 3 * min(rows, TILE) * min(max(m, self.tuning_rows), TILE)
        vectors = 8 * m * N_MODELS * job.n_outputs * (10 + in_flight)
        if self.is_iterative:
            solving = width * m * (2 * m + (job.n_rows if self.keeps_blocks else threads * rows))
        else:
            solving = 8 * (N_FOLDS * m * m * in_flight + 2 * threads * rows * m)
        per_row = 0 if job.source.is_remote else 8 * job.n_rows * (job.n_outputs + 2)
        tuning = job.exact_bytes(self.tuning_rows, self.tuning_rows)
        return samples + max(tuning, reading + tiles + vectors + solving + per_row)

    def read(self, job: Job, random: np.random.Generator, workers: Workers) -> Samples:
        return Samples.draw(
            job.source,
            job.source.batches(self.block_rows, workers),
            sum(self._sample_rows),
            self.tuning_rows,
            random,
            least_candidates=max(self.n_landmarks, self.tuning_rows),
            calibration_rows=self._sample_rows[1],
        )

    def solve(self, members: list[Member], task: Task) -> list[Scores]:
        job, count, rows = task.job, self.n_landmarks, task.samples.candidates
        if self.dtype is np.float64 or all(
            float32_is_safe(m.kernel, probe_features(m, rows), m.alpha, count, job.n_rows)
            for m in members
        ):
            # This block is left before the second try, so that its kernel values are freed.
            with suppress(TooCoarse):
                return self._solve_all(members, task)
        # A kernel too smooth for float32 has few directions, and so needs few landmarks.
        count = job.settings.n_landmarks or min(policy.LANDMARKS[1], count)
        route = first_that_fits(routes_on_landmarks(job, count, np.float64), job)
        return route._solve_all(members, task)

    @property
    def _sample_rows(self) -> tuple[int, int]:
        """Candidates for landmarks, and rows for calibration."""
        share = min(self.tuning_rows / policy.TUNING_ROWS[1], 1)
        candidates = max(policy.CANDIDATES_A_LANDMARK * self.n_landmarks, self.tuning_rows)
        return candidates, int(policy.CALIBRATION_ROWS * share)

    def _solve_all(self, members: list[Member], task: Task) -> list[Scores]:
        samples, workers = task.samples, task.cache.workers
        chosen = choose_landmarks(samples, members[0], self.n_landmarks, task.random, workers)
        if samples.tuning_is_negligible:
            members = [replace(member, representation=member.scaling) for member in members]
        return [self._solve(m, *chosen, task, is_last=m is members[-1]) for m in members]

    def _solve(
        self, member: Member, X: Floats, shares: Floats | None, task: Task, *, is_last: bool
    ) -> Scores:
        source, workers, rows = task.job.source, task.cache.workers, task.samples.calibration
        batches, folds_of = source.batches(self.block_rows, workers), task.samples.folds_of

        def solve(scaling: Scaling) -> StreamedSolution:
            centres = scaling.in_blocks(X, workers.stream)
            solver = NystromSolver(
                centres, shares, self.is_iterative, self.dtype, self.keeps_blocks
            )
            blocks = batches.map(partial(_feature_block, scaling, task.targets, folds_of))
            with member.explaining_failure():
                return solver.solve_blocks(
                    member.kernel, blocks, task.targets.count, member.alpha, workers
                )

        # Of each fold's solution only its function is kept, and not its blocks of kernel values.
        folded = member.representation.by_fold if member.sees_labels else ()
        by_fold = [_Function.of(scaling, solve(scaling)) for scaling in folded]
        solution = solve(member.scaling)
        whole, fit, sums = _Function.of(member.scaling, solution), solution.fit, solution.sums
        # A lazy result that pointed at kept blocks would hold a cluster's memory for good.
        kept = solution.blocks if is_last and not by_fold and not source.is_remote else None

        def scores(block: slice) -> tuple[Floats, Floats]:
            some, folds = rows.X[block], rows.fold_numbers[block]
            fitted, held_out = whole.scores(some, folds)
            return fitted, _held_out(by_fold, some, folds) if by_fold else held_out

        def embed(matrix: Floats) -> Any:
            functions = [each._replace(fit=each.fit.times(matrix)) for each in by_fold or [whole]]
            if kept is None:
                projected = batches.map(partial(_held_out_batch, functions, folds_of))
            else:
                projected = kept.map(lambda b: functions[0].fit.scores(b.values, b.folds)[1])
            return projected.stack(matrix, "Held-out projections")

        if self.keeps_blocks and task.samples.holds_all_rows and not by_fold:
            # The calibration rows' kernel values are among the kept ones.
            fitted, held_out = (each[rows.positions] for each in solution.scores())
        else:
            step = rows_a_block(rows.X.shape[1], task.job.settings.max_memory, 256)
            by_block = zip(*workers.map(scores, row_blocks(len(rows), step)), strict=True)
            fitted, held_out = map(np.vstack, by_block)
        term, sizes = Term(member.scaling, solution.expansion), sums.counts.sum(axis=0)
        return Scores(term, fitted, held_out, fit.subclass_means(sums), sizes, embed)


class _Function(NamedTuple):
    scaling: Scaling
    landmarks: Landmarks
    fit: NystromFit

    @classmethod
    def of(cls, scaling: Scaling, solution: StreamedSolution) -> Self:
        return cls(scaling, solution.landmarks, solution.fit)

    def scores(self, X: Floats, folds: Indices) -> tuple[Floats, Floats]:
        return self.fit.scores(self.landmarks(self.scaling(X)), folds)


def _feature_block(
    scaling: Scaling, targets: Targets, folds_of: Callable[[Batch], Indices], batch: Batch
) -> FeatureBlock:
    return scaling(batch.X), targets(batch.X, batch.labels), folds_of(batch), batch.weights


def _held_out(functions: list[_Function], X: Floats, folds: Indices) -> Floats:
    return merge_folds([function.scores(X, folds)[1] for function in functions], folds)


def _held_out_batch(
    functions: list[_Function], folds_of: Callable[[Batch], Indices], batch: Batch
) -> Floats:
    return _held_out(functions, batch.X, folds_of(batch))
