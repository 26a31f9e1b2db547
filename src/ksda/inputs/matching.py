"""Finding a model's columns in another table."""

import warnings
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from ksda._utils.validation import InputError
from ksda.inputs.encoding import Encoding
from ksda.inputs.sheet import Sheet, listed, match_names


def locate(encoding: Encoding, sheet: Sheet, *besides: int) -> list[int]:
    """The place in the sheet of each column that the model needs.

    If either lacks names, columns are matched by position. The sheet may then hold just the model's
    columns, or those and the ones at `besides`, or all of the training table's with or without its
    labels.
    """
    if encoding.has_header and sheet.has_header:
        return _by_name(encoding, sheet)
    n_needed, places = len(encoding.names), list(range(sheet.width))
    if len(others := [place for place in places if place not in besides]) == n_needed:
        places = others
    if len(places) == n_needed:
        found = [places[rank] for rank in np.argsort(np.argsort(encoding.places))]
    elif len(places) == encoding.width:
        found = encoding.places
    elif len(places) == encoding.width - 1 and encoding.target_place < encoding.width:
        found = [place - (place > encoding.target_place) for place in encoding.places]
    else:
        raise InputError(
            f"{sheet.path} has {sheet.width} column(s), but the model needs {n_needed}. "
            "They are matched by position, as the file or the model has no column names."
        )
    if encoding.has_header:
        warnings.warn(
            f"{sheet.path} has no column names, so they were matched by position.", stacklevel=2
        )
    return found


def _by_name(encoding: Encoding, sheet: Sheet) -> list[int]:
    found = match_names(encoding.names, sheet.names, sheet.path)
    needed = set(encoding.names)
    for name in (sheet.names[place] for place in found if place is not None):
        if name in sheet.repeated and f"{name}.1" not in needed:
            raise InputError(f"{sheet.path} has more than one column named {name!r}. Rename them.")
    absent = [
        repr(name)
        for name, place in zip(encoding.names, found, strict=True)
        if place is None and encoding.categories.get(name) != []  # a left-out one may be absent
    ]
    if absent:
        message = f"{sheet.path} lacks column(s) that the model needs: {listed(absent)}."
        if not sheet.is_frame and len(absent) < len(found):
            message += (
                f" That is {len(absent):,} of {len(found):,}. Give --absent zero if they were "
                "looked for and not found, as with taxa, or --absent gap if they were not measured."
            )
        raise InputError(message)
    return [place or 0 for place in found]


def with_absent_columns(sheet: Sheet, encoding: Encoding, rule: str) -> Sheet:
    """With zeros or gaps for the model's columns that the sheet lacks. A category is never zero."""
    if not (encoding.has_header and sheet.has_header):
        return sheet
    found = zip(encoding.names, match_names(encoding.names, sheet.names, sheet.path), strict=True)
    absent = [n for n, place in found if place is None and encoding.categories.get(n) != []]
    if not 0 < len(absent) < len(encoding.names):  # a file that has none of them is the wrong file
        return sheet
    sheet.notes.append(
        f"took {len(absent):,} of the model's {len(encoding.names):,} columns as "
        f"{'zero' if rule == 'zero' else 'gaps'}, as the file lacks them: {listed(absent, 6)}"
    )
    value = 0.0 if rule == "zero" else np.nan
    return _with_constants(
        sheet, {n: np.nan if n in encoding.categories else value for n in absent}
    )


def _with_constants(sheet: Sheet, constants: dict[str, float]) -> Sheet:
    """With more feature columns, each of which holds one value in every row."""
    width, count, values = sheet.width, len(constants), np.array(list(constants.values()))
    moved = {place: place + count for place in range(width, len(sheet.names))}

    def blocks(as_typed: Collection[int], whole: bool) -> Iterator[pd.DataFrame]:
        own = [p - count * (p >= width) for p in as_typed if not width <= p < width + count]
        for block in sheet.blocks(own, whole):
            parts = [block.rename(columns=moved)]
            if sheet.matrix is None:
                cells = np.tile(values, (len(block), 1))
                parts.append(pd.DataFrame(cells, block.index, range(width, width + count)))
            yield pd.concat(parts, axis=1).sort_index(axis=1)

    matrix = sheet.matrix
    if matrix is not None:
        added = sparse.kron(np.ones((matrix.shape[0], 1)), sparse.csr_array(values[None]))
        matrix = sparse.csr_array(sparse.hstack([matrix, added]))
    return replace(
        sheet,
        names=[*sheet.names[:width], *constants, *sheet.names[width:]],
        blocks=blocks,
        declared={moved.get(place, place): role for place, role in sheet.declared.items()},
        matrix=matrix,
        typed_rows=None,
    )
