"""What every kind of input looks like once it is open: named columns, in blocks of rows."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from ksda._utils.errors import InputError

BLOCK_CELLS = 2**21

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
    below_limit: str | None = None
    classes: Sequence[str] = ()
    drop_class: Sequence[str] = ()
    expected_names: Collection[str] | None = None  # empty for a model without names
    usual_decimal: str | None = None
    picture: Picture | None = None


@dataclass(frozen=True, eq=False)
class Sheet:
    """`blocks(as_typed, whole)` yields frames with numbered columns, indexed by row number.

    The columns in `as_typed` are not turned into numbers. With `whole`, a source whose types could
    change from block to block yields just one. The last `n_extras` columns are never features.
    """

    path: Path
    names: list[str]
    has_header: bool
    blocks: Callable[[Collection[int], bool], Iterator[pd.DataFrame]]
    n_extras: int = 0
    usual_target: str | None = None
    decimal: str | None = None
    picture: Picture | None = None
    shape: tuple[int, ...] | None = None  # of one row, if the file gives it several dimensions
    may_hold_ids: bool = True
    notes: list[str] = field(default_factory=list)
    # What the format says of a column: "ID", "meta", "categorical" or "weight".
    declared: dict[int, str] = field(default_factory=dict)
    has_types: bool = False  # whether text is text by choice, as it is not in CSV
    is_turned: bool = False  # whether the file has a sample in each column
    label_row: str | None = None  # the name of a row that looks like labels, were it turned
    repeated: frozenset[str] = frozenset()  # names that the file uses more than once
    matrix: Any = None  # a sparse X, whose columns the blocks then lack
    row_as_typed: Callable[[int], list[str]] | None = None  # where a parser guesses the types

    @property
    def width(self) -> int:
        return len(self.names) - self.n_extras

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
        raise InputError(
            f"{flag}: {self.path} has no column named {name!r}. "
            f"Its columns are {listed(self.names)}.{advice}"
        )

    def at(self, row: object, place: int) -> str:
        return f"{self.path}, row {row}, column {self.names[place]!r}"


def plain(name: str) -> str:
    """A name without its letter case, stray spaces, underscores and final full stop."""
    words = unicodedata.normalize("NFKC", name).replace("_", " ").split()
    return " ".join(words).casefold().removesuffix(".")


def match_names(wanted: list[str], names: list[str], path: Path) -> list[int | None]:
    """The place of each wanted name. An exact match comes before one in another letter case."""
    counts = Counter(names)
    exact, asked = {name: place for place, name in enumerate(names)}, set(wanted)
    alike: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        if name not in asked:
            alike.setdefault(plain(name), []).append(place)
    found: list[int | None] = []
    for name in wanted:
        places = [exact[name]] * counts[name] if name in exact else alike.pop(plain(name), [])
        if len(places) > 1:
            raise InputError(f"{path} has more than one column named {name!r}. Rename them.")
        found.append(places[0] if places else None)
    return found


def listed(names: Collection[str], most: int = 12) -> str:
    shown = list(names)
    if len(shown) > most:
        shown = [*shown[: most - 3], "...", *shown[-2:]]
    return ", ".join(shown)


def numbered(width: int) -> list[str]:
    return [str(place + 1) for place in range(width)]
