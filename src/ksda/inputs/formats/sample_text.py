"""The table in a text file that holds one sample, with a row for each reading.

Instruments write settings above and below the readings, often in as many columns. So the table is
taken to be the longest run of lines of numbers. That is also far quicker, over hundreds of small
files, than the search for a layout that a table of samples gets.
"""

import csv
import io
import re
from itertools import groupby
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import numpy as np
import pandas as pd

from ksda._utils.errors import InputError
from ksda.inputs import cells
from ksda.inputs.formats import dialect
from ksda.inputs.formats.header import is_header
from ksda.inputs.guards import parsing
from ksda.inputs.sheet import Hints

_BEGINS_WITH_NUMBER = re.compile(r"""[\s,;|"']*([-+\u2212]?[.,]?\d|(nan?|n/a|null|\?)\W)""", re.I)
_HOLDS_NUMBER = re.compile(r"""(?!#)(.*?[\s,;|])??"?[-+\u2212]?\.?\d[-+.\deE]*"?([\s,;|]|$)""")
_COMMENT = re.compile(r"\s*(#|%(?! ?[TR]\b)|//)\s*")
_UNIT = re.compile(r"[(\[].*[)\]]|[mun\u00b5]?[sVgT]|sec|.*/.*|-*")
_FEWEST_ROWS = 3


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
            lines = file.read().replace("\x1a", "").split("\n")  # the mark that ends a DOS file
        rows = _table_rows(path, lines)
        some = [lines[row] for row in rows[len(rows) // 10 :: len(rows) // 8 + 1]]
        delimiter = hints.delimiter or _delimiter(some)

        def split(line: str) -> list[str]:
            return [cell.strip() for cell in next(dialect.split_rows([line], delimiter))]

        sample = list(map(split, some))
        width = mode(map(len, sample))
        # A date or a count among the settings may touch the table.
        while len(rows) > 1 and _extent(split(lines[rows[0]])) < min(map(_extent, sample)):
            rows = rows[1:]
        if is_header(split(lines[rows[0]]), sample, Hints()) and hints.header != 0:
            rows = rows[1:]
        above = [line for line in lines[: rows[0]] if line.strip()]
        heads = [
            split(_COMMENT.sub("", line, 1) if _COMMENT.match(line) else line)
            for line in above[-2:]
        ]
        names, units = _names(heads if hints.header != 0 else [], sample, width)
        frame = _frame(path, lines, rows, delimiter, width)
    decimal = hints.decimal or cells.decimal_mark(cell for row in sample for cell in row)
    return Table(path, frame, names, units, above, decimal)


def _table_rows(path: Path, lines: list[str]) -> list[int]:
    """The places of the table's lines, without any empty lines and comments among them."""
    filled = [row for row, line in enumerate(lines) if line.strip(" \t,;") and line[0] != "#"]

    def runs(pattern: re.Pattern[str]) -> list[list[int]]:
        groups = groupby(filled, lambda row: pattern.match(lines[row]) is not None)
        return sorted((list(run) for fits, run in groups if fits), key=len, reverse=True) or [[]]

    longest, *others = runs(_BEGINS_WITH_NUMBER)
    if 2 * len(longest) < len(filled):  # the rows may begin with a label
        labelled = runs(_HOLDS_NUMBER)
        if len(labelled[0]) > 2 * sum(map(len, [longest, *others])):
            longest, *others = labelled
    if len(longest) < _FEWEST_ROWS:
        raise NoReadingsError(f"{path} holds no columns of readings.")
    marks = _marks(lines[longest[-1]])
    for run in others:
        is_close = min(abs(run[0] - longest[-1]), abs(longest[0] - run[-1])) == 2
        is_more = len(run) >= _FEWEST_ROWS or (is_close and run[0] > longest[0])
        if is_more and all(_marks(lines[row]) == marks for row in run):
            row = next(row for row in filled if row > min(run[-1], longest[-1]))
            raise InputError(
                f"{path}, line {row + 1}: {lines[row].strip()[:40]!r} interrupts the readings. "
                "Correct it, or save each sample in a file of its own."
            )
    return longest


def _marks(line: str) -> tuple[int, ...]:
    """What lines of one table have in common, whatever its delimiter."""
    return len(line.split()), line.count(";"), 0 if ";" in line else line.count(",")


def _delimiter(lines: list[str]) -> str:
    """The one that leaves the fewest cells that are no numbers. It may be in none of the lines."""
    for mark in "\t;|":
        if all(mark in line.strip(" ") for line in lines):
            return mark

    def count_words(mark: str) -> int:
        rows = dialect.split_rows(lines, mark)
        return sum(" " in cell.strip() or not cells.is_number(cell) for row in rows for cell in row)

    # In 1,05 the comma can only be a decimal mark.
    is_decimal = any(re.search(r"\d,0\d+(,|$)", line) for line in lines if "." not in line)
    return min(" ," if is_decimal else ", ", key=count_words)


def _extent(row: list[str]) -> int:
    return max((place + 1 for place, cell in enumerate(row) if cell), default=0)


def _names(
    heads: list[list[str]], sample: list[list[str]], width: int
) -> tuple[list[str], list[str]]:
    """The names and the units, from those of the last lines above the table that fit it."""
    blank, needed = [""] * width, max(map(_extent, sample))
    if heads and len(heads[-1]) == needed - 1 > 1:  # R leaves its row names without a name
        heads = [["", *heads[-1]]]
    if heads and len(heads[-1]) < needed and len(heads[0]) >= needed:  # such as "Begin data"
        heads = heads[:1]
    upper, lower = [
        (row + blank)[:width]
        if needed <= len(row) and _extent(row) <= width and is_header(row, sample, Hints())
        else blank
        for row in [[], [], *heads][-2:]
    ]
    if any(lower) and any(upper) and 2 * sum(map(bool, map(_UNIT.fullmatch, lower))) > width:
        return upper, lower
    return lower, blank


def _frame(
    path: Path, lines: list[str], rows: list[int], delimiter: str, width: int
) -> pd.DataFrame:
    body = [lines[row] for row in rows]
    try:
        frame = pd.read_csv(
            io.StringIO("\n".join(body)),
            sep=r"\s+" if delimiter == " " else delimiter,
            header=None,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    except pd.errors.ParserError:
        frame = pd.DataFrame()
    # pandas pads a short row, which is how a file that was cut off ends.
    if frame.shape != (len(rows), width) or frame[width - 1].isna().any():
        lengths = np.array([len(row) for row in dialect.split_rows(body, delimiter)])
        is_padded = frame.shape == (len(rows), width) and frame[width - 1].isna().all()
        if len(
            odd := np.flatnonzero(
                (lengths != width) & ((lengths != width - 1) | ~np.bool_(is_padded))
            )
        ):
            raise InputError(
                f"{path}, line {rows[odd[0]] + 1}: found {lengths[odd[0]]} cells, but expected "
                f"{width}."
            )
        if len(frame) != len(rows):
            raise csv.Error("a quotation mark is not closed")
    return frame.set_axis(np.add(rows, 1))
