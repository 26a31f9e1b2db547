"""Labels and groups from a second file, joined by the samples' IDs and never by their order."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from ksda._utils.arrays import Indices
from ksda._utils.validation import InputError
from ksda.inputs import cells
from ksda.inputs.families import Family, families_of
from ksda.inputs.files.id_spellings import Texts, are_numerals, rows_for, rows_within, stems
from ksda.inputs.files.opening import readable, reader_for
from ksda.inputs.formats import geo
from ksda.inputs.ids import is_named_like_an_id
from ksda.inputs.sheet import Hints, Sheet, listed, plain, told_apart

_MOST_KEYS = 30  # columns tried on each side


@dataclass(frozen=True, eq=False)
class Metadata:
    """A sample sheet, with every cell as text. `keys` are the columns that could hold the IDs."""

    path: Path
    frame: pd.DataFrame
    keys: list[str]
    is_key_named: bool  # by --join-on

    @classmethod
    def read(cls, path: Path, hints: Hints) -> Self:
        path, own = readable(path), Hints(encoding=hints.encoding)
        if (reader := reader_for(path)) is geo.open_geo:
            frame = geo.read_samples(path, own)[0]
        else:
            sheet = told_apart(reader(path, own))
            # Without a header the names are 1, 2 and so on, which the data file may use too.
            names = [name * sheet.has_header for name in sheet.names]
            frame = pd.concat(sheet.read(range(len(names)), whole=True))
            frame = frame.rename(columns={p: n or f"column {p + 1}" for p, n in enumerate(names)})
        frame = pd.DataFrame({name: cells.texts(frame[name]) for name in frame}, dtype=object)
        frame = frame[~frame.iloc[:, 0].str.startswith("#q2:")]  # QIIME's row of types
        keys = sorted(map(str, frame), key=lambda name: -frame[name].nunique())[:_MOST_KEYS]
        named = [str(name) for name in frame if plain(str(name)) == plain(hints.join_on or "")]
        return cls(path, frame, named or keys, bool(named))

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
        is_first = key == self.frame.columns[0] and not key.startswith("column ")
        return is_first or is_named_like_an_id(key)


def joined(sheet: Sheet, metadata: Metadata, hints: Hints, named: Collection[str]) -> Sheet:
    """With the metadata's columns as extras. `named` are the columns that flags ask for."""
    ours = _possible_ids(sheet, metadata, hints.join_on)
    place, key, rows = _best_pair(sheet, ours, metadata, hints.join_on)
    texts, frame, ids = ours[place], metadata.frame, metadata.frame[key]
    distinct = frame[ids.isin(ids.iloc[rows[rows >= 0]])].drop_duplicates()
    if len(twice := distinct[key][distinct[key].duplicated()]):
        raise InputError(
            f"{metadata.path} has different rows for the ID {twice.iloc[0]!r} in {key!r}. "
            "Keep one, or name another column in --join-on."
        )
    extras = frame.reset_index(drop=True).reindex(rows)
    others = [str(name) for name in extras if name != key]
    sole = others[0] if len(others) == 1 else None
    asked = set(map(plain, [*named, sole or ""]))
    if (own_name := plain(sheet.names[place])) in map(plain, others) and sheet.is_turned:
        sheet = replace(sheet, names=[key if p == place else n for p, n in enumerate(sheet.names)])
        own_name = plain(key)
    # The key adds nothing to the data's IDs, unless it names a subject with several samples.
    is_shared = len(set(rows[rows >= 0])) < np.sum(rows >= 0)
    if own_name == plain(key) or not (is_shared or plain(key) in asked):
        extras = extras.drop(columns=key)
    extras, namesakes = _without_namesakes(extras, sheet, asked)
    free = [name for name in extras if name != key and name not in namesakes]
    target = sole or (str(free[0]) if len(free) == 1 and not sheet.n_extras else None)
    notes = [f"joined {metadata.path.name} by its column {key!r}; see --join-on"]
    if n_spare := ids[ids != ""].nunique() - distinct[key].nunique():
        spare = ids[~ids.isin(distinct[key]) & (ids != "")].unique().tolist()
        notes.append(f"left out {n_spare} sample(s) that only the metadata has: {listed(spare, 6)}")
    if len(alone := texts[rows < 0]):
        some = listed(pd.unique(alone), 6)
        notes.append(f"joined nothing to {len(alone)} sample(s) that the metadata lacks: {some}")
    sheet.notes.extend(notes)
    sheet = replace(sheet, declared={place: "ID"} | sheet.declared).with_extras(extras, target)
    if key in extras and key in sheet.names[sheet.width :]:
        return replace(sheet, declared=sheet.declared | {sheet.names.index(key): "ID"})
    return sheet


