"""Sample sheets, which are joined by the samples' IDs and never by their order.

Neither file says which column has the IDs. So every likely column of the data is tried against
every likely one of the sheet, and the pair that matches best is taken. A table with a sample in
each column has its IDs in its header, and there the sheet also shows which columns are the samples.
"""

import shlex
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import chain, product
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from ksda._utils.arrays import Indices, Texts
from ksda._utils.guards import InputError
from ksda.data.names import Name, match_names, may_name_samples, plain
from ksda.data.notes import listed, quoted
from ksda.data.table import Role
from ksda.io import sample_ids
from ksda.io.layout import FileTable, Layout, wrong_flag
from ksda.io.sample_ids import Family, are_numerals, rows_for

_MOST_KEYS = 30  # columns tried on each side


@dataclass(frozen=True, eq=False)
class SampleSheet:
    """The table of --metadata, with every cell as text. Its `keys` could hold the IDs."""

    name: str
    frame: pd.DataFrame
    keys: list[str]
    is_key_named: bool  # by --join-on

    @classmethod
    def of(cls, table: FileTable, layout: Layout) -> Self:
        """Its keys are the column that --join-on names, or else those with the most values."""
        facts = table.names
        if table.is_arranged and table.having(Role.SHEET, Role.TARGET):  # GEO's has probes too
            facts = table.having(Role.ID, Role.SHEET, Role.TARGET)
        # Without a header the names are 1, 2 and so on, which the data file may use too.
        prefix = "" if table.has_names else "column "
        texts = {prefix + name: table.texts(name) for name in facts}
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
        return any(_n_found(rows) >= needed for rows in found)

    def families(self, names: list[str], *, allows_numbers: bool) -> list[Family]:
        """The families of columns that hold the IDs of whichever key fits best.

        A number is found in many a feature's name, such as gene_1, so it counts only if allowed.
        """
        found = [
            sample_ids.families_of(names, sample_ids.stems(self.frame[key]))
            for key in filter(self.is_key, self.keys)
            if 2 * self.frame[key].nunique() >= min(len(names), len(self.frame))
            and (allows_numbers or not are_numerals(self.frame[key].to_numpy()))
        ]
        return max(found, key=lambda own: max((len(f.samples) for f in own), default=0), default=[])

    def is_key(self, key: str) -> bool:
        """Whether to trust a match with this column.

        Numbers, such as ages or an index, can match by accident. They count only if --join-on names
        them, if they are named like IDs, or if they are the first column and have a name.
        """
        if self.is_key_named or not are_numerals(self.frame[key].to_numpy()):
            return True
        is_first = key == self.frame.columns[0] and not Name.NONE.fits(key)
        return is_first or may_name_samples(key)


def _with_one_hot_joined(frame: pd.DataFrame) -> pd.DataFrame:
    """A sheet that has only IDs and a column of 0 and 1 for each class gets one column `class`."""
    marks = frame.iloc[:, 1:]
    is_set, are_flags = marks == "1", marks.isin(["0", "1"]).all(axis=None)
    if marks.shape[1] < 2 or not are_flags or is_set.sum(axis=1).max() > 1:
        return frame
    labels = is_set.idxmax(axis=1).where(is_set.any(axis=1), "")
    return frame.iloc[:, :1].assign(**{"class": labels})


def choose_family(table: FileTable, sheet: SampleSheet | None) -> Family | None:
    """Which columns of a turned table are the samples. None if they are named by their IDs alone.

    A table may have several families of columns, each with one column for every sample:

        Protein   Intensity K01   Intensity K02   LFQ intensity K01   LFQ intensity K02

    The text of --columns chooses among them. So does the text that a model remembers, unless the
    file does not have it. Without either, the sheet's IDs must show just one family.
    """
    layout = table.layout
    text = layout.columns or (layout.trained.columns if layout.trained else None)
    named = sample_ids.family_with(text, table.names) if text else Family("", {})
    if layout.columns and not named.samples:
        families = [] if sheet is None else sheet.families(table.names, allows_numbers=True)
        texts = [family.text for family in families]
        known = listed(list(map(repr, texts)) or table.names, 20)
        reason = f"no sample column of {table.name} has {text!r} in its name. It has {known}."
        raise wrong_flag("columns", reason, texts)
    if sheet is None or not table.has_names:
        return named if named.samples else None
    if not layout.columns and sheet.matches(table.names):
        return None
    families = sheet.families(table.names, allows_numbers=bool(text or layout.transpose))
    if text and named.samples:
        # "Intensity" is part of "LFQ intensity" too, so a family of just that text comes first.
        exact = [family for family in families if plain(family.text) == plain(text)]
        within = [family for family in families if family.samples.keys() <= named.samples.keys()]
        families = exact or within or [named]
    if len(families) > 1:
        # Software reports its most processed intensities last.
        texts = [family.text for family in families]
        example = next((text for text in texts[::-1] if "intensity" in text.lower()), texts[0])
        raise InputError(
            f"{table.name} has {len(families)} families of columns, each with one for every "
            f"sample: {quoted(texts, 20)}. Choose one, as in --columns {shlex.quote(example)}. If "
            "they are replicates, give the metadata a row for each column.",
            columns=texts,
        )
    return families[0] if families else None


