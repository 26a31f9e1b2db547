"""A table of answers as an Excel workbook."""

import math
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ksda._utils.atomic import is_stream, replacing
from ksda._utils.guards import require

if TYPE_CHECKING:
    import pandas as pd

_MOST_ROWS, _MOST_COLUMNS = 2**20, 2**14  # of a worksheet
_TITLE = "ksda answers"  # in the workbook's properties, where it marks one that may be replaced
_WIDEST = 70  # letters


def check_workbook_path(path: Path) -> None:
    """Refuse to overwrite a workbook of the user's, before any work is done."""
    require("openpyxl", "formats")
    if is_stream(path) or not path.exists() or not path.stat().st_size:
        return
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as archive:
        if _TITLE.encode() in archive.read("docProps/core.xml"):
            return
    raise ValueError(
        f"{path} exists, and is not a table that this command wrote. "
        "Name another file, or delete it."
    )


def write_workbook(frames: Iterable["pd.DataFrame"], path: Path) -> None:
    """The frames are blocks of one table. openpyxl keeps the rows on disk until the last."""
    openpyxl = require("openpyxl", "formats")
    book = openpyxl.Workbook(write_only=True)
    book.properties.title, book.properties.creator = _TITLE, "ksda"
    sheet, n_rows = book.create_sheet("answers"), 1
    sheet.freeze_panes = "B2"

    def cell(value: object) -> Any:
        """Left to itself, openpyxl would store =1+1 as a formula and #N/A as an error."""
        value = "inf" if value == math.inf else value  # a worksheet has no such number
        if not isinstance(value, str) or not value:
            return None if value == "" else value
        legal = openpyxl.cell.cell.ILLEGAL_CHARACTERS_RE.sub("\ufffd", value)
        text = openpyxl.cell.WriteOnlyCell(sheet, legal)
        text.data_type = "s"
        return text

    try:
        for number, frame in enumerate(frames):
            n_rows += len(frame)
            if n_rows > _MOST_ROWS or frame.shape[1] > _MOST_COLUMNS:
                raise ValueError(f"The answers are too many for a worksheet. Name {path.stem}.csv.")
            if number == 0:
                for place, width in enumerate(_widths(frame), start=1):
                    sheet.column_dimensions[openpyxl.utils.get_column_letter(place)].width = width
                sheet.append([cell(name) for name in frame.columns])
            for row in frame.astype(object).where(frame.notna(), None).to_numpy():
                sheet.append([cell(value) for value in row])
    finally:
        sheet.close()
    with replacing(path) as file:
        book.save(file)


def _widths(frame: "pd.DataFrame") -> list[int]:
    """Wide enough for each column's name and its text."""
    widths = []
    for name, column in frame.items():
        texts = [name, *(value for value in column[:2000] if isinstance(value, str))]
        widths.append(min(max(len(str(text)) for text in texts) + 3, _WIDEST))
    return widths
