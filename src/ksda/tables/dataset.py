"""A labelled data set, read from any kind of file."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Mask
from ksda._utils.errors import InputError
from ksda._utils.scratch import new_matrix
from ksda.data import cells
from ksda.data.sheet import Hints, Sheet, listed, match_names, plain
from ksda.representations.columns import ColumnEncoder, Tally
from ksda.tables import columns
from ksda.tables.formats.arrays import open_npy
from ksda.tables.opening import open_sheet

_NO_LABEL = ("", "?", "#N/A")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")


@dataclass(frozen=True)
class Roles:
    """Columns that the user named."""

    target: str | None = None
    groups: str | None = None
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()
    groups_if_present: str | None = None


@dataclass(frozen=True, eq=False)
class Dataset:
    """X holds the encoder's features, with NaN where a number is missing."""

    X: Floats
    y: NDArray[Any]
    groups: NDArray[Any] | None
    target: str
    encoder: ColumnEncoder
    left_out: dict[str, str]  # the reason, by column
    n_unlabelled: int
    tally: Tally
    notes: list[str]
    shape: tuple[int, ...] | None


def read_dataset(path: Path, roles: Roles, hints: Hints | None = None) -> Dataset:
    hints = hints or Hints()
    if path.suffix.lower() == ".npy" and (roles.target or "").lower().endswith(".npy"):
        sheet, roles = open_npy(path, hints, Path(roles.target or "")), replace(roles, target=None)
    else:
        sheet = open_sheet(path, hints)
    target, groups = _label_places(sheet, roles)
    ignored, kept, as_text = (
        {sheet.find(name, f"--{flag}") for name in getattr(roles, flag)}
        for flag in ("ignore", "keep", "categorical")
    )
    labelling = [target] if groups is None else [target, groups]
    as_typed = {*labelling, *as_text}
    first, non_numeric, is_whole = _first_pass(sheet, as_typed)
    labels = cells.texts(non_numeric[target])
    is_labelled = ~pd.Series(labels, dtype=object).isin(_NO_LABEL).to_numpy()
    y = _typed(labels[is_labelled], sheet, target)
    non_numeric = _rows(non_numeric, is_labelled)

    left_out = dict.fromkeys(ignored - set(labelling), "ignored")
    kinds: dict[int, list[str] | None] = {}
    asked = dict.fromkeys(kept, "keep") | dict.fromkeys(as_text, "categorical")
    for place, values in _candidates(sheet, first, is_labelled, {*labelling, *ignored}):
        kind = columns.decide_kind(
            sheet, place, asked.get(place), non_numeric.get(place), values, is_whole
        )
        if isinstance(kind, str):
            left_out[place] = kind
        else:
            kinds[place] = kind

    encoder, tally = _encoder(sheet, kinds, target), Tally()
    X = _features(
        sheet, [first] if is_whole else sheet.blocks(as_typed, True), is_labelled, encoder, tally
    )
    return Dataset(
        X,
        y,
        None if groups is None else _groups(non_numeric[groups], groups, sheet),
        sheet.names[target],
        encoder.filling_from(X),
        {
            sheet.names[place] or f"column {place + 1}": why
            for place, why in sorted(left_out.items())
        },
        int(np.sum(~is_labelled)),
        tally,
        list(dict.fromkeys(sheet.notes)),
        sheet.picture or sheet.shape,
    )


def _label_places(sheet: Sheet, roles: Roles) -> tuple[int, int | None]:
    if len(sheet.names) < 2:
        raise InputError(
            f"{sheet.path} has only one column. If its cells are set apart by something unusual, "
            "give --delimiter."
        )
    group_name = roles.groups or (
        roles.groups_if_present if roles.groups_if_present in sheet.names else None
    )
    groups = None if group_name is None else sheet.find(group_name, "--groups")
    name = roles.target or sheet.usual_target
    if name is None and sheet.n_extras > 1 + (groups is not None):
        raise InputError(
            f"Name the labels in {sheet.path} with --target: {listed(sheet.names[sheet.width :])}."
        )
    last = len(sheet.names) - 1
    target = (last - (groups == last)) if name is None else sheet.find(name, "--target")
    if target == groups:
        raise InputError("--target and --groups name the same column.")
    return target, groups


