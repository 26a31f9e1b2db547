"""Settling a study's design before anything is fitted, and acting on it.

The data set knows its subjects and batches by now. Here it is decided how the batches are allowed
for and which rows cannot be tested at all, and the features are made fit for a fair test. Each
decision leaves a note, so that it can be said in one line.
"""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import clone

from ksda._utils import validation
from ksda._utils.arrays import is_sparse
from ksda._utils.guards import InputError
from ksda.data import sets
from ksda.data.batches import ABSENT_BLOCKS
from ksda.data.dataset import SOLE, Dataset, as_dataset
from ksda.data.design import NONE, Doubt, find_replicates, has_too_many_to_link
from ksda.data.notes import Note, quoted
from ksda.data.prepared import Prepared, prepare
from ksda.data.steps.normalizing import NORMALIZATIONS
from ksda.data.subjects import without_names
from ksda.estimators.base import wishes_of
from ksda.study import totals
from ksda.study.columns import normalization_of, with_features
from ksda.study.folds import shares_dataset
from ksda.study.preparing import without_ids

Rows = TypeVar("Rows", bound=Dataset)


def designed(
    data: Dataset,
    estimator: Any,
    paired: bool = False,
    normalize: str | None = None,
    verbose: bool = False,
) -> tuple[Prepared, Any]:
    """The rows that can be tested, after the steps that all folds share; and what to fit to them.

    That is the estimator itself, or a copy of it that normalises.
    """
    if normalize is not None:
        validation.one_of("normalize", normalize, [*NORMALIZATIONS, NONE])
    data, wishes = testable(without_names(data)), wishes_of(estimator)
    if paired:
        data = _with_pairs_only(data)
    if data.layouts and not shares_dataset(estimator):  # its cells may still be text such as <LOD
        data = replace(data, blocks=as_dataset(data.X, data.y).blocks)
    elif SOLE in data.tables and not shares_dataset(estimator):
        data = replace(data, blocks={SOLE: without_ids(data.tables[SOLE], estimator)})

    def prepared_with(method: str | None) -> Prepared:
        rows = prepare(data, replace(wishes, normalize=method), verbose=verbose)
        if is_sparse(rows.features):
            return rows
        return replace(rows, features=validation.as_numbers(rows.features))

    asked = normalize if normalize in NORMALIZATIONS else wishes.normalize or normalize
    counts, method = totals.to_normalise(with_replicates(prepared_with(None)), asked)
    if method is None:
        return counts, estimator
    if not shares_dataset(estimator):  # its model cannot store our step
        return totals.with_equal_totals(counts), estimator
    if "normalize" in estimator.get_params(deep=False):
        estimator = clone(estimator).set_params(normalize=method)
    return totals.normalised(counts, prepared_with(method)), estimator


def designed_for_all(data: Prepared, normalize: str | None) -> Prepared:
    """The same for `testable` rows and several estimators, none of which is changed."""
    if normalize is not None:
        validation.one_of("normalize", normalize, ["total", NONE])
    counts, method = totals.to_normalise(with_replicates(data), normalize)
    return counts if method is None else totals.with_equal_totals(counts)


# --- Batches ---


def testable(data: Rows) -> Rows:
    """With the way to allow for its batches, and without the rows that no test could be fair to.

    Batches are held out whole if there are enough. Otherwise the classes are compared within them,
    and a batch of one class offers nothing to compare.
    """
    if data.batch is not None and (is_unknown := np.asarray(data.batch, object) == "").any():
        note = Note("no batch", int(is_unknown.sum()), value=str(data.design.batch_column))
        data = data.take(np.flatnonzero(~is_unknown)).redesigned(note)
    data = replace(data, design=data.design.as_found())
    batches, column, labels = data.design.batch_numbers, str(data.design.batch_column), data.labels
    if batches is None or not batches.any():
        return data.redesigned(batches=None, is_within=False)
    may_hold_out = not data.design.is_within
    if len(data.classes) < 2 or (may_hold_out and sets.can_hold_batches_out(batches, labels)):
        return data.redesigned(Note("batches", int(batches.max()) + 1, [repr(column)]))

    is_kept = sets.are_mixed(batches, labels)
    if not is_kept.any():
        raise _no_figure(data)
    is_tested = np.isin(labels, labels[is_kept])
    if lone := list(map(str, data.classes[np.unique(labels[~is_tested])])):
        data = data.redesigned(Note("lone classes", int(np.sum(~is_tested)), lone, column))
    if may_hold_out and sets.can_hold_batches_out(batches[is_tested], labels[is_tested]):
        return testable(data.take(np.flatnonzero(is_tested)))
    if n_left_out := int(np.sum(is_tested & ~is_kept)):
        data = data.redesigned(Note("lone batches", n_left_out, value=column))
    note = Note("within batches", len(np.unique(batches[is_kept])), [repr(column)])
    note = Note("absent blocks") if column == ABSENT_BLOCKS else note
    data = data.redesigned(note, is_within=True, class_sizes=np.bincount(labels)[labels])
    return data if is_kept.all() else data.take(np.flatnonzero(is_kept))


