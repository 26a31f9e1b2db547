"""How good some predictions are. Give these held-out predictions."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.metrics import confusion_matrix
from sklearn.utils.multiclass import unique_labels

from ksda.evaluation.assessment import accuracy_interval
from ksda.plots.style import colour, label, prepared

_MOST_WITH_COUNTS = 12
_MOST_TICKS = 45


def confusion(y: ArrayLike, predicted: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Each true class's rows, by the class that they were given."""
    classes, counts = unique_labels(y, predicted), confusion_matrix(y, predicted)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax = prepared(ax)
    # The square root keeps rare mistakes visible.
    image = ax.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)
    if len(classes) <= _MOST_WITH_COUNTS:
        for row, column in np.argwhere(counts):
            ink = "white" if shares[row, column] > 0.35 else "black"
            ax.text(
                column,
                row,
                str(counts[row, column]),
                ha="center",
                va="center",
                color=ink,
                fontsize=9,
            )
    else:
        marks = np.array([0, 0.05, 0.25, 0.5, 1])
        bar = ax.figure.colorbar(image, ax=ax, label="Share of the true class", shrink=0.8)
        bar.set_ticks(np.sqrt(marks), labels=[f"{mark:.0%}" for mark in marks])
    ticks = range(0, len(classes), -(-len(classes) // _MOST_TICKS))
    names, size = [label(classes[tick]) for tick in ticks], 10 if len(classes) <= 20 else 6
    is_crowded = sum(map(len, names)) + 2 * len(names) > 45
    ax.set_xticks(ticks, names, fontsize=size, rotation=90 if is_crowded else 0)
    ax.set_yticks(ticks, names, fontsize=size)
    ax.set(xlabel="Predicted class", ylabel="True class")
    return ax


def calibration(
    y: ArrayLike,
    probabilities: ArrayLike,
    *,
    classes: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How often the chosen class is right, against the probability that it was given.

    `classes` names the columns of `probabilities`; by default they are y's sorted labels.
    """
    truth, table = np.asarray(y), np.asarray(probabilities, dtype=np.float64)
    names = np.unique(truth) if classes is None else np.asarray(classes)
    if table.shape != (len(truth), len(names)):
        raise ValueError(
            f"probabilities has shape {table.shape}, but there are {len(truth)} rows and "
            f"{len(names)} classes. If y lacks a class, give classes."
        )
    confidence, hits = table.max(axis=1), names[table.argmax(axis=1)] == truth
    bins = np.minimum(confidence * 10, 9).astype(int)
    ax = prepared(ax)
    ax.plot([0, 1], [0, 1], color="grey", linestyle="--", linewidth=1, label="Perfect")
    for index in np.unique(bins):
        own = bins == index
        place, (low, high) = confidence[own].mean(), accuracy_interval(hits[own], None)
        ax.plot([place, place], [low, high], color=colour(0), linewidth=1)
        first = "Observed, with a 95% interval" if index == bins.min() else None
        ax.plot(place, hits[own].mean(), "o", color=colour(0), label=first, clip_on=False)
    ax.set(
        xlim=(0, 1.02),
        ylim=(0, 1.02),
        xlabel="Probability of the chosen class",
        ylabel="Share that were right",
    )
    ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax
