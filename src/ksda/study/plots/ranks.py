"""The critical-difference diagram of Demšar (2006)."""

import numpy as np
from matplotlib.axes import Axes

from ksda.study.plots.names import labels
from ksda.study.plots.style import colour, prepared
from ksda.study.ranking import Ranking


def critical_difference(ranking: Ranking, *, ax: Axes | None = None) -> Axes:
    """Mean ranks, with a bar joining each run of methods that Nemenyi's test cannot tell apart."""
    ranks, gap = ranking.mean_ranks, ranking.critical_difference
    values, count, ax = ranks.to_numpy(), len(ranks), prepared(ax)
    ends = np.searchsorted(values, values + gap) - 1
    runs = [
        (start, end)
        for start, end in enumerate(ends)
        if end > start and (not start or end > ends[start - 1])
    ]
    for level, (start, end) in enumerate(runs):
        span = values[[start, end]] + np.array([-1, 1]) * 0.006 * count
        ax.plot(
            span, [0.6 + 0.45 * level] * 2, color=colour(0), linewidth=3.5, zorder=3, gid="join"
        )

    top, half, reach = 1 + 0.45 * len(runs), -(-count // 2), max(count, 1 + gap)
    for place, (name, value) in enumerate(zip(labels(ranks.index), ranks.tolist(), strict=True)):
        is_left = place < half
        depth = top + (place if is_left else count - 1 - place)
        edge = 1 - 0.04 * reach if is_left else count + 0.04 * reach
        ax.plot([value, value, edge], [0, depth, depth], color="#555555", linewidth=0.8)
        ax.text(
            edge,
            depth,
            f" {name} ({value:.2f}) ",
            ha="right" if is_left else "left",
            va="center",
        )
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
