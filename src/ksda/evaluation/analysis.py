"""Fitting a model on all rows, and testing that whole procedure by cross-validation."""

import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from ksda._utils import validation
from ksda._utils.arrays import Floats
from ksda._utils.progress import Progress
from ksda._utils.workers import Workers
from ksda.estimators.parameters import check_n_jobs
from ksda.evaluation.cohort import Cohort
from ksda.evaluation.field_tools import field_tool
from ksda.evaluation.fitting import fit_with_groups
from ksda.evaluation.importances import COLUMNS, choose_panel, importance_table, shares_of
from ksda.evaluation.leaks import find_units
from ksda.evaluation.metrics import Estimate, accuracy_gain, headline
from ksda.evaluation.outer_folds import Design, Fold, Guesses, takes_gram
from ksda.evaluation.results import Results, Rival, positive_class
from ksda.evaluation.verdict import judge, ranking_score, shuffled
from ksda.kernels.operations import FEW_ROWS, FEW_VALUES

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

    def check(self, estimator: Any, cohort: Cohort) -> None:
        if not is_classifier(estimator):
            raise ValueError(f"estimator must be a classifier; got {estimator!r}.")
        if takes_gram(estimator) and len(cohort.y) != len(cohort.columns):
            raise ValueError("A Gram matrix must be square, and have no row of sample_weight 0.")
        if validation.positive_integer("cv", self.cv) < 2:
            raise ValueError("cv must be at least 2 folds.")
        validation.positive_integer("repeats", self.repeats)
        validation.positive_integer("permutations", self.permutations or 1)
        check_n_jobs(self.n_jobs)
        if self.panel is not None and validation.positive_integer("panel", self.panel) > len(
            cohort.columns
        ):
            raise ValueError(
                f"A panel of {self.panel} is more than the {len(cohort.columns)} columns."
            )


class Panel(NamedTuple):
    """`table` has the columns chosen on all rows, and the share of folds that chose each too."""

    table: pd.DataFrame
    rival: Rival


@dataclass(frozen=True, eq=False)
class Analysis(Results):
    protocol: Protocol
    design: Design
    importances: pd.DataFrame
    panel: Panel | None
    fit_seconds: float

    def compared(self, *, with_baseline: bool = True) -> pd.DataFrame:
        """A rival's `accuracy_gain` is how much more often the model is right than it is."""
        found = {type(self.model).__name__: headline(self.answers)}
        rivals = (
            self.panel.rival if self.panel else None,
            self.baseline if with_baseline else None,
        )
        for name, _, answers in filter(None, rivals):
            found[name] = headline(answers) | {
                "accuracy_gain": accuracy_gain(self.answers, answers)
            }
        rows = [(name, m, *each) for name, own in found.items() for m, each in own.items()]
        return pd.DataFrame(rows, columns=["model", "metric", *Estimate._fields])

    @cached_property
    def baseline(self) -> Rival | None:
        """Fitted when first asked for, since only a report needs it."""
        if takes_gram(self.model):
            return None
        name, setup, tool = field_tool(self.cohort, self.structure, self.answers.class_units)
        X = self.cohort.table.features
        if getattr(tool, "is_curve", False) and len(self.sample_columns) < X.shape[1]:
            X, setup = (
                self.cohort.features_of(self.sample_columns.tolist()),
                f"{setup}, without the other columns",
            )
        numbers = replace(self.cohort, X=X)
        run = partial(_guesses, tool, numbers, self.design)
        guesses = _map(run, self.design.folds, self.protocol.n_jobs, self.protocol.verbose, name)
        return Rival(name, setup, self.design.answers(numbers, guesses))


