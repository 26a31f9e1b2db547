"""Which columns a model relies on, a panel of the best few, and a test of each by itself."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, stats

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, Mask, indicators, is_sparse, row_blocks
from ksda.core.rows import class_quotas
from ksda.data.axes import channel_names, times_of
from ksda.data.design import Exchange
from ksda.data.prepared import Prepared
from ksda.data.schema import Schema
from ksda.data.sets import adding_up, are_mixed, as_codes, first_rows
from ksda.data.steps.normalizing import Normalizing
from ksda.study.columns import column_names, features_of, numeric_features, sources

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
        block, own = part.readings, schema.readings_of(name).ravel().tolist()
        # A grey image has two dimensions too, but its lines are no channels.
        has_channels = block.structure != "image" and (len(block.shape) == 2 or block.channels)
        if has_channels and not is_image:
            table.loc[own, "channel"] = np.repeat(channel_names(block), block.shape[-1])
            table.loc[own, "time"] = np.resize(times_of(block), block.size)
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
# One rank test serves every design. Each observation is ranked within its stratum, which is its
# subject if that has several classes, or else its batch (`Exchange`). With one stratum that is
# Kruskal and Wallis's test, which for two classes is Mann and Whitney's. With batches it is van
# Elteren's. A subject also counts by the rank of its range, as in Quade's test, which for pairs is
# Wilcoxon's signed-rank test. All are in their large-sample forms.

MOST_UNITS = 10_000  # more are sampled, since ranking them would take longer than the fit
_VALUES_AT_ONCE = 2**21


class _Observations(NamedTuple):
    """The rows to use, a matrix that adds up each cell's rows, and then an entry for each cell."""

    rows: Indices
    adding: Any
    strata: Indices
    labels: Indices
    is_paired: Mask  # whether its stratum is its own subject


class _RankSums(NamedTuple):
    """Classes × columns. Ranks are counted from the middle of their stratum."""

    sums: Floats  # of the weighted ranks
    scales: Floats  # the variance that those sums would have if ranks were drawn with replacement
    variances: Floats  # that which they have when the labels are shuffled
    areas: Floats  # the AUC of the class against the others of the same stratum; NaN if none


