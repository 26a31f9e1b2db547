"""The labelled rows of a study, in whatever form `fit` takes them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing  # documented as public, despite its name

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, indicators, is_dask
from ksda._utils.scratch import blocks_of
from ksda.estimators.inputs import as_table, standard_form
from ksda.estimators.weights import weighted_rows
from ksda.representations.base import Table
from ksda.tables.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Cohort:
    """`X` goes to the estimator. `places` says where each row stood in the caller's data."""

    X: Any
    y: NDArray[Any]
    groups: NDArray[Any] | None
    weights: Floats | None
    places: Indices
    ids: dict[str, NDArray[Any]]

    @classmethod
    def of_arguments(cls, X: Any, y: Any, groups: Any, weights: Any) -> Self:
        if any(map(is_dask, (X, y, groups, weights))):
            import dask

            X, y, groups, weights = dask.compute(X, y, groups, weights)  # together, to stay paired
        X = standard_form(X)
        X = X if hasattr(X, "iloc") or sparse.issparse(X) else np.asanyarray(X)
        if X.ndim != 2:
            raise ValueError(f"X must have rows and columns, but its shape is {X.shape}.")
        if isinstance(X, pd.DataFrame) and X.columns.has_duplicates:
            twice = X.columns[X.columns.duplicated()][0]
            raise ValueError(f"X has more than one column named {twice!r}. Rename them.")
        y = validation.label_column("y", y)
        groups = None if groups is None else validation.label_column("groups", groups)
        for name, column in (("y", y), ("groups", groups)):
            if column is not None and len(column) != X.shape[0]:
                raise ValueError(f"{name} has {len(column)} entries, but X has {X.shape[0]} rows.")
        cohort = cls(X, y, groups, weights, np.arange(len(y)), {})
        return replace(cohort, ids=_ids(X, cohort.table))._with_weight()

    @classmethod
    def of_file(cls, data: Dataset, table: Table) -> Self:
        return cls(table, data.y, data.groups, data.weights, data.rows, data.ids)._with_weight()

    def _with_weight(self) -> Self:
        """Without the rows of zero weight, which are neither fitted nor tested."""
        if self.weights is None:
            return self
        everyone = np.arange(len(self.y))
        kept, _, _, weights = weighted_rows(everyone, self.y, None, self.weights, is_gram=False)
        return replace(
            self,
            X=self.X if len(kept) == len(everyone) else self.take(kept),
            y=self.y[kept],
            groups=None if self.groups is None else self.groups[kept],
            weights=weights,
            places=self.places[kept],
            ids={name: ids[kept] for name, ids in self.ids.items()},
        )

    def take(self, rows: Indices) -> Any:
        return self.X.take(rows) if isinstance(self.X, Table) else _safe_indexing(self.X, rows)

    @cached_property
    def table(self) -> Table:
        """X as numbers, with NaN in its gaps."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the fit on all rows gives the same ones
            return as_table(self.X)

    @cached_property
    def classes(self) -> NDArray[Any]:
        return np.unique(self.y)

    @cached_property
    def labels(self) -> Indices:
        return np.searchsorted(self.classes, self.y)

    @cached_property
    def columns(self) -> list[str]:
        if isinstance(self.X, Table):
            return self.X.encoder.columns
        unnamed = (f"x{place}" for place in range(self.X.shape[1]))
        return list(map(str, getattr(self.X, "columns", unnamed)))

    @cached_property
    def numeric_features(self) -> Indices:
        """For each column, its place among the features, or −1 if it holds categories."""
        encoder, places = self.table.encoder, np.full(len(self.columns), -1)
        places[encoder.source_places[: encoder.n_numeric]] = np.arange(encoder.n_numeric)
        return places

    @cached_property
    def n_gaps(self) -> int:
        features = self.table.features
        if isinstance(features, sparse.csr_array):
            return int(np.isnan(features.data).sum())
        return sum(int(np.isnan(features[rows]).sum()) for rows in blocks_of(features))

    @cached_property
    def class_means(self) -> Floats:
        """Classes × columns. NaN for categories, and where a class has only gaps."""
        features, members = self.table.features, indicators(self.labels, len(self.classes))
        sums: Any
        if isinstance(features, sparse.csr_array):
            sums, counts = members.T @ features, members.sum(axis=0)[:, None]
        else:
            blocks = blocks_of(features)
            sums = sum(members[rows].T @ np.nan_to_num(features[rows]) for rows in blocks)
            counts = sum(members[rows].T @ ~np.isnan(features[rows]) for rows in blocks)
        means = sums / np.where(counts > 0, counts, np.nan)
        return np.where(self.numeric_features < 0, np.nan, means[:, self.numeric_features])

    def features_of(self, columns: Sequence[int]) -> Floats:
        """Those of a few columns, as a dense matrix."""
        places = np.flatnonzero(np.isin(self.table.encoder.source_places, columns))
        part = self.table.features[:, places]
        return np.asarray(
            part.toarray() if isinstance(part, sparse.csr_array) else part, dtype=np.float64
        )

    def narrowed(self, columns: Sequence[int]) -> Self:
        """The same rows with only a few of their columns."""
        encoder, X = self.table.encoder, self.features_of(columns)
        kept = {encoder.columns[column] for column in columns} if encoder.categories else set()
        if not kept & set(encoder.categories):
            return replace(self, X=X)
        encoder = replace(
            encoder.of_numbers(len(kept), [name for name in encoder.names if name in kept]),
            categories={name: known for name, known in encoder.categories.items() if name in kept},
            coded=tuple(name for name in encoder.coded if name in kept),
        )
        return replace(self, X=Table(X, encoder))


def _ids(X: Any, table: Table) -> dict[str, NDArray[Any]]:
    """A frame's index if it has a name or holds text, and any text columns that are no features."""
    if not isinstance(X, pd.DataFrame):
        return {}
    ids = {
        name: X[name].astype(str).to_numpy()
        for name, known in table.encoder.categories.items()
        if not known and name in X and pd.api.types.is_string_dtype(X[name])
    }
    if X.index.name is not None or X.index.inferred_type == "string":
        return {str(X.index.name or "id"): X.index.astype(str).to_numpy(), **ids}
    return ids
