"""Tables with a sample in each column: noticing one, and turning it."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils.arrays import Mask
from ksda._utils.guards import MOST_COLUMNS, InputError, check_size
from ksda.data import cells
from ksda.data.names import Name, count_shared, match_names, may_name_samples, name_key, numbered
from ksda.data.table import FEATURES, Role, with_names
from ksda.io.grid import wrong_length
from ksda.io.joining import SampleSheet, choose_family
from ksda.io.layout import FileTable, Layout, table_of
from ksda.io.text import CODE

_SWAPPED_MARKS = str.maketrans(",.", ".,")
_ROWS_LOOKED_AT = 60
_YES = ("+", "true", "yes", "1")


def has_samples_in_columns(table: FileTable, sheet: SampleSheet | None) -> bool:
    """Whether the model's columns, the sample sheet's IDs or the labels show that it is so."""
    layout = table.layout
    if layout.columns is not None:
        _check_columns_flag(table, sheet)
        return True
    if layout.transpose is not None:
        return layout.transpose
    if layout.trained is not None:
        return _suits_model_turned(table, layout.trained)
    return (sheet is not None and _has_ids_on_top(table, sheet)) or _has_row_of_labels(table)


def _row_names(table: FileTable) -> list[str]:
    """Whatever could name the rows, those of the heading too."""
    places = dict.fromkeys([*table.having(Role.ID), table.names[0], *table.worded[:3]])
    below = [text for name in places for text in table.texts(name) if text]
    above: Any = [] if table.heading is None else table.heading.iloc[:, :40].to_numpy().ravel()
    return [*below, *(text for text in above if text and text not in table.frame)]


def _lists_samples(table: FileTable, sheet: SampleSheet) -> bool:
    first = table.texts((table.having(Role.ID) or table.names)[0])
    return sheet.matches(first.tolist())


def _check_columns_flag(table: FileTable, sheet: SampleSheet | None) -> None:
    layout = table.layout
    if sheet is None:
        is_upright = table.look_for(layout.target) in table.names[1:]
    else:
        has_families = bool(sheet.families(table.names, allows_numbers=False))
        is_upright = (
            not has_families and table.names[0] in table.worded and _lists_samples(table, sheet)
        )
    if layout.transpose is False or (is_upright and not layout.transpose):
        raise InputError(
            f"--columns is for a table with a sample in each column, but {table.name} has one in "
            "each row. To leave out features, give --ignore."
        )


def _has_ids_on_top(table: FileTable, sheet: SampleSheet) -> bool:
    if not table.has_names:
        return False
    if not sheet.matches(table.names):
        # The names of an upright table's features may hold its IDs too, as distances to them do.
        has_families = bool(sheet.families(table.names, allows_numbers=False))
        return has_families and not _lists_samples(table, sheet)
    if _lists_samples(table, sheet):
        raise InputError(
            f"The IDs in {sheet.name} match both the rows and the columns of {table.name}. "
            "Give --transpose if each column is a sample, or else --no-transpose."
        )
    return True


def _has_row_of_labels(table: FileTable) -> bool:
    target = table.layout.target
    if target is None or target.isdecimal():
        return False
    column = table.look_for(target)
    if column is None:
        return list(map(name_key, _row_names(table))).count(name_key(target)) in (1, 2)
    # The header itself may be the labels, over rows that each have a name of their own.
    header = [] if table.heading is None else list(table.heading.loc[table.layout.header])
    is_header_repeated = 2 * len(set(header[1:])) < len(header)
    is_corner = column == table.names[0] or cells.are_empty(table.frame[column]).mean() > 0
    return is_header_repeated and is_corner and 2 * len(set(table.texts(column))) > table.shape[0]


def _suits_model_turned(table: FileTable, trained: Layout) -> bool:
    """A new file lies as the training file did, unless its names show otherwise."""
    expected = table.layout.expected
    if not expected:
        widths = {
            sum(role in FEATURES for role in trained.roles.values()),
            len(trained.roles),
            len(trained.roles) - 1,
        }
        return bool(trained.transpose) and (
            table.shape[0] in widths or table.shape[1] not in widths
        )
    upright = count_shared(expected, table.names) if table.has_names else 0
    if upright == len(expected) or not (table.has_names or trained.transpose):
        return False
    turned = count_shared(expected, _row_names(table))
    return turned > max(upright, 1) or (bool(trained.transpose) and turned == upright == 0)


def turned(table: FileTable, sheet: SampleSheet | None = None) -> FileTable:
    """Each sample's column becomes a row, and the rows' names become the header.

    The rows of the heading become columns that describe the samples, the first of them their IDs.
    """
    table = table.whole()
    _check_short_rows(table)
    if table.shape[0] > MOST_COLUMNS:
        raise InputError(f"{table.name} has over {MOST_COLUMNS:,} rows, too many to turn.")
    check_size(Path(table.name), 8 * table.frame.size, "turned would take")
    describing = _describing_columns(table)
    samples = {name: name for name in table.names if name not in set(describing)}
    layout = replace(table.layout, transpose=True)
    if family := choose_family(table, sheet):
        # The next file may lie in another folder, so the text is remembered only if it is needed.
        is_needed = list(samples) != [table.names[place] for place in family.samples]
        layout = layout.decided(columns=family.text if is_needed and family.text else None)
        samples = {table.names[place]: sample for place, sample in family.samples.items()}
        describing = [name for name in table.names if name not in samples]
        table.note("family", len(samples), value=family.text)
    if not samples:
        raise InputError(f"{table.name} has no column that could be a sample. See --transpose.")
    naming = _column_of_names(table, describing)
    table.note("turned")
    if others := [name for name in describing if name != naming]:
        table.note("annotations", len(others), others)
    names = _feature_names(table, naming, describing)
    is_kept = ~are_decoys(table, names, describing)
    facts = _facts(table, samples, naming)
    frame = pd.concat(
        [facts, _transposed(table.frame.loc[is_kept, list(samples)], names[is_kept], layout)],
        axis=1,
    )
    frame.index = table.frame.columns.get_indexer(pd.Index(list(samples))) + 1
    frame = with_names(frame, [*facts, *names[is_kept]])
    upright = table_of(
        Path(table.name), layout, frame, notes=table.notes, has_names=naming is not None
    )
    roles = dict.fromkeys(upright.names[: facts.shape[1]], Role.ORIGIN)
    if len(facts.columns) and facts.iloc[:, 0].is_unique:
        roles[upright.names[0]] = Role.ID
    return replace(upright, roles=roles, is_arranged=True)


def _check_short_rows(table: FileTable) -> None:
    """Programs omit the gaps at a row's end. But a lone short row has more likely lost a cell."""
    short, width = table.short_rows, table.shape[1]
    if len(short) == 1:
        ((number, length),) = short.items()
        if not any(
            cells.are_empty(column).any() for _, column in table.frame.drop(index=number).items()
        ):
            raise wrong_length(table.name, number, length, width)
    if short:
        table.note("short rows", len(short) * width - sum(short.values()), value=f"{len(short):,}")


