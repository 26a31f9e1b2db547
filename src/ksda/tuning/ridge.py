"""The search for the ridge α that minimises the held-out loss."""

import math
from dataclasses import replace

import numpy as np

from ksda.kernels.functions import Kernel
from ksda.solvers.members import Member
from ksda.training import FEW_ROWS
from ksda.tuning.judge import TIE, Judge
from ksda.views import View

_STARTING_ALPHA = 0.2
# α is searched between these multiples of the kernel's scale.
SMALLEST_ALPHA = 1e-7
_LARGEST_ALPHA = 1e3
# A step that gains less than this share of the loss ends the walk: the curve has gone flat.
_WORTHWHILE = 0.002


def _kernel_scale(judge: Judge, view: View, kernel: Kernel) -> float:
    """1 for a radial kernel; otherwise a typical squared distance from the mean row."""
    if kernel.is_radial:
        return 1.0
    gram = judge.data.pairwise(view, kernel, judge.workers)
    spreads = np.abs(np.diag(gram) - 2 * gram.mean(axis=1) + gram.mean())
    return float(np.median(spreads[spreads > 0])) if spreads.any() else 1.0


def starting_alpha(judge: Judge, view: View, kernel: Kernel) -> float:
    return _STARTING_ALPHA * _kernel_scale(judge, view, kernel)


def best_ridge(judge: Judge, member: Member) -> Member:
    """Search from scratch."""
    return search_ridge(
        judge, replace(member, alpha=starting_alpha(judge, member.view, member.kernel))
    )


def search_ridge(judge: Judge, start: Member, step: float = 8.0) -> Member:
    """Walk downhill from `start.alpha` in factors of `step`, then try a parabola's vertex."""
    scale = _kernel_scale(judge, start.view, start.kernel)

    def at(power: float) -> Member:
        return replace(start, alpha=start.alpha * step**power)

    def loss(power: float) -> float:
        return judge([at(power)])[0]

    # Candidates are judged in pairs, which two cores fit in little more than the time of one.
    judge([at(0), at(-1)] if start not in judge.losses else [at(-1), at(1)])
    direction = -1 if loss(-1) < loss(0) * (1 - TIE) else 1
    best = min(direction, 0)
    while SMALLEST_ALPHA <= at(best + direction).alpha / scale <= _LARGEST_ALPHA:
        if at(best + direction) not in judge.losses and len(judge.data) <= FEW_ROWS:
            judge([at(best + direction), at(best + 2 * direction)])
        if math.isfinite(loss(best)) and not loss(best + direction) < loss(best) * (
            1 - _WORTHWHILE
        ):
            break
        best += direction

    around = [at(power) for power in (best, best - 1, best + 1) if at(power) in judge.losses]
    if len(around) == 3:
        middle, below, above = judge(around)
        curvature = below - 2 * middle + above
        if middle <= min(below, above) and TIE * middle < curvature < math.inf:
            # Rounded, so that rounding error in the losses does not reach α.
            vertex = round(2 * (below - above) / curvature) / 4
            around.append(at(best + vertex))
    return judge.best(around)
