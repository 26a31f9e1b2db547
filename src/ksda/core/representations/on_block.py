"""Blocks of columns, and a representation that sees only one of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ksda._utils.arrays import Floats, Indices, Shape
from ksda.core.representations.base import Occlusion, Representation, swapped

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
