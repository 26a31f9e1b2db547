"""Which rows are held out together, and the folds that they are dealt into.

A *unit* is a set of rows that leave together: a group, the copies of a row, or a single row.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold

from ksda._utils.arrays import Floats, Indices, Mask, row_blocks
from ksda._utils.validation import lone_classes

N_FOLDS = 3
_MOST_LEVELS = 20
_BATCH_ROWS = 256
_FLOOD = 20

Split = tuple[Indices, Indices]


def row_ranks(X: Floats) -> Indices:
    """Number the distinct rows in dictionary order, which shifting and scaling X preserve."""
    bits = np.add(X, 0.0, dtype=np.float64, order="C").view(np.int64)  # + 0.0 unifies ±0
    blocks = row_blocks(len(X), 2**20 // X.shape[1])
    for rows in blocks:  # with these bits flipped, big-endian floats sort as their bytes do
        bits[rows] ^= (bits[rows] >> 63) | np.iinfo(np.int64).min
        bits[rows] = bits[rows].astype(">i8").view(np.int64)
    keys = bits.view(f"V{8 * X.shape[1]}").ravel()
    order = np.argsort(keys)  # np.unique would copy the rows three times
    previous = np.append(order[0], order[:-1])
    is_new = np.concatenate([keys[order[rows]] != keys[previous[rows]] for rows in blocks])
    return np.cumsum(is_new)[np.argsort(order)]


def find_copies(X: Floats, ranks: Indices | None = None) -> Indices | None:
    """The one rule for repeated rows: their units, or None if every row may leave alone.

    Copies would vouch for each other across folds. But where coarse features produce equal rows
    by nature, new rows will repeat old ones too, and keeping them together would pose a harder
    problem than the real one.
    """
    ranks = row_ranks(X) if ranks is None else ranks
    _, first, counts = np.unique(ranks, return_index=True, return_counts=True)
    if len(first) == len(X):
        return None
    entropy = cells = 0.0  # both in logarithms: how many rows independent columns could make
    # One-hot columns overstate that number, but by no more than its square.
    most = 2 * np.log(2 * len(first))
    for column in X.T:
        shares = np.unique(column[first], return_counts=True)[1] / len(first)
        entropy -= float(shares @ np.log(shares))
        cells += np.log(len(shares))
        if len(shares) > _MOST_LEVELS or entropy > most:
            return ranks
    # Chance repeats rows unevenly, with a variance of at least their mean. A protocol does not:
    # it makes copies, unless it is a balanced design that leaves little of its grid unused.
    are_replicates = counts.var() <= counts.mean() / 4 and entropy > np.log(2 * len(first)) + 2
    is_coarse = cells <= np.log(2 * len(first)) or (np.median(counts) > 3 and not are_replicates)
    return None if is_coarse else ranks


def without_floods(X: Floats, labels: Indices | None) -> Mask:
    """Marks all rows but the surplus copies of one that is repeated far more than the others."""
    copies = find_copies(X)
    if copies is None:
        return np.ones(len(X), bool)
    pairs = copies if labels is None else copies * (labels.max() + 1) + labels
    _, distinct, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    usual = int(np.median(counts))
    is_flood = counts > max(_FLOOD * usual, len(X) / _FLOOD)
    order = np.argsort(distinct, kind="stable")
    turn = np.empty(len(X), np.intp)
    turn[order] = np.arange(len(X)) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.asarray(~is_flood[distinct] | (turn < usual))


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


def make_splits(
    y: NDArray[Any], units: NDArray[Any] | None, count: int, repeat: int = 0
) -> list[Split]:
    """Training and test rows for up to `count` folds: fewer if the rows or units are too few."""
    labels = np.unique(y, return_inverse=True)[1]
    sizes = np.bincount(labels)
    if len(sizes) < 2 or np.sort(sizes)[-2] < 2:
        raise ValueError("Measuring accuracy needs at least two classes with two rows each.")
    if units is None:  # scikit-learn's own folds, so that its tools can check the figures
        splitter = StratifiedKFold(int(min(count, sizes.max())), shuffle=True, random_state=repeat)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            return list(splitter.split(labels, labels))
    # Units of unlike sizes, dealt in that order, would fall into the same folds in every repeat.
    folds = make_folds(labels, units, count, np.random.default_rng(repeat), by_size=not repeat)
    if not folds.any():
        raise ValueError("Measuring accuracy by group needs at least two groups.")
    return [(np.flatnonzero(folds != f), np.flatnonzero(folds == f)) for f in np.unique(folds)]


def merge_folds(scores: list[Floats], folds: Indices) -> Floats:
    """Each row's line from the scores that were blind to its fold, unless one set serves all."""
    return scores[0] if len(scores) == 1 else np.choose(folds[:, None], scores)


def sparing_classes(held: Mask, labels: Indices) -> Mask:
    """The held-out rows, less those of any class that would vanish with them."""
    return np.asarray(held & (np.bincount(labels, ~held)[labels] > 0))


@dataclass(frozen=True, eq=False)
class Holdout:
    """Each row's unit, and how much the row counts when a fit is scored."""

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

    def mean_and_error(self, values: Floats) -> tuple[float, float]:
        """The weighted mean over rows, and its standard error over units."""
        mean = float(np.average(values, weights=self.weights))
        by_unit = np.bincount(self.units, self.weights * (values - mean))
        return mean, float(np.linalg.norm(by_unit) / self.weights.sum())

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
