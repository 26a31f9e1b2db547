"""What is known of the samples besides their measurements: their subjects, IDs and sheet."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.arrays import Indices
from ksda.core.rows import row_ranks
from ksda.inputs import cells, ids
from ksda.inputs.dataset import Dataset
from ksda.inputs.people import may_be_names
from ksda.inputs.readings import readings_among
from ksda.inputs.schema import COVARIATES
from ksda.inputs.sheet import match_names
from ksda.inputs.units import find_units, sketch
from ksda.study.columns import Columns
from ksda.study.subjects import (
    MANY_VALUES,
    Trait,
    find_subjects,
    lies_within,
    names_batches,
    names_subjects,
)

NO_GROUPS = "none"  # given as the groups, it turns the search for subjects off
SUBJECTS = "the subjects"  # a reason to leave a column out
_MOST_DISTINCT = 0.7
_ROWS_LOOKED_AT = 2000
# Where one of the reader's notes goes on to name some samples or their files.
_NAMED_SAMPLES = re.compile(r"((?:sample|file)\(s\)[^:]*): .*|(as samples), such as [^;]*")


def with_sheet(data: Dataset, sheet: Any, n_rows: int) -> Dataset:
    """Add the caller's sheet to the origin. `n_rows` counts the rows of weight 0 too."""
    table = pd.DataFrame(sheet).rename(columns=str)
    if len(table) != n_rows:
        raise ValueError(f"sheet has {len(table)} rows, but X has {n_rows}.")
    if twice := table.columns[table.columns.duplicated()].tolist():
        raise ValueError(f"sheet has more than one column named {twice[0]!r}. Rename them.")
    origin = data.origin.drop(columns=table.columns, errors="ignore")
    table = table.iloc[origin.index].set_axis(origin.index)
    return replace(data, origin=pd.concat([origin, table], axis=1))


def traits_of(columns: Columns) -> list[Trait]:
    """The origin's columns, and the features that look like a subject or a batch."""
    data = columns.data
    traits = [
        Trait.of_texts(str(name), cells.texts(column), is_id=_is_id(str(name), data))
        for name, column in data.origin.items()
    ]
    return [trait for trait in (*traits, *_among_features(columns)) if trait.n_values > 1]


def _is_id(name: str, data: Dataset) -> bool:
    return name in data.id_names or ids.is_named_like_an_id(name)


def _among_features(columns: Columns) -> Iterator[Trait]:
    data, encoding = columns.data, columns.data.schema.encoding
    numeric = encoding.names[: encoding.n_numeric]
    readings = readings_among(numeric) or range(len(numeric))
    doubtful = {*numeric[: readings.start], *numeric[readings.stop :]}
    doubtful |= {name for name, known in encoding.categories.items() if len(known) >= MANY_VALUES}
    # The user has already said what the covariates are.
    covariates = encoding.source_places[data.schema.features_by_part().get(COVARIATES, [])]
    for place, full_name in enumerate(columns.names):
        name = full_name.rpartition(": ")[2] if data.schema.parts else full_name
        is_id = full_name in encoding.coded
        is_named = is_id or names_subjects(name) or names_batches(name)
        is_feature = encoding.categories.get(full_name) != [] and name not in data.origin
        is_candidate = is_named or full_name in doubtful or name.lower() == "group"
        if is_feature and is_candidate and place not in covariates:
            values = columns.features_of([place])
            codes = pd.factorize(row_ranks(values))[0]
            if not names_batches(name) and (values % 1 > 0).any():  # fractions are measurements
                continue
            trait = Trait(name, codes, is_id=is_id, place=place)
            # A feature is meant to go with the class. Without a telling name, it is taken for a
            # subject only if it has many values, though fewer than rows, and each in one class.
            fewest = max(MANY_VALUES, 2 * len(data.classes) + 1)
            is_many = fewest <= trait.n_values <= _MOST_DISTINCT * len(codes)
            if is_named or (is_many and lies_within(codes, data.labels)):
                yield trait


def with_subjects(
    data: Dataset, reread: Callable[[list[str]], Dataset], kept: Collection[str] = ()
) -> tuple[Dataset, str]:
    """With the subjects that it holds as its groups, and a line that says so if there are any.

    A subject is never a feature, unless the user has `kept` it. `reread(names)` gives the same rows
    with those columns in their origin instead. Groups that the user gave stay as they are.
    """
    found, sets = _subjects(data, kept)
    # A frame's ID is no feature of ours, but other libraries' estimators would be given it.
    in_frame = data.given.columns if isinstance(data.given, pd.DataFrame) else ()
    features = [each.name for each in found if each.place is not None or each.name in in_frame]
    if features:
        # A feature makes the rows of one value alike by itself, so it is judged again without it.
        apart = reread(features)
        found, sets = _subjects(apart, kept)
        if doubted := set(features) - {each.name for each in found if each.place is None}:
            return with_subjects(data, reread, {*kept, *doubted})
        left_out = apart.remarks.left_out | dict.fromkeys(features, SUBJECTS)
        data = replace(apart, remarks=replace(apart.remarks, left_out=left_out))
    if data.groups is not None or not found:
        return data, ""
    # Each set goes by the first column's value in its first row.
    values = np.append(found[0].values, "")[found[0].codes]
    first = np.unique(sets, return_index=True)[1]
    groups = np.array([values[row] or f"row {data.origin.index[row]}" for row in first])[sets]
    line = (
        f"took {' and '.join(repr(each.name) for each in found)} for the subjects, and kept each "
        'one\'s rows together; --groups none (groups="none" in Python) undoes this'
    )
    # The model remembers the column, so that `ksda evaluate` looks for it in a new batch.
    schema = replace(data.schema, options=replace(data.schema.options, groups=found[0].name))
    remarks = replace(data.remarks, notes=[*data.remarks.notes, line])
    return replace(data, groups=groups, schema=schema, remarks=remarks, known_units=None), line


def _subjects(data: Dataset, kept: Collection[str]) -> tuple[list[Trait], Indices]:
    traits = [each for each in traits_of(Columns(data)) if each.repeats and each.name not in kept]
    if not traits:
        return [], np.arange(data.n_rows)
    copies = find_units(data.features, data.labels, None).numbers
    return find_subjects(traits, data.labels, copies, sketch(data.features))


def without_names(data: Dataset, id_column: str | None = None) -> Dataset:
    """With no people's names among its IDs and its groups, which are all that a study shows.

    The `id_column` that the user asked for becomes the ID, whatever it holds.
    """
    origin, id_names, groups = data.origin, list(data.id_names), data.groups
    if id_column is not None:
        [place] = match_names([id_column], list(map(str, origin)), Path("The data"))
        if place is None:
            raise ValueError(f"--id: no column besides the labels is named {id_column!r}.")
        id_names = [origin.columns[place]]
    for name in data.id_names if id_column is None else ():
        if may_be_names(name, cells.texts(origin[name][:_ROWS_LOOKED_AT])):
            id_names.remove(name)
    if groups is not None and may_be_names(
        data.schema.options.groups or "", np.unique(groups).astype(str)
    ):
        # The numbers follow the names' order, so the folds are those that the names would give.
        numbers = np.unique(groups, return_inverse=True)[1] + 1
        groups = np.char.add("group ", np.char.zfill(numbers.astype(str), len(str(numbers.max()))))
    return replace(data, id_names=tuple(id_names), groups=groups)


def public_notes(data: Dataset) -> list[str]:
    """The reader's notes with counts in place of samples' names, for whatever may be published."""
    return [_NAMED_SAMPLES.sub(r"\1\2", note) for note in data.remarks.notes]
