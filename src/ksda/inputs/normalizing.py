"""Taking out each row's total, such as a sample's sequencing depth or the amount injected."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, blocks_of, new_matrix, take_rows
from ksda.inputs.completion.sparse import is_wide_sparse

METHODS = ("total", "clr")


@dataclass(frozen=True, eq=False)
class Normalizing:
    """Each value x in these `columns` becomes log(1 + share / `floor`), where share = x / total.

    Well above the floor that is the logarithm of the share, and a zero stays 0. The floor is half
    of the least share that a usual training row has. With "clr", the centred log-ratio, the row's
    mean is then taken off. A gap stays a gap, and does not count in the total.
    """

    method: str
    columns: Indices
    floor: float

    @classmethod
    def fit(cls, method: str, X: Any, columns: Indices) -> Self | None:
        """None if the columns hold negative values, and so are no counts or intensities."""
        if method == "clr" and is_wide_sparse(X):
            raise ValueError("normalize='clr' would make the sparse X dense. Use 'total'.")
        least = []
        for rows in blocks_of(X):
            values = validation.as_numbers(take_rows(X, rows))[:, columns]
            if (values < 0).any():
                return None
            shares = _shares(values)
            least.append(np.min(shares, axis=1, where=shares > 0, initial=1))
        return cls(method, columns, float(np.median(np.concatenate(least))) / 2)

    def __call__(self, values: Floats) -> Floats:
        logs = np.log1p(_shares(values) / self.floor)
        if self.method == "clr":
            counts = np.maximum(np.sum(~np.isnan(logs), axis=1, keepdims=True), 1)
            logs -= np.nansum(logs, axis=1, keepdims=True) / counts
        return np.asarray(logs)


def normalized(X: Any, steps: Sequence[Normalizing], names: Sequence[str] | None) -> Any:
    """A new matrix. It is sparse if X is too wide to be made dense."""
    if not steps:
        return X
    if is_wide_sparse(X) and steps[0].method == "total":
        return _sparse_normalized(X, steps[0])
    result = new_matrix(*X.shape)
    for rows in blocks_of(X):
        result[rows] = validation.as_numbers(take_rows(X, rows))
        for step in steps:
            values = result[rows][:, step.columns]
            for row, place in np.argwhere((values < 0) | np.isinf(values))[:1]:
                column = step.columns[place]
                name = repr(names[column]) if names else f"{column}, counting from 0,"
                raise ValueError(
                    f"normalize needs counts or intensities, but the column {name} holds "
                    f"{values[row, place]:g} in row {rows.start + row}, counting from 0."
                )
            _warn_of_empty_rows(np.nansum(values, axis=1) == 0, ~np.isnan(values).all(axis=1))
            result[rows, step.columns] = step(values)
    return result


def _sparse_normalized(X: Any, step: Normalizing) -> Any:
    validation.check_sparse(X, 0)
    if (X.data < 0).any():
        raise ValueError("normalize needs counts or intensities, but X has negative values.")
    result = X.astype(np.float64)
    totals = np.asarray(result.sum(axis=1))
    _warn_of_empty_rows(totals == 0, True)
    totals = np.repeat(np.where(totals > 0, totals, 1), np.diff(result.indptr))
    result.data = np.log1p(result.data / totals / step.floor)
    return result


def _shares(values: Floats) -> Floats:
    totals = np.nansum(values, axis=1, keepdims=True, dtype=np.float64)
    with np.errstate(invalid="ignore"):  # an infinity is reported later, with its place
        return np.asarray(values / np.where(totals > 0, totals, 1))


def _warn_of_empty_rows(is_zero: Any, has_values: Any) -> None:
    if count := int(np.sum(is_zero & has_values)):
        warnings.warn(f"{count:,} row(s) hold only zeros, so they have no shares.", stacklevel=3)
