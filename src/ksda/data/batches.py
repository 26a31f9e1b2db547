"""Finding the batches: the plates, sites or days in which the rows were measured.

A model that learns which plate a row came from can seem to know its class. So a column that is
named like a batch becomes part of the design if it goes with the class, or if it shows in the
measurements. One that does neither can do no harm, and is left alone.
"""

import warnings
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from ksda._utils.arrays import Floats, Indices
from ksda._utils.guards import InputError
from ksda.data import cells
from ksda.data.batch_columns import Candidate, Source, candidates_of, is_named_like_a_batch
from ksda.data.dataset import Dataset
from ksda.data.design import (
    NONE,
    Design,
    are_mixed,
    as_codes,
    can_hold_batches_out,
    shuffled_within,
    sketch,
)
from ksda.data.names import match_names
from ksda.data.notes import Note, listed
from ksda.data.prepared import prepare, prepare_for
from ksda.data.schema import Schema
from ksda.data.steps import Wishes
from ksda.data.subjects import (
    FALSE_ALARMS,
    are_alike,
    as_sets,
    independent_rows,
    joined,
    lies_within,
    names_subjects,
    predicts,
    with_subjects,
)
from ksda.data.table import Role

# Groups that are so few and so large are batches, unless their name says that they are subjects.
_MOST_GROUPS, _FEWEST_ROWS = 20, 10
_RAREST_SHARE = 0.03  # of the largest class
_LEAST_AGREEMENT = 0.5  # the cosine between the ways in which a batch shifts two classes
_SHUFFLES, _MOST_SHUFFLED = 999, 1000  # how often, and how many observations


def with_sets(
    data: Dataset,
    may_group: bool,
    batch: str | None,
    kept: Collection[str] = (),
    schema: Schema | None = None,
) -> Dataset:
    """With its subjects and its batches, whether those were given or are found.

    `batch` names a column, or is "none". Columns that are `kept` stay features, and a fitted
    model's new rows come with its `schema`.
    """
    design = Design(data.groups, data.design.column, may_group=may_group)
    data = replace(data, design=design)
    if batch not in (None, NONE):
        data = _with_column(data, str(batch))
    elif batch is None and _groups_are_batches(data):
        column = design.column or "groups"
        data = replace(data, design=Design(batches=design.subjects, batch_column=column))
    if may_group:
        data = _with_subjects(data, schema, [*kept, *filter(None, [data.design.batch_column])])
    if batch == NONE or data.y is None:
        return data
    return _with_found_batches(data, _Search(data, schema), kept)


def _with_subjects(data: Dataset, schema: Schema | None, kept: Collection[str]) -> Dataset:
    """Groups that it has already stay as they are, unless they would part a subject's rows."""
    found = with_subjects(data, schema, kept)
    if data.groups is not None and len(pd.unique(found.groups)) == len(pd.unique(data.groups)):
        return replace(found, design=data.design, notes=data.notes)
    return found


def _with_column(data: Dataset, asked: str) -> Dataset:
    """With the batches that the user named, among the origin or the features."""
    known = [*map(str, data.origin), *(name for t in data.tables.values() for name in t.names)]
    name = match_names([asked], dict.fromkeys(known), "The data").get(asked)
    if name is None:
        raise InputError(
            f"There is no column {asked!r} to take the batches from. The samples are described "
            f"by: {listed(list(map(str, data.origin))) or 'no columns'}."
        )
    if name not in data.origin:
        data = data.with_roles({name: Role.ORIGIN})
    names = cells.texts(data.origin[name])
    if n_empty := int(np.sum(names == "")):
        raise InputError(
            f"{n_empty:,} row(s) have no batch in {name!r}. Fill them, or remove them."
        )
    return replace(data, design=replace(data.design, batches=names, batch_column=name))


def _groups_are_batches(data: Dataset) -> bool:
    """Whether the groups that the user gave are named like batches, or are few, large and mixed."""
    column = data.design.column or ""
    were_found = any(note.kind == "subjects" for note in data.notes)
    if data.groups is None or were_found or names_subjects(column):
        return False
    codes = as_codes(data.groups)
    count = codes.max() + 1
    are_large = 1 < count <= _MOST_GROUPS and data.n_rows >= _FEWEST_ROWS * count
    are_mixed_up = bool(are_large and are_mixed(codes, data.labels).any())
    return are_mixed_up or is_named_like_a_batch(column)


