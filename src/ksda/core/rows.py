"""Labelled rows in memory, sorted by class and dealt into folds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ksda._utils.arrays import Floats, Indices, Mask, indicators
from ksda.core.copies import row_ranks, without_floods
from ksda.core.folds import N_FOLDS, Folds, make_folds, splitting_lone_classes


def class_quotas(class_sizes: Indices, size: int) -> Indices:
    """Share out `size` rows by class size, but give a rare class a quarter of an equal share.

    Every class keeps two rows if it has them, even when that exceeds `size`.
    """
    quotas = np.minimum(class_sizes, max(2, size // (4 * len(class_sizes))))
    spare = min(size, class_sizes.sum()) - quotas.sum()
    if spare <= 0:
        return np.asarray(quotas)
    claims = np.maximum(class_sizes * min(size / class_sizes.sum(), 1) - quotas, 0)
    ends = np.floor(np.cumsum(claims) * (spare / claims.sum()) + 0.5).astype(np.intp)
    return np.asarray(np.minimum(quotas + np.diff(ends, prepend=0), class_sizes))


@dataclass(frozen=True, eq=False)
class Rows:
    """Training rows, sorted by class. Each array has a line for each row.

    `units` gives one number to rows that are held out together. They are the caller's groups, or,
    if `units_are_copies`, the copies of one sample.
    """

    X: Floats
    labels: Indices
    positions: Indices  # each row's place in the caller's data
    units: Indices
    fold_numbers: Indices
    units_are_copies: bool
    weights: Floats | None = None  # None if the rows count alike

    @classmethod
    def arrange(
        cls,
        X: Floats,
        labels: Indices,
        units: Indices,
        random: np.random.Generator,
        *,
        units_are_copies: bool = True,
        weights: Floats | None = None,
        canonical: bool = False,
    ) -> Self:
        """Sort the rows by class, and deal their units into folds.

        Within a class the rows keep their order, unless it is to be `canonical`. They are then
        sorted by their values, so that the order in which they came can change no result.
        """
        ties = () if weights is None else (weights,)
        order = np.lexsort((*ties, units, row_ranks(X), labels) if canonical else (labels,))
        labels, weights = labels[order], None if weights is None else weights[order]
        # Numbering the units as they now appear makes the folds independent of their names.
        _, first, inverse = np.unique(units[order], return_index=True, return_inverse=True)
        units = first[inverse]
        numbers = make_folds(labels, splitting_lone_classes(units, labels), N_FOLDS, random)
        return cls(X[order], labels, order, units, numbers, units_are_copies, weights)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def class_sizes(self) -> Indices:
        return np.bincount(self.labels)

    @cached_property
    def class_indicators(self) -> Floats:
        return indicators(self.labels, len(self.class_sizes))

    @cached_property
    def folds(self) -> Folds:
        weights = np.ones(len(self)) if self.weights is None else self.weights
        units = splitting_lone_classes(self.units, self.labels)
        return Folds(units, self.fold_numbers, weights, self.positions)

    @cached_property
    def votes(self) -> Floats:
        """How much each row counts when held-out scores are judged. Copies share one vote."""
        units = self.folds.units
        votes = 1 / np.bincount(units)[units] if self.units_are_copies else np.ones(len(self))
        # No model could get the only row of a class right without having seen it.
        votes[self.class_sizes[self.labels] == 1] = 0.0
        if self.weights is None or not votes.any():
            return votes
        # Rows with uneven weights say less than as many equal ones. So the votes are scaled to
        # sum to the number of equal rows that would say as much (Kish's effective sample size).
        votes *= self.weights
        return np.asarray(votes * votes.sum() / (votes @ self.weights))

    @cached_property
    def is_outside_floods(self) -> Mask:
        """Marks all rows but the surplus copies of one that is repeated very often."""
        copies = self.units if self.units_are_copies else np.arange(len(self))
        return without_floods(copies, self.labels)

    def mean_and_error(self, values: Floats) -> tuple[float, float]:
        """The mean of the rows' values, weighed by `votes`, and its standard error over units."""
        mean = float(np.average(values, weights=self.votes))
        by_unit = np.bincount(self.folds.units, self.votes * (values - mean))
        return mean, float(np.linalg.norm(by_unit) / self.votes.sum())

    def sample(self, size: int, random: np.random.Generator) -> Self:
        """About `size` random rows, shared among the classes by `class_quotas`."""
        if size >= len(self):
            return self
        sizes = self.class_sizes
        parts = zip(np.cumsum(sizes) - sizes, sizes, class_quotas(sizes, size), strict=True)
        drawn = [start + random.permutation(count)[:quota] for start, count, quota in parts]
        return self.take(np.sort(np.concatenate(drawn)))

    def only(self, columns: Indices) -> Self:
        return replace(self, X=self.X[:, columns])

    def take(self, rows: Indices) -> Self:
        return type(self)(
            self.X[rows],
            self.labels[rows],
            self.positions[rows],
            self.units[rows],
            self.fold_numbers[rows],
            self.units_are_copies,
            None if self.weights is None else self.weights[rows],
        )
