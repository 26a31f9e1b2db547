"""A data set on its last stretch to the method.

`prepare` takes the steps that never see the labels, and gives a `Prepared`. Each fit completes its
rows, and hands them over as a `Source`: the one here, or that of on_dask.py.
"""

import math
import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from importlib import import_module
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.util import hash_array

from ksda._utils import arrays, validation
from ksda._utils.arrays import Floats, Indices, is_dask, is_sparse, take_rows
from ksda._utils.guards import InputError
from ksda.core.rows import Rows
from ksda.core.streams import Batch, LocalStream, Source, Stream
from ksda.data.dataset import COVARIATES, SOLE, Dataset, rows_of
from ksda.data.design import Design, Units, can_link, find_units
from ksda.data.faults import worst_signs
from ksda.data.notes import Note, listed
from ksda.data.schema import Part, Schema, present_rows
from ksda.data.steps import Context, Training, Wishes, dense
from ksda.data.steps.completions import Completion, Filling, SparseCoordinates
from ksda.data.steps.normalizing import Normalizing

# The first of these that does not decline the rows completes them.
COMPLETIONS: list[type[Completion]] = [Completion, SparseCoordinates, Filling]
_FEWEST_SHARED = 1024  # for fewer rows, starting threads takes longer than answering


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Prepared(Dataset):
    """A data set after the steps that never see the labels. A study takes those once for all folds.

    `features` has NaN in the gaps. It may be an array, a mapped file, a sparse matrix, a large
    frame of numbers or a Dask array.
    """

    schema: Schema
    features: Any
    place: Callable[[Floats], Any] | None = None  # moves the complete rows to a cluster, if any

    @classmethod
    def of(cls, schema: Schema, features: Any) -> Self:
        """Features alone, for a fitted model to answer."""
        origin = pd.DataFrame(index=range(features.shape[0]))
        return cls({}, origin, schema=schema, features=features)

    @cached_property
    def units(self) -> Units:
        """The rows that must be held out together. Any step that uses the labels respects these."""
        return self.design.units or find_units(self.features, self.labels, self.groups)

    @property
    def kept_together(self) -> NDArray[Any] | None:
        """What to pass on as `groups`: the subjects, or else the near copies.

        Exact copies need no groups, since even a fit that reads in blocks can tell them by a hash.
        """
        if self.groups is not None or not can_link(self.features):
            return self.groups  # type: ignore[no-any-return]
        return self.units.numbers if self.units.kind == "near copies" else None

    def gaps(self) -> dict[str, int]:
        """How many gaps each column of numbers has, in the samples that have its block."""
        schema, X = self.schema, self.features
        if is_sparse(X) or is_dask(X):
            return {}
        counts = np.zeros(X.shape[1], np.intp)
        for rows in arrays.blocks_of(X):
            is_gap = np.isnan(dense(X, rows))
            for own in schema.spans.values() if schema.has_blocks else ():
                is_gap[is_gap[:, own].all(axis=1), own] = False
            counts += is_gap.sum(axis=0)
        places = np.flatnonzero(counts * schema.is_numeric)
        return {schema.columns[schema.owners[place]]: int(counts[place]) for place in places}

    def changed(self, **fields: Any) -> Self:
        """With these fields replaced, but with the units that were found before."""
        return replace(self, design=replace(self.design, units=self.units), **fields)

    def take(self, rows: Indices) -> Self:
        taken = arrays.copy_rows if isinstance(self.features, np.ndarray) else take_rows
        return replace(Dataset.take(self.changed(), rows), features=taken(self.features, rows))

    def features_alone(self) -> Self:
        """Without the caller's own X, so that `take` does not copy the measurements twice."""
        return self.changed(blocks={})

    def part(self, name: str) -> Self:
        """One of several blocks alone."""
        X, part = self.features[:, self.schema.spans[name]], self.schema.parts[name]
        return self.changed(blocks={SOLE: X}, schema=Schema({SOLE: part}), features=X)

    def with_only(self, names: Collection[str]) -> Self:
        """With gaps in place of all other blocks, so that a model answers from these."""
        features = np.full(self.features.shape, np.nan)
        for name in names:
            features[:, self.schema.spans[name]] = self.features[:, self.schema.spans[name]]
        return self.changed(features=features)

    def computed(self) -> Self:
        """In this process's memory, if it was held by Dask."""
        if not is_dask(self.features):
            return self
        X, y, groups = import_module("dask").compute(self.features, self.y, self.groups)
        y = None if y is None else validation.label_column("y", y)
        groups = None if groups is None else validation.label_column("groups", groups)
        return replace(self, features=X, y=y, design=Design(groups))

    def completed(self, wishes: Wishes) -> tuple[Schema, Any]:
        """The schema with its completion, and the complete rows."""
        schema, has_labels = self.schema, self.y is not None and not is_dask(self.features)
        training = Training(
            wishes=wishes,
            readings=schema.candidate_blocks()[: len(schema.parts)],
            coded=schema.coded_features,
            indicators=schema.indicators,
            labels=self.labels if has_labels else None,
            units=lambda: self.units.numbers,
        )
        offers = (kind.fit(self.features, training) for kind in COMPLETIONS)
        completion, X = next(filter(None, offers))
        worst = worst_signs(schema, self.features, self.blocks)
        return replace(schema, completion=completion, worst=worst), X


