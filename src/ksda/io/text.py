"""CSV and its kin.

The first rows settle the dialect and, in grid.py, where the table lies. pandas parses the rest, a
part at a time, so that `predict` can take a file of any length. Two things that pandas would do in
silence are prevented here: to pad a row that has lost a cell, and to turn a label such as 007 or NA
into a number or a gap.
"""

import codecs
import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from statistics import median_low
from typing import Any, TextIO

import numpy as np
import pandas as pd

from ksda._utils.arrays import Indices
from ksda._utils.guards import MOST_COLUMNS, InputError, check_size, parsing
from ksda.data import cells
from ksda.data.names import Name, kind_of_column, name_key
from ksda.data.table import Role
from ksda.io.files import inner_name
from ksda.io.grid import HEAD_ROWS, Place, Row, find_table, table_at
from ksda.io.layout import FileTable, Layout

_DELIMITERS = "\t;|, "
_LINES_LOOKED_AT = 500  # for the delimiter
_HEAD_CHARACTERS, _FEWEST_HEAD_ROWS = 2**18, 12
_PART_CELLS = 2**23
# pandas is quickest on a part that fits the processor's cache, but each part has a fixed cost.
_CACHED_CELLS, _FEWEST_PART_ROWS = 2**19, 4096
_MANY_CELLS = 2**20
_LONGEST_LINE, _FEW_COLUMNS = 2**27, 100
# As a number, such a cell would not be what was typed: 007, TRUE, or a 16-digit bar code.
CODE = re.compile(r"0\d+|\d{16,}|true|false", re.IGNORECASE)
_KIND = "a table of text"


def encoding_of(path: Path) -> str:
    """UTF-8, UTF-16 or Windows-1252, judged by the first part that is not plain ASCII."""
    with path.open("rb") as file:
        parts = iter(partial(file.read, 2**17), b"")
        part = next((part for part in parts if not part.isascii() or b"\0" in part), None)
    if part is None:
        return "utf-8"
    import chardet  # slow to import, and most files need none of it

    allowed = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
    if (found := chardet.detect(part, include_encodings=allowed)["encoding"]) is None:
        raise InputError(
            f"{path} is not plain text in UTF-8, UTF-16 or Windows-1252. Name its --encoding, such "
            "as utf-16-le, or give it the suffix of its format, or save it as CSV.",
            encoding=[],
        )
    return codecs.lookup(found).name


def split_rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    # MaxQuant lists a protein's spectra in one cell, which can pass Python's usual limit.
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_LINE))
    return csv.reader(_unpadded(lines, delimiter), delimiter=delimiter, skipinitialspace=True)


def _unpadded(lines: Iterable[str], delimiter: str) -> Iterable[str]:
    """Where spaces set the cells apart, any number of them counts as one."""
    return (" ".join(line.split()) + "\n" for line in lines) if delimiter == " " else lines


def delimiter_of(lines: list[str]) -> str:
    """The mark that splits the most text into rows of one length.

    Those rows must make up a fifth of the text. If no mark does so, the comma is taken.
    """
    lines = [line for line in lines if line.strip()]
    if lines and re.fullmatch(r"(?i)sep=.\s*", lines[0]):  # Excel's own hint
        return lines[0][4]
    lines = lines[-_LINES_LOOKED_AT:]
    best, most, total = ",", 0, sum(map(_weight, lines))
    for delimiter in filter("".join(lines).__contains__, _DELIMITERS):
        shares = Counter[int]()
        for row in split_rows(lines, delimiter):
            # A lone quotation mark in a cell shows that a quoted one may have been cut in two.
            is_cut = any(cell.count('"') % 2 for cell in row[:200])
            shares[len(row)] += _weight(delimiter.join(row[:200]) + "\n") // (2 if is_cut else 1)
        share = max((size for length, size in shares.items() if length > 1), default=0)
        # Spaces also set words apart, so they must do clearly better than another delimiter.
        is_padding = delimiter == " " and (best != "," or any(", " in line for line in lines[-3:]))
        if share > most * (1.5 if is_padding else 1) and 5 * share >= total:
            best, most = delimiter, share
    return best


def _weight(line: str) -> int:
    """A long row counts for more than a short one, since settings and titles are short.

    Quotation marks and spaces do not count. The right delimiter removes them from the cells and a
    wrong one does not, so they would tip the vote to the wrong one.
    """
    return min(len(line) - line.count('"') - line.count(" "), 200)


