"""Calibrated class probabilities, fitted on held-out projections.

Each subclass is a Gaussian, all with one covariance. A centre is not the mean of the held-out
rows: it is the subclass's regression target, shrunk by a factor that is kept positive. So noise
can weaken the evidence for a class but never reverse it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from ksda._utils.arrays import Floats, Indices, indicators
from ksda.subclasses.ordering import Partition

_OFFSET_SPREAD = 0.5
_LEAST_SLOPE = 1e-3
_SLOPE_CAUTION = 50.0
_LEAST_TRUST = 0.01
# With fewer held-out rows than this, a calibration would be noise.
_FEWEST_ROWS = 4


def _slopes(points: Floats, ideal: Floats, weights: Floats) -> Floats:
    """How much of its ideal position a row keeps along each axis.

    The axes were picked to differ in just this, so their slopes are pulled towards the common
    one unless they differ by well over their standard errors.
    """
    sizes = np.maximum(weights @ ideal**2, 1e-300)
    slopes = weights @ (points * ideal) / sizes
    common = slopes @ sizes / sizes.sum()
    noise = _SLOPE_CAUTION * np.average((points - slopes * ideal) ** 2, 0, weights) / sizes
    signal = np.mean((slopes - common) ** 2)
    kept = signal / (signal + noise + 1e-300)
    return np.asarray(np.maximum(common + kept * (slopes - common), _LEAST_SLOPE))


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
        if points.shape[1] >= len(ideals):  # axes beyond the centres' span would only fit noise
            basis = np.linalg.svd(ideals, full_matrices=False)[2][: len(ideals) - 1].T
            within = cls.fit(points @ basis, subclasses, weights, ideals @ basis, partition)
            return replace(within, directions=basis @ within.directions)
        centres = ideals * _slopes(points, ideals[subclasses], weights)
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
    """logit = sharpness · evidence + offset + log prior."""

    evidence: Evidence
    sharpness: float
    offsets: Floats
    priors: Floats

    @classmethod
    def fit(
        cls,
        held_out: Floats,
        fitted: Floats,
        subclasses: Indices,
        weights: Floats,
        ideals: Floats,
        partition: Partition,
        luck: float,
    ) -> Self:
        """`ideals` is where each subclass would project if the regression were perfect.

        `luck` is twice the log-likelihood that the fit could have gained on pure noise.
        """
        labels = partition.classes[subclasses]
        mass = np.bincount(labels, weights)
        rows, scored = weights > 0, mass > 0
        if rows.sum() < _FEWEST_ROWS or scored.sum() < max(2, len(scored) / 2):
            return cls._uncalibrated(fitted, subclasses, ideals, partition)
        evidence = Evidence.fit(held_out, subclasses, weights, ideals, partition)

        # A class of one row cannot be held out. It takes the others' sharpness, and its own share.
        offsets, renumbered = np.zeros(len(scored)), np.cumsum(scored) - 1
        sharpness, offsets[scored] = _calibrate(
            evidence(held_out[rows])[:, scored], renumbered[labels[rows]], weights[rows], luck
        )
        mass[~scored] = mass.sum() / partition.sizes.sum()
        return cls(evidence, sharpness, offsets, mass / mass.sum())

    @classmethod
    def _uncalibrated(
        cls, fitted: Floats, subclasses: Indices, ideals: Floats, partition: Partition
    ) -> Self:
        """Follow the training rows' own projections, with about two-to-one confidence."""
        evidence = Evidence.fit(fitted, subclasses, np.ones(len(fitted)), ideals, partition)
        count = len(partition.counts)
        margin = float(np.ptp(evidence(fitted), axis=1).mean())
        return cls(
            evidence, np.log(2) / (margin or 1.0), np.zeros(count), np.full(count, 1 / count)
        )

    def logits(self, points: Floats) -> Floats:
        return self.sharpness * self.evidence(points) + self.offsets + np.log(self.priors)


def _calibrate(
    evidence: Floats, labels: Indices, weights: Floats, luck: float
) -> tuple[float, Floats]:
    """Maximise the likelihood over the sharpness and the offsets, then discount for luck."""
    n_classes, total = evidence.shape[1], weights.sum()
    shares = np.bincount(labels, weights) / total
    log_shares = np.log(shares)
    # One row's worth of doubt keeps the sharpness finite when the classes separate perfectly.
    targets = (total * indicators(labels, n_classes) + shares) / (total + 1) * weights[:, None]
    evidence = evidence - evidence.mean(axis=1, keepdims=True)
    unit = float(np.sqrt(weights @ (evidence**2).mean(axis=1) / total)) or 1.0
    evidence /= unit

    # The offsets may lean freely along the log class shares, but only a little otherwise.
    spread = _OFFSET_SPREAD**2 * np.eye(n_classes) + 100 * np.outer(log_shares, log_shares)
    penalty = np.pad(np.linalg.inv(spread), (1, 0))
    latest: dict[bytes, Floats] = {}

    def log_probabilities(parameters: Floats) -> Floats:
        if (key := parameters.tobytes()) not in latest:
            latest.clear()
            latest[key] = log_softmax(
                parameters[0] * evidence + parameters[1:] + log_shares, axis=1
            )
        return latest[key]

    def objective(parameters: Floats) -> tuple[float, Floats]:
        logs = log_probabilities(parameters)
        errors = np.exp(logs) * weights[:, None] - targets
        gradient = np.append(np.vdot(errors, evidence), errors.sum(axis=0)) + penalty @ parameters
        return float(parameters @ penalty @ parameters / 2 - np.vdot(targets, logs)), gradient

    def hessian(parameters: Floats) -> Floats:
        probabilities = np.exp(log_probabilities(parameters))
        weighted = probabilities * weights[:, None]
        centred = evidence - (probabilities * evidence).sum(axis=1, keepdims=True)
        matrix = np.zeros_like(penalty)
        matrix[1:, 1:] = np.diag(weighted.sum(axis=0)) - weighted.T @ probabilities
        weighted *= centred
        matrix[0] = matrix[:, 0] = np.append(np.vdot(weighted, centred), weighted.sum(axis=0))
        return np.asarray(matrix + penalty)

    start = np.append(1.0, np.zeros(n_classes))
    best = minimize(objective, start, jac=True, hess=hessian, method="trust-exact")
    if best.x[0] <= _LEAST_SLOPE:
        return _LEAST_TRUST * _LEAST_SLOPE / unit, np.zeros(n_classes)
    deviance = -2 * float(targets.sum(axis=0) @ log_shares)
    # A handful of rows could not gain the usual margin even by separating perfectly.
    luck = min(luck, deviance / 5)
    # Squared, since discounting clear evidence would hand borderline rows to the largest class.
    trust = max(1 - (luck / max(deviance - 2 * best.fun, luck)) ** 2, _LEAST_TRUST)
    return float(trust * best.x[0] / unit), trust * (best.x[1:] - best.x[1:].mean())
