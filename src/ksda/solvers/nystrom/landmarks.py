"""Landmarks: half to cover every class, half where the classes are hard to tell apart."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ksda._utils.arrays import Floats, Indices, Mask, Precision, row_blocks
from ksda._utils.workers import Workers
from ksda.data.training_set import TrainingSet
from ksda.kernels import operations
from ksda.kernels.functions import Kernel
from ksda.representations.scalings import Scaling
from ksda.solvers.base import Expansion, Member


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Gives rows' kernel values less `offset`: nearly centred, so that sums cancel little.

    `shares` is in proportion to the number of rows that each landmark stands for.
    """

    representation: Scaling
    kernel: Kernel
    features: Indices
    points: Floats
    offset: Floats
    shares: Floats

    @classmethod
    def of(cls, X: Floats, member: Member, dtype: Precision, shares: Floats | None = None) -> Self:
        scaling, kernel = member.representation, member.kernel
        if (
            kernel.is_radial and kernel.family != "hamming"
        ):  # in units of σ, any data is within float32's range
            scaling, kernel = scaling.rescaled(1 / kernel.sigma), kernel.with_sigma(1.0)
        # Other kernels may count on every feature being there.
        features = np.flatnonzero((scaling.scale != 0) | (kernel is member.kernel))
        points: Floats = scaling(X).astype(dtype, copy=False)
        points = points.take(features, axis=1)
        offset = kernel(points[:: max(1, len(points) // 256)], points).mean(axis=0).astype(dtype)
        shares = np.ones(len(X)) if shares is None else shares
        return cls(scaling, kernel, features, points, offset, shares)

    def __len__(self) -> int:
        return len(self.points)

    def __call__(self, X: Floats) -> Floats:
        points = self.representation(X).astype(self.points.dtype, copy=False)
        return operations.gram(self.kernel, points.take(self.features, 1), self.points, self.offset)

    def lower_gram(self, workers: Workers) -> Floats:
        dtype = np.float32 if self.points.dtype == np.float32 else np.float64
        return operations.lower_gram(self.kernel, self.points, dtype, workers, is_pairwise=False)


def choose_landmarks(
    candidates: TrainingSet,
    count: int,
    pilot: Expansion | None,
    random: np.random.Generator,
    workers: Workers,
) -> tuple[Floats, Floats | None]:
    """Their rows and shares. `pilot` gives class scores; without it, all are random."""
    if pilot is None or count >= len(candidates):
        return candidates.X[_covering(candidates, count, random)], None

    def errors(rows: slice) -> Floats:
        scores = pilot(pilot.representation(candidates.X[rows]))
        scores[np.arange(len(scores)), candidates.labels[rows]] -= 1
        return np.asarray((scores**2).sum(axis=1))

    chosen = _covering(candidates, count // 2, random)
    difficulty = np.concatenate(workers.map(errors, row_blocks(len(candidates), 256)))
    ranked = np.argsort(np.where(chosen, np.inf, -difficulty), kind="stable")
    hardest = ranked[: count - chosen.sum()]
    chosen[hardest] = True
    is_easy = difficulty < difficulty[hardest].min()
    shares = np.where(is_easy[chosen], is_easy.sum() / max(is_easy[chosen].sum(), 1), 1.0)
    return candidates.X[chosen], shares


def _covering(candidates: TrainingSet, count: int, random: np.random.Generator) -> Mask:
    # A sample keeps two rows of every class, which can be more than were asked for.
    positions = random.permutation(candidates.sample(count, random).positions)[:count]
    return np.isin(candidates.positions, positions)
