"""Fitting and scoring any scikit-learn classifier inside an outer fold."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from ksda._utils import validation
from ksda._utils.arrays import Floats, is_dask, is_sparse
from ksda.estimators.base import Estimator
from ksda.estimators.parameters import declared_readings
from ksda.inputs.arguments import as_dataset
from ksda.inputs.blocks import are_blocks, check_same_order
from ksda.inputs.covariates import with_covariates
from ksda.inputs.dataset import Dataset
from ksda.inputs.sheet import as_names
from ksda.study.origin import NO_GROUPS, with_sheet, with_subjects


def study_dataset(X: Any, y: Any, groups: Any, weights: Any, estimator: Any = None) -> Dataset:
    """The caller's arguments, in memory, since every fold picks rows from all over the data."""
    if y is None:
        raise ValueError("y is None, but a study needs each row's label.")
    if isinstance(X, pd.DataFrame) and (twice := X.columns[X.columns.duplicated()].tolist()):
        raise ValueError(f"X has more than one column named {twice[0]!r}. Rename them.")
    if any(map(is_dask, (X, y, groups, weights))):  # computed together, so that they stay paired
        X, y, groups, weights = import_module("dask").compute(X, y, groups, weights)
    is_gram = estimator is not None and takes_gram(estimator)
    shape = estimator.get_params().get("sample_shape") if shares_dataset(estimator) else None
    data = as_dataset(X, y, groups, weights, is_gram=is_gram, n_readings=declared_readings(shape))
    if not is_sparse(data.features):
        data = replace(data, features=validation.as_numbers(data.features))
    return data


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

    def read(X: Any) -> Dataset:
        data = study_dataset(X, y, None if is_off else groups, weights, estimator)
        return data if sheet is None else with_sheet(data, sheet, len(np.asarray(y)))

    def reread(names: list[str]) -> Dataset:
        # The columns keep their places, so that the fitted model takes the caller's X as it is. An
        # empty column is no feature to ksda, and a constant one tells other estimators nothing.
        with warnings.catch_warnings(action="ignore"):
            data = read(_changed(X, names, lambda _: np.nan))
        frames = [f for f in (X.values() if are_blocks(X) else [X]) if isinstance(f, pd.DataFrame)]
        cells = {n: f[n].to_numpy()[data.origin.index] for f in frames for n in names if n in f}
        given = _changed(first.given, names, lambda column: column.iloc[[0] * len(column)].array)
        return replace(data, origin=data.origin.assign(**cells), given=given)

    first = read(X)
    return (first, "") if is_off else with_subjects(first, reread, as_names(covariates))


def _changed(X: Any, names: list[str], change: Callable[[Any], Any]) -> Any:
    """X with new values in the columns of these names, in whichever of its frames has them."""
    if are_blocks(X):
        return {name: _changed(block, names, change) for name, block in X.items()}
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
    is_matrix = not data.schema.parts and data.samples is None
    return data if is_matrix or shares_dataset(first) else replace(data, given=data.features)


def tried_alone(model: Any, test: Dataset) -> dict[str, Dataset]:
    """By name, the test rows with only one block, if the model can answer from that alone."""
    alone = [each.blocks for each in getattr(model, "_fallbacks", ()) if len(each.blocks) == 1]
    return {f"{names[0]} alone": test.with_only(names) for names in alone}


def takes_gram(estimator: Any) -> bool:
    return bool(get_tags(estimator).input_tags.pairwise)


def shares_dataset(estimator: Any) -> bool:
    """Our own estimators take the study's `Dataset`, units and all. Others get the caller's X."""
    return isinstance(estimator, Estimator) and not takes_gram(estimator)


def fit_on(model: Any, data: Dataset) -> Any:
    X = data if shares_dataset(model) else data.X
    return fit_with_groups(model, X, data.y, data.kept_together, data.weights)


def fit_with_groups(
    model: Any, X: Any, y: NDArray[Any], groups: NDArray[Any] | None, weights: Floats | None = None
) -> Any:
    """Fit, giving the groups to every step that takes them, and the weights to the last step."""
    given = dict.fromkeys([] if groups is None else _group_keywords(model), groups)
    if weights is not None:
        name, final = model.steps[-1] if isinstance(model, Pipeline) else ("", model)
        takes = signature(final.fit).parameters.values()
        if not any(each.name == "sample_weight" or each.kind == each.VAR_KEYWORD for each in takes):
            raise ValueError(f"{final!r} takes no sample_weight. Choose another estimator.")
        given[f"{name}__sample_weight" if name else "sample_weight"] = weights
    with config_context(enable_metadata_routing=False):
        return model.fit(X, y, **given)


def _group_keywords(model: Any) -> list[str]:
    """The keywords of `fit` that pass groups on to the model, its steps or its splitter."""
    if isinstance(model, Pipeline):
        steps = [(name, step) for name, step in model.steps if hasattr(step, "fit")]
        return [f"{name}__{word}" for name, step in steps for word in _group_keywords(step)]
    routing = get_routing_for_object(getattr(model, "cv", None))
    takes_groups = routing.consumes("split", ["groups"]) or has_fit_parameter(model, "groups")
    return ["groups"] if takes_groups else []
