"""Excel and OpenDocument workbooks. calamine reads the cells, and grid.py finds the table.

This file chooses the sheet. It also looks in the workbook's XML for three things that calamine does
not tell: a sheet's size before it is loaded, formulas without a value, and an .ods file's merges.
"""

import re
import zipfile
from collections.abc import Iterable, Iterator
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
from ksda.io.layout import FileTable, Layout, wrong_flag

Merged = tuple[tuple[int, int], tuple[int, int]]  # the top left cell and the bottom right one


def open_workbook(path: Path, layout: Layout) -> FileTable:
    calamine = guards.require("python_calamine", "formats")
    with guards.parsing(path, "a workbook"), path.open("rb") as file:
        parts = _xml_parts(path)
        book = calamine.CalamineWorkbook.from_filelike(file)
        sheets = _candidates(book, path, layout)
        sheet = _likeliest(sheets, layout)
        grid = np.array(sheet.to_python(skip_empty_area=False) if sheet.height else [[]], object)
        _check_formulas(parts, sheet.name, len(grid), path)
        ods = parts.get("content.xml")
        _spread(
            grid, _merged_in_ods(ods, sheet.name, path) if ods else sheet.merged_cell_ranges or []
        )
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
    names = [each.name for each in book.sheets_metadata if str(each.visible).endswith("Visible")]
    if layout.sheet is not None:
        names = [name for name in book.sheet_names if plain(name) == plain(layout.sheet)][:1]
    if not names:
        reason = f"{path} has no sheet {layout.sheet!r}, only {listed(book.sheet_names)}."
        raise wrong_flag("sheet", reason, book.sheet_names)
    return [book.get_sheet_by_name(name) for name in names]


