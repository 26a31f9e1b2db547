"""Linear methods: the scatter matrices and the eigenproblem that they share, and LDA as a member.

Every linear method ends in one generalised eigenproblem, which `leading_axes` solves. It finds the
axes along which one scatter matrix is largest against another.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import eigh
from scipy.special import softmax

from ksda._utils.arrays import Floats, Indices, indicators, row_blocks
from ksda.core.discriminant import subclass_means
from ksda.core.kernel import Linear
from ksda.core.rows import Folds
from ksda.core.solvers.base import Expansion, Solution

# Added to the covariance of standardised features: enough to make it invertible, and no more.
RIDGE = 1e-6
_NEGLIGIBLE = 1e-10


def leading_axes(wanted: Floats, against: Floats, most: int | None = None) -> tuple[Floats, Floats]:
    """The strongest solutions of wanted·v = λ·against·v, with v'·against·v = 1, and their λ."""
    size = len(wanted)
    subset = None if most is None or most >= size else (size - most, size - 1)
    values, vectors = eigh(wanted, against, subset_by_index=subset, check_finite=False)
    values, vectors = np.maximum(values[::-1], 1e-300), vectors[:, ::-1]
    kept = values > _NEGLIGIBLE * values[0] if values[0] > 1e-300 else np.arange(len(values)) < 1
    return vectors[:, kept], values[kept]


def ridged(matrix: Floats, ridge: float = RIDGE) -> Floats:
    return matrix + ridge * np.eye(len(matrix))


def class_means(points: Floats, labels: Indices, weights: Floats | None = None) -> Floats:
    return subclass_means(points, labels, labels.max() + 1, weights)


def within_scatter(points: Floats, labels: Indices, weights: Floats | None = None) -> Floats:
    """The pooled covariance, divided by the number of rows."""
    residuals = points - class_means(points, labels, weights)[labels]
    if weights is not None:
        residuals *= np.sqrt(weights)[:, None]
    return residuals.T @ residuals / len(points)


def covariance(points: Floats) -> Floats:
    centred = points - points.mean(axis=0)
    return np.asarray(centred.T @ centred / len(points))


def matrix_function(matrix: Floats, power: float | None = None) -> Floats:
    """A power of a positive definite matrix, or by default its logarithm."""
    values, vectors = np.linalg.eigh(matrix)
    values = np.maximum(values, np.finfo(float).eps * values[-1])
    return np.asarray(vectors * (np.log(values) if power is None else values**power) @ vectors.T)


# --- Linear discriminant analysis as a member, whose scores are its class probabilities ---
#
# With more classes than features, a linear regression on class indicators lets the outer classes
# mask the inner ones. A narrow kernel avoids that, but cannot see through correlated noise. LDA
# does both: it takes the nearest class mean, in the metric (S + αI)⁻¹ of the scatter S within the
# classes.
#
# The mean of few rows is noisy, and so lies further from a new row than the true mean does. Each
# squared distance has that excess taken off. Otherwise a held-out row's own class, which is a row
# short, would look too far away.


_VALUES_AT_ONCE = 2**17


@dataclass(frozen=True, eq=False)
class Posteriors(Expansion):
    """The function x ↦ softmax(x · directions + offsets) · outputs.

    `centres` holds the training rows only so that importances can be measured on them.
    """

    directions: Floats  # features × classes
    offsets: Floats
    outputs: Floats  # classes × outputs

    def __call__(self, points: Floats) -> Floats:
        return self._probabilities(points) @ self.outputs

    def gradients(self, points: Floats) -> Floats:
        shares = self._probabilities(points)
        departures = self.outputs - (shares @ self.outputs)[:, None]
        return np.asarray(self.directions @ (shares[..., None] * departures))

    def times(self, matrix: Floats) -> Self:
        return replace(self, outputs=self.outputs @ matrix)

    def _probabilities(self, points: Floats) -> Floats:
        return np.asarray(softmax(points @ self.directions + self.offsets, axis=1))


