"""The mathematics of the linear projections, whose estimators are in projections.py.

Each method works on coordinates in the `Span` of the training rows, so that none forms a d × d
matrix. First, though, the rows that would dominate a covariance matrix are set aside: wild ones,
and much repeated ones.
"""

import warnings
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import svd
from scipy.sparse import csr_array
from scipy.special import erf

from ksda._utils.arrays import Floats, Indices, Mask
from ksda.core import linear
from ksda.core.discriminant import between_factor, subclass_means
from ksda.core.distances import nearest_rows
from ksda.core.linear import RIDGE, class_means, leading_axes, ridged, within_scatter
from ksda.core.nonparametric import nonparametric_axes
from ksda.core.projection import LinearMap
from ksda.core.representations.scalings import ColumnStatistics
from ksda.core.rows import row_ranks, without_floods
from ksda.core.subclasses import MOST_SUBCLASSES, Ordering, Partition
from ksda.data.prepared import Prepared

_WILD = 1000.0
_MOST_WILD_SHARE = 0.02


def usable_rows(X: Floats, data: Prepared) -> Mask:
    """X holds the data set's complete rows."""
    labels, (numbers, kind, _) = data.labels, data.units
    usable = without_floods(np.arange(len(X)) if kind == "groups" else numbers, labels)
    _report(usable, "as copies of a much repeated row")
    tame = np.ones_like(usable)
    tame[usable] = _tame(X[usable], labels[usable])
    _report(tame, f"for values over {_WILD:.0f} times a column's usual range from its median")
    return usable & tame


def _tame(X: Floats, labels: Indices) -> Mask:
    low, middle, high = np.quantile(X, [0.1, 0.5, 0.9], axis=0)
    reach = np.where(high > low, _WILD * (high - low), np.inf)
    tame: Mask = np.asarray((np.abs(X - middle) < reach).all(axis=1))
    tame |= np.bincount(labels, tame)[labels] == 0
    # If more than a few rows are wild, the data have heavy tails, and all rows are kept.
    return tame if np.sum(~tame) <= max(1, _MOST_WILD_SHARE * len(X)) else np.ones_like(tame)


def _report(kept: Mask, reason: str) -> None:
    if not kept.all():
        warnings.warn(
            f"Left out {np.sum(~kept)} of {len(kept)} rows, starting with row {kept.argmin()}, "
            f"{reason}.",
            stacklevel=4,
        )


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


class FoundAxes(NamedTuple):
    """`axes` are in the span's coordinates. Only SDA has `subclasses`."""

    span: Span
    axes: Floats
    eigenvalues: Floats
    subclasses: Indices | None = None


# --- Subclass discriminant analysis (Zhu and Martinez, 2006) ---


def subclass_axes(X: Floats, labels: Indices, asked: Indices | None) -> tuple[FoundAxes, Indices]:
    """With the number of subclasses in each class, which is searched for unless it is `asked`."""
    ordering = Ordering.of_points(_centred(X), labels)
    partitions = ordering.candidates(asked, MOST_SUBCLASSES)
    span, partition = Span.of(X, standardise=True, labels=labels), partitions[0]
    # With few rows the criterion takes noise for subclasses, whose means it cannot place.
    if len(partitions) > 1 and not span.has_few_rows:
        partition = _most_stable(Span.of(X, standardise=False).points, ordering, partitions)
    points, subclasses, ridge = span.points, ordering.labels(partition), span.ridge(labels)
    root = _between_root(points, subclasses, partition)
    axes, values = leading_axes(
        root @ root.T, ridged(linear.covariance(points), ridge), root.shape[1]
    )
    # With unit variance over all rows, an axis of noise would count as much as a perfect one.
    within = np.diag(ridged(within_scatter(points @ axes, subclasses)))
    axes = axes / np.sqrt(within + (ridge - RIDGE) * (axes**2).sum(axis=0))
    return FoundAxes(span, axes, values, subclasses), partition.counts


