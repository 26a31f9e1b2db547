"""KNDA's route. Its held-out scores come from a refit without each fold."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ksda._utils.arrays import Floats, Indices, row_blocks
from ksda._utils.workers import current_workers, in_parallel, stage
from ksda.auto import policy
from ksda.auto.plan import Job, Settings
from ksda.auto.routes import Route, Scores, Task, WholeRoute
from ksda.auto.samples import Samples
from ksda.core.discriminant import Axes, axis_signs
from ksda.core.distances import TILE
from ksda.core.kernel import rows_a_block
from ksda.core.linear import class_means
from ksda.core.members import Member
from ksda.core.nonparametric import MOST_AXES, KernelNDA, rotation
from ksda.core.projection import Term
from ksda.core.rows import N_FOLDS, merge_folds, sparing_classes
from ksda.core.solvers.ridge import ExactSolver
from ksda.core.subclasses import Ordering, Partition


def nonparametric_routes(job: Job) -> Iterator[Route]:
    settings, n = job.settings, job.n_rows
    wanted = n if settings.solver == "exact" else settings.n_landmarks or policy.LANDMARKS[1]
    for m in job.landmark_counts(min(wanted, n)):
        is_whole = m == n and settings.criterion is not None
        for tuning_rows in [n] if is_whole else job.tuning_sizes(min(m, n // 4)):
            yield NonparametricRoute("exact" if m == n else "nystrom", tuning_rows, m)


@dataclass(frozen=True, eq=False)
class ProjectedScores(Scores):
    """Scores that lie on discriminant axes already."""

    eigenvalues: Floats

    def axes(
        self, merge: Floats, centres: Floats, partition: Partition, settings: Settings
    ) -> tuple[Axes, Floats]:
        ratios = self.eigenvalues / self.eigenvalues.sum()
        return Axes(np.eye(len(ratios)), ratios), centres


@dataclass(frozen=True)
class NonparametricRoute(Route):
    n_landmarks: int

    def bytes(self, job: Job) -> float:
        m, rows = self.n_landmarks, min(max(self._sample_rows, 2 * job.n_classes), job.n_rows)
        n_axes = min(job.settings.n_components or max(MOST_AXES, job.n_classes), m)
        solving = 8 * (8 * m * m + 4 * rows * m + 6 * min(rows * rows, 2 * TILE**2))
        reading = 8 * min(_block_rows(job), job.n_rows) * (job.n_features + 3 * n_axes + TILE)
        per_row = 0 if job.source.is_remote else 8 * job.n_rows * (n_axes + 2)
        samples = 8 * rows * (12 * job.width + 10 * n_axes + 50)
        tuning = job.exact_bytes(self.tuning_rows, self.tuning_rows)
        return samples + tuning + solving + 4 * job.n_threads * reading + per_row

    def read(self, job: Job, random: np.random.Generator) -> Samples:
        if self.n_landmarks == job.n_rows:
            return WholeRoute(self.name, self.tuning_rows, ExactSolver()).read(job, random)
        batches = job.source.batches(_block_rows(job))
        return Samples.draw(job.source, batches, self._sample_rows, self.tuning_rows, random)

    def solve(self, members: list[Member], task: Task) -> list[Scores]:
        (member,), job, samples = members, task.job, task.samples
        rows, settings, is_whole = samples.calibration, job.settings, self.n_landmarks == job.n_rows
        assert settings.n_neighbors is not None
        method = KernelNDA(settings.n_neighbors, settings.n_components, settings.priors)
        landmarks = None if is_whole else samples.candidates.sample(self.n_landmarks, task.random)
        with stage("Solving"):
            term, fitted, values = method.solve(member, rows, landmarks or rows)
        usable, weights = rows.is_outside_floods, rows.folds.weights
        centres = class_means(fitted[usable], rows.labels[usable], weights[usable])
        signs = axis_signs(centres, Ordering.whole_classes(rows.class_sizes).cut(1))
        term, fitted, centres = term.times(np.diag(signs)), fitted * signs, centres * signs

        refits, by_fold = [], member.by_fold
        for fold in current_workers().progress.track(range(N_FOLDS), N_FOLDS, "Holding out"):
            kept = np.flatnonzero(~sparing_classes(rows.fold_numbers == fold, rows.labels))
            train = rows.take(kept)
            refit, own, _ = method.solve(by_fold[fold % len(by_fold)], train, landmarks or train)
            counted = np.flatnonzero(train.is_outside_floods)
            turn = rotation(own[counted], fitted[kept][counted], train.take(counted), centres)
            refits.append(refit.times(turn))
        blocks = row_blocks(len(rows), _block_rows(job))
        by_block = in_parallel(lambda b: _held_out(refits, rows.X[b], rows.fold_numbers[b]), blocks)
        held_out = np.vstack(by_block)

        def embed(matrix: Floats) -> Any:
            if is_whole:
                return held_out[rows.callers_order] @ matrix
            project = partial(_held_out, [refit.times(matrix) for refit in refits])
            return task.held_out_in_batches(project, _block_rows(job), matrix)

        sizes = weights @ rows.class_indicators
        return [ProjectedScores(term, fitted, held_out, centres, sizes, embed, values)]

    @property
    def _sample_rows(self) -> int:
        return min(max(policy.NEIGHBOUR_ROWS, self.n_landmarks), 20 * self.n_landmarks + 1000)


def _block_rows(job: Job) -> int:
    return rows_a_block(job.n_features, job.settings.max_memory, TILE)


def _held_out(refits: list[Term], X: Floats, folds: Indices) -> Floats:
    return merge_folds([refit(X) for refit in refits], folds)
