"""The smooth nearest-neighbour rule for two classes (Pujol and Masip, 2009).

Take each pair p of rows from the two classes with no third row between them (see gabriel.py). The
plane halfway between them gives a rule h_p(x) = ±1, and the score is Σ w_p h_p(x). With labels
y = ±1, A_lp = h_p(x_l) and equal weights w0, the weights are w = (A'A + λ²I)⁻¹(A'y + λ²w0).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ksda._utils import lapack
from ksda._utils.arrays import Floats, Indices, Mask
from ksda.core.classifiers.gabriel import ON_EDGE, gabriel_pairs

_FOLDS = 3
# Multiples of the row count for λ², the smoothest first so that it wins a tie.
_PENALTIES = (100.0, 10.0, 1.0, 0.1, 0.01)


@dataclass(frozen=True, eq=False)
class BoundaryHyperplanes:
    """Each normal is scaled so that its pair's ends lie at ±½."""

    origin: Floats
    normals: Floats
    offsets: Floats
    weights: Floats

    @classmethod
    def fit(cls, negatives: Floats, positives: Floats, smoothing: float | None, most: int) -> Self:
        """`smoothing` is λ; None cross-validates it."""
        origin = np.median(np.vstack([negatives, positives]), axis=0)
        sides = [
            np.unique(side - origin, axis=0, return_counts=True) for side in (negatives, positives)
        ]
        points, copies = (np.concatenate(parts) for parts in zip(*sides, strict=True))
        n_negatives = len(sides[0][0])
        pairs = gabriel_pairs(points, n_negatives, most)
        steps = points[pairs[:, 1]] - points[pairs[:, 0]]
        normals = steps / (steps**2).sum(axis=1, keepdims=True)
        offsets = -(normals * points[pairs].mean(axis=1)).sum(axis=1)
        boundary = cls(origin, normals, offsets, np.zeros(len(pairs)))
        if not len(pairs):  # the two classes are one and the same point
            return boundary

        # Scaling a row by √copies counts it that many times.
        roots = np.sqrt(copies)
        votes = boundary._votes(points) * roots[:, None]
        targets = np.where(np.arange(len(points)) < n_negatives, -roots, roots)
        penalty = _best_penalty(votes, targets, pairs) if smoothing is None else smoothing**2
        return replace(boundary, weights=_weights(votes, targets, [penalty])[0])

    def __call__(self, points: Floats) -> Floats:
        return self._votes(points - self.origin) @ self.weights

    def _votes(self, centred: Floats) -> Floats:
        heights = centred @ self.normals.T + self.offsets
        return np.asarray(np.subtract(heights > ON_EDGE, heights < -ON_EDGE, dtype=np.float64))


def _weights(votes: Floats, targets: Floats, penalties: list[float]) -> Floats:
    """One line of weights for each penalty, from the smaller of the two normal equations."""
    uniform = np.full(votes.shape[1], 1 / votes.shape[1])
    residuals = targets - votes @ uniform
    is_dual = len(votes) < votes.shape[1]
    gram, right = (votes @ votes.T, residuals) if is_dual else (votes.T @ votes, residuals @ votes)
    ridges = np.maximum(penalties, 1e-12 * np.trace(gram))
    solutions = np.hstack([lapack.solve_ridged(gram.copy(), r, right[:, None]) for r in ridges]).T
    return np.asarray(uniform + (solutions @ votes if is_dual else solutions))


def _best_penalty(votes: Floats, targets: Floats, pairs: Indices) -> float:
    """The λ² with the fewest errors in cross-validation.

    A rule is always right about the two rows that made it, so it is held out with either of them.
    """
    penalties = [float(factor * (targets @ targets)) for factor in _PENALTIES]
    errors = np.zeros(len(penalties))
    folds = np.arange(len(votes)) % _FOLDS
    for fold in range(_FOLDS):
        held: Mask = folds == fold
        rules = votes[:, ~held[pairs].any(axis=1)]
        if rules.size:
            scores = _weights(rules[~held], targets[~held], penalties) @ rules[held].T
            errors += (scores * targets[held] <= 0) @ targets[held] ** 2
    return penalties[int(errors.round(6).argmin())]
