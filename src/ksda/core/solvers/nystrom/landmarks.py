"""The landmark rows that a Nyström solution is built from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from ksda._utils.arrays import Floats, Precision
from ksda._utils.workers import Workers
from ksda.core.kernels import operations
from ksda.core.kernels.base import Kernel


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
    points: Floats
    offset: Floats
    shares: Floats

    @classmethod
    def of(
        cls, kernel: Kernel, centres: Floats, dtype: Precision, shares: Floats | None = None
    ) -> Self:
        factor, kernel = kernel.with_unit_width()
        points = _scaled(centres, factor, dtype)
        offset = kernel(points[:: max(1, len(points) // 256)], points).mean(axis=0).astype(dtype)
        shares = np.ones(len(points)) if shares is None else shares
        return cls(factor, kernel, points, offset, shares)

    def __call__(self, features: Floats) -> Floats:
        points = _scaled(features, self.factor, self.points.dtype)
        return operations.gram(self.kernel, points, self.points, self.offset)

    def lower_gram(self, workers: Workers) -> Floats:
        points = self.points
        return operations.lower_gram(self.kernel, points, points, points.dtype, workers)


def _scaled(features: Floats, factor: float, dtype: DTypeLike) -> Floats:
    return np.multiply(features, factor, out=np.empty(features.shape, dtype))
