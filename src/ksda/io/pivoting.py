"""Tables with a row for each measurement: noticing one, and giving it a row for each sample.

    sample  group  analyte  value            sample  glucose  urea  group
    K01     case   glucose  5.1       →      K01     5.1      4.2   case
    K01     case   urea     4.2

--long names the columns of samples, features and values. The features become the columns of a wide
table, unless they are times or wavelengths that differ between the samples. Then each sample
becomes a recording or a spectrum. Values are never averaged, since two rows with the same sample
and feature more often mean that a column such as the visit was overlooked.

Such a table may have millions of rows, so its samples and features are held as categories.
"""

import re
import shlex
from dataclasses import replace
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats, Indices, Texts
from ksda._utils.guards import InputError, check_size
from ksda.data import cells
from ksda.data.cells import in_order
from ksda.data.names import Name, count_shared
from ksda.data.notes import listed
from ksda.data.samples import Samples, Trace, in_array
from ksda.data.table import LABELLING, Role, with_names
from ksda.io.layout import FileTable, Layout, table_of, with_gap_marks, wrong_flag
from ksda.io.turning import are_decoys

# A feature that each sample has twice may be split in two. The new features must then have values
# for this share of the samples.
_LEAST_FILLED = 0.75
_WIDEST = 100  # a table with more columns is no long one
# A column that is not named like "analyte" needs this many values to pass for the features.
_FEWEST_UNNAMED = 10
_UNIT = re.compile(r"(?<![^ _(\[/])(s|ms|min|nm|cm-1)[)\]]?$")
_HALF_A_DAY = 12 * 3600
_PAIR = ["row", "feature"]

Kind = Literal["spectrum", "recording"]


def pivoted(table: FileTable) -> FileTable:
    """The samples' IDs, their features, and as facts the columns that are constant within each."""
    of_sample, of_feature, of_values = _long_columns(table)
    # With --missing NA, sodium must still be a feature.
    table = with_gap_marks(table.whole(), spared=[*of_sample, *of_feature])
    others = [name for name in table.names if name not in (*of_sample, *of_feature, *of_values)]
    owners, names = _keys(table, of_sample), _keys(table, of_feature)
    is_used = (owners != "") & (names != "")
    table.note("unnamed rows", np.sum(~is_used))
    is_used &= ~are_decoys(table, names, others)
    if not is_used.any():
        raise wrong_flag("long", f"no row of {table.name} names both a sample and a feature.")
    table, names = table.take(is_used), names[is_used]
    rows, distinct = owners[is_used].factorize()  # each measurement's row in the wide table
    ids = list(distinct)
    facts = _constant_columns(table, rows, others if len(of_sample) == 1 else others + of_sample)

    places, unit = _places(table, names, rows, of_feature)
    kind = None if places is None else _kind(table, places, rows, of_feature[0], len(of_values))
    # `pairs` has each measurement's row and feature, and then its values.
    pairs = pd.DataFrame({"row": rows, "feature": names if places is None else places})
    for number, name in enumerate(of_values):
        pairs[number] = _values(table, name, is_trace=kind is not None)
    if pairs.duplicated(_PAIR).any():
        pairs = _without_repeats(table, pairs, others if places is None else [], ids)
    table.note("pivoted", len(ids), value=f"{len(pairs):,}")

    frame, traces = pd.DataFrame({"+".join(of_sample): ids}, dtype=object), None
    if kind is None:
        frame = pd.concat([frame, _wide(table, pairs, of_values)], axis=1)
    else:
        traces = _traces(pairs, kind, unit, of_values, ids)
    frame.index += 1
    layout = replace(table.layout, kind=kind or table.layout.kind)
    wide = table_of(Path(table.name), layout, frame, notes=table.notes, values=traces)
    # If just one fact differs between the samples, it is offered as the labels.
    varied = [name for name in facts.columns if facts[name].nunique() > 1]
    roles = {wide.names[0]: Role.ID} | ({varied[0]: Role.TARGET} if len(varied) == 1 else {})
    return replace(wide, is_arranged=True).with_facts(facts).with_roles(roles)


