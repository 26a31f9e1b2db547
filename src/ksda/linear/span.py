"""Coordinates in the span of the training rows, so that no method forms a d×d matrix."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import svd

from ksda._utils.arrays import Floats, Indices
from ksda._utils.pickles import renaming
from ksda.linear.eigenproblem import RIDGE, class_means, within_scatter
from ksda.representations.scalings import ColumnStatistics, Scaling

_RANK_TOLERANCE = 1e-10


@dataclass(frozen=True, eq=False)
class LinearMap:
    """x ↦ (scaling(x) − mean) · matrix."""

    scaling: Scaling
    mean: Floats
    matrix: Floats

    __setstate__ = renaming(view="scaling")

    def __call__(self, X: Floats) -> Floats:
        return (self.scaling(X) - self.mean) @ self.matrix

    def times(self, matrix: Floats) -> "LinearMap":
        return LinearMap(self.scaling, self.mean, self.matrix @ matrix)

    def centred_on(self, point: Floats) -> "LinearMap":
        """For a matrix with orthonormal columns."""
        return LinearMap(self.scaling, self.mean + self.matrix @ point, self.matrix)


@dataclass(frozen=True, eq=False)
class Span:
    """The centred rows on their principal axes, strongest first."""

    basis: LinearMap
    points: Floats

    @classmethod
    def of(cls, X: Floats, *, standardise: bool) -> Self:
        columns = ColumnStatistics(X)
        scaling = (
            columns.standard() if standardise else columns.centred().rescaled(1.0 * columns.varies)
        )
        rows = scaling(X)
        mean = rows.mean(axis=0)
        left, values, right = svd(rows - mean, full_matrices=False, check_finite=False)
        rank = int(np.sum(values > _RANK_TOLERANCE * values[0]))
        axes = np.ascontiguousarray(right[:rank].T)
        return cls(LinearMap(scaling, mean, axes), left[:, :rank] * values[:rank])

    @property
    def n_features(self) -> int:
        return int(np.count_nonzero(self.basis.scaling.scale))

    @property
    def has_few_rows(self) -> bool:
        """Too few to estimate a covariance matrix."""
        return len(self.points) <= 2 * self.n_features

    def ridge(self, labels: Indices) -> float:
        """What to add to the within-class covariance of standardised features.

        With many rows, enough to make it invertible. With few, Ledoit and Wolf's shrinkage.
        """
        if not self.has_few_rows:
            return RIDGE
        residuals = self.points - class_means(self.points, labels)[labels]
        norms, size = (residuals**2).sum(axis=1), np.sum(within_scatter(self.points, labels) ** 2)
        noise = (np.mean(norms**2) - size) / len(labels)
        signal = max(size - norms.mean() ** 2 / self.n_features - noise, 1e-3 * noise, 1e-300)
        return max(float(noise / signal * norms.mean() / self.n_features), RIDGE)
