"""The interface of a kernel."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from ksda._utils.arrays import Floats, Indices, KernelFunction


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
    # The local solver predicts by `loops.add_cell_sums`, which computes its own distances. This
    # tells it whether to square the differences, and whether to take the root of their sum.
    # It is None for a kernel that the local solver cannot use.
    form_in_cells: ClassVar[tuple[bool, bool] | None] = None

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