def _long_columns(table: FileTable) -> tuple[list[str], list[str], list[str]]:
    """The columns that name the sample, those that name the feature, and those of values.

    A + joins columns that only together name a sample or a feature, as in patient+visit.
    """
    asked = table.layout.long or ""
    parts = [part.strip() for part in asked.split(",")]
    if len(parts) < 3 or not all(parts):
        reason = f"give three columns, as SAMPLE,FEATURE,VALUE; got {asked!r}."
        raise wrong_flag("long", f"{reason} Those of {table.name} are {listed(table.names)}.")

    def columns(part: str) -> list[str]:
        names = [part] if table.look_for(part) else part.split("+")
        return [table.find(name.strip(), "long") for name in names]

    found = columns(parts[0]), columns(parts[1]), [table.find(name, "long") for name in parts[2:]]
    if len({name for names in found for name in names}) < sum(map(len, found)):
        raise wrong_flag("long", f"{asked!r} names a column twice.")
    return found


def _keys(table: FileTable, columns: list[str]) -> pd.Index:
    """Each row's sample or feature. The cells of several columns are joined by spaces."""
    texts = table.texts(columns[0])
    for more in map(table.texts, columns[1:]):
        texts = np.where((texts != "") & (more != ""), texts + " " + more, texts + more)
    codes, distinct = pd.factorize(texts)
    return pd.CategoricalIndex(pd.Categorical.from_codes(codes, pd.Index(distinct, dtype=object)))


def _constant_columns(table: FileTable, rows: Indices, names: list[str]) -> pd.DataFrame:
    """Of these columns, those that have one value for each sample, with a row for each sample.

    Empty cells do not count, as a label may be typed only once. A column that varies within a
    sample is dropped, or is an error if a flag names it.
    """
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
                f"part of --long, as in SAMPLE+{name},FEATURE,VALUE.",
                long=[],
            )
    return pd.DataFrame(columns, range(rows.max() + 1), dtype=object)


def _values(table: FileTable, name: str, *, is_trace: bool) -> Texts:
    """Floats if all are plain numbers. A cell such as <LOD, or a genotype, stays as typed."""
    read = cells.numbers(table.frame[name], table.decimal)
    if not is_trace and read.wrong.mean() > 0.5 and len(set(read.measured)) < 10:
        return table.texts(name)
    table.numbers(name, allows_limits=not is_trace)  # this refuses a typo
    if not (is_limit := read.below | read.above | read.undetermined).any():
        return read.values
    return np.where(is_limit, table.texts(name), read.values.astype(object))


def _places(
    table: FileTable, names: pd.Index, rows: Indices, of_feature: list[str]
) -> tuple[Floats | None, str]:
    """Each measurement's place on an axis, such as its time or wavelength, and the axis's unit.

    The places are None if the features are names. Numbers can be names too, as Entrez IDs are.
    """
    name = of_feature[0]
    is_time, is_spectral = Name.TIME.fits(name), Name.SPECTRAL.fits(name)
    if len(of_feature) > 1 or (not is_time and (Name.ID.fits(name) or Name.MEASURED.fits(name))):
        return None, ""
    if cells.is_date(names[0]):
        return _seconds(table, names, rows, name), "s"
    read = cells.numbers(names.to_series(), table.decimal)
    is_bad = ~np.isfinite(read.values) | read.unsure | read.below | read.above
    if not is_bad.any():
        return read.values, found[1] if (found := _UNIT.search(name[-9:])) else ""
    # A few words among times are typos, whereas many are names such as "baseline".
    if (is_time or is_spectral) and (read.unsure.any() or is_bad.mean() < 0.1):
        raise InputError(
            f"{table.at(int(is_bad.argmax()), name)}: {names[is_bad][0][:60]!r} is not a plain "
            "number. Correct it, or see --decimal.",
            decimal=[".", ","],
        )
    return None, ""


