"""Labels and groups from a second file, joined by the samples' IDs and never by their order."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils.arrays import Indices
from ksda._utils.errors import InputError
from ksda.inputs import cells
from ksda.inputs.files.opening import readable, reader_for
from ksda.inputs.formats import geo
from ksda.inputs.ids import is_named_like_an_id
from ksda.inputs.sheet import Hints, Sheet, listed, plain, told_apart

_FILE_NAME = re.compile(r".*[/\\]|\.(bam|cel|mzml|mzxml|cdf|raw|spc|png|jpe?g|tiff?|bmp)$", re.I)
_MOST_KEYS = 30  # columns tried on each side

Texts = NDArray[Any]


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
        found = (_rows_for(given, self.frame[key].to_numpy()) for key in filter(self.is_key, keys))
        return any(len(set(rows[rows >= 0])) >= needed for rows in found)

    def is_key(self, key: str) -> bool:
        """Whether to trust a match. Numbers, such as ages or an index, can match by accident."""
        if self.is_key_named or not all(map(cells.is_number, filter(None, self.frame[key][:50]))):
            return True
        is_first = key == self.frame.columns[0] and not key.startswith("column ")
        return is_first or is_named_like_an_id(key)


def joined(sheet: Sheet, metadata: Metadata, hints: Hints, named: Collection[str]) -> Sheet:
    """With the metadata's columns as extras. `named` are the columns that flags ask for."""
    place, key, rows = _best_pair(sheet, metadata, hints.join_on)
    frame, ids = metadata.frame, metadata.frame[key]
    distinct = frame[ids.isin(ids.iloc[rows[rows >= 0]])].drop_duplicates()
    if len(twice := distinct[key][distinct[key].duplicated()]):
        raise InputError(
            f"{metadata.path} has different rows for the ID {twice.iloc[0]!r} in {key!r}. "
            "Keep one, or name another column in --join-on."
        )
    extras = frame.drop(columns=key).reset_index(drop=True).reindex(rows)
    sole = str(extras.columns[0]) if extras.shape[1] == 1 else None
    # The data's own column of the same name stands, unless it is to be the labels or the groups.
    own, asked = set(map(plain, sheet.names)), set(map(plain, [*named, sole or ""]))
    extras = extras[[name for name in extras if plain(str(name)) not in own - asked]]
    notes = [f"joined {metadata.path} by its column {key!r}; see --join-on"]
    if n_spare := ids[ids != ""].nunique() - distinct[key].nunique():
        spare = ids[~ids.isin(distinct[key]) & (ids != "")].unique().tolist()
        notes.append(f"left out {n_spare} sample(s) that only the metadata has: {listed(spare, 6)}")
    if n_alone := int(np.sum(rows < 0)):
        notes.append(f"joined nothing to {n_alone} sample(s) that the metadata lacks")
    sheet.notes.extend(notes)
    return replace(sheet, declared={place: "ID"} | sheet.declared).with_extras(extras, sole)


def _best_pair(sheet: Sheet, metadata: Metadata, asked: str | None) -> tuple[int, str, Indices]:
    """The two columns of IDs that match best, and each sample's row in the metadata, or −1.

    Text under a name like an ID's is preferred, and after that the pair with the most matches.
    """
    ours, found = _possible_ids(sheet, metadata, asked), []
    for place, texts in ours.items():
        name = sheet.names[place]
        are_numbers = all(map(cells.is_number, filter(None, texts[:50])))
        is_id = sheet.declared.get(place) == "ID" or is_named_like_an_id(name)
        for key in metadata.keys:
            is_alike = plain(name) == plain(key)
            if are_numbers and not (is_alike or asked or (is_id and metadata.is_key(key))):
                continue
            rows = _rows_for(texts, metadata.frame[key].to_numpy())
            count = len(set(rows[rows >= 0]))
            if count > 1 and 2 * count >= min(len(set(texts)), len(metadata.frame)):
                is_named = not are_numbers and (is_id or is_named_like_an_id(key))
                found.append(((is_named, count, not are_numbers), place, key, rows))
    if not found:
        some = next((texts[:3].tolist() for texts in ours.values()), ["none"])
        theirs = metadata.frame[metadata.keys[0]][:3].tolist()
        raise InputError(
            f"Too few IDs of {sheet.path} ({listed(some)}, ...) are in {metadata.path} "
            f"({listed(theirs)}, ...). Each needs a column of the same sample IDs; "
            "see --join-on and --transpose."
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


def _rows_for(wanted: Texts, ids: Texts) -> Indices:
    """Each wanted ID's row, or −1. Another spelling counts if only one on each side has it."""
    exact = {text: row for row, text in enumerate(ids) if text}
    unmatched = {text for text in wanted if text and text not in exact}
    spare = exact.keys() - set(wanted) if unmatched else set()
    ours, theirs = ({text: _respelled(text) for text in side} for side in (unmatched, spare))
    counts = Counter([*ours.values(), *theirs.values()])
    loose = {spelling: exact[text] for text, spelling in theirs.items() if counts[spelling] == 2}
    return np.array(
        [exact.get(text, loose.get(ours.get(text, "?"), -1)) for text in wanted], np.intp
    )


def _respelled(text: str) -> str:
    """R writes 1-a as X1.a, Excel drops leading zeros, and instruments add a folder or a suffix."""
    text = re.sub(r"[\W_]+", ".", _FILE_NAME.sub("", text).casefold())
    return re.sub(r"^x?0*(?=\d)", "", text)
