"""The members of a model, and solving them on rows in memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from ksda._utils.arrays import Floats
from ksda._utils.workers import SERIAL, Workers
from ksda.core.folds import Folds, merge_folds
from ksda.core.kernels.base import Kernel
from ksda.core.representations.cross_fitted import CrossFitted
from ksda.core.representations.on_block import Block
from ksda.core.representations.scalings import Scaling
from ksda.core.solvers.base import Features, Solution, Solver
from ksda.core.solvers.exact import ExactSolver


@dataclass(frozen=True)
class Member:
    """One kernel ridge regression. A model adds up the scores of a few.

    `block` holds the columns that the representation is meant for, or None if that is all of them.
    """

    representation: Scaling | CrossFitted
    kernel: Kernel
    alpha: float
    solver: Solver = ExactSolver()  # noqa: RUF009  # it is immutable
    block: Block | None = None

    @property
    def scaling(self) -> Scaling:
        """The representation for new rows."""
        return self.representation.whole

    @property
    def sees_labels(self) -> bool:
        return self.representation.sees_labels

    @property
    def by_fold(self) -> list["Member"]:
        """The members whose held-out scores can be trusted: itself, or one for each fold."""
        return [replace(self, representation=each) for each in self.representation.by_fold]

    @contextmanager
    def explaining_failure(self) -> Iterator[None]:
        """For a solve that must succeed, so that a failure is the user's to hear of."""
        try:
            yield
        except np.linalg.LinAlgError:
            raise ValueError(
                f"The Gram matrix plus alpha={self.alpha:.3g} is not positive definite. Raise "
                "alpha; if the kernel is your own, check that it is positive semi-definite."
            ) from None


def solve_members(
    members: list[Member],
    features_under: Callable[[Scaling], Features],
    targets: Floats,
    folds: Folds,
    workers: Workers = SERIAL,
    *,
    parallel: bool = False,
) -> list[Solution]:
    """A cross-fitted member is solved once for new rows, and once more for each fold's scores."""

    def solve(member: Member) -> Solution:
        features, solver = features_under(member.scaling), member.solver
        with member.explaining_failure():
            return solver.solve(member.kernel, features, targets, member.alpha, folds, workers)

    needed = list(dict.fromkeys(each for member in members for each in (member, *member.by_fold)))
    solutions = workers.map(solve, needed, parallel=parallel, label="Solving")
    solved = dict(zip(needed, solutions, strict=True))
    return [
        replace(
            solved[member],
            held_out=merge_folds([solved[each].held_out for each in member.by_fold], folds.numbers),
        )
        for member in members
    ]
