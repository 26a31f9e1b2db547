"""Coordinates in the span of the training rows, so that no method forms a d×d matrix."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import svd

from ksda._utils.arrays import Floats, Indices
from ksda.core.model.projection import LinearMap
from ksda.core.representations.scalings import ColumnStatistics
from ksda.core.scatter import RIDGE, class_means, within_scatter

_RANK_TOLERANCE = 1e-10
_LEAST_WITHIN = 0.01  # as a share of the whole variance, for a column that equals the label


@dataclass(frozen=True, eq=False)
class Span:
    """The centred rows on their principal axes, strongest first."""

    basis: LinearMap
    points: Floats

    @classmethod
    def of(cls, X: Floats, *, standardise: bool, labels: Indices | None = None) -> Self:
        """With `labels`, columns are standardised by their spread within the classes.

        Their whole spread includes the gap between the classes, so dividing by it would shrink
        just the columns that matter.
        """
        columns = ColumnStatistics(X)
        scaling = (
            columns.standard() if standardise else columns.centred().rescaled(1.0 * columns.varies)
        )
        if labels is not None:
            rows = scaling(X)
            within = (rows - class_means(rows, labels)[labels]).var(axis=0)
            scaling = scaling.rescaled(1 / np.sqrt(np.maximum(within, _LEAST_WITHIN)))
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
