"""Which rows must be held out together, and how much each counts when judging a fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ksda.arrays import Floats, Indices, Mask, row_blocks

_MOST_LEVELS = 20
_BATCH_ROWS = 256
_FLOOD = 20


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
    if len(first) == len(X):
        return False
    entropy = cells = 0.0  # both in logarithms: how many rows independent columns could make
    # One-hot columns overstate that number, but by no more than its square.
    most = 2 * np.log(2 * len(first))
    for column in X[first].T:
        shares = np.unique(column, return_counts=True)[1] / len(first)
        entropy -= float(shares @ np.log(shares))
        cells += np.log(len(shares))
        if len(shares) > _MOST_LEVELS or entropy > most:
            return False
    return bool(cells <= np.log(2 * len(first)) or np.median(counts) > 3)


def without_floods(X: Floats, labels: Indices | None) -> Mask:
    """Marks all rows but the surplus copies of one that is repeated far more than the others."""
    ranks = row_ranks(X)
    pairs = ranks if labels is None else ranks * (labels.max() + 1) + labels
    _, distinct, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    usual = int(np.median(counts))
    is_flood = counts > max(_FLOOD * usual, len(X) / _FLOOD)
    if not is_flood.any() or repeats_are_natural(X, ranks):
        return np.ones(len(X), bool)
    order = np.argsort(distinct, kind="stable")
    turn = np.empty(len(X), np.intp)
    turn[order] = np.arange(len(X)) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.asarray(~is_flood[distinct] | (turn < usual))


def lone_classes(units: Indices, labels: Indices) -> Mask:
    """Marks the classes that lie within a single unit."""
    n_classes = labels.max() + 1
    return np.asarray(np.bincount(np.unique(units * n_classes + labels) % n_classes) == 1)


@dataclass(frozen=True, eq=False)
class Holdout:
    """`units` numbers the sets of rows that leave together: subjects, copies or single rows."""

    units: Indices
    weights: Floats

    @classmethod
    def of(cls, units: Indices, labels: Indices, *, are_copies: bool) -> Self:
        # A class within one unit would vanish with it, so its rows leave one at a time.
        alone = lone_classes(units, labels)[labels]
        units = np.where(alone, units.max() + 1 + np.arange(len(units)), units)
        units = np.unique(units, return_inverse=True)[1]
        weights = 1 / np.bincount(units)[units] if are_copies else np.ones(len(units))
        # No model could get the only row of a class right without having seen it.
        weights[np.bincount(labels)[labels] == 1] = 0.0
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


def sparing_classes(held: Mask, labels: Indices) -> Mask:
    """The held-out rows, less those of any class that would vanish with them."""
    return np.asarray(held & (np.bincount(labels, ~held)[labels] > 0))
