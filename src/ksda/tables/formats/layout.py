"""Finding the table in a grid of cells: past any title, with or without a header."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from ksda._utils.errors import InputError
from ksda.data.cells import MISSING, are_empty, as_text, is_number, number, texts
from ksda.data.sheet import Hints, numbered, plain
from ksda.tables.guards import MOST_COLUMNS

HEAD_ROWS = 200
_COLUMNS_LOOKED_AT = 40
_SUMMARY = re.compile(
    r"((grand )?totals?|sum|median|s\.?d\.?|std|stdev|sem|min|max|"
    r"(mean|average|avg\.?)( ranks?)?|rank):?",
    re.I,
)
REMARK = re.compile(r"# |[^\W\d][\w ]*: ")

Grid = list[list[str]]


@dataclass(frozen=True)
class Layout:
    """`start` counts the rows before the data, and `indent` the empty columns to its left."""

    names: list[str]
    has_header: bool
    start: int
    indent: int
    notes: list[str]


def find_layout(head: Grid, path: Path, hints: Hints) -> Layout:
    """`head` holds the first rows, as stripped text."""
    filled = [place for place, row in enumerate(head) if any(row)]
    if not filled:
        raise InputError(f"{path} is empty.")
    if (hints.header or 0) > filled[-1] + 1:
        raise InputError(f"--header: {path} has no row {hints.header} near its top.")
    first = hints.header - 1 if hints.header else _first_of_table(head, filled)
    body = [head[place] for place in filled if place > first]
    top = (
        [head[first][0].removeprefix("#").strip() or head[first][0], *head[first][1:]]
        if head[first]
        else []
    )
    if top[:1] == ["#"] and body and _extent(top) == _extent(body[0]) + 1:  # "# a b c"
        top = top[1:]
    # R leaves out the name of its first column.
    if body and all(_extent(row) == len(top) + 1 for row in body) and _names_rows(body):
        top = ["", *top]
    width = _extent(top)
    if body:
        width = max(width, int(median(map(_extent, body))))
    has_header = _is_header(top, body, hints) if hints.header is None else hints.header > 0
    if not has_header:
        width = max([width, *(min(len(top), _extent(row)) for row in body)])
    if width > MOST_COLUMNS:
        raise InputError(f"{path} has {width:,} columns, and the limit is {MOST_COLUMNS:,}.")
    if has_header and len(top) < width:
        raise InputError(
            f"{path}, row {first + 1}: the header has {len(top)} names, but the rows have {width} "
            "cells. Check --header and --delimiter, and quote any decimal commas."
        )
    indent = (
        min(next(i for i, cell in enumerate(row) if cell) for row in (top, *body) if any(row))
        if any(top)
        else 0
    )
    names = top[indent:width] if has_header else numbered(width - indent)
    n_skipped = sum(place < first for place in filled)
    notes = [f"skipped {n_skipped} row(s) above the table"] if n_skipped else []
    if not has_header:
        notes.append("no header, so columns are numbered from 1")
    start = first + has_header
    if has_header and _is_units_row(body):
        start = filled[n_skipped + 1] + 1
        notes.append(f"skipped row {start}, which holds units")
    return Layout(names, has_header, start, indent, notes)


def _is_units_row(body: Grid) -> bool:
    """Words, or nothing but dashes, over several columns of numbers, and no number among them."""
    if len(body) < 2 or any(map(is_number, body[0])):
        return False
    pairs = zip(body[0], body[1], strict=False)
    over_numbers = [above for above, below in pairs if above and is_number(below)]
    if not "".join(body[0]).strip("-"):
        return len(over_numbers) > 1
    return sum(above.lower() not in MISSING for above in over_numbers) > 1


def _extent(row: list[str]) -> int:
    return next((place for place in range(len(row), 0, -1) if row[place - 1]), 0)


def _names_rows(body: Grid) -> bool:
    firsts = [row[0] for row in body]
    counts_up = all(map(str.isdecimal, firsts)) and all(
        int(a[:18]) + 1 == int(b[:18]) for a, b in pairwise(firsts)
    )
    return len(set(firsts)) == len(firsts) and (counts_up or not any(map(is_number, firsts)))


def _first_of_table(head: Grid, filled: list[int]) -> int:
    """Skip titles, comments and "key, value" lines, which are narrower than the table."""
    counts = {place: len(head[place]) - head[place].count("") for place in filled}
    usual = median(list(counts.values())[len(filled) // 2 :])
    for place, following in pairwise(filled):
        row, count = head[place], counts[place]
        opening = next(cell for cell in row if cell)
        is_comment = opening.startswith("#") and (
            count < usual or head[following][0].startswith("# ")
        )
        is_set_off = (
            opening.startswith("# ") or following > place + 1 or len(row) < len(head[following])
        )
        if (
            is_set_off
            and counts[following] >= count
            and _is_units_row([head[p] for p in filled if p > place])
        ):
            continue  # the words in the next row are the names, not units
        is_narrow = count == 1 < usual or count <= usual / 2
        stands_apart = count < usual and following > place + 1 and count < counts[following]
        if not is_comment and (is_number(opening) or not (is_narrow or stands_apart)):
            return place
    return filled[-1]


def _is_header(top: list[str], body: Grid, hints: Hints) -> bool:
    expected = set(map(plain, hints.expected_names or ()))
    if expected and 2 * len(expected & set(map(plain, top))) > len(expected):
        return True
    places = sorted({*range(len(top))[:_COLUMNS_LOOKED_AT], *range(len(top))[-5:]})
    words = repeats = news = strangers = 0
    values = []
    for place in places:
        cell = top[place]
        below = [
            row[place] for row in body if place < len(row) and row[place].lower() not in MISSING
        ]
        if not cell or (cell.lower() in MISSING and below):
            continue
        if is_number(cell):
            values.append(number(cell, ".") or number(cell, ",") or 0.0)
        elif 2 * sum(map(is_number, below[:20])) >= len(below[:20]):
            words += bool(below) or not expected
        elif cell in below:
            repeats += 1
        else:
            news += len(set(below)) < len(below) or len(below) < 10  # an ID is new on every row
            strangers += 10 * len(set(below)) <= len(below)
    if not values:
        return bool(words or news > repeats)
    if words > len(values) or (words and not repeats):
        return True
    # Names can be numbers, as wavelengths are. Then they run in order.
    steps = np.diff(values)
    in_order = len(values) > 1 and bool((steps > 0).all() or (steps < 0).all())
    is_even = len(values) > 3 and in_order and np.allclose(steps, steps[0], rtol=0.02)
    counts_up = len(values) > 2 and values == list(range(len(values)))
    if hints.expected_names is not None and not expected:  # this model's files had no header
        news = strangers = 0
        counts_up &= len(values) > 3 or any("." in cell for row in body for cell in row)
    is_regular = (is_even or counts_up) and not _all_in_order(body, places)
    has_stranger = strangers > 0 and len(set(values)) == len(values)
    return not repeats and ((in_order and news > 0) or has_stranger or is_regular)


def _all_in_order(body: Grid, places: list[int]) -> bool:
    """Whether the next row rises or falls steadily too, as smooth measurements can."""
    if not body:
        return True
    cells = [body[0][place] for place in places if place < len(body[0])]
    steps = np.diff(
        [number(cell, ".") or number(cell, ",") or 0.0 for cell in cells if is_number(cell)]
    )
    return bool(len(steps) and steps[0] and np.allclose(steps, steps[0], rtol=0.02))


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
            is_blank = is_blank | np.array([cell.startswith("# ") for cell in texts(column)])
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
