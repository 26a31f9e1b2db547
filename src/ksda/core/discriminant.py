"""From kernel ridge regression on subclass indicators to the discriminant axes.

A good axis spreads the subclasses of different classes apart, relative to the spread of all the
rows. Let Φ hold the n rows in feature space as columns, and let p_s be subclass s's share of them.
Let e_s be its indicator divided by its size, so that Φ e_s is its mean. The scatter between the
subclasses is then Φ B B' Φ', where

    B B' = Σ p_s p_t (e_s − e_t)(e_s − e_t)'        over pairs of subclasses of different classes

Maximising that against the total scatter plus αI gives the axes Φ A V. Here (K_c + αI) A = B for
the centred Gram matrix K_c, and V holds the eigenvectors of the small matrix B' K_c A.

The equation for A is a kernel ridge regression on B, and B is the subclass indicators times a small
matrix. So a regression on the indicators is all that is needed, and no n × n eigenproblem.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ksda._utils.arrays import Floats, Indices, indicators
from ksda.core.subclasses import Partition

_NEGLIGIBLE = 1e-10


def between_factor(partition: Partition, priors: Floats | None) -> Floats:
    """The small matrix, subclasses × (subclasses − 1), that turns the indicators into B."""
    shares = partition.shares
    if priors is not None:
        shares = shares * (priors / np.bincount(partition.classes, shares))[partition.classes]
    links = np.outer(shares, shares) * (partition.classes[:, None] != partition.classes)
    # The sum over pairs is the Laplacian matrix of a graph with these links. Its first eigenvalue
    # is 0, and the other eigenvectors give its square root.
    values, vectors = np.linalg.eigh(np.diag(links.sum(axis=1)) - links)
    return np.asarray(vectors[:, 1:] * np.sqrt(values[1:]) / partition.sizes[:, None])


def subclass_means(
    values: Floats, subclasses: Indices, count: int, weights: Floats | None = None
) -> Floats:
    """Subclasses × columns: the mean of the rows of `values` in each of `count` subclasses."""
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
        """`fitted` holds training rows' regression scores, `means` their mean in each subclass.

        The first axis gets a variance of 1 on those rows. `priors` replaces the classes' shares.
        """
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
    """A factor of ±1 for each axis, since an eigenvector's own sign is arbitrary.

    It puts the first class whose mean is not about 0 on the negative side. If the classes' means
    are all about 0 on an axis, the subclasses' `means` decide in the same way.
    """
    membership = indicators(partition.classes, len(partition.counts)).T * partition.sizes
    candidates = np.vstack([membership @ means / membership.sum(axis=1)[:, None], means])
    first = np.argmax(np.abs(candidates) >= 1e-3 * np.abs(candidates).max(axis=0), axis=0)
    return np.where(candidates[first, np.arange(means.shape[1])] > 0, -1.0, 1.0)
