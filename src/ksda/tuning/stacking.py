"""Weighing the members by how well their held-out scores, added up, give the classes."""

import numpy as np
from scipy.optimize import nnls
from scipy.special import softmax

from ksda._utils.arrays import Floats
from ksda.solvers.base import Member
from ksda.tuning import policy
from ksda.tuning.search import HeldOutScorer


def stack(scorer: HeldOutScorer, members: list[Member], most: int) -> dict[Member, float]:
    """Up to `most` members with their weights, the heaviest first."""
    data = scorer.cache.data
    members = [m for m in dict.fromkeys(members) if m in scorer.scores] or members[:1]
    if len(members) == 1 or not data.holdout.weights.any():
        return {members[0]: 1.0}
    roots = np.sqrt(data.holdout.weights / data.holdout.weights.sum())[:, None]
    errors = np.array(
        [(roots * (scorer.scores[m] - data.class_indicators)).ravel() for m in members]
    )
    products, n_rows = errors @ errors.T, data.holdout.weights.sum()

    def weights_of(kept: list[int]) -> Floats:
        weights = np.zeros(len(members))
        weights[kept] = simplex_weights(products[np.ix_(kept, kept)], n_rows)
        return weights.round(2)  # so that rounding error in the scores does not reach the model

    weights = weights_of(list(range(len(members))))
    if most < policy.LIMITS.members[0]:  # on large data, a member must be worth a whole solve
        costs = [policy.LEAST_COSTLY_WEIGHTS[bool(member.blind)] for member in members]
        worth_it = [i for i, m in enumerate(members) if not m.blind or weights[i] >= costs[i]]
        weights = weights_of(worth_it or [int(weights.argmax())])
        weights[weights < np.minimum(costs, weights.max())] = 0
    order = np.argsort(-weights, kind="stable")[:most].tolist()
    weights = weights_of(
        [i for i in order if weights[i] >= min(policy.LEAST_WEIGHT, weights.max())]
    )
    order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)].tolist()
    return {members[i]: float(weights[i] / weights.sum()) for i in order}


def simplex_weights(products: Floats, n_rows: float) -> Floats:
    """The w ≥ 0 with Σw = 1 that minimises w'Pw + λ‖w − v‖², in units of the least loss.

    P holds the mean products of the members' errors, so w'Pw is the squared error of their sum.
    Few rows cannot tell how members complement each other. So w is pulled towards v, which goes
    by each member's own loss: v ∝ exp(−√n × its excess over the least).

    As Σw = 1, the whole is w'R'Rw for some R, and w ∝ the u ≥ 0 that minimises ‖Ru − R⁻ᵀ1‖².
    """
    losses, identity = np.diag(products) + 1e-9, np.eye(len(products))
    by_loss = softmax(-(n_rows**0.5) * losses / losses.min())
    departure = identity - by_loss[:, None]
    pull = policy.STACK_PULL / n_rows * departure.T @ departure
    root = np.linalg.cholesky((products + 1e-9 * identity) / losses.min() + pull + 1e-6 * identity)
    weights = nnls(root.T, np.linalg.solve(root, np.ones(len(root))))[0]
    return np.asarray(weights / weights.sum())
