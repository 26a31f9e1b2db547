"""A study's importances: ranked, along a curve, or over an image."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ksda._utils.arrays import Floats
from ksda.core.representations.on_block import Block
from ksda.inputs.readings import cut_out_before
from ksda.study.plots.names import label, labels
from ksda.study.plots.style import MOST_IN_LEGEND, colour, look, prepared
from ksda.study.plots.tuning import importances

TOP = 15
_LONGEST_IF_WIDE = 60
_MARKS_A_LINE = 6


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
    places, shape = block.axis, block.shape
    unit = "Column" if block.unit in ("", "x", "X") else f"Column ({label(block.unit)})"
    across = np.arange(len(names), dtype=float) if places is None else places
    gaps = cut_out_before(across)  # a line across one would be invented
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
    bottom.set(ylabel="Importance (%)", ylim=(0, None), xlim=across[[0, -1]], xlabel=unit)
    if places is None:
        ticks = np.unique(np.linspace(0, len(names) - 1, 5).astype(int))
        bottom.set_xticks(ticks, labels(names[tick] for tick in ticks))
    for border in range(shape[-1], len(names), shape[-1]):
        for each in (top, middle, bottom):
            each.axvline(border - 0.5, color="grey", linewidth=0.6)
    top.figure.align_ylabels()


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
