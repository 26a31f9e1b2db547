"""Tables S1 to S4 and the training times, each of our figures beside the published one."""

from importlib.resources import files

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from ksda._utils.arrays import Mask
from ksda.core.rules import RULE_NAMES
from ksda.study.methods import PAPER_METHODS
from ksda.study.paper.cells import Cell
from ksda.study.ranking import rank

Results = dict[str, dict[str, Cell]]  # by data set, then by method

_SIGNIFICANCE = 0.05


def accuracies(results: Results) -> pd.DataFrame:
    """A row for each cell, in the layout of the published figures."""
    rows = [
        (rule, dataset, method, 100 * cell.hits[rule].mean() if cell.hits else np.nan)
        for rule in RULE_NAMES
        for dataset, cells in results.items()
        for method, cell in cells.items()
    ]
    return pd.DataFrame(rows, columns=["classifier", "dataset", "method", "accuracy"])


def accuracy_table(results: Results, rule: str) -> pd.DataFrame:
    """Text cells, data sets by methods, with a last row of mean ranks if there can be one."""
    published = _published("accuracy", rule).set_index(["dataset", "method"])["accuracy"].to_dict()
    table = {}
    for dataset, cells in results.items():
        rivals = [
            cell.hits[rule] for name, cell in cells.items() if cell.hits and name in PAPER_METHODS
        ]
        best = max(rivals, key=lambda hits: int(hits.sum()), default=None)
        table[dataset] = {
            method: _beside(_figure(cell, rule, best), published.get((dataset, method)))
            for method, cell in cells.items()
        }
    ours = accuracies(results).query("classifier == @rule and method in @PAPER_METHODS")
    scores = ours.pivot(index="dataset", columns="method", values="accuracy").dropna(axis=1)
    if min(scores.shape) > 1:
        ranking = rank(scores)
        theirs = _published("ranks", rule).set_index("method")["mean_rank"]
        alike = {ranking.mean_ranks.index[0], *ranking.holm.index[~ranking.holm["significant"]]}
        table["Rank"] = {
            str(method): _beside(f"{value:.1f}{'*' * (method in alike)}", theirs[str(method)])
            for method, value in ranking.mean_ranks.items()
        }
    return pd.DataFrame.from_dict(table, orient="index").loc[list(table)].fillna("")


def time_table(results: Results) -> pd.DataFrame:
    """Seconds to tune and fit once."""
    table = {
        dataset: {
            method: "failed" if cell.error else f"{cell.seconds:.2f}{'†' * bool(cell.shortcut)}"
            for method, cell in cells.items()
        }
        for dataset, cells in results.items()
    }
    return pd.DataFrame.from_dict(table, orient="index")


def is_as_good(hits: Mask, best: Mask) -> bool:
    """Whether McNemar's exact test fails to find `hits` worse than `best`."""
    wins, losses = int(np.sum(hits & ~best)), int(np.sum(best & ~hits))
    return wins >= losses or bool(binomtest(wins, wins + losses).pvalue >= _SIGNIFICANCE)


def _figure(cell: Cell, rule: str, best: Mask | None) -> str:
    if cell.error:
        return "failed"
    star = best is not None and is_as_good(cell.hits[rule], best)
    return f"{100 * cell.hits[rule].mean():.1f}{'*' * star}{'†' * bool(cell.shortcut)}"


def _beside(ours: str, published: float | None) -> str:
    return ours if published is None else f"{ours} ({published:.1f})"


def _published(what: str, rule: str) -> pd.DataFrame:
    with files("ksda.study.paper").joinpath(f"published_{what}.csv").open("rb") as file:
        figures = pd.read_csv(file)
    return figures[figures["classifier"] == rule]
