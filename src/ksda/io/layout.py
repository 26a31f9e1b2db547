"""Everything that is decided about a file, and the table that a file is opened as.

A `Layout` starts out as the user's flags. A `FileTable` carries it through the stages of reading,
and each stage fills in the fields that it had to guess. A model stores the finished layout.
"""

import codecs
import shlex
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self, SupportsInt

import numpy as np
import pandas as pd

from ksda._utils import arrays
from ksda._utils.arrays import Indices, Mask, is_sparse, row_blocks
from ksda._utils.guards import MOST_COLUMNS, InputError
from ksda.data import cells
from ksda.data.design import NONE
from ksda.data.names import as_names, match_names, told_apart
from ksda.data.notes import Note, listed, quoted
from ksda.data.samples import Trace, are_samples, in_array
from ksda.data.steps import Context
from ksda.data.steps.encoding import as_clean_frame, without_marked
from ksda.data.table import FEATURES, Role, Table, with_names

# The flags that name one column, and those that name any number.
_OF_ONE_COLUMN = ("target", "groups", "batch", "weights")
_OF_MANY_COLUMNS = ("id", "ignore", "keep", "categorical")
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
    batch: str | None = None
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
    # By its name, the m/z and the retention time of each feature that is a numbered peak.
    peaks: dict[str, tuple[float, ...]] = field(default_factory=dict)

    # Only a model's next file has these: the training file's layout, and the model's classes.
    trained: "Layout | None" = None
    known_classes: tuple[str, ...] = ()
    # Whether each file or row is to get a line, so that a damaged one must not stop the reader.
    answers_each: bool = False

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
                raise wrong_flag(name, f"choose one of {quoted(choices)}; got {value!r}.", choices)
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or mark.isalnum() or mark in '"\r\n'):
            raise wrong_flag("delimiter", f'give one mark, or "tab"; got {mark!r}.')
        if self.columns is not None and not self.columns.strip():
            raise wrong_flag("columns", "give some text that the sample columns' names hold.")
        if (self.header or 0) < 0:
            raise wrong_flag("header", f"give a row's number, or 0 for none; got {self.header}.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise wrong_flag("encoding", f"there is none named {self.encoding!r}.") from None

    def decided(self, **guesses: Any) -> Self:
        """With these guesses in the fields that are still open."""
        return replace(self, **{n: guess for n, guess in guesses.items() if vars(self)[n] is None})

    def with_columns(self, spelled: Callable[[str, str], str | None]) -> Self:
        """With `spelled(name, field)` for each column that a flag names. None drops the name."""
        changed: dict[str, Any] = {}
        for option in _OF_ONE_COLUMN:
            name = vars(self)[option]
            if name and not (name == NONE and option in ("groups", "batch")):
                changed[option] = spelled(name, option)
        for option in _OF_MANY_COLUMNS:
            names = (spelled(name, option) for name in vars(self)[option])
            changed[option] = tuple(filter(None, names))
        return replace(self, **changed)

    @property
    def named(self) -> list[str]:
        """The columns that the flags ask for by name, or that the model's training file had."""
        own = self.trained
        trained = (own.target, own.groups, own.batch) if own else ()
        single = (self.target, self.groups, self.batch, self.weights, self.join_on, *trained)
        return [name for name in (*single, *self.id, *self.covariates) if name]

    @cached_property
    def expected(self) -> list[str]:
        """The names of the model's columns, if there is a model and its columns have names."""
        if self.trained is None or self.trained.header == 0:
            return []
        return [name for name, role in self.trained.roles.items() if role in FEATURES]


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def wrong_flag(option: str, reason: str, choices: Iterable[object] = ()) -> InputError:
    """The error for a flag that cannot be followed. A choice of None is to do without the flag."""
    return InputError(f"{flag_of(option)}: {reason}", **{option: choices})


def noted(
    kind: str, count: SupportsInt | None = None, names: Iterable[str] = (), **more: Any
) -> list[Note]:
    """A note on a decision, or none if its `count` says that nothing was affected."""
    return [] if count == 0 else [Note(kind, int(count or 0), list(names), **more)]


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
    # By their numbers, the rows of a header as they were typed. One of them gave the names. A row
    # of labels that ends a large file joins them once it has been read.
    heading: dict[int, list[str]] = field(default_factory=dict)
    # More rows, if the file is long enough to be read in parts. It can be walked only once.
    rest: Iterable[pd.DataFrame] = ()
    # The number of rows in all, if the format states it before they are read.
    n_stated_rows: int = 0
    # By its number, each row that has too few or too many cells: how many, and how many are right.
    uneven_rows: dict[int, tuple[int, int]] = field(default_factory=dict)
    # Whether each row is known to be a sample, so that the table is neither turned nor pivoted.
    is_arranged: bool = False

    has_chosen_types = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "decimal", self.layout.decimal)
        object.__setattr__(self, "below_limit", self.layout.below_limit)

    def decided(self, **guesses: Any) -> Self:
        return replace(self, layout=self.layout.decided(**guesses))

    def note(self, kind: str, *details: Any, **more: Any) -> None:
        """This takes the arguments of `noted`."""
        self.notes.extend(noted(kind, *details, **more))

    def look_for(self, name: str | None) -> str | None:
        """How the table spells a column's name, if it has one of that name in any letter case."""
        return match_names([name], self.names, self.name).get(name) if name else None

    def find(self, name: str, option: str) -> str:
        """The column that a flag gives by its name, or failing that by its number from 1."""
        if found := self.look_for(name):
            return found
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return self.names[int(name) - 1]
        advice = "" if self.has_names else " No header was found; see --header."
        if option == "target" and not self.layout.metadata:
            advice += " See --metadata if the labels are in another file, and --transpose."
        place = f"{self.name}, sheet {self.layout.sheet!r}," if self.layout.sheet else self.name
        reason = f"{place} has no column named {name!r}. Its columns are {listed(self.names)}."
        raise wrong_flag(option, reason + advice, self.names)

    def with_layout(self, **fields: Any) -> Self:
        return replace(self, layout=replace(self.layout, **fields))

    def with_frames(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> Self:
        """With this change made to its frame now, and to each of the `rest` as that is read."""
        return replace(self, frame=change(self.frame), rest=self.rest and map(change, self.rest))

    def with_facts(self, facts: pd.DataFrame) -> Self:
        """With more columns that describe the samples. Each replaces any column of its name."""
        frame = _with_columns(self.frame, facts.set_axis(self.frame.index))
        return replace(self, frame=frame).with_roles(dict.fromkeys(facts.columns, Role.SHEET))

    def take(self, rows: Indices | Mask) -> Self:
        places: Any = np.flatnonzero(rows) if rows.dtype == bool else rows
        if len(places) == len(self.frame) and (np.diff(places) == 1).all():
            return self
        values = None if self.values is None else self.values[places]
        return replace(self, frame=_rows_of(self.frame, places), values=values)

    def whole(self) -> Self:
        """With the `rest` in its frame."""
        frames = chain([self.frame], self.rest)
        frame = _stacked(frames, self.n_stated_rows) if self.rest else self.frame
        return replace(self, frame=frame, rest=())

    def length_faults(self, frame: pd.DataFrame, *, may_be_short: bool = False) -> dict[int, str]:
        """By their numbers, what is wrong with the uneven rows in this part of the table."""
        faults = {}
        for row in frame.index.intersection(list(self.uneven_rows)):
            found, wanted = self.uneven_rows[row]
            if found > wanted or not may_be_short:
                faults[row] = f"{self.name}, row {row}: found {found} cells, but expected {wanted}."
        return faults

    def if_even(self, frame: pd.DataFrame, *, may_be_short: bool = False) -> pd.DataFrame:
        """This part of the table, unless one of its rows has too few or too many cells."""
        if faults := self.length_faults(frame, may_be_short=may_be_short):
            raise InputError(faults[min(faults)])
        return frame

    def for_caller(self) -> Any:
        """With plain numbers and categories in place of the cells as they were typed."""
        return self.cleaned[0]

    @cached_property
    def cleaned(self) -> tuple[Any, list[Note]]:
        """What `for_caller` gives, and the notes on the gaps and stand-ins that were put in it."""
        context = Context()
        return as_clean_frame(self, context), context.notes

    def at(self, row: int, name: str) -> str:
        if self.layout.transpose:
            return f"{self.name}, row {name!r}, column {self.frame.index[row]}"
        return super().at(row, name)

    def advice_on_word(self, text: str) -> str:
        as_gap = f"it marks a gap, give --missing {shlex.quote(text)}"
        if self.layout.trained:
            return f"or if {as_gap}"
        return f"or name the column in --categorical or --ignore. If {as_gap}"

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


def with_gap_marks(table: FileTable, spared: Collection[str] = ()) -> FileTable:
    """With the marks of --missing read as gaps.

    A word is a gap in every column but the IDs and the `spared`, also among the labels. A number is
    a gap only among the features, since 0 may stand for an unmeasured intensity and also for a
    class.
    """
    marks = list(map(cells.as_text, table.layout.missing))
    if not marks:
        return table
    if "missing" in table.layout.given and all(note.kind != "gap marks" for note in table.notes):
        table.note("gap marks", names=map(repr, marks))
    words = {mark.casefold() for mark in marks if not cells.is_number(mark)}
    spared = {*spared, *table.having(Role.ID)}
    table = table.with_frames(lambda frame: _without_words(frame, words, spared))

    codes, values = tuple(cells.numbers(pd.Series(marks), None).measured.tolist()), table.values
    if not codes:
        return table
    if is_sparse(values) or _has_sparse_columns(table.frame):
        raise wrong_flag("missing", f"{table.name} is a sparse matrix, which has no gaps.")
    # A frame's codes become gaps when it is encoded. Arrays and recordings never are.
    if isinstance(values, np.ndarray) and not are_samples(values):
        values = without_marked(values, codes)
    elif are_samples(values) and isinstance(values[0], Trace):
        values = in_array([replace(t, values=without_marked(t.values, codes)) for t in values])
    return replace(table, values=values, gap_codes=codes)


def _without_words(frame: pd.DataFrame, words: set[str], spared: Collection[str]) -> pd.DataFrame:
    """With gaps for these words, except in the `spared` columns.

    All cells are searched as one column, since a turned table may have 60,000 short ones.
    """
    names = [name for name in frame.select_dtypes(exclude="number") if name not in spared]
    grid = frame[names].to_numpy(object, copy=True)
    texts = cells.texts(pd.Series(grid.ravel(), dtype=object))
    is_mark = cells.are_among(texts, (text for text in set(texts) if text.casefold() in words))
    if not is_mark.any():
        return frame
    grid[is_mark.reshape(grid.shape)] = None
    blanked = pd.DataFrame(grid, frame.index, names, dtype=object)
    return pd.concat([frame.drop(columns=names), blanked], axis=1)[frame.columns]


# --- Frames that are too large for memory ---
# Their floats are kept in a temporary file, which pandas' own functions would copy them out of.


def _is_large(n_cells: int) -> bool:
    return 8 * n_cells > arrays.MOST_BYTES_IN_MEMORY


def _has_sparse_columns(frame: pd.DataFrame) -> bool:
    return any(isinstance(dtype, pd.SparseDtype) for dtype in frame.dtypes.iloc[:50])


def _with_columns(frame: pd.DataFrame, more: pd.DataFrame) -> pd.DataFrame:
    """With `more` columns. Each replaces any of its name, though not always in the same place."""
    if more.shape[1] and not _is_large(frame.size):
        return pd.concat([frame.drop(columns=more.columns, errors="ignore"), more], axis=1)
    frame = frame.copy(deep=False)
    with warnings.catch_warnings(action="ignore", category=pd.errors.PerformanceWarning):
        for name, column in more.items():
            frame[name] = column
    return frame


def _rows_of(frame: pd.DataFrame, rows: Indices) -> pd.DataFrame:
    """These rows of a frame. They go to disk if the frame is large and they are many.

    A study holds out a fifth of a large frame's rows, and even those are better on disk.
    """
    are_many = _is_large(frame.size) and _is_large(8 * len(rows) * frame.shape[1])
    if not are_many or _has_sparse_columns(frame):
        return frame.iloc[rows]
    parts = row_blocks(len(rows), 2**22 // frame.shape[1])
    return _stacked_on_disk(frame.iloc[rows[part]] for part in parts)


def _stacked(frames: Iterator[pd.DataFrame], n_stated_rows: int) -> pd.DataFrame:
    """The rows of the frames, one below the other. They go to disk once they prove too many."""
    held = []
    for frame in frames:
        held.append(frame)
        if _is_large(max(n_stated_rows, sum(map(len, held))) * frame.shape[1]):
            released = (held.pop(0) for _ in range(len(held)))  # each is freed once it is written
            return _stacked_on_disk(chain(released, frames))
    return pd.concat(held)


def _stacked_on_disk(frames: Iterator[pd.DataFrame]) -> pd.DataFrame:
    """The first frame's columns of floats go to a temporary file. The others stay in memory."""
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
