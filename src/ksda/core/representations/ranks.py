"""Ranks, which neither a heavy tail nor a row's total can move."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ksda._utils.arrays import Floats, Indices, Mask, Shape, column_blocks
from ksda._utils.compiled import compiled
from ksda.core.representations.base import Representation, varying_columns

_LEVELS = 24


@dataclass(frozen=True, eq=False)
class ColumnRanks(Representation):
    """The share of its column's `knots` that a value exceeds, a tie counting half."""

    knots: Floats  # levels × columns, each a value from the training rows
    is_aligned = True

    @classmethod
    def fit(cls, X: Floats, labels: Indices, shape: Shape, seed: int) -> Self:
        places = ((np.arange(_LEVELS) + 0.5) * len(X) / _LEVELS).astype(np.intp)
        knots = np.hstack([np.sort(X[:, part], axis=0)[places] for part in column_blocks(X)])
        return cls(np.where(varying_columns(X), knots, np.inf))

    def __call__(self, X: Floats) -> Floats:
        if self.knots.shape[1:] != X.shape[1:]:  # the compiled loop checks nothing
            raise ValueError("The rows and the ranks have different numbers of columns.")
        rows = np.array(X, dtype=np.float64, order="C")
        return _half_ranks(rows, self.knots) / (2 * len(self.knots))


@compiled
def _half_ranks(X: Floats, knots: Floats) -> Indices:
    halves = np.zeros(X.shape, np.intp)
    for i in range(len(X)):
        line, row = halves[i], X[i]
        for level in range(len(knots)):
            for k in range(len(row)):
                line[k] += np.intp(knots[level, k] < row[k]) + np.intp(knots[level, k] <= row[k])
    return halves


@dataclass(frozen=True, eq=False)
class RowRanks(Representation):
    """Each value's rank among the row's own, as suits abundances whose total means nothing."""

    varies: Mask
    is_aligned = True

    @classmethod
    def fit(cls, X: Floats, labels: Indices, shape: Shape, seed: int) -> Self:
        return cls(varying_columns(X))

    def __call__(self, X: Floats) -> Floats:
        # scipy.stats.rankdata does the same by a stable sort, which is several times slower.
        columns, values = np.flatnonzero(self.varies), X[:, self.varies]
        order = np.argsort(values, axis=1)
        ordered = np.take_along_axis(values, order, axis=1)
        starts_tie = np.ones(values.shape, bool)
        starts_tie[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
        starts = np.flatnonzero(starts_tie)
        sizes = np.diff(starts, append=values.size)
        middles = np.repeat((starts % len(columns) + (sizes + 1) / 2) / len(columns), sizes)
        ranks = np.zeros(X.shape)
        np.put_along_axis(ranks, columns[order], middles.reshape(values.shape), axis=1)
        return ranks
