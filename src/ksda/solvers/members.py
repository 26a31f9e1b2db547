"""A member of the committee: one kernel ridge regression, and how to fit it exactly."""

from dataclasses import dataclass, replace

import numpy as np

from ksda.arrays import Floats, Precision
from ksda.compute.workers import Workers
from ksda.kernels.functions import Kernel
from ksda.solvers.exact import RidgeFit, held_out_scores, solve_exactly
from ksda.training import TrainingSet
from ksda.views import View


@dataclass(frozen=True)
class Member:
    """When `view` was learned from the labels, `blind_views[f]` was learned without fold f."""

    view: View
    kernel: Kernel
    alpha: float
    blind_views: tuple[View, ...] = ()

    @property
    def judged_views(self) -> tuple[View, ...]:
        """The views whose held-out scores can be trusted, each on its own fold."""
        return self.blind_views or (self.view,)


@dataclass(frozen=True, eq=False)
class Expansion:
    """The function x ↦ k(view(x), centres) · coefficients + intercept."""

    view: View
    kernel: Kernel
    centres: Floats
    coefficients: Floats
    intercept: Floats

    def times(self, matrix: Floats) -> "Expansion":
        return replace(
            self, coefficients=self.coefficients @ matrix, intercept=self.intercept @ matrix
        )


def fit_view(
    data: TrainingSet,
    member: Member,
    view: View,
    targets: Floats,
    workers: Workers,
    dtype: Precision = np.float64,
) -> RidgeFit:
    pairwise = data.pairwise(view, member.kernel, workers)
    return solve_exactly(
        pairwise, member.kernel, member.alpha, targets, data.holdout, workers, dtype
    )


def honest_scores(data: TrainingSet, refits: list[Floats], targets: Floats) -> Floats:
    """Held-out scores from the refits of a member's `judged_views`."""
    chosen = refits[0] if len(refits) == 1 else np.choose(data.folds[:, None], refits)
    return held_out_scores(chosen, targets, data.holdout)


def not_positive_definite(member: Member) -> ValueError:
    return ValueError(
        f"The Gram matrix plus alpha={member.alpha:.3g} is not positive definite. Raise alpha; "
        "if the kernel is your own, check that it is positive semi-definite."
    )
