"""Weighing the members by how well their held-out scores, added up, give the classes."""

from collections.abc import Iterable

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import log_softmax, softmax

from ksda._utils.arrays import Floats


def squared_error(scores: Floats, targets: Floats, row_weights: Floats) -> float:
    """A member's loss: the weighted mean, over the rows, of ‖scores − targets‖²."""
    errors, total = scores - targets, row_weights.sum()
    return float(row_weights @ np.einsum("ij,ij->i", errors, errors) / total) if total else 1.0


def best_stretch(scores: Floats, targets: Floats, row_weights: Floats) -> float:
    """The factor on the scores that gives the least `squared_error`. Both should be centred."""
    weighted = row_weights[:, None] * scores
    return float(np.vdot(weighted, targets) / (np.vdot(weighted, scores) + 1e-300))


def error_products(scores: Iterable[Floats], targets: Floats, row_weights: Floats) -> Floats:
    """Members × members: the mean products of their errors. The diagonal holds their losses."""
    roots = np.sqrt(row_weights / row_weights.sum())[:, None]
    errors = np.array([(roots * (each - targets)).ravel() for each in scores])
    return np.asarray(errors @ errors.T)


def simplex_weights(products: Floats, n_rows: float, strength: float) -> Floats:
    """The w ≥ 0 with Σw = 1 that minimises w'Pw + λ‖w − v‖², in units of the least loss.

    P holds the mean products of the members' errors, so w'Pw is the squared error of their sum.
    With few rows P is noisy, and the best w for it would not be the best on new rows. So w is
    pulled towards v, which needs only each member's own loss: v ∝ exp(−√n × loss / least loss).
    λ is `strength` / n, so the pull fades as the number of rows n grows.

    Since Σw = 1, the whole objective can be written as w'R'Rw. Its minimum is in proportion to the
    u ≥ 0 that minimises ‖Ru − R⁻ᵀ1‖², which is a non-negative least squares problem.
    """
    losses, identity = np.diag(products) + 1e-9, np.eye(len(products))
    by_loss = softmax(-(n_rows**0.5) * losses / losses.min())
    departure = identity - by_loss[:, None]
    pull = strength / n_rows * departure.T @ departure
    root = np.linalg.cholesky((products + 1e-9 * identity) / losses.min() + pull + 1e-6 * identity)
    weights = nnls(root.T, np.linalg.solve(root, np.ones(len(root))))[0]
    return np.asarray(weights / weights.sum())


def logit_weights(
    scores: Floats, targets: Floats, row_weights: Floats, ridge: float
) -> tuple[Floats, Floats]:
    """The likeliest w ≥ 0, if the logits are Σ w × a member's scores, plus the log priors.

    `scores` is members × rows × classes. Also gives each row's log loss. The `ridge` is on the
    weights that the members would have if their scores all had a spread of 1.
    """
    total, shares = row_weights.sum(), np.average(targets, 0, row_weights)
    log_priors = np.log(np.maximum(shares, 0.5 / total))
    # Softening the targets, as by one more row of any class, keeps the weights finite.
    soft = row_weights[:, None] * (total * targets + shares) / (total + 1)
    flat = (scores - scores.mean(axis=2, keepdims=True)).reshape(len(scores), -1)
    spreads = flat.std(axis=1) + 1e-12
    flat = flat / spreads[:, None]

    def logs(weights: Floats) -> Floats:
        return np.asarray(log_softmax((weights @ flat).reshape(targets.shape) + log_priors, axis=1))

    def objective(weights: Floats) -> tuple[float, Floats]:
        errors = row_weights[:, None] * np.exp(found := logs(weights)) - soft
        loss = ridge * weights @ weights / 2 - np.vdot(soft, found)
        return float(loss), flat @ errors.ravel() + ridge * weights

    start, bounds = np.full(len(scores), 2 / len(scores)), [(1e-6, None)] * len(scores)
    weights = minimize(objective, start, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-7).x
    return weights / spreads, -np.vecdot(logs(weights), targets)
