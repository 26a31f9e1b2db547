"""A text file with a line for each reading of a spectrum or a recording, as columns.

Instruments write settings above and below the readings, often in as many columns as the readings
have. So the search in grid.py, which goes by the rows' widths, would not find the table. Here it is
the longest run of lines of numbers.

A folder's files nearly always come from one program. So the search is made once, and gives a
`_Form`. Each further file that has the same form goes straight to `np.loadtxt`.

What the columns mean is settled for the whole folder, in spectra.py.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices
from ksda._utils.guards import InputError, parsing
from ksda.data import cells
from ksda.data.axes import counts_up
from ksda.data.cells import SWAPPED_MARKS
from ksda.data.names import Name, numbered, told_apart, unit_in
from ksda.io.layout import Layout
from ksda.io.text import encoding_of, split_rows

FEWEST_IN_AN_AXIS = 12  # so many numbers in order are no coincidence
_FEWEST_ROWS = 3
_MOST_NUMBERS_IN_SETTINGS = 8  # a run of fewer lines of numbers may be no readings
_PLAIN_BYTES = bytes(range(1, 128))
_ERROR = "|".join(map(re.escape, cells.SPREADSHEET_ERRORS))
_STAND_IN = rf"(?i:nan?|n/a|null|-?inf(inity)?|\?|{_ERROR})(?!\w)"  # for a number
# Lines of readings are found before the delimiter is known, so these two allow any.
_BEGINS_WITH_NUMBER = re.compile(rf"""[\s,;|"']*+([-+\u2212(]?[.,]?\d|{_STAND_IN})""")
_HOLDS_NUMBER = re.compile(r'(?!#)(.*?[\s,;|])??"?[-+\u2212]?\.?\d[-+.\deE]*+"?([\s,;|]|$)')
_DIGITS = re.compile(r"\d+")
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
    """One file's columns by their names, or by their numbers from 1 if it has no header.

    The column that turns out to be the axis is moved from `numbers` to `axis`.
    """

    path: Path
    has_names: bool
    settings: str = ""  # the text above the table
    units: dict[str, str] = field(default_factory=dict)  # from a second row of the header
    numbers: dict[str, Floats] = field(default_factory=dict)
    texts: dict[str, NDArray[Any]] = field(default_factory=dict)
    axis: Floats | None = None
    axis_label: str = ""
    facts: dict[str, str] = field(default_factory=dict)  # the columns that have one value

    def label(self, name: str) -> str:
        return f"{name} ({unit})" if (unit := self.units.get(name)) else name

    def take_axis(self, name: str) -> None:
        self.axis, self.axis_label = self.numbers.pop(name), self.label(name)


class _Form(NamedTuple):
    """How a file is written. Its readings run from the line `start` to `n_below` from its end."""

    start: int
    n_below: int
    heading: list[str]  # the lines just above the readings, as they were typed
    delimiter: str
    decimal: str | None
    names: list[str]  # all are empty if there is no header
    units: list[str]

    def fits(self, lines: list[str]) -> bool:
        """Whether another file has the same heading in the same place, and no readings below."""
        ours, theirs = "\n".join(self.heading), "\n".join(lines[: self.start][-len(self.heading) :])
        if not any(self.names):  # the line above is then a setting, such as the sample's number
            ours, theirs = _DIGITS.sub("0", ours), _DIGITS.sub("0", theirs)
        below = lines[len(lines) - self.n_below :]
        return ours == theirs and not any(map(_BEGINS_WITH_NUMBER.match, below))

    def body(self, lines: list[str]) -> list[str]:
        return lines[self.start : len(lines) - self.n_below]


