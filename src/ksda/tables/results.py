"""Writing tables of results as CSV that is safe to open in a spreadsheet."""

import re
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

import pandas as pd

from ksda._utils.atomic import replacing

_FORMULA = re.compile(r"\s*[=@].|\s*[-+](?![-+]*$|[\d.]+(e[-+]?\d+)?$)|[\t\r]", re.S)


def inert(value: object) -> object:
    """A leading apostrophe makes a spreadsheet show as text what it would run as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_csv(frames: Iterable[pd.DataFrame], path: Path | None) -> None:
    """The frames are blocks of one table. With no path it goes to standard output."""
    sys.stdout.flush()
    with nullcontext(sys.stdout.buffer) if path is None else replacing(path) as file:
        for number, frame in enumerate(frames):
            safe = frame.apply(
                lambda column: column if column.dtype.kind in "biuf" else column.map(inert)
            )
            header = [str(inert(name)) for name in frame.columns] if number == 0 else False
            file.write(safe.to_csv(index=False, header=header, lineterminator="\n").encode())
        file.flush()
