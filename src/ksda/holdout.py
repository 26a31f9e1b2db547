"""Which rows must be held out together, and how much each counts when judging a fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ksda.arrays import Floats, Indices, row_blocks

_MOST_LEVELS = 20
_BATCH_ROWS = 256


def row_ranks(X: Floats) -> Indices:
    """Number the distinct rows in dictionary order, which shifting and scaling X preserve."""
    bits = np.add(X, 0.0, dtype=np.float64, order="C").view(np.int64)  # + 0.0 unifies ±0
    # With these bits flipped, big-endian floats sort as their bytes do.
    bits ^= (bits >> 63) | np.iinfo(np.int64).min
    keys = bits.astype(">i8").view(f"V{8 * X.shape[1]}").ravel()
    return np.unique(keys, return_inverse=True)[1]


def repeats_are_natural(X: Floats, ranks: Indices) -> bool:
    """Whether equal rows are what coarse features produce, rather than copies.

    Then new rows will repeat training rows too, and holding equal rows out together would
    pose a harder problem than the real one.
    """
    _, first, counts = np.unique(ranks, return_index=True, return_counts=True)
    levels = 1 + np.count_nonzero(np.diff(np.sort(X[first], axis=0), axis=0), axis=0)
    if levels.max() > _MOST_LEVELS:
        return False
    fills_its_grid = np.log(levels).sum() <= np.log(2 * len(first))
    return bool(fills_its_grid or np.median(counts) > 3)


@dataclass(frozen=True, eq=False)
class Holdout:
    """`units` numbers the sets of rows that leave together: subjects, copies or single rows."""

    units: Indices
    weights: Floats

    @classmethod
    def of(cls, units: Indices, labels: Indices, *, are_copies: bool) -> Self:
        units = np.unique(units, return_inverse=True)[1]
        weights = 1 / np.bincount(units)[units] if are_copies else np.ones(len(units))
        # A class that lies within one unit vanishes with it, so no model could get it right.
        n_classes = labels.max() + 1
        units_per_class = np.bincount(np.unique(units * n_classes + labels) % n_classes)
        weights[units_per_class[labels] == 1] = 0.0
        return cls(units, weights)

    @cached_property
    def batches(self) -> list[Indices]:
        """The rows of units larger than one, as matrices with a unit on each line."""
        sizes = np.bincount(self.units)[self.units]
        order = np.argsort(self.units, kind="stable")
        batches = []
        for size in np.unique(sizes[sizes > 1]):
            rows = order[sizes[order] == size].reshape(-1, size)
            batches += [rows[block] for block in row_blocks(len(rows), _BATCH_ROWS // size)]
        return batches

    def folds(self, labels: Indices, count: int, random: np.random.Generator) -> Indices:
        """Deal whole units into folds, class by class."""
        first = np.unique(self.units, return_index=True)[1]
        order = np.lexsort((random.random(len(first)), labels[first]))
        fold_of_unit = np.empty(len(first), dtype=np.intp)
        fold_of_unit[order] = np.arange(len(first)) % count
        return fold_of_unit[self.units]
