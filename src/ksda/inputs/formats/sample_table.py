"""The table in a text file that holds one sample, with a row for each reading.

Instruments write settings above and below the readings, often in as many columns. So the table is
taken to be the longest run of lines of numbers. That is also far quicker, over hundreds of small
files, than the search for a layout that a table of samples gets.
"""

import io
import re
from itertools import chain, groupby
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import numpy as np
import pandas as pd

from ksda._utils.validation import InputError
from ksda.inputs import cells
from ksda.inputs.formats import dialect
from ksda.inputs.formats.header import Grid
from ksda.inputs.formats.traces import unit_in
from ksda.inputs.guards import parsing
from ksda.inputs.sheet import Hints

_BEGINS_WITH_NUMBER = re.compile(
    r"""[\s,;|"']*([-+\u2212(]?[.,]?\d|(nan?|n/a|null|\?)(\W|$))""", re.I
)
_HOLDS_NUMBER = re.compile(r"""(.*?[\s,;|])??"?[-+\u2212]?\.?\d[-+.\deE]*"?([\s,;|]|$)""")
# A row, which runs on over any line break in a quoted cell. The delimiter is not yet known.
_ROW = re.compile(r'(?:[^"\n]++|(?<![^\s,;|])"(?:[^"]|"")*+"(?![^\s,;|])|")*+\n')
_COMMENT_MARK = re.compile(r"^\s*(#|% |//)\s*")
_LEADING_ZERO = re.compile(r"\d,0\d")  # the comma can only be a decimal mark
_UNIT = re.compile(r"[(\[].*[)\]]|[mun\u00b5]?[sVgT]|[^/]{0,9}/.*|%|-*")
FEWEST_ROWS, _MOST_NUMBERS_IN_SETTINGS = 3, 8


class NoReadingsError(InputError):
    """The file is no sample. It may be a sample sheet, or a note."""


class Table(NamedTuple):
    """The `frame` has a column for each place, and the lines' numbers as its index."""

    path: Path
    frame: pd.DataFrame
    names: list[str]  # all empty, if there is no header
    units: list[str]  # likewise, from a second row of the header
    preamble: list[str]
    decimal: str | None