def _no_figure(data: Dataset) -> InputError:
    column = str(data.design.batch_column)
    owners = pd.Series(data.batch).groupby(data.y).unique()
    examples = "; ".join(f"{str(name)!r} in {quoted(own, 4)}" for name, own in owners[:3].items())
    if column == ABSENT_BLOCKS:
        return InputError(
            f"No two classes have the same blocks ({examples}), so the blocks that a sample has "
            "give its class away. Study only the blocks that all classes have."
        )
    return InputError(
        f"Class and batch cannot be told apart: no value of {column!r} holds two classes "
        f"({examples}). Any difference may come from the batches alone, so there is no figure to "
        "give. To settle it, measure some samples of each class in one batch, or each class in at "
        f'least three. If {column!r} is no batch, give --batch none (batch="none" in Python).',
        batch=[NONE],
    )


# --- Replicates that no column names ---


def with_replicates(data: Prepared) -> Prepared:
    """Rows that lie in small, tight clusters are held out together, as one sample's replicates."""
    units, features = data.units, data.features
    if data.groups is not None:
        return data
    if not data.design.may_group:
        return data.redesigned(units=units._replace(doubt=None))
    if units.doubt is Doubt.CLUSTERS:
        found = find_replicates(features, data.labels)
        if sets.can_hold_out(found.numbers, data.labels):
            return data.redesigned(Note("replicates", int(found.numbers.max()) + 1), units=found)
    if not units.doubt and has_too_many_to_link(features, data.labels):
        raise InputError(
            "Many rows are near copies of others, and too many to pair up, so a test would flatter "
            "the model. Name each row's sample in --groups (groups= in Python). If new rows will "
            "be near these too, give --groups none.",
            groups=[NONE],
        )
    return data.changed()


# --- Pairs ---


def _with_pairs_only(data: Dataset) -> Dataset:
    """A subject of one class has not changed, and would have nothing left without its mean."""
    choices: dict[str, Any] = {"groups": data.origin.columns, "paired": [None]}
    if data.groups is None:
        raise InputError(
            "--paired asks how each subject changed, but no subjects were found. Name their column "
            "in --groups (groups= in Python).",
            **choices,
        )
    subjects = sets.as_codes(data.groups)
    is_kept = sets.are_mixed(subjects, data.labels)
    if (count := len(np.unique(subjects[is_kept]))) < 2:
        problem = f"--paired needs subjects with samples of several classes, but there are {count}."
        raise InputError(problem, **choices)
    if sets.combined(subjects, data.labels).max() + 1 < data.n_rows:
        data = data.redesigned(Note("replicates of pairs"))
    data = data.redesigned(Note("paired", count), is_paired=True)
    if is_kept.all():
        return data
    return data.take(np.flatnonzero(is_kept)).redesigned(Note("unpaired", int(np.sum(~is_kept))))


def as_changes(data: Prepared) -> Prepared:
    """A row for each subject and class, with the subject's mean taken out.

    Counts and intensities change by factors, so their logarithms are taken first. Replicates are
    averaged, and equally many for each of a subject's classes. Otherwise the size of a change would
    give away the class that has more.
    """
    subjects = data.units.numbers
    cells = pd.Series(sets.combined(subjects, data.labels))
    fewest = cells.groupby(cells).transform("size").groupby(subjects).transform("min")
    is_used = (cells.groupby(cells).cumcount() < fewest).to_numpy()
    first = np.sort(sets.first_rows(cells))
    features = np.array(validation.as_numbers(data.features), dtype=np.float64)
    changes, is_normalized = features[first], normalization_of(data.schema) is not None
    for places in totals.measurements(data):
        values = features[:, places]
        if not is_normalized and totals.are_amounts(data, places):
            values = np.log1p(values.clip(0) / np.nanmin(values[values > 0]))
        means = pd.DataFrame(values[is_used]).groupby(cells[is_used].to_numpy()).mean()
        changes[:, places] = sets.centred(means.loc[cells[first]].to_numpy(), subjects[first])
    return with_features(data.take(first), changes, np.concatenate(totals.measurements(data)))
