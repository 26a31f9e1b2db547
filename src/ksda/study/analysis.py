"""Fitting a model on all rows, testing that whole procedure, and checking the result."""

import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from ksda._utils import validation
from ksda._utils.arrays import Floats
from ksda._utils.workers import Progress, Workers, streamed
from ksda.auto import policy
from ksda.data.dataset import SOLE
from ksda.data.design import Exchange
from ksda.data.names import positive_class
from ksda.data.prepared import Prepared
from ksda.study.baselines import field_tool
from ksda.study.checks import checks_of, doubts_about, levels_of
from ksda.study.columns import features_of, narrowed
from ksda.study.designing import as_changes
from ksda.study.folds import (
    Fold,
    Guesses,
    Protocol,
    fit_on,
    fold_novelty,
    gathered,
    in_row_order,
    takes_gram,
    try_fold,
    try_parts,
)
from ksda.study.markers import choose_panel, importance_table, panel_table, shares_of
from ksda.study.metrics import Answers
from ksda.study.results import Baseline, Panel, Results
from ksda.study.verdict import judge, ranking_score

_NEARLY_EVEN = 0.5  # a baseline that takes no weights is fair if they all lie within this range


def analyse(data: Prepared, estimator: Any, protocol: Protocol) -> Results:
    """Fit the estimator on all rows, then again in each fold to measure it."""
    validation.check_classes(data.classes)
    protocol.check(estimator, data)
    positive = positive_class(protocol.positive, data.classes, np.bincount(data.labels))
    if protocol.sensitivity is not None:
        aim = data.classes.tolist()[positive or 0], protocol.sensitivity
        data = replace(data, design=replace(data.design, aim=aim))
    # Each column's own test pairs the samples by itself, and needs their zeros as they were.
    as_measured, data = data, as_changes(data) if data.design.is_paired else data
    folds, levels = protocol.folds(data), levels_of(data, protocol.by)

    start = time.perf_counter()
    with Progress(protocol.verbose) as progress, progress.stage("Fitting all rows"):
        model = fit_on(clone(estimator), data)
        seconds, shares = time.perf_counter() - start, shares_of(model, data)
    if protocol.panel and shares is None:
        raise ValueError("A panel needs a model with one importance for each column.")
    run = partial(_map, _folds_at_once(estimator, data, protocol), protocol.verbose)

    def test(fold: Fold) -> tuple[Guesses, Floats | None, Floats | None, dict[str, Guesses]]:
        fitted, guesses = try_fold(estimator, data, fold)
        novelty, parts = fold_novelty(fitted, data, fold), try_parts(fitted, data, fold)
        return guesses, shares_of(fitted, data), novelty, parts

    guesses, by_fold, novelty, parts = zip(*run("Testing", test, folds), strict=True)
    answers = gathered(data, folds, guesses)
    permute = partial(_score_on_shuffled_labels, estimator, data, protocol)
    finding = judge(answers, run("Permuting", permute, range(protocol.permutations)))
    common = [name for name in parts[0] if all(name in each for each in parts)]
    found = Results(
        data,
        model,
        answers,
        finding,
        positive,
        doubts_about(data),
        checks_of(data, answers),
        levels,
        novelty=None if novelty[0] is None else in_row_order(folds, novelty),
        prevalence=protocol.prevalence,
        protocol=protocol,
        parts={name: _of_block(data, folds, name, parts) for name in common},
        importances=importance_table(as_measured, model, shares, by_fold),
        fit_seconds=seconds,
    )
    if protocol.panel:
        test_panel = partial(_test_panel, estimator, data, protocol.panel)
        tested = run("Testing the panel", test_panel, list(zip(folds, by_fold, strict=True)))
        picks, guesses = zip(*tested, strict=True)
        table = panel_table(data, found.importances, picks)
        found = replace(found, panel=Panel(table, gathered(data, folds, guesses)))
    return found


def _of_block(
    data: Prepared, folds: list[Fold], name: str, by_fold: Sequence[dict[str, Guesses]]
) -> Answers:
    """A block is scored on the samples that have it."""
    answers = gathered(data, folds, [each[name] for each in by_fold])
    has_it = ~np.isnan(data.features[:, data.schema.spans[name]]).all(axis=1)
    return answers.where(has_it[answers.rows])


def _test_panel(
    estimator: Any, data: Prepared, size: int, job: tuple[Fold, Floats]
) -> tuple[list[int], Guesses]:
    """Choose a panel from one fold's own importances, so that its test rows have no influence."""
    (fold, shares), small = job, clone(estimator)
    chosen = choose_panel(data, fold.train, shares, size)
    if "structure" in small.get_params(deep=False):  # a few readings are no longer a curve
        small.set_params(structure="table", sample_shape=None)
    return chosen, try_fold(small, narrowed(data, chosen), fold)[1]


def with_baseline(results: Results) -> Results:
    """With the field's usual tool, tested on the same folds.

    It takes time that a verdict does not need, so it is a step of its own.
    """
    data, protocol, structure = results.data, results.protocol, results.structure
    if protocol is None or results.baseline or takes_gram(results.model):
        return results
    X, folds = data.features, protocol.folds(data)
    is_weighted = data.weights is not None or float(np.ptp(results.answers.weights)) > _NEARLY_EVEN
    name, tool = field_tool(X, structure, results.answers.class_units, is_weighted)
    if name == "PLS-DA" and structure == "curve" and len(results.sample_columns) < X.shape[1]:
        X = features_of(data, results.sample_columns.tolist())
    test = partial(try_fold, tool, data.changed(blocks={SOLE: X}))
    guesses = _map(protocol.n_jobs, protocol.verbose, name, lambda fold: test(fold)[1], folds)
    baseline = Baseline(name, tool, X is data.features, gathered(data, folds, guesses))
    return replace(results, baseline=baseline)


def _score_on_shuffled_labels(
    estimator: Any, data: Prepared, protocol: Protocol, seed: int
) -> float:
    exchange = Exchange.of(data.labels, data.units.numbers, data.design.batch_numbers)
    data = data.changed(y=data.classes[exchange.shuffled(np.random.default_rng(seed))])
    folds = protocol.folds(data)
    guesses = [try_fold(estimator, data, fold)[1] for fold in folds]
    return ranking_score(gathered(data, folds, guesses))


def _folds_at_once(estimator: Any, data: Prepared, protocol: Protocol) -> int | None:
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
        with Workers(n_jobs, progress):
            return list(streamed(job, items, label))