def _without_namesakes(
    extras: pd.DataFrame, sheet: Sheet, asked: set[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The data's own column of the same name stands, unless it is to be the labels or the groups.

    The metadata's is then kept under a new name if it says something else. Those names come second.
    """
    own = {plain(name): p for p, name in enumerate(sheet.names) if plain(name) not in asked}
    places = {str(name): own[plain(str(name))] for name in extras if plain(str(name)) in own}
    is_read = {name: p for name, p in places.items() if sheet.matrix is None or p >= sheet.width}
    columns = sheet.columns(sorted(set(is_read.values()))) if is_read else pd.DataFrame()
    same = [
        name
        for name, place in is_read.items()
        if ((cells.texts(columns[place]) == cells.texts(extras[name])) | extras[name].isna()).all()
    ]
    renamed = {name: f"{name} (metadata)" for name in places if name not in same}
    return extras.drop(columns=same).rename(columns=renamed), list(renamed.values())


def _best_pair(
    sheet: Sheet, ours: dict[int, Texts], metadata: Metadata, asked: str | None
) -> tuple[int, str, Indices]:
    """The two columns of IDs that match best, and each sample's row in the metadata, or −1.

    Text under a name like an ID's is preferred, and after that the pair with the most matches.
    """

    def pairs(match: Callable[[Texts, Texts], Indices]) -> Iterator[tuple[Any, int, str, Indices]]:
        for (place, texts), key in product(ours.items(), metadata.keys):
            name, are_numbers = sheet.names[place], are_numerals(texts)
            is_id = sheet.declared.get(place) == "ID" or is_named_like_an_id(name)
            is_alike = plain(name) == plain(key)
            if are_numbers and not (is_alike or asked or (is_id and metadata.is_key(key))):
                continue
            rows = match(texts, metadata.frame[key].to_numpy())
            count = len(set(rows[rows >= 0]))
            if count >= min(2, len(texts)) and 2 * count >= min(
                len(set(texts)), len(metadata.frame)
            ):
                is_named = not are_numbers and (is_id or is_named_like_an_id(key))
                yield (is_named, count, not are_numbers), place, key, rows

    found = list(pairs(rows_for))
    # A folder's classes match those of its sheet, but that does not join the samples.
    if all(_is_coarse(metadata.frame[key]) for _, _, key, _ in found):
        found = list(pairs(rows_within)) or found
    if not found:
        some = next((texts[:3].tolist() for texts in ours.values()), ["none"])
        theirs = metadata.frame[metadata.keys[0]][:3].tolist()
        raise InputError(
            f"Too few IDs of {sheet.path} ({listed(some)}, ...) are in {metadata.path} "
            f"({listed(theirs)}, ...). Each needs a column of the same sample IDs; "
            "see --join-on, --transpose and --columns."
        )
    best = [entry[1:] for entry in found if entry[0] == max(entry[0] for entry in found)]
    if any((rows != best[0][2]).any() for _, _, rows in best):
        names = dict.fromkeys(repr(name) for p, key, _ in best for name in (sheet.names[p], key))
        raise InputError(
            f"{sheet.path} and {metadata.path} could be joined by {listed(names)}, with different "
            "results. Name the column of IDs with --join-on."
        )
    return best[0]


def _possible_ids(sheet: Sheet, metadata: Metadata, asked: str | None) -> dict[int, Texts]:
    kinds: dict[Any, str] = {p: dtype.kind for p, dtype in next(sheet.read()).dtypes.items()}
    if asked and (not metadata.is_key_named or plain(asked) in map(plain, sheet.names)):
        places = [sheet.find(asked, "--join-on")]
    else:
        shared = set(map(plain, metadata.keys))
        places = list(sheet.declared) + [
            place
            for place, name in enumerate(sheet.names)
            if kinds.get(place) == "O" or plain(name) in shared or is_named_like_an_id(name)
        ]
        places += [0] * (metadata.is_key_named and sheet.has_header)
    places = [place for place in dict.fromkeys(places) if place in kinds][:_MOST_KEYS]
    columns = sheet.columns(places)
    return {place: cells.texts(columns[place]) for place in places}


def _is_coarse(ids: "pd.Series[Any]") -> bool:
    return 2 * ids.nunique() <= len(ids)
