"""CSV and its kin. The first rows settle the dialect, then pandas parses the rest."""

import re
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from ksda.inputs.cells import as_text
from ksda.inputs.formats import dialect
from ksda.inputs.formats.layout import Layout, find_layout
from ksda.inputs.formats.text_table import KIND, TextTable
from ksda.inputs.guards import parsing
from ksda.inputs.sheet import Hints, Sheet

_LONG_CODE = re.compile(r"\d{16,}")  # a float would change it


def open_text(path: Path, hints: Hints, n_skipped: int = 0) -> Sheet:
    """The table is looked for after the first `n_skipped` lines."""
    with parsing(path, KIND):
        encoding = hints.encoding or dialect.find_encoding(path)
        with dialect.open_as(path, encoding) as file:
            for _ in range(n_skipped):
                file.readline()
            lines = dialect.first_lines(file, path)
        delimiter = hints.delimiter or dialect.find_delimiter(lines)
        reader = dialect.split_rows(lines, delimiter)
        head, ends = [], [n_skipped]
        for row in reader:
            head.append([as_text(cell) for cell in row])
            ends.append(n_skipped + reader.line_num)
    is_quoted = all(line.startswith('"') for line in lines[-3:])
    layout = find_layout(head, path, hints, may_split_numbers=delimiter == "," and not is_quoted)
    body = head[layout.start :]
    room = max([layout.stop, *map(len, body)]) + 1
    first_line, is_turned = ends[min(layout.start, len(head))], bool(hints.transpose)
    table = TextTable(path, encoding, delimiter, None, layout, first_line, room, is_turned)
    decimal = hints.decimal or table.find_decimal(list(islice(chain.from_iterable(body), 1000)))
    table = replace(table, decimal=decimal or (hints.usual_decimal if delimiter != "," else None))
    sheet = replace(layout.sheet, declared=_long_codes(body, layout) | layout.sheet.declared)
    return replace(sheet, blocks=table.blocks, decimal=table.decimal, typed_rows=table.typed_rows)


def _long_codes(body: list[list[str]], layout: Layout) -> dict[int, str]:
    """Columns of such long numbers are IDs, and must stay text."""
    rows = [row[layout.indent : layout.stop] for row in body]
    places = {p for row in rows[:5] for p, cell in enumerate(row) if _LONG_CODE.fullmatch(cell)}
    columns = {p: [row[p] for row in rows if p < len(row) and row[p]] for p in sorted(places)}
    return {p: "ID" for p, cells in columns.items() if all(map(_LONG_CODE.fullmatch, cells))}
