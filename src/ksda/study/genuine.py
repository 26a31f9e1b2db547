"""The study of a one-class model: how many genuine samples it accepts, and others it rejects.

Only genuine rows ever train a model. All rows are dealt into folds, so an adulterated sample is
judged by a model that has not seen the genuine sample which it was made from.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from ksda._utils.arrays import Floats, Indices, Mask
from ksda._utils.guards import InputError
from ksda.core.rows import make_folds
from ksda.data import cells
from ksda.data.dataset import Dataset
from ksda.data.design import Units
from ksda.data.names import class_key, place_of_class
from ksda.data.notes import Note, quoted
from ksda.data.prepared import Prepared
from ksda.data.sets import as_codes, joined
from ksda.estimators.base import schema_of
from ksda.estimators.one_class import ENOUGH_UNITS, FEWEST_UNITS, OneClassKDA
from ksda.study.checks import Caution, Check
from ksda.study.designing import designed
from ksda.study.metrics import Answers, Estimate, Figures, as_table, auc, inflation_of, rate, wilson
from ksda.study.new_batch import keep_figures

OTHER = "other"
ACCEPTED, REJECTED = "genuine_accepted", "others_rejected"
N_FOLDS = 5
# Each fold's model must be left with enough, even if the largest fold is the one held out.
_FEWEST_HELD_OUT = math.ceil(FEWEST_UNITS * N_FOLDS / (N_FOLDS - 1))
_MOST_EXPLAINED = 2**22  # values. Beyond them, only the rejected rows that lie furthest are.


@dataclass(frozen=True, eq=False)
class Trial:
    """Each row's distance, as a multiple of the limit of a model that has not seen the row.

    `differences` has a line for each of the rejected rows that are `explained`: the share of its
    distance that lies in each column.
    """

    data: Prepared
    model: Any  # a fitted OneClassKDA
    is_genuine: Mask
    folds: Indices
    distances: Floats
    explained: Indices
    differences: Floats
    is_new_batch: bool = False
    checks: Sequence[Check] = ()  # as in `Results`, but this study checks no other columns

    @cached_property
    def answers(self) -> Answers:
        """The genuine are the first class and all others the second. Distances rank the rows."""
        rows = np.arange(self.data.n_rows)
        return Answers(
            np.array([self.model.genuine_, OTHER]),
            rows,
            np.zeros_like(rows),
            self.folds,
            self.data.units.numbers,
            truth=np.where(self.is_genuine, 0, 1),
            predicted=np.where(self.distances > 1, 1, 0),
            probabilities=np.column_stack([-self.distances, self.distances]),
            inflation=inflation_of(self.folds),
        )

    @cached_property
    def figures(self) -> Figures:
        """By metric and class, which is empty for the whole. Those without rows are left out."""
        answers, data = self.answers, self.data
        found = {
            (ACCEPTED, ""): self._accepted(),
            (REJECTED, ""): self._rejected(~self.is_genuine),
            ("auc", ""): auc(answers, np.intersect1d(answers.ranked_classes, 1)),
        }
        for label in np.unique(data.labels[~self.is_genuine]):
            found[REJECTED, str(data.classes[label])] = self._rejected(data.labels == label)
        return {key: each for key, each in found.items() if not np.isnan(each.value)}

    def _accepted(self) -> Estimate:
        """Wilson's upper end is too low near 1, so it is corrected for continuity."""
        found = rate(self.answers, self.answers.hits, self.is_genuine)
        size = max(self.n_genuine_units, 1) / self.answers.inflation
        return found._replace(
            high=max(found.high, wilson(min(found.value + 0.5 / size, 1), size)[1])
        )

    def _rejected(self, among: Mask) -> Estimate:
        """Others train no model, so they are independent tests. But each fold has another limit.

        So the interval also takes in that of the final model, which is the one that will be used.
        """
        answers = replace(self.answers, inflation=1.0)
        by_folds = rate(answers, answers.hits, among)
        final = rate(answers, self._is_finally_rejected, among)
        return Estimate(
            by_folds.value, min(by_folds.low, final.low), max(by_folds.high, final.high)
        )

    @cached_property
    def _is_finally_rejected(self) -> Mask:
        return self.distances > 1 if self.is_new_batch else self.model.predict(self.data) < 0

    def estimate(self, metric: str, label: int | None = None) -> Estimate | None:
        """A metric of all rows, or of the data's class at this place. None if it is undefined."""
        return self.figures.get((metric, "" if label is None else str(self.data.classes[label])))

    @property
    def separates(self) -> bool:
        area = self.estimate("auc")
        return area is not None and area.low > 0.5

    @property
    def n_genuine_units(self) -> int:
        return int(self.answers.class_units[0])

    @property
    def cautions(self) -> list[Caution]:
        found = [Caution(doubt)] if (doubt := self.data.units.doubt) else []
        if not self.is_new_batch and self.n_genuine_units < ENOUGH_UNITS:
            found.append(Caution("few genuine", n_rows=self.n_genuine_units, among=ENOUGH_UNITS))
        return found

    @property
    def metrics(self) -> pd.DataFrame:
        return as_table(self.figures)

    @property
    def held_out(self) -> pd.DataFrame:
        data, answers = self.data, self.answers
        columns = {"row": data.origin.index, "id": data.ids, "group": data.groups}
        columns |= {"fold": self.folds, "true": data.y}
        columns |= {"prediction": answers.classes[answers.predicted], "distance": self.distances}
        return pd.DataFrame({name: each for name, each in columns.items() if each is not None})


