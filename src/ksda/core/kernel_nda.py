"""Nonparametric discriminant analysis in a kernel's feature space.

The rows get explicit coordinates in that space, within the span of some landmark rows, and the
linear method then runs on those. A pivoted Cholesky factorisation gives the same span as kernel
PCA, at a tenth of the cost. No regression is involved, so this needs no `Solver`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import svd
from scipy.linalg.lapack import dpstrf

from ksda._utils import lapack
from ksda._utils.arrays import Floats, Indices, row_blocks
from ksda._utils.workers import Workers
from ksda.core.kernels.operations import gram
from ksda.core.members import Member
from ksda.core.model.projection import Term
from ksda.core.nonparametric import nonparametric_axes
from ksda.core.rows import Rows
from ksda.core.scatter import class_means
from ksda.core.solvers.base import KernelExpansion

_STRIP_ROWS = 256
_ROWS_WORTH_THREADS = 600


@dataclass(frozen=True, eq=False)
class KernelNDA:
    """The settings of the method. `nonparametric.py` says what they do."""

    n_neighbors: int
    n_components: int | None
    priors: Floats | None

    def solve(
        self, member: Member, rows: Rows, landmarks: Rows, workers: Workers
    ) -> tuple[Term, Floats, Floats]:
        """The projection, the training rows under it, and the axes' eigenvalues."""
        scaling, kernel = member.scaling, member.kernel
        features, own = scaling(rows.X), scaling(landmarks.X)
        centres = kernel.centres(own, landmarks.positions)
        with member.explaining_failure():
            pivots, factor = _pivoted_cholesky(gram(kernel, own, centres))

        def coordinates(strip: slice) -> Floats:
            return lapack.solve_lower(factor, gram(kernel, features[strip], centres)[:, pivots])

        points = np.vstack(workers.map(coordinates, row_blocks(len(rows), _STRIP_ROWS)))
        usable = rows.is_outside_floods
        labels, mean = rows.labels[usable], points.mean(axis=0, where=usable[:, None])
        points -= mean
        with workers.lend_to_blas(len(points) >= _ROWS_WORTH_THREADS):
            axes, values = nonparametric_axes(
                points if usable.all() else points[usable],
                labels,
                self.n_neighbors,
                member.alpha / len(labels),
                self.n_components,
                weights=rows.folds.weights[usable],
                priors=self.priors,
            )
        coefficients = np.zeros((len(centres), axes.shape[1]))
        coefficients[pivots] = lapack.solve_lower(factor, axes.T, transposed=True).T
        expansion = KernelExpansion(kernel, centres, coefficients, -mean @ axes)
        return Term(scaling, expansion), points @ axes, values


def _pivoted_cholesky(matrix: Floats) -> tuple[Indices, Floats]:
    """The rows that span the feature space, and the Cholesky factor of their Gram matrix."""
    size = max(float(np.diag(matrix).max()), 1e-300)
    factor, order, rank, _ = dpstrf(matrix, tol=1e-12 * size, lower=1)
    order, factor = order - 1, np.tril(factor[:, :rank])
    unspanned = np.diag(matrix)[order[rank:]] - (factor[rank:] ** 2).sum(axis=1)
    if not rank or (unspanned < -1e-4 * size).any():
        raise np.linalg.LinAlgError("The Gram matrix is not positive semi-definite.")
    return order[:rank], np.ascontiguousarray(factor[:rank])


def rotation(own: Floats, fitted: Floats, rows: Rows, centres: Floats) -> Floats:
    """The matrix that turns one fold's axes onto the full fit's, judged by the rows that both saw.

    `own` and `fitted` hold those rows on each set of axes. Matching them row by row would be
    simplest. But the full fit has seen the held-out rows, so that could pass their labels on.
    So the fold's class means are first turned onto the full fit's, which are `centres`. Only the
    axes that those means do not span are matched row by row.
    """
    roots = np.sqrt(np.bincount(rows.labels, rows.folds.weights))[:, None]
    means = class_means(own, rows.labels, rows.weights)
    left, strengths, right = svd((roots * means).T @ (roots * centres))
    rank = min(int(np.sum(strengths > 1e-10 * strengths[0])), len(centres) - 1)
    turn = left[:, :rank] @ right[:rank]
    if rank < len(strengths):
        matches = (own @ left[:, rank:]).T @ fitted @ right[rank:].T
        inner, _, outer = svd(matches, full_matrices=False)
        turn += left[:, rank:] @ inner @ outer @ right[rank:]
    turned = own @ turn
    return np.asarray(turn * np.vdot(turned, fitted) / max(np.vdot(turned, turned), 1e-300))
