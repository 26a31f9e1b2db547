"""Tables with a row for each measurement: noticing one, and giving it a row for each sample."""

import math
import re
import shlex
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats, Indices
from ksda._utils.guards import MOST_COLUMNS, InputError, check_size
from ksda.data import cells
from ksda.data.names import Name, count_shared
from ksda.data.notes import listed
from ksda.data.samples import Samples, Trace, in_array
from ksda.data.steps.encoding import without_marked
from ksda.data.table import LABELLING, Role, with_names
from ksda.io.layout import FileTable, Layout, table_of, with_gap_marks
from ksda.io.sample_ids import Texts
from ksda.io.turning import are_decoys

_FULL = 0.75  # the share of the samples in which a feature must occur, to be told from its twins
_WIDEST = 100  # a table with more columns is no long one
_FEWEST_UNNAMED = 10  # features, under a name that does not say that they are features
_UNIT = re.compile(r"(?<![^ _(\[/])(s|ms|min|nm|cm-1)[)\]]?$")
_HALF_A_DAY = 12 * 3600


class Axis(NamedTuple):
    """The features of a long table, if they are times or wavelengths."""

    places: Floats  # one for each row of the table
    unit: str
    kind: Literal["spectrum", "recording"] | None  # None if all samples have the same readings


def pivoted(table: FileTable) -> FileTable:
    """The samples' IDs, their features, and as facts the columns that are constant within each."""
    of_sample, of_feature, of_values = _long_columns(table)
    # With --missing NA, sodium must still be a feature.
    table = with_gap_marks(table.whole(), spared=[*of_sample, *of_feature])
    others = [name for name in table.names if name not in (*of_sample, *of_feature, *of_values)]
    ids, names = _joined_texts(table, of_sample), _joined_texts(table, of_feature)
    is_used = (ids != "") & (names != "")
    if not is_used.all():
        table.note("unnamed rows", np.sum(~is_used))
    is_used &= ~are_decoys(table, names, others)
    if not is_used.any():
        raise InputError(f"--long: no row of {table.name} names both a sample and a feature.")
    table, names = table.take(is_used), names[is_used]
    rows, ids = pd.factorize(ids[is_used])
    facts = _constant_columns(table, rows, others if len(of_sample) == 1 else others + of_sample)

    axis = _axis(table, names, rows, of_feature, len(of_values))
    pairs = pd.DataFrame({"row": rows, "name": names if axis is None else axis.places})
    for number, name in enumerate(of_values):
        pairs[number] = _values(table, name, is_trace=axis is not None and axis.kind is not None)
    if (is_copy := pairs.duplicated().to_numpy()).any():
        table.note("repeated rows", is_copy.sum())
        table, pairs = table.take(~is_copy), pairs[~is_copy]
    if pairs.duplicated(["row", "name"]).any():
        pairs = pairs.assign(name=_told_apart(table, pairs, [] if axis else others, ids))
    table.note("pivoted", len(ids), value=f"{len(pairs):,}")

    frame = pd.DataFrame({"+".join(of_sample): ids}, dtype=object)
    layout, traces = table.layout, None
    if axis is not None and axis.kind is not None:
        layout, traces = (
            replace(layout, kind=axis.kind),
            _traces(table, pairs, axis, of_values, ids),
        )
    else:
        frame = pd.concat([frame, _wide(table, pairs, of_values)], axis=1)
    frame.index += 1
    wide = table_of(
        Path(table.name), layout, frame, notes=table.notes, values=traces, is_arranged=True
    )
    varied = [name for name in facts.columns if facts[name].nunique() > 1]
    roles = {wide.names[0]: Role.ID} | dict.fromkeys(
        varied if len(varied) == 1 else (), Role.TARGET
    )
    return wide.with_facts(facts).with_roles(roles)


def _long_columns(table: FileTable) -> tuple[list[str], list[str], list[str]]:
    """The columns that name the sample, those that name the feature, and those of values."""
    asked = table.layout.long or ""
    parts = [part.strip() for part in asked.split(",")]
    if len(parts) < 3 or not all(parts):
        raise InputError(
            f"--long takes three columns, as SAMPLE,FEATURE,VALUE; got {asked!r}. "
            f"Those of {table.name} are {listed(table.names)}."
        )

    def columns(part: str) -> list[str]:
        names = [part] if table.look_for(part) else part.split("+")
        return [table.find(name.strip(), "--long") for name in names]

    found = columns(parts[0]), columns(parts[1]), [table.find(name, "--long") for name in parts[2:]]
    if len({name for names in found for name in names}) < sum(map(len, found)):
        raise InputError(f"--long names a column twice: {asked!r}.")
    return found


