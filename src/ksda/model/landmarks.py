"""Choosing landmarks: half to cover every class, half where the classes are hard to tell apart."""

import numpy as np

from ksda.arrays import Floats, row_blocks
from ksda.compute.workers import Workers
from ksda.model.projection import Projection
from ksda.training import TrainingSet


def choose_landmarks(
    candidates: TrainingSet,
    count: int,
    pilot: Projection | None,
    random: np.random.Generator,
    workers: Workers,
) -> Floats:
    """`pilot` gives class scores from the tuning rows alone. Without it, all are random."""
    if pilot is None or count >= len(candidates):
        return candidates.sample(count, random).X

    def errors(rows: slice) -> Floats:
        scores = pilot(candidates.X[rows])
        scores[np.arange(len(scores)), candidates.labels[rows]] -= 1
        return np.asarray((scores**2).sum(axis=1))

    chosen = np.isin(candidates.positions, candidates.sample(count // 2, random).positions)
    difficulty = np.concatenate(workers.map(errors, row_blocks(len(candidates), 256)))
    hardest = np.argsort(np.where(chosen, np.inf, -difficulty), kind="stable")
    chosen[hardest[: max(count - chosen.sum(), 0)]] = True
    return candidates.X[chosen]