def authenticate(
    rows: Dataset, model: OneClassKDA, genuine: object, normalize: str | None, verbose: bool
) -> Trial:
    """`genuine` names a class. It may be None if there is only one, or if there are no labels."""
    rows = _with_labels(rows, genuine)
    name = _genuine_class(rows, genuine)
    data, model = _with_units(rows, name, model, normalize, verbose)
    is_genuine, units = data.y == name, data.units.numbers
    if (count := len(np.unique(units[is_genuine]))) < _FEWEST_HELD_OUT:
        raise InputError(
            f"A test needs at least {_FEWEST_HELD_OUT} independent samples of {str(name)!r}, and "
            f"about {ENOUGH_UNITS} for a sound limit, but there are {count}."
        )

    def fitted(trains: Mask) -> OneClassKDA:
        return clone(model).fit(data.take(np.flatnonzero(trains)))  # type: ignore[no-any-return]

    folds = _dealt(units, is_genuine)
    judges = (fitted(is_genuine & (folds != fold)) for fold in range(folds.max() + 1))
    return Trial(data, fitted(is_genuine), is_genuine, folds, *_judged(data, folds, judges))


def validate_genuine(model: OneClassKDA, data: Prepared, genuine: str | None = None) -> Trial:
    """Test a fitted model on new rows. Only if `genuine` is given may none of them be of it."""
    name = model.genuine_ if genuine is None else genuine
    is_genuine = np.array([class_key(str(each)) == class_key(name) for each in data.classes])
    if not is_genuine.any() and genuine != model.genuine_:
        raise InputError(
            f"None of the labels {quoted(data.classes)} is {name!r}. Name the genuine one in "
            f"--genuine. If all of these samples are others, give --genuine {model.genuine_!r}.",
            genuine=[*data.classes, model.genuine_],
        )
    if (batches := data.design.batch_numbers) is not None:  # the intervals allow for those too
        units = Units(joined(data.units.numbers, batches), "groups")
        data = replace(data, design=replace(data.design, units=units))
    folds = np.zeros(data.n_rows, np.intp)
    judged = _judged(data, folds, [model])
    return Trial(data, model, is_genuine[data.labels], folds, *judged, is_new_batch=True)


def remember_trial(trial: Trial, method: str) -> None:
    """Have the model keep its study's size and figures, as a classifier does."""
    genuine = trial.data.take(np.flatnonzero(trial.is_genuine))
    separates = None if trial.is_genuine.all() else trial.separates
    keep_figures(trial.model, genuine, trial.metrics, {"method": method, "separates": separates})


# --- Which rows are genuine, and which are held out together ---


