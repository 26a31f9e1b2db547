"""Everything that is decided about a file, and the table that a file is opened as."""

import codecs
import shlex
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self, SupportsInt

import numpy as np
import pandas as pd

from ksda._utils import arrays
from ksda._utils.arrays import Indices, Mask, row_blocks
from ksda._utils.guards import MOST_COLUMNS, InputError
from ksda.data.names import as_names, match_names, told_apart
from ksda.data.notes import Note, listed, quoted
from ksda.data.steps import Context
from ksda.data.steps.encoding import as_clean_frame
from ksda.data.table import FEATURES, Role, Table, with_names

_FACTS = (Role.SHEET, Role.TARGET)
_CHOICES = {
    "decimal": (".", ","),
    "below_limit": ("half", "zero", "gap"),
    "absent": ("zero", "gap"),
}


@dataclass(frozen=True)
class Layout:
    """How a file is read. Most fields are the flags of the same names.

    A field is None until it is given or guessed, and `given` names those that the user set. Reading
    a file with the layout that it gave guesses nothing anew. A model stores the layout of its
    training file, which is the `trained` of the next file's.
    """

    # The dialect, and where the table lies.
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: int | None = None  # its row, from 1; 0 if there is none
    as_typed: bool = False  # whether every cell stays text, as those of a sample sheet must
    first_index: int | None = None  # whether an svmlight file counts its columns from 0 or 1

    # What a sample is.
    kind: str | None = None  # "spectrum", "recording", "sound" or "image", if it is not a row
    quantity: str | None = None  # such as "absorbance", if the spectra's files say
    transpose: bool | None = None
    columns: str | None = None  # text that the sample columns have in their names
    long: str | None = None  # SAMPLE,FEATURE,VALUE: the columns of a row for each measurement
    metadata: str | None = None
    join_on: str | None = None

    # What each column is for. `roles` ends up with every column, in the file's order.
    target: str | None = None
    groups: str | None = None
    weights: str | None = None
    id: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    roles: dict[str, Role] = field(default_factory=dict)

    # What the cells mean.
    missing: tuple[str, ...] = ()
    below_limit: str | None = None
    absent: str | None = None
    classes: tuple[str, ...] = ()
    drop_class: tuple[str, ...] = ()
    exact_labels: bool = False
    positive: str | None = None

    given: tuple[str, ...] = ()
    trained: "Layout | None" = None

    @classmethod
    def asked(cls, **flags: Any) -> Self:
        """What the user's flags say, once they are checked. A flag of None was not given."""
        given = {name: value for name, value in flags.items() if value not in (None, (), [])}
        for name, value in given.items():
            if isinstance(cls.__dataclass_fields__[name].default, tuple):
                given[name] = tuple(as_names(value))
            elif name not in ("header", "transpose", "exact_labels"):
                given[name] = ",".join(as_names(value))
        if given.get("delimiter") in ("tab", r"\t"):
            given["delimiter"] = "\t"
        layout = cls(**given, given=tuple(given))
        layout._check()
        return layout

    def _check(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := vars(self)[name]) not in (None, *choices):
                raise ValueError(
                    f"{flag_of(name)} must be one of {quoted(choices)}; got {value!r}."
                )
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or mark.isalnum() or mark in '"\r\n'):
            raise ValueError(f'--delimiter must be one mark, or "tab"; got {mark!r}.')
        if self.columns is not None and not self.columns.strip():
            raise ValueError("--columns must be some text that the sample columns' names hold.")
        if (self.header or 0) < 0:
            raise ValueError(f"--header must be a row's number, or 0 for none; got {self.header}.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"--encoding: there is none named {self.encoding!r}.") from None

    def decided(self, **guesses: Any) -> Self:
        """With these guesses in the fields that are still open."""
        return replace(self, **{n: guess for n, guess in guesses.items() if vars(self)[n] is None})

    def decisions(self) -> dict[str, Any]:
        """The fields that were given or guessed, without the roles."""
        unset = Layout()
        names = (
            each.name for each in fields(self) if each.name not in ("roles", "given", "trained")
        )
        found = {name: vars(self)[name] for name in names if vars(self)[name] != vars(unset)[name]}
        return found | ({"metadata": Path(self.metadata).name} if self.metadata else {})

    @property
    def named(self) -> list[str]:
        """The columns that the flags ask for by name, or that the model's training file had."""
        trained = (self.trained.target, self.trained.groups) if self.trained else ()
        single = (self.target, self.groups, self.weights, self.join_on, *trained)
        return [name for name in (*single, *self.id, *self.covariates) if name]

    @cached_property
    def expected(self) -> list[str]:
        """The names of the model's columns, if there is a model and its columns have names."""
        if self.trained is None or self.trained.header == 0:
            return []
        return [name for name, role in self.trained.roles.items() if role in FEATURES]


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, eq=False)
class FileTable(Table):
    """A file as far as it has been read, with the `layout` and the `notes` so far.

    A format gives roles only to the columns that it knows, such as a stored index or the `class`
    of a folder. It may mark one as the `Role.TARGET`, which holds unless the user names another.
    """

    layout: Layout = field(default_factory=Layout)
    notes: list[Note] = field(default_factory=list)
    # Measurements that no frame can hold, with one item for each row of the frame: `Samples`, an
    # array of more than two dimensions, or a sparse matrix whose columns have no names.
    values: Any = None
    # The rows of a header as they were typed, with the frame's columns. One of them gave the names.
    heading: pd.DataFrame | None = None
    # More rows, if the file is long enough to be read in parts. It can be walked only once.
    rest: Iterable[pd.DataFrame] = ()
    # The number of rows in all, if the format states it before they are read.
    n_stated_rows: int = 0
    # By its number, the length of each row that ends early. Only a turned table may have such rows.
    short_rows: dict[int, int] = field(default_factory=dict)
    # Whether each row is known to be a sample, so that the table is neither turned nor pivoted.
    is_arranged: bool = False

    has_chosen_types = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "decimal", self.layout.decimal)
        object.__setattr__(self, "below_limit", self.layout.below_limit)

    def decided(self, **guesses: Any) -> Self:
        return replace(self, layout=self.layout.decided(**guesses))

    def note(
        self, kind: str, count: SupportsInt = 0, names: Iterable[str] = (), **more: Any
    ) -> None:
        self.notes.append(Note(kind, int(count), list(names), **more))

    def look_for(self, name: str | None) -> str | None:
        """How the table spells a column's name, if it has one of that name in any letter case."""
        return match_names([name], self.names, self.name).get(name) if name else None

    def find(self, name: str, flag: str) -> str:
        """A column that a flag names, or failing that numbers from 1."""
        if found := self.look_for(name):
            # A format that tells a fact's uses apart, as GEO's does, means the first by its name.
            is_own_fact = self.roles.get(found) in _FACTS and not self.layout.metadata
            if (
                flag == "--target"
                and f"{found}.1" in self.frame
                and found not in self.roles
                and not is_own_fact
            ):
                raise InputError(f"{flag}: {self.name} has more than one column named {name!r}.")
            return found
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return self.names[int(name) - 1]
        advice = "" if self.has_names else " No header was found; see --header."
        if flag == "--target" and not self.layout.metadata:
            advice += " See --metadata if the labels are in another file, and --transpose."
        place = f"{self.name}, sheet {self.layout.sheet!r}," if self.layout.sheet else self.name
        raise InputError(
            f"{flag}: {place} has no column named {name!r}. "
            f"Its columns are {listed(self.names)}.{advice}"
        )

    def with_facts(self, facts: pd.DataFrame) -> Self:
        """With more columns that describe the samples. Each replaces any column of its name."""
        shared = self.frame.columns.intersection(facts.columns)
        frame = self.frame.drop(columns=shared) if len(shared) else self.frame  # `drop` copies
        frame = beside(frame, facts.set_axis(frame.index))
        return replace(
            self, frame=frame, roles=self.roles | dict.fromkeys(facts.columns, Role.SHEET)
        )

    def take(self, rows: Indices | Mask) -> Self:
        places: Any = np.flatnonzero(rows) if rows.dtype == bool else rows
        if len(places) == len(self.frame) and (np.diff(places) == 1).all():
            return self
        values = None if self.values is None else self.values[places]
        return replace(self, frame=selected(self.frame, places), values=values)

    def whole(self) -> Self:
        """With the `rest` in its frame."""
        if not self.rest:
            return self
        is_large = 8 * self.n_stated_rows * self.shape[1] > arrays.MOST_BYTES_IN_MEMORY
        stack = _stacked_on_disk if is_large else stacked
        return replace(self, frame=stack(chain([self.frame], self.rest)), rest=())

    def for_caller(self) -> Any:
        """With plain numbers and categories in place of the cells as they were typed."""
        return self.cleaned[0]

    @cached_property
    def cleaned(self) -> tuple[Any, list[Note]]:
        """The same, with notes of the stand-ins that it holds."""
        context = Context()
        return as_clean_frame(self, context), context.notes

    def at(self, row: int, name: str) -> str:
        if self.layout.transpose:
            return f"{self.name}, row {name!r}, column {self.frame.index[row]}"
        return super().at(row, name)

    def advice_on_word(self, text: str) -> str:
        return (
            "or name the column in --categorical or --ignore. If it marks a gap, give "
            f"--missing {shlex.quote(text)}"
        )

    def advice_on_absent(self, n_absent: int, n_needed: int) -> str:
        if n_absent == n_needed:  # a file that has none of the columns is the wrong file
            return ""
        return (
            f" That is {n_absent:,} of {n_needed:,}. Give --absent zero if they were looked for "
            "and not found, as with taxa, or --absent gap if they were not measured."
        )


