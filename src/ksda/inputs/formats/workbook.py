"""Excel and OpenDocument workbooks."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ksda._utils.validation import InputError
from ksda.inputs.cells import are_empty, as_text, decimal_mark
from ksda.inputs.formats.layout import HEAD_ROWS, find_layout
from ksda.inputs.formats.margins import without_margins
from ksda.inputs.formats.workbook_xml import check_extent, inspect_sheet
from ksda.inputs.guards import parsing, require
from ksda.inputs.sheet import Hints, Sheet, listed, plain


def open_workbook(path: Path, hints: Hints) -> Sheet:
    calamine = require("python_calamine", "formats")
    with parsing(path, "a workbook"):
        check_extent(path)
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        name = _choose_sheet(book, path, hints.sheet)
        cells = book.get_sheet_by_name(name)
        merged = inspect_sheet(path, name, cells.end[0] + 1 if cells.height else 0)
        if merged is None:  # the parser knows them for every format but .ods
            merged = cells.merged_cell_ranges or []
        grid = _grid(cells, merged, bool(hints.transpose))
    head = [[as_text(cell) for cell in row] for row in grid[:HEAD_ROWS]]
    sheet, start, indent = layout = find_layout(head, path, hints)
    if len(book.sheet_names) > 1:
        sheet.notes.insert(0, f"sheet {name!r} of {len(book.sheet_names)}; see --sheet")
    body, places = grid[start:], range(len(grid[0]))
    frame = pd.DataFrame(body, range(start + 1, len(grid) + 1), places, dtype=object)
    if not all(are_empty(frame[p]).all() for p in (*places[:indent], *places[layout.stop :])):
        sheet.notes.append("skipped cells beside the table")
    frame = frame.iloc[:, indent : layout.stop].set_axis(range(sheet.width), axis=1)
    words = (cell for row in body[:HEAD_ROWS] for cell in row if isinstance(cell, str))
    return replace(
        sheet,
        blocks=lambda *_: without_margins([frame], sheet.notes),
        usual_target=sheet.usual_target or _last_before_remarks(sheet.names, frame),
        decimal=hints.decimal or decimal_mark(words),
    )


def _last_before_remarks(names: list[str], frame: pd.DataFrame) -> str | None:
    """The table's true last column, if a remark stands further right in the header's row.

    Such a remark is set off by a column without a name, and has no cells below it.
    """
    stop = len(names)
    while stop and are_empty(frame[stop - 1]).all():
        stop -= 1
    return (names[stop - 1] or None) if 0 < stop < len(names) and not names[stop] else None


def _choose_sheet(book: Any, path: Path, wanted: str | None) -> str:
    """Unless one is named: the first visible sheet with at least a third of the largest's cells."""
    if wanted is not None:
        for name in book.sheet_names:
            if plain(name) == plain(wanted):
                return str(name)
        raise InputError(
            f"--sheet: {path} has no sheet {wanted!r}, only {listed(book.sheet_names)}."
        )
    shown = [entry.name for entry in book.sheets_metadata if str(entry.visible).endswith("Visible")]
    sizes = {name: (sheet := book.get_sheet_by_name(name)).height * sheet.width for name in shown}
    return next(str(name) for name, size in sizes.items() if 3 * size >= max(sizes.values()))


def _grid(sheet: Any, merged: list[Any], is_turned: bool) -> list[list[Any]]:
    grid: list[list[Any]] = sheet.to_python(skip_empty_area=False) if sheet.height else []
    # A label merged across several samples belongs to each of them.
    for (top, left), (bottom, right) in merged:
        if top >= len(grid) or left >= len(grid[top]):
            continue
        if left == right:
            for row in grid[top + 1 : bottom + 1]:
                row[left] = grid[top][left]
        elif is_turned and top == bottom and any(grid[top][:left]):  # else it is a title
            row = grid[top]
            row[left : right + 1] = [row[left]] * len(row[left : right + 1])
    return grid