def _likeliest(sheets: list[Any], layout: Layout) -> Any:
    """The sheet to read: one with the most of the columns that the flags or a model ask for.

    Of those it is the first that has at least a third of the largest one's cells. With --metadata
    the target and the like do not count, as a sheet that has them may copy the sample sheet.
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
    """Refuse a workbook in which another sheet has the chosen one's header.

    Such sheets may be batches or classes, so to read just one would drop samples.
    """
    headers = [set(place.heading[place.header]) - {""}] if place.header else []
    for sheet in sheets:
        if sheet is not chosen and any(set(r.cells) - {""} in headers for r in _head(sheet)[:-1]):
            raise InputError(
                f"{path}: the sheets {chosen.name!r} and {sheet.name!r} have the same columns. "
                "Name one with --sheet, or put all of the rows on one sheet.",
                sheet=[each.name for each in sheets],
            )


def _head(sheet: Any) -> list[Row]:
    return _as_rows(sheet.to_python(nrows=HEAD_ROWS) if sheet.height else [])


def _as_rows(grid: Any) -> list[Row]:
    """A wide sheet needs fewer rows to show where its table lies."""
    grid = grid[: max(2**17 // (len(grid[0]) + 1), 100)] if len(grid) else grid
    return [Row(number, list(map(cells.as_text, row))) for number, row in enumerate(grid, start=1)]


def _spread(grid: NDArray[Any], ranges: Iterable[Merged]) -> None:
    """Copy each merged cell's value into all the cells that it covers.

    A label that is merged over several samples belongs to each. A cell that is alone in its row is
    left as it is, since it is a title.
    """
    n_filled = (grid != "").sum(axis=1)
    for (top, left), (bottom, right) in ranges:
        if top < len(grid) and left < grid.shape[1] and n_filled[top] > 1:
            grid[top : bottom + 1, left : right + 1] = grid[top, left]


def _without_remarks(place: Place, body: NDArray[Any]) -> Place:
    """The place without any remark to the right of the header.

    A remark has no cells below it, and an empty cell parts it from the last name.
    """
    is_filled = (body[:, place.columns.start : place.columns.stop] != "").any(axis=0)
    width = int(np.flatnonzero(is_filled).max(initial=-1)) + 1
    if width in (0, len(place.names)) or place.names[width]:
        return place
    heading = {number: row[:width] for number, row in place.heading.items()}
    return replace(place, heading=heading, columns=place.columns[:width], names=place.names[:width])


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


# --- What calamine does not tell. Some programs give every tag a prefix, as in <x:c>. ---

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?r="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')
_FORMULA = re.compile(
    rb'<(?:\w+:)?c(?= )(?=[^>]* r="(?P<cell>[A-Z]+(?P<row>\d+))")?(?P<attributes>[^>]*)>'
    rb"<(?:\w+:)?f(?:[^>]*/>|[^>]*>[^<]*</[^>]*>)"
    rb"(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v>(?P<value>[^<]*)</[^>]*>)?</(?:\w+:)?c>"
)
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_UNSAVED = "the formula has no saved value. Open the workbook in a spreadsheet, and save it again."


def _xml_parts(path: Path) -> dict[str, bytes]:
    """The workbook's XML files by their names, once no sheet has proved too large.

    calamine allocates a sheet's whole rectangle, so one far cell could fill the memory.
    """
    guards.check_size(path, path.stat().st_size)
    if not zipfile.is_zipfile(path):  # the old .xls
        return {}
    with zipfile.ZipFile(path) as archive:
        guards.check_size(path, sum(member.file_size for member in archive.infolist()))
        parts = {n: archive.read(n) for n in archive.namelist() if n.endswith((".xml", ".rels"))}
    for xml in parts.values():
        filled = _FILLED_CELL.findall(xml)
        n_rows = max(map(int, {row for _, row in filled}), default=0)
        n_columns = max(map(_column_number, {letters for letters, _ in filled}), default=0)
        if n_rows * n_columns > guards.MOST_WORKBOOK_CELLS:
            raise InputError(
                f"{path} has a sheet of {n_rows:,} rows by {n_columns:,} columns, and the limit "
                f"is {guards.MOST_WORKBOOK_CELLS:,} cells. Delete any stray cell."
            )
    return parts


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)


def _check_formulas(parts: dict[str, bytes], name: str, n_rows: int, path: Path) -> None:
    """Refuse a sheet with formulas that were never calculated, which would read as gaps or 0.

    A program that cannot calculate saves no value, or else 0 for each and a request to calculate.
    """
    if (book := parts.get("xl/workbook.xml")) is None:
        return
    entry = next(e for e in ElementTree.XML(book).iterfind(".//{*}sheet") if e.get("name") == name)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    links = ElementTree.XML(parts["xl/_rels/workbook.xml.rels"])
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    xml = next(xml for member, xml in parts.items() if member.endswith(target.lstrip("/")))

    formulas = list(_FORMULA.finditer(xml)) if re.search(rb"[<:]f[ >/]", xml) else []
    # A formula of text may rightly give nothing.
    unsaved = [each for each in formulas if not (each["value"] or b't="str"' in each["attributes"])]
    if b'fullCalcOnLoad="1"' in book and all(each["value"] == b"0" for each in formulas):
        # The last row is spared, since formulas there are most likely totals.
        unsaved = [each for each in formulas if int(each["row"] or 0) < n_rows]
    if unsaved:
        raise InputError(f"{path}, cell {(unsaved[0]['cell'] or b'?').decode()}: {_UNSAVED}")


def _merged_in_ods(xml: bytes, name: str, path: Path) -> Iterator[Merged]:
    """The merged cells of an .ods sheet. A formula without a value is refused on the way.

    The format stores a run of equal rows or cells only once, with its length.
    """

    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_ODS}number-{what}", 1))

    if not re.search(b"-spanned|:formula", xml):
        return
    sheet = next(
        e for e in ElementTree.XML(xml).iter(f"{_ODS}table") if e.get(f"{_ODS}name") == name
    )
    top = 0
    for row in sheet.iter(f"{_ODS}table-row"):
        left = 0
        for cell in row:
            has_value = len(cell) or any(key.endswith("value") for key in cell.attrib)
            if f"{_ODS}formula" in cell.attrib and not has_value:
                raise InputError(f"{path}, row {top + 1}, column {left + 1}: {_UNSAVED}")
            down, across = count(cell, "rows-spanned"), count(cell, "columns-spanned")
            if down * across > 1:
                yield (top, left), (top + down - 1, left + across - 1)
            left += count(cell, "columns-repeated")
        top += count(row, "rows-repeated")
