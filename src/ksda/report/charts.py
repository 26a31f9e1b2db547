"""Charts of how good the predictions are, and of what a model relies on.

Each draws on the `ax` that it is given. The curves' points and all intervals come from study/.
"""

import math
from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import LogLocator, MaxNLocator

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, Mask
from ksda.core.representations.base import Block
from ksda.data.axes import channel_names, cut_out_before
from ksda.report import canvas
from ksda.report.canvas import MOST_IN_LEGEND, colour, look, prepared, short_names
from ksda.study import metrics
from ksda.study.metrics import Answers, Estimate
from ksda.study.results import Results

# --- ROC and precision-recall curves ---

_WORST_NAMED = 4
_LONGEST_IN_LINE = 24


def roc(results: Results, ax: Axes) -> None:
    """Each curve has a cross at the sensitivity and specificity of the predicted labels."""
    ax.plot([0, 1], [0, 1], color="grey", linestyle="--", linewidth=0.8)
    for label, name, style in _curves(ax, results, metrics.roc_points):
        area, right = results.estimate("auc", label), results.estimate("specificity", label)
        assert area is not None  # a class has a curve only if rows lie on both sides
        assert right is not None
        text = f"{name}AUC {area.value:.2f} ({area.low:.2f} to {area.high:.2f})"
        wrong = Estimate(1 - right.value, 1 - right.high, 1 - right.low)
        _mark(ax, style, text, wrong, results.estimate("sensitivity", label))
    _finish(ax, "1 − specificity", "Sensitivity")


def roc_of_batches(batches: Mapping[str, Answers], positive: int | None, ax: Axes) -> None:
    """The positive class's curve in each batch, or the mean of the classes' curves."""
    ax.plot([0, 1], [0, 1], color="grey", linestyle="--", linewidth=0.8)
    for index, (name, own) in enumerate(zip(short_names(batches), batches.values(), strict=True)):
        is_ranked = positive in own.ranked_classes
        labels = np.array([positive]) if is_ranked else own.ranked_classes
        curve = metrics.mean_curve([metrics.roc_points(own, label) for label in labels])
        area = metrics.auc(own, labels)
        text = f" {name}: AUC {area.value:.2f} ({area.low:.2f} to {area.high:.2f})"
        ax.plot(*curve.T, label=text, markersize=3, markevery=0.25, **look(index))
    _finish(ax, "1 − specificity", "Sensitivity")


def precision_recall(results: Results, ax: Axes) -> None:
    for label, name, style in _curves(ax, results, metrics.precision_points):
        area = metrics.average_precision(results.answers, label)
        place = (results.estimate(metric, label) for metric in ("sensitivity", "precision"))
        _mark(ax, style, f"{name}average precision {area:.2f}", *place)
    _finish(ax, "Sensitivity (recall)", "Precision")


def _curves(
    ax: Axes, results: Results, trace: Callable[[Answers, int], Floats]
) -> list[tuple[int, str, int]]:
    """Draw the classes' curves, and give the label, name and style of those in colour.

    Two classes need only the positive one's curve. Of more than a legend can hold, all are drawn in
    grey, and only the positive class and those of lowest AUC are named.
    """
    answers, positive = results.answers, results.positive
    shown = answers.ranked_classes.tolist()
    if len(answers.classes) == 2 and positive in shown:
        shown = [positive]
    lines: Any = {c: trace(answers, c) for c in shown}
    if len(answers.classes) > MOST_IN_LEGEND:
        ax.add_collection(LineCollection(list(lines.values()), colors="#cccccc", linewidths=0.5))
        shown.sort(key=lambda label: (label != positive, results.estimate("auc", label)))
        shown = shown[:_WORST_NAMED]
    # Colours repeat among many classes, so the few that are named take the first colours instead.
    styles = range(len(shown)) if len(answers.classes) > MOST_IN_LEGEND else shown
    for label, style in zip(shown, styles, strict=True):
        ax.plot(*lines[label].T, color=colour(style))
    # The numbers get a line of their own after a long name, so that wrapping never parts them.
    names = short_names(answers.classes, canvas.LONGEST_IN_LEGEND)
    names = [name + (":\n" if len(name) > _LONGEST_IN_LINE else ": ") for name in names]
    return [(label, names[label], style) for label, style in zip(shown, styles, strict=True)]


