"""The rows' totals, where the columns are counts or intensities.

Sequencing a sample twice as deep, or loading twice as much of it, doubles all its columns.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, blocks_of, is_sparse
from ksda.inputs.schema import COVARIATES
from ksda.study.columns import Columns
from ksda.study.subjects import Trait

_ROWS_LOOKED_AT = 50
_FEWEST_COLUMNS, _MANY_COLUMNS = 20, 50
_SKEW = 1.1  # the least ratio of mean to median. Logarithms and scores are more even than that.
_LARGE = 100
# This share of the columns must rise by at least a third as much as the totals, on a log scale.
_SHARE_RISING = 0.7


def total_traits(columns: Columns) -> Iterator[Trait]:
    """The totals of each block whose columns look like amounts, and rise and fall together."""
    schema, rows = columns.data.schema, np.arange(columns.data.n_rows)
    if schema.normalizing or schema.sampling:
        return
    numeric = np.arange(schema.encoding.n_numeric)
    parts = schema.features_by_part() or {"": numeric}
    parts.pop(COVARIATES, None)
    for block, places in parts.items():
        summed = places[places < len(numeric)]
        if (totals := _totals(columns, summed)) is not None:
            name = "total" if len(parts) == 1 else f"total of {block}"
            yield Trait(name, rows, totals, summed=summed)


def _totals(columns: Columns, summed: Indices) -> Floats | None:
    features, labels = columns.data.features, columns.data.labels
    if len(summed) < _FEWEST_COLUMNS:
        return None
    if not _are_amounts(features[:: len(labels) // _ROWS_LOOKED_AT + 1][:, summed]):
        return None
    if is_sparse(features):
        totals = np.asarray(features[:, summed].sum(axis=1)).ravel()
    else:
        totals = np.concatenate([np.nansum(features[r][:, summed], 1) for r in blocks_of(features)])
    by_class = np.bincount(labels, totals) / np.bincount(labels)
    if not 0 < 1.01 * by_class.min() < by_class.max():  # as when they are shares already
        return None
    # A few abundant markers can raise a class's totals too, but they leave the other columns level.
    own = columns.class_means[:, np.isin(columns.numeric_features, summed)]
    high, low = own[[by_class.argmax(), by_class.argmin()]]
    rises = high > low * np.cbrt(by_class.max() / by_class.min())
    return totals if rises.sum() > _SHARE_RISING * np.sum(high + low > 0) else None


def _are_amounts(rows: Any) -> bool:
    values = rows.data if is_sparse(rows) else validation.as_numbers(rows)
    positive = values[values > 0]
    if not positive.size or (values < 0).any():
        return False
    middle = np.median(positive)
    # A few dozen small fractions are more likely to be measurements in mixed units.
    is_one_kind = rows.shape[1] >= _MANY_COLUMNS or middle >= _LARGE or not (positive % 1).any()
    return bool(is_one_kind and positive.mean() > _SKEW * middle and positive.max() > 10)


def with_equal_totals(features: Any, summed: Indices, totals: Floats) -> Any:
    """A copy, in which each row is scaled to the mean total."""
    factors = totals.mean() / np.where(totals > 0, totals, np.inf)
    if is_sparse(features):
        return sparse.csr_array(sparse.diags_array(factors) @ features)
    scaled = np.array(features, dtype=np.float64)
    scaled[:, summed] *= factors[:, None]
    return scaled
