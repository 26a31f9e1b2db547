"""The user's columns in a prepared data set: their names, their values, and copies that differ.

A column is one of the user's, and a feature is one of the model's. A column of numbers is one
feature, a column of text becomes several, and an ID has none.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, blocks_of, indicators, is_sparse
from ksda.data.dataset import SOLE
from ksda.data.prepared import Prepared
from ksda.data.schema import Part, Schema
from ksda.data.steps import Training, Wishes
from ksda.data.steps.normalizing import Normalizing
from ksda.data.table import Table, judged


def column_names(data: Prepared) -> list[str]:
    """Those of a caller's array are x0, x1 and so on, as in scikit-learn."""
    schema = data.schema
    if schema.has_blocks or schema.first.encoding.names or data.layouts:
        return schema.columns
    return [f"x{place}" for place in range(schema.n_columns)]


def sources(schema: Schema) -> list[tuple[str, str]]:
    """For each column, its block and what it is called there."""
    return [(block, name) for block, part in schema.parts.items() for name in part.encoding.columns]


def used_columns(data: Prepared) -> list[str]:
    """The names of those that have features, in the order of those."""
    names = column_names(data)
    return [names[place] for place in pd.unique(data.schema.owners) if place >= 0]


def categories(data: Prepared) -> dict[str, list[str]]:
    """The categories of each text column."""
    names = dict(zip(sources(data.schema), column_names(data), strict=True))
    return {
        names[block, name]: known
        for block, part in data.schema.parts.items()
        for name, known in part.encoding.categories.items()
    }


def numeric_features(schema: Schema) -> Indices:
    """For each column, its place among the features, or −1 if it holds no numbers."""
    places = np.full(schema.n_columns, -1)
    places[schema.owners[schema.is_numeric]] = np.flatnonzero(schema.is_numeric)
    return places


def normalization_of(schema: Schema) -> str | None:
    steps = (step for part in schema.parts.values() for step in part.steps)
    return next((step.method for step in steps if isinstance(step, Normalizing)), None)


# --- Their values ---
# The features may be a file that is larger than memory, so they are read in blocks of rows.


def count_gaps(features: Any) -> int:
    if is_sparse(features):
        return int(np.isnan(features.data).sum())
    return sum(int(np.isnan(features[rows]).sum()) for rows in blocks_of(features))


def rows_without_blocks(data: Prepared) -> dict[str, int]:
    counts = np.sum(~data.schema.blocks_present(data.features), axis=0).tolist()
    return {name: count for name, count in zip(data.schema.parts, counts, strict=True) if count}


def class_means(data: Prepared) -> Floats:
    """Classes × columns. NaN for categories, and where a class has only gaps."""
    features, members = data.features, indicators(data.labels, len(data.classes))
    members *= data.design.weights(data.labels)[:, None]  # so that batches do not show in them
    sums: Any
    if is_sparse(features):
        sums, counts = members.T @ features, members.sum(axis=0)[:, None]
    else:
        blocks = blocks_of(features)
        sums = sum(members[rows].T @ np.nan_to_num(features[rows]) for rows in blocks)
        counts = sum(members[rows].T @ ~np.isnan(features[rows]) for rows in blocks)
    means, places = sums / np.where(counts > 0, counts, np.nan), numeric_features(data.schema)
    return np.where(places < 0, np.nan, means[:, places])


def features_of(data: Prepared, columns: Sequence[int]) -> Floats:
    """The features of a few columns, as a dense matrix in the data set's own order."""
    places = np.flatnonzero(np.isin(data.schema.owners, columns))
    return np.asarray(validation.as_numbers(data.features[:, places]), dtype=np.float64)


# --- The same rows and units, with other columns ---


def narrowed(data: Prepared, columns: Sequence[int]) -> Prepared:
    """With only these columns, as for a panel."""
    schema, names, values = data.schema, column_names(data), {}
    for column in sorted(columns):
        block, name = sources(schema)[column]
        encoding, features = schema.parts[block].encoding, data.features[:, schema.spans[block]]
        # An ID has no features, but another library's estimator may have found it important.
        is_id = name in encoding.left_out
        values[names[column]] = np.zeros(data.n_rows) if is_id else encoding.column(features, name)
    table = judged(Table(pd.DataFrame(values), kept=set(values)), None)
    part, features = Part.fit(table, Training(wishes=Wishes(structure="table")))
    blocks = _blocks(data, lambda frame: frame.iloc[:, sorted(columns)])
    return data.changed(blocks=blocks, schema=Schema({SOLE: part}), features=features, place=None)


def with_features(data: Prepared, features: Any, places: Indices) -> Prepared:
    """With new values of the numeric features at these places."""

    def change(frame: pd.DataFrame) -> pd.DataFrame:
        frame, columns = frame.copy(), data.schema.owners[places].tolist()
        frame.isetitem(columns, validation.as_numbers(features[:, places]))
        return frame

    return data.changed(blocks=_blocks(data, change), features=features)


def _blocks(data: Prepared, change: Callable[[pd.DataFrame], pd.DataFrame]) -> dict[str, Table]:
    """Another library's estimator is given a caller's frame, so that must change too.

    Without such a frame there are no blocks, and it is given the features.
    """
    table = data.tables.get(SOLE)
    if table is None or not table.has_chosen_types:
        return {}
    return {SOLE: replace(table, frame=change(table.frame))}
