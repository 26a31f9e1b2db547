"""Weighing local and global members by log loss.

Squared error would favour the local ones even where they misclassify more rows, because they match
the easy rows' targets so closely.
"""

import numpy as np

from ksda.auto import policy
from ksda.auto.routes.base import Scores, Task
from ksda.core.logistic import likeliest_mix
from ksda.core.members import Member


def mixed(solved: dict[Member, Scores], task: Task) -> tuple[dict[Member, float], float]:
    """The members' weights, the heaviest first, and the held-out log loss of their sum."""
    samples, members = task.samples, list(solved)
    scores = np.array(list(map(task.class_scores, solved.values())))
    slopes, loss = likeliest_mix(scores, samples.calibration.labels, samples.votes)
    shares = (slopes / slopes.sum()).round(2)  # so that rounding error does not reach the model
    order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    return {members[i]: float(shares[i] / shares.sum()) for i in order}, loss


def without_negligible(solved: dict[Member, Scores], task: Task) -> dict[Member, float]:
    """Drop members for as long as that costs next to nothing.

    The global member, which comes last in `solved`, is tried alone first: it is the smallest, and
    its predictions have no jumps.
    """
    weights, least = mixed(solved, task)
    alone, loss = mixed(dict([*solved.items()][-1:]), task)
    if loss <= (1 + policy.NEGLIGIBLE_GAIN) * least:
        return alone
    while len(weights) > 1:
        fewer, loss = mixed({member: solved[member] for member in list(weights)[:-1]}, task)
        if loss > (1 + policy.NEGLIGIBLE_GAIN) * least:
            break
        weights = fewer
    return weights
