"""Pictures of the rows themselves, and what the page says when a reader points at one.

The ellipses and bars only outline the dots that are drawn. No figure of a study comes from them.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from matplotlib.patheffects import withStroke
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree
from sklearn.utils.validation import check_is_fitted

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, Mask
from ksda.estimators.kernel_base import training_labels
from ksda.report.canvas import MOST_IN_LEGEND, area, colour, look, prepared, short_names
from ksda.report.wording import as_percent, sample_names
from ksda.study.results import SUSPICIOUS, Results, records

_MOST_POINTS = 3000
MOST_WITH_ELLIPSES = 20  # more would hide the rows
_RADIUS_95 = 5.991**0.5  # in standard deviations: the root of χ²'s 95% point for two dimensions
LONGEST_TITLE = 32
_HALO = [withStroke(linewidth=2.5, foreground="white")]
_ON_DOTS: Any = {"fontsize": "small", "path_effects": _HALO, "zorder": 4}  # for text


def scores(
    model: Any, y: ArrayLike, *, axes: tuple[int, int] = (0, 1), ax: Axes | None = None
) -> Axes:
    """The training rows where they project when held out, with centres and 95% ellipses.

    Subclasses get dashed ellipses. A model with one axis gets a strip for each class, with a bar
    over 95% of its rows. The kernels and axes were chosen on all rows, so the gaps are a little
    flattering.

    Parameters
    ----------
    model : fitted KSDA, KDA or KNDA
    y : array of shape (n_rows,)
        The labels that the model was fitted on, in the same order.
    axes : pair of int
        The discriminant axes to show, counted from 0.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import ksda
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> ax = ksda.plots.scores(ksda.KDA(effort="quick").fit(X, y), y)
    >>> [text.get_text() for text in ax.get_legend().texts]
    ['0', '1', '2']
    """
    check_is_fitted(model)
    if getattr(model, "held_out_embedding_", None) is None:
        raise ValueError("This plot needs held_out_embedding_, which KSDA, KDA and KNDA have.")
    points, subclasses = np.asarray(model.held_out_embedding_), np.asarray(model.subclass_labels_)
    labels = class_numbers(model.classes_, y)
    if not np.array_equal(labels, training_labels(model)):
        raise ValueError("y must hold the labels that the model was fitted on, in the same order.")
    n_axes = points.shape[1]
    if n_axes > 1 and not all(0 <= axis < n_axes for axis in axes):
        raise ValueError(f"axes={axes}, but the model has only {n_axes}, counted from 0.")
    ratios = model.explained_variance_ratio_
    ax = projected(points, labels, model.classes_, ratios, prepared(ax), axes)
    if n_axes > 1 and len(model.classes_) <= MOST_WITH_ELLIPSES:
        for index in np.flatnonzero(model.n_subclasses_ > 1).tolist():
            for subclass in np.unique(subclasses[labels == index]):
                own = points[subclasses == subclass][:, list(axes)]
                _centre(ax, own, index, 0.8)
                _outline(ax, own, index, "--", 0.5)
    return ax


def projected(
    points: Floats, labels: Indices, classes: Any, ratios: Floats, ax: Axes, axes: Any = (0, 1)
) -> Axes:
    """Any rows on two discriminant axes. `ratios` holds each axis's share of the separation."""
    titles = [f"Axis {i + 1} ({share:.0%})" for i, share in enumerate(ratios)]
    if points.shape[1] == 1:
        _strips(ax, positions(points, labels), labels, classes)
        ax.set_xlabel(titles[0])
        return ax
    points = points[:, list(axes)]
    scatter_classes(ax, points, labels, classes)
    for index in np.unique(labels):
        _centre(ax, points[labels == index], index, 2)
        if len(classes) <= MOST_WITH_ELLIPSES:
            _outline(ax, points[labels == index], index, "-", 0.8)
    ax.set(xlabel=titles[axes[0]], ylabel=titles[axes[1]])
    return ax


def positions(points: Floats, labels: Indices) -> Floats:
    """Where `projected` puts each row, as rows × 2, on the first axes."""
    if points.shape[1] > 1:
        return points[:, :2]
    spread = np.random.default_rng(0).uniform(-0.3, 0.3, len(points))  # so that they all show
    return np.column_stack([points[:, 0], labels + spread])


