"""Taking out each row's total, such as a sample's sequencing depth or the amount injected."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ksda._utils import validation
from ksda._utils.arrays import Floats, blocks_of, is_dask, new_matrix
from ksda.data.steps import Context, Step, Training, dense, is_wide_sparse

NORMALIZATIONS = ("total", "clr")


@dataclass(frozen=True, eq=False)
class Normalizing(Step):
    """Each of the first `width` features becomes log(1 + its share of their total / `floor`).

    Well above the floor that is the logarithm of the share, and a zero stays 0. The floor is half
    of the least share that a usual training row has. With "clr", the centred log-ratio, the row's
    mean is then taken off. A gap stays a gap, and does not count in the total.
    """

    method: str
    width: int
    floor: float

    @classmethod
    def fit(cls, rows: Any, training: Training) -> tuple[Self, Any] | None:
        """It declines a block with negative values, which are no counts or intensities."""
        wishes, width = training.wishes, training.n_numeric
        if wishes.normalize is None:
            return None
        if is_dask(rows):
            raise ValueError(
                "normalize needs X in this process. On Dask, normalise X before the fit."
            )
        if wishes.normalize == "clr" and is_wide_sparse(rows):
            raise ValueError("normalize='clr' would make the sparse X dense. Use 'total'.")
        least = []
        for some in blocks_of(rows):
            values = dense(rows, some)[:, :width]
            if width < 2 or (values < 0).any():
                return None
            shares = _shares(values)
            least.append(np.min(shares, axis=1, where=shares > 0, initial=1))
        step = cls(wishes.normalize, width, float(np.median(np.concatenate(least))) / 2)
        return step, step(rows, training)

    def __call__(self, rows: Any, context: Context) -> Any:
        """A new matrix. It is sparse if the rows are too wide to be made dense."""
        if is_wide_sparse(rows) and self.method == "total":
            return self._of_sparse(rows)
        result = new_matrix(*rows.shape)
        for some in blocks_of(rows):
            result[some] = dense(rows, some)
            values = result[some, : self.width]
            if len(faults := np.argwhere((values < 0) | np.isinf(values))):
                (row, column), names = faults[0], context.names()
                name = repr(names[column]) if names else f"{column}, counting from 0,"
                raise ValueError(
                    f"normalize needs counts or intensities, but the column {name} holds "
                    f"{values[row, column]:g} in row {some.start + row}, counting from 0."
                )
            _warn_of_empty_rows((np.nansum(values, axis=1) == 0) & ~np.isnan(values).all(axis=1))
            logs = np.log1p(_shares(values) / self.floor)
            if self.method == "clr":
                counts = np.maximum(np.sum(~np.isnan(logs), axis=1, keepdims=True), 1)
                logs -= np.nansum(logs, axis=1, keepdims=True) / counts
            result[some, : self.width] = logs
        return result

    def amounts(self, logs: Floats) -> Floats:
        """From this step's result back to amounts on one scale, in which a count of 0 is 0 again.

        A centred log-ratio gives the zeros of each row another value, which a test would rank.
        """
        if self.method == "total":
            return np.asarray(np.expm1(logs))
        # A row's shares add up to 1, which gives back the mean that was taken off.
        n_known = np.sum(~np.isnan(logs), axis=1, keepdims=True)
        sums = np.nansum(np.exp(logs), axis=1, keepdims=True)
        means = np.log((1 / self.floor + n_known) / sums.clip(1e-300))
        # A row of nothing but zeros has no shares, and its ratios are all 0.
        is_zero = (logs + means < 1e-9) | ~np.any(np.abs(logs) > 0, axis=1, keepdims=True)
        return np.where(is_zero & ~np.isnan(logs), 0, np.exp(logs))

    def _of_sparse(self, X: Any) -> Any:
        validation.check_sparse(X, 0)
        if (X.data < 0).any():
            raise ValueError("normalize needs counts or intensities, but X has negative values.")
        result = X.astype(np.float64)
        totals = np.asarray(result.sum(axis=1))
        _warn_of_empty_rows(totals == 0)
        totals = np.repeat(np.where(totals > 0, totals, 1), np.diff(result.indptr))
        result.data = np.log1p(result.data / totals / self.floor)
        return result


def _shares(values: Floats) -> Floats:
    totals = np.nansum(values, axis=1, keepdims=True, dtype=np.float64)
    with np.errstate(invalid="ignore"):  # an infinity is reported later, with its place
        return np.asarray(values / np.where(totals > 0, totals, 1))


def _warn_of_empty_rows(is_zero: Any) -> None:
    if count := int(np.sum(is_zero)):
        warnings.warn(f"{count:,} row(s) hold only zeros, so they have no shares.", stacklevel=3)
