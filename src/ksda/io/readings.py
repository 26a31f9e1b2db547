"""Text and Parquet files with a row for each reading of a spectrum or a recording.

Instruments write settings above and below the readings, so the table is taken to be the longest
run of lines of numbers. Over hundreds of small files, that is also far quicker than the search that
a table of samples gets. What the columns mean is settled for the whole folder, in spectra.py.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils.arrays import Floats
from ksda._utils.guards import InputError, check_samples, parsing, require
from ksda.data import cells
from ksda.data.names import Name, told_apart, unit_in
from ksda.io.layout import Layout
from ksda.io.text import encoding_of, split_rows

_FEWEST_ROWS = 3
_MOST_NUMBERS_IN_SETTINGS = 8  # so many lines of numbers in a row, or fewer, may be no readings
FEWEST_IN_AN_AXIS = 12  # so many numbers in order across a row are no coincidence
_PLAIN_BYTES = bytes(range(1, 128))
_SWAPPED_MARKS = str.maketrans(",.", ".,")

_EMPTY_LINE = r'(?:#.*|[ \t,;"]*+)\n'
_BEGINS_WITH_NUMBER = r"""[ \t,;|"']*+(?:[-+\u2212(]?[.,]?\d|(?i:nan?|n/a|null|\?)(?!\w)).*\n"""
_HOLDS_NUMBER = r"""(?!#)(?:.*?[ \t,;|])??"?[-+\u2212]?\.?\d[-+.\deE]*+"?(?:[ \t,;|].*)?\n"""
_NUMBERED_RUN, _LABELLED_RUN = (
    re.compile(rf"(?m)^{line}(?:{line}|{_EMPTY_LINE})*+")
    for line in (_BEGINS_WITH_NUMBER, _HOLDS_NUMBER)
)
_QUOTED_CELL = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*+"(?![^\s,;|])')
_WITH_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?")
_LOOKS_LIKE_UNIT = re.compile(r"[(\[].*[)\]]|[mun\u00b5]?[sVgT]|[^/]{0,9}/.*|%|-*")


class NoReadingsError(InputError):
    """The file is no sample. It may be a sample sheet, or a note."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} holds no columns of readings. If it is no sample, move it out of the folder."
        )


@dataclass
class Columns:
    """One file's columns by their names, or by their numbers from 1 if it has no header."""

    path: Path
    has_names: bool
    numbers: dict[str, Floats] = field(default_factory=dict)
    texts: dict[str, NDArray[Any]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # from a second row of the header
    settings: str = ""  # the text above the table
    dialect: dict[str, str | None] = field(default_factory=dict)  # as fields of a `Layout`
    axis: Floats | None = None
    axis_label: str = ""

    def label(self, name: str) -> str:
        return f"{name} ({unit})" if (unit := self.units.get(name)) else name

    def take_axis(self, name: str) -> None:
        self.axis, self.axis_label = self.numbers.pop(name), self.label(name)


class _Form(NamedTuple):
    """How a file is written. `heads` are its last two lines above the readings."""

    heads: list[str]
    delimiter: str
    decimal: str | None
    names: list[str]
    units: list[str]


class FileReader:
    """Reads a folder's files in turn. What it decides about one holds for all that it fits."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._form: _Form | None = None
        self._encodings = {b"": "utf-8-sig"}  # by the bytes of a file that are not plain ASCII

    def text(self, path: Path) -> Columns:
        with parsing(path, "columns of readings"):
            content = path.read_bytes()
            encoding = self.layout.encoding or self._encoding(path, content)
            text = _with_a_line_for_each_row(content.decode(encoding))
            above, lines = _cut_out_table(path, text, self.layout.header or 0)
            form, columns = self._form, None
            if form and form.heads == above[-2:]:
                columns = _plain_numbers(lines, form, self.layout)
            if not (form and columns):
                form, above, lines = _find_form(path, above, lines, self.layout)
                columns = _plain_numbers(lines, form, self.layout)
                columns = columns or _cells(path, lines, len(above) + 1, form)
        self._form = form
        file = Columns(path, any(form.names), settings="\n".join(above))
        file.dialect = {"encoding": encoding, "delimiter": form.delimiter, "decimal": form.decimal}
        return _filled(file, form.names, form.units, columns, self.layout)

    def _encoding(self, path: Path, content: bytes) -> str:
        unusual = content.translate(None, _PLAIN_BYTES)[:64]
        if unusual not in self._encodings:
            self._encodings[unusual] = encoding_of(path)
        return self._encodings[unusual]

    def parquet(self, path: Path) -> Columns:
        frame = parquet_frame(path)
        columns = [column.set_axis(range(1, len(frame) + 1)) for _, column in frame.items()]
        names = frame.columns.tolist()
        return _filled(Columns(path, True), names, [""] * len(names), columns, self.layout)


def _find_form(
    path: Path, above: list[str], lines: list[str], layout: Layout
) -> tuple[_Form, list[str], list[str]]:
    """Also gives the lines again, parted exactly where the readings begin."""
    # The first lines may be settings or a header, so the dialect is judged by later ones.
    later = lines[len(lines) // 10 + 1 :: len(lines) // 8 + 1]
    some = list(filter(_is_filled, later)) or lines[:1]
    delimiter = layout.delimiter or _delimiter(path, some, "\n".join(lines), layout.decimal)
    rows = list(split_rows(some, delimiter))
    decimal = layout.decimal or cells.decimal_mark(cell for row in rows for cell in row[:9])
    above, lines = _at_first_reading(above, lines, rows, delimiter, layout.header)
    heads = [line for line in above if line.strip(" \t,;|-=_")][-2:]
    if layout.header is not None:
        heads = above[: layout.header][-1:]
    names, units = _names([_split(line, delimiter) for line in heads], rows)
    return _Form(above[-2:], delimiter, decimal, names, units), above, lines


def _with_a_line_for_each_row(text: str) -> str:
    """A quoted cell may hold line breaks, but a stray quotation mark must not swallow the table."""

    def on_one_line(cell: re.Match[str]) -> str:
        return cell[0] if 2 * len(cell[0]) > len(text) else cell[0].replace("\n", " ")

    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = text.rstrip("\x1a") + "\n"  # that mark ends a DOS file
    return _QUOTED_CELL.sub(on_one_line, text) if '"' in text else text


def _is_filled(line: str) -> bool:
    return bool(line.strip(' \t,;"')) and not line.startswith("#")


def _cut_out_table(path: Path, text: str, n_skipped: int) -> tuple[list[str], list[str]]:
    """The lines above the longest run of lines of numbers, and the lines of that run."""
    start = len(text) - len(text.split("\n", n_skipped)[-1])
    runs = list(_NUMBERED_RUN.finditer(text, start))
    if max((run[0].count("\n") for run in runs), default=0) < _MOST_NUMBERS_IN_SETTINGS:
        labelled = list(_LABELLED_RUN.finditer(text, start))  # each row may begin with a label
        if any(len(run[0]) > 2 * sum(len(each[0]) for each in runs) for run in labelled):
            runs = labelled
    if not runs:
        raise NoReadingsError(path)
    table = max(runs, key=lambda run: len(run[0]))
    for run in runs:
        if run is not table:
            _refuse_if_continued(path, text, table, run)
    return text[: table.start()].split("\n")[:-1], table[0].split("\n")


def _refuse_if_continued(path: Path, text: str, table: re.Match[str], run: re.Match[str]) -> None:
    """If another run's lines are like the table's, then a typo or a title has cut the table."""
    lines = list(filter(_is_filled, run[0].split("\n")))
    end = min(run.end(), table.end())
    between = text[end : max(run.start(), table.start())].splitlines()
    is_just_below = run.start() > table.start() and len(between) == 1
    marks = _marks(table[0].rstrip().rpartition("\n")[2])
    is_alike = all(_marks(line) == marks for line in lines[1:] or lines)
    if is_alike and (is_just_below or len(lines) >= _FEWEST_ROWS):
        number = text.count("\n", 0, end) + 1
        raise InputError(
            f"{path}, line {number}: {between[0][:40]!r} interrupts the readings. Correct it, or "
            "save each sample in a file of its own. See also --header."
        )


def _marks(line: str) -> tuple[int, ...]:
    """What the lines of one table have in common, whatever its delimiter."""
    n_words = len(line.split())
    return n_words, line.count(";"), 0 if ";" in line or n_words > 1 else line.count(",")


def _delimiter(path: Path, some: list[str], body: str, decimal: str | None) -> str:
    """Only a comma is in doubt, as it may be the decimal mark. It must be that in 1,05."""
    for mark in "\t;|":
        if all(mark in line for line in some):
            return mark
    if not all("," in line for line in some) and all(len(line.split()) > 1 for line in some):
        return " "
    words = " ".join(some).split()
    has_decimal_commas = not re.search(r'[."]', some[0]) and (
        decimal == "," or re.search(r"\d,0\d", body)
    )
    if all(map(_WITH_DECIMAL_COMMA.fullmatch, words)):
        return " " if has_decimal_commas or len(words) > len(some) else ","
    if has_decimal_commas and all(re.fullmatch(r"[-+\d,eE]+", word) for word in words):
        raise InputError(
            f"{path} seems to have decimal commas, and commas between its cells too. Save it with "
            'semicolons, or give --delimiter "," if its numbers are whole.'
        )
    return ","


def _split(line: str, delimiter: str) -> list[str]:
    """The cells of a line that may be a header, such as "# Time (s) Force (N)"."""
    line = re.sub(r"^\s*(#|% |//)\s*", "", line)
    if delimiter == " ":
        line = re.sub(r"(?<=\w) (?=[(\[])", "", line)
    return [
        cell.strip(" \t").lstrip("#") or cell.strip()
        for cell in next(split_rows([line], delimiter), [])
    ]


def _extent(row: list[str]) -> int:
    return max((place + 1 for place, cell in enumerate(row) if cell.strip()), default=0)


def _at_first_reading(
    above: list[str], lines: list[str], rows: list[list[str]], delimiter: str, header: int | None
) -> tuple[list[str], list[str]]:
    """Moves the table's top edge. A date, a count or a header may have passed for readings."""
    start, least = 0, min(map(_extent, rows))
    while _extent(first := _split(lines[start], delimiter)) < least:
        start += 1
    if header is None and _holds_names(first, rows[-1]):
        start += 1
    elif not start and len(above) > (header or 0):
        # A row whose first cell is mistyped must not pass for a setting, which has just one value.
        row = _split(above[-1], delimiter)
        n_readings = sum(cells.is_number(cell) and not cell.isdecimal() for cell in row)
        if len(row) == len(rows[-1]) and n_readings > 1 and axis_across(row) is None:
            return above[:-1], above[-1:] + lines
    return above + lines[:start], lines[start:]


def axis_across(names: Sequence[str]) -> Floats | None:
    """The positions that end a row, if it is the header of a table with a spectrum in each row."""
    if len(names) < FEWEST_IN_AN_AXIS:
        return None
    found = np.array([cells.number(name.replace(",", "."), ".") for name in names], np.float64)
    axis = found[np.flatnonzero(np.isnan(found)).max(initial=-1) + 1 :]
    if len(axis) < FEWEST_IN_AN_AXIS or counts_up(axis):
        return None
    # A smooth spectrum may be in order too, but its steps would not be so nearly even.
    steps = np.diff(axis)
    is_even = np.median(np.abs(np.diff(steps))) < 0.2 * np.median(np.abs(steps))
    return axis if is_even and steps.min() * steps.max() > 0 else None


def _holds_names(row: list[str], below: list[str]) -> bool:
    """Names are words or a few whole numbers, or an axis. pandas names columns 0, 1 and so on."""
    if [cell for cell in row if cell] == [str(place) for place in range(len(row) - (not row[0]))]:
        return len(row) > 2 or "." in "".join(below)
    if axis_across(row) is not None:
        return True
    if re.match(r"[-+]?\d+[-/.,:]\d|.*[:=]$", row[0]):  # a reading, a date or a setting
        return False
    numbers = list(filter(cells.is_number, row))
    return all(map(str.isdecimal, numbers)) and any(
        cells.is_word(cell) and (cells.is_number(under) or not numbers)
        for cell, under in zip(row, below, strict=False)
    )


def _names(heads: list[list[str]], rows: list[list[str]]) -> tuple[list[str], list[str]]:
    """The names and the units, from those of the last two lines above the table that fit it."""
    width, needed = mode(map(len, rows)), max(map(_extent, rows))
    blank, fitting = [""] * width, []
    for head in heads:
        if _extent(head) > width:  # some programs pad the names with more tabs
            head = list(filter(None, head))
        elif len(head) < needed and axis_across(head) is not None:  # spaces leave no empty cells
            head = [""] * (needed - len(head)) + head
        elif len(head) == needed - 1 > 1 and head is heads[-1]:  # R gives its row names no name
            head = ["", *head]
        if needed <= len(head) and _extent(head) <= width and _holds_names(head, rows[-1]):
            fitting.append((head + blank)[:width])
        elif len(head) >= needed or any(map(cells.is_number, heads[0])):
            fitting.clear()  # but something like "Begin data" may stand below the names
    if len(fitting) == 2:
        units = [_LOOKS_LIKE_UNIT.fullmatch(c) or unit_in(c) == c for c in fitting[1]]
        # The columns of a map may all have a unit that is not known here, such as "CCD cts".
        is_repeated = len(set(fitting[1][1:])) == 1 < width - 1
        if is_repeated or 2 * sum(map(bool, units)) > width:
            return fitting[0], fitting[1]
    return (fitting or [blank])[-1], blank


def _plain_numbers(lines: list[str], form: _Form, layout: Layout) -> list[Any]:
    """The columns, if every cell is a finite number. Most files are so, and this is far quicker."""
    if layout.missing:
        return []
    if lines[0].endswith(form.delimiter):
        lines = [line.removesuffix(form.delimiter) for line in lines]
    if form.decimal == "," != form.delimiter:
        lines = "\n".join(lines).translate(_SWAPPED_MARKS).split("\n")
    with suppress(ValueError):
        matrix = np.loadtxt(lines, delimiter=form.delimiter.strip(" ") or None, ndmin=2)
        if np.isfinite(matrix).all() and _extent(form.names) <= matrix.shape[1] <= len(form.names):
            return list(np.ascontiguousarray(matrix.T))
    return []


def _cells(path: Path, lines: list[str], start: int, form: _Form) -> list[Any]:
    """The columns as series of text, with the lines' numbers as their index."""
    delimiter, width = form.delimiter, len(form.names)
    filled = {number: line for number, line in enumerate(lines, start) if _is_filled(line)}
    rows = dict(zip(filled, split_rows(filled.values(), delimiter), strict=False))
    if len(rows) < len(filled):
        raise ValueError("a quotation mark is not closed")
    least = min(width, max(map(_extent, rows.values()), default=0))
    for number, row in rows.items():
        if len(row) != width and (len(row) < least or _extent(row) > width):
            raise InputError(
                f"{path}, line {number}: found {len(row)} cells, but expected {width}."
            )
    frame = pd.DataFrame(list(rows.values()), index=list(rows), dtype=object)
    return [column for _, column in frame.items()]


def parquet_frame(path: Path, n_rows: int | None = None) -> pd.DataFrame:
    """All rows or the first few. An index that was stored comes first, as it would in a CSV."""
    library = require("pyarrow.parquet", "formats")
    with parsing(path, "Parquet"), library.ParquetFile(os.fspath(path)) as file:
        if n_rows is None or file.metadata.num_rows <= n_rows:
            check_samples(path, 8 * file.metadata.num_rows * file.metadata.num_columns)
            rows = file.read()
        else:
            rows = next(file.iter_batches(n_rows))
        rows.validate(full=True)
        frame: pd.DataFrame = rows.to_pandas()
        if frame.index.name or not isinstance(frame.index, pd.RangeIndex):
            names = [name or "" for name in frame.index.names]
            frame = frame.reset_index(names=names, allow_duplicates=True)
    return frame.rename(columns=cells.as_text)


def _filled(
    file: Columns, names: list[str], units: list[str], columns: Sequence[Any], layout: Layout
) -> Columns:
    """Sorts the columns into numbers and text. Empty ones and row numbers are dropped."""
    is_map = axis_across(names) is not None
    if not columns or len(columns[0]) < (1 if is_map else _FEWEST_ROWS):
        raise NoReadingsError(file.path)
    own = told_apart(names) if file.has_names else map(str, range(1, len(names) + 1))
    for given, name, unit, column in zip(names, own, units, columns, strict=False):
        is_parsed = isinstance(column, np.ndarray)
        values = column if is_parsed else _numbers(file, column, name, layout)
        file.units[name] = unit
        if values is None:
            file.texts[name] = cells.texts(column)
        elif file.has_names and Name.COUNTER.fits(given) and is_ordered(values, 0.9):
            continue
        elif given or is_parsed or not np.isnan(values).all():
            file.numbers[name] = values
    if not file.numbers:
        raise NoReadingsError(file.path)
    return file


def _numbers(file: Columns, column: "pd.Series[Any]", name: str, layout: Layout) -> Floats | None:
    """None for a column of text. Among numbers, a word is an error."""
    if layout.missing:
        is_marked = pd.Series(cells.texts(column)).str.lower().isin(map(str.lower, layout.missing))
        column = column.mask(is_marked.to_numpy())
    some = cells.texts(column.iloc[:: len(column) // 20 + 1]).tolist()
    some = [text for text in some if text.lower() not in cells.MISSING]
    if 4 * sum(map(cells.is_number, some)) < len(some):
        return None
    read = cells.numbers(column, file.dialect.get("decimal", layout.decimal))
    if not some and read.wrong.any():  # a column of rare remarks
        return None
    for faults, problem in (
        (
            read.wrong | read.below | read.above,
            "is not a finite number. Correct it, or give --missing",
        ),
        (read.unsure, 'could be a decimal or thousands. Give --decimal "," or --decimal "."'),
    ):
        if faults.any():
            line, text = column.index[faults][0], cells.as_text(column.iloc[faults.argmax()])
            raise InputError(f"{file.path}, line {line}, column {name!r}: {text[:60]!r} {problem}.")
    codes = np.array([cells.number(mark, ".") for mark in layout.missing], np.float64)
    return np.where(np.isin(read.values, codes), np.nan, read.values)


def counts_up(axis: Floats) -> bool:
    return bool(axis[0] < axis[-1] and 0 <= axis[0] <= max(1, axis[1] - axis[0]))


def is_ordered(values: Floats, share: float = 1.0) -> bool:
    """Whether this share of its steps go one way. Rounding may repeat a few values."""
    steps = values[1:] - values[:-1]
    n_rising, n_falling = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    is_moving = 2 * (n_rising + n_falling) > len(steps)
    return bool(is_moving and min(n_rising, n_falling) <= (1 - share) * len(steps))
