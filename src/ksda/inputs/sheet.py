"""What every kind of input looks like once it is open: named columns, in blocks of rows."""

import codecs
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats
from ksda._utils.validation import InputError

BLOCK_CELLS = 2**21
_DECIMAL = re.compile(r"-?\d+[.,]\d+([eE][-+]?\d+)?", re.ASCII)

Picture = tuple[int, int, int]  # an image's height, width and channels


@dataclass(frozen=True)
class Hints:
    """What the user, or a model, says about a file."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | None = None  # its row, from 1; 0 if there is none
    sheet: str | None = None
    transpose: bool | None = None  # None to find out
    metadata: Path | None = None
    join_on: str | None = None
    labels: Path | None = None  # a .npy file, beside one that holds an array
    below_limit: str | None = None
    classes: Sequence[str] = ()
    drop_class: Sequence[str] = ()
    long: str | None = None  # SAMPLE,FEATURE,VALUE: the columns of a row for each measurement
    columns: str | None = None  # text that the wanted sample columns have in their names
    missing: Sequence[str] = ()  # further words or codes for a gap
    absent: str | None = None  # what a column is if the model needs it and the file lacks it
    # The rest come from a fitted model, and describe the file that it was fitted on.
    expected_names: Collection[str] | None = None  # empty for a model without names
    expected_width: int | None = None
    first_index: int | None = None
    usual_decimal: str | None = None
    picture: Picture | None = None
    sample_kind: str | None = None  # "spectrum", "recording" or "sound", if its samples are such

    def __post_init__(self) -> None:
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or mark.isalnum() or mark in '"\r\n'):
            raise ValueError(f'--delimiter must be one mark, or "tab"; got {mark!r}.')
        if self.decimal not in (None, ".", ","):
            raise ValueError(f'--decimal must be "." or ","; got {self.decimal!r}.')
        if self.below_limit not in (None, "half", "zero", "gap"):
            raise ValueError(f"--below-limit must be half, zero or gap; got {self.below_limit!r}.")
        if self.absent not in (None, "zero", "gap"):
            raise ValueError(f"--absent must be zero or gap; got {self.absent!r}.")
        if self.columns is not None and not self.columns.strip():
            raise ValueError("--columns must be some text that the sample columns' names hold.")
        if (self.header or 0) < 0:
            raise ValueError(f"--header must be a row's number, or 0 for none; got {self.header}.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"--encoding: there is none named {self.encoding!r}.") from None


# Yields the number and the cells, as typed, of each row of a text file that passes a test of its
# number and its name. The other rows are never split into cells, which saves most of the time.
TypedRows = Callable[[Callable[[int, str], bool]], Iterator[tuple[int, list[str]]]]


@dataclass(frozen=True, eq=False)
class Sheet:
    """An open table. A column is known by its place, which counts from 0.

    `blocks(as_typed, whole)` yields frames whose columns are places, and whose index holds the row
    numbers for messages. The columns in `as_typed` stay text. With `whole`, a format whose types
    could change from block to block yields just one block.

    The last `n_extras` columns describe the samples and are never features. They come from a sample
    sheet, say, or from the folder that an image lies in.
    """

    path: Path
    names: list[str]
    has_header: bool
    blocks: Callable[[Collection[int], bool], Iterator[pd.DataFrame]] = lambda *_: iter(())
    n_extras: int = 0
    usual_target: str | None = None  # the column that holds the labels, if the format says
    decimal: str | None = None
    picture: Picture | None = None
    shape: tuple[int, ...] | None = None  # of one row, if the file gives it several dimensions
    may_hold_ids: bool = True
    notes: list[str] = field(default_factory=list)
    # What the format says of a column: "ID", "meta", "categorical" or "weight".
    declared: dict[int, str] = field(default_factory=dict)
    is_frame: bool = False  # a caller's frame, whose column types were chosen and not guessed
    is_turned: bool = False  # whether the file has a sample in each column
    is_pivoted: bool = False  # whether the file has a row for each measurement
    family: str | None = None  # text that sets the file's sample columns apart from its others
    gap_codes: tuple[float, ...] = ()  # numbers that stand for a gap among the features
    label_row: str | None = None  # a row that looks like the labels of samples in columns
    # Named rows above the header, such as MS-DIAL's classes. Each has a cell for every column.
    rows_above: dict[str, list[str]] = field(default_factory=dict)
    repeated: frozenset[str] = frozenset()  # names that the file uses more than once
    matrix: Any = None  # a sparse X, whose columns the blocks then lack
    # A `Trace` or a `Photo` for each row. A sheet of traces has no columns but its extras.
    samples: Sequence[Any] | None = None
    first_index: int | None = None  # whether an svmlight file counts its columns from 0 or 1
    typed_rows: TypedRows | None = None  # only for text files, whose parser guesses the types

    @property
    def width(self) -> int:
        return len(self.names) - self.n_extras

    def read(self, as_typed: Collection[int] = (), whole: bool = False) -> Iterator[pd.DataFrame]:
        """The same as `blocks`, but a table without rows is refused."""
        blocks = self.blocks(as_typed, whole)
        if (first := next(blocks, None)) is None:
            raise InputError(f"{self.path} has no rows of data.")
        return chain([first], blocks)

    def columns(self, places: list[int]) -> pd.DataFrame:
        """All rows of a few columns, as typed. They are copied, so that each block can be freed."""
        return pd.concat([block[places].copy() for block in self.read(places)])

    def find(self, name: str, flag: str) -> int:
        """A column by its name, in any letter case, or failing that by its number from 1."""
        (place,) = match_names([name], self.names, self.path)
        if place is not None and self.names[place] in self.repeated:
            raise InputError(f"{flag}: {self.path} has more than one column named {name!r}.")
        if place is not None:
            return place
        if name.isdecimal() and 1 <= int(name) <= self.width:
            return int(name) - 1
        advice = "" if self.has_header or self.n_extras else " No header was found; see --header."
        if flag == "--target" and not self.n_extras:
            advice += " See --metadata if the labels are in another file, and --transpose."
        raise InputError(
            f"{flag}: {self.path} has no column named {name!r}. "
            f"Its columns are {listed(self.names)}.{advice}"
        )

    def without_codes(self, values: Floats) -> Floats:
        if not self.gap_codes:
            return values
        return np.where(np.isin(values, self.gap_codes), np.nan, values)

    def at(self, row: object, place: int) -> str:
        if self.is_turned:
            return f"{self.path}, row {self.names[place]!r}, column {row}"
        return f"{self.path}, row {row}, column {self.names[place]!r}"

    def with_extras(self, extras: pd.DataFrame, usual_target: str | None) -> "Sheet":
        """With more columns that describe the rows. Each replaces any column of the same name."""
        names, places = list(self.names), []
        known = {plain(name): place for place, name in enumerate(names)}
        for name in map(str, extras):
            places.append(known.get(plain(name), len(names)))
            names += [name] * (places[-1] == len(names))

        def blocks(as_typed: Collection[int], whole: bool) -> Iterator[pd.DataFrame]:
            start = 0
            for block in self.blocks([p for p in as_typed if p < len(self.names)], whole):
                part = extras.iloc[start : start + len(block)].set_axis(block.index)
                start += len(block)
                block = block.drop(columns=places, errors="ignore")
                yield pd.concat([block, part.set_axis(places, axis=1)], axis=1).sort_index(axis=1)

        return replace(
            self,
            names=names,
            blocks=blocks,
            n_extras=len(names) - self.width,
            usual_target=usual_target,
            declared=self.declared | {place: "meta" for place in places if place < self.width},
        )


def told_apart(sheet: Sheet) -> Sheet:
    """A name's second use becomes name.1, as pandas would read it."""
    counts = Counter(filter(None, sheet.names))
    if not (repeated := [name for name, count in counts.items() if count > 1]):
        return sheet
    names, taken, uses = [], set(counts), Counter[str]()
    for name in sheet.names:
        own = name
        while name and uses[name] and own in taken:
            own, uses[name] = f"{name}.{uses[name]}", uses[name] + 1
        uses[name] = uses[name] or 1
        taken.add(own)
        names.append(own)
    sheet.notes.append(
        f"kept each column of the repeated name(s) {listed(repeated, 6)}, the second as "
        f"{repeated[0]}.1; see --ignore"
    )
    return replace(sheet, names=names, repeated=frozenset(repeated))


