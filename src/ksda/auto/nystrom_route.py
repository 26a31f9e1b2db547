"""The route for many rows: it holds a sample, and reads the rest in blocks, wherever they are."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from ksda._utils.arrays import Floats, Indices, Mask, Precision, row_blocks
from ksda._utils.workers import filled_in_blocks, in_parallel
from ksda.auto import policy
from ksda.auto.plan import Job
from ksda.auto.routes import Route, Scores, Task, exact_routes, first_that_fits
from ksda.auto.samples import Samples
from ksda.core.devices import PANEL
from ksda.core.distances import TILE
from ksda.core.kernel import rows_a_block
from ksda.core.members import Member, solve_members
from ksda.core.projection import Term
from ksda.core.representations.scalings import LazyFeatures, Scaling
from ksda.core.rows import N_FOLDS, Rows, merge_folds
from ksda.core.solvers import nystrom
from ksda.core.solvers.landmarks import N_MODELS, Landmarks, NystromFit
from ksda.core.streams import Batch
from ksda.core.subclasses import Targets


def nystrom_routes(job: Job) -> Iterator[Route]:
    n, asked = job.n_rows, job.settings.n_landmarks
    landmarks = asked or wanted_landmarks(job)
    if landmarks >= n:  # the two solvers then give one answer, and the exact one is cheaper
        yield from exact_routes(job, always=True)
    if (asked or 0) < n:
        yield from routes_on_landmarks(job, min(landmarks, n - 1))


def wanted_landmarks(job: Job) -> int:
    n, (_, usual, most) = job.n_rows, policy.LANDMARKS
    most = policy.CARD_LANDMARKS if job.settings.device.is_card else most
    wanted = min(policy.LANDMARKS_A_ROOT_ROW * math.sqrt(n), kept_bytes(job) / (4 * n), most)
    return max(int(round(wanted, -2)), usual)


def kept_bytes(job: Job) -> float:
    device = job.settings.device
    return policy.CARD_KEPT_SHARE * device.memory if device.is_card else policy.KEPT_BYTES


def routes_on_landmarks(
    job: Job, landmarks: int, dtype: Precision = np.float32
) -> Iterator["NystromRoute"]:
    """From so many landmarks down. `dtype` is for conjugate gradients: a direct pass is float64."""
    is_asked, most_direct = job.settings.n_landmarks is not None, policy.LANDMARKS[1]
    for m in job.landmark_counts(landmarks):
        for tuning_rows in job.tuning_sizes(min(m, job.n_rows // 4)):
            if m <= most_direct or job.n_rows * m * m <= policy.CHEAP_DIRECT_PASS:
                # A block must be long enough to be worth adding its m × m sums to the others'.
                for rows in (min(max(4 * m, 2048), 8192), 2048, 256):
                    yield NystromRoute("nystrom", tuning_rows, m, _block_rows(job, rows))
            if m > most_direct or is_asked:
                yield (kept := replace(iterative_route(job, tuning_rows, m), dtype=dtype))
                if is_asked:  # recomputing the kernel at every step is many times slower
                    yield replace(kept, keeps_blocks=False)


def routes_with(count: int, job: Job, tuning_rows: int) -> Iterator[Route]:
    """The routes with just so many landmarks, the fastest first."""
    if count > policy.FIRST_LANDMARKS and 4 * count * job.n_rows <= kept_bytes(job):
        yield iterative_route(job, tuning_rows, count)  # float32 is twice as fast
    for route in takewhile(lambda r: r.n_landmarks == count, routes_on_landmarks(job, count)):
        yield replace(route, tuning_rows=tuning_rows)


def iterative_route(job: Job, tuning_rows: int, landmarks: int) -> "NystromRoute":
    """By conjugate gradients, on kept blocks in float32."""
    rows = _block_rows(job, PANEL if job.settings.device.is_card else TILE)
    return NystromRoute("nystrom", tuning_rows, landmarks, rows, True, np.float32, True)


def _block_rows(job: Job, most: int) -> int:
    return min(most, max(2**22 // job.n_features, 16))


def _blocks_in_flight(job: Job) -> int:
    return 3 if job.n_threads == 1 else 2 * job.n_threads + 3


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
        m, threads = self.n_landmarks, job.n_threads
        rows = min(self.block_rows, job.n_rows)
        sample = min(max(sum(self._sample_rows), 2 * job.n_classes), job.n_rows)
        in_flight = _blocks_in_flight(job)
        samples = 8 * sample * (4 * job.n_features + 10 * job.n_outputs + 50)
        samples += 0 if job.is_table else 8 * (4 * m + sample) * job.width
        reading = 8 * rows * (job.width + job.n_outputs + 8) * (4 * threads + in_flight)
        tiles = 8 * threads * 3 * min(rows, TILE) * min(max(m, self.tuning_rows), TILE)
        vectors = 8 * m * N_MODELS * job.n_outputs * (10 + in_flight)
        solving = 0 if job.settings.device.is_card else self._matrix_bytes(job)
        per_row = 0 if job.source.is_remote else 8 * job.n_rows * (job.n_outputs + 2)
        tuning = job.exact_bytes(self.tuning_rows, self.tuning_rows)
        return samples + max(tuning, reading + tiles + vectors + solving + per_row)

    def card_bytes(self, job: Job) -> float:
        m, rows = self.n_landmarks, min(self.block_rows, job.n_rows)
        blocks = job.n_threads * rows * (2 * m + job.card_width)
        vectors = m * N_MODELS * job.n_outputs * _blocks_in_flight(job)
        landmarks = m * (job.card_width + 4 * min(m, PANEL))
        return self._matrix_bytes(job) + 8 * (blocks + vectors + landmarks)

    def _matrix_bytes(self, job: Job) -> float:
        m, rows = self.n_landmarks, job.n_threads * min(self.block_rows, job.n_rows)
        if not self.is_iterative:
            return 8 * (N_FOLDS * m * m * _blocks_in_flight(job) + 2 * rows * m)
        width = np.dtype(self.dtype).itemsize
        return width * m * (2 * m + (job.n_rows if self.keeps_blocks else rows))

    def read(self, job: Job, random: np.random.Generator) -> Samples:
        return Samples.draw(
            job.source,
            job.source.batches(self.block_rows),
            sum(self._sample_rows),
            self.tuning_rows,
            random,
            least_candidates=max(self.n_landmarks, self.tuning_rows),
            calibration_rows=self._sample_rows[1],
        )

    def solve(self, members: list[Member], task: Task) -> list[Scores]:
        job, count, rows = task.job, self.n_landmarks, task.samples.candidates
        if self.dtype is np.float64 or all(
            nystrom.float32_is_safe(m.kernel, probe_features(m, rows), m.alpha, count, job.n_rows)
            for m in members
        ):
            # This block is left before the second try, so that its kernel values are freed.
            with suppress(nystrom.TooCoarse):
                return self._solve_all(members, task)
        # A kernel too smooth for float32 has few directions, and so needs few landmarks.
        if not job.settings.device.is_card:  # which can afford them all the same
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
        samples = task.samples
        chosen = choose_landmarks(samples, members[0], self.n_landmarks, task.random)
        if samples.tuning_is_negligible:
            members = [replace(member, representation=member.scaling) for member in members]
        return [self._solve(m, *chosen, task, is_last=m is members[-1]) for m in members]

    def _solve(
        self, member: Member, X: Floats, shares: Floats | None, task: Task, *, is_last: bool
    ) -> Scores:
        source, rows = task.job.source, task.samples.calibration
        batches, folds_of = source.batches(self.block_rows), task.samples.folds_of
        method = self.is_iterative, self.dtype, self.keeps_blocks, task.job.settings.device

        def solve(scaling: Scaling) -> tuple[_Function, nystrom.StreamedSolution]:
            solver = nystrom.NystromSolver(scaling.in_blocks(X), shares, *method)
            blocks = batches.map(partial(_feature_block, scaling, task.targets, folds_of))
            with member.explaining_failure():
                found = solver.solve_blocks(member.kernel, blocks, task.targets.count, member.alpha)
            return _Function(scaling, found.landmarks, found.fit), found

        # Of each fold's solution only its function is kept, and not its blocks of kernel values.
        folded = member.representation.by_fold if member.sees_labels else ()
        by_fold = [solve(scaling)[0] for scaling in folded]
        whole, solution = solve(member.scaling)
        # A lazy result that pointed at kept blocks would hold a cluster's memory for good.
        kept = solution.blocks if is_last and not by_fold and not source.is_remote else None

        def scores(block: slice) -> tuple[Floats, Floats]:
            some, folds = rows.X[block], rows.fold_numbers[block]
            fitted, held_out = whole.scores(some, folds)
            return fitted, _held_out(by_fold, some, folds) if by_fold else held_out

        def embed(matrix: Floats) -> Any:
            functions = [each._replace(fit=each.fit.times(matrix)) for each in by_fold or [whole]]
            if kept is None:
                project = partial(_held_out, functions)
                return task.held_out_in_batches(project, self.block_rows, matrix)
            projected = kept.map(lambda b: functions[0].fit.scores(b.values, b.folds)[1])
            return projected.stack(matrix, "Held-out projections")

        if self.keeps_blocks and task.samples.holds_all_rows and not by_fold:
            # The calibration rows' kernel values are among the kept ones.
            fitted, held_out = (each[rows.positions] for each in solution.scores())
        else:
            step = rows_a_block(rows.X.shape[1], task.job.settings.max_memory, 256)
            by_block = zip(*in_parallel(scores, row_blocks(len(rows), step)), strict=True)
            fitted, held_out = map(np.vstack, by_block)
        term, sizes = Term(member.scaling, solution.expansion), solution.sums.counts.sum(axis=0)
        return Scores(term, fitted, held_out, whole.fit.subclass_means(solution.sums), sizes, embed)


class _Function(NamedTuple):
    scaling: Scaling
    landmarks: Landmarks
    fit: NystromFit

    def scores(self, X: Floats, folds: Indices) -> tuple[Floats, Floats]:
        return self.fit.scores(self.landmarks(self.scaling(X)), folds)


def _feature_block(
    scaling: Scaling, targets: Targets, folds_of: Callable[[Batch], Indices], batch: Batch
) -> nystrom.FeatureBlock:
    return scaling(batch.X), targets(batch.X, batch.labels), folds_of(batch), batch.weights


def _held_out(functions: list[_Function], X: Floats, folds: Indices) -> Floats:
    return merge_folds([function.scores(X, folds)[1] for function in functions], folds)


# --- Choosing landmarks: half to cover every class, and half where the classes meet ---


def choose_landmarks(
    samples: Samples, leader: Member, count: int, random: np.random.Generator
) -> tuple[Floats, Floats | None]:
    """Their rows, and how many rows each stands for, if they do not all stand for as many."""
    candidates, tuning = samples.candidates, samples.tuning
    # Choosing by the labels would flatter the calibration, if its own rows could be chosen.
    if not samples.are_apart or count >= len(candidates):
        return candidates.X[_covering(candidates, count, random)], None
    pilot = replace(leader, representation=leader.scaling)
    features_under = partial(LazyFeatures, X=tuning.X)
    (solution,) = solve_members([pilot], features_under, tuning.class_indicators, tuning.folds)

    def errors(rows: slice) -> Floats:
        scores = solution.expansion(pilot.scaling(candidates.X[rows]))
        scores[np.arange(len(scores)), candidates.labels[rows]] -= 1
        return np.asarray((scores**2).sum(axis=1))

    chosen = _covering(candidates, count // 2, random)
    difficulty = filled_in_blocks(np.empty(len(candidates)), errors, 256)
    ranked = np.argsort(np.where(chosen, np.inf, -difficulty), kind="stable")
    hardest = ranked[: count - chosen.sum()]
    chosen[hardest] = True
    # Every hard row is a landmark, and stands for itself. An easy one stands for many.
    is_easy = difficulty < difficulty[hardest].min()
    shares = np.where(is_easy[chosen], is_easy.sum() / max(is_easy[chosen].sum(), 1), 1.0)
    return candidates.X[chosen], shares


def probe_features(member: Member, rows: Rows) -> Floats:
    """Of a few random rows, which show how landmarks like them would behave."""
    return member.scaling(
        rows.X[np.random.default_rng(0).permutation(len(rows))[: policy.PROBE_ROWS]]
    )


def _covering(candidates: Rows, count: int, random: np.random.Generator) -> Mask:
    # A sample keeps two rows of every class, which can be more than were asked for.
    positions = random.permutation(candidates.sample(count, random).positions)[:count]
    return np.isin(candidates.positions, positions)
