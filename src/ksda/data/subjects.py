"""Finding the subjects: sets of rows that would vouch for each other if the folds parted them.

Three samples of one patient are alike. If a model learns from two and is tested on the third, it
can score well by knowing the patient, and not the disease. So each column that describes the rows
becomes a `Trait`, and the traits that name subjects become the groups that are held out together.

The reader and `assess` both end with this search. The checks of a study use its tests too.
"""

import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.sparse.csgraph import connected_components
from scipy.stats.contingency import crosstab
from sklearn.preprocessing import normalize

from ksda._utils.arrays import Floats, Indices
from ksda.data import cells
from ksda.data.axes import readings_among
from ksda.data.dataset import COVARIATES, Dataset
from ksda.data.design import find_units, shuffled_within, sketch
from ksda.data.names import Name, batches_in, may_name_samples
from ksda.data.notes import Note
from ksda.data.prepared import prepare, prepare_for
from ksda.data.schema import Schema
from ksda.data.stems import Stem, combined, stems_of
from ksda.data.steps import Wishes
from ksda.data.table import FEATURES, MOST_INDICATORS, Role, Table, could_be_subjects

# The chance of a false alarm from a test. It is shared out among the columns.
FALSE_ALARMS = 0.02
MANY_VALUES = 10  # a column with fewer is more likely to sort the samples into kinds
_MOST_DISTINCT = 0.7  # the share of rows with values of their own, in a feature that may be a code
_PURITY = 0.9  # the share of a trait's rows that must be in their value's commonest class
_LEAST_STRENGTH = 0.2  # Cramér's V. In thousands of rows, far weaker links would be significant.
_LEAST_LIKENESS = 0.02  # a correlation between two rows, with a floor for the same reason
_SHUFFLES, _MANY_PAIRS = 30, 10_000
_STEM = " (stem)"  # after the name of the column that a stem was cut from
_LEADING_COLUMNS = 3
_NEIGHBOURS = 5  # stems that are compared with each other, where each class counts from 1
_MOST_CONFINED = 0.25  # the share of rows whose class may lie wholly within one set


