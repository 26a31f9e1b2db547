"""A text file's encoding, delimiter and records."""

import codecs
import csv
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from ksda._utils.validation import InputError
from ksda.inputs.formats.layout import HEAD_ROWS

_DELIMITERS = "\t;|, "
_HEAD_CHARACTERS = 2**18
_LONGEST_LINE = 2**27


def open_as(path: Path, encoding: str) -> TextIO:
    # Windows-1252 leaves five bytes undefined.
    return path.open(encoding=encoding, errors="replace" if encoding == "cp1252" else "strict")


def split_rows(lines: Any, delimiter: str) -> Any:
    # MaxQuant lists a protein's spectra in one cell, which can pass Python's usual limit.
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_LINE))
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def first_lines(file: TextIO, path: Path) -> list[str]:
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


def find_encoding(path: Path) -> str:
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


def find_delimiter(lines: list[str]) -> str:
    """The delimiter that splits the most lines into the same number of cells."""
    lines = [line for line in lines if line.strip()][:50]
    if lines and lines[0].lower().startswith("sep=") and len(lines[0]) == 6:  # Excel's own hint
        return lines[0][4]
    best, most = ",", 0
    for delimiter in _DELIMITERS:
        if not any(delimiter in line for line in lines):
            continue
        try:
            widths = Counter(len(row) for row in split_rows(lines, delimiter) if len(row) > 1)
        except csv.Error:  # a whole wide row in one cell
            continue
        count = max(widths.values(), default=0)
        # Spaces also set words apart, so they must do clearly better than another delimiter.
        is_padding = delimiter == " " and (best != "," or any(", " in line for line in lines[-3:]))
        if count > most * (1.5 if is_padding else 1) and 5 * count >= len(lines):
            best, most = delimiter, count
    return best


def records(lines: Iterator[str], delimiter: str) -> Iterator[str]:
    """Each row's text, not split into cells, since that is slow. A row may span several lines."""

    def running_on(taken: list[str]) -> Iterator[str]:
        yield taken[0]
        for line in lines:
            taken.append(line)
            yield line

    for line in lines:
        taken = [line]
        if '"' in line and line.count('"') % 2:
            next(split_rows(running_on(taken), delimiter))
        yield "".join(taken)
