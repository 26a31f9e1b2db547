"""A data set and a fitted model, as a study sees them.

This file turns their schemas into plain things, so that the rest of a study need not know those.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, blocks_of, indicators, is_sparse
from ksda.core.representations.base import Block
from ksda.core.rows import row_ranks
from ksda.estimators.base import Estimator
from ksda.inputs import cells, ids
from ksda.inputs.dataset import Dataset
from ksda.inputs.numbers import Tally
from ksda.inputs.readings import channel_names, readings_among
from ksda.inputs.samples.recordings import Recordings
from ksda.inputs.schema import COVARIATES, Schema
from ksda.study.subjects import MANY_VALUES, Trait, lies_within, names_batches, names_subjects

_MOST_DISTINCT = 0.7  # the share of rows with values of their own, in a feature that may be a code
# Where one of the reader's notes goes on to name some samples or their files.
_NAMED_SAMPLES = re.compile(r"((?:sample|file)\(s\)[^:]*): .*|(as samples), such as [^;]*")


def changed(data: Dataset, **fields: Any) -> Dataset:
    """The same rows with other fields. Their units stay, and are not searched for again."""
    return replace(data, **{"known_units": data.units, **fields})


@dataclass(frozen=True, eq=False)
class Columns:
    """A column is one of the user's. A text column becomes several of the model's features."""

    data: Dataset

    @cached_property
    def names(self) -> list[str]:
        given, encoding = self.data.given, self.data.schema.encoding
        if given is None or (self.data.schema.sampling and encoding.listed_names):
            return encoding.columns
        unnamed = (f"x{place}" for place in range(encoding.n_columns))
        return list(map(str, getattr(given, "columns", unnamed)))

    @cached_property
    def numeric_features(self) -> Indices:
        """For each column, its place among the features, or −1 if it holds categories."""
        encoding, places = self.data.schema.encoding, np.full(len(self.names), -1)
        places[encoding.source_places[: encoding.n_numeric]] = np.arange(encoding.n_numeric)
        return places

    @cached_property
    def n_gaps(self) -> int:
        features = self.data.features
        if is_sparse(features):
            return int(np.isnan(features.data).sum())
        return sum(int(np.isnan(features[rows]).sum()) for rows in blocks_of(features))

    @cached_property
    def class_means(self) -> Floats:
        """Classes × columns. NaN for categories, and where a class has only gaps."""
        features, members = self.data.features, indicators(self.data.labels, len(self.data.classes))
        sums: Any
        if is_sparse(features):
            sums, counts = members.T @ features, members.sum(axis=0)[:, None]
        else:
            blocks = blocks_of(features)
            sums = sum(members[rows].T @ np.nan_to_num(features[rows]) for rows in blocks)
            counts = sum(members[rows].T @ ~np.isnan(features[rows]) for rows in blocks)
        means = sums / np.where(counts > 0, counts, np.nan)
        return np.where(self.numeric_features < 0, np.nan, means[:, self.numeric_features])

    def features_of(self, columns: Sequence[int]) -> Floats:
        """The features of a few columns, as a dense matrix in the data set's own order."""
        places = np.flatnonzero(np.isin(self.data.schema.encoding.source_places, columns))
        return np.asarray(validation.as_numbers(self.data.features[:, places]), dtype=np.float64)

    def narrowed(self, columns: Sequence[int]) -> Dataset:
        """The same rows, with the same units, but only a few of their columns."""
        data, features = self.data, self.features_of(columns)
        schema = Schema(data.schema.encoding.narrowed(columns))
        # Another library's estimator gets the caller's own columns, as it did when given them all.
        is_frame = isinstance(data.given, pd.DataFrame)
        given = data.given.iloc[:, sorted(columns)] if is_frame else features
        return changed(data, features=features, schema=schema, given=given, place=None)

    def with_features(self, features: Any, places: Indices) -> Dataset:
        """With new values of some numeric features, also in the X that other estimators get."""
        data = self.data
        given = None if data.given is None else features
        if isinstance(data.given, pd.DataFrame):
            given = data.given.copy()
            given.isetitem(data.schema.encoding.source_places[places].tolist(), features[:, places])
        return changed(data, features=features, given=given)

    def made_constant(self, column: int) -> Dataset:
        """The column stays, since a pipeline may ask for it by name."""
        features = np.array(self.data.features, dtype=np.float64)
        features[:, np.flatnonzero(self.data.schema.encoding.source_places == column)] = 0
        data = self.with_features(features, np.arange(0))
        if isinstance(data.given, pd.DataFrame):
            data.given.iloc[:, column] = self.data.given.iloc[0, column]
        return data

    @property
    def block_names(self) -> list[str]:
        """Empty unless the user gave several blocks, or covariates."""
        return list(self.data.schema.parts)

    def raw_blocks(self) -> dict[str, Indices]:
        """The numeric features of each measured block, if no step has changed their totals."""
        schema = self.data.schema
        if schema.normalizing or schema.sampling:
            return {}
        count = schema.encoding.n_numeric
        parts = schema.features_by_part() or {"": np.arange(count)}
        return {name: own[own < count] for name, own in parts.items() if name != COVARIATES}

    @cached_property
    def places(self) -> pd.DataFrame:
        """Where each column lies, as far as that says more than its name.

        `block` is there if the data has blocks, and `channel` and `time` if it holds recordings.
        """
        schema = self.data.schema
        sources: Any = schema.encoding.source_places
        table = pd.DataFrame(index=range(len(self.names)))
        for name, features in schema.features_by_part().items():
            table.loc[sources[features], "block"] = name
        for block in [schema.sampling.block] if schema.sampling else schema.blocks:
            if len(block.shape) == 2 or block.channels:
                table.loc[sources[block.columns], "channel"] = np.repeat(
                    channel_names(block), block.shape[-1]
                )
                times = 1 + np.arange(block.shape[-1]) if block.axis is None else block.axis
                table.loc[sources[block.columns], "time"] = np.resize(times, block.size)
        return table


