"""The route for thousands to a million rows in memory: local members, and one global member.

Local members follow fine detail. But a smooth boundary in many dimensions needs more rows than a
cell has, so a global member on landmarks joins them, and is given more landmarks while it gains.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ksda._utils.arrays import Floats, Indices, indicators
from ksda._utils.workers import in_parallel, stage
from ksda.auto import policy
from ksda.auto.nystrom_route import kept_bytes, probe_features, routes_with, wanted_landmarks
from ksda.auto.plan import Job, Plan
from ksda.auto.routes import Route, Scores, Task, WholeRoute
from ksda.auto.samples import Samples
from ksda.auto.search import Scorer, best_ridge, best_width
from ksda.core.distances import typical_distance
from ksda.core.kernel import KERNELS, Kernel
from ksda.core.members import Member, likeliest_mix, squared_error
from ksda.core.representations.scalings import LazyFeatures, Scaling
from ksda.core.rows import N_FOLDS
from ksda.core.solvers.cells import (
    CELL_KERNELS,
    LocalSolver,
    Tree,
    cell_points,
    fit_cell,
    single_points,
)
from ksda.core.solvers.nystrom import typical_pivot
from ksda.core.solvers.ridge import ExactSolver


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
    # A cell would hold only a row or two of each small class.
    has_rows &= not job.has_small_classes or job.n_rows > policy.EXACT_ROWS
    suits = has_rows and values <= policy.LOCAL_VALUES and not stays_sparse
    if (is_open and suits) or settings.solver == "local":
        yield from (LocalRoute("local", rows) for rows in job.tuning_sizes(job.n_rows // 4))


class LocalRoute(Route):
    def bytes(self, job: Job) -> float:
        return _own_bytes(job) + self._leanest(job).bytes(job)

    def card_bytes(self, job: Job) -> float:
        return self._leanest(job).card_bytes(job)

    def _leanest(self, job: Job) -> Route:
        """The route for the global member that needs the least memory."""
        routes = routes_with(min(policy.FIRST_LANDMARKS, job.n_rows - 1), job, self.tuning_rows)
        return min(routes, key=lambda route: route.bytes(job))

    def read(self, job: Job, random: np.random.Generator) -> Samples:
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
        samples, leader = task.samples, plan.best_for_its_cost
        is_quick, widest = task.job.settings.is_quick, policy.LOCAL_VALUES // task.job.n_rows
        usable = (member for member in plan.candidates if member.kernel.name in CELL_KERNELS)
        candidates = [member for member in usable if len(member.scaling.scale) <= widest]
        with stage("Tuning in cells"):
            members = local_members(candidates, samples, is_quick, task.random)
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
        n, taken, device = job.n_rows, _own_bytes(job), job.settings.device
        # A card gives half of its room for float32 values, as the step before still holds its own.
        values = kept_bytes(job) / 8 if device.is_card else policy.GROWN_VALUES
        most = min(wanted_landmarks(job), max(values / n, policy.LANDMARKS[1]))
        most = int(most * (policy.CROSS_FITTED_SHARE if leader.sees_labels else 1))
        counts = [min(policy.FIRST_LANDMARKS, n - 1)]
        while counts[-1] < min(most, n - 1):
            count = counts[-1] * policy.LANDMARK_GROWTH
            counts.append(count if count < most / 1.5 else most)

        exact = WholeRoute("exact", self.tuning_rows, ExactSolver(may_round=True, device=device))
        may_be_exact = (n <= policy.EXACT_ROWS or device.is_card) and exact.has_room(job, taken)
        if may_be_exact and device.is_card:
            counts[1:] = [*counts[1:-1], n]  # in place of the most landmarks
        found: dict[int, Route] = {}
        for count in counts:
            # Landmarks solve each fold too, so this many cost as much as the exact solver.
            if found and count > n / 1.8 and may_be_exact:
                found[n] = exact
            elif count < n:
                routes = routes_with(count, job, self.tuning_rows)
                if roomy := next((route for route in routes if route.has_room(job, taken)), None):
                    found[count] = roomy
        least = policy.LANDMARKS_A_FEATURE * leader.scaling.n_used
        return [each for each in found.items() if each[0] >= least] or list(found.items())[-1:]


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
    solving = job.n_threads * cell_rows * (20 * cell_rows + 8 * job.width)
    return max(8 * n * job.n_features, points + scores + solving) + 8 * n * (job.n_features + 30)


# --- Weighing local and global members by log loss ---
#
# Squared error would favour the local ones even where they misclassify more rows, because they
# match the easy rows' targets so closely.


def mixed(solved: dict[Member, Scores], task: Task) -> tuple[dict[Member, float], float]:
    """The members' weights, the heaviest first, and the held-out log loss of their sum."""
    samples, members = task.samples, list(solved)
    scores = np.array(list(map(task.class_scores, solved.values())))
    slopes, loss = likeliest_mix(scores, samples.calibration.labels, samples.votes)
    shares = (slopes / slopes.sum()).round(2)  # so that rounding error does not reach the model
    order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    return {members[i]: float(shares[i] / shares.sum()) for i in order}, loss


