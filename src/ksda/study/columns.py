"""A data set column by column, as a study describes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, blocks_of, indicators, is_sparse
from ksda.inputs.dataset import Dataset
from ksda.inputs.readings import channel_names
from ksda.inputs.schema import Schema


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
        return replace(
            data, features=features, schema=schema, given=given, known_units=data.units, place=None
        )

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
