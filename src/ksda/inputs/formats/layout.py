"""Finding the table in a grid of cells: past any title, with or without a header."""

from itertools import pairwise, takewhile, zip_longest
from pathlib import Path
from statistics import median
from typing import NamedTuple

from ksda._utils.validation import InputError
from ksda.inputs.cells import is_number
from ksda.inputs.formats.header import Grid, is_header, is_label_row, is_units_row, names_samples
from ksda.inputs.formats.orange import orange_header
from ksda.inputs.guards import MOST_COLUMNS
from ksda.inputs.sheet import Hints, Sheet, numbered

HEAD_ROWS = 200
_LONGEST_TITLE = 8  # rows, above a header of Orange's


class Layout(NamedTuple):
    """Where a table lies in its grid. The `sheet` has its names and notes, but no rows yet."""

    sheet: Sheet
    start: int  # the rows above the data
    indent: int  # the empty columns to its left

    @property
    def stop(self) -> int:
        return self.indent + self.sheet.width


def find_layout(head: Grid, path: Path, hints: Hints, *, may_split_numbers: bool = False) -> Layout:
    """`head` holds the first rows, as stripped text.

    `may_split_numbers` says that the delimiter is a comma, so that rows which are longer than the
    header could be due to decimal commas.
    """
    filled = [place for place, row in enumerate(head) if any(row)]
    if not filled:
        raise InputError(f"{path} is empty.")
    if (hints.header or 0) > filled[-1] + 1:
        raise InputError(f"--header: {path} has no row {hints.header} near its top.")
    for above in range(min(len(filled), _LONGEST_TITLE) if hints.header != 0 else 0):
        if orange := orange_header([head[place] for place in filled[above:][:3]], path):
            sheet, n_rows = orange
            sheet.notes.extend(_skipped(above))
            return Layout(sheet, filled[above + n_rows - 1] + 1, 0)
    first = hints.header - 1 if hints.header else _first_of_table(head, filled, hints)
    rows_above = _named_rows_above([head[place] for place in filled])
    if rows_above and hints.header in (None, filled[len(rows_above)] + 1):
        first = filled[len(rows_above)]
    else:
        rows_above = {}
    body = [head[place] for place in filled if place > first]
    if hints.header is None and not hints.transpose and _holds_families(head[first], body):
        first, body = filled[filled.index(first) + 1], body[1:]
    top = _top_row(head, first, body, may_split_numbers)
    width = max(_extent(top), int(median(map(_extent, body))) if body else 0)
    if hints.header is None:
        has_header = is_header(top, body, hints) or bool(hints.transpose and names_samples(top))
    else:
        has_header = hints.header > 0
    if not has_header:
        width = max([width, *(min(len(top), _extent(row)) for row in body)])
    if width > MOST_COLUMNS:
        raise InputError(f"{path} has {width:,} columns, and the limit is {MOST_COLUMNS:,}.")
    if has_header and len(top) < width:
        raise InputError(
            f"{path}, row {first + 1}: the header has {len(top)} names, but the rows have {width} "
            "cells. Check --header and --delimiter, and quote any decimal commas."
        )
    indents = (next(i for i, cell in enumerate(row) if cell) for row in (top, *body) if any(row))
    indent = min(indents) if any(top) else 0
    names = top[indent:width] if has_header else numbered(width - indent)
    n_skipped = sum(place < first for place in filled)
    notes = _skipped(n_skipped)
    if not has_header:
        notes.append("no header, so columns are numbered from 1")
    start, label_row = first + has_header, None
    if has_header and not hints.transpose and is_units_row(body):
        start = filled[n_skipped + 1] + 1
        notes.append(f"skipped row {start}, which holds units")
        label_row = body[0][indent] if is_label_row(body[0][indent:width] or [""]) else None
    rows_above = {name: (row + [""] * width)[indent:width] for name, row in rows_above.items()}
    sheet = Sheet(path, names, has_header, notes=notes, label_row=label_row, rows_above=rows_above)
    return Layout(sheet, start, indent)


def _named_rows_above(rows: Grid) -> dict[str, list[str]]:
    """Rows that describe samples in columns. They begin just left of the samples, with a name.

    The header below them also names the columns further left, which describe the features.
    """
    starts = [next(place for place, cell in enumerate(row) if cell) for row in rows[:20]]
    count, start = len(list(takewhile(starts[0].__eq__, starts))), starts[0]
    if start < 2 or not 2 <= count < len(starts) - 1 or starts[count]:
        return {}
    names, header = [row[start] for row in rows[:count]], rows[count][: start + 1]
    if len(set(names)) < count or not all(header) or any(map(is_number, names + header)):
        return {}
    if 2 * sum(map(is_number, cells := rows[count][start + 1 :])) >= len(cells):  # a row of data
        return {}
    return {row[start]: [""] * (start + 1) + row[start + 1 :] for row in rows[:count]}


def _skipped(n_rows: int) -> list[str]:
    return [f"skipped {n_rows} row(s) above the table; see --header"] if n_rows else []


def _top_row(head: Grid, first: int, body: Grid, may_split_numbers: bool) -> list[str]:
    top, above = head[first], head[first - 1] if first else []
    top = [top[0].removeprefix("#").strip() or top[0], *top[1:]] if top else []
    if top[:1] == ["#"] and body and _extent(top) == _extent(body[0]) + 1:  # "# a b c"
        top = top[1:]
    # In a header of two rows, a column that belongs to no family may be named in the upper one.
    if len(above) == len(top) and _extent(above) > 2 and above.count("") < len(above) - 1:
        top = [name or upper for name, upper in zip(top, above, strict=True)]
    # R's header is one cell short, because its first column, of row names, has no name.
    is_one_short = all(len(row) > len(top) for row in body) and (
        bool(body) and median(map(_extent, body)) == max(map(_extent, body)) == len(top) + 1
    )
    return ["", *top] if is_one_short and _names_rows(body, may_split_numbers) else top


def _holds_families(top: list[str], body: Grid) -> bool:
    """Whether the top row only names families of columns, whose own names are in the next."""
    if len(body) < 2:
        return False
    pairs = zip_longest(top, body[0], body[1], fillvalue="")
    over_numbers = [(upper, lower) for upper, lower, cell in pairs if is_number(cell)]
    uppers, lowers = ({pair[row] for pair in over_numbers} - {""} for row in (0, 1))
    return len(lowers) > len(uppers) and is_units_row(body)


def _extent(row: list[str]) -> int:
    """The row's length without the empty cells at its end."""
    return next((place for place in range(len(row), 0, -1) if row[place - 1]), 0)


def _names_rows(body: Grid, may_split_numbers: bool) -> bool:
    """Whether the first column holds a name or a number for each row."""
    firsts = [row[0] for row in body]
    are_whole = all(map(str.isdecimal, firsts))
    counts_up = are_whole and all(int(a[:18]) + 1 == int(b[:18]) for a, b in pairwise(firsts))
    are_names = counts_up or (are_whole and not may_split_numbers)
    return len(set(firsts)) == len(firsts) and (are_names or not any(map(is_number, firsts)))


def _first_of_table(head: Grid, filled: list[int], hints: Hints) -> int:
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
            and not (hints.transpose and count > 2 and not opening.startswith("#"))
            and counts[following] >= count
            and is_units_row([head[p] for p in filled if p > place])
        ):
            continue  # the words in the next row are the names, not units
        is_narrow = count == 1 < usual or count <= usual / 2
        stands_apart = count < usual and following > place + 1 and count < counts[following]
        if not is_comment and (is_number(opening) or not (is_narrow or stands_apart)):
            return place
    return filled[-1]
