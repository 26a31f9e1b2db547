"""Choosing landmarks: half to cover every class, half where the classes are hard to tell apart."""

import numpy as np

from ksda.arrays import Floats, Mask, row_blocks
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
        return candidates.X[_covering(candidates, count, random)]

    def errors(rows: slice) -> Floats:
        scores = pilot(candidates.X[rows])
        scores[np.arange(len(scores)), candidates.labels[rows]] -= 1
        return np.asarray((scores**2).sum(axis=1))

    chosen = _covering(candidates, count // 2, random)
    difficulty = np.concatenate(workers.map(errors, row_blocks(len(candidates), 256)))
    hardest = np.argsort(np.where(chosen, np.inf, -difficulty), kind="stable")
    chosen[hardest[: count - chosen.sum()]] = True
    return candidates.X[chosen]


def _covering(candidates: TrainingSet, count: int, random: np.random.Generator) -> Mask:
    # A sample keeps two rows of every class, which can be more than were asked for.
    positions = random.permutation(candidates.sample(count, random).positions)[:count]
    return np.isin(candidates.positions, positions)
