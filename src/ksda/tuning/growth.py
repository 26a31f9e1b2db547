"""The default on many rows: local members for the detail, and a global one that grows as it gains.

They are weighed by log loss. Squared error would favour local members even where they misclassify
more rows, because they match the easy rows' targets so closely.
"""

from dataclasses import replace

import numpy as np

from ksda.classifiers.calibrated import likeliest_mix
from ksda.solvers.base import Growth, Member, Problem, Solution, Solver
from ksda.solvers.nystrom.preconditioner import unspanned_variance
from ksda.tuning import policy
from ksda.tuning.local import local_members
from ksda.tuning.plan import Plan
from ksda.tuning.stacking import squared_error

Solutions = dict[Member, Solution]


def grow(
    plan: Plan, growth: Growth, solver: Solver, problem: Problem
) -> tuple[dict[Member, float], Solutions]:
    """The weights of the members worth keeping, the heaviest first, and their solutions."""
    samples, workers, is_quick = (
        problem.samples,
        problem.cache.workers,
        problem.job.settings.is_quick,
    )
    leader = plan.frugal_leader
    candidates = [
        member
        for member in plan.candidates
        if member.kernel.family in ("rbf", "laplacian", "exponential")
        and len(member.representation.scale) <= growth.widest
    ]
    with workers.progress.stage("Tuning in cells"):
        members = local_members(candidates, samples, is_quick, problem.random, workers)
    local = solutions = dict(zip(members, solver.solve(members, problem), strict=True))

    # Fewer landmarks than features could not even follow a linear boundary.
    least = policy.LANDMARKS_A_FEATURE * np.count_nonzero(leader.representation.scale)
    counts, loss = [m for m in growth.landmarks if m >= least] or growth.landmarks[-1:], np.inf
    for count in counts[: 1 if is_quick else None]:
        member = _on_landmarks(leader, count, problem)
        grown = local | {member: solver.solve([member], problem)[0]}
        before, (weights, loss) = loss, _mixed(grown, problem)
        solutions = grown if loss < before else solutions
        is_promising = policy.LOSS_TO_GROW < loss < (1 - policy.LANDMARK_GAIN) * before
        if not is_promising or weights.get(member, 0) < policy.WEIGHT_TO_GROW:
            break

    truth = samples.calibration.class_indicators, samples.weights
    errors = {m: squared_error(problem.class_scores(s), *truth) for m, s in solutions.items()}
    plan.record.add_members(errors, "all rows")
    return _without_negligible(solutions, problem), solutions


def _on_landmarks(member: Member, count: int, problem: Problem) -> Member:
    """What the landmarks cannot span acts as noise, which the ridge has to absorb."""
    alpha = member.alpha
    if member.kernel.is_radial and count < problem.job.n_rows:
        alpha += unspanned_variance(problem.samples.tuning.X, member, count)
    return replace(member, alpha=alpha, n_landmarks=count)


def _mixed(solutions: Solutions, problem: Problem) -> tuple[dict[Member, float], float]:
    """The members' weights, and the held-out log loss of their sum."""
    samples, members = problem.samples, list(solutions)
    scores = np.array(list(map(problem.class_scores, solutions.values())))
    slopes, loss = likeliest_mix(scores, samples.calibration.labels, samples.weights)
    shares = (slopes / slopes.sum()).round(2)  # so that rounding error does not reach the model
    order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    return {members[i]: float(shares[i] / shares.sum()) for i in order}, loss


def _without_negligible(solutions: Solutions, problem: Problem) -> dict[Member, float]:
    """Drop the lightest member for as long as that costs next to nothing."""
    weights, least = _mixed(solutions, problem)
    while len(weights) > 1:
        fewer, loss = _mixed({m: solutions[m] for m in list(weights)[:-1]}, problem)
        if loss > (1 + policy.NEGLIGIBLE_GAIN) * least:
            break
        weights = fewer
    return weights
