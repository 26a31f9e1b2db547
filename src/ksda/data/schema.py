"""The steps that a model stores for each block, and a data set that has been through them."""

import warnings
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from importlib import import_module
from itertools import accumulate, pairwise, starmap
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils import validation
from ksda._utils.arrays import (
    Floats,
    Indices,
    Mask,
    blocks_of,
    copy_rows,
    is_dask,
    is_sparse,
    take_rows,
)
from ksda._utils.guards import InputError
from ksda.core.representations.base import Block
from ksda.data.axes import readings_among, span
from ksda.data.dataset import COVARIATES, SOLE, Dataset, LazyRows, rows_of
from ksda.data.design import Design, Units, can_link, find_units
from ksda.data.names import match_names
from ksda.data.notes import Note, listed, quoted
from ksda.data.photo import Photo
from ksda.data.samples import Samples, Trace, are_samples, in_array, kind_of, on_axis
from ksda.data.steps.base import (
    Columns,
    Completion,
    Context,
    Sampling,
    Step,
    Wishes,
    is_wide_sparse,
)
from ksda.data.steps.encoding import Encoding
from ksda.data.steps.filling import Filling
from ksda.data.steps.network import Network
from ksda.data.steps.normalizing import Normalizing
from ksda.data.steps.pictures import Pictures
from ksda.data.steps.recordings import Recordings, warn_of_short_curves
from ksda.data.steps.sparse import SparseCoordinates
from ksda.data.table import FEATURES, Table

# Each of these is offered a block's training rows in turn, and may decline. See steps/base.py.
PREPARING: list[type[Step]] = [Pictures, Recordings, Normalizing]


@dataclass(frozen=True, eq=False)
class Part:
    """How one block becomes features: its `encoding`, and then the preparing `steps`.

    If the samples are recordings or images, the encoding only describes the columns that they
    become.
    """

    encoding: Encoding
    steps: tuple[Step, ...] = ()

    @classmethod
    def learn(cls, block: Any, wishes: Wishes, context: Context) -> tuple[Self, Any]:
        """Also gives the block's features."""
        encoding, rows = _first_encoding(block, context)
        encoding = encoding if are_samples(rows) or wishes.is_gram else encoding.shaped(wishes)
        steps = []
        for kind in () if wishes.is_gram else PREPARING:
            columns = Columns(encoding.n_numeric, encoding.readings, encoding.find_axis)
            step = kind.fit(rows, columns, wishes, context)
            if step is None:
                continue
            if isinstance(step, Sampling) and (are_samples(rows) or wishes.embedding):
                encoding = Encoding(step.block.size, step.block, step.names)
                encoding = encoding if step.n_added else encoding.shaped(wishes)
            rows = step(rows, replace(context, names=partial(_feature_names, encoding)))
            steps.append(step)
        return cls(encoding, tuple(steps)), rows

    @cached_property
    def sampling(self) -> Sampling | None:
        return next((step for step in self.steps if isinstance(step, Sampling)), None)

    @cached_property
    def n_added(self) -> int:
        return sum(step.n_added for step in self.steps)

    @property
    def n_features(self) -> int:
        return self.encoding.n_features + self.n_added

    @property
    def readings(self) -> Block:
        """The features that form the sample's curve or image."""
        return self.sampling.block if self.sampling and self.n_added else self.encoding.readings

    @property
    def takes_any_size(self) -> bool:
        """Whether its columns are those of a recording or an image, and no others."""
        return self.sampling is not None and self.sampling.block.size == self.encoding.n_features

    def __call__(self, block: Any, context: Context) -> Any:
        """The features of new rows."""
        if are_samples(block) and kind_of(block) == "spectrum":
            rows = self._of_spectra(block, context)
        elif are_samples(block):
            return self._of_samples(block, context)
        elif (
            self.sampling and self.takes_any_size and (own := self._any_readings(block)) is not None
        ):
            return self._of_samples(in_array(self.sampling.split(own)), context)
        else:
            is_movable = isinstance(block, Table) and not self.sampling
            rows = self.encoding(
                self.encoding.on_own_axis(block, context) if is_movable else block, context
            )
        return self.after_encoding(rows, context)

    def after_encoding(self, rows: Any, context: Context) -> Any:
        for step in self.steps:
            rows = step(rows, replace(context, names=partial(_feature_names, self.encoding)))
        return rows

    def _any_readings(self, block: Any) -> Floats | None:
        """An array's readings, or those of a table that starts at the model's first time."""
        encoding = self.encoding
        if not isinstance(block, Table):
            if block.ndim == 2 and block.shape[1] != encoding.width and not encoding.names:
                warnings.warn(
                    f"X has {block.shape[1]:,} columns, but fit saw {encoding.width:,}. "
                    "Each row is taken as one recording of that length.",
                    stacklevel=2,
                )
            return validation.as_numbers(block)
        names = [block.names[place] for place in readings_among(block.names)]
        if (
            not encoding.has_names
            or len(self.readings.shape) > 1
            or names[:2] != encoding.names[:2]
        ):
            return None
        reader = replace(Encoding.of_numbers((len(names),), names), below_limit="gap")
        return validation.as_numbers(reader(block, Context()))

    def _of_samples(self, samples: Samples, context: Context) -> Any:
        """A model that was fitted on a matrix of curves also takes recordings of other lengths."""
        readings, sampling = self.encoding.readings, self.sampling
        if sampling is None and readings.structure == "curve" and kind_of(samples) != "image":
            sampling = Recordings.like(readings)
        if sampling is None or sampling.block.size != self.encoding.n_features:
            raise InputError(
                f"These samples are {kind_of(samples)}s of their own sizes, but the model takes "
                f"only rows of the shape {readings.shape}, as it was fitted on."
            )
        if isinstance(sampling, Pictures) != isinstance(samples[0], Photo) and isinstance(
            samples[0], Trace | Photo
        ):
            raise InputError(
                f"The model was not fitted on {kind_of(samples)}s, so it cannot read these."
            )
        return self.after_encoding(
            samples if self.sampling else sampling(samples, context), context
        )

    def _of_spectra(self, spectra: Samples, context: Context) -> Floats:
        readings = self.encoding.readings
        if self.sampling or readings.axis is None or readings.size != self.encoding.n_features:
            raise InputError(
                "These files hold spectra, but the model was not fitted on spectra alone, with "
                "their wavelengths as the names of the columns."
            )
        if not all(np.array_equal(each.axis, readings.axis) for each in spectra):
            context.notes.append(Note("model's axis", value=span(readings.axis)))
        return on_axis(spectra, readings.axis, readings.unit)

    def credited(self, values: Floats, combine: np.ufunc, rows: Floats | None) -> Floats:
        for step in reversed((self.encoding, *self.steps)):
            values = step.credited(values, combine, rows)
        return values


