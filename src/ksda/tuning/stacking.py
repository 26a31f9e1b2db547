"""Weighing the members by how well their held-out scores, added up, give the classes."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import nnls
from scipy.special import softmax

from ksda._utils.arrays import Floats
from ksda.solvers.base import Member
from ksda.tuning import policy


def squared_error(scores: Floats, targets: Floats, row_weights: Floats) -> float:
    errors, total = scores - targets, row_weights.sum()
    return float(row_weights @ np.einsum("ij,ij->i", errors, errors) / total) if total else 1.0


def stack(
    scores: Mapping[Member, Floats],
    targets: Floats,
    row_weights: Floats,
    most: int,
    *,
    is_costly: bool = False,
) -> dict[Member, float]:
    """Up to `most` members with their weights, the heaviest first.

    If `is_costly`, each further member must be worth a solve on many rows.
    """
    members, n_rows = list(scores), row_weights.sum()
    if len(members) == 1 or not n_rows:
        return {members[0]: 1.0}
    roots = np.sqrt(row_weights / n_rows)[:, None]
    errors = np.array([(roots * (each - targets)).ravel() for each in scores.values()])
    products = errors @ errors.T

    def weights_of(kept: list[int]) -> Floats:
        weights = np.zeros(len(members))
        weights[kept] = simplex_weights(products[np.ix_(kept, kept)], n_rows)
        return weights.round(2)  # so that rounding error in the scores does not reach the model

    weights = weights_of(list(range(len(members))))
    if is_costly:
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
