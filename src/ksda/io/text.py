"""CSV and its kin.

The first rows settle the dialect and where the table lies; pandas reads the rest.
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
from itertools import islice, repeat
from pathlib import Path
from statistics import median_low

import numpy as np
import pandas as pd

from ksda._utils.guards import MOST_COLUMNS, InputError, check_size, parsing
from ksda.data import cells
from ksda.data.names import Name, kind_of_column, name_key
from ksda.data.table import Role
from ksda.io.files import inner_name
from ksda.io.grid import HEAD_ROWS, Place, Row, find_table, table_at, wrong_length
from ksda.io.layout import FileTable, Layout

_DELIMITERS = "\t;|, "
_LINES_LOOKED_AT = 500  # for the delimiter
_HEAD_CHARACTERS, _FEWEST_HEAD_ROWS = 2**18, 12
_PART_CELLS, _PART_ROWS = (
    2**23,
    2**15,
)  # a long file is parsed in parts, so that `predict` can take any length
_LONGEST_LINE = 2**27
_USUAL_GAPS = ["", "NA", "NaN", "nan", "null", "NULL", "N/A", "n/a", "#N/A"]
# As a number, such a cell would not be what was typed: 007, 1.50, TRUE, or a 16-digit bar code.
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
            "as utf-16-le, or give it the suffix of its format, or save it as CSV."
        )
    return codecs.lookup(found).name


def split_rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    # MaxQuant lists a protein's spectra in one cell, which can pass Python's usual limit.
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_LINE))
    if delimiter == " ":
        lines = map(_with_single_spaces, lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _with_single_spaces(line: str) -> str:
    return " ".join(line.split()) + "\n"


def delimiter_of(lines: list[str]) -> str:
    """The mark that splits the most text into rows of one length."""
    lines = [line for line in lines if line.strip()]
    if lines and re.fullmatch(r"(?i)sep=.\s*", lines[0]):  # Excel's own hint
        return lines[0][4]
    lines = lines[-_LINES_LOOKED_AT:]
    best, most, total = ",", 0, sum(min(len(line), 200) for line in lines)
    for delimiter in _DELIMITERS:
        if not any(delimiter in line for line in lines):
            continue
        shares = Counter[int]()
        for row in split_rows(lines, delimiter):
            # A long row counts for more than a short one, since settings and titles are short.
            shares[len(row)] += min(len(delimiter.join(row[:200])) + 1, 200)
        share = max((size for length, size in shares.items() if length > 1), default=0)
        # Spaces also set words apart, so they must do clearly better than another delimiter.
        is_padding = delimiter == " " and (best != "," or any(", " in line for line in lines[-3:]))
        if share > most * (1.5 if is_padding else 1) and 5 * share >= total:
            best, most = delimiter, share
    return best


def open_text(path: Path, layout: Layout, n_skipped: int = 0) -> FileTable:
    """The table is looked for after the first `n_skipped` lines."""
    if layout.trained is None:  # only a model's new rows are read in parts
        check_size(path, path.stat().st_size)
    layout = layout.decided(encoding=layout.encoding or encoding_of(path))
    with parsing(path, _KIND), path.open(encoding=layout.encoding) as file:
        lines = _first_lines(
            islice(iter(partial(file.readline, _LONGEST_LINE), ""), n_skipped, None), path
        )
        layout = layout.decided(delimiter=layout.delimiter or delimiter_of(lines))
        rows = enumerate(split_rows(lines, str(layout.delimiter)), start=n_skipped + 1)
        head = [Row(number, list(map(cells.as_text, row))) for number, row in rows]
    place = find_table(head, path, layout)
    layout = layout.decided(decimal=_decimal(head[place.start - n_skipped - 1 :], layout))
    if place.roles or inner_name(path).suffix.lower() == ".tab":  # Orange writes ~ for a gap
        layout = replace(layout, missing=tuple({*layout.missing, "~"}))
    lengths: dict[int, int] = {}
    return table_at(place, _frames(path, layout, place, lengths), lengths, path, layout)


def _first_lines(lines: Iterator[str], path: Path) -> list[str]:
    head, size = [], 0
    for line in islice(lines, HEAD_ROWS):
        if len(line) == _LONGEST_LINE:
            raise InputError(f"{path} has a line of over {_LONGEST_LINE:,} characters.")
        if len(line) > MOST_COLUMNS and (width := max(map(line.count, ",;\t")) + 1) > MOST_COLUMNS:
            raise InputError(f"{path} has {width:,} columns; the limit is {MOST_COLUMNS:,}.")
        head.append(line)
        size += len(line)
        if size > _HEAD_CHARACTERS and len(head) >= _FEWEST_HEAD_ROWS:
            break
    return head or [""]


def _decimal(rows: list[Row], layout: Layout) -> str | None:
    """Cells such as 1.234 fit either mark. If there are no others, the model's file decides."""
    texts = [cell for row in rows for cell in row.cells[:2000] if "," in cell or "." in cell]
    mark = cells.decimal_mark(texts[:300] + [text for text in texts if "," in text][:300])
    usual = layout.trained.decimal if layout.trained and layout.delimiter != "," else None
    return mark or ("," if usual == "," else None)