def is_long_too(table: FileTable, trained: Layout) -> bool:
    """A model remembers --long, but its next file may be wide already."""
    layout = table.layout
    if trained.long is None or table.is_arranged or layout.transpose or layout.columns:
        return False
    if (
        table.has_names
        and 2 * count_shared(layout.expected, table.names) > len(layout.expected) > 0
    ):
        return False
    sample, *parts = (part.strip() for part in trained.long.split(","))
    if all(map(str.isdecimal, parts)):  # any table has such columns, so the sample's must repeat
        ids = table.texts(table.find(sample.partition("+")[0], "--long"))
        return 2 * len(set(ids)) <= len(ids)
    return count_shared([*parts, *"+".join(parts).split("+")], table.names) > 0


def _joined_texts(table: FileTable, names: list[str]) -> Texts:
    texts = table.texts(names[0])
    for more in map(table.texts, names[1:]):
        texts = np.where((texts != "") & (more != ""), texts + " " + more, texts + more)
    return texts


def _constant_columns(table: FileTable, rows: Indices, names: list[str]) -> pd.DataFrame:
    """A row for each sample. Empty cells do not count, as a label may be typed only once."""
    asked, columns = set(map(table.look_for, table.layout.named)), {}
    for name in names:
        texts, column = table.texts(name), np.full(rows.max() + 1, "", dtype=object)
        is_filled = texts != ""
        column[rows[is_filled]] = texts[is_filled]
        differs = is_filled & (column[rows] != texts)
        if is_filled.any() and not differs.any():
            columns[name] = column
        elif differs.any() and name in asked:
            row = int(differs.argmax())
            raise InputError(
                f"{table.at(row, name)}: one sample has both {texts[row]!r} and "
                f"{column[rows[row]]!r}. If those are two samples, add the column to the first "
                f"part of --long, as in SAMPLE+{name},FEATURE,VALUE."
            )
    return pd.DataFrame(columns, range(rows.max() + 1), dtype=object)


def _values(table: FileTable, name: str, *, is_trace: bool) -> Texts:
    """Floats if all are plain numbers. A cell such as <LOD, or a genotype, stays as typed."""
    read = cells.numbers(table.frame[name], table.decimal)
    if not is_trace and 2 * read.wrong.sum() > len(read.wrong) and len(set(read.measured)) < 10:
        return table.texts(name)
    table.numbers(name, allows_limits=not is_trace)
    if not (is_limit := read.below | read.above).any():
        return read.values
    return np.where(is_limit, table.texts(name), read.values.astype(object))


def _axis(
    table: FileTable, texts: Texts, rows: Indices, of_feature: list[str], n_values: int
) -> Axis | None:
    """None if the features are only names, as Entrez numbers are. `rows` numbers the samples."""
    name = of_feature[0]
    is_time, is_spectral = Name.TIME.fits(name), Name.SPECTRAL.fits(name)
    if len(of_feature) > 1 or (not is_time and (Name.ID.fits(name) or Name.MEASURED.fits(name))):
        return None
    if cells.is_date(texts[0]):
        is_time, places, unit = True, _seconds(table, texts, rows, name), "s"
    else:
        read = cells.numbers(pd.Series(texts, dtype=object), table.decimal)
        is_bad = ~np.isfinite(read.values) | read.unsure | read.below | read.above
        if (is_time or is_spectral) and is_bad.any() and (read.unsure.any() or is_bad.mean() < 0.1):
            raise InputError(
                f"{table.at(int(is_bad.argmax()), name)}: {texts[is_bad][0][:60]!r} is not a plain "
                "number. Correct it, or see --decimal."
            )
        if is_bad.any():
            return None
        places, unit = read.values, found[1] if (found := _UNIT.search(name[-9:])) else ""

    trained = table.layout.trained
    if trained is not None and trained.kind in ("spectrum", "recording"):
        return Axis(
            places,
            unit,
            "spectrum" if trained.kind == "spectrum" and n_values == 1 else "recording",
        )
    if n_values > 1:
        return Axis(places, unit, "recording")
    columns, distinct = pd.factorize(places)
    filled = len(pd.unique(rows * len(distinct) + columns)) / (len(distinct) * (rows.max() + 1))
    if filled == 1 or 2 * count_shared(table.layout.expected, map(cells.as_text, distinct)) > len(
        distinct
    ):
        return Axis(places, unit, None)
    if is_time or (not is_spectral and _counts_up(places, rows)):
        return Axis(places, unit, "recording")
    # Under a name that tells nothing, these may be numbered features or peaks, with gaps.
    are_names = filled >= 0.5 or not (places % 1).any() or Name.ANNOTATION.fits(name)
    return Axis(places, unit, "spectrum" if is_spectral or not are_names else None)