def _with_labels(rows: Dataset, genuine: object) -> Dataset:
    """Rows without labels are all genuine, unless the name shows that some were overlooked."""
    if rows.y is not None:
        return rows
    name = "genuine" if genuine is None else str(genuine)
    frames = [rows.origin, *(table.frame for table in rows.tables.values())]
    words = (frame.select_dtypes(exclude="number").astype(str) for frame in frames)
    is_in_some = any(((each == name).any() & (each != name).any()).any() for each in words)
    if is_in_some or cells.is_number(name):
        raise InputError(
            f"No labels were found, so name the column of {name!r} in --target.", target=[]
        )
    notes = [note for note in rows.notes if note.kind != "no labels"]
    notes.append(Note("all genuine", value=name))
    return replace(rows, y=np.full(rows.n_rows, name), notes=notes)


def _genuine_class(rows: Dataset, genuine: object) -> Any:
    if genuine is None and len(rows.classes) > 1:
        problem = (
            f"Name the genuine class in --genuine (genuine= in Python): {quoted(rows.classes)}."
        )
        raise InputError(problem, genuine=map(str, rows.classes))
    name = rows.classes[0 if genuine is None else place_of_class(genuine, rows.classes, "genuine")]
    if genuine is not None and class_key(str(name)) == OTHER:
        raise InputError(f"The genuine class cannot be called {OTHER!r}, as all the rest are.")
    return name


def _with_units(
    rows: Dataset, name: object, model: OneClassKDA, normalize: str | None, verbose: bool
) -> tuple[Prepared, OneClassKDA]:
    """Batches are held out whole if the genuine fill enough, so the limit holds for new ones.

    Otherwise a sample from a batch without genuine ones might be rejected for its batch alone.
    """
    design, batches, is_genuine = rows.design, rows.design.batch_numbers, rows.y == name
    rows = replace(rows, design=replace(design, batches=None))
    if batches is None or not batches.any():
        return designed(rows, model, normalize=normalize, verbose=verbose)
    column = str(design.batch_column)
    units = batches if rows.groups is None else joined(as_codes(rows.groups), batches)
    if len(np.unique(units[is_genuine])) >= _FEWEST_HELD_OUT:
        note = Note("batches", int(batches.max()) + 1, [repr(column)])
        data, model = designed(rows, model, normalize=normalize, verbose=verbose)
        design = replace(design, units=Units(as_codes(units), "groups"))
        return replace(data, design=design, notes=[*data.notes, note]), model
    is_kept = np.isin(batches, batches[is_genuine])
    if not is_kept.all() and is_genuine[is_kept].all():
        raise InputError(
            f"No value of {column!r} holds both genuine samples and others, so those might be "
            f"rejected for their batch alone. Measure both in one batch, or the genuine in "
            f"{_FEWEST_HELD_OUT} or more. If {column!r} is no batch, give --batch none.",
            batch=["none"],
        )
    notes = [Note("known batches", len(np.unique(batches[is_kept])), [repr(column)])]
    if not is_kept.all():
        notes.append(Note("batches without genuine", int(np.sum(~is_kept)), value=column))
    rows = replace(rows.take(np.flatnonzero(is_kept)), notes=[*rows.notes, *notes])
    return designed(rows, model, normalize=normalize, verbose=verbose)


def _dealt(units: Indices, is_genuine: Mask) -> Indices:
    """Each row's fold. The units that hold genuine rows are spread evenly among the folds."""
    lacks_genuine = ~np.isin(units, units[is_genuine])
    return make_folds(as_codes(lacks_genuine), units, N_FOLDS, np.random.default_rng(0))


def _judged(
    data: Prepared, folds: Indices, judges: Iterable[Any]
) -> tuple[Floats, Indices, Floats]:
    """Each fold's rows by its own judge: their distances, and some of them with their reasons."""
    distances, explained = np.empty(data.n_rows), [np.empty(0, np.intp)]
    differences = [np.empty((0, data.schema.n_columns))]
    most = _MOST_EXPLAINED // (data.schema.n_columns * N_FOLDS) + 1
    for fold, judge in enumerate(judges):
        rows = np.flatnonzero(folds == fold)
        distances[rows] = judge.score_samples(data.take(rows)) / judge.offset_
        rows = rows[(distances[rows] > 1) & np.isfinite(distances[rows])]
        schema = schema_of(judge)
        if len(rows) and schema.network is None and schema.completion.keeps_columns:
            explained.append(rows[np.argsort(-distances[rows])[:most]])
            credits = judge.explain(data.take(explained[-1]))
            differences.append(credits / credits.sum(axis=1, keepdims=True))
    return distances, np.concatenate(explained), np.vstack(differences)
