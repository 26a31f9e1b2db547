"""Rows that a search engine marks as decoys or contaminants."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils.arrays import Mask
from ksda.inputs import cells, known_names
from ksda.inputs.sheet import Sheet, listed

_YES = ("+", "true", "yes", "1")


def marker_columns(sheet: Sheet) -> list[int]:
    return [p for p, name in enumerate(sheet.names) if known_names.DECOY_COLUMN.fullmatch(name)]


def are_decoys(
    block: pd.DataFrame, names: NDArray[Any], markers: list[int], wanted: Collection[str]
) -> Mask:
    """`names` are those of the rows' features. The `wanted` ones stay, whatever their marks."""
    column = pd.Series(names, dtype=object)
    is_decoy = column.isin(list(filter(known_names.DECOY_NAME.fullmatch, column.unique())))
    for place in markers:
        is_decoy |= np.isin(np.char.lower(cells.texts(block[place]).astype("U8")), _YES)
    return (is_decoy & ~column.isin(wanted)).to_numpy()


def describe(names: Collection[str]) -> str:
    shown = listed([name.partition(";")[0] for name in names], 5)
    return (
        f"left out {len(names):,} feature(s) marked as decoys or contaminants: {shown}; see --keep"
    )
