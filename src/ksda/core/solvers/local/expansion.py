"""A local member's fitted function: a weighted mean, over trees, of the ridge in the row's cell.

A row near the edge of its cell has lost some of its neighbours to the next cell, so that tree
should count for less. The row's *closeness* to a cell is Σ k⁴ over the cell's rows, and each
tree's vote is the cube of that. Three trees weighed so do as well as six that count equally.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats
from ksda.core.kernels import loops
from ksda.core.solvers.base import Expansion
from ksda.core.solvers.local.trees import Tree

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
        if (form := self.kernel.form_in_cells) is None:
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
