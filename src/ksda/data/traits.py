"""The ways in which a data set's own columns divide its rows.

Each column that describes the rows is a `Trait`, and so is each part of an ID that could name a
subject. This file only proposes them. Which are subjects or batches is for the data to show, in
subjects.py and batches.py.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from itertools import combinations
from string import ascii_uppercase, digits
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats.contingency import crosstab

from ksda._utils.arrays import Floats, Indices, Texts
from ksda._utils.guards import InputError
from ksda.data import cells
from ksda.data.axes import readings_among
from ksda.data.dataset import COVARIATES, Dataset
from ksda.data.names import (
    FILE_SUFFIX,
    Name,
    batches_in,
    match_names,
    may_name_samples,
    names_subjects,
)
from ksda.data.notes import listed
from ksda.data.sets import as_sets, combined, independent_rows, lies_within, predicts
from ksda.data.table import FEATURES, MOST_INDICATORS, Role, Table

MANY_VALUES = 10  # a column with fewer is more likely to sort the samples into kinds
RANGES = 4  # that numbers and dates are cut into
_MOST_DISTINCT = 0.7  # the share of rows with values of their own, in a feature that may be a code
_PURITY = 0.9  # the share of a trait's rows that must be in their value's commonest class
_LEADING_COLUMNS = 3


class Source(Enum):
    COLUMN = auto()  # of the origin
    FEATURE = auto()
    STEM = auto()  # a part of the IDs that could name a subject
    WORD = auto()  # a part of the IDs with a few values, and no name that says what they are
    RANGES = auto()  # stretches of a date or an order, along which the rows may drift
    OTHER = auto()  # such as two of these together


@dataclass(frozen=True, eq=False)
class Trait:
    """A way to divide the rows. `texts` has each row's value, or "" if that is not known."""

    name: str
    texts: Any
    source: Source = Source.COLUMN
    is_id: bool = False
    is_sure: bool = False  # to name subjects, whatever the measurements show
    # For a stem, a number for each row's class and for the rest of its ID, if that repeats too.
    occasions: Any = None
    order: Any = None  # for ranges, the dates or numbers that were cut into them

    @cached_property
    def codes(self) -> Indices:
        """Each row's place in `values`, or −1 if it has none."""
        return pd.factorize(pd.Series(self.texts, dtype=object).mask(self.texts == ""))[0]

    @cached_property
    def values(self) -> Any:
        return pd.unique(self.texts[self.codes >= 0])

    @property
    def n_values(self) -> int:
        return len(self.values)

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
        """Each row's value, if most are numbers or dates whose order could matter."""
        values = self.values
        if self.source is Source.FEATURE or not any(map(str.isdigit, "".join(values[:5]))):
            return None
        if cells.is_date(values[0]):
            amounts = cells.seconds(values, may_guess_order=True)
        else:
            amounts = cells.numbers(pd.Series(values, dtype=object), None).values
        amounts = np.where(np.isfinite(amounts), amounts, np.nan)
        # Files are often sorted by class, so a number that only counts the rows means nothing.
        is_serial = len(amounts) == len(self.texts) and not (amounts % 1).any()
        counts_rows = is_serial and float(np.ptp(amounts)) < 1.25 * len(amounts)
        only_names = (self.is_id or counts_rows) and not self.is_handling
        if only_names or np.isfinite(amounts).mean() <= 0.8:
            return None
        return np.asarray(np.append(amounts, np.nan)[self.codes])

    @property
    def ranges(self) -> Indices | None:
        """Each row's quarter of the range, or −1; None unless there are many numbers or dates."""
        if self.amounts is None or self.n_values < 2 * RANGES:
            return None
        edges = np.nanquantile(self.amounts, np.arange(1, RANGES) / RANGES)
        return np.where(np.isnan(self.amounts), -1, np.searchsorted(edges, self.amounts))

    def keeps_to_classes(self, labels: Indices, units: Indices, level: float) -> bool:
        """Whether it has several values for each class, and a value's rows share their class."""
        codes, rows = self.codes, independent_rows(labels, units)
        rows = rows[codes[rows] >= 0]
        rows = rows[np.bincount(codes[rows])[codes[rows]] > 1]  # a lone row is in one class anyway
        if self.n_values <= 2 * (labels.max() + 1) or not len(rows):
            return False
        counts = crosstab(codes[rows], labels[rows]).count
        is_pure = counts.max(axis=1).sum() >= _PURITY * len(rows)
        return bool(is_pure and predicts(codes[rows], labels[rows], level))


def spelled_alike(column: Any) -> Texts:
    """Spellings that differ only in their letter case are one value, which goes by the first."""
    firsts: dict[str, str] = {}
    texts = cells.texts(pd.Series(column))
    return np.array([firsts.setdefault(text.casefold(), text) for text in texts], object)


# --- Columns ---


