"""A labelled table of numbers, read from a CSV file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda.arrays import Floats
from ksda.io.text import read_cells

_SHORTEST_ROW_COUNTER = 10


@dataclass(frozen=True, eq=False)
class Table:
    X: Floats
    y: NDArray[Any]
    groups: NDArray[Any] | None
    target: str
    features: list[str]
    left_out: dict[str, str]  # the reason, by column


def read_table(
    path: Path, target: str | None = None, groups: str | None = None, ignore: Sequence[str] = ()
) -> Table:
    """Labels are kept as typed. The target is the last column unless it is named."""
    cells, delimiter = read_cells(path)
    if len(cells) < 2:
        raise ValueError(f"{path} has no rows of data.")
    cells = _with_names(cells, path)
    target = _find(cells, target, "--target") if target else cells.columns[-1]
    groups = _find(cells, groups, "--groups") if groups else None
    left_out = {_find(cells, name, "--ignore"): "ignored" for name in ignore}

    features = {}
    for name, column in cells.items():
        if name in (target, groups, *left_out):
            continue
        values = _numbers(column, path, decimal_comma=delimiter != ",")
        if name == "" or (len(values) >= _SHORTEST_ROW_COUNTER and np.all(np.diff(values) == 1)):
            left_out[str(name) or "(unnamed)"] = "it numbers the rows"
        else:
            features[str(name)] = values
    if not features:
        raise ValueError(f"{path} has no feature columns besides {target!r}.")
    return Table(
        np.column_stack(list(features.values())),
        _labels(cells[target], path),
        None if groups is None else _labels(cells[groups], path),
        target,
        list(features),
        left_out,
    )


def _with_names(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    first = cells.iloc[0]
    is_number = pd.to_numeric(first.str.replace(",", "."), errors="coerce").notna()
    if is_number.any():
        # Names can be numbers, as wavelengths are. Then the label column's name is text that
        # appears nowhere below it.
        words = [column for column in cells.columns[~is_number] if first[column]]
        if all((cells[column].iloc[1:] == first[column]).any() for column in words):
            return cells.set_axis([str(place + 1) for place in range(len(first))], axis=1)
    if first.duplicated().any():
        repeated = first[first.duplicated()].iloc[0]
        raise ValueError(f"{path} has more than one column named {repeated!r}. Rename them.")
    return cells.iloc[1:].set_axis(first.tolist(), axis=1)


def _find(cells: pd.DataFrame, name: str, flag: str) -> str:
    names = list(cells.columns)
    alike = [column for column in names if column.casefold() == name.strip().casefold()]
    if name in names or len(alike) == 1:
        return name if name in names else alike[0]
    shown = names if len(names) <= 12 else [*names[:6], "...", *names[-6:]]
    raise ValueError(f"{flag}: no column is named {name!r}. The columns are {', '.join(shown)}.")


def _numbers(column: "pd.Series[str]", path: Path, *, decimal_comma: bool) -> Floats:
    text = column
    if decimal_comma and not column.str.contains(".", regex=False).any():
        text = column.str.replace(",", ".")
    values = pd.to_numeric(text, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
    if np.isfinite(values).all():
        return values
    line = column.index[int(np.argmin(np.isfinite(values)))]
    problem = f"{column[line]!r} is not a number" if column[line] else "the cell is empty"
    raise ValueError(
        f"{path}, line {line}, column {column.name!r}: {problem}. "
        "Correct it, or leave the column out with --ignore."
    )


def _labels(column: "pd.Series[str]", path: Path) -> NDArray[Any]:
    if (column == "").any():
        line = column.index[int(np.argmax(column == ""))]
        raise ValueError(f"{path}, line {line}: column {column.name!r} is empty.")
    return column.to_numpy(dtype=str)
