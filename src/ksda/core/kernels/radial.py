"""Kernels that fall with a distance: k = exp(−distance / (2 σ^power))."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from ksda._utils.arrays import Floats
from ksda.core.kernels import loops
from ksda.core.kernels.base import Kernel
from ksda.core.kernels.distances import hamming, manhattan, squared_euclidean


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

    name, power, form_in_cells = "rbf", 2, (True, False)

    def pairwise(self, rows: Floats, centres: Floats) -> Floats:
        return squared_euclidean(rows, centres)

    def slopes(self, pairwise: Floats, values: Floats) -> Floats:
        return 2 * self.rate * values


class Exponential(_EuclideanKernel):
    """exp(−‖x − z‖ / 2σ)."""

    name, form_in_cells = "exponential", (True, True)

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

    name, form_in_cells = "laplacian", (False, False)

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
