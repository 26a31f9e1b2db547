"""Which columns a model relies on, a panel of the best few, and a test of each by itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, indicators, is_sparse, row_blocks
from ksda.core.rows import class_quotas
from ksda.data.axes import channel_names
from ksda.data.prepared import Prepared
from ksda.data.schema import Schema
from ksda.study.columns import column_names, features_of, numeric_features, readings_of, sources

_TESTS = ["effect", "p_value", "q_value"]
_COLUMNS = ["column", "importance", "low", "high", "highest_in", "stability", *_TESTS]
_TOP = 10
# A panel skips a column that correlates more than this with one already chosen. Otherwise the
# neighbouring wavelengths of a single peak could fill it.
MOST_CORRELATION = 0.9
_CANDIDATES_A_PLACE = 50
_ROWS_CORRELATED = 2000


def shares_of(model: Any, data: Prepared) -> Floats | None:
    """The model's importances, if it has one for each column."""
    try:
        shares = np.asarray(model.feature_importances_)
    except (AttributeError, ValueError):
        return None
    return shares if len(shares) == data.schema.n_columns else None


def importance_table(data: Prepared, model: Any, whole: Floats | None, folds: Any) -> pd.DataFrame:
    """A row for each column, the most important first. The index is the column's place in X.

    `whole` holds the shares from the fit on all rows, and `folds` those from each fold. `low` and
    `high` are the range over all those fits. A jackknife interval would be useless: it reaches from
    0 to 1 as soon as two folds choose different kernels.
    """
    places = places_of(data.schema, model)
    if whole is None:
        return pd.DataFrame(columns=[*_COLUMNS, *places])
    by_fold = np.array(folds)
    ranks = np.argsort(np.argsort(-by_fold, kind="stable"))
    table = rank_tests(data).assign(
        column=column_names(data),
        importance=whole,
        low=np.minimum(by_fold.min(axis=0), whole),
        high=np.maximum(by_fold.max(axis=0), whole),
        stability=np.mean((ranks < _TOP) & (by_fold > 0), axis=0),
    )
    return table[_COLUMNS].join(places).sort_values("importance", ascending=False, kind="stable")


def places_of(schema: Schema, model: Any) -> pd.DataFrame:
    """Where each column lies, as far as that says more than its name.

    A pixel has its row and its column, counted from 1. `block` is there if the data has blocks, and
    `channel` and `time` if it holds recordings.
    """
    table = pd.DataFrame(index=range(schema.n_columns))
    if is_image := structure_of(model) == "image":
        down, across = np.indices(model.sample_shape_).reshape(len(model.sample_shape_), -1)[:2] + 1
        pixels = {"pixel_row": down, "pixel_column": across}
        table = table.join(pd.DataFrame(pixels, model.sample_columns_, dtype="Int64"))
    if schema.has_blocks:
        table["block"] = [block for block, _ in sources(schema)]
    for name, part in schema.parts.items():
        block, own = part.readings, readings_of(schema, name).ravel().tolist()
        # A grey image has two dimensions too, but its lines are no channels.
        if (
            not is_image
            and block.structure != "image"
            and (len(block.shape) == 2 or block.channels)
        ):
            table.loc[own, "channel"] = np.repeat(channel_names(block), block.shape[-1])
            times = 1 + np.arange(block.shape[-1]) if block.axis is None else block.axis
            table.loc[own, "time"] = np.resize(times, block.size)
    return table


def structure_of(model: Any) -> str:
    """What a model took its rows to be. To another library's estimator they are a table."""
    return str(getattr(model, "structure_", "table"))


def choose_panel(data: Prepared, rows: Indices, shares: Floats, size: int) -> list[int]:
    """The most important columns, skipping any that nearly repeats a chosen one on these rows."""
    ranked = np.argsort(-shares, kind="stable")[: size * _CANDIDATES_A_PLACE].tolist()
    # `features_of` keeps the table's order, so the labels must be in that order too.
    numeric = np.intersect1d(ranked, np.flatnonzero(numeric_features(data.schema) >= 0)).tolist()
    sample = rows[:: len(rows) // _ROWS_CORRELATED + 1]
    values = pd.DataFrame(features_of(data, numeric)[sample], columns=numeric)
    standard = ((values - values.mean()) / values.std(ddof=0)).fillna(0) / len(values) ** 0.5
    chosen: list[int] = []
    repeated: set[int] = set()
    for _ in range(size):
        left = [column for column in ranked if column not in chosen]
        chosen.append(next((column for column in left if column not in repeated), left[0]))
        if chosen[-1] in standard:
            correlations = np.abs(standard[chosen[-1]] @ standard)
            repeated.update(standard.columns[correlations > MOST_CORRELATION])
    return chosen


def panel_table(
    data: Prepared, importances: pd.DataFrame, picks: Sequence[list[int]]
) -> pd.DataFrame:
    """The panel chosen on all rows, and the share of the folds' `picks` that hold each column."""
    shares = importances["importance"].sort_index().to_numpy()
    chosen = choose_panel(data, np.arange(data.n_rows), shares, len(picks[0]))
    table = importances.loc[chosen, ["column", "stability", "highest_in", *_TESTS]]
    stability = [np.mean([column in picked for picked in picks]) for column in chosen]
    return table.assign(stability=stability)


# --- Each column by itself ---
# The test is Kruskal and Wallis's, on the units' means. With two classes that is Mann and
# Whitney's test, in its normal approximation.

MOST_UNITS = 10_000  # more are sampled, since ranking them would take longer than the fit
_VALUES_AT_ONCE = 2**21


def rank_tests(data: Prepared) -> pd.DataFrame:
    """Each column's `highest_in`, `effect`, `p_value` and `q_value`; empty for text or a constant.

    It is highest in the class of the highest mean rank, which one wild sample cannot decide. The
    effect is the AUC of that class against the others.
    """
    places = numeric_features(data.schema)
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


def samples_units(data: Prepared) -> bool:
    """Whether the tests use only a sample of the units."""
    return len(np.unique(data.units.numbers)) > MOST_UNITS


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
