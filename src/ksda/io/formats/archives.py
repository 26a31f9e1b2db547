"""The text formats in which archives publish data sets.

They are Weka's ARFF, with KEEL's form of it; the .ts of the UCR and UEA archives of recordings; and
GEO's series matrix. Each declares its columns and its labels, so little is left to guess.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count, islice
from pathlib import Path

import arff
import numpy as np
import pandas as pd

from ksda._utils.guards import InputError, check_samples, check_size, parsing
from ksda.data.samples import Trace, in_array, unpadded_length
from ksda.data.table import Role
from ksda.io import turning
from ksda.io.layout import FileTable, Layout, table_of
from ksda.io.text import encoding_of, open_text

_QUOTED = r"""'[^'\\]*+(?:\\.[^'\\]*+)*+'|"[^"\\]*+(?:\\.[^"\\]*+)*+\""""
_WORD = r"""[^\s,'"{}]++"""
_VALUE = rf"\s*+(?:{_QUOTED}|{_WORD})\s*+"
_ATTRIBUTE = re.compile(rf"@attribute({_VALUE})(\{{.*\}}|[a-z]+)", re.IGNORECASE)
# A comment begins at any % outside quotes, except in a value such as 10% or a name such as fat%.
_UP_TO_COMMENT = re.compile(
    rf"(?i)(@attribute{_VALUE})?(?:{_QUOTED}|(?<=\d)%(?=\s*(?:[,}}%]|$))|[^%])*"
)
# liac-arff knows neither dates nor relations, and would cut the fraction off an "integer".
_READ_AS = {"integer": "real", "date": "string", "relational": "string"}
_ACCESSION = "geo_accession"
_GEO_LINES = (_ACCESSION, "title", "source_name_ch1", "source_name_ch2", "description")
# How `_characteristics` marks a key that is used again: as "key.1" or "key ch2".
_SECOND_USE = re.compile(r"\.\d+$| ch\d$")


# --- ARFF ---


@dataclass
class _Header:
    """What liac-arff does not keep. KEEL's files name their features and their target."""

    names: list[str] = field(default_factory=list)
    kinds: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def of_kind(self, start: str) -> list[str]:
        pairs = zip(self.names, self.kinds, strict=True)
        return [name for name, kind in pairs if kind.startswith(start)]


def open_arff(path: Path, layout: Layout) -> FileTable:
    """The labels are KEEL's output, or else a nominal column called class, or else the last.

    liac-arff is given a plainer form of the file, line for line, so its errors name the right line.
    """
    check_size(path, path.stat().st_size)
    layout = layout.decided(encoding=layout.encoding or encoding_of(path), decimal=".")
    with parsing(path, "ARFF"), path.open(encoding=layout.encoding) as file:
        header, lines = _Header(), map(_without_comment, file)
        top = list(_plain_header(lines, header))
        rows = list(map(_plain_row, lines))
        numbers = [number for number, row in enumerate(rows, start=len(top) + 1) if row]
        check_size(path, 8 * len(numbers) * len(header.names), "unpacks to")
        try:
            frame = pd.DataFrame(arff.load(top + rows)["data"], numbers, header.names)
        except arff.ArffException as error:  # its own text breaks on a value that holds a %
            raise ValueError(error.message.replace("%d", str(error.line))) from None

    nominal = header.of_kind("{")
    targets = [name for name in header.outputs if name in header.names]
    targets += [name for name in nominal if name.lower() == "class"]
    if bags := header.of_kind("relational"):  # each line of such a value is a channel
        lines_of = {n: "\n".join(map(str, own)).split("\n") for n, *own in frame[bags].itertuples()}
        facts = frame.drop(columns=bags)
        return _table_of_recordings(path, layout, lines_of, facts, [*targets, *facts.columns[-1:]])
    roles = dict.fromkeys(nominal, Role.CATEGORY) | dict.fromkeys(header.of_kind("date"), Role.DATE)
    if header.inputs and set(header.inputs) <= set(header.names):
        roles |= dict.fromkeys(set(header.names) - set(header.inputs), Role.DECLARED)
    roles[(targets or header.names[-1:])[0]] = Role.TARGET
    return table_of(path, layout, frame, roles=roles)


def _without_comment(line: str) -> str:
    match = _UP_TO_COMMENT.match(line) if "%" in line else None
    return (match[0] if match else line).strip()


def _plain_header(lines: Iterable[str], header: _Header) -> Iterator[str]:
    """The lines up to @data, rewritten one for one into a form that liac-arff takes.

    Each attribute goes by the number of its line. Its true name and type go into `header`.
    """
    is_nested = False
    for number, line in enumerate(lines, start=1):
        keyword, plain = line.lower(), ""
        if is_nested:  # a relational attribute has one of its own for each reading
            is_nested = not keyword.startswith("@end")
        elif match := _ATTRIBUTE.match(line):
            kind = _with_quotes(match[2]) if match[2].startswith("{") else match[2].lower()
            # The library's own test of a list would take hours to fail on a long one.
            if not re.fullmatch(rf"[a-z]+|\{{{_VALUE}(,{_VALUE})*+\}}", kind):
                raise ValueError(f"line {number} has no proper list of values")
            header.names.append(_unquoted(match[1]))
            header.kinds.append(kind)
            plain = f"@attribute {number} {_READ_AS.get(kind, kind)}"
            is_nested = kind == "relational"
        elif keyword.startswith(("@input", "@output")):
            named = header.inputs if keyword.startswith("@input") else header.outputs
            named.extend(map(_unquoted, re.findall(_VALUE, line)[1:]))
        elif keyword.startswith("@relation"):
            plain = "@relation data"
        elif keyword.startswith("@data"):
            yield line
            return
        elif line:
            raise ValueError(f"line {number} is not an @attribute")
        yield plain
    raise ValueError("it has no @data line")


def _plain_row(line: str) -> str:
    """KEEL writes <null> for a gap, and Weka also takes spaces or tabs in place of commas."""
    line = line.replace("<null>", "?")
    if line.startswith("{"):
        return line
    if "," not in line:
        return ",".join(map(str.strip, re.findall(_VALUE, line)))
    return _with_quotes(line) if " " in line else line


def _with_quotes(values: str) -> str:
    """KEEL does not quote a value that has a space in it."""
    spaced = rf"{_QUOTED}|(?P<spaced>{_WORD}(?: +{_WORD})+)|{_WORD}"
    return re.sub(spaced, lambda match: f"'{match[0]}'" if match["spaced"] else match[0], values)


def _unquoted(name: str) -> str:
    name = name.strip()
    return re.sub(r"\\(.)", r"\1", name[1:-1]).strip() if name[0] in "'\"" else name


# --- Recordings ---


def open_ts(path: Path, layout: Layout) -> FileTable:
    """Each line has a recording's channels and then its label, with colons between them."""
    check_samples(path, path.stat().st_size)
    layout = layout.decided(encoding=layout.encoding or encoding_of(path))
    header: dict[str, list[str]] = {}
    channels = {}
    with parsing(path, "a .ts file"), path.open(encoding=layout.encoding) as file:
        for number, line in enumerate(map(str.strip, file), start=1):
            if not line or line[0] in "#%":
                continue
            if "@data" in header:
                channels[number] = line.split(":")
            elif line.startswith("@"):
                key, *words = line.lower().split()
                header[key] = words
            else:
                raise ValueError(f"line {number} comes before @data, but has no @")
    switched_on = {key for key, words in header.items() if words[:1] == ["true"]}
    if "@timestamps" in switched_on:
        raise InputError(f"{path} has timestamps. Save it as a long table; see --long.")
    facts = pd.DataFrame(index=list(channels))
    if switched_on & {"@classlabel", "@targetlabel"}:
        declared = header.get("@classlabel", [])[1:]
        facts["class"] = [_label(own.pop(), declared, path, n) for n, own in channels.items()]
    return _table_of_recordings(path, layout, channels, facts, list(facts.columns))


def _label(text: str, declared: list[str], path: Path, number: int) -> str:
    """The label that ends a line, which must be one of any that the header declared.

    In a line that was cut short, the last readings would otherwise pass for the label.
    """
    label = text.strip()
    if "," in label or (declared and not set(label.lower().split()) <= {*declared, "?"}):
        raise InputError(
            f"{path}, line {number}: {label[:30]!r} is not one of the labels in @classLabel."
        )
    return label


def _table_of_recordings(
    path: Path,
    layout: Layout,
    channels: dict[int, list[str]],
    facts: pd.DataFrame,
    targets: list[str],
) -> FileTable:
    """`channels` holds each recording's channels as text, by the number of its line."""
    traces = [_recording(texts, f"{path}, line {number}") for number, texts in channels.items()]
    for trace in traces:
        if len(trace.values) != len(traces[0].values):
            raise InputError(
                f"{trace.name}: found {len(trace.values)} channel(s), but expected "
                f"{len(traces[0].values)}."
            )
    roles = dict.fromkeys(facts, Role.SHEET) | dict.fromkeys(targets[:1], Role.TARGET)
    layout = replace(layout, kind="recording", header=0, transpose=False)
    table = table_of(path, layout, facts, roles=roles, has_names=False, is_arranged=True)
    return replace(table, values=in_array(traces))


def _recording(channels: list[str], where: str) -> Trace:
    """Gaps at the end are only padding. A line may end in a colon, with no channel after it."""
    texts = channels if not channels or channels[-1].strip() else channels[:-1]
    try:
        rows = [np.array(text.replace("?", "nan").split(","), float) for text in texts]
    except ValueError as error:
        raise InputError(f"{where}: {str(error)[:80]}.") from None
    values = np.full((len(rows), max(map(len, rows), default=0)), np.nan)
    for padded, row in zip(values, rows, strict=True):
        padded[: len(row)] = row
    length = unpadded_length(np.isnan(values))
    if np.isinf(values).any() or not length:
        raise InputError(f"{where}: the recording is empty, or has an infinite value.")
    return Trace(values[:, :length], name=where)


# --- GEO ---


def open_geo(path: Path, layout: Layout) -> FileTable:
    """Lines that describe the samples, then a table that has one in each column.

    A series of sequencing runs has no such table. Its file can still serve as --metadata.
    """
    check_size(path, path.stat().st_size)
    layout = layout.decided(encoding=layout.encoding or encoding_of(path))
    with parsing(path, "a GEO series matrix"), path.open(encoding=layout.encoding) as file:
        facts, n_lines = _characteristics(file)
        filled = islice(filter(str.strip, file), 2)
        has_table = sum(not line.startswith("!") for line in filled) == 2
    # If just one characteristic differs between the samples, it is offered as the labels.
    varied = [n for n in facts.columns if n not in _GEO_LINES and facts[n].nunique() > 1]
    varied = [name for name in varied if not _SECOND_USE.search(name)] or varied
    target = dict.fromkeys(varied if len(varied) == 1 else [], Role.TARGET)
    if not has_table:
        roles = dict.fromkeys(facts, Role.SHEET) | target | {_ACCESSION: Role.ID}
        return table_of(path, layout, facts, roles=roles, is_arranged=True)

    own = replace(layout, delimiter="\t", header=n_lines + 1, transpose=True)
    table = turning.turned(open_text(path, own, n_lines).whole())
    if not table.having(Role.ID):
        raise InputError(f"{path}: its table's header must name each sample once.")
    facts = facts.drop_duplicates(_ACCESSION).set_index(_ACCESSION)
    facts = facts.reindex(table.texts(table.having(Role.ID)[0]))
    notes = [note for note in table.notes if note.kind != "rows below"]  # that is GEO's end mark
    return replace(table, notes=notes, is_arranged=True).with_facts(facts).with_roles(target)


def _characteristics(lines: Iterator[str]) -> tuple[pd.DataFrame, int]:
    """A column for each characteristic of the samples, and the number of lines before the table.

    Each cell names its own characteristic, as in "tissue: liver", since a line mixes several if
    some sample lacks one. A key becomes "key ch2" in another channel, and "key.1" where one sample
    repeats it.
    """
    columns: dict[str, dict[int, str]] = {}
    first_used_in: dict[str, str] = {}
    n_lines = 0
    for line in lines:
        n_lines += 1
        if line.lower().startswith("!series_matrix_table_begin"):
            break
        if not line.startswith("!Sample_"):
            continue
        name, *row = next(csv.reader([line.removeprefix("!Sample_")], delimiter="\t"))
        for sample, cell in enumerate(row, start=1):
            if cell and name in _GEO_LINES:
                columns.setdefault(name, {}).setdefault(sample, cell.strip())
            elif cell and name.startswith("characteristics"):
                key, value = map(str.strip, cell.split(":", 1) if ":" in cell else (name, cell))
                if first_used_in.setdefault(key, name) != name:
                    key = f"{key} {name.rpartition('_')[2]}"
                uses = (f"{key}.{use}" if use else key for use in count())
                free = next(use for use in uses if sample not in columns.get(use, ()))
                columns.setdefault(free, {})[sample] = value
    if _ACCESSION not in columns:
        raise ValueError("it has no line !Sample_geo_accession")
    return pd.DataFrame(columns, dtype=object).sort_index(), n_lines
