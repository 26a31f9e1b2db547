"""KNDA's solver: nonparametric discriminant analysis in a kernel's feature space.

Its scores are discriminant axes already. Held-out ones come from a refit without each fold.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import svd

from ksda._utils.arrays import Floats, Indices, row_blocks
from ksda._utils.settings import Settings
from ksda._utils.validation import as_numbers
from ksda._utils.workers import Workers
from ksda.data.blocks import Block
from ksda.data.first_pass import Labeller
from ksda.data.folds import N_FOLDS, merge_folds, sparing_classes, without_floods
from ksda.data.samples import Samples
from ksda.data.training_set import TrainingSet
from ksda.kernels.coordinates import Coordinates
from ksda.kernels.operations import TILE, KernelCache, gram, rows_a_block
from ksda.linear.eigenproblem import class_means
from ksda.linear.nonparametric import MOST_AXES, nonparametric_axes
from ksda.solvers.base import Expansion, Job, Member, Problem, Solution, Solvers
from ksda.solvers.exact import ExactSolver, exact_bytes
from ksda.solvers.nystrom.solver import landmark_counts
from ksda.subclasses.axes import axis_signs
from ksda.subclasses.ordering import Ordering

# Finding neighbours is quadratic in the rows, so beyond this the axes come from a sample.
_MOST_ROWS = 10_000
_STRIP_ROWS = 256
_ROWS_WORTH_THREADS = 600


def _ways(job: Job) -> Iterator["NonparametricSolver"]:
    settings, n = job.settings, job.n_rows
    wanted = n if settings.solver == "exact" else settings.n_landmarks or job.limits.landmarks[1]
    for m in landmark_counts(job, min(wanted, n)):
        is_whole = m == n and settings.criterion is not None
        for tuning_rows in [n] if is_whole else job.tuning_sizes(min(m, n // 4)):
            yield NonparametricSolver("exact" if m == n else "nystrom", tuning_rows, m)


SOLVERS: Solvers = {"exact": _ways, "nystrom": _ways}


@dataclass(frozen=True)
class NonparametricSolver:
    name: str
    tuning_rows: int
    n_landmarks: int

    def growth(self, job: Job, leader: Member) -> None:
        return None

    def most_members(self, job: Job) -> int:
        return 1

    def bytes(self, job: Job) -> float:
        m, rows = self.n_landmarks, min(max(self._sample_rows, 2 * job.n_classes), job.n_rows)
        n_axes = min(job.settings.n_components or max(MOST_AXES, job.n_classes), m)
        solving = 8 * (8 * m * m + 4 * rows * m + 6 * min(rows * rows, 2 * TILE**2))
        reading = 8 * min(_block_rows(job), job.n_rows) * (job.n_features + 3 * n_axes + TILE)
        per_row = 0 if job.rows.source.is_remote else 8 * job.n_rows * (n_axes + 1)
        samples = 8 * rows * (12 * job.width + 10 * n_axes + 50)
        tuning = exact_bytes(job, self.tuning_rows, self.tuning_rows)
        return samples + tuning + solving + 4 * job.n_threads * reading + per_row

    def read(self, job: Job, random: np.random.Generator, workers: Workers) -> Samples:
        if self.name == "exact":
            return ExactSolver(self.tuning_rows).read(job, random, workers)
        blocks = job.rows.source.blocks(_block_rows(job), workers)
        return Samples.draw(job.rows, blocks, self.tuning_rows, 0, 0, self._sample_rows, random)

    def solve(self, members: list[Member], problem: Problem) -> list[Solution]:
        (member,), job, samples = members, problem.job, problem.samples
        data, workers, labeller = samples.calibration, problem.cache.workers, samples.labeller
        landmarks = labeller and samples.candidates.sample(self.n_landmarks, problem.random)
        solve = partial(solve_nonparametric, settings=job.settings, workers=workers)
        with workers.progress.stage("Solving"):
            expansion, fitted, values = solve(data, landmarks or data, member)
        usable = without_floods(data.X, data.labels)
        centres = class_means(fitted[usable], data.labels[usable], data.row_weights[usable])
        signs = axis_signs(centres, Ordering.whole_classes(data.class_sizes).cut(1))
        expansion, fitted = expansion.times(np.diag(signs)), fitted * signs
        centres *= signs

        refits, blind = [], member.held_out_members
        for fold in workers.progress.track(range(N_FOLDS), N_FOLDS, "Holding out"):
            kept = np.flatnonzero(~sparing_classes(data.folds == fold, data.labels))
            train = data.take(kept)
            refit, own, _ = solve(train, landmarks or train, blind[fold % len(blind)])
            counted = without_floods(train.X, train.labels)
            turn = _turn(
                own[counted], fitted[kept][counted], train.take(np.flatnonzero(counted)), centres
            )
            refits.append(refit.times(turn))
        blocks = row_blocks(len(data), _block_rows(job))
        held_out = np.vstack([_held_out(refits, data.X[b], data.folds[b]) for b in blocks])

        def embed(matrix: Floats) -> Any:
            project = partial(_held_out_block, [refit.times(matrix) for refit in refits], labeller)
            blocks = job.rows.source.blocks(_block_rows(job), workers)
            return blocks.map(project).stack(matrix, "Held-out projections")

        sizes = data.row_weights @ data.class_indicators
        return [Solution(expansion, fitted, held_out, centres, sizes, embed, values)]

    @property
    def _sample_rows(self) -> int:
        return min(max(_MOST_ROWS, self.n_landmarks), 20 * self.n_landmarks + 1000)


def _block_rows(job: Job) -> int:
    return rows_a_block(job.n_features, job.settings.max_memory, TILE)


def solve_nonparametric(
    data: TrainingSet, landmarks: TrainingSet, member: Member, settings: Settings, workers: Workers
) -> tuple[Expansion, Floats, Floats]:
    """The projection, the training rows under it, and the axes' eigenvalues."""
    assert settings.n_neighbors is not None
    scaling, kernel = member.representation, member.kernel
    centres, rows = KernelCache(landmarks, workers).centres(scaling, kernel), scaling(data.X)
    try:
        coordinates = Coordinates.of(gram(kernel, scaling(landmarks.X), centres))
    except np.linalg.LinAlgError:
        raise member.not_positive_definite() from None
    strips = row_blocks(len(rows), _STRIP_ROWS)
    points = np.vstack(workers.map(lambda s: coordinates(gram(kernel, rows[s], centres)), strips))
    usable = without_floods(data.X, data.labels)
    labels, mean = data.labels[usable], points.mean(axis=0, where=usable[:, None])
    points -= mean
    with workers.lend_to_blas(len(points) >= _ROWS_WORTH_THREADS):
        axes, values = nonparametric_axes(
            points if usable.all() else points[usable],
            labels,
            settings.n_neighbors,
            member.alpha / len(labels),
            settings.n_components,
            weights=data.row_weights[usable],
            priors=settings.priors,
        )
    expansion = Expansion(scaling, kernel, centres, coordinates.coefficients(axes), -mean @ axes)
    return expansion, points @ axes, values


