"""Finding the table in a grid of cells, as a text file or a worksheet gives one.

From top to bottom a grid may hold:

    a title, comments and settings    narrower than the table, and skipped
    the heading                       rows of words over the numbers, of which one gives the names
    the rows of data
    a footer                          totals, remarks or other tables, and skipped

`find_table` settles the top from the grid's first rows, and returns a `Place`. The format then
parses the rest in its own way, and `table_at` cuts the table out of that.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain, pairwise, zip_longest
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats, Indices, Mask, Texts
from ksda._utils.guards import InputError
from ksda.data import cells
from ksda.data.names import Name, count_shared, may_name_samples, numbered, told_apart
from ksda.data.notes import Note
from ksda.data.table import Role, with_names
from ksda.io.layout import FileTable, Layout, noted, table_of, wrong_flag

HEAD_ROWS = 2000  # the most that are needed to find the table's top
_BODY_ROWS = 100  # this many rows of data are enough to show what the columns hold
_LONGEST_HEADING, _LONGEST_FOOTER = 40, 10_000
# The kinds of cell. The sum over some cells is positive if their numbers outnumber their words.
_NUMBER, _GAP, _WORD = 1, 0, -1
_REMARK = re.compile(r"# |[^\W\d][\w ]*: ")  # such as "Source: Smith, 2020"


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
        """Its first cell that is not empty."""
        return next(filter(None, self.cells), "")

    def cell(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""


@dataclass(frozen=True)
class Place:
    """Where a table lies: below its `heading`, from the row `start`, and in these `columns`."""

    path: Path
    heading: dict[int, list[str]]  # as in `FileTable`
    header: int  # the row that gave the names, or 0
    names: list[str]
    roles: dict[str, Role]  # those that the heading declares
    columns: range
    n_above: int  # how many filled rows were skipped above the table
    body: list[Row]  # the first rows of data
    uneven_rows: dict[int, tuple[int, int]] = field(default_factory=dict)  # of those read so far

    @property
    def start(self) -> int:
        return self.body[0].number


def find_table(head: list[Row], path: Path, layout: Layout) -> Place:
    """Where the table lies, judged by the `head`, which holds the grid's first rows.

    The titles are skipped, and the rest is split into the heading and the data. Those two then show
    which columns the table has, and what their names are.
    """
    filled = [row for row in head if row.n_filled]
    if not filled:
        raise InputError(f"{path} is empty.")
    if (layout.header or 0) > filled[-1].number:
        raise wrong_flag("header", f"{path} has no row {layout.header} near its top.")
    n_above = _count_titles(filled)
    heading, body, roles = _heading_and_body(filled[n_above:], path, layout)
    # If --header names a row of the heading that was found, the rest of that heading stays. So a
    # file reads alike with and without the --header that was guessed for it. If it names another
    # row, the table begins there.
    if layout.header and layout.header not in [row.number for row in heading]:
        n_above = sum(row.number < layout.header for row in filled)
        heading, body, roles = _heading_and_body(filled[n_above:], path, layout)
    if not body:
        raise InputError(f"{path} has no rows of data.")

    # Any row may end in spare delimiters, so its length does not show where the table ends. The
    # table reaches to its last name, or to the usual row's last value if that is further.
    top = _row_of_names(heading, layout) if heading else body[0]
    usual = int(median(row.extent for row in body[:20]))
    longest = min(len(top.cells), max(row.extent for row in heading or body))
    first = min(row.cells.index(row.opening) for row in (*heading, *body))
    columns = range(first, max(longest, usual))
    if not heading:
        return Place(path, {}, 0, numbered(len(columns)), roles, columns, n_above, body)
    if len(top.cells) < usual:
        raise InputError(
            f"{path}, row {top.number}: the header has {len(top.cells)} names, but the rows have "
            f"{usual} cells. Check --header and --delimiter, and quote any decimal commas.",
            header=[],
            delimiter=[],
        )
    # A heading may have a row of families, such as "lipid" over "PC34" and "PE38". A column of
    # no family may have its name in that row, so a missing name is looked for above the header and
    # then below it. Indented rows below the header hold units or limits, which are no names.
    rows = [row for row in heading[::-1] if row.number <= top.number]
    rows += [row for row in heading if row.number > top.number and row.cell(first)]
    names = [next(filter(None, (row.cell(n) for row in rows)), "") for n in columns]
    typed = {row.number: [row.cell(n) for n in columns] for row in heading}
    return Place(path, typed, top.number, names, roles, columns, n_above, body)


def _count_titles(rows: list[Row]) -> int:
    """How many rows of titles, comments and settings come before the table.

    They are known by being narrower than the table's usual row. Each row has as many votes for the
    usual width as it has filled cells, so a long list of short settings does not outvote the table.
    """
    counts = np.array([row.n_filled for row in rows])
    usual = np.quantile(counts, 0.5, weights=counts, method="inverted_cdf")
    shortest = min(len(row.cells) for row in rows if row.n_filled >= usual) - 1  # R omits a name

    def is_title(row: Row, following: Row) -> bool:
        if cells.is_number(row.cells[0]):
            return False
        is_set_apart = row.opening.startswith("#") or following.number > row.number + 1
        if is_set_apart and row.n_filled < min(usual, following.n_filled):
            return True
        # NumPy writes "# " before a header too, but then numbers follow.
        if row.opening.startswith("# ") and not any(map(cells.is_number, following.cells[:50])):
            return True
        # Rows that name families of columns, or facts of samples, are sparse but span the table.
        reach = row.extent if row.cells[0] else len(row.cells)
        is_spread = reach >= usual and (row.n_filled > 1 or usual <= 2)
        return not is_spread and (row.n_filled <= usual / 2 or len(row.cells) < shortest)

    return next((n for n, pair in enumerate(pairwise(rows)) if not is_title(*pair)), len(rows) - 1)


def _heading_and_body(
    rows: list[Row], path: Path, layout: Layout
) -> tuple[list[Row], list[Row], dict[str, Role]]:
    """The heading, the first rows of data and any declared roles. `rows` begin with the table."""
    below = [row for row in rows[1 : _LONGEST_HEADING + _BODY_ROWS] if not _is_comment(row)]
    rows = [_aligned(rows[0], below, layout), *below]
    if layout.header == 0:
        return [], rows, {}
    if declared := _as_orange_declares(rows, path.suffix.lower() == ".tab"):
        size, names, roles = declared
        return [Row(rows[0].number, names)], rows[size:], roles
    size = _heading_size(rows, layout)
    return rows[:size], rows[size:], {}


def _is_comment(row: Row) -> bool:
    """Whether a row below the table's first is a comment, and neither heading nor data.

    Perseus (#!) and QIIME (#q2:) put the columns' types in comments that are as wide as the table.
    """
    first = row.cells[0]
    return first.startswith(("#!", "#q2:")) or (first.startswith("# ") and row.n_filled == 1)


def _aligned(top: Row, below: list[Row], layout: Layout) -> Row:
    """The table's top row, with each name above its own column.

    NumPy writes a # before the names, which is removed. R writes no name above its row names, so
    its header is one cell short and gets an empty cell in front:

        length  width
        s1      5.1    3.5

    A header that has merely lost a name is short too. So the rows' first cells must all differ, and
    be all words or all whole numbers.
    """
    names = [top.cells[0].removeprefix("#").strip() or top.cells[0], *top.cells[1:]]
    extents = [row.extent for row in below]
    # Where spaces are the delimiter, the # has become a cell of its own.
    if names[0] == "#" and extents[:1] == [top.extent - 1]:
        return Row(top.number, names[1:])
    if not below or min(len(row.cells) for row in below) <= len(names):
        return Row(top.number, names)
    firsts = [row.cells[0] for row in below]
    are_names = not any(map(cells.is_number, firsts))
    if all(map(str.isdecimal, firsts)):
        # Between commas, digits that do not count the rows could be half of a decimal number.
        span = float(np.ptp(list(map(float, firsts))))
        are_names = layout.delimiter != "," or span < 1.5 * len(firsts)
    is_one_short = median(extents) == max(extents) == len(names) + 1
    has_row_names = is_one_short and are_names and len(set(firsts)) == len(firsts)
    return Row(top.number, ["", *names] if has_row_names else names)


def _heading_size(rows: list[Row], layout: Layout) -> int:
    """How many rows come before the data, or 0 if the table has no header.

    A heading begins with a row that could be names, and goes on while the rows have words where
    numbers belong. `_row_of_names` later picks the one that names the columns.

        lipid   lipid   sugar       a row of families
        PC34    PE38    glucose     the names
        uM      uM      mM          the units
        5.1     3.5     1.4         the first row of data

    Numbers may be in a heading too: in indented rows of facts, or as names below the families.
    """
    texts, kinds = _cells_and_kinds(rows)
    is_numeric = kinds[1:].sum(axis=0) > 0

    def is_not_data(n: int) -> bool:
        """Whether it has words where numbers belong, is a line of dashes, or lists limits."""
        row, own = rows[n], kinds[n, is_numeric]
        # One word among numbers is a typo, unless the row above is too short to be the header.
        is_typo = np.sum(own == _WORD) == 1 and row.extent <= rows[n - 1].extent
        is_rule = len(own) > 1 and all(texts[n, is_numeric]) and {*"".join(row.cells)} <= {*"-="}
        is_limits = Name.LIMIT.fits(row.opening) and not row.cells[0]
        return (own.sum() < 0 and not is_typo) or is_rule or is_limits

    longest = min(len(rows) - 1, _LONGEST_HEADING)
    n_indented = next((n for n in range(longest) if rows[n].cells[0]), 0)
    has_second = longest > 1
    # A family has several names below it, so the top row then has under half as many texts.
    n_families = len({*texts[0, texts[1] != ""]} - {""}) if has_second else 0
    are_families = has_second and 2 * n_families < len({*texts[1]} - {""})
    if n_indented and is_not_data(n_indented):
        # The indented rows above the names hold facts about the samples, which may be numbers.
        size = n_indented + 1
    elif rows[0].number == layout.header:
        size = 1
    elif are_families and _holds_names(rows[1], texts[1:], kinds[1:], layout, is_below=True):
        size = 2
    elif _holds_names(rows[0], texts, kinds, layout) or (has_second and is_not_data(1)):
        size = 1
    else:
        return 0
    while size < longest and is_not_data(size):
        size += 1
    return size


def _cells_and_kinds(rows: list[Row]) -> tuple[Texts, Indices]:
    """The first rows' cells, and for each whether it is a number, a word or a gap.

    Of a wide table, the columns at both ends and some in between are enough.
    """
    width = max(row.extent for row in rows)
    places = sorted({*range(width)[:30], *range(width)[-10:], *range(0, width, width // 20 + 1)})
    texts = np.array([[row.cell(n) for n in places] for row in rows[: 2 * _LONGEST_HEADING]], "O")
    return texts, np.vectorize(cache(_kind_of))(texts)


def _kind_of(text: str) -> int:
    if cells.is_number(text):
        return _NUMBER
    return _GAP if cells.is_absent(text) else _WORD


def _holds_names(
    row: Row, texts: Texts, kinds: Indices, layout: Layout, *, is_below: bool = False
) -> bool:
    """Whether a row is the header, judged by how its cells differ from those below them.

    The signs are tried from the surest to the weakest:

    1. It has most of a model's column names.
    2. It has words above numbers, or words that never come again in their columns.
    3. Its numbers are the IDs of samples: they all differ, and the corner cell looks like a name.
    4. Its numbers are an axis, such as wavelengths: they are in order, and another sign agrees.

    `texts` and `kinds` begin with this row. `is_below` says that the row above it looks like one of
    families, so that names are to be expected here.
    """
    if 2 * count_shared(layout.expected, row.cells) > len(layout.expected) > 0:
        return True
    # A word over numbers is a name, and a word that comes again below is a category.
    is_word, is_number = kinds[0] == _WORD, kinds[0] == _NUMBER
    is_over_words = (kinds[1:].sum(axis=0) <= 0) & (kinds[1:] == _WORD).any(axis=0)
    n_over_numbers, n_numbers = np.sum(is_word & ~is_over_words), is_number.sum()
    seen = Counter(map(_novelty, texts.T[is_word & is_over_words].tolist()))
    n_new = seen["new"] + seen["stranger"]
    if n_over_numbers > n_numbers:
        return True
    if not n_numbers:
        return n_new > seen["repeated"]
    if seen["repeated"] or len(texts) == 1:
        return False
    if n_over_numbers:
        return True

    # What is left are names that are numbers: the IDs of samples in columns, or wavelengths.
    values, following = _as_numbers(texts[:2, is_number])
    counts_up = np.array_equal(values, range(len(values)))  # as pandas numbers its columns
    if layout.trained is not None and not layout.expected:  # the model's own file had no header
        return counts_up and len(values) > 3
    # The corner is the top left cell. Above the rows' names it is empty, or says what they are.
    corner, *names = row.cells
    names_rows = Name.FEATURE_NAMES.fits(corner) or Name.MEASURED.fits(corner)
    is_corner = names_rows or may_name_samples(corner) or (not corner and all(texts[1:, 0]))
    are_ids = layout.transpose and not (is_below or cells.is_number(corner) or (values % 1).any())
    if len(set(names)) == len(names) and (is_corner or are_ids or seen["stranger"]):
        return True
    # A smooth measurement may rise steadily too, but then so does the next row.
    is_regular = _is_even(values) or (counts_up and len(values) > 2)
    is_axis = is_regular and not _is_even(following)
    # An uneven axis is believed only where names are to be expected.
    is_awaited = (is_below or bool(layout.expected)) and len(values) > 3
    is_uneven_axis = is_awaited and not _is_in_order(following)
    return _is_in_order(values) and (n_new > 0 or is_axis or is_uneven_axis)


def _novelty(column: list[str]) -> str:
    """What the word at the top of a column says about its row, given the words below it.

    A word that is "repeated" below is a category, so its row is data. One that is "new" is probably
    a name, and a "stranger" nearly surely is. If the words below all differ too, it is "like an ID"
    and says nothing.
    """
    below = [text for text in column[1:] if text.lower() not in cells.MISSING]
    n_distinct = len(set(below))
    if column[0] in below:
        return "repeated"
    if 10 * n_distinct <= len(below):
        return "stranger"  # among so few values, a new one is hardly chance
    return "new" if n_distinct < len(below) or len(below) < 10 else "like an ID"


def _as_numbers(texts: Texts) -> Floats:
    read = [cells.number(text, ".") or cells.number(text, ",") or 0.0 for text in texts.flat]
    return np.reshape(read, texts.shape)


def _is_in_order(values: Floats) -> bool:
    steps = np.diff(values)
    return len(values) > 1 and bool((steps > 0).all() or (steps < 0).all())


def _is_even(values: Floats) -> bool:
    """Whether there are four or more values, and their steps are equal to within 2%."""
    steps = np.diff(values[:20])  # further on, the columns that are looked at are no neighbours
    return len(values) > 3 and bool(steps[0]) and np.allclose(steps, steps[0], rtol=0.02)


def _row_of_names(heading: list[Row], layout: Layout) -> Row:
    """The row of the heading that gives the columns their names.

    That is the one that --header names, or else the one with the most of a model's names. Otherwise
    it has the most different cells, since units, families and classes repeat. In a tie, a top row
    that an empty line sets apart loses, as it may be a title.
    """

    def merit(row: Row) -> tuple[bool, int, int, bool]:
        is_set_apart = row is heading[0] and heading[1].number > row.number + 1
        n_expected, n_names = count_shared(layout.expected, row.cells), len({*row.cells} - {""})
        return row.number == layout.header, n_expected, n_names, not is_set_apart

    return max(heading, key=merit) if len(heading) > 1 else heading[0]


# --- Orange declares each column's type and role: as in cD#name, or in rows below the names ---

# A code's capital is the type: Continuous, Discrete, String or Time. Its small letter is the role:
# class, meta, ignore or weight.
_CODE = re.compile(r"[cmiw]?[CDST]?[cmiw]?")
_TYPE_WORDS = {"continuous", "numeric", "discrete", "string", "text", "time"}
_ROLE_WORDS = {"class", "meta", "ignore", "weight"}


def _as_orange_declares(
    rows: list[Row], is_tab: bool
) -> tuple[int, list[str], dict[str, Role]] | None:
    """The heading's number of rows, its names and their roles, if it is one of Orange's.

    There are three forms, which are tried in this order and all turned into codes:

        length      species         length  species        C#length  cD#species
        continuous  discrete        C       cD
                    class
    """
    names, kinds, flags = [*(row.cells for row in rows[:3]), [], []][:3]
    # A type can also be a list of the categories, and a flag can be a setting such as unit=kg.
    kinds = ["d" if " " in kind else kind for kind in kinds]
    marks = [{word for word in re.split(r"(?<!\\) ", cell) if "=" not in word} for cell in flags]
    words = set[str]().union(*marks)
    has_types = bool(kinds) and set(kinds) <= {*_TYPE_WORDS, *"cndst", ""}
    has_flags = bool(flags) and words <= {*_ROLE_WORDS, *"cmiw", ""}
    # Single letters could be data, so they count only in a .tab file.
    is_spelled_out = {"continuous", "discrete"} & set(kinds)
    is_plain = is_tab or _TYPE_WORDS & set(kinds) or _ROLE_WORDS & words
    if has_types and (is_spelled_out or (has_flags and is_plain)):
        pairs = zip_longest(kinds, marks if has_flags else (), fillvalue="")
        codes = [kind[:1].upper() + "".join(word[:1] for word in own) for kind, own in pairs]
        size = 3 if has_flags else 2
    elif all(map(_CODE.fullmatch, kinds)) and any(k.lower() != k != k.upper() for k in kinds):
        size, codes = 2, kinds
    else:
        found = [re.match(rf"({_CODE.pattern})(?<=.)#(?=[^\W\d])", name) for name in names]
        size, codes = 1, [match[1] if match else "" for match in found]
        # Other files have names such as S#one too. So unless the suffix is .tab, some code must
        # have a role's letter as well.
        if not any(codes if is_tab else (code.strip("CDST") for code in codes)):
            return None
        names = [name.removeprefix(f"{code}#") for name, code in zip(names, codes, strict=True)]

    # A table has one column of labels and one of IDs, so any further ones are only left out.
    roles: dict[str, Role] = {}
    for name, code in zip(names, codes, strict=False):
        if "w" in code:
            roles[name] = Role.WEIGHT
        elif "c" in code and Role.TARGET not in roles.values():
            roles[name] = Role.TARGET
        elif "S" in code and "i" not in code and Role.ID not in roles.values():
            roles[name] = Role.ID
        elif set(code) & set("cmiST"):
            roles[name] = Role.DECLARED
        elif "D" in code:
            roles[name] = Role.CATEGORY
    return size, names, roles


# --- The rows of data ---


def table_at(place: Place, frames: Iterator[pd.DataFrame], layout: Layout) -> FileTable:
    """`frames` hold the grid from the place's start, with the rows' numbers as their index."""
    notes = noted("rows above", place.n_above) + ([] if place.heading else noted("no header"))
    names = told_apart(place.names)
    parts = (with_names(frame, names) for frame in _data_rows(frames, place, layout, notes))
    # The second part is read now, to learn whether the file has any `rest`.
    first, second = next(parts, pd.DataFrame(np.empty((0, len(names))))), next(parts, None)
    table = table_of(
        place.path,
        replace(layout, header=place.header),
        with_names(first, place.names),
        roles=dict(place.roles),
        has_names=bool(place.header),
        notes=notes,
        heading=place.heading,
        rest=() if second is None else chain([second], parts),
        uneven_rows=place.uneven_rows,
    )
    # A short row is judged later, once it is known whether the table is to be turned.
    refuse_long_rows = partial(table.if_even, may_be_short=True)
    return table if layout.answers_each else table.with_frames(refuse_long_rows)


def _data_rows(
    frames: Iterator[pd.DataFrame], place: Place, layout: Layout, notes: list[Note]
) -> Iterator[pd.DataFrame]:
    """Without empty rows, comments, a repeated header and the footer."""
    for frame, following in pairwise(chain(frames, [None])):
        assert frame is not None
        table = frame.iloc[:, place.columns.start : place.columns.stop]
        rows = np.flatnonzero(~_are_skipped(table, place))
        if following is None:
            n_below = _footer_size(table.iloc[rows[-_LONGEST_FOOTER:]], place, layout)
            rows = rows[: len(rows) - n_below]
            notes += noted("rows below", n_below)
        if len(rows):
            yield table if len(rows) == len(table) else table.iloc[rows]


def _are_skipped(frame: pd.DataFrame, place: Place) -> Mask:
    """Marks the empty rows, the comments, and the header where files were pasted together."""
    # Few rows are empty in their last column, so few need a look at the others.
    rows = np.arange(len(frame))
    for column in range(frame.shape[1] - 1, 0, -1):
        if len(rows):
            rows = rows[cells.are_empty(frame.iloc[rows, column])]
    first, is_skipped = frame.iloc[:, 0], np.zeros(len(frame), bool)
    is_skipped[rows] = [text[:2] in ("", "# ") for text in cells.texts(first.iloc[rows])]
    for row in np.flatnonzero(first.to_numpy() == place.names[0]) if place.header else ():
        is_skipped[row] |= list(map(cells.as_text, frame.iloc[row])) == place.names
    return is_skipped


def _footer_size(frame: pd.DataFrame, place: Place, layout: Layout) -> int:
    """How many of the last rows are remarks, totals or the rows of other tables.

    An empty row or a title begins a new section, and sections are dropped from the bottom up. That
    stops at one that begins with a number, or that has a usual row and does not begin as a summary
    or a list of limits does. A usual row has the right length, and fills over half as
    many cells as the table's first rows do.
    """
    if frame.shape[1] < 3 or len(frame) < 2:
        return 0
    some = frame.iloc[:, np.unique(np.linspace(0, frame.shape[1] - 1, 30, dtype=int))]
    n_filled = np.sum([~cells.are_empty(column) for _, column in some.items()], axis=0)
    firsts, lasts = cells.texts(frame.iloc[:, 0]), cells.texts(frame.iloc[:, -1])
    is_filled = 2 * n_filled > np.median(n_filled[:_BODY_ROWS])
    is_usual = is_filled & ~frame.index.isin(list(place.uneven_rows))
    # Among rows that are to be answered, a lone cell is the ID of a sample that was not measured.
    is_title = (n_filled == 1) & (firsts != "") & (not layout.answers_each)
    stop = len(frame)
    for start in np.flatnonzero((np.diff(frame.index) > 1) | is_title[1:])[::-1] + 1:
        is_summary = Name.LIMIT.fits(firsts[start]) or Name.SUMMARY.fits(firsts[start])
        if (is_usual[start:stop].any() and not is_summary) or cells.is_number(firsts[start]):
            break
        stop = int(start)

    def is_remark_or_total(row: int) -> bool:
        if Name.TOTAL.fits(firsts[row]):
            # A row that begins with Max or Total may be a sample of that name. It then has a word,
            # such as its class, that a row above it has too.
            words = list(filter(cells.is_word, map(cells.as_text, some.iloc[row])))
            return not some.iloc[:row].isin(words).to_numpy().any()
        return bool(_REMARK.match(firsts[row])) and not lasts[row]

    # Remarks and totals may also follow the data with no empty row in between.
    while stop > 3 and is_remark_or_total(stop - 1):
        stop -= 1
    return len(frame) - stop
