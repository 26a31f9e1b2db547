"""ROC and precision-recall curves of held-out rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_curve

from ksda._utils.arrays import Floats, Mask
from ksda.study.metrics import Estimate
from ksda.study.plots.names import LONGEST_IN_LEGEND, labels
from ksda.study.plots.style import MOST_IN_LEGEND, colour, look, prepared
from ksda.study.results import Results

_WORST_NAMED = 4
_MOST_POINTS = 2000
_LONGEST_IN_LINE = 24


def roc(results: Results, *, ax: Axes | None = None) -> Axes:
    ax = prepared(ax)
    ax.plot([0, 1], [0, 1], color="grey", linestyle="--", linewidth=0.8)
    for label, name, style in _curves(ax, results, _roc_points):
        specificity, area = results.estimate("specificity", label), results.estimate("auc", label)
        assert specificity is not None
        assert area is not None
        across = Estimate(1 - specificity.value, 1 - specificity.high, 1 - specificity.low)
        text = f"{name}AUC {area.value:.2f} ({area.low:.2f} to {area.high:.2f})"
        _mark(ax, style, text, across, results.estimate("sensitivity", label))
    return _finished(ax, "1 − specificity", "Sensitivity")


def precision_recall(results: Results, *, ax: Axes | None = None) -> Axes:
    ax, answers = prepared(ax), results.answers
    for label, name, style in _curves(ax, results, _precision_points):
        area = average_precision_score(answers.truth == label, answers.scores[:, label])
        place = (results.estimate(metric, label) for metric in ("sensitivity", "precision"))
        _mark(ax, style, f"{name}average precision {area:.2f}", *place)
    return _finished(ax, "Sensitivity (recall)", "Precision")


def _roc_points(is_own: Mask, scores: Floats) -> Floats:
    return _thinned(np.column_stack(roc_curve(is_own, scores)[:2]))


def _precision_points(is_own: Mask, scores: Floats) -> Floats:
    """As steps, since precision is not linear between thresholds."""
    precision, recall, _ = precision_recall_curve(is_own, scores, drop_intermediate=True)
    recall, precision = _thinned(np.column_stack([recall, precision])).T
    return np.column_stack([np.repeat(recall, 2)[1:], np.repeat(precision, 2)[:-1]])


def _thinned(points: Floats) -> Floats:
    kept = np.unique(np.linspace(0, len(points) - 1, _MOST_POINTS).round().astype(int))
    return np.asarray(points[kept])


def _curves(
    ax: Axes, results: Results, trace: Callable[[Mask, Floats], Floats]
) -> list[tuple[int, str, int]]:
    """Draw the classes' curves, and give the label, name and style of those in colour."""
    answers, positive = results.answers, results.positive
    shown = answers.ranked_classes.tolist()
    if len(answers.classes) == 2 and positive in shown:
        shown = [positive]
    lines: Any = {c: trace(answers.truth == c, answers.scores[:, c]) for c in shown}
    if len(answers.classes) > MOST_IN_LEGEND:
        ax.add_collection(LineCollection(list(lines.values()), colors="#cccccc", linewidths=0.5))
        shown.sort(key=lambda label: (label != positive, results.estimate("auc", label)))
        shown = shown[:_WORST_NAMED]
    # Colours repeat among many classes, so the few that are named take the first colours instead.
    styles = range(len(shown)) if len(answers.classes) > MOST_IN_LEGEND else shown
    for label, style in zip(shown, styles, strict=True):
        ax.plot(*lines[label].T, color=colour(style))
    # The numbers get a line of their own after a long name, so that wrapping never parts them.
    names = labels(answers.classes, LONGEST_IN_LEGEND)
    names = [name + (":\n" if len(name) > _LONGEST_IN_LINE else ": ") for name in names]
    return [(label, names[label], style) for label, style in zip(shown, styles, strict=True)]


def _mark(ax: Axes, style: int, text: str, across: Estimate | None, up: Estimate | None) -> None:
    ax.plot([], [], label=f" {text}", **look(style))  # a leading _ would hide it from the legend
    if across is not None and up is not None:
        bars: Any = {"color": colour(style), "linewidth": 0.6, "alpha": 0.7}
        ax.plot([across.low, across.high], [up.value] * 2, **bars)
        ax.plot([across.value] * 2, [up.low, up.high], **bars)
        edge: Any = {"markeredgecolor": "black", "markeredgewidth": 0.5}
        ax.plot(across.value, up.value, zorder=3, **edge, **look(style))


def _finished(ax: Axes, across: str, up: str) -> Axes:
    ax.set(xlim=(-0.025, 1.025), ylim=(-0.025, 1.025), xlabel=across, ylabel=up)
    ax.legend(frameon=False)
    return ax
