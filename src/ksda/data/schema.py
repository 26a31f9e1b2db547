"""The steps that a model stores: a `Part` for each block, and the `Schema` that joins them.

New rows need not come in the form of the training rows. A model of a table of spectra also takes
files of spectra, or a table on another axis, and a model of recordings takes a matrix of them.
"""

import warnings
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, Mask, is_sparse
from ksda._utils.guards import InputError
from ksda.core.representations.base import Block
from ksda.data import axes
from ksda.data.dataset import COVARIATES, SOLE, rows_of
from ksda.data.names import match_names
from ksda.data.notes import Note, listed, quoted
from ksda.data.samples import Photo, Samples, Trace, are_samples, in_array, kind_of, on_axis
from ksda.data.steps import Context, Sampling, Step, Training, spans_of
from ksda.data.steps.completions import Completion
from ksda.data.steps.encoding import Encoding, readings_in
from ksda.data.steps.normalizing import Normalizing
from ksda.data.steps.pictures import Network, Pictures
from ksda.data.steps.recordings import Recordings, warn_of_short_curves
from ksda.data.table import FEATURES, Table

# Each of these is offered a block's training rows in turn, and may decline. See `Step`.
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
    def fit(cls, block: Any, training: Training) -> tuple[Self, Any]:
        """Also gives the block's features, as a step does."""
        encoding, rows = Encoding.fit(block, training)
        steps, wishes = [], training.wishes
        for kind in () if wishes.is_gram else PREPARING:
            known = replace(training, n_numeric=encoding.n_numeric, readings=[encoding.readings])
            fitted = kind.fit(rows, replace(known, names=encoding.names_for_messages))
            if fitted is None:
                continue
            step, rows = fitted
            steps.append(step)
            if isinstance(step, Sampling) and (are_samples(block) or wishes.embedding):
                encoding = Encoding(step.block.size, step.block, step.names)
                encoding = encoding if step.n_added else encoding.shaped(wishes)
        return cls(encoding, tuple(steps)), rows

    @cached_property
    def sampling(self) -> Sampling | None:
        """The step that makes rows of recordings or images, if it has one."""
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
        """The features of new rows, which are first brought to the form of the training rows."""
        if are_samples(block):
            if faults := [each.fault for each in block if isinstance(each, Trace) and each.fault]:
                raise InputError(faults[0])
        elif self.sampling and self.takes_any_size:
            block = self._as_samples(block, self.sampling, context)
        elif isinstance(block, Table) and not self.sampling:
            block = self._on_own_axis(block, context)
        encoded = self._of_samples if are_samples(block) else self.encoding
        return self.after_encoding(encoded(block, context), context)

    def after_encoding(self, rows: Any, context: Context) -> Any:
        """The preparing steps alone, for rows on Dask, which are encoded apart from them."""
        for step in self.steps:
            rows = step(rows, replace(context, names=self.encoding.names_for_messages))
        return rows

    def _as_samples(self, block: Any, sampling: Sampling, context: Context) -> Any:
        """The rows of an array, or of a table that starts at the model's first time, of any length.

        Any other table stays as it is, and must have the model's own columns.
        """
        encoding = self.encoding
        if isinstance(block, Table):
            names = [block.names[place] for place in axes.readings_among(block.names)]
            is_one_curve = encoding.has_names and len(self.readings.shape) == 1
            if not is_one_curve or names[:2] != encoding.names[:2]:
                return block
            block = readings_in(block, names, context)
        elif block.ndim == 2 and block.shape[1] != encoding.width and not encoding.names:
            warnings.warn(
                f"X has {block.shape[1]:,} columns, but fit saw {encoding.width:,}. "
                "Each row is taken as one recording of that length.",
                stacklevel=2,
            )
        return in_array(sampling.split(validation.as_numbers(block)))

    def _on_own_axis(self, table: Table, context: Context) -> Table:
        """With the model's own readings in place of the table's, if those lie on another axis.

        A table whose readings are all among the model's is left alone: it has lost some columns.
        """
        own, known = self.encoding.readings, self.encoding.names
        if own.axis is None or len(own.shape) > 1 or not known or table.names == known:
            return table
        wanted = self.encoding.numeric[own.columns]
        found = set(match_names(wanted, table.names, table.name).values())
        if len(found) == len(wanted):
            return table
        beside = set(known) - set(wanted)
        others = [name for name in table.names if name not in beside]
        names = axes.readings_named_alike(others, own.unit)
        axis, unit = axes.axis_of(names)
        if axis is None or len(axis) < 2 or axes.only_counts(axis) or found.issuperset(names):
            return table
        axes.check_unit(table.name, unit, own.unit, "the model's axis is")
        values = axes.moved(table.name, readings_in(table, names, context), axis, own.axis)
        context.notes.append(Note("model's axis", value=axes.span(own.axis)))
        moved = pd.DataFrame(values, table.frame.index, wanted)
        return replace(table, frame=pd.concat([table.frame.drop(columns=names), moved], axis=1))

    def _of_samples(self, samples: Samples, context: Context) -> Any:
        """Samples that the model's steps can take are left to those.

        A model that was fitted on a matrix of curves has no such step, but takes recordings too.
        """
        readings, sampling, kind = self.encoding.readings, self.sampling, kind_of(samples)
        if kind == "spectrum":
            return self._of_spectra(samples, context)
        if sampling is None and readings.structure == "curve" and kind != "image":
            sampling = Recordings.like(readings)
        if sampling is None or sampling.block.size != self.encoding.n_features:
            raise InputError(
                f"These samples are {kind}s of their own sizes, but the model takes only rows of "
                f"the shape {readings.shape}, as it was fitted on."
            )
        if isinstance(samples[0], Trace if isinstance(sampling, Pictures) else Photo):
            raise InputError(f"The model was not fitted on {kind}s, so it cannot read these.")
        return samples if self.sampling else sampling(samples, context)

    def _of_spectra(self, spectra: Samples, context: Context) -> Floats:
        """Files of spectra, on the axis of the table that the model was fitted on."""
        readings = self.encoding.readings
        if self.sampling or readings.axis is None or readings.size != self.encoding.n_features:
            raise InputError(
                "These files hold spectra, but the model was not fitted on spectra alone, with "
                "their wavelengths as the names of the columns."
            )
        if not all(np.array_equal(each.axis, readings.axis) for each in spectra):
            context.notes.append(Note("model's axis", value=axes.span(readings.axis)))
        return on_axis(spectra, readings.axis, readings.unit)

    def credited(self, values: Floats, combine: np.ufunc, rows: Floats | None) -> Floats:
        """Back through the steps, the last first. See `Step.credited`."""
        for step in reversed((self.encoding, *self.steps)):
            values = step.credited(values, combine, rows)
        return values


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
    worst: Floats | None = None  # how blank or flat a training row could be; see faults.py

    # --- What it takes ---

    @cached_property
    def has_blocks(self) -> bool:
        """Whether the blocks have names. A sample may then lack some of them."""
        return SOLE not in self.parts

    @cached_property
    def first(self) -> Part:
        """The only part, or the first that is not the covariates'."""
        return self.parts[self.measured[0]]

    @cached_property
    def measured(self) -> list[str]:
        """The names of the blocks, but for the covariates beside them."""
        return [name for name in self.parts if name != COVARIATES] or [COVARIATES]

    @cached_property
    def n_columns(self) -> int:
        return sum(part.encoding.width for part in self.parts.values())

    @property
    def has_names(self) -> bool:
        return self.has_blocks or self.first.encoding.has_names

    @cached_property
    def takes_arrays_as_they_are(self) -> bool:
        """Whether it was fitted on a plain array, whose columns are its features."""
        return self.first.encoding.is_strict and not (self.first.steps or self.has_names)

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
        return spans_of({name: part.n_features for name, part in self.parts.items()})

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
        parts = self.parts.values()
        return np.concatenate([np.arange(p.n_features) < p.encoding.n_numeric for p in parts])

    @property
    def coded_features(self) -> dict[int, int]:
        """By the place of each feature that numbers categories, how many there are."""
        return {
            self.spans[name].start + place: count
            for name, part in self.parts.items()
            for place, count in part.encoding.coded_features.items()
        }

    @property
    def indicators(self) -> list[Indices]:
        """For each column that has a feature for each category, the places of those."""
        return [
            self.spans[block].start + np.arange(own.start, own.stop)
            for block, part in self.parts.items()
            for name, own in part.encoding.spans.items()
            if name not in part.encoding.coded
        ]

    def feature_names(self) -> list[str] | None:
        """For messages."""
        if not self.has_blocks:
            return self.first.encoding.names_for_messages()
        return [name for part in self.parts.values() for name in part.encoding.feature_names]

    @property
    def structure(self) -> str:
        """A row of several measured blocks has no one structure, and counts as a table."""
        if len(self.measured) > 1:
            return "table"
        return "image" if self.network else self.first.readings.structure

    def readings_of(self, block: str) -> Indices:
        """The places of the columns that form a block's curve or image, in the shape of that."""
        readings = self.parts[block].readings
        return self.owners[self.spans[block]][readings.columns].reshape(readings.shape)

    @property
    def sample_columns(self) -> Indices:
        """Those of the first block, in one line."""
        return self.readings_of(self.measured[0]).ravel()

    @property
    def recorded(self) -> dict[Block, int]:
        """The `blocks` that are views of a recording, each with its number of channels."""
        return {
            block: part.sampling.timing.n_channels
            for part, span in zip(self.parts.values(), self.spans.values(), strict=True)
            if isinstance(part.sampling, Recordings)
            for block in self.blocks
            if block.structure != "table" and span.start <= block.start < span.stop
        }

    @property
    def network(self) -> Network | None:
        sampling = self.first.sampling
        return sampling.network if isinstance(sampling, Pictures) else None

    def with_network_at(self, location: object) -> Self:
        """For a model whose pretrained network has moved, or is yet to be downloaded."""
        if self.network is None:
            raise ValueError("The model was fitted without an embedding, so it cannot use one.")
        return self.with_network(self.network.found_at(location))

    def with_network(self, network: Network) -> Self:
        part = self.first
        assert isinstance(part.sampling, Pictures)
        steps = (replace(part.sampling, network=network),)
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
            placed = replace(own, start=start + own.start, others=others)
            blocks.append(replace(placed, name=name, is_optional=True))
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
            known = f"only {listed(self.parts)}"
            known = known if self.has_blocks else "as it was not fitted on blocks"
            raise ValueError(f"The model has no block {quoted(unknown)}, {known}.")
        features = np.full((next(iter(blocks.values())).shape[0], self.n_features), np.nan)
        for name, block in blocks.items():
            if len(rows := present_rows(block, self.parts[name].encoding.used)):
                own = self.parts[name](rows_of(block, rows), replace(context, block=name))
                features[rows, self.spans[name]] = validation.as_numbers(own)
        return features

    def _with_names(self, block: Any) -> dict[str, Any]:
        """A model of one block and covariates also takes that block alone, or a frame of both."""
        measured, *more = self.measured
        if more:
            known = listed(self.parts)
            raise ValueError(f"X must be a dictionary, with some of the blocks {known}.")
        names = self.parts[COVARIATES].encoding.names if COVARIATES in self.parts else []
        if not (names and isinstance(block, Table) and set(names) <= set(block.names)):
            return {measured: block}
        frames = {measured: block.frame.drop(columns=names), COVARIATES: block.frame[names]}
        return {name: replace(block, frame=frame) for name, frame in frames.items()}

    def blocks_present(self, features: Floats) -> Mask:
        """Rows × blocks. A row lacks a block if that holds nothing but gaps."""
        is_known = ~np.isnan(features)
        return np.column_stack([is_known[:, own].any(axis=1) for own in self.spans.values()])

    def complete(self, features: Any, first_row: int) -> Floats:
        """Some rows' prepared features, checked and ready for the method."""
        for name, part in self.parts.items():
            readings = part.encoding.readings
            if readings.structure == "curve" and isinstance(features, np.ndarray):
                warn_of_short_curves(features[:, self.spans[name]], readings, name, first_row)
        rows = self.completion(features, Context(first_row=first_row, names=self.feature_names))
        validation.check_finite(rows, self.feature_names, first_row)
        return rows

    def by_column(
        self, values: Floats, combine: np.ufunc = np.add, rows: Floats | None = None
    ) -> Floats:
        """From a line for each prepared feature to a line for each of the caller's columns."""
        credits = [
            self.parts[name].credited(values[own], combine, None if rows is None else rows[:, own])
            for name, own in self.spans.items()
        ]
        return np.concatenate(credits)


def present_rows(block: Any, names: Collection[str] = ()) -> Indices:
    """The rows that are not all gaps. A table is judged by these columns, or by its features."""
    if are_samples(block):
        return np.flatnonzero([sample is not None for sample in block])
    if is_sparse(block):
        return np.arange(block.shape[0])
    if isinstance(block, Table):
        names = names or block.having(*FEATURES)
        own = list(match_names(names, block.names, block.name).values()) if block.has_names else []
        frame = block.frame[own] if own else block.frame
        return np.flatnonzero(frame.notna().to_numpy().any(axis=1))
    return np.flatnonzero(~np.isnan(block.reshape(len(block), -1)).all(axis=1))
