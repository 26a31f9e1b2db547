"""A file's labels, groups and weights, and which of its rows are used."""

import re
import shlex
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Mask
from ksda._utils.validation import InputError, NoLabelsError
from ksda.inputs import cells
from ksda.inputs.numbers import checked_numbers
from ksda.inputs.sheet import Hints, Sheet, listed, plain

_NO_LABEL = {"", "?"} | cells.SPREADSHEET_ERRORS
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_LINEAGE = re.compile(r"\b[dk]__|^(root|bacteria|archaea|eukaryota|fungi)(\(\d+\))?[;|]", re.I)
_CONTROL = re.compile(
    r"(.*[ _.-])?([a-z]?qcs?|blanks?|blk|pool(ed|s)?|quality[ _-]?controls?|ntc)([ _.\d-].*)?",
    re.I | re.S,
)
_UNKNOWN = re.compile(
    r"n[./]?a\.?|nan|null|<na>|-+|-9+|-?999+|unknown|unk|undetermined|no data|missing(: .*)?|"
    r"not[ _]?(available|applicable|provided|collected|reported|recorded|known|determined)",
    re.I,
)


@dataclass(frozen=True)
class Choice:
    """The classes to keep, if not all, and those to drop."""

    kept: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()

    @classmethod
    def asked(cls, hints: Hints, labels: NDArray[Any], sheet: Sheet) -> "Choice":
        """What --classes and --drop-class ask for, with each class spelled as in the file."""
        known = list(pd.unique(labels[_are_labels(labels)]))
        return cls(
            _find_classes(hints.classes, known, f"--classes: {sheet.path}"),
            _find_classes(hints.drop_class, known, f"--drop-class: {sheet.path}"),
        )

    def allows(self, labels: NDArray[Any]) -> Mask:
        column = pd.Series(labels, dtype=object)
        is_kept = column.isin(self.kept) if self.kept else True
        return (is_kept & ~column.isin(self.dropped)).to_numpy()


def _find_classes(asked: Sequence[str], known: list[str], where: str) -> tuple[str, ...]:
    found = []
    for text in asked:
        for name in [text] if text in known else filter(None, map(str.strip, text.split(","))):
            alike = [name] if name in known else [k for k in known if plain(k) == plain(name)]
            if not alike:
                raise InputError(f"{where} has no class {name!r}, only {listed(sorted(known))}.")
            found += alike
    return tuple(found)


def choose_rows(labels: NDArray[Any], choice: Choice, notes: list[str]) -> Mask:
    """The rows that have a wanted label. What was left out is added to the notes."""
    has_label = _are_labels(labels)
    is_used = has_label & choice.allows(labels)
    if unwanted := Counter(labels[has_label & ~is_used]):
        flag, count = "--classes" if choice.kept else "--drop-class", unwanted.total()
        notes.append(f"left out {count} row(s) of class {listed(unwanted)}, as {flag} asks")
    if not choice.kept:
        doubts = {"quality controls or blanks": _CONTROL, "a missing label": _UNKNOWN}
        for name, (what, pattern) in product(pd.unique(labels[is_used]), doubts.items()):
            if pattern.fullmatch(name.strip("[]")):
                flag = f"--drop-class {shlex.quote(name)}"
                notes.append(f"class {name!r} looks like {what}; {flag} leaves it out")
    return is_used


def count_unlabelled(column: "pd.Series[Any]") -> int:
    return int(np.sum(~_are_labels(cells.texts(column))))


def _are_labels(texts: NDArray[Any]) -> Mask:
    codes, names = pd.factorize(texts)
    return np.array([name.lower() not in _NO_LABEL for name in names], bool).take(codes)


def check_classes(labels: NDArray[Any], sheet: Sheet, target: int, *, is_named: bool) -> None:
    """Refuse a column that is not class labels. The test is stricter if the user named none."""
    counts, refusal = Counter(labels), InputError if is_named else NoLabelsError
    where = f"Column {sheet.names[target]!r} of {sheet.path}"
    is_of_files = sheet.picture is not None or (sheet.samples is not None and not sheet.is_pivoted)
    if is_of_files and sheet.names[target] == "class" and len(counts) < 2:
        raise refusal(
            f"{sheet.path} needs a subfolder of {'images' if sheet.picture else 'files'} for each "
            "of two or more classes, or a table of their labels in --metadata."
        )
    if len(counts) < 2:
        raise InputError(
            f"{where} holds {len(counts)} class(es), and two are needed. See --target."
        )
    n_single = sum(count == 1 and cells.is_number(name) for name, count in counts.items())
    is_measured = not is_named and n_single > max(5, len(counts) / 5)  # such as a sample's counts
    if not is_named and all(map(_LINEAGE.search, list(counts)[:2])):
        raise InputError(
            f"{where} holds lineages, so each row seems to be a taxon and each column a sample. "
            "Give the samples' labels with --metadata, or else name the labels with --target."
        )
    if is_measured or len(counts) > max(20, len(labels) / 2) or max(map(len, counts)) > 1000:
        raise refusal(
            f"{where} has {len(counts)} different values in {len(labels)} rows, so it does not "
            "look like class labels. Name those with --target. See --metadata if they are in "
            "another file, --transpose if each column is a sample, and --long if each row is one "
            "measurement."
        )
    spellings = Counter(map(_spelling, counts))
    if alike := [repr(name) for name in counts if spellings[_spelling(name)] > 1]:
        warnings.warn(
            f"The labels {listed(alike)} look alike, but count as different classes.", stacklevel=3
        )


def _spelling(label: str) -> object:
    return cells.number(label, ".") if cells.is_number(label) and "," not in label else plain(label)


def read_labels(column: "pd.Series[Any]") -> NDArray[Any]:
    """Text as typed, or integers if every label prints as one."""
    codes, names = pd.factorize(cells.texts(column))
    return np.array(list(map(int, names) if all(map(_INTEGER.fullmatch, names)) else names))[codes]


def read_groups(column: "pd.Series[Any]", place: int, sheet: Sheet) -> NDArray[Any]:
    groups = cells.texts(column)
    if (groups == "").any():
        row = column.index[int(np.argmax(groups == ""))]
        raise InputError(
            f"{sheet.at(row, place)}: the group is missing. Fill it, or remove the row."
        )
    return groups


def read_weights(column: "pd.Series[Any]", place: int, sheet: Sheet) -> Floats:
    weights = checked_numbers(column, place, sheet).values
    if (is_bad := ~(weights >= 0)).any():
        raise InputError(
            f"{sheet.at(column.index[int(is_bad.argmax())], place)}: a weight must be a number, "
            "and not negative. Give 0 to leave the row out."
        )
    if not weights.any():
        raise InputError(f"Column {sheet.names[place]!r} of {sheet.path}: every weight is zero.")
    return weights
