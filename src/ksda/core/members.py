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
    """One kernel ridge regression. A model is a weighted sum of the scores of a few.

    For X of n rows × columns, the representation r gives n × features, and the member's scores are

        kernel(r(X), centres) · A + b        (n × outputs)

    The `solver` finds the centres, A and b from the training rows, with the ridge `alpha`. The
    local solver has one such sum in each cell. A member only describes the regression, and is
    hashable, so that a search can remember its result. `solve_members` gives its `Solution`.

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
        """Turn a failed factorisation into an error that tells the user what to change.

        A search does without this, since it can simply pass over a candidate that fails.
        """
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
    """Each member's solution. `features_under(scaling)` gives the training rows' features.

    A cross-fitted member is solved once for new rows, and once more for each fold's scores.
    """

    solved: dict[Member, Solution] = {}

    def held_out(member: Member) -> Floats:
        features, solver = features_under(member.scaling), member.solver
        with member.explaining_failure():
            solution = solver.solve(member.kernel, features, targets, member.alpha, folds, workers)
        if member in members:  # a fold's solution is let go, since it holds a copy of all the rows
            solved[member] = solution
        return solution.held_out

    needed = list(dict.fromkeys(each for member in members for each in (member, *member.by_fold)))
    results = workers.map(held_out, needed, parallel=parallel, label="Solving")
    scores = dict(zip(needed, results, strict=True))
    return [
        replace(solved[m], held_out=merge_folds([scores[own] for own in m.by_fold], folds.numbers))
        for m in members
    ]
