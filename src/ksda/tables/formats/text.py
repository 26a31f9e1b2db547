"""CSV and its kin. The first rows settle the dialect, then pandas parses the rest."""

import codecs
import csv
import sys
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from ksda._utils.errors import InputError
from ksda.data.cells import are_empty, as_text, decimal_mark, texts
from ksda.data.sheet import BLOCK_CELLS, Hints, Sheet
from ksda.tables.formats.layout import HEAD_ROWS, REMARK, Layout, find_layout, without_margins
from ksda.tables.guards import check_size, parsing

_DELIMITERS = "\t;|, "
_HEAD_CHARACTERS = 2**18
_LONGEST_LINE = 2**27
_WIDE = 200
_KIND = "a table of text"


def open_text(path: Path, hints: Hints) -> Sheet:
    with parsing(path, _KIND):
        encoding = hints.encoding or _encoding(path)
        with _open(path, encoding) as file:
            lines = _first_lines(file, path)
        delimiter = hints.delimiter or _delimiter(lines)
        reader = _reader(lines, delimiter)
        head, ends = [], [0]
        for row in reader:
            head.append([as_text(cell) for cell in row])
            ends.append(reader.line_num)
    layout = find_layout(head, path, hints)
    body = head[layout.start :]
    decimal = hints.decimal or decimal_mark(islice(chain.from_iterable(body), 1000))
    decimal = decimal or (hints.usual_decimal if delimiter != "," else None)
    room = max([layout.indent + len(layout.names), *map(len, body)]) + 1
    table = _Table(path, encoding, delimiter, decimal, layout, ends[layout.start], room)
    return Sheet(
        path, layout.names, layout.has_header, table.blocks, decimal=decimal, notes=layout.notes
    )


@dataclass(frozen=True)
class _Table:
    path: Path
    encoding: str
    delimiter: str
    decimal: str | None
    layout: Layout
    first_line: int
    room: int  # pandas can drop surplus cells silently, so it gets a spare column to show them in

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

    def _frames(self, as_typed: Collection[int], whole: bool) -> Iterator[pd.DataFrame]:
        indent, stop = self.layout.indent, self.layout.indent + len(self.layout.names)
        with _open(self.path, self.encoding) as file:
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
                    na_values=[""],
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
                self._check_quotes(frame)
                yield frame.iloc[:, indent:stop].set_axis(range(stop - indent), axis=1)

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
        least = max(len(self.layout.names) - 1, 1)
        for place in [place for place, dtype in enumerate(frame.dtypes) if dtype.kind == "O"]:
            column = frame.iloc[:, place]
            for cell in column.unique():
                if (
                    isinstance(cell, str)
                    and "\n" in cell
                    and cell.count(self.delimiter) >= least
                    and self.delimiter != " "
                ):
                    raise InputError(
                        f"{self.path}, row {column.index[column == cell][0]}: a quotation mark "
                        "swallows the rows after it. Remove it, or close it on the same row."
                    )

    def _check_lengths(self) -> None:
        width = self.layout.indent + len(self.layout.names)
        with parsing(self.path, _KIND), _open(self.path, self.encoding) as file:
            rows = _reader(islice(file, self.first_line, None), self.delimiter)
            for place, row in enumerate(rows, start=self.layout.start + 1):
                is_short = (
                    len(row) < width and "".join(row[1:]).strip() and not REMARK.match(row[0])
                )
                if is_short or "".join(row[width:]).strip():
                    raise InputError(
                        f"{self.path}, row {place}: found {len(row)} cells, but expected {width}."
                    )


class _Prefixed:
    """A text file with a made-up header before it."""

    def __init__(self, header: str, file: TextIO) -> None:
        self._header, self._file = header, file

    def read(self, size: int = -1) -> str:
        header, self._header = self._header, ""
        return header or self._file.read(size)

    def __iter__(self) -> Iterator[str]:
        return iter(self._file)


def _open(path: Path, encoding: str) -> TextIO:
    # Windows-1252 leaves five bytes undefined.
    return path.open(encoding=encoding, errors="replace" if encoding == "cp1252" else "strict")


def _reader(lines: Any, delimiter: str) -> Any:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _first_lines(file: TextIO, path: Path) -> list[str]:
    lines: list[str] = []
    n_filled = size = 0
    while (
        n_filled < HEAD_ROWS
        and (size < _HEAD_CHARACTERS or n_filled < 8)
        and size < 2 * _LONGEST_LINE
    ):
        line = file.readline(_LONGEST_LINE)
        if not line:
            break
        if len(line) == _LONGEST_LINE:
            raise InputError(f"{path} has a line of over {_LONGEST_LINE:,} characters.")
        lines.append(line)
        size, n_filled = size + len(line), n_filled + bool(line.strip())
    return lines


def _encoding(path: Path) -> str:
    decoder, encoding = codecs.getincrementaldecoder("utf-8")(), "utf-8-sig"
    with path.open("rb") as file:
        chunk = file.read(2**22)
        if chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        while chunk:
            if b"\0" in chunk:
                raise InputError(
                    f"{path} is not plain text. If it is UTF-16, say so with --encoding utf-16-le; "
                    "otherwise give it the suffix of its format, or save it as CSV."
                )
            try:
                decoder.decode(chunk)
            except UnicodeDecodeError:
                encoding = "cp1252"
            chunk = file.read(2**22)
    return encoding


def _delimiter(lines: list[str]) -> str:
    """The one that splits the most lines alike."""
    lines = [line for line in lines if line.strip()][:50]
    if lines and lines[0].lower().startswith("sep=") and len(lines[0]) == 6:  # Excel's own hint
        return lines[0][4]
    best, most = ",", 0
    for delimiter in _DELIMITERS:
        if not any(delimiter in line for line in lines):
            continue
        try:
            widths = Counter(len(row) for row in _reader(lines, delimiter) if len(row) > 1)
        except csv.Error:  # a whole wide row in one cell
            continue
        count = max(widths.values(), default=0)
        # Spaces also set words apart, so they must do clearly better than another delimiter.
        is_padding = delimiter == " " and (best != "," or any(", " in line for line in lines[-3:]))
        if count > most * (1.5 if is_padding else 1) and 5 * count >= len(lines):
            best, most = delimiter, count
    return best
