"""Labelled rows in memory: which of them are held out together, and in which fold.

A *unit* is a set of rows that are held out together: a group, the copies of a row, or a single row.
The first part finds the copies, and the second deals units into folds. `Rows`, at the end, is what
the rest of the method is given.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices, Keys, Mask, indicators, row_blocks
from ksda._utils.validation import lone_classes
from ksda._utils.workers import filled_in_blocks

# --- Which rows are equal, and whether equal rows are copies of one sample ---


_MOST_LEVELS = 20  # a column with more values than this is a measurement, and not a coarse scale
# A row floods the data if it is repeated this many times as often as a typical row, and makes up
# more than one row in this many.
_FLOOD = 20
_BLOCK_VALUES = 2**17  # so many stay in the processor's cache


def scramble(keys: NDArray[Any], salt: int = 0) -> Keys:
    """Mix the bits of each number, by the last step of the SplitMix64 generator."""
    mixed = keys.astype(np.uint64) + np.uint64((0x9E3779B97F4A7C15 * (salt + 1)) % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)))


def row_keys(X: NDArray[Any], salt: int = 0) -> Keys:
    """A pseudo-random number for each row, which depends on its values and not on its place."""
    factors = scramble(np.arange(X.shape[1]), salt) | np.uint64(1)

    def sums(rows: slice) -> Keys:
        values = np.add(X[rows], 0.0, dtype=np.float64, order="C")  # + 0.0 unifies ±0
        values[np.isnan(values)] = np.nan  # which has many patterns of bits
        # Round numbers differ only in their high bits, which a product alone would not spread.
        bits = values.view(np.uint64)
        bits ^= bits >> np.uint64(32)
        bits *= factors
        bits ^= bits >> np.uint64(29)
        return np.asarray(bits.sum(axis=1, dtype=np.uint64))

    step = _BLOCK_VALUES // max(X.shape[1], 1)
    return scramble(filled_in_blocks(np.empty(len(X), np.uint64), sums, step), salt)


def row_ranks(X: Floats) -> Indices:
    """Number the distinct rows in dictionary order. Shifting or scaling X changes no number."""

    def as_bytes(rows: slice) -> NDArray[np.int64]:
        """With these bits flipped, big-endian floats sort as their bytes do."""
        bits = np.add(X[rows], 0.0, dtype=np.float64, order="C").view(np.int64)  # + 0.0 unifies ±0
        bits ^= (bits >> 63) | np.iinfo(np.int64).min
        return bits

    step = _BLOCK_VALUES // X.shape[1]
    keys = (
        filled_in_blocks(np.empty(X.shape, ">i8"), as_bytes, step)
        .view(f"V{8 * X.shape[1]}")
        .ravel()
    )
    order = np.argsort(keys)  # np.unique would copy the rows three times
    previous = np.append(order[0], order[:-1])
    is_new = filled_in_blocks(
        np.empty(len(X), bool), lambda r: keys[order[r]] != keys[previous[r]], step
    )
    return np.cumsum(is_new)[np.argsort(order)]


def repeats_are_natural(distinct: Floats, counts: Indices) -> bool:
    """Whether rows repeat because the columns are coarse, and not because samples were copied.

    Copies must be held out together, or each would give its twin's label away. But where a few
    coarse columns allow only so many rows, new rows will repeat old ones too. Holding those out
    together would pose a harder problem than the real one.

    `counts` says how often each distinct row occurs. `distinct` holds them, or a sample of them.
    """
    # Two estimates of how many distinct rows the columns could make, as logarithms. `cells` goes by
    # the number of values in each column, and `entropy` also by how often each occurs. Both are
    # compared with `seen`, the logarithm of twice the distinct rows that there are.
    entropy = cells = 0.0
    seen = np.log(2 * len(counts))
    for column in distinct.T:
        shares = np.unique(column, return_counts=True)[1] / len(column)
        entropy -= float(shares @ np.log(shares))
        cells += np.log(len(shares))
        # Adding the columns' entropies overstates that of one-hot columns, by up to twice.
        if len(shares) > _MOST_LEVELS or entropy > 2 * seen:
            return False
    # Chance repeats some rows more than others. If all are repeated about equally often, although
    # most possible rows never occur, then each sample was measured that often on purpose.
    are_replicates = counts.var() <= counts.mean() / 4 and entropy > seen + 2
    return bool(cells <= seen or (np.median(counts) > 3 and not are_replicates))


def without_floods(copies: Indices, labels: Indices) -> Mask:
    """Marks all rows but the surplus copies of one that is repeated far more than the others.

    `copies` gives the copies of a row the same number.
    """
    pairs = copies * (labels.max() + 1) + labels
    _, distinct, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    usual = int(np.median(counts))
    is_flood = counts > max(_FLOOD * usual, len(copies) / _FLOOD)
    order = np.argsort(distinct, kind="stable")
    turn = np.empty(len(copies), np.intp)
    turn[order] = np.arange(len(copies)) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.asarray(~is_flood[distinct] | (turn < usual))


# --- Folds ---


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


# --- Rows ---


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


def _copied(X: Floats, rows: Indices) -> Floats:
    copy = np.empty((len(rows), X.shape[1]), X.dtype)
    return filled_in_blocks(copy, lambda some: X[rows[some]], _BLOCK_VALUES // max(X.shape[1], 1))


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
        return cls(_copied(X, order), labels, order, units, numbers, units_are_copies, weights)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def callers_order(self) -> Indices:
        """These rows' numbers, in the order in which the caller gave them."""
        return np.argsort(self.positions)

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
            _copied(self.X, rows),
            self.labels[rows],
            self.positions[rows],
            self.units[rows],
            self.fold_numbers[rows],
            self.units_are_copies,
            None if self.weights is None else self.weights[rows],
        )
