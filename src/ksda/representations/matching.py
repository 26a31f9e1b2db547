"""Finding a model's columns in another table."""

import warnings
from typing import TYPE_CHECKING

import numpy as np

from ksda._utils.errors import InputError
from ksda.data.sheet import Sheet, listed, match_names

if TYPE_CHECKING:
    from ksda.representations.columns import ColumnEncoder


def locate(encoder: "ColumnEncoder", sheet: Sheet, *besides: int) -> list[int]:
    """Each column's place: by name if both have names, else by position, passing over `besides`."""
    if encoder.has_header and sheet.has_header:
        return _by_name(encoder, sheet)
    if (encoder.picture is None) != (sheet.picture is None):
        was = "was not" if encoder.picture is None else "was"
        raise InputError(f"The model {was} fitted on images, so it cannot read {sheet.path}.")
    n_needed, places = len(encoder.names), list(range(sheet.width))
    if len(others := [place for place in places if place not in besides]) == n_needed:
        places = others
    if len(places) == n_needed:
        found = [places[rank] for rank in np.argsort(np.argsort(encoder.places))]
    elif len(places) == encoder.width:
        found = encoder.places
    elif len(places) == encoder.width - 1 and encoder.target_place < encoder.width:
        found = [place - (place > encoder.target_place) for place in encoder.places]
    else:
        raise InputError(
            f"{sheet.path} has {sheet.width} column(s), but the model needs {n_needed}. "
            "They are matched by position, as the file or the model has no column names."
        )
    if encoder.has_header:
        warnings.warn(
            f"{sheet.path} has no column names, so they were matched by position.", stacklevel=2
        )
    return found


def _by_name(encoder: "ColumnEncoder", sheet: Sheet) -> list[int]:
    found = match_names(encoder.names, sheet.names, sheet.path)
    needed = set(encoder.names)
    for name in (sheet.names[place] for place in found if place is not None):
        if name in sheet.repeated and f"{name}.1" not in needed:
            raise InputError(f"{sheet.path} has more than one column named {name!r}. Rename them.")
    absent = [
        repr(name)
        for name, place in zip(encoder.names, found, strict=True)
        if place is None and encoder.categories.get(name) != []  # one that was left out
    ]
    if absent:
        raise InputError(f"{sheet.path} lacks column(s) that the model needs: {listed(absent)}.")
    return [place or 0 for place in found]
