"""A data set and a fitted model, as a study sees them.

This file turns their schemas into plain things, so that the rest of a study need not know those.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, blocks_of, indicators, is_sparse
from ksda.core.representations.base import Block
from ksda.data.axes import channel_names
from ksda.data.dataset import COVARIATES, SOLE
from ksda.data.prepared import Prepared
from ksda.data.schema import Part, Schema
from ksda.data.steps import Training, Wishes
from ksda.data.steps.normalizing import Normalizing
from ksda.data.steps.pictures import Pictures
from ksda.data.steps.recordings import Recordings
from ksda.data.table import Table, judged
from ksda.estimators.base import Estimator, schema_of


@dataclass(frozen=True, eq=False)
class Columns:
    """A column is one of the user's. A text column becomes several of the model's features."""

    data: Prepared

    @cached_property
    def names(self) -> list[str]:
        """Those of a caller's array are x0, x1 and so on, as in scikit-learn."""
        schema = self.data.schema
        if schema.has_blocks or schema.first.encoding.names or self.data.layouts:
            return schema.columns
        return [f"x{place}" for place in range(schema.n_columns)]

    @cached_property
    def sources(self) -> list[tuple[str, str]]:
        """For each column, its block and what it is called there."""
        parts = self.data.schema.parts
        return [(block, name) for block, part in parts.items() for name in part.encoding.columns]

    @property
    def used(self) -> list[str]:
        """The names of those that have features, in the order of those."""
        return [self.names[place] for place in pd.unique(self.data.schema.owners) if place >= 0]

    @property
    def categories(self) -> dict[str, list[str]]:
        """The categories of each text column."""
        return {
            self.names[self.sources.index((block, name))]: known
            for block, part in self.data.schema.parts.items()
            for name, known in part.encoding.categories.items()
        }

    @cached_property
    def numeric_features(self) -> Indices:
        """For each column, its place among the features, or −1 if it holds categories."""
        schema, places = self.data.schema, np.full(len(self.names), -1)
        places[schema.owners[schema.is_numeric]] = np.flatnonzero(schema.is_numeric)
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
        places = np.flatnonzero(np.isin(self.data.schema.owners, columns))
        return np.asarray(validation.as_numbers(self.data.features[:, places]), dtype=np.float64)

    def narrowed(self, columns: Sequence[int]) -> Prepared:
        """The same rows, with the same units, but only a few of their columns."""
        data, schema, values = self.data, self.data.schema, {}
        for column in sorted(columns):
            block, name = self.sources[column]
            encoding, features = schema.parts[block].encoding, data.features[:, schema.spans[block]]
            # An ID has no features, but another library's estimator may have found it important.
            is_id = name in encoding.left_out
            values[self.names[column]] = (
                np.zeros(data.n_rows) if is_id else encoding.column(features, name)
            )
        table = judged(Table(pd.DataFrame(values), kept=set(values)), None)
        part, features = Part.fit(table, Training(wishes=Wishes(structure="table")))
        blocks = self._blocks(lambda frame: frame.iloc[:, sorted(columns)])
        return data.changed(
            blocks=blocks, schema=Schema({SOLE: part}), features=features, place=None
        )

    def with_features(self, features: Any, places: Indices) -> Prepared:
        """With new values of the numeric features at these places."""

        def change(frame: pd.DataFrame) -> pd.DataFrame:
            frame = frame.copy()
            frame.isetitem(
                self.data.schema.owners[places].tolist(), validation.as_numbers(features[:, places])
            )
            return frame

        return self.data.changed(blocks=self._blocks(change), features=features)

    def made_constant(self, block: str, name: str) -> Prepared:
        features = np.array(validation.as_numbers(self.data.features), dtype=np.float64)
        features[:, self.data.schema.owners == self.sources.index((block, name))] = 0
        blocks = self._blocks(lambda frame: with_constant(frame, [name]))
        return self.data.changed(blocks=blocks, features=features)

    def _blocks(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> dict[str, Table]:
        """Another library's estimator is given a caller's frame, so that must change too.

        Without such a frame there are no blocks, and it is given the features.
        """
        table = self.data.tables.get(SOLE)
        if table is None or not table.has_chosen_types:
            return {}
        return {SOLE: replace(table, frame=change(table.frame))}

    def raw_blocks(self) -> dict[str, Indices]:
        """The numeric features of each measured block, if no step has changed their totals."""
        schema = self.data.schema
        return {
            name: schema.spans[name].start + np.arange(part.encoding.n_numeric)
            for name, part in schema.parts.items()
            if name != COVARIATES and not part.steps
        }

    @cached_property
    def places(self) -> pd.DataFrame:
        """Where each column lies, as far as that says more than its name.

        `block` is there if the data has blocks, and `channel` and `time` if it holds recordings.
        """
        schema, table = self.data.schema, pd.DataFrame(index=range(len(self.names)))
        if schema.has_blocks:
            table["block"] = [block for block, _ in self.sources]
        for name, part in schema.parts.items():
            block, own = part.readings, readings_of(schema, name).ravel().tolist()
            if len(block.shape) == 2 or block.channels:
                table.loc[own, "channel"] = np.repeat(channel_names(block), block.shape[-1])
                times = 1 + np.arange(block.shape[-1]) if block.axis is None else block.axis
                table.loc[own, "time"] = np.resize(times, block.size)
        return table


def readings_of(schema: Schema, block: str) -> Indices:
    """The places of the columns that form a block's curve or image, in the shape of that."""
    readings = schema.parts[block].readings
    return schema.owners[schema.spans[block]][readings.columns].reshape(readings.shape)


def with_constant(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """These columns then tell an estimator nothing. They stay, as a pipeline may ask for them."""
    return frame.assign(**{name: frame[name].iloc[[0] * len(frame)].array for name in names})


class Form(NamedTuple):
    """What a model takes a sample to be, and what is done to it before the fit."""

    parts: dict[str, Part]  # empty unless there are several blocks
    readings: Block  # the main curve or image
    picture: tuple[int, ...] | None  # the size that images of their own sizes were brought to
    recordings: str  # "sounds", "unequal", or "" if no lengths had to be made equal
    network: str  # a pretrained network's name on the hub, or its folder's base name
    revision: str
    normalize: str
    interpolates: bool  # whether some gaps are filled from their neighbours


def form_of(model: Any, data: Prepared) -> Form:
    """Another library's estimator has no schema, so there the data set's is described."""
    schema = schema_of(model) if isinstance(model, Estimator) else data.schema
    sampling, network = schema.first.sampling, schema.network
    recordings = ""
    if isinstance(sampling, Recordings) and sampling.n_added:
        recordings = "sounds" if sampling.frame else "unequal"
    name, revision = (network.name, network.revision) if network else ("", "")
    return Form(
        schema.parts if schema.has_blocks else {},
        schema.first.readings,
        sampling.picture if isinstance(sampling, Pictures) else None,
        recordings,
        name if revision else Path(name).name,  # a whole path may name the user
        revision,
        normalization_of(schema) or "",
        schema.completion.interpolates,
    )


def normalization_of(schema: Schema) -> str | None:
    steps = (step for part in schema.parts.values() for step in part.steps)
    return next((step.method for step in steps if isinstance(step, Normalizing)), None)
