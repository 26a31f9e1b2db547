"""The local solver, for up to a million rows: an exact kernel ridge in every cell of a few trees.

No cell's fit depends on another's, and the trees never see the labels. So holding a row out needs
only its own cell, the cost grows in proportion to the number of rows, and a cell can be solved on
another machine.

The trees come first, then the function that is fitted on them, and last the solver that fits it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices, Mask, Precision
from ksda._utils.compiled import compiled, compiled_with_arrays
from ksda._utils.workers import filled_in_blocks, in_parallel, offload
from ksda.core import loops
from ksda.core.kernel import Kernel
from ksda.core.rows import Folds
from ksda.core.solvers.base import Expansion, Features, Solution, Solver
from ksda.core.solvers.ridge import RidgeFit, fit_ridge, in_least_precision

# --- Random trees that cut the rows into compact cells of equal size ---
#
# A tree stores no links, because its shape follows from its number of cells. A node holds the cells
# from `first` up to `stop`. It splits them at `middle`, halfway between, by plane `middle` − 1.


_SAMPLED_ROWS = 128
# Steps of 2-means clustering for each plane. If it ran until it settled, every tree would get the
# same planes, and averaging the trees would gain nothing.
_MEANS_STEPS = 2


@dataclass(frozen=True, eq=False)
class Tree:
    rows: NDArray[np.int32]  # the training rows, cell after cell
    normals: Floats  # planes × features
    offsets: Floats

    @classmethod
    def grow(cls, points: Floats, factors: Floats, n_cells: int, seed: int) -> Self:
        """Split the rows again and again, each time across the line between two cluster means.

        The clusters are found among a sample of the node's points, multiplied by `factors`.
        """
        # Rows come sorted by class. Without a shuffle, a plane through a run of equal rows would
        # send one class to each side, and the cells would then give the labels away.
        random = np.random.default_rng(seed)
        rows = random.permutation(len(points)).astype(np.int32)
        normals = np.empty((n_cells - 1, points.shape[1]), points.dtype)
        tree = cls(rows, normals, np.empty(n_cells - 1))

        def part(first: int, stop: int) -> None:
            if (middle := (first + stop) // 2) == first:
                return
            own, n_below = rows[tree.span(first, stop)], len(rows[tree.span(first, middle)])
            some = points[random.choice(own, _SAMPLED_ROWS)] * factors
            normals[middle - 1] = _between_two_means(some) * factors
            heights = _heights(points, own, normals[middle - 1])
            order = np.argpartition(heights, n_below)
            below, above = heights[order[:n_below]].max(), heights[order[n_below]]
            tree.offsets[middle - 1], own[:] = (below + above) / 2, own[order]
            part(first, middle)
            part(middle, stop)

        part(0, n_cells)
        return tree

    @property
    def n_cells(self) -> int:
        return len(self.normals) + 1

    def span(self, first: int, stop: int | None = None) -> slice:
        """The place in `rows` of one cell, or of a run of them."""
        size, count = len(self.rows), self.n_cells
        return slice(size * first // count, size * (stop or first + 1) // count)

    def route(self, points: Floats) -> Iterator[tuple[int, Indices]]:
        """Each cell that some of the points fall in, with their numbers."""
        cells = _cells(points, self.normals, self.offsets)
        order, present = np.argsort(cells), np.flatnonzero(sizes := np.bincount(cells))
        return zip(present.tolist(), np.split(order, np.cumsum(sizes[present])), strict=False)


def _between_two_means(points: Floats) -> Floats:
    """The unit vector between the means of two clusters, or zeros if the points are all equal."""
    points = points - points.mean(axis=0)
    direction = points[0] - points[np.argmax((points != points[0]).any(axis=1))]
    for _ in range(_MEANS_STEPS):
        direction = np.sign(points @ direction) @ points
        direction /= np.linalg.norm(direction) or 1.0
    return np.asarray(direction)


@compiled
def _height(point: Floats, normal: Floats) -> float:
    """A dot product. BLAS rounds differently in a batch, which could change a row's cell."""
    total = np.float32(0)
    for k in range(len(normal)):
        total += point[k] * normal[k]
    return float(total)


@compiled_with_arrays
def _heights(points: Floats, rows: NDArray[np.int32], normal: Floats) -> Floats:
    heights = np.empty(len(rows))
    for i, row in enumerate(rows):
        heights[i] = _height(points[row], normal)
    return heights


@compiled_with_arrays
def _cells(points: Floats, normals: Floats, offsets: Floats) -> Indices:
    cells = np.empty(len(points), np.intp)
    for row in range(len(points)):
        first, stop = 0, len(normals) + 1
        while stop - first > 1:
            middle = (first + stop) // 2
            if _height(points[row], normals[middle - 1]) > offsets[middle - 1]:
                first = middle
            else:
                stop = middle
        cells[row] = first
    return cells


# --- The fitted function: a weighted mean, over trees, of the ridge in the row's cell ---
#
# A row near the edge of its cell has lost some of its neighbours to the next cell, so that tree
# should count for less. The row's *closeness* to a cell is Σ k⁴ over the cell's rows, and each
# tree's vote is the cube of that. Three trees weighed so do as well as six that count equally.


# The kernels that can be used in cells. `loops.add_cell_sums` computes its own distances, so each
# entry tells it whether to square the differences, and whether to take the root of their sum.
CELL_KERNELS = {"rbf": (True, False), "exponential": (True, True), "laplacian": (False, False)}
# Clipping here keeps the squares of an extreme row within float32.
_FARTHEST = 1e12


