"""The kernels. Each is a pairwise matrix that does not depend on σ, then a map of its entries."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ksda.arrays import Floats, Precision, row_blocks
from ksda.compute.workers import Workers
from ksda.kernels import distances

KernelFunction = Callable[[Floats, Floats], Floats]

# k = exp(−distance / (2 σ^power))
_RADIAL: dict[str, tuple[KernelFunction, int]] = {
    "rbf": (distances.squared_euclidean, 2),
    "exponential": (distances.euclidean, 1),
    "laplacian": (distances.manhattan, 1),
}
KERNEL_NAMES = (*_RADIAL, "linear", "precomputed")
_STRIP_ROWS = 128
_LOWER = np.tri(_STRIP_ROWS, dtype=np.float32)


@dataclass(frozen=True)
class Kernel:
    """A kernel by name, or a user's function. `sigma` matters only to the radial ones."""

    family: str | KernelFunction
    sigma: float = 1.0

    @property
    def is_radial(self) -> bool:
        return isinstance(self.family, str) and self.family in _RADIAL

    @property
    def power(self) -> int:
        return _RADIAL[str(self.family)][1]

    @property
    def rate(self) -> float:
        return 0.5 / self.sigma**self.power

    def with_sigma(self, sigma: float) -> Self:
        return replace(self, sigma=float(sigma))

    def sigma_at(self, distance: float) -> float:
        """The σ at which rows this far apart have a kernel value of 1/e."""
        return float((distance / 2) ** (1 / self.power))

    def pairwise(self, rows: Floats, centres: Floats) -> Floats:
        """Distances for a radial kernel; for any other, the kernel values themselves.

        A precomputed kernel's centres are one column, holding training row numbers.
        """
        if callable(self.family):
            return _checked_call(self.family, rows, centres)
        if self.family == "precomputed":
            return rows[:, centres[:, 0].astype(np.intp)]
        if self.family == "linear":
            return rows @ centres.T
        return _RADIAL[self.family][0](rows, centres)

    def values(self, pairwise: Floats, out: Floats) -> Floats:
        """Turn a block from `pairwise` into kernel values. `out` may be that block."""
        if self.is_radial:
            np.multiply(pairwise, -self.rate, out=out)
            # Smaller values would only add subnormal numbers, which are very slow.
            np.maximum(out, -25.0 if out.dtype == np.float32 else -60.0, out=out)
            np.exp(out, out=out)
        elif out is not pairwise:
            out[...] = pairwise
        return out

    def __call__(self, rows: Floats, centres: Floats) -> Floats:
        block = self.pairwise(rows, centres)
        return self.values(block, out=block)

    def pairwise_square(self, rows: Floats, centres: Floats, workers: Workers) -> Floats:
        """`pairwise` of rows with themselves: half is computed, half mirrored."""
        matrix = np.empty((len(rows), len(rows)))

        def fill(strip: slice) -> None:
            block = self.pairwise(rows[strip], centres[: strip.stop])
            matrix[strip, : strip.stop] = block
            matrix[: strip.start, strip] = block[:, : strip.start].T

        strips = row_blocks(len(rows), _STRIP_ROWS)[::-1]
        workers.map(fill, strips, parallel=len(strips) > 3)
        return matrix

    def lower_gram(self, pairwise: Floats, dtype: Precision, workers: Workers) -> Floats:
        """A new matrix with the Gram matrix's lower triangle, and zeros above it."""
        gram = np.zeros(pairwise.shape, dtype)

        def fill(strip: slice) -> None:
            block = pairwise[strip, : strip.stop]
            gram[strip, : strip.stop] = self.values(block, out=np.empty(block.shape, dtype))
            gram[strip, strip] *= _LOWER[: len(block), : len(block)]

        strips = row_blocks(len(gram), _STRIP_ROWS // 2)[::-1]
        workers.map(fill, strips, parallel=len(strips) > 8)
        return gram


def _checked_call(function: KernelFunction, rows: Floats, centres: Floats) -> Floats:
    block = np.array(function(rows, centres), dtype=np.float64)
    if block.shape != (len(rows), len(centres)):
        raise ValueError(
            f"The kernel function returned shape {block.shape} for matrices of {len(rows)} and "
            f"{len(centres)} rows. It must take two matrices and return a value for each pair."
        )
    if not np.isfinite(block).all():
        raise ValueError("The kernel function returned NaN or infinity.")
    return block
