"""Kernel ridge restricted to m landmark rows, from blocks of the n×m kernel matrix K.

It minimises ‖Y − K A − 1b‖² + α tr(A' K_mm A), that is, with J the centring matrix:

    (K'JK + α K_mm) A = K'JY

The same passes solve for all rows (model 0) and for all rows but fold f (model f + 1).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ksda.arrays import Floats, Indices, Precision, indicators, row_blocks
from ksda.compute.workers import Workers
from ksda.kernels.functions import Kernel
from ksda.rows.annotation import Annotated
from ksda.training import N_FOLDS
from ksda.views import View

N_MODELS = 1 + N_FOLDS
# Models × folds: 1 where the model trains on the fold.
TRAINS_ON = np.vstack([np.ones(N_FOLDS), 1 - np.eye(N_FOLDS)])
_TILE = 1024


@dataclass(frozen=True, eq=False)
class KernelBlock:
    values: Floats
    subclasses: Indices
    folds: Indices


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Turns rows into kernel blocks, less `offset`: nearly centred, so that sums cancel little.

    `shares` is in proportion to the number of rows that each landmark stands for.
    """

    view: View
    kernel: Kernel
    columns: Indices
    points: Floats
    offset: Floats
    shares: Floats

    @classmethod
    def of(
        cls, X: Floats, view: View, kernel: Kernel, dtype: Precision, shares: Floats | None = None
    ) -> Self:
        if kernel.is_radial:  # in units of σ, any data is within float32's range
            view, kernel = view.rescaled(1 / kernel.sigma), kernel.with_sigma(1.0)
        # A user's kernel may count on every column being there.
        columns = np.flatnonzero((view.scale != 0) | callable(kernel.family))
        view = view.restricted(columns)
        points: Floats = view(X[:, columns]).astype(dtype, copy=False)
        offset = kernel(points[:: max(1, len(points) // 256)], points).mean(axis=0).astype(dtype)
        return cls(
            view, kernel, columns, points, offset, np.ones(len(X)) if shares is None else shares
        )

    def __len__(self) -> int:
        return len(self.points)

    def __call__(self, rows: Annotated) -> KernelBlock:
        points = self.view(rows.X.take(self.columns, axis=1)).astype(self.points.dtype, copy=False)
        values = np.empty((len(points), len(self)), self.points.dtype)
        for strip in row_blocks(len(points), _TILE):
            for tile in row_blocks(len(self), _TILE):
                block = self.kernel(points[strip], self.points[tile])
                np.subtract(block, self.offset[tile], out=values[strip, tile])
        return KernelBlock(values, rows.subclasses, rows.folds)

    def lower_gram(self, workers: Workers) -> Floats:
        """The lower triangle of K_mm, with zeros above it."""
        gram = np.zeros((len(self), len(self)), self.points.dtype)

        def fill(strip: slice) -> None:
            for tile in row_blocks(strip.stop, _TILE):
                gram[strip, tile] = self.kernel(self.points[strip], self.points[tile])
            gram[strip, strip] = np.tril(gram[strip, strip])

        workers.map(fill, row_blocks(len(self), _TILE // 2)[::-1])
        return gram


@dataclass(frozen=True, eq=False)
class Sums:
    """By fold and subclass: the number of rows, and the sum of their kernel rows."""

    counts: Floats
    totals: Floats

    @classmethod
    def of(cls, block: KernelBlock, n_subclasses: int) -> Self:
        cells = indicators(block.folds * n_subclasses + block.subclasses, N_FOLDS * n_subclasses)
        totals = (cells.T.astype(block.values.dtype) @ block.values).astype(np.float64)
        return cls(
            cells.sum(axis=0).reshape(N_FOLDS, -1), totals.reshape(N_FOLDS, n_subclasses, -1)
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(self.counts + other.counts, self.totals + other.totals)

    @property
    def model_rows(self) -> Floats:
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
        return cls(
            coefficients,
            sums.target_means - np.einsum("jsm,jm->js", coefficients, sums.kernel_means),
        )

    def times(self, matrix: Floats) -> Self:
        return type(self)(matrix.T @ self.coefficients, self.intercepts @ matrix)

    def subclass_means(self, sums: Sums) -> Floats:
        """The mean fitted scores in each subclass, over all rows."""
        kernel_means = sums.totals.sum(axis=0) / sums.counts.sum(axis=0)[:, None]
        return np.asarray(kernel_means @ self.coefficients[0].T + self.intercepts[0])

    def scores(self, block: KernelBlock) -> tuple[Floats, Floats]:
        """Each row's score from the full model, and from the model without its fold."""
        flat = self.coefficients.reshape(-1, self.coefficients.shape[2]).astype(block.values.dtype)
        scores = (block.values @ flat.T).reshape(len(block.folds), N_MODELS, -1) + self.intercepts
        return scores[:, 0], scores[np.arange(len(scores)), block.folds + 1]