def table_of(path: Path, layout: Layout, frame: pd.DataFrame, **fields: Any) -> FileTable:
    """What a format returns. This checks the frame's size, and tells its names apart.

    The frame's index should hold the rows' numbers in the file. Without `has_names`, its columns
    must be numbered from 1.
    """
    if frame.shape[1] > MOST_COLUMNS:
        raise InputError(f"{path} has {frame.shape[1]:,} columns; the limit is {MOST_COLUMNS:,}.")
    if not len(frame):
        raise InputError(f"{path} has no rows of data.")
    given = frame.columns.tolist()
    table = FileTable(with_names(frame, told_apart(given)), name=str(path), layout=layout, **fields)
    if repeated := [name for name, count in Counter(given).items() if name and count > 1]:
        table.note("repeated names", len(repeated), repeated, value=f"{repeated[0]}.1")
    return table


# A file may hold more than fits in memory. These three keep a large frame's floats in a temporary
# file, which pandas' own functions would copy out of it.


def beside(frame: pd.DataFrame, more: pd.DataFrame) -> pd.DataFrame:
    if not _is_large(frame):
        return pd.concat([frame, more], axis=1)
    frame = frame.copy(deep=False)
    with warnings.catch_warnings(action="ignore", category=pd.errors.PerformanceWarning):
        for name, column in more.items():
            frame[name] = column
    return frame


