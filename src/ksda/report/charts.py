"""Charts of how good the predictions are, and of what a model relies on.

Each draws on the `ax` that it is given. The curves' points and all intervals come from study/.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.ticker import LogLocator, MaxNLocator
from pandas import DataFrame

from ksda._utils.arrays import Floats, Indices, Mask
from ksda.core.representations.base import Block
from ksda.data.axes import channel_names, cut_out_before, times_of
from ksda.report import canvas
from ksda.report.canvas import MOST_IN_LEGEND, colour, look, short_names, unframed
from ksda.report.wording import in_brief
from ksda.study import metrics
from ksda.study.genuine import Trial
from ksda.study.metrics import Answers, Estimate
from ksda.study.results import Results

# --- ROC and precision-recall curves ---

_WORST_NAMED = 4
_LONGEST_IN_LINE = 24
_DIAGONAL: Any = {"color": "grey", "linestyle": "--"}
_Named = tuple[int, str, int]


def roc(results: Results, ax: Axes) -> None:
    """Each curve has a cross at the sensitivity and specificity of the predicted labels."""
    ax.plot([0, 1], [0, 1], linewidth=0.8, **_DIAGONAL)
    for label, name, style in _curves(ax, results, metrics.roc_points):
        # A class has a curve only if rows lie on both sides, so these are all defined.
        own: Any = partial(results.estimate, label=label)
        value, high, low = 1 - np.array(own("specificity"))
        text = f"{name}AUC {in_brief(own('auc'))}"
        _mark(ax, style, text, Estimate(value, low, high), own("sensitivity"))
    _finish(ax, "1 − specificity", "Sensitivity")


def roc_of_batches(batches: Mapping[str, Answers], positive: int | None, ax: Axes) -> None:
    """The positive class's curve in each batch, or the mean of the classes' curves."""
    ax.plot([0, 1], [0, 1], linewidth=0.8, **_DIAGONAL)
    for index, (name, own) in enumerate(zip(short_names(batches), batches.values(), strict=True)):
        labels = np.array([positive]) if positive in own.ranked_classes else own.ranked_classes
        curve = metrics.mean_curve([metrics.roc_points(own, label) for label in labels])
        text = f" {name}: AUC {in_brief(metrics.auc(own, labels))}"
        ax.plot(*curve.T, label=text, markersize=3, markevery=0.25, **look(index))
    _finish(ax, "1 − specificity", "Sensitivity")


def precision_recall(results: Results, ax: Axes) -> None:
    for label, name, style in _curves(ax, results, metrics.precision_points):
        area = metrics.average_precision(results.answers, label)
        place = (results.estimate(metric, label) for metric in ("sensitivity", "precision"))
        _mark(ax, style, f"{name}average precision {area:.2f}", *place)
    _finish(ax, "Sensitivity (recall)", "Precision")


def _curves(ax: Axes, results: Results, trace: Callable[..., Floats]) -> Iterator[_Named]:
    """Draw the classes' curves, and give the label, name and style of those in colour.

    Two classes need only the positive one's curve. Of more than a legend can hold, all are drawn in
    grey, and only the positive class and those of lowest AUC are named.
    """
    answers, positive = results.answers, results.positive
    shown, is_many = answers.ranked_classes.tolist(), len(answers.classes) > MOST_IN_LEGEND
    if len(answers.classes) == 2 and positive in shown:
        shown = [positive]
    lines: Any = {label: trace(answers, label) for label in shown}
    if is_many:
        ax.add_collection(LineCollection(list(lines.values()), colors="#cccccc", linewidths=0.5))
        shown.sort(key=lambda label: (label != positive, results.estimate("auc", label)))
        shown = shown[:_WORST_NAMED]
    names = short_names(answers.classes, canvas.LONGEST_IN_LEGEND)
    for place, label in enumerate(shown):
        # Colours repeat among many classes, so the few that are named take the first colours.
        style, name = place if is_many else label, names[label]
        ax.plot(*lines[label].T, color=colour(style))
        # The numbers get a line of their own after a long name, so that wrapping never parts them.
        yield label, name + (":\n" if len(name) > _LONGEST_IN_LINE else ": "), style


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


# --- Confusion, calibration, novelty and acceptance ---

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
    ax.plot([0, 1], [0, 1], linewidth=1, label="Perfect", **_DIAGONAL)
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
    lines = [f"{name} {in_brief(own)}" for name, own in figures.items() if own]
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
    _plain_ticks(ax.xaxis, (1, 3) if edges[-1] < 300 else (1,))
    ax.locator_params(axis="y", integer=True)


def acceptance(trial: Trial, ax: Axes) -> None:
    """The classes stand side by side, the genuine first, each with its rows in their order."""
    data, distances = trial.data, trial.distances
    top = 1.3 * distances.max(where=np.isfinite(distances), initial=1)  # an empty row goes there
    labels = pd.unique(data.labels[np.argsort(~trial.is_genuine, kind="stable")])
    for place, label in enumerate(labels):
        own = np.minimum(distances[data.labels == label], top)
        across = place + 0.8 * ((np.arange(len(own)) + 0.5) / len(own) - 0.5)
        style: Any = look(int(label)) | {"linewidths": 0, "rasterized": len(distances) > 5000}
        ax.scatter(across, own, canvas.area(0.8 if len(distances) < 500 else 0.2), **style)
    ax.axhline(1, color="black", linestyle="--", linewidth=0.8, label="Limit: rejected above")
    ax.set(yscale="log", ylabel="Distance, as a multiple of the limit")
    _plain_ticks(ax.yaxis, (1, 2, 5) if top < 100 else (1,))
    slant: Any = {"rotation": 40, "ha": "right"} if len(labels) > 3 else {}
    ax.set_xticks(range(len(labels)), short_names(data.classes[labels]), **slant)
    ax.legend()


def _plain_ticks(axis: Axis, multiples: tuple[int, ...]) -> None:
    """Label a logarithmic axis with ordinary numbers, at these multiples of each power of ten."""
    axis.set_major_locator(LogLocator(subs=multiples))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")


# --- Importances: ranked, along a curve, or over an image ---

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


def bars(names: Any, shares: Floats, ax: Axes, title: str, *, is_wide: bool = False) -> None:
    """From the top down. A wide figure has room for longer names."""
    ax.barh(range(len(names)), shares, color=colour(0))
    ticks = short_names(names, _LONGEST_IF_WIDE) if is_wide else short_names(names)
    ax.set_yticks(range(len(names)), ticks)
    ax.set(xlabel=title, ylim=(len(names) - 0.4, -0.6))
    ax.locator_params(axis="x", nbins=4)
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")


def ranked(table: DataFrame, title: str, ax: Axes) -> None:
    """These columns, each with its range."""
    is_wide = ax.figure.bbox.width > canvas.ONE_COLUMN * ax.figure.dpi + 1
    bars(table["column"], table["importance"].to_numpy(), ax, title, is_wide=is_wide)
    ax.hlines(range(len(table)), table["low"], table["high"], color="black", linewidth=0.8)


def along_a_curve(table: DataFrame, means: DataFrame, block: Block, title: str, ax: Axes) -> None:
    """Three plots above each other: the class means, their departures, and the importance.

    `table` is in the order of the columns, and `means` has a row for each class. The departures
    show differences that are too small to see beside the peaks themselves.
    """
    top, middle, bottom = map(unframed, _split(ax, 3, 1, sharex=True))
    names, length = table["column"].tolist(), block.shape[-1]
    places = block.axis if length == len(names) else None
    across = np.arange(len(names), dtype=float) if places is None else places
    # A line across a region that was cut out, or from one channel to the next, would be invented.
    gaps = np.union1d(cut_out_before(across), np.arange(length, len(names), length))
    broken = partial(np.insert, obj=gaps, values=np.nan, axis=-1)
    across = broken(across)
    low, high, share = broken(100 * table[["low", "high", "importance"]].to_numpy(float).T)
    for each, curves in ((top, means), (middle, means - means.mean())):
        for index, curve in enumerate(broken(curves.to_numpy())):
            each.plot(across, curve, **_line_style(index, len(means), len(across)))
    if len(means) <= MOST_IN_LEGEND:
        top.legend(top.lines, short_names(means.index), frameon=False)
    bottom.fill_between(across, low, high, color="#e4e4e4", lw=0)
    bottom.plot(across, share, color="black", linewidth=1.1)
    top.set_ylabel("Class mean")
    middle.set_ylabel("Departure")
    # One fold's spike must not flatten the model's own curve, so the range may run off the top.
    ceiling = min(np.nanmax(high), _MOST_ABOVE * np.nanmax(share))
    bottom.set(ylabel=title, ylim=(0, 1.05 * ceiling or None))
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
    times = times_of(block)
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


def over_an_image(table: DataFrame, means: DataFrame, block: Block, title: str, ax: Axes) -> None:
    """The mean image beside the importances. A pixel's colours count together."""
    mean = means.mean().to_numpy().reshape(*block.shape[:2], -1).mean(axis=2)
    shares = 100 * table["importance"].to_numpy().reshape(*block.shape[:2], -1).sum(axis=2)
    halves = [(mean, "gray", "Mean value"), (shares, "cividis", title)]
    for each, (values, colours, label) in zip(_split(ax, 1, 2), halves, strict=True):
        image = each.imshow(values, cmap=colours, interpolation="none")
        bar = each.figure.colorbar(image, ax=each, location="bottom", label=label, shrink=0.85)
        bar.ax.locator_params(nbins=3)
        each.set_axis_off()


def _split(ax: Axes, n_rows: int, n_columns: int, **options: Any) -> Any:
    """A grid of axes in place of this one."""
    figure = ax.figure
    ax.remove()
    return figure.subplots(n_rows, n_columns, **options)
