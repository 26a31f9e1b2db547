"""How unlike the known classes a row is."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import bdtrc

from ksda._utils.arrays import Floats, Indices, row_blocks
from ksda.core.calibration import Subspace
from ksda.core.discriminant import subclass_means
from ksda.core.distances import TILE, nearest_distances, squared_euclidean
from ksda.core.representations.scalings import Scaling
from ksda.core.rows import Rows, class_quotas

_FAMILIAR_SHARE = 0.95
_PROBES = 500  # the training rows whose distances set the units
_VALUES_KEPT_IN_FULL = 2**23
# Confidence starts to fade at this remoteness.
_FADE_FROM = 2.0
_FIRST_TILE = 128  # references that `familiarity` tries before the rest
_FEWEST_PROBES = 3  # for a class to get units of its own
_LEVEL = 0.05  # the chance that any class is taken for widely spread, though none is
# The unit around a centre is at least this, even if the class has no spread. The first axis has a
# standard deviation of 1.
_LEAST_UNIT = 0.05


@dataclass(frozen=True, eq=False)
class Novelty:
    """The sum of two distances, each in units of its 95th percentile over held-out rows.

    The first is a row's *remoteness*: its distance to the nearest training row, or *reference*. It
    catches a row that is odd in a way that the projection ignores. The second is the distance from
    the row's projection to the nearest subclass centre. It catches a row between the classes.
    """

    scaling: Scaling
    references: Floats
    reaches: Floats  # the unit of remoteness around each reference
    centres: Floats
    centre_unit: float | Floats  # around each centre
    threshold: float

    @classmethod
    def fit(cls, data: Rows, scaling: Scaling, subspace: Subspace) -> Self:
        scaling = scaling.noticing_constants()
        units = data.folds.units
        # Many values are kept in float32, to halve the model. Unscaled ones may not fit its range.
        is_single = data.X.size > _VALUES_KEPT_IN_FULL and scaling.name != "none"
        points = np.empty(data.X.shape, np.float32 if is_single else np.float64)
        for rows in row_blocks(len(points), 2**20 // data.X.shape[1]):
            points[rows] = scaling(data.X[rows])
        counted = np.arange(len(data))
        if data.units_are_copies:
            counted = np.sort(np.unique(units, return_index=True)[1])
        probes = _probes(counted, data.labels[counted])
        probed = points if len(probes) == len(points) else points[probes]
        squared = np.full(len(probes), np.inf)
        smallest_step = np.inf
        for tile in row_blocks(len(points), TILE):
            distances = squared_euclidean(probed, points[tile])
            distances[units[probes, None] == units[tile]] = np.inf
            squared = np.minimum(squared, distances.min(axis=1))
            smallest_step = float(distances.min(where=distances > 0, initial=smallest_step))
        # If the features take few values, most rows have an exact twin, and the unit would be 0.
        # So it is at least the smallest distance between rows that differ.
        reference_unit = max(float(np.quantile(squared, _FAMILIAR_SHARE)), smallest_step) ** 0.5
        # A class whose rows lie further apart gets a larger unit, or all of it would seem novel.
        usual = max(reference_unit, 1.5 * np.median(squared) ** 0.5)
        reaches, labels = np.full(len(data.class_sizes), usual), data.labels[probes]
        for label in np.flatnonzero(np.bincount(labels) >= _FEWEST_PROBES):
            reaches[label] = max(reference_unit, 1.5 * np.median(squared[labels == label]) ** 0.5)

        remoteness = np.sqrt(squared) / reaches[labels]
        centres, centre_units, threshold = _fit_centres(subspace, probes, remoteness)
        return cls(scaling, points, reaches[data.labels], centres, centre_units, threshold)

    def score(self, X: Floats, projected: Floats) -> Floats:
        strays = (cdist(projected, self.centres) / self.centre_unit).min(axis=1)
        return np.asarray(
            nearest_distances(self.scaling(X), self.references, self.reaches) + strays
        )

    def familiarity(self, X: Floats) -> Floats:
        """1 near the training rows, falling towards 0 far from them."""
        points, few = self.scaling(X), slice(None, None, len(self.references) // _FIRST_TILE + 1)
        # One near reference makes the answer 1. So a few are tried first, and most rows stop there.
        remoteness = nearest_distances(points, self.references[few].copy(), self.reaches[few])
        if few.step > 1 and (is_open := remoteness > _FADE_FROM).any():
            remoteness[is_open] = nearest_distances(points[is_open], self.references, self.reaches)
        return np.asarray(1 / (1 + np.clip(remoteness - _FADE_FROM, 0, 1e3) ** 2))


def _probes(rows: Indices, labels: Indices) -> Indices:
    """Evenly spaced rows of each class, so that a rare one has enough to be judged by."""
    sizes = np.bincount(labels)
    probes = []
    for label, quota in enumerate(class_quotas(sizes, _PROBES)):
        probes.append(rows[labels == label][np.arange(quota) * sizes[label] // max(quota, 1)])
    return np.concatenate(probes)


def _fit_centres(
    subspace: Subspace, probes: Indices, remoteness: Floats
) -> tuple[Floats, Floats, float]:
    """The centres, the unit of distance around each, and the threshold on the score."""
    held_out_centres = subclass_means(subspace.held_out, subspace.subclasses, len(subspace.centres))
    # Rows that the model was fitted on project further out than held-out ones. Neither kind is
    # novel, so each subclass gets a centre for both.
    centres = np.vstack([held_out_centres, subspace.centres])
    owners, labels = np.tile(subspace.partition.classes, 2), subspace.labels[probes]
    strays = cdist(subspace.held_out[probes], centres)
    # A row pulls its own centres towards it, and a new row does not. This is Bessel's correction.
    subclasses = subspace.subclasses[probes]
    sizes = np.bincount(subspace.subclasses)[subclasses]
    for own_centres in (subclasses, subclasses + len(held_out_centres)):
        strays[np.arange(len(probes)), own_centres] *= np.sqrt(sizes / (sizes - 1).clip(1))
    unit = max(float(np.quantile(strays.min(axis=1), _FAMILIAR_SHARE)), _LEAST_UNIT)
    scores = remoteness + strays.min(axis=1) / unit
    threshold = max(float(np.quantile(scores, _FAMILIAR_SHARE)), 1.0)

    # The rows of a rare or a widely spread class lie further from their centres. Such a class gets
    # a larger unit, under which the usual share of its own rows is below the threshold. A common
    # class must show that it needs one, or hardly any row of many small classes would be novel.
    counts = np.bincount(labels)
    flagged = np.bincount(labels, scores > threshold)
    is_wide = bdtrc(flagged - 1, counts, 1 - _FAMILIAR_SHARE) < _LEVEL / len(counts)
    is_rare = np.bincount(subspace.labels)[: len(counts)] < len(subspace.labels) / len(counts) / 2
    units, room = np.full(len(centres), unit), np.maximum(threshold - remoteness, threshold / 10)
    for label in np.flatnonzero((counts >= _FEWEST_PROBES) & (is_wide | is_rare)):
        own, is_owner = labels == label, owners == label
        needs = strays[own] / room[own, None]
        fits_another = needs[:, ~is_owner].min(axis=1) <= unit
        needed = np.where(fits_another, 0, needs[:, is_owner].min(axis=1))
        margin = 1 + 2 / own.sum()  # a few rows do not show how far the next may stray
        units[is_owner] = max(unit, margin * np.quantile(needed, _FAMILIAR_SHARE, method="weibull"))
    return centres, units, threshold
