"""Tables with a sample in each column: noticing one, and turning it.

The programs of omics write such tables, with more in them than the measurements:

                      Class    case   case   control      rows of facts about the samples
    Protein   m/z     Reverse  K01    K02    K03          the header, which has their IDs
    P02768    664.3            7.1    6.9    8.0          a row for each feature
    P01024    187.1   +        0.2    0.4    0.3          a decoy, which is left out

So turning decides which columns are samples, which of the others names the features, and which
rows are features at all.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from ksda._utils.arrays import Mask, Texts
from ksda._utils.guards import MOST_COLUMNS, InputError, check_size
from ksda.data import cells
from ksda.data.cells import SWAPPED_MARKS
from ksda.data.names import Name, count_shared, match_names, may_name_samples, name_key, numbered
from ksda.data.table import FEATURES, Role, with_names
from ksda.io.joining import SampleSheet, choose_family
from ksda.io.layout import FileTable, Layout, table_of, wrong_flag
from ksda.io.peaks import peaks_named
from ksda.io.text import CODE

_ROWS_LOOKED_AT = 60
# What marks a decoy in a column such as MaxQuant's "Reverse". NanoString gives the kind of control
# instead.
_DECOY_MARKS = ("+", "true", "yes", "1", "positive", "negative", "ligation", "spikein")


def has_samples_in_columns(table: FileTable, sheet: SampleSheet | None) -> bool:
    """Whether a flag, the model's columns, the sheet's IDs or the labels show that it is so."""
    layout = table.layout
    if layout.columns is not None:
        # Turned by mistake, a table of features such as m1 and m10 would have a family too.
        if layout.transpose is False or (not layout.transpose and _is_upright(table, sheet)):
            reason = f"{table.name} has a sample in each row. To leave out features, give --ignore."
            raise wrong_flag("columns", reason, [None])
        return True
    if layout.transpose is not None:
        return layout.transpose
    if layout.trained is not None:
        return _suits_model_turned(table, layout.trained)
    return (sheet is not None and _has_ids_on_top(table, sheet)) or _has_row_of_labels(table)


def _is_upright(table: FileTable, sheet: SampleSheet | None) -> bool:
    """Whether the labels are plainly a column, or the sheet's IDs run down the first one."""
    if sheet is None:
        return table.look_for(table.layout.target) in table.names[1:]
    has_families = bool(sheet.families(table.names, allows_numbers=False))
    return not has_families and table.names[0] in table.worded and _has_ids_at_left(table, sheet)


def _has_ids_at_left(table: FileTable, sheet: SampleSheet) -> bool:
    return sheet.matches(table.texts((table.having(Role.ID) or table.names)[0]).tolist())


def _has_ids_on_top(table: FileTable, sheet: SampleSheet) -> bool:
    """Whether the sheet's IDs are in the header, alone or within longer names."""
    if not table.has_names:
        return False
    if not sheet.matches(table.names):
        # The names of an upright table's features may hold its IDs too, as distances to them do.
        has_families = bool(sheet.families(table.names, allows_numbers=False))
        return has_families and not _has_ids_at_left(table, sheet)
    if _has_ids_at_left(table, sheet):
        raise InputError(
            f"The IDs in {sheet.name} match both the rows and the columns of {table.name}. "
            "Give --transpose if each column is a sample, or else --no-transpose.",
            transpose=[True, False],
        )
    return True


def _has_row_of_labels(table: FileTable) -> bool:
    """Whether --target names a row of the table, and not a column."""
    target = table.layout.target
    if target is None or target.isdecimal():
        return False
    column = table.look_for(target)
    if column is None:
        return list(map(name_key, _row_names(table))).count(name_key(target)) in (1, 2)
    # The name may head a column and still be that of a row, if it is in the corner of the heading.
    # Then the cells to its right repeat, as classes do, and those below it mostly differ, as the
    # features' names do.
    rows = table.heading.values()
    are_classes = any(column in row and 2 * len(set(row[1:])) < len(row) for row in rows)
    is_corner = column == table.names[0] or not all(table.texts(column))
    return are_classes and is_corner and 2 * len(set(table.texts(column))) > table.shape[0]