def prepare(data: Dataset, wishes: Wishes, *, verbose: bool = False) -> Prepared:
    """Learn the steps that never see the labels, and take them."""
    training = Training(list(data.notes), verbose, wishes=wishes)
    parts, features = _fit_parts(data, training)
    schema = Schema(parts, layouts=data.layouts)
    if wishes.normalize:
        _check_normalized(schema, training)
    return _prepared(data, schema, features, training)


def prepare_for(schema: Schema, data: Dataset, *, verbose: bool = False) -> Prepared:
    """Take a fitted model's steps."""
    context = Context(list(data.notes), verbose)
    return _prepared(data, schema, schema.features(data.blocks, context), context)


def _prepared(data: Dataset, schema: Schema, features: Any, context: Context) -> Prepared:
    own = {each.name: getattr(data, each.name) for each in fields(Dataset)}
    own["notes"] = context.notes
    return Prepared(**own, schema=schema, features=features)


def _fit_parts(data: Dataset, training: Training) -> tuple[dict[str, Part], Any]:
    """Each block is learned from the rows that have it, and the other rows get gaps."""
    if SOLE in data.blocks:  # it may be huge, sparse or lazy, so it is not copied
        part, features = Part.fit(data.blocks[SOLE], training)
        return {SOLE: part}, features
    wishes = training.wishes
    if wishes.structure not in ("auto", "table") or wishes.sample_shape:
        raise InputError(
            "With several blocks, structure may only be 'auto' or 'table', and sample_shape must "
            "be None. Give a block its shape as an array of more dimensions.",
            structure=[],
            sample_shape=[],
        )
    parts, matrices = {}, []
    for name, block in data.blocks.items():
        rows = present_rows(block)
        if not len(rows):
            raise InputError(f"The block {name!r} holds nothing but gaps.")
        own = replace(training, notes=[], block=name)
        own = replace(own, wishes=Wishes()) if name == COVARIATES else own
        parts[name], features = Part.fit(rows_of(block, rows), own)
        if parts[name].n_added:
            raise InputError(
                f"The block {name!r} holds sounds, embedded images or recordings of unequal "
                "length, which cannot stand beside other blocks or covariates. Cut recordings to "
                "one length, as an array."
            )
        training.notes.extend(replace(note, block=name) for note in own.notes)
        matrices.append(np.full((data.n_rows, features.shape[1]), np.nan))
        matrices[-1][rows] = validation.as_numbers(features)
    return parts, np.hstack(matrices)


def _check_normalized(schema: Schema, context: Context) -> None:
    """A block may decline to be normalised, but not all of them."""
    if any(part.n_added for part in schema.parts.values()):
        problem = "normalize is for counts and intensities, not for these kinds of sample."
        raise InputError(problem, normalize=[None])
    skipped = [n for n in schema.measured if Normalizing not in map(type, schema.parts[n].steps)]
    if skipped == schema.measured:
        raise InputError(
            f"normalize is for counts and intensities, but {listed(skipped) or 'X'} has negative "
            "values or under two numeric columns. If the values are logarithms already, leave "
            "normalize out.",
            normalize=[None],
        )
    context.notes.extend(Note("not normalised", block=name) for name in skipped)


# --- Complete rows, for the method ---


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
        """All the rows at once, with the units that the method's own folds must not split."""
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
        arranged = partial(Rows.arrange, weights=self.weights, units_are_copies=kind != "groups")
        return arranged(X, self.labels, numbers, random, canonical=canonical)

    def batches(self, n_rows: int) -> Stream[Batch]:
        parts = self.X, self.labels, self.data.kept_together, self.weights
        batch = partial(batch_of, parts, self.data.schema, 0)
        return LocalStream(arrays.row_blocks(self.shape[0], n_rows), batch, self.shape[0])


def batch_of(parts: tuple[Any, ...], schema: Schema, first_row: int, rows: slice) -> Batch:
    """Some rows of X, the labels, the groups and the weights, which all begin at `first_row`."""
    some: list[Any] = [None if each is None else take_rows(each, rows) for each in parts]
    X, labels, groups, weights = some
    if groups is not None:
        groups = hash_array(groups.astype(object) if groups.dtype.kind in "US" else groups)
    start = first_row + rows.start
    return Batch(checked_block(X, schema, start), labels, groups, weights, start)


def checked_block(X: Any, schema: Schema, first_row: int) -> Floats:
    """Some rows as a dense array. An infinity is reported with its row and its column's name."""
    numbers = validation.as_numbers(X)
    validation.check_finite(numbers, schema.feature_names, first_row)
    return numbers


def answer_in_blocks(answer: Callable[[Any, int], Any], X: Any, step: int) -> Any:
    """One answer a row. `answer` takes some rows and the number of the first."""
    if X.shape[0] <= min(step, _FEWEST_SHARED):
        return answer(X, 0)
    # An even number of equal blocks keeps two threads busy to the end.
    count = 2 * math.ceil(X.shape[0] / (2 * step))
    blocks = arrays.row_blocks(X.shape[0], math.ceil(X.shape[0] / count))
    answers = LocalStream(blocks, lambda b: answer(take_rows(X, b), b.start), X.shape[0])
    return answers.stack(answer(take_rows(X, slice(1)), 0), "Predicting")
