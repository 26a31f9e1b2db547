"""Fitting a model on all rows, and testing that whole procedure by cross-validation."""

import time
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import clone

from ksda._utils import validation
from ksda._utils.arrays import Floats
from ksda._utils.progress import Progress
from ksda._utils.workers import Workers
from ksda.auto import policy
from ksda.estimators.parameters import check_n_jobs
from ksda.inputs.dataset import Dataset
from ksda.inputs.sheet import listed
from ksda.study.columns import Columns
from ksda.study.field_tools import field_tool
from ksda.study.fitting import fit_on, shares_dataset, takes_gram
from ksda.study.importances import choose_panel, importance_table, shares_of
from ksda.study.leaks import leak_cautions
from ksda.study.outer_folds import Design, Fold, Guesses, try_fold
from ksda.study.results import Panel, Results, Rival, positive_class
from ksda.study.verdict import judge, ranking_score, shuffled

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Protocol:
    """The options of `ksda.assess`."""

    cv: int = 5
    repeats: int = 1
    positive: object = None
    permutations: int = 0
    panel: int | None = None
    n_jobs: int | None = None
    verbose: bool = False

    def check(self, estimator: Any, columns: Columns) -> None:
        width = len(columns.names)
        if twice := [name for name, count in Counter(columns.names).items() if count > 1]:
            raise ValueError(f"X has more than one column named {twice[0]!r}. Rename them.")
        if takes_gram(estimator) and columns.data.n_rows != width:
            raise ValueError("A Gram matrix must be square, and have no row of sample_weight 0.")
        if validation.positive_integer("cv", self.cv) < 2:
            raise ValueError("cv must be at least 2 folds.")
        validation.positive_integer("repeats", self.repeats)
        validation.positive_integer("permutations", self.permutations or 1)
        check_n_jobs(self.n_jobs)
        if self.panel is not None and validation.positive_integer("panel", self.panel) > width:
            raise ValueError(f"A panel of {self.panel} is more than the {width} columns.")


def analyse(data: Dataset, estimator: Any, protocol: Protocol) -> Results:
    columns = Columns(data)
    validation.check_classes(data.classes)
    protocol.check(estimator, columns)
    positive = positive_class(protocol.positive, data.classes, np.bincount(data.labels))
    design, cautions = Design.of(data, protocol.cv, protocol.repeats), leak_cautions(columns)
    if data.given is not None and data.remarks.left_out and not shares_dataset(estimator):
        names = listed(list(map(repr, data.remarks.left_out)))
        cautions.append(
            f"{type(estimator).__name__} is given all of X, with {names}. "
            "An ID or a date among its features can make the figures too high."
        )
    for caution in cautions:
        warnings.warn(caution, stacklevel=3)

    start = time.perf_counter()
    with Progress(protocol.verbose) as progress, progress.stage("Fitting all rows"):
        model = fit_on(clone(estimator), data)
        seconds, shares = time.perf_counter() - start, shares_of(model, columns)
    if protocol.panel and shares is None:
        raise ValueError("A panel needs a model with one importance for each column.")
    n_jobs = _folds_at_once(estimator, data, protocol)

    test = partial(_test_fold, estimator, columns, protocol.panel)
    tested = _map(test, design.folds, n_jobs, protocol.verbose, "Testing")
    answers = design.answers(data, [each.guesses for each in tested])
    permute = partial(_score_on_shuffled_labels, estimator, data, protocol)
    by_chance = _map(permute, range(protocol.permutations), n_jobs, protocol.verbose, "Permuting")

    found = Results(
        columns, model, answers, design.method, judge(answers, by_chance), positive, cautions
    )
    if shares is not None:
        importances = importance_table(columns, shares, np.array([t.shares for t in tested]))
        panel = _panel(columns, design, shares, tested) if protocol.panel else None
        found = replace(found, importances=importances, panel=panel)
    return replace(
        found, fit_seconds=seconds, fit_baseline=partial(_baseline, found, design, protocol)
    )


class _Tested(NamedTuple):
    guesses: Guesses
    shares: Floats | None
    panel: list[int]
    panel_guesses: Guesses | None


def _test_fold(estimator: Any, columns: Columns, size: int | None, fold: Fold) -> _Tested:
    model, guesses = try_fold(estimator, columns.data, fold)
    shares = shares_of(model, columns)
    if size is None or shares is None:
        return _Tested(guesses, shares, [], None)
    chosen, small = choose_panel(columns, fold.train, shares, size), clone(estimator)
    if "structure" in small.get_params(deep=False):
        small.set_params(structure="table", sample_shape=None)
    return _Tested(guesses, shares, chosen, try_fold(small, columns.narrowed(chosen), fold)[1])


def _panel(columns: Columns, design: Design, shares: Floats, tested: list[_Tested]) -> Panel:
    chosen = choose_panel(columns, np.arange(columns.data.n_rows), shares, len(tested[0].panel))
    table = pd.DataFrame(
        {
            "column": [columns.names[column] for column in chosen],
            "stability": [np.mean([column in each.panel for each in tested]) for column in chosen],
        }
    )
    answers = design.answers(columns.data, [t.panel_guesses for t in tested if t.panel_guesses])
    return Panel(table, Rival(f"Panel of {len(chosen)}", "chosen inside each fold", answers))


def _baseline(results: Results, design: Design, protocol: Protocol) -> Rival | None:
    if takes_gram(results.model):
        return None
    data, readings = results.data, results.sample_columns
    name, setup, tool = field_tool(data, results.structure, results.answers.class_units)
    X = data.features
    if name == "PLS-DA" and results.structure == "curve" and len(readings) < X.shape[1]:
        X, setup = (
            results.columns.features_of(readings.tolist()),
            f"{setup}, without the other columns",
        )
    numbers = replace(data, given=X, known_units=data.units)
    guesses = _map(
        lambda fold: try_fold(tool, numbers, fold)[1],
        design.folds,
        protocol.n_jobs,
        protocol.verbose,
        name,
    )
    return Rival(name, setup, design.answers(data, guesses))


def _score_on_shuffled_labels(
    estimator: Any, data: Dataset, protocol: Protocol, seed: int
) -> float:
    labels = shuffled(data.labels, data.units.numbers, np.random.default_rng(seed))
    data = replace(data, y=data.classes[labels], known_units=data.units)
    design = Design.of(data, protocol.cv, protocol.repeats)
    return ranking_score(
        design.answers(data, [try_fold(estimator, data, f)[1] for f in design.folds])
    )


def _folds_at_once(estimator: Any, data: Dataset, protocol: Protocol) -> int | None:
    """A large fit has use for every core itself, and two at once would double the memory."""
    given, features = estimator.get_params(), data.features
    is_large = features.shape[0] > policy.FEW_ROWS or features.size > policy.FEW_VALUES
    if is_large or given.get("max_memory", "auto") != "auto":
        return 1
    # A user's own function may not be safe to call from two threads, unless they say.
    return protocol.n_jobs or (1 if callable(given.get("kernel")) else given.get("n_jobs"))


def _map(
    job: Callable[[Item], Result],
    items: Sequence[Item],
    n_jobs: int | None,
    verbose: bool,
    label: str,
) -> list[Result]:
    if not items:
        return []
    with warnings.catch_warnings(), Progress(verbose) as progress:
        warnings.simplefilter("ignore")  # the fit on all rows gives the same ones
        if n_jobs == 1:  # outside a pool, a fit may lend its cores to BLAS
            return list(progress.track(map(job, items), len(items), label))
        with Workers(n_jobs, progress) as workers:
            return workers.map(job, items, label=label)
