"""CSV and its kin. The first rows settle the dialect, then pandas parses the rest."""

import re
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from ksda._utils.errors import InputError
from ksda.data.cells import are_empty, as_text, decimal_mark, is_absent, is_number, texts
from ksda.data.sheet import BLOCK_CELLS, Hints, Sheet
from ksda.tables.formats import dialect
from ksda.tables.formats.layout import HEAD_ROWS, Layout, find_layout
from ksda.tables.formats.margins import REMARK, without_margins
from ksda.tables.guards import check_size, parsing

_WIDE = 200
_KIND = "a table of text"
_LONG_CODE = re.compile(r"\d{16,}")  # a float would change it
_USUAL_GAPS = ["", "NA", "NaN", "nan", "null", "NULL", "N/A", "n/a", "#N/A"]


def open_text(path: Path, hints: Hints, n_skipped: int = 0) -> Sheet:
    """The table is looked for after the first `n_skipped` lines."""
    with parsing(path, _KIND):
        encoding = hints.encoding or dialect.find_encoding(path)
        with dialect.open_as(path, encoding) as file:
            for _ in range(n_skipped):
                file.readline()
            lines = dialect.first_lines(file, path)
        delimiter = hints.delimiter or dialect.find_delimiter(lines)
        reader = dialect.split_rows(lines, delimiter)
        head, ends = [], [n_skipped]
        for row in reader:
            head.append([as_text(cell) for cell in row])
            ends.append(n_skipped + reader.line_num)
    is_quoted = all(line.startswith('"') for line in lines[-3:])
    layout = find_layout(head, path, hints, may_split_numbers=delimiter == "," and not is_quoted)
    body = head[layout.start :]
    room = max([layout.indent + len(layout.names), *map(len, body)]) + 1
    # Turned, every row of text is fetched as typed, so the parser may take these words for gaps.
    gaps = _USUAL_GAPS if hints.transpose else [""]
    first_line = ends[min(layout.start, len(head))]
    table = _Table(path, encoding, delimiter, None, layout, first_line, room, gaps)
    decimal = hints.decimal or table.find_decimal(list(islice(chain.from_iterable(body), 1000)))
    table = replace(table, decimal=decimal or (hints.usual_decimal if delimiter != "," else None))
    return Sheet(
        path,
        layout.names,
        layout.has_header,
        table.blocks,
        usual_target=layout.usual_target,
        decimal=table.decimal,
        notes=layout.notes,
        declared=_long_codes(body, layout) | layout.declared,
        label_row=layout.label_row,
        typed_rows=table.typed_rows,
    )


def _long_codes(body: list[list[str]], layout: Layout) -> dict[int, str]:
    rows = [row[layout.indent :][: len(layout.names)] for row in body]
    places = {p for row in rows[:5] for p, cell in enumerate(row) if _LONG_CODE.fullmatch(cell)}
    columns = {p: [row[p] for row in rows if p < len(row) and row[p]] for p in sorted(places)}
    return {p: "ID" for p, cells in columns.items() if all(map(_LONG_CODE.fullmatch, cells))}


