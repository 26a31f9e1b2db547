"""A study's importances: ranked, along a curve, or over an image."""

import math
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ksda._utils.arrays import Floats
from ksda.core.representations.base import Block
from ksda.inputs.readings import channel_names, cut_out_before
from ksda.study.plots.names import label, labels
from ksda.study.plots.style import MOST_IN_LEGEND, colour, look, prepared
from ksda.study.plots.tuning import importances

TOP = 15
_LONGEST_IF_WIDE = 60
_MARKS_A_LINE = 6
_MOST_CHANNELS, _MOST_BORDERS, _LONGEST_CHANNEL = 8, 32, 12  # named; parted by lines; in letters
_AXIS_NAMES = dict.fromkeys(("", "x", "X"), "Column") | {
    "s": "Time (s)",
    "time": "Time",
    "reading": "Reading",
    "cm-1": "Wavenumber (cm⁻¹)",
    "nm": "Wavelength (nm)",
}


def ranked(table: pd.DataFrame, *, is_wide: bool, ax: Axes) -> None:
    table = table[:TOP]
    importances(dict(zip(table["column"], table["importance"], strict=True)), top=TOP, ax=ax)
    ax.hlines(range(len(table)), table["low"], table["high"], color="black", linewidth=0.8)
    if is_wide:
        ax.set_yticklabels(labels(table["column"], _LONGEST_IF_WIDE))


def along_a_curve(
    table: pd.DataFrame, means: Floats, classes: Any, block: Block, *, ax: Axes
) -> None:
    """`table` is in the order of the columns, and `means` is classes × columns."""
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
        top.legend(lines, labels(classes), frameon=False)
    bottom.fill_between(across, low, high, color="#cccccc", lw=0)
    bottom.plot(across, share, color="black", linewidth=0.8)
    top.set_ylabel("Class mean")
    middle.set_ylabel("Departure")
    bottom.set(
        ylabel="Importance (%)", ylim=(0, None), xlim=across[[0, -1]], xlabel=_axis_name(block)
    )
    if length < len(names):
        _mark_channels(block, top, middle, bottom)
    elif places is None:
        ticks = np.unique(np.linspace(0, len(names) - 1, 5).astype(int))
        bottom.set_xticks(ticks, labels(names[tick] for tick in ticks))
    top.figure.align_ylabels()


def _axis_name(block: Block) -> str:
    unit = label(block.unit)
    return _AXIS_NAMES.get(unit, f"Column ({unit})") if unit or len(block.shape) == 1 else "Reading"


def _mark_channels(block: Block, *panels: Axes) -> None:
    """The channels stand side by side, with their names above and their times below."""
    length, channels = block.shape[-1], labels(channel_names(block), _LONGEST_CHANNEL)
    starts = length * np.arange(len(channels))
    for each, start in product(panels, starts[1:] if len(starts) <= _MOST_BORDERS else ()):
        each.axvline(start - 0.5, color="grey", linewidth=0.6)
    named = slice(None, None, math.ceil(len(channels) / _MOST_CHANNELS))
    above = panels[0].secondary_xaxis("top")
    above.set_xticks(starts[named] + length / 2, channels[named])
    above.tick_params(length=0)
    times = 1.0 + np.arange(length) if block.axis is None else block.axis
    marks = MaxNLocator(4 if len(channels) < 4 else 2).tick_values(times[0], times[-1])
    marks = marks[(marks >= times[0]) & (marks <= times[0] + 0.8 * np.ptp(times))]
    ticks = starts[named, None] + np.interp(marks, times, np.arange(length))
    panels[-1].set_xticks(ticks.ravel(), [f"{mark:g}" for mark in marks] * len(ticks))


def _line_style(index: int, n_classes: int, length: int) -> dict[str, Any]:
    if n_classes > MOST_IN_LEGEND:
        return {"color": colour(index), "linewidth": 0.4}
    step = max(length // _MARKS_A_LINE, 1)
    start = int(step * (index + 0.5) / n_classes)  # staggered, since the lines often coincide
    return look(index) | {"linewidth": 0.9, "markersize": 3, "markevery": (start, step)}


def over_an_image(table: pd.DataFrame, means: Floats, shape: tuple[int, ...], *, ax: Axes) -> None:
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
    figure = ax.figure
    ax.remove()
    return figure.subplots(n_rows, n_columns, **options)