class TextReader:
    """Reads a folder's files in turn. What it decides about one holds for all that it fits."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._encodings: dict[bytes, str] = {}  # by a file's first bytes that are not plain ASCII
        self._forms: list[_Form] = []  # the next file is tried with the last of them

    def read(self, path: Path) -> Columns:
        """A file's columns. The last file's form is tried first, and else its own is found."""
        with parsing(path, "columns of readings"):
            lines, form = self._lines(path), self._forms[-1] if self._forms else None
            columns = _plain_numbers(form.body(lines), form) if form and form.fits(lines) else []
            if not (form and columns):
                form = _find_form(path, lines, self._layout)
                self._forms.append(form)
                columns = _plain_numbers(form.body(lines), form) or _text_columns(path, lines, form)
        file = Columns(path, any(form.names), "\n".join(lines[: form.start]))
        file.units = dict(zip(form.names, form.units, strict=True))
        return _with_columns(file, form.names, columns, form.decimal, self._layout.missing)

    def dialect(self) -> dict[str, str | None]:
        """As fields of a `Layout`. What differs between two instruments' files stays undecided."""
        found: dict[str, set[str | None]] = {
            "encoding": set(self._encodings.values()),
            "delimiter": {form.delimiter for form in self._forms},
            "decimal": {form.decimal for form in self._forms},
        }
        return {name: values.pop() for name, values in found.items() if len(values) == 1}

    def _lines(self, path: Path) -> list[str]:
        """A line for each row, even where a quoted cell holds line breaks."""
        content = path.read_bytes()
        # Finding an encoding is slow. So files with the same unusual bytes, such as the µ of a
        # unit, are taken to have the same one.
        unusual = content.translate(None, _PLAIN_BYTES)[:64]
        if unusual not in self._encodings:
            self._encodings[unusual] = self._layout.encoding or encoding_of(path)
        text = content.decode(self._encodings[unusual]).rstrip("\x1a")  # that mark ends a DOS file
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")

        def on_one_line(cell: re.Match[str]) -> str:
            is_stray = 2 * len(cell[0]) > len(text)  # two stray marks must not swallow the table
            return cell[0] if is_stray else cell[0].replace("\n", " ")

        return (_QUOTED_CELL.sub(on_one_line, text) if '"' in text else text).split("\n")


def columns_of_frame(path: Path, frame: pd.DataFrame, layout: Layout) -> Columns:
    """For a file that has typed columns already, as Parquet has."""
    columns = [column for _, column in frame.items()]
    names = ["" if Name.NONE.fits(name) else name for name in frame.columns]  # a stored index
    return _with_columns(Columns(path, True), names, columns, layout.decimal, layout.missing)


# --- Where the readings are, and how they are written ---


