"""Orange's headings, which give each column's type and role: in further rows, or as in cD#name."""

import re
from collections.abc import Collection, Iterable
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from ksda.data.table import Role

_TYPE_WORDS = {"continuous", "numeric", "discrete", "string", "text", "time"}
_TYPES = _TYPE_WORDS | {"", "c", "n", "d", "s", "t"}
_ROLE_WORDS = {"class", "meta", "ignore", "weight"}
_ROLES = _ROLE_WORDS | {"c", "m", "i", "w"}
_PREFIX = re.compile(r"(?=[^#])([cmiw]?)([CDST]?)([cmiw]?)#([^\W\d].*)")


class Heading(NamedTuple):
    n_rows: int
    names: list[str]
    roles: dict[str, Role]


def heading(rows: list[list[str]], path: Path) -> Heading | None:
    """What the first three filled rows declare, if they begin as one of Orange's files does."""
    names, kinds, flags = [*rows, [], []][:3]
    is_tab = path.suffix.lower() == ".tab"
    roles = [
        {word for word in re.split(r"(?<!\\) +", cell) if word and "=" not in word}
        for cell in flags
    ]
    every_role = set().union(*roles)
    # A type can also be a list of the categories, with spaces between them.
    if kinds and all(kind in _TYPES or " " in kind for kind in kinds):
        has_roles = bool(flags) and every_role <= _ROLES
        is_spelled_out = _TYPE_WORDS & set(kinds) or (has_roles and every_role & _ROLE_WORDS)
        if (has_roles and (is_spelled_out or is_tab)) or {"continuous", "discrete"} & set(kinds):
            letters = [{role[0] for role in own} for own in roles] if has_roles else []
            kinds = ["d" if " " in kind else kind[:1] for kind in kinds]
            return _declared(2 + has_roles, zip_longest(names, kinds, letters, fillvalue=""))
    n_rows = 1
    if any(re.fullmatch(r"[cmiw][CDST]|[CDST][cmiw]", cell) for cell in kinds) and all(
        _PREFIX.fullmatch(f"{cell}#x") for cell in kinds if cell
    ):
        n_rows, names = (
            2,
            [f"{k}#{name}" if k else name for name, k in zip_longest(names, kinds, fillvalue="")],
        )
    matches = [_PREFIX.fullmatch(name) if "#" in name else None for name in names]
    # Other files have names such as S#one too, so a type alone counts only in a .tab file.
    if not any(match and (match[1] or match[3] or is_tab) for match in matches):
        return None
    columns = (
        (match[4], match[2].lower(), {match[1], match[3]}) if match else (name, "", "")
        for name, match in zip(names, matches, strict=True)
    )
    return _declared(n_rows, columns)


def _declared(n_rows: int, columns: Iterable[tuple[str, str, Collection[str]]]) -> Heading:
    """Each column has a name, the first letter of its type, and those of its roles."""
    names, roles = [], dict[str, Role]()
    for name, kind, letters in columns:
        names.append(name)
        if "w" in letters:
            roles[name] = Role.WEIGHT
        elif "c" in letters:
            roles[name] = Role.DECLARED if Role.TARGET in roles.values() else Role.TARGET
        elif kind == "s" and "i" not in letters and Role.ID not in roles.values():
            roles[name] = Role.ID
        elif "m" in letters or "i" in letters or kind in ("s", "t"):
            roles[name] = Role.DECLARED
        elif kind == "d":
            roles[name] = Role.CATEGORY
    return Heading(n_rows, names, roles)
