"""Kernel ridge restricted to m landmark rows, from blocks of the n×m kernel matrix K.

It minimises ‖Y − K A − 1b‖² + α tr(A' K_mm A), where K_mm is the landmarks' own Gram matrix.
With J the matrix that centres columns, that means solving

    (K'JK + α K_mm) A = K'JY

If the rows have weights, each counts by its weight in every sum.

Reading the rows is the costly part, so each pass serves several *models* at once. Model 0 is fitted
on all the rows. Model f + 1 is fitted without fold f, and gives that fold's held-out scores.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ksda._utils.arrays import Floats, Indices, indicators
from ksda.core.folds import N_FOLDS, merge_folds

N_MODELS = 1 + N_FOLDS
# Models × folds: 1 where the model trains on the fold.
TRAINS_ON = np.vstack([np.ones(N_FOLDS), 1 - np.eye(N_FOLDS)])


@dataclass(frozen=True, eq=False)
class KernelBlock:
    """Some rows of K. `subclasses` says in which column each row's target has its 1."""

    values: Floats
    subclasses: Indices
    folds: Indices
    weights: Floats | None = None

    def weighted(self, rows: Floats) -> Floats:
        return rows if self.weights is None else rows * self.weights[:, None].astype(rows.dtype)


@dataclass(frozen=True, eq=False)
class Sums:
    """By fold and subclass: the rows' weight, and the weighted sum of their kernel rows."""

    counts: Floats
    totals: Floats

    @classmethod
    def of(cls, block: KernelBlock, n_subclasses: int) -> Self:
        cells = indicators(block.folds * n_subclasses + block.subclasses, N_FOLDS * n_subclasses)
        cells = block.weighted(cells)
        totals = (cells.T.astype(block.values.dtype) @ block.values).astype(np.float64)
        counts = cells.sum(axis=0).reshape(N_FOLDS, n_subclasses)
        return cls(counts, totals.reshape(*counts.shape, -1))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.counts + other.counts, self.totals + other.totals)

    @property
    def model_rows(self) -> Floats:
        """How many rows each model is fitted on."""
        return np.asarray(np.maximum(TRAINS_ON @ self.counts.sum(axis=1), 1))

    @property
    def kernel_means(self) -> Floats:
        """Models × landmarks."""
        return np.asarray(TRAINS_ON @ self.totals.sum(axis=1) / self.model_rows[:, None])

    @property
    def target_means(self) -> Floats:
        """Models × subclasses."""
        return np.asarray(TRAINS_ON @ self.counts / self.model_rows[:, None])

    @property
    def right_sides(self) -> Floats:
        """K'JY, as models × subclasses × landmarks."""
        expected = (TRAINS_ON @ self.counts)[:, :, None] * self.kernel_means[:, None, :]
        return np.asarray(np.tensordot(TRAINS_ON, self.totals, 1) - expected)


@dataclass(frozen=True, eq=False)
class NystromFit:
    """`coefficients` is models × outputs × landmarks, and `intercepts` models × outputs."""

    coefficients: Floats
    intercepts: Floats

    @classmethod
    def of(cls, coefficients: Floats, sums: Sums) -> Self:
        mean_scores = np.einsum("jsm,jm->js", coefficients, sums.kernel_means)
        return cls(coefficients, sums.target_means - mean_scores)

    def times(self, matrix: Floats) -> Self:
        return type(self)(matrix.T @ self.coefficients, self.intercepts @ matrix)

    def subclass_means(self, sums: Sums) -> Floats:
        """The mean fitted scores in each subclass, over all rows."""
        kernel_means = sums.totals.sum(axis=0) / sums.counts.sum(axis=0)[:, None]
        return np.asarray(kernel_means @ self.coefficients[0].T + self.intercepts[0])

    def scores(self, values: Floats, folds: Indices) -> tuple[Floats, Floats]:
        """Each row's score from the full model, and from the model without its fold."""
        flat = self.coefficients.reshape(-1, self.coefficients.shape[2]).astype(values.dtype)
        scores = (values @ flat.T).reshape(len(folds), N_MODELS, -1) + self.intercepts
        return scores[:, 0], merge_folds(list(scores.swapaxes(0, 1)[1:]), folds)