def _first_pass(sheet: Sheet, as_typed: set[int]) -> tuple[pd.DataFrame, pd.DataFrame, bool]:
    """The first block, all rows of the columns that are not plain numbers, and if that was all."""
    blocks = sheet.blocks(as_typed, True)
    first = next(blocks, None)
    if first is None:
        raise InputError(f"{sheet.path} has no rows of data.")
    places = [
        p for p, dtype in enumerate(first.dtypes) if p in as_typed or dtype.kind not in "biuf"
    ]
    parts = [first[places], *(block[places].copy() for block in blocks)]
    return first, pd.concat(parts), len(parts) == 1


def _candidates(
    sheet: Sheet, first: pd.DataFrame, is_labelled: Mask, taken: set[int]
) -> Iterable[tuple[int, Floats]]:
    """Each possible feature, with its values in the first block if they are plain numbers."""
    is_plain = np.array([dtype.kind in "biuf" for dtype in first.dtypes]) & sheet.may_hold_ids
    rows = _rows(first, is_labelled[: len(first)]).iloc[:, is_plain]
    values = iter(rows.to_numpy(dtype=np.float64).T)
    for place in range(sheet.width):
        own = next(values) if is_plain[place] else np.empty(0)
        if place not in taken:
            yield place, own


def _rows(frame: pd.DataFrame, wanted: Mask) -> pd.DataFrame:
    return frame if wanted.all() else frame[wanted]


def _encoder(sheet: Sheet, kinds: dict[int, list[str] | None], target: int) -> ColumnEncoder:
    if not kinds:
        raise InputError(
            f"{sheet.path} has no feature columns besides {sheet.names[target]!r}. "
            "Name any that looks like an ID, but is not, in --keep."
        )
    places = sorted(kinds, key=lambda place: kinds[place] is not None)
    names = [sheet.names[place] for place in places]
    match_names(names, sheet.names, sheet.path)  # refuses a name that is used twice
    categories = {sheet.names[place]: known for place, known in kinds.items() if known is not None}
    return ColumnEncoder(
        names,
        categories,
        sheet.has_header,
        places,
        sheet.width,
        target,
        np.empty(0),
        sheet.picture,
        sheet.decimal,
    )


def _features(
    sheet: Sheet,
    blocks: Iterable[pd.DataFrame],
    is_labelled: Mask,
    encoder: ColumnEncoder,
    tally: Tally,
) -> Floats:
    X, n_seen, n_kept = new_matrix(int(is_labelled.sum()), len(encoder.sources)), 0, 0
    for block in blocks:
        rows = _rows(block, is_labelled[n_seen : n_seen + len(block)])
        X[n_kept : n_kept + len(rows)] = encoder.read(rows, encoder.places, sheet, tally)
        n_seen, n_kept = n_seen + len(block), n_kept + len(rows)
    return X


def _typed(labels: NDArray[Any], sheet: Sheet, target: int) -> NDArray[Any]:
    """Text as typed, or integers if every label prints as one."""
    codes, names = pd.factorize(labels)
    where = f"Column {sheet.names[target]!r} of {sheet.path}"
    if sheet.picture is not None and len(names) < 2:
        raise InputError(
            f"{sheet.path} needs a subfolder of images for each of two or more classes."
        )
    if len(names) < 2:
        raise InputError(f"{where} holds {len(names)} class(es), and two are needed. See --target.")
    if len(names) > max(20, len(labels) / 2) or max(map(len, names)) > 1000:
        raise InputError(
            f"{where} has {len(names)} different values in {len(labels)} rows, so it does not "
            "look like class labels. Name those with --target."
        )
    spellings = Counter(map(_spelling, names))
    if alike := [repr(name) for name in names if spellings[_spelling(name)] > 1]:
        warnings.warn(
            f"The labels {listed(alike)} look alike, but count as different classes.", stacklevel=3
        )
    if all(map(_INTEGER.fullmatch, names)):
        return np.array([int(name) for name in names])[codes]
    return np.array(list(names))[codes]


def _spelling(label: str) -> object:
    return cells.number(label, ".") if cells.is_number(label) and "," not in label else plain(label)


def _groups(column: "pd.Series[Any]", place: int, sheet: Sheet) -> NDArray[Any]:
    groups = cells.texts(column)
    if (groups == "").any():
        row = column.index[int(np.argmax(groups == ""))]
        raise InputError(
            f"{sheet.at(row, place)}: the group is missing. Fill it, or remove the row."
        )
    return np.asarray(pd.factorize(groups, sort=True)[0])
