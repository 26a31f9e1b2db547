"""Excel and OpenDocument workbooks. calamine reads the cells, and grid.py finds the table."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils import guards
from ksda._utils.guards import InputError
from ksda.data import cells
from ksda.data.names import count_shared, plain
from ksda.data.notes import listed
from ksda.io.grid import HEAD_ROWS, Place, Row, find_table, table_at
from ksda.io.layout import FileTable, Layout

Merged = tuple[tuple[int, int], tuple[int, int]]  # the top left cell and the bottom right one


def open_workbook(path: Path, layout: Layout) -> FileTable:
    calamine = guards.require("python_calamine", "formats")
    with guards.parsing(path, "a workbook"), path.open("rb") as file:
        _check_extent(path)
        book = calamine.CalamineWorkbook.from_filelike(file)
        sheets = _candidates(book, path, layout)
        sheet = _likeliest(sheets, layout)
        grid = np.array(sheet.to_python(skip_empty_area=False) if sheet.height else [[]], object)
        _spread(grid, _inspect(path, sheet, len(grid)))
    place = find_table(_as_rows(grid[:HEAD_ROWS]), path, layout)
    _refuse_twins(sheet, sheets, place, path)

    body = grid[place.start - 1 :]
    place = _without_remarks(place, body)
    words = (cell for cell in body[:HEAD_ROWS].flat if isinstance(cell, str))
    layout = replace(layout, sheet=sheet.name).decided(decimal=cells.decimal_mark(words))
    table = table_at(place, iter([_as_frame(body, place.start)]), layout)
    if len(book.sheet_names) > 1:
        table.note("sheet", len(book.sheet_names), value=sheet.name)
    if (body[:, : place.columns.start] != "").any() or (body[:, place.columns.stop :] != "").any():
        table.note("cells beside")
    return table


def _candidates(book: Any, path: Path, layout: Layout) -> list[Any]:
    """The sheet that the user named, or else all that are visible."""
    if layout.sheet is None:
        names = [
            each.name for each in book.sheets_metadata if str(each.visible).endswith("Visible")
        ]
    else:
        names = [name for name in book.sheet_names if plain(name) == plain(layout.sheet)][:1]
    if not names:
        raise InputError(
            f"--sheet: {path} has no sheet {layout.sheet!r}, only {listed(book.sheet_names)}."
        )
    return [book.get_sheet_by_name(name) for name in names]


def _likeliest(sheets: list[Any], layout: Layout) -> Any:
    """Of the sheets that have most of the columns asked for, the first that is not much smaller.

    With --metadata, a sheet that has the target may well be a copy of the sample sheet.
    """
    wanted = [*map(str.strip, re.split(r"[,+]", layout.long or "")), *layout.expected]
    wanted = [name for name in wanted + ([] if layout.metadata else layout.named) if name]
    if wanted and len(sheets) > 1:
        texts = ({cell for row in _head(sheet) for cell in row.cells} for sheet in sheets)
        counts = [count_shared(wanted, each) for each in texts]
        sheets = [each for each, count in zip(sheets, counts, strict=True) if count == max(counts)]
    largest = max(sheet.height * sheet.width for sheet in sheets)
    return next(sheet for sheet in sheets if 3 * sheet.height * sheet.width >= largest)


def _refuse_twins(chosen: Any, sheets: list[Any], place: Place, path: Path) -> None:
    """Sheets with one header may be batches or classes, so to read one would drop samples."""
    headers = [set(row.cells) - {""} for row in place.heading if row.number == place.header]
    for sheet in sheets:
        if sheet is not chosen and any(set(r.cells) - {""} in headers for r in _head(sheet)[:-1]):
            raise InputError(
                f"{path}: the sheets {chosen.name!r} and {sheet.name!r} have the same columns. "
                "Name one with --sheet, or put all of the rows on one sheet."
            )


def _head(sheet: Any) -> list[Row]:
    return _as_rows(sheet.to_python(nrows=HEAD_ROWS) if sheet.height else [])


def _as_rows(grid: Any) -> list[Row]:
    """A wide sheet needs fewer rows to show where its table lies."""
    grid = grid[: max(2**17 // (len(grid[0]) + 1), 100)] if len(grid) else grid
    return [Row(number, list(map(cells.as_text, row))) for number, row in enumerate(grid, start=1)]


def _spread(grid: NDArray[Any], ranges: list[Merged]) -> None:
    """A label that is merged over several samples belongs to each. A title is alone in its row."""
    n_filled = (grid != "").sum(axis=1)
    for (top, left), (bottom, right) in ranges:
        if top < len(grid) and left < grid.shape[1] and n_filled[top] > 1:
            grid[top : bottom + 1, left : right + 1] = grid[top, left]


def _without_remarks(place: Place, body: NDArray[Any]) -> Place:
    """A remark in the header's row has no cells below it, and stands apart from the last name."""
    is_filled = (body[:, place.columns.start : place.columns.stop] != "").any(axis=0)
    width = int(np.flatnonzero(is_filled).max(initial=-1)) + 1
    if width in (0, len(place.names)) or place.names[width]:
        return place
    return replace(place, columns=place.columns[:width], names=place.names[:width])


