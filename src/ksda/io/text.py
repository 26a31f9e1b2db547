"""Turning a delimited text file into a grid of strings."""

import codecs
import csv
import io
from collections import Counter
from pathlib import Path

import pandas as pd

_DELIMITERS = "\t;|, "
_SNIFFED_LINES = 50


def read_cells(path: Path) -> tuple[pd.DataFrame, str]:
    """The cells as typed, indexed by line number, and the delimiter. Blank rows are dropped."""
    text = _decode(path)
    try:
        delimiter, width = _sniff(text)
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        rows = {}
        for row in reader:
            if "".join(row).strip():
                rows[reader.line_num] = row
    except csv.Error as error:
        raise ValueError(f"{path} is not a valid CSV file: {error}.") from None
    if width < 2:
        raise ValueError(
            f"{path} has no table: expected at least two columns, separated by commas, "
            "semicolons or tabs."
        )
    # Lines with one cell above the table are a title.
    first = next(line for line, row in rows.items() if len(row) == width or _filled(row) > 1)
    rows = {line: row for line, row in rows.items() if line >= first}
    for line, row in rows.items():
        if len(row) < width or _filled(row[width:]):
            raise ValueError(f"{path}, line {line}: found {len(row)} cells, but expected {width}.")
    cells = pd.DataFrame([row[:width] for row in rows.values()], index=list(rows), dtype=str)
    cells = cells.apply(lambda column: column.str.strip())
    filled = cells != ""
    starts = filled.sum(axis=1).cummax() > 1
    return cells.loc[starts, filled.loc[starts].any()], delimiter


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _decode(path: Path) -> str:
    content = path.read_bytes()
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    if b"\0" in content[:4096]:
        raise ValueError(f"{path} is not a text file. Save the table as CSV.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")


def _sniff(text: str) -> tuple[str, int]:
    """The delimiter that splits the most lines alike, and the number of cells that it gives."""
    lines = [line for line in text[: 2**22].splitlines() if line.strip()][:_SNIFFED_LINES]
    best = (0, ",", 0)
    for delimiter in _DELIMITERS:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        for width, count in Counter(len(row) for row in rows if len(row) > 1).most_common(1):
            if count > best[0]:
                best = (count, delimiter, width)
    return best[1:]