def _mark(ax: Axes, style: int, text: str, across: Estimate | None, up: Estimate | None) -> None:
    """A curve's line in the legend, and its cross. A class that is never predicted has none."""
    ax.plot([], [], label=f" {text}", **look(style))  # a leading _ would hide it from the legend
    if across is not None and up is not None:
        bars: Any = {"color": colour(style), "linewidth": 0.6, "alpha": 0.7}
        ax.plot([across.low, across.high], [up.value] * 2, **bars)
        ax.plot([across.value] * 2, [up.low, up.high], **bars)
        edge: Any = {"markeredgecolor": "black", "markeredgewidth": 0.5}
        ax.plot(across.value, up.value, zorder=3, **edge, **look(style))


def _finish(ax: Axes, across: str, up: str) -> None:
    ax.set(xlim=(-0.025, 1.025), ylim=(-0.025, 1.025), xlabel=across, ylabel=up)
    ax.legend(frameon=False)


# --- Confusion, calibration and novelty ---

MOST_TICKS = 50


def confusion_counts(counts: Indices, classes: Any, ax: Axes) -> Axes:
    """Shaded by the share of the true class. If counts would not fit, a colour bar is the key."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    # The square root keeps rare mistakes visible.
    image = ax.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, interpolation="none")
    if len(classes) <= MOST_IN_LEGEND:
        # The more digits a line of cells must hold, the smaller the type.
        digits = len(classes) * len(str(counts.max()))
        size = "medium" if digits <= 15 else "small" if digits <= 30 else "xx-small"
        for row, column in np.argwhere(counts):
            count, ink = counts[row, column], "white" if shares[row, column] > 0.35 else "black"
            ax.text(column, row, str(count), ha="center", va="center", color=ink, fontsize=size)
    else:
        marks = np.array([0, 0.05, 0.25, 0.5, 1])
        bar = ax.figure.colorbar(image, ax=ax, label="Share of the true class", shrink=0.8)
        bar.set_ticks(np.sqrt(marks), labels=[f"{mark:.0%}" for mark in marks])
    # Of very many classes, only every second or third is named. Crowded names stand upright.
    ticks = range(0, len(classes), -(-len(classes) // MOST_TICKS))
    names, size = short_names(classes)[:: ticks.step], "medium" if len(classes) <= 20 else "small"
    is_crowded = (max(len(name.encode()) for name in names) + 1) * len(names) > 36
    ax.set_xticks(ticks, names, fontsize=size, rotation=90 if is_crowded else 0)
    ax.set_yticks(ticks, names, fontsize=size)
    ax.set(xlabel="Predicted class", ylabel="True class")
    return ax


def reliability(
    confidence: Floats, hits: Mask, n_units: int, ax: Axes, weights: Floats | None = None
) -> Axes:
    """`confidence` holds the probability of each row's chosen class."""
    ax.plot([0, 1], [0, 1], color="grey", linestyle="--", linewidth=1, label="Perfect")
    points = metrics.calibration_points(confidence, hits, n_units, weights)
    for index, (place, share) in enumerate(points):
        ax.plot([place, place], [share.low, share.high], color=colour(0), linewidth=1)
        name = None if index else "Observed, with a 95% interval"
        ax.plot(place, share.value, "o", color=colour(0), label=name, clip_on=False)
    ax.set(xlim=(0, 1.02), xlabel="Probability of the chosen class")
    ax.set(ylim=(0, 1.02), ylabel="Share that were right")
    ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax


def risks(results: Results, positive: int, ax: Axes) -> None:
    """The positive class's predicted probability against how often it was the true one."""
    answers = results.answers
    is_case = answers.truth == positive
    reliability(answers.scores[:, positive], is_case, answers.n_units, ax, answers.weights)
    name = short_names(answers.classes)[positive]
    ax.set(xlim=(-0.02, 1.02), xlabel=f"Predicted risk of {name}", ylabel="Observed risk")
    figures = {"Slope": results.estimate("calibration_slope"), "Brier": results.estimate("brier")}
    lines = [
        "{} {:.2f} ({:.2f} to {:.2f})".format(key, *own) for key, own in figures.items() if own
    ]
    ax.text(0.03, 0.97, "\n".join(lines), transform=ax.transAxes, va="top")
    if results.cutoff:
        ax.axvline(results.cutoff.probability, 0, 0.85, color="black", linestyle=":", linewidth=0.8)


