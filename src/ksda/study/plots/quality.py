"""How good some predictions are. Give these held-out predictions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator
from numpy.typing import ArrayLike
from sklearn.metrics import confusion_matrix
from sklearn.utils.multiclass import unique_labels

from ksda._utils.arrays import Floats, Indices, Mask
from ksda.study.answers import Answers
from ksda.study.metrics import wilson
from ksda.study.plots.names import labels
from ksda.study.plots.style import MOST_IN_LEGEND, colour, prepared

MOST_TICKS = 50


def confusion(y: ArrayLike, predicted: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Each true class's rows, by the class that they were given.

    Parameters
    ----------
    y, predicted : array of shape (n_rows,)
        The true and the predicted labels. Use rows that the model was not fitted on, such as the
        `true` and `prediction` columns of a study's `held_out`.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import ksda
    >>> ax = ksda.plots.confusion(["a", "a", "a", "b"], ["a", "a", "b", "b"])
    >>> [text.get_text() for text in ax.texts]
    ['2', '1', '1']
    """
    return confusion_counts(confusion_matrix(y, predicted), unique_labels(y, predicted), ax=ax)


def confusion_counts(counts: Indices, classes: Any, *, ax: Axes | None = None) -> Axes:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax = prepared(ax)
    # The square root keeps rare mistakes visible.
    image = ax.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, interpolation="none")
    if len(classes) <= MOST_IN_LEGEND:
        digits = len(classes) * len(str(counts.max()))
        size = "medium" if digits <= 15 else "small" if digits <= 30 else "xx-small"
        for row, column in np.argwhere(counts):
            count, ink = counts[row, column], "white" if shares[row, column] > 0.35 else "black"
            ax.text(column, row, str(count), ha="center", va="center", color=ink, fontsize=size)
    else:
        marks = np.array([0, 0.05, 0.25, 0.5, 1])
        bar = ax.figure.colorbar(image, ax=ax, label="Share of the true class", shrink=0.8)
        bar.set_ticks(np.sqrt(marks), labels=[f"{mark:.0%}" for mark in marks])
    ticks = range(0, len(classes), -(-len(classes) // MOST_TICKS))
    names, size = labels(classes)[:: ticks.step], "medium" if len(classes) <= 20 else "small"
    is_crowded = (max(len(name.encode()) for name in names) + 1) * len(names) > 36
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

    Parameters
    ----------
    y : array of shape (n_rows,)
        The true labels of rows that the model was not fitted on.
    probabilities : array of shape (n_rows, n_classes)
        As `predict_proba` gives them.
    classes : array of shape (n_classes,), optional
        The label of each column, such as a model's `classes_`. By default y's labels, sorted.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import ksda
    >>> probabilities = [[0.9, 0.1], [0.9, 0.1], [0.4, 0.6], [0.1, 0.9]]
    >>> ax = ksda.plots.calibration(["a", "a", "a", "b"], probabilities)
    >>> ax.get_ylabel()
    'Share that were right'
    """
    truth, table = np.asarray(y), np.asarray(probabilities, dtype=np.float64)
    names = np.unique(truth) if classes is None else np.asarray(classes)
    if table.shape != (len(truth), len(names)):
        raise ValueError(
            f"probabilities has shape {table.shape}, but there are {len(truth)} rows and "
            f"{len(names)} classes. If y lacks a class, give classes."
        )
    return _reliability(table.max(axis=1), names[table.argmax(axis=1)] == truth, 1, ax)


def reliability(answers: Answers, *, ax: Axes | None = None) -> Axes:
    """`calibration` for a study. Its intervals count each unit once, however many rows it has."""
    confidence = answers.scores[np.arange(len(answers.predicted)), answers.predicted]
    worth = len(np.unique(answers.units)) / len(confidence)
    return _reliability(confidence, answers.hits, worth, ax)


def _reliability(confidence: Floats, hits: Mask, worth: float, ax: Axes | None) -> Axes:
    bins = np.minimum(confidence * 10, 9).astype(int)
    ax = prepared(ax)
    ax.plot([0, 1], [0, 1], color="grey", linestyle="--", linewidth=1, label="Perfect")
    for index in np.unique(bins):
        own = bins == index
        place, (low, high) = confidence[own].mean(), wilson(hits[own].mean(), worth * own.sum())
        ax.plot([place, place], [low, high], color=colour(0), linewidth=1)
        first = "Observed, with a 95% interval" if index == bins.min() else None
        ax.plot(place, hits[own].mean(), "o", color=colour(0), label=first, clip_on=False)
    ax.set(xlim=(0, 1.02), xlabel="Probability of the chosen class")
    ax.set(ylim=(0, 1.02), ylabel="Share that were right")
    ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax


def novelty(scores: Floats, threshold: float, *, ax: Axes | None = None) -> Axes:
    ax, ratios = prepared(ax), np.clip(scores / threshold, 0.1, 1e6)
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
    return ax
