"""Finding the batches: the plates, sites or days in which the rows were measured.

A model that learns which plate a row came from can seem to know its class. So a column that is
named like a batch becomes part of the design if it goes with the class, or if it shows in the
measurements. One that does neither can do no harm, and is left alone.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from ksda._utils.arrays import Floats, Indices
from ksda._utils.guards import InputError
from ksda.data import cells, sets
from ksda.data.absence import blocks_held
from ksda.data.dataset import Dataset
from ksda.data.design import NONE, Design, sketch
from ksda.data.names import Name, batches_in, is_named_like_a_batch, names_subjects
from ksda.data.notes import Note
from ksda.data.schema import Schema
from ksda.data.subjects import features_to_search, with_subjects
from ksda.data.table import Role
from ksda.data.traits import RANGES, STEM, Source, Trait, column_named, described_by

ABSENT_BLOCKS = "the blocks that a sample has"
_NAMED = (Source.COLUMN, Source.FEATURE)  # batches by name. Only these may be held out whole.
_MOST_EMPTY = 0.5  # of a class's cells. A column with more describes the others, as a relapse does.
_MOST_WORDS = 3  # a part of an ID with more values can be held out, as the subjects are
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
    data = replace(data, design=Design(data.groups, data.design.column, may_group=may_group))
    if batch not in (None, NONE):
        data = _with_column(data, str(batch))
    elif batch is None and _groups_are_batches(data):
        column = data.design.column or "groups"
        data = replace(data, design=Design(batches=data.groups, batch_column=column))
    if may_group:
        data = with_subjects(data, schema, [*kept, *filter(None, [data.design.batch_column])])
    if batch == NONE or data.y is None:
        return data
    return _Search(data, schema).with_batches(kept)


def regrouped(data: Dataset, design: Design) -> Dataset:
    """Any note of the subjects that were found is then no longer true."""
    return replace(data, design=design, notes=[n for n in data.notes if n.kind != "subjects"])


def _with_column(data: Dataset, asked: str) -> Dataset:
    """With the batches that the user named, among the origin or the features."""
    name, names = column_named(data, asked, "batch")
    if n_empty := int(np.sum(names == "")):
        problem = f"{n_empty:,} row(s) have no batch in {name!r}. Fill them, or remove them."
        raise InputError(problem, batch=[NONE])
    data = data if name in data.origin else data.with_roles({name: Role.ORIGIN})
    return data.redesigned(batches=names, batch_column=name)


def _groups_are_batches(data: Dataset) -> bool:
    """Whether the groups that the user gave are named like batches, or are few, large and mixed."""
    column = data.design.column or ""
    if data.groups is None or data.has_note("subjects") or names_subjects(column):
        return False
    codes = sets.as_codes(data.groups)
    count = codes.max() + 1
    are_large = 1 < count <= _MOST_GROUPS and data.n_rows >= _FEWEST_ROWS * count
    are_mixed_up = bool(are_large and sets.are_mixed(codes, data.labels).any())
    return are_mixed_up or is_named_like_a_batch(column)


# --- The candidates, going by names alone ---


def _candidates(data: Dataset, *, may_be_features: bool) -> Iterator[Trait]:
    """A fitted model's features are settled, so none of them may be a batch."""
    dates = [name for name, role in data.left_out.items() if role is Role.DATE]
    for trait in described_by(data):
        is_date = trait.name in dates and not Name.OF_THE_SUBJECT.fits(trait.name)
        # Among the features, a bare "day" or "year" is more often a predictor than a batch.
        may_be_taken = may_be_features and not Name.PERIOD.fits(trait.name)
        is_free = trait.source is Source.COLUMN or may_be_taken
        if is_free and (is_date or is_named_like_a_batch(trait.name)):
            yield from _of_column(trait, data)
    for column in dict.fromkeys([*data.id_names, *({"file"} & set(data.origin))]):
        yield from _inside_ids(column + STEM, cells.texts(data.origin[column]))
    if (held := blocks_held(data)) is not None:
        yield Trait(ABSENT_BLOCKS, held, Source.OTHER)