def traits_of(data: Dataset) -> list[Trait]:
    """The origin's columns, and the features that look like a subject or a batch."""
    traits = []
    for name, column in data.origin.items():
        is_id = name in data.id_names or may_name_samples(str(name))
        traits.append(Trait(str(name), spelled_alike(column), is_id=is_id))
    for block, table in data.tables.items():
        if table.has_names and block != COVARIATES:  # the user has said what the covariates are
            traits += [t for t in _among_features(table, data.labels) if t.name not in data.origin]
    return [trait for trait in traits if trait.n_values > 1]


def described_by(data: Dataset) -> list[Trait]:
    """The data set's traits, without any that --ignore takes from a sample sheet.

    A column of the data's own is ignored only so that it is no feature, and may still be a batch.
    """
    ignored = {name for each in data.layouts.values() if each.metadata for name in each.ignore}
    return [trait for trait in traits_of(data) if trait.name not in ignored]


def column_named(data: Dataset, asked: str, flag: str) -> tuple[str, Texts]:
    """The true name and the cells of the column that a flag asks for. It may be a feature."""
    frames = [*(table.frame for table in data.tables.values()), data.origin]
    owners = {str(name): frame for frame in frames for name in frame}
    name = match_names([asked], owners, "The data").get(asked)
    if name is None:
        facts = list(map(str, data.origin))
        raise InputError(
            f"--{flag}: there is no column {asked!r}. Besides the measurements, the samples are "
            f"described by: {listed(facts) or 'no columns'}.",
            **{flag: facts},
        )
    return name, cells.texts(owners[name][name])


def _among_features(table: Table, labels: Indices) -> Iterator[Trait]:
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
        codes = pd.factorize(column)[0] if is_number else Trait(name, spelled_alike(column)).codes
        most = 2 * MANY_VALUES if is_group else MOST_INDICATORS
        is_id = (is_group or not is_number) and codes.max() > most
        # A feature is meant to go with the class. Without a telling name, it is taken for a subject
        # only if it has many values, though fewer than rows, and each in one class.
        fewest = max(MANY_VALUES, 2 * labels.max() + 3)
        is_many = fewest <= codes.max() + 1 <= _MOST_DISTINCT * len(codes)
        is_pure = is_many and lies_within(codes, labels)
        if is_named or is_id or is_pure:
            # Such numbers beside a curve's readings would give the class away by themselves.
            is_sure = is_pure and is_number
            yield Trait(name, spelled_alike(column), Source.FEATURE, is_id, is_sure)


# --- Stems ---
# An ID is cut into words in a few ways, and each run of words whose values repeat is a *stem*, as
# P01 is of P01_rep2.

STEM = " (stem)"  # after the name of the column that it was cut from
# Words end at punctuation. They may also end where digits begin, or at a capital: S12a, annB.
_WORDS = re.compile(r"[^\W_]+"), re.compile(r"\d+|[A-Z]+(?![a-z])|[^\W\d_][^\W\dA-Z_]*")
_SHAPES = str.maketrans(ascii_uppercase + digits, "A" * 26 + "0" * 10)
_MOST_WORDS = 16  # a longer text is a remark or a hash
_MOST_VARYING = 6  # of the words that differ between IDs, counted from either end
_IDS_LOOKED_AT = 20
_MOST_ENDINGS = 0.6  # the share of all last digits that number replicates. A counter has them all.
_USUAL_SHAPE = 0.4  # the share of IDs with the commonest number of words, unless they are hashes
_MOST_TIMES = 10  # or doses. If an ID has more days than that, each may be a specimen.
_MOSTLY_REPEATED = 0.8  # a share of the rows
_FEWEST_AT_AN_OCCASION = 3  # rows, on average, for an occasion's mean to be worth removing
_NEIGHBOURS = 5  # stems that are compared with each other, where each class counts from 1


def stems_among(columns: list[Trait], data: Dataset) -> list[Trait]:
    """The stems of the columns that could name the samples, the likeliest to be subjects first.

    The order matters where an ID holds two things that cross, such as a mouse and a tissue, since
    only one can be held out. A stem that keeps to one class comes first, as it gives that away.
    """
    # A stem that only repeats a column, such as the treatment, is judged as that column, and one
    # that names a batch as that. But a folder is a part of its files' names, and no such fact.
    facts, ranked = [as_sets(each.codes) for each in columns if each.name != "folder"], []
    for column in columns:
        is_text = column.amounts is None and not column.is_handling
        could_name_rows = column.is_id or (is_text and column.n_values > data.n_rows / 2)
        if column.source is Source.FEATURE or not could_name_rows:
            continue
        if (batches := batches_in(column.texts)) is not None:
            facts.append(pd.factorize(batches)[0])
        for place, stem in _stems_of(column, data.labels):
            ways = _ways_to_take(stem, data)
            rank = len(ways) > 1, place, -len(set(stem.texts))
            ranked += [((not way.is_sure, *rank), way) for way in ways]
    facts += [as_sets(combined(each, data.labels)) for each in facts]
    known, stems = {each.tobytes() for each in facts}, []
    for _, stem in sorted(ranked, key=lambda pair: pair[0]):
        if (key := as_sets(stem.codes).tobytes()) not in known:
            known.add(key)
            stems.append(stem)
    return stems


