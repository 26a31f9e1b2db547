"""Telling a row of names, or of units, from a row of data."""

import numpy as np

from ksda.inputs.cells import is_absent, is_number, number
from ksda.inputs.sheet import Hints, name_key

_COLUMNS_LOOKED_AT = 40

Grid = list[list[str]]


def is_header(top: list[str], body: Grid, hints: Hints) -> bool:
    """Whether the `top` row holds names, judged by how its cells differ from those below."""
    expected = set(map(name_key, hints.expected_names or ()))
    if expected and 2 * len(expected & set(map(name_key, top))) > len(expected):
        return True
    places = sorted({*range(len(top))[:_COLUMNS_LOOKED_AT], *range(len(top))[-5:]})
    # Counts of the top cells that are words over numbers, words that occur again below, words that
    # do not, and words that do not although their column has very few different values.
    words = repeats = news = strangers = 0
    values = []
    for place in places:
        cell = top[place]
        below = [row[place] for row in body if place < len(row) and not is_absent(row[place])]
        if not cell or (is_absent(cell) and below):
            continue
        if is_number(cell):
            values.append(_value(cell))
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


def _value(cell: str) -> float:
    return number(cell, ".") or number(cell, ",") or 0.0


def _all_in_order(body: Grid, places: list[int]) -> bool:
    """Whether the next row rises or falls steadily too, as smooth measurements can."""
    if not body:
        return True
    cells = [body[0][place] for place in places if place < len(body[0])]
    steps = np.diff([_value(cell) for cell in cells if is_number(cell)])
    return bool(len(steps) and steps[0] and np.allclose(steps, steps[0], rtol=0.02))


def is_units_row(body: Grid) -> bool:
    """Whether the first row has no number, but words or dashes over several columns of numbers."""
    if len(body) < 2 or any(map(is_number, body[0])):
        return False
    pairs = zip(body[0], body[1], strict=False)
    over_numbers = [above for above, below in pairs if above and is_number(below)]
    if not "".join(body[0]).strip("-"):
        return len(over_numbers) > 1
    return sum(not is_absent(above) for above in over_numbers) > 1


def names_samples(top: list[str]) -> bool:
    """Whether the top row holds the IDs of samples in columns, although those may be numbers."""
    are_numbered = all(map(str.isdecimal, top[1:])) and len(set(top[1:])) == len(top) - 1
    return not top[0] or (are_numbered and not top[0].isdecimal())


def is_label_row(row: list[str]) -> bool:
    """Whether what passes for units could be the classes of samples in columns."""
    words = [cell for cell in row[1:] if not is_absent(cell)]
    return bool(row[0]) and 1 < len(set(words)) <= len(words) / 2 and words.count(row[-1]) > 1
