"""Getting a data set ready for a study: in memory, grouped by its subjects, and free of names."""

import warnings
from collections.abc import Callable, Collection
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from ksda._utils import validation
from ksda._utils.arrays import Indices, is_dask, is_sparse
from ksda.estimators.parameters import declared_readings
from ksda.inputs import cells
from ksda.inputs.arguments import as_dataset
from ksda.inputs.blocks import are_blocks, check_same_order, standard_blocks
from ksda.inputs.covariates import with_covariates
from ksda.inputs.dataset import Dataset
from ksda.inputs.frames import standard_form
from ksda.inputs.people import may_be_names
from ksda.inputs.sheet import as_names, match_names
from ksda.inputs.units import find_units, sketch
from ksda.study.columns import Columns, traits_of
from ksda.study.folds import shares_dataset, takes_gram
from ksda.study.subjects import Trait, find_subjects

NO_GROUPS = "none"  # given as the groups, it turns the search for subjects off
SUBJECTS = "the subjects"  # a reason to leave a column out
_ROWS_LOOKED_AT = 2000


def study_dataset(X: Any, y: Any, groups: Any, weights: Any, estimator: Any = None) -> Dataset:
    """The caller's arguments, in memory, since every fold picks rows from all over the data."""
    if y is None:
        raise ValueError("y is None, but a study needs each row's label.")
    if isinstance(X, pd.DataFrame):
        _check_names("X", X)
    is_gram = estimator is not None and takes_gram(estimator)
    shape = estimator.get_params().get("sample_shape") if shares_dataset(estimator) else None
    data = as_dataset(X, y, groups, weights, is_gram=is_gram, n_readings=declared_readings(shape))
    if not is_sparse(data.features):
        data = replace(data, features=validation.as_numbers(data.features))
    return data


def _check_names(what: str, frame: pd.DataFrame) -> None:
    names = pd.Index(list(map(str, frame.columns)))
    if twice := names[names.duplicated()].tolist():
        raise ValueError(f"{what} has more than one column named {twice[0]!r}. Rename them.")


def dataset_by_subject(
    X: Any,
    y: Any,
    groups: Any,
    weights: Any,
    estimator: Any = None,
    sheet: Any = None,
    covariates: Any = (),
) -> tuple[Dataset, str]:
    """`study_dataset` with the sheet, grouped by any subjects; and a line that says so."""
    is_off = isinstance(groups, str) and groups == NO_GROUPS
    if any(map(is_dask, (X, y, groups, weights))):  # computed together, so that they stay paired
        X, y, groups, weights = import_module("dask").compute(X, y, groups, weights)

    def read(X: Any) -> Dataset:
        data = study_dataset(X, y, None if is_off else groups, weights, estimator)
        return data if sheet is None else with_sheet(data, sheet, len(np.asarray(y)))

    def reread(names: list[str]) -> Dataset:
        # The columns keep their places, so that the fitted model takes the caller's X as it is. An
        # empty column is no feature to ksda, and a constant one tells other estimators nothing.
        whole = standard_blocks(X) if are_blocks(X) else standard_form(X)
        with warnings.catch_warnings(action="ignore"):
            data = read(_with_values(whole, names, lambda _: np.nan))
        blocks = whole.values() if are_blocks(whole) else [whole]
        frames = [block for block in blocks if isinstance(block, pd.DataFrame)]
        cells = {n: f[n].to_numpy()[data.origin.index] for f in frames for n in names if n in f}
        given = _with_values(
            first.given, names, lambda column: column.iloc[[0] * len(column)].array
        )
        return replace(data, origin=data.origin.assign(**cells), given=given)

    first = read(X)
    return (first, "") if is_off else with_subjects(first, reread, as_names(covariates))


def _with_values(X: Any, names: list[str], change: Callable[[Any], Any]) -> Any:
    """X with new values in the columns of these names, in whichever of its frames has them."""
    if are_blocks(X):
        return {name: _with_values(block, names, change) for name, block in X.items()}
    if not isinstance(X, pd.DataFrame):
        return X
    return X.assign(**{name: change(X[name]) for name in names if name in X})


def without_covariates(X: Any, sheet: Any, covariates: Any) -> tuple[Any, Any]:
    """X and the sample sheet, with any covariates that were columns of X moved to the sheet."""
    check_same_order({**(X if are_blocks(X) else {"X": X}), "sheet": sheet})
    if not isinstance(X, pd.DataFrame) or not (own := [n for n in as_names(covariates) if n in X]):
        return X, sheet
    sheet = pd.DataFrame(index=X.index) if sheet is None else pd.DataFrame(sheet)
    return X.drop(columns=own), sheet.assign(**{name: X[name].to_numpy() for name in own})