def _first_encoding(block: Any, context: Context) -> tuple[Encoding, Any]:
    if isinstance(block, Table):
        return Encoding.learn(block, context)
    if isinstance(block, LazyRows):
        block, encoding = block.array, Encoding.of_numbers(block.array.shape[1:], block.names)
    elif are_samples(block):  # their columns are known only once a step has made rows of them
        return Encoding.of_numbers((0,)), block
    else:
        encoding = Encoding.of_numbers(block.shape[1:])
    rows = block.reshape(len(block), -1) if block.ndim > 2 else block
    return replace(encoding, is_strict=True), rows


def _feature_names(encoding: Encoding) -> list[str] | None:
    return encoding.feature_names if encoding.names else None


@dataclass(frozen=True, eq=False)
class Schema:
    """What a sample is. It is learned once from the training rows, and stored with the model.

    Each block has a `Part`. Their features stand side by side, in this order, and the `completion`
    then makes the rows that the method takes. `blocks` says which of those features get members of
    their own, and what structure they have.
    """

    parts: dict[str, Part]
    completion: Completion = field(default_factory=Completion)
    blocks: tuple[Block, ...] = ()
    layouts: dict[str, Any] = field(default_factory=dict)  # as in `Dataset`

    # --- What it takes ---

    @property
    def has_blocks(self) -> bool:
        """Whether the blocks have names. A sample may then lack some of them."""
        return SOLE not in self.parts

    @cached_property
    def first(self) -> Part:
        """The only part, or the first that is not the covariates'."""
        return self.parts[min(self.parts, key=lambda name: name == COVARIATES)]

    @cached_property
    def n_columns(self) -> int:
        return sum(part.encoding.width for part in self.parts.values())

    @property
    def has_names(self) -> bool:
        return self.has_blocks or self.first.encoding.has_names

    @cached_property
    def columns(self) -> list[str]:
        """If two blocks share a column's name, their columns get their block's name in front."""
        if not self.has_blocks:
            return self.first.encoding.columns
        counts = Counter(name for part in self.parts.values() for name in part.encoding.columns)
        names = []
        for block, part in self.parts.items():
            own = part.encoding.columns
            is_ambiguous = not part.encoding.has_names or any(counts[name] > 1 for name in own)
            names += [f"{block}: {name}" for name in own] if is_ambiguous else own
        return names

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each block's features lie."""
        stops = accumulate((part.n_features for part in self.parts.values()), initial=0)
        return dict(zip(self.parts, starmap(slice, pairwise(stops)), strict=True))

    @property
    def n_features(self) -> int:
        return sum(part.n_features for part in self.parts.values())

    @cached_property
    def owners(self) -> Indices:
        """For each feature, the place of its column. One that a step added has −1."""
        owners, start = [], 0
        for part in self.parts.values():
            owners += [start + part.encoding.owners, np.full(part.n_added, -1)]
            start += part.encoding.width
        return np.concatenate(owners)

    @cached_property
    def is_numeric(self) -> Mask:
        """Marks the features that are a column's own numbers."""
        return np.concatenate(
            [np.arange(p.n_features) < p.encoding.n_numeric for p in self.parts.values()]
        )

    @property
    def coded_features(self) -> dict[int, int]:
        """By the place of each feature that numbers categories, how many there are."""
        return {
            self.spans[name].start + place: count
            for name, part in self.parts.items()
            for place, count in part.encoding.coded_features.items()
        }

    def feature_names(self) -> list[str] | None:
        """For messages."""
        if not self.has_blocks:
            return _feature_names(self.first.encoding)
        return [name for part in self.parts.values() for name in part.encoding.feature_names]

    @property
    def structure(self) -> str:
        """A row of several measured blocks has no one structure, and counts as a table."""
        if len(self.parts.keys() - {COVARIATES}) > 1:
            return "table"
        return "image" if self.network else self.first.readings.structure

    @property
    def sample_columns(self) -> Indices:
        """The places of the columns that form the curve or the image."""
        start = self.spans[min(self.parts, key=lambda name: name == COVARIATES)].start
        return self.owners[start:][self.first.readings.columns]

    @property
    def network(self) -> Network | None:
        sampling = self.first.sampling
        return sampling.network if isinstance(sampling, Pictures) else None

    def with_network_at(self, location: object) -> Self:
        """For a model whose pretrained network has moved, or is yet to be downloaded."""
        part, sampling = self.first, self.first.sampling
        if not isinstance(sampling, Pictures) or sampling.network is None:
            raise ValueError("The model was fitted without an embedding, so it cannot use one.")
        steps = (replace(sampling, network=sampling.network.found_at(location)),)
        return replace(self, parts={SOLE: replace(part, steps=steps)})

    # --- What the method is told, and what it found ---

    def candidate_blocks(self) -> tuple[Block, ...]:
        """The features that could be a curve or an image, with what is known of them so far."""
        part = self.first
        if not self.has_blocks:
            if part.sampling is None or not part.n_added:
                return (part.readings,)
            return tuple(part.sampling.views(part.encoding.n_features))
        blocks = []
        for name, part in self.parts.items():
            own, start = part.readings, self.spans[name].start
            if name == COVARIATES or not own.size:
                own = Block("table", 0, (max(part.encoding.n_numeric, 1),))
            others = tuple((start + np.delete(np.arange(part.n_features), own.columns)).tolist())
            blocks.append(
                replace(own, start=start + own.start, name=name, others=others, is_optional=True)
            )
        return tuple(blocks)

    def with_structure(self, blocks: tuple[Block, ...]) -> Self:
        """With what a fit took its `candidate_blocks` to be."""
        parts = dict(self.parts)
        for (name, part), block in zip(self.parts.items(), blocks, strict=False):
            own = replace(block, start=block.start - self.spans[name].start, name="", others=())
            if not part.n_added:
                parts[name] = replace(part, encoding=part.encoding.with_structure(own))
        return replace(self, parts=parts, blocks=blocks)

    # --- New rows ---

    def features(self, blocks: Mapping[str, Any], context: Context) -> Any:
        """The prepared features of new rows. A block that is not given is all gaps."""
        if not self.has_blocks and SOLE in blocks:
            return self.first(blocks[SOLE], context)
        blocks = self._with_names(blocks[SOLE]) if SOLE in blocks else blocks
        if unknown := [name for name in blocks if name not in self.parts]:
            known = (
                f"only {listed(self.parts)}"
                if self.has_blocks
                else "as it was not fitted on blocks"
            )
            raise ValueError(f"The model has no block {quoted(unknown)}, {known}.")
        features = np.full((next(iter(blocks.values())).shape[0], self.n_features), np.nan)
        for name, block in blocks.items():
            if len(rows := _present_rows(block, self.parts[name].encoding.used)):
                own = self.parts[name](rows_of(block, rows), replace(context, block=name))
                features[rows, self.spans[name]] = validation.as_numbers(own)
        return features

    def _with_names(self, block: Any) -> dict[str, Any]:
        """A model of one block and covariates also takes that block alone, or a frame of both."""
        measured = [name for name in self.parts if name != COVARIATES]
        if len(measured) > 1:
            raise ValueError(
                f"X must be a dictionary, with some of the blocks {listed(self.parts)}."
            )
        names = self.parts[COVARIATES].encoding.names if COVARIATES in self.parts else []
        if not (names and isinstance(block, Table) and set(names) <= set(block.names)):
            return {measured[0]: block}
        return {
            measured[0]: replace(block, frame=block.frame.drop(columns=names)),
            COVARIATES: replace(block, frame=block.frame[names]),
        }

    def blocks_present(self, features: Floats) -> Mask:
        """Rows × blocks. A row lacks a block if that holds nothing but gaps."""
        return np.column_stack(
            [~np.isnan(features[:, own]).all(axis=1) for own in self.spans.values()]
        )

    def complete(self, features: Any, first_row: int) -> Floats:
        """Some rows' prepared features, checked and ready for the method."""
        for name, part in self.parts.items():
            if part.encoding.readings.structure == "curve" and isinstance(features, np.ndarray):
                warn_of_short_curves(
                    features[:, self.spans[name]], part.encoding.readings, name, first_row
                )
        rows = self.completion(features, Context(first_row=first_row, names=self.feature_names))
        validation.check_finite(rows, self.feature_names, first_row)
        return rows

    def by_column(
        self, values: Floats, combine: np.ufunc = np.add, rows: Floats | None = None
    ) -> Floats:
        """From a line for each prepared feature to a line for each of the caller's columns."""
        return np.concatenate(
            [
                part.credited(values[own], combine, None if rows is None else rows[:, own])
                for part, own in zip(self.parts.values(), self.spans.values(), strict=True)
            ]
        )


