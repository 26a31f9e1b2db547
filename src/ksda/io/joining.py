"""Sample sheets, which are joined by the samples' IDs and never by their order."""

import shlex
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ksda._utils.arrays import Indices
from ksda._utils.guards import InputError
from ksda.data.names import Name, match_names, may_name_samples, plain
from ksda.data.notes import listed, quoted
from ksda.data.table import Role
from ksda.io.layout import FileTable, Layout
from ksda.io.sample_ids import (
    Family,
    Texts,
    are_numerals,
    families_of,
    family_with,
    rows_for,
    rows_within,
    stems,
)

_MOST_KEYS = 30  # columns tried on each side


@dataclass(frozen=True, eq=False)
class SampleSheet:
    """The table of --metadata, with every cell as text.

    `keys` are the columns that could hold IDs.
    """

    name: str
    frame: pd.DataFrame
    keys: list[str]
    is_key_named: bool  # by --join-on

    @classmethod
    def of(cls, table: FileTable, layout: Layout) -> Self:
        # Without a header the names are 1, 2 and so on, which the data file may use too.
        names = table.names if table.has_names else [f"column {name}" for name in table.names]
        facts = (
            table.having(Role.ID, Role.SHEET, Role.TARGET)
            if table.is_arranged and table.having(Role.SHEET, Role.TARGET)
            else table.names
        )
        texts = {names[table.names.index(name)]: table.texts(name) for name in facts}
        frame = _with_one_hot_joined(pd.DataFrame(texts, dtype=object))
        keys = sorted(frame.columns, key=lambda name: -frame[name].nunique())[:_MOST_KEYS]
        named = [name for name in frame.columns if plain(name) == plain(layout.join_on or "")]
        return cls(table.name, frame, named or keys, bool(named))

    def matches(self, names: Collection[str]) -> bool:
        """Whether these names are the IDs in some column. Half of the shorter list must match."""
        given = np.array(list(names), dtype=object)
        needed = max(min(len(set(given)), len(self.frame)) / 2, 2)
        keys = (key for key in self.keys if self.frame[key].nunique() >= needed)
        found = (rows_for(given, self.frame[key].to_numpy()) for key in filter(self.is_key, keys))
        return any(len(set(rows[rows >= 0])) >= needed for rows in found)

    def families(self, names: list[str], *, allows_numbers: bool) -> list[Family]:
        """The families of columns that hold the IDs of whichever key fits best.

        A number is found in many a feature's name, such as gene_1, so it counts only if allowed.
        """
        found = [
            families_of(names, stems(self.frame[key]))
            for key in filter(self.is_key, self.keys)
            if 2 * self.frame[key].nunique() >= min(len(names), len(self.frame))
            and (allows_numbers or not are_numerals(self.frame[key].to_numpy()))
        ]
        return max(found, key=lambda own: max((len(f.samples) for f in own), default=0), default=[])

    def is_key(self, key: str) -> bool:
        """Whether to trust a match. Numbers, such as ages or an index, can match by accident."""
        if self.is_key_named or not are_numerals(self.frame[key].to_numpy()):
            return True
        is_first = key == self.frame.columns[0] and not Name.NONE.fits(key)
        return is_first or may_name_samples(key)


def _with_one_hot_joined(frame: pd.DataFrame) -> pd.DataFrame:
    """A sheet that has only IDs and a column of 0 and 1 for each class gets one column `class`."""
    marks = frame.iloc[:, 1:]
    is_set = marks == "1"
    if (
        marks.shape[1] < 2
        or not (is_set | (marks == "0")).all(axis=None)
        or (is_set.sum(axis=1) > 1).any()
    ):
        return frame
    return frame.iloc[:, :1].assign(
        **{"class": is_set.idxmax(axis=1).where(is_set.any(axis=1), "")}
    )


def choose_family(table: FileTable, sheet: SampleSheet | None) -> Family | None:
    """Which columns of a turned table are the samples. None if they are named by their IDs alone.

    The text that a model remembers serves as --columns, unless the file does not have it.
    """
    layout = table.layout
    text = layout.columns or (layout.trained.columns if layout.trained else None)
    named = family_with(text, table.names) if text else Family("", {})
    if layout.columns and not named.samples:
        families = [] if sheet is None else sheet.families(table.names, allows_numbers=True)
        known = listed([repr(family.text) for family in families] or table.names, 20)
        raise InputError(
            f"--columns: no sample column of {table.name} has {text!r} in its name. It has {known}."
        )
    if sheet is None or not table.has_names:
        return named if named.samples else None
    if not layout.columns and sheet.matches(table.names):
        return None
    families = sheet.families(table.names, allows_numbers=bool(text or layout.transpose))
    if text and named.samples:
        exact = [family for family in families if plain(family.text) == plain(text)]
        families = (
            exact or [f for f in families if f.samples.keys() <= named.samples.keys()] or [named]
        )
    if len(families) > 1:
        # Software reports its most processed intensities last.
        texts = [family.text for family in families]
        example = next((text for text in texts[::-1] if "intensity" in text.lower()), texts[0])
        raise InputError(
            f"{table.name} has {len(families)} families of columns, each with one for every "
            f"sample: {quoted(texts, 20)}. Choose one, as in --columns {shlex.quote(example)}. If "
            "they are replicates, give the metadata a row for each column."
        )
    return families[0] if families else None