# --- The search ---


def _with_found_batches(data: Dataset, search: "_Search", kept: Collection[str]) -> Dataset:
    """The batches that it has, or else those found, allowing for all that go with the class."""
    given = data.batch is not None and [Candidate(str(data.design.batch_column), data.batch)]
    taken = given or search.linked[:1] or search.showing()[:1]
    if not taken:
        return data
    batches, labels, rows = taken[0], data.labels, search.rows
    for other in search.linked:
        parts = (rows[batches.codes[rows] == code] for code in range(batches.count))
        if not any(predicts(other.codes[own], labels[own], search.level) for own in parts):
            continue
        taken.append(other)
        sets = joined(search.units, as_sets(other.codes))
        if _can_be_held_out(other, labels) and can_hold_batches_out(sets, labels):
            names = np.char.add("group ", (sets + 1).astype(str))
            design = replace(data.design, subjects=names, column=data.design.column or other.column)
            notes = [*data.notes, Note("second batches", other.count, [repr(other.column)])]
            data, search.units = replace(data, design=design, notes=notes), sets
        else:  # only rows that share both can be compared
            is_known = (batches.codes >= 0) & (other.codes >= 0)
            names = np.char.add(batches.names.astype(str), ", " + other.names).astype(object)
            column = f"{batches.column} and {other.column}"
            batches = Candidate(column, np.where(is_known, names, ""), Source.CROSSED)

    features = [each.column for each in taken if each.source is Source.FEATURE]
    if hidden := dict.fromkeys(set(features) - set(kept), Role.ORIGIN):
        data = data.with_roles(hidden)
    if search.were_mistaken_for_subjects(batches):
        notes = [note for note in data.notes if note.kind != "subjects"]
        data = replace(data, design=Design(), notes=notes)
    design = replace(data.design, batches=batches.names, batch_column=batches.column)
    return replace(data, design=replace(design, is_within=not batches.is_named))


def _can_be_held_out(each: Candidate, labels: Indices) -> bool:
    """Stretches of a drift cannot, since their neighbours give them away."""
    is_known = each.codes >= 0
    return each.is_named and can_hold_batches_out(each.codes[is_known], labels[is_known])


