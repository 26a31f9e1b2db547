"""The interface of a solver.

A solver does kernel ridge regression with an intercept. Given targets Y, weights w and a ridge α,
it finds the f in the kernel's feature space, and the b, that minimise

    Σ_i w_i ‖Y_i − f(x_i) − b‖² + α ‖f‖²

That is all that discriminant analysis needs: see core/discriminant.py.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Protocol, Self

from ksda._utils.arrays import Floats
from ksda.core.devices import PROCESSOR, Device, Placed
from ksda.core.kernel import Kernel
from ksda.core.rows import Folds


class Features(Protocol):
    """Rows × features: an array, or anything whose rows can be sliced as an array's can."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Expansion(ABC):
    """A fitted function of the features, built from kernel values with some training rows."""

    kernel: Kernel
    centres: Floats

    rows_at_once: ClassVar[int] = 512  # the most that it is worth answering in one call

    @abstractmethod
    def __call__(self, points: Floats) -> Floats:
        """Points × outputs."""

    @abstractmethod
    def gradients(self, points: Floats) -> Floats:
        """Each output's derivative along each feature, as points × features × outputs."""

    @abstractmethod
    def times(self, matrix: Floats) -> Self:
        """The function whose outputs are these, multiplied by the matrix."""

    def on(self, device: Device) -> Self:
        """The same function, computed on that device if it can be."""
        return self


@dataclass(frozen=True, eq=False)
class KernelExpansion(Expansion):
    """The function x ↦ k(x, centres) · coefficients + intercept. No model stores its `device`."""

    coefficients: Floats
    intercept: Floats
    device: Device = PROCESSOR

    def __call__(self, points: Floats) -> Floats:
        device, arrays = self.device, (points, self.centres, self.coefficients)
        with device.explaining_failure():
            if device.is_card:
                arrays = device.put(points, device.xp.float64), *self._on_card
            return device.multiply(self.kernel, *arrays) + self.intercept

    def on(self, device: Device) -> Self:
        return self if device.name == self.device.name else replace(self, device=device)

    @cached_property
    def _on_card(self) -> tuple[Placed, Placed]:
        """The centres and the coefficients, which stay there from one call to the next."""
        put, double = self.device.put, self.device.xp.float64
        return put(self.centres, double), put(self.coefficients, double)

    def gradients(self, points: Floats) -> Floats:
        return self.kernel.gradients(points, self.centres, self.coefficients)

    def times(self, matrix: Floats) -> Self:
        return replace(
            self, coefficients=self.coefficients @ matrix, intercept=self.intercept @ matrix
        )


@dataclass(frozen=True, eq=False)
class Solution:
    """`expansion` is the fitted function f + b. The other two are rows × outputs.

    `fitted` holds the training rows' scores under that function. `held_out` holds each row's
    scores under a fit that did not see the row's unit.
    """

    expansion: Expansion
    fitted: Floats
    held_out: Floats


class Solver(ABC):
    """One way to minimise Σ_i w_i ‖Y_i − f(x_i) − b‖² + α ‖f‖², exactly or nearly."""

    suffix: ClassVar[str] = ""  # for the names in `members_`

    @abstractmethod
    def solve(
        self, kernel: Kernel, features: Features, targets: Floats, alpha: float, folds: Folds
    ) -> Solution:
        """Fit n rows. `features` is n × d, `targets` is Y, and w is `folds.weights`.

        Y is n × outputs, with a single 1 in each row and 0 elsewhere. No argument is written.

        A row's held-out score must not depend on the targets of its own unit, except through the
        mean of all the targets (see `ridge.with_common_mean`). A solver may hold out each unit by
        itself, or the unit's whole fold.

        Raises LinAlgError if the Gram matrix plus the ridge is not positive definite.
        """