def in_single(points: Floats) -> Floats:
    return np.clip(points, -_FARTHEST, _FARTHEST, out=np.empty(points.shape, np.float32))


class Votes:
    """Adds up the trees' scores for each row, weighed by the row's closeness in each tree."""

    def __init__(self, n_rows: int, n_outputs: int) -> None:
        self._sums, self._totals = np.zeros((n_rows, n_outputs)), np.zeros((n_rows, 1))

    def add(self, rows: NDArray[np.int32] | slice, scores: Floats, closeness: Floats) -> None:
        votes = closeness.astype(np.float64)[:, None] ** 3
        self._sums[rows] += votes * scores
        self._totals[rows] += votes

    def mean(self, otherwise: Floats | float = 0.0) -> Floats:
        has_votes = self._totals > 0
        return np.where(has_votes, self._sums / np.where(has_votes, self._totals, 1), otherwise)


@dataclass(frozen=True, eq=False)
class Ridges:
    """The fitted ridges of all the cells of one tree.

    Features are first multiplied by `factors`, which hold 1 / σ and any scales of this tree's own.
    """

    tree: Tree
    factors: Floats
    coefficients: Floats  # in the order of the tree's rows
    intercepts: Floats  # cells × outputs

    def times(self, matrix: Floats) -> Self:
        coefficients = self.coefficients @ matrix.astype(np.float32)
        return replace(self, coefficients=coefficients, intercepts=self.intercepts @ matrix)


@dataclass(frozen=True, eq=False)
class LocalExpansion(Expansion):
    """`centres` holds every training row, in float32. The coefficients are in the `trees`."""

    trees: list[Ridges]

    rows_at_once = 2**15  # each call fetches every cell that its rows fall in

    def __post_init__(self) -> None:
        # The compiled loops check nothing, and these arrays may come from a damaged file.
        n_rows, width = self.centres.shape
        for ridges in self.trees:
            tree, n_cells = ridges.tree, ridges.tree.n_cells
            arrays = tree.rows, tree.normals, tree.offsets, ridges.factors, ridges.coefficients
            wanted = (n_rows,), (n_cells - 1, width), (n_cells - 1,), (width,)
            if [array.shape for array in arrays] != [*wanted, (n_rows, self.n_outputs)] or not (
                0 <= tree.rows.min() <= tree.rows.max() < n_rows
            ):
                raise ValueError("its cells are broken")

    @property
    def n_outputs(self) -> int:
        return int(self.trees[0].intercepts.shape[1])

    def __call__(self, points: Floats) -> Floats:
        if points.shape[1:] != self.centres.shape[1:]:
            raise ValueError("The rows and the centres have different numbers of features.")
        if (form := CELL_KERNELS.get(self.kernel.name)) is None:
            raise ValueError(f"The {self.kernel.name} kernel cannot be used in cells.")
        points, votes = in_single(points), Votes(len(points), self.n_outputs)
        for ridges in self.trees:
            tree, sums = ridges.tree, np.zeros((len(points), self.n_outputs + 1))
            cells = np.empty(len(points), np.intp)
            for cell, rows in tree.route(points):
                span, cells[rows] = tree.span(cell), cell
                own = self.centres, tree.rows[span], ridges.factors, ridges.coefficients[span]
                loops.add_cell_sums(points, rows, *own, form, sums)
            votes.add(slice(None), sums[:, :-1] + ridges.intercepts[cells], sums[:, -1])
        return votes.mean()

    def gradients(self, points: Floats) -> Floats:
        """Points × features × outputs. The votes are ignored: this is the trees' plain mean."""
        kernel, total = self.kernel.with_sigma(1.0), np.zeros((*points.shape, self.n_outputs))
        for ridges in self.trees:
            factors = ridges.factors.astype(np.float64)
            for cell, rows in ridges.tree.route(in_single(points)):
                span = ridges.tree.span(cell)
                centres = self.centres[ridges.tree.rows[span]] * factors
                own = kernel.gradients(points[rows] * factors, centres, ridges.coefficients[span])
                total[rows] += factors[:, None] * own
        return total / len(self.trees)

    def times(self, matrix: Floats) -> Self:
        return replace(self, trees=[ridges.times(matrix) for ridges in self.trees])


# --- The solver ---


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
        self, kernel: Kernel, features: Features, targets: Floats, alpha: float, folds: Folds
    ) -> Solution:
        points, (n_rows, n_outputs) = single_points(features), targets.shape
        factor, unit_kernel = kernel.with_unit_width()
        n_cells, factors = math.ceil(n_rows / self.cell_rows), self._factors(points, factor)
        turns = np.arange(self.n_trees) % len(factors)
        trees = in_parallel(
            lambda number: Tree.grow(points, factors[turns[number]], n_cells, self.seed + number),
            range(self.n_trees),
        )

        def cell_at(place: tuple[int, ...]) -> tuple[Floats, Floats, Folds]:
            number, cell = place
            rows = trees[number].rows[trees[number].span(cell)]
            own = cell_points(points, rows, factors[turns[number]])
            return own, targets[rows], folds.take(rows)

        places = list(np.ndindex(len(trees), n_cells))
        fits = offload(partial(_solve_cell, unit_kernel, alpha), cell_at, places, "Solving cells")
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


def single_points(features: Features) -> Floats:
    """All the features in float32, without a copy in float64."""
    points, step = np.empty(features.shape, np.float32), _BLOCK_VALUES // features.shape[1]
    return filled_in_blocks(points, lambda rows: in_single(features[rows]), min(step, 4096))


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
