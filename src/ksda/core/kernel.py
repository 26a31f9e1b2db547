"""Kernels, which say how alike two rows are, and the Gram matrices that solvers make of them.

`Kernel` is the interface. Most kernels fall with a distance, and so have a width σ. `KERNELS` lists
those that a user can name.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike

from ksda._utils.arrays import Floats, Indices, KernelFunction, row_blocks
from ksda._utils.workers import in_parallel
from ksda.core import loops
from ksda.core.distances import TILE, hamming, manhattan, squared_euclidean


@dataclass(frozen=True)
class Kernel(ABC):
    """A similarity k(x, z) between rows, whose Gram matrices are positive semi-definite.

    A kernel is computed in two steps: `pairwise` does the costly part, which does not depend on
    the width σ, and `values` turns that into k. A search for σ then repeats only the second step.

    The first argument is n rows × d features, and the second is m centres × d, as `centres` makes
    them. The result is n × m, and neither argument is written. For every kernel:

        kernel(rows, centres) == kernel.values(kernel.pairwise(rows, centres), out)

    A kernel without a width needs only a `name` and `pairwise`, which is then k itself. One with a
    width extends `RadialKernel`. The fields of a subclass are what a model file stores.
    """

    name: ClassVar[str]
    power: ClassVar[int] = 0  # k depends on `pairwise` / σ^power
    has_gradient: ClassVar[bool] = True  # if not, importances are measured by swapping values
    may_centre: ClassVar[bool] = True  # whether moving all rows alike leaves a fit as it is

    @abstractmethod
    def pairwise(self, rows: Floats, centres: Floats) -> Floats:
        """Rows × centres: the part of k that does not depend on σ."""

    def values(self, pairwise: Floats, out: Floats) -> Floats:
        """Turn a block from `pairwise` into kernel values. `out` may be that block."""
        out[...] = pairwise
        return out

    def __call__(self, rows: Floats, centres: Floats) -> Floats:
        """Rows × centres of kernel values."""
        return self.pairwise(rows, centres)

    def centres(self, features: Floats, positions: Indices) -> Floats:
        """Training rows in the form of the second argument. `positions` are their row numbers."""
        return features

    def gradients(self, points: Floats, centres: Floats, coefficients: Floats) -> Floats:
        """The derivatives of x ↦ k(x, centres) · coefficients, as points × features × outputs.

        `coefficients` is centres × outputs. This version takes finite differences.
        """
        steps = 1e-5 * np.maximum(np.ptp(centres, axis=0), np.finfo(float).tiny ** 0.25)
        # Forward steps stay in the domain of kernels that need non-negative input.
        changes = (self(x + np.diag(steps), centres) - self(x[None], centres) for x in points)
        return np.array([change @ coefficients / steps[:, None] for change in changes])

    @property
    def parameter(self) -> str | KernelFunction:
        """The value of an estimator's `kernel` that asks for this one."""
        return self.name

    @property
    def width(self) -> float | None:
        """σ, if the kernel has one."""
        return None

    def with_sigma(self, sigma: float) -> Self:
        """A copy with this width. A kernel that has none stays as it is."""
        return self

    def widened(self, factor: float) -> Self:
        return self.with_sigma(factor * (self.width or 1.0))

    def sigma_at(self, distance: float) -> float:
        """The σ at which rows with this `pairwise` value have a kernel value of 1/e."""
        return 1.0

    def with_unit_width(self) -> tuple[float, Self]:
        """A factor c and a kernel u of width 1, such that u(c·x, c·z) = k(x, z)."""
        return 1.0, self

    def size(self, pairwise: Floats) -> float:
        """The scale of the kernel's values, from a square `pairwise`. A ridge is a multiple of it.

        Here it is the median squared distance from a row to the rows' mean, in feature space.
        """
        spreads = np.abs(np.diag(pairwise) - 2 * pairwise.mean(axis=1) + pairwise.mean())
        return float(np.median(spreads[spreads > 0])) if spreads.any() else 1.0

    def distances(self, pairwise: Floats) -> Floats:
        """From a square `pairwise`, values that rank pairs of rows by their distance."""
        distances = np.diag(pairwise)[:, None] - 2 * pairwise
        distances += np.diag(pairwise)
        return np.asarray(np.maximum(distances, 0.0, out=distances))

    def lower_pairwise(self, points: Floats) -> Floats:
        """`pairwise` of the points with themselves. Only its lower triangle need be filled."""
        return self.pairwise(points, points)

    def lower_values(self, pairwise: Floats, out: Floats, start: int = 0) -> None:
        """Like `values`, for a strip of a Gram matrix whose first row is number `start`.

        Only the lower triangle is filled, and the rest of `out` is set to 0.
        """
        out[:, : pairwise.shape[1]], out[:, pairwise.shape[1] :] = np.tril(pairwise, start), 0

    def values_and_slopes(self, pairwise: Floats, out: Floats, *, may_round: bool) -> None:
        """Write k to out[0], and dk / d log σ to out[1], as the criteria need them.

        A constant may be taken off k, which changes no criterion. `may_round` allows float32.
        """
        out[0], out[1] = pairwise, 0.0


