"""Rows for a fitted model to answer, read in blocks."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ksda._utils.validation import InputError
from ksda.inputs import cells
from ksda.inputs.dataset import Dataset
from ksda.inputs.files.arranging import open_for_model
from ksda.inputs.files.labels import Choice
from ksda.inputs.files.model_rows import ModelRows
from ksda.inputs.files.roles import Roles
from ksda.inputs.files.several import only_file, read_for_model
from ksda.inputs.other_axis import on_axes
from ksda.inputs.schema import Schema
from ksda.inputs.sheet import Hints, Sheet, as_names, match_names

# How the notes begin that bear on which rows get an answer, or on what is read from them.
_WORTH_A_WARNING = ("skipped", "sheet", "turned", "joined", "left out", "took", "interpolated")


def read_new_rows(
    files: Mapping[str, Path], schema: Schema, hints: Hints, id_columns: Sequence[str] | str | None
) -> Iterator[Dataset]:
    """Some rows at a time, as an X for the model. Its origin holds the IDs for the answers."""
    if not schema.parts:
        return _of_one_file(only_file(files), schema, hints, as_names(id_columns or ()))
    roles = Roles(has_labels=bool(hints.classes or hints.drop_class))
    data = read_for_model(files, schema, roles, hints, ids := as_names(id_columns or ()))
    places = match_names(
        ids or list(data.id_names[:1]), list(map(str, data.origin)), Path("The files")
    )
    if None in places:
        raise InputError(f"--id: no file has a column named {ids[places.index(None)]!r}.")
    for note in data.remarks.notes:
        if note.partition(": ")[2].startswith(_WORTH_A_WARNING):
            warnings.warn(f"{note}.", stacklevel=2)
    data.remarks.tally.warn(hints.below_limit or "half")
    return iter([replace(data, origin=data.sheet.iloc[:, [place or 0 for place in places]])])


def _of_one_file(
    path: Path, schema: Schema, hints: Hints, id_columns: list[str]
) -> Iterator[Dataset]:
    sheet, _, schema = open_for_model(path, schema, Roles(), hints)
    sheet, encoding = on_axes(sheet, schema), schema.encoding
    if (
        sheet.has_header
        and sheet.samples is None
        and not encoding.has_header
        and hints.header is None
    ):
        sheet.notes.append("skipped any header, as the model has no column names; see --header")
    ids = [sheet.find(name, "--id") for name in id_columns]
    # With a file or a column for each sample, the user could not tell which answer is whose.
    if not ids and (sheet.samples is not None or sheet.is_turned or sheet.is_pivoted):
        ids = [place for place, role in sheet.declared.items() if role == "ID"][:1]
    features = ModelRows.of(sheet, schema, ids)
    is_wanted = _wanted_rows(sheet, schema, hints)
    n_rows, first = 0, 0
    for frame in sheet.read({*ids, *features.text_places}):
        rows = np.arange(n_rows, n_rows + len(frame))
        n_rows, first, last = n_rows + len(frame), first or frame.index[0], frame.index[-1]
        if is_wanted is not None:
            frame, rows = frame[is_wanted[rows]], rows[is_wanted[rows]]
        if not len(frame):
            continue
        carried = {sheet.names[place] or "id": cells.texts(frame[place]) for place in ids}
        origin = pd.DataFrame(carried, range(len(frame)))
        yield Dataset(features(frame, rows), schema, origin, is_prepared=True)
    if (n_empty := last - first + 1 - n_rows) > 0 and not sheet.is_turned:
        sheet.notes.append(f"skipped {n_empty} empty row(s); --id shows what each answer is for")
    for note in dict.fromkeys(sheet.notes):
        if note.startswith(_WORTH_A_WARNING):
            warnings.warn(f"{path}: {note}.", stacklevel=2)
    features.tally.warn(encoding.below_limit)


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
