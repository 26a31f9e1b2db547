"""Fitting a model on all rows, and testing that whole procedure by cross-validation."""

import time
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from ksda._utils import validation
from ksda._utils.arrays import Floats
from ksda._utils.workers import Progress, Workers
from ksda.auto import policy
from ksda.estimators.parameters import check_n_jobs
from ksda.inputs.dataset import Dataset
from ksda.inputs.sheet import listed
from ksda.study.checks import checked
from ksda.study.columns import Columns
from ksda.study.field_tools import field_tool
from ksda.study.fitting import fit_on, shares_dataset, takes_gram
from ksda.study.importances import choose_panel, importance_table, panel_table, shares_of
from ksda.study.origin import SUBJECTS
from ksda.study.outer_folds import Design, Fold, Guesses, fold_novelty, try_fold, try_parts
from ksda.study.results import Baseline, Results, positive_class
from ksda.study.verdict import OVERLAP, judge, ranking_score, shuffled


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
    """Fit the estimator on all rows, then again in each fold to measure it."""
    columns = Columns(data)
    validation.check_classes(data.classes)
    protocol.check(estimator, columns)
    positive = positive_class(protocol.positive, data.classes, np.bincount(data.labels))
    design, cautions = Design.of(data, protocol.cv, protocol.repeats), []
    ids = [name for name, why in data.remarks.left_out.items() if why != SUBJECTS]
    if data.given is not None and ids and not shares_dataset(estimator):
        names = listed(list(map(repr, ids)))
        cautions.append(
            f"{type(estimator).__name__} is given all of X, with {names}. "
            "An ID or a date among its features can make the figures too high."
        )

    start = time.perf_counter()
    with Progress(protocol.verbose) as progress, progress.stage("Fitting all rows"):
        model = fit_on(clone(estimator), data)
        seconds, shares = time.perf_counter() - start, shares_of(model, columns)
    if protocol.panel and shares is None:
        raise ValueError("A panel needs a model with one importance for each column.")
    run = partial(_map, _folds_at_once(estimator, data, protocol), protocol.verbose)

    def test(fold: Fold) -> tuple[Guesses, Floats | None, Floats | None, dict[str, Guesses]]:
        fitted, guesses = try_fold(estimator, data, fold)
        novelty, parts = fold_novelty(fitted, data, fold), try_parts(fitted, data, fold)
        return guesses, shares_of(fitted, columns), novelty, parts

    guesses, by_fold, novelty, parts = zip(*run("Testing", test, design.folds), strict=True)
    answers = design.answers(data, guesses)
    permute = partial(_score_on_shuffled_labels, estimator, data, protocol)
    finding = judge(answers, run("Permuting", permute, range(protocol.permutations)))
    if finding.verdict == OVERLAP and data.schema.options.picture and not data.schema.network:
        # The fault may be in the few pixels, and not in the photographs.
        finding = replace(finding, verdict="The pixels alone tell the classes apart only weakly.")

    found = Results(columns, model, answers, design.method, finding, positive, cautions)
    found = checked(found, estimator, run)
    for caution in found.cautions:
        warnings.warn(caution, stacklevel=3)
    common = [name for name in parts[0] if all(name in each for each in parts)]
    alone = {name: design.answers(data, [each[name] for each in parts]) for name in common}
    found = replace(found, parts=alone)
    if novelty[0] is not None:
        found = replace(found, novelty=np.concatenate(novelty)[design.order])
    if shares is not None:
        found = replace(found, importances=importance_table(columns, shares, np.array(by_fold)))
    if shares is not None and (size := protocol.panel):
        test_panel = partial(_test_panel, estimator, columns, size)
        tested = run("Testing the panel", test_panel, list(zip(design.folds, by_fold, strict=True)))
        picks, guesses = zip(*tested, strict=True)
        panel = panel_table(columns, found.importances, picks)
        found = replace(found, panel=panel, panel_answers=design.answers(data, guesses))
    fit_baseline = partial(_baseline, found, design, protocol)
    return replace(found, fit_seconds=seconds, fit_baseline=fit_baseline)


def _test_panel(
    estimator: Any, columns: Columns, size: int, job: tuple[Fold, Floats]
) -> tuple[list[int], Guesses]:
    """Choose a panel from one fold's own importances, so that its test rows have no influence."""
    (fold, shares), small = job, clone(estimator)
    chosen = choose_panel(columns, fold.train, shares, size)
    if "structure" in small.get_params(deep=False):  # a few readings are no longer a curve
        small.set_params(structure="table", sample_shape=None)
    return chosen, try_fold(small, columns.narrowed(chosen), fold)[1]


def _baseline(results: Results, design: Design, protocol: Protocol) -> Baseline | None:
    if takes_gram(results.model):
        return None
    data, readings = results.data, results.sample_columns
    name, setup, tool = field_tool(data, results.structure, results.answers.class_units)
    X = data.features
    if name == "PLS-DA" and results.structure == "curve" and len(readings) < X.shape[1]:
        X = results.columns.features_of(readings.tolist())
        setup += ", without the other columns"
    test = partial(try_fold, tool, replace(data, given=X, known_units=data.units))
    guesses = _map(protocol.n_jobs, protocol.verbose, name, lambda f: test(f)[1], design.folds)
    return Baseline(name, setup, design.answers(data, guesses))


def _score_on_shuffled_labels(
    estimator: Any, data: Dataset, protocol: Protocol, seed: int
) -> float:
    labels = shuffled(data.labels, data.units.numbers, np.random.default_rng(seed))
    data = replace(data, y=data.classes[labels], known_units=data.units)
    design = Design.of(data, protocol.cv, protocol.repeats)
    guesses = [try_fold(estimator, data, fold)[1] for fold in design.folds]
    return ranking_score(design.answers(data, guesses))


def _folds_at_once(estimator: Any, data: Dataset, protocol: Protocol) -> int | None:
    """Large fits run one at a time: each uses every core, and two would double the memory."""
    given, features = estimator.get_params(), data.features
    is_large = features.shape[0] > policy.FEW_ROWS or features.size > policy.FEW_VALUES
    if is_large or given.get("max_memory", "auto") != "auto":
        return 1
    # A user's own kernel function may not be thread-safe, so it gets threads only on request.
    return protocol.n_jobs or (1 if callable(given.get("kernel")) else given.get("n_jobs"))


def _map(
    n_jobs: int | None, verbose: bool, label: str, job: Callable[[Any], Any], items: Sequence[Any]
) -> list[Any]:
    if not items:
        return []
    with warnings.catch_warnings(), Progress(verbose) as progress:
        warnings.simplefilter("ignore")  # the fit on all rows has given the same warnings
        if n_jobs == 1:  # a pool would limit BLAS to one thread, which slows a large fit
            return list(progress.track(map(job, items), len(items), label))
        with Workers(n_jobs, progress) as workers:
            return workers.map(job, items, label=label)