def _seconds(table: FileTable, stamps: pd.Index, rows: Indices, name: str) -> Floats:
    """Timestamps as the seconds since each sample's first."""
    codes, distinct = stamps.factorize()
    times = cells.seconds(list(distinct))[codes]
    if np.isnan(times).any():
        row = int(np.isnan(times).argmax())
        raise InputError(
            f"{table.at(row, name)}: {stamps[row][:60]!r} is not a time such as 2024-03-31 "
            "14:05:00.25. Write the year first, or give the times as numbers."
        )
    times = (times - pd.Series(times).groupby(rows).transform("min").to_numpy()).round(9)
    has_no_date = re.match(r"\d\d?:", stamps[0]) is not None
    if has_no_date and np.diff(np.unique(times), prepend=0).max() > _HALF_A_DAY:
        raise InputError(
            f"{table.name}, column {name!r}: a recording seems to pass midnight, so the order of "
            "its times is unclear. Put the date before each, as in 2024-03-31 23:59:58."
        )
    return np.asarray(times)


def _kind(table: FileTable, places: Floats, rows: Indices, name: str, n_values: int) -> Kind | None:
    """What a sample is, if its features are numbers. None if it is a row of a wide table.

    Several columns of values are the channels of a recording. Otherwise the table becomes a wide
    one if all samples have the same places, or if a model has columns for most of them. Failing
    that, the `name` of the places' column decides, and last their pattern.
    """
    trained = table.layout.trained
    trained_kind = trained.kind if trained else None
    if n_values > 1 or trained_kind == "recording":
        return "recording"
    if trained_kind == "spectrum":
        return "spectrum"
    distinct, each = pd.unique(places), pd.Series(places).groupby(rows)
    filled = each.nunique().mean() / len(distinct)
    n_known = count_shared(table.layout.expected, map(cells.as_text, distinct)) if trained else 0
    if filled == 1 or 2 * n_known > len(distinct):
        return None
    if Name.TIME.fits(name) or cells.is_date(table.frame[name].iloc[0]):
        return "recording"
    if Name.SPECTRAL.fits(name):
        return "spectrum"
    # Under a name that tells nothing, readings that count up from one start are a recording.
    if each.min().nunique() == 1 and (each.max() - each.min() + 1 == each.nunique()).all():
        return "recording"
    # Whole or mostly shared numbers are the names of features or peaks, with gaps.
    are_names = filled >= 0.5 or not (places % 1).any() or Name.ANNOTATION.fits(name)
    return None if are_names else "spectrum"


def _without_repeats(
    table: FileTable, pairs: pd.DataFrame, candidates: list[str], ids: list[str]
) -> pd.DataFrame:
    """Without exact copies, and with new names for a few features that each sample has twice.

    Skyline gives a molecule a row for each transition, and Olink an assay one for each panel. One
    of the `candidates` must then tell them apart in the same way in every sample. If most features
    repeat, it could as well tell samples apart, as a visit does, and so the user must say.
    """
    is_copy = pairs.duplicated().to_numpy()
    table.note("repeated rows", is_copy.sum())
    table, pairs = table.take(~is_copy), pairs[~is_copy]
    is_twice = pairs.duplicated(_PAIR, keep=False).to_numpy()
    if not is_twice.any():
        return pairs
    names, rows = cells.texts(pairs["feature"]), pairs["row"].to_numpy()
    repeated = pd.unique(names[is_twice])
    is_affected = cells.are_among(names, repeated)
    # Each candidate is tried as part of the repeated features' names, as in "IL6 (panel 2)".
    renamed, n_features = dict[str, Texts](), dict[str, int]()
    for column in candidates:
        longer = np.where(is_affected, names + " (" + table.texts(column) + ")", names)
        own = pairs.assign(feature=longer)[is_affected]
        if not own.duplicated(_PAIR).any():
            n_features[column] = own["feature"].nunique()
            if len(own) >= _LEAST_FILLED * own["row"].nunique() * n_features[column]:
                renamed[column] = longer
    if renamed and 2 * len(repeated) < len(set(names)):
        # A model's own names decide. Otherwise the column with the most values is best, since one
        # that identifies features has many, whereas a rank has few.
        known = set(table.layout.expected)
        best = max(renamed, key=lambda c: (len(known & {*renamed[c]}), len({*table.texts(c)})))
        table.note("split features", len(repeated), repeated, value=best)
        return pairs.assign(feature=renamed[best])
    first = int(is_twice.argmax())
    lines = table.frame.index[(rows == rows[first]) & (names == names[first])]
    # The advice names the column that tells the rows apart with the fewest new features.
    column = min(n_features, key=n_features.__getitem__, default="COLUMN")
    raise InputError(
        f"{table.name}, rows {lines[0]} and {lines[1]}: the sample {ids[rows[first]]!r} has two "
        f"different values for {names[first]!r}, and they are not averaged. If they are of two "
        f"samples, give --long as SAMPLE+{column},FEATURE,VALUE; if of two features, as "
        f"SAMPLE,FEATURE+{column},VALUE. Or else name a column of their means as the VALUE.",
        long=[],
    )


