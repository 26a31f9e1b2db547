"""Fitting a model on all rows, testing that whole procedure, and checking the result."""

import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.base import clone

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices
from ksda._utils.workers import Progress, Workers
from ksda.auto import policy
from ksda.data.dataset import SOLE
from ksda.data.design import Design, Units
from ksda.data.names import positive_class
from ksda.data.prepared import Prepared
from ksda.data.subjects import can_hold_out, traits_of
from ksda.estimators.kernel_base import KernelDiscriminant
from ksda.study import suspects
from ksda.study.baselines import field_tool
from ksda.study.columns import features_of, made_constant, narrowed, with_features
from ksda.study.folds import (
    Fold,
    Guesses,
    Protocol,
    fit_on,
    fold_novelty,
    gathered,
    in_row_order,
    make_splits,
    takes_gram,
    try_fold,
    try_parts,
)
from ksda.study.markers import choose_panel, importance_table, panel_table, shares_of
from ksda.study.results import Baseline, Check, Panel, Results
from ksda.study.suspects import Reason, StandIn, Suspect
from ksda.study.verdict import judge, ranking_score, shuffled


def analyse(data: Prepared, estimator: Any, protocol: Protocol) -> Results:
    """Fit the estimator on all rows, then again in each fold to measure it."""
    validation.check_classes(data.classes)
    protocol.check(estimator, data)
    positive = positive_class(protocol.positive, data.classes, np.bincount(data.labels))
    folds = protocol.folds(data)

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
        [],
        novelty=None if novelty[0] is None else in_row_order(folds, novelty),
        protocol=protocol,
        parts={name: gathered(data, folds, [each[name] for each in parts]) for name in common},
        importances=importance_table(data, model, shares, by_fold),
        fit_seconds=seconds,
    )
    if protocol.panel:
        test_panel = partial(_test_panel, estimator, data, protocol.panel)
        tested = run("Testing the panel", test_panel, list(zip(folds, by_fold, strict=True)))
        picks, guesses = zip(*tested, strict=True)
        table = panel_table(data, found.importances, picks)
        found = replace(found, panel=Panel(table, gathered(data, folds, guesses)))
    return checked(found, estimator, run)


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
    name, tool = field_tool(X, structure, results.answers.class_units, data.weights)
    if name == "PLS-DA" and structure == "curve" and len(results.sample_columns) < X.shape[1]:
        X = features_of(data, results.sample_columns.tolist())
    test = partial(try_fold, tool, data.changed(blocks={SOLE: X}))
    guesses = _map(protocol.n_jobs, protocol.verbose, name, lambda fold: test(fold)[1], folds)
    baseline = Baseline(name, tool, X is data.features, gathered(data, folds, guesses))
    return replace(results, baseline=baseline)


def _score_on_shuffled_labels(
    estimator: Any, data: Prepared, protocol: Protocol, seed: int
) -> float:
    labels = shuffled(data.labels, data.units.numbers, np.random.default_rng(seed))
    data = data.changed(y=data.classes[labels])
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
        with Workers(n_jobs, progress) as workers:
            return workers.map(job, items, label=label)


# --- Checks of the design ---
# suspects.py finds what could have produced the result. Here each suspect is held out whole, to
# measure what is left without it.

# The refits may cost this share of the study's own fits. One with effort="quick" costs up to
# 40% of a normal one.
_BUDGET, _QUICK_COST = 0.45, 0.4
# A few large batches need five folds, to leave enough to learn from. Many small sets need three.
_MOST_FOLDS, _FEWEST_FOLDS, _MANY_SETS = 5, 3, 15
_LEAD_KEPT = 0.85  # a result holds if it keeps this share of its lead over guessing

Run = Callable[[str, Callable[[Any], Any], Sequence[Any]], list[Any]]