def _of_column(trait: Trait, data: Dataset) -> Iterator[Trait]:
    """Its values if they repeat, and its ranges if they have an order."""
    values = trait.values
    no_values = [text for text in values if Name.UNKNOWN.fits(text) or text.casefold() == "none"]
    names = np.where(cells.are_among(trait.texts, no_values), "", trait.texts)
    if pd.Series(names == "").groupby(data.labels).mean().max() > _MOST_EMPTY:
        return
    # A cohort called Healthy, or a site called colon beside a class of that name, is the class.
    classes = {str(name).casefold() for name in data.classes}
    words = (value for value in values if any(map(str.isalpha, value)) and len(value) > 1)
    if any(word.casefold() in classes or Name.NEGATIVE.fits(word) for word in words):
        return
    repeats = 2 * trait.n_values <= data.n_rows
    if repeats:
        yield replace(trait, texts=names)
    # The numbers of plates are only their names, and may say nothing of their order.
    has_order = not repeats or cells.is_date(values[-1]) or Name.DATE.fits(trait.name)
    if has_order and (ranges := trait.ranges) is not None:
        quarters = np.array([*(f"quarter {n + 1}" for n in range(RANGES)), ""], object)[ranges]
        yield Trait(f"{trait.name} (quarters)", quarters, Source.RANGES, order=trait.amounts)


def _inside_ids(column: str, ids: Any) -> Iterator[Trait]:
    """The batches in IDs and paths, such as plate2_S17, LON-0017 and case/day1/17.txt."""
    named = batches_in(ids)
    if named is not None and 1 < len(set(named)) <= len(ids) / 2:
        yield Trait(column, named)
        return
    words = pd.DataFrame([re.findall(r"[^\W_]+", text.casefold()) for text in ids])
    for _, own in words.dropna(axis=1).items():
        values = own.unique()
        if 1 < len(values) <= _MOST_WORDS and not any(map(names_subjects, values)):
            yield Trait(column, own.to_numpy(object), Source.WORD)


# --- The search ---