def rank_tests(data: Prepared) -> pd.DataFrame:
    """Each column's `highest_in`, `effect`, `p_value` and `q_value`; empty for text or a constant.

    It is highest in the class of the highest mean rank, which one wild sample cannot decide. The
    effect is the AUC of that class against the others.
    """
    places = numeric_features(data.schema)
    numeric, found = np.flatnonzero(places >= 0), np.full((len(places), 3), np.nan)
    rows, adding, strata, labels, is_paired = _observations(data)
    members = indicators(labels, len(data.classes))
    features = data.features if len(rows) == data.n_rows else data.features[rows]
    features = _as_amounts(features, data.schema)
    stays_sparse = is_sparse(features) and not strata.any()
    step = len(places) if stays_sparse else max(_VALUES_AT_ONCE // len(rows), 1)
    for block in row_blocks(len(numeric), step):
        values = features[:, places[numeric[block]]]
        if stays_sparse:
            ranked = _sparse_rank_sums(values, adding, members)
        else:
            ranked = _rank_sums(_means(values, adding), strata, is_paired, members)
        found[numeric[block]] = _tests(ranked)
    highest, effect, p_value = found.T
    names = data.classes.astype(object)[np.nan_to_num(highest).astype(np.intp)]
    table = pd.DataFrame({"highest_in": np.where(effect > 0.5, names, "")})
    table = table.assign(effect=effect, p_value=p_value, q_value=np.nan)
    if len(tested := table["p_value"].dropna()):
        table.loc[tested.index, "q_value"] = stats.false_discovery_control(tested)
    return table


def tests_of(data: Prepared) -> list[str]:
    """How the observations are compared: "within subjects", "within batches" or "pooled"."""
    observations = _observations(data)
    strata = observations.strata[~observations.is_paired]
    tests = ["within subjects"] if observations.is_paired.any() else []
    if are_mixed(strata, observations.labels[~observations.is_paired]).any():
        tests.append("within batches" if np.ptp(strata) else "pooled")
    return tests


def samples_units(data: Prepared) -> bool:
    """Whether the tests use only a sample of the units."""
    return len(np.unique(data.units.numbers)) > MOST_UNITS


def _observations(data: Prepared) -> _Observations:
    cells, strata, labels = Exchange.of(data.labels, data.units.numbers, data.design.batch_numbers)
    # The cells are sampled in one order of the units, so that pairs tend to stay whole.
    of_cell = data.units.numbers[first_rows(cells)]
    order = np.argsort(np.random.default_rng(0).random(of_cell.max() + 1)[of_cell])
    quotas = enumerate(class_quotas(np.bincount(labels), MOST_UNITS))
    kept = np.sort(np.concatenate([order[labels[order] == label][:n] for label, n in quotas]))
    rows = np.flatnonzero(np.isin(cells, kept))
    adding, strata, labels = adding_up(as_codes(cells[rows])), strata[kept], labels[kept]
    is_paired = are_mixed(strata, labels) & ~are_mixed(strata, of_cell[kept])
    return _Observations(rows, adding, as_codes(strata), labels, is_paired)


def _as_amounts(features: Any, schema: Schema) -> Any:
    """Normalised counts are tested as shares, which a reader can reproduce, and not as our logs."""
    for name, part in schema.parts.items():
        for step in (step for step in part.steps if isinstance(step, Normalizing)):
            if is_sparse(features):
                return features.expm1()
            features = np.array(features)
            own = features[:, schema.spans[name]][:, : step.width]
            own[:] = step.amounts(own)
    return features


def _means(values: Any, adding: Any) -> Floats:
    values = np.asarray(validation.as_numbers(values), dtype=np.float64)
    # Rounding would make the means of a constant column differ, unless that constant is 0.
    values = values - np.fmin.reduce(values)
    counts = adding @ (~np.isnan(values)).astype(np.float64)
    return np.asarray(adding @ np.nan_to_num(values) / np.where(counts > 0, counts, np.nan))


def _rank_sums(means: Floats, strata: Indices, is_paired: Mask, members: Floats) -> _RankSums:
    """`means` is cells × columns, and `members` marks each cell's class."""
    by_stratum, is_known = pd.DataFrame(means).groupby(strata), ~np.isnan(means)
    adding = adding_up(strata)
    sizes = adding @ (1.0 * is_known)
    # Van Elteren's weights bring the ranks of every stratum to between −1/2 and 1/2.
    ranks = np.nan_to_num(by_stratum.rank().to_numpy() / (sizes + 1)[strata] - 0.5)
    weighted = ranks
    if is_paired.any():
        # Rounding would break the ties between changes of one size.
        ranges = (by_stratum.max() - by_stratum.min()).astype(np.float32)
        ranges = ranges.where((ranges > 0) & (adding @ (1.0 * is_paired) > 0)[:, None]).rank()
        weighted = ranks * (ranges / ranges.mean()).fillna(1).to_numpy()[strata]
    spreads = adding @ weighted**2 / (sizes - 1).clip(1)
    scales, variances, pairs = np.empty((3, members.shape[1], means.shape[1]))
    for label, is_own in enumerate(members.T):
        own = adding @ (is_known * is_own[:, None])
        scales[label] = np.sum(spreads * own, axis=0)
        variances[label] = np.sum(spreads * own * (sizes - own) / sizes.clip(1), axis=0)
        pairs[label] = np.sum(own * (sizes - own) / (sizes + 1), axis=0)
    areas = 0.5 + members.T @ ranks / np.where(pairs > 0, pairs, np.nan)
    return _RankSums(members.T @ weighted, scales, variances, areas)


def _sparse_rank_sums(values: Any, adding: Any, members: Floats) -> _RankSums:
    """The same for one stratum. Ranks are first counted from the zeros', so they stay sparse."""
    means = sparse.coo_array(sparse.diags_array(1 / adding.sum(axis=1)) @ adding @ values)
    means.eliminate_zeros()
    stored, width, n = means.data, means.shape[1], len(members)
    zeros = n - np.bincount(means.col, minlength=width)[means.col]
    below = np.bincount(means.col, stored < 0, width)[means.col]
    among_stored = pd.Series(stored).groupby(means.col).rank().to_numpy()
    means.data = among_stored + zeros * (stored > 0) - (below + (zeros + 1) / 2)
    own, middle = members.sum(axis=0)[:, None], np.bincount(means.col, means.data, width) / n
    sums = members.T @ means - own * middle
    scales = own * (np.bincount(means.col, means.data**2, width) - n * middle**2) / (n - 1)
    return _RankSums(sums, scales, scales * (n - own) / n, 0.5 + sums / (own * (n - own)).clip(1))


def _tests(ranked: _RankSums) -> Floats:
    """Columns × (class, effect, p-value).

    The statistic is scaled to the mean of its χ² distribution. That is exact for two classes, and
    for strata that all have one mix of classes. It is close otherwise, and inverts no matrix.
    """
    sums, scales, variances, areas = ranked
    is_compared = variances > 1e-12
    scales, freedom = np.where(is_compared, scales, np.inf), is_compared.sum(axis=0) - 1
    expected = np.sum(variances / scales, axis=0)
    statistic = np.sum(sums**2 / scales, axis=0) * freedom / expected.clip(1e-12)
    areas = np.where(is_compared, areas, -np.inf)
    p_value = stats.chi2.sf(statistic, freedom.clip(1))
    found = np.c_[areas.argmax(axis=0), areas.max(axis=0).round(12).clip(0, 1), p_value]
    return np.where(freedom[:, None] > 0, found, np.nan)
