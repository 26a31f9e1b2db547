"""Calibrated class probabilities, fitted on held-out projections.

Each subclass is taken to be a Gaussian, all with one covariance. Its centre is not the mean of its
held-out rows, which on noise could land on the wrong side. It is the subclass's *ideal* position,
where a perfect regression would put it, shrunk by a positive factor. So noise can weaken the
evidence for a class, but never reverse it.

The axes stretch the direction of a rare class. Its noise can then dominate the shared covariance,
and blur the common classes. So the logarithms of the classes' regression scores are a second kind
of evidence. A logistic regression on the held-out rows weighs the two kinds.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_softmax

from ksda._utils.arrays import Floats, Indices, indicators
from ksda.core.discriminant import Axes
from ksda.core.rules import Rule
from ksda.core.subclasses import Partition

_SLOPE_CAUTION = 50.0  # multiplies the squared standard error of an axis's own slope
_FAR_LOGIT_RANGE = 20.0  # caps the spread of the logits of a row far from the training rows
# Scores below about this count as nearly 0, where a logarithm would run away.
_SCORE_FLOOR, _PROBABILITY_FLOOR = 0.1, 1e-5
# With fewer held-out rows than this, a calibration would be noise.
_FEWEST_ROWS = 4
_MANY_CLASSES = 25  # with fewer, a shape for the Gaussians gains more than it leaks


def _has_many_small_classes(n_axes: int, weights: Floats, partition: Partition) -> bool:
    """Whether there are many classes, and fewer rows in each than there are classes.

    The axes were found with the held-out rows. Here each row has so much say in them, that weighing
    the axes unequally would give its label away. So the Gaussians are then round.
    """
    count = min(n_axes + 1, len(partition.counts))
    return bool(count >= _MANY_CLASSES and weights.sum() < count * len(partition.counts))


def _as_if_new(points: Floats, subclasses: Indices, weights: Floats, ideals: Floats) -> Floats:
    """Raise each row's score for its own subclass, which alone was a row short without it."""
    score_map = np.linalg.pinv(np.column_stack([ideals, np.ones(len(ideals))]))
    own = (points @ score_map[:-1] + score_map[-1])[np.arange(len(points)), subclasses]
    mass, own = np.bincount(subclasses, weights)[subclasses], own.clip(0)
    # Only the share of the scores that beats guessing is raised, so that noise gains nothing.
    earned = max(1 - (weights @ mass / weights.sum()) / (weights @ own + 1e-300), 0.0)
    lacking = earned * own / np.maximum(mass - 1, 1)
    return np.asarray(points + lacking[:, None] * (ideals - ideals.mean(axis=0))[subclasses])


def _slopes(points: Floats, ideal: Floats, weights: Floats, *, are_equal: bool) -> Floats:
    """How much of its ideal position a row keeps along each axis.

    The axes were sorted by nearly this quantity, so their slopes differ even by chance. Each is
    therefore pulled towards the common slope, unless they differ by well over their errors.
    """
    sizes = np.maximum(weights @ ideal**2, 1e-300)
    slopes = weights @ (points * ideal) / sizes
    common = slopes @ sizes / sizes.sum()
    noise = _SLOPE_CAUTION * np.average((points - slopes * ideal) ** 2, 0, weights) / sizes
    signal = np.mean((slopes - common) ** 2)
    kept = 0.0 if are_equal else signal / (signal + noise + 1e-300)
    return np.asarray(np.maximum(common + kept * (slopes - common), LEAST_SLOPE))


