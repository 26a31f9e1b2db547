"""The solver for many rows: it holds a sample, and reads the rest in blocks, wherever they are."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ksda._utils.arrays import Floats, row_blocks
from ksda._utils.validation import as_numbers
from ksda._utils.workers import Workers
from ksda.data.blocks import Block
from ksda.data.first_pass import Labeller
from ksda.data.folds import N_FOLDS, merge_folds
from ksda.data.samples import Samples
from ksda.kernels.operations import TILE, KernelCache, rows_a_block
from ksda.solvers import exact
from ksda.solvers.base import Expansion, Job, Member, Problem, Solution, Solver
from ksda.solvers.nystrom.direct import solve_directly
from ksda.solvers.nystrom.equations import N_MODELS, KernelBlock, NystromFit, Sums
from ksda.solvers.nystrom.iterative import TooCoarse, solve_iteratively
from ksda.solvers.nystrom.landmarks import Landmarks, choose_landmarks
from ksda.solvers.nystrom.preconditioner import float32_is_safe
from ksda.subclasses.targets import Targets

_CANDIDATES_A_LANDMARK = 3


def ways(job: Job) -> Iterator[Solver]:
    n, asked = job.n_rows, job.settings.n_landmarks
    landmarks = asked or wanted_landmarks(job)
    if landmarks >= n:  # the two solvers then give one answer, and the exact one is cheaper
        yield from exact.ways(job, always=True)
    if (asked or 0) < n:
        yield from ways_with(job, min(landmarks, n - 1))


def wanted_landmarks(job: Job) -> int:
    n, limits, (_, usual, most) = job.n_rows, job.limits, job.limits.landmarks
    wanted = min(limits.landmarks_a_root_row * math.sqrt(n), limits.kept_bytes / (4 * n), most)
    return max(int(round(wanted, -2)), usual)


def landmark_counts(job: Job, first: int) -> Iterator[int]:
    """Fewer and fewer, unless the user has fixed their number."""
    least, is_fixed = job.limits.landmarks[0], job.settings.n_landmarks is not None
    yield first
    while first > least and not is_fixed and job.settings.solver != "exact":
        yield (first := max(int(first * 0.8), least))


def ways_with(job: Job, landmarks: int, *, float32: bool = True) -> Iterator["NystromSolver"]:
    limits, is_asked = job.limits, job.settings.n_landmarks is not None
    for m in landmark_counts(job, landmarks):
        for tuning_rows in job.tuning_sizes(min(m, job.n_rows // 4)):
            if m <= limits.landmarks[1] or job.n_rows * m * m <= limits.cheap_direct_pass:
                for rows in (8192, 2048, 256):
                    yield NystromSolver(tuning_rows, m, min(rows, _most_block_rows(job)))
            if m > limits.landmarks[1] or is_asked:
                kept = replace(iterating(job, tuning_rows, m), is_float32=float32)
                yield kept
                if is_asked:  # recomputing the kernel at every step is many times slower
                    yield replace(kept, keeps_blocks=False)


def iterating(job: Job, tuning_rows: int, landmarks: int) -> "NystromSolver":
    """By conjugate gradients, on kept blocks in float32."""
    return NystromSolver(tuning_rows, landmarks, min(TILE, _most_block_rows(job)), True, True, True)


def _most_block_rows(job: Job) -> int:
    return max(2**22 // job.n_features, 16)


@dataclass(frozen=True)
class NystromSolver(Solver):
    tuning_rows: int
    n_landmarks: int
    block_rows: int
    is_iterative: bool = False
    is_float32: bool = False
    keeps_blocks: bool = False
    name = "nystrom"

    def most_members(self, job: Job) -> int:
        return job.limits.members[2 if job.is_table else 1]

    def bytes(self, job: Job) -> float:
        m, threads, width = self.n_landmarks, job.n_threads, 4 if self.is_float32 else 8
        rows = min(self.block_rows, job.n_rows)
        sample = min(max(sum(self._sample_rows(job)), 2 * job.n_classes), job.n_rows)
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
        per_row = 0 if job.rows.source.is_remote else 8 * job.n_rows * (job.n_outputs + 1)
        tuning = exact.exact_bytes(job, self.tuning_rows, self.tuning_rows)
        return samples + max(tuning, reading + tiles + vectors + solving + per_row)

    def read(self, job: Job, random: np.random.Generator, workers: Workers) -> Samples:
        blocks, sizes = job.rows.source.blocks(self.block_rows, workers), self._sample_rows(job)
        least = max(self.n_landmarks, self.tuning_rows)
        return Samples.draw(job.rows, blocks, self.tuning_rows, least, sizes[1], sum(sizes), random)

    def solve(self, members: list[Member], problem: Problem) -> list[Solution]:
        job, X = problem.job, problem.samples.candidates.X
        if not self.is_float32 or all(
            float32_is_safe(X, member, self.n_landmarks, job.n_rows) for member in members
        ):
            with suppress(TooCoarse):  # left before the second try, so that its blocks are freed
                return self._solve_all(members, problem)
        # A kernel too smooth for float32 has few directions, and so needs few landmarks.
        landmarks = job.settings.n_landmarks or min(job.limits.landmarks[1], self.n_landmarks)
        solver = job.first_that_fits(ways_with(job, landmarks, float32=False))
        return solver._solve_all(members, problem)

    def _sample_rows(self, job: Job) -> tuple[int, int]:
        """Candidates for landmarks, and rows for calibration."""
        share = min(self.tuning_rows / job.limits.tuning_rows[1], 1)
        candidates = max(_CANDIDATES_A_LANDMARK * self.n_landmarks, self.tuning_rows)
        return candidates, int(job.limits.calibration_rows * share)

    def _solve_all(self, members: list[Member], problem: Problem) -> list[Solution]:
        samples, workers, pilot = problem.samples, problem.cache.workers, None
        # Choosing by the labels would flatter the calibration if its rows could be chosen.
        if samples.are_fresh:
            cache = KernelCache(samples.tuning, workers)
            fit = exact.fit_member(cache, members[0], samples.tuning.class_indicators)
            pilot = exact.expansion_of(fit, cache, members[0])
            del cache
        chosen = choose_landmarks(
            samples.candidates, self.n_landmarks, pilot, problem.random, workers
        )
        if samples.are_unseen:
            members = [replace(member, blind=()) for member in members]
        return [self._solve(m, *chosen, problem, is_last=m is members[-1]) for m in members]

    def _solve(
        self, member: Member, X: Floats, shares: Floats | None, problem: Problem, *, is_last: bool
    ) -> Solution:
        source, workers = problem.job.rows.source, problem.cache.workers
        labeller, data = problem.samples.labeller, problem.samples.calibration
        assert labeller is not None
        blocks = source.blocks(self.block_rows, workers)

        def regress(member: Member) -> tuple[Landmarks, NystromFit, Sums, Any]:
            dtype = np.float32 if self.is_float32 else np.float64
            landmarks = Landmarks.of(X, member, dtype, shares)
            values = blocks.map(partial(_kernel_block, landmarks, labeller, problem.targets))
            values = values.kept("Kernel blocks") if self.keeps_blocks else values
            method = solve_iteratively if self.is_iterative else solve_directly
            try:
                fit, sums = method(values, landmarks, member.alpha, problem.targets.count, workers)
            except np.linalg.LinAlgError:
                raise member.not_positive_definite() from None
            if source.has_groups:  # such folds differ in their labels, which intercepts give away
                means = sums.target_means
                fit = replace(fit, intercepts=fit.intercepts + means[0] - means)
            return landmarks, fit, sums, values

        blind = [regress(each)[:2] for each in member.held_out_members if each is not member]
        landmarks, fit, sums, values = regress(member)
        # A lazy result that pointed at kept blocks would hold the cluster's memory for good.
        kept = values if is_last and not blind and not source.is_remote else None

        def scores(rows: slice) -> tuple[Floats, Floats]:
            fitted, held_out = fit.scores(landmarks(data.X[rows]), data.folds[rows])
            return fitted, _held_out(blind, data.X[rows], data.folds[rows]) if blind else held_out

        def embed(matrix: Floats) -> Any:
            fits = [(marks, each.times(matrix)) for marks, each in blind or [(landmarks, fit)]]
            if kept is None:
                projected = blocks.map(partial(_held_out_block, fits, labeller))
            else:
                projected = kept.map(lambda block: fits[0][1].scores(block.values, block.folds)[1])
            return projected.stack(matrix, "Held-out projections")

        step = rows_a_block(data.X.shape[1], problem.job.settings.max_memory, 256)
        fitted, held_out = zip(*workers.map(scores, row_blocks(len(data), step)), strict=True)
        scaling, coefficients = member.representation, fit.coefficients[0].T
        intercept = fit.intercepts[0] - landmarks.offset @ coefficients
        return Solution(
            Expansion(scaling, member.kernel, scaling(X), coefficients, intercept),
            np.vstack(fitted),
            np.vstack(held_out),
            fit.subclass_means(sums),
            sums.counts.sum(axis=0),
            embed,
        )


def _kernel_block(
    landmarks: Landmarks, labeller: Labeller, targets: Targets, block: Block
) -> KernelBlock:
    X = as_numbers(block.X)
    subclasses = targets(X, labeller.labels(block))
    return KernelBlock(landmarks(X), subclasses, labeller.folds(block), labeller.weights(block))


def _held_out(fits: list[tuple[Landmarks, NystromFit]], X: Floats, folds: Any) -> Floats:
    return merge_folds([fit.scores(landmarks(X), folds)[1] for landmarks, fit in fits], folds)


def _held_out_block(
    fits: list[tuple[Landmarks, NystromFit]], labeller: Labeller, block: Block
) -> Floats:
    return _held_out(fits, as_numbers(block.X), labeller.folds(block))