def novelty(ratios: Floats, ax: Axes) -> None:
    """`ratios` holds each row's novelty as a multiple of the threshold."""
    ratios = np.clip(ratios, 0.1, 1e6)
    low, high = np.log([min(ratios.min(), 0.3), max(ratios.max(), 3)])
    # The bars are laid out from the threshold, so that none has rows from both sides of it.
    step = (high - low) / 30
    edges = np.exp(step * np.arange(np.floor(low / step - 1e-6), high / step + 1 + 1e-6))
    ax.stairs(np.histogram(ratios, edges)[0], edges, fill=True, color=colour(0))
    ax.axvline(1, color="black", linestyle="--")
    ax.set(xscale="log", xlabel="Novelty, as a multiple of its threshold", ylabel="Rows")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 3) if edges[-1] < 300 else (1,)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.tick_params(which="minor", labelbottom=False)
    ax.locator_params(axis="y", integer=True)


# --- Importances: ranked, along a curve, or over an image ---

TOP = 15
_LONGEST_IF_WIDE = 60
_MARKS_A_LINE = 6
_MOST_ABOVE = 1.2
_MOST_CHANNELS = (40, 8)  # with names, and with times
_MOST_BORDERS, _LONGEST_CHANNEL = 40, 12  # channels that are parted by lines; letters in a name
_AXIS_NAMES = dict.fromkeys(("", "x", "X"), "Column") | {
    "s": "Time (s)",
    "time": "Time",
    "reading": "Reading",
    "cm-1": "Wavenumber (cm⁻¹)",
    "nm": "Wavelength (nm)",
}


def importances(model: Any, *, top: int = 15, ax: Axes | None = None) -> Axes:
    """The leading features of a fitted model, or of a dictionary from names to importances.

    Parameters
    ----------
    model : fitted estimator or dict
        Anything with `feature_importances_`, or each feature's share by name.
    top : int
        How many features to show.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import ksda
    >>> ax = ksda.plots.importances({"age": 0.2, "mass": 0.7, "height": 0.1}, top=2)
    >>> [tick.get_text() for tick in ax.get_yticklabels()]
    ['mass', 'age']
    """
    top = validation.positive_integer("top", top)
    if isinstance(model, Mapping):
        names, shares = list(model), np.array(list(model.values()))
    else:
        shares = model.feature_importances_
        names = list(getattr(model, "feature_names_in_", [f"x{i}" for i in range(len(shares))]))
    leading, ax = np.argsort(-shares, kind="stable")[:top], prepared(ax)
    ax.barh(range(len(leading)), shares[leading], color=colour(0))
    ax.set_yticks(range(len(leading)), short_names(names[index] for index in leading))
    ax.set_ylim(len(leading) - 0.4, -0.6)
    ax.locator_params(axis="x", nbins=4)
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    ax.set_xlabel("Importance")
    return ax


def ranked(table: pd.DataFrame, ax: Axes) -> None:
    """The leading columns, each with its range over the folds."""
    table = table[:TOP]
    importances(dict(zip(table["column"], table["importance"], strict=True)), top=TOP, ax=ax)
    ax.hlines(range(len(table)), table["low"], table["high"], color="black", linewidth=0.8)
    if ax.figure.bbox.width > canvas.ONE_COLUMN * ax.figure.dpi + 1:  # longer names fit
        ax.set_yticklabels(short_names(table["column"], _LONGEST_IF_WIDE))


