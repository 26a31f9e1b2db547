"""Everything that a fitted estimator answers, for one block of complete rows at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats
from ksda.core.classifiers.base import Rule
from ksda.core.model.novelty import Novelty
from ksda.core.model.projection import LinearMap, Projection


@dataclass(frozen=True, eq=False)
class Predictor:
    classes: NDArray[Any]
    projection: Projection | LinearMap
    rule: Rule
    novelty: Novelty | None = None

    def transform(self, X: Floats) -> Floats:
        return self.projection(X)

    def predict(self, X: Floats) -> NDArray[Any]:
        return self.classes[self.rule.predict(self.projection(X))]

    def predict_proba(self, X: Floats) -> Floats:
        return self._probabilities(X, self._familiarity(X))

    def plausibility(self, X: Floats) -> Floats:
        """The probabilities, except that far from the training rows no class is plausible."""
        familiarity = self._familiarity(X)
        return self._probabilities(X, familiarity) * familiarity[:, None]

    def decision_function(self, X: Floats) -> Floats:
        return self.rule.decision_function(self.projection(X), self._familiarity(X))

    def novelty_score(self, X: Floats) -> Floats:
        if self.novelty is None:
            raise AttributeError("A model fitted on a precomputed kernel has no novelty score.")
        return self.novelty.score(X, self.projection(X))

    def _probabilities(self, X: Floats, familiarity: Floats) -> Floats:
        return self.rule.predict_proba(self.projection(X), familiarity)

    def _familiarity(self, X: Floats) -> Floats:
        return np.ones(len(X)) if self.novelty is None else self.novelty.familiarity(X)


@dataclass(frozen=True, eq=False)
class Fallback:
    """What answers for a sample that has only some of the model's `blocks`.

    `held_out` is where it projects each training row when that is left out.
    """

    blocks: tuple[str, ...]
    predictor: Predictor
    held_out: Floats
