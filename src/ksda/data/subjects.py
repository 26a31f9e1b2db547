"""Finding the subjects: sets of rows that would vouch for each other if the folds parted them.

Three samples of one patient are alike. If a model learns from two and is tested on the third, it
can score well by knowing the patient, and not the disease. So the traits that name subjects become
the groups that are held out together. The reader and `assess` both end with this search.
"""

import re
import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats, Indices
from ksda.data import cells, sets
from ksda.data.dataset import Dataset
from ksda.data.design import find_units, sketch
from ksda.data.names import Name, names_subjects
from ksda.data.notes import Note
from ksda.data.prepared import prepare, prepare_for
from ksda.data.schema import Schema
from ksda.data.steps import Wishes
from ksda.data.table import Role, could_be_subjects
from ksda.data.traits import MANY_VALUES, STEM, Source, Trait, stems_among, traits_of


def features_to_search(data: Dataset, schema: Schema | None) -> Any:
    """Those that a fit would make, or those of the fitted model that has this `schema`."""
    with warnings.catch_warnings(action="ignore"):  # the fit will give the same warnings
        return (prepare_for(schema, data) if schema else prepare(data, Wishes())).features


def with_subjects(data: Dataset, schema: Schema | None, kept: Collection[str]) -> Dataset:
    """With the subjects that it holds as its groups.

    Any groups that it has already stay as they are, unless they would part a subject's rows, as the
    files of a patient's two maps would. A subject is never a feature, unless it is `kept`.
    """
    columns = [trait for trait in traits_of(data) if trait.name not in kept]
    if schema:  # a fitted model's features are settled
        columns = [trait for trait in columns if trait.source is Source.COLUMN]
    traits = [trait for trait in map(_filled_down, columns) if trait.repeats]
    # A column that says who the subjects are leaves nothing for the IDs to tell.
    if not any(Name.SUBJECT.fits(trait.name) for trait in traits):
        traits += stems_among(columns, data)
    found, subjects = _find_subjects(traits, data, schema)
    moved = [replace(each, source=Source.COLUMN) for each in found if each.source is Source.FEATURE]
    features = {each.name for each in moved}
    own = [each.name for each in found if each.name in features or each.name in data.left_out]
    apart = data.with_roles(dict.fromkeys(own, Role.SUBJECT)) if own else data
    if features:
        # A feature makes the rows of one value alike by itself, so it is judged again without it.
        traits = [trait for trait in traits if trait.source is not Source.FEATURE] + moved
        found, subjects = _find_subjects(traits, apart, schema)
        if doubted := features - {each.name for each in found}:
            return with_subjects(data, schema, {*kept, *doubted})
    if not found or (data.groups is not None and len(pd.unique(data.groups)) == subjects.max() + 1):
        return apart
    # Each set of rows is named by its first row's value, if possible in a trait of just those sets.
    naming = next((t for t in found + traits if sets.are_same(t.codes, subjects)), found[0])
    firsts, index = sets.first_rows(subjects), data.origin.index
    groups = np.array([naming.texts[row] or f"row {index[row]}" for row in firsts])[subjects]
    names = list(dict.fromkeys(repr(each.name) for each in found))
    # Nobody can see in the file which part of an ID was meant, so the terminal shows a few.
    examples = pd.unique(groups).tolist() if naming.source is Source.STEM else []
    note = Note("subjects", len(firsts), names, samples=examples)
    return apart.redesigned(note, subjects=groups, column=naming.name)


def _filled_down(trait: Trait) -> Trait:
    """People often type a subject's ID on its first row only, and leave the next cells empty."""
    is_empty = trait.codes < 0
    if trait.repeats or not trait.is_id or is_empty[0] or is_empty.mean() < 1 / 3:
        return trait
    return replace(trait, texts=trait.values[np.maximum.accumulate(trait.codes)])