def along_a_curve(table: pd.DataFrame, means: Floats, classes: Any, block: Block, ax: Axes) -> None:
    """Three plots above each other: the class means, their departures, and the importance.

    `table` is in the order of the columns, and `means` is classes × columns. The departures show
    differences that are too small to see beside the peaks themselves.
    """
    top, middle, bottom = map(prepared, _split(ax, 3, 1, sharex=True))
    names = table["column"].tolist()
    length = block.shape[-1]
    places = block.axis if length == len(names) else None
    across = np.arange(len(names), dtype=float) if places is None else places
    # A line across a region that was cut out, or from one channel to the next, would be invented.
    gaps = np.union1d(cut_out_before(across), np.arange(length, len(names), length))
    shares = 100 * table[["low", "high", "importance"]].to_numpy(float).T
    across, means, (low, high, share) = (
        np.insert(values, gaps, np.nan, axis=-1) for values in (across, means, shares)
    )
    departures = means - pd.DataFrame(means).mean().to_numpy()
    lines = []
    for index in range(len(classes)):
        style = _line_style(index, len(classes), len(across))
        lines += top.plot(across, means[index], **style)
        middle.plot(across, departures[index], **style)
    if len(classes) <= MOST_IN_LEGEND:
        top.legend(lines, short_names(classes), frameon=False)
    bottom.fill_between(across, low, high, color="#e4e4e4", lw=0)
    bottom.plot(across, share, color="black", linewidth=1.1)
    top.set_ylabel("Class mean")
    middle.set_ylabel("Departure")
    # One fold's spike must not flatten the model's own curve, so the range may run off the top.
    ceiling = min(np.nanmax(high), _MOST_ABOVE * np.nanmax(share))
    bottom.set(ylabel="Importance (%)", ylim=(0, 1.05 * ceiling or None))
    bottom.set(xlabel=_axis_name(block), xlim=across[[0, -1]])
    if length < len(names):
        _mark_channels(block, top, middle, bottom)
    elif places is None:
        ticks = np.unique(np.linspace(0, len(names) - 1, 5).astype(int))
        bottom.set_xticks(ticks, short_names(names[tick] for tick in ticks))
    top.figure.align_ylabels()


def _axis_name(block: Block) -> str:
    """From the unit that the columns' names share, such as "nm"."""
    unit = canvas.short_name(block.unit)
    return _AXIS_NAMES.get(unit, f"Column ({unit})") if unit or len(block.shape) == 1 else "Reading"


def _mark_channels(block: Block, *panels: Axes) -> None:
    """The channels stand side by side, with their names above and their times below."""
    length, channels = block.shape[-1], short_names(channel_names(block), _LONGEST_CHANNEL)
    starts = length * np.arange(len(channels))
    for each, start in product(panels, starts[1:] if len(starts) <= _MOST_BORDERS else ()):
        each.axvline(start - 0.5, color="grey", linewidth=0.6)
    # Many names stand upright, so that all fit. Only every few channels then have their times.
    named, timed = (slice(None, None, math.ceil(len(channels) / most)) for most in _MOST_CHANNELS)
    above = panels[0].secondary_xaxis("top")
    upright = 90 if timed.step > 1 else 0
    above.set_xticks(starts[named] + length / 2, channels[named], rotation=upright)
    above.tick_params(length=0)
    times = 1.0 + np.arange(length) if block.axis is None else block.axis
    marks = MaxNLocator(4 if len(channels) < 4 else 2).tick_values(times[0], times[-1])
    # A time near a channel's end would run into the first one of the next channel.
    marks = marks[(marks >= times[0]) & (marks <= times[0] + 0.8 * np.ptp(times))]
    ticks = starts[timed, None] + np.interp(marks, times, np.arange(length))
    panels[-1].set_xticks(ticks.ravel(), [f"{mark:g}" for mark in marks] * len(ticks))


def _line_style(index: int, n_classes: int, length: int) -> dict[str, Any]:
    """A few markers along each line tell the classes apart without their colours."""
    if n_classes > MOST_IN_LEGEND:
        return {"color": colour(index), "linewidth": 0.4}
    step = max(length // _MARKS_A_LINE, 1)
    start = int(step * (index + 0.5) / n_classes)  # staggered, since the lines often coincide
    return look(index) | {"linewidth": 0.9, "markersize": 3, "markevery": (start, step)}


def over_an_image(table: pd.DataFrame, means: Floats, shape: tuple[int, ...], ax: Axes) -> None:
    """The mean image beside the importances. A pixel's colours count together."""
    left, right = _split(ax, 1, 2)
    mean = pd.DataFrame(means).mean().to_numpy().reshape(*shape[:2], -1).mean(axis=2)
    shares = 100 * table["importance"].to_numpy().reshape(*shape[:2], -1).sum(axis=2)
    for each, values, colours, title in (
        (left, mean, "gray", "Mean value"),
        (right, shares, "cividis", "Importance (%)"),
    ):
        image = each.imshow(values, cmap=colours, interpolation="none")
        bar = each.figure.colorbar(image, ax=each, location="bottom", label=title, shrink=0.85)
        bar.ax.locator_params(nbins=3)
        each.set_axis_off()


def _split(ax: Axes, n_rows: int, n_columns: int, **options: Any) -> Any:
    """A grid of axes in place of this one."""
    figure = ax.figure
    ax.remove()
    return figure.subplots(n_rows, n_columns, **options)
