"""Telling which rows are equal, and whether equal rows are copies of one sample."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices, Mask, row_blocks

Keys = NDArray[np.uint64]

_MOST_LEVELS = 20  # a column with more values than this is a measurement, and not a coarse scale
# A row floods the data if it is repeated this many times as often as a typical row, and makes up
# more than one row in this many.
_FLOOD = 20


def scramble(keys: NDArray[Any], salt: int = 0) -> Keys:
    """Mix the bits of each number, by the last step of the SplitMix64 generator."""
    mixed = keys.astype(np.uint64) + np.uint64((0x9E3779B97F4A7C15 * (salt + 1)) % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)))


def row_keys(X: NDArray[Any], salt: int = 0) -> Keys:
    """A pseudo-random number for each row, which depends on its values and not on its place."""
    bits = np.add(X, 0.0, dtype=np.float64, order="C").view(np.uint64)  # + 0.0 unifies ±0
    # Round numbers differ only in their high bits, which a product alone would not spread.
    bits ^= bits >> np.uint64(32)
    bits *= scramble(np.arange(X.shape[1]), salt) | np.uint64(1)
    bits ^= bits >> np.uint64(29)
    return scramble(bits.sum(axis=1, dtype=np.uint64), salt)


def row_ranks(X: Floats) -> Indices:
    """Number the distinct rows in dictionary order. Shifting or scaling X changes no number."""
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