@dataclass(frozen=True, eq=False)
class Trait:
    """A column that describes the rows.

    Rows of one value share a number in `codes`, which is its place in `values`, and an empty cell
    has −1. A trait that is one of the features has no `values`, but the name of its `block`. A
    trait may also be each row's total over the features at the places `summed`. Its `values` are
    then those totals, one for each row.

    A trait that is the stem of an ID has the `occasions` that the rest of the ID stands for. It
    `is_sure` to name subjects if the ID says so, as P01_rep2 does.
    """

    name: str
    codes: Indices
    values: Any = None
    is_id: bool = False
    block: str | None = None
    summed: Indices | None = None
    occasions: Indices | None = None
    is_sure: bool = False

    @classmethod
    def of_texts(cls, name: str, texts: Any, *, is_id: bool = False) -> Self:
        codes = _codes_of(texts)
        numbers, first = np.unique(codes, return_index=True)
        return cls(name, codes, texts[first[numbers >= 0]], is_id)

    @property
    def n_values(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def repeats(self) -> bool:
        return bool(self.n_values < np.sum(self.codes >= 0))

    @property
    def is_handling(self) -> bool:
        """Whether its name says that it is a batch, a site or the like."""
        is_about = Name.ABOUT_A_BATCH.fits(self.name) or Name.BATCH.fits(self.name)
        return is_about and not names_subjects(self.name)

    @cached_property
    def amounts(self) -> Floats | None:
        """Each row's value, if the values are numbers or dates whose order could matter."""
        if self.values is None or self.summed is not None:
            return self.values  # type: ignore[no-any-return]
        amounts, n_rows = _amounts(self.values), len(self.codes)
        if amounts is None:
            return None
        # Files are often sorted by class, so a number that only counts the rows means nothing.
        is_serial = len(amounts) == n_rows and not (amounts % 1).any()
        counts_rows = is_serial and float(np.ptp(amounts)) < 1.25 * n_rows
        if (self.is_id or counts_rows) and not self.is_handling:
            return None
        return np.asarray(np.append(amounts, np.nan)[self.codes])


def _codes_of(texts: Any) -> Indices:
    """Spellings that differ only in their letter case are one value."""
    return pd.factorize(np.array([text.casefold() or None for text in texts], object))[0]


def names_subjects(name: str) -> bool:
    return Name.SUBJECT.fits(name) or Name.SAMPLE.fits(name)


def _amounts(values: Any) -> Floats | None:
    """Distinct texts as numbers, or as seconds if they are dates. None if most are neither."""
    if not any(character.isdigit() for text in values[:5] for character in text):
        return None
    if cells.is_date(values[0]):
        amounts = cells.seconds(values, may_guess_order=True)
    else:
        amounts = cells.numbers(pd.Series(values, dtype=object), None).values
    is_known = np.isfinite(amounts)
    return np.where(is_known, amounts, np.nan) if is_known.mean() > 0.8 else None


def traits_of(data: Dataset) -> list[Trait]:
    """The origin's columns, and the features that look like a subject or a batch."""
    traits = []
    for name, column in data.origin.items():
        is_id = name in data.id_names or may_name_samples(str(name))
        traits.append(Trait.of_texts(str(name), cells.texts(column), is_id=is_id))
    for block, table in data.tables.items():
        if table.has_names and block != COVARIATES:  # the user has said what the covariates are
            traits += [t for t in _among_features(table, block, data) if t.name not in data.origin]
    return [trait for trait in traits if trait.n_values > 1]


def _among_features(table: Table, block: str, data: Dataset) -> Iterator[Trait]:
    """The features of a table that could be a subject or a batch.

    They have a telling name, have too many categories, or keep to the classes as a subject does.
    """
    numeric = table.having(Role.NUMBER)
    # The readings of a spectrum or an image are measurements, so only the columns around them are
    # in doubt. If there are no such readings, only the first columns are, where people put codes.
    readings = readings_among(numeric) or range(len(numeric))
    doubtful = {*numeric[: readings.start], *numeric[readings.stop :], *table.having(Role.CATEGORY)}
    doubtful |= set(table.names[:_LEADING_COLUMNS])
    for name in table.having(*FEATURES):
        is_batch = Name.BATCH.fits(name)
        is_named = is_batch or names_subjects(name)
        is_group = name.lower() == "group"
        if not (is_named or is_group or name in doubtful):
            continue
        column, is_number = table.frame[name], table.roles[name] is Role.NUMBER
        if is_number and not is_batch and (cells.numbers(column, table.decimal).measured % 1).any():
            continue  # fractions are measurements
        codes = pd.factorize(column)[0] if is_number else _codes_of(cells.texts(column))
        most = 2 * MANY_VALUES if is_group else MOST_INDICATORS
        is_id = (is_group or not is_number) and codes.max() > most
        trait = Trait(name, codes, is_id=is_id, block=block)
        # A feature is meant to go with the class. Without a telling name, it is taken for a subject
        # only if it has many values, though fewer than rows, and each in one class.
        fewest = max(MANY_VALUES, 2 * data.labels.max() + 3)
        is_many = fewest <= trait.n_values <= _MOST_DISTINCT * len(codes)
        is_pure = is_many and lies_within(codes, data.labels)
        if is_named or is_id or is_pure:
            # Such numbers beside a curve's readings would give the class away by themselves.
            yield replace(trait, is_sure=is_pure and is_number)


# --- The search ---


def with_subjects(
    data: Dataset, schema: Schema | None = None, kept: Collection[str] = ()
) -> Dataset:
    """With the subjects that it holds as its groups.

    They join any groups that it has already, as a patient does the files of two maps. A subject is
    never a feature, unless it is `kept`. A fitted model's rows come with its `schema`.
    """
    columns = [trait for trait in traits_of(data) if trait.name not in kept]
    if schema:  # a fitted model's features are settled
        columns = [trait for trait in columns if trait.block is None]
    traits = [trait for trait in map(_filled_down, columns) if trait.repeats]
    # A column that says who the subjects are leaves nothing for the IDs to tell.
    if not any(Name.SUBJECT.fits(trait.name) for trait in traits):
        traits += _stems(columns, data)
    found, sets = _find_subjects(traits, data, schema, data.groups)
    features = [each.name for each in found if each.block is not None]
    own = [each.name for each in found if each.name in features or each.name in data.left_out]
    apart = data.with_roles(dict.fromkeys(own, Role.SUBJECT)) if own else data
    if features:
        # A feature makes the rows of one value alike by itself, so it is judged again without it.
        moved = [
            replace(
                Trait.of_texts(each.name, cells.texts(apart.origin[each.name]), is_id=each.is_id),
                is_sure=each.is_sure,
            )
            for each in found
            if each.name in features
        ]
        traits = [trait for trait in traits if trait.block is None] + moved
        found, sets = _find_subjects(traits, apart, schema, data.groups)
        if doubted := set(features) - {each.name for each in found}:
            return with_subjects(data, schema, {*kept, *doubted})
    if not found:
        return apart
    # Each set of rows is named by its first row's value, if possible in a trait of just those sets.
    exact = (t for t in found + traits if np.array_equal(as_sets(t.codes), as_sets(sets)))
    naming = next(exact, found[0])
    values = np.append(naming.values, "")[naming.codes]
    first = np.unique(sets, return_index=True)[1]
    groups = np.array([values[row] or f"row {data.origin.index[row]}" for row in first])[sets]
    names = list(dict.fromkeys(repr(each.name) for each in found))
    # Nobody can see in the file which part of an ID was meant, so the terminal shows a few.
    examples = [] if naming.occasions is None else pd.unique(groups).tolist()
    note = Note("subjects", len(first), names, samples=examples)
    design = replace(data.design, subjects=groups, column=naming.name)
    return replace(apart, design=design, notes=[*data.notes, note])


def _filled_down(trait: Trait) -> Trait:
    """People often type a subject's ID on its first row only, and leave the next cells empty."""
    is_empty = trait.codes < 0
    if trait.repeats or not trait.is_id or is_empty[0] or is_empty.mean() < 1 / 3:
        return trait
    return replace(trait, codes=np.maximum.accumulate(trait.codes))


def _stems(columns: list[Trait], data: Dataset) -> list[Trait]:
    """The stems of the columns that could name the samples, the likeliest to be subjects first.

    The order matters where an ID holds two things that cross, such as a mouse and a tissue, since
    only one can be held out. A stem that keeps to one class comes first, as it gives that away.
    """
    labels, ranked, batches = data.labels, [], []
    for column in columns:
        is_text = column.amounts is None and not column.is_handling
        is_varied = column.n_values > data.n_rows / 2
        if column.block is not None or not (column.is_id or (is_text and is_varied)):
            continue
        ids = np.append(column.values, "")[column.codes]
        if (named := batches_in(ids)) is not None:
            batches.append(pd.factorize(named)[0])
        for stem in stems_of(ids, labels):
            traits = _as_traits(stem, column.name + _STEM, data)
            rank = len(traits) > 1, stem.place, -stem.codes.max()
            ranked += [((not trait.is_sure, *rank), trait) for trait in traits]
    # A stem that only repeats a column, such as the treatment, is judged as that column, and one
    # that names a batch as that. But a folder is a part of its files' names, and no such fact.
    sets = [as_sets(column.codes) for column in columns if column.name != "folder"] + batches
    known = {own.tobytes() for each in sets for own in (each, combined(each, labels))}
    stems = []
    for _, trait in sorted(ranked, key=lambda pair: pair[0]):
        if (key := as_sets(trait.codes).tobytes()) not in known:
            known.add(key)
            stems.append(trait)
    return stems


def _as_traits(stem: Stem, name: str, data: Dataset) -> list[Trait]:
    """One trait, or two if most values of the stem occur in several classes.

    Each class may count its subjects from 1. So they are first taken as different people, and then
    joined if the rows of one number are alike across the classes too.
    """

    def trait(texts: Any, occasions: Indices, *, is_sure: bool) -> Trait:
        own = Trait.of_texts(name, texts, is_id=True)
        return replace(own, occasions=occasions, is_sure=is_sure and own.n_values >= MANY_VALUES)

    n_values, n_in_classes = stem.codes.max() + 1, combined(stem.codes, data.labels).max() + 1
    # Two or three words, such as male and female, are conditions. But a, b and c may be subjects.
    if n_values <= 3 and all(text.isalpha() and text not in "ABCabc" for text in stem.texts):
        return []
    if n_in_classes <= 1.5 * n_values:
        return [trait(stem.texts, stem.occasions, is_sure=stem.is_sure)]
    in_class = data.y.astype(str).astype(object) + "/" + stem.texts
    # In a file that is sorted by date or by age, case_7 is like control_7, but just as much like
    # control_8. So of many numbers, each is compared only with those near it.
    near = stem.codes // (_NEIGHBOURS if n_values > MANY_VALUES else MANY_VALUES)
    return [
        trait(in_class, stem.occasions, is_sure=stem.is_sure),
        trait(stem.texts, combined(stem.occasions, near), is_sure=False),
    ]


def _find_subjects(
    traits: list[Trait], data: Dataset, schema: Schema | None, groups: Any
) -> tuple[list[Trait], Indices]:
    """The traits that name subjects, and the sets of rows that must then be held out together.

    A name such as "patient" is enough. Without one, the rows of a value must be more alike than
    other classmates are. The sets split none of the `groups`.
    """
    labels = data.labels
    traits = [t for t in traits if t.occasions is not None or not t.is_handling]
    traits = [t for t in traits if t.repeats and _can_fill_folds(as_sets(t.codes), labels)]
    if not traits:  # as in most data sets, which are then spared the making of their features
        return [], np.arange(data.n_rows)
    with warnings.catch_warnings(action="ignore"):  # the fit will give the same warnings
        prepared = prepare_for(schema, data) if schema else prepare(data, Wishes())
    # Rows that are copies of each other are held out together in any case, so the search starts
    # from those units. Each trait that is found then joins units into larger ones.
    units, points = find_units(prepared.features, labels, groups).numbers, sketch(prepared.features)
    columns = [trait for trait in traits if trait.occasions is None]
    columns.sort(key=lambda trait: (not names_subjects(trait.name), -trait.n_values))
    found: list[Trait] = []
    for trait in columns + [trait for trait in traits if trait.occasions is not None]:
        sets = joined(units, as_sets(trait.codes))
        if not _can_fill_folds(sets, labels):
            continue
        if trait.occasions is None:
            # A second column that divides the rows just as a found one does, such as a name beside
            # an ID, is the same subject. It could not pass the test, as its rows are one unit now.
            is_twin = any(np.array_equal(trait.codes, each.codes) for each in found)
            is_sure = is_twin or trait.is_sure or names_subjects(trait.name)
        else:
            is_sure = trait.is_sure and sets.max() < units.max()
        if is_sure or _shows_subjects(trait, labels, units, points, FALSE_ALARMS / len(traits)):
            found.append(trait)
            units = sets
    return found, units


def _can_fill_folds(sets: Indices, labels: Indices) -> bool:
    """Whether there are enough sets for folds, and the classes can be learned without any one."""
    return could_be_subjects(np.bincount(sets).tolist()) and can_hold_out(sets, labels)


def _shows_subjects(
    trait: Trait, labels: Indices, units: Indices, points: Floats, level: float
) -> bool:
    """Whether the data show that a trait without a telling name holds subjects.

    `points` is a sketch of the features, and `level` the allowed chance of a false alarm.
    """
    # People of one age are alike too, and so are the rows that share a feature's value. So numbers
    # and features count only if each of their values also keeps to one class.
    is_measured = not trait.is_id and (trait.block is not None or trait.amounts is not None)
    are_codes = not is_measured and trait.n_values >= MANY_VALUES
    is_stem = trait.occasions is not None
    if not (are_codes or is_stem or keeps_to_classes(trait, labels, units, level)):
        return False
    # IDs such as case_1 and control_1 are common, and to miss a pair does not flatter the model.
    if is_stem and combined(trait.codes, labels).max() + 1 == len(labels):
        level /= 10
    strata = labels if trait.occasions is None else trait.occasions
    return are_alike(points, joined(units, as_sets(trait.codes)), units, strata, level)


def are_alike(points: Floats, sets: Indices, units: Indices, strata: Indices, level: float) -> bool:
    """Whether the units of a set correlate more than once each stratum's have swapped sets.

    Classmates are alike in any case, and so are the rows of one visit or one tissue. That would
    hide what a subject's rows have in common, so the means of those `strata` are removed first.
    """
    centred = points - pd.DataFrame(points).groupby(strata).transform("mean").to_numpy()
    directions = normalize(pd.DataFrame(normalize(centred)).groupby(units).sum().to_numpy())
    first = np.unique(units, return_index=True)[1]
    sets, strata = sets[first], strata[first]
    sizes = np.bincount(sets)
    n_pairs = np.sum(sizes * (sizes - 1))
    if not n_pairs:
        return False

    def likeness(sets: Indices) -> float:
        # The square of a set's sum holds the products of all its pairs. It also holds each row's
        # own square, but that is the same in every shuffle.
        adding = sparse.csr_array((np.ones(len(sets)), (sets, np.arange(len(sets)))))
        return float(np.sum((adding @ directions) ** 2) / n_pairs)

    # Among very many pairs chance comes to nothing, so a low correlation needs no shuffles.
    found = likeness(sets)
    if n_pairs > _MANY_PAIRS and found - np.sum(directions**2) / n_pairs < _LEAST_LIKENESS / 2:
        return False
    random = np.random.default_rng(0)
    by_chance = [likeness(shuffled_within(sets, strata, random)) for _ in range(_SHUFFLES)]
    margin = stats.t.isf(level, _SHUFFLES - 1) * np.std(by_chance, ddof=1)
    return bool(found - np.mean(by_chance) > max(margin, _LEAST_LIKENESS))


def keeps_to_classes(trait: Trait, labels: Indices, units: Indices, level: float) -> bool:
    """Whether it has several values for each class, and the rows of a value share their class."""
    codes, rows = trait.codes, independent_rows(labels, units)
    rows = rows[codes[rows] >= 0]
    rows = rows[np.bincount(codes[rows])[codes[rows]] > 1]  # a lone row is in one class anyway
    if trait.n_values <= 2 * (labels.max() + 1) or not len(rows):
        return False
    counts = crosstab(codes[rows], labels[rows]).count
    is_pure = counts.max(axis=1).sum() >= _PURITY * len(rows)
    return bool(is_pure and predicts(codes[rows], labels[rows], level))


# --- Sets of rows, and the classes ---


def can_hold_out(sets: Indices, labels: Indices) -> bool:
    """Whether most rows have classmates in another set, from which their class can be learned."""
    n_sets = np.bincount(np.unique(np.c_[labels, sets], axis=0)[:, 0])
    return bool(np.mean(n_sets[labels] == 1) <= _MOST_CONFINED)


def as_sets(codes: Indices) -> Indices:
    """Numbers from 0, in which each row with an empty cell is a set of its own."""
    return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]


