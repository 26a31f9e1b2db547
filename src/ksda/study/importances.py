"""Which columns a model relies on, how surely, and a panel of the best few."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats, Indices
from ksda.study.columns import Columns
from ksda.study.single_features import rank_tests

_TESTS = ["effect", "p_value", "q_value"]
COLUMNS = ["column", "importance", "low", "high", "highest_in", "stability", *_TESTS]
_TOP = 10
# A panel skips a column that correlates more than this with one already chosen. Otherwise the
# neighbouring wavelengths of a single peak could fill it.
MOST_CORRELATION = 0.9
_CANDIDATES_A_PLACE = 50
_ROWS_CORRELATED = 2000


def shares_of(model: Any, columns: Columns) -> Floats | None:
    """The model's importances, if it has one for each column."""
    try:
        shares = np.asarray(model.feature_importances_)
    except (AttributeError, ValueError):
        return None
    return shares if len(shares) == len(columns.names) else None


def importance_table(columns: Columns, whole: Floats, by_fold: Floats) -> pd.DataFrame:
    """A row for each column, the most important first. The index is the column's place in X.

    `whole` is from the fit on all rows, and `by_fold` is folds × columns. `low` and `high` are the
    range over all those fits. A jackknife interval would be useless: it reaches from 0 to 1 as soon
    as two folds choose different kernels.
    """
    ranks = np.argsort(np.argsort(-by_fold, kind="stable"))
    table = rank_tests(columns).assign(
        column=columns.names,
        importance=whole,
        low=np.minimum(by_fold.min(axis=0), whole),
        high=np.maximum(by_fold.max(axis=0), whole),
        stability=np.mean((ranks < _TOP) & (by_fold > 0), axis=0),
    )
    return table[COLUMNS].sort_values("importance", ascending=False, kind="stable")


def choose_panel(columns: Columns, rows: Indices, shares: Floats, size: int) -> list[int]:
    """The most important columns, skipping any that nearly repeats a chosen one on these rows."""
    ranked = np.argsort(-shares, kind="stable")[: size * _CANDIDATES_A_PLACE].tolist()
    # `features_of` keeps the table's order, so the labels must be in that order too.
    numeric = sorted(column for column in ranked if columns.numeric_features[column] >= 0)
    sample = rows[:: len(rows) // _ROWS_CORRELATED + 1]
    values = pd.DataFrame(columns.features_of(numeric)[sample], columns=numeric)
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
    columns: Columns, importances: pd.DataFrame, picks: Sequence[list[int]]
) -> pd.DataFrame:
    """The panel chosen on all rows, and the share of the folds' `picks` that hold each column."""
    shares = importances["importance"].sort_index().to_numpy()
    chosen = choose_panel(columns, np.arange(columns.data.n_rows), shares, len(picks[0]))
    table = importances.loc[chosen, ["column", "stability", "highest_in", *_TESTS]]
    stability = [np.mean([column in picked for picked in picks]) for column in chosen]
    return table.assign(stability=stability).reset_index(drop=True)