def _find_form(path: Path, lines: list[str], layout: Layout) -> _Form:
    """Find the readings, then their dialect, their first line, and the header above them.

    A typical file begins like this:

        XUNITS  1/CM           settings, which may be as wide as the table
        Wavenumber  Signal     the names, which may have a line of units below them
        4000.0  0.012          the longest run of lines of numbers
        3998.1  0.013
    """
    run = _longest_run(path, lines, layout.header or 0)
    # The run's first lines may be settings or a header, so the dialect is judged by later ones.
    some = [lines[n] for n in run[len(run) // 10 + 1 :: len(run) // 8 + 1] or run]
    body = "\n".join(lines[run[0] : run[-1] + 1])
    delimiter = layout.delimiter or _delimiter(path, some, body, layout.decimal)
    rows = list(split_rows(some, delimiter))
    decimal = layout.decimal or cells.decimal_mark(cell for row in rows for cell in row[:9])

    # A date or a count just above the readings is narrower than they are.
    least = min(map(_extent, rows))
    start = next(n for n in run if _extent(_split(lines[n], delimiter)) >= least)
    # The run may begin a line too early, at a header that is an axis. Or it begins a line too late,
    # below a reading with a typo, which must then be reported and not skipped.
    if layout.header is None and _holds_names(_split(lines[start], delimiter), rows[-1]):
        start += 1
    elif start > (layout.header or 0) and _is_mistyped(_split(lines[start - 1], delimiter), rows):
        start -= 1

    # The last two lines above the readings may hold names and units. Lines of dashes do not count.
    above = [n for n in range(start) if lines[n].strip(" \t,;|-=_")][-2:]
    if layout.header is not None:
        above = list(range(layout.header))[-1:]
    heads = _header_lines({n: _split(lines[n], delimiter) for n in above}, rows)
    names, units = _names_and_units(list(heads.values()), mode(map(len, rows)))
    heading = lines[min(heads or above[-1:], default=0) : start]
    return _Form(start, len(lines) - run[-1] - 1, heading, delimiter, decimal, names, units)


def _is_filled(line: str) -> bool:
    """Whether it is neither empty nor a comment. A spreadsheet's #N/A only looks like one."""
    return bool(_BEGINS_WITH_NUMBER.match(line) if line[:1] == "#" else line.strip(' \t,;"'))


def _longest_run(path: Path, lines: list[str], n_skipped: int) -> list[int]:
    """The places of the lines of readings. Empty lines and comments do not end a run.

    Runs are measured in characters, so a long list of short settings counts for little.
    """
    lengths = np.fromiter(map(len, lines), np.intp)

    def runs_of(pattern: re.Pattern[str]) -> list[Indices]:
        fits = np.fromiter(map(bool, map(pattern.match, lines)), bool)
        fits[:n_skipped] = False
        places, breaks = np.flatnonzero(fits), np.flatnonzero(~fits).tolist()
        cuts = np.searchsorted(places, [n for n in breaks if _is_filled(lines[n])])
        return [run for run in np.split(places, np.unique(cuts)) if len(run)]

    def size(run: Indices) -> int:
        return int(lengths[run].sum())

    runs = runs_of(_BEGINS_WITH_NUMBER)
    if max(map(len, runs), default=0) < _MOST_NUMBERS_IN_SETTINGS:
        labelled = runs_of(_HOLDS_NUMBER)  # each row may begin with a word, such as a device's name
        if max(map(size, labelled), default=0) > 2 * sum(map(size, runs)):
            runs = labelled
    if not runs:
        raise NoReadingsError(path)
    *others, longest = sorted(runs, key=size)
    # If another run's lines are like the table's, then a typo or a title has cut the table in two.
    for run in others:
        patterns = {_line_pattern(lines[n]) for n in (run[1:] if len(run) > 1 else run)}
        is_alike = patterns == {_line_pattern(lines[longest[-1]])}
        if is_alike and (len(run) >= _FEWEST_ROWS or run[0] == longest[-1] + 2):
            cut = next(n for n in count(min(run[-1], longest[-1]) + 1) if _is_filled(lines[n]))
            raise InputError(
                f"{path}, line {cut + 1}: {lines[cut][:40]!r} interrupts the readings. Correct it, "
                "or save each sample in a file of its own. See also --header.",
                header=[],
            )
    return list(longest.tolist())


def _line_pattern(line: str) -> tuple[int, ...]:
    """A line's numbers of words, semicolons and commas, which the lines of one table share.

    Commas count only where nothing else sets the cells apart, since they may be decimal marks.
    """
    n_words = len(line.split())
    return n_words, line.count(";"), 0 if ";" in line or n_words > 1 else line.count(",")


def _delimiter(path: Path, some: list[str], body: str, decimal: str | None) -> str:
    """The delimiter of `some` lines of readings. `body` is the text of them all.

    Among numbers only a comma is in doubt, since 1,5 may be one number or two. It is taken as the
    decimal mark if the file has a cell such as 1,05, because no whole number is written as 05.
    """
    for mark in "\t;|":
        if all(mark in line for line in some):
            return mark
    if not all("," in line for line in some) and all(len(line.split()) > 1 for line in some):
        return " "
    words = " ".join(some).split()
    has_decimal_commas = decimal == "," or re.search(r"\d,0\d", body) is not None
    if all(map(_WITH_DECIMAL_COMMA.fullmatch, words)):
        return " " if has_decimal_commas or len(words) > len(some) else ","
    if has_decimal_commas and re.fullmatch(r"[-+\d,eE]+", "".join(words)):
        raise InputError(
            f"{path} seems to have decimal commas, and commas between its cells too. Save it with "
            'semicolons, or give --delimiter "," if its numbers are whole.',
            delimiter=[","],
        )
    return ","


def _extent(row: list[str]) -> int:
    """Its length without the empty cells at its end."""
    return max((place + 1 for place, cell in enumerate(row) if cell.strip()), default=0)


def _is_mistyped(row: list[str], rows: list[list[str]]) -> bool:
    """Whether the line above the readings is one of them, with a typo in its first cell.

    It is then as wide as the `rows`, and has two or more figures. A setting has just one.
    """
    n_readings = sum(cells.is_number(cell) and not cell.isdecimal() for cell in row[1:])
    n_readings += any(map(str.isdigit, "".join(row[:1])))
    return len(row) == len(rows[-1]) and n_readings > 1 and axis_across(row) is None


# --- The header ---


def _split(line: str, delimiter: str) -> list[str]:
    """The cells of a line that may be a header, such as "# Time (s) Force (N)"."""
    if _BEGINS_WITH_NUMBER.match(line):  # a leading # is then part of an error
        return [cell.strip() for cell in next(split_rows([line], delimiter))]
    line = re.sub(r"^\s*(#|% |//)\s*", "", line)
    if delimiter == " ":
        # A unit in brackets stays with its name, though spaces set the cells apart.
        line = re.sub(r"(?<=\w) (?=[(\[])", "", line)
    row = next(split_rows([line], delimiter), [])
    return [cell.strip(" \t").lstrip("#") or cell.strip() for cell in row]


def _holds_names(row: list[str], below: list[str]) -> bool:
    """Whether a row could be the header, given a row of readings from `below` it.

    Names are words, or an axis, or the 0, 1, 2 that pandas gives to unnamed columns. Whole numbers
    may stand beside the words, if some word is above a number.
    """
    if list(filter(None, row)) == [str(place) for place in range(len(row) - (not row[0]))]:
        return len(row) > 2 or "." in "".join(below)
    if axis_across(row) is not None:
        return True
    if re.match(r"[-+]?\d+[-/.,:]\d|.*[:=]$", row[0]):  # a reading, a date or a setting
        return False
    numbers = list(filter(cells.is_number, row))
    under_words = [under for cell, under in zip(row, below, strict=False) if cells.is_word(cell)]
    if numbers:
        return all(map(str.isdecimal, numbers)) and any(map(cells.is_number, under_words))
    return bool(under_words)


def _header_lines(above: dict[int, list[str]], rows: list[list[str]]) -> dict[int, list[str]]:
    """Of the last lines above the table, by their places, those that could name its columns.

    Each is returned with one cell for every column.
    """
    width, needed = mode(map(len, rows)), max(map(_extent, rows))
    heads = {}
    for place, head in above.items():
        lacks_one = len(head) == needed - 1 > 1 and place == max(above)
        if _extent(head) > width:  # Renishaw pads the names with more tabs
            head = list(filter(None, head))
        elif lacks_one or axis_across(head) is not None:
            # R's row names have no name, and nor have a map's coordinates.
            head = [""] * (needed - len(head)) + head
        if needed <= len(head) and _extent(head) <= width and _holds_names(head, rows[-1]):
            heads[place] = (head + [""] * width)[:width]
        elif len(head) >= needed or any(map(cells.is_number, above[min(above)])):
            # A line that is as wide as the table but holds no names shows that the line above it
            # was a setting too. A short one such as "Begin data" may stand below the names.
            heads.clear()
    return heads


def _names_and_units(heads: list[list[str]], width: int) -> tuple[list[str], list[str]]:
    """Of two rows of words, the second holds either the units or the names."""
    blank = [""] * width
    if len(heads) == 2:
        n_units = sum(bool(_LOOKS_LIKE_UNIT.fullmatch(c)) or unit_in(c) == c for c in heads[1])
        # The columns of a map may all have a unit that is not known here, such as "CCD cts".
        is_repeated = width > 2 and len(set(heads[1][1:])) == 1
        if is_repeated or 2 * n_units > width:
            return heads[0], heads[1]
    return (heads[-1] if heads else blank), blank


def axis_across(names: Sequence[str]) -> Floats | None:
    """The positions that end a row, if it is the header of a table with a spectrum in each row.

    Any cells before them, such as the names of a spot's coordinates, are passed over. The positions
    must be in order and about evenly spaced, and must not merely number the columns.
    """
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


def is_ordered(values: Floats, share: float = 1.0) -> bool:
    """Whether this share of its steps go one way. Rounding may repeat a few values."""
    steps = values[1:] - values[:-1]
    n_rising, n_falling = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    is_moving = 2 * (n_rising + n_falling) > len(steps)
    return bool(is_moving and min(n_rising, n_falling) <= (1 - share) * len(steps))


# --- The cells ---


def _plain_numbers(lines: list[str], form: _Form) -> list[Any]:
    """The columns, if every cell is a finite number. Most files are so, and this is far quicker."""
    if lines and lines[0].endswith(form.delimiter):
        lines = [line.removesuffix(form.delimiter) for line in lines]
    if form.decimal == "," != form.delimiter:
        lines = "\n".join(lines).translate(SWAPPED_MARKS).split("\n")
    with suppress(ValueError):
        matrix = np.loadtxt(
            lines, comments=None, delimiter=form.delimiter.strip(" ") or None, ndmin=2
        )
        if np.isfinite(matrix).all() and _extent(form.names) <= matrix.shape[1] <= len(form.names):
            return list(np.ascontiguousarray(matrix.T))
    return []


def _text_columns(path: Path, lines: list[str], form: _Form) -> list[Any]:
    """The columns as series of text, with the lines' numbers as their index."""
    filled = {
        n: line for n, line in enumerate(form.body(lines), form.start + 1) if _is_filled(line)
    }
    rows = list(split_rows(filled.values(), form.delimiter))
    if len(rows) < len(filled):
        raise ValueError("a quotation mark is not closed")
    width = len(form.names)
    # Lines may omit their last cells only if those columns are empty throughout.
    least = width if min(map(len, rows), default=0) >= width else max(map(_extent, rows), default=0)
    for number, row in zip(filled, rows, strict=True):
        if len(row) < min(least, width) or (len(row) > width and _extent(row) > width):
            raise InputError(
                f"{path}, line {number}: found {len(row)} cells, but expected {width}."
            )
    return [column for _, column in pd.DataFrame(rows, list(filled), dtype=object).items()]


def _with_columns(
    file: Columns, given: list[str], columns: list[Any], decimal: str | None, missing: Sequence[str]
) -> Columns:
    """The file with its columns sorted into numbers and text.

    Columns that only count the rows are dropped, as are empty ones without a name. `given` has the
    names as they were typed, and `missing` the marks of --missing.
    """
    is_map = axis_across(given) is not None
    if not columns or len(columns[0]) < (1 if is_map else _FEWEST_ROWS):
        raise NoReadingsError(file.path)
    names = told_apart(given) if file.has_names else numbered(len(given))
    for typed, name, column in zip(given, names, columns, strict=False):
        values = column
        if isinstance(column, pd.Series):
            values = _numbers(column, decimal, missing, file.path, name)
        if values is None:
            file.texts[name] = cells.texts(column)
            continue
        for code in missing:
            values = np.where(values == cells.number(code, "."), np.nan, values)
        is_counter = file.has_names and Name.COUNTER.fits(typed) and is_ordered(values, 0.9)
        if not is_counter and (typed or not np.isnan(values).all()):
            file.numbers[name] = values
    if not file.numbers:
        raise NoReadingsError(file.path)
    return file


def _numbers(
    column: "pd.Series[Any]", decimal: str | None, missing: Sequence[str], path: Path, name: str
) -> Floats | None:
    """A column as numbers, or None if it is text.

    It is text if under a quarter of its filled cells are numbers. Otherwise any word is an error.
    """
    if column.dtype == object and decimal != "," and not missing:
        # Beside timestamps, the other columns are still plain numbers, and this is far quicker.
        with suppress(ValueError, TypeError):
            column = column.astype(np.float64)
    if column.dtype.kind not in "biuf":
        texts, gaps = cells.texts(column), {*cells.MISSING, *map(str.lower, missing)}
        is_gap = np.fromiter(map(gaps.__contains__, map(str.lower, texts)), bool)
        some = texts[~is_gap][:: np.sum(~is_gap) // 20 + 1]
        if 4 * sum(map(cells.is_number, some)) < len(some):
            return None
        column = column.mask(is_gap)
    read = cells.numbers(column, decimal)
    is_wrong = read.wrong | read.below | read.above
    faults = is_wrong if is_wrong.any() else read.unsure
    if faults.any():
        line, text = column.index[faults][0], cells.as_text(column[faults].iloc[0])
        cell = f"{path}, line {line}, column {name!r}: {text[:60]!r}"
        if is_wrong.any():
            raise InputError(
                f"{cell} is not a finite number. Correct it, or give --missing.", missing=[text]
            )
        raise InputError(
            f'{cell} could be a decimal or thousands. Give --decimal "," or ".".',
            decimal=[".", ","],
        )
    return read.values
