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
from ksda._utils.arrays import MOST_BYTES_IN_MEMORY, is_sparse
from ksda._utils.guards import InputError
from ksda.data.batch_columns import ABSENT_BLOCKS
from ksda.data.dataset import SOLE, Dataset, as_dataset
from ksda.data.design import (
    MOST_ROWS_LINKED,
    NONE,
    Doubt,
    are_mixed,
    as_codes,
    can_hold_batches_out,
    can_link,
    find_replicates,
    find_units,
    sketch,
)
from ksda.data.notes import Note, quoted
from ksda.data.prepared import Prepared, prepare
from ksda.data.steps.normalizing import NORMALIZATIONS
from ksda.data.subjects import can_hold_out, without_names
from ksda.estimators.base import wishes_of
from ksda.study.columns import normalization_of, with_features
from ksda.study.folds import shares_dataset
from ksda.study.preparing import without_ids
from ksda.study.totals import (
    are_amounts,
    measurements,
    normalised,
    thinned,
    totals_go_with_the_class,
    why_normalise,
    with_equal_totals,
)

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
        validation.one_of("normalize", normalize, (*NORMALIZATIONS, NONE))
    data = testable(without_names(data))
    if paired:
        data = _with_pairs_only(data)
    if data.layouts and not shares_dataset(estimator):  # its cells may still be text such as <LOD
        data = replace(data, blocks=as_dataset(data.X, data.y).blocks)
    elif SOLE in data.tables and not shares_dataset(estimator):
        data = replace(data, blocks={SOLE: without_ids(data.tables[SOLE], estimator)})

    def prepared_with(method: str | None) -> Prepared:
        rows = prepare(data, replace(wishes_of(estimator), normalize=method), verbose=verbose)
        if is_sparse(rows.features):
            return rows
        return replace(rows, features=validation.as_numbers(rows.features))

    is_open = normalize is None and wishes_of(estimator).normalize is None
    method = normalize if normalize in NORMALIZATIONS else wishes_of(estimator).normalize
    prepared = with_replicates(prepared_with(None))
    if is_open and (note := why_normalise(prepared)):
        method, prepared = "total", replace(prepared, notes=[*prepared.notes, note])
    if method is None:
        return prepared, estimator
    if not shares_dataset(estimator):  # its model cannot store our step
        return with_equal_totals(thinned(prepared)), estimator
    prepared = normalised(thinned(prepared), prepared_with(method))
    if "normalize" in estimator.get_params(deep=False):
        estimator = clone(estimator).set_params(normalize=method)
    return prepared, estimator


def designed_for_all(data: Prepared, normalize: str | None) -> Prepared:
    """The same for `testable` rows and several estimators, none of which is changed."""
    if normalize is not None:
        validation.one_of("normalize", normalize, ("total", NONE))
    prepared = with_replicates(data)
    if normalize is None and totals_go_with_the_class(prepared):
        prepared, normalize = replace(prepared, notes=[*prepared.notes, Note("totals")]), "total"
    return with_equal_totals(thinned(prepared)) if normalize == "total" else prepared


# --- Batches ---


def testable(data: Rows) -> Rows:
    """With the way to allow for its batches, and without the rows that no test could be fair to.

    Batches are held out whole if there are enough. Otherwise the classes are compared within them,
    and a batch of one class offers nothing to compare.
    """
    if data.batch is not None and (is_unknown := np.asarray(data.batch, object) == "").any():
        note = Note("no batch", int(is_unknown.sum()), value=str(data.design.batch_column))
        data = replace(data.take(np.flatnonzero(~is_unknown)), notes=[*data.notes, note])
    design, batches = data.design, data.design.batch_numbers
    if design.subjects is not None:
        design = replace(design, subjects=np.asarray(design.subjects))
    if batches is None or not batches.any():
        subjects = None if np.array_equal(design.subjects, design.batches) else design.subjects
        return replace(
            data, design=replace(design, subjects=subjects, batches=None, is_within=False)
        )
    if np.array_equal(design.subjects, design.batches):  # as `ksda.read` gives them
        design = replace(design, subjects=None, column=None)
    column, labels = str(design.batch_column), data.labels
    if len(data.classes) < 2 or (not design.is_within and can_hold_batches_out(batches, labels)):
        note = Note("batches", int(batches.max()) + 1, [repr(column)])
        return replace(data, design=design, notes=[*data.notes, note])

    is_kept = are_mixed(batches, labels)
    if not is_kept.any():
        raise InputError(_why_no_figure(data))
    is_tested = np.isin(labels, labels[is_kept])
    data, notes = replace(data, design=design), list(data.notes)
    if lone := data.classes[np.unique(labels[~is_tested])].tolist():
        notes.append(Note("lone classes", int(np.sum(~is_tested)), list(map(str, lone)), column))
    if not design.is_within and can_hold_batches_out(batches[is_tested], labels[is_tested]):
        return testable(replace(data.take(np.flatnonzero(is_tested)), notes=notes))
    if n_left_out := int(np.sum(is_tested & ~is_kept)):
        notes.append(Note("lone batches", n_left_out, value=column))
    if column == ABSENT_BLOCKS:
        notes.append(Note("absent blocks"))
    else:
        notes.append(Note("within batches", len(np.unique(batches[is_kept])), [repr(column)]))
    design = replace(design, is_within=True, class_sizes=np.bincount(labels)[labels])
    data = replace(data, design=design, notes=notes)
    return data if is_kept.all() else data.take(np.flatnonzero(is_kept))


