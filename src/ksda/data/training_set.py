"""The training rows, in the order and with the bookkeeping that every later step needs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, indicators
from ksda._utils.settings import Settings
from ksda.data.blocks import LabelledRows
from ksda.data.folds import N_FOLDS, Holdout, find_copies, make_folds, row_ranks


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


@dataclass(eq=False)
class TrainingSet:
    """Rows sorted by class. `positions` gives each one's place in the caller's X."""

    X: Floats
    labels: Indices
    positions: Indices
    units: Indices
    units_are_copies: bool
    folds: Indices
    is_sample: bool = False  # whether there are more rows than these
    weights: Floats | None = None  # None if the rows count alike

    @classmethod
    def gather(
        cls, rows: LabelledRows, settings: Settings, random: np.random.Generator
    ) -> "TrainingSet":
        """All the rows, checked. The paper's criteria depend on their order, so they keep it."""
        whole = rows.source.gather()
        X = np.asarray(validation.numeric_block(whole.X, rows.feature_names, 0), dtype=np.float64)
        if settings.kernel == "precomputed":
            validation.check_gram(X)
        labels = np.searchsorted(rows.classes, whole.y)
        groups = None if whole.groups is None else validation.encode_groups(whole.groups, labels)
        is_default = settings.criterion is None
        return cls.arrange(X, labels, groups, random, canonical=is_default, weights=rows.weights)

    @classmethod
    def arrange(
        cls,
        X: Floats,
        labels: Indices,
        groups: Indices | None,
        random: np.random.Generator,
        *,
        canonical: bool,
        weights: Floats | None = None,
    ) -> "TrainingSet":
        """Sort the rows: canonically, so that their input order cannot matter, or stably."""
        ranks = row_ranks(X)
        units = find_copies(X, ranks) if groups is None else groups
        units = np.arange(len(X)) if units is None else units
        ties = () if weights is None else (weights,)
        order = np.lexsort((*ties, units, ranks, labels) if canonical else (labels,))
        data = cls.of_units(X, labels, units, groups is None, random, order)
        return data if weights is None else replace(data, weights=weights[order])

    @classmethod
    def of_units(
        cls,
        X: Floats,
        labels: Indices,
        units: Indices,
        units_are_copies: bool,
        random: np.random.Generator,
        order: Indices | None = None,
    ) -> "TrainingSet":
        """`order` sorts the rows by class, unless they already are."""
        order = np.arange(len(X)) if order is None else order
        labels, units = labels[order], units[order]
        # Numbering units as they now appear makes the folds independent of their names.
        _, first, inverse = np.unique(units, return_index=True, return_inverse=True)
        units = first[inverse]
        folds = make_folds(
            labels, Holdout.of(units, labels, are_copies=False).units, N_FOLDS, random
        )
        return cls(X[order], labels, order, units, units_are_copies, folds)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def class_sizes(self) -> Indices:
        return np.bincount(self.labels)

    @cached_property
    def class_slices(self) -> list[slice]:
        stops = np.cumsum(self.class_sizes)
        return [
            slice(stop - size, stop) for size, stop in zip(self.class_sizes, stops, strict=True)
        ]

    @cached_property
    def class_indicators(self) -> Floats:
        return indicators(self.labels, len(self.class_sizes))

    @cached_property
    def holdout(self) -> Holdout:
        holdout = Holdout.of(self.units, self.labels, are_copies=self.units_are_copies)
        if self.weights is None or not holdout.weights.any():
            return holdout
        # Uneven weights leave less evidence: as much as Kish's effective number of rows.
        weights = holdout.weights * self.weights
        return replace(holdout, weights=weights * weights.sum() / (weights @ self.weights))

    @cached_property
    def row_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def sample(self, size: int, random: np.random.Generator) -> "TrainingSet":
        if size >= len(self):
            return self
        shares = class_quotas(self.class_sizes, size)
        rows = np.concatenate(
            [
                np.sort(members.start + random.permutation(members.stop - members.start)[:share])
                for members, share in zip(self.class_slices, shares, strict=True)
            ]
        )
        return self.take(rows)

    def take(self, rows: Indices) -> "TrainingSet":
        return TrainingSet(
            self.X[rows],
            self.labels[rows],
            self.positions[rows],
            self.units[rows],
            self.units_are_copies,
            self.folds[rows],
            self.is_sample or len(rows) < len(self),
            None if self.weights is None else self.weights[rows],
        )
