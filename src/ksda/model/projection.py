"""The fitted map from rows to the discriminant subspace, and how it responds to each column."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ksda._utils.arrays import Floats, row_blocks
from ksda.representations.scalings import Represented
from ksda.solvers.base import Term
from ksda.solvers.local.expansion import LocalExpansion

_GRADIENT_PROBES, _GRADIENT_VALUES = 200, 2**18
_SPREAD_ROWS = 10_001
OCCLUSION_PROBES = 48


@dataclass(eq=False)
class Projection:
    """The sum of the members' expansions, the leading one first.

    `probes` holds a few training rows, if a member has no gradient along the columns.
    """

    expansions: list[Term]
    probes: Floats | None = None

    def __call__(self, X: Floats) -> Floats:
        """Project one block of rows."""
        represented = Represented(X)
        terms = (term(represented(term.representation)) for term in self.expansions)
        return sum(terms, next(terms))

    @property
    def has_cells(self) -> bool:
        return any(isinstance(term, LocalExpansion) for term in self.expansions)

    @cached_property
    def sensitivities(self) -> Floats:
        """Columns × axes: how strongly each axis responds to each column, in no particular unit.

        Members on the columns themselves, with the same centres, are measured together. Each other
        has a unit of its own, so the maps are mixed by how far their members spread the rows.
        """
        plain = [t for t in self.expansions if t.has_gradient and t.representation.source is None]
        plain = [term for term in plain if len(term.centres) == len(plain[0].centres)]
        groups = [plain] * bool(plain) + [[term] for term in self.expansions if term not in plain]
        maps = [
            _by_gradients(group) if group[0].has_gradient else self._by_occlusion(group[0])
            for group in groups
        ]
        shares = (
            found / (found.sum() or 1.0) * _spread_of_scores(group)
            for found, group in zip(maps, groups, strict=True)
        )
        return sum(shares, next(shares))

    def _by_occlusion(self, term: Term) -> Floats:
        """The mean squared change when a part of each row is taken from another row."""
        assert self.probes is not None
        X, scaling = self.probes, term.representation
        others = X[np.random.default_rng(0).permutation(len(X))]
        scores, total = term(scaling(X)), np.zeros((X.shape[1], term.n_outputs))
        for window, changed in (scaling.source or scaling).occlusions(X, others):
            change = ((term(scaling(changed)) - scores) ** 2).mean(axis=0)
            total += np.outer(window / window.sum(), change)
        return total


def _probes(term: Term) -> Floats:
    rows = np.linspace(0, len(term.centres) - 1, _GRADIENT_PROBES).astype(np.intp)
    return term.centres.take(np.unique(rows), axis=0).astype(np.float64, copy=False)


def _spread_of_scores(terms: list[Term]) -> float:
    return float(
        np.linalg.norm(np.sum([term(_probes(term)) for term in terms], axis=0).std(axis=0))
    )


def _by_gradients(terms: list[Term]) -> Floats:
    """The squared change in each axis per standard deviation, over a sample of training rows."""
    spreads = [_spread_of_features(term)[:, None] for term in terms]
    total = np.zeros((len(spreads[0]), terms[0].n_outputs))
    probes, size = list(map(_probes, terms)), max(terms[0].centres.shape) * terms[0].n_outputs
    for block in row_blocks(len(probes[0]), _GRADIENT_VALUES // size):
        gradients = sum(
            spread * term.gradients(points[block])
            for term, spread, points in zip(terms, spreads, probes, strict=True)
        )
        total += np.square(gradients).sum(axis=0)
    return total


def _spread_of_features(term: Term) -> Floats:
    """Each feature's standard deviation, with wild values clipped unless they were softened."""
    centres = term.centres[:: len(term.centres) // _SPREAD_ROWS + 1]
    if term.representation.knee is not None or len(centres) < 20:
        return np.asarray(centres.std(axis=0))
    share = 1 / len(centres) + 0.005
    bounds = np.quantile(centres, [share, 1 - share], axis=0, method="nearest")
    clipped = np.clip(centres, *bounds).std(axis=0)
    return np.asarray(np.where(bounds[0] < bounds[1], clipped, centres.std(axis=0)))