def _find_subjects(
    traits: list[Trait], data: Dataset, schema: Schema | None
) -> tuple[list[Trait], Indices]:
    """The traits that name subjects, and the sets of rows that must then be held out together.

    A name such as "patient" is enough. Without one, the rows of a value must be more alike than
    other classmates are. The sets split none of the data's groups.
    """
    labels = data.labels
    traits = [t for t in traits if t.repeats and _can_fill_folds(sets.as_sets(t.codes), labels)]
    stems = [trait for trait in traits if trait.source is Source.STEM]
    columns = [trait for trait in traits if trait not in stems and not trait.is_handling]
    if not columns + stems:  # as in most data sets, which are spared the making of their features
        return [], np.arange(data.n_rows)
    columns.sort(key=lambda trait: (not names_subjects(trait.name), -trait.n_values))
    features, level = features_to_search(data, schema), sets.FALSE_ALARMS / len(columns + stems)
    # Rows that are copies of each other are held out together in any case, so the search starts
    # from those units. Each trait that is found then joins units into larger ones.
    units, points = find_units(features, labels, data.groups).numbers, sketch(features)
    found: list[Trait] = []
    for trait in columns + stems:
        subjects = sets.joined(units, sets.as_sets(trait.codes))
        if not _can_fill_folds(subjects, labels):
            continue
        if trait in stems:
            is_sure = trait.is_sure and subjects.max() < units.max()
        else:
            # A second column that divides the rows just as a found one does, such as a name beside
            # an ID, is the same subject. It could not pass the test, as its rows are one unit now.
            is_twin = any(np.array_equal(trait.codes, each.codes) for each in found)
            is_sure = is_twin or trait.is_sure or names_subjects(trait.name)
        if is_sure or _shows_subjects(trait, labels, units, points, level):
            found.append(trait)
            units = subjects
    return found, units


def _can_fill_folds(subjects: Indices, labels: Indices) -> bool:
    """Whether there are enough sets for folds, and the classes can be learned without any one."""
    return could_be_subjects(np.bincount(subjects).tolist()) and sets.can_hold_out(subjects, labels)


def _shows_subjects(
    trait: Trait, labels: Indices, units: Indices, points: Floats, level: float
) -> bool:
    """Whether the data show that a trait without a telling name holds subjects.

    `points` is a sketch of the features, and `level` the allowed chance of a false alarm.
    """
    # People of one age are alike too, and so are the rows that share a feature's value. So numbers
    # and features count only if each of their values also keeps to one class.
    is_measured = not trait.is_id and (trait.source is Source.FEATURE or trait.amounts is not None)
    are_codes = not is_measured and trait.n_values >= MANY_VALUES
    is_stem = trait.source is Source.STEM
    if not (are_codes or is_stem or trait.keeps_to_classes(labels, units, level)):
        return False
    # IDs such as case_1 and control_1 are common, and to miss a pair does not flatter the model.
    if is_stem and sets.combined(trait.codes, labels).max() + 1 == len(labels):
        level /= 10
    strata = trait.occasions if is_stem else labels
    return sets.are_alike(
        points, sets.joined(units, sets.as_sets(trait.codes)), units, strata, level
    )


# --- People's names, which must not travel with a report ---

_WORDS = re.compile(r"[^\W\d_]+([ ,.'\u2019-]+[^\W\d_]+)*\.?")
_FEWEST_NAMES = 5  # fewer words under "donor" are kinds of donor, such as living and deceased
_CELLS_LOOKED_AT = 2000
_USUAL_SHARE = 0.8


def without_names(data: Dataset) -> Dataset:
    """With no people's names among its IDs and its groups, which are all that a study shows.

    A column that the user asked for as the ID stays, whatever it holds.
    """
    is_asked = any(layout.id for layout in data.layouts.values())
    id_names = tuple(
        name for name in data.id_names if is_asked or not _may_be_names(name, data.origin[name])
    )
    distinct = pd.Series([] if data.groups is None else pd.unique(data.groups), dtype=object)
    header = (data.design.column or "").removesuffix(STEM)
    if _may_be_names(header, distinct.map(lambda group: str(group).replace("_", " "))):
        # The numbers follow the names' order, so the folds are those that the names would give.
        numbers = sets.as_codes(data.groups) + 1
        padded = np.char.zfill(numbers.astype(str), len(str(numbers.max())))
        data = data.redesigned(subjects=np.char.add("group ", padded))
    return replace(data, id_names=id_names)


def _may_be_names(header: str, column: "pd.Series[Any]") -> bool:
    """Words under a header that speaks of people, or full names under any.

    The test is loose, since hiding a column needlessly costs little.
    """
    is_about_people = Name.PERSON.fits(header) or Name.PERSON.fits(f"{header} name")
    distinct = set(cells.texts(column.iloc[:_CELLS_LOOKED_AT])) - {""}
    names = [text for text in distinct if _WORDS.fullmatch(text)]
    if not is_about_people:
        names = [n for n in names if sum(word[:1].isupper() for word in re.split("[ ,]+", n)) > 1]
    return len(distinct) >= _FEWEST_NAMES and len(names) >= _USUAL_SHARE * len(distinct)
