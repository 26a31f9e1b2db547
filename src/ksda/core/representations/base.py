"""The interface of a representation, and the blocks of columns that one can be confined to.

Beside its features, a representation says how to hide a part of a row, so that the part's
importance can be measured. The helpers for that follow the interface.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ksda._utils.arrays import Floats, Indices, Mask, Shape, row_blocks
from ksda._utils.workers import streamed

# One way to hide a part of some rows: how much of each column is replaced, from 0 to 1, and the
# rows as they then are.
Occlusion = tuple[Floats, Floats]


class Representation(ABC):
    """A fitted map from the rows of one block of columns to vectors of features.

    It turns X, of n rows × d columns, into n × f finite features, where f is fixed by the fit. A
    member's kernel then compares two rows x and z as k(r(x), r(z)).

    A subclass is a frozen dataclass of numbers, strings and arrays. Those fields are what a model
    file stores, once it has a kind there. It is usually made by a class method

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

    @property
    def mixing(self) -> Floats | None:
        """Columns × features, if the features are sums over aligned ones, and otherwise None.

        It says how far each feature moves for a typical change in each column.
        """
        return None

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

    def in_blocks(self, X: Floats) -> Floats:
        """The same features, with small temporaries, and on any threads that are free."""
        blocks = row_blocks(len(X), min(2**19 // X.shape[1], 128))
        features = np.empty(0)
        for rows, part in zip(blocks, streamed(lambda rows: self(X[rows]), blocks), strict=True):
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


# --- Blocks of columns, and representations that see only one of them ---


_ROWS_FOR_SPREAD = 32


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive columns that together form one thing: a "table", a "curve" or an "image".

    A curve's `axis` holds the wavelength or the time of each reading, in `unit`, if that is known.

    If a row has several blocks, each gets members of its own. Those see the block's columns and its
    `others`, such as the categories that came in the same file. A block `is_optional` if the user
    gave it, so that a new sample may lack it. The rest are views of one recording or photograph.
    """

    structure: str
    start: int
    shape: Shape
    axis: Floats | None = None
    unit: str = ""
    channels: tuple[str, ...] = ()  # their names, if they have any
    name: str = ""
    others: tuple[int, ...] = ()
    is_optional: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.size)

    @cached_property
    def seen(self) -> Indices:
        """Its own columns, followed by its `others`."""
        return np.array(np.r_[self.columns, self.others], np.intp)


@dataclass(frozen=True, eq=False)
class OnColumns(Representation):
    """`source` sees only these columns. If it is None, they are the features themselves."""

    source: Representation | None
    columns: Indices

    def __call__(self, X: Floats) -> Floats:
        return X[:, self.columns] if self.source is None else self.source(X[:, self.columns])

    def unwrapped(self) -> tuple[Representation | None, Indices]:
        return self.source, self.columns


@dataclass(frozen=True, eq=False)
class OnBlock(Representation):
    """`source` sees the columns from `start` to `stop`.

    Each other column, such as an age beside a spectrum, is passed on as one more feature. It is
    scaled to vary as much as a typical one of the source's features.
    """

    source: Representation
    start: int
    stop: int
    centres: Floats
    scales: Floats

    @classmethod
    def fit(cls, source: Representation, X: Floats, block: Block) -> Representation:
        """Wrap a source that was fitted on the block. If that is all of X, it needs no wrapper."""
        if block.size == X.shape[1]:
            return source
        others = np.delete(X, block.columns, axis=1)
        some = X[:: len(X) // _ROWS_FOR_SPREAD + 1, block.columns]
        typical = np.sqrt(source(some).var(axis=0).mean())
        spreads = np.where(np.ptp(others, axis=0) > 0, others.std(axis=0), np.inf)
        return cls(source, block.start, block.columns.stop, others.mean(axis=0), typical / spreads)

    @property
    def is_aligned(self) -> bool:
        return self.source.is_aligned

    def __call__(self, X: Floats) -> Floats:
        others = (X[:, self._others] - self.centres) * self.scales
        features = self.source(X[:, self.start : self.stop])
        return np.hstack([others[:, : self.start], features, others[:, self.start :]])

    def occlusions(self, X: Floats, others: Floats) -> Iterator[Occlusion]:
        part, ends = slice(self.start, self.stop), (self.start, X.shape[1] - self.stop)
        for window, changed in self.source.occlusions(X[:, part], others[:, part]):
            yield np.pad(window, ends), np.hstack([X[:, : self.start], changed, X[:, self.stop :]])
        for column in self._others:
            yield swapped(X, others, column)

    @property
    def _others(self) -> Indices:
        places = np.arange(len(self.centres))
        return places + (self.stop - self.start) * (places >= self.start)