def open_text(path: Path, layout: Layout, n_skipped: int = 0) -> FileTable:
    """The table is looked for after the first `n_skipped` lines."""
    if layout.trained is None:  # only a model's new rows are read in parts
        check_size(path, path.stat().st_size)
    layout = layout.decided(encoding=layout.encoding or encoding_of(path))
    with parsing(path, _KIND), path.open(encoding=layout.encoding) as file:
        lines = _first_lines(file, path, n_skipped)
        layout = layout.decided(delimiter=layout.delimiter or delimiter_of(lines))
        rows = enumerate(split_rows(lines, str(layout.delimiter)), start=n_skipped + 1)
        head = [Row(number, list(map(cells.as_text, row))) for number, row in rows]
    place = find_table(head, path, layout)
    layout = layout.decided(decimal=_decimal(head[place.start - n_skipped - 1 :], layout))
    if place.roles or inner_name(path).suffix.lower() == ".tab":  # Orange writes ~ for a gap
        layout = replace(layout, missing=tuple({*layout.missing, "~"}))
    return table_at(place, _frames(place, layout), layout)


def _first_lines(file: TextIO, path: Path, n_skipped: int) -> list[str]:
    """Fewer of them if they are long. A file that is too wide is refused before it is split."""
    lines, head, size = iter(partial(file.readline, _LONGEST_LINE), ""), [], 0
    for line in islice(lines, n_skipped, n_skipped + HEAD_ROWS):
        if len(line) == _LONGEST_LINE:
            raise InputError(f"{path} has a line of over {_LONGEST_LINE:,} characters.")
        if (width := max(map(line.count, ",;\t|")) + 1) > MOST_COLUMNS:
            raise InputError(f"{path} has {width:,} columns; the limit is {MOST_COLUMNS:,}.")
        head.append(line)
        size += len(line)
        if size > _HEAD_CHARACTERS and len(head) >= _FEWEST_HEAD_ROWS:
            break
    return head


def _decimal(rows: list[Row], layout: Layout) -> str | None:
    """The decimal mark, or None if the rows do not show it.

    A cell such as 1.234 fits either mark, since the point may set off thousands. If there are only
    such cells, the comma is taken if a model's training file had it.
    """
    texts = [cell for row in rows for cell in row.cells[:2000] if "," in cell or "." in cell]
    mark = cells.decimal_mark(texts[:300] + [text for text in texts if "," in text][:300])
    usual = layout.trained.decimal if layout.trained and layout.delimiter != "," else None
    return mark or ("," if usual == "," else None)


