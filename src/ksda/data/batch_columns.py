"""What might be a data set's batches, going by names alone. batches.py decides among them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats, Indices
from ksda.data import cells
from ksda.data.absence import blocks_held
from ksda.data.dataset import Dataset
from ksda.data.names import Name, batches_in
from ksda.data.subjects import Trait, names_subjects, traits_of
from ksda.data.table import Role

ABSENT_BLOCKS = "the blocks that a sample has"
_MOST_EMPTY = 0.5  # of a class's cells. A column with more describes the others, as a relapse does.
_RANGES = 4  # that numbers and dates are cut into
_MOST_WORDS = 3  # a part of an ID with more values can be held out, as the subjects are


class Source(Enum):
    COLUMN = auto()
    FEATURE = auto()
    RANGES = auto()  # stretches of a date or an order, along which the rows may drift
    WORD = auto()  # a part of the IDs with a few values, and no name that says what they are
    BLOCKS = auto()
    CROSSED = auto()  # two of these together


@dataclass(frozen=True, eq=False)
class Candidate:
    """A way to divide the rows. `names` has each row's batch, or "" if that is not known."""

    column: str
    names: Any
    source: Source = Source.COLUMN
    amounts: Floats | None = None  # the dates or numbers behind any ranges

    @cached_property
    def codes(self) -> Indices:
        """Each batch's number, and −1 where it is not known."""
        return pd.factorize(np.where(self.names == "", None, self.names))[0]  # type: ignore[call-overload, no-any-return]

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def is_named(self) -> bool:
        """Whether its values are batches by name. Only those may be held out whole."""
        return self.source in (Source.COLUMN, Source.FEATURE)


def candidates_of(data: Dataset, *, may_be_features: bool) -> Iterator[Candidate]:
    """A fitted model's features are settled, so none of them may be a batch."""
    dates = [name for name, role in data.left_out.items() if role is Role.DATE]
    for trait in described_by(data):
        is_date = trait.name in dates and not Name.OF_THE_SUBJECT.fits(trait.name)
        is_named = is_date or is_named_like_a_batch(trait.name)
        # Among the features, a bare "day" or "year" is more often a predictor than a batch.
        is_predictor = Name.PERIOD.fits(trait.name)
        if is_named and (trait.block is None or (may_be_features and not is_predictor)):
            yield from _of_column(trait, data)
    for column in dict.fromkeys([*data.id_names, *({"file"} & set(data.origin))]):
        yield from _inside_ids(f"{column} (stem)", cells.texts(data.origin[column]))
    if (held := blocks_held(data)) is not None:
        yield Candidate(ABSENT_BLOCKS, held, Source.BLOCKS)


def is_named_like_a_batch(name: str) -> bool:
    return Name.BATCH.fits(name) and not names_subjects(name)


def described_by(data: Dataset) -> list[Trait]:
    """The data set's traits, without any that --ignore takes from a sample sheet.

    A column of the data's own is ignored only so that it is no feature, and may still be a batch.
    """
    ignored = {name for each in data.layouts.values() if each.metadata for name in each.ignore}
    return [trait for trait in traits_of(data) if trait.name not in ignored]


def ranges_of(trait: Trait) -> Indices | None:
    """Each row's quarter of the trait's range, or −1; None unless it has many numbers or dates."""
    if trait.amounts is None or trait.n_values < 2 * _RANGES:
        return None
    edges = np.nanquantile(trait.amounts, np.arange(1, _RANGES) / _RANGES)
    return np.where(np.isnan(trait.amounts), -1, np.searchsorted(edges, trait.amounts))


def _of_column(trait: Trait, data: Dataset) -> Iterator[Candidate]:
    """Its values if they repeat, and its ranges if they have an order."""
    table = data.origin if trait.block is None else data.tables[trait.block].frame
    # Each batch goes by its first spelling, since others may differ in their letter case.
    _, first, places = np.unique(trait.codes, return_index=True, return_inverse=True)
    values = cells.texts(table[trait.name].iloc[first])
    names = np.array(["" if _is_no_value(value) else value for value in values], object)[places]
    if pd.Series(names == "").groupby(data.labels).mean().max() > _MOST_EMPTY:
        return
    # A cohort called Healthy, or a site called colon beside a class of that name, is the class.
    classes = {str(name).casefold() for name in data.classes}
    words = (value for value in values if any(map(str.isalpha, value)) and len(value) > 1)
    if any(word.casefold() in classes or Name.NEGATIVE.fits(word) for word in words):
        return
    repeats = 2 * trait.n_values <= data.n_rows
    if repeats:
        yield Candidate(trait.name, names, Source.COLUMN if trait.block is None else Source.FEATURE)
    # The numbers of plates are only their names, and may say nothing of their order.
    has_order = not repeats or cells.is_date(values[-1]) or Name.DATE.fits(trait.name)
    if has_order and (ranges := ranges_of(trait)) is not None:
        quarters = np.array([*(f"quarter {n + 1}" for n in range(_RANGES)), ""], object)
        yield Candidate(f"{trait.name} (quarters)", quarters[ranges], Source.RANGES, trait.amounts)


def _is_no_value(text: str) -> bool:
    return Name.UNKNOWN.fits(text) or text.casefold() == "none"


def _inside_ids(column: str, ids: Any) -> Iterator[Candidate]:
    """The batches in IDs and paths, such as plate2_S17, LON-0017 and case/day1/17.txt."""
    named = batches_in(ids)
    if named is not None and 1 < len(set(named)) <= len(ids) / 2:
        yield Candidate(column, named)
        return
    words = pd.DataFrame([re.findall(r"[^\W_]+", text.casefold()) for text in ids])
    for _, own in words.dropna(axis=1).items():
        values = own.unique()
        if 1 < len(values) <= _MOST_WORDS and not any(map(names_subjects, values)):
            yield Candidate(column, own.to_numpy(object), Source.WORD)
