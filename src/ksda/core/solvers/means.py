"""A solver for classes that are round Gaussians, which needs only their means.

A ridge regression learns each class's shape from its rows. With many classes of a few rows each,
that shape is mostly noise. If the classes are round, it is better to compare a row with the means
alone: a class's probability is in proportion to its size, times the RBF kernel's value at its mean.
On the features of modes.py, in which the noise is round, this is linear discriminant analysis.

The mean of n rows is itself noisy. So a new row's squared distance from it is too large, by 1/n of
that from the true mean. That excess is taken off, or small classes would look too far away.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from ksda._utils.arrays import Floats
from ksda.core.discriminant import subclass_means
from ksda.core.distances import squared_euclidean
from ksda.core.kernel import RBF, Kernel
from ksda.core.rows import Folds
from ksda.core.solvers.base import Expansion, Features, Solution, Solver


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


@dataclass(frozen=True)
class ClassMeans(Solver):
    """Its scores are the classes' probabilities. It takes an RBF kernel, and needs no ridge."""

    suffix = ", class means"

    def solve(
        self, kernel: Kernel, features: Features, targets: Floats, alpha: float, folds: Folds
    ) -> Solution:
        assert isinstance(kernel, RBF)
        points, labels, weights = features[:], targets.argmax(axis=1), folds.weights
        rows, masses = np.arange(len(points)), weights @ targets
        means = subclass_means(points, labels, len(masses), weights)

        # A row's own mean is found again without its companions: the classmates in its unit.
        _, firsts, companions = np.unique(
            folds.units * len(masses) + labels, return_index=True, return_inverse=True
        )
        n_units = np.bincount(labels[firsts])
        n_others = np.maximum(n_units[labels] - 1, 1)
        residuals = points - means[labels]
        pulls = (csr_array((weights, (companions, rows))) @ residuals)[companions]
        others_mass = masses[labels] - np.bincount(companions, weights)[companions]
        can_leave = n_units[labels] > 1
        residuals[can_leave] += pulls[can_leave] / others_mass[can_leave, None]
        own_squares = np.vecdot(residuals, residuals)

        noise = np.median(own_squares / (1 + 1 / n_others))
        squares = squared_euclidean(points, means) - noise / n_units
        fitted = softmax(np.log(masses) - kernel.rate * squares, axis=1)
        squares[rows, labels] = own_squares - noise / n_others
        held_out = softmax(np.log(masses) - kernel.rate * squares, axis=1)

        # A row's own squared length is the same for every class, so the logits are linear in it.
        offsets = np.log(masses) - kernel.rate * (np.vecdot(means, means) - noise / n_units)
        directions, outputs = 2 * kernel.rate * means.T, np.eye(len(masses))
        return Solution(Posteriors(kernel, points, directions, offsets, outputs), fitted, held_out)
