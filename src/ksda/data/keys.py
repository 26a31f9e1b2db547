"""Pseudo-random 64-bit keys that depend on a row's content, and not on its place or chunk."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]


def scramble(keys: NDArray[Any], salt: int = 0) -> Keys:
    """The SplitMix64 finaliser."""
    mixed = keys.astype(np.uint64) + np.uint64((0x9E3779B97F4A7C15 * (salt + 1)) % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)))


def row_keys(X: NDArray[Any], salt: int) -> Keys:
    bits = np.add(X, 0.0, dtype=np.float64, order="C").view(np.uint64)  # + 0.0 unifies ±0
    # Round numbers differ only in their high bits, which a product alone would not spread.
    bits ^= bits >> np.uint64(32)
    bits *= scramble(np.arange(X.shape[1]), salt) | np.uint64(1)
    bits ^= bits >> np.uint64(29)
    return scramble(bits.sum(axis=1, dtype=np.uint64), salt)


def group_keys(groups: NDArray[Any], salt: int) -> Keys:
    from pandas.util import hash_array

    return scramble(
        hash_array(groups.astype(object) if groups.dtype.kind in "US" else groups), salt
    )
