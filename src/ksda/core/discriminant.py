"""From kernel ridge regression on subclass indicators to the discriminant axes.

The between-subclass scatter is Φ B B' Φ'. Maximising it against the total scatter plus αI gives
the axes A V, where (K_c + αI) A = B and V holds the eigenvectors of the small matrix B' K_c A.
B is the subclass indicators times a small matrix, so a regression on those is all that is needed.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ksda._utils.arrays import Floats, Indices, indicators
from ksda.core.subclasses.ordering import Partition

_NEGLIGIBLE = 1e-10


def between_factor(partition: Partition, priors: Floats | None) -> Floats:
    """The row of B for a member of each subclass."""
    shares = partition.shares
    if priors is not None:
        shares = shares * (priors / np.bincount(partition.classes, shares))[partition.classes]
    links = np.outer(shares, shares) * (partition.classes[:, None] != partition.classes)
    # Σ p_s p_t (e_s − e_t)(e_s − e_t)' is a graph Laplacian, whose one null vector is constant.
    values, vectors = np.linalg.eigh(np.diag(links.sum(axis=1)) - links)
    return np.asarray(vectors[:, 1:] * np.sqrt(values[1:]) / partition.sizes[:, None])


def subclass_means(
    values: Floats, subclasses: Indices, count: int, weights: Floats | None = None
) -> Floats:
    membership = indicators(subclasses, count) * (1.0 if weights is None else weights[:, None])
    return np.asarray(membership.T @ values / membership.sum(axis=0)[:, None])


@dataclass(frozen=True, eq=False)
class Axes:
    """`loadings`, subclasses × axes, turns regression scores into projections.

    `ratios` holds the axes' shares of the eigenvalues.
    """

    loadings: Floats
    ratios: Floats

    @classmethod
    def fit(
        cls, means: Floats, fitted: Floats, partition: Partition, priors: Floats | None = None
    ) -> Self:
        """`fitted` holds training rows' regression scores, `means` their mean in each subclass."""
        factor = between_factor(partition, priors)
        scores, means = fitted @ factor, means @ factor
        small = (factor.T * partition.sizes) @ means
        values, vectors = np.linalg.eigh((small + small.T) / 2)
        values, vectors = np.maximum(values[::-1], 1e-300), vectors[:, ::-1]
        vectors = vectors[:, values > _NEGLIGIBLE * values[0]]

        spread = (scores @ vectors[:, 0]).std()
        vectors = vectors * axis_signs(means @ vectors, partition) / (spread or 1.0)
        return cls(factor @ vectors, values[: vectors.shape[1]] / values.sum())

    def leading(self, count: int | None) -> "Axes":
        return Axes(self.loadings[:, :count], self.ratios[:count])


def axis_signs(means: Floats, partition: Partition) -> Floats:
    """Put the first class whose mean is off-centre on the negative side; failing that, subclass."""
    membership = indicators(partition.classes, len(partition.counts)).T * partition.sizes
    candidates = np.vstack([membership @ means / membership.sum(axis=1)[:, None], means])
    first = np.argmax(np.abs(candidates) >= 1e-3 * np.abs(candidates).max(axis=0), axis=0)
    return np.where(candidates[first, np.arange(means.shape[1])] > 0, -1.0, 1.0)