def is_drawn(labels: Indices, n_classes: int) -> Mask:
    """Of very many rows only some of each class get a dot, which keeps the file small."""
    steps = np.bincount(labels) * n_classes // _MOST_POINTS + 1
    return np.asarray(pd.Series(labels).groupby(labels).cumcount() % steps.take(labels) == 0)


def two_columns(values: Floats, labels: Indices, classes: Any, names: Any, ax: Axes) -> None:
    """The rows on two of their own columns."""
    scatter_classes(ax, values, labels, classes)
    across, up = short_names(names, LONGEST_TITLE)
    ax.set(xlabel=across, ylabel=up)


def class_numbers(classes: NDArray[Any], y: ArrayLike) -> Indices:
    """Each of the caller's labels as its place among a model's classes."""
    column = validation.label_column("y", y)
    if not np.isin(column, classes).all():
        raise ValueError("y holds a label that the model does not know.")
    return np.searchsorted(classes, column)


def _dots(ax: Axes, points: Floats, labels: Indices, n_classes: int, size: float) -> list[Any]:
    """Draw each class in its own look. What is returned are the handles for a legend."""
    style: Any = {"s": area(size), "alpha": 0.65, "linewidths": 0}
    shown = np.where(is_drawn(labels, n_classes), labels, -1)
    by_class = (points[shown == index] for index in range(n_classes))
    return [ax.scatter(own[:, 0], own[:, 1], **style, **look(i)) for i, own in enumerate(by_class)]