def analyse(cohort: Cohort, estimator: Any, protocol: Protocol) -> Analysis:
    validation.encode_classes(cohort.y)
    protocol.check(estimator, cohort)
    positive = positive_class(protocol.positive, cohort.classes, np.bincount(cohort.labels))
    units, kind, cautions = find_units(cohort)
    design = Design.of(cohort.labels, units, kind, protocol.cv, protocol.repeats)
    for caution in cautions:
        warnings.warn(caution, stacklevel=3)

    start, groups = (
        time.perf_counter(),
        design.tuning_groups if cohort.groups is None else cohort.groups,
    )
    with Progress(protocol.verbose) as progress, progress.stage("Fitting all rows"):
        model = fit_with_groups(clone(estimator), cohort.X, cohort.y, groups, cohort.weights)
        seconds, shares = time.perf_counter() - start, shares_of(model, cohort)
    if protocol.panel and shares is None:
        raise ValueError("A panel needs a model with one importance for each column.")

    n_jobs = _folds_at_once(estimator, cohort, protocol)
    test = partial(_test_fold, estimator, cohort, design, protocol.panel)
    tested = _map(test, design.folds, n_jobs, protocol.verbose, "Testing")
    answers = design.answers(cohort, [each.guesses for each in tested])
    permute = partial(_score_by_luck, estimator, cohort, design, protocol)
    by_luck = _map(permute, range(protocol.permutations), n_jobs, protocol.verbose, "Permuting")

    importances, panel = pd.DataFrame(columns=COLUMNS), None
    if shares is not None:
        importances = importance_table(cohort, shares, np.array([t.shares for t in tested]))
        panel = _panel(cohort, design, shares, tested) if protocol.panel else None
    return Analysis(
        cohort,
        model,
        answers,
        design.method,
        judge(answers, by_luck),
        positive,
        cautions,
        protocol,
        design,
        importances,
        panel,
        seconds,
    )


class _Tested(NamedTuple):
    guesses: Guesses
    shares: Floats | None
    panel: list[int]
    panel_guesses: Guesses | None


def _test_fold(
    estimator: Any, cohort: Cohort, design: Design, size: int | None, fold: Fold
) -> _Tested:
    model = design.fit(estimator, cohort, fold)
    guesses, shares = design.test(model, cohort, fold), shares_of(model, cohort)
    if size is None or shares is None:
        return _Tested(guesses, shares, [], None)
    columns, small = choose_panel(cohort, fold.train, shares, size), clone(estimator)
    if "structure" in small.get_params(deep=False):
        small.set_params(structure="table", sample_shape=None)
    return _Tested(
        guesses, shares, columns, _guesses(small, cohort.narrowed(columns), design, fold)
    )


def _panel(cohort: Cohort, design: Design, shares: Floats, tested: list[_Tested]) -> Panel:
    chosen = choose_panel(cohort, np.arange(len(cohort.y)), shares, len(tested[0].panel))
    table = pd.DataFrame(
        {
            "column": [cohort.columns[column] for column in chosen],
            "stability": [np.mean([column in each.panel for each in tested]) for column in chosen],
        }
    )
    answers = design.answers(cohort, [each.panel_guesses for each in tested if each.panel_guesses])
    return Panel(table, Rival(f"Panel of {len(chosen)}", "chosen inside each fold", answers))


def _guesses(estimator: Any, cohort: Cohort, design: Design, fold: Fold) -> Guesses:
    return design.test(design.fit(estimator, cohort, fold), cohort, fold)


def _score_by_luck(
    estimator: Any, cohort: Cohort, real: Design, protocol: Protocol, seed: int
) -> float:
    labels = shuffled(real.labels, real.units, np.random.default_rng(seed))
    design = Design.of(labels, real.units, real.kind, protocol.cv, protocol.repeats)
    guesses = [_guesses(estimator, cohort, design, fold) for fold in design.folds]
    return ranking_score(design.answers(cohort, guesses))


def _folds_at_once(estimator: Any, cohort: Cohort, protocol: Protocol) -> int | None:
    """A large fit has use for every core itself, and two at once would double the memory."""
    given, features = estimator.get_params(), cohort.table.features
    is_large = features.shape[0] > FEW_ROWS or features.size > FEW_VALUES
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
