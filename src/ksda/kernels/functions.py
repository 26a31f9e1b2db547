"""The kernels. Each is a pairwise matrix that does not depend on σ, then a map of its entries.

Rows should already be centred.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from ksda._utils.arrays import Floats, KernelFunction
from ksda.kernels import loops

# Shaving the norms by a few roundings makes equal rows exactly 0 apart. Otherwise a
# square root would blow their rounding error up to 1e-8.
_NORM_SHAVES = {4: 1.0 - 2.0**-20, 8: 1.0 - 2.0**-44}  # by the size of a float


def squared_euclidean(rows: Floats, others: Floats, *, is_root: bool = False) -> Floats:
    products: Floats = np.ascontiguousarray(rows @ others.T)
    shave = _NORM_SHAVES[products.itemsize]
    if others is rows:
        left = right = shave * products.diagonal()
    else:
        left, right = (shave * np.einsum("ij,ij->i", side, side) for side in (rows, others))
    loops.products_to_distances(products, left, right, is_root)
    return products


def euclidean(rows: Floats, others: Floats) -> Floats:
    return squared_euclidean(rows, others, is_root=True)


def manhattan(rows: Floats, others: Floats, *, is_lower: bool = False) -> Floats:
    return loops.absolute_differences(*_rows_and_columns(rows, others, rows.dtype), is_lower)


def hamming(rows: Floats, others: Floats) -> Floats:
    """The share of the features that differ, which are compared in single precision."""
    counts = loops.mismatches(*_rows_and_columns(rows, others, np.float32))
    return np.asarray(np.divide(counts, rows.shape[1], dtype=rows.dtype))


def _rows_and_columns(rows: Floats, others: Floats, dtype: DTypeLike) -> tuple[Floats, Floats]:
    if rows.shape[1] != others.shape[1]:
        raise ValueError("The rows and the centres have different numbers of features.")
    return np.array(rows, dtype, order="C"), np.array(others.T, dtype, order="C")


def typical_distance(distances: Floats) -> float:
    """The median positive distance, from a regular sample of a square matrix.

    Neither a wild row nor a mass of identical rows moves it.
    """
    step = max(1, len(distances) // 64)
    for block in (distances[::step, ::step], distances[:1]):
        positive = block[block > 0]
        if positive.size:
            middle = positive.size // 2
            return float(np.partition(positive, middle)[middle])
    return 1.0


def without_noise(distances: Floats, bits: int) -> Floats:
    """Keep only the leading bits, so that row order and not rounding error breaks ties."""
    mantissas, exponents = np.frexp(distances)
    return np.asarray(np.ldexp(np.rint(np.ldexp(mantissas, bits)), exponents - bits))


# k = exp(−distance / (2 σ^power))
_RADIAL: dict[str, tuple[KernelFunction, int]] = {
    "rbf": (squared_euclidean, 2),
    "exponential": (euclidean, 1),
    "laplacian": (manhattan, 1),
    "hamming": (hamming, 1),
}
KERNEL_NAMES = (*_RADIAL, "linear", "precomputed")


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

    def lower_pairwise(self, points: Floats) -> Floats:
        """Of the points with themselves. Only the lower triangle is sure to be filled."""
        if self.family == "laplacian":
            return manhattan(points, points, is_lower=True)
        return self.pairwise(points, points)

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
        if not (self.is_radial and block.dtype == np.float32):
            return self.values(block, out=block)
        loops.decay(block, self.rate, block.shape[1], block)
        return block

    def lower_values(self, pairwise: Floats, out: Floats, start: int = 0) -> None:
        """Rows of a Gram matrix's lower triangle, from row `start` on, with zeros above it."""
        if self.is_radial:
            loops.decay(pairwise, self.rate, start, out)
        else:
            out[...] = np.tril(pairwise, start)

    def slopes(self, pairwise: Floats, values: Floats) -> Floats:
        """For a Euclidean kernel, the w for which the gradient of k(x_i, z_j) is w_ij (z_j − x_i).

        The exponential kernel has a cusp at distance 0, where the mean of its slopes is 0.
        """
        if self.power == 2:
            return 2 * self.rate * values
        return np.asarray(self.rate * values / np.where(pairwise > 0, pairwise, np.inf))

    def gradients(self, points: Floats, centres: Floats, coefficients: Floats) -> Floats:
        """The Jacobians of x ↦ k(x, centres) · coefficients: points × features × outputs."""
        if self.family == "linear":
            return np.tile(centres.T @ coefficients, (len(points), 1, 1))
        if not self.is_radial:
            steps = 1e-5 * np.maximum(np.ptp(centres, axis=0), np.finfo(float).tiny ** 0.25)
            # Forward steps stay in the domain of kernels that need non-negative input.
            changes = (self(x + np.diag(steps), centres) - self(x[None], centres) for x in points)
            return np.array([change @ coefficients / steps[:, None] for change in changes])
        pairwise = self.pairwise(points, centres)
        values = self.values(pairwise, out=np.empty_like(pairwise))
        if self.family == "laplacian":
            pairs = zip(points, self.rate * values[:, :, None] * coefficients, strict=True)
            return np.array([np.sign(centres - point).T @ weighted for point, weighted in pairs])
        weighted = self.slopes(pairwise, values)[:, None] * coefficients.T
        pulls = (
            np.tensordot(weighted, centres, 1) - weighted.sum(axis=2)[..., None] * points[:, None]
        )
        return np.asarray(pulls.transpose(0, 2, 1))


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
