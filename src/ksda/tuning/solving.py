"""Solving a plan on all the rows, and revising its weights by their held-out scores."""

from dataclasses import replace

from ksda.solvers.base import Problem, Solution, Solver
from ksda.tuning.growth import grow
from ksda.tuning.plan import Plan
from ksda.tuning.stacking import stack


def solve_plan(plan: Plan, solver: Solver, problem: Problem) -> tuple[Plan, list[Solution]]:
    if growth := solver.growth(problem.job, plan.frugal_leader):
        weights, solutions = grow(plan, growth, solver, problem)
    else:
        weights, members, samples = plan.weights, list(plan.weights), problem.samples
        solutions = dict(zip(members, solver.solve(members, problem), strict=True))
        if len(members) > 1 and not plan.is_settled:
            scores = {member: problem.class_scores(each) for member, each in solutions.items()}
            targets = samples.calibration.class_indicators
            weights = stack(scores, targets, samples.weights, len(members))
    return replace(plan, weights=weights), [solutions[member] for member in weights]
