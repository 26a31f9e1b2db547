"""Rows held by Dask. The same block functions run wherever the user's scheduler puts them.

Everything is an ordinary task graph, with nothing scattered, so the scheduler can recompute
whatever a lost worker held. This module is imported only when Dask input arrives.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate
from operator import call
from types import SimpleNamespace
from typing import Any, Self

import dask
import dask.array
import numpy as np
import pandas as pd
from dask.sizeof import sizeof
from numpy.typing import NDArray

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, row_blocks, take_rows
from ksda._utils.validation import check_frame, label_column
from ksda._utils.workers import Progress, current_workers
from ksda.core.rows import Rows
from ksda.core.streams import Batch, Item, Result, Source, Stream
from ksda.data.dataset import SOLE, Dataset, standard_form, weighted_rows
from ksda.data.design import Design
from ksda.data.names import kind_of_column
from ksda.data.notes import listed
from ksda.data.prepared import MemorySource, Prepared, batch_of
from ksda.data.samples import LazyRows
from ksda.data.schema import Schema
from ksda.data.steps import Context
from ksda.data.steps.encoding import Encoding
from ksda.data.table import Role, Table, judged

# A task's result is a matrix of sums, which is as large for ten rows as for a million. So tiny
# chunks are merged.
_LEAST_CHUNK_ROWS = 2000
_ROWS_JUDGED = 2000
_FAN_IN = 4  # results that one task combines
# Of arguments that one graph carries to the workers, which is about a hundred cells of a table.
# More would take the client's and the scheduler's memory, and fewer would leave workers waiting.
_ROUND_BYTES = 2**25

Stage = Callable[[Any], Any]
compute = dask.compute


def lazy_dataset(X: Any, y: Any, groups: Any, sample_weight: Any) -> Dataset:
    """What `as_dataset` is for rows in this process."""
    if sample_weight is not None and has_no_fixed_order(X):
        raise ValueError(
            "X was shuffled, sorted or merged lazily, so its rows could part from their "
            "weights. Call .persist() on the frame, and take X, y and sample_weight from that."
        )
    names = list(getattr(X, "columns", [None]))
    if _is_frame(X) and X.ndim == 2:
        _refuse_ids(X)
    arrays = aligned(X, y, groups)
    kept, weights = weighted_rows(sample_weight, len(arrays[0]))
    features, y, groups = arrays if kept is None else aligned(*arrays, kept)
    rows = LazyRows(features, names if all(isinstance(name, str) for name in names) else ())
    origin = pd.DataFrame(index=pd.RangeIndex(len(features)))
    return Dataset({SOLE: rows}, origin, y, weights, Design(groups))


def _refuse_ids(frame: Any) -> None:
    """Every column of numbers in a Dask frame becomes a feature, so none may be an ID or a date."""
    kinds = {name: dtype.kind for name, dtype in frame.dtypes.items() if isinstance(name, str)}
    # A column of fractions is a measurement, unless its name says otherwise.
    names = [name for name in kinds if kinds[name] in ("iuf" if kind_of_column(name) else "iu")]
    if not names:  # then nothing need be computed
        return
    first = frame[names].partitions[0].map_partitions(pd.DataFrame.head, _ROWS_JUDGED).compute()
    left_out = judged(Table.of_frame(first), None).left_out if len(first) else {}
    reasons = [f"{name!r} ({role})" for name, role in left_out.items() if role is not Role.EMPTY]
    if reasons:
        raise ValueError(
            f"X has column(s) that could give the class away: {listed(reasons)}. Drop them. If "
            "they are measurements, give X.to_dask_array(lengths=True)."
        )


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


def answer_lazily(answer: Callable[[Any, int], Any], X: Any, step: int) -> Any:
    """One lazy answer a row. `answer` takes up to `step` rows, and the number of the first."""

    def function(chunk: Any, start: int) -> Any:
        blocks = row_blocks(len(chunk), step)
        return np.concatenate([answer(take_rows(chunk, b), start + b.start) for b in blocks])

    like = answer(np.zeros((1, X.shape[-1])), 0)
    return _mapped(X, function, like, keeps_index=has_no_fixed_order(X))


def encoded_lazily(X: Any, encoding: Encoding) -> Any:
    """A collection of the encoding's features, which are numbers even if X holds text."""

    def encoded(chunk: Any, start: int) -> Floats:
        return np.asarray(encoding(standard_form(chunk), Context()), np.float64)

    return _mapped(X, encoded, np.empty((0, encoding.n_features)), keeps_index=_is_frame(X))


