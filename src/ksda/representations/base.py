"""The interface of a representation, and what one is fitted on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ksda._utils.arrays import Floats, Indices, Mask, row_blocks
from ksda._utils.scratch import copy_rows

if TYPE_CHECKING:  # it imports this module
    from ksda.representations.columns import ColumnEncoder

# How much of each column was disturbed, and the disturbed rows.
Occlusion = tuple[Floats, Floats]


class Representation(ABC):
    """A fitted map from rows to vectors of features.

    A subclass is a frozen dataclass of numbers, strings and arrays. Those fields are what a model
    file stores, under the name of the class.
    """

    @property
    def is_aligned(self) -> bool:
        """Whether feature j stands for column j, whose scale and importance it then has."""
        return False

    @abstractmethod
    def __call__(self, X: Any) -> Floats:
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


@dataclass(frozen=True, eq=False)
class Examples:
    """What a representation is fitted on. `shape` is that of one row, as its structure has it."""

    X: Floats
    labels: Indices
    varies: Mask
    shape: tuple[int, ...]
    seed: int


def _in_place(X: Floats) -> Floats:
    return X


@dataclass(frozen=True, eq=False)
class Table:
    """An X that is already read: its features, with NaN in their gaps, and the encoder.

    An estimator that is fitted on it keeps the encoder. `place` moves the rows, once complete, to
    wherever they are to be fitted. `shape` is a row's in the file. The features may be sparse.
    """

    features: Any
    encoder: "ColumnEncoder"
    place: Callable[[Floats], Any] = _in_place
    shape: tuple[int, ...] | None = None

    def take(self, rows: Indices) -> Self:
        is_dense = isinstance(self.features, np.ndarray)
        features = copy_rows(self.features, rows) if is_dense else self.features[rows]
        return replace(self, features=features)