def prepared_for(estimator: Any, data: Dataset, covariates: Any, verbose: bool) -> Dataset:
    """With the covariates as a block, and after the steps that all folds can share."""
    data = with_covariates(data, as_names(covariates), "measurements")
    if shares_dataset(estimator):
        return estimator._prepared(data, verbose)  # type: ignore[no-any-return]
    # Other libraries' estimators know neither blocks nor samples of their own sizes.
    first = estimator[0] if isinstance(estimator, Pipeline) else estimator
    is_matrix = not Columns(data).block_names and data.samples is None
    return data if is_matrix or shares_dataset(first) else replace(data, given=data.features)


def with_sheet(data: Dataset, sheet: Any, n_rows: int) -> Dataset:
    """Add the caller's sheet to the origin. `n_rows` counts the rows of weight 0 too."""
    table = pd.DataFrame(sheet).rename(columns=str)
    if len(table) != n_rows:
        raise ValueError(f"sheet has {len(table)} rows, but X has {n_rows}.")
    _check_names("sheet", table)
    origin = data.origin.drop(columns=table.columns, errors="ignore")
    table = table.iloc[origin.index].set_axis(origin.index)
    return replace(data, origin=pd.concat([origin, table], axis=1))


def with_subjects(
    data: Dataset, reread: Callable[[list[str]], Dataset], kept: Collection[str] = ()
) -> tuple[Dataset, str]:
    """With the subjects that it holds as its groups, and a line that says so if there are any.

    A subject is never a feature, unless the user has `kept` it. `reread(names)` gives the same rows
    with those columns in their origin instead. Groups that the user gave stay as they are.
    """
    found, sets = _subjects(data, kept)
    # A frame's ID is no feature of ours, but other libraries' estimators would be given it.
    in_frame = data.given.columns if isinstance(data.given, pd.DataFrame) else ()
    features = [each.name for each in found if each.place is not None or each.name in in_frame]
    if features:
        # A feature makes the rows of one value alike by itself, so it is judged again without it.
        apart = reread(features)
        found, sets = _subjects(apart, kept)
        if doubted := set(features) - {each.name for each in found if each.place is None}:
            return with_subjects(data, reread, {*kept, *doubted})
        left_out = apart.remarks.left_out | dict.fromkeys(features, SUBJECTS)
        data = replace(apart, remarks=replace(apart.remarks, left_out=left_out))
    if data.groups is not None or not found:
        return data, ""
    # Each set goes by the first column's value in its first row.
    values = np.append(found[0].values, "")[found[0].codes]
    first = np.unique(sets, return_index=True)[1]
    groups = np.array([values[row] or f"row {data.origin.index[row]}" for row in first])[sets]
    line = (
        f"took {' and '.join(repr(each.name) for each in found)} for the subjects, and kept each "
        'one\'s rows together; --groups none (groups="none" in Python) undoes this'
    )
    # The model remembers the column, so that `ksda evaluate` looks for it in a new batch.
    schema = replace(data.schema, options=replace(data.schema.options, groups=found[0].name))
    remarks = replace(data.remarks, notes=[*data.remarks.notes, line])
    return replace(data, groups=groups, schema=schema, remarks=remarks, known_units=None), line


def _subjects(data: Dataset, kept: Collection[str]) -> tuple[list[Trait], Indices]:
    traits = [each for each in traits_of(Columns(data)) if each.repeats and each.name not in kept]
    if not traits:
        return [], np.arange(data.n_rows)
    copies = find_units(data.features, data.labels, None).numbers
    return find_subjects(traits, data.labels, copies, sketch(data.features))


def without_names(data: Dataset, id_column: str | None = None) -> Dataset:
    """With no people's names among its IDs and its groups, which are all that a study shows.

    The `id_column` that the user asked for becomes the ID, whatever it holds.
    """
    origin, id_names, groups = data.origin, list(data.id_names), data.groups
    if id_column is not None:
        [place] = match_names([id_column], list(map(str, origin)), Path("The data"))
        if place is None:
            raise ValueError(f"--id: no column besides the labels is named {id_column!r}.")
        id_names = [origin.columns[place]]
    for name in data.id_names if id_column is None else ():
        if may_be_names(name, cells.texts(origin[name][:_ROWS_LOOKED_AT])):
            id_names.remove(name)
    if groups is not None and may_be_names(
        data.schema.options.groups or "", np.unique(groups).astype(str)
    ):
        # The numbers follow the names' order, so the folds are those that the names would give.
        numbers = np.unique(groups, return_inverse=True)[1] + 1
        groups = np.char.add("group ", np.char.zfill(numbers.astype(str), len(str(numbers.max()))))
    return replace(data, id_names=tuple(id_names), groups=groups)