def _held_out(refits: list[Expansion], X: Floats, folds: Indices) -> Floats:
    return merge_folds([refit(refit.representation(X)) for refit in refits], folds)


def _held_out_block(refits: list[Expansion], labeller: Labeller | None, block: Block) -> Floats:
    assert labeller is not None
    return _held_out(refits, as_numbers(block.X), labeller.folds(block))


def _turn(own: Floats, fitted: Floats, data: TrainingSet, centres: Floats) -> Floats:
    """Rotate a fold's axes onto the full fit's, by the rows that both saw.

    The full fit's centres lean towards each held-out row. So the span of the fold's own centres is
    laid on theirs, and nothing else may reach it.
    """
    roots = np.sqrt(np.bincount(data.labels, data.row_weights))[:, None]
    means = class_means(own, data.labels, data.weights)
    left, strengths, right = svd((roots * means).T @ (roots * centres))
    rank = min(int(np.sum(strengths > 1e-10 * strengths[0])), len(centres) - 1)
    turn = left[:, :rank] @ right[:rank]
    if rank < len(strengths):
        inner, _, outer = svd(
            (own @ left[:, rank:]).T @ fitted @ right[rank:].T, full_matrices=False
        )
        turn += left[:, rank:] @ inner @ outer @ right[rank:]
    turned = own @ turn
    return np.asarray(turn * np.vdot(turned, fitted) / max(np.vdot(turned, turned), 1e-300))
