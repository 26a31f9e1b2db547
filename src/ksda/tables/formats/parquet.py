"""Parquet files, read in blocks."""

from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd

from ksda.data.sheet import BLOCK_CELLS, Hints, Sheet
from ksda.tables.guards import parsing, require


def open_parquet(path: Path, hints: Hints) -> Sheet:
    parquet = require("pyarrow.parquet", "formats")
    with parsing(path, "Parquet"):
        schema = parquet.read_schema(path)
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        names = [name.strip() for name in schema.names]
        # pandas stores a frame's index after its columns.
        columns = [name.strip() for name in schema.names if name not in index]

    def blocks(as_typed: Collection[int], whole: bool) -> Iterator[pd.DataFrame]:
        n_rows = 0
        with parsing(path, "Parquet"):
            file = parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**20)
            batches = file.iter_batches(BLOCK_CELLS // len(names) + 1)
        with file:
            while True:
                with parsing(path, "Parquet"):
                    if (batch := next(batches, None)) is None:
                        return
                    batch.validate(full=True)
                    frame = batch.to_pandas(ignore_metadata=True).set_axis(
                        range(len(names)), axis=1
                    )
                yield frame.set_axis(pd.RangeIndex(n_rows + 1, n_rows + 1 + len(frame)))
                n_rows += len(frame)

    return Sheet(
        path,
        names,
        True,
        blocks,
        usual_target=columns[-1] if columns else None,
        decimal=hints.decimal,
    )
