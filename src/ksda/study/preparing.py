"""Getting a data set ready for a study: in memory, grouped by its subjects, and free of names."""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import FunctionTransformer

from ksda._utils import validation
from ksda._utils.arrays import is_dask, is_sparse
from ksda.data.dataset import SOLE, Dataset, as_dataset, check_same_order
from ksda.data.design import Design
from ksda.data.names import as_names
from ksda.data.prepared import Prepared
from ksda.data.steps import Wishes
from ksda.data.subjects import with_subjects, without_names
from ksda.data.table import Role, Table
from ksda.estimators.base import prepare_to_fit
from ksda.io.layout import NO_GROUPS
from ksda.study.folds import shares_dataset


def study_dataset(
    X: Any,
    y: Any,
    groups: Any,
    weights: Any,
    wishes: Wishes,
    sheet: Any = None,
    covariates: Any = (),
) -> Dataset:
    """The caller's arguments, in memory, since every fold picks rows from all over the data."""
    is_off, covariates = isinstance(groups, str) and groups == NO_GROUPS, as_names(covariates)
    groups, is_read = None if is_off else groups, isinstance(X, Dataset)
    if any(map(is_dask, (X, y, groups, weights))):  # computed together, so that they stay paired
        X, y, groups, weights = import_module("dask").compute(X, y, groups, weights)
    if (X.y if is_read and y is None else y) is None:
        raise ValueError("y is None, but a study needs each row's label.")
    check_paired(X, y=y, groups=groups, weights=weights, sheet=sheet)
    if is_read:
        data = _with_arguments(X, y, groups, weights).with_roles(
            dict.fromkeys(covariates, Role.SHEET)
        )
    else:
        X, sheet = _without_covariates(X, sheet, covariates)
        data = as_dataset(X, y, groups, weights, wishes, is_for_study=True)
    if sheet is not None:
        data = _with_sheet(data, sheet, X.n_rows if is_read else len(np.asarray(y)))
    data = data.with_covariates(covariates, "measurements")
    if is_off:
        return _regrouped(data, Design())
    if is_read and sheet is None:  # the reader has looked for them, unless it was told not to
        return data
    # The X of `ksda.read` asks to keep all of its columns, which says nothing of any one.
    tables = [table for table in data.tables.values() if len(table.kept) < table.shape[1]]
    return with_subjects(data, kept=[name for table in tables for name in table.kept])


def check_paired(X: Any, **others: Any) -> None:
    """What is paired with X by position must not have X's index in another order."""
    if isinstance(X, Dataset):
        X = None if X.ids is None else pd.DataFrame(index=X.ids)
    blocks = X if isinstance(X, Mapping) and not is_sparse(X) else {"X": X}
    check_same_order({**blocks, **others})


def _with_arguments(data: Dataset, y: Any, groups: Any, weights: Any) -> Dataset:
    """A data set that was read, with any of these in place of its own."""
    y, weights = data.y if y is None else y, data.weights if weights is None else weights
    are_new_groups = groups is not None and groups is not data.groups
    checked = as_dataset(np.zeros((data.n_rows, 1)), y, groups, weights)  # as beside any other X
    data = replace(data, origin=data.origin.reset_index(drop=True))
    if checked.n_rows < data.n_rows:
        data = data.take(checked.origin.index.to_numpy())
    if are_new_groups:
        data = _regrouped(data, checked.design)
    return replace(data, y=checked.y, weights=checked.weights)


def _regrouped(data: Dataset, design: Design) -> Dataset:
    """The reader's note of the subjects that it found is then no longer true."""
    return replace(data, design=design, notes=[n for n in data.notes if n.kind != "subjects"])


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
        raise ValueError(f"{what} has more than one column named {twice[0]!r}. Rename them.")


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


def prepared_for(estimator: Any, data: Dataset, verbose: bool = False) -> Prepared:
    """With no people's names to show, and after the steps that all folds can share."""
    if data.layouts and not shares_dataset(estimator):  # its cells may still be text such as <LOD
        data = replace(data, blocks=as_dataset(data.X, data.y).blocks)
    elif SOLE in data.tables and not shares_dataset(estimator):
        data = replace(data, blocks={SOLE: without_ids(data.tables[SOLE], estimator)})
    prepared = prepare_to_fit(estimator, without_names(data), verbose=verbose)
    if is_sparse(prepared.features):
        return prepared
    return replace(prepared, features=validation.as_numbers(prepared.features))