@dataclass(frozen=True, eq=False)
class Evidence:
    """Each class's log density at a point, up to a term that all classes share."""

    directions: Floats  # axes × subclasses
    thresholds: Floats
    first_subclasses: Indices

    @classmethod
    def fit(
        cls,
        points: Floats,
        subclasses: Indices,
        weights: Floats,
        ideals: Floats,
        partition: Partition,
        is_round: bool,
    ) -> Self:
        n_axes = points.shape[1]
        if n_axes >= len(ideals):  # axes beyond the centres' span would only fit noise
            basis = np.linalg.svd(ideals, full_matrices=False)[2][: len(ideals) - 1].T
            inner = cls.fit(
                points @ basis, subclasses, weights, ideals @ basis, partition, is_round
            )
            return replace(inner, directions=basis @ inner.directions)
        centres = ideals * _slopes(points, ideals[subclasses], weights, are_equal=is_round)
        residuals = points - centres[subclasses]
        covariance = (residuals.T * weights) @ residuals / weights.sum()
        shrinkage = 1.0 if is_round else min(1.0, 3 * (n_axes + 1) / weights.sum())
        variance = np.trace(covariance) / n_axes + 1e-6 * np.mean(centres**2) + 1e-300
        covariance = (1 - shrinkage) * covariance + shrinkage * variance * np.eye(n_axes)

        directions = np.linalg.solve(covariance, centres.T)
        first = np.cumsum(partition.counts) - partition.counts
        mass = np.bincount(subclasses, weights, len(ideals)) + 0.5  # so that copies count once
        shares = mass / np.add.reduceat(mass, first)[partition.classes]
        return cls(directions, np.log(shares) - 0.5 * (centres * directions.T).sum(axis=1), first)

    def __call__(self, points: Floats) -> Floats:
        by_subclass = points @ self.directions + self.thresholds
        if by_subclass.shape[1] == len(self.first_subclasses):
            return np.asarray(by_subclass)
        return np.asarray(np.logaddexp.reduceat(by_subclass, self.first_subclasses, axis=1))


@dataclass(frozen=True, eq=False)
class CalibratedClassifier(Rule):
    """logit = sharpness · evidence + score_weight · log score + offset + log prior.

    A point with a 1 appended, times `score_map`, gives a multiple of each class's score.
    """

    evidence: Evidence
    sharpness: float
    offsets: Floats
    priors: Floats
    score_map: Floats | None = None
    score_weight: float = 0.0

    @classmethod
    def fit(
        cls,
        held_out: Floats,
        fitted: Floats,
        subclasses: Indices,
        weights: Floats,
        ideals: Floats,
        partition: Partition,
        chance_gain: float,
        are_probabilities: bool = False,
    ) -> Self:
        """`ideals` is where each subclass would project if the regression were perfect.

        `held_out` and `fitted` are rows × axes, and `weights` says how much each row counts.
        `chance_gain` is twice the log-likelihood that tuning could have gained on pure noise.
        Scores that `are_probabilities` are reliable far nearer to 0 than a regression's.
        """
        labels = partition.classes[subclasses]
        mass = np.bincount(labels, weights)
        rows, scored = weights > 0, mass > 0
        is_round = are_probabilities or _has_many_small_classes(ideals.shape[1], weights, partition)
        if rows.sum() < _FEWEST_ROWS or scored.sum() < max(2, len(scored) / 2):
            # Follow the training rows' own projections instead, with about two-to-one confidence.
            ones = np.ones(len(fitted))
            evidence = Evidence.fit(fitted, subclasses, ones, ideals, partition, is_round)
            margin, count = float(np.ptp(evidence(fitted), axis=1).mean()) or 1.0, len(mass)
            return cls(evidence, np.log(2) / margin, np.zeros(count), np.full(count, 1 / count))
        if is_round and not are_probabilities:
            held_out = _as_if_new(held_out, subclasses, weights, ideals)
        evidence = Evidence.fit(held_out, subclasses, weights, ideals, partition, is_round)

        # A class of one row cannot be held out, so it is left out of the calibration. It gets no
        # offset, and the prior of a single row.
        offsets, renumbered = np.zeros(len(scored)), np.cumsum(scored) - 1
        by_class = indicators(partition.classes, len(scored))
        score_map = np.linalg.pinv(np.column_stack([ideals, np.ones(len(ideals))])) @ by_class
        if are_probabilities:
            score_map *= _SCORE_FLOOR / _PROBABILITY_FLOOR
        kinds = np.array([evidence(held_out[rows]), _log_scores(held_out[rows], score_map)])
        (sharpness, score_weight), offsets[scored] = weigh_evidence(
            kinds[:, :, scored], renumbered[labels[rows]], weights[rows], chance_gain
        )
        mass[~scored] = mass.sum() / partition.sizes.sum()
        priors = mass / mass.sum()
        return cls(evidence, float(sharpness), offsets, priors, score_map, float(score_weight))

    def after(self, matrix: Floats) -> Self:
        """The rule that gives any points what this one gives `points @ matrix`."""
        evidence = replace(self.evidence, directions=matrix @ self.evidence.directions)
        if self.score_map is None:
            return replace(self, evidence=evidence)
        score_map = np.vstack([matrix @ self.score_map[:-1], self.score_map[-1]])
        return replace(self, evidence=evidence, score_map=score_map)

    def logits(self, points: Floats) -> Floats:
        logits = self.sharpness * self.evidence(points) + self.offsets + np.log(self.priors)
        if self.score_map is not None:
            logits += self.score_weight * _log_scores(points, self.score_map)
        return np.asarray(logits)

    def predict(self, points: Floats) -> Indices:
        return np.asarray(self.logits(points).argmax(axis=1))

    def predict_proba(self, points: Floats, familiarity: Floats | float = 1.0) -> Floats:
        return np.exp(self.log_probabilities(points, familiarity))

    def decision_function(self, points: Floats, familiarity: Floats | float = 1.0) -> Floats:
        logs = self.log_probabilities(points, familiarity)
        return logs[:, 1] - logs[:, 0] if len(self.priors) == 2 else logs

    def log_probabilities(self, points: Floats, familiarity: Floats | float = 1.0) -> Floats:
        """Far from the training rows the classes become equally likely, but keep their order."""
        logits = self.logits(points)
        is_beaten = np.arange(logits.shape[1]) != logits.argmax(axis=1)[:, None]
        # An unbounded kernel's logits would outgrow any fading, so they are capped too.
        excess = np.ptp(logits, axis=1) * (1 - familiarity) / _FAR_LOGIT_RANGE
        logits *= (familiarity / np.maximum(excess, 1))[:, None]
        # Rounding must not turn the lead that `predict` sees into a tie.
        logits = np.minimum(logits - logits.max(axis=1, keepdims=True), -1e-14 * is_beaten)
        return np.asarray(log_softmax(logits, axis=1))