# --- Kernels that fall with a distance ---


@dataclass(frozen=True)
class RadialKernel(Kernel):
    """k = exp(−rate · distance), with rate = 1 / (2 σ^power). `pairwise` is the distance."""

    sigma: float = 1.0

    power: ClassVar[int] = 1

    @property
    def width(self) -> float:
        return self.sigma

    @property
    def rate(self) -> float:
        return 0.5 / self.sigma**self.power

    def with_sigma(self, sigma: float) -> Self:
        return replace(self, sigma=float(sigma))

    def sigma_at(self, distance: float) -> float:
        return float((distance / 2) ** (1 / self.power))

    def with_unit_width(self) -> tuple[float, Self]:
        return 1 / self.sigma, self.with_sigma(1.0)

    def size(self, pairwise: Floats) -> float:
        return 1.0

    def distances(self, pairwise: Floats) -> Floats:
        return pairwise

    def values(self, pairwise: Floats, out: Floats) -> Floats:
        np.multiply(pairwise, -self.rate, out=out)
        # Smaller values would only add subnormal numbers, which are very slow.
        np.maximum(out, -25.0 if out.dtype == np.float32 else -60.0, out=out)
        return np.asarray(np.exp(out, out=out))

    def __call__(self, rows: Floats, centres: Floats) -> Floats:
        block = self.pairwise(rows, centres)
        if block.dtype != np.float32:
            return self.values(block, out=block)
        loops.decay(block, self.rate, block.shape[1], block)
        return block

    def lower_values(self, pairwise: Floats, out: Floats, start: int = 0) -> None:
        loops.decay(pairwise, self.rate, start, out)

    def values_and_slopes(self, pairwise: Floats, out: Floats, *, may_round: bool) -> None:
        # At a large σ every k is nearly 1, and the criteria's sums would cancel. So k − 1 is used.
        exponents = np.empty(pairwise.shape, np.float32 if may_round else np.float64)
        # Only the product is rounded: in extreme units, each factor is beyond float32's range.
        np.multiply(pairwise, -self.rate, out=exponents)
        np.maximum(exponents, -60.0, out=exponents)
        if may_round:  # expm1 has no vector code on many processors, and is then far slower
            np.subtract(np.exp(exponents), 1.0, out=out[0], dtype=np.float64)
        else:
            np.expm1(exponents, out=out[0])
        np.add(out[0], 1.0, out=out[1])
        exponents *= -self.power
        out[1] *= exponents


class _EuclideanKernel(RadialKernel):
    @abstractmethod
    def slopes(self, pairwise: Floats, values: Floats) -> Floats:
        """The w for which the gradient of k(x_i, z_j) in x_i is w_ij (z_j − x_i)."""

    def gradients(self, points: Floats, centres: Floats, coefficients: Floats) -> Floats:
        pairwise = self.pairwise(points, centres)
        values = self.values(pairwise, out=np.empty_like(pairwise))
        weighted = self.slopes(pairwise, values)[:, None] * coefficients.T
        pulls = np.tensordot(weighted, centres, 1)
        pulls -= weighted.sum(axis=2)[..., None] * points[:, None]
        return np.asarray(pulls.transpose(0, 2, 1))


class RBF(_EuclideanKernel):
    """exp(−‖x − z‖² / 2σ²)."""

    name, power = "rbf", 2

    def pairwise(self, rows: Floats, centres: Floats) -> Floats:
        return squared_euclidean(rows, centres)

    def slopes(self, pairwise: Floats, values: Floats) -> Floats:
        return 2 * self.rate * values


