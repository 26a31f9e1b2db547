"""Finding the batches: the plates, sites or days in which the rows were measured.

A model that learns which plate a row came from can seem to know its class. So a column that is
named like a batch becomes part of the design if it goes with the class, or if it shows in the
measurements. One that does neither can do no harm, and is left alone.
"""

import warnings
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ksda._utils.arrays import Indices
from ksda._utils.guards import InputError
from ksda.data import cells
from ksda.data.dataset import COVARIATES, Dataset
from ksda.data.design import NONE, Design, are_mixed, as_codes, can_hold_batches_out, sketch
from ksda.data.names import Name, batches_in, match_names
from ksda.data.notes import listed
from ksda.data.prepared import prepare, prepare_for
from ksda.data.schema import Schema, present_rows
from ksda.data.steps import Wishes
from ksda.data.subjects import (
    FALSE_ALARMS,
    Trait,
    are_alike,
    independent_rows,
    lies_within,
    names_subjects,
    predicts,
    traits_of,
    with_subjects,
)
from ksda.data.table import FEATURES, Role, Table

ABSENT_BLOCKS = "the blocks that a sample has"
# Groups that are so few and so large are batches, unless their name says that they are subjects.
_MOST_GROUPS, _FEWEST_ROWS = 20, 10
_MOST_EMPTY = 0.25  # a column with more empty cells describes only some samples, as a relapse does
_RANGES = 4  # that numbers and dates are cut into


class _Candidate(NamedTuple):
    """A way to divide the rows. `names` has each row's batch, and `codes` numbers those."""

    column: str
    names: Any
    codes: Indices
    is_feature: bool = False
    # Whether the batches are only stretches of one drift, as the quarters of a run order are.
    are_ranges: bool = False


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
    if batch is not None or data.batch is not None or data.y is None:
        return data
    found = _find_batches(data, schema)
    if found is None:
        return data
    if found.is_feature and found.column not in kept:
        data = data.with_roles({found.column: Role.ORIGIN})
    is_within = found.are_ranges or found.column == ABSENT_BLOCKS
    own: Any = {"batches": found.names, "batch_column": found.column, "is_within": is_within}
    return replace(data, design=replace(data.design, **own))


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
    return are_mixed_up or _is_named_like_a_batch(column)


def _is_named_like_a_batch(name: str) -> bool:
    is_about = Name.ABOUT_A_BATCH.fits(name) or Name.DATE.fits(name)
    return is_about and not names_subjects(name) and not Name.OF_THE_SUBJECT.fits(name)


# --- The search ---


def _find_batches(data: Dataset, schema: Schema | None) -> _Candidate | None:
    """Of the candidates that could do harm, the one that calls for the strictest design."""
    labels = data.labels
    units = np.arange(data.n_rows) if data.groups is None else as_codes(data.groups)
    # The rows of a subject are held out together anyway, so batches within subjects need nothing.
    candidates = [each for each in _candidates(data, schema) if not lies_within(each.codes, units)]
    if not candidates:
        return None
    level, rows = FALSE_ALARMS / len(candidates), independent_rows(labels, units)

    def goes_with_the_class(each: _Candidate) -> bool:
        is_copy = lies_within(labels, each.codes) and lies_within(each.codes, labels)
        return is_copy or predicts(each.codes[rows], labels[rows], level)

    def strictness(each: _Candidate) -> tuple[bool, bool, int]:
        is_mixed = bool(are_mixed(each.codes, labels).any())
        is_held_out = can_hold_batches_out(each.codes, labels)
        return is_held_out, is_mixed and not is_held_out, each.codes.max()

    linked = sorted(filter(goes_with_the_class, candidates), key=strictness)
    if linked and not linked[0].are_ranges:
        return linked[0]
    # A subject's rows are alike wherever they were measured, so each counts once in a batch.
    points = _points(data, schema, [each.column for each in candidates if each.is_feature])

    def shows(each: _Candidate) -> bool:
        # Only classmates are compared, so a batch in which the classes differ in their own way
        # shows too, even if its mean is the usual one.
        classmates = as_codes(each.codes * (labels.max() + 1) + labels)
        visits = as_codes(units * data.n_rows + classmates)
        # With a few large sets, chance likeness has a longer tail than the test allows for.
        return are_alike(points, classmates, visits, labels, level / 10)

    # Tables are often sorted by class, so a date or an order counts only if the rows drift with it.
    linked = [each for each in linked if not each.are_ranges or shows(each)]
    # Small batches that do not go with the class are too many to mislead, whatever they show.
    large = (each for each in candidates if _FEWEST_ROWS * (each.codes.max() + 1) <= data.n_rows)
    others = (each for each in large if not each.are_ranges and each.column != ABSENT_BLOCKS)
    coarsest_first = sorted(others, key=lambda each: each.codes.max())
    return linked[0] if linked else next(filter(shows, coarsest_first), None)


