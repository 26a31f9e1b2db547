"""How far a row lies from everything seen in training."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ksda.arrays import Floats, row_blocks
from ksda.kernels.distances import squared_euclidean
from ksda.training import TrainingSet
from ksda.views import View

_FAMILIAR_SHARE = 0.95
_PROBES = 500
_BLOCK = 1024
# Confidence starts to fade at this multiple of the threshold.
_FADE_FROM = 2.0


@dataclass(frozen=True, eq=False)
class Novelty:
    """The distance to the nearest training row. 5% of held-out rows exceed `threshold`."""

    view: View
    references: Floats
    threshold: float

    @classmethod
    def fit(cls, data: TrainingSet, view: View) -> Self:
        points, units = data.points(view), data.holdout.units
        counted = np.arange(len(data))
        if data.units_are_copies:
            counted = np.sort(np.unique(units, return_index=True)[1])
        probes = counted[np.unique(np.linspace(0, len(counted) - 1, _PROBES).astype(int))]
        nearest = np.full(len(probes), np.inf)
        smallest_step = np.inf
        for tile in row_blocks(len(points), _BLOCK):
            distances = squared_euclidean(points[probes], points[tile])
            distances[units[probes, None] == units[tile]] = np.inf
            nearest = np.minimum(nearest, distances.min(axis=1))
            smallest_step = distances.min(where=distances > 0, initial=smallest_step)
        # On coarse features most rows have a twin; one step on their grid is no surprise either.
        threshold = max(np.quantile(nearest, _FAMILIAR_SHARE), smallest_step)
        return cls(view, points, float(np.sqrt(threshold)))

    def __call__(self, X: Floats) -> Floats:
        points = self.view(X)
        nearest = [
            squared_euclidean(points, self.references[tile]).min(axis=1)
            for tile in row_blocks(len(self.references), _BLOCK)
        ]
        return np.asarray(np.sqrt(np.min(nearest, axis=0)))

    def familiarity(self, X: Floats) -> Floats:
        """1 near the training rows, falling towards 0 far from them."""
        excess = np.clip(self(X) / self.threshold - _FADE_FROM, 0, 1e3)
        return np.asarray(1 / (1 + excess**2))