def _present_rows(block: Any, names: Collection[str]) -> Indices:
    """The rows that are not all gaps. A table is judged by its columns of these `names`."""
    if are_samples(block):
        return np.flatnonzero([sample is not None for sample in block])
    if is_sparse(block):
        return np.arange(block.shape[0])
    if isinstance(block, Table):
        own = list(match_names(names, block.names, block.name).values()) if block.has_names else []
        return np.flatnonzero(
            (block.frame[own] if own else block.frame).notna().to_numpy().any(axis=1)
        )
    return np.flatnonzero(~np.isnan(block.reshape(len(block), -1)).all(axis=1))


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
        return cls(
            {}, pd.DataFrame(index=range(features.shape[0])), schema=schema, features=features
        )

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
        for rows in blocks_of(X):
            is_gap = np.isnan(validation.as_numbers(take_rows(X, rows)))
            for own in schema.spans.values() if schema.has_blocks else ():
                is_gap[is_gap[:, own].all(axis=1), own] = False
            counts += is_gap.sum(axis=0)
        places = np.flatnonzero(counts * schema.is_numeric)
        return {schema.columns[schema.owners[place]]: int(counts[place]) for place in places}

    def changed(self, **fields: Any) -> Self:
        """With these fields replaced, but with the units that were found before."""
        return replace(self, design=replace(self.design, units=self.units), **fields)

    def take(self, rows: Indices) -> Self:
        features = self.features
        features = (
            copy_rows(features, rows)
            if isinstance(features, np.ndarray)
            else take_rows(features, rows)
        )
        return replace(Dataset.take(self.changed(), rows), features=features)

    def part(self, name: str) -> Self:
        """One of several blocks alone."""
        features = self.features[:, self.schema.spans[name]]
        return self.changed(
            blocks={SOLE: features},
            schema=Schema({SOLE: self.schema.parts[name]}),
            features=features,
        )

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

    def completed(self, *, may_weigh: bool, keeps_distances: bool) -> tuple[Schema, Any]:
        """The schema with its completion, and the complete rows. See `SparseCoordinates.learn`."""
        schema, X = self.schema, self.features
        completion = Completion()
        if is_wide_sparse(X):
            completion, X = SparseCoordinates.learn(
                X, may_weigh=may_weigh, keeps_distances=keeps_distances
            )
        elif not is_dask(X):
            labels, blocks = None if self.y is None else self.labels, schema.candidate_blocks()
            completion, X = Filling.learn(
                X,
                labels,
                lambda: self.units.numbers,
                schema.coded_features,
                blocks[: len(schema.parts)],
            )
        return replace(schema, completion=completion), X


