"""The training rows as a `Source`: in memory, mapped from disk, or held by Dask."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from pandas.util import hash_array

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, is_sparse, row_blocks, take_rows
from ksda._utils.workers import Workers
from ksda.core.rows import Rows
from ksda.core.streams import Batch, LocalStream, Source, Stream
from ksda.data.schema import Prepared, Schema

_FEWEST_SHARED = 1024  # for fewer rows, starting threads takes longer than answering


@dataclass(frozen=True, eq=False)
class MemorySource(Source):
    """X holds the data set's complete rows. It is never copied whole to make batches."""

    labels: Indices
    X: Any
    data: Prepared

    @classmethod
    def of(cls, data: Prepared, X: Any) -> Self:
        validation.check_classes(data.classes)
        sizes = np.bincount(data.labels)
        return cls(X.shape, data.labels, sizes, data.weights, is_sparse(X), X, data)

    @property
    def has_groups(self) -> bool:
        return self.data.kept_together is not None

    def rows(self, random: np.random.Generator, *, canonical: bool) -> Rows:
        X = np.asarray(checked_block(self.X, self.data.schema, 0), dtype=np.float64)
        numbers, kind, _ = self.data.units
        if kind == "near copies" and len(numbers) > 3 * (count := len(np.unique(numbers))):
            warnings.warn(
                f"The {len(numbers):,} rows lie in {count:,} tight clusters, and each is held out "
                "whole, as one sample's repeats. If new rows will lie in these same clusters, give "
                "each row a group of its own: groups=numpy.arange(len(y)).",
                stacklevel=2,
            )
        if kind == "groups":
            validation.check_groups(numbers, self.labels)
        options: Any = {"weights": self.weights, "canonical": canonical}
        return Rows.arrange(
            X, self.labels, numbers, random, units_are_copies=kind != "groups", **options
        )

    def batches(self, n_rows: int, workers: Workers) -> Stream[Batch]:
        parts = self.X, self.labels, self.data.kept_together, self.weights
        batch = partial(batch_of, parts, self.data.schema, 0)
        return LocalStream(row_blocks(self.shape[0], n_rows), batch, self.shape[0], workers)


def batch_of(parts: tuple[Any, ...], schema: Schema, first_row: int, rows: slice) -> Batch:
    """Some rows of X, the labels, the groups and the weights, which all begin at `first_row`."""
    X, labels, groups, weights = (_some(part, rows) for part in parts)
    if groups is not None:
        groups = hash_array(groups.astype(object) if groups.dtype.kind in "US" else groups)
    start = first_row + rows.start
    return Batch(checked_block(X, schema, start), labels, groups, weights, start)


def _some(part: Any, rows: slice) -> Any:
    return None if part is None else take_rows(part, rows)


def checked_block(X: Any, schema: Schema, first_row: int) -> Floats:
    numbers = validation.as_numbers(X)
    validation.check_finite(numbers, schema.feature_names, first_row)
    return numbers


def answer_in_blocks(answer: Callable[[Any, int], Any], X: Any, step: int, workers: Workers) -> Any:
    """One answer a row. `answer` takes some rows and the number of the first."""
    if X.shape[0] <= min(step, _FEWEST_SHARED):
        return answer(X, 0)
    # An even number of equal blocks keeps two threads busy to the end.
    count = 2 * math.ceil(X.shape[0] / (2 * step))
    blocks = row_blocks(X.shape[0], math.ceil(X.shape[0] / count))
    answers = LocalStream(blocks, lambda b: answer(take_rows(X, b), b.start), X.shape[0], workers)
    return answers.stack(answer(take_rows(X, slice(1)), 0), "Predicting")
