"""Words and codes that stand for a gap: those given in --missing, and those that should be."""

import shlex
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from ksda._utils.arrays import is_sparse
from ksda._utils.guards import InputError
from ksda.data import cells
from ksda.data.samples import Trace, are_samples, in_array
from ksda.data.steps.encoding import FAR, without_marked
from ksda.data.table import Role
from ksda.io.layout import FileTable

# These may be codes, but may also be measurements. So only the user can say.
_NINES = (99, 999, 9999, 99999, 999999, 9999999, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99)
_DOUBTFUL_CODES = (*_NINES, -9, -99, -99.9, -99.99)


def with_gap_marks(table: FileTable, spared: Collection[str] = ()) -> FileTable:
    """With the marks of --missing read as gaps.

    A word is a gap in every column but the IDs and the `spared`, also among the labels. A number is
    a gap only among the features, since 0 may stand for an unmeasured intensity and also for a
    class.
    """
    marks = list(map(cells.as_text, table.layout.missing))
    if not marks:
        return table
    read = cells.numbers(pd.Series(marks), None)
    codes = tuple(read.measured.tolist())
    words = {mark.casefold() for mark in marks if not cells.is_number(mark)}
    if codes and (
        is_sparse(table.values)
        or any(isinstance(t, pd.SparseDtype) for t in table.frame.dtypes[-50:])
    ):
        raise InputError(f"--missing: {table.name} is a sparse matrix, which has no gaps.")
    if "missing" in table.layout.given and all(note.kind != "gap marks" for note in table.notes):
        table.note("gap marks", names=map(repr, marks))
    spared = {*spared, *table.having(Role.ID)}

    def blanked(frame: pd.DataFrame) -> pd.DataFrame:
        names = [name for name in frame.select_dtypes(exclude="number") if name not in spared]
        grid = frame[names].to_numpy(object, copy=True)
        texts = pd.Series(cells.texts(pd.Series(grid.ravel(), dtype=object)), dtype=object)
        is_mark = texts.isin(
            [text for text in texts.unique() if text.casefold() in words]
        ).to_numpy()
        if not is_mark.any():
            return frame
        grid[is_mark.reshape(grid.shape)] = None
        own = pd.DataFrame(grid, frame.index, names, dtype=object)
        return pd.concat([frame.drop(columns=names), own], axis=1)[frame.columns]

    values = table.values
    if codes and are_samples(values) and isinstance(values[0], Trace):
        values = in_array(
            [replace(each, values=without_marked(each.values, codes)) for each in values]
        )
    elif codes and isinstance(values, np.ndarray) and not are_samples(values):
        values = without_marked(values, codes)
    rest = map(blanked, table.rest) if table.rest else ()
    return replace(table, frame=blanked(table.frame), rest=rest, values=values, gap_codes=codes)


def check_doubtful_codes(table: FileTable) -> None:
    """Stop at a number such as 99 that occurs twice or more, far from the rest of its column."""
    worded = set(table.worded)
    names = [
        name for name in table.having(Role.NUMBER) if name not in worded and name not in table.kept
    ]
    if (
        not names
        or (table.is_arranged and not table.has_names)
        or isinstance(table.frame[names[0]].dtype, pd.SparseDtype)
    ):
        return
    X = table.frame.iloc[:20_000][names].to_numpy(np.float64, na_value=np.nan)
    ends = np.array([np.fmin.reduce(X), np.fmax.reduce(X)])
    codes = [code for code in _DOUBTFUL_CODES if code not in table.gap_codes]
    for end, place in np.argwhere(np.isin(ends, codes)):
        code, values = ends[end, place], without_marked(X[:, place], table.gap_codes)
        others = values[np.isfinite(values) & (values != code)]
        is_far = len(others) > 3 and np.abs(others - code).min() > FAR * np.ptp(others) > 0
        if is_far and (count := np.sum(values == code)) > 1:
            name, text = names[place], cells.as_text(code)
            raise InputError(
                f"{table.at(int(np.argmax(values == code)), name)}: {count} cells hold {text}, "
                "far from the column's other values. If that is a code for a gap, give --missing "
                f"{text}. If it is a measurement, give --keep {shlex.quote(name)}."
            )