class LinearDiscriminant:
    """LDA of centred rows, for any ridge α. The work that all ridges share is done once."""

    def __init__(self, points: Floats, labels: Indices, folds: Folds) -> None:
        self._points, self._labels, self._folds = points, labels, folds
        self._masses = np.bincount(labels, folds.weights)
        # Wide rows are turned into their own span, and then onto the axes of the scatter.
        span = np.linalg.qr(points.T)[0]
        rows = points @ span
        means = subclass_means(rows, labels, len(self._masses), folds.weights)
        residuals = rows - means[labels]
        scatters, axes = np.linalg.eigh((residuals.T * folds.weights) @ residuals)
        self._scatters, self._basis = scatters.clip(0), span @ axes
        self._rows, self._means = rows @ axes, means @ axes
        # The rows of one unit are alike, so the noise of a mean goes by the number of its units.
        self._n_units = np.bincount(np.unique(np.array([labels, folds.units]), axis=1)[0])

    @property
    def mean_scatter(self) -> float:
        """The scale for a ridge."""
        return float(self._scatters.mean()) or 1.0

    def held_out_distances(self, alpha: float) -> Floats:
        """Rows × classes: squared distances to the means, by a fit without the row's unit."""
        scales = (self._scatters + alpha) ** -0.5
        rows, means, units = self._rows * scales, self._means * scales, self._folds.units
        alone = np.flatnonzero(np.bincount(units)[units] == 1)[:, None]
        distances = np.empty((len(rows), len(means)))
        for batch in (alone, *self._folds.shared_units):
            for block in row_blocks(len(batch), _VALUES_AT_ONCE // means.size):
                distances[batch[block]] = self._without(batch[block], rows, means)
        return distances

    def held_out_logits(self, distances: Floats) -> Floats:
        """From `held_out_distances`. They leave out the priors, and their scale is arbitrary."""
        is_in_unit = np.zeros((self._folds.units.max() + 1, len(self._masses)))
        is_in_unit[self._folds.units, self._labels] = 1
        n_left = np.maximum(self._n_units - is_in_unit[self._folds.units], 1)
        return np.asarray(self._noise(distances) / n_left - distances) / 2

    def solution(self, alpha: float, distances: Floats, sharpness: float) -> Solution:
        """`distances` are the held-out ones for this ridge. `sharpness` multiplies the logits."""
        pulls, log_priors = self._means / (self._scatters + alpha), np.log(self._masses)
        offsets = (self._noise(distances) / self._n_units - (pulls * self._means).sum(axis=1)) / 2
        expansion = Posteriors(
            Linear(),
            self._points,
            sharpness * self._basis @ pulls.T,
            sharpness * offsets + log_priors,
            np.eye(len(offsets)),
        )
        held_out = softmax(sharpness * self.held_out_logits(distances) + log_priors, axis=1)
        return Solution(expansion, expansion(self._points), held_out)

    def _noise(self, distances: Floats) -> float:
        """A typical row's squared distance from the true mean of its class."""
        own, n_units = distances[np.arange(len(distances)), self._labels], self._n_units
        return float(np.median(own * (1 - 1 / n_units[self._labels])))

    def _without(self, units: Indices, rows: Floats, means: Floats) -> Floats:
        """Units × their rows × classes, for whitened `rows` and `means`, and units of one size.

        Let R hold a unit's residuals, W its weights, and H = W / class mass where two of its rows
        share a class. Without the unit, the scatter falls by R'(W⁻¹ − HW⁻¹)⁻¹R. By Woodbury's
        identity, the metric then rises from I by R'(W⁻¹ − HW⁻¹ − RR')⁻¹R.
        """
        labels, weights, own = self._labels[units], self._folds.weights[units], rows[units]
        residuals = own - means[labels]
        is_member = indicators(labels.ravel(), len(means)).reshape(*units.shape, -1)
        shares = is_member * weights[..., None]
        # A class with no other rows cannot be held out. It keeps its mean.
        left = self._masses - shares.sum(axis=1, keepdims=True)
        is_kept = left > 1e-9 * self._masses
        moved = means - (shares / np.where(is_kept, left, np.inf)).mT @ residuals
        inner = np.eye(units.shape[1]) / weights[..., None] - residuals @ residuals.mT
        inner -= (is_member * is_kept / self._masses) @ is_member.mT
        lifts = np.linalg.solve(np.linalg.cholesky(inner), residuals).mT
        return _squared_distances(own, moved) + _squared_distances(own @ lifts, moved @ lifts)


def _squared_distances(rows: Floats, others: Floats) -> Floats:
    """For stacks of matrices."""
    norms = np.vecdot(rows, rows)[..., None] + np.vecdot(others, others)[:, None]
    return np.asarray(norms - 2 * rows @ others.mT)