def _as_frame(body: NDArray[Any], start: int) -> pd.DataFrame:
    """The columns of plain numbers become one block of floats, which is far faster to work on."""
    types, is_empty = np.frompyfunc(type, 1, 1)(body), body == ""
    is_numeric = (np.isin(types, np.array([float, int])) | is_empty).all(axis=0)
    numbers = np.where(is_empty, np.nan, body)[:, is_numeric].astype(np.float64)
    index, places = pd.RangeIndex(start, start + len(body)), np.arange(body.shape[1])
    parts = [
        pd.DataFrame(numbers, index, places[is_numeric]),
        pd.DataFrame(body[:, ~is_numeric], index, places[~is_numeric], dtype=object),
    ]
    return pd.concat(parts, axis=1).sort_index(axis=1)


# The rest looks in the XML of .xlsx and .ods files for what calamine does not tell. Some programs
# give every tag a prefix.

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?r="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')
_FORMULA = re.compile(
    rb'<(?:\w+:)?c(?= )(?=[^>]* r="(?P<cell>[A-Z]+(?P<row>\d+))")?(?P<attributes>[^>]*)>'
    rb"<(?:\w+:)?f(?:[^>]*/>|[^>]*>[^<]*</[^>]*>)"
    rb"(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v>(?P<value>[^<]*)</[^>]*>)?</(?:\w+:)?c>"
)
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def _check_extent(path: Path) -> None:
    """calamine allocates the whole rectangle, so one far cell could exhaust the memory."""
    guards.check_size(path, path.stat().st_size)
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        guards.check_size(path, sum(member.file_size for member in archive.infolist()))
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            n_rows, n_columns = 0, 0
            for filled in map(_FILLED_CELL.findall, _chunks(archive, name)):
                n_rows = max([n_rows, *map(int, {row for _, row in filled})])
                n_columns = max([n_columns, *map(_column_number, {each for each, _ in filled})])
            if n_rows * n_columns > guards.MOST_WORKBOOK_CELLS:
                raise InputError(
                    f"{path} has a sheet of {n_rows:,} rows by {n_columns:,} columns, and the "
                    f"limit is {guards.MOST_WORKBOOK_CELLS:,} cells. Delete any stray cell."
                )


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)


def _chunks(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """A member in pieces. They overlap, so that every cell is whole in at least one."""
    tail = b""
    with archive.open(name) as member:
        while chunk := member.read(2**22):
            yield tail + chunk
            tail = chunk[-2000:]


def _inspect(path: Path, sheet: Any, n_rows: int) -> list[Merged]:
    """The sheet's merged ranges. A formula without a saved value is refused, as it is no gap."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if "content.xml" in archive.namelist():
                return list(_inspect_ods(archive, sheet.name, path))
            if "xl/workbook.xml" in archive.namelist():
                _check_formulas(archive, sheet.name, n_rows, path)
    return sheet.merged_cell_ranges or []


def _check_formulas(archive: zipfile.ZipFile, name: str, n_rows: int, path: Path) -> None:
    """A program that cannot calculate saves no value, or 0 for each and a request to calculate."""
    book = archive.read("xl/workbook.xml")
    entry = next(e for e in ElementTree.XML(book).iterfind(".//{*}sheet") if e.get("name") == name)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    links = ElementTree.XML(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    member = next(each for each in archive.namelist() if each.endswith(target.lstrip("/")))

    chunks = (chunk for chunk in _chunks(archive, member) if re.search(rb"[<:]f[ >/]", chunk))
    first_zero, are_all_zero = None, b'fullCalcOnLoad="1"' in book
    for formula in (match for chunk in chunks for match in _FORMULA.finditer(chunk)):
        where = f"cell {(formula['cell'] or b'?').decode()}"
        if not formula["value"] and b't="str"' not in formula["attributes"]:  # else it is ""
            raise _unsaved(path, where)
        are_all_zero &= formula["value"] == b"0"
        if int(formula["row"] or 0) < n_rows:  # a last row of totals is skipped anyway
            first_zero = first_zero or where
    if are_all_zero and first_zero:
        raise _unsaved(path, first_zero)


def _inspect_ods(archive: zipfile.ZipFile, name: str, path: Path) -> Iterator[Merged]:
    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_ODS}number-{what}", 1))

    if not any(re.search(b"-spanned|:formula", chunk) for chunk in _chunks(archive, "content.xml")):
        return
    row, is_wanted = 0, False
    with archive.open("content.xml") as member:
        for event, element in ElementTree.iterparse(member, ("start", "end")):
            if event == "start" and element.tag == f"{_ODS}table":
                row, is_wanted = 0, element.get(f"{_ODS}name") == name
            elif event == "end" and element.tag == f"{_ODS}table-row":
                column = 0
                for cell in element if is_wanted else ():
                    has_value = len(cell) or any(key.endswith("value") for key in cell.attrib)
                    if f"{_ODS}formula" in cell.attrib and not has_value:
                        raise _unsaved(path, f"row {row + 1}, column {column + 1}")
                    down, across = count(cell, "rows-spanned"), count(cell, "columns-spanned")
                    if down * across > 1:
                        yield (row, column), (row + down - 1, column + across - 1)
                    column += count(cell, "columns-repeated")
                row += count(element, "rows-repeated")
                element.clear()


def _unsaved(path: Path, where: str) -> InputError:
    return InputError(
        f"{path}, {where}: the formula has no saved value. Open the workbook in a spreadsheet "
        "program, and save it again."
    )
