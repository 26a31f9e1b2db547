"""Weka's ARFF. SciPy's reader refuses text attributes, sparse rows and letters outside ASCII."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ksda._utils.validation import InputError
from ksda.inputs.cells import MISSING, number
from ksda.inputs.formats import dialect
from ksda.inputs.formats.traces import recording, sheet_of_traces
from ksda.inputs.guards import check_size, parsing
from ksda.inputs.samples.trace import Trace
from ksda.inputs.sheet import Hints, Sheet, listed

_QUOTED = r"""'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*\""""
_WORD = rf"{_QUOTED}|[^\s,{{}}]+"
_ATTRIBUTE = re.compile(rf"@attribute\s+({_WORD})\s*(.+)", re.I)
_ENTRY = re.compile(rf"(\d+)\s+({_WORD})")
# A comment begins at any % outside quotes, except in a value such as 10%.
_UP_TO_COMMENT = re.compile(rf"(?:{_QUOTED}|(?<=\d)%(?=\s*(?:[,}}%]|$))|[^%])*")
_NUMERIC = ("numeric", "real", "integer")

Lines = Iterator[tuple[int, str]]


class _Header(NamedTuple):
    names: list[str]
    kinds: list[str]
    inputs: list[str]  # KEEL's files name the features and the target
    outputs: list[str]


def open_arff(path: Path, hints: Hints) -> Sheet:
    check_size(path, path.stat().st_size)
    with parsing(path, "ARFF"):
        with dialect.open_as(path, hints.encoding or dialect.find_encoding(path)) as file:
            stripped = enumerate(map(str.strip, file), start=1)
            lines = ((place, line) for place, line in stripped if line and line[0] != "%")
            names, kinds, inputs, outputs = _header(lines)
            rows = dict(_rows(lines, kinds, path))
        frame = pd.DataFrame(rows.values(), list(rows), range(len(names)), dtype=object)
        frame = frame.mask(frame.isin(["?", "<null>"]), "")
        frame = pd.DataFrame({p: _typed(frame[p], kind) for p, kind in enumerate(kinds)})
    nominal = [place for place, kind in enumerate(kinds) if kind.startswith("{")]
    for place in nominal:
        _check_declared(frame[place], kinds[place], names[place], path)
    targets = [name for name in outputs if name in names]
    targets += [names[place] for place in nominal if names[place].lower() == "class"]
    if bags := [place for place, kind in enumerate(kinds) if kind.lower() == "relational"]:
        extras = frame.set_axis(names, axis=1).drop(columns=[names[place] for place in bags])
        target = next(iter([*targets, *map(str, extras.columns[-1:])]), None)
        return sheet_of_traces(path, _recordings(frame[bags], path)).with_extras(extras, target)
    others = [place for place, kind in enumerate(kinds) if kind.lower().startswith("date")]
    if inputs and set(inputs) <= set(names):
        others += [place for place, name in enumerate(names) if name not in inputs]
    return Sheet(
        path,
        names,
        True,
        lambda *_: iter([frame.set_axis(range(1, len(frame) + 1))] if rows else []),
        usual_target=(targets or names[-1:])[0],
        decimal=".",
        declared=dict.fromkeys(nominal, "categorical") | dict.fromkeys(others, "meta"),
    )


def _header(lines: Lines) -> _Header:
    header, is_nested = _Header([], [], [], []), False
    for place, line in lines:
        keyword = line.lower()
        if is_nested:  # a relational attribute has one of its own for each reading
            is_nested = not keyword.startswith("@end")
        elif match := _ATTRIBUTE.match(line):
            header.names.append(_unquoted(match[1]))
            header.kinds.append(_without_comment(match[2]))
            is_nested = header.kinds[-1].lower() == "relational"
        elif keyword.startswith(("@input", "@output")):
            named = header.inputs if keyword.startswith("@input") else header.outputs
            named += map(_unquoted, re.findall(_WORD, _without_comment(line))[1:])
        elif keyword.startswith("@data") and header.names:
            return header
        elif not keyword.startswith("@relation"):
            raise ValueError(f"line {place} is not an @attribute")
    raise ValueError("it has no @data line")


def _without_comment(line: str) -> str:
    return match[0].strip() if "%" in line and (match := _UP_TO_COMMENT.match(line)) else line


def _rows(lines: Lines, kinds: list[str], path: Path) -> Iterator[tuple[int, list[str]]]:
    # What a sparse row leaves out is zero, or the first category.
    zeros = [_unquoted(re.findall(_WORD, kind)[0]) if kind[0] == "{" else "0" for kind in kinds]
    for count, (line_number, line) in enumerate(lines, start=1):
        check_size(path, 8 * count * len(kinds), "unpacks to at least")
        line = _without_comment(line)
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
                f"{path}, line {line_number}: expected {len(kinds)} values, one for each "
                "attribute. Give any weights an attribute of their own, and name it in --weights."
            )
        yield line_number, row


def _unquoted(word: str) -> str:
    if len(word) < 2 or word[0] != word[-1] or word[0] not in "'\"":
        return word
    return re.sub(r"\\(.)", lambda match: match[1].replace("n", "\n"), word[1:-1]).strip()


def _typed(column: "pd.Series[str]", kind: str) -> "pd.Series[str] | pd.Series[float]":
    if kind.lower().startswith(_NUMERIC):
        with suppress(ValueError):  # the column stays text, and its bad cell is reported later
            return pd.to_numeric(column.mask(column == "", np.nan))
    return column


def _check_declared(column: "pd.Series[str]", kind: str, name: str, path: Path) -> None:
    words = list(map(_unquoted, re.findall(_WORD, kind)))
    # KEEL does not quote a value that has a space in it, and may write 1.0 for 1.
    declared = {*words, *map(str.strip, kind.strip("{}").split(","))}
    numbers = {number(word, ".") for word in words} - {None}
    for value in column.unique():
        if (
            value not in declared
            and value.lower() not in MISSING
            and number(value, ".") not in numbers
        ):
            raise InputError(
                f"{path}, line {column.index[column == value][0]}: {value[:40]!r} is not among the "
                f"values that @attribute {name} declares ({listed(words, 8)})."
            )


def _recordings(bags: pd.DataFrame, path: Path) -> list[Trace]:
    """Each line of a relational value is a channel."""
    if not len(bags):
        raise InputError(f"{path} has no rows of data.")
    traces: list[Trace] = []
    for line_number, *values in bags.itertuples():
        channels = "\n".join(values).split("\n")
        traces.append(recording(channels, f"{path}, line {line_number}", next(iter(traces), None)))
    return traces