def _stems_of(ids: Trait, labels: Indices) -> Iterator[tuple[int, Trait]]:
    """Each stem, after its place among the words that differ. An occasion's comes after all others.

    A stem is sure if all the rest of the ID says which replicate or visit the row is. Several stems
    may divide the rows in the same way.
    """
    for words in _cuts([FILE_SUFFIX.sub("", text) for text in ids.texts]):
        codes = {at: pd.factorize(words[at].str.casefold())[0] for at in map(int, words.columns)}
        # A word that all classmates share, such as the class's own name, tells no subjects apart.
        varying = [place for place in codes if not lies_within(labels, codes[place])]
        varying = sorted(varying[:_MOST_VARYING])
        occasions = {place for place in varying if _is_occasion(words, place)}
        for start, stop in combinations(range(len(varying) + 1), 2):
            own, rest = varying[start:stop], varying[:start] + varying[stop:]
            stems = combined(*(codes[place] for place in own))
            others = combined(labels, *(codes[place] for place in rest))
            has_occasions = _FEWEST_AT_AN_OCCASION * others.max() < len(labels)
            # Random codes share a word now and then. So a stem that only a few rows share counts
            # only if the rest of the ID has few values, as the number of a visit has.
            repeated = np.mean(np.bincount(stems)[stems] > 1)
            if not repeated or (repeated < _MOSTLY_REPEATED and not has_occasions):
                continue
            if occasions >= set(own) and stems.max() < _MOST_TIMES:  # a factor of the experiment
                continue
            texts = spelled_alike(["_".join(filter(None, row)) for row in words[own].to_numpy()])
            is_sure = bool(rest) and occasions == set(rest)
            others = others if has_occasions else labels
            stem = Trait(ids.name + STEM, texts, Source.STEM, True, is_sure, others)
            yield _MOST_VARYING if occasions.intersection(own) else start, stem


def _ways_to_take(stem: Trait, data: Dataset) -> list[Trait]:
    """One way, or two if most values of the stem occur in several classes.

    Each class may count its subjects from 1. So they are first taken as different people, and then
    joined if the rows of one number are alike across the classes too.
    """
    codes, values = pd.factorize(stem.texts)
    # Two or three words, such as male and female, are conditions. But a, b and c may be subjects.
    if len(values) <= 3 and all(text.isalpha() and text not in "ABCabc" for text in values):
        return []
    ways = [stem]
    if combined(codes, data.labels).max() + 1 > 1.5 * len(values):
        in_class = spelled_alike(data.y.astype(str).astype(object) + "/" + stem.texts)
        # In a file that is sorted by date or by age, case_7 is like control_7, but just as much
        # like control_8. So of many numbers, each is compared only with those near it.
        near = codes // (_NEIGHBOURS if len(values) > MANY_VALUES else MANY_VALUES)
        across = replace(stem, occasions=combined(stem.occasions, near), is_sure=False)
        ways = [replace(stem, texts=in_class), across]
    return [way if way.n_values >= MANY_VALUES else replace(way, is_sure=False) for way in ways]


def _cuts(ids: list[str]) -> Iterator[pd.DataFrame]:
    """Tables with a row for each ID and a column for each word, numbered in the words' order.

    IDs with different numbers of words are lined up at their starts, and then at their ends.
    """
    # In codes of one length, such as A0FJ, A13E and A143, a digit is a character like any other.
    shapes = {text.translate(_SHAPES) for text in ids}
    are_codes = len(shapes) > 2 and len(set(map(len, shapes))) == 1 and "".join(shapes).isupper()
    for pattern in _WORDS[:1] if are_codes else _WORDS:
        rows = [pattern.findall(text)[:_MOST_WORDS] for text in ids]
        lengths = np.bincount(list(map(len, rows)))
        if lengths.argmax() == _MOST_WORDS or lengths.max() < _USUAL_SHAPE * len(ids):
            continue
        yield pd.DataFrame(rows, dtype=object).fillna("")
        width = len(lengths) - 1
        if lengths[-1] < len(ids) or width > _MOST_VARYING:
            from_the_end = pd.DataFrame([row[::-1] for row in rows], dtype=object).fillna("")
            yield from_the_end.set_axis(range(width)[::-1], axis=1)
    # With nothing to set them off, the last characters may still number the replicates: 1011, 1012.
    for length in (1, 2):
        endings = [text[-length:] for text in ids]
        are_few = len(set(endings)) <= min(_MOST_ENDINGS * 10**length, len(ids) / 4)
        if are_few and ids[0][-length - 1 :].isalnum():
            yield pd.DataFrame({0: [text[:-length] for text in ids], 1: endings}, dtype=object)
            return


def _is_occasion(words: pd.DataFrame, place: int) -> bool:
    """Whether the word is like rep2, day7 or 24h, or is the number in such a word."""
    some = words.iloc[:: len(words) // _IDS_LOOKED_AT + 1].reindex(
        columns=[place - 1, place, place + 1]
    )
    before, word, after = some.fillna("").to_numpy(object).T
    return any(all(map(Name.OCCASION.fits, each)) for each in (word, before + word, word + after))
