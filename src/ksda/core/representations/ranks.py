"""Ranks, which neither a heavy tail nor a row's total can move."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ksda._utils.arrays import Floats, Indices, Mask, Shape
from ksda.core.representations.base import Representation, varying_columns


@dataclass(frozen=True, eq=False)
class ColumnRanks(Representation):
    """The share of its column's `knots` that a value exceeds, a tie counting half.

    Nothing fits this now, since the robust scaling does as well. Stored models may hold it.
    """

    knots: Floats  # levels × columns, each a value from the training rows
    is_aligned = True

    def __call__(self, X: Floats) -> Floats:
        halves = sum(1.0 * (level < X) + (level <= X) for level in self.knots)
        return np.asarray(halves / (2 * len(self.knots)))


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