class _Search:
    """Tests of the candidates. The features are made only if some test needs them."""

    def __init__(self, data: Dataset, schema: Schema | None) -> None:
        self.data, self.schema, self.labels = data, schema, data.labels
        self.units = np.arange(data.n_rows) if data.groups is None else sets.as_codes(data.groups)
        # The rows of a subject are held out together anyway, so batches within one need nothing.
        found = _candidates(data, may_be_features=schema is None)
        self.candidates = [each for each in found if not sets.lies_within(each.codes, self.units)]
        self.level = sets.FALSE_ALARMS / max(len(self.candidates), 1)

    def with_batches(self, kept: Collection[str]) -> Dataset:
        """Those that the data has, or else those found, allowing for all that go with the class."""
        data, labels = self.data, self.labels
        linked = [self._in_turn(each) for each in self.candidates if self._is_linked(each)]
        linked.sort(key=self._laxity)
        given = [] if data.batch is None else [Trait(str(data.design.batch_column), data.batch)]
        taken = given or linked[:1] or self._showing()[:1]
        if not taken:
            return data
        batches, rows = taken[0], self.rows
        for other in linked:
            parts = (rows[batches.codes[rows] == code] for code in range(batches.n_values))
            if not any(sets.predicts(other.codes[own], labels[own], self.level) for own in parts):
                continue
            taken.append(other)
            larger = sets.joined(self.units, sets.as_sets(other.codes))
            if self._can_be_held_out(other) and sets.can_hold_batches_out(larger, labels):
                self.units, names = larger, np.char.add("group ", (larger + 1).astype(str))
                note = Note("second batches", other.n_values, [repr(other.name)])
                column = data.design.column or other.name
                data = data.redesigned(note, subjects=names, column=column)
            else:  # only rows that share both can be compared
                both = np.char.add(batches.texts.astype(str), ", " + other.texts).astype(object)
                both[(batches.codes < 0) | (other.codes < 0)] = ""
                batches = Trait(f"{batches.name} and {other.name}", both, Source.OTHER)

        features = {each.name for each in taken if each.source is Source.FEATURE}
        if hidden := features - set(kept):
            data = data.with_roles(dict.fromkeys(hidden, Role.ORIGIN))
        if self._were_mistaken_for_subjects(batches):
            data = regrouped(data, Design())
        data = data.redesigned(batches=batches.texts, batch_column=batches.name)
        return data.redesigned(is_within=batches.source not in _NAMED)

    @cached_property
    def rows(self) -> Indices:
        """Those that a test may count. Two rows of a rare class could share a batch by luck."""
        rows = sets.independent_rows(self.labels, self.units)
        sizes = np.bincount(self.labels[rows])[self.labels[rows]]
        return np.asarray(rows[sizes >= _RAREST_SHARE * sizes.max()])

    def _laxity(self, each: Trait) -> tuple[bool, bool, int]:
        """It is least for the candidate that calls for the strictest design."""
        is_held_out = self._can_be_held_out(each)
        is_mixed = not sets.lies_within(each.codes, self.labels)
        return is_held_out, is_mixed and not is_held_out, each.n_values

    def _can_be_held_out(self, each: Trait) -> bool:
        """Stretches of a drift cannot, since their neighbours give them away."""
        return each.source in _NAMED and sets.can_hold_batches_out(*self._where_known(each))

    def _where_known(self, each: Trait) -> tuple[Indices, Indices]:
        """The batches and the labels of the rows that have a batch."""
        return each.codes[each.codes >= 0], self.labels[each.codes >= 0]

    def _showing(self) -> list[Trait]:
        """Those that show in the measurements, the coarsest first.

        Small batches that do not go with the class are too many to mislead, whatever they show.
        """
        named = [each for each in self.candidates if each.source in _NAMED]
        large = [each for each in named if _FEWEST_ROWS * each.n_values <= len(self.units)]
        found = [each for each in large if self._shows(each, self.units)]
        found += filter(self._were_mistaken_for_subjects, self.candidates)
        return sorted(found, key=lambda each: each.n_values)

    def _were_mistaken_for_subjects(self, each: Trait) -> bool:
        """Whether the subjects that were found are only each class's rows of these batches."""
        if not self.data.has_note("subjects") or each.source is not Source.WORD:
            return False
        is_same = sets.are_same(sets.combined(each.codes, self.labels), self.units)
        return is_same and self._shifts_all_classes(each)

    def _is_linked(self, each: Trait) -> bool:
        is_copy, rows = sets.are_same(*self._where_known(each)), self.rows
        if not (is_copy or sets.predicts(each.codes[rows], self.labels[rows], self.level)):
            return False
        # Tables are often sorted by class, and IDs often spell it out. So an order or a word counts
        # only if the measurements follow it.
        if each.source is Source.RANGES:
            return self._drifts(each)
        return each.source is not Source.WORD or self._shifts_all_classes(each)

    def _in_turn(self, each: Trait) -> Trait:
        """Classes that were measured one after the other have no stretch of the drift in common."""
        if each.order is None:
            return each
        spans = pd.Series(each.order).groupby(self.labels).agg(["min", "max"]).sort_values("min")
        if (spans["min"].to_numpy()[1:] <= spans["max"].to_numpy()[:-1]).any():
            return each
        turns = np.char.add("stretch ", (np.argsort(spans.index) + 1).astype(str)).astype(object)
        return replace(each, texts=turns[self.labels])

    @cached_property
    def _points(self) -> Floats:
        """A sketch of the features, less any candidate, whose own values would make rows alike."""
        features = [each.name for each in self.candidates if each.source is Source.FEATURE]
        rest = self.data.with_roles(dict.fromkeys(features, Role.ORIGIN))
        return sketch(features_to_search(rest, self.schema))

    def _shows(self, each: Trait, units: Indices) -> bool:
        """Whether classmates in one batch are more alike than in two.

        So a batch in which the classes differ in their own way shows too, even if its mean is the
        usual one. A subject's rows are alike anywhere, so each counts once in a batch.
        """
        classmates = sets.combined(sets.as_sets(each.codes), self.labels)
        visits = sets.combined(units, classmates)
        # With a few large sets, chance likeness has a longer tail than the test allows for.
        return sets.are_alike(self._points, classmates, visits, self.labels, self.level / 10)

    def _shifts_all_classes(self, each: Trait) -> bool:
        """Whether it moves every class in one way, as a batch does and two subjects do not."""
        is_crossed = not sets.lies_within(self.units, each.codes)  # as a subject's visits are
        if is_crossed or sets.lies_within(each.codes, self.labels):
            return False
        means = pd.DataFrame(self._points).groupby([self.labels, each.codes]).mean()
        shifts = means - means.groupby(level=0).transform("mean")
        directions = normalize(shifts.unstack().fillna(0).to_numpy())
        cosines = (directions @ directions.T)[np.triu_indices(len(directions), 1)]
        each_row = np.arange(len(self.units))
        return bool(cosines.mean() > _LEAST_AGREEMENT) and self._shows(each, each_row)

    def _drifts(self, each: Trait) -> bool:
        """Whether classmates' measurements change steadily with their date or their order.

        Those of one date, or of one subject, are alike in any case, so they count once.
        """
        table = pd.DataFrame(self._points).assign(time=pd.Series(each.order).rank())
        table = table.groupby([self.labels, self.units]).mean()
        table = table.groupby([table.index.get_level_values(0), table["time"].to_numpy()]).mean()
        table = table[:: len(table) // _MOST_SHUFFLED + 1]
        labels = table.index.get_level_values(0).to_numpy()
        values, random = sets.centred(table.to_numpy(), labels), np.random.default_rng(0)
        times, points = values[:, -1], values[:, :-1]
        orders = [times, *(sets.shuffled_within(times, labels, random) for _ in range(_SHUFFLES))]
        slopes = np.linalg.norm(np.array(orders) @ points, axis=1)
        return bool(np.mean(slopes >= slopes[0]) <= max(self.level, 2 / _SHUFFLES))
