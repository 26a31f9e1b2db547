"""Solving a plan on all the rows, and revising it by what their held-out scores show."""

from dataclasses import replace

import numpy as np

from ksda._utils.arrays import indicators
from ksda.solvers.base import Growth, Member, Problem, Solution, Solver
from ksda.solvers.nystrom.preconditioner import unspanned_variance
from ksda.tuning import policy
from ksda.tuning.local import local_members
from ksda.tuning.plan import Plan
from ksda.tuning.stacking import squared_error, stack

Solutions = dict[Member, Solution]


def solve_plan(plan: Plan, solver: Solver, problem: Problem) -> tuple[Plan, list[Solution]]:
    if growth := solver.growth(problem.job):
        solutions = _grown(plan, growth, solver, problem)
    else:
        solutions = _solved(list(plan.weights), solver, problem)
    if growth or not (plan.is_settled or len(solutions) == 1):
        plan = replace(plan, weights=_stacked(solutions, problem)[0])
    return plan, [solutions[member] for member in plan.weights]


def _solved(members: list[Member], solver: Solver, problem: Problem) -> Solutions:
    return dict(zip(members, solver.solve(members, problem), strict=True))


def _stacked(solutions: Solutions, problem: Problem) -> tuple[dict[Member, float], float]:
    """The members' weights, and the held-out loss of their sum."""
    by_class = indicators(problem.targets.classes, problem.job.n_classes)
    scores = {member: solution.held_out @ by_class for member, solution in solutions.items()}
    targets, row_weights = problem.samples.calibration.class_indicators, problem.samples.weights
    weights = stack(scores, targets, row_weights, len(scores))
    terms = (weight * scores[member] for member, weight in weights.items())
    return weights, squared_error(sum(terms, next(terms)), targets, row_weights)


def _grown(plan: Plan, growth: Growth, solver: Solver, problem: Problem) -> Solutions:
    """Local members for the detail, and the leader on more landmarks for as long as they gain."""
    workers, is_quick = problem.cache.workers, problem.job.settings.is_quick
    candidates = [
        member
        for member in plan.candidates
        if member.kernel.family in ("rbf", "laplacian", "exponential")
        and len(member.representation.scale) <= growth.widest
    ]
    with workers.progress.stage("Tuning in cells"):
        members = local_members(candidates, problem.samples, is_quick, problem.random, workers)
    local = solutions = _solved(members, solver, problem)

    # Fewer landmarks than features could not even follow a linear boundary.
    least = policy.LANDMARKS_A_FEATURE * np.count_nonzero(plan.leader.representation.scale)
    counts, loss = [m for m in growth.landmarks if m >= least] or growth.landmarks[-1:], np.inf
    for count in counts[: 2 if is_quick else None]:
        member = _on_landmarks(plan.leader, count, problem)
        grown = local | _solved([member], solver, problem)
        before, (weights, loss) = loss, _stacked(grown, problem)
        solutions = grown if loss < before else solutions
        has_gained = loss < (1 - policy.LANDMARK_GAIN) * before
        if not has_gained or weights.get(member, 0) < policy.WEIGHT_TO_GROW:
            break
    losses = {member: _stacked({member: each}, problem)[1] for member, each in solutions.items()}
    plan.record.add_members(losses, "all rows")
    return _without_negligible(solutions, problem)


def _without_negligible(solutions: Solutions, problem: Problem) -> Solutions:
    """Drop the lightest member for as long as that costs next to nothing."""
    weights, least = _stacked(solutions, problem)
    while len(weights) > 1:
        fewer, loss = _stacked({m: solutions[m] for m in list(weights)[:-1]}, problem)
        if loss > (1 + policy.NEGLIGIBLE_GAIN) * least:
            break
        weights = fewer
    return {member: solutions[member] for member in weights}


def _on_landmarks(member: Member, count: int, problem: Problem) -> Member:
    """What the landmarks cannot span acts as noise, which the ridge has to absorb."""
    alpha = member.alpha
    if member.kernel.is_radial and count < problem.job.n_rows:
        alpha += unspanned_variance(problem.samples.tuning.X, member, count)
    return replace(member, alpha=alpha, n_landmarks=count)