def design_effect(held_out: Floats, ideals: Floats, weights: Floats, units: Indices) -> float:
    """How many rows say only as much as one independent row. It is 1 if each is its own unit.

    Each row's evidence is how far it lies towards its `ideals` position. A subject's replicates
    agree in that, so they would make a calibration this many times too sure of itself.
    """
    n_units = len(np.unique(units[weights > 0]))
    if n_units < 2 or n_units == np.count_nonzero(weights):
        return 1.0
    points, ideals = (each - np.average(each, 0, weights) for each in (held_out, ideals))
    evidence = np.sum(points * ideals, axis=1)
    spread = evidence - np.average(evidence, weights=weights)
    among_units = np.sum(np.bincount(units, weights * spread) ** 2) * n_units / (n_units - 1)
    return max(float(among_units / (weights @ spread**2 + 1e-300)), 1.0)


def _log_scores(points: Floats, score_map: Floats) -> Floats:
    """asinh: like a logarithm on large scores, and defined on negative ones too."""
    return np.asarray(np.arcsinh((points @ score_map[:-1] + score_map[-1]) / _SCORE_FLOOR))


@dataclass(frozen=True, eq=False)
class Subspace:
    """The `axes` turn the regression's scores into projections, and `centres` are the subclasses'.

    `division` is one of `Targets.divisions`. `subclasses`, `fitted` and `held_out` have a line for
    each row that the classifier was calibrated on.
    """

    division: Indices
    partition: Partition
    axes: Axes
    centres: Floats
    subclasses: Indices
    fitted: Floats
    held_out: Floats
    calibrated: CalibratedClassifier

    @property
    def labels(self) -> Indices:
        return self.partition.classes[self.subclasses]

    def held_out_results(self) -> tuple[Floats, Floats]:
        """Whether each row is classed correctly, and its log loss."""
        logs, labels = log_softmax(self.calibrated.logits(self.held_out), axis=1), self.labels
        return 1.0 * (logs.argmax(axis=1) == labels), -logs[np.arange(len(labels)), labels]


# --- The logistic regression ---
#
# It weighs a few kinds of evidence, each with a score for every class. Stacking uses it too.


LEAST_SLOPE = 1e-3
_OFFSET_SPREAD = 0.5  # the standard deviation of the prior on each class's offset
_LEAST_TRUST = 0.01  # the share of the evidence that is kept even if it looks like chance
_KIND_RIDGE = 0.1
_MOST_STEPS, _LEAST_GAIN = 100, 1e-6  # of Newton's method, in log-likelihood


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
    kinds = np.ascontiguousarray(kinds - kinds.mean(axis=2, keepdims=True))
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