def _describing_columns(table: FileTable) -> list[str]:
    """Those that are no samples: the features' names, and whatever else is said of the features."""
    first = table.frame.iloc[:_ROWS_LOOKED_AT]
    is_word = pd.DataFrame(False, first.index, table.worded)
    for name in table.worded:
        is_word[name] = [_is_word(text, table.layout) for text in cells.texts(first[name])]
    # Words count only in rows that are mostly numbers. A table of genotypes has no such rows, so
    # its samples are not mistaken for descriptions.
    among_numbers = is_word[is_word.sum(axis=1) <= table.shape[1] / 2]
    found = {*among_numbers.columns[among_numbers.mean() > 0.5], *table.having(Role.ID)}
    found.update(
        filter(Name.ANNOTATION.fits, table.names), filter(Name.DECOY_COLUMN.fits, table.names)
    )
    found.update(n for n in filter(Name.NONE.fits, table.names) if cells.are_empty(first[n]).all())
    if table.heading is not None and len(table.heading) > 1:
        # Rows of facts about the samples begin just to the left of them, each with its name.
        is_filled = table.heading.to_numpy() != ""
        found.update(table.names[: int(is_filled.argmax(axis=1).max()) + 1])
        facts = table.heading.drop(index=table.layout.header)
        found.update(
            name for name, own in facts.items() if not any(own) or any(map(Name.TOTAL.fits, own))
        )
    if not table.having(Role.ID) and not _begins_with_a_sample(table, is_word):
        found.add(table.names[0])
    return [name for name in table.names if name in found]


def _is_word(text: str, layout: Layout) -> bool:
    return cells.is_word(text) and text.casefold() not in map(str.casefold, layout.missing)


def _begins_with_a_sample(table: FileTable, is_word: pd.DataFrame) -> bool:
    """Whether the first column is a sample, as S1 is beside S2, and not the rows' names."""
    has_words = table.names[0] in is_word and is_word[table.names[0]].any()
    if not table.has_names:
        return not has_words
    first, *others = (re.sub(r"\d+", "0", name) for name in table.names[:2])
    return "0" in first and [first] == others and not Name.NONE.fits(table.names[0])


