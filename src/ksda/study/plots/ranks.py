"""The critical-difference diagram of Demšar (2006)."""

import numpy as np
from matplotlib.axes import Axes

from ksda.study.plots.names import labels
from ksda.study.plots.style import colour, prepared
from ksda.study.ranking import Ranking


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
    for place, (name, value) in enumerate(zip(labels(ranks.index), ranks.tolist(), strict=True)):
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
