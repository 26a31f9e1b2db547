"""The committee's weighted regression, solved exactly on all rows."""

from dataclasses import dataclass

import numpy as np

from ksda.arrays import Floats
from ksda.compute.workers import Workers
from ksda.solvers.exact import RidgeFit
from ksda.solvers.members import Expansion, Member, fit_view, honest_scores, not_positive_definite
from ksda.training import TrainingSet
from ksda.tuning.judge import worth_threads
from ksda.views import View


@dataclass(frozen=True, eq=False)
class Regression:
    """The fitted function, and its in-sample and held-out scores on some training rows."""

    expansions: list[Expansion]
    fitted: Floats
    held_out: Floats

    def times(self, matrix: Floats) -> "Regression":
        """The regression on `targets @ matrix`."""
        expansions = [term.times(matrix) for term in self.expansions]
        return Regression(expansions, self.fitted @ matrix, self.held_out @ matrix)


def regress_exactly(
    data: TrainingSet, weights: dict[Member, float], targets: Floats, workers: Workers
) -> Regression:
    def solve(job: tuple[Member, View]) -> RidgeFit:
        try:
            return fit_view(data, *job, targets, workers)
        except np.linalg.LinAlgError:
            raise not_positive_definite(job[0]) from None

    jobs = [(member, view) for member in weights for view in (member.view, *member.blind_views)]
    solved = workers.map(solve, jobs, parallel=worth_threads(data), label="Solving")
    fits = dict(zip(jobs, solved, strict=True))

    expansions, fitted, held_out = [], np.zeros_like(targets), np.zeros_like(targets)
    for member, weight in weights.items():
        fit = fits[member, member.view]
        centres = data.centres(member.view, member.kernel)
        expansions.append(
            Expansion(
                member.view,
                member.kernel,
                centres,
                weight * fit.coefficients,
                weight * fit.intercept,
            )
        )
        fitted += weight * fit.fitted
        refits = [fits[member, view].refits for view in member.judged_views]
        held_out += weight * honest_scores(data, refits, targets)
    return Regression(expansions, fitted, held_out)
