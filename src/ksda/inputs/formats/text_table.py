"""The rows of a text file whose dialect and layout are known."""

import csv
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from ksda._utils.validation import InputError
from ksda.inputs.cells import are_empty, as_text, decimal_mark, is_absent, is_number, texts
from ksda.inputs.formats import dialect
from ksda.inputs.formats.layout import HEAD_ROWS, Layout
from ksda.inputs.formats.long_rows import LongRows
from ksda.inputs.formats.margins import REMARK, without_margins
from ksda.inputs.guards import check_size, parsing
from ksda.inputs.sheet import BLOCK_CELLS

_WIDE = 200
KIND = "a table of text"
_USUAL_GAPS = ["", "NA", "NaN", "nan", "null", "NULL", "N/A", "n/a", "#N/A"]


@dataclass(frozen=True)
class TextTable:
    path: Path
    encoding: str
    delimiter: str
    decimal: str | None
    layout: Layout
    first_line: int
    # The columns that pandas is told to expect. It can drop a row's surplus cells silently, so it
    # gets one more than the table has, in which they show up.
    room: int
    is_turned: bool

    def blocks(self, as_typed: Collection[int], whole: bool) -> Iterator[pd.DataFrame]:
        if whole:
            check_size(self.path, self.path.stat().st_size)
        frames = self._turned_frames(as_typed) if self.is_turned else self._frames(as_typed, whole)
        for frame in without_margins(frames, self.layout.sheet.notes):
            # pandas pads a short row, whose cells may all be in the wrong columns.
            if are_empty(frame.iloc[:, -1]).any():
                self._check_lengths()
            yield frame

    def typed_rows(self, is_wanted: Callable[[int, str], bool]) -> Iterator[tuple[int, list[str]]]:
        for number, record in self._records():
            if is_wanted(number, self._name_of(record[:200])):
                yield number, self._padded_cells(record)

    def find_decimal(self, cells: list[str]) -> str | None:
        """The decimal mark. Cells like 1.234 fit either, so later rows are searched for a comma."""
        mark = decimal_mark(cells)
        if mark or not any("." in cell and is_number(cell) for cell in cells):
            return mark
        sign = '"' if self.delimiter == "," else ","
        rows = islice((record for _, record in self._records() if sign in record), HEAD_ROWS)
        return decimal_mark(islice(chain.from_iterable(map(self._cells, rows)), 10_000))

    def _records(self) -> Iterator[tuple[int, str]]:
        with dialect.open_as(self.path, self.encoding) as file:
            records = dialect.records(islice(file, self.first_line, None), self.delimiter)
            try:
                yield from enumerate(records, self.layout.start + 1)
            except (UnicodeError, csv.Error) as error:
                raise InputError(f"{self.path} cannot be read as {KIND}: {error}.") from None

    def _name_of(self, record: str) -> str:
        """A row's name is its first filled cell, or its second if the first is only an index."""
        name = as_text(record.partition(self.delimiter)[0])
        if name[:1].isalpha() and self.delimiter != " ":
            return name
        name, second, *_ = *filter(None, self._cells(record)), "", ""
        is_index = name.isdecimal() and not any(self.layout.sheet.names[:1])
        return second if is_index and not (is_number(second) or is_absent(second)) else name

    def _cells(self, record: str) -> list[str]:
        try:
            return list(map(as_text, next(dialect.split_rows([record], self.delimiter), [])))
        except csv.Error as error:
            raise InputError(f"{self.path} cannot be read as {KIND}: {error}.") from None

    def _padded_cells(self, record: str) -> list[str]:
        stop = self.layout.stop
        return (self._cells(record) + [""] * stop)[self.layout.indent : stop]

    @property
    def _options(self) -> dict[str, Any]:
        return {
            "decimal": "," if self.decimal == "," != self.delimiter else ".",
            "keep_default_na": False,
            # A class may be called NA, so only an empty cell is a gap. A table that is to be turned
            # can afford more, because its rows of text are fetched again as typed.
            "na_values": _USUAL_GAPS if self.is_turned else [""],
            "skip_blank_lines": False,
            "skipinitialspace": True,
        }

    def _turned_frames(self, as_typed: Collection[int]) -> Iterator[pd.DataFrame]:
        first = [record for _, record in islice(self._records(), 9)]
        parser = LongRows.of(self.delimiter, self.layout.sheet.width, as_typed, first)
        if self.layout.indent or not parser:
            yield from self._frames(as_typed, False)
            return
        for batch in parser.batches(self._records()):
            with parsing(self.path, KIND):
                frame = parser.frame(batch, **self._options)
            if frame is None:
                self._check_lengths()
                rows = list(map(self._padded_cells, batch.values()))
                self._check_quotes(frame := pd.DataFrame(rows, list(batch), dtype=object))
            yield frame

    def _frames(self, as_typed: Collection[int], whole: bool) -> Iterator[pd.DataFrame]:
        indent, stop = self.layout.indent, self.layout.stop
        with dialect.open_as(self.path, self.encoding) as file:
            for _ in range(self.first_line):
                file.readline()
            # A first row of full width tells pandas how many columns to expect.
            header = self.delimiter.join(f"c{i}" for i in range(self.room))
            source: Any = _Prefixed(header + "\n", file)
            with parsing(self.path, KIND):
                chunks = pd.read_csv(
                    source,
                    sep=r"\s+" if self.delimiter == " " else self.delimiter,
                    header=0,
                    index_col=False,
                    # A dtype for some columns would double the time on a wide table.
                    converters={f"c{indent + place}": sys.intern for place in as_typed},
                    iterator=True,
                    **self._options,
                )
            n_rows, step = self.layout.start, None if whole else BLOCK_CELLS // self.room + 1
            while (frame := self._next(chunks, step)) is not None:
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
        with parsing(self.path, KIND):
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
        """Whether a cell's lines would make rows of the table, with numbers where they belong."""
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
        """Refuse rows of the wrong length, unless a turned table only omits its trailing gaps.

        A lone short row in a table without empty cells has more likely lost one from its middle.
        """
        short, notes = self._short_rows, self.layout.sheet.notes
        if len(short) == 1 and not any(self.delimiter * 2 in text for _, text in self._records()):
            raise self._wrong_length(*next(iter(short.items())))
        n_cells = len(short) * self.layout.stop - sum(short.values())
        note = f"took {n_cells:,} cell(s) absent from the ends of {len(short):,} row(s) as gaps"
        if short and note not in notes:
            notes.append(note)

    @cached_property
    def _short_rows(self) -> dict[int, int]:
        """By its number, the length of each row that may be padded. Any other fault is refused."""
        width, delimiter, short = self.layout.stop, self.delimiter, {}
        for number, record in self._records():
            is_plain = delimiter != " " and '"' not in record.partition(delimiter)[2]
            if is_plain and record.count(delimiter) == width - 1:
                continue
            row = self._cells(record)
            if any(row[width:]):
                raise self._wrong_length(number, len(row))
            if len(row) < width and any(row[1:]) and not REMARK.match(row[0]):
                if not record.endswith("\n"):
                    raise self._wrong_length(number, len(row), " The file seems to be cut off.")
                if not self.is_turned or delimiter == " ":
                    raise self._wrong_length(number, len(row))
                short[number] = len(row)
        return short

    def _wrong_length(self, number: int, length: int, advice: str = "") -> InputError:
        found = f"found {length} cells, but expected {self.layout.stop}"
        return InputError(f"{self.path}, row {number}: {found}.{advice}")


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