def _frames(
    path: Path, layout: Layout, place: Place, lengths: dict[int, int]
) -> Iterator[pd.DataFrame]:
    delimiter = str(layout.delimiter)
    width = max(place.columns.stop, int(median_low(len(row.cells) for row in place.body)))
    typed = _typed_columns(place, layout)
    number = place.start
    with path.open(encoding=layout.encoding) as file:
        lines = map(_with_single_spaces, file) if delimiter == " " else file
        records = islice(_records(lines, delimiter), place.start - 1, None)
        while True:
            with parsing(path, _KIND):
                if not (part := list(islice(records, min(_PART_CELLS // width + 1, _PART_ROWS)))):
                    return
                _even_out(part, number, width, delimiter, place, lengths, path)
                frame = pd.read_csv(
                    io.BytesIO("".join(part).encode()),
                    sep=delimiter,
                    names=range(width),
                    decimal="," if layout.decimal == "," != delimiter else ".",
                    converters=dict.fromkeys(typed, sys.intern),
                    na_values=_USUAL_GAPS,
                    keep_default_na=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    low_memory=False,
                )
            frame.index = pd.RangeIndex(number, number + len(frame))
            number += len(frame)
            yield frame.copy()  # this joins the columns into blocks, which slice far faster


def _records(lines: Iterator[str], delimiter: str) -> Iterator[str]:
    """Each row's text. It spans several lines if a quoted cell holds line breaks."""

    def running_on(taken: list[str]) -> Iterator[str]:
        yield taken[0]
        for line in lines:
            taken.append(line)
            yield line

    for line in lines:
        if '"' in line and line.count('"') % 2:
            next(split_rows(running_on(taken := [line]), delimiter))
            line = "".join(taken)
        yield line


def _even_out(
    records: list[str],
    start: int,
    width: int,
    delimiter: str,
    place: Place,
    lengths: dict[int, int],
    path: Path,
) -> None:
    """Give each record `width` cells, and note in `lengths` those that have the wrong number.

    pandas would pad or cut such a row in silence, though its cells may be in the wrong columns.
    """
    stop = place.columns.stop
    counts = np.fromiter(map(str.count, records, repeat(delimiter)), np.intp, len(records))
    is_odd = counts != width - 1
    if width > stop:  # the cells beyond the table must be empty
        end = delimiter * (width - stop)
        is_odd |= [not record.rstrip().endswith(end) for record in records]
    for index in np.flatnonzero(is_odd).tolist():
        row = Row(
            start + index,
            [cell.strip() for cell in next(split_rows([records[index]], delimiter), [])],
        )
        for cell in filter(
            lambda cell: cell.count("\n") and cell.count(delimiter) >= stop - 1, row.cells
        ):
            if (
                any(map(cells.is_number, cell.replace("\n", delimiter).split(delimiter)))
                or stop < 3
            ):
                raise InputError(
                    f"{path}, row {row.number}: a quotation mark swallows the rows after it. "
                    "Remove it, or close it on the same row."
                )
        if row.extent > stop or (len(row.cells) < stop and row.extent > 1):
            lengths[row.number] = len(row.cells) if row.extent <= stop else row.extent
            if (
                len(row.cells) < stop
                and not records[index].endswith("\n")
                and not row.cells[0].count(": ")
            ):
                raise InputError(
                    f"{wrong_length(path, row.number, len(row.cells), stop)} The file seems to be "
                    "cut off."
                )
        buffer = io.StringIO()
        csv.writer(
            buffer, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_ALL
        ).writerow(map(row.cell, range(width)))
        records[index] = buffer.getvalue()


def _typed_columns(place: Place, layout: Layout) -> set[int]:
    """The columns that must not be taken for numbers, as they may be labels, IDs or categories."""
    if layout.as_typed:
        return set(place.columns)
    categories = [
        name for name, role in (layout.trained or layout).roles.items() if role is Role.CATEGORY
    ]
    named = [
        *layout.named,
        *layout.categorical,
        *categories,
        *re.split(r"[,+]", layout.long or "")[:2],
    ]
    keys = {name_key(name.strip()) for name in named} - {""}
    # If a row that holds the labels has a class NA, the table is turned, and any column may hold
    # it.
    if any(
        name_key(row.opening) in keys and {*row.cells} & {*_USUAL_GAPS[1:]} for row in place.body
    ):
        return set(place.columns)
    typed = set()
    for column, name in zip(place.columns, place.names, strict=True):
        is_asked = str(column - place.columns.start + 1) in keys or (
            keys and name_key(name) in keys
        )
        if is_asked or place.roles.get(name) or (kind_of_column(name) not in (None, Name.NONE)):
            typed.add(column)
    for row in place.body[: max(10**4 // len(place.columns), 2)]:
        typed |= {
            n for n, cell in enumerate(row.cells[: place.columns.stop]) if CODE.fullmatch(cell)
        }
    last = [row.cell(place.columns.stop - 1) for row in place.body]
    if 2 * len(set(last)) <= len(last) or any(map(cells.is_word, last)):  # it may hold the labels
        typed.add(place.columns.stop - 1)
    return typed
