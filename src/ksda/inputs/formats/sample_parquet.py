"""Parquet files that each hold one sample, and how they differ from the parts of one table."""

import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

from ksda.inputs import cells
from ksda.inputs.formats.sample_columns import LABEL, MOST_CODES, names_an_axis, words_of
from ksda.inputs.formats.sample_table import FEWEST_ROWS, NoReadingsError, Table, is_narrow
from ksda.inputs.guards import check_samples, parsing, require
from ksda.inputs.ids import is_id
from ksda.inputs.sheet import Hints

# How Hive, Spark, Dask, Arrow and Hugging Face name the parts of a table, or their folders.
_PART = re.compile(r"=|(^|/)(part|chunk)[-._]?\d|\d-of-\d|[0-9a-f]{8}(-?[0-9a-f]{4}){3}")
_FILES_LOOKED_AT, _ROWS_LOOKED_AT = 5, 10_000


def read_table(path: Path, hints: Hints) -> Table:
    frame = _frame(path)
    if len(frame) < FEWEST_ROWS:
        raise NoReadingsError(f"{path} holds no columns of readings.")
    names = [name.strip() for name in frame.columns]
    frame = frame.set_axis(range(len(names)), axis=1).set_axis(range(1, len(frame) + 1))
    return Table(path, frame, names, [""] * len(names), [], hints.decimal)


def are_samples(root: Path, files: list[Path], hints: Hints) -> bool:
    """Whether each of these files, in or at `root`, is a spectrum or a recording.

    A fitted model knows how wide its table would be. Otherwise the labels decide: a table must
    hold its own, while samples get theirs from their folders or from a sample sheet.
    """
    names = [file.relative_to(root) for file in files] if root.is_dir() else []
    if not files or hints.long or hints.transpose:
        return False
    if hints.expected_width is not None:
        return bool(hints.sample_kind) and is_narrow(_frame(files[0], 1).shape[1], hints)
    classes = {name.parts[0] for name in names if len(name.parts) > 1}
    has_classes = 1 < len(classes) < len(files)
    if not (has_classes or hints.metadata) or any(_PART.search(n.as_posix()) for n in names):
        return False
    for file in files[:: len(files) // _FILES_LOOKED_AT + 1]:
        frame = _frame(file, _ROWS_LOOKED_AT)
        has_axis = any(map(names_an_axis, frame.columns))
        if not (has_classes or has_axis) or _describes_its_rows(frame, classes, has_axis):
            return False
    return True


def _describes_its_rows(frame: pd.DataFrame, classes: set[str], has_axis: bool) -> bool:
    """Whether some column could hold the rows' labels or IDs, as no column of readings could."""
    for place, (name, column) in enumerate(frame.items()):
        if column.dtype.kind in "mM" or (column.dtype.kind == "f" and (column % 1 > 0).any()):
            continue
        values, is_label = set(cells.texts(column)), LABEL.fullmatch(words_of(str(name)))
        if len(values) == 1:  # a recording may repeat its class in every row too
            describes = not has_axis and (is_label or values <= classes)
        elif column.dtype.kind == "O" and not has_axis:
            describes = bool(name)
        else:
            are_few = len(values) <= min(MOST_CODES, len(frame) / 2)
            describes = is_id(str(name)) or (are_few and (is_label or place == frame.shape[1] - 1))
        if describes:
            return True
    return False


def _frame(path: Path, n_rows: int | None = None) -> pd.DataFrame:
    """All rows or the first few. An index that was stored comes first, as it would in a CSV."""
    parquet = require("pyarrow.parquet", "formats")
    with parsing(path, "Parquet"), parquet.ParquetFile(os.fspath(path)) as file:
        if n_rows is None:
            check_samples(path, 8 * file.metadata.num_rows * file.metadata.num_columns)
        rows: Any = file.read() if n_rows is None else next(file.iter_batches(n_rows), None)
        if rows is None:
            return pd.DataFrame()
        rows.validate(full=True)
        frame: pd.DataFrame = rows.to_pandas()
        if frame.index.name or not isinstance(frame.index, pd.RangeIndex):
            names = [name or "" for name in frame.index.names]
            frame = frame.reset_index(names=names, allow_duplicates=True)
    return frame.rename(columns=str)
