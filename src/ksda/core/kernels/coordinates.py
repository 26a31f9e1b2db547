"""Explicit coordinates in a kernel's feature space, within the span of some landmark rows.

A pivoted Cholesky factorisation spans the same space as kernel PCA, at a tenth of the cost.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg.lapack import dpstrf

from ksda._utils import lapack
from ksda._utils.arrays import Floats, Indices


@dataclass(frozen=True, eq=False)
class Coordinates:
    n_landmarks: int
    pivots: Indices
    factor: Floats

    @classmethod
    def of(cls, gram: Floats) -> Self:
        """Raises LinAlgError when the Gram matrix is clearly not positive semi-definite."""
        size = max(float(np.diag(gram).max()), 1e-300)
        factor, order, rank, _ = dpstrf(gram, tol=1e-12 * size, lower=1)
        order, factor = order - 1, np.tril(factor[:, :rank])
        rest = order[rank:]
        if (
            not rank
            or (np.diag(gram)[rest] - (factor[rank:] ** 2).sum(axis=1) < -1e-4 * size).any()
        ):
            raise np.linalg.LinAlgError("The Gram matrix is not positive semi-definite.")
        return cls(len(gram), order[:rank].astype(np.intp), np.ascontiguousarray(factor[:rank]))

    def __call__(self, block: Floats) -> Floats:
        """The coordinates of rows, from their kernel values with the landmarks."""
        return lapack.solve_lower(self.factor, block[:, self.pivots])

    def coefficients(self, axes: Floats) -> Floats:
        """Landmarks × axes: the weights of the kernel values that project onto `axes`."""
        coefficients = np.zeros((self.n_landmarks, axes.shape[1]))
        coefficients[self.pivots] = lapack.solve_lower(self.factor, axes.T, transposed=True).T
        return coefficients
