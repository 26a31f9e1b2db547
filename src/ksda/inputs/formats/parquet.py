"""A Parquet file, or a folder of its parts, read in blocks."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from ksda._utils.validation import InputError
from ksda.inputs.guards import MOST_COLUMNS, parsing, require
from ksda.inputs.sheet import BLOCK_CELLS, Hints, Sheet

SUFFIXES = (".parquet", ".pq")
# Where a table's log lies, and what shows in it that rows may have been removed.
_LOGS = {
    "a Delta": ("_delta_log/*.*", rb'"remove"\s*:|^\d+\.checkpoint'),
    "an Iceberg": ("metadata/*.json", rb'"operation"\s*:\s*"(overwrite|delete|replace)"'),
}


def parts_in(folder: Path) -> list[Path]:
    """In the order of their numbers, so that part 10 follows part 9."""
    found = (
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and file.is_file()
        and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
    )
    return sorted(found, key=lambda file: (file.parent, len(file.name), file.name))


def open_parquet(path: Path, hints: Hints) -> Sheet:
    parquet = require("pyarrow.parquet", "formats")
    files = parts_in(path) if path.is_dir() else [path]
    _check_log(path)
    with parsing(path, "Parquet"):
        schema = parquet.read_schema(files[0])
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        keys = [key for key in _partition(files[0], path) if key not in schema.names]
        factors = _factors(schema)
        lengths = _list_lengths(parquet, files, schema)
        if sum(lengths.values()) > MOST_COLUMNS:
            raise ValueError(f"its lists make more than {MOST_COLUMNS:,} columns")
    names: list[str] = []
    declared, columns = {}, []
    for place, name in enumerate([*schema.names, *keys]):
        if name in index:  # pandas stores a frame's index after its columns
            declared[len(names)] = "ID"
        elif place not in lengths:
            columns.append(name.strip())
            if name in factors:
                declared[len(names)] = "categorical"
        parts = [f"{name}_{item}" for item in range(lengths.get(place, 0))]
        names += map(str.strip, parts or [name])

    def blocks(as_typed: Collection[int], whole: bool) -> Iterator[pd.DataFrame]:
        n_rows = 0
        for file in files:
            batches = _batches(parquet, file, schema, BLOCK_CELLS // len(names) + 1)
            while True:
                with parsing(file, "Parquet"):
                    if (batch := next(batches, None)) is None:
                        break
                    frame = _frame(batch, lengths, as_typed)
                    for key in keys:
                        frame[frame.shape[1]] = _partition(file, path)[key]
                yield frame.set_axis(pd.RangeIndex(n_rows + 1, n_rows + 1 + len(frame)))
                n_rows += len(frame)

    return Sheet(
        path,
        names,
        True,
        blocks,
        usual_target=columns[-1] if columns else None,
        decimal=hints.decimal,
        declared=declared,
    )


def _check_log(path: Path) -> None:
    """These tables keep parts that are no longer theirs, and only their log says which."""
    for kind, (logs, removal) in _LOGS.items():
        if any(re.search(removal, log.name.encode() + log.read_bytes()) for log in path.glob(logs)):
            raise InputError(
                f"{path} is {kind} table, whose log has removed some of its rows. Export its "
                "current rows as plain Parquet."
            )


def _factors(schema: Any) -> set[str]:
    """The columns that were saved as categories, even if those look like numbers."""
    is_dictionary = require("pyarrow.types", "formats").is_dictionary
    described = (schema.pandas_metadata or {}).get("columns", [])
    return {field.name for field in schema if is_dictionary(field.type)} | {
        column["name"] for column in described if column["pandas_type"] == "categorical"
    }


def _partition(file: Path, root: Path) -> dict[str, str]:
    """The columns that the folders hold, as in class=tumour/part-0.parquet."""
    folders = () if file is root else file.relative_to(root).parts[:-1]
    pairs = (map(unquote, name.split("=", 1)) for name in folders if "=" in name)
    return {key: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _batches(parquet: Any, path: Path, schema: Any, n_rows: int) -> Iterator[Any]:
    with parquet.ParquetFile(os.fspath(path), pre_buffer=False, buffer_size=2**20) as file:
        own = file.schema_arrow.names
        if sorted(own) != sorted(schema.names):
            raise InputError(f"{path} has other columns than the first part in its folder.")
        for batch in file.iter_batches(n_rows):
            batch.validate(full=True)
            yield batch if own == schema.names else batch.select(schema.names)


def _list_lengths(parquet: Any, files: list[Path], schema: Any) -> dict[int, int]:
    """By place, for each column of lists of numbers: the length of its first."""
    types = require("pyarrow.types", "formats")
    kinds = (types.is_list, types.is_large_list, types.is_fixed_size_list)
    places = [
        place
        for place, kind in enumerate(schema.types)
        if any(is_kind(kind) for is_kind in kinds) and types.is_primitive(kind.value_type)
    ]
    batches = (batch for file in files for batch in _batches(parquet, file, schema, 64))
    if not places or (first := next(batches, None)) is None:
        return {}
    lengths = {place: first[place].value_lengths().drop_null().to_pylist() for place in places}
    return {place: found[0] for place, found in lengths.items() if found and found[0]}


def _frame(batch: Any, lengths: dict[int, int], as_typed: Collection[int]) -> pd.DataFrame:
    plain = [place for place in range(batch.num_columns) if place not in lengths]
    starts = np.cumsum([0, *(lengths.get(place, 1) for place in range(batch.num_columns))]).tolist()
    frame: pd.DataFrame = batch.select(plain).to_pandas(ignore_metadata=True)
    frame = frame.set_axis([starts[place] for place in plain], axis=1)
    for place in plain:  # whole numbers with gaps have become floats, which long IDs do not fit
        if starts[place] in as_typed and batch[place].null_count:
            frame[starts[place]] = pd.Series(batch[place].to_pylist(), dtype=object)
    if not lengths:
        return frame
    parts = [
        pd.DataFrame(_as_matrix(batch, place, length), columns=range(*starts[place : place + 2]))
        for place, length in lengths.items()
    ]
    return pd.concat([frame, *parts], axis=1).sort_index(axis=1)


def _as_matrix(batch: Any, place: int, length: int) -> Any:
    lists = batch[place]
    if other := set(lists.value_lengths().drop_null().to_pylist()) - {length}:
        name = batch.schema.names[place]
        raise ValueError(f"column {name!r} holds lists of {length} and of {min(other)} values")
    matrix = np.full((len(lists), length), np.nan)
    values = lists.flatten().cast("float64", safe=False).to_numpy(zero_copy_only=False)
    matrix[lists.is_valid().to_numpy(zero_copy_only=False)] = values.reshape(-1, length)
    return matrix
