"""Testing each column by itself, by Kruskal and Wallis's rank test on the units' means.

With two classes that is Mann and Whitney's test, in its normal approximation.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, indicators, is_sparse, row_blocks
from ksda.core.rows import class_quotas
from ksda.study.columns import Columns

MOST_UNITS = 10_000  # more are sampled, since ranking them would take longer than the fit
_VALUES_AT_ONCE = 2**21


def rank_tests(columns: Columns) -> pd.DataFrame:
    """Each column's `highest_in`, `effect`, `p_value` and `q_value`; empty for text or a constant.

    It is highest in the class of the highest mean rank, which one wild sample cannot decide. The
    effect is the AUC of that class against the others.
    """
    data, places = columns.data, columns.numeric_features
    numeric = np.flatnonzero(places >= 0)
    rows, adding, labels = _units(data.labels, data.units.numbers)
    members, found = indicators(labels, len(data.classes)), np.full((len(places), 3), np.nan)
    features = data.features if len(rows) == data.n_rows else data.features[rows]
    step = len(places) if is_sparse(features) else max(_VALUES_AT_ONCE // len(rows), 1)
    for block in row_blocks(len(numeric), step):
        values = features[:, places[numeric[block]]]
        ranked = (_sparse_ranks if is_sparse(values) else _ranks)(values, adding, members)
        found[numeric[block]] = _tests(*ranked)
    highest, effect, p_value = found.T
    names = data.classes.astype(object)[np.nan_to_num(highest).astype(np.intp)]
    table = pd.DataFrame({"highest_in": np.where(effect > 0.5, names, "")})
    table = table.assign(effect=effect, p_value=p_value, q_value=np.nan)
    if len(tested := table["p_value"].dropna()):
        table.loc[tested.index, "q_value"] = stats.false_discovery_control(tested)
    return table


def _units(labels: Indices, units: Indices) -> tuple[Indices, Any, Indices]:
    """The rows to use, a matrix that adds up each unit's rows of one class, and those classes."""
    pairs = units * (labels.max() + 1) + labels
    _, first, numbers = np.unique(pairs, return_index=True, return_inverse=True)
    labels, random = labels[first], np.random.default_rng(0)
    quotas = enumerate(class_quotas(np.bincount(labels), MOST_UNITS))
    kept = np.concatenate([random.permutation(np.flatnonzero(labels == c))[:n] for c, n in quotas])
    rows = np.flatnonzero(np.isin(numbers, kept))
    ends = np.searchsorted(np.sort(kept), numbers[rows]), np.arange(len(rows))
    return rows, sparse.csr_array((np.ones(len(rows)), ends)), labels[np.sort(kept)]


def _ranks(values: Any, adding: Any, members: Floats) -> tuple[Floats, Floats, Floats]:
    """By class and column, the count and the sum of the ranks; by column, their sum of squares."""
    values = np.asarray(validation.as_numbers(values), dtype=np.float64)
    # Rounding would make the means of a constant column differ, unless that constant is 0.
    values = values - np.fmin.reduce(values)
    counts = adding @ (~np.isnan(values)).astype(np.float64)
    means = adding @ np.nan_to_num(values) / np.where(counts > 0, counts, np.nan)
    ranks = np.nan_to_num(pd.DataFrame(means).rank().to_numpy())
    return members.T @ (counts > 0), members.T @ ranks, np.sum(ranks**2, axis=0)


def _sparse_ranks(values: Any, adding: Any, members: Floats) -> tuple[Floats, Floats, Floats]:
    """The same, with ranks counted from that of the zeros, so that they stay sparse."""
    means = sparse.coo_array(sparse.diags_array(1 / adding.sum(axis=1)) @ adding @ values)
    means.eliminate_zeros()
    stored, width = means.data, means.shape[1]
    zeros = len(members) - np.bincount(means.col, minlength=width)[means.col]
    below = np.bincount(means.col, stored < 0, width)[means.col]
    among_stored = pd.Series(stored).groupby(means.col).rank().to_numpy()
    means.data = among_stored + zeros * (stored > 0) - (below + (zeros + 1) / 2)
    counts = np.repeat(members.sum(axis=0)[:, None], width, axis=1)
    squares = np.bincount(means.col, means.data**2, width).astype(np.float64)
    return counts, members.T @ means, squares


def _tests(counts: Floats, sums: Floats, squares: Floats) -> Floats:
    """Columns × (class, effect, p-value). Adding a constant to a column's ranks changes none."""
    n, n_classes, each = counts.sum(axis=0), np.sum(counts > 0, axis=0), np.arange(len(squares))
    mean = sums.sum(axis=0) / n.clip(1)
    gaps = sums / counts.clip(1) - mean
    highest = np.where(counts > 0, gaps, -np.inf).argmax(axis=0)
    spread, own = squares - n * mean**2, counts[highest, each]
    is_tested = (spread > 0.1) & (n_classes > 1)  # ranks that differ at all spread by 0.5 or more
    statistic = (n - 1) * np.sum(counts * gaps**2, axis=0) / spread.clip(0.1)
    effect = 0.5 + gaps[highest, each] / (n - own).clip(1)
    found = np.c_[highest, effect.clip(0, 1), stats.chi2.sf(statistic, (n_classes - 1).clip(1))]
    return np.where(is_tested[:, None], found, np.nan)
