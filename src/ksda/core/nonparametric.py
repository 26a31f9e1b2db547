"""Nonparametric discriminant analysis (Fukunaga and Mantock).

Its scatter between the classes compares each row with its nearest neighbours in the other classes,
and not with their means. So the axes follow the boundary, whatever the shapes of the classes.
"""

import numpy as np
from scipy.sparse import csr_array

from ksda._utils.arrays import Floats, Indices
from ksda.core.kernels.operations import nearest_rows
from ksda.core.scatter import leading_axes, ridged, within_scatter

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