def _traces(
    pairs: pd.DataFrame, kind: Kind, unit: str, names: list[str], ids: list[str]
) -> Samples:
    """A recording or a spectrum for each sample. `names` are those of the columns of values."""
    channels, traces = tuple(names) if kind == "recording" else (), []
    rows, places = pairs["row"].to_numpy(), pairs["feature"].to_numpy(np.float64)
    values = pairs.iloc[:, 2:].to_numpy(np.float64)
    order = np.lexsort((places, rows))
    for name, own in zip(ids, np.split(order, np.bincount(rows).cumsum()[:-1]), strict=True):
        readings = values[own].T.copy()
        traces.append(Trace(readings, kind, places[own], unit, channels=channels, name=name))
    return in_array(traces)


def _wide(table: FileTable, pairs: pd.DataFrame, of_values: list[str]) -> pd.DataFrame:
    """A row for each sample and a column for each feature, with gaps for pairs that are absent."""
    rows, features = pairs["row"].to_numpy(), pairs["feature"]
    is_axis = features.dtype.kind == "f"
    columns, distinct = pd.factorize(features, sort=True) if is_axis else in_order(features)
    names, n_rows = list(map(cells.as_text, distinct)), int(rows.max()) + 1
    check_size(Path(table.name), 8 * n_rows * len(names) * len(of_values), "pivoted would take")
    table.note("absent pairs", n_rows * len(names) - len(pairs))
    parts = []
    for number, value in enumerate(of_values):
        grid = np.full((n_rows, len(names)), np.nan, dtype=pairs[number].to_numpy().dtype)
        grid[rows, columns] = pairs[number]
        own = names if len(of_values) == 1 else [f"{name} {value}" for name in names]
        parts.append(with_names(pd.DataFrame(grid, dtype=grid.dtype).infer_objects(), own))
    return pd.concat(parts, axis=1)


# --- Noticing a long table ---


def is_long_too(table: FileTable, trained: Layout) -> bool:
    """Whether a model's next file is a long table, as its training file was.

    It may be wide already, and then has most of the model's features in its header.
    """
    layout = table.layout
    is_wide = 2 * count_shared(layout.expected, table.names) > len(layout.expected) > 0
    is_settled = table.is_arranged or layout.transpose or layout.columns
    if trained.long is None or is_settled or (is_wide and table.has_names):
        return False
    sample, *parts = (part.strip() for part in trained.long.split(","))
    # Columns that --long gave by their numbers are in any table, so the samples' IDs must repeat.
    if all(map(str.isdecimal, parts)):
        ids = table.texts(table.find(sample.partition("+")[0], "long"))
        return 2 * len(set(ids)) <= len(ids)
    return count_shared([*parts, *"+".join(parts).split("+")], table.names) > 0


