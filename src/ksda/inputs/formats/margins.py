"""Rows among and below a table's own that are no data."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from ksda.inputs.cells import are_empty, as_text, is_number, texts

_SUMMARY = re.compile(
    r"((grand )?totals?|sum|median|s\.?d\.?|std|stdev|sem|min|max|"
    r"(mean|average|avg\.?)( ranks?)?|rank):?",
    re.I,
)
REMARK = re.compile(r"# |[^\W\d][\w ]*: ")


def without_margins(frames: Iterable[pd.DataFrame], notes: list[str]) -> Iterator[pd.DataFrame]:
    """Drop empty rows, comments, and any text or totals below the table."""
    waiting = None
    for frame in frames:
        kept = _without_empty_rows(frame)
        if len(kept):
            if waiting is not None:
                yield waiting
            waiting = kept
    if waiting is None:
        return
    stop = len(waiting)
    while stop and waiting.shape[1] > 2 and _is_footer(waiting.iloc[:stop]):
        stop -= 1
    if stop < len(waiting):
        notes.append(f"skipped {len(waiting) - stop} row(s) of text or totals below the table")
    if stop:
        yield waiting.iloc[:stop]


def _without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    rows = np.arange(len(frame))
    for place in range(frame.shape[1] - 1, -1, -1):
        column = frame.iloc[rows, place] if len(rows) < len(frame) else frame.iloc[:, place]
        is_blank = are_empty(column)
        if not place:
            is_blank = is_blank | np.array([cell.startswith("# ") for cell in texts(column)], bool)
        rows = rows[is_blank]
        if not len(rows):
            return frame
    return frame.drop(index=frame.index[rows])


def _is_footer(frame: pd.DataFrame) -> bool:
    """Whether the last row is a remark, or a summary of those above."""
    first, *others = map(as_text, frame.iloc[-1])
    if _SUMMARY.fullmatch(first) and len(frame) > 3:
        return bool(np.sum(texts(frame[0]) == first) == 1)  # else it is a class or a category
    return not (others[-1] if REMARK.match(first) else any(others) or is_number(first))