def lies_within(inner: Indices, outer: Indices) -> bool:
    """Whether the rows of each inner value all have one outer value."""
    inner, outer = inner[inner >= 0], outer[inner >= 0]
    of_inner = np.zeros(inner.max(initial=0) + 1, np.intp)
    of_inner[inner] = outer
    return bool((of_inner[inner] == outer).all())


def joined(first: Indices, second: Indices) -> Indices:
    """The smallest sets of rows that split no set of either kind."""
    # In a graph whose nodes are the sets of both kinds, each row links its two sets.
    size = first.max() + second.max() + 2
    links = sparse.csr_array((np.ones(len(first)), (first, second + first.max() + 1)), (size, size))
    return np.asarray(connected_components(links, directed=False)[1][first], np.intp)


def independent_rows(labels: Indices, units: Indices) -> Indices:
    """One row of each unit that has one label, and all the rows of a unit that has several."""
    order = np.random.default_rng(0).permutation(len(units))
    _, first, numbers = np.unique(units[order], return_index=True, return_inverse=True)
    is_kept = np.bincount(numbers, labels[order] != labels[order][first][numbers])[numbers] > 0
    is_kept[first] = True
    return order[is_kept]


def predicts(codes: Indices, labels: Indices, level: float) -> bool:
    """Whether the values go with the classes, both beyond chance and strongly enough to matter."""
    if np.sum(codes >= 0) < 4:
        return False
    p_value, strength = association(crosstab(codes[codes >= 0], labels[codes >= 0]).count)
    return p_value <= level and strength >= _LEAST_STRENGTH