def _points(data: Dataset, schema: Schema | None, hidden: list[str]) -> Any:
    """A sketch of the features. A `hidden` one would make the rows of its own values alike."""
    with warnings.catch_warnings(action="ignore"):  # the fit will give the same warnings
        if schema is not None:
            return sketch(prepare_for(schema, data).features)
        return sketch(
            prepare(data.with_roles(dict.fromkeys(hidden, Role.ORIGIN)), Wishes()).features
        )


def _candidates(data: Dataset, schema: Schema | None) -> Iterator[_Candidate]:
    """The columns that are named like batches, and the blocks that only some samples have."""
    dates = [name for name, role in data.left_out.items() if role is Role.DATE]
    for trait in described_by(data):
        is_feature = trait.block is not None
        if is_feature:  # a fitted model's features are settled, and a feature needs a plain name
            is_named = schema is None and Name.BATCH.fits(trait.name)
        else:
            is_date = trait.name in dates and not Name.OF_THE_SUBJECT.fits(trait.name)
            is_named = is_date or _is_named_like_a_batch(trait.name)
        if not is_named or np.mean(trait.codes < 0) > _MOST_EMPTY:
            continue
        column = data.tables[trait.block].frame if trait.block is not None else data.origin
        texts = cells.texts(column[trait.name])
        if _spells_the_labels(texts, data.y):  # as "cohort" may
            continue
        # Each batch goes by its first spelling, since others may differ in their letter case.
        codes = as_codes(trait.codes)
        names = np.where(texts == "", "not stated", texts)[np.unique(codes, return_index=True)[1]]
        if 2 * trait.n_values <= data.n_rows:
            yield _Candidate(trait.name, names[codes], codes, is_feature)
        elif (quarters := ranges_of(trait)) is not None:
            names = np.char.add("quarter ", (quarters + 1).astype(str))
            yield _Candidate(trait.name, names, as_codes(quarters), are_ranges=True)
    yield from _inside_names(data)
    yield from _absent_blocks(data)


def _inside_names(data: Dataset) -> Iterator[_Candidate]:
    """The batches that IDs, files or folders spell out, as plate2_S17 and case/batch_B/1.txt do."""
    for column in dict.fromkeys([*data.id_names, *({"file"} & set(data.origin))]):
        names = batches_in(cells.texts(data.origin[column]))
        if names is not None and 1 < len(set(names)) <= data.n_rows / 2:
            yield _Candidate(f"{column} (stem)", names, as_codes(names))


def described_by(data: Dataset) -> list[Trait]:
    """The data set's traits, without any that --ignore takes from a sample sheet.

    A column of the data's own is ignored only so that it is no feature, and may still be a batch.
    """
    ignored = {name for each in data.layouts.values() if each.metadata for name in each.ignore}
    return [trait for trait in traits_of(data) if trait.name not in ignored]


def ranges_of(trait: Trait) -> Indices | None:
    """Each row's quarter of the trait's range, or −1; None unless it has many numbers or dates."""
    if trait.amounts is None or trait.n_values <= 2 * _RANGES:
        return None
    edges = np.nanquantile(trait.amounts, np.arange(1, _RANGES) / _RANGES)
    return np.where(np.isnan(trait.amounts), -1, np.searchsorted(edges, trait.amounts))


def _spells_the_labels(texts: Any, y: Any) -> bool:
    return all(a.casefold() == str(b).casefold() for a, b in zip(texts, y, strict=True))


def _absent_blocks(data: Dataset) -> Iterator[_Candidate]:
    """If one class more often lacks a block, that gives it away just as a plate would."""
    blocks = {name: block for name, block in data.blocks.items() if name != COVARIATES}
    if len(blocks) < 2:
        return
    has = np.zeros((data.n_rows, len(blocks)), bool)
    for place, block in enumerate(blocks.values()):
        features = block.having(*FEATURES) if isinstance(block, Table) else ()
        has[present_rows(block, features), place] = True
    names = np.array([" and ".join(compress(blocks, row)) for row in has])
    if len(set(names)) > 1:
        yield _Candidate(ABSENT_BLOCKS, names, as_codes(names))
