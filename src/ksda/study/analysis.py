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
from ksda._utils.guards import InputError
from ksda._utils.workers import Progress, Workers, streamed
from ksda.auto import policy
from ksda.data.dataset import SOLE
from ksda.data.design import Exchange
from ksda.data.names import positive_class
from ksda.data.prepared import Prepared
from ksda.study import folds
from ksda.study.baselines import field_tool
from ksda.study.checks import checks_of, doubts_about, levels_of
from ksda.study.columns import features_of, narrowed
from ksda.study.designing import as_changes
from ksda.study.folds import Fold, Guesses, Protocol
from ksda.study.markers import choose_panel, importance_table, panel_table, shares_of
from ksda.study.metrics import Answers
from ksda.study.results import Baseline, Panel, Results
from ksda.study.verdict import judge, ranking_score


def analyse(data: Prepared, estimator: Any, protocol: Protocol) -> Results:
    """Fit the estimator on all rows, then again in each fold to measure it."""
    validation.check_classes(data.classes)
    protocol.check(estimator, data)
    positive = positive_class(protocol.positive, data.classes, np.bincount(data.labels))
    if protocol.sensitivity is not None:
        data = data.redesigned(aim=(data.classes.tolist()[positive or 0], protocol.sensitivity))
    # Each column's own test pairs the samples by itself, and needs their zeros as they were.
    as_measured, data = data, as_changes(data) if data.design.is_paired else data
    dealt, levels = protocol.folds(data), levels_of(data, protocol.by)

    start = time.perf_counter()
    with Progress(protocol.verbose) as progress, progress.stage("Fitting all rows"):
        model = folds.fit_on(clone(estimator), data)
        seconds, shares = time.perf_counter() - start, shares_of(model, data)
    if protocol.panel and shares is None:
        raise InputError("A panel needs a model with one importance for each column.", panel=[None])
    run = partial(_map, _folds_at_once(estimator, data, protocol), protocol.verbose)

    def test(fold: Fold) -> tuple[Guesses, Floats | None, dict[str, Guesses]]:
        fitted, guesses = folds.try_fold(estimator, data, fold)
        guesses |= folds.novelty_in(fitted, data.features_alone().take(fold.test))
        return guesses, shares_of(fitted, data), folds.try_parts(fitted, data, fold)

    guesses, by_fold, parts = zip(*run("Testing", test, dealt), strict=True)
    answers = folds.gathered(data, dealt, guesses)
    permute = partial(_score_on_shuffled_labels, estimator, data, protocol)
    finding = judge(answers, run("Permuting", permute, range(protocol.permutations)))
    importances, panel = importance_table(as_measured, model, shares, by_fold), None
    if protocol.panel:
        test_panel = partial(_test_panel, estimator, data, protocol.panel)
        tested = run("Testing the panel", test_panel, list(zip(dealt, by_fold, strict=True)))
        picks, guesses = zip(*tested, strict=True)
        panel = Panel(panel_table(data, importances, picks), folds.gathered(data, dealt, guesses))
    cautions, checks = doubts_about(data), checks_of(data, answers)
    return replace(
        Results(data, model, answers, finding, positive, levels, cautions, checks),
        prevalence=protocol.prevalence,
        protocol=protocol,
        parts=_of_blocks(data, dealt, parts),
        importances=importances,
        panel=panel,
        fit_seconds=seconds,
    )


def _of_blocks(data: Prepared, dealt: list[Fold], by_fold: Sequence[Any]) -> dict[str, Answers]:
    """The answers from each block that every fold tried alone, for the samples that have it."""
    found = {}
    for name in by_fold[0]:
        if all(name in each for each in by_fold):
            answers = folds.gathered(data, dealt, [each[name] for each in by_fold])
            is_absent = np.isnan(data.features[:, data.schema.spans[name]]).all(axis=1)
            found[name] = answers.where(~is_absent[answers.rows])
    return found


def _test_panel(
    estimator: Any, data: Prepared, size: int, job: tuple[Fold, Floats]
) -> tuple[list[int], Guesses]:
    """Choose a panel from one fold's own importances, so that its test rows have no influence."""
    (fold, shares), small = job, clone(estimator)
    chosen = choose_panel(data, fold.train, shares, size)
    if "structure" in small.get_params(deep=False):  # a few readings are no longer a curve
        small.set_params(structure="table", sample_shape=None)
    return chosen, folds.try_fold(small, narrowed(data, chosen), fold)[1]


def with_baseline(results: Results) -> Results:
    """With the field's usual tool, tested on the same folds.

    It takes time that a verdict does not need, so it is a step of its own.
    """
    data, protocol, structure = results.data, results.protocol, results.structure
    if protocol is None or results.baseline or folds.takes_gram(results.model):
        return results
    X, unevenness = data.features, float(np.ptp(results.answers.weights))
    is_weighted = data.weights is not None or unevenness > folds.NEARLY_EVEN
    name, tool = field_tool(X, structure, results.answers.class_units, is_weighted)
    if name == "PLS-DA" and structure == "curve" and len(results.sample_columns) < X.shape[1]:
        X = features_of(data, results.sample_columns.tolist())
    run = partial(_map, protocol.n_jobs, protocol.verbose, name)
    answers = folds.cross_validated(tool, data.changed(blocks={SOLE: X}), protocol.folds(data), run)
    return replace(results, baseline=Baseline(name, tool, X is data.features, answers))


def _score_on_shuffled_labels(
    estimator: Any, data: Prepared, protocol: Protocol, seed: int
) -> float:
    exchange = Exchange.of(data.labels, data.units.numbers, data.design.batch_numbers)
    data = data.changed(y=data.classes[exchange.shuffled(np.random.default_rng(seed))])
    return ranking_score(folds.cross_validated(estimator, data, protocol.folds(data)))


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
    # The fit on all rows has given the same warnings.
    with warnings.catch_warnings(action="ignore"), Progress(verbose) as progress:
        if n_jobs == 1:  # a pool would limit BLAS to one thread, which slows a large fit
            return list(progress.track(map(job, items), len(items), label))
        with Workers(n_jobs, progress):
            return list(streamed(job, items, label))
