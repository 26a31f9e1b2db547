"""Nonparametric discriminant analysis (Fukunaga and Mantock).

Its scatter between the classes compares each row with its nearest neighbours in the other classes,
and not with their means. So the axes follow the boundary, whatever the shapes of the classes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import svd
from scipy.linalg.lapack import dpstrf
from scipy.sparse import csr_array

from ksda._utils import lapack
from ksda._utils.arrays import Floats, Indices, row_blocks
from ksda._utils.workers import in_parallel, lend_to_blas
from ksda.core.devices import PROCESSOR
from ksda.core.distances import nearest_rows
from ksda.core.linear import class_means, leading_axes, ridged, within_scatter
from ksda.core.members import Member
from ksda.core.projection import Term
from ksda.core.rows import Rows
from ksda.core.solvers.base import KernelExpansion

# The most axes to keep, unless more are asked for. This scatter has full rank, so in a kernel's
# feature space there would be about as many axes as rows.
MOST_AXES = 100


def nonparametric_axes(
    points: Floats,
    labels: Indices,
    n_neighbors: int,
    ridge: float,
    most: int | None,
    *,
    places: Floats | None = None,
    weights: Floats | None = None,
    priors: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Axes and eigenvalues. Each axis is stretched by √λ, and the first has unit variance.

    Neighbours are found among `places`, which are the points themselves by default.
    """
    weights = np.ones(len(points)) if weights is None else weights
    places = points if places is None else places
    between = _between_scatter(points, places, labels, n_neighbors, weights, priors)
    within = within_scatter(points, labels, weights)
    within = ridged(within, max(ridge, 1e-14 * np.trace(within)))
    axes, values = leading_axes(between, within, most or max(MOST_AXES, int(labels.max())))
    axes *= np.sqrt(values / values[0])
    return axes / ((points @ axes[:, 0]).std() or 1.0), values


def _between_scatter(
    points: Floats,
    places: Floats,
    labels: Indices,
    n_neighbors: int,
    weights: Floats,
    priors: Floats | None,
) -> Floats:
    """Σ w (x − M)(x − M)' / n, with M the mean of x's neighbours in another class.

    w = min(r, r') / (r + r') compares the distances to the last neighbour in x's own class and in
    the other. It is ½ on the boundary between them, and falls away from it.
    """
    emphasis = 1.0 if priors is None else (priors / np.bincount(labels, weights))[labels]
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    own_reach = np.full(len(points), np.nan)
    for rows in members:
        if len(rows) > 1:
            own_reach[rows] = nearest_rows(places[rows], None, n_neighbors)[1].max(axis=1) ** 0.5
    scatter = np.zeros((points.shape[1], points.shape[1]))
    for rows in members:
        others = np.flatnonzero(labels != labels[rows[0]])
        found, squares = nearest_rows(places[others], places[rows], n_neighbors)
        reach, own = squares.max(axis=1) ** 0.5, own_reach[others]
        # A class without spread has every row on its boundary.
        nearness = np.divide(
            np.minimum(own, reach), own + reach, out=np.full(len(own), 0.5), where=own > 0
        )
        nearness *= (weights * emphasis)[others]
        shares = weights[rows[found]] / weights[rows[found]].sum(axis=1, keepdims=True)
        entries = shares.ravel(), rows[found].ravel(), np.arange(0, found.size + 1, found.shape[1])
        gaps = points[others]
        gaps -= csr_array(entries, shape=(len(others), len(points))) @ points
        gaps *= np.sqrt(nearness)[:, None]
        scatter += gaps.T @ gaps
    return scatter / len(points)


# --- The same in a kernel's feature space ---
#
# The rows get explicit coordinates in that space, within the span of some landmark rows, and the
# linear method then runs on those. A pivoted Cholesky factorisation gives the same span as kernel
# PCA, at a tenth of the cost. No regression is involved, so this needs no `Solver`.


_STRIP_ROWS = 256
_ROWS_WORTH_THREADS = 600


@dataclass(frozen=True, eq=False)
class KernelNDA:
    """The settings of the method, which it passes on to `nonparametric_axes`."""

    n_neighbors: int
    n_components: int | None
    priors: Floats | None

    def solve(self, member: Member, rows: Rows, landmarks: Rows) -> tuple[Term, Floats, Floats]:
        """The projection, the training rows under it, and the axes' eigenvalues."""
        scaling, kernel = member.scaling, member.kernel
        features, own = scaling(rows.X), scaling(landmarks.X)
        centres = kernel.centres(own, landmarks.positions)
        with member.explaining_failure():
            pivots, factor = _pivoted_cholesky(PROCESSOR.gram(kernel, own, centres))

        def coordinates(strip: slice) -> Floats:
            values = PROCESSOR.gram(kernel, features[strip], centres)
            return lapack.solve_lower(factor, values[:, pivots])

        points = np.vstack(in_parallel(coordinates, row_blocks(len(rows), _STRIP_ROWS)))
        usable = rows.is_outside_floods
        labels, mean = rows.labels[usable], points.mean(axis=0, where=usable[:, None])
        points -= mean
        with lend_to_blas(len(points) >= _ROWS_WORTH_THREADS):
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
