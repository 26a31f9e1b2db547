"""Text and Parquet files with a row for each reading of a spectrum or a recording.

First each file's columns are found. Instruments write settings above and below the readings, so
the table is the longest run of lines of numbers. Over hundreds of small files that is also far
quicker than the search that a table of samples gets. Then the whole folder settles which column
is the axis, and whether the others are spectra or channels.
"""

import os
import re
from collections import Counter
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
from ksda._utils.validation import InputError
from ksda.data import cells
from ksda.data.guards import check_samples, parsing, require
from ksda.data.names import Name, plain, told_apart
from ksda.data.notes import Note, listed
from ksda.data.samples import Trace
from ksda.io import spectra
from ksda.io.layout import Layout
from ksda.io.text import encoding_of, split_rows

_FEWEST_ROWS = 3
_MOST_NUMBERS_IN_SETTINGS = 8  # so many lines of numbers in a row, or fewer, may be no readings
_FEWEST_IN_AN_AXIS = 12  # so many numbers in order across a row are no coincidence
MOST_CODES = 30  # a column named "activity" that has more values is a measurement
_PLAIN_BYTES = bytes(range(1, 128))
_SWAPPED_MARKS = str.maketrans(",.", ".,")

_EMPTY_LINE = r'(?:#.*|[ \t,;"]*+)\n'
_BEGINS_WITH_NUMBER = r"""[ \t,;|"']*+(?:[-+\u2212(]?[.,]?\d|(?i:nan?|n/a|null|\?)(?!\w)).*\n"""
_HOLDS_NUMBER = r"""(?!#)(?:.*?[ \t,;|])??"?[-+\u2212]?\.?\d[-+.\deE]*+"?(?:[ \t,;|].*)?\n"""
_NUMBERED_RUN, _LABELLED_RUN = (
    re.compile(rf"(?m)^{line}(?:{line}|{_EMPTY_LINE})*+")
    for line in (_BEGINS_WITH_NUMBER, _HOLDS_NUMBER)
)
_NUMBERING = re.compile(r"[\W_][A-Z]$|[\W\d_]")  # as in Scan(0/2), or spot B
_QUOTED_CELL = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*+"(?![^\s,;|])')
_WITH_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?")
_LOOKS_LIKE_UNIT = re.compile(r"[(\[].*[)\]]|[mun\u00b5]?[sVgT]|[^/]{0,9}/.*|%|-*")
# A setting that names an axis, such as "XUNITS 1/CM" or "Y axis unit: %T".
_AXIS_SETTING = re.compile(
    r"(?im)^[^\w\n]*([xy])[ _-]?(?:axis)?[ _-]?(?:units?|label)[ \t:=,;\"]+(.+)"
)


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
    dialect: tuple[str | None, ...] = (None, None, None)  # encoding, delimiter and decimal mark
    axis: Floats | None = None
    axis_label: str = ""

    def label(self, name: str) -> str:
        return f"{name} ({unit})" if (unit := self.units.get(name)) else name

    def take_axis(self, name: str) -> None:
        self.axis, self.axis_label = self.numbers.pop(name), self.label(name)


class Sample(NamedTuple):
    file: Path
    trace: Trace
    facts: dict[str, str]  # from the columns that have one value throughout the file