def _suits_model_turned(table: FileTable, trained: Layout) -> bool:
    """A new file lies as the training file did, unless its names or its shape show otherwise."""
    expected, was_turned = table.layout.expected, bool(trained.transpose)
    # Without names, only the shape can tell. A sample may have the features alone, or all of the
    # training file's columns, or all but the labels.
    if not expected:
        n_columns = len(trained.roles)
        widths = {sum(map(FEATURES.__contains__, trained.roles.values())), n_columns, n_columns - 1}
        return was_turned and (table.shape[0] in widths or table.shape[1] not in widths)
    n_on_top = count_shared(expected, table.names) if table.has_names else 0
    if n_on_top == len(expected) or not (table.has_names or was_turned):
        return False
    n_at_left = count_shared(expected, _row_names(table))
    return n_at_left > max(n_on_top, 1) or (was_turned and n_at_left == n_on_top == 0)


def _row_names(table: FileTable) -> list[str]:
    """Whatever could name the rows, those of the heading too."""
    columns = dict.fromkeys([*table.having(Role.ID), table.names[0], *table.worded[:3]])
    above = [text for row in table.heading.values() for text in row[:40]]
    below = [text for name in columns for text in table.texts(name)]
    return list(filter(None, [*below, *(text for text in above if text not in table.frame)]))


def turned(table: FileTable, sheet: SampleSheet | None = None) -> FileTable:
    """Each sample's column becomes a row, and the rows' names become the header.

    The rows of the heading become columns that describe the samples, the first of them their IDs.
    """
    table, layout = table.whole(), replace(table.layout, transpose=True)
    _check_uneven_rows(table)
    if table.shape[0] > MOST_COLUMNS:
        raise InputError(f"{table.name} has over {MOST_COLUMNS:,} rows, too many to turn.")
    check_size(Path(table.name), 8 * table.frame.size, "turned would take")
    samples = {name: name for name in _sample_columns(table)}  # their IDs, by their columns
    if family := choose_family(table, sheet):
        chosen = {table.names[place]: sample for place, sample in family.samples.items()}
        # The text may be a folder's path, which the next file need not share. So a model remembers
        # it only if the other rules would have chosen different columns.
        if family.text and chosen.keys() != samples.keys():
            layout = layout.decided(columns=family.text)
        samples = chosen
        table.note("family", len(samples), value=family.text)
    if not samples:
        raise InputError(
            f"{table.name} has no column that could be a sample. See --transpose.",
            transpose=[False],
        )
    describing = [name for name in table.names if name not in samples]
    table.note("turned")
    names, layout = peaks_named(table, _feature_names(table, describing), layout)
    is_kept = ~are_decoys(table, pd.Index(names), describing)

    facts = _facts(table, samples)
    values = _transposed(table.frame.loc[is_kept, list(samples)], names[is_kept], layout)
    frame = with_names(pd.concat([facts, values], axis=1), [*facts, *names[is_kept]])
    # For messages, each sample goes by the number of its column in the file.
    frame.index = table.frame.columns.get_indexer(pd.Index(list(samples))) + 1
    result = table_of(Path(table.name), layout, frame, notes=table.notes, is_arranged=True)
    roles = dict.fromkeys(result.names[: facts.shape[1]], Role.ORIGIN)
    if roles and facts.iloc[:, 0].is_unique:
        roles[result.names[0]] = Role.ID
    return replace(result, roles=roles, has_names=bool(describing))


def _check_uneven_rows(table: FileTable) -> None:
    """Programs omit the gaps at a row's end. But a lone short row has more likely lost a cell."""
    frame, uneven = table.if_even(table.frame, may_be_short=True), table.uneven_rows.items()
    lacking = {row: expected - found for row, (found, expected) in uneven if row in frame.index}
    if len(lacking) == 1:
        others = frame.drop(index=list(lacking))
        if not any(cells.are_empty(column).any() for _, column in others.items()):
            table.if_even(frame)
    table.note("short rows", sum(lacking.values()), value=f"{len(lacking):,}")


