"""Several methods side by side: the diagram of their ranks, and the paper's tables."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ksda._utils.arrays import Mask
from ksda.report.canvas import colour, prepared, short_names
from ksda.study.baselines import PAPER_METHODS
from ksda.study.paper import Cell, Cells, accuracies, is_as_good, published
from ksda.study.ranking import Ranking, rank


def critical_difference(ranking: Ranking, *, ax: Axes | None = None) -> Axes:
    """Mean ranks, with a bar joining each run of methods that Nemenyi's test cannot tell apart.

    Parameters
    ----------
    ranking : Ranking
        The result of `ksda.rank`.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import ksda
    >>> import pandas as pd
    >>> scores = pd.DataFrame({"a": [0.9, 0.8, 0.7], "b": [0.8, 0.9, 0.6], "c": [0.7, 0.6, 0.5]})
    >>> ax = ksda.plots.critical_difference(ksda.rank(scores))
    >>> [text.get_text().strip() for text in ax.texts]
    ['a (1.33)', 'b (1.67)', 'c (3.00)', 'Critical difference: 1.91']
    """
    ranks, gap = ranking.mean_ranks, ranking.critical_difference
    values, count, ax = ranks.to_numpy(), len(ranks), prepared(ax)
    # Each method's run reaches to the last method within the critical difference of it. A run that
    # ends where the one before it does lies inside that one, and gets no bar.
    ends, starts = np.unique(np.searchsorted(values, values + gap) - 1, return_index=True)
    runs = np.column_stack([starts, ends])[ends > starts]
    for level, run in enumerate(runs):
        span, height = values[run] + np.array([-1, 1]) * 0.006 * count, 0.6 + 0.45 * level
        ax.plot(span, [height, height], color=colour(0), linewidth=3.5, zorder=3, gid="join")

    top, half, reach = 1 + 0.45 * len(runs), -(-count // 2), max(count, 1 + gap)
    for place, (name, value) in enumerate(
        zip(short_names(ranks.index), ranks.tolist(), strict=True)
    ):
        is_left = place < half
        depth = top + (place if is_left else count - 1 - place)
        edge = 1 - 0.04 * reach if is_left else count + 0.04 * reach
        ax.plot([value, value, edge], [0, depth, depth], color="#555555", linewidth=0.8)
        side = "right" if is_left else "left"
        ax.text(edge, depth, f" {name} ({value:.2f}) ", ha=side, va="center")
    ax.plot([1, 1 + gap], [top + half] * 2, color="black", marker="|")
    ax.text(1, top + half + 0.3, f"Critical difference: {gap:.2f}", va="top")
    ax.set(xlim=(1 - 0.05 * reach, 1.05 * reach), ylim=(top + half + 1, 0), yticks=[])
    ax.set_xticks(range(1, count + 1, 1 + count // 16))
    ax.spines[:].set_visible(False)
    ax.spines["top"].set(visible=True, bounds=(1, count))
    ax.xaxis.tick_top()
    ax.xaxis.set_label_position("top")
    ax.set_xlabel("Mean rank (1 is best)")
    return ax


# --- Tables S1 to S4 and the training times ---
# Each of our figures stands beside the published one.


def accuracy_table(results: Cells, rule: str) -> pd.DataFrame:
    """Text cells, data sets by methods, with a last row of mean ranks if there can be one."""
    theirs = published("accuracy", rule).set_index(["dataset", "method"])["accuracy"].to_dict()
    table = {}
    for dataset, cells in results.items():
        rivals = [
            cell.hits[rule] for name, cell in cells.items() if cell.hits and name in PAPER_METHODS
        ]
        best = max(rivals, key=lambda hits: int(hits.sum()), default=None)
        table[dataset] = {
            method: _beside(_figure(cell, rule, best), theirs.get((dataset, method)))
            for method, cell in cells.items()
        }
    ours = accuracies(results).query("classifier == @rule and method in @PAPER_METHODS")
    scores = ours.pivot(index="dataset", columns="method", values="accuracy").dropna(axis=1)
    if min(scores.shape) > 1:
        ranking = rank(scores)
        ranks = published("ranks", rule).set_index("method")["mean_rank"]
        alike = {ranking.mean_ranks.index[0], *ranking.holm.index[~ranking.holm["significant"]]}
        table["Rank"] = {
            str(method): _beside(_marked(f"{value:.1f}", method in alike), ranks[str(method)])
            for method, value in ranking.mean_ranks.items()
        }
    return pd.DataFrame.from_dict(table, orient="index").loc[list(table)].fillna("")


def time_table(results: Cells) -> pd.DataFrame:
    """Seconds to tune and fit once."""
    table = {
        dataset: {
            method: "failed" if cell.error else _marked(f"{cell.seconds:.2f}", False, cell.shortcut)
            for method, cell in cells.items()
        }
        for dataset, cells in results.items()
    }
    return pd.DataFrame.from_dict(table, orient="index")


def _figure(cell: Cell, rule: str, best: Mask | None) -> str:
    if cell.error:
        return "failed"
    star = best is not None and is_as_good(cell.hits[rule], best)
    return _marked(f"{100 * cell.hits[rule].mean():.1f}", star, cell.shortcut)


def _marked(figure: str, is_among_best: bool, shortcut: str = "") -> str:
    return figure + ("*" if is_among_best else "") + ("†" if shortcut else "")


def _beside(ours: str, figure: float | None) -> str:
    return ours if figure is None else f"{ours} ({figure:.1f})"
