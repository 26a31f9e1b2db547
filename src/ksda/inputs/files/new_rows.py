"""Rows for a fitted model to answer, read in blocks."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ksda._utils.errors import InputError
from ksda.inputs import cells
from ksda.inputs.dataset import Dataset
from ksda.inputs.files.arranging import open_for_model
from ksda.inputs.files.labels import Choice
from ksda.inputs.files.roles import Roles
from ksda.inputs.matching import locate
from ksda.inputs.numbers import Tally
from ksda.inputs.schema import Schema
from ksda.inputs.sheet import Hints, Sheet, as_names, match_names

# How the notes begin that bear on which rows get an answer, or on what is read from them.
_WORTH_A_WARNING = ("skipped", "sheet", "turned", "joined", "left out", "took")


def read_new_rows(
    path: Path, schema: Schema, hints: Hints, id_columns: Sequence[str] | str | None
) -> Iterator[Dataset]:
    """Each block as an X for the model. Its origin holds the ID columns, to go with the answers."""
    sheet, _, schema = open_for_model(path, schema, Roles(), hints)
    encoding = schema.encoding
    if sheet.has_header and not encoding.has_header and hints.header is None:
        sheet.notes.append("skipped any header, as the model has no column names; see --header")
    ids = [sheet.find(name, "--id") for name in as_names(id_columns or ())]
    # With images or samples in columns, the user could not tell which answer is whose.
    if not ids and (sheet.picture or sheet.is_turned):
        ids = [place for place, role in sheet.declared.items() if role == "ID"][:1]
    places = locate(encoding, sheet, *ids)
    is_wanted = _wanted_rows(sheet, schema, hints)
    tally, n_rows, first = Tally(), 0, 0
    for frame in sheet.read({*ids, *places[encoding.n_numeric :]}):
        rows = np.arange(n_rows, n_rows + len(frame))
        n_rows, first, last = n_rows + len(frame), first or frame.index[0], frame.index[-1]
        if is_wanted is not None:
            frame, rows = frame[is_wanted[rows]], rows[is_wanted[rows]]
        if not len(frame):
            continue
        if sheet.matrix is None:
            X = encoding.read(frame, places, sheet, tally)
        else:
            X = sheet.matrix[rows][:, places]
        carried = {sheet.names[place] or "id": cells.texts(frame[place]) for place in ids}
        yield Dataset(X, schema, pd.DataFrame(carried, range(len(frame))))
    if (n_empty := last - first + 1 - n_rows) > 0 and not sheet.is_turned:
        sheet.notes.append(f"skipped {n_empty} empty row(s); --id shows what each answer is for")
    for note in dict.fromkeys(sheet.notes):
        if note.startswith(_WORTH_A_WARNING):
            warnings.warn(f"{path}: {note}.", stacklevel=2)
    tally.warn(encoding.below_limit)


def _wanted_rows(sheet: Sheet, schema: Schema, hints: Hints) -> np.ndarray | None:
    """Every row gets an answer, unless this command's own flags leave classes out."""
    if not hints.classes and not hints.drop_class:
        return None
    name = schema.options.target or sheet.usual_target
    if not name or (target := match_names([name], sheet.names, sheet.path)[0]) is None:
        raise InputError(
            f"--classes and --drop-class need the labels that the model was fitted on, which "
            f"{sheet.path} lacks. Leave the flags out, or give --metadata."
        )
    labels = cells.texts(sheet.columns([target])[target])
    is_wanted = Choice.asked(hints, labels, sheet).allows(labels)
    if not is_wanted.any():
        raise InputError(f"--classes and --drop-class leave no rows of {sheet.path}.")
    sheet.notes.append(f"left out {np.sum(~is_wanted)} row(s), as --classes or --drop-class asks")
    return is_wanted