def association(counts: Indices) -> tuple[float, float]:
    """The p-value of Pearson's χ² for a table of counts, and Cramér's V less its bias.

    Most cells here are too small for the usual χ² distribution. So a gamma distribution is given
    the exact mean and variance that χ² has over all shuffles, by Haldane's and Dawson's formulas.
    """
    n, margins = int(counts.sum()), (counts.sum(axis=1), counts.sum(axis=0))
    statistic = n * (np.sum(counts**2 / np.outer(*margins)) - 1)
    mean = (counts.shape[0] - 1) * (counts.shape[1] - 1) * n / (n - 1)
    free = np.array([(len(m) - 1) * (n - len(m)) / (n - 1) for m in margins])
    uneven = np.array([(n * np.sum(1 / m) - len(m) ** 2) / (n - 2) for m in margins])
    variance = 2 * n / (n - 3) * np.prod(free - uneven) + n**2 / (n - 1) * np.prod(uneven)
    if variance < 1e-9 or statistic <= mean:
        return 1.0, 0.0
    p_value = stats.gamma.sf(statistic, mean**2 / variance, scale=variance / mean)
    return float(p_value), float(np.sqrt((statistic - mean) / n / (min(counts.shape) - 1)))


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
    design = data.design
    distinct = pd.Series([] if data.groups is None else pd.unique(data.groups), dtype=object)
    header = (design.column or "").removesuffix(_STEM)
    if _may_be_names(header, distinct.map(lambda group: str(group).replace("_", " "))):
        # The numbers follow the names' order, so the folds are those that the names would give.
        numbers = np.unique(data.groups, return_inverse=True)[1] + 1
        padded = np.char.zfill(numbers.astype(str), len(str(numbers.max())))
        design = replace(design, subjects=np.char.add("group ", padded))
    return replace(data, id_names=id_names, design=design)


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