def prepare(data: Dataset, wishes: Wishes, *, verbose: bool = False) -> Prepared:
    """Learn the steps that never see the labels, and take them."""
    context = Context(list(data.notes), verbose)
    if SOLE in data.blocks:
        part, features = Part.learn(data.blocks[SOLE], wishes, context)
        parts = {SOLE: part}
    else:
        parts, features = _learn_blocks(data, wishes, context)
    if wishes.normalize:
        _check_normalized(parts, context)
    return _prepared(data, Schema(parts, layouts=data.layouts), features, context)


def prepare_for(schema: Schema, data: Dataset, *, verbose: bool = False) -> Prepared:
    """Take a fitted model's steps."""
    context = Context(list(data.notes), verbose)
    return _prepared(data, schema, schema.features(data.blocks, context), context)


def _prepared(data: Dataset, schema: Schema, features: Any, context: Context) -> Prepared:
    own = {each.name: getattr(data, each.name) for each in fields(Dataset)}
    own["notes"] = context.notes
    return Prepared(**own, schema=schema, features=features)


def _learn_blocks(
    data: Dataset, wishes: Wishes, context: Context
) -> tuple[dict[str, Part], Floats]:
    if wishes.structure not in ("auto", "table") or wishes.sample_shape:
        raise ValueError(
            "With several blocks, structure may only be 'auto' or 'table', and sample_shape must "
            "be None. Give a block its shape as an array of more dimensions."
        )
    parts, matrices = {}, []
    for name, block in data.blocks.items():
        rows = _present_rows(block, block.having(*FEATURES) if isinstance(block, Table) else ())
        if not len(rows):
            raise InputError(f"The block {name!r} holds nothing but gaps.")
        own, notes = Wishes() if name == COVARIATES else wishes, list[Note]()
        parts[name], features = Part.learn(
            rows_of(block, rows), own, replace(context, notes=notes, block=name)
        )
        if parts[name].n_added:
            raise InputError(
                f"The block {name!r} holds sounds, embedded images or recordings of unequal "
                "length, which cannot stand beside other blocks or covariates. Cut recordings to "
                "one length, as an array."
            )
        context.notes.extend(replace(note, block=name) for note in notes)
        matrices.append(np.full((data.n_rows, features.shape[1]), np.nan))
        matrices[-1][rows] = validation.as_numbers(features)
    return parts, np.hstack(matrices)


def _check_normalized(parts: dict[str, Part], context: Context) -> None:
    measured = {name: part for name, part in parts.items() if name != COVARIATES}
    if any(part.n_added for part in measured.values()):
        raise ValueError("normalize is for counts and intensities, not for these kinds of sample.")
    skipped = [
        n for n, part in measured.items() if not any(isinstance(s, Normalizing) for s in part.steps)
    ]
    if len(skipped) == len(measured):
        raise ValueError(
            f"normalize is for counts and intensities, but {listed(skipped) or 'X'} has negative "
            "values or under two numeric columns. If the values are logarithms already, leave "
            "normalize out."
        )
    context.notes.extend(Note("not normalised", block=name) for name in skipped)