def _mapped(X: Any, function: Callable[[Any, int], Any], like: Any, *, keeps_index: bool) -> Any:
    """`function(chunk, its first row)` for each chunk, as an array with the type of `like`.

    If it `keeps_index`, it is a series or a frame instead. Dask computes that in one graph with the
    labels of X, so that a shuffle cannot part them.
    """
    if not keeps_index:
        X = as_matrix(X)
        parts = map(_task(function), X.to_delayed().ravel(), _starts(X.chunks[0]))
        return _join(parts, X.chunks[0], like)
    kind = pd.Series if like.ndim == 1 else pd.DataFrame

    def with_index(part: pd.DataFrame) -> Any:
        return kind(function(part, 0) if len(part) else like[:0], part.index)

    return X.map_partitions(with_index, meta=with_index(X._meta))


def gathered(X: Any, *columns: Any) -> tuple[Any, ...]:
    """X and its labels, groups and weights in this process, with a frame's types as they were."""
    given = [X, *map(_as_series, columns)]
    # The frames share one run, so that rows keep their labels through a shuffle. An array in the
    # same run would make Dask plan each frame apart.
    frames = compute(*(each if _is_frame(each) else None for each in given))
    others = compute(*(None if _is_frame(each) else each for each in given), traverse=False)
    rows, *rest = (b if a is None else a for a, b in zip(frames, others, strict=True))
    if _is_frame(X):
        # A Dask frame's columns of numbers are all features, whichever solver runs.
        rows = rows.copy(deep=False)
        rows.attrs["keep"] = [str(n) for n, dtype in rows.dtypes.items() if dtype.kind in "biuf"]
    return rows, *rest


def map_remotely(function: Callable[..., Result], calls: Iterable[Any]) -> Iterator[Result]:
    """Yield `function(*arguments)` for each of the `calls`, in order, from Dask's workers."""
    task, lazy, size = _task(lambda arguments: function(*arguments)), [], 0
    for arguments in calls:
        lazy.append(task(dask.delayed(arguments, traverse=False)))
        if (size := size + sum(map(sizeof, arguments))) >= _ROUND_BYTES:
            yield from _run_round(lazy)
            lazy, size = [], 0
    yield from _run_round(lazy)


def _run_round(lazy: list[Any]) -> Any:
    # Dask would advise loading the data on the workers, but these arguments are made here.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": 4 * _ROUND_BYTES}):
        return compute(*lazy)


@dataclass(frozen=True, eq=False)
class DaskStream(Stream[Item]):
    """Each part is a lazy list with an item for each batch of one chunk, before the `steps`."""

    parts: list[Any]
    sizes: tuple[int, ...]
    steps: tuple[Stage, ...]
    progress: Progress

    def map(self, function: Callable[[Item], Result]) -> Stream[Result]:
        return DaskStream(self.parts, self.sizes, (*self.steps, function), self.progress)

    def kept(self, label: str) -> Stream[Item]:
        with self.progress.stage(label):
            return replace(self, parts=list(dask.persist(*self._each(list))), steps=())

    def reduce(self, combine: Callable[[Item, Item], Item], label: str | None = None) -> Item:
        totals = self._each(partial(reduce, combine))
        merge = _task(partial(reduce, combine))
        while len(totals) > 1:
            totals = [merge(totals[some]) for some in row_blocks(len(totals), _FAN_IN)]
        with (self.progress if label else Progress()).stage(label or ""):
            total: Item = totals[0].compute()
        return total

    def stack(self, like: NDArray[Any], label: str) -> Any:
        return _join(self._each(lambda items: np.concatenate(list(items))), self.sizes, like)

    def _each(self, finish: Stage) -> list[Any]:
        return list(map(_task(partial(_run_chunk, self.steps, finish)), self.parts))