def _seconds(table: FileTable, texts: Texts, rows: Indices, name: str) -> Floats:
    """Timestamps as the seconds since each sample's first."""
    codes, distinct = pd.factorize(texts)
    times = cells.seconds(distinct)[codes]
    if np.isnan(times).any():
        row = int(np.isnan(times).argmax())
        raise InputError(
            f"{table.at(row, name)}: {texts[row][:60]!r} is not a time such as 2024-03-31 "
            "14:05:00.25. Write the year first, or give the times as numbers."
        )
    times = (times - pd.Series(times).groupby(rows).transform("min").to_numpy()).round(9)
    has_no_date = re.match(r"\d\d?:", texts[0]) is not None
    if has_no_date and np.diff(np.unique(times), prepend=0).max() > _HALF_A_DAY:
        raise InputError(
            f"{table.name}, column {name!r}: a recording seems to pass midnight, so the order of "
            "its times is unclear. Put the date before each, as in 2024-03-31 23:59:58."
        )
    return np.asarray(times)


def _counts_up(places: Floats, rows: Indices) -> bool:
    """Whether each sample's readings are numbered from one start, with none skipped."""
    each = pd.Series(places).groupby(rows).agg(["min", "max", "nunique"])
    is_whole = each["max"] - each["min"] + 1 == each["nunique"]
    return bool(each["min"].nunique() == 1 and is_whole.all())


def _traces(
    table: FileTable, pairs: pd.DataFrame, axis: Axis, of_values: list[str], ids: Texts
) -> Samples:
    assert axis.kind is not None
    rows, places = pairs["row"].to_numpy(), pairs["name"].to_numpy(np.float64)
    values = without_marked(pairs.iloc[:, 2:].to_numpy(np.float64), table.gap_codes)
    order = np.lexsort((places, rows))
    parts = np.split(order, np.flatnonzero(np.diff(rows[order])) + 1)
    channels = tuple(of_values) if axis.kind == "recording" else ()
    return in_array(
        [
            Trace(
                values[own].T.copy(),
                axis.kind,
                places[own],
                axis.unit,
                channels=channels,
                name=name,
            )
            for own, name in zip(parts, ids, strict=True)
        ]
    )


def _told_apart(table: FileTable, pairs: pd.DataFrame, candidates: list[str], ids: Texts) -> Texts:
    """New names for a few features that each sample has more than once, such as two transitions.

    Some other column must tell them apart in the same way in every sample. If most features repeat,
    that column could as well tell samples apart, as a visit does, and so the user must say.
    """
    names, is_twice = (
        cells.texts(pairs["name"]),
        pairs.duplicated(["row", "name"], keep=False).to_numpy(),
    )
    repeated = pd.unique(names[is_twice])
    is_affected = pd.Series(names).isin(repeated).to_numpy()
    longer_names: dict[str, Texts] = {}
    n_features: dict[str, int] = {}
    for column in candidates:
        longer = np.where(is_affected, names + " (" + table.texts(column) + ")", names)
        own = pairs.assign(name=longer)[is_affected]
        if not own.duplicated(["row", "name"]).any():
            n_features[column] = own["name"].nunique()
            if len(own) >= _FULL * own["row"].nunique() * n_features[column]:
                longer_names[column] = longer

    def merit(column: str) -> tuple[int, int]:
        """A column that identifies features has many values, where a rank has few."""
        return len({*longer_names[column]} & {*table.layout.expected}), len(
            set(table.texts(column))
        )

    if longer_names and 2 * len(repeated) < len(set(names)):
        best = max(longer_names, key=merit)
        table.note("split features", len(repeated), repeated, value=best)
        return longer_names[best]
    first, rows = int(is_twice.argmax()), pairs["row"].to_numpy()
    lines = table.frame.index[(rows == rows[first]) & (names == names[first])]
    column = min(n_features, key=n_features.__getitem__, default="COLUMN")
    raise InputError(
        f"{table.name}, rows {lines[0]} and {lines[1]}: the sample {ids[rows[first]]!r} has two "
        f"different values for {names[first]!r}, and they are not averaged. If they are of two "
        f"samples, give --long as SAMPLE+{column},FEATURE,VALUE; if of two features, as "
        f"SAMPLE,FEATURE+{column},VALUE. Or else name a column of their means as the VALUE."
    )