class Exponential(_EuclideanKernel):
    """exp(−‖x − z‖ / 2σ)."""

    name = "exponential"

    def pairwise(self, rows: Floats, centres: Floats) -> Floats:
        return squared_euclidean(rows, centres, is_root=True)

    def slopes(self, pairwise: Floats, values: Floats) -> Floats:
        # The kernel has a cusp at distance 0, where its slopes average to 0.
        return np.asarray(self.rate * values / np.where(pairwise > 0, pairwise, np.inf))

    def distance_shares(self, points: Floats, pairwise: Floats, weights: Floats) -> Floats:
        """For each feature, its part of the distances of all pairs of points, summed by `weights`.

        A feature's part of a distance is the distance's derivative in the logarithm of its scale.
        `weights` is 0 above the diagonal, and is overwritten.
        """
        weights /= np.where(pairwise > 0, pairwise, np.inf)
        totals = weights.sum(axis=0) + weights.sum(axis=1)
        weights.flat[:: len(weights) + 1] -= totals / 2
        return np.asarray(-2 * np.einsum("ij,ij->j", weights @ points, points))


class Laplacian(RadialKernel):
    """exp(−‖x − z‖₁ / 2σ), on the sum of absolute differences."""

    name = "laplacian"

    def pairwise(self, rows: Floats, centres: Floats) -> Floats:
        return manhattan(rows, centres)

    def lower_pairwise(self, points: Floats) -> Floats:
        return manhattan(points, points, is_lower=True)

    def distance_shares(self, points: Floats, pairwise: Floats, weights: Floats) -> Floats:
        """As for `Exponential`."""
        shares = np.zeros(points.shape[1])
        loops.add_weighted_differences(np.ascontiguousarray(points.T), weights, shares)
        return shares

    def gradients(self, points: Floats, centres: Floats, coefficients: Floats) -> Floats:
        slopes = self.rate * self(points, centres)[:, :, None] * coefficients
        return np.array([np.sign(centres - x).T @ w for x, w in zip(points, slopes, strict=True)])


class Hamming(RadialKernel):
    """exp(−h / 2σ), where h is the share of the features that differ."""

    name, has_gradient = "hamming", False

    def pairwise(self, rows: Floats, centres: Floats) -> Floats:
        return hamming(rows, centres)

    def with_unit_width(self) -> tuple[float, Self]:
        return 1.0, self  # no factor changes which features differ


# --- Kernels without a width: the linear one, and those that the caller supplies ---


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


KERNELS: dict[str, Kernel] = {
    kernel.name: kernel
    for kernel in (RBF(), Exponential(), Laplacian(), Hamming(), Linear(), Precomputed())
}


def kernel_for(parameter: str | KernelFunction) -> Kernel:
    return CallableKernel(parameter) if callable(parameter) else KERNELS[parameter]


# --- Square matrices of all rows with each other. devices.py has those against other centres ---


_ROWS_AT_ONCE, _STRIP_ROWS = 600, 192


def rows_a_block(n_features: int, max_memory: int, most: int) -> int:
    """How many rows to take at once, so that a thread uses a small share of `max_memory` bytes."""
    values = min(max_memory // 256, 2**22)
    return max(min(values // max(n_features, TILE // 8), most), 1)


def pairwise_square(kernel: Kernel, points: Floats, centres: Floats) -> Floats:
    """`Kernel.pairwise` of rows with themselves: half is computed, half mirrored."""
    if len(points) <= _ROWS_AT_ONCE:
        return np.ascontiguousarray(kernel.pairwise(points, centres))
    matrix = np.empty((len(points), len(points)), points.dtype)

    def fill(strip: slice) -> None:
        block = kernel.pairwise(points[strip], centres[: strip.stop])
        matrix[strip, : strip.stop] = block
        matrix[: strip.start, strip] = block[:, : strip.start].T

    in_parallel(fill, row_blocks(len(points), _STRIP_ROWS)[::-1])
    return matrix


def lower_gram(kernel: Kernel, points: Floats, centres: Floats, dtype: DTypeLike) -> Floats:
    """The Gram matrix's lower triangle, with zeros above. `centres` are the same rows."""
    matrix = np.empty((len(points), len(points)), dtype)
    if len(points) <= _ROWS_AT_ONCE:  # in one piece, BLAS sees that the product is symmetric
        kernel.lower_values(kernel.pairwise(points, centres), matrix)
        return matrix

    def fill(strip: slice) -> None:
        block = kernel.pairwise(points[strip], centres[: strip.stop])
        kernel.lower_values(block, matrix[strip], strip.start)

    in_parallel(fill, row_blocks(len(points), _STRIP_ROWS)[::-1])
    return matrix
