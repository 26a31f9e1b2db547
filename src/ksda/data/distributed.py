"""Rows held by Dask. The same block functions run wherever the user's scheduler puts them.

Everything is an ordinary task graph, with nothing scattered, so the scheduler can recompute
whatever a lost worker held. This module is imported only when Dask input arrives.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import dask
import dask.array
import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Indices, row_blocks
from ksda._utils.progress import Progress
from ksda._utils.validation import label_column
from ksda._utils.workers import Workers
from ksda.data.blocks import Block, Blocks, Item, Result

# Each task returns landmark-sized sums however few rows it has, so tiny chunks are merged.
_LEAST_CHUNK_ROWS = 2000
_FAN_IN = 4

Step = Callable[[Any], Any]
compute = dask.compute


def as_matrix(X: Any) -> Any:
    """A two-dimensional Dask array of known shape, each chunk holding whole rows."""
    X = _as_array(X)
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"X must have rows and columns; got a Dask array of shape {X.shape}.")
    sizes = [0]
    for size in X.chunks[0]:
        if sizes[-1] >= _LEAST_CHUNK_ROWS and size:
            sizes.append(0)
        sizes[-1] += size
    return X.rechunk((tuple(sizes), -1))


def some_rows(collection: Any, rows: Indices) -> Any:
    """The rows of an array, frame or series at these rising positions."""
    if not _is_frame(collection):
        return _as_array(collection)[rows]
    starts = np.cumsum([0, *collection.map_partitions(len).compute()])
    kept = np.split(rows, np.searchsorted(rows, starts[1:-1]))

    def take(part: Any, partition_info: Any) -> Any:
        return part.iloc[kept[partition_info["number"]] - starts[partition_info["number"]]]

    return collection.map_partitions(take, meta=collection._meta)


def map_rows(X: Any, function: Callable[[NDArray[Any], int], Any], like: NDArray[Any]) -> Any:
    """A lazy array of function(chunk, first row) for any Dask collection."""
    if _is_frame(X):
        from ksda.data.frames import has_no_fixed_order, map_with_index

        if has_no_fixed_order(X):
            return map_with_index(X, function, like)
    X = as_matrix(X)
    shared = _shared(function)
    starts = np.cumsum([0, *X.chunks[0][:-1]]).tolist()
    parts = [
        dask.delayed(_apply)(shared, chunk, start)
        for chunk, start in zip(X.to_delayed().ravel(), starts, strict=True)
    ]
    return _join(parts, X.chunks[0], like)


@dataclass(frozen=True, eq=False)
class DaskBlocks(Blocks[Item]):
    """Each part is a lazy list of sources, one for each block of a chunk."""

    parts: list[Any]
    sizes: tuple[int, ...]
    steps: tuple[Step, ...]
    progress: Progress

    def map(self, function: Callable[[Item], Result]) -> Blocks[Result]:
        return DaskBlocks(self.parts, self.sizes, (*self.steps, function), self.progress)

    def kept(self, label: str) -> Blocks[Item]:
        with self.progress.stage(label):
            return replace(self, parts=list(dask.persist(*self._each(list))), steps=())

    def reduce(self, combine: Callable[[Item, Item], Item], label: str | None = None) -> Item:
        totals = self._each(partial(reduce, combine))
        shared = _shared(partial(reduce, combine))
        while len(totals) > 1:
            batches = row_blocks(len(totals), _FAN_IN)
            totals = [dask.delayed(_apply)(shared, totals[batch]) for batch in batches]
        with (self.progress if label else Progress()).stage(label or ""):
            total: Item = totals[0].compute()
        return total

    def stack(self, like: NDArray[Any], label: str) -> Any:
        return _join(self._each(_concatenate), self.sizes, like)

    def _each(self, finish: Step) -> list[Any]:
        shared = _shared(partial(_run_chunk, self.steps, finish))
        return [dask.delayed(_apply)(shared, part) for part in self.parts]


class DaskRows:
    is_remote = True

    def __init__(self, X: Any, y: Any, groups: Any) -> None:
        """The labels may be Dask collections or local arrays."""
        given = {"X": X, "y": _as_series(y), "groups": _as_series(groups)}
        if _is_frame(X):
            partners = [
                name
                for name, part in given.items()
                if _is_frame(part) and part.npartitions == X.npartitions
            ]
            given.update(
                zip(partners, _frames_as_arrays([given[name] for name in partners]), strict=True)
            )
        self.X = as_matrix(given["X"])
        self.y = self._aligned("y", given["y"])
        self.groups = None if groups is None else self._aligned("groups", given["groups"])
        self.has_groups = groups is not None
        self.shape: tuple[int, int] = self.X.shape

    def blocks(self, block_rows: int, workers: Workers) -> Blocks[Block]:
        sizes = self.X.chunks[0]
        starts = np.cumsum([0, *sizes[:-1]]).tolist()
        groups = [None] * len(sizes) if self.groups is None else self.groups.to_delayed()
        chunks = zip(self.X.to_delayed().ravel(), self.y.to_delayed(), groups, starts, strict=True)
        parts = [dask.delayed(_split)(*chunk, block_rows) for chunk in chunks]
        return DaskBlocks(parts, sizes, (), workers.progress)

    def gather(self) -> Block:
        X, y, groups = compute(self.X, self.y, self.groups)
        return _block(X, y, groups, 0)

    def _aligned(self, name: str, labels: Any) -> Any:
        if not dask.is_dask_collection(labels):
            labels = dask.array.from_array(np.asarray(labels), chunks=-1)
        labels = _as_array(labels)
        if labels.shape not in ((len(self.X),), (len(self.X), 1)):
            raise ValueError(f"{name} has shape {labels.shape}, but X has {len(self.X)} rows.")
        return (labels[:, 0] if labels.ndim == 2 else labels).rechunk((self.X.chunks[0],))


def _as_series(labels: Any) -> Any:
    is_one_column = _is_frame(labels) and labels.ndim == 2 and len(labels.columns) == 1
    return labels[labels.columns[0]] if is_one_column else labels


def _as_array(collection: Any) -> Any:
    if _is_frame(collection):
        return _frames_as_arrays([collection])[0]
    if np.isnan(collection.shape).any():
        return collection.copy().compute_chunk_sizes()
    return collection


def _frames_as_arrays(frames: list[Any]) -> list[Any]:
    from ksda.data.frames import lazy_partitions

    partitions, sizes = lazy_partitions(frames)
    return [
        _join(
            parts,
            sizes,
            np.empty((0, len(frame.columns))) if frame.ndim == 2 else np.empty(0, object),
        )
        for frame, parts in zip(frames, partitions, strict=True)
    ]


def _is_frame(collection: Any) -> bool:
    return hasattr(collection, "to_dask_array")


def _shared(function: Callable[..., Any]) -> Any:
    """One graph node, so that the landmarks inside a function travel once to each worker."""
    return dask.delayed(function, pure=False, traverse=False)


def _apply(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _block(X: Any, y: Any, groups: Any, start: int) -> Block:
    groups = None if groups is None else label_column("groups", groups, start)
    return Block(X, label_column("y", y, start), groups, start)


def _split(X: Any, y: Any, groups: Any, start: int, block_rows: int) -> list[Block]:
    return _block(X, y, groups, start).split(block_rows)


def _run_chunk(steps: tuple[Step, ...], finish: Step, sources: list[Any]) -> Any:
    return finish(reduce(lambda item, step: step(item), steps, source) for source in sources)


def _concatenate(arrays: Any) -> Any:
    return np.concatenate(list(arrays))


def _join(parts: list[Any], sizes: tuple[int, ...], like: NDArray[Any]) -> Any:
    return dask.array.concatenate(
        [
            dask.array.from_delayed(part, (size, *like.shape[1:]), like.dtype)
            for part, size in zip(parts, sizes, strict=True)
        ]
    )