def _sample_columns(table: FileTable) -> list[str]:
    """The columns that are samples, which are all those that do not describe the features.

    A column describes them if it has words where the others have numbers, if it has a name such as
    "m/z", or if it lies to the left of where the heading's rows of facts begin.
    """
    first, marks = table.frame.iloc[:_ROWS_LOOKED_AT], set(map(str.casefold, table.layout.missing))
    is_word = pd.DataFrame(False, first.index, table.worded)
    for name in table.worded:
        texts = cells.texts(first[name])
        is_word[name] = [cells.is_word(text) and text.casefold() not in marks for text in texts]
    # Words count only in rows that are mostly numbers. A table of genotypes has no such rows, so
    # its samples are not mistaken for descriptions.
    among_numbers = is_word[is_word.sum(axis=1) <= table.shape[1] / 2]
    others = {*among_numbers.columns[among_numbers.mean() > 0.5], *table.having(Role.ID)}
    for name in table.names:
        is_void = Name.NONE.fits(name) and cells.are_empty(first[name]).all()
        if is_void or Name.ANNOTATION.fits(name) or Name.DECOY_COLUMN.fits(name):
            others.add(name)

    if len(table.heading) > 1:
        for number, row in table.heading.items():
            # A row of facts has its name, such as Class, just to the left of the samples. But if
            # its first text comes again further along, that is already a fact.
            start = int(np.argmax(list(map(bool, row))))
            is_after_corner = number == table.layout.header and start == 1
            is_named = not (is_after_corner or _is_one_of_a_series(row[start:]))
            others.update(table.names[: start + is_named])
            if number != table.layout.header:  # MS-DIAL ends with each class's average and SD
                others.update(compress(table.names, map(Name.TOTAL.fits, row)))

    # The first column names the rows, unless the format has their names already, or its own name is
    # like the next one's, as S1 is beside S2.
    corner = table.names[0]
    if table.has_names:
        names_rows = Name.NONE.fits(corner) or not _is_one_of_a_series(table.names[:2])
    else:
        names_rows = corner in is_word and bool(is_word[corner].any())
    if names_rows and not table.having(Role.ID):
        others.add(corner)
    return [name for name in table.names if name not in others]


def _is_one_of_a_series(texts: Iterable[str]) -> bool:
    """Whether the first text comes again, apart from its digits."""
    first, *others = (re.sub(r"\d+", "0", text) for text in texts)
    return first in others


def _feature_names(table: FileTable, describing: list[str]) -> Texts:
    """The rows' names, from the best of the columns that are `describing` the features.

    In order of importance, the best one has a model's names, has mostly different values, is named
    like "Gene ID", and does not merely count the rows.
    """
    if not describing:
        return np.array(numbered(table.shape[0]), dtype=object)
    expected = table.layout.expected

    def faults(name: str) -> tuple[bool, ...]:
        first = table.texts(name)[: 10 * _ROWS_LOOKED_AT]
        is_order = Name.NUMBERING.fits(name) or name.lower().endswith("order")
        may_count_rows = is_order or Name.NONE.fits(name) or name != table.names[0]
        return (
            bool(expected) and not count_shared(expected, table.texts(name)),
            2 * len(set(first)) <= len(first),
            not (Name.FEATURE_NAMES.fits(name) or table.roles.get(name) is Role.ID),
            may_count_rows and not any(map(cells.is_word, first)),
        )

    naming = min(describing[:40], key=faults)
    names, others = table.texts(naming), [name for name in describing if name != naming]
    table.note("annotations", len(others), others)
    for other in others:  # a row of labels may have its name further along
        if not names.all():
            names = np.where(names == "", table.texts(other), names)
    return names