def joined(table: FileTable, sheet: SampleSheet) -> FileTable:
    """With the sheet's columns as facts about the samples."""
    table = table.whole()
    column, key, rows = _best_pair(table, sheet)
    frame, ids = sheet.frame, sheet.frame[key]
    matched = frame[ids.isin(ids.iloc[rows[rows >= 0]])].drop_duplicates()
    if len(twice := matched[key][matched[key].duplicated()]):
        raise InputError(
            f"{sheet.name} has different rows for the ID {twice.iloc[0]!r} in {key!r}. "
            "Keep one, or name another column in --join-on."
        )
    table.note("joined", names=[repr(key)], value=Path(sheet.name).name)
    if len(spare := ids[~ids.isin(matched[key]) & (ids != "")].unique()):
        table.note("only in sheet", len(spare), samples=spare.tolist())
    if len(alone := table.texts(column)[rows < 0]):
        table.note("not in sheet", len(alone), samples=pd.unique(alone).tolist())

    facts = frame.reindex(rows).fillna("").reset_index(drop=True)
    others = [name for name in frame.columns if name != key]
    asked = set(map(plain, [*table.layout.named, *(others if len(others) == 1 else ())]))
    if table.layout.transpose and plain(column) in map(plain, others):
        # Turning made up the name of the IDs, and the sheet uses that name for something else.
        roles = {key if name == column else name: role for name, role in table.roles.items()}
        table, column = (
            replace(table, frame=table.frame.rename(columns={column: key}), roles=roles),
            key,
        )
    # The key adds nothing to the data's IDs, unless it names a subject with several samples.
    is_shared = len(set(rows[rows >= 0])) < np.sum(rows >= 0)
    if plain(column) == plain(key) or not (is_shared or plain(key) in asked):
        facts = facts.drop(columns=key)
    facts = _without_namesakes(facts, table, asked)
    roles = {column: table.roles.get(column, Role.ID)} | dict.fromkeys({key} & {*facts}, Role.ID)
    free = [name for name in facts.columns if name != key and not name.endswith(" (metadata)")]
    if len(free) == 1 and (len(others) == 1 or not table.having(Role.SHEET, Role.TARGET)):
        roles |= dict.fromkeys(table.having(Role.TARGET), Role.SHEET) | {free[0]: Role.TARGET}
    return table.with_facts(facts).with_roles(roles).decided(join_on=key)


def _without_namesakes(facts: pd.DataFrame, table: FileTable, asked: set[str]) -> pd.DataFrame:
    """The data's own column of the same name stands, unless a flag asks for it.

    The sheet's is then kept under a new name, if it says something else.
    """
    for name, own in match_names(facts.columns, table.names, table.name).items():
        if plain(name) in asked:
            facts = facts.rename(columns={name: own})
        elif ((table.texts(own) == facts[name]) | (facts[name] == "")).all():
            facts = facts.drop(columns=name)
        else:
            facts = facts.rename(columns={name: f"{name} (metadata)"})
    return facts


class _Pair(NamedTuple):
    """A column of the data, one of the sheet, and each sample's row in the sheet or else −1."""

    column: str
    key: str
    rows: Indices


def _best_pair(table: FileTable, sheet: SampleSheet) -> _Pair:
    ours = _possible_ids(table, sheet)
    found = list(_pairs(table, ours, sheet, rows_for))
    # A folder's classes match those of its sheet, but that does not join the samples.
    if all(2 * sheet.frame[pair.key].nunique() <= len(sheet.frame) for _, pair in found):
        found = list(_pairs(table, ours, sheet, rows_within)) or found
    if not found:
        some = next((texts[:3].tolist() for texts in ours.values()), ["none"])
        theirs = sheet.frame[sheet.keys[0]][:3].tolist()
        raise InputError(
            f"Too few IDs of {table.name} ({listed(some)}, ...) are in {sheet.name} "
            f"({listed(theirs)}, ...). Each needs a column of the same sample IDs; "
            "see --join-on, --transpose and --columns."
        )
    highest = max(merit for merit, _ in found)
    best = [pair for merit, pair in found if merit == highest]
    if any((pair.rows != best[0].rows).any() for pair in best):
        names = dict.fromkeys(name for pair in best for name in (pair.column, pair.key))
        raise InputError(
            f"{table.name} and {sheet.name} could be joined by {quoted(names)}, with different "
            "results. Name the column of IDs with --join-on."
        )
    return best[0]


def _pairs(
    table: FileTable,
    ours: dict[str, Texts],
    sheet: SampleSheet,
    match: Callable[[Texts, Texts], Indices],
) -> Iterator[tuple[tuple[bool, int, bool], _Pair]]:
    """Each with its merit: text under a name like an ID's is best, and then the most matches."""
    for (column, texts), key in product(ours.items(), sheet.keys):
        are_numbers = are_numerals(texts)
        is_id = table.roles.get(column) is Role.ID or may_name_samples(column)
        is_meant = (
            (plain(column) == plain(key) and not Name.NONE.fits(key))
            or table.layout.join_on
            or (is_id and sheet.is_key(key))
        )
        if are_numbers and not is_meant:
            continue
        rows = match(texts, sheet.frame[key].to_numpy())
        count = len(set(rows[rows >= 0]))
        if count >= max(min(2, len(texts)), min(len(set(texts)), len(sheet.frame)) / 2):
            is_named = not are_numbers and (is_id or may_name_samples(key))
            yield (is_named, count, not are_numbers), _Pair(column, key, rows)


def _possible_ids(table: FileTable, sheet: SampleSheet) -> dict[str, Texts]:
    asked = table.layout.join_on
    if asked and (not sheet.is_key_named or table.look_for(asked)):
        names = [table.find(asked, "--join-on")]
    else:
        shared = match_names(sheet.keys, table.names, table.name).values()
        names = [*table.having(Role.ID, Role.SHEET, Role.GROUP), *shared, *table.worded]
        names += filter(may_name_samples, table.names[:100])
        names += table.names[:1] if sheet.is_key_named and table.has_names else []
    return {name: table.texts(name) for name in list(dict.fromkeys(names))[:_MOST_KEYS]}
