"""Parts that no fit makes now. They are kept so that stored models give their old answers."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from ksda._utils.arrays import Floats
from ksda.core.distances import nearest_distances
from ksda.core.novelty import Novelty


@dataclass(frozen=True, eq=False)
class CentreNovelty(Novelty):
    """The score of formats 1 to 3: the remoteness, plus the distance to a subclass's centre."""

    centres: Floats
    centre_unit: float | Floats  # around each centre
    limit: float

    def score(self, X: Floats, projected: Floats) -> Floats:
        remoteness = nearest_distances(self.scaling(X), self.references, self.reaches)
        strays = (cdist(projected, self.centres) / self.centre_unit).min(axis=1)
        return np.asarray(remoteness + strays)

    def threshold(self, level: float) -> float:
        """Such a model kept only its threshold for the level 0.95, so it cannot follow another."""
        return self.limit