# --- One file's columns ---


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
        file.dialect = encoding, form.delimiter, form.decimal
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
    last = _marks(table[0].rstrip().rpartition("\n")[2])
    for run in runs:
        lines = [] if run is table else list(filter(_is_filled, run[0].split("\n")))
        between = text[min(run.end(), table.end()) : max(run.start(), table.start())]
        is_more = len(lines) >= _FEWEST_ROWS or (
            run.start() > table.start() and between.count("\n") == 1
        )
        if is_more and all(_marks(line) == last for line in lines[1:] or lines):
            number = text.count("\n", 0, min(run.end(), table.end())) + 1
            raise InputError(
                f"{path}, line {number}: {between.splitlines()[0][:40]!r} interrupts the readings. "
                "Correct it, or save each sample in a file of its own. See also --header."
            )
    return text[: table.start()].split("\n")[:-1], table[0].split("\n")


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
    if len(names) < _FEWEST_IN_AN_AXIS:
        return None
    found = np.array([cells.number(name.replace(",", "."), ".") for name in names], np.float64)
    axis = found[np.flatnonzero(np.isnan(found)).max(initial=-1) + 1 :]
    if len(axis) < _FEWEST_IN_AN_AXIS or spectra.counts_up(axis):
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
        units = [_LOOKS_LIKE_UNIT.fullmatch(c) or spectra.unit_in(c) == c for c in fitting[1]]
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
        elif file.has_names and Name.COUNTER.fits(given) and _is_ordered(values, 0.9):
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
    some = [text for text in cells.texts(column.iloc[:: len(column) // 20 + 1]) if text]
    some = [text for text in some if text.lower() not in cells.MISSING]
    if 4 * sum(map(cells.is_number, some)) < len(some):
        return None
    read = cells.numbers(column, file.dialect[2] or layout.decimal)
    if not len(some) and read.wrong.any():  # a column of rare remarks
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


# --- What the columns of a folder's files are ---


def samples_in(files: list[Columns], layout: Layout, notes: list[Note]) -> list[Sample]:
    """The spectra or recordings. A model reads its new files as the kind that it was fitted on."""
    for file in files:
        _take_named_axis(file)
    kind = layout.kind or _kind_of(files)
    if kind == "spectrum":
        return [sample for file in files for sample in _spectra(file, layout)]
    return _recordings(files, layout, notes)


def _is_ordered(values: Floats, share: float = 1.0) -> bool:
    """Whether this share of its steps go one way. Rounding may repeat a few values."""
    steps = values[1:] - values[:-1]
    n_rising, n_falling = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    is_moving = 2 * (n_rising + n_falling) > len(steps)
    return bool(is_moving and min(n_rising, n_falling) <= (1 - share) * len(steps))


def _is_flat(values: Floats) -> bool:
    return not np.fmax.reduce(values) > np.fmin.reduce(values)


def _take_named_axis(file: Columns) -> None:
    """A short name or a unit counts only in the first column: elsewhere, T is a temperature."""
    spectral, clocks = [], []
    for place, (name, values) in enumerate(file.numbers.items() if file.has_names else ()):
        kind = spectra.kind_of_name(file.label(name))
        if kind == "spectrum" and (place == 0 or Name.AXIS.fits(name)):
            if Name.AXIS.fits(name) or _is_ordered(values):
                spectral.append(name)
        elif kind == "recording" and (place == 0 or Name.CLOCK.fits(name)):
            # A clock may stand still or jump back now and then, but a reaction time is a channel.
            steps = np.diff(values)
            n_against = min(np.sum(steps < 0), np.sum(steps > 0))
            if n_against <= 0.1 * len(steps) and not _is_flat(values):
                clocks.append(name)
    times = [(file.numbers.pop(name), file.label(name)) for name in clocks[: len(file.numbers) - 1]]
    for name, texts in list(file.texts.items()):
        if cells.is_date(texts[0]) and len(set(texts)) > 1:
            times.append((_seconds(file.texts.pop(name)), "seconds"))
    if spectral and len(file.numbers) > 1 and (not times or _sweep(file.numbers[spectral[0]])):
        file.take_axis(spectral[0])
    elif times:
        rising = [time for time in times if (np.diff(time[0]) > 0).all()]
        file.axis, file.axis_label = (rising or times)[0]


def _seconds(stamps: NDArray[Any]) -> Floats:
    texts = [re.sub(r"(?<=:\d\d),(?=\d)", ".", stamp) for stamp in stamps]
    seconds = cells.seconds(texts, may_guess_order=not texts[0][:4].isdecimal())
    if re.match(r"\d+:", texts[0]):  # a time of day may pass midnight
        seconds = np.unwrap(seconds, period=86_400)
    return np.asarray(seconds - seconds[0])


def _sweep(values: Floats) -> int:
    """The length of the ordered run that a column consists of, once or many times. Else 0."""
    if _is_ordered(values):
        return len(values)
    length = int(np.argmax(values[1:] == values[0])) + 1
    if length < _FEWEST_IN_AN_AXIS or len(values) % length or not _is_ordered(values[:length]):
        return 0
    return length if (values.reshape(-1, length) == values[:length]).all() else 0


def _unnamed_axis(file: Columns) -> str | None:
    """The first column if it is in order. In a map, the axis follows the spot's coordinates."""
    names = list(file.numbers)
    if file.axis is not None or len(names) < 2:
        return None
    if _is_ordered(file.numbers[names[0]]):
        return names[0]
    is_map = len(names) > 2 and _sweep(file.numbers[names[-2]])
    return names[-2] if is_map else None


def _kind_of(files: list[Columns]) -> str:
    named = {spectra.kind_of_name(file.axis_label): file for file in files}
    if {"spectrum", "recording"} <= named.keys():
        raise InputError(
            f"{named['spectrum'].path} is a spectrum, but {named['recording'].path} is a "
            "recording. Keep each kind in a folder of its own."
        )
    if kind := next(filter(None, named), None):
        return kind
    some = files[:: len(files) // 50 + 1]
    if 2 * sum(axis_across(list(file.numbers)) is not None for file in some) > len(some):
        return "spectrum"
    axes = [file.numbers[name] for file in some if (name := _unnamed_axis(file))]
    if 2 * len(axes) < len(some):
        return "recording"
    if len(some[0].numbers) > 2:
        # Several columns beside an unnamed axis are usually channels. They are spectra only if
        # they are positive, as intensities are, and the files agree on the axis as no clocks would.
        count = max(Counter(axis[0] for axis in axes).values())
        is_positive = np.mean(np.array(list(some[0].numbers.values())[-2:]) < 0) < 0.1
        if not (is_positive and 2 * count > len(axes) > 1):
            return "recording"
    return spectra.kind_of_axis("", axes)


def _spectra(file: Columns, layout: Layout) -> list[Sample]:
    """A file holds one spectrum, or a map: a spectrum in each row, each column or each sweep."""
    settings = {axis.lower(): label for axis, label in _AXIS_SETTING.findall(file.settings)}
    facts, label = _constant_texts(file), ""
    axis = axis_across(list(file.numbers))
    if axis is not None:
        rows = np.column_stack(list(file.numbers.values())[-len(axis) :])
    else:
        if file.axis is None and len(file.numbers) > 1:
            file.take_axis(_unnamed_axis(file) or next(iter(file.numbers)))
        if file.axis is None or spectra.kind_of_name(file.axis_label) == "recording":
            raise InputError(
                f"{file.path} is no spectrum, which has an axis and then its readings."
            )
        # Without coordinates to tell them apart, a second sweep may be a reference or a mistake.
        length = _sweep(file.axis) if len(file.numbers) > 1 else 0
        axis = file.axis[: length or None]
        names = _spectrum_columns(file, len(axis), layout.columns)
        flat = [name for name in file.numbers if name not in names and _is_flat(file.numbers[name])]
        facts |= {name: cells.as_text(np.fmax.reduce(file.numbers[name])) for name in flat}
        rows = np.reshape([file.numbers[name] for name in names], (-1, len(axis)))
        label = file.label(names[0])
    unit = spectra.unit_in(file.axis_label) or spectra.unit_in(settings.get("x", ""))
    quantity = spectra.quantity_in(label) or spectra.quantity_in(settings.get("y", ""))
    traces = (spectra.spectrum(file.path, axis, row, unit, quantity) for row in rows)
    return [Sample(file.path, trace, facts) for trace in traces]


def _spectrum_columns(file: Columns, length: int, wanted: str | None) -> list[str]:
    """Several columns are spectra only if they are alike. A reference or an error is no sample."""
    names = list(file.numbers)
    if wanted and len(names) > 1:
        names = [n for n in names if (plain(wanted) in plain(n) if file.has_names else wanted == n)]
    elif len(names) > 1:
        varies = [np.ptp(file.numbers[name].reshape(-1, length), axis=1).any() for name in names]
        names = [name for name, is_varied in zip(names, varies, strict=True) if is_varied] or names
    if len(names) == 1 or (wanted and names):
        return names
    if file.has_names:
        are_alike = len({_NUMBERING.sub("", name) for name in names}) == 1
    else:
        levels = [np.nanmean(np.abs(file.numbers[name])) for name in names]
        are_alike = len(names) > 0 and max(levels) < 3 * min(levels)
    if not are_alike:
        raise InputError(
            f"{file.path} has the columns {listed(file.numbers, 8)} beside its axis. Give "
            "--columns with the name or number of the spectrum's. If they are the channels of a "
            'recording, name the axis "time".'
        )
    return names


def _constant_texts(file: Columns) -> dict[str, str]:
    distinct = {name: set(texts) - {""} for name, texts in file.texts.items()}
    return {name: texts.pop() for name, texts in distinct.items() if len(texts) == 1}


def _recordings(files: list[Columns], layout: Layout, notes: list[Note]) -> list[Sample]:
    """A model picks its channels by name. So it is also offered the columns that are in doubt,
    since a true channel may happen to be flat, or to rise throughout, in a few new files."""
    is_for_model = layout.trained is not None and files[0].has_names
    firsts = [next(iter(file.numbers)) for file in files]
    has_clock = np.mean([_unnamed_axis(f) == n for f, n in zip(files, firsts, strict=True)]) > 0.8
    for file, first in zip(files, firsts, strict=True):
        if has_clock and file.axis is None and len(file.numbers) > 1:
            file.axis, file.axis_label = file.numbers[first], file.label(first)
            if not is_for_model:
                del file.numbers[first]
        if not file.has_names:
            file.numbers = {str(n): row for n, row in enumerate(file.numbers.values(), start=1)}
    names = _shared_channels(files)
    flat = [name for name in names if all(_is_flat(file.numbers[name]) for file in files)]
    codes = [name for name in names if name not in flat and _holds_codes(name, files)]
    unused = {name: 0 for file in files for name in file.texts if name not in _constant_texts(file)}
    if not is_for_model and len(flat + codes) < len(names):
        names = [name for name in names if name not in flat + codes]
        unused |= dict.fromkeys(codes, 0)
        if flat:
            notes.append(Note("constant columns", len(flat), flat))
    if unused:
        notes.append(Note("no readings", len(unused), list(unused)))
    samples, unordered = [], []
    for file in files:
        facts = {name: cells.as_text(np.fmax.reduce(file.numbers[name])) for name in flat}
        samples.append(Sample(file.path, _recording(file, names), _constant_texts(file) | facts))
        if file.axis is not None and samples[-1].trace.axis is None:
            unordered.append(file.path.name)
    if unordered:
        notes.append(Note("unordered times", len(unordered), samples=unordered))
    return samples


def _shared_channels(files: list[Columns]) -> list[str]:
    """Gives every file the first one's spelling of the channels' names, which are returned."""
    remarks = {name for file in files for name in file.texts}
    first = files[0]
    spellings = {plain(name): name for name in first.numbers}
    for file in files:
        # A column of remarks passes for numbers in a file where it is empty, or holds one code.
        for name in remarks & file.numbers.keys():
            if _is_flat(file.numbers[name]) and len(file.numbers) > 1:
                file.texts[name] = cells.texts(pd.Series(file.numbers.pop(name)))
        if len(file.numbers) == len(first.numbers) == 1:  # it may be named after its sample
            file.numbers = dict(zip(first.numbers, file.numbers.values(), strict=True))
        elif file.numbers.keys() != first.numbers.keys():
            file.numbers = {spellings.get(plain(n), n): row for n, row in file.numbers.items()}
        if file.numbers.keys() != first.numbers.keys():
            raise InputError(
                f"{file.path} has the channels {listed(file.numbers, 8)}, but {first.path} has "
                f"{listed(first.numbers, 8)}. Every recording needs the same ones. Remove the "
                "files of one kind, or join those of each recording into one."
            )
    return list(first.numbers)


def _holds_codes(name: str, files: list[Columns]) -> bool:
    """Such as a subject's number, or a label that is 0 before and after the gesture."""
    if Name.ACTIVITY.fits(name):
        return len(np.unique(np.concatenate([file.numbers[name] for file in files]))) <= MOST_CODES
    return Name.TRIAL.fits(name)


def _recording(file: Columns, names: list[str]) -> Trace:
    values, times = np.array([file.numbers[name] for name in names]), file.axis
    channels = tuple(names) if file.has_names else ()
    if times is not None and (np.diff(times) <= 0).all() and times[0] > times[-1]:
        values, times = values[:, ::-1], times[::-1]  # the newest reading came first
    if times is None or not (np.diff(times) > 0).all():
        return Trace(values, channels=channels)
    if times[0] > spectra.CLOCK:
        times = times - times[0]
    if (unit := spectra.unit_in(file.axis_label)) in spectra.SECONDS:
        return Trace(values, axis=times * spectra.SECONDS[unit], unit="s", channels=channels)
    return Trace(values, axis=times, channels=channels)
