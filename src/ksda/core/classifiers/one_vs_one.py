"""Several classes by one-against-one votes of two-class rules."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ksda._utils.arrays import Floats, Indices
from ksda.core.classifiers.base import Rule
from ksda.core.classifiers.boundary import BoundaryHyperplanes


@dataclass(frozen=True, eq=False)
class Hyperplane:
    normal: Floats
    offset: float

    def __call__(self, points: Floats) -> Floats:
        return points @ self.normal + self.offset


@dataclass(frozen=True, eq=False)
class OneVsOne(Rule):
    """A rule for each pair of classes, in dictionary order. Positive favours the later class."""

    n_classes: int
    rules: list[Hyperplane | BoundaryHyperplanes]

    def decision_function(self, points: Floats, familiarity: Floats | float = 1.0) -> Floats:
        """The margin for two classes; for more, the votes, with the margins breaking ties."""
        if self.n_classes == 2:
            return self.rules[0](points)
        votes, margins = np.zeros((2, len(points), self.n_classes))
        pairs = combinations(range(self.n_classes), 2)
        for (earlier, later), rule in zip(pairs, self.rules, strict=True):
            margin = rule(points)
            votes[:, later] += margin > 0
            votes[:, earlier] += margin <= 0
            margins[:, later] += margin
            margins[:, earlier] -= margin
        return np.asarray(votes + margins / (3 * (np.abs(margins) + 1)))

    def predict(self, points: Floats) -> Indices:
        scores = self.decision_function(points)
        return (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