# --- The columns that describe the rows ---


def traits_of(columns: Columns) -> list[Trait]:
    """The origin's columns, and the features that look like a subject or a batch."""
    data = columns.data
    traits = [
        Trait.of_texts(str(name), cells.texts(column), is_id=_is_id(str(name), data))
        for name, column in data.origin.items()
    ]
    return [trait for trait in (*traits, *_among_features(columns)) if trait.n_values > 1]


def _is_id(name: str, data: Dataset) -> bool:
    return name in data.id_names or ids.is_named_like_an_id(name)


def _among_features(columns: Columns) -> Iterator[Trait]:
    data, encoding = columns.data, columns.data.schema.encoding
    numeric = encoding.names[: encoding.n_numeric]
    readings = readings_among(numeric) or range(len(numeric))
    doubtful = {*numeric[: readings.start], *numeric[readings.stop :]}
    doubtful |= {name for name, known in encoding.categories.items() if len(known) >= MANY_VALUES}
    # The user has already said what the covariates are.
    covariates = encoding.source_places[data.schema.features_by_part().get(COVARIATES, [])]
    for place, full_name in enumerate(columns.names):
        name = full_name.rpartition(": ")[2] if data.schema.parts else full_name
        is_id = full_name in encoding.coded
        is_named = is_id or names_subjects(name) or names_batches(name)
        is_feature = encoding.categories.get(full_name) != [] and name not in data.origin
        is_candidate = is_named or full_name in doubtful or name.lower() == "group"
        if is_feature and is_candidate and place not in covariates:
            values = columns.features_of([place])
            codes = pd.factorize(row_ranks(values))[0]
            if not names_batches(name) and (values % 1 > 0).any():  # fractions are measurements
                continue
            trait = Trait(name, codes, is_id=is_id, place=place)
            # A feature is meant to go with the class. Without a telling name, it is taken for a
            # subject only if it has many values, though fewer than rows, and each in one class.
            fewest = max(MANY_VALUES, 2 * len(data.classes) + 1)
            is_many = fewest <= trait.n_values <= _MOST_DISTINCT * len(codes)
            if is_named or (is_many and lies_within(codes, data.labels)):
                yield trait


# --- What a report says of the data and the model ---


class Reading(NamedTuple):
    """What the reader decided. `left_out` gives the reason for each column.

    The `public_notes` have counts where the `notes` name samples, so they may be published.
    """

    target: str | None
    features: list[str]
    has_header: bool
    are_images: bool
    categories: dict[str, list[str]]
    left_out: dict[str, str]
    n_unlabelled: int
    tally: Tally
    notes: list[str]
    public_notes: list[str]


def reading_of(data: Dataset) -> Reading:
    options, encoding, remarks = data.schema.options, data.schema.encoding, data.remarks
    return Reading(
        options.target,
        encoding.names,
        encoding.has_header,
        options.picture is not None,
        encoding.categories,
        remarks.left_out,
        remarks.n_unlabelled,
        remarks.tally,
        remarks.notes,
        [_NAMED_SAMPLES.sub(r"\1\2", note) for note in remarks.notes],
    )


class Form(NamedTuple):
    """What a model takes a sample to be, and what is done to it before the fit."""

    parts: dict[str, list[str]]  # if there are several blocks, the columns of each
    blocks: tuple[Block, ...]  # the curves, images and tables in a sample; the main one first
    picture: tuple[int, ...] | None  # the size that images from files were brought to
    recordings: str  # "sounds", "unequal", or "" if no lengths had to be made equal
    network: str  # a pretrained network's name on the hub, or its folder's base name
    revision: str
    normalize: str
    gap_rule: str


def form_of(model: Any, data: Dataset) -> Form:
    """Another library's estimator has no schema, so there the data set's is described."""
    schema: Schema = model._schema if isinstance(model, Estimator) else data.schema
    sampling, network = schema.sampling, schema.network
    has_views = sampling is not None and sampling.n_extra > 0
    recordings = ""
    if isinstance(sampling, Recordings) and has_views:
        recordings = "sounds" if sampling.frame else "unequal"
    name, revision = (network.name, network.revision) if network else ("", "")
    return Form(
        {block: part.encoding.columns for block, part in schema.parts.items()},
        (schema.main_block,) if has_views else schema.blocks,
        schema.options.picture,
        recordings,
        name if revision else Path(name).name,  # a whole path may name the user
        revision,
        schema.normalizing[0].method if schema.normalizing else "",
        schema.completion.gap_rule,
    )


def explained_columns(model: Any) -> tuple[list[str], Indices, list[tuple[Block, Indices]]]:
    """A model's columns; which of them each of `explain`'s is; and each curve's or image's."""
    schema: Schema = model._schema
    names, sources = schema.encoding.columns, schema.encoding.source_places
    if schema.counts_features:
        return names, sources, []
    blocks = [schema.main_block] if schema.sampling else schema.blocks
    shaped = [(b, sources[b.columns].reshape(b.shape)) for b in blocks if b.structure != "table"]
    return names, np.arange(len(names)), shaped
