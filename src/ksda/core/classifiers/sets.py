"""Class-conditional conformal prediction, from the training rows' held-out projections."""

from numbers import Real

import numpy as np

from ksda._utils.arrays import Floats, Indices
from ksda.core.classifiers.base import Rule

_MOST_ROWS_A_CLASS = 10_000


def probability_floors(
    rule: Rule, held_out: Floats, labels: Indices, level: float, weights: Floats | None = None
) -> Floats:
    """For each class, the probability below which it is ruled out.

    Take the held-out probabilities that the class's own n rows gave it, in order. The floor lies
    midway between number ⌊(1 − level)(n + 1)⌋ and the one before, or at 0 if n is too few for that.

    The usual floor would be half a step higher. But the tuning has seen these rows' scores, which
    flatters them: with that floor, classes of 25 rows were covered 2 points too seldom. Rows with
    uneven weights count as the smaller number of equal rows that would say as much.
    """
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.9; got {level!r}.")
    miss, floors = 1 - float(level), np.zeros(labels.max() + 1)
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
