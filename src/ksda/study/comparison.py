"""Cross-validating several classifiers on several data sets."""

import json
import os
import pickle
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, is_sparse, take_rows
from ksda._utils.workers import Progress
from ksda.data.dataset import SOLE, Dataset
from ksda.data.design import Design, Units
from ksda.data.notes import warn_of
from ksda.data.prepared import Prepared, prepare
from ksda.data.samples import as_samples
from ksda.data.steps import Wishes
from ksda.data.table import Table
from ksda.study.folds import Split, fit_with_groups, make_splits, shares_dataset
from ksda.study.preparing import check_paired, study_dataset, without_ids

Outcome = dict[str, Any]  # JSON values. A failure has only "error".
Trial = Callable[[], Outcome]

_SCORES = ["accuracy", "balanced_accuracy", "fit_seconds", "predict_seconds"]

_Parts = tuple[Any, NDArray[Any], NDArray[Any] | None, Floats | None]


def compare(
    estimators: Mapping[str, Any],
    datasets: Mapping[str, tuple[Any, ...] | Dataset],
    *,
    cv: Any = 5,
    n_jobs: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    verbose: bool = False,
) -> pd.DataFrame:
    """Cross-validate every classifier on every data set, on the same folds.

    Parameters
    ----------
    estimators : dict of scikit-learn classifiers, by name
        Each fold fits a clone, so all tuning stays inside the fold.
    datasets : dict of (X, y), (X, y, groups) or (X, y, groups, weights), by name
        With groups, folds hold whole groups out, and so does any estimator that takes them.
        Without them, any subjects that a frame names are the groups, unless you give "none".
        Weights count in fits and scores, and a method that takes none fails. A data set may also
        be what `ksda.read` returns. Other libraries' estimators then get a matrix of numbers.
    cv : int or scikit-learn splitter
        A number means that many shuffled, stratified folds.
    n_jobs : int, optional
        Folds to run at once, through joblib.
    checkpoint : path, optional
        A file that remembers finished folds, so that the same call resumes where it stopped.
    verbose : bool
        Show progress on standard error.

    Returns
    -------
    DataFrame
        A row for each `dataset`, `method` and `fold`, with `accuracy`, `balanced_accuracy`,
        `fit_seconds`, `predict_seconds` and `error`. A failed fold has only its error.

    See Also
    --------
    rank : Test whether the methods differ over the data sets.

    Examples
    --------
    >>> import ksda
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.dummy import DummyClassifier
    >>> methods = {"KDA": ksda.KDA(effort="quick"), "guess": DummyClassifier()}
    >>> results = ksda.compare(methods, {"wine": load_wine(return_X_y=True)}, cv=2)
    >>> results[["dataset", "method", "fold"]].values.tolist()
    [['wine', 'KDA', 0], ['wine', 'KDA', 1], ['wine', 'guess', 0], ['wine', 'guess', 1]]
    >>> results.groupby("method")["accuracy"].mean().idxmax()
    'KDA'
    """
    for what, given in (("estimators", estimators), ("datasets", datasets)):
        if not isinstance(given, Mapping) or not given:
            raise ValueError(f"{what} must be a dictionary by name, with at least one entry.")
    for name, estimator in estimators.items():
        if isinstance(estimator, type) or not hasattr(estimator, "predict"):
            raise ValueError(
                f"Estimator {name!r} must be a classifier instance; got {estimator!r}."
            )
    is_splitter = hasattr(cv, "split") and hasattr(cv, "get_n_splits")
    if not is_splitter and not (validation.is_integer(cv) and cv > 1):
        raise ValueError(f"cv must be 2 or more, or a scikit-learn splitter; got {cv!r}.")

    jobs: dict[str, Trial] = {}
    rows = []
    models = {name: clone(estimator) for name, estimator in estimators.items()}
    digest = _digest if checkpoint is not None else id
    for dataset, parts in datasets.items():
        data, own, splits = _prepare(dataset, parts, cv)
        source = digest((data, splits))
        for method, model in models.items():
            X = own if shares_dataset(model) else data[0]
            X = without_ids(X, model).for_caller() if isinstance(X, Table) else X
            arguments = (X, *data[1:])
            for fold, split in enumerate(splits):
                key = f"{dataset!r} {method!r} {fold} {source} {digest(model)}"
                jobs[key] = partial(_score, model, arguments, split)
                rows.append({"dataset": dataset, "method": method, "fold": fold})
    outcomes = run_jobs(jobs, n_jobs, None if checkpoint is None else Path(checkpoint), verbose)
    results = pd.DataFrame(
        [row | outcome for row, outcome in zip(rows, outcomes.values(), strict=True)],
        columns=["dataset", "method", "fold", *_SCORES, "error"],
    )
    failures = results.dropna(subset="error").drop_duplicates(["dataset", "method"])
    for dataset, method, error in failures[["dataset", "method", "error"]].to_numpy():
        warnings.warn(f"{method} failed on {dataset}. {error}", stacklevel=2)
    return results


