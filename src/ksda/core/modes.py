"""Distance in the units of the covariance that a class's subclasses share.

The paper takes a class to be many subclasses, or *modes*, which all have one covariance S. If so,
S is noise: a spectrum's baseline, say, or its scatter. A kernel should then count a difference for
less, the more of it S can explain.

The modes need not be known. A row and its nearest classmates lie in the same mode, so half the mean
outer product of their differences is S. With T the covariance of all the rows, the axes solve

    T v = λ S v        v'Sv = 1

Along such an axis the noise has a variance of 1, and the share 1 − 1/λ of all the variance lies
between the modes. The axis is weighed by the root of that share, so pure noise all but vanishes.
Neighbours are more often of one mode on the new axes, so the whole step is repeated there.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward
from sklearn.metrics import silhouette_score

from ksda._utils.arrays import Floats, Indices
from ksda.core.distances import nearest_rows
from ksda.core.linear import leading_axes, within_scatter
from ksda.core.representations.base import Representation
from ksda.core.representations.scalings import Scaling

# S is estimated from few rows. It gets these shares of its own diagonal and of T, so that no
# direction can look free of noise by chance.
_DIAGONAL_SHARE, _TOTAL_SHARE = 0.1, 0.002
_LEAST_BETWEEN = 0.02  # so that a later round may still find an axis of use
_LEAST_KEPT = 0.5  # of a principal component's variance, on rows that did not make it


class Modes(NamedTuple):
    """How S is estimated. Without `n_neighbours` each class is one mode, and one round is enough.

    Unless it `is_weighed`, every axis keeps its noise at a variance of 1, as in LDA.
    """

    most_components: int
    n_neighbours: int | None = None
    n_rounds: int = 1
    is_weighed: bool = True


@dataclass(frozen=True, eq=False)
class SharedCovariance(Representation):
    """The `source`'s features on some principal `components`, and those on the `axes`.

    `spreads` holds each component's standard deviation. The axes are learned from the labels, so
    this must be cross-fitted.
    """

    source: Scaling
    components: Floats
    spreads: Floats
    axes: Floats

    def __call__(self, X: Floats) -> Floats:
        return self.source(X) @ self.components @ self.axes

    @property
    def mixing(self) -> Floats:
        """Along each column's decorrelated version, which is the features times T^(−½).

        Along the columns themselves, those that only cancel the noise would look the most telling.
        """
        return self.components * self.spreads @ self.axes


def principal_axes(points: Floats, weights: Floats, fresh: Floats, most: int) -> Floats:
    """Features × the leading principal components, as many as hold for the `fresh` rows too.

    Among many noisy features, a component mostly follows the noise of the rows that made it. New
    rows would all lie near 0 on it, and so be unlike any training row.
    """
    mean = np.average(points, 0, weights)
    centred = np.sqrt(weights / weights.sum())[:, None] * (points - mean)
    if len(centred) >= centred.shape[1]:
        axes, variances = leading_axes(centred.T @ centred, None, most)
    else:  # the rows' own products give the same from a smaller matrix
        vectors, variances = leading_axes(centred @ centred.T, None, most)
        axes = centred.T @ vectors / np.sqrt(variances)
    squares = np.sum(((fresh - mean) @ axes) ** 2, axis=0)
    return axes[:, : max(np.sum(squares >= _LEAST_KEPT * len(fresh) * variances), 1)]


def shared_axes(scores: Floats, labels: Indices, weights: Floats, modes: Modes) -> Floats:
    """Components × axes, for rows' `scores` on `principal_axes`.

    If they are weighed, their total variance becomes 1.
    """
    scores = scores - np.average(scores, 0, weights)
    total = (scores.T * weights) @ scores / weights.sum()
    axes: Floats = np.eye(len(total))
    if not total.any():
        return 0 * axes
    for _ in range(modes.n_rounds):
        if modes.n_neighbours is None:
            classes = np.unique(labels, return_inverse=True)[1]
            shared = within_scatter(scores, classes, weights / weights.mean())
        else:
            rows, others = nearest_classmates(scores @ axes, labels, modes.n_neighbours)
            differences, shares = scores[rows] - scores[others], weights[rows] * weights[others]
            shared = (differences.T * shares) @ differences / (2 * shares.sum() or 1.0)
        shared += _DIAGONAL_SHARE * np.diag(shared.diagonal()) + _TOTAL_SHARE * total
        axes, ratios = leading_axes(total, shared)
        if not modes.is_weighed:
            return axes
        axes = axes * np.sqrt(np.maximum(1 - 1 / ratios, _LEAST_BETWEEN))
    return np.asarray(axes / np.sqrt(np.vdot(axes, total @ axes)))


def nearest_classmates(points: Floats, labels: Indices, count: int) -> tuple[Indices, Indices]:
    """Pairs of rows, as two lists: each row with up to `count` of the nearest in its class."""
    rows, others = [], []
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        nearest = nearest_rows(points[own], None, count)[0]
        rows.append(np.repeat(own, nearest.shape[1]))
        others.append(own[nearest].ravel())
    return np.concatenate(rows), np.concatenate(others)


def find_modes(points: Floats, most: int, least_rows: int, least_clarity: float) -> Indices:
    """Number the clear clusters among one class's rows, or give all the rows 0 if there are none.

    Ward's method proposes 2 to `most` clusters. But it would cut up even a single Gaussian. So a
    proposal's clarity is its mean silhouette, less that of a Gaussian with the rows' covariance.
    """
    modes, best = np.zeros(len(points), np.intp), least_clarity
    counts = np.arange(2, min(most, len(points) // least_rows) + 1)
    if not len(counts):
        return modes
    mixes = np.random.default_rng(0).normal(size=(len(points), len(points)))
    gaussian = mixes @ (points - points.mean(axis=0))
    trees = ward(points), ward(gaussian)
    for count in counts:
        proposal, by_chance = (fcluster(tree, count, "maxclust") - 1 for tree in trees)
        if proposal.any() and np.bincount(proposal).min() >= least_rows:
            clarity = silhouette_score(points, proposal) - silhouette_score(gaussian, by_chance)
            if clarity > best:
                modes, best = proposal.astype(np.intp), clarity
    return modes
