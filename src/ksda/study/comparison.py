"""Cross-validating several classifiers on several data sets."""

import json
import os
import pickle
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone

from ksda._utils import validation
from ksda._utils.arrays import Indices, is_sparse, take_rows
from ksda._utils.signatures import plain_signature
from ksda._utils.workers import Progress
from ksda.data.dataset import SOLE, Dataset
from ksda.data.design import NONE, Units
from ksda.data.notes import OF_THE_DESIGN, warn_of
from ksda.data.prepared import Prepared, prepare
from ksda.data.samples import as_samples
from ksda.data.sets import are_mixed, as_codes, count_units
from ksda.data.steps import Wishes
from ksda.data.table import Table
from ksda.study import folds
from ksda.study.designing import designed_for_all, testable
from ksda.study.folds import Split
from ksda.study.preparing import check_paired, study_dataset, without_ids

Outcome = dict[str, Any]  # JSON values. A failure has only "error".
Job = Callable[[], Outcome]

_NEXT_TO_NOTHING = 1e-9
_SCORES = ["accuracy", "balanced_accuracy", "fit_seconds", "predict_seconds"]


@plain_signature
def compare(
    estimators: Mapping[str, Any],
    datasets: Mapping[str, tuple[Any, ...] | Dataset],
    *,
    cv: Any = 5,
    normalize: str | None = None,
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
        The design is that of `assess`: a frame's subjects and batches are found and allowed for,
        unless you give "none" as the groups.
        Weights count in fits and scores, and a method that takes none fails. A data set may also
        be what `ksda.read` returns. Other libraries' estimators then get a matrix of numbers.
    cv : int or scikit-learn splitter
        A number means that many shuffled, stratified folds, unless whole batches are the folds.
    normalize : {"total", "none"}, optional
        Whether to scale the rows to equal totals. By default that is done to counts whose totals
        go with the class.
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

    jobs: dict[str, Job] = {}
    rows = []
    models = {name: clone(estimator) for name, estimator in estimators.items()}
    digest = _digest if checkpoint is not None else id
    for dataset, parts in datasets.items():
        X, own, data, splits = _prepare(dataset, parts, cv, normalize)
        source = digest((X, data.y, data.weights, data.design, splits))
        for method, model in models.items():
            given = own if folds.shares_dataset(model) else X
            given = without_ids(given, model).for_caller() if isinstance(given, Table) else given
            for fold, split in enumerate(splits):
                key = f"{dataset!r} {method!r} {fold} {source} {digest(model)}"
                jobs[key] = partial(_score, model, given, data, *split)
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


def _prepare(
    name: str, given: Any, cv: Any, normalize: str | None
) -> tuple[Any, Any, Prepared, list[Split]]:
    """The X that most estimators get, and that which ksda's own get; its design; and the folds."""
    is_read = isinstance(given, Dataset)
    if not is_read and (not isinstance(given, tuple | list) or len(given) not in (2, 3, 4)):
        raise ValueError(f"Data set {name!r} must be (X, y) or (X, y, groups), then any weights.")
    try:
        if is_read:
            X, own, data = _of_dataset(given, normalize)
        else:
            X, own, data = _of_arguments(*given, cv=cv, normalize=normalize)
        validation.check_classes(data.classes)
        splits = _own_splits(data, cv) if validation.is_integer(cv) else _splits_of(cv, X, data)
    except ValueError as error:
        raise ValueError(f"Data set {name!r}: {error}") from None
    if not isinstance(given, Prepared):
        said = given.notes if is_read else []
        notes = [note for note in data.notes if note not in said]
        warn_of([n for n in notes if n.kind == "left out"], f"Data set {name!r}")
        for note in (note for note in notes if OF_THE_DESIGN.get(note.kind)):
            is_of_totals = OF_THE_DESIGN[note.kind] == "normalize"
            undo = 'normalize="none"' if is_of_totals else '"none" as the groups'
            text = f"Data set {name!r}: {note.account()}. Give {undo} to undo this."
            warnings.warn(text, stacklevel=3)
    # Each fold may travel to another process, so it carries no second copy of the measurements.
    bare = pd.DataFrame(index=range(data.n_rows))
    return X, own, data.changed(blocks={}, origin=bare, features=bare.to_numpy()), splits


def _own_splits(data: Prepared, count: int) -> list[Split]:
    """Each fold is scored by itself. So within batches, each must have a batch with two classes."""
    if data.design.is_within:
        seconds = np.sort(count_units(as_codes(data.batch), data.labels, data.units.numbers))[:, -2]
        count = int(np.clip(seconds.max(), 2, count))
    return folds.design_splits(data, count)


def _splits_of(splitter: Any, X: Any, data: Prepared) -> list[Split]:
    """The caller's own folds, which must not part what was found to belong together."""
    by_batch = data.design.holds_batches_out or data.groups is None
    groups = data.batch if by_batch else data.groups
    splits = list(splitter.split(data.X if isinstance(X, Table) else X, data.y, groups))
    for kind, sets in (("subjects", data.groups), ("batches", data.batch)):
        are_parted = (np.isin(sets[test], sets[train]).any() for train, test in splits)
        if data.has_note(kind) and any(are_parted):
            raise ValueError(
                f"Its rows come from {kind}, which cv splits between training and testing. Give a "
                'number of folds or a splitter such as GroupKFold, or give "none" as the groups.'
            )
    return splits


def _of_dataset(data: Dataset, normalize: str | None) -> tuple[Any, Any, Prepared]:
    """Other libraries get the features, with an indicator for each category.

    A text column with very many categories has one feature, which numbers them. Those libraries'
    classifiers would mistake the numbers for measurements.
    """
    if data.y is None:
        raise ValueError("It has no labels.")
    if not isinstance(data, Prepared):
        data = designed_for_all(prepare(testable(data.weighted()), Wishes()), normalize)
    X, coded = data.features, data.schema.coded_features
    if coded:
        indicators = [X[:, [place]] == np.arange(count) for place, count in coded.items()]
        X = np.hstack([np.delete(X, list(coded), axis=1), *indicators])
    return X, data.X if data.blocks else X, data


def _of_arguments(
    X: Any, y: Any, groups: Any = None, weights: Any = None, *, cv: Any, normalize: str | None
) -> tuple[Any, Any, Prepared]:
    """Every estimator gets X as it is. A frame with IDs is a `Table`, which can hide them."""
    check_paired(X, y=y, groups=groups, weights=weights)
    if isinstance(X, Mapping):
        raise ValueError("X is a dictionary of blocks. Join them, or use ksda.assess.")
    if not hasattr(X, "shape"):
        X = np.atleast_1d(X) if (samples := as_samples(X)) is None else samples
    wishes = Wishes(structure="table")
    # Groups that come with the caller's own splitter are the caller's own design.
    is_own = isinstance(groups, str) or (groups is not None and not validation.is_integer(cv))
    arguments = y, groups, weights, wishes, None, (), NONE if is_own else None
    try:
        with warnings.catch_warnings(action="ignore"):
            data = prepare(study_dataset(X, *arguments), wishes)
    except (TypeError, ValueError):
        # X may be something that only the user's pipeline can read, such as documents. Row numbers
        # stand in for it, so no copies are found.
        data = prepare(study_dataset(np.arange(X.shape[0])[:, None], *arguments), wishes)
        if data.groups is None:
            data = data.redesigned(units=Units(np.arange(data.n_rows), ""))
    with warnings.catch_warnings(action="ignore"):
        data = designed_for_all(testable(data), normalize)
    X = X.tocsr() if is_sparse(X) else X
    X = X if data.n_rows == X.shape[0] else take_rows(X, data.origin.index.to_numpy())
    if data.has_note("equal totals"):
        X = data.X if data.blocks else data.features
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


def _score(model: Any, X: Any, data: Prepared, train: Indices, test: Indices) -> Outcome:
    """Fit and test in one fold. Unlike a study's metrics, these scores count the rows' weights."""
    if data.weights is not None and not folds.takes_weights(model):
        raise ValueError("It takes no weights.")
    known, new = folds.as_fitted(data.take(train), model), data.take(test)
    X_train, X_test = _rows(X, known.origin.index.to_numpy()), _rows(X, test)
    if folds.takes_gram(model):
        X_train, X_test = (np.asarray(rows)[:, train] for rows in (X_train, X_test))
    start = time.perf_counter()
    fitted = folds.fit_with_groups(clone(model), X_train, known.y, known.groups, known.weights)
    middle = time.perf_counter()
    hits, truth = np.ravel(fitted.predict(X_test)) == new.y, new.labels
    seconds = middle - start, time.perf_counter() - middle
    counts = new.fair_weights()
    if new.design.is_within:  # a batch that has one class in this fold would score by its batch
        counts *= np.where(are_mixed(as_codes(new.batch), truth), 1, _NEXT_TO_NOTHING)
    balanced = float(np.mean(np.bincount(truth, hits * counts) / np.bincount(truth, counts)))
    scores = float(np.average(hits, weights=counts)), balanced, *seconds
    return dict(zip(_SCORES, scores, strict=True))


def means_over_folds(results: pd.DataFrame) -> pd.DataFrame:
    """A row for each method, from what `compare` gave for one data set."""
    by_method = results.groupby("method", sort=False)
    counts = {"n_folds": by_method.size(), "n_failed": by_method["error"].count()}
    return by_method[_SCORES].mean().assign(spread=by_method["accuracy"].std(), **counts)


# --- Running many fits ---
# They run side by side, and neither a failure nor an interruption loses the rest.


_HEADER = b'{"ksda checkpoint": 1}\n'


def run_jobs(
    jobs: dict[str, Job],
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


def _finish(jobs: dict[str, Job], n_jobs: int | None) -> Iterator[tuple[str, Outcome, list[str]]]:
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


def _attempt(key: str, job: Job) -> tuple[str, Outcome, list[str]]:
    """This may run in another process, so its warnings travel back with its outcome."""
    with warnings.catch_warnings(record=True) as caught:
        try:
            outcome = job()
        except Exception as error:
            outcome = {"error": f"{type(error).__name__}: {error}"}
    return key, outcome, [str(warning.message) for warning in caught]