def scatter_classes(ax: Axes, points: Floats, labels: Indices, classes: NDArray[Any]) -> None:
    """The dots, with a legend beside the plot. A report moves that below."""
    size, names = 0.5 if len(points) < 500 else 0.25, short_names(classes)
    dots = _dots(ax, points, labels, len(classes), size)
    is_many = len(classes) > MOST_IN_LEGEND
    ax.legend(
        dots,
        names,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        markerscale=1.8,
        ncols=-(-len(classes) // 20),
        fontsize="small" if is_many else None,
        handletextpad=0.1,
        columnspacing=0.5,
    )
    if is_many:
        _name_centres(ax, points, labels, names)


def _name_centres(ax: Axes, points: Floats, labels: Indices, names: list[str]) -> None:
    """A long legend is hard to search, so name each class at its centre, where there is room."""
    # Roughly the width and the height of a name. One that would overlap an earlier one is skipped.
    extent = np.ptp(points, axis=0) * [0.03 + 0.013 * max(map(len, names)), 0.05]
    named = np.empty((0, 2))
    for index in np.unique(labels):
        centre = points[labels == index].mean(axis=0)
        if (np.abs(named - centre) > extent).any(axis=1).all():
            named = np.vstack([named, centre])
            ax.annotate(names[index], centre, (5, 5), textcoords="offset points", **_ON_DOTS)


def _centre(ax: Axes, points: Floats, index: int, size: float) -> None:
    """A large mark at the mean of these points, in the look of the class at `index`."""
    across, up = points.mean(axis=0)
    ax.scatter(across, up, s=area(size), edgecolors="black", lw=0.6, zorder=3, **look(index))


def _outline(ax: Axes, points: Floats, index: int, style: str, thickness: float) -> None:
    """The ellipse that would hold 95% of these points if they were Gaussian."""
    if len(points) > 2:
        variances, directions = np.linalg.eigh(np.cov(points.T))
        height, width = 2 * _RADIUS_95 * np.sqrt(np.maximum(variances, 0))
        angle = float(np.degrees(np.arctan2(directions[1, 1], directions[0, 1])))
        ellipse = Ellipse(points.mean(axis=0), width, height, angle=angle, fill=False, ls=style)
        ellipse.set(color=colour(index), linewidth=thickness * rcParams["lines.linewidth"])
        ax.add_patch(ellipse)


def _strips(ax: Axes, places: Floats, labels: Indices, classes: Sequence[Any]) -> None:
    """With a single axis, each class gets a strip, with its mean and a bar over 95% of it."""
    _dots(ax, places, labels, len(classes), 0.45)
    for index in np.unique(labels):
        own = places[labels == index, 0]
        ax.plot(np.quantile(own, [0.025, 0.975]), [index, index], color="black", linewidth=1)
        ax.scatter(own.mean(), index, s=area(2), edgecolors="black", zorder=3, **look(index))
    ax.set_yticks(range(len(classes)), short_names(classes))
    ax.set_ylim(len(classes) - 0.5, -0.5)


# --- What the page says of each dot ---

_MOST_RINGED = 6
_LONGEST_NAME = 100  # letters. With the limit on dots, this bounds the page's size.
_REACHES = 0.4, 3.0  # the least and the most, as percentages of the figure's width


class Spot(NamedTuple):
    """The part of the figure that answers to a pointer for one sample.

    `across` and `down` are percentages of the figure, and `reach`, the radius, of its width.
    """

    across: float
    down: float
    reach: float
    name: str
    lines: list[str]
    is_ringed: bool


class Dots:
    """Which rows of the scores figure are ringed and named, and where each drawn one lies.

    `points` holds every row of the results' data on the discriminant axes. The page has no script,
    so it lays an invisible `Spot` over each dot, which shows its sample to a pointer.
    """

    def __init__(self, results: Results, points: Floats, labels: Indices) -> None:
        self._results, self._labels, self._samples = results, labels, results.samples
        self._positions = positions(points, labels)
        suspects = self._samples["flag"].isin(SUSPICIOUS)
        self._ringed = self._samples.index[suspects][:_MOST_RINGED].to_numpy()
        self.names = sample_names(results.data, self._ringed)
        drawn = is_drawn(labels, len(results.answers.classes))
        self._shown = np.union1d(np.flatnonzero(drawn), self._ringed)
        self.are_all_drawn = len(self._shown) == len(labels)

    def ring(self, ax: Axes) -> None:
        """Ring the suspicious rows, and write each one's name on the side that has more room."""
        if not self.names:
            return
        places = self._positions[self._ringed]
        across, up = places.T
        ax.scatter(across, up, s=area(2.2), facecolors="none", edgecolors="black", lw=0.6, zorder=4)
        middle = np.mean(ax.get_xlim())
        for place, name in zip(places, short_names(self.names), strict=True):
            side, offset = ("right", (-4, 3)) if place[0] > middle else ("left", (4, 3))
            ax.annotate(name, place, offset, textcoords="offset points", ha=side, **_ON_DOTS)

    def spots(self, ax: Axes) -> list[Spot]:
        """Each reaches halfway to its nearest neighbour, so that a pointer finds the right one."""
        pixels, box = ax.transData.transform(self._positions[self._shown]), ax.figure.bbox
        across, down = 100 * pixels[:, 0] / box.width, 100 * (1 - pixels[:, 1] / box.height)
        gaps = np.asarray(KDTree(pixels).query(pixels, 2)[0])[:, 1]
        reaches = np.clip(50 * gaps / box.width, *_REACHES)
        names = map(_cut, sample_names(self._results.data, self._shown))
        is_ringed = np.isin(self._shown, self._ringed)
        spots = map(Spot, across, down, reaches, names, self._lines(), is_ringed)
        return sorted(spots, key=lambda spot: spot.is_ringed)  # the last lie on top

    def _lines(self) -> Iterator[list[str]]:
        """For each dot, its class, that class's probability, and any flag."""
        classes = list(map(_cut, self._results.answers.classes))
        tested = self._samples[self._samples.index.isin(self._shown)]
        answers = dict(zip(tested.index, records(tested), strict=True))
        for place in self._shown:
            lines = [f"Class: {classes[self._labels[place]]}"]
            if (row := answers.get(place)) is None:  # a single hold-out tests only some rows
                yield [*lines, "Not among the tested rows"]
                continue
            if row["probability"] is not None:
                lines.append(f"Probability of that class: {as_percent(row['probability'])}")
            if row["flag"]:
                is_right = row["prediction"] == row["true"]
                taken = "" if is_right else f": taken for {_cut(row['prediction'])}"
                lines.append(row["flag"].capitalize() + taken)
            yield lines


def _cut(name: object) -> str:
    """Long names often differ only at their end, so it is the middle that goes."""
    text = str(name)
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 30]}…{text[-29:]}"
