"""The rows' totals, where the columns are counts or intensities.

Sequencing a sample twice as deep, or loading twice as much of it, doubles all its columns.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ksda._utils import validation
from ksda._utils.arrays import Floats, is_sparse
from ksda._utils.scratch import blocks_of
from ksda.inputs.dataset import Dataset
from ksda.study.columns import Columns

_ROWS_LOOKED_AT = 50
_FEWEST_COLUMNS, _MANY_COLUMNS = 20, 50
_SKEW = 1.1  # the least ratio of mean to median. Logarithms and scores are more even than that.
_LARGE = 100
_SHARE_RISING = 2 / 3


def row_totals(columns: Columns) -> Floats | None:
    """None unless the columns look like amounts, and most are highest where the totals are."""
    data, width = columns.data, columns.data.schema.encoding.n_numeric
    features = data.features
    if width < _FEWEST_COLUMNS:
        return None
    if not _are_amounts(features[:: data.n_rows // _ROWS_LOOKED_AT + 1][:, :width]):
        return None
    if is_sparse(features):
        totals = np.asarray(features.sum(axis=1)).ravel()
    else:
        totals = np.concatenate([np.nansum(features[r, :width], 1) for r in blocks_of(features)])
    if np.ptp(totals) <= 0.01 * totals.mean():  # they are shares already
        return None
    # A few abundant markers can raise a class's totals too, but they leave the other columns level.
    by_class = np.bincount(data.labels, totals) / np.bincount(data.labels)
    gaps = np.subtract(*columns.class_means[[by_class.argmax(), by_class.argmin()]])
    return totals if np.sum(gaps > 0) > _SHARE_RISING * np.sum(np.abs(gaps) > 0) else None


def _are_amounts(rows: Any) -> bool:
    values = rows.data if is_sparse(rows) else validation.as_numbers(rows)
    positive = values[values > 0]
    if not positive.size or (values < 0).any():
        return False
    middle = np.median(positive)
    # A few dozen small fractions are more likely to be measurements in mixed units.
    is_one_kind = rows.shape[1] >= _MANY_COLUMNS or middle >= _LARGE or not (positive % 1).any()
    return bool(is_one_kind and positive.mean() > _SKEW * middle and positive.max() > 10)


def with_equal_totals(columns: Columns, totals: Floats) -> Dataset:
    """The same rows, each scaled to the mean total."""
    data, width = columns.data, columns.data.schema.encoding.n_numeric
    factors, given = totals.mean() / np.where(totals > 0, totals, np.inf), data.given
    if is_sparse(data.features):
        features = sparse.csr_array(sparse.diags_array(factors) @ data.features)
    else:
        features = np.array(data.features, dtype=np.float64)
        features[:, :width] *= factors[:, None]
    if isinstance(given, pd.DataFrame):
        given = given.copy()
        given.isetitem(data.schema.encoding.source_places[:width].tolist(), features[:, :width])
    elif given is not None:
        given = features
    return replace(data, features=features, given=given, known_units=data.units)
