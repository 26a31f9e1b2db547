"""The class of the nearest prototype: a subclass mean, or a training row."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from ksda._utils.arrays import Floats, Indices, row_blocks
from ksda.core.classifiers.base import Rule


@dataclass(frozen=True, eq=False)
class NearestPrototype(Rule):
    prototypes: Floats
    labels: Indices

    def predict(self, points: Floats) -> Indices:
        # Direct differences: training projections can lie closer than a dot product resolves.
        nearest = [
            cdist(points[rows], self.prototypes, "sqeuclidean").argmin(axis=1)
            for rows in row_blocks(len(points), 2**20 // len(self.prototypes))
        ]
        return np.asarray(self.labels[np.concatenate(nearest)])
