"""Choosing landmarks: half to cover every class, half where the classes are hard to tell apart."""

from dataclasses import dataclass

import numpy as np

from ksda.arrays import Floats, Mask, row_blocks
from ksda.compute.workers import Workers
from ksda.model.projection import Projection
from ksda.training import TrainingSet


@dataclass(frozen=True, eq=False)
class LandmarkRows:
    """`shares` is in proportion to the number of candidates that each row of X stands for."""

    X: Floats
    shares: Floats | None = None


def choose_landmarks(
    candidates: TrainingSet,
    count: int,
    pilot: Projection | None,
    random: np.random.Generator,
    workers: Workers,
) -> LandmarkRows:
    """`pilot` gives class scores from the tuning rows alone. Without it, all are random."""
    if pilot is None or count >= len(candidates):
        return LandmarkRows(candidates.X[_covering(candidates, count, random)])

    def errors(rows: slice) -> Floats:
        scores = pilot(candidates.X[rows])
        scores[np.arange(len(scores)), candidates.labels[rows]] -= 1
        return np.asarray((scores**2).sum(axis=1))

    chosen = _covering(candidates, count // 2, random)
    difficulty = np.concatenate(workers.map(errors, row_blocks(len(candidates), 256)))
    ranked = np.argsort(np.where(chosen, np.inf, -difficulty), kind="stable")
    hardest = ranked[: count - chosen.sum()]
    chosen[hardest] = True
    is_easy = difficulty < difficulty[hardest].min()
    shares = np.where(is_easy[chosen], is_easy.sum() / max(is_easy[chosen].sum(), 1), 1.0)
    return LandmarkRows(candidates.X[chosen], shares)


def _covering(candidates: TrainingSet, count: int, random: np.random.Generator) -> Mask:
    # A sample keeps two rows of every class, which can be more than were asked for.
    positions = random.permutation(candidates.sample(count, random).positions)[:count]
    return np.isin(candidates.positions, positions)