@dataclass(frozen=True)
class _Table:
    path: Path
    encoding: str
    delimiter: str
    decimal: str | None
    layout: Layout
    first_line: int
    room: int  # pandas can drop surplus cells silently, so it gets a spare column to show them in
    gaps: list[str]

    def blocks(self, as_typed: Collection[int], whole: bool) -> Iterator[pd.DataFrame]:
        if whole:
            check_size(self.path, self.path.stat().st_size)
        has_checked = False
        for frame in without_margins(self._frames(as_typed, whole), self.layout.notes):
            # pandas pads a short row, whose cells may all be in the wrong columns.
            if not has_checked and are_empty(frame.iloc[:, -1]).any():
                self._check_lengths()
                has_checked = True
            yield frame

    def typed_rows(
        self, is_wanted: Callable[[int, str], bool], most: int | None = None
    ) -> dict[int, list[str]]:
        indent, width, found = self.layout.indent, len(self.layout.names), {}
        with self._records() as records:
            for number, record in records:
                name = as_text(record[:200].partition(self.delimiter)[0])
                if not name or '"' in name or self.delimiter == " ":
                    name = next(filter(None, self._cells(record[:200])), "")
                if is_wanted(number, name):
                    found[number] = (self._cells(record)[indent:] + [""] * width)[:width]
                    if len(found) == most:
                        break
        return found

    def find_decimal(self, cells: list[str]) -> str | None:
        """Where the first cells are all like 1.234, a comma further down may settle it."""
        mark = decimal_mark(cells)
        if mark or not any("." in cell and is_number(cell) for cell in cells):
            return mark
        sign = '"' if self.delimiter == "," else ","
        with self._records() as records:
            rows = islice((record for _, record in records if sign in record), HEAD_ROWS)
            return decimal_mark(islice(chain.from_iterable(map(self._cells, rows)), 10_000))

    @contextmanager
    def _records(self) -> Iterator[Iterator[tuple[int, str]]]:
        with parsing(self.path, _KIND), dialect.open_as(self.path, self.encoding) as file:
            lines = islice(file, self.first_line, None)
            yield enumerate(dialect.records(lines, self.delimiter), self.layout.start + 1)

    def _cells(self, record: str) -> list[str]:
        return list(map(as_text, next(dialect.split_rows([record], self.delimiter), [])))

    def _frames(self, as_typed: Collection[int], whole: bool) -> Iterator[pd.DataFrame]:
        indent, stop = self.layout.indent, self.layout.indent + len(self.layout.names)
        with dialect.open_as(self.path, self.encoding) as file:
            for _ in range(self.first_line):
                file.readline()
            # A first row of full width tells pandas how many columns to expect.
            source: Any = _Prefixed(
                self.delimiter.join(f"c{i}" for i in range(self.room)) + "\n", file
            )
            with parsing(self.path, _KIND):
                chunks = pd.read_csv(
                    source,
                    sep=r"\s+" if self.delimiter == " " else self.delimiter,
                    decimal="," if self.decimal == "," != self.delimiter else ".",
                    header=0,
                    index_col=False,
                    # A dtype for some columns would double the time on a wide table.
                    converters={f"c{indent + place}": sys.intern for place in as_typed},
                    keep_default_na=False,
                    na_values=self.gaps,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    iterator=True,
                )
            n_rows = self.layout.start
            while (
                frame := self._next(chunks, None if whole else BLOCK_CELLS // self.room + 1)
            ) is not None:
                if self.room > _WIDE:
                    frame = frame.copy()  # joins the columns into blocks, which slice far faster
                frame.index = pd.RangeIndex(n_rows + 1, n_rows + 1 + len(frame))
                n_rows += len(frame)
                for place in (*range(indent), *range(stop, self.room)):
                    margin = frame.iloc[:, place].dropna()
                    if (texts(margin) != "").any():
                        self._check_lengths()
                        raise InputError(
                            f"{self.path}, row {margin.index[0]}: a cell lies outside the table."
                        )
                frame = frame.iloc[:, indent:stop].set_axis(range(stop - indent), axis=1)
                if source.has_quotes and self.delimiter != " ":
                    self._check_quotes(frame)
                yield frame

    def _next(self, chunks: Any, n_rows: int | None) -> pd.DataFrame | None:
        with parsing(self.path, _KIND):
            try:
                frame: pd.DataFrame = chunks.read(n_rows)
            except StopIteration:
                return None
            except pd.errors.ParserError:
                self._check_lengths()
                raise
        return frame

    def _check_quotes(self, frame: pd.DataFrame) -> None:
        """Two stray quotes turn all the rows between them into one cell."""
        for place in [place for place, dtype in enumerate(frame.dtypes) if dtype.kind == "O"]:
            column = frame[place]
            for cell in column.unique().tolist():
                if isinstance(cell, str) and "\n" in cell and self._holds_rows(cell, place, frame):
                    raise InputError(
                        f"{self.path}, row {column.index[column == cell][0]}: a quotation mark "
                        "swallows the rows after it. Remove it, or close it on the same row."
                    )

    def _holds_rows(self, cell: str, place: int, frame: pd.DataFrame) -> bool:
        """Whether its lines would make rows of the table, with numbers in the right places."""
        rows = [line.split(self.delimiter) for line in cell.split("\n")]
        rows = [[""] * place + rows[0], *(row[self.layout.indent :] for row in rows[1:])]
        if sum(map(len, rows)) - len(rows) - place < frame.shape[1] - 1:
            return False
        pairs = (pair for row in rows for pair in zip(row, frame.dtypes, strict=False))
        among_numbers = [text.strip() for text, dtype in pairs if dtype.kind in "iuf"]
        n_words = sum(not (is_number(text) or is_absent(text)) for text in among_numbers)
        is_whole = all(len(row) >= frame.shape[1] or not any(row) for row in rows[:-1])
        return is_whole and 10 * n_words <= len(among_numbers)

    def _check_lengths(self) -> None:
        width, delimiter = self.layout.indent + len(self.layout.names), self.delimiter
        with self._records() as records:
            for number, record in records:
                is_plain = delimiter != " " and '"' not in record.partition(delimiter)[2]
                if is_plain and record.count(delimiter) == width - 1:
                    continue
                row = self._cells(record)
                is_short = len(row) < width and any(row[1:]) and not REMARK.match(row[0])
                if is_short or any(row[width:]):
                    raise InputError(
                        f"{self.path}, row {number}: found {len(row)} cells, but expected {width}."
                    )


class _Prefixed:
    """A text file with a made-up header before it."""

    def __init__(self, header: str, file: TextIO) -> None:
        self._header, self._file, self.has_quotes = header, file, False

    def read(self, size: int = -1) -> str:
        text, self._header = self._header or self._file.read(size), ""
        self.has_quotes |= '"' in text
        return text

    def __iter__(self) -> Iterator[str]:
        return iter(self._file)
