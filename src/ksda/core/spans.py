"""How far a row lies from what a class's training rows span.

Let φ map a row into a kernel's feature space. A new row z is compared with the best mixture of the
training rows x_i, whose weights w add up to 1 but may be negative:

    squared distance = the least ‖φ(z) − Σ w_i φ(x_i)‖² + α‖w‖²

So z may differ freely in the ways that the training rows differ among themselves, and in no other.
The ridge α makes a mixture pay for reaching far beyond them. Under a linear kernel this is SIMCA
with soft components. With G and P as in solvers/ridge.py, the distance is

    k(z, z) − k'Gk + (1 − k'G1)² / 1'G1

and that of a training row from all the others is 1 / P_ii − α, so holding it out needs no refit.

`Span` is that distance for one class and one set of features. `Spans` joins several of each.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import stdtrit

from ksda._utils.arrays import Floats, Indices, row_blocks
from ksda._utils.workers import in_parallel
from ksda.core.distances import squared_euclidean, typical_distance
from ksda.core.linear import class_means
from ksda.core.representations.learned import CrossFitted
from ksda.core.representations.scalings import Scaling
from ksda.core.rows import Rows

USUAL_LEVEL = 0.95
MOST_ROWS = 1000  # in one span. Its inverse costs their cube, and each new row their square.
_RIDGE = 0.002  # α. A fifth of it, or ten times it, finds strangers about as well.
_FARTHEST = 1e10  # features are cut off here, so that their squares keep some digits
_LEAST_SPREAD = 0.02  # of the logarithms of distances, which are all equal on a regular grid
_PRIOR_UNITS = 2  # a class's usual distance is shrunk as if it had so many more ordinary units
_UNITS_BEYOND = 8  # a quantile with fewer beyond it is not trusted

_MARGIN = 2  # with this, as many new rows of small classes pass the limit as should

View = Scaling | CrossFitted


def _unlikeness(points: Floats, others: Floats) -> Floats:
    """k(z, z) − k(z, x) for the multiquadric kernel, which is √(1 + ‖z − x‖²) − 1.

    Among near rows it acts as a wide RBF does. But it never levels off, so a row that is very far
    away gets a larger distance than one that is only far.
    """
    values = squared_euclidean(points, others)
    values += 1
    return np.asarray(np.sqrt(values, out=values) - 1)


def unit_of(points: Floats) -> float:
    """The typical distance between these points. A span's features are measured in it."""
    some = points[:: len(points) // 64 + 1]
    return float(typical_distance(squared_euclidean(some, some)) ** 0.5)


class Span:
    """`inverse` is that of K + αI with a border of ones, which makes the weights add up to 1.

    Its inner part is P. Because of the border, adding a constant to the kernel changes nothing.
    """

    def __init__(self, points: Floats) -> None:
        self.points = points
        bordered = np.ones((len(points) + 1,) * 2)
        bordered[:-1, :-1] = _RIDGE * np.eye(len(points)) - _unlikeness(points, points)
        bordered[-1, -1] = 0
        self.inverse = np.linalg.inv(bordered)

    def mixtures(self, new: Floats) -> tuple[Floats, Floats]:
        """For each new row, the weights of its best mixture, and its squared distance from that."""
        unlikeness = _unlikeness(new, self.points)
        # What all of a far row's values share would cancel in the product, and take digits along.
        least = unlikeness.min(axis=1)
        kernel = least[:, None] - unlikeness
        solved = kernel @ self.inverse[:-1] + self.inverse[-1]
        weights, multiplier = solved[:, :-1], solved[:, -1]
        return weights, 2 * least - np.einsum("ij,ij->i", kernel, weights) - multiplier

    def held_out(self, new: Floats, new_units: Indices, units: Indices) -> Floats:
        """Each row's squared distance, if the span lacked the points of the row's own unit.

        Without the points g it grows by w_g' (P_gg)⁻¹ w_g, where w is the row's best mixture.
        """
        weights, squares = self.mixtures(new)
        is_own = new_units[:, None] == units
        n_own = is_own.sum(axis=1)
        rows, own = np.nonzero(is_own & (n_own == 1)[:, None])
        squares[rows] += weights[rows, own] ** 2 / self.inverse[own, own]
        for unit in np.unique(new_units[n_own > 1]):
            rows, own = np.flatnonzero(new_units == unit), np.flatnonzero(units == unit)
            lost = weights[np.ix_(rows, own)].T
            squares[rows] += np.sum(lost * np.linalg.solve(self.inverse[np.ix_(own, own)], lost), 0)
        return squares


@dataclass(frozen=True, eq=False)
class Spans:
    """A row's distance from the class that it is nearest to, under several *views* of it.

    Each scaling is a view. A classifier's projection is one more, and it also says which class is
    the nearest. The distance is the geometric mean over the views, by their `weights`, as a
    multiple of that class's entry in `units`. It is 1 for a row on the limit of the usual level.

    The spans themselves are not stored, since they follow from the `rows`.
    """

    rows: Floats
    labels: Indices
    projected: Floats  # where each row lies when it is held out. For one class it has no axes.
    scalings: tuple[Scaling, ...]
    weights: Floats
    units: Floats
    held_out: Floats  # the distances of training rows, each without the rows of its own unit
    n_independent: int  # how many units those rows make

    def __post_init__(self) -> None:
        if np.bincount(self.labels).max() > MOST_ROWS:  # a damaged file must not fill the memory
            raise ValueError("a class spans too many rows")

    @classmethod
    def fit(
        cls, rows: Rows, projected: Floats, kept: Indices, probes: Indices, views: list[View]
    ) -> Self:
        """The rows that are `kept` make the spans, and the `probes` show what distance is usual.

        The features of each view must be in their `unit_of`.
        """
        labels, probed_units = rows.labels[kept], rows.units[probes]
        gaps = cdist(projected[probes], class_means(projected[kept], labels))
        for label in range(gaps.shape[1]):  # without its only unit, a class would have no span
            if len(own := np.unique(rows.units[kept[labels == label]])) == 1:
                gaps[probed_units == own[0], label] = np.inf
        nearest, unit = gaps.argmin(axis=1), _unit_of_axes(projected[kept])
        logs = _held_out_logs(rows, projected / unit, kept, probes, nearest, views)
        # A view counts for more if ordinary rows stray less under it.
        spreads = np.maximum(np.ptp(np.quantile(logs, [0.5, 0.9], axis=1), axis=0), _LEAST_SPREAD)
        weights = (1 / spreads) / np.sum(1 / spreads)
        units, held_out = _by_class(weights @ logs, nearest, probed_units, gaps.shape[1])
        count = len(np.unique(probed_units))
        usual = _limit(held_out, count, USUAL_LEVEL)
        # If all the rows are kept they are not copied, so a model stores them only once.
        X, points = (each if len(kept) == len(rows) else each[kept] for each in (rows.X, projected))
        scalings = tuple(view.whole for view in views)
        return cls(X, labels, points, scalings, weights, usual * units, held_out / usual, count)

    def __call__(self, X: Floats, projected: Floats) -> Floats:
        nearest = self.nearest(projected)
        classes = [(label, np.flatnonzero(nearest == label)) for label in np.unique(nearest)]
        views = _features(self.scalings, X, projected / self._projected_unit)
        logs = np.zeros(len(X))
        for weight, spans, points in zip(self.weights, self._spans, views, strict=True):
            for label, rows in classes:
                logs[rows] += weight * _logs(spans[label].mixtures(points[rows])[1])
        return np.asarray(np.exp(logs) / self.units[nearest])

    def nearest(self, projected: Floats) -> Indices:
        return np.asarray(cdist(projected, self.centres).argmin(axis=1))

    def limit(self, level: float) -> float:
        """The distance within which this share of new, ordinary rows should lie."""
        return _limit(self.held_out, self.n_independent, level)

    def differences(self, X: Floats) -> Floats:
        """Rows × columns: each column's share of what the first class's best mixture leaves over.

        It goes by the first view alone: a derivative would blame the flanks of a foreign peak.
        """
        span, points = self._spans[0][0], _within_range(self.scalings[0](X))
        left = (points - span.mixtures(points)[0] @ span.points) ** 2 + 1e-300
        return np.asarray(left / left.sum(axis=1, keepdims=True))

    @cached_property
    def _spans(self) -> list[list[Span]]:
        """For each view, a span for each class."""
        views = _features(self.scalings, self.rows, self.projected / self._projected_unit)
        classes = [self.labels == label for label in range(len(self.centres))]
        return [[Span(points[own]) for own in classes] for points in views]

    @cached_property
    def _projected_unit(self) -> float:
        return _unit_of_axes(self.projected)

    @cached_property
    def centres(self) -> Floats:
        return class_means(self.projected, self.labels)


def _unit_of_axes(projected: Floats) -> float:
    """Rows lie so densely on one or two axes that any just beyond them would seem very far away.

    A larger unit gives the ridge more say, and the distance then grows as Mahalanobis's does.
    """
    return unit_of(projected) * max(10 / max(projected.shape[1], 1) ** 2, 1)


def _features(scalings: Sequence[Scaling], X: Floats, projected: Floats) -> Iterator[Floats]:
    """The rows under each view in turn."""
    for scaling in scalings:
        yield _within_range(scaling(X))
    if projected.shape[1]:
        yield _within_range(projected)


def _within_range(points: Floats) -> Floats:
    return np.clip(points, -_FARTHEST, _FARTHEST, out=points)


def _logs(squares: Floats) -> Floats:
    """The logarithms of the distances. No mixture costs less than the ridge on equal weights."""
    return np.asarray(np.log(np.maximum(squares, _RIDGE / MOST_ROWS)) / 2)


# --- What distance is usual ---


def _held_out_logs(
    rows: Rows, axes: Floats, kept: Indices, probes: Indices, nearest: Indices, views: list[View]
) -> Floats:
    """Views × probes: the logarithm of the distance from the nearest class, without the unit.

    A view that is cross-fitted sees each probe under scales that were found without the probe.
    `axes` holds the rows' projections, in their unit.
    """
    by_fold = list(zip(*(view.by_fold for view in views), strict=True))
    folds, X, units = rows.fold_numbers[probes] % len(by_fold), rows.X, rows.units
    logs = np.empty((len(views) + bool(axes.shape[1]), len(probes)))

    def measure(fold_and_label: Indices) -> None:
        fold, label = fold_and_label
        own = kept[rows.labels[kept] == label]
        spans = list(map(Span, _features(by_fold[fold], X[own], axes[own])))
        places = np.flatnonzero((folds == fold) & (nearest == label))
        for block in row_blocks(len(places), 2**18 // X.shape[1]):
            some = probes[places[block]]
            for view, new in enumerate(_features(by_fold[fold], X[some], axes[some])):
                logs[view, places[block]] = _logs(
                    spans[view].held_out(new, units[some], units[own])
                )

    # Tiny spans are not worth a thread, and wide rows leave room for only one class at a time.
    parts = list(np.unique(np.column_stack([folds, nearest]), axis=0))
    n_rows, width = len(kept), X.shape[1]
    is_worthwhile = n_rows > max(width, 500) or 2**16 < n_rows * width < 2**21
    in_parallel(measure, parts, worthwhile=is_worthwhile)
    return logs


def _by_class(logs: Floats, nearest: Indices, units: Indices, count: int) -> tuple[Floats, Floats]:
    """The usual distance from each of `count` classes, and each row's as a multiple of its class's.

    A rare or a widely spread class needs a larger unit, or all of it would seem novel.
    """
    middle, overall, high = np.quantile(logs, [0.5, 0.75, 0.9], method="weibull")
    usual, sizes = np.full(count, overall), np.full(count, _PRIOR_UNITS)
    for label in np.unique(nearest):
        own = nearest == label
        sizes[label] += len(np.unique(units[own]))
        excess = np.quantile(logs[own], 0.75, method="weibull") - overall
        usual[label] += excess * (1 - _PRIOR_UNITS / sizes[label])
    # These rows have set their class's unit. New ones have not, and so will stray further from it.
    margins = _MARGIN * (high - middle) / sizes
    return np.exp(usual + margins), np.exp(logs - usual[nearest])


def _limit(distances: Floats, count: int, level: float) -> float:
    """The quantile at `level` of these distances, which come from `count` independent units.

    If only a few units lie beyond it, one or two outliers among them would decide it. A lower
    quantile is then taken, and carried on as if the logarithms followed a t distribution.
    """
    anchor = max(1 - _UNITS_BEYOND / (count + 1), 0.75)
    levels = np.array([0.5, anchor, min(level, anchor)])
    middle, upper, reached = np.quantile(np.log(distances), levels, method="weibull")
    spread = max(upper - middle, _LEAST_SPREAD) / stdtrit(count - 1, anchor)
    further = spread * (stdtrit(count - 1, level) - stdtrit(count - 1, levels[2]))
    return float(np.exp(reached + further + 1e-6))  # rows that tie on the limit lie within it
