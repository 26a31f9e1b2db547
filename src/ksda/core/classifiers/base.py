"""The interface of a rule that labels points in the discriminant subspace."""

from abc import ABC, abstractmethod

from ksda._utils.arrays import Floats, Indices


class Rule(ABC):
    """`familiarity` is 1 for a point whose row lay near the training rows, and falls to 0 far away.

    Only the calibrated rule uses it.
    """

    @abstractmethod
    def predict(self, points: Floats) -> Indices:
        """Each point's class number."""

    def predict_proba(self, points: Floats, familiarity: Floats | float = 1.0) -> Floats:
        raise AttributeError("The fitted classifier has no predict_proba. Call fit again.")

    def decision_function(self, points: Floats, familiarity: Floats | float = 1.0) -> Floats:
        raise AttributeError("The fitted classifier has no decision_function. Call fit again.")
