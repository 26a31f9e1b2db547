"""From the arguments of `assess` or `compare` to a data set, with its subjects and batches."""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import FunctionTransformer

from ksda._utils.arrays import is_dask, is_sparse
from ksda.data.batches import regrouped, with_sets
from ksda.data.dataset import Dataset, as_dataset, check_same_order
from ksda.data.design import NONE, Design, Groups
from ksda.data.names import as_names, named_twice
from ksda.data.steps import Wishes
from ksda.data.table import Role, Table


def study_dataset(
    X: Any,
    y: Any,
    groups: Any,
    weights: Any,
    wishes: Wishes,
    sheet: Any = None,
    covariates: Any = (),
    batch: Any = None,
    *,
    needs_labels: bool = True,
) -> Dataset:
    """The caller's arguments, in memory, since every fold picks rows from all over the data.

    `batch` is each row's batch, the name of a column, or "none".
    """
    is_off, covariates = isinstance(groups, str) and groups == NONE, as_names(covariates)
    groups, is_read = None if is_off else groups, isinstance(X, Dataset)
    if any(map(is_dask, (X, y, groups, weights, batch))):  # together, so that they stay paired
        X, y, groups, weights, batch = import_module("dask").compute(X, y, groups, weights, batch)
    if needs_labels and (X.y if is_read and y is None else y) is None:
        raise ValueError("y is None, but a study needs each row's label.")
    check_paired(X, y=y, groups=groups, weights=weights, sheet=sheet, batch=batch)
    if is_read:
        is_as_read = groups is None or groups is X.groups
        data = _with_arguments(X, y, None if is_as_read else groups, weights)
        data = data.with_roles(dict.fromkeys(covariates, Role.SHEET))
    else:
        X, sheet = _without_covariates(X, sheet, covariates)
        data = as_dataset(X, y, groups, weights, wishes, is_for_study=True)
        is_as_read = isinstance(groups, Groups) and groups.design is not None
        if is_as_read:
            data = replace(data, design=groups.design.take(data.origin.index.to_numpy()))
    n_rows = X.n_rows if is_read else data.n_rows if weights is None else len(np.asarray(weights))
    if sheet is not None:
        data = _with_sheet(data, sheet, n_rows)
    if batch is not None and not isinstance(batch, str):
        if np.shape(batch) != (n_rows,):
            raise ValueError(f"batch has shape {np.shape(batch)}, but X has {n_rows} rows.")
        data, batch = _with_sheet(data, {"batch": np.asarray(batch)}, n_rows), "batch"
    data = data.with_covariates(covariates, "measurements")
    if is_as_read and not is_off and sheet is None and batch is None and (y is None or not is_read):
        return data  # the reader has settled the design
    return _with_new_design(data, is_off, batch)


def _with_new_design(data: Dataset, is_off: bool, batch: str | None) -> Dataset:
    """Look for subjects and batches, apart from those that the reader was given or has found."""
    design, layouts = data.design, data.layouts.values()
    if is_off or design.as_found().subjects is None:
        data = regrouped(data, Design())
    if batch is None:
        asked = next((layout.batch for layout in layouts if layout.batch), None)
        is_given = design.batch_column in (layout.groups for layout in layouts)
        batch = asked or (design.batch_column if is_given else None)
    # The X of `ksda.read` asks to keep all of its columns, which says nothing of any one.
    tables = [table for table in data.tables.values() if len(table.kept) < table.shape[1]]
    kept = [name for table in tables for name in table.kept]
    return with_sets(data, design.may_group and not is_off, batch, kept)


def check_paired(X: Any, **others: Any) -> None:
    """What is paired with X by position must not have X's index in another order."""
    if isinstance(X, Dataset):
        X = None if X.ids is None else pd.DataFrame(index=X.ids)
    blocks = X if isinstance(X, Mapping) and not is_sparse(X) else {"X": X}
    check_same_order({**blocks, **others})


def _with_arguments(data: Dataset, y: Any, groups: Any, weights: Any) -> Dataset:
    """A data set that was read, with any of these in place of its own."""
    y, weights = data.y if y is None else y, data.weights if weights is None else weights
    checked = as_dataset(np.zeros((data.n_rows, 1)), y, groups, weights)  # as beside any other X
    data = replace(data, origin=data.origin.reset_index(drop=True))
    if checked.n_rows < data.n_rows:
        data = data.take(checked.origin.index.to_numpy())
    if groups is not None:
        data = regrouped(data, checked.design)
    return replace(data, y=checked.y, weights=checked.weights)


def _without_covariates(X: Any, sheet: Any, covariates: list[str]) -> tuple[Any, Any]:
    """X and the sample sheet, with any covariates that were columns of X moved to the sheet."""
    if not isinstance(X, pd.DataFrame):
        return X, sheet
    _check_names("X", X)
    if not (own := [name for name in covariates if name in X]):
        return X, sheet
    sheet = pd.DataFrame(index=X.index) if sheet is None else pd.DataFrame(sheet)
    return X.drop(columns=own), sheet.assign(**{name: X[name].to_numpy() for name in own})


def _check_names(what: str, frame: pd.DataFrame) -> None:
    names = pd.Index(list(map(str, frame.columns)))
    if twice := names[names.duplicated()].tolist():
        raise named_twice(what, twice[0])


def _with_sheet(data: Dataset, sheet: Any, n_rows: int) -> Dataset:
    """Add the caller's sheet to the origin. `n_rows` counts the rows of weight 0 too."""
    table = pd.DataFrame(sheet).rename(columns=str)
    if len(table) != n_rows:
        raise ValueError(f"sheet has {len(table)} rows, but X has {n_rows}.")
    _check_names("sheet", table)
    origin = data.origin.drop(columns=table.columns, errors="ignore")
    table = table.iloc[origin.index].set_axis(origin.index)
    return replace(data, origin=pd.concat([origin, table], axis=1))


def without_ids(table: Table, estimator: Any) -> Table:
    """A caller's frame for another library's estimator, which would learn from an ID or a date.

    An estimator that picks its own columns may expect them all, so there they hold zeros. It gets
    those that it picks by name, such as a column of documents, but never the subjects.
    """
    parts = [estimator, *estimator.get_params().values()]
    pickers = [part for part in parts if isinstance(part, ColumnTransformer)]
    asked = {name for each in pickers for *_, own in each.transformers for name in as_names(own)}
    hidden = [
        name for name, role in table.left_out.items() if role is Role.SUBJECT or name not in asked
    ]
    if pickers or any(isinstance(part, FunctionTransformer) for part in parts):
        return replace(table, frame=table.frame.assign(**dict.fromkeys(hidden, 0)))
    roles = {name: role for name, role in table.roles.items() if name not in hidden}
    return replace(table, frame=table.frame.drop(columns=hidden), roles=roles)
