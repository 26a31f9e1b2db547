"""Kernels without a width: the linear one, and those that the caller supplies."""

from dataclasses import dataclass, field

import numpy as np

from ksda._utils.arrays import Floats, Indices, KernelFunction
from ksda.core.kernels.base import Kernel


class Linear(Kernel):
    """x · z."""

    name = "linear"

    def pairwise(self, rows: Floats, centres: Floats) -> Floats:
        return rows @ centres.T

    def gradients(self, points: Floats, centres: Floats, coefficients: Floats) -> Floats:
        return np.tile(centres.T @ coefficients, (len(points), 1, 1))


class Precomputed(Kernel):
    """Each row already holds its kernel values with the training rows.

    So a centre needs to say only which training row it is, and is one number.
    """

    name, may_centre = "precomputed", False

    def centres(self, features: Floats, positions: Indices) -> Floats:
        return positions[:, None].astype(float)

    def pairwise(self, rows: Floats, centres: Floats) -> Floats:
        return rows[:, centres[:, 0].astype(np.intp)]


@dataclass(frozen=True)
class CallableKernel(Kernel):
    """The caller's own function of two matrices."""

    # Members are hashed, but some callables cannot be, such as scikit-learn's kernel objects.
    function: KernelFunction = field(hash=False)

    name, may_centre = "callable", False

    @property
    def parameter(self) -> KernelFunction:
        return self.function

    def pairwise(self, rows: Floats, centres: Floats) -> Floats:
        block = np.array(self.function(rows, centres), dtype=np.float64)
        if block.shape != (len(rows), len(centres)):
            raise ValueError(
                f"The kernel function returned shape {block.shape} for matrices of {len(rows)} and "
                f"{len(centres)} rows. It must take two matrices and return a value for each pair."
            )
        if not np.isfinite(block).all():
            raise ValueError("The kernel function returned NaN or infinity.")
        return block
