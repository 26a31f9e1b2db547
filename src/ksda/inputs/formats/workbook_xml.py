"""What the workbook parser does not tell, from the XML of .xlsx and .ods files."""

import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from xml.etree import ElementTree

from ksda._utils.validation import InputError
from ksda.inputs import guards

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?r="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')
# A formula's cell: its attributes and its saved value. Some writers give every tag a prefix.
_FORMULA = re.compile(
    rb"<(?:\w+:)?c( [^>]*)><(?:\w+:)?f(?:[^>]*/>|[^>]*>[^<]*</[^>]*>)"
    rb"(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v>([^<]*)</[^>]*>)?</(?:\w+:)?c>"
)
_ADDRESS = re.compile(rb' r="([A-Z]+(\d+))"')
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Merged = tuple[tuple[int, int], tuple[int, int]]  # the top left and the bottom right cell


def check_extent(path: Path) -> None:
    """The parser allocates the whole rectangle, so one far cell could exhaust the memory."""
    guards.check_size(path, path.stat().st_size)
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        guards.check_size(path, sum(member.file_size for member in archive.infolist()))
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            n_rows, n_columns = 0, 0
            for chunk in _chunks(archive, name):
                cells = _FILLED_CELL.findall(chunk)
                n_rows = max([n_rows, *map(int, {row for _, row in cells})])
                n_columns = max([n_columns, *map(_column_number, {name for name, _ in cells})])
                if n_rows * n_columns > guards.MOST_WORKBOOK_CELLS:
                    raise InputError(
                        f"{path} has a sheet of {n_rows:,} rows by {n_columns:,} columns, and the "
                        f"limit is {guards.MOST_WORKBOOK_CELLS:,} cells. Delete any stray cell."
                    )


def inspect_sheet(path: Path, name: str, n_rows: int) -> list[Merged] | None:
    """Refuses formulas that have no saved value. Gives the merged ranges, if it is an .ods."""
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        if "content.xml" in archive.namelist():
            return list(_inspect_ods(archive, name, path))
        for member in _xlsx_members(archive, name):
            _check_formulas(archive, member, path, n_rows)
    return None


def _check_formulas(archive: zipfile.ZipFile, member: str, path: Path, n_rows: int) -> None:
    """A program that cannot calculate saves no value, or 0 for each and a request to calculate."""
    zeros, are_all_zero = [], b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    for chunk in _chunks(archive, member):
        for attributes, value in (
            _FORMULA.findall(chunk) if re.search(rb"[<:]f[ >/]", chunk) else ()
        ):
            cell, row = match.groups() if (match := _ADDRESS.search(attributes)) else (b"?", b"0")
            if not value and b't="str"' not in attributes:  # that marks a result of empty text
                raise _unsaved(path, f"cell {cell.decode()}")
            are_all_zero &= value == b"0"
            if are_all_zero and int(row) < n_rows:  # a last row of totals is skipped anyway
                zeros.append(cell)
    if are_all_zero and zeros:
        raise _unsaved(path, f"cell {zeros[0].decode()}")


def _unsaved(path: Path, where: str) -> InputError:
    return InputError(
        f"{path}, {where}: the formula has no saved value. Open the workbook in a spreadsheet "
        "program, and save it again."
    )


def _chunks(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """The file in pieces. They overlap, so that every cell is whole in at least one."""
    tail = b""
    with archive.open(name) as member:
        while chunk := member.read(2**22):
            yield tail + chunk
            tail = chunk[-2000:]


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)


def _xlsx_members(archive: zipfile.ZipFile, name: str) -> list[str]:
    parts = ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    if not set(parts) <= set(archive.namelist()):
        return []
    book, links = (ElementTree.fromstring(archive.read(part)) for part in parts)
    sheets = [sheet for sheet in book.iterfind(".//{*}sheet") if sheet.get("name") == name]
    ids = [value for sheet in sheets for key, value in sheet.items() if key.endswith("}id")]
    targets = tuple(link.get("Target", "").lstrip("/") for link in links if link.get("Id") in ids)
    return [member for member in archive.namelist() if member.endswith(targets)]


def _inspect_ods(archive: zipfile.ZipFile, name: str, path: Path) -> Iterator[Merged]:
    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    marks = (b"-spanned", b":formula")
    if not any(mark in chunk for chunk in _chunks(archive, "content.xml") for mark in marks):
        return
    row, is_wanted = 0, False
    with archive.open("content.xml") as member:
        for event, element in ElementTree.iterparse(member, ("start", "end")):
            if event == "start" and element.tag == f"{_TABLE}table":
                row, is_wanted = 0, element.get(f"{_TABLE}name") == name
            elif event == "end" and element.tag == f"{_TABLE}table-row":
                column = 0
                for cell in element if is_wanted else ():
                    has_value = len(cell) or any(key.endswith("value") for key in cell.attrib)
                    if f"{_TABLE}formula" in cell.attrib and not has_value:
                        raise _unsaved(path, f"row {row + 1}, column {column + 1}")
                    down, across = count(cell, "rows-spanned"), count(cell, "columns-spanned")
                    if down * across > 1:
                        yield (row, column), (row + down - 1, column + across - 1)
                    column += count(cell, "columns-repeated")
                row += count(element, "rows-repeated")
                element.clear()
