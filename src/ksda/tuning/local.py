"""Choosing and tuning the local members, on a few small cells.

What suits a sample of the whole is a poor guide: neighbours there lie much further apart.
"""

from dataclasses import replace

import numpy as np

from ksda._utils.arrays import Floats, Indices, indicators
from ksda._utils.workers import Workers
from ksda.data.folds import N_FOLDS
from ksda.data.samples import Samples
from ksda.kernels.functions import Kernel, typical_distance
from ksda.representations.scalings import Represented, Scaling
from ksda.solvers.base import Member
from ksda.solvers.local.cells import cell_points, fit_cell, single_points
from ksda.solvers.local.expansion import in_single
from ksda.solvers.local.trees import Tree
from ksda.tuning import policy
from ksda.tuning.stacking import squared_error, stack


class Pilot:
    """Scores candidates on the same cells, and remembers each one's held-out scores."""

    def __init__(self, samples: Samples, cells: list[Indices], workers: Workers) -> None:
        self._data, self._cells, self._workers = samples.candidates, cells, workers
        data, rows = self._data, np.concatenate(cells)
        self._represented = Represented(data.X[rows])
        self._parts = np.split(np.arange(len(rows)), np.cumsum([len(c) for c in cells])[:-1])
        self._distances: dict[tuple[Scaling, object], list[Floats]] = {}
        self.targets = indicators(data.labels[rows], len(data.class_sizes))
        # Scales that were learned from a row would flatter their member there.
        is_fresh = ~np.isin(data.positions[rows], samples.tuning.positions)
        self.weights = data.holdout.weights[rows] * (is_fresh | ~is_fresh.any())
        self.scores: dict[Member, Floats] = {}

    def start(self, scaling: Scaling, family: str, blind: tuple[Scaling, ...]) -> Member:
        kernel = Kernel(family)
        typical = np.median([typical_distance(d) for d in self._pairwise(scaling, kernel)])
        return Member(
            scaling, kernel.with_sigma(kernel.sigma_at(typical)), policy.LOCAL_ALPHA, blind
        )

    def loss(self, member: Member) -> float:
        if member not in self.scores:
            distances = self._pairwise(member.representation, member.kernel)

            def held_out(cell: int) -> Floats:
                rows, targets = self._cells[cell], self.targets[self._parts[cell]]
                given = targets, self._data.holdout.units[rows], self._data.row_weights[rows]
                fit, closeness = fit_cell(member.kernel, member.alpha, distances[cell], *given)
                return np.where(closeness[:, None] > 0, fit.held_out, self.targets.mean(axis=0))

            try:
                self.scores[member] = np.vstack(self._workers.map(held_out, range(len(distances))))
            except np.linalg.LinAlgError:
                return np.inf
        return squared_error(self.scores[member], self.targets, self.weights)

    def tune(self, member: Member) -> Member:
        """Walk the ridge, then the width along the valley of good settings, then the ridge."""
        for widening, stiffening in policy.LOCAL_STEPS:
            for sign in (1, -1):
                start = member
                for _ in range(policy.WIDTH_STEPS):
                    kernel = member.kernel.with_sigma(member.kernel.sigma * widening**sign)
                    alpha = member.alpha * (stiffening / widening**kernel.power) ** sign
                    moved = replace(
                        member, kernel=kernel, alpha=max(alpha, policy.LEAST_LOCAL_ALPHA)
                    )
                    if not self.loss(moved) < self.loss(member) * (1 - policy.ALPHA_GAIN):
                        break
                    member = moved
                if member is not start:
                    break
        return member

    def _pairwise(self, scaling: Scaling, kernel: Kernel) -> list[Floats]:
        def distances(part: Indices) -> Floats:
            own = cell_points(points, part, np.ones(1, np.float32))
            return kernel.pairwise(own, own)

        if (key := (scaling, kernel.family)) not in self._distances:
            self._represented.features(scaling.source, self._workers.stream)
            points = in_single(self._represented(scaling))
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
    blinds = {member.representation: member.blind for member in candidates}
    scalings = list(blinds)[: policy.LOCAL_SCALINGS[is_quick]]
    pilot = Pilot(samples, _pilot_cells(samples, scalings[0], random, workers), workers)

    def rough(scaling: Scaling) -> str:
        return policy.KERNELS[int(np.count_nonzero(scaling.scale)) <= policy.WIDEST_FOR_LAPLACIAN][
            1
        ]

    def tuned_alike(starts: list[Member]) -> list[Member]:
        """Tune the first, and give the others its ridge and its relative width."""
        tuned = pilot.tune(starts[0])
        width = tuned.kernel.sigma / starts[0].kernel.sigma
        return [tuned] + [
            replace(m, kernel=m.kernel.with_sigma(m.kernel.sigma * width), alpha=tuned.alpha)
            for m in starts[1:]
        ]

    starts = sorted((pilot.start(s, rough(s), blinds[s]) for s in scalings), key=pilot.loss)
    members = sorted(tuned_alike(starts), key=pilot.loss)
    if not is_quick:
        members += tuned_alike([pilot.start(m.representation, "rbf", m.blind) for m in members[:2]])
    scores = {m: pilot.scores[m] for m in members if pilot.loss(m) < np.inf}
    if not scores:
        return []
    is_cheap = len(min(scores, key=pilot.loss).representation.scale) <= policy.WIDEST_FOR_LAPLACIAN
    total = policy.LIMITS.trees if is_cheap and not is_quick else N_FOLDS
    weights = stack(scores, pilot.targets, pilot.weights, total // N_FOLDS)
    kept = [member for member, weight in weights.items() if weight >= policy.LEAST_LOCAL_WEIGHT]
    return [replace(member, n_trees=total // len(kept)) for member in kept]


def _pilot_cells(
    samples: Samples, scaling: Scaling, random: np.random.Generator, workers: Workers
) -> list[Indices]:
    """Cells from all over a tree. The more mixed its classes, the likelier a cell is taken."""
    data, (count, size) = samples.candidates, policy.PILOT_CELLS
    points, n_cells = single_points(scaling, data.X, workers), max(len(data) // size, 1)
    tree = Tree.grow(points, np.ones(1, np.float32), n_cells, int(random.integers(2**31)))
    cells = [tree.rows[tree.span(cell)].astype(np.intp) for cell in range(n_cells)]
    mixing = [1.001 - np.sum((np.bincount(data.labels[c]) / len(c)) ** 2) for c in cells]
    ends = np.cumsum(mixing) / np.sum(mixing)
    return [
        cells[cell] for cell in np.unique(np.searchsorted(ends, (np.arange(count) + 0.5) / count))
    ]