def _prepare(name: str, given: Any, cv: Any) -> tuple[_Parts, Any, list[Split]]:
    """The data as most estimators get it; the X that ksda's own get; and the folds."""
    is_read = isinstance(given, Dataset)
    if not is_read and (not isinstance(given, tuple | list) or len(given) not in (2, 3, 4)):
        raise ValueError(f"Data set {name!r} must be (X, y) or (X, y, groups), then any weights.")
    try:
        X, own, data = _of_dataset(given) if is_read else _of_arguments(*given)
        validation.check_classes(data.classes)
        groups, found = data.groups, [note for note in data.notes if note.kind == "subjects"]
        if validation.is_integer(cv):
            splits = make_splits(data.y, data.units.numbers if data.units.kind else None, cv)
        else:
            splits = list(cv.split(data.X if isinstance(X, Table) else X, data.y, groups))
        if found and any(np.isin(groups[test], groups[train]).any() for train, test in splits):
            raise ValueError(
                "Its rows come from subjects, whom cv splits between training and testing. Give a "
                'number of folds or a splitter such as GroupKFold, or give "none" as the groups.'
            )
    except ValueError as error:
        raise ValueError(f"Data set {name!r}: {error}") from None
    if not is_read:
        warn_of([note for note in data.notes if note.kind == "left out"], f"Data set {name!r}")
    if found and not is_read:
        advice = 'Give "none" as the groups to undo this.'
        warnings.warn(f"Data set {name!r}: {found[0].account()}. {advice}", stacklevel=3)
    return (X, data.y, groups, data.weights), own, splits


def _of_dataset(given: Dataset) -> tuple[Any, Any, Prepared]:
    """Other libraries get the features, with an indicator for each category.

    A text column with very many categories has one feature, which numbers them. Those libraries'
    classifiers would mistake the numbers for measurements.
    """
    if given.y is None:
        raise ValueError("It has no labels.")
    data = given if isinstance(given, Prepared) else prepare(given.weighted(), Wishes())
    X, coded = data.features, data.schema.coded_features
    if coded:
        indicators = [X[:, [place]] == np.arange(count) for place, count in coded.items()]
        X = np.hstack([np.delete(X, list(coded), axis=1), *indicators])
    return X, data.X, data


def _of_arguments(
    X: Any, y: Any, groups: Any = None, weights: Any = None
) -> tuple[Any, Any, Prepared]:
    """Every estimator gets X as it is. A frame with IDs is a `Table`, which can hide them."""
    check_paired(X, y=y, groups=groups, weights=weights)
    if isinstance(X, Mapping):
        raise ValueError("X is a dictionary of blocks. Join them, or use ksda.assess.")
    if not hasattr(X, "shape"):
        X = np.atleast_1d(X) if (samples := as_samples(X)) is None else samples
    wishes = Wishes(structure="table")
    try:
        with warnings.catch_warnings(action="ignore"):
            data = prepare(study_dataset(X, y, groups, weights, wishes), wishes)
    except (TypeError, ValueError):
        # X may be something that only the user's pipeline can read, such as documents. Row numbers
        # stand in for it, so no copies are found.
        numbers = np.arange(X.shape[0])[:, None]
        data = prepare(study_dataset(numbers, y, groups, weights, wishes), wishes)
        if data.groups is None:
            data = replace(data, design=Design(units=Units(np.arange(data.n_rows), "")))
    X = X.tocsr() if is_sparse(X) else X
    X = X if data.n_rows == X.shape[0] else take_rows(X, data.origin.index.to_numpy())
    X = data.tables[SOLE] if data.left_out else X
    return X, X, data


def _rows(X: Any, rows: Indices) -> Any:
    if isinstance(X, Mapping):
        return {name: take_rows(block, rows) for name, block in X.items()}
    return take_rows(X, rows)


def _digest(value: object) -> str:
    """What a checkpoint knows the data or a model by. A new library version changes it too."""
    try:
        return str(joblib.hash((value, version("ksda"), version("scikit-learn"))))
    except (pickle.PicklingError, AttributeError, TypeError):
        return os.urandom(16).hex()  # it cannot be hashed, so no checkpoint will ever match it


