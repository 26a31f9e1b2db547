"""A logistic regression that weighs a few kinds of evidence, each with a score for every class.

Calibration uses it to turn scores into probabilities, and stacking to weigh the members.
"""

import numpy as np
from scipy.special import logsumexp

from ksda._utils.arrays import Floats, Indices, indicators

LEAST_SLOPE = 1e-3
_OFFSET_SPREAD = 0.5  # the standard deviation of the prior on each class's offset
_LEAST_TRUST = 0.01  # the share of the evidence that is kept even if it looks like chance
_KIND_RIDGE = 0.1
_MOST_STEPS, _LEAST_GAIN = 100, 1e-6  # of Newton's method, in log-likelihood


def likeliest_mix(scores: Floats, labels: Indices, weights: Floats) -> tuple[Floats, float]:
    """Weights ≥ 0 for several sets of class scores, summed as logits; and the mean log loss."""
    rows, scored = weights > 0, np.bincount(labels, weights) > 0
    if scored.sum() < 2:
        return np.ones(len(scores)), 0.0
    scores, labels = scores[:, rows][:, :, scored], (np.cumsum(scored) - 1)[labels[rows]]
    slopes, offsets = weigh_evidence(scores, labels, weights[rows], chance_gain=1e-9)
    logits = np.tensordot(slopes, scores, 1) + offsets + np.log(np.bincount(labels, weights[rows]))
    losses = logsumexp(logits, axis=1) - logits[np.arange(len(labels)), labels]
    return slopes, float(np.average(losses, weights=weights[rows]))


def weigh_evidence(
    kinds: Floats, labels: Indices, weights: Floats, chance_gain: float
) -> tuple[Floats, Floats]:
    """The likeliest weight of each kind of evidence, and the likeliest offset of each class.

    `kinds` is kinds × rows × classes. The weights and the offsets are both shrunk towards 0 if
    they explain the labels little better than chance could.
    """
    n_kinds, n_classes, total = len(kinds), kinds.shape[2], weights.sum()
    shares = np.bincount(labels, weights) / total
    log_shares = np.log(shares)
    # If the classes separated perfectly, the weights would grow without end. So the targets are
    # softened, as if there were one more row whose class was drawn at random.
    targets = (total * indicators(labels, n_classes) + shares) / (total + 1) * weights[:, None]
    kinds = kinds - kinds.mean(axis=2, keepdims=True)
    units = np.sqrt((kinds**2).mean(axis=2) @ weights / total)
    units[units == 0] = 1.0
    kinds /= units[:, None, None]
    # The prior covariance of the offsets. They may freely strengthen or weaken the effect of the
    # classes' sizes, but may favour a single class only a little.
    spread = _OFFSET_SPREAD**2 * np.eye(n_classes) + 100 * np.outer(log_shares, log_shares)

    kept = np.arange(n_kinds)
    while len(kept):  # a kind that would count against its class is left out
        found, loss = _likeliest(kinds[kept], targets, log_shares, np.linalg.inv(spread))
        if found[: len(kept)].min() > LEAST_SLOPE:
            break
        kept = np.delete(kept, found[: len(kept)].argmin())
    else:
        return _LEAST_TRUST * LEAST_SLOPE * np.eye(n_kinds)[0] / units, np.zeros(n_classes)
    deviance = -2 * float(targets.sum(axis=0) @ log_shares)
    # With a handful of rows, even a perfect separation would gain less than `chance_gain`.
    chance_gain = min(chance_gain, deviance / 5)
    # The ratio is squared so that clear evidence keeps nearly its full weight. Any less would let
    # the priors give the borderline rows to the largest class.
    trust = max(1 - (chance_gain / max(deviance - 2 * loss, chance_gain)) ** 2, _LEAST_TRUST)
    slopes, offsets = np.zeros(n_kinds), found[len(kept) :]
    slopes[kept] = found[: len(kept)]
    return trust * slopes / units, trust * (offsets - offsets.mean())


def _likeliest(
    kinds: Floats, targets: Floats, log_shares: Floats, offset_penalty: Floats
) -> tuple[Floats, float]:
    """The kinds' weights followed by the offsets, by Newton's method; and the penalised loss."""
    count, weights = len(kinds), targets.sum(axis=1, keepdims=True)
    # If two kinds say the same, any split of weight between them fits. A slight ridge picks one.
    penalty, flat = np.pad(offset_penalty, (count, 0)), kinds.reshape(count, -1)
    penalty[:count, :count] = _KIND_RIDGE * (np.eye(count) - 1 / count)

    def evaluate(parameters: Floats) -> tuple[float, Floats]:
        """The loss, and the probabilities."""
        logits = (parameters[:count] @ flat).reshape(targets.shape)
        logits += parameters[count:] + log_shares
        logits -= logits.max(axis=1, keepdims=True)
        odds = np.exp(logits)
        totals = odds.sum(axis=1, keepdims=True)
        loss = np.vdot(weights, np.log(totals)) - np.vdot(targets, logits)
        return float(loss + parameters @ penalty @ parameters / 2), odds / totals

    def derivatives(parameters: Floats, probabilities: Floats) -> tuple[Floats, Floats]:
        """The loss's gradient and Hessian. The large arrays here are freed before the next step."""
        weighted, hessian = probabilities * weights, penalty.copy()
        errors = weighted - targets
        gradient = np.append(flat @ errors.ravel(), errors.sum(axis=0)) + penalty @ parameters
        centred = kinds - np.einsum("krc,rc->kr", kinds, probabilities)[:, :, None]
        pulls = weighted * centred
        hessian[:count, :count] += pulls.reshape(count, -1) @ centred.reshape(count, -1).T
        hessian[:count, count:] += pulls.sum(axis=1)
        hessian[count:, :count] = hessian[:count, count:].T
        hessian[count:, count:] += np.diag(weighted.sum(axis=0)) - weighted.T @ probabilities
        return gradient, hessian

    parameters = np.append(np.full(count, 1 / count), np.zeros(len(log_shares)))
    loss, probabilities = evaluate(parameters)
    for _ in range(_MOST_STEPS):
        gradient, hessian = derivatives(parameters, probabilities)
        step = np.linalg.solve(hessian + 1e-9 * np.eye(len(hessian)), gradient)
        while step @ gradient > _LEAST_GAIN:  # halve the step until it lowers the loss
            if (trial := evaluate(parameters - step))[0] < loss:
                break
            step /= 2
        else:
            return parameters - step, loss
        parameters, (loss, probabilities) = parameters - step, trial
    return parameters, loss