@dataclass(frozen=True, eq=False)
class DaskSource(Source):
    """Training rows that Dask holds. X, y and any groups are arrays from `aligned`."""

    X: Any
    y: Any
    groups: Any
    classes: NDArray[Any]
    schema: Schema

    @classmethod
    def of(cls, X: Any, y: Any, groups: Any, weights: Floats | None, schema: Schema) -> Self:
        """Reads the labels, to count the classes."""
        counts = compute(*map(dask.delayed(_count), y.to_delayed(), _starts(X.chunks[0])))
        classes, labels = validation.encode("y", np.concatenate([names for names, _ in counts]))
        validation.check_classes(classes)
        sizes = np.bincount(labels, np.concatenate([n for _, n in counts])).astype(np.intp)
        return cls(X.shape, None, sizes, weights, False, X, y, groups, classes, schema)

    @property
    def has_groups(self) -> bool:
        return self.groups is not None

    def rows(self, random: np.random.Generator, *, canonical: bool) -> Rows:
        data = Prepared.of(self.schema, self.X)
        data = replace(data, y=self.y, weights=self.weights, design=Design(self.groups)).computed()
        return MemorySource.of(data, data.features).rows(random, canonical=canonical)

    def batches(self, n_rows: int) -> Stream[Batch]:
        sizes = self.X.chunks[0]
        starts, none = _starts(sizes), [None] * len(sizes)
        groups = none if self.groups is None else self.groups.to_delayed()
        weights = none if self.weights is None else np.split(self.weights, starts[1:])
        split = _task(partial(_batches, self.classes, self.schema, n_rows))
        chunks = self.X.to_delayed().ravel(), self.y.to_delayed(), groups, weights
        return DaskStream(list(map(split, starts, *chunks)), sizes, (), current_workers().progress)


def aligned(X: Any, y: Any, groups: Any, kept: Indices | None = None) -> tuple[Any, Any, Any]:
    """Dask arrays with the same chunks of rows, or of the `kept` rows only.

    The labels and the groups may be Dask collections or local arrays, and the groups may be None.
    """
    given = {"X": X, "y": _as_series(y), "groups": _as_series(groups)}
    if _is_frame(X):
        partners = [n for n, p in given.items() if _is_frame(p) and p.npartitions == X.npartitions]
        given.update(zip(partners, _frames_as_arrays([given[n] for n in partners]), strict=True))
    X = as_matrix(given.pop("X"))
    chosen = X if kept is None else as_matrix(X[kept])

    def column(name: str, values: Any) -> Any:
        if values is None:
            return None
        if not dask.is_dask_collection(values):
            values = dask.array.from_array(label_column(name, values), chunks=-1)
        if (values := _as_array(values)).shape not in ((len(X),), (len(X), 1)):
            raise ValueError(f"{name} has shape {values.shape}, but X has {len(X)} rows.")
        values = values[:, 0] if values.ndim == 2 else values
        return (values if kept is None else values[kept]).rechunk((chosen.chunks[0],))

    return chosen, column("y", given["y"]), column("groups", given["groups"])


def has_no_fixed_order(X: Any) -> bool:
    """Whether X was shuffled, merged or sorted locally. Dask then reorders it on each run."""
    steps = X.optimize(fuse=False).expr.walk() if _is_frame(X) else ()
    return any(type(step).__name__ == "DiskShuffle" for step in steps)


def _as_series(labels: Any) -> Any:
    is_one_column = _is_frame(labels) and labels.ndim == 2 and len(labels.columns) == 1
    return labels[labels.columns[0]] if is_one_column else labels


