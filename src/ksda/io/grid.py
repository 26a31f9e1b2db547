"""Finding the table in a grid of cells, as a text file or a worksheet gives one.

From top to bottom a grid may hold:

    a title, comments and settings    narrower than the table, and skipped
    the heading                       rows of words over the numbers, of which one gives the names
    the rows of data
    a footer                          totals, remarks or other tables, and skipped
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise, takewhile
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils.arrays import Mask
from ksda._utils.guards import MOST_COLUMNS, InputError
from ksda.data import cells
from ksda.data.names import Name, count_shared, may_name_samples, numbered, told_apart
from ksda.data.notes import Note
from ksda.data.table import Role, with_names
from ksda.io import orange
from ksda.io.layout import FileTable, Layout, table_of

HEAD_ROWS = 2000  # the most that are needed to find the table's top
_BODY_ROWS, _COLUMNS_LOOKED_AT = 100, 60
_LONGEST_HEADING = 40
_REMARK = re.compile(r"# |[^\W\d][\w ]*: ")
_COMMENT = ("# ", "#!", "#q2:")  # Perseus and QIIME put the columns' types in comments


class Row(NamedTuple):
    """A row as it was typed, without the spaces around its cells. `number` counts from 1."""

    number: int
    cells: list[str]

    @property
    def n_filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def extent(self) -> int:
        """Its length without the empty cells at its end."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1]), 0)

    @property
    def opening(self) -> str:
        return next(filter(None, self.cells), "")

    def cell(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""


@dataclass(frozen=True)
class Place:
    """Where a table lies: below its `heading`, from the row `start`, and in these `columns`."""

    heading: list[Row]
    header: int  # the row that gave the names, or 0
    names: list[str]
    start: int
    columns: range
    n_above: int
    body: list[Row]  # the first rows of data
    roles: dict[str, Role] = field(default_factory=dict)  # those that the heading declares


def find_table(head: list[Row], path: Path, layout: Layout) -> Place:
    """`head` holds the grid's first rows."""
    rows = [row for row in head if row.n_filled]
    if not rows:
        raise InputError(f"{path} is empty.")
    if (layout.header or 0) > rows[-1].number:
        raise InputError(f"--header: {path} has no row {layout.header} near its top.")
    top = _first_of_table(rows, layout)
    n_above, rows = top, [rows[top], *(row for row in rows[top + 1 :] if not _is_comment(row))]
    rows[0] = _as_header(rows[0], rows[1:_BODY_ROWS], layout)
    declared = orange.heading([row.cells for row in rows[:3]], path) if layout.header != 0 else None
    n_heading = declared.n_rows if declared else _heading_size(rows, layout)
    heading, body = rows[:n_heading], rows[n_heading:][:_BODY_ROWS]
    if not body:
        raise InputError(f"{path} has no rows of data.")
    columns = _columns(heading, body)
    if len(columns) > MOST_COLUMNS:
        raise InputError(f"{path} has {len(columns):,} columns; the limit is {MOST_COLUMNS:,}.")
    if not heading:
        return Place([], 0, numbered(len(columns)), body[0].number, columns, n_above, body)
    header = heading[0] if declared else _row_of_names(heading, layout)
    if len(header.cells) < columns.stop:
        raise InputError(
            f"{path}, row {header.number}: the header has {len(header.cells)} names, but the rows "
            f"have {columns.stop} cells. Check --header and --delimiter, and quote any decimal "
            "commas."
        )
    place = Place(heading, header.number, [], heading[-1].number + 1, columns, n_above, body)
    if declared:
        names = [*declared.names, *[""] * columns.stop][columns.start : columns.stop]
        return replace(place, heading=heading[:1], names=names, roles=declared.roles)
    # A column that belongs to no family may have its name in another row of the heading.
    others = [row for row in heading[::-1] if row.number < header.number]
    others += [row for row in heading if row.number > header.number and row.cell(columns.start)]
    names = [
        header.cells[n] or next(filter(None, (r.cell(n) for r in others)), "") for n in columns
    ]
    return replace(place, names=names)


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith(_COMMENT) and (row.n_filled == 1 or row.cells[0][1] != " ")


def _first_of_table(rows: list[Row], layout: Layout) -> int:
    """The place of the first row that is about as wide as those that hold most of the cells."""
    counts = np.array([row.n_filled for row in rows])
    usual = np.quantile(counts, 0.5, weights=counts, method="inverted_cdf")
    shortest = min(len(row.cells) for row in rows if row.n_filled >= usual) - 1

    def is_title(pair: tuple[Row, Row]) -> bool:
        row, following = pair
        if row.number == layout.header or cells.is_number(row.cells[0]):
            return False
        is_narrower = row.n_filled < min(usual, following.n_filled)
        # NumPy writes "# " before a header too, but then numbers follow.
        is_before_words = not any(map(cells.is_number, following.cells[:50]))
        if row.opening.startswith("#") and (
            is_narrower or (row.opening[:2] == "# " and is_before_words)
        ):
            return True
        if is_narrower and following.number > row.number + 1:  # an empty row sets it apart
            return True
        # Rows that name families of columns, or facts of samples, are sparse but span the table.
        reach = row.extent if row.cells[0] else len(row.cells)
        is_spread = reach >= usual and (row.n_filled > 1 or usual <= 2)
        return not is_spread and (row.n_filled <= usual / 2 or len(row.cells) < shortest)

    place = len(list(takewhile(is_title, pairwise(rows))))
    if not layout.header:
        return place
    header = next(n for n, row in enumerate(rows) if row.number >= layout.header)
    # Rows above a header that the user named belong to the heading only if they are indented.
    return (
        place if all(not row.cells[0] for row in rows[place:header]) and place < header else header
    )


def _as_header(top: Row, body: list[Row], layout: Layout) -> Row:
    """Without NumPy's # before the names, and with a cell above R's unnamed column of row names."""
    names = [top.cells[0].removeprefix("#").strip() or top.cells[0], *top.cells[1:]]
    extents = [row.extent for row in body]
    if names[0] == "#" and extents[:1] == [top.extent - 1]:
        return Row(top.number, names[1:])
    if not body or min(len(row.cells) for row in body) <= len(names):
        return Row(top.number, names)
    firsts = [row.cells[0] for row in body]
    # Between commas, a first cell of digits could be half of a number with a decimal comma.
    counts_up = all(map(str.isdecimal, firsts)) and (
        layout.delimiter != "," or np.ptp([float(cell) for cell in firsts]) < 1.5 * len(firsts)
    )
    are_names = len(set(firsts)) == len(firsts) and (
        counts_up or not any(map(cells.is_number, firsts))
    )
    is_one_short = median(extents) == max(extents) == len(names) + 1
    return Row(top.number, ["", *names] if is_one_short and are_names else names)


def _heading_size(rows: list[Row], layout: Layout) -> int:
    """How many of the rows come before the data."""
    if layout.header == 0:
        return 0
    width = max(row.extent for row in rows[:_BODY_ROWS])
    places = sorted(
        {*range(width)[: _COLUMNS_LOOKED_AT // 2], *range(width)[-10:]}.union(
            np.linspace(0, width - 1, _COLUMNS_LOOKED_AT // 3, dtype=int).tolist()
        )
    )
    sample = rows[min(len(rows) // 2, _LONGEST_HEADING) :][:20]
    sample = rows[1:21] if len(rows) < 2 * _LONGEST_HEADING and len(rows) > 1 else sample
    numeric = [n for n in places if _holds_numbers([row.cell(n) for row in sample])]

    def is_wordy(row: Row) -> bool:
        own = [row.cell(place) for place in numeric]
        n_words = sum(map(cells.is_word, own))
        is_rule = len(numeric) > 1 and set("".join(row.cells)) <= set("-=") and all(own)
        return is_rule or n_words > max(1, sum(map(cells.is_number, own)))

    size = next((n + 1 for n, row in enumerate(rows) if row.number == layout.header), 0)
    indented = len(list(takewhile(lambda row: not row.cells[0], rows[:_LONGEST_HEADING])))
    if not size and indented < len(rows) - 1 and is_wordy(rows[indented]):
        size = indented + 1
    if not size and (
        _is_header(rows[0], rows[1:], places, layout) or any(map(is_wordy, rows[1:-1][:1]))
    ):
        size = 1
    while size and size < min(len(rows) - 1, _LONGEST_HEADING):
        row = rows[size]
        is_limits = Name.LIMIT.fits(row.opening) and not row.cells[0]
        # Wavelengths may stand under a row that only names their family.
        is_axis = size == 1 and layout.header is None and _is_under_families(rows, numeric)
        if not (is_wordy(row) or is_limits or is_axis):
            break
        size += 1
    return size


def _holds_numbers(column: list[str]) -> bool:
    return sum(map(cells.is_number, column)) > sum(map(cells.is_word, column))


def _is_under_families(rows: list[Row], numeric: list[int]) -> bool:
    families = {rows[0].cell(place) for place in numeric} - {""}
    own, below = ([_value(row.cell(place)) for place in numeric] for row in rows[1:3])
    return 2 * len(families) < len(numeric) and _is_in_order(own) and not _is_in_order(below)


def _is_header(top: Row, below: list[Row], places: list[int], layout: Layout) -> bool:
    """Whether the top row holds names, judged by how its cells differ from those below them."""
    if 2 * count_shared(layout.expected, top.cells) > len(layout.expected) > 0:
        return True
    below = below[:_BODY_ROWS]
    seen = Counter(_relation(top.cell(n), [row.cell(n) for row in below]) for n in places)
    values = [_value(top.cell(n)) for n in places if cells.is_number(top.cell(n))]
    n_new = seen["new"] + seen["stranger"]
    if not values:
        return bool(seen["over numbers"]) or n_new > seen["repeated"]
    if seen["over numbers"] > len(values):
        return True
    if seen["repeated"] or not below:
        return False
    if seen["over numbers"]:
        return True
    # What is left are names that are numbers: wavelengths, or the IDs of samples in columns.
    if layout.trained is not None and not layout.expected:  # the model's own files had no header
        return values == list(range(len(values))) and len(values) > 3
    are_distinct, corner = len(set(top.cells[1:])) == len(top.cells) - 1, top.cells[0]
    names_rows = (
        may_name_samples(corner) or Name.FEATURE_NAMES.fits(corner) or Name.MEASURED.fits(corner)
    )
    is_corner = (not corner and all(row.cells[0] for row in below)) or names_rows
    are_ids = layout.transpose and not cells.is_number(corner) and not np.any(np.mod(values, 1))
    if are_distinct and (is_corner or are_ids or seen["stranger"]):
        return True
    if not _is_in_order(values):
        return False
    # A smooth measurement may rise steadily too, but then so does the next row.
    following = [_value(below[0].cell(n)) for n in places if cells.is_number(top.cell(n))]
    is_regular = _is_even(values[: _COLUMNS_LOOKED_AT // 2 - 5]) or values == list(
        range(len(values))
    )
    is_like_model = bool(layout.expected) and len(values) > 3 and not _is_in_order(following)
    return (
        n_new > 0
        or is_like_model
        or (is_regular and len(values) > 2 and not _is_even(following[:20]))
    )


def _relation(cell: str, column: list[str]) -> str:
    """How a cell of the top row stands to the cells below it."""
    below = [text for text in column if text and text.lower() not in cells.MISSING]
    if not cell or cells.is_number(cell) or (cells.is_absent(cell) and below):
        return "no word"
    if not below or _holds_numbers(below[:20]) or not any(map(cells.is_word, below[:20])):
        return "over numbers"
    if cell in below:
        return "repeated"
    n_distinct = len(set(below))
    if 10 * n_distinct <= len(below):
        return "stranger"  # among so few values, a new one is hardly chance
    return "new" if n_distinct < len(below) or len(below) < 10 else "like an ID"


def _value(cell: str) -> float:
    return cells.number(cell, ".") or cells.number(cell, ",") or 0.0


def _is_in_order(values: list[float]) -> bool:
    steps = np.diff(values)
    return len(values) > 1 and bool((steps > 0).all() or (steps < 0).all())


def _is_even(values: list[float]) -> bool:
    steps = np.diff(values)
    return len(values) > 3 and bool(steps[0]) and np.allclose(steps, steps[0], rtol=0.02)


def _row_of_names(heading: list[Row], layout: Layout) -> Row:
    """Names differ from each other, whereas units, families and classes repeat."""

    def merit(place: int) -> tuple[bool, int, int, bool]:
        row = heading[place]
        is_set_off = place == 0 and len(heading) > 1 and heading[1].number > row.number + 1
        n_expected = count_shared(layout.expected, row.cells)
        return row.number == layout.header, n_expected, len(set(row.cells) - {""}), not is_set_off

    return heading[max(range(len(heading)), key=merit) if len(heading) > 1 else 0]


def _columns(heading: list[Row], body: list[Row]) -> range:
    extents = [row.extent for row in body]
    named = [row.extent for row in heading] or [min(len(body[0].cells), max(extents))]
    stop = max(*named, int(median(extents[:20])))
    return range(min(row.cells.index(row.opening) for row in (*heading, *body)), stop)


def table_at(
    place: Place,
    frames: Iterator[pd.DataFrame],
    lengths: dict[int, int],
    path: Path,
    layout: Layout,
) -> FileTable:
    """`frames` hold the grid from the place's start, with the rows' numbers as their index.

    `lengths` gains the number of cells of each row that has too few or too many, as it is read.
    """
    notes = [Note("rows above", place.n_above)] if place.n_above else []
    notes += [] if place.header else [Note("no header")]
    names = told_apart(place.names)
    parts = (with_names(frame, names) for frame in _data_rows(frames, place, lengths, path, notes))
    first, second = next(parts, pd.DataFrame(columns=names)), next(parts, None)
    heading = [[row.cell(n) for n in place.columns] for row in place.heading]
    return table_of(
        path,
        replace(layout, header=place.header),
        with_names(first, place.names),
        roles=dict(place.roles),
        has_names=bool(place.header),
        notes=notes,
        heading=pd.DataFrame(
            np.array(heading, object), [row.number for row in place.heading], names, object
        )
        if heading
        else None,
        rest=() if second is None else chain([second], parts),
        short_rows=lengths,
    )


def _data_rows(
    frames: Iterator[pd.DataFrame],
    place: Place,
    lengths: dict[int, int],
    path: Path,
    notes: list[Note],
) -> Iterator[pd.DataFrame]:
    """Without empty rows, comments, a repeated header and the footer. A long row is refused."""
    for frame, following in pairwise(chain(frames, [None])):
        assert frame is not None
        table = (
            frame.iloc[:, place.columns.start : place.columns.stop]
            if frame.shape[1] > len(place.columns)
            else frame
        )
        is_data = ~_are_blank(table, place)
        if following is None and (
            n_below := _footer_size(table[is_data][-HEAD_ROWS * 5 :], lengths)
        ):
            is_data[np.flatnonzero(is_data)[-n_below:]] = False
            notes.append(Note("rows below", n_below))
        for number in lengths.keys() & frame.index[~is_data]:
            del lengths[number]
        for number, length in lengths.items():
            if length > place.columns.stop:
                raise wrong_length(path, number, length, place.columns.stop)
        if is_data.any():
            yield table if is_data.all() else table[is_data]


def wrong_length(path: object, row: int, length: int, expected: int) -> InputError:
    return InputError(f"{path}, row {row}: found {length} cells, but expected {expected}.")


def _are_blank(frame: pd.DataFrame, place: Place) -> Mask:
    first = frame.iloc[:, 0]
    rows = np.flatnonzero(cells.are_empty(frame.iloc[:, -1]))
    is_blank = np.zeros(len(frame), bool)
    for column in range(frame.shape[1] - 2, -1, -1):
        if len(rows):
            rows = rows[cells.are_empty(frame.iloc[rows, column])]
    is_blank[rows] = True
    openings = ("#", place.names[0] or "#")
    for row, cell in enumerate(first.tolist() if first.dtype.kind == "O" else ()):
        if (
            type(cell) is str
            and cell.startswith(openings)
            and (cell[0] == "#" or cell == openings[1])
        ):
            own = Row(0, list(map(cells.as_text, frame.iloc[row])))
            is_blank[row] |= _is_comment(own) or (bool(place.header) and own.cells == place.names)
    return is_blank


def _footer_size(frame: pd.DataFrame, lengths: dict[int, int]) -> int:
    """How many of the last rows are remarks, totals or the rows of other tables.

    An empty row or a title begins a new section. A last section is the table's own only if it has
    a row of the right length, with about as many cells as the table's rows usually fill.
    """
    if frame.shape[1] < 3 or len(frame) < 2:
        return 0
    looked_at = frame.iloc[:, np.unique(np.linspace(0, frame.shape[1] - 1, 30, dtype=int))]
    counts = np.sum([~cells.are_empty(column) for _, column in looked_at.items()], axis=0)
    firsts = cells.texts(frame.iloc[:, 0])
    is_ragged = frame.index.isin(list(lengths))
    is_usual = ~is_ragged & (2 * counts > np.median(counts[:_BODY_ROWS]))
    is_title = (counts == 1) & (firsts != "")
    starts = np.flatnonzero((np.diff(frame.index, prepend=frame.index[0]) > 1) | is_title)
    stop = len(frame)
    for start in starts[starts > 0][::-1]:
        is_summary = Name.LIMIT.fits(firsts[start]) or Name.SUMMARY.fits(firsts[start])
        if (is_usual[start:stop].any() and not is_summary) or cells.is_number(firsts[start]):
            break
        stop = start
    while stop > 3 and _is_remark_or_total(frame.iloc[stop - 1], firsts[:stop]):
        stop -= 1
    return len(frame) - int(stop)


def _is_remark_or_total(row: "pd.Series[Any]", firsts: NDArray[Any]) -> bool:
    first = firsts[-1]
    if Name.TOTAL.fits(first):
        return bool(np.sum(firsts == first) == 1)  # else it is a class or a category
    return bool(_REMARK.match(first)) and not cells.as_text(row.iloc[-1])
