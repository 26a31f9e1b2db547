"""Class-conditional conformal prediction, from the training rows' held-out projections."""

from numbers import Real
from typing import Any

import numpy as np

from ksda._utils.arrays import Floats, Indices
from ksda.core.classifiers.base import Rule

_MOST_ROWS_A_CLASS = 10_000


def check_level(level: Any) -> float:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.9; got {level!r}.")
    return float(level)


def probability_floors(
    rule: Rule, held_out: Floats, labels: Indices, level: float, weights: Floats | None = None
) -> Floats:
    """For each class, the probability below which it is ruled out.

    That lies midway between the ⌊(1 − level)(n + 1)⌋-th smallest that its own n rows gave it and
    the one below, or at 0 if n is too few. The half step makes up for the tuning, which has seen
    those rows' scores: without it, classes of 25 rows are covered 2 points too seldom.
    Weighted rows count as the fewer equal ones that would be as informative.
    """
    miss, floors = 1 - check_level(level), np.zeros(labels.max() + 1)
    for label in range(len(floors)):
        rows = np.flatnonzero(labels == label)
        rows = rows[:: len(rows) // _MOST_ROWS_A_CLASS + 1]
        counts = np.ones(len(rows)) if weights is None else weights[rows]
        counts = counts * counts.sum() / (counts @ counts)
        if rank := int(miss * (counts.sum() + 1) + 1e-9):  # 1 − 0.9 is a little under 0.1
            own = rule.predict_proba(held_out[rows])[:, label]
            order = np.argsort(own)
            ranks, ordered = np.append(0, counts[order].cumsum()), np.append(0, own[order])
            floors[label] = np.interp(rank - 0.5, ranks, ordered)
    return floors