def checked(results: Results, estimator: Any, run: Run) -> Results:
    """The results with their checks, and any caution about replicates.

    `run(label, job, items)` does a job for each item, as the study's own folds are run.
    """
    traits = traits_of(results.data)
    if results.structure == "table":  # the brightness of a curve or an image is a measurement
        traits += suspects.total_traits(results.data)
    tester = _Tester.of(results, estimator, run)
    stand_in = tester.stand_in if results.finding.separates else None
    tested = map(tester.check, suspects.find_suspects(traits, results.data, stand_in))
    # Where a carrier's result holds, it was only the stand-in that depended on it.
    checks = [c for c in tested if not (c.holds and c.suspect.reason is Reason.CARRIER)]
    replicates = suspects.of_replicates(results.data, [check.suspect for check in checks])
    return replace(results, checks=checks, cautions=results.cautions + replicates)


@dataclass(eq=False)
class _Tester:
    """Refits the estimator while `fits_left` lasts. A stand-in measures any further suspects."""

    results: Results
    estimator: Any
    name: str
    fits_left: int
    run: Run

    @classmethod
    def of(cls, results: Results, estimator: Any, run: Run) -> "_Tester":
        budget = _BUDGET * (1 + results.answers.n_repeats * (results.answers.folds.max() + 1))
        if isinstance(estimator, KernelDiscriminant) and estimator.effort != "quick":
            quick = clone(estimator).set_params(effort="quick")
            return cls(results, quick, "quick refit", round(budget / _QUICK_COST), run)
        return cls(results, estimator, "refit", round(budget), run)

    @cached_property
    def stand_in(self) -> StandIn:
        return StandIn(self.results.data)

    def check(self, suspect: Suspect) -> Check:
        data, sets = self.results.data, suspect.sets
        own_units = data.units.numbers
        if (trait := suspect.trait).summed is not None and trait.amounts is not None:
            features = suspects.with_equal_totals(data.features, trait.summed, trait.amounts)
            data, sets = with_features(data, features, trait.summed), own_units
        elif not can_hold_out(sets, data.labels):
            return Check(suspect)
        else:
            if trait.block is not None:  # --groups would take it from the features
                data = made_constant(data, trait.block, trait.name)
            data = replace(data, design=Design(sets, units=Units(sets, "groups")))
        n_sets = len(np.unique(sets))
        count = _FEWEST_FOLDS if n_sets >= _MANY_SETS else min(n_sets, _MOST_FOLDS)
        if self.fits_left < min(count, _FEWEST_FOLDS):
            return self._by_stand_in(suspect, data, sets)
        splits = make_splits(data.labels, sets, min(count, self.fits_left))
        # A group that straddles two sets must not be trained on while it is tested.
        folds = [
            Fold(0, number, train[~np.isin(own_units[train], own_units[held])], held)
            for number, (train, held) in enumerate(splits)
        ]
        self.fits_left -= len(folds)
        label, test = f"Checking {suspect.trait.name!r}", partial(try_fold, self.estimator, data)
        try:
            predicted = np.concatenate(self.run(label, lambda fold: test(fold)[1][0], folds))
        except ValueError:  # what is left of a class is too little for this estimator
            return self._by_stand_in(suspect, data, sets)
        truth = data.labels[np.concatenate([fold.test for fold in folds])]
        answers = self.results.answers
        return _check(suspect, truth, predicted, _lead(answers.truth, answers.predicted), self.name)

    def _by_stand_in(self, suspect: Suspect, data: Prepared, sets: Indices) -> Check:
        usual = self.stand_in
        apart, rows = usual if data.features is usual.data.features else StandIn(data), usual.rows
        before = usual.usual_scores.argmax(axis=1)
        after = apart.scores(sets[rows]).argmax(axis=1)
        return _check(suspect, usual.labels, after, _lead(usual.labels, before), "stand-in")


def _lead(truth: Indices, predicted: Indices) -> float:
    """The balanced accuracy less that of guessing."""
    hits, sizes = np.bincount(truth, truth == predicted), np.bincount(truth)
    return float((np.sum(hits / sizes.clip(1)) - 1) / np.count_nonzero(sizes))


def _check(
    suspect: Suspect, truth: Indices, predicted: Indices, usual_lead: float, by: str
) -> Check:
    holds = _lead(truth, predicted) >= _LEAD_KEPT * usual_lead > 0
    return Check(suspect, float(np.mean(truth == predicted)), holds, by)