def selected(frame: pd.DataFrame, rows: Indices) -> pd.DataFrame:
    if not _is_large(frame):
        return frame.iloc[rows]
    return stacked(
        frame.iloc[rows[part]] for part in row_blocks(len(rows), 2**22 // frame.shape[1])
    )


def stacked(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """The rows of the frames, one below the other."""
    frames, held = iter(frames), []
    for frame in frames:
        held.append(frame)
        if 8 * sum(each.size for each in held) > arrays.MOST_BYTES_IN_MEMORY:
            released = (held.pop(0) for _ in range(len(held)))  # each is freed once it is written
            return _stacked_on_disk(chain(released, frames))
    return pd.concat(held) if len(held) > 1 else held[0]


def _stacked_on_disk(frames: Iterator[pd.DataFrame]) -> pd.DataFrame:
    first = next(frames)
    floats, others = first.select_dtypes(np.floating).columns, []
    with tempfile.TemporaryFile() as file:
        for frame in chain([first], frames):
            words = [name for name, kind in frame.dtypes[floats].items() if kind.kind not in "iuf"]
            if words:  # such as <LOD, far down a column that began with plain numbers
                raise InputError(
                    f"The column {words[0]!r} holds text among its numbers, after row "
                    f"{frame.index[0]}. In a file this large, leave such cells empty."
                )
            file.write(np.ascontiguousarray(frame[floats].to_numpy(np.float64)).data)
            others.append(frame.drop(columns=floats).copy())
        file.flush()
        rest = pd.concat(others)
        if not len(floats):
            return rest
        matrix = np.memmap(file, np.float64, "r+", shape=(len(rest), len(floats)))
    whole = pd.DataFrame(matrix, rest.index, floats, copy=False)
    for name, column in rest.items():
        whole.insert(first.columns.get_loc(name), name, column)  # type: ignore[arg-type]
    return whole


def _is_large(frame: pd.DataFrame) -> bool:
    return 8 * frame.size > arrays.MOST_BYTES_IN_MEMORY and not hasattr(frame, "sparse")
