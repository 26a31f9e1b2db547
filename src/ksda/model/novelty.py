"""How unlike the known classes a row is."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from ksda._utils.arrays import Floats, row_blocks
from ksda._utils.pickles import renaming
from ksda.data.training_set import TrainingSet
from ksda.kernels.functions import squared_euclidean
from ksda.kernels.operations import FEW_VALUES, TILE, nearest_distances
from ksda.model.subspace import Subspace
from ksda.representations.scalings import Scaling
from ksda.subclasses.axes import subclass_means

_FAMILIAR_SHARE = 0.95
_PROBES = 500
# Confidence starts to fade at this remoteness.
_FADE_FROM = 2.0


@dataclass(frozen=True, eq=False)
class Novelty:
    """The sum of two distances, each in units of its 95th percentile over held-out rows.

    Remoteness, the distance to the nearest training row, catches what the kernels cannot see.
    The distance to the nearest subclass in the subspace catches rows between the classes.
    """

    scaling: Scaling
    references: Floats
    reaches: Floats  # the unit of remoteness around each reference
    centres: Floats
    centre_unit: float
    threshold: float

    __setstate__ = renaming(view="scaling")

    @classmethod
    def fit(cls, data: TrainingSet, scaling: Scaling, subspace: Subspace) -> Self:
        scaling = scaling.noticing_constants()
        units = data.holdout.units
        # Wide rows are costly to keep. Half the precision is ample, if they are in a sane unit.
        is_single = data.X.size > FEW_VALUES and scaling.name != "none"
        points = np.empty(data.X.shape, np.float32 if is_single else np.float64)
        for rows in row_blocks(len(points), 2**20 // data.X.shape[1]):
            points[rows] = scaling(data.X[rows])
        counted = np.arange(len(data))
        if data.units_are_copies:
            counted = np.sort(np.unique(units, return_index=True)[1])
        probes = counted[np.unique(np.linspace(0, len(counted) - 1, _PROBES).astype(int))]
        probed = points if len(probes) == len(points) else points[probes]
        squared = np.full(len(probes), np.inf)
        smallest_step = np.inf
        for tile in row_blocks(len(points), TILE):
            distances = squared_euclidean(probed, points[tile])
            distances[units[probes, None] == units[tile]] = np.inf
            squared = np.minimum(squared, distances.min(axis=1))
            smallest_step = float(distances.min(where=distances > 0, initial=smallest_step))
        # On coarse features most rows have a twin; one step on their grid is no surprise either.
        reference_unit = max(float(np.quantile(squared, _FAMILIAR_SHARE)), smallest_step) ** 0.5
        # A class that is sparser than the rest is not strange for that.
        reaches, labels = np.full(len(data.class_sizes), reference_unit), data.labels[probes]
        for label in np.flatnonzero(np.bincount(labels) >= 3):
            reaches[label] = max(reference_unit, 1.5 * np.median(squared[labels == label]) ** 0.5)

        held_out = subspace.held_out
        centres = subclass_means(held_out, subspace.subclasses, len(subspace.centres))
        strays = cdist(held_out[probes], centres).min(axis=1)
        # The floor, a twentieth of the first axis's spread, is for classes with none of their own.
        centre_unit = max(float(np.quantile(strays, _FAMILIAR_SHARE)), 0.05)
        scores = np.sqrt(squared) / reaches[labels] + strays / centre_unit
        threshold = max(float(np.quantile(scores, _FAMILIAR_SHARE)), 1.0)
        return cls(scaling, points, reaches[data.labels], centres, centre_unit, threshold)

    def score(self, X: Floats, projected: Floats) -> Floats:
        strays = cdist(projected, self.centres).min(axis=1)
        return np.asarray(self._remoteness(X) + strays / self.centre_unit)

    def familiarity(self, X: Floats) -> Floats:
        """1 near the training rows, falling towards 0 far from them."""
        excess = np.clip(self._remoteness(X) - _FADE_FROM, 0, 1e3)
        return np.asarray(1 / (1 + excess**2))

    def _remoteness(self, X: Floats) -> Floats:
        return nearest_distances(self.scaling(X), self.references, self.reaches)
