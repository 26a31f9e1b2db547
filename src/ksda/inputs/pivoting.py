"""Pivoting a table with a row for each measurement to one with a row for each sample."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils.validation import InputError
from ksda.inputs import cells, decoys
from ksda.inputs.column_kinds import kind_of
from ksda.inputs.gap_marks import with_gap_marks
from ksda.inputs.guards import MOST_COLUMNS, check_size
from ksda.inputs.long_axis import Axis, find_axis, traces_along
from ksda.inputs.numbers import checked_numbers
from ksda.inputs.sheet import Hints, Sheet, listed, match_names, name_key

_FULL = 0.75  # the share of the samples in which a feature must occur, to be told from its twins

Texts = NDArray[Any]


def pivoted(sheet: Sheet, hints: Hints, named: Collection[str], wanted: Collection[str]) -> Sheet:
    """The samples' IDs, their features, and as extras the columns that are constant within each.

    `named` are the columns that flags ask for, and `wanted` the features that must not be dropped.
    """
    of_sample, of_feature, values = _places(sheet, hints.long or "")
    others = [p for p in range(len(sheet.names)) if p not in (*of_sample, *of_feature, *values)]
    # With --missing NA, sodium must still be a feature.
    names_stay = replace(sheet, declared=dict.fromkeys((*of_sample, *of_feature), "ID"))
    sheet = with_gap_marks(names_stay, hints.missing)
    frame = pd.concat(sheet.read({*of_sample, *of_feature, *others}, whole=True))
    frame, ids, names = _named_rows(frame, sheet, of_sample, of_feature, wanted)
    rows, ids = pd.factorize(ids)
    described = [*others, *(of_sample if len(of_sample) > 1 else ())]
    extras = _constant_columns(frame, rows, sheet, described, named)
    axis = find_axis(names, rows, sheet, of_feature, len(values), hints)
    if axis is not None:
        names = axis.names

    read = {place: _values(frame[place], place, sheet, axis) for place in values}
    pairs = pd.DataFrame({"row": rows, "name": names} | read)
    is_new = ~pairs.duplicated().to_numpy()
    if n_copies := int(np.sum(~is_new)):
        sheet.notes.append(f"skipped {n_copies:,} row(s) that repeat a measurement and its value")
    frame, pairs = frame[is_new], pairs[is_new]
    if pairs.duplicated(["row", "name"]).any():
        candidates = [] if axis else others
        pairs = pairs.assign(name=_told_apart(pairs, frame, sheet, candidates, wanted, ids))

    id_name = "+".join(sheet.names[place] for place in of_sample)
    table, traces = pd.DataFrame({id_name: ids}, dtype=object), None
    sheet.notes.append(f"pivoted {len(pairs):,} rows to {len(ids):,} samples, as --long asks")
    if axis is not None and axis.kind is not None:
        channels = tuple(sheet.names[place] for place in values)
        measured = sheet.without_codes(pairs[values].to_numpy(np.float64))
        traces = traces_along(axis, is_new, pairs["row"].to_numpy(), measured, channels, ids)
    else:
        table = pd.concat([table, _wide(pairs, values, sheet, axis)], axis=1)
    table = pd.concat([table, extras], axis=1)
    varied = [str(name) for name in extras if extras[name].nunique() > 1]
    block = table.set_axis(range(table.shape[1]), axis=1).set_axis(table.index + 1)
    return replace(
        Sheet(sheet.path, list(table.columns), True, lambda *_: iter([block]), extras.shape[1]),
        n_extras=extras.shape[1] + (traces is not None),
        usual_target=varied[0] if len(varied) == 1 else None,
        decimal=sheet.decimal,
        notes=sheet.notes,
        declared={0: "ID"},
        is_pivoted=True,
        samples=traces,
    )


def _places(sheet: Sheet, asked: str) -> tuple[list[int], list[int], list[int]]:
    """The columns that name the sample, those that name the feature, and those of values."""
    parts = [part.strip() for part in asked.split(",")]
    if len(parts) < 3 or not all(parts):
        raise InputError(
            f"--long takes three columns, as SAMPLE,FEATURE,VALUE; got {asked!r}. "
            f"Those of {sheet.path} are {listed(sheet.names)}."
        )

    def joined(part: str) -> list[int]:
        is_whole = match_names([part], sheet.names, sheet.path) != [None]
        return [sheet.find(n.strip(), "--long") for n in ([part] if is_whole else part.split("+"))]

    found = joined(parts[0]), joined(parts[1]), [sheet.find(n, "--long") for n in parts[2:]]
    if len({place for places in found for place in places}) < sum(map(len, found)):
        raise InputError(f"--long names a column twice: {asked!r}.")
    return found


def _named_rows(
    frame: pd.DataFrame,
    sheet: Sheet,
    of_sample: list[int],
    of_feature: list[int],
    wanted: Collection[str],
) -> tuple[pd.DataFrame, Texts, Texts]:
    """The rows that are of a sample and a true feature, and the names of those two."""
    ids, names = (_joined_texts(frame, places) for places in (of_sample, of_feature))
    is_named = (ids != "") & (names != "")
    if n_unnamed := int(np.sum(~is_named)):
        sheet.notes.append(f"skipped {n_unnamed:,} row(s) that name no sample or no feature")
    is_decoy = is_named & decoys.are_decoys(frame, names, decoys.marker_columns(sheet), wanted)
    if is_decoy.any():
        sheet.notes.append(decoys.describe(pd.unique(names[is_decoy])))
    if not (is_used := is_named & ~is_decoy).any():
        raise InputError(f"--long: no row of {sheet.path} names both a sample and a feature.")
    return frame[is_used], ids[is_used], names[is_used]


def _joined_texts(frame: pd.DataFrame, places: list[int]) -> Texts:
    texts = cells.texts(frame[places[0]])
    for place in places[1:]:
        more = cells.texts(frame[place])
        texts = np.where((texts != "") & (more != ""), texts + " " + more, texts + more)
    return texts


def _constant_columns(
    frame: pd.DataFrame, rows: Any, sheet: Sheet, places: list[int], named: Collection[str]
) -> pd.DataFrame:
    """A row for each sample. Empty cells do not count, as a label may be typed only once."""
    asked, columns = match_names(list(named), sheet.names, sheet.path), {}
    for place in places:
        name, texts = sheet.names[place] or f"column {place + 1}", cells.texts(frame[place])
        column, is_filled = np.full(rows.max() + 1, "", dtype=object), texts != ""
        column[rows[is_filled]] = texts[is_filled]
        differs = is_filled & (column[rows] != texts)
        if is_filled.any() and not differs.any():
            columns[name] = column
        elif differs.any() and place in asked:
            row = int(differs.argmax())
            raise InputError(
                f"{sheet.at(frame.index[row], place)}: one sample has both {texts[row]!r} and "
                f"{column[rows[row]]!r}. If those are two samples, add the column to the first "
                f"part of --long, as in SAMPLE+{name},FEATURE,VALUE."
            )
    return pd.DataFrame(columns, range(rows.max() + 1), dtype=object)


def _values(column: "pd.Series[Any]", place: int, sheet: Sheet, axis: Axis | None) -> Texts:
    """Floats if all are plain numbers. A cell such as <LOD, or a genotype, stays as typed."""
    is_trace = axis is not None and axis.kind is not None
    if not is_trace and isinstance(kind_of(column, place, sheet), list):
        return cells.texts(column)
    read = checked_numbers(column, place, sheet, allows_limits=not is_trace)
    if not (is_limit := read.below | read.above).any():
        return read.values
    return np.where(is_limit, cells.texts(column), read.values.astype(object))


def _told_apart(
    pairs: pd.DataFrame,
    frame: pd.DataFrame,
    sheet: Sheet,
    candidates: list[int],
    wanted: Collection[str],
    ids: Texts,
) -> Texts:
    """New names for a few features that each sample has more than once, such as two transitions.

    Some other column must tell them apart in the same way in every sample. If most features repeat,
    that column could as well tell samples apart, as a visit does, and so the user must say.
    """
    names, is_twice = pairs["name"].to_numpy(object), pairs.duplicated(["row", "name"], keep=False)
    repeated = pd.unique(names[is_twice])
    is_affected, found, distinguishing = pairs["name"].isin(repeated).to_numpy(), [], []
    for place in candidates:
        texts = cells.texts(frame[place])
        longer = np.where(is_affected, names + " (" + texts + ")", names)
        own = pairs.assign(name=longer)[is_affected]
        if not own.duplicated(["row", "name"]).any():
            distinguishing.append((own["name"].nunique(), place))
            if len(own) >= _FULL * own["row"].nunique() * own["name"].nunique():
                # A column that identifies features has many values, where a rank has few.
                found.append((len(set(longer) & set(wanted)), len(set(texts)), -place, longer))
    if found and 2 * len(repeated) < pairs["name"].nunique():
        *_, place, longer = max(found, key=lambda entry: entry[:3])
        sheet.notes.append(
            f"took {len(repeated):,} feature(s) that each sample has more than once as several, "
            f"by {sheet.names[-place]!r}: {listed(repeated, 6)}"
        )
        return longer
    first = pairs[is_twice].iloc[0]
    lines = frame.index[((pairs["row"] == first["row"]) & (names == first["name"])).to_numpy()]
    column = sheet.names[min(distinguishing)[1]] if distinguishing else "COLUMN"
    raise InputError(
        f"{sheet.path}, rows {lines[0]} and {lines[1]}: the sample {ids[first['row']]!r} has two "
        f"different values for {first['name']!r}, and they are not averaged. If they are of two "
        f"samples, give --long as SAMPLE+{column},FEATURE,VALUE; if of two features, as "
        f"SAMPLE,FEATURE+{column},VALUE. Or else name a column of their means as the VALUE."
    )


def _wide(pairs: pd.DataFrame, values: list[int], sheet: Sheet, axis: Axis | None) -> pd.DataFrame:
    rows, (columns, names) = pairs["row"].to_numpy(), pd.factorize(pairs["name"].to_numpy(object))
    shape = int(rows.max()) + 1, len(names)
    if len(names) * len(values) > MOST_COLUMNS:
        raise InputError(f"{sheet.path} has over {MOST_COLUMNS:,} features, too many to pivot.")
    check_size(sheet.path, 8 * shape[0] * shape[1] * len(values), "pivoted would take")
    if n_absent := shape[0] * shape[1] - len(pairs):
        sheet.notes.append(f"took {n_absent:,} pair(s) of sample and feature with no row as gaps")
    order = np.argsort(names.astype(float)) if axis else np.arange(len(names))
    parts = []
    for place in values:
        grid = np.full(shape, np.nan, dtype=np.float64 if pairs[place].dtype == float else object)
        grid[rows, columns] = pairs[place].to_numpy()
        own = names[order] if len(values) == 1 else names[order] + f" {sheet.names[place]}"
        part = pd.DataFrame(grid[:, order], columns=pd.Index(own, dtype=object), dtype=grid.dtype)
        parts.append(part.infer_objects())
    return pd.concat(parts, axis=1)


def has_columns_of(sheet: Sheet, asked: str) -> bool:
    """Whether it has the feature or a value that --long names. A wide table has the sample too.

    Any table has columns of given numbers, so the sample's must then repeat its values.
    """
    sample, *parts = (part.strip() for part in asked.split(","))
    if all(map(str.isdecimal, parts)):
        place = sheet.find(sample.partition("+")[0], "--long")
        return 2 * (ids := sheet.columns([place])[place]).nunique() <= len(ids)
    names = [*parts, *(name for part in parts for name in part.split("+"))]
    return not set(map(name_key, names)).isdisjoint(map(name_key, sheet.names))
