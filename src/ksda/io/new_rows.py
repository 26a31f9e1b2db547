"""Rows for a fitted model to answer, read in blocks."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ksda.io import cells
from ksda.io.encoder import Encoder, Tally
from ksda.io.guards import InputError
from ksda.io.opening import open_sheet
from ksda.io.sheet import Hints


def read_new_rows(
    path: Path, encoder: Encoder, hints: Hints, id_column: str | None
) -> Iterator[tuple[Any, pd.DataFrame]]:
    """Each block's features, and a frame for its answers that holds any ID column."""
    expected = encoder.names if encoder.has_header else ()
    sheet = open_sheet(path, replace(hints, expected_names=expected, picture=encoder.picture))
    id_column = id_column or ("file" if sheet.picture else None)
    ids = [] if id_column is None else [sheet.find(id_column, "--id")]
    places = encoder.locate(sheet, *ids)
    as_typed = {*ids, *places[len(places) - len(encoder.categories) :]}
    tally, is_empty = Tally(), True
    for frame in sheet.blocks(as_typed, False):
        X = encoder.fill(encoder.read(frame, places, sheet, tally))
        carried = {sheet.names[place] or "id": cells.texts(frame[place]) for place in ids}
        yield encoder.named(X), pd.DataFrame(carried, range(len(frame)))
        is_empty = False
    if is_empty:
        raise InputError(f"{path} has no rows of data.")
    for note in sheet.notes:
        if note.startswith(("skipped", "sheet")):  # these change which rows get an answer
            warnings.warn(f"{path}: {note}.", stacklevel=2)
    tally.warn()
