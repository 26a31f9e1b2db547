"""Several methods side by side, as the tables that `compare`, `rank` and `reproduce` print.

Each table is a frame of texts, whose index names its rows.
"""

from collections import defaultdict
from typing import Any

import pandas as pd

from ksda.study.comparison import means_over_folds
from ksda.study.paper import mean_ranks
from ksda.study.ranking import Ranking
from ksda.study.results import records


def fold_table(results: pd.DataFrame) -> pd.DataFrame:
    """Each method's means over the folds of one data set.

    A method that failed in some fold gets no figures, since the other folds may be the easy ones.
    """
    table = {}
    for method, own in means_over_folds(results).iterrows():
        failure = f"failed in {own.n_failed:.0f} of {own.n_folds:.0f} folds"
        figures = [f"{own.accuracy:.1%}", f"{100 * own.spread:.1f}"]
        figures += [f"{own.balanced_accuracy:.1%}", f"{own.fit_seconds:.2f}"]
        table[method] = [failure, "", "", ""] if own.n_failed else figures
    header = ["accuracy", "s.d. of folds", "balanced", "seconds a fit"]
    return pd.DataFrame.from_dict(table, "index", columns=header)


def rank_table(ranking: Ranking, against: str, *, do_differ: bool) -> pd.DataFrame:
    """Holm's test is a follow-up, so it counts only if Friedman's test found a difference."""
    table, holm = ranking.mean_ranks.map("{:.3f}".format).to_frame("mean rank"), ranking.holm
    table[f"Holm's p against {against}"] = holm["adjusted_p_value"].map("{:.3g}".format)
    is_worse = holm["significant"] & (holm["z"] > 0) & do_differ
    table[f"worse than {against}"] = is_worse.map({True: "yes", False: "not shown"})
    return table.fillna("")


# --- Tables S1 to S4 of the paper's supplement, and the training times ---
# `cells` holds one classifier's rows of `paper.accuracies`.

KEY = """Accuracy in per cent: ours, then the published figure in brackets.
\\* McNemar's test cannot tell it from the best of its row; in a Rank row, Holm's test cannot.
† A cheaper protocol, listed at the end.
"""


def accuracy_table(cells: pd.DataFrame) -> pd.DataFrame:
    """Data sets by methods, with a last row of mean ranks if there can be one."""
    table: dict[str, dict[str, str]] = defaultdict(dict)
    for row in records(cells):
        table[row["dataset"]][row["method"]] = _beside_published(row, row["accuracy"])
    for row in records(mean_ranks(cells)):
        table["Rank"][row["method"]] = _beside_published(row, row["mean_rank"])
    return pd.DataFrame(list(table.values()), list(table)).fillna("")


def time_table(cells: pd.DataFrame) -> pd.DataFrame:
    """Seconds to tune and fit once."""
    table: dict[str, dict[str, str]] = defaultdict(dict)
    for row in records(cells):
        table[row["dataset"]][row["method"]] = _marked(row, row["seconds"], ".2f")
    return pd.DataFrame(list(table.values()), list(table))


def _beside_published(row: dict[str, Any], figure: float | None) -> str:
    """Such as "96.8* (96.3)". The paper has no figure for our default."""
    ours = _marked(row, figure, ".1f", "*" if row["is_best"] else "")
    return ours if row["published"] is None else f"{ours} ({row['published']:.1f})"


def _marked(row: dict[str, Any], figure: float | None, style: str, star: str = "") -> str:
    dagger = "†" if row.get("shortcut") else ""
    return "failed" if figure is None else f"{figure:{style}}{star}{dagger}"