def _most_stable(principal: Floats, ordering: Ordering, partitions: list[Partition]) -> Partition:
    """The partition whose between-subclass axes agree least with the strongest axes of all rows.

    `principal` holds the rows on those axes, so their unit vectors are the coordinate axes.
    """

    def conflict(partition: Partition) -> float:
        root = _between_root(principal, ordering.labels(partition), partition)
        axes, values, _ = np.linalg.svd(root, full_matrices=False)
        count = max(1, -(-int(np.sum(values > 1e-6 * values[0])) // 2))
        return round(float(np.sum(np.triu(axes[:count, :count]) ** 2)) / count, 6)

    return min(partitions, key=conflict)


def _between_root(points: Floats, subclasses: Indices, partition: Partition) -> Floats:
    """R, where the between-subclass scatter is R R'."""
    means = subclass_means(points, subclasses, len(partition.sizes))
    return np.asarray(means.T @ (partition.sizes[:, None] * between_factor(partition, None)))


def _centred(X: Floats) -> Floats:
    """Neighbours are found in the columns' own units, however the span is scaled."""
    return ColumnStatistics(X).centred()(X)


# --- Nonparametric discriminant analysis (Fukunaga and Mantock) ---


def boundary_axes(
    X: Floats, labels: Indices, n_neighbors: int, alpha: float | None, n_axes: int | None
) -> FoundAxes:
    """A given `alpha` is in the columns' own units, so they are then not standardised."""
    span = Span.of(X, standardise=alpha is None, labels=labels if alpha is None else None)
    ridge = span.ridge(labels) if alpha is None else alpha / len(X)
    found = nonparametric_axes(span.points, labels, n_neighbors, ridge, n_axes, places=_centred(X))
    return FoundAxes(span, *found)


# Two variants of LDA that sum a matrix over pairs of classes, after whitening within classes.


def pairwise_accuracy_axes(X: Floats, labels: Indices) -> FoundAxes:
    """aPAC (Loog, Duin and Haeb-Umbach, 2001): pairs that are already far apart count less."""
    span = Span.of(X, standardise=True, labels=labels)
    points, ridge = span.points, span.ridge(labels)
    within, means = ridged(within_scatter(points, labels), ridge), class_means(points, labels)
    shares = np.bincount(labels) / len(labels)
    first, second = np.triu_indices(len(means), 1)
    gaps = means[first] - means[second]
    distances = np.sqrt(np.maximum((gaps * np.linalg.solve(within, gaps.T).T).sum(axis=1), 1e-200))
    weights = shares[first] * shares[second] * erf(distances / 8**0.5) / (2 * distances**2)
    return FoundAxes(span, *leading_axes((gaps.T * weights) @ gaps, within, len(means) - 1))


def chernoff_axes(X: Floats, labels: Indices, shrinkage: float | None) -> FoundAxes:
    """HLDA (Loog and Duin, 2004): differences in covariance count as well as those in mean."""
    span = Span.of(X, standardise=True, labels=labels)
    points, ridge = span.points, span.ridge(labels)
    whitener = linear.matrix_function(ridged(within_scatter(points, labels), ridge), -0.5)
    means, sizes = class_means(points, labels) @ whitener, np.bincount(labels)
    identity = np.eye(len(whitener))
    scatters = []
    for label, size in enumerate(sizes):
        pull = len(identity) / (len(identity) + size) if shrinkage is None else shrinkage
        whitened = whitener @ ridged(linear.covariance(points[labels == label]), ridge) @ whitener
        scatters.append((1 - pull) * whitened + pull * identity)
    logarithms = [linear.matrix_function(scatter) for scatter in scatters]

    total = np.zeros_like(identity)
    for i, j in combinations(range(len(sizes)), 2):
        a, b = sizes[[i, j]] / (sizes[i] + sizes[j])
        values, vectors = np.linalg.eigh(a * scatters[i] + b * scatters[j])
        values = np.maximum(values, np.finfo(float).eps * values[-1])
        gap = vectors @ ((means[i] - means[j]) @ vectors / np.sqrt(values))
        unlikeness = vectors * np.log(values) @ vectors.T - a * logarithms[i] - b * logarithms[j]
        total += sizes[i] * sizes[j] * (np.outer(gap, gap) + unlikeness / (a * b))
    axes, values = leading_axes(total / len(labels) ** 2, identity)
    return FoundAxes(span, whitener @ axes, values)


# --- Locality preserving projections (He and Niyogi, 2003) ---


def locality_map(X: Floats, n_neighbors: int, sigma: float | None, n_axes: int | None) -> LinearMap:
    """Onto the smallest solutions of X'LXv = λX'DXv."""
    X = X[np.argsort(row_ranks(X))]  # so that their order breaks no tie
    span = Span.of(X, standardise=True)
    found, squares = nearest_rows(_centred(X), None, n_neighbors)
    heat = (float(squares.mean()) or 1.0) if sigma is None else 2 * sigma**2
    starts = np.arange(0, found.size + 1, found.shape[1])
    links = csr_array((np.exp(-squares / heat).ravel(), found.ravel(), starts), (len(found),) * 2)
    links = links.maximum(links.T)
    degrees = np.asarray(links.sum(axis=1))
    if degrees.sum() < 1e-200:
        raise ValueError(f"sigma={sigma} is so small that no two rows are linked. Raise it.")
    mean = degrees @ span.points / degrees.sum()
    centred = span.points - mean
    spread = (centred.T * degrees) @ centred / degrees.sum()
    # L = D − W, so these are the largest of X'(D + W)X, which is positive semi-definite.
    closeness = spread + centred.T @ (links @ centred) / degrees.sum()
    axes = leading_axes(closeness, spread + RIDGE * np.eye(len(spread)))[0]
    projection = span.basis.centred_on(mean).times(axes[:, :n_axes])
    # There are no classes to fix each axis's sign by, so its largest entry is made positive.
    sizes = np.abs(projection.matrix)
    largest = np.argmax(sizes >= (1 - 1e-6) * sizes.max(axis=0), axis=0)
    return projection.times(np.diag(np.sign(projection.matrix[largest, np.arange(len(largest))])))