def _why_no_figure(data: Dataset) -> str:
    column = str(data.design.batch_column)
    owners = pd.Series(data.batch).groupby(data.y).unique()
    examples = "; ".join(f"{str(name)!r} in {quoted(own, 4)}" for name, own in owners[:3].items())
    if column == ABSENT_BLOCKS:
        return (
            f"No two classes have the same blocks ({examples}), so the blocks that a sample has "
            "give its class away. Study only the blocks that all classes have."
        )
    return (
        f"Class and batch cannot be told apart: no value of {column!r} holds two classes "
        f"({examples}). Any difference may come from the batches alone, so there is no figure to "
        "give. To settle it, measure some samples of each class in one batch, or each class in at "
        f'least three. If {column!r} is no batch, give --batch none (batch="none" in Python).'
    )


# --- Replicates that no column names ---


def with_replicates(data: Prepared) -> Prepared:
    """Rows that lie in small, tight clusters are held out together, as one sample's replicates."""
    units, features = data.units, data.features
    if data.groups is not None:
        return data
    if not data.design.may_group:
        return replace(data, design=replace(data.design, units=units._replace(doubt=None)))
    if units.doubt is Doubt.CLUSTERS:
        found = find_replicates(features, data.labels)
        if can_hold_out(found.numbers, data.labels):
            notes = [*data.notes, Note("replicates", int(found.numbers.max()) + 1)]
            return replace(data, design=replace(data.design, units=found), notes=notes)
    if not units.doubt and not can_link(features) and 8 * features.size <= MOST_BYTES_IN_MEMORY:
        # The table was too long to be searched for near copies, so a part is searched now. A random
        # sample would seldom hold both a row and its copy. So the rows are sorted along one
        # direction, which puts copies side by side, and the first are taken.
        rows = np.argsort(sketch(features).sum(axis=1))[: MOST_ROWS_LINKED // 10]
        if find_units(features[rows], data.labels[rows], None).kind == "near copies":
            raise InputError(
                "Many rows are near copies of others, and too many to pair up, so a test would "
                "flatter the model. Name each row's sample in --groups (groups= in Python). If new "
                "rows will be near these too, give --groups none."
            )
    return data.changed()


# --- Pairs ---


def _with_pairs_only(data: Dataset) -> Dataset:
    """A subject of one class has not changed, and would have nothing left without its mean."""
    if data.groups is None:
        raise InputError(
            "--paired asks how each subject changed, but no subjects were found. Name their column "
            "in --groups (groups= in Python)."
        )
    subjects = as_codes(data.groups)
    is_kept = are_mixed(subjects, data.labels)
    n_subjects = len(np.unique(subjects[is_kept]))
    if n_subjects < 2:
        raise InputError(
            f"--paired needs subjects with samples of several classes, but there are {n_subjects}."
        )
    notes = [Note("paired", n_subjects)]
    if len(np.unique(np.c_[subjects, data.labels], axis=0)) < data.n_rows:
        notes.insert(0, Note("replicates of pairs"))
    if not is_kept.all():
        data = data.take(np.flatnonzero(is_kept))
        notes.append(Note("unpaired", int(np.sum(~is_kept))))
    design = replace(data.design, is_paired=True)
    return replace(data, design=design, notes=[*data.notes, *notes])


def as_changes(data: Prepared) -> Prepared:
    """A row for each subject and class, with the subject's mean taken out.

    Counts and intensities change by factors, so their logarithms are taken first. Replicates are
    averaged, and equally many for each of a subject's classes. Otherwise the size of a change would
    give away the class that has more.
    """
    subjects = data.units.numbers
    cells = pd.Series(as_codes(subjects * len(data.classes) + data.labels))
    fewest = cells.groupby(cells).transform("size").groupby(subjects).transform("min")
    is_used = (cells.groupby(cells).cumcount() < fewest).to_numpy()
    first = np.sort(np.unique(cells, return_index=True)[1])
    features = np.array(validation.as_numbers(data.features), dtype=np.float64)
    changes, is_normalized = features[first], normalization_of(data.schema) is not None
    for places in measurements(data):
        values = features[:, places]
        if not is_normalized and are_amounts(data, places):
            values = np.log1p(values.clip(0) / np.nanmin(values[values > 0]))
        means = pd.DataFrame(values[is_used]).groupby(cells[is_used].to_numpy()).mean()
        means = means.loc[cells[first]]
        changes[:, places] = means - means.groupby(subjects[first]).transform("mean")
    return with_features(data.take(first), changes, np.concatenate(measurements(data)))