def joined(table: FileTable, sheet: SampleSheet) -> FileTable:
    """With the sheet's columns as facts about the samples.

    A row that the sheet has twice does no harm, but two different rows for one sample are an error.
    Samples that only one of the files has are named in notes.
    """
    table = table.whole()
    column, key, rows = _best_pair(table, sheet)
    frame, ids = sheet.frame, sheet.frame[key]
    matched = frame[ids.isin(ids.iloc[rows[rows >= 0]])].drop_duplicates()
    if len(twice := matched[key][matched[key].duplicated()]):
        raise InputError(
            f"{sheet.name} has different rows for the ID {twice.iloc[0]!r} in {key!r}. "
            "Keep one, or name another column in --join-on.",
            join_on=sheet.keys,
        )
    table.note("joined", names=[repr(key)], value=Path(sheet.name).name)
    spare = ids[~ids.isin(matched[key]) & (ids != "")].unique()
    table.note("only in sheet", len(spare), samples=spare.tolist())
    alone = table.texts(column)[rows < 0]
    table.note("not in sheet", len(alone), samples=pd.unique(alone).tolist())

    facts = frame.reindex(rows).fillna("").reset_index(drop=True)
    others = [name for name in frame.columns if name != key]
    asked = set(map(plain, [*table.layout.named, *(others if len(others) == 1 else ())]))
    if table.layout.transpose and plain(column) in map(plain, others):
        # Turning made up the name of the IDs, and the sheet uses that name for something else.
        roles = {key if name == column else name: role for name, role in table.roles.items()}
        table = replace(table, frame=table.frame.rename(columns={column: key}), roles=roles)
        column = key
    # The key adds nothing to the data's IDs, unless it names a subject with several samples.
    is_shared = _n_found(rows) < np.sum(rows >= 0)
    if plain(column) == plain(key) or not (is_shared or plain(key) in asked):
        facts = facts.drop(columns=key)
    facts = _without_namesakes(facts, table, asked)
    # A sheet that adds just one column was given for its labels. That column takes the place of any
    # that the format offered, such as a folder's classes, only if the sheet has no others.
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


def _best_pair(table: FileTable, sheet: SampleSheet) -> tuple[str, str, Indices]:
    """The data's column of IDs, the sheet's, and each sample's row in the sheet or else −1.

    IDs are first matched as wholes, and then within longer names. If two pairs of columns match
    equally well but would join different rows, the user must choose.
    """
    ours, theirs = _possible_ids(table, sheet), sheet.frame

    def is_meant(column: str, key: str) -> bool:
        """Numbers, such as ages or an index, can match by accident, so a name must vouch."""
        is_same = plain(column) == plain(key) and not Name.NONE.fits(key)
        is_vouched = is_same or (is_id(column) and sheet.is_key(key))
        return is_vouched or bool(table.layout.join_on) or not are_numerals(ours[column])

    def is_id(column: str) -> bool:
        return table.roles.get(column) is Role.ID or may_name_samples(column)

    def matched(match: Callable[[Texts, Texts], Indices]) -> dict[tuple[str, str], Indices]:
        """The pairs of columns in which half of the shorter list of IDs is found."""
        found = {}
        for column, key in product(ours, sheet.keys):
            texts = ours[column]
            rows = match(texts, theirs[key].to_numpy()) if is_meant(column, key) else np.arange(0)
            if _n_found(rows) >= max(min(2, len(texts)), min(len(set(texts)), len(theirs)) / 2):
                found[column, key] = rows
        return found

    def merit(pair: tuple[str, str]) -> tuple[bool, int, bool]:
        """Text under a name like an ID's is best, and then the most matches."""
        is_text = not are_numerals(ours[pair[0]])
        is_named = is_id(pair[0]) or may_name_samples(pair[1])
        return is_text and is_named, _n_found(found[pair]), is_text

    found = matched(rows_for)
    # A folder's classes match the classes in its sheet, but that does not join the samples. So if
    # only columns of few values have matched, the IDs are looked for within longer names.
    if all(2 * theirs[key].nunique() <= len(theirs) for _, key in found):
        found = matched(sample_ids.rows_within) or found
    if not found:
        some = next((texts[:3].tolist() for texts in ours.values()), ["none"])
        raise InputError(
            f"Too few IDs of {table.name} ({listed(some)}, ...) are in {sheet.name} "
            f"({listed(theirs[sheet.keys[0]][:3])}, ...). Each needs a column of the same sample "
            "IDs; see --join-on, --transpose and --columns.",
            join_on=sheet.keys,
            transpose=[True],
            columns=[],
        )
    best = max(found, key=merit)
    rivals = [pair for pair in found if merit(pair) == merit(best)]
    if any((found[pair] != found[best]).any() for pair in rivals):
        names = dict.fromkeys(chain(*rivals))
        raise InputError(
            f"{table.name} and {sheet.name} could be joined by "
            f"{quoted(names)}, with different results. Name the column of "
            "IDs with --join-on.",
            join_on=names,
        )
    return *best, found[best]


def _n_found(rows: Indices) -> int:
    """How many different rows of the sheet were matched."""
    return len(set(rows[rows >= 0]))


def _possible_ids(table: FileTable, sheet: SampleSheet) -> dict[str, Texts]:
    """The data's columns that are worth trying, the likeliest first."""
    asked = table.layout.join_on
    # --join-on may name the data's column, the sheet's, or both.
    if asked and (not sheet.is_key_named or table.look_for(asked)):
        names = [table.find(asked, "join_on")]
    else:
        shared = match_names(sheet.keys, table.names, table.name).values()
        names = [*table.having(Role.ID, Role.SHEET, Role.GROUP), *shared, *table.worded]
        names += filter(may_name_samples, table.names[:100])
        names += table.names[:1] if sheet.is_key_named and table.has_names else []
    return {name: table.texts(name) for name in list(dict.fromkeys(names))[:_MOST_KEYS]}
