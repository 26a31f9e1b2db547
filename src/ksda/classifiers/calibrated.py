"""Calibrated class probabilities, fitted on held-out projections.

Each subclass is a Gaussian, all with one covariance. A centre is not the mean of the held-out
rows: it is the subclass's regression target, shrunk by a factor that is kept positive. So noise
can weaken the evidence for a class but never reverse it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from ksda.arrays import Floats, Indices, indicators
from ksda.subclasses import Partition

_OFFSET_SPREAD = 0.5
_LEAST_SLOPE = 1e-3
# Twice the log-likelihood that a tuned model gains on pure noise, by luck alone.
_LUCK = 4.0
# With fewer held-out rows than this, a calibration would be noise.
_FEWEST_ROWS = 4


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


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
    ) -> Self:
        expected = ideals[subclasses]
        slopes = weights @ (points * expected) / np.maximum(weights @ expected**2, 1e-300)
        if partition.counts.max() == 1:
            slopes[:] = weights @ (points * expected).sum(1) / (weights @ (expected**2).sum(1))
        centres = ideals * np.maximum(slopes, _LEAST_SLOPE)
        residuals = points - centres[subclasses]
        covariance = (residuals.T * weights) @ residuals / weights.sum()
        n_axes = len(covariance)
        shrinkage = min(1.0, 3 * (n_axes + 1) / weights.sum())
        variance = np.trace(covariance) / n_axes + 1e-6 * np.mean(centres**2) + 1e-300
        covariance = (1 - shrinkage) * covariance + shrinkage * variance * np.eye(n_axes)

        directions = np.linalg.solve(covariance, centres.T)
        first = np.cumsum(partition.counts) - partition.counts
        shares = partition.sizes / np.add.reduceat(partition.sizes, first)[partition.classes]
        return cls(directions, np.log(shares) - 0.5 * (centres * directions.T).sum(axis=1), first)

    def __call__(self, points: Floats) -> Floats:
        by_subclass = points @ self.directions + self.thresholds
        if by_subclass.shape[1] == len(self.first_subclasses):
            return np.asarray(by_subclass)
        return np.asarray(np.logaddexp.reduceat(by_subclass, self.first_subclasses, axis=1))


@dataclass(frozen=True, eq=False)
class CalibratedClassifier:
    """logit = sharpness · evidence + offset."""

    evidence: Evidence
    sharpness: float
    offsets: Floats

    @classmethod
    def fit(
        cls,
        held_out: Floats,
        fitted: Floats,
        subclasses: Indices,
        weights: Floats,
        ideals: Floats,
        partition: Partition,
    ) -> Self:
        """`ideals` is where each subclass would project if the regression were perfect."""
        labels = partition.classes[subclasses]
        scored = weights > 0
        if scored.sum() < _FEWEST_ROWS or len(np.unique(labels[scored])) < 2:
            return cls._uncalibrated(fitted, subclasses, ideals, partition)
        evidence = Evidence.fit(held_out, subclasses, weights, ideals, partition)
        return cls(evidence, *_calibrate(evidence(held_out), labels, weights))

    @classmethod
    def _uncalibrated(
        cls, fitted: Floats, subclasses: Indices, ideals: Floats, partition: Partition
    ) -> Self:
        """Follow the training rows' own projections, with about two-to-one confidence."""
        evidence = Evidence.fit(fitted, subclasses, np.ones(len(fitted)), ideals, partition)
        margin = float(np.ptp(evidence(fitted), axis=1).mean())
        return cls(evidence, np.log(2) / (margin or 1.0), np.zeros(len(partition.counts)))

    def logits(self, points: Floats) -> Floats:
        return self.sharpness * self.evidence(points) + self.offsets


def _calibrate(evidence: Floats, labels: Indices, weights: Floats) -> tuple[float, Floats]:
    """Maximise the likelihood over the sharpness, the pull of the priors and small offsets."""
    n_classes, total = evidence.shape[1], weights.sum()
    counts = np.bincount(labels, weights, n_classes)
    shares = (counts + 1 / n_classes) / (total + 1)
    log_shares = np.log(shares)
    # One row's worth of doubt keeps the sharpness finite when the classes separate perfectly.
    targets = (total * indicators(labels, n_classes) + shares) / (total + 1) * weights[:, None]
    evidence = evidence - evidence.mean(axis=1, keepdims=True)
    unit = float(np.sqrt(weights @ (evidence**2).mean(axis=1) / total)) or 1.0
    evidence /= unit

    def offsets(parameters: Floats) -> Floats:
        return np.asarray(parameters[1] * log_shares + _OFFSET_SPREAD * parameters[2:])

    def objective(parameters: Floats) -> tuple[float, Floats]:
        log_probabilities = log_softmax(parameters[0] * evidence + offsets(parameters))
        errors = np.exp(log_probabilities) * weights[:, None] - targets
        by_class, free = errors.sum(axis=0), parameters[2:]
        gradient = np.concatenate(
            [[np.vdot(errors, evidence), by_class @ log_shares], _OFFSET_SPREAD * by_class + free]
        )
        return float(free @ free / 2 - np.vdot(targets, log_probabilities)), gradient

    start = np.concatenate([[1.0, 1.0], np.zeros(n_classes)])
    bounds = [(_LEAST_SLOPE, None)] + [(None, None)] * (n_classes + 1)
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds)
    gain = 2 * (-targets.sum(axis=0) @ log_shares - best.fun)
    trust = max(1 - _LUCK / gain, 0.01) if gain > 0 else 0.01
    return float(trust * best.x[0] / unit), trust * offsets(best.x) + (1 - trust) * log_shares
