"""Class-conditional conformal prediction, from the training rows' held-out projections."""

from numbers import Real
from typing import Any

import numpy as np
from scipy.special import log_softmax

from ksda._utils.arrays import Floats, Indices
from ksda.classifiers.calibrated import CalibratedClassifier

_MOST_ROWS_A_CLASS = 10_000


def check_level(level: Any) -> float:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.9; got {level!r}.")
    return float(level)


def probability_floors(rule: Any, held_out: Floats, labels: Indices, level: float) -> Floats:
    """For each class, the probability below which it is ruled out.

    That is the ⌊(1 − level)(n + 1)⌋-th smallest that its own n rows gave it, or 0 if n is too few.
    """
    miss, floors = 1 - check_level(level), np.zeros(labels.max() + 1)
    for label in range(len(floors)):
        rows = np.flatnonzero(labels == label)
        points = held_out[rows[:: len(rows) // _MOST_ROWS_A_CLASS + 1]]
        if rank := int(miss * (len(points) + 1) + 1e-9):  # 1 − 0.9 is a little under 0.1
            floors[label] = np.sort(_probabilities(rule, points)[:, label])[rank - 1]
    return floors


def _probabilities(rule: Any, points: Floats) -> Floats:
    if isinstance(rule, CalibratedClassifier):
        return np.asarray(np.exp(log_softmax(rule.logits(points), axis=1)))
    return np.asarray(rule.predict_proba(points))