def check_not_long(table: FileTable) -> None:
    """Refuse a table whose rows are plainly the measurements of fewer samples.

    In such a table one column names the sample, and so fixes the labels. Another has much the same
    values for every sample. Repeated visits look like that too, so there must also be just one
    column of values, or else names that leave no doubt.
    """
    if table.is_arranged or not table.has_names or not 3 <= table.shape[1] <= _WIDEST:
        return
    first = table.frame.iloc[:50_000]
    # The columns of samples and features are among the `keys`: text, times or wavelengths that have
    # no other role.
    free = [name for name in table.names if table.roles.get(name, Role.ID) is Role.ID]
    axes = [name for name in free if Name.TIME.fits(name) or Name.SPECTRAL.fits(name)]
    keys = [name for name in free if name in (*table.worded, *axes) and name not in table.kept]

    @cache
    def count(*names: str) -> int:
        """How many different values these columns have between them."""
        return int(first.groupby(list(names), dropna=False, sort=False, observed=True).ngroups)

    @cache
    def is_text(name: str) -> bool:
        """Judged by its distinct values, as a column of numbers may hold one word many times."""
        distinct = set(cells.texts(first[name][:2000])) if name in table.worded else set()
        return 2 * sum(map(cells.is_word, distinct)) > len(distinct)

    # A last column of numbers, such as a peak's rank, may be the labels only by its place.
    target = str(table.layout.target)
    is_sure = "target" in table.layout.given or is_text(target) or Name.LABEL.fits(target)

    def is_sample(name: str, feature: str) -> bool:
        """Whether its values repeat, and each has one label, group and weight.

        It must also have more values than those columns have. So giving the samples' column as
        --groups, as the error advises, lets the table through.
        """
        # Beside a column named like "peptide", labels that are in doubt are no evidence.
        roles = LABELLING if is_sure or not Name.MEASURED.fits(feature) else {Role.GROUP}
        fixes = (count(name, c) == count(name) > count(c) for c in table.having(*roles))
        return 4 <= count(name) <= len(first) / 2 and all(fixes)

    def are_crossed(sample: str, feature: str) -> bool:
        """Whether the samples have much the same features, and each of them about once."""
        is_named, n_pairs = Name.MEASURED.fits(feature), count(sample, feature)
        fewest, n_each = 2 if is_named else _FEWEST_UNNAMED, n_pairs / count(sample)
        is_shared = feature in axes or (is_text(feature) and 2 * n_each > count(feature))
        is_once_each = is_named or n_pairs > 0.9 * len(first)
        return (
            is_shared and is_once_each and count(feature) >= fewest and n_each >= max(2, fewest / 2)
        )

    # The finest columns come first: the sample before its plate, and the assay before its panel.
    for sample, feature in permutations(sorted(keys, key=count, reverse=True), 2):
        if not (is_sample(sample, feature) and are_crossed(sample, feature)):
            continue
        # A column of values has numbers that are fixed neither by the sample, as an age is, nor by
        # the feature, as a detection limit is.
        repeating = [key for key in (sample, feature) if count(key) < len(first)]
        others = [n for n in free if n not in (sample, feature) and not Name.NONE.fits(n)]
        numeric = [name for name in others if not is_text(name)]
        varying = [n for n in numeric if all(count(key, n) > count(key) for key in repeating)]
        named = [name for name in varying if Name.MEASURED.fits(feature) and Name.VALUE.fits(name)]
        values = varying if len(varying) == 1 else named
        long = ",".join([sample, feature, *(values[:1] or varying[:12])])
        flag = f"--long {shlex.quote(long)}"
        if values:
            raise InputError(
                f"{table.name} seems to have a row for each measurement: {count(sample):,} "
                f"samples in {sample!r}, each on many rows. Name the columns of samples, features "
                f"and values, as in {flag}. If each row is to be classified after all, give "
                f"--groups {shlex.quote(sample)}.",
                long=[long],
                groups=[sample],
            )
        if varying and feature in axes:
            table.note("could pivot", value=flag)
            return
