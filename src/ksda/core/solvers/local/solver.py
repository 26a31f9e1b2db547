"""An exact kernel ridge in every cell of a few random trees.

No cell's fit depends on another's, and the trees never see the labels. So holding a row out needs
only its own cell, the cost grows in proportion to the number of rows, and a cell can be solved on
another machine.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Mask, Precision, row_blocks
from ksda._utils.workers import SERIAL, Workers
from ksda.core.folds import Folds
from ksda.core.kernels import loops
from ksda.core.kernels.base import Kernel
from ksda.core.solvers.base import Features, Solution, Solver
from ksda.core.solvers.local.expansion import LocalExpansion, Ridges, Votes, in_single
from ksda.core.solvers.local.trees import Tree
from ksda.core.solvers.ridge import RidgeFit, fit_ridge, in_least_precision

_BLOCK_VALUES = 2**18


@dataclass(frozen=True, eq=False)
class LocalSolver(Solver):
    """Cuts the rows into cells of at most `cell_rows`, in `n_trees` different ways.

    Feature scales that were learned from the labels must be cross-fitted, which would take a whole
    solve for each fold. Here the trees take the folds in turn instead. A tree of fold f multiplies
    the features by `fold_scales[f]`, to get the scales that were learned without that fold.

    `taught_scales` marks the rows that the scales were learned from. Such a row gets its held-out
    score only from the trees of its own fold, since the other trees' scales have seen its label.
    """

    n_trees: int
    cell_rows: int
    seed: int = 0
    fold_scales: Floats | None = None
    taught_scales: Mask | None = None

    suffix = ", local"

    def solve(
        self,
        kernel: Kernel,
        features: Features,
        targets: Floats,
        alpha: float,
        folds: Folds,
        workers: Workers = SERIAL,
    ) -> Solution:
        points, (n_rows, n_outputs) = single_points(features, workers), targets.shape
        factor, unit_kernel = kernel.with_unit_width()
        n_cells, factors = math.ceil(n_rows / self.cell_rows), self._factors(points, factor)
        turns = np.arange(self.n_trees) % len(factors)
        trees = workers.map(
            lambda number: Tree.grow(points, factors[turns[number]], n_cells, self.seed + number),
            range(self.n_trees),
        )

        def cell_at(place: tuple[int, ...]) -> tuple[Floats, Floats, Folds]:
            number, cell = place
            rows = trees[number].rows[trees[number].span(cell)]
            own = cell_points(points, rows, factors[turns[number]])
            return own, targets[rows], folds.take(rows)

        places = list(np.ndindex(len(trees), n_cells))
        solved = workers.offload(partial(_solve_cell, unit_kernel, alpha), cell_at, places)
        fits = workers.progress.track(solved, len(places), "Solving cells")
        fitted, held_out, all_ridges = Votes(n_rows, n_outputs), Votes(n_rows, n_outputs), []
        for tree, turn in zip(trees, turns, strict=True):
            coefficients = np.empty((n_rows, n_outputs), np.float32)
            intercepts = np.empty((n_cells, n_outputs))
            all_ridges.append(Ridges(tree, factors[turn], coefficients, intercepts))
        taught = np.zeros(n_rows, bool) if self.taught_scales is None else self.taught_scales
        for (number, cell), (fit, closeness) in zip(places, fits, strict=True):
            ridges, span = all_ridges[number], trees[number].span(cell)
            ridges.coefficients[span], ridges.intercepts[cell] = fit.coefficients, fit.intercept
            # The 1 is the row's kernel value with itself, which `closeness` leaves out.
            fitted.add(rows := trees[number].rows[span], fit.fitted, closeness + 1)
            is_fair = ~taught[rows] | (folds.numbers[rows] == turns[number])
            held_out.add(rows, fit.held_out, closeness * is_fair)
        # A row that no tree could hold out gets the mean of the targets.
        shares = folds.weights @ targets / folds.weights.sum()
        expansion = LocalExpansion(kernel, points, all_ridges)
        return Solution(expansion, fitted.mean(), held_out.mean(otherwise=shares))

    def _factors(self, points: Floats, common: float) -> Floats:
        """Folds × features: the multipliers for each fold's trees. `common` is 1 / σ."""
        scales = np.ones((1, points.shape[1])) if self.fold_scales is None else self.fold_scales
        # Far smaller features change nothing, and would make subnormal numbers.
        sizes = scales * np.maximum(points.max(axis=0), -points.min(axis=0))
        is_tiny = (sizes > 0) & (sizes < 1e-9 * sizes.max())
        return np.where(is_tiny, 0, common * scales).astype(np.float32)


def single_points(features: Features, workers: Workers) -> Floats:
    """All the features in float32, without a copy in float64."""
    points = np.empty(features.shape, np.float32)

    def fill(rows: slice) -> None:
        points[rows] = in_single(features[rows])

    workers.map(fill, row_blocks(len(points), min(_BLOCK_VALUES // points.shape[1], 4096)))
    return points


def cell_points(points: Floats, rows: NDArray[np.integer], factors: Floats) -> Floats:
    """A cell's rows as offsets from one of them, since a far origin would cost float32 its digits.

    Features that are constant in the cell are left out.
    """
    own = points.take(rows, axis=0)
    own -= own[len(own) // 2].copy()
    own *= factors
    varying = np.flatnonzero(own.any(axis=0))
    return own if len(varying) == own.shape[1] else own.take(varying, axis=1)


def _solve_cell(
    kernel: Kernel, alpha: float, points: Floats, targets: Floats, folds: Folds
) -> tuple[RidgeFit, Floats]:
    try:
        return fit_cell(kernel, kernel.lower_pairwise(points), targets, alpha, folds)
    except np.linalg.LinAlgError:
        # In a cell that is many widths across, float32 loses the smallest distances.
        return fit_cell(kernel, kernel.lower_pairwise(points.astype(float)), targets, alpha, folds)


def fit_cell(
    kernel: Kernel, pairwise: Floats, targets: Floats, alpha: float, folds: Folds
) -> tuple[RidgeFit, Floats]:
    """The fit, and each row's closeness to the other units. Reads `pairwise`'s lower triangle.

    In a cell of one unit nothing can be held out: the closeness is 0, and the scores mean nothing.
    """
    shared_units = [] if (folds.units == folds.units[0]).all() else folds.shared_units

    def fit(dtype: Precision) -> tuple[RidgeFit, Floats]:
        kernel.lower_values(pairwise, gram := np.empty(pairwise.shape, dtype))
        closeness = loops.fourth_power_sums_apart(gram, folds.units.astype(np.int32))
        if (targets == targets[0]).all():
            return RidgeFit(np.zeros_like(targets), targets[0], targets, targets), closeness
        return fit_ridge(gram, alpha / folds.weights, targets, shared_units), closeness

    return in_least_precision(fit, kernel, alpha, folds)
