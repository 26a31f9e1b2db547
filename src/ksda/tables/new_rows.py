"""Rows for a fitted model to answer, read in blocks."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ksda._utils.errors import InputError
from ksda.data import cells
from ksda.data.sheet import Hints
from ksda.representations.columns import ColumnEncoder, Tally
from ksda.tables.opening import open_sheet


def read_new_rows(
    path: Path, encoder: ColumnEncoder, hints: Hints, id_column: str | None
) -> Iterator[tuple[Any, pd.DataFrame]]:
    """Each block's features, and a frame for its answers that holds any ID column."""
    expected = encoder.names if encoder.has_header else ()
    usual = "," if encoder.decimal == "," else None
    sheet = open_sheet(
        path, replace(hints, expected_names=expected, picture=encoder.picture, usual_decimal=usual)
    )
    if sheet.has_header and not encoder.has_header and hints.header is None:
        sheet.notes.append("skipped any header, as the model has no column names; see --header")
    id_column = id_column or ("file" if sheet.picture else None)
    ids = [] if id_column is None else [sheet.find(id_column, "--id")]
    places = encoder.locate(sheet, *ids)
    as_typed = {*ids, *places[len(places) - len(encoder.categories) :]}
    tally, n_rows, first = Tally(), 0, None
    for frame in sheet.blocks(as_typed, False):
        X = encoder.fill(encoder.read(frame, places, sheet, tally))
        carried = {sheet.names[place] or "id": cells.texts(frame[place]) for place in ids}
        yield encoder.named(X), pd.DataFrame(carried, range(len(frame)))
        n_rows, first, last = n_rows + len(frame), first or frame.index[0], frame.index[-1]
    if first is None:
        raise InputError(f"{path} has no rows of data.")
    if (n_empty := last - first + 1 - n_rows) > 0:
        sheet.notes.append(f"skipped {n_empty} empty row(s); --id shows what each answer is for")
    for note in sheet.notes:
        if note.startswith(("skipped", "sheet")):  # these change which rows get an answer
            warnings.warn(f"{path}: {note}.", stacklevel=2)
    tally.warn()