def read_table(path: Path, hints: Hints) -> Table:
    with parsing(path, "columns of readings"):
        with dialect.open_as(path, hints.encoding or dialect.find_encoding(path)) as file:
            lines = _lines(file.read().replace("\x1a", ""))  # the mark that ends a DOS file
        rows = _table_rows(path, lines, hints.header or 0)
        some = [lines[row] for row in rows[len(rows) // 10 + 1 :: len(rows) // 8 + 1]]
        delimiter = hints.delimiter or _delimiter(path, some, lines[rows[0] : rows[-1]], hints)

        def split(line: str) -> list[str]:
            line = _COMMENT_MARK.sub("", line)
            if delimiter == " ":  # in a header such as "Time (s) Force (N)"
                line = re.sub(r"(?<=\w) (?=[(\[])", "", line)
            return [cell.strip() for cell in next(dialect.split_rows([line], delimiter), [])]

        sample = list(map(split, some))
        # A date or a count among the settings may touch the table.
        while _extent(split(lines[rows[0]])) < min(map(_extent, sample)) < len(rows):
            rows = rows[1:]
        if hints.header is None and _holds_names(split(lines[rows[0]]), sample):
            rows = rows[1:]
        elif rows[0] > (hints.header or 0) and _is_flawed_row(split(lines[rows[0] - 1]), sample):
            rows = [rows[0] - 1, *rows]
        above = [line for line in lines[: rows[0]] if line.strip(" \t,;|-=_")]
        heads = above[-2:] if hints.header is None else lines[: hints.header][-1:]
        width = mode(map(len, sample))
        names, units = _names(list(map(split, heads)), sample, width)
        decimal = hints.decimal or cells.decimal_mark(chain(*sample[::3]))
        frame = _frame(path, lines, rows, delimiter, decimal, width)
    return Table(path, frame, names, units, above, decimal)


def is_narrow(n_columns: int, hints: Hints) -> bool:
    """Whether a fitted model's new file is one sample. A table of samples has far longer rows."""
    # A spectrum may have its rows numbered.
    return n_columns <= (3 if hints.sample_kind == "spectrum" else (hints.expected_width or 0) // 2)


def _lines(text: str) -> list[str]:
    """A row that spans several lines is joined. Empty lines follow it, to keep the numbering."""
    lines = text.split("\n")
    if '"' not in text or not any(line.count('"') % 2 for line in lines):
        return lines
    joined: list[str] = []
    for row in _ROW.findall(text + "\n"):
        parts = row[:-1].split("\n")
        # Stray quotation marks in the settings above and below must not swallow the readings.
        is_stray = 2 * len(parts) > len(lines)
        joined += parts if is_stray else [" ".join(parts), *[""] * (len(parts) - 1)]
    return joined


def _table_rows(path: Path, lines: list[str], first: int) -> list[int]:
    """The places of the table's lines, without any empty lines and comments among them."""
    filled = [
        row
        for row, line in enumerate(lines[first:], first)
        if line.strip(' \t,;"') and line[0] != "#"
    ]

    def runs(pattern: re.Pattern[str]) -> list[list[int]]:
        groups = groupby(filled, lambda row: pattern.match(lines[row]) is not None)
        return sorted((list(run) for fits, run in groups if fits), key=len, reverse=True) or [[]]

    longest, *others = runs(_BEGINS_WITH_NUMBER)
    if len(longest) < _MOST_NUMBERS_IN_SETTINGS:  # the rows may begin with a label
        labelled = runs(_HOLDS_NUMBER)
        if len(labelled[0]) > 2 * sum(map(len, [longest, *others])):
            longest, *others = labelled
    if len(longest) < FEWEST_ROWS:
        raise NoReadingsError(f"{path} holds no columns of readings.")
    for run in others:
        is_more = len(run) >= FEWEST_ROWS or run[0] == longest[-1] + 2
        if is_more and all(
            _marks(lines[row]) == _marks(lines[longest[-1]]) for row in run[1:] or run
        ):
            row = next(row for row in filled if row > min(run[-1], longest[-1]))
            raise InputError(
                f"{path}, line {row + 1}: {lines[row].strip()[:40]!r} interrupts the readings. "
                "Correct it, or save each sample in a file of its own. See also --header."
            )
    return longest


def _marks(line: str) -> tuple[int, ...]:
    """What lines of one table have in common, whatever its delimiter."""
    count = len(line.split())
    return count, line.count(";"), 0 if ";" in line or count > 1 else line.count(",")


def _delimiter(path: Path, some: list[str], body: list[str], hints: Hints) -> str:
    """The one that gives the most numbers, and then the fewest other cells."""
    for mark in "\t;|":
        if all(mark in line.strip(" ") for line in some):
            return mark

    def merit(mark: str) -> tuple[int, int]:
        found = [cell.strip() for row in dialect.split_rows(some, mark) for cell in row]
        n_numbers = sum(" " not in cell and cells.is_number(cell) for cell in found)
        return n_numbers, n_numbers - len(found)

    by_comma, by_space = merit(","), merit(" ")
    has_points = any("." in line or '"' in line for line in some)
    if has_points or not (hints.decimal == "," or any(map(_LEADING_ZERO.search, body))):
        return "," if by_comma >= by_space else " "
    if by_space[1] == 0:
        return " "
    if by_comma[1] == 0:
        raise InputError(
            f"{path} seems to have decimal commas, and commas between its cells too. Save it with "
            'semicolons, or give --delimiter "," if its numbers are whole.'
        )
    return "," if by_comma >= by_space else " "


def _extent(row: list[str]) -> int:
    return max((place + 1 for place, cell in enumerate(row) if cell), default=0)


def _holds_names(row: list[str], sample: Grid) -> bool:
    """Names are words, or a few whole numbers. pandas names an array's columns 0, 1 and so on."""
    if [cell for cell in row if cell] == [str(place) for place in range(len(row) - (not row[0]))]:
        return len(row) > 2 or any("." in cell for cell in sample[0])
    numbers = list(filter(cells.is_number, row))
    if re.match(r"\d+[-/.:]\d", row[0]) or not all(map(str.isdecimal, numbers)):
        return False
    is_word = [not (cells.is_number(cell) or cells.is_absent(cell)) for cell in row]
    below = map(cells.is_number, sample[0])
    return any(
        word and (is_number or not numbers) for word, is_number in zip(is_word, below, strict=False)
    )


def _is_flawed_row(row: list[str], sample: Grid) -> bool:
    """A row whose first cell is mistyped must not pass for a setting, which has just one value."""
    n_readings = sum(cells.is_number(cell) and not cell.isdecimal() for cell in row)
    return len(row) == len(sample[0]) and n_readings > 1


def _names(heads: Grid, sample: Grid, width: int) -> tuple[list[str], list[str]]:
    """The names and the units, from those of the last lines above the table that fit it."""
    blank, needed = [""] * width, max(map(_extent, sample))
    if heads and len(heads[-1]) == needed - 1 > 1:  # R leaves its row names without a name
        heads = [["", *heads[-1]]]
    if (
        heads
        and len(heads[-1]) < needed <= len(heads[0])
        and not any(map(cells.is_number, heads[0]))
    ):
        heads = heads[:1]  # the last line is something like "Begin data"
    upper, lower = [
        (row + blank)[:width]
        if needed <= len(row) and _extent(row) <= width and _holds_names(row, sample)
        else blank
        for row in [[], [], *heads][-2:]
    ]
    n_units = sum(
        bool(_UNIT.fullmatch(cell) or unit_in(cell) == cell.replace("\u00b5", "u"))
        for cell in lower
    )
    return (upper, lower) if any(lower) and any(upper) and 2 * n_units > width else (lower, blank)


def _frame(
    path: Path, lines: list[str], rows: list[int], delimiter: str, decimal: str | None, width: int
) -> pd.DataFrame:
    body = [lines[row] for row in rows]
    try:
        frame = pd.read_csv(
            io.StringIO("\n".join(body)),
            sep=r"\s+" if delimiter == " " else delimiter,
            header=None,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=["", "NA", "NaN", "nan"],
            decimal="," if decimal == "," != delimiter else ".",
            low_memory=False,
        )
    except pd.errors.ParserError:
        frame = pd.DataFrame()
    # pandas pads a short row, which is how a file that was cut off ends.
    if frame.shape != (len(rows), width) or frame[width - 1].hasnans:
        split = list(dialect.split_rows(body, delimiter))
        least = min(width, max(map(_extent, split)))
        for row, found in zip(rows, split, strict=False):
            if len(found) < least or _extent(found) > width:
                raise InputError(
                    f"{path}, line {row + 1}: found {len(found)} cells, but expected {width}."
                )
        if frame.shape != (len(rows), width):
            raise ValueError("its rows differ in length, or a quotation mark is not closed")
    return frame.set_axis(np.add(rows, 1))
