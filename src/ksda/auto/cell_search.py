"""Choosing and tuning the local members, on a few small cells.

What suits a sample of the whole is a poor guide, since neighbours there lie much further apart.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ksda._utils.arrays import Floats, Indices, indicators
from ksda._utils.workers import Workers
from ksda.auto import policy
from ksda.auto.samples import Samples
from ksda.auto.scoring import Scorer
from ksda.auto.search import best_ridge, best_width
from ksda.core.folds import N_FOLDS
from ksda.core.kernels.base import Kernel
from ksda.core.kernels.distances import typical_distance
from ksda.core.kernels.named import KERNELS
from ksda.core.members import Member
from ksda.core.representations.scalings import LazyFeatures, Scaling
from ksda.core.solvers.local.solver import LocalSolver, cell_points, fit_cell, single_points
from ksda.core.solvers.local.trees import Tree


class CellScorer(Scorer):
    """Scores every candidate on the same cells."""

    def __init__(self, samples: Samples, cells: list[Indices], workers: Workers) -> None:
        rows, taken = samples.candidates, np.concatenate(cells)
        # Scales that were learned from a row would flatter their member there.
        is_fresh = ~np.isin(rows.positions[taken], samples.tuning.positions)
        votes = rows.votes[taken] * (is_fresh | ~is_fresh.any())
        super().__init__(indicators(rows.labels[taken], len(rows.class_sizes)), votes)
        self._folds, self._workers = [rows.folds.take(cell) for cell in cells], workers
        self._X = rows.X[taken]
        self._parts = np.split(np.arange(len(taken)), np.cumsum([len(c) for c in cells])[:-1])
        self._points: dict[Scaling, Floats] = {}
        self._distances: dict[tuple[Scaling, str], list[Floats]] = {}

    def start(self, candidate: Member, kernel: Kernel) -> Member:
        distances = self._pairwise(candidate.scaling, kernel)
        sigma = kernel.sigma_at(float(np.median(list(map(typical_distance, distances)))))
        return replace(candidate, kernel=kernel.with_sigma(sigma), alpha=policy.LOCAL_ALPHA)

    def held_out(self, members: list[Member]) -> Iterator[Floats | None]:
        for member in members:
            solve = partial(self._solve_cell, member, self._pairwise(member.scaling, member.kernel))
            try:
                yield np.vstack(self._workers.map(solve, range(len(self._parts))))
            except np.linalg.LinAlgError:
                yield None

    def _solve_cell(self, member: Member, distances: list[Floats], cell: int) -> Floats:
        targets, folds = self.targets[self._parts[cell]], self._folds[cell]
        fit, closeness = fit_cell(member.kernel, distances[cell], targets, member.alpha, folds)
        return np.where(closeness[:, None] > 0, fit.held_out, self.targets.mean(axis=0))

    def _pairwise(self, scaling: Scaling, kernel: Kernel) -> list[Floats]:
        def distances(part: Indices) -> Floats:
            own = cell_points(self._points[scaling], part, np.ones(1, np.float32))
            return kernel.pairwise(own, own)

        if scaling not in self._points:
            self._points[scaling] = single_points(LazyFeatures(scaling, self._X), self._workers)
        if (key := (scaling, kernel.name)) not in self._distances:
            self._distances[key] = self._workers.map(distances, self._parts)
        return self._distances[key]


def local_members(
    candidates: list[Member],
    samples: Samples,
    is_quick: bool,
    random: np.random.Generator,
    workers: Workers,
) -> list[Member]:
    """Up to two members, on the representations of `candidates`, which come best first."""
    if not candidates:
        return []
    distinct = list({m.scaling: m for m in candidates}.values())[: policy.LOCAL_SCALINGS[is_quick]]
    scorer = CellScorer(
        samples, _trial_cells(samples, distinct[0].scaling, random, workers), workers
    )
    starts = [scorer.start(m, policy.rough_kernel(m.scaling.n_used)) for m in distinct]
    members = sorted(_tuned_alike(scorer, sorted(starts, key=scorer.loss)), key=scorer.loss)
    if not is_quick:
        members += _tuned_alike(scorer, [scorer.start(m, KERNELS["rbf"]) for m in members[:2]])
    if min(scorer(members)) == np.inf:
        return []

    # Each member needs a tree for every fold, so there are trees for two only if they are cheap.
    is_cheap = len(scorer.best(members).scaling.scale) <= policy.NARROW and not is_quick
    n_trees = policy.TREES if is_cheap else N_FOLDS
    weights = scorer.stack(members, n_trees // N_FOLDS)
    kept = [member for member, weight in weights.items() if weight >= policy.LEAST_COSTLY_WEIGHT]
    return [_in_cells(member, n_trees // len(kept), samples, random) for member in kept]


def _tuned_alike(scorer: Scorer, starts: list[Member]) -> list[Member]:
    """Tune the first, and give the others its ridge and its relative width."""
    least, most, step = policy.LEAST_LOCAL_ALPHA, policy.ALPHA_RANGE[1], policy.ALPHA_STEPS[1]
    first = best_ridge(scorer, starts[0], step, least, most)
    tuned = best_width(scorer, first, first.kernel.power, least)
    tuned = best_ridge(scorer, tuned, step, least, most)
    factor = (tuned.kernel.width or 1.0) / (first.kernel.width or 1.0)
    return [replace(m, kernel=m.kernel.widened(factor), alpha=tuned.alpha) for m in starts]


def _in_cells(
    member: Member, n_trees: int, samples: Samples, random: np.random.Generator
) -> Member:
    """The solver takes over any cross-fitting, which it can do within one solve."""
    solver = LocalSolver(n_trees, policy.CELL_ROWS, int(random.integers(2**31)))
    if member.sees_labels:
        whole, scales = member.scaling.scale, np.array([m.scaling.scale for m in member.by_fold])
        ratios = np.divide(scales, whole, 0 * scales, where=whole != 0)
        taught = np.isin(samples.candidates.units, samples.tuning.units)
        solver = replace(solver, fold_scales=ratios, taught_scales=taught)
    return replace(member, representation=member.scaling, solver=solver)


def _trial_cells(
    samples: Samples, scaling: Scaling, random: np.random.Generator, workers: Workers
) -> list[Indices]:
    """Cells from all over a tree. The more mixed its classes, the likelier a cell is taken."""
    rows, (count, size) = samples.candidates, policy.TRIAL_CELLS
    points = single_points(LazyFeatures(scaling, rows.X), workers)
    n_cells = max(len(rows) // size, 1)
    tree = Tree.grow(points, np.ones(1, np.float32), n_cells, int(random.integers(2**31)))
    cells = [tree.rows[tree.span(cell)].astype(np.intp) for cell in range(n_cells)]
    mixing = [1.001 - np.sum((np.bincount(rows.labels[c]) / len(c)) ** 2) for c in cells]
    ends, marks = np.cumsum(mixing) / np.sum(mixing), (np.arange(count) + 0.5) / count
    return [cells[cell] for cell in np.unique(np.searchsorted(ends, marks))]