def _column_of_names(table: FileTable, describing: list[str]) -> str | None:
    """The first that has mostly different values. One named so is better, and so are words."""
    expected = table.layout.expected

    def faults(name: str) -> tuple[bool, ...]:
        first = table.texts(name)[: 10 * _ROWS_LOOKED_AT]
        is_row_number = (
            Name.NONE.fits(name) or Name.NUMBERING.fits(name) or name.lower().endswith("order")
        )
        return (
            bool(expected) and not count_shared(expected, table.texts(name)),
            2 * len(set(first)) <= len(first),
            not (Name.FEATURE_NAMES.fits(name) or table.roles.get(name) is Role.ID),
            (is_row_number or name != table.names[0]) and not any(map(cells.is_word, first)),
        )

    return min(describing[:40], key=faults, default=None)


def _feature_names(table: FileTable, naming: str | None, describing: list[str]) -> NDArray[Any]:
    if naming is None:
        return np.array(numbered(table.shape[0]), dtype=object)
    names = table.texts(naming)
    for other in describing:  # a row of labels may have its name further along
        if (names == "").any():
            names = np.where(names == "", table.texts(other), names)
    return names


def are_decoys(table: FileTable, names: NDArray[Any], describing: Collection[str]) -> Mask:
    """Marks the rows whose features are decoys, contaminants or spiked controls, and notes them.

    `names` are those of the rows' features. The ones that the user or a model wants stay.
    """
    is_decoy = cells.are_among(names, filter(Name.DECOY.fits, set(names)))
    for name in filter(Name.DECOY_COLUMN.fits, describing):
        is_decoy |= np.isin(np.char.lower(table.texts(name).astype("U8")), _YES)
    is_decoy &= ~cells.are_among(names, [*table.layout.keep, *table.layout.expected])
    if len(dropped := pd.unique(names[is_decoy])):
        table.note("decoys", len(dropped), [name.partition(";")[0] for name in dropped])
    return is_decoy


def _facts(table: FileTable, samples: dict[str, str], naming: str | None) -> pd.DataFrame:
    """A column for each row of the heading, named by its last cell to the left of the samples."""
    if not table.has_names:
        return pd.DataFrame(index=range(len(samples)))
    heading = table.heading
    if heading is None:
        heading = pd.DataFrame([table.names], [table.layout.header], table.names, object)
    start, names, columns = table.names.index(next(iter(samples))), [], []
    for number in sorted(heading.index, key=lambda number: number != table.layout.header):
        row = heading.loc[number]
        names.append(next(filter(None, row.iloc[:start][::-1]), ""))
        columns.append(row[list(samples)].tolist())
    if any(name != sample for name, sample in samples.items()):
        columns[0] = list(samples.values())
    # The corner above the features' names says what those are, and not what the samples are.
    is_asked = name_key(names[0]) in map(name_key, table.layout.named)
    if (
        len(set(columns[0])) == len(samples) and not (is_asked or may_name_samples(names[0]))
    ) or Name.FEATURE_NAMES.fits(names[0]):
        names[0] = "sample"
    return with_names(pd.DataFrame(np.array(columns, dtype=object).T), names)


def _transposed(body: pd.DataFrame, names: NDArray[Any], layout: Layout) -> pd.DataFrame:
    """Rows that hold only numbers and gaps become floats, which are far faster to work on."""
    is_plain = np.array([dtype.kind in "biuf" for dtype in body.dtypes])
    if is_plain.all():
        return pd.DataFrame(body.to_numpy(np.float64).T)
    values, typed = np.empty(body.shape), body.iloc[:, ~is_plain].to_numpy(object, na_value="")
    values[:, is_plain] = body.iloc[:, is_plain].to_numpy(np.float64)
    flat = typed.ravel()
    if layout.decimal == ",":
        flat = np.array(
            [c.translate(_SWAPPED_MARKS) if type(c) is str else c for c in flat], object
        )
    read = pd.to_numeric(flat, errors="coerce").astype(np.float64).reshape(typed.shape)
    values[:, ~is_plain] = read
    gaps = cells.MISSING | set(map(str.casefold, layout.missing))
    words = {
        cell for cell in set(typed[np.isnan(read)]) if cells.as_text(cell).casefold() not in gaps
    }
    # Labels such as 007 or NA must stay as typed, so a row that may hold the labels stays text too.
    is_text = cells.are_among(typed.ravel(), words).reshape(typed.shape).any(axis=1)
    is_text |= np.array([any(map(CODE.fullmatch, map(str, row[:50]))) for row in typed], bool)
    is_text |= cells.are_among(names, match_names(layout.named, names, "The table").values())
    numbers = pd.DataFrame(values[~is_text].T, columns=np.flatnonzero(~is_text))
    texts = pd.DataFrame(
        body[is_text].to_numpy(object).T, columns=np.flatnonzero(is_text), dtype=object
    )
    return pd.concat([numbers, texts], axis=1).sort_index(axis=1)
