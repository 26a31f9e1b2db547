"""Fitting a local member: an exact kernel ridge in every cell of a few random trees.

No cell's fit depends on another's, and the trees never see the labels. So a row's held-out score
within its cell is its held-out score under the tree, and the cost is linear in the rows.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices, Mask, Precision, indicators, row_blocks
from ksda._utils.workers import Workers
from ksda.data.folds import Holdout
from ksda.data.training_set import TrainingSet
from ksda.kernels.functions import Kernel
from ksda.kernels.operations import held_out_closeness
from ksda.representations.scalings import Scaling
from ksda.solvers.base import Member
from ksda.solvers.local.expansion import LocalExpansion, Ridges, Votes, in_single
from ksda.solvers.local.trees import Tree
from ksda.solvers.ridge import RidgeFit, fit_ridge, least_precision

_BLOCK_VALUES = 2**18


def single_points(scaling: Scaling, X: Floats, workers: Workers) -> Floats:
    """The represented rows in float32, without a copy in float64."""
    points = np.empty((len(X), len(scaling.scale)), np.float32)

    def fill(rows: slice) -> None:
        points[rows] = in_single(scaling(X[rows]))

    workers.map(fill, row_blocks(len(X), _BLOCK_VALUES // max(points.shape[1], X.shape[1])))
    return points


def cell_points(points: Floats, rows: NDArray[np.integer], factors: Floats) -> Floats:
    """Offsets from one of the cell's rows, since a distant origin would cost float32 its digits.

    Features that are constant in the cell are left out.
    """
    own = points.take(rows, axis=0)
    own -= own[len(own) // 2].copy()
    own *= factors
    varying = np.flatnonzero(own.any(axis=0))
    return own if len(varying) == own.shape[1] else own.take(varying, axis=1)


def fit_cell(
    kernel: Kernel, alpha: float, pairwise: Floats, targets: Floats, units: Indices, weights: Floats
) -> tuple[RidgeFit, Floats]:
    """The fit, and each row's closeness to the other units. Reads `pairwise`'s lower triangle.

    In a cell of one unit nothing can be held out: the closeness is 0, and the scores mean nothing.
    """
    batches = [] if (units == units[0]).all() else Holdout(units, weights).batches

    def fit(dtype: Precision) -> tuple[RidgeFit, Floats]:
        gram = np.empty(pairwise.shape, dtype)
        kernel.lower_values(pairwise, gram)
        closeness = held_out_closeness(gram, units)
        if (targets == targets[0]).all():
            return RidgeFit(np.zeros_like(targets), targets[0], targets, targets), closeness
        return fit_ridge(gram, alpha / weights, targets, batches), closeness

    try:
        return fit(least_precision(kernel, alpha, weights))
    except np.linalg.LinAlgError:
        return fit(np.float64)


def fit_trees(
    member: Member,
    data: TrainingSet,
    segments: Indices,
    is_seen: Mask,
    cell_rows: int,
    random: np.random.Generator,
    workers: Workers,
) -> tuple[LocalExpansion, Floats, Floats]:
    """The expansion, and every row's fitted and held-out scores.

    Scales from the labels take turns over the trees. A row that `is_seen` by them counts as held
    out only in the trees whose scales were blind to its fold.
    """
    kernel, n_outputs = member.kernel.with_sigma(1.0), int(segments.max()) + 1
    points = single_points(member.representation, data.X, workers)
    n_cells, factors = math.ceil(len(data) / cell_rows), _factors(member, points)
    turns, seeds = (
        np.arange(member.n_trees) % len(factors),
        random.integers(2**31, size=member.n_trees),
    )
    trees = workers.map(
        lambda t: Tree.grow(points, factors[turns[t]], n_cells, seeds[t]), range(member.n_trees)
    )
    all_units, all_weights = data.holdout.units, data.row_weights

    def solve(place: int) -> tuple[RidgeFit, Floats]:
        number, cell = divmod(place, n_cells)
        rows = trees[number].rows[trees[number].span(cell)]
        own = cell_points(points, rows, factors[turns[number]])
        given = indicators(segments[rows], n_outputs), all_units[rows], all_weights[rows]
        try:
            return fit_cell(kernel, member.alpha, kernel.lower_pairwise(own), *given)
        except np.linalg.LinAlgError:
            raise member.not_positive_definite() from None

    places = range(len(trees) * n_cells)
    fits = iter(workers.progress.track(workers.stream(solve, places), len(places), "Solving cells"))
    fitted, held_out, all_ridges = Votes(len(data), n_outputs), Votes(len(data), n_outputs), []
    for tree, turn in zip(trees, turns, strict=True):
        coefficients = np.empty((len(data), n_outputs), np.float32)
        ridges = Ridges(tree, factors[turn], coefficients, np.empty((n_cells, n_outputs)))
        is_blind = ~is_seen | (data.folds == turn) | (not member.blind)
        for cell, (fit, closeness) in zip(range(n_cells), fits, strict=False):
            rows = tree.rows[tree.span(cell)]
            coefficients[tree.span(cell)], ridges.intercepts[cell] = fit.coefficients, fit.intercept
            fitted.add(rows, fit.fitted, closeness + 1)
            held_out.add(rows, fit.held_out, closeness * is_blind[rows])
        all_ridges.append(ridges)
    next(fits, None)  # completes the progress bar
    shares = np.bincount(segments, all_weights) / all_weights.sum()
    expansion = LocalExpansion(member.representation, member.kernel, points, all_ridges)
    return expansion, fitted.mean(), held_out.mean(otherwise=shares)


def _factors(member: Member, points: Floats) -> Floats:
    """For each blind scaling, what turns the member's features into its own, in units of σ."""
    scale = member.representation.scale
    scales = np.array([each.representation.scale for each in member.held_out_members])
    factors = np.divide(scales, scale * member.kernel.sigma, 0 * scales, where=scale != 0)
    # Far smaller features change nothing, and would make subnormal numbers.
    sizes = factors * np.maximum(points.max(axis=0), -points.min(axis=0))
    return np.where((sizes > 0) & (sizes < 1e-9 * sizes.max()), 0, factors).astype(np.float32)
