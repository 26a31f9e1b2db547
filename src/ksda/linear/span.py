"""Coordinates in the span of the training rows, so that no method forms a d×d matrix."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import svd

from ksda.arrays import Floats
from ksda.views import Columns, View

_RANK_TOLERANCE = 1e-10


@dataclass(frozen=True, eq=False)
class LinearMap:
    """x ↦ (view(x) − mean) · matrix."""

    view: View
    mean: Floats
    matrix: Floats

    def __call__(self, X: Floats) -> Floats:
        return (self.view(X) - self.mean) @ self.matrix

    def times(self, matrix: Floats) -> "LinearMap":
        return LinearMap(self.view, self.mean, self.matrix @ matrix)

    def centred_on(self, point: Floats) -> "LinearMap":
        """For a matrix with orthonormal columns."""
        return LinearMap(self.view, self.mean + self.matrix @ point, self.matrix)


@dataclass(frozen=True, eq=False)
class Span:
    """The centred rows on their principal axes, strongest first."""

    basis: LinearMap
    points: Floats

    @classmethod
    def of(cls, X: Floats, *, standardise: bool) -> Self:
        columns = Columns(X)
        view = (
            columns.standard() if standardise else columns.centred().rescaled(1.0 * columns.varies)
        )
        rows = view(X)
        mean = rows.mean(axis=0)
        left, values, right = svd(rows - mean, full_matrices=False, check_finite=False)
        rank = int(np.sum(values > _RANK_TOLERANCE * values[0]))
        axes = np.ascontiguousarray(right[:rank].T)
        return cls(LinearMap(view, mean, axes), left[:, :rank] * values[:rank])