def _frames(place: Place, layout: Layout) -> Iterator[pd.DataFrame]:
    """The grid from the first row of data, in parts."""
    delimiter, stop, number = str(layout.delimiter), place.columns.stop, place.start
    width = max(stop, median_low(len(row.cells) for row in place.body))  # rows may end in a comma
    options = _options(place, width, layout)
    n_rows = min(max(_CACHED_CELLS // width, _FEWEST_PART_ROWS), _PART_CELLS // width + 1)
    with place.path.open(encoding=layout.encoding) as file:
        list(islice(split_rows(file, delimiter), place.start - 1))
        lines = iter(_unpadded(file, delimiter))
        while True:
            with parsing(place.path, _KIND):
                records = _records(lines, n_rows, delimiter)
                is_last = len(records) < n_rows
                if is_last and (number + len(records)) * width > _MANY_CELLS:
                    _set_aside_labels(records, number, place, layout)
                if not records:
                    return
                # Only a row with an unusual count of delimiters needs a closer look.
                for n in np.flatnonzero(_counts(records, delimiter) != width - 1).tolist():
                    row = _checked(records[n], number + n, delimiter, place)
                    records[n] = _as_record(map(row.cell, range(width)), delimiter)
                text = "".join(records).encode()
                frame = pd.read_csv(io.BytesIO(text), skipinitialspace=b" " in text, **options)
            frame.index = pd.RangeIndex(number, number + len(frame))
            number += len(frame)
            is_long = frame.iloc[:, stop:].notna().any(axis=1)
            place.uneven_rows.update(dict.fromkeys(frame.index[is_long], (width, stop)))
            yield frame.copy()  # this joins the columns into blocks, which slice far faster


def _set_aside_labels(records: list[str], start: int, place: Place, layout: Layout) -> None:
    """If a large turned table ends in its labels, move that row from the `records` to its heading.

    Among the numbers, it would make text of every cell above it, which takes many times the memory
    and the time. Only the row that the target names may move, since any other could be a feature.
    """
    row = list(map(cells.as_text, next(split_rows(records[-1:], str(layout.delimiter)), [])))
    target = (layout.trained or layout).target
    is_target = len(row) == len(place.columns) and row[0] == target
    is_upright = layout.transpose is False or any(target in own for own in place.heading.values())
    some = row[1:_FEW_COLUMNS]
    are_words = 2 * sum(map(cells.is_word, some)) > len(some)
    if is_target and are_words and place.heading and not is_upright:
        place.heading[start + len(records) - 1] = row
        records.pop()


def _records(lines: Iterator[str], count: int, delimiter: str) -> list[str]:
    """The text of the next rows. One spans several lines if a quoted cell holds line breaks."""
    part = list(islice(lines, count))
    if '"' not in "".join(part) or not (_counts(part, '"') % 2).any():
        return part
    rows = islice(split_rows(chain(part, lines), delimiter), len(part))
    *records, last = (_as_record(row, delimiter) for row in rows)
    return [*records, last if part[-1].endswith("\n") else last[:-1]]


def _counts(records: list[str], mark: str) -> Indices:
    return np.fromiter(map(str.count, records, repeat(mark)), np.intp, len(records))


def _as_record(row: Iterable[str], delimiter: str) -> str:
    return delimiter.join('"' + cell.replace('"', '""') + '"' for cell in row) + "\n"


def _checked(record: str, number: int, delimiter: str, place: Place) -> Row:
    """A row's cells. If there are too few or too many, the place keeps a note of it.

    It is too early to refuse such a row, as it may be in the footer, or in a table to be turned.
    """
    row = Row(number, list(map(str.strip, next(split_rows([record], delimiter)))))
    path, stop = place.path, place.columns.stop
    for cell in row.cells:
        # A cell of several lines may be a remark. But if it has more pieces than a row has cells,
        # and some are numbers, then a stray quotation mark has swallowed whole rows.
        pieces = cell.replace("\n", delimiter).split(delimiter)
        is_rows = "\n" in cell and len(pieces) > stop
        if is_rows and (stop < 3 or any(map(cells.is_number, pieces))):
            raise InputError(
                f"{path}, row {row.number}: a quotation mark swallows the rows after it. "
                "Remove it, or close it on the same row."
            )
    is_short = len(row.cells) < stop and row.extent > 1  # a single cell is a title or a remark
    if is_short and not record.endswith("\n") and ": " not in row.cells[0]:
        raise InputError(
            f"{path}, row {number}: found {len(row.cells)} cells, but expected {stop}. The file "
            "seems to be cut off."
        )
    if is_short or row.extent > stop:
        place.uneven_rows[number] = len(row.cells) if is_short else row.extent, stop
    return row


def _options(place: Place, width: int, layout: Layout) -> dict[str, Any]:
    """How pandas is to parse the rows."""
    typed = _typed_columns(place, layout)
    options: dict[str, Any] = {
        "sep": layout.delimiter,
        "names": range(width),
        "decimal": "," if layout.decimal == "," != layout.delimiter else ".",
        "keep_default_na": False,
        "skip_blank_lines": False,
        "low_memory": False,
    }
    # There are two ways to keep NA as text in a typed column. Converters take time for each cell,
    # and a list of gaps for each column takes time for each column. So the width chooses.
    if width > _FEW_COLUMNS:
        return options | {
            "na_values": cells.USUAL_GAPS,
            "converters": dict.fromkeys(typed, sys.intern),
        }
    gaps = dict.fromkeys(set(range(width)) - typed, cells.USUAL_GAPS)
    return options | {"na_values": gaps, "dtype": dict.fromkeys(typed, object)}


def _typed_columns(place: Place, layout: Layout) -> set[int]:
    """The columns that must stay as typed, since they may be labels, IDs or categories.

    They are those that a flag, the header or a model gives a role, those with a telling name, those
    with a cell such as 007 in the first rows, and the last if it has words or repeats its values.
    """
    columns, roles = place.columns, (layout.trained or layout).roles
    named = [*layout.named, *layout.categorical, *re.split(r"[,+]", layout.long or "")[:2]]
    named += [name for name, role in roles.items() if role is Role.CATEGORY]
    keys = {name_key(name.strip()) for name in named} - {""}
    # If a row holds the labels, the table is turned, and a class called NA may be in any column.
    labels = {cell for row in place.body if name_key(row.opening) in keys for cell in row.cells}
    if layout.as_typed or labels & {*cells.USUAL_GAPS[1:]}:
        return set(columns)
    typed = set()
    for number, name in enumerate(place.names, start=1):
        is_asked = keys and (str(number) in keys or name_key(name) in keys)
        if is_asked or name in place.roles or kind_of_column(name) not in (None, Name.NONE):
            typed.add(columns[number - 1])
    for row in place.body[: max(10**4 // len(columns), 2)]:
        typed |= {n for n, cell in enumerate(row.cells[: columns.stop]) if CODE.fullmatch(cell)}
    last = [row.cell(columns[-1]) for row in place.body]
    if 2 * len(set(last)) <= len(last) or any(map(cells.is_word, last)):  # it may hold the labels
        typed.add(columns[-1])
    return typed
