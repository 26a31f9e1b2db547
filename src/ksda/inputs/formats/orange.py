"""Orange's headers, which give each column's type and role: in further rows, or as in cD#name."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import pandas as pd

from ksda.inputs.formats.header import Grid
from ksda.inputs.sheet import Sheet

_TYPE_WORDS = {"continuous", "numeric", "discrete", "string", "text", "time"}
_TYPES = _TYPE_WORDS | {"", "c", "n", "d", "s", "t"}
_ROLE_WORDS = {"class", "meta", "ignore", "weight"}
_ROLES = _ROLE_WORDS | {"c", "m", "i", "w"}
_PREFIX = re.compile(r"(?=[^#])([cmiw]?)([CDST]?)([cmiw]?)#(.+)")


def orange_header(head: Grid, path: Path) -> tuple[Sheet, int] | None:
    """The columns that such a header declares, and how many rows it takes.

    `head` holds up to three rows. Empty rows are not among them, though the roles' row may be one.
    """
    could_be_types = len(head) > 1 and len(head[0]) >= len(head[1])
    if could_be_types and (n_rows := _count_rows(*head[1:], path=path)):
        columns = [
            (name, "d" if " " in kind else kind[:1], {role[0] for role in _roles(flags)})
            for name, kind, flags in zip_longest(*[*head[:n_rows], []][:3], fillvalue="")
        ]
        return _sheet(path, columns[: len(head[0])]), n_rows
    names, n_rows = head[0], 1
    if could_be_types and _holds_flags(head[1]):
        pairs = zip_longest(head[1], names, fillvalue="")
        names, n_rows = [f"{flags}#{name}" if flags else name for flags, name in pairs], 2
    matches = [_PREFIX.fullmatch(name) for name in names]
    if n_rows == 1 and not any(match and _is_flagged(match, path) for match in matches):
        return None
    columns = [
        (match[4], match[2].lower(), {match[1], match[3]}) if match else (name, "", set())
        for name, match in zip(names, matches, strict=True)
    ]
    return _sheet(path, columns), n_rows


def _is_flagged(match: re.Match[str], path: Path) -> bool:
    """Other files have names such as S#1 too, so one letter is a flag only before a word."""
    has_role, is_word = bool(match[1] or match[3]), match[4][0].isalpha()
    return bool(has_role and match[2]) or (is_word and (has_role or path.suffix.lower() == ".tab"))


def _holds_flags(row: list[str]) -> bool:
    """Whether a second row has a type and a role for each column, as in cD."""
    matches = [_PREFIX.fullmatch(f"{cell}#-") for cell in row if cell]
    return all(matches) and any(match and match[2] and (match[1] or match[3]) for match in matches)


def without_tildes(sheet: Sheet) -> Sheet:
    """Orange writes ~ for a gap, as well as ?."""

    def blocks(as_typed: Collection[int], whole: bool) -> Iterator[pd.DataFrame]:
        for block in sheet.blocks(as_typed, whole):
            words = [place for place, dtype in block.dtypes.items() if dtype.kind == "O"]
            block = block.copy(deep=False)
            for place in words:
                block[place] = block[place].mask(block[place] == "~", "")
            yield block

    return replace(sheet, blocks=blocks)


def _roles(flags: str) -> set[str]:
    return {word for word in re.split(r"(?<!\\) +", flags) if word and "=" not in word}


def _count_rows(kinds: list[str], flags: Sequence[str] = (), *, path: Path) -> int:
    """How many rows the header takes, or 0 if these rows are not Orange's types and roles."""
    # A type can also be a list of the categories, with spaces between them.
    if not all(kind in _TYPES or " " in kind for kind in kinds):
        return 0
    roles = set().union(*map(_roles, flags))
    if not roles <= _ROLES:
        return 2 if {"continuous", "discrete"} & set(kinds) and set(kinds) <= _TYPE_WORDS else 0
    is_spelled_out = _TYPE_WORDS & set(kinds) or roles & _ROLE_WORDS
    return 3 if flags and (is_spelled_out or path.suffix.lower() == ".tab") else 0


def _sheet(path: Path, columns: list[tuple[str, str, set[str]]]) -> Sheet:
    """Each column has a name, the first letter of its type, and those of its roles."""
    declared, targets = {}, [name for name, _, roles in columns if "c" in roles]
    for place, (name, kind, roles) in enumerate(columns):
        if "w" in roles:
            declared[place] = "weight"
        elif kind == "s" and not roles & {"i", "c"} and "ID" not in declared.values():
            declared[place] = "ID"
        elif roles & {"m", "i"} or name in targets or kind in ("s", "t"):
            declared[place] = "meta"
        elif kind == "d":
            declared[place] = "categorical"
    names = [name for name, _, _ in columns]
    return Sheet(path, names, True, usual_target=next(iter(targets), None), declared=declared)
