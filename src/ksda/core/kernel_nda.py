"""Nonparametric discriminant analysis in a kernel's feature space.

It is no regression, so it has no solver: its result is the discriminant axes themselves.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import svd

from ksda._utils.arrays import Floats, row_blocks
from ksda._utils.workers import Workers
from ksda.core.kernels.coordinates import Coordinates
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
            coordinates = Coordinates.of(gram(kernel, own, centres))
        strips = row_blocks(len(rows), _STRIP_ROWS)
        points = np.vstack(
            workers.map(lambda s: coordinates(gram(kernel, features[s], centres)), strips)
        )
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
        expansion = KernelExpansion(kernel, centres, coordinates.coefficients(axes), -mean @ axes)
        return Term(scaling, expansion), points @ axes, values


def rotation(own: Floats, fitted: Floats, rows: Rows, centres: Floats) -> Floats:
    """The matrix that turns one fold's axes onto the full fit's, judged by the rows that both saw.

    `own` and `fitted` hold those rows on each set of axes. The full fit has seen the held-out rows,
    so its class `centres` lean towards them, and a free rotation could pass their labels on. So
    the span of the fold's own centres is laid on that of the full fit's, and only what is left of
    the axes is matched row by row.
    """
    roots = np.sqrt(np.bincount(rows.labels, rows.folds.weights))[:, None]
    means = class_means(own, rows.labels, rows.weights)
    left, strengths, right = svd((roots * means).T @ (roots * centres))
    rank = min(int(np.sum(strengths > 1e-10 * strengths[0])), len(centres) - 1)
    turn = left[:, :rank] @ right[:rank]
    if rank < len(strengths):
        inner, _, outer = svd(
            (own @ left[:, rank:]).T @ fitted @ right[rank:].T, full_matrices=False
        )
        turn += left[:, rank:] @ inner @ outer @ right[rank:]
    turned = own @ turn
    return np.asarray(turn * np.vdot(turned, fitted) / max(np.vdot(turned, turned), 1e-300))