class _Search:
    """Tests of the candidates. The features are made only if some test needs them."""

    def __init__(self, data: Dataset, schema: Schema | None) -> None:
        self.data, self.schema, self.labels = data, schema, data.labels
        self.units = np.arange(data.n_rows) if data.groups is None else as_codes(data.groups)
        # The rows of a subject are held out together anyway, so batches within one need nothing.
        found = candidates_of(data, may_be_features=schema is None)
        self.candidates = [each for each in found if not lies_within(each.codes, self.units)]
        self.level = FALSE_ALARMS / max(len(self.candidates), 1)

    @cached_property
    def rows(self) -> Indices:
        """Those that a test may count. Two rows of a rare class could share a batch by luck."""
        rows = independent_rows(self.labels, self.units)
        sizes = np.bincount(self.labels[rows])[self.labels[rows]]
        return np.asarray(rows[sizes >= _RAREST_SHARE * sizes.max()])

    @cached_property
    def linked(self) -> list[Candidate]:
        """Those that go with the class. The one that calls for the strictest design is first."""

        def strictness(each: Candidate) -> tuple[bool, bool, int]:
            is_known, is_held_out = each.codes >= 0, _can_be_held_out(each, self.labels)
            is_mixed = are_mixed(each.codes[is_known], self.labels[is_known]).any()
            return is_held_out, bool(is_mixed and not is_held_out), each.count

        found = [self._in_turn(each) for each in self.candidates if self._is_linked(each)]
        return sorted(found, key=strictness)

    def showing(self) -> list[Candidate]:
        """Those that show in the measurements, the coarsest first.

        Small batches that do not go with the class are too many to mislead, whatever they show.
        """
        large = (each for each in self.candidates if _FEWEST_ROWS * each.count <= len(self.units))
        found = [each for each in large if each.is_named and self._shows(each, self.units)]
        found += filter(self.were_mistaken_for_subjects, self.candidates)
        return sorted(found, key=lambda each: each.count)

    def were_mistaken_for_subjects(self, each: Candidate) -> bool:
        """Whether the subjects that were found are only each class's rows of these batches."""
        were_found = any(note.kind == "subjects" for note in self.data.notes)
        if not were_found or each.source is not Source.WORD:
            return False
        parts = as_codes(each.codes * len(self.units) + self.labels)
        is_same = lies_within(parts, self.units) and lies_within(self.units, parts)
        return is_same and self._shifts_all_classes(each)

    def _is_linked(self, each: Candidate) -> bool:
        codes, labels, is_known = each.codes, self.labels, each.codes >= 0
        is_copy = lies_within(labels[is_known], codes[is_known]) and lies_within(codes, labels)
        if not (is_copy or predicts(codes[self.rows], labels[self.rows], self.level)):
            return False
        # Tables are often sorted by class, and IDs often spell it out. So an order or a word counts
        # only if the measurements follow it.
        if each.source is Source.RANGES:
            return self._drifts(each)
        return each.source is not Source.WORD or self._shifts_all_classes(each)

    def _in_turn(self, each: Candidate) -> Candidate:
        """Classes that were measured one after the other have no stretch of the drift in common."""
        if each.amounts is None:
            return each
        spans = pd.Series(each.amounts).groupby(self.labels).agg(["min", "max"]).sort_values("min")
        if (spans["min"].to_numpy()[1:] <= spans["max"].to_numpy()[:-1]).any():
            return each
        turns = np.char.add("stretch ", (np.argsort(spans.index) + 1).astype(str)).astype(object)
        return replace(each, names=turns[self.labels])

    @cached_property
    def _points(self) -> Floats:
        """A sketch of the features, less any candidate, whose own values would make rows alike."""
        features = [each.column for each in self.candidates if each.source is Source.FEATURE]
        with warnings.catch_warnings(action="ignore"):  # the fit will give the same warnings
            if self.schema is not None:
                return sketch(prepare_for(self.schema, self.data).features)
            rest = self.data.with_roles(dict.fromkeys(features, Role.ORIGIN))
            return sketch(prepare(rest, Wishes()).features)

    def _shows(self, each: Candidate, units: Indices) -> bool:
        """Whether classmates in one batch are more alike than in two.

        So a batch in which the classes differ in their own way shows too, even if its mean is the
        usual one. A subject's rows are alike anywhere, so each counts once in a batch.
        """
        classmates = as_codes(as_sets(each.codes) * len(units) + self.labels)
        visits = as_codes(units * len(units) + classmates)
        # With a few large sets, chance likeness has a longer tail than the test allows for.
        return are_alike(self._points, classmates, visits, self.labels, self.level / 10)

    def _shifts_all_classes(self, each: Candidate) -> bool:
        """Whether it moves every class in one way, as a batch does and two subjects do not."""
        is_crossed = not lies_within(self.units, each.codes)  # as a subject's visits are
        if is_crossed or not are_mixed(each.codes, self.labels).any():
            return False
        means = pd.DataFrame(self._points).groupby([self.labels, each.codes]).mean()
        shifts = means - means.groupby(level=0).transform("mean")
        directions = normalize(shifts.unstack().fillna(0).to_numpy())
        cosines = (directions @ directions.T)[np.triu_indices(len(directions), 1)]
        return bool(cosines.mean() > _LEAST_AGREEMENT) and self._shows(
            each, np.arange(len(self.units))
        )

    def _drifts(self, each: Candidate) -> bool:
        """Whether classmates' measurements change steadily with their date or their order.

        Those of one date, or of one subject, are alike in any case, so they count once.
        """
        table = pd.DataFrame(self._points).assign(time=pd.Series(each.amounts).rank())
        table = table.groupby([self.labels, self.units]).mean()
        table = table.groupby([table.index.get_level_values(0), table["time"].to_numpy()]).mean()
        table = table[:: len(table) // _MOST_SHUFFLED + 1]
        labels = table.index.get_level_values(0).to_numpy()
        centred = table - table.groupby(labels).transform("mean")
        times, random = centred.pop("time").to_numpy(), np.random.default_rng(0)
        orders = [times, *(shuffled_within(times, labels, random) for _ in range(_SHUFFLES))]
        slopes = np.linalg.norm(np.array(orders) @ centred.to_numpy(), axis=1)
        return bool(np.mean(slopes >= slopes[0]) <= max(self.level, 2 / _SHUFFLES))
