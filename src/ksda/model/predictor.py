"""Everything that a fitted estimator answers, for one block of rows at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from ksda._utils.arrays import Floats
from ksda.classifiers.calibrated import CalibratedClassifier
from ksda.classifiers.rules import Rule
from ksda.linear.span import LinearMap
from ksda.model.novelty import Novelty
from ksda.model.projection import Projection

_FAR_LOGIT_RANGE = 20.0


@dataclass(frozen=True, eq=False)
class Predictor:
    classes: NDArray[Any]
    projection: Projection | LinearMap
    rule: CalibratedClassifier | Rule
    novelty: Novelty | None = None

    def transform(self, X: Floats) -> Floats:
        return self.projection(X)

    def predict(self, X: Floats) -> NDArray[Any]:
        if isinstance(self.rule, CalibratedClassifier):
            # Fading keeps the classes' order, so it need not be computed.
            return np.asarray(self.classes[self.rule.logits(self.projection(X)).argmax(axis=1)])
        return self.classes[self.rule.predict(self.projection(X))]

    def predict_proba(self, X: Floats) -> Floats:
        if isinstance(self.rule, CalibratedClassifier):
            return np.exp(self._log_probabilities(self.rule, X))
        return self._ask("predict_proba", X)

    def plausibility(self, X: Floats) -> Floats:
        """The probabilities, except that far from the training rows no class is plausible."""
        familiarity = 1 if self.novelty is None else self.novelty.familiarity(X)[:, None]
        return self.predict_proba(X) * familiarity

    def decision_function(self, X: Floats) -> Floats:
        if not isinstance(self.rule, CalibratedClassifier):
            return self._ask("decision_function", X)
        logs = self._log_probabilities(self.rule, X)
        return logs[:, 1] - logs[:, 0] if len(self.classes) == 2 else logs

    def novelty_score(self, X: Floats) -> Floats:
        if self.novelty is None:
            raise AttributeError("A model fitted on a precomputed kernel has no novelty score.")
        return self.novelty.score(X, self.projection(X))

    def _log_probabilities(self, rule: CalibratedClassifier, X: Floats) -> Floats:
        logits = rule.logits(self.projection(X))
        is_beaten = np.arange(logits.shape[1]) != logits.argmax(axis=1)[:, None]
        if self.novelty is not None:
            # Far from the data the classes become equally likely, but keep their order.
            familiarity = self.novelty.familiarity(X)
            # An unbounded kernel's logits would outgrow any fading, so they are capped too.
            excess = np.ptp(logits, axis=1) * (1 - familiarity) / _FAR_LOGIT_RANGE
            logits *= (familiarity / np.maximum(excess, 1))[:, None]
        # Rounding must not turn the lead that `predict` sees into a tie.
        logits = np.minimum(logits - logits.max(axis=1, keepdims=True), -1e-14 * is_beaten)
        return np.asarray(log_softmax(logits, axis=1))

    def _ask(self, method: str, X: Floats) -> NDArray[Any]:
        if not hasattr(self.rule, method):
            raise AttributeError(f"The fitted classifier has no {method}. Call fit again.")
        return np.asarray(getattr(self.rule, method)(self.projection(X)))
