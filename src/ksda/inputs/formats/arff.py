"""Weka's ARFF. SciPy's reader refuses text attributes, sparse rows and letters outside ASCII."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from ksda._utils.errors import InputError
from ksda.inputs.formats import dialect
from ksda.inputs.guards import check_size, parsing
from ksda.inputs.sheet import Hints, Sheet

_WORD = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,{}]+"""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_WORD})\s*(.+)", re.I)
_ENTRY = re.compile(rf"(\d+)\s+({_WORD})")
_NUMERIC = ("numeric", "real", "integer")

Lines = Iterator[tuple[int, str]]


def open_arff(path: Path, hints: Hints) -> Sheet:
    check_size(path, path.stat().st_size)
    with parsing(path, "ARFF"):
        with dialect.open_as(path, hints.encoding or dialect.find_encoding(path)) as file:
            stripped = enumerate(map(str.strip, file), start=1)
            lines = ((number, line) for number, line in stripped if line and line[0] != "%")
            names, kinds = _attributes(lines)
            rows = list(_rows(lines, kinds, path))
        frame = pd.DataFrame(rows, range(len(rows)), range(len(names)), dtype=object)
        frame = frame.mask(frame == "?", "")
        frame = pd.DataFrame({p: _typed(frame[p], kind) for p, kind in enumerate(kinds)})
    nominal = [place for place, kind in enumerate(kinds) if kind.startswith("{")]
    called_class = [place for place in nominal if names[place].lower() == "class"]
    dates = [place for place, kind in enumerate(kinds) if kind.lower().startswith("date")]
    return Sheet(
        path,
        names,
        True,
        lambda *_: iter([frame.set_axis(range(1, len(frame) + 1))] if rows else []),
        usual_target=names[(called_class or [-1])[0]],
        decimal=".",
        declared=dict.fromkeys(nominal, "categorical") | dict.fromkeys(dates, "meta"),
    )


def _attributes(lines: Lines) -> tuple[list[str], list[str]]:
    names: list[str] = []
    kinds: list[str] = []
    for number, line in lines:
        if match := _ATTRIBUTE.match(line):
            if match[2].lower().startswith("relational"):
                raise ValueError(f"line {number} has a relational attribute, which is no column")
            names.append(_unquoted(match[1]))
            kinds.append(match[2])
        elif line.lower().startswith("@data") and names:
            return names, kinds
        elif not line.lower().startswith(("@relation", "@input", "@output")):
            raise ValueError(f"line {number} is not an @attribute")
    raise ValueError("it has no @data line")


def _rows(lines: Lines, kinds: list[str], path: Path) -> Iterator[list[str]]:
    # What a sparse row leaves out is zero, or the first category.
    zeros = [_unquoted(re.findall(_WORD, kind)[0]) if kind[0] == "{" else "0" for kind in kinds]
    for count, (number, line) in enumerate(lines, start=1):
        check_size(path, 8 * count * len(kinds), "unpacks to at least")
        if line[0] == "{":
            row = zeros.copy()
            for place, value in _ENTRY.findall(line):
                row[int(place)] = _unquoted(value)
        elif "'" in line or '"' in line or "," not in line:
            row = list(map(_unquoted, re.findall(_WORD, line)))
        else:
            row = [cell.strip() for cell in line.split(",")]
        if len(row) != len(kinds) or re.search(r",\s*\{[\d.]+\}$", line[-30:]):
            raise InputError(
                f"{path}, line {number}: expected {len(kinds)} values, one for each attribute. "
                "Give any weights an attribute of their own, and name it in --weights."
            )
        yield row


def _unquoted(word: str) -> str:
    is_quoted = len(word) > 1 and word[0] == word[-1] and word[0] in "'\""
    return re.sub(r"\\(.)", r"\1", word[1:-1]).strip() if is_quoted else word


def _typed(column: "pd.Series[str]", kind: str) -> "pd.Series[str] | pd.Series[float]":
    if kind.lower().startswith(_NUMERIC):
        with suppress(ValueError):  # the column stays text, and its bad cell is reported later
            return pd.to_numeric(column.mask(column == "", np.nan))
    return column
