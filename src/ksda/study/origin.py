"""What is known of the samples besides their measurements, as a study checks it."""

from dataclasses import replace
from typing import Any

import pandas as pd

from ksda.inputs.dataset import Dataset


def with_sheet(data: Dataset, sheet: Any, n_rows: int) -> Dataset:
    """Add the caller's sheet to the origin. `n_rows` counts the rows of weight 0 too."""
    table = pd.DataFrame(sheet).rename(columns=str)
    if len(table) != n_rows:
        raise ValueError(f"sheet has {len(table)} rows, but X has {n_rows}.")
    if twice := table.columns[table.columns.duplicated()].tolist():
        raise ValueError(f"sheet has more than one column named {twice[0]!r}. Rename them.")
    origin = data.origin.drop(columns=table.columns, errors="ignore")
    table = table.iloc[origin.index].set_axis(origin.index)
    return replace(data, origin=pd.concat([origin, table], axis=1))
