"""Writing tables of results as CSV that is safe to open in a spreadsheet."""

import codecs
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryFile

import pandas as pd

from ksda._utils.atomic import is_stream, replacing

_FORMULA = re.compile(r"\s*[=@].|\s*[-+](?![-+]*$|[\d.]+(e[-+]?\d+)?$)|[\t\r]", re.S)


def inert(value: object) -> object:
    """A leading apostrophe makes a spreadsheet show as text what it would run as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_csv(frames: Iterable[pd.DataFrame], path: Path | None) -> None:
    """The frames are blocks of one table. With no path it goes to standard output."""
    sys.stdout.flush()
    if path is None or is_stream(path):
        with nullcontext(sys.stdout.buffer) if path is None else replacing(path) as stream:
            stream.writelines(_encoded(frames))
            stream.flush()
        return
    # Excel reads a file as UTF-8 only if it starts with a byte order mark. But some programs take
    # that mark for part of the first name, so a file of plain ASCII gets none. Only the last block
    # settles which it is, so the text waits in a temporary file.
    with replacing(path) as file, TemporaryFile(dir=path.resolve().parent) as body:
        is_ascii = True
        for block in _encoded(frames):
            body.write(block)
            is_ascii &= block.isascii()
        file.write(b"" if is_ascii else codecs.BOM_UTF8)
        body.seek(0)
        shutil.copyfileobj(body, file)


def _encoded(frames: Iterable[pd.DataFrame]) -> Iterator[bytes]:
    for number, frame in enumerate(frames):
        safe = frame.apply(
            lambda column: column if column.dtype.kind in "biuf" else column.map(inert)
        )
        header = [str(inert(name)) for name in frame.columns] if number == 0 else False
        yield safe.to_csv(index=False, header=header, lineterminator="\n").encode()
