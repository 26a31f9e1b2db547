"""The interface of a representation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ksda._utils.arrays import Floats, Mask, row_blocks

# How much of each column was disturbed, and the disturbed rows.
Occlusion = tuple[Floats, Floats]


class Representation(ABC):
    """A fitted map from the rows of one block of columns to vectors of features.

    A subclass is a frozen dataclass of numbers, strings and arrays. Those fields are what a model
    file stores, under the name of the class. It is usually made by a class method
    `fit(X, labels, shape, seed)`, where `shape` is that of one row of X as a curve or an image.
    If that uses the labels, see `CrossFitted`.
    """

    @property
    def is_aligned(self) -> bool:
        """Whether feature j stands for column j, whose scale and importance it then has."""
        return False

    @abstractmethod
    def __call__(self, X: Floats) -> Floats:
        """Rows × features. Each row's result depends on that row alone, and X is not written."""

    def occlusions(self, X: Floats, others: Floats) -> Iterator[Occlusion]:
        """X with one part at a time taken from other rows, to measure that part's importance."""
        for column in range(X.shape[1]):
            yield swapped(X, others, column)

    def in_blocks(self, X: Floats, run: Callable[..., Any] = map) -> Floats:
        """The same features, with small temporaries. `run` maps a function over the blocks."""
        blocks = row_blocks(len(X), min(2**19 // X.shape[1], 128))
        features = np.empty(0)
        for rows, part in zip(blocks, run(lambda rows: self(X[rows]), blocks), strict=True):
            features = features if rows.start else np.empty((len(X), part.shape[1]))
            features[rows] = part
        return features


def swapped(X: Floats, others: Floats, column: int) -> Occlusion:
    is_swapped = np.arange(X.shape[1]) == column
    return 1.0 * is_swapped, np.where(is_swapped, others, X)


def blended(X: Floats, others: Floats, window: Floats) -> Occlusion:
    """Fade into the other rows' detail within a window, keeping each row's own level there."""
    change = others - X
    change -= (change @ window / window.sum())[:, None]
    return window, X + window * change


def tents(length: int, count: int) -> Floats:
    """Up to `count` overlapping triangular windows, which sum to 1 along the length."""
    peaks = np.linspace(0, length - 1, max(min(count, length // 2), 1))
    return np.array([np.interp(np.arange(length), peaks, row) for row in np.eye(len(peaks))])


def varying_columns(X: Floats) -> Mask:
    """A spread of only a few roundings is a constant that was computed in different ways."""
    low, high = X.min(axis=0), X.max(axis=0)
    return np.asarray(high - low > 4 * np.finfo(float).eps * np.maximum(high, -low))