def plain(name: str) -> str:
    """A name without its letter case, stray spaces, underscores and final full stop."""
    if name.isascii() and name.isalnum():
        return name.lower()
    words = unicodedata.normalize("NFKC", name).replace("_", " ").split()
    return " ".join(words).casefold().removesuffix(".")


def name_key(name: str) -> str:
    """Like `plain`, but it also gives 1100, 1100.0 and 1100,00 one spelling."""
    if _DECIMAL.fullmatch(name):
        return f"{float(name.replace(',', '.')):.12g}"
    return plain(name)


def match_names(wanted: list[str], names: list[str], path: Path) -> list[int | None]:
    """The place of each wanted name. An exact match comes before one in another letter case."""
    counts = Counter(names)
    exact, asked = {name: place for place, name in enumerate(names)}, set(wanted)
    alike: dict[str, list[int]] = {}
    for place, name in enumerate(() if asked <= exact.keys() else names):
        if name not in asked:
            alike.setdefault(name_key(name), []).append(place)
    found: list[int | None] = []
    for name in wanted:
        places = [exact[name]] * counts[name] if name in exact else alike.pop(name_key(name), [])
        if len(places) > 1:
            raise InputError(f"{path} has more than one column named {name!r}. Rename them.")
        found.append(places[0] if places else None)
    return found


def listed(names: Collection[str], most: int = 12) -> str:
    shown = list(names)
    if len(shown) > most:
        shown = [*shown[: most - 3], "...", *shown[-2:]]
    return ", ".join(shown)


def as_names(given: Any) -> list[str]:
    """Wherever a caller may give a list of names, a single name will do."""
    return list(map(str, given if pd.api.types.is_list_like(given) else [given]))


def numbered(width: int) -> list[str]:
    return [str(place + 1) for place in range(width)]
