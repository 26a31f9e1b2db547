"""Nonparametric discriminant analysis in a kernel's feature space."""

import numpy as np

from ksda.arrays import Floats, row_blocks
from ksda.compute.workers import Workers
from ksda.holdout import without_floods
from ksda.linear.nonparametric import nonparametric_axes
from ksda.settings import Settings
from ksda.solvers.coordinates import Coordinates
from ksda.solvers.members import Expansion, Member, not_positive_definite
from ksda.training import TrainingSet

_STRIP_ROWS = 256
_ROWS_WORTH_THREADS = 600


def solve_nonparametric(
    data: TrainingSet, landmarks: TrainingSet, member: Member, settings: Settings, workers: Workers
) -> tuple[Expansion, Floats, Floats]:
    """The projection, the training rows under it, and the axes' eigenvalues."""
    assert settings.n_neighbors is not None
    view, kernel = member.view, member.kernel
    centres, rows = landmarks.centres(view, kernel), data.points(view)
    try:
        coordinates = Coordinates.of(kernel(landmarks.points(view), centres))
    except np.linalg.LinAlgError:
        raise not_positive_definite(member) from None
    strips = row_blocks(len(rows), _STRIP_ROWS)
    points = np.vstack(workers.map(lambda strip: coordinates(kernel(rows[strip], centres)), strips))
    usable = without_floods(data.X, data.labels)
    labels, mean = data.labels[usable], points.mean(axis=0, where=usable[:, None])
    points -= mean
    priors = settings.priors
    with workers.lend_to_blas(len(points) >= _ROWS_WORTH_THREADS):
        axes, values = nonparametric_axes(
            points if usable.all() else points[usable],
            labels,
            settings.n_neighbors,
            member.alpha / len(labels),
            settings.n_components,
            weights=None if priors is None else (priors / np.bincount(labels))[labels],
        )
    expansion = Expansion(view, kernel, centres, coordinates.coefficients(axes), -mean @ axes)
    return expansion, points @ axes, values
