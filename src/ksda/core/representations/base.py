"""The interface of a representation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ksda._utils.arrays import Floats, Indices, Mask, row_blocks

# One way to hide a part of some rows: how much of each column is replaced, from 0 to 1, and the
# rows as they then are.
Occlusion = tuple[Floats, Floats]


class Representation(ABC):
    """A fitted map from the rows of one block of columns to vectors of features.

    It turns X, of n rows × d columns, into n × f finite features, where f is fixed by the fit. A
    member's kernel then compares two rows x and z as k(r(x), r(z)).

    A subclass is a frozen dataclass of numbers, strings and arrays. Those fields are what a model
    file stores, under the name of the class. It is usually made by a class method

        fit(X, labels, shape, seed)

    Here `labels` holds the n class numbers, and the same `seed` gives the same result. `shape` is
    that of one row, and its product is d: (readings,) or (channels, readings) for a curve, and
    (height, width) or (height, width, colours) for an image. The rows may all be equal. If `fit`
    uses the labels, see `CrossFitted`.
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

    def unwrapped(self) -> "tuple[Representation | None, Indices | None]":
        """What it does to the columns that it looks at, and which those are: None for all."""
        return self, None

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
    """Within a window, replace each row's detail by that of the other row.

    The row keeps its own mean level there, since a step at the window's edge would be a new shape.
    """
    change = others - X
    change -= (change @ window / window.sum())[:, None]
    return window, X + window * change


def tents(length: int, count: int) -> Floats:
    """Up to `count` overlapping triangular windows, which sum to 1 along the length."""
    peaks = np.linspace(0, length - 1, max(min(count, length // 2), 1))
    return np.array([np.interp(np.arange(length), peaks, row) for row in np.eye(len(peaks))])


def varying_columns(X: Floats) -> Mask:
    """Marks the columns that vary by more than rounding errors could explain."""
    low, high = X.min(axis=0), X.max(axis=0)
    return np.asarray(high - low > 4 * np.finfo(float).eps * np.maximum(high, -low))
