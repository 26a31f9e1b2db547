"""A fast parser for wide tables that are to be turned.

pandas makes a separate array for each column, which is slow for thousands of them. So here every
cell goes on a line of its own. pandas parses that single column, which is then reshaped.
"""

import io
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd

from ksda.inputs.formats.dialect import split_rows

_NARROWEST = 200
_BATCH_CELLS = 2**19  # 4 MiB of floats, the size at which NumPy starts to use huge memory pages


@dataclass(frozen=True)
class LongRows:
    """The columns from `start` to `stop` are parsed, and those around them stay as typed."""

    delimiter: str
    start: int
    stop: int
    width: int

    @classmethod
    def of(
        cls, delimiter: str, width: int, as_typed: Collection[int], rows: list[str]
    ) -> Self | None:
        """None unless the numbers lie side by side, and most of these first rows are plain."""
        places = sorted(set(range(width)) - set(as_typed))
        if delimiter == " " or not _NARROWEST <= len(places) == places[-1] + 1 - places[0]:
            return None
        parser = cls(delimiter, places[0], places[-1] + 1, width)
        return parser if 2 * sum(parser._split(row) is None for row in rows) < len(rows) else None

    def batches(self, records: Iterator[tuple[int, str]]) -> Iterator[dict[int, str]]:
        while batch := dict(islice(records, _BATCH_CELLS // self.width + 1)):
            yield batch

    def frame(self, batch: dict[int, str], **options: Any) -> pd.DataFrame | None:
        """None if some row is not plain. The options are `read_csv`'s."""
        rows = [row for row in map(self._split, batch.values()) if row is not None]
        if len(rows) < len(batch):
            return None
        text = "\n".join(["cell", *(middle for middle, _ in rows), ""])
        text = text.replace(self.delimiter, "\n")
        options["skipinitialspace"] = " " in text  # skipping spaces takes a third longer
        cells = pd.read_csv(io.BytesIO(text.encode()), sep=self.delimiter, **options)["cell"]
        values = cells.to_numpy(np.float64 if cells.dtype.kind in "biuf" else object)
        around = pd.DataFrame([typed for _, typed in rows], dtype=object)
        parts = [
            around.iloc[:, : self.start],
            pd.DataFrame(values.reshape(len(rows), -1), dtype=values.dtype, copy=False),
            around.iloc[:, self.start :],
        ]
        return pd.concat(parts, axis=1, ignore_index=True).set_axis(list(batch))

    def _split(self, record: str) -> tuple[str, list[str]] | None:
        """The text of the numbers, and the cells around them."""
        if record.count(self.delimiter) != self.width - 1:
            return None
        *before, rest = record.removesuffix("\n").split(self.delimiter, self.start)
        middle, *after = rest.rsplit(self.delimiter, self.width - self.stop)
        around = before + after
        if '"' in middle or any(cell.count('"') % 2 for cell in around):
            return None
        return middle, [next(split_rows([c], self.delimiter))[0] if '"' in c else c for c in around]
