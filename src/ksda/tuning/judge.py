"""Scoring candidate members by their held-out squared error on the class indicators."""

from collections.abc import Iterable

import numpy as np

from ksda.arrays import Floats
from ksda.compute.workers import Workers
from ksda.solvers.members import Member, fit_view, honest_scores
from ksda.training import FEW_ROWS, TrainingSet
from ksda.views import View

_ROWS_WORTH_THREADS = 200
_ROWS_WORTH_FLOAT32 = 200
_FLOAT32_RIDGE = 5e-7
# Losses closer than this share count as equal.
TIE = 1e-4


def worth_threads(data: TrainingSet) -> bool:
    """Whether to fit side by side: small fits are mostly Python, and large ones fill memory."""
    return _ROWS_WORTH_THREADS <= len(data) <= FEW_ROWS


class Judge:
    """Remembers the held-out loss of every candidate, so that none is fitted twice."""

    def __init__(self, data: TrainingSet, workers: Workers) -> None:
        self.data = data
        self.workers = workers
        self.losses: dict[Member, float] = {}

    def __call__(self, members: Iterable[Member]) -> list[float]:
        members = list(members)
        new = [member for member in dict.fromkeys(members) if member not in self.losses]
        jobs = [(member, view) for member in new for view in member.judged_views]
        parallel = worth_threads(self.data)
        if parallel:  # here, so that two threads never compute the same distances
            for member, view in jobs:
                self.data.pairwise(view, member.kernel, self.workers)
        refits = iter(self.workers.map(self._refits, jobs, parallel=parallel))
        for member in new:
            self.losses[member] = self._mean_loss([next(refits) for _ in member.judged_views])
        return [self.losses[member] for member in members]

    def best(self, members: Iterable[Member]) -> Member:
        """The member with the least loss. The earliest wins a tie, however it was rounded."""
        members = list(members)
        losses = np.array(self(members))
        return members[int(np.argmax(losses <= losses.min() * (1 + TIE)))]

    def _refits(self, job: tuple[Member, View]) -> Floats | None:
        member, data = job[0], self.data
        # Ranking candidates needs few digits, and float32 keeps them while α bounds the condition.
        well_posed = member.kernel.is_radial and member.alpha >= _FLOAT32_RIDGE * len(data)
        dtype = np.float32 if well_posed and len(data) >= _ROWS_WORTH_FLOAT32 else np.float64
        try:
            return fit_view(data, *job, data.class_indicators, self.workers, dtype).refits
        except np.linalg.LinAlgError:
            return None

    def _mean_loss(self, refits: list[Floats | None]) -> float:
        solved = [refit for refit in refits if refit is not None]
        if len(solved) < len(refits):
            return np.inf
        targets, weights = self.data.class_indicators, self.data.holdout.weights
        if not weights.any():
            return 1.0
        losses = ((honest_scores(self.data, solved, targets) - targets) ** 2).sum(axis=1)
        return float(weights @ losses / weights.sum())
