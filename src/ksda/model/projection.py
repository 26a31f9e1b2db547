"""The fitted map from rows to the discriminant subspace."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ksda._utils.arrays import Floats
from ksda.representations.scalings import Represented
from ksda.solvers.base import Expansion

_PROBES = 200


@dataclass(eq=False)
class Projection:
    """The sum of the members' expansions, the leading one first."""

    expansions: list[Expansion]

    def __call__(self, X: Floats) -> Floats:
        """Project one block of rows."""
        represented = Represented(X)
        terms = (term(represented(term.representation)) for term in self.expansions)
        return sum(terms, next(terms))

    @cached_property
    def sensitivities(self) -> Floats:
        """Features × axes: the mean squared change in each axis per standard deviation.

        It is measured at a regular sample of the training rows, and only when first asked for.
        """
        n_centres = len(self.expansions[0].centres)
        probes = np.unique(np.linspace(0, n_centres - 1, _PROBES).astype(int))
        spreads = [_spread(term)[:, None] for term in self.expansions]
        total = np.zeros((len(spreads[0]), len(self.expansions[0].intercept)))
        for row in probes:
            gradient = sum(
                spread * term.kernel.gradient(term.centres[row], term.centres, term.coefficients)
                for term, spread in zip(self.expansions, spreads, strict=True)
            )
            total += gradient**2
        return total / len(probes)


def _spread(term: Expansion) -> Floats:
    """Each feature's standard deviation, with wild values clipped unless they were softened."""
    if term.representation.knee is not None or len(term.centres) < 20:
        return np.asarray(term.centres.std(axis=0))
    share = 1 / len(term.centres) + 0.005
    bounds = np.quantile(term.centres, [share, 1 - share], axis=0, method="nearest")
    clipped = np.clip(term.centres, *bounds).std(axis=0)
    return np.asarray(np.where(bounds[0] < bounds[1], clipped, term.centres.std(axis=0)))