def _wide(table: FileTable, pairs: pd.DataFrame, of_values: list[str]) -> pd.DataFrame:
    rows, features = pairs["row"].to_numpy(), pairs["name"].to_numpy()
    columns, features = (
        in_order(features) if features.dtype == object else pd.factorize(features, sort=True)
    )
    names = list(map(cells.as_text, features))
    shape = int(rows.max()) + 1, len(names)
    if len(names) * len(of_values) > MOST_COLUMNS:
        raise InputError(f"{table.name} has over {MOST_COLUMNS:,} features, too many to pivot.")
    check_size(Path(table.name), 8 * math.prod(shape) * len(of_values), "pivoted would take")
    if n_absent := math.prod(shape) - len(pairs):
        table.note("absent pairs", n_absent)
    parts = []
    for number, value in enumerate(of_values):
        values = pairs[number].to_numpy()
        grid = np.full(shape, np.nan, dtype=values.dtype)
        grid[rows, columns] = values
        own = names if len(of_values) == 1 else [f"{name} {value}" for name in names]
        parts.append(with_names(pd.DataFrame(grid, dtype=grid.dtype).infer_objects(), own))
    return pd.concat(parts, axis=1)


def in_order(texts: Texts) -> tuple[Indices, Texts]:
    """Each text's place among the distinct ones, and those, with S2 before S10.

    They are sorted so that the order of the table's rows cannot change the result.
    """

    def key(place: int) -> list[Any]:
        parts = re.split(r"(\d+(?:\.\d+)?)", distinct[place])
        return [(float(part), part) if number % 2 else part for number, part in enumerate(parts)]

    codes, distinct = pd.factorize(texts)
    order = sorted(range(len(distinct)), key=key)
    return np.argsort(order)[codes], distinct[order]


def check_not_long(table: FileTable) -> None:
    """Refuse a table whose rows are plainly the measurements of fewer samples.

    In such a table one column names the sample, and so fixes the labels. Another has much the same
    values for every sample. Repeated visits look like that too, so there must also be just one
    column of values, or else names that leave no doubt.
    """
    if table.is_arranged or not table.has_names or not 3 <= table.shape[1] <= _WIDEST:
        return
    first = table.frame.iloc[:50_000]
    free = [name for name in table.names if name not in table.roles or table.roles[name] is Role.ID]
    texts = [name for name in free if name in table.worded and _is_text(first[name])]
    axes = [name for name in free if Name.TIME.fits(name) or Name.SPECTRAL.fits(name)]
    keys = [name for name in free if name in (*table.worded, *axes) and name not in table.kept]
    if len(keys) < 2:
        return

    @cache
    def n_values(*names: str) -> int:
        return int(first.groupby(list(names), dropna=False, sort=False, observed=True).ngroups)

    def is_sample(name: str) -> bool:
        """It fixes the labels and any groups.

        With --groups SAMPLE no column is finer than those.
        """
        fixed = table.having(*LABELLING)
        are_fixed = all(
            n_values(name, other) == n_values(name) > n_values(other) for other in fixed
        )
        return are_fixed and 4 <= n_values(name) <= len(first) / 2

    # The finest columns come first: the sample before its plate, and the assay before its panel.
    keys.sort(key=n_values, reverse=True)
    for sample, feature in product(
        filter(is_sample, keys), [k for k in keys if k in (*texts, *axes)]
    ):
        is_named = Name.MEASURED.fits(feature)
        fewest = 2 if is_named else _FEWEST_UNNAMED
        if sample == feature or n_values(feature) < fewest:
            continue
        n_pairs = n_values(sample, feature)
        is_crossed = feature in axes or 2 * n_pairs > n_values(sample) * n_values(feature)
        is_once_each = is_named or n_pairs > 0.9 * len(first)
        if not (is_crossed and is_once_each and n_pairs >= max(2, fewest / 2) * n_values(sample)):
            continue
        repeating = [key for key in (sample, feature) if n_values(key) < len(first)]
        varying = [
            name
            for name in free
            if name not in (*texts, sample, feature)
            and not Name.NONE.fits(name)
            and all(n_values(key, name) > n_values(key) for key in repeating)
        ]
        values = (
            varying
            if len(varying) == 1
            else [n for n in varying if is_named and Name.VALUE.fits(n)]
        )
        flag = "--long " + shlex.quote(",".join([sample, feature, *(values[:1] or varying[:12])]))
        if values:
            raise InputError(
                f"{table.name} seems to have a row for each measurement: {n_values(sample):,} "
                f"samples in {sample!r}, each on many rows. Name the columns of samples, features "
                f"and values, as in {flag}. If each row is to be classified after all, give "
                f"--groups {shlex.quote(sample)}."
            )
        if varying and feature in axes:
            table.note("could pivot", value=flag)
            return


def _is_text(column: "pd.Series[Any]") -> bool:
    """Judged by its distinct values, since a column of numbers may hold one word many times."""
    distinct = set(cells.texts(column[:2000]))
    return 2 * sum(map(cells.is_word, distinct)) > len(distinct)
