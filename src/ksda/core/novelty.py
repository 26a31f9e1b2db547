"""How unlike the known classes a row is, and how far its probabilities can be trusted."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ksda._utils.arrays import Floats, Indices, evenly_spaced, row_blocks
from ksda._utils.workers import filled_in_blocks, in_parallel
from ksda.core.distances import TILE, nearest_distances, squared_euclidean
from ksda.core.representations.scalings import Scaling
from ksda.core.rows import Rows, class_quotas
from ksda.core.spans import Spans, View

_FAMILIAR_SHARE = 0.95
_PROBES = 500  # the training rows whose distances set the reaches
_LIMIT_PROBES = 1000  # those that set the threshold. Its rate is then known to within 0.7 points.
_VALUES_KEPT_IN_FULL = 2**23
# Confidence starts to fade at this remoteness.
_FADE_FROM = 2.0
_KIN_SHARE = 0.1  # of held-out rows lie within `kinship`
_TWINS = 0.01  # a row within this share of it is a training row, but for rounding
_ORDINARY_LEVEL = 0.75  # only rows beyond its threshold are searched for kin, which takes time
_FIRST_TILE = 128  # references that `familiarity` tries before the rest
_FEWEST_PROBES = 3  # for a class to get a reach of its own


@dataclass(frozen=True, eq=False)
class Novelty(ABC):
    """A score for each row, and the training rows themselves, which are the *references*.

    A row's *remoteness* is its distance to the nearest reference, in units of the 95th percentile
    over held-out rows. It is no good score, but it is quick enough to go with every probability.
    """

    scaling: Scaling
    references: Floats
    reaches: Floats  # the unit of remoteness around each reference

    @abstractmethod
    def score(self, X: Floats, projected: Floats) -> Floats:
        """Above 0, and higher for stranger rows."""

    @abstractmethod
    def threshold(self, level: float) -> float:
        """The score that this share of ordinary rows stay within."""

    def familiarity(self, X: Floats) -> Floats:
        """1 near the training rows, falling towards 0 far from them."""
        points, few = self.scaling(X), slice(None, None, len(self.references) // _FIRST_TILE + 1)
        # One near reference makes the answer 1. So a few are tried first, and most rows stop there.
        remoteness = nearest_distances(points, self.references[few].copy(), self.reaches[few])
        if few.step > 1 and (is_open := remoteness > _FADE_FROM).any():
            remoteness[is_open] = nearest_distances(points[is_open], self.references, self.reaches)
        return np.asarray(1 / (1 + np.clip(remoteness - _FADE_FROM, 0, 1e3) ** 2))


@dataclass(frozen=True, eq=False)
class SpanNovelty(Novelty):
    """The score is the distance from the span of the nearest subclass. See spans.py.

    The spans know only where rows are projected when they are held out. But a fit pulls its own
    rows towards their classes, and with them any new sample of the same subjects. Those may land
    far beyond all held-out rows. So if a row's remoteness is below `kinship`, which few held-out
    rows reach, only its features can count against it. A training row itself is always ordinary.
    """

    spans: Spans
    kinship: float = 0.0

    @classmethod
    def fit(
        cls, data: Rows, views: list[View], subclasses: Indices, projected: Floats, size: int
    ) -> Self:
        """The first view is of the columns themselves. A span has up to `size` rows.

        `projected` holds the rows' held-out projections, with no axes if there is only one class.
        """
        counted = np.arange(len(data))
        if data.units_are_copies:
            pairs = data.folds.units * (subclasses.max() + 1) + subclasses
            counted = np.sort(np.unique(pairs, return_index=True)[1])
        sizes = np.bincount(subclasses[counted])
        kept = _spaced(counted, subclasses, np.minimum(sizes, size))
        probes = _spaced(counted, subclasses, class_quotas(sizes, _LIMIT_PROBES))
        rows = replace(data, labels=subclasses, units=data.folds.units)
        spans = Spans.fit(rows, projected, kept, probes, views)

        scaling = views[0].whole
        # Many values are kept in float32, to halve the model. Their unit keeps them in its range.
        is_single = data.X.size > _VALUES_KEPT_IN_FULL
        points = np.empty((len(data), len(scaling.scale)), np.float32 if is_single else np.float64)
        filled_in_blocks(points, lambda block: scaling(data.X[block]), 2**18 // data.X.shape[1])
        reaches, kinship = _reaches(points, data, counted)
        return cls(scaling, points, reaches, spans, kinship if projected.shape[1] else 0.0)

    def score(self, X: Floats, projected: Floats) -> Floats:
        scores, ordinary = self.spans(X, projected), self._ordinary_score
        rows = np.flatnonzero(scores > ordinary)
        if not (self.kinship and len(rows)):
            return scores
        remoteness = nearest_distances(self.scaling(X[rows]), self.references, self.reaches)
        if len(kin := rows[remoteness < self.kinship]):
            by_features = self.spans(X[kin], self.spans.centres[self.spans.nearest(projected[kin])])
            scores[kin] = by_features.clip(ordinary, scores[kin])
        scores[rows[remoteness < _TWINS * self.kinship]] = ordinary
        return scores

    def threshold(self, level: float) -> float:
        return self.spans.limit(level)

    @cached_property
    def _ordinary_score(self) -> float:
        return self.threshold(_ORDINARY_LEVEL)


def _spaced(rows: Indices, labels: Indices, quotas: Indices) -> Indices:
    """So many of these rows from each class, evenly spaced and in their order."""
    chosen = [evenly_spaced(rows[labels[rows] == label], n) for label, n in enumerate(quotas)]
    return np.sort(np.concatenate(chosen))


def _reaches(points: Floats, data: Rows, counted: Indices) -> tuple[Floats, float]:
    """The unit of remoteness around each point, and `kinship`, from some `counted` points."""
    probes = _spaced(counted, data.labels, class_quotas(np.bincount(data.labels[counted]), _PROBES))
    probed, units = points if len(probes) == len(points) else points[probes], data.folds.units

    def nearest_in(tile: slice) -> tuple[Floats, float]:
        distances = squared_euclidean(probed, points[tile])
        distances[units[probes, None] == units[tile]] = np.inf
        return distances.min(axis=1), float(distances.min(where=distances > 0, initial=np.inf))

    nearest, steps = zip(*in_parallel(nearest_in, row_blocks(len(points), TILE)), strict=True)
    squared, smallest_step = np.min(nearest, axis=0), min(steps)
    # If the features take few values, most rows have an exact twin, and the unit would be 0.
    # So it is at least the smallest distance between rows that differ.
    least = max(float(np.quantile(squared, _FAMILIAR_SHARE)), smallest_step) ** 0.5
    # A class whose rows lie further apart gets a larger unit, or all of it would seem remote.
    usual = max(least, 1.5 * np.median(squared) ** 0.5)
    reaches, labels = np.full(len(data.class_sizes), usual), data.labels[probes]
    for label in np.flatnonzero(np.bincount(labels) >= _FEWEST_PROBES):
        reaches[label] = max(least, 1.5 * np.median(squared[labels == label]) ** 0.5)
    # Where many rows have twins, a twin must still count as kin.
    remoteness = np.sqrt(np.maximum(squared, smallest_step / 4)) / reaches[labels]
    return reaches[data.labels], float(np.quantile(remoteness, _KIN_SHARE))
