"""A Parquet file, or a folder of its parts. It is read in batches, so it may be of any length."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from ksda._utils.guards import MOST_COLUMNS, InputError, parsing, require
from ksda.data.table import Role, with_names
from ksda.io.layout import FileTable, Layout, table_of

SUFFIXES = (".parquet", ".pq")
_BATCH_CELLS = 2**21
_NO_DATA = re.compile(r"(^|/)[._]")  # as Spark names its own files and its unfinished parts
# These tables keep parts that are no longer theirs, and only their log says which. Here is where
# each has its log, and what shows in it that rows may have been removed.
_LOGS = {
    "a Delta": ("_delta_log/*.*", rb'"remove"\s*:|^\d+\.checkpoint'),
    "an Iceberg": ("metadata/*.json", rb'"operation"\s*:\s*"(overwrite|delete|replace)"'),
}


def open_parquet(path: Path, layout: Layout) -> FileTable:
    library = require("pyarrow.parquet", "formats")
    files, n_rows = _parts(path) if path.is_dir() else [path], 0
    for file in files:
        with parsing(file, "Parquet"):
            n_rows += library.read_metadata(os.fspath(file)).num_rows
    with parsing(path, "Parquet"):
        schema = library.read_schema(os.fspath(files[0]))
        roles, lengths = _stored_roles(schema), _list_lengths(files, schema)
    frames = _frames(path, files, schema, lengths)
    table = table_of(path, layout, next(frames, pd.DataFrame()), roles=roles)
    rest = (with_names(frame, table.names) for frame in frames)
    return replace(table, rest=rest, n_stated_rows=n_rows) if n_rows > table.shape[0] else table


def _parts(folder: Path) -> list[Path]:
    """The folder's files of data, in the order of their numbers, so that 10 follows 9."""
    for kind, (pattern, removal) in _LOGS.items():
        logs = (log.name.encode() + log.read_bytes() for log in folder.glob(pattern))
        if any(re.search(removal, log) for log in logs):
            raise InputError(
                f"{folder} is {kind} table, whose log has removed some of its rows. Export its "
                "current rows as plain Parquet."
            )
    files = [f for f in folder.rglob("*") if f.suffix.lower() in SUFFIXES and f.is_file()]
    files = [f for f in files if not _NO_DATA.search(f.relative_to(folder).as_posix())]
    return sorted(files, key=lambda file: (file.parent, len(file.name), file.name))


def _stored_roles(schema: Any) -> dict[str, Role]:
    """A frame's index is an ID, and categories stay so even if they look like numbers."""
    is_dictionary = require("pyarrow.types", "formats").is_dictionary
    described = (schema.pandas_metadata or {}).get("columns", [])
    factors = [field.name for field in schema if is_dictionary(field.type)]
    factors += [each["name"] for each in described if each["pandas_type"] == "categorical"]
    roles = dict.fromkeys(factors, Role.CATEGORY) | dict.fromkeys(_index_of(schema), Role.ID)
    return {name.strip(): role for name, role in roles.items() if name in schema.names}


def _index_of(schema: Any) -> list[str]:
    stored = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in schema.names if name in stored]


def _list_lengths(files: list[Path], schema: Any) -> dict[str, int]:
    """For each column of lists of numbers, such as a whole spectrum, the length of its first."""
    types = require("pyarrow.types", "formats")
    kinds = (types.is_list, types.is_large_list, types.is_fixed_size_list)
    lists = [field for field in schema if any(is_kind(field.type) for is_kind in kinds)]
    names = [field.name for field in lists if types.is_primitive(field.type.value_type)]
    batches = (batch for file in files for batch in _batches(file, schema, 64))
    if not names or (first := next(batches, None)) is None:
        return {}
    found = {name: first[name].value_lengths().drop_null().to_pylist() for name in names}
    lengths = {name: each[0] for name, each in found.items() if each and each[0]}
    if sum(lengths.values()) > MOST_COLUMNS:
        raise ValueError(f"its lists make more than {MOST_COLUMNS:,} columns")
    return lengths


def _batches(path: Path, schema: Any, n_rows: int) -> Iterator[Any]:
    parquet = require("pyarrow.parquet", "formats")
    with parquet.ParquetFile(os.fspath(path), pre_buffer=False, buffer_size=2**20) as file:
        own = file.schema_arrow.names
        if sorted(own) != sorted(schema.names):
            raise InputError(f"{path} has other columns than the first part in its folder.")
        for batch in file.iter_batches(n_rows):
            batch.validate(full=True)  # a damaged file could otherwise crash the library
            yield batch if own == schema.names else batch.select(schema.names)


def _frames(
    root: Path, files: list[Path], schema: Any, lengths: dict[str, int]
) -> Iterator[pd.DataFrame]:
    """All rows, numbered from 1."""
    keys = [key for key in _partition(files[0], root) if key not in schema.names]
    size = _BATCH_CELLS // (len(schema) + sum(lengths.values()) + 1) + 1
    n_rows = 0
    for file in files:
        batches = _batches(file, schema, size)
        while True:
            with parsing(file, "Parquet"):
                if (batch := next(batches, None)) is None:
                    break
                frame = _as_frame(batch, _index_of(schema), lengths)
                for key in keys:
                    frame[key] = _partition(file, root)[key]
            frame.index = pd.RangeIndex(n_rows + 1, n_rows + 1 + len(frame))
            n_rows += len(frame)
            yield frame
    # Arrow would keep its buffers to the end, which take 200 MB after a long file.
    require("pyarrow", "formats").default_memory_pool().release_unused()


def _partition(file: Path, root: Path) -> dict[str, str]:
    """The columns that the folders hold, as in class=tumour/part-0.parquet."""
    folders = () if file is root else file.relative_to(root).parts[:-1]
    pairs = (map(unquote, name.split("=", 1)) for name in folders if "=" in name)
    return {key: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _as_frame(batch: Any, index: list[str], lengths: dict[str, int]) -> pd.DataFrame:
    """A batch as a frame, with a column for each item of the lists that have these `lengths`.

    A stored index comes first, and the lists come before the last plain column. That one must stay
    last, since it may hold the labels.
    """
    names = batch.schema.names
    others = [place for place, name in enumerate(names) if name not in lengths]
    plain = batch.select(sorted(others, key=lambda place: names[place] not in index))
    frame: pd.DataFrame = plain.to_pandas(ignore_metadata=True)
    for place, column in enumerate(plain.columns):
        # Whole numbers with gaps have become floats, which cannot hold the digits of a long ID.
        is_whole = column.null_count and str(column.type).endswith("int64")
        if is_whole and frame.iloc[:, place].abs().max() > 2**53:
            frame.isetitem(place, np.array(column.to_pylist(), object))
    if lengths:
        lists = [_as_columns(batch[name], name, length) for name, length in lengths.items()]
        frame = pd.concat([frame.iloc[:, :-1], *lists, frame.iloc[:, -1:]], axis=1)
    return with_names(frame, map(str.strip, frame.columns))


def _as_columns(lists: Any, name: str, length: int) -> pd.DataFrame:
    if other := set(lists.value_lengths().drop_null().to_pylist()) - {length}:
        raise ValueError(f"column {name!r} holds lists of {length} and of {min(other)} values")
    matrix = np.full((len(lists), length), np.nan)
    values = lists.flatten().cast("float64", safe=False).to_numpy(zero_copy_only=False)
    matrix[lists.is_valid().to_numpy(zero_copy_only=False)] = values.reshape(-1, length)
    return pd.DataFrame(matrix, columns=[f"{name}_{item}" for item in range(length)])
