"""The interface through which a large fit reads its rows, and the version for local arrays."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, is_dask, is_sparse, row_blocks, take_rows
from ksda._utils.workers import Workers

Item = TypeVar("Item")
Result = TypeVar("Result")
ClassCounts = tuple[NDArray[Any], Indices]
_FEWEST_SHARED = 1024


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive rows as the caller stored them. `start` is the number of the first."""

    X: Any
    y: NDArray[Any]
    groups: NDArray[Any] | None
    start: int

    def split(self, block_rows: int) -> list["Block"]:
        return [
            Block(
                take_rows(self.X, rows),
                self.y[rows],
                None if self.groups is None else self.groups[rows],
                self.start + rows.start,
            )
            for rows in row_blocks(self.X.shape[0], block_rows)
        ]


class Blocks(Protocol[Item]):
    """One item for each block of rows. Nothing is computed until a result is asked for."""

    def map(self, function: Callable[[Item], Result]) -> "Blocks[Result]": ...

    def kept(self, label: str) -> "Blocks[Item]":
        """Compute the items and hold them where they were made, for repeated passes."""

    def reduce(self, combine: Callable[[Item, Item], Item], label: str | None = None) -> Item:
        """Combine all items into one. `combine` must not change its arguments."""

    def stack(self, like: NDArray[Any], label: str) -> Any:
        """Join items that have a line for each row, with the type and trailing shape of `like`."""


class Rows(Protocol):
    """A labelled data set that is only ever read in blocks."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def is_remote(self) -> bool: ...

    @property
    def has_groups(self) -> bool: ...

    def blocks(self, block_rows: int, workers: Workers) -> Blocks[Block]: ...

    def gather(self) -> Block:
        """All rows at once, for a data set small enough to solve exactly."""


@dataclass(frozen=True, eq=False)
class LocalBlocks(Blocks[Item]):
    sources: Sequence[Any]
    function: Callable[[Any], Item]
    n_rows: int
    workers: Workers

    def map(self, function: Callable[[Item], Result]) -> "Blocks[Result]":
        return LocalBlocks(
            self.sources, lambda source: function(self.function(source)), self.n_rows, self.workers
        )

    def kept(self, label: str) -> "Blocks[Item]":
        return LocalBlocks(list(self._items(label)), lambda item: item, self.n_rows, self.workers)

    def reduce(self, combine: Callable[[Item, Item], Item], label: str | None = None) -> Item:
        items = self._items(label)
        total = next(items)
        for item in items:
            total = combine(total, item)
        return total

    def stack(self, like: NDArray[Any], label: str | None) -> NDArray[Any]:
        stacked, start = np.empty((self.n_rows, *like.shape[1:]), like.dtype), 0
        for item in map(np.asarray, self._items(label)):
            stacked[start : start + len(item)] = item
            start += len(item)
        return stacked

    def _items(self, label: str | None) -> Iterator[Item]:
        items = self.workers.stream(self.function, self.sources)
        return iter(
            self.workers.progress.track(items, len(self.sources), label) if label else items
        )


@dataclass(frozen=True, eq=False)
class LocalRows:
    """Arrays in memory, sparse or mapped from disk. X is never copied whole to make blocks."""

    whole: Block
    is_remote = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.whole.X.shape[0], self.whole.X.shape[1]

    @property
    def has_groups(self) -> bool:
        return self.whole.groups is not None

    def blocks(self, block_rows: int, workers: Workers) -> Blocks[Block]:
        return LocalBlocks(self.whole.split(block_rows), _dense, self.shape[0], workers)

    def gather(self) -> Block:
        return _dense(self.whole)


def _dense(block: Block) -> Block:
    return replace(block, X=block.X.toarray()) if is_sparse(block.X) else block


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """A data set with its sorted classes, and the number of rows in each."""

    source: Rows
    classes: NDArray[Any]
    class_sizes: Indices
    feature_names: Any
    weights: Floats | None = None  # of the rows, with a mean of 1

    @classmethod
    def count(cls, source: Rows, feature_names: Any, workers: Workers) -> Self:
        step = min(2**16, 2**22 // source.shape[1] + 1)  # a sparse block is made dense
        classes, sizes = source.blocks(step, workers).map(_count).reduce(_add_counts)
        validation.check_classes(classes)
        return cls(source, classes, sizes, feature_names)


def _count(block: Block) -> ClassCounts:
    classes, labels = validation.encode("y", block.y)
    validation.check_label_type(classes)
    return classes, np.bincount(labels)


def _add_counts(first: ClassCounts, second: ClassCounts) -> ClassCounts:
    classes, labels = validation.encode("y", np.concatenate([first[0], second[0]]))
    return classes, np.bincount(labels, np.concatenate([first[1], second[1]])).astype(np.intp)


def answer_in_blocks(answer: Callable[[Any, int], Any], X: Any, step: int, workers: Workers) -> Any:
    """One answer a row: a NumPy array, or a lazy collection if X is Dask's.

    `answer` takes some rows and the number of the first.
    """

    def answer_chunk(chunk: Any, start: int) -> Any:
        blocks = row_blocks(len(chunk), step)
        return np.concatenate([answer(take_rows(chunk, b), start + b.start) for b in blocks])

    if is_dask(X):
        from ksda.data.distributed import map_rows

        return map_rows(X, answer_chunk, like=answer(np.zeros((1, X.shape[-1])), 0))
    if X.shape[0] <= min(step, _FEWEST_SHARED):
        return answer(X, 0)
    # An even number of equal blocks keeps two threads busy to the end.
    count = 2 * math.ceil(X.shape[0] / (2 * step))
    blocks = row_blocks(X.shape[0], math.ceil(X.shape[0] / count))
    answers = LocalBlocks(blocks, lambda b: answer(take_rows(X, b), b.start), X.shape[0], workers)
    return answers.stack(answer(take_rows(X, slice(1)), 0), "Predicting")