def without_negligible(solved: dict[Member, Scores], task: Task) -> dict[Member, float]:
    """Drop members for as long as that costs next to nothing.

    The global member, which comes last in `solved`, is tried alone first: it is the smallest, and
    its predictions have no jumps.
    """
    both = solved, dict([*solved.items()][-1:])
    (weights, least), (alone, loss) = in_parallel(partial(mixed, task=task), both)
    if loss <= (1 + policy.NEGLIGIBLE_GAIN) * least:
        return alone
    while len(weights) > 1:
        fewer, loss = mixed({member: solved[member] for member in list(weights)[:-1]}, task)
        if loss > (1 + policy.NEGLIGIBLE_GAIN) * least:
            break
        weights = fewer
    return weights


# --- Choosing and tuning the local members, on a few small cells ---
#
# What suits a sample of the whole is a poor guide, since neighbours there lie much further apart.


class CellScorer(Scorer):
    """Scores every candidate on the same cells."""

    def __init__(self, samples: Samples, trials: list[Indices]) -> None:
        rows, taken = samples.candidates, np.concatenate(trials)
        # Scales that were learned from a row would flatter their member there.
        is_fresh = ~np.isin(rows.positions[taken], samples.tuning.positions)
        votes = rows.votes[taken] * (is_fresh | ~is_fresh.any())
        super().__init__(indicators(rows.labels[taken], len(rows.class_sizes)), votes)
        self._folds = [rows.folds.take(cell) for cell in trials]
        self._X = rows.X[taken]
        self._parts = np.split(np.arange(len(taken)), np.cumsum([len(c) for c in trials])[:-1])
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
                yield np.vstack(in_parallel(solve, range(len(self._parts))))
            except np.linalg.LinAlgError:
                yield None

    def _solve_cell(self, member: Member, pairwise: list[Floats], cell: int) -> Floats:
        targets, folds = self.targets[self._parts[cell]], self._folds[cell]
        fit, closeness = fit_cell(member.kernel, pairwise[cell], targets, member.alpha, folds)
        return np.where(closeness[:, None] > 0, fit.held_out, self.targets.mean(axis=0))

    def _pairwise(self, scaling: Scaling, kernel: Kernel) -> list[Floats]:
        def distances(part: Indices) -> Floats:
            own = cell_points(self._points[scaling], part, np.ones(1, np.float32))
            return kernel.pairwise(own, own)

        if scaling not in self._points:
            self._points[scaling] = single_points(LazyFeatures(scaling, self._X))
        if (key := (scaling, kernel.name)) not in self._distances:
            self._distances[key] = in_parallel(distances, self._parts)
        return self._distances[key]


def local_members(
    candidates: list[Member], samples: Samples, is_quick: bool, random: np.random.Generator
) -> list[Member]:
    """Up to two members, on the representations of `candidates`, which come best first."""
    if not candidates:
        return []
    distinct = list({m.scaling: m for m in candidates}.values())[: policy.LOCAL_SCALINGS[is_quick]]
    scorer = CellScorer(samples, _trial_cells(samples, distinct[0].scaling, random))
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
    kept = [
        member for member, weight in weights.items() if weight >= policy.LEAST_COSTLY_WEIGHTS[0]
    ]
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


def _trial_cells(samples: Samples, scaling: Scaling, random: np.random.Generator) -> list[Indices]:
    """Cells from all over a tree. The more mixed its classes, the likelier a cell is taken."""
    rows, (count, size) = samples.candidates, policy.TRIAL_CELLS
    points = single_points(LazyFeatures(scaling, rows.X))
    n_cells = max(len(rows) // size, 1)
    tree = Tree.grow(points, np.ones(1, np.float32), n_cells, int(random.integers(2**31)))
    every = [tree.rows[tree.span(cell)].astype(np.intp) for cell in range(n_cells)]
    mixing = [1.001 - np.sum((np.bincount(rows.labels[c]) / len(c)) ** 2) for c in every]
    ends, marks = np.cumsum(mixing) / np.sum(mixing), (np.arange(count) + 0.5) / count
    return [every[cell] for cell in np.unique(np.searchsorted(ends, marks))]
