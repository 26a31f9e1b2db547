"""The Nyström equations: kernel ridge restricted to m landmark rows. nystrom.py solves them.

Let K be the n × m kernel matrix, and K_mm the landmarks' own Gram matrix. The fit minimises
‖Y − K A − 1b‖² + α tr(A' K_mm A). With J the matrix that centres columns, that means solving

    (K'JK + α K_mm) A = K'JY

K is seen only a block of rows at a time. If the rows have weights, each counts by its weight in
every sum. The blocks and the m × m matrices stay on the device that holds the landmarks.

Reading the rows is the costly part, so each pass serves several *models* at once. Model 0 is fitted
on all the rows. Model f + 1 is fitted without fold f, and gives that fold's held-out scores.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from ksda._utils.arrays import Floats, Indices, Precision, indicators
from ksda.core.devices import PROCESSOR, Device, Placed, device_of
from ksda.core.kernel import Kernel
from ksda.core.rows import N_FOLDS, merge_folds


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Gives the kernel values between any rows and the landmarks, less `offset`.

    The offset is about each landmark's mean kernel value. Without it, centring a sum over many
    rows would subtract two large numbers and lose digits. Features are first multiplied by
    `factor`, which is 1 / σ, so that data in any unit fits the range of float32.
    `shares` is in proportion to the number of rows that each landmark stands for.
    """

    factor: float
    kernel: Kernel
    points: Placed
    offset: Floats
    shares: Floats

    @classmethod
    def of(
        cls,
        kernel: Kernel,
        centres: Floats,
        dtype: Precision,
        shares: Floats | None = None,
        device: Device = PROCESSOR,
    ) -> Self:
        factor, kernel = kernel.with_unit_width()
        points = _scaled(centres, factor, dtype)
        offset = kernel(points[:: max(1, len(points) // 256)], points).mean(axis=0).astype(dtype)
        shares = np.ones(len(points)) if shares is None else shares
        return cls(factor, kernel, device.put(points), offset, shares)

    @property
    def device(self) -> Device:
        return device_of(self.points)

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return self.offset.dtype

    def __call__(self, features: Floats) -> Placed:
        device, points = self.device, _scaled(features, self.factor, self.dtype)
        return device.gram(self.kernel, device.put(points), self.points, device.put(self.offset))

    def lower_gram(self) -> Placed:
        return self.device.lower_gram(self.kernel, self.points, self.points, self.dtype)


def _scaled(features: Floats, factor: float, dtype: DTypeLike) -> Floats:
    return np.multiply(features, factor, out=np.empty(features.shape, dtype))


N_MODELS = 1 + N_FOLDS
# Models × folds: 1 where the model trains on the fold.
TRAINS_ON = np.vstack([np.ones(N_FOLDS), 1 - np.eye(N_FOLDS)])


@dataclass(frozen=True, eq=False)
class KernelBlock:
    """Some rows of K. `subclasses` says in which column each row's target has its 1."""

    values: Placed
    subclasses: Indices
    folds: Indices
    weights: Floats | None = None

    def weighted(self, rows: Placed) -> Placed:
        if self.weights is None:
            return rows
        return rows * device_of(rows).put(self.weights[:, None], rows.dtype)

    def normal_product(self, coefficients: Placed) -> Placed:
        """K'K times each model's coefficients, over the rows that the model trains on."""
        device, n_rows = device_of(self.values), len(self.folds)
        scores = (self.values @ coefficients.T).reshape(n_rows, N_MODELS, -1)
        scores *= device.put(TRAINS_ON.T[self.folds, :, None], scores.dtype)
        product = self.weighted(scores.reshape(n_rows, -1)).T @ self.values
        return device.xp.asarray(product, dtype=device.xp.float64, device=device.name)


def _kernel_times(values: Placed, coefficients: Floats) -> Floats:
    """Some rows of K, times each row of the coefficients: rows × outputs."""
    device = device_of(values)
    return device.get(values @ device.put(coefficients, values.dtype).T)


@dataclass(frozen=True, eq=False)
class Sums:
    """By fold and subclass: the rows' weight, and the weighted sum of their kernel rows."""

    counts: Floats
    totals: Floats

    @classmethod
    def of(cls, block: KernelBlock, n_subclasses: int) -> Self:
        cells = indicators(block.folds * n_subclasses + block.subclasses, N_FOLDS * n_subclasses)
        cells, device = block.weighted(cells), device_of(block.values)
        totals = device.get(device.put(cells.T, block.values.dtype) @ block.values).astype(float)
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

    def squared_errors(self, block: KernelBlock) -> Floats:
        """One block's squared error under the model of all the rows, for each subclass."""
        misses = _kernel_times(block.values, self.coefficients[0]) + self.intercepts[0]
        misses[np.arange(len(misses)), block.subclasses] -= 1
        return np.asarray(block.weighted(misses**2).sum(axis=0))

    def scores(self, values: Placed, folds: Indices) -> tuple[Floats, Floats]:
        """Each row's score from the full model, and from the model without its fold."""
        flat = self.coefficients.reshape(-1, self.coefficients.shape[2])
        scores = _kernel_times(values, flat).reshape(len(folds), N_MODELS, -1) + self.intercepts
        return scores[:, 0], merge_folds(list(scores.swapaxes(0, 1)[1:]), folds)