def _as_array(collection: Any) -> Any:
    if _is_frame(collection):
        return next(_frames_as_arrays([collection]))
    if np.isnan(collection.shape).any():
        return collection.copy().compute_chunk_sizes()
    return collection


def _is_frame(collection: Any) -> bool:
    return hasattr(collection, "to_dask_array")


def _task(function: Callable[..., Any]) -> Callable[..., Any]:
    """A lazy version of the function, which is stored once in the graph however often it is called.

    The function may hold large arrays, such as the landmarks. They travel once to each worker.
    """
    return partial(dask.delayed(call), dask.delayed(function, pure=False, traverse=False))


def _starts(sizes: tuple[int, ...]) -> list[int]:
    return list(accumulate(sizes[:-1], initial=0))


def _count(y: Any, start: int) -> tuple[NDArray[Any], Indices]:
    classes, labels = validation.encode("y", label_column("y", y, start))
    validation.check_label_type(classes)
    return classes, np.bincount(labels)


def _batches(classes: Any, schema: Schema, n_rows: int, start: int, *chunk: Any) -> list[Batch]:
    """Cut into batches the chunk that begins at row `start`."""
    X, y, groups, weights = chunk
    labels = np.searchsorted(classes, label_column("y", y, start))
    groups = None if groups is None else label_column("groups", groups, start)
    parts = X, labels, groups, weights
    return [batch_of(parts, schema, start, rows) for rows in row_blocks(len(X), n_rows)]


def _run_chunk(steps: tuple[Stage, ...], finish: Stage, items: Iterable[Any]) -> Any:
    for step in steps:
        items = map(step, items)
    return finish(items)


def _join(parts: Iterable[Any], sizes: tuple[int, ...], like: NDArray[Any]) -> Any:
    """One Dask array from lazy parts, with the type and the trailing shape of `like`."""
    shapes = [(size, *like.shape[1:]) for size in sizes]
    arrays = map(partial(dask.array.from_delayed, dtype=like.dtype), parts, shapes)
    return dask.array.concatenate(list(arrays))


# --- From frames to arrays ---


def _frames_as_arrays(frames: list[Any]) -> Iterator[Any]:
    """Each frame or series as an array, all with the same chunks of rows.

    Converted one by one, X and y would each get their own copy of any shuffle before them, and
    the copies can order rows differently. So the frames pass through a single graph.
    """
    # Dask's frames need more packages than its arrays, so they are imported only for a frame.
    from dask.dataframe import map_partitions

    bundles = map_partitions(
        _bundle, *frames, meta=(None, object), align_dataframes=False, enforce_metadata=False
    ).to_delayed(optimize_graph=False)
    sizes = compute(*map(dask.delayed(lambda bundle: len(bundle.iloc[0].parts[0])), bundles))
    for place, frame in enumerate(frames):
        like = np.empty((0, len(frame.columns))) if frame.ndim == 2 else np.empty(0, object)
        yield _join([dask.delayed(_unbundle)(bundle, place) for bundle in bundles], sizes, like)


def _bundle(first: Any, *others: Any) -> "pd.Series[Any]":
    for other in others:
        if len(other) != len(first) or (
            not other.index.equals(first.index) and other.index.isin(first.index).all()
        ):
            raise ValueError(
                "The partitions of X and of its labels do not hold the same rows in the same "
                "order. Take them from one frame, after calling .persist() on it."
            )
    # pandas would try to unpack a plain list of frames.
    return pd.Series([SimpleNamespace(parts=(first, *others))], dtype=object)


def _unbundle(bundle: "pd.Series[Any]", place: int) -> Any:
    part = bundle.iloc[0].parts[place]
    if part.ndim == 1:  # objects, so that partitions with and without missing labels can be joined
        return part.to_numpy(dtype=object)
    check_frame(part)
    return part.to_numpy(dtype=np.float64, na_value=np.nan)
