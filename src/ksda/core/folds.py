"""Which rows are held out together, and the folds that they are dealt into.

A *unit* is a set of rows that are held out together: a group, the copies of a row, or a single row.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices, Mask, row_blocks
from ksda._utils.validation import lone_classes

N_FOLDS = 3
_BATCH_ROWS = 256


@dataclass(frozen=True, eq=False)
class Folds:
    """What a solver must know of each row, besides its features and its target.

    A solver that can hold out each unit by itself does so. The others hold out whole folds.
    """

    units: Indices
    numbers: Indices  # the row's fold, which all of its unit shares
    weights: Floats  # how much the row counts in the fit
    positions: Indices  # its place in the caller's data

    @classmethod
    def of_single_rows(cls, n_rows: int) -> Self:
        """For rows that are all independent, and count alike."""
        rows = np.arange(n_rows)
        return cls(rows, rows % N_FOLDS, np.ones(n_rows), rows)

    def take(self, rows: NDArray[np.integer]) -> Self:
        return type(self)(
            self.units[rows], self.numbers[rows], self.weights[rows], self.positions[rows]
        )

    @cached_property
    def shared_units(self) -> list[Indices]:
        """The units of more than one row, in batches of equal size that can be solved together.

        Each batch is a matrix, with the numbers of one unit's rows on each line.
        """
        sizes = np.bincount(self.units)[self.units]
        order = np.argsort(self.units, kind="stable")
        batches = []
        for size in np.unique(sizes[sizes > 1]):
            rows = order[sizes[order] == size].reshape(-1, size)
            batches += [rows[block] for block in row_blocks(len(rows), _BATCH_ROWS // size)]
        return batches


def splitting_lone_classes(units: Indices, labels: Indices) -> Indices:
    """Make a unit of each row of any class that lies wholly within one unit.

    Holding that unit out would leave no rows to learn the class from.
    """
    alone = lone_classes(units, labels)[labels]
    units = np.where(alone, units.max() + 1 + np.arange(len(units)), units)
    return np.unique(units, return_inverse=True)[1]


def make_folds(
    labels: Indices, units: Indices, count: int, random: np.random.Generator, by_size: bool = True
) -> Indices:
    """Each row's fold. Whole units are dealt in turn, class by class and the largest first.

    A unit that holds several classes is dealt with the rarest, which most needs spreading.
    """
    _, units, sizes = np.unique(units, return_inverse=True, return_counts=True)
    by_rarity = np.argsort(np.bincount(labels)[labels], kind="stable")
    strata = labels[by_rarity[np.unique(units[by_rarity], return_index=True)[1]]]
    order = np.lexsort((random.random(len(sizes)), -sizes * by_size, strata))
    return (np.argsort(order) % count)[units]


def merge_folds(scores: list[Floats], folds: Indices) -> Floats:
    """Take each row of fold f from `scores[f]`. A single matrix of scores serves every fold."""
    return scores[0] if len(scores) == 1 else np.choose(folds[:, None], scores)


def sparing_classes(held: Mask, labels: Indices) -> Mask:
    """The `held` rows, except those of a class that would have no rows left to train on."""
    return np.asarray(held & (np.bincount(labels, ~held)[labels] > 0))
