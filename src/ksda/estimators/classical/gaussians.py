"""Classes as Gaussians, or mixtures of them, in the span of the training rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from ksda._utils.arrays import Floats, Indices
from ksda.core.model.projection import LinearMap


@dataclass(frozen=True, eq=False)
class Gaussian:
    """`outside_precision` is the inverse variance in each direction outside the span."""

    label: int
    mean: Floats
    whitener: Floats
    outside_precision: float
    log_scale: float

    @classmethod
    def of(cls, label: int, weight: float, mean: Floats, axes: Floats, variances: Floats) -> Self:
        log_scale = np.log(weight) - np.log(variances).sum() / 2
        return cls(label, mean, axes / np.sqrt(variances), 0.0, float(log_scale))

    def log_density(self, points: Floats, outside: Floats) -> Floats:
        squares = (((points - self.mean) @ self.whitener) ** 2).sum(axis=1)
        return np.asarray(self.log_scale - (squares + self.outside_precision * outside) / 2)


@dataclass(frozen=True, eq=False)
class GaussianRule:
    basis: LinearMap
    components: list[Gaussian]
    priors: Floats

    def log_joint(self, points: Floats, outside: Floats) -> Floats:
        """Rows × classes: the log of each class's prior times its density. See `in_span`."""
        logs = np.full((len(points), len(self.priors)), -np.inf)
        for part in self.components:
            density = part.log_density(points, outside)
            logs[:, part.label] = np.logaddexp(logs[:, part.label], density)
        return np.asarray(logs + np.log(self.priors))

    def predict_proba(self, X: Floats) -> Floats:
        return np.asarray(softmax(self.log_joint(*in_span(self.basis, X)), axis=1))

    def predict(self, X: Floats) -> Indices:
        return np.asarray(self.predict_proba(X).argmax(axis=1))


def in_span(basis: LinearMap, X: Floats) -> tuple[Floats, Floats]:
    """Rows' coordinates in the span, and their squared distances from it."""
    rows = basis.scaling(X) - basis.mean
    points = rows @ basis.matrix
    return points, ((rows - points @ basis.matrix.T) ** 2).sum(axis=1)
