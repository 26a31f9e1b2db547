"""Checking a result against the study's design: its subjects, batches, dates and totals.

`suspects` finds what could have produced the result. Here each suspect is held out whole, to
measure what is left without it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from ksda._utils.arrays import MOST_BYTES_IN_MEMORY, Indices
from ksda.estimators.kernel_base import KernelDiscriminant
from ksda.inputs import units
from ksda.inputs.dataset import Dataset
from ksda.study import check_wording as wording
from ksda.study.check_wording import Retest
from ksda.study.columns import Columns
from ksda.study.origin import traits_of
from ksda.study.outer_folds import Fold, try_fold
from ksda.study.results import Check, Results
from ksda.study.splits import make_splits
from ksda.study.stand_in import StandIn
from ksda.study.subjects import can_hold_out
from ksda.study.suspects import Reason, Suspect, find_suspects
from ksda.study.totals import total_traits, with_equal_totals

# The refits may cost this share of the study's own fits. One with effort="quick" costs up to
# 40% of a normal one.
_BUDGET, _QUICK_COST = 0.45, 0.4
# A few large batches need five folds, to leave enough to learn from. Many small sets need three.
_MOST_FOLDS, _FEWEST_FOLDS, _MANY_SETS = 5, 3, 15
_LEAD_KEPT = 0.85  # a result holds if it keeps this share of its lead over guessing

Run = Callable[[str, Callable[[Any], Any], Sequence[Any]], list[Any]]


def checked(results: Results, estimator: Any, run: Run) -> Results:
    """The results with their checks and cautions, and a verdict that allows for those.

    `run(label, job, items)` does a job for each item, as the study's own folds are run.
    """
    columns, data, finding = results.columns, results.data, results.finding
    traits = traits_of(columns)
    if results.structure == "table":  # the brightness of a curve or an image is a measurement
        traits += total_traits(columns)
    tester, checks, suspects, retests = _Tester.of(results, estimator, run), [], [], []
    for suspect in find_suspects(traits, data, tester.stand_in if finding.separates else None):
        retest = tester.retest(suspect)
        if suspect.reason is Reason.CARRIER and retest and retest.holds:
            continue  # only the stand-in depended on it
        suspects.append(suspect)
        retests.append(retest)
        caution = wording.caution(suspect, retest, float(results.answers.hits.mean()))
        kind = "goes with the class" if suspect.reason is Reason.CONFOUNDER else "repeats"
        accuracy, holds = (None, False) if retest is None else retest[:2]
        for name in (suspect.trait.name, *suspect.twins):
            account = wording.account(name, suspect, retest)
            checks.append(Check(name, kind, accuracy, caution, holds, account))
    cautions = [*dict.fromkeys(check.caution for check in checks), *_of_copies(data, suspects)]
    if suspects and finding.separates:
        finding = replace(finding, verdict=wording.qualified(finding.verdict, suspects, retests))
    return replace(results, checks=checks, cautions=results.cautions + cautions, finding=finding)


def repeat_cautions(columns: Columns) -> list[str]:
    """For a new batch, where nothing is refitted: signs that its rows are not independent."""
    found = find_suspects(traits_of(columns), columns.data, None)
    subjects = [each for each in found if each.reason is Reason.SUBJECT]
    return [
        f"The column {name!r} repeats its values. If it names a subject, the intervals are too "
        f"narrow: {wording.groups_flag(name)}."
        for name in (each.trait.name for each in subjects)
    ] + _of_copies(columns.data, subjects)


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
            return cls(results, quick, "a quick refit", round(budget / _QUICK_COST), run)
        return cls(results, estimator, "a refit", round(budget), run)

    @cached_property
    def stand_in(self) -> StandIn:
        return StandIn(self.results.data)

    def retest(self, suspect: Suspect) -> Retest | None:
        """None if the suspect cannot be held out."""
        data, sets = self.results.data, suspect.sets
        own_units = data.units.numbers
        if (trait := suspect.trait).summed is not None and trait.amounts is not None:
            features = with_equal_totals(data.features, trait.summed, trait.amounts)
            data, sets = _with_changed(data, features, trait.summed), own_units
        elif not can_hold_out(sets, data.labels):
            return None
        else:
            if trait.place is not None:  # --groups would take it from the features
                data = _made_constant(data, trait.place)
            data = replace(data, groups=sets, known_units=units.Units(sets, "groups"))
        n_sets = len(np.unique(sets))
        count = _FEWEST_FOLDS if n_sets >= _MANY_SETS else min(n_sets, _MOST_FOLDS)
        if self.fits_left < min(count, _FEWEST_FOLDS):
            return self._by_stand_in(data, sets)
        splits = make_splits(data.labels, sets, min(count, self.fits_left))
        # A group that straddles two sets must not be trained on while it is tested.
        folds = [
            Fold(0, number, train[~np.isin(own_units[train], own_units[test])], test)
            for number, (train, test) in enumerate(splits)
        ]
        self.fits_left -= len(folds)
        label, guess = f"Checking {suspect.trait.name!r}", partial(self._guess, data)
        try:
            predicted = np.concatenate(self.run(label, guess, folds))
        except ValueError:  # what is left of a class is too little for this estimator
            return self._by_stand_in(data, sets)
        truth = data.labels[np.concatenate([fold.test for fold in folds])]
        answers = self.results.answers
        return _retest(truth, predicted, _lead(answers.truth, answers.predicted), self.name)

    def _guess(self, data: Dataset, fold: Fold) -> Indices:
        return try_fold(self.estimator, data, fold)[1][0]

    def _by_stand_in(self, data: Dataset, sets: Indices) -> Retest:
        usual = self.stand_in
        apart, rows = usual if data.features is usual.data.features else StandIn(data), usual.rows
        before = usual.usual_scores.argmax(axis=1)
        after = apart.scores(sets[rows]).argmax(axis=1)
        return _retest(usual.labels, after, _lead(usual.labels, before), "a simpler model")


def _with_changed(data: Dataset, features: Any, places: Indices) -> Dataset:
    """With new values of some numeric features, also in the X that other estimators are given."""
    given = None if data.given is None else features
    if isinstance(data.given, pd.DataFrame):
        given = data.given.copy()
        given.isetitem(data.schema.encoding.source_places[places].tolist(), features[:, places])
    return replace(data, features=features, given=given, known_units=data.units)


def _made_constant(data: Dataset, column: int) -> Dataset:
    """The column stays, since a pipeline may ask for it by name."""
    features = np.array(data.features, dtype=np.float64)
    features[:, np.flatnonzero(data.schema.encoding.source_places == column)] = 0
    changed = _with_changed(data, features, np.arange(0))
    if isinstance(changed.given, pd.DataFrame):
        changed.given.iloc[:, column] = data.given.iloc[0, column]
    return changed


def _lead(truth: Indices, predicted: Indices) -> float:
    """The balanced accuracy less that of guessing."""
    hits, sizes = np.bincount(truth, truth == predicted), np.bincount(truth)
    return float((np.sum(hits / sizes.clip(1)) - 1) / np.count_nonzero(sizes))


def _retest(truth: Indices, predicted: Indices, usual_lead: float, by: str) -> Retest:
    holds = _lead(truth, predicted) >= _LEAD_KEPT * usual_lead > 0
    return Retest(float(np.mean(truth == predicted)), holds, by)


def _of_copies(data: Dataset, suspects: list[Suspect]) -> list[str]:
    """A caution about rows that look like replicates, unless a column has said whose they are."""
    if data.groups is not None or any(each.reason is Reason.SUBJECT for each in suspects):
        return []
    return list(filter(None, [data.units.doubt or _doubt_of_many_rows(data)]))


def _doubt_of_many_rows(data: Dataset) -> str:
    """A caution about near copies, for a table that is too long to be searched for them whole.

    Only a part is searched. A random sample would seldom hold both a row and its copy, so the rows
    are sorted along one direction, which puts copies side by side, and the first are taken.
    """
    if units.can_link(data.features) or 8 * data.features.size > MOST_BYTES_IN_MEMORY:
        return ""
    rows = np.argsort(units.sketch(data.features).sum(axis=1))[: units.MOST_ROWS_LINKED // 10]
    found = units.find_units(data.features[rows], data.labels[rows], None)
    too_many = f"Many rows are near copies, too many to pair up. So {units.ADVICE}"
    return too_many if found.kind == "near copies" else found.doubt