def _score(model: Any, data: _Parts, split: Split) -> Outcome:
    """Fit and test in one fold. Unlike a study's metrics, these scores count the rows' weights."""
    (X, y, groups, weights), (train, test) = data, split
    last = model[-1] if isinstance(model, Pipeline) else model
    if weights is not None and not has_fit_parameter(last, "sample_weight"):
        raise ValueError("It takes no weights.")
    X_train, X_test = _rows(X, train), _rows(X, test)
    if get_tags(model).input_tags.pairwise:
        X_train, X_test = (np.asarray(rows)[:, train] for rows in (X_train, X_test))
    start = time.perf_counter()
    further = (None if column is None else column[train] for column in (groups, weights))
    fitted = fit_with_groups(clone(model), X_train, y[train], *further)
    middle = time.perf_counter()
    hits = np.ravel(fitted.predict(X_test)) == y[test]
    counts = np.ones(len(test)) if weights is None else weights[test]
    truth = np.unique(y[test], return_inverse=True)[1]
    accuracy = float(np.average(hits, weights=counts))
    balanced = float(np.mean(np.bincount(truth, hits * counts) / np.bincount(truth, counts)))
    scores = accuracy, balanced, middle - start, time.perf_counter() - middle
    return dict(zip(_SCORES, scores, strict=True))


def means_over_folds(results: pd.DataFrame) -> pd.DataFrame:
    """A row for each method, from what `compare` gave for one data set."""
    folds = results.groupby("method", sort=False)
    counts = {"n_folds": folds.size(), "n_failed": folds["error"].count()}
    return folds[_SCORES].mean().assign(spread=folds["accuracy"].std(), **counts)


# --- Running many fits ---
# They run side by side, and neither a failure nor an interruption loses the rest.


_HEADER = b'{"ksda checkpoint": 1}\n'


def run_jobs(
    jobs: dict[str, Trial],
    n_jobs: int | None,
    checkpoint: Path | None = None,
    verbose: bool = False,
    label: str = "Fitting",
) -> dict[str, Outcome]:
    """Each job's outcome. A key must identify the job's inputs, since a checkpoint goes by keys."""
    outcomes = {} if checkpoint is None else _remembered(checkpoint)
    waiting = {key: job for key, job in jobs.items() if key not in outcomes}
    notices: dict[str, None] = {}
    with Progress(verbose and bool(waiting)) as progress:
        for key, outcome, said in progress.track(_finish(waiting, n_jobs), len(waiting), label):
            outcomes[key] = outcome
            notices |= dict.fromkeys(said)
            if checkpoint is not None and "error" not in outcome:  # a failure is tried again
                with checkpoint.open("a", encoding="utf-8") as file:
                    file.write("\n" + json.dumps([key, outcome]))
    for notice in list(notices)[:5]:
        warnings.warn(notice, stacklevel=3)
    return {key: outcomes[key] for key in jobs}


def _remembered(checkpoint: Path) -> dict[str, Outcome]:
    """A checkpoint is a header, and then a line of JSON for each job that has finished."""
    if not checkpoint.exists() or not checkpoint.stat().st_size:
        checkpoint.write_bytes(_HEADER)
    outcomes = {}
    with checkpoint.open("rb") as file:
        if file.readline(len(_HEADER)) != _HEADER:
            raise ValueError(f"{checkpoint} exists and is not a checkpoint. Name another file.")
        for line in file:
            try:
                key, outcome = json.loads(line)
            except (ValueError, TypeError):  # cut short by an interruption
                continue
            outcomes[key] = outcome
    return outcomes


def _finish(jobs: dict[str, Trial], n_jobs: int | None) -> Iterator[tuple[str, Outcome, list[str]]]:
    waiting, is_isolating = dict(jobs), False
    while waiting:
        # When a worker process dies, the whole pool fails, and we cannot tell which job killed it.
        # So jobs then run one at a time until it happens again, and that job is marked as failed.
        keys = list(waiting)[:1] if is_isolating else list(waiting)
        pool = Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
        try:
            for result in pool(delayed(_attempt)(key, waiting[key]) for key in keys):
                del waiting[result[0]]
                yield result
        except BrokenExecutor:
            if is_isolating:
                del waiting[keys[0]]
                yield keys[0], {"error": "Its process died, perhaps for lack of memory."}, []
            is_isolating = not is_isolating


def _attempt(key: str, job: Trial) -> tuple[str, Outcome, list[str]]:
    """This may run in another process, so its warnings travel back with its outcome."""
    with warnings.catch_warnings(record=True) as caught:
        try:
            outcome = job()
        except Exception as error:
            outcome = {"error": f"{type(error).__name__}: {error}"}
    return key, outcome, [str(warning.message) for warning in caught]
