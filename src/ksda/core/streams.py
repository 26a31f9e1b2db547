"""Reading rows a block at a time, when there are too many to hold."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices, Keys
from ksda._utils.workers import streamed
from ksda.core.rows import Rows

Item = TypeVar("Item")
Result = TypeVar("Result")


class Stream(Protocol[Item]):
    """One item for each block of rows. Nothing is computed until a result is asked for.

    Work is described by `map` and `reduce`, and not by a loop, so that it can run wherever the
    blocks are: in this process's threads, or on a cluster.
    """

    def map(self, function: Callable[[Item], Result]) -> "Stream[Result]": ...

    def kept(self, label: str) -> "Stream[Item]":
        """Compute the items and hold them where they were made, for repeated passes."""

    def reduce(self, combine: Callable[[Item, Item], Item], label: str | None = None) -> Item:
        """Combine all items into one. `combine` must not change its arguments."""

    def stack(self, like: NDArray[Any], label: str) -> Any:
        """Join items that are arrays, with a line for each row, into one array.

        It has the type of `like`, and its shape but for the number of lines.
        """


@dataclass(frozen=True, eq=False)
class LocalStream(Stream[Item]):
    """The items are `function` of each of the `parts`, computed by this process's threads."""

    parts: Sequence[Any]
    function: Callable[[Any], Item]
    n_rows: int

    def map(self, function: Callable[[Item], Result]) -> Stream[Result]:
        return LocalStream(self.parts, lambda part: function(self.function(part)), self.n_rows)

    def kept(self, label: str) -> Stream[Item]:
        return LocalStream(
            list(streamed(self.function, self.parts, label)), lambda item: item, self.n_rows
        )

    def reduce(self, combine: Callable[[Item, Item], Item], label: str | None = None) -> Item:
        return reduce(combine, streamed(self.function, self.parts, label))

    def stack(self, like: NDArray[Any], label: str | None) -> NDArray[Any]:
        stacked, start = np.empty((self.n_rows, *like.shape[1:]), like.dtype), 0
        for item in map(np.asarray, streamed(self.function, self.parts, label)):
            stacked[start : start + len(item)] = item
            start += len(item)
        return stacked


@dataclass(frozen=True, eq=False)
class Batch:
    """Consecutive rows of a `Source`, from row `start` on. `groups` holds a hash of each name."""

    X: Floats
    labels: Indices
    groups: Keys | None
    weights: Floats | None
    start: int


@dataclass(frozen=True, eq=False)
class Source(ABC):
    """All the training rows, as finite numbers, wherever they are kept."""

    shape: tuple[int, int]
    labels: Indices | None  # each row's class number, if those are all in this process
    class_sizes: Indices
    weights: Floats | None  # with a mean of 1
    is_sparse: bool

    @property
    def is_remote(self) -> bool:
        return self.labels is None

    @property
    @abstractmethod
    def has_groups(self) -> bool: ...

    @abstractmethod
    def rows(self, random: np.random.Generator, *, canonical: bool) -> Rows:
        """All the rows at once. See `Rows.arrange`."""

    @abstractmethod
    def batches(self, n_rows: int) -> Stream[Batch]:
        """The rows in their own order, at most `n_rows` at a time."""