def are_decoys(table: FileTable, names: pd.Index, describing: Collection[str]) -> Mask:
    """Marks the rows whose features are decoys, contaminants or spiked controls, and notes them.

    `names` are those of the rows' features. The ones that the user or a model wants stay.
    """
    is_decoy = names.isin(list(filter(Name.DECOY.fits, names.unique())))
    for name in filter(Name.DECOY_COLUMN.fits, describing):
        is_decoy |= np.isin(np.char.lower(table.texts(name).astype("U8")), _DECOY_MARKS)
    is_decoy &= ~names.isin([*table.layout.keep, *table.layout.expected])
    dropped = [name.partition(";")[0] for name in names[is_decoy].unique()]
    table.note("decoys", len(dropped), dropped)
    return is_decoy


def _facts(table: FileTable, samples: dict[str, str]) -> pd.DataFrame:
    """A column for each row of the heading, named by its last cell to the left of the samples.

    The header's row comes first, since it holds the IDs.
    """
    if not table.has_names:
        return pd.DataFrame(index=range(len(samples)))
    # A format such as Parquet has only names, and no heading.
    numbers = sorted(table.heading, key=lambda number: number != table.layout.header)
    rows = np.array([table.heading[number] for number in numbers] or [table.names], object)
    places = table.frame.columns.get_indexer(pd.Index(list(samples)))
    at_left, facts = rows[:, : places[0]], rows[:, places]
    names = [next(filter(None, row[::-1]), "") for row in at_left]
    if list(samples) != list(samples.values()):
        facts[0] = list(samples.values())
    # The cell before the IDs mostly says what the features are, and not what the samples are. It
    # surely does if it heads one of several columns of annotations, as Accession may.
    is_asked = name_key(names[0]) in map(name_key, table.layout.named)
    is_apt = is_asked or (may_name_samples(names[0]) and np.count_nonzero(at_left[0]) == 1)
    if (len(set(facts[0])) == len(samples) and not is_apt) or Name.FEATURE_NAMES.fits(names[0]):
        names[0] = "sample"
    return with_names(pd.DataFrame(facts.T), names)


def _transposed(body: pd.DataFrame, names: Texts, layout: Layout) -> pd.DataFrame:
    """The samples' cells, turned so that each feature is a column.

    A feature that has only numbers and gaps becomes floats, which are far faster to work on. The
    others stay as typed. `names` are those of the features.
    """
    is_plain = np.array([dtype.kind in "biuf" for dtype in body.dtypes])
    if is_plain.all():
        return pd.DataFrame(body.to_numpy(np.float64).T)
    typed = body.iloc[:, ~is_plain].to_numpy(object, na_value="")
    flat = pd.Series(typed.ravel())
    if layout.decimal == ",":
        flat = flat.map(lambda cell: cell.translate(SWAPPED_MARKS) if type(cell) is str else cell)
    values = np.empty(body.shape)
    values[:, is_plain] = body.iloc[:, is_plain].to_numpy(np.float64)
    values[:, ~is_plain] = pd.to_numeric(flat, errors="coerce").to_numpy().reshape(typed.shape)

    gaps = (cells.MISSING - cells.UNDETERMINED) | set(map(str.casefold, layout.missing))
    unread = set(typed[np.isnan(values[:, ~is_plain])])
    words = [cell for cell in unread if cells.as_text(cell).casefold() not in gaps]
    is_text = cells.are_among(typed.ravel(), words).reshape(typed.shape).any(axis=1)
    # Labels such as 007 or NA must stay as typed, so a row that may hold the labels stays text too.
    is_text |= np.array([any(map(CODE.fullmatch, map(str, row[:50]))) for row in typed], bool)
    is_text |= cells.are_among(names, match_names(layout.named, names, "The table").values())
    numbers = pd.DataFrame(values[~is_text].T, columns=np.flatnonzero(~is_text))
    texts = pd.DataFrame(body[is_text].to_numpy(object).T, None, np.flatnonzero(is_text), object)
    return pd.concat([numbers, texts], axis=1).sort_index(axis=1)
