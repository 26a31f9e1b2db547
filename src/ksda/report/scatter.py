"""Pictures of the rows themselves, and what the page says when a reader points at one.

The ellipses and bars only outline the dots that are drawn. No figure of a study comes from them.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from matplotlib.patheffects import withStroke
from scipy.spatial import KDTree

from ksda._utils.arrays import Floats, Indices, Mask
from ksda.report.canvas import MOST_IN_LEGEND, area, colour, look, short_names
from ksda.report.wording import as_percent, sample_names
from ksda.study.results import SUSPICIOUS, Results, records

_MOST_POINTS = 3000
MOST_WITH_ELLIPSES = 20  # more would hide the rows
_RADIUS_95 = 5.991**0.5  # in standard deviations: the root of χ²'s 95% point for two dimensions
_LONGEST_TITLE = 32
_HALO = [withStroke(linewidth=2.5, foreground="white")]
_ON_DOTS: Any = {"fontsize": "small", "path_effects": _HALO, "zorder": 4}  # for text
# Where a legend stands, and how its entries are spaced.
_BESIDE: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
_CLOSE: Any = {"markerscale": 1.8, "handletextpad": 0.1, "columnspacing": 0.5}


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
    scatter_classes(ax, points, labels, classes, [titles[axis] for axis in axes])
    for index in np.unique(labels):
        _centre(ax, points[labels == index], index, 2)
        if len(classes) <= MOST_WITH_ELLIPSES:
            _outline(ax, points[labels == index], index, "-", 0.8)
    return ax


def held_out(model: Any, labels: Indices, ax: Axes, axes: Any = (0, 1)) -> Axes:
    """A model's training rows where they project when left out, with any subclasses dashed."""
    points, subclasses = np.asarray(model.held_out_embedding_), np.asarray(model.subclass_labels_)
    projected(points, labels, model.classes_, model.explained_variance_ratio_, ax, axes)
    if points.shape[1] > 1 and len(model.classes_) <= MOST_WITH_ELLIPSES:
        for index in np.flatnonzero(model.n_subclasses_ > 1).tolist():
            for subclass in np.unique(subclasses[labels == index]):
                own = points[subclasses == subclass][:, list(axes)]
                _centre(ax, own, index, 0.8)
                _outline(ax, own, index, "--", 0.5)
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


def _dots(ax: Axes, points: Floats, labels: Indices, n_classes: int, size: float) -> list[Any]:
    """Draw each class in its own look. What is returned are the handles for a legend."""
    style: Any = {"s": area(size), "alpha": 0.65, "linewidths": 0}
    shown = np.where(is_drawn(labels, n_classes), labels, -1)
    by_class = (points[shown == index] for index in range(n_classes))
    return [ax.scatter(own[:, 0], own[:, 1], **style, **look(i)) for i, own in enumerate(by_class)]


def scatter_classes(ax: Axes, points: Floats, labels: Indices, classes: Any, titles: Any) -> None:
    """The dots, with a legend beside the plot. A report moves that below."""
    names, is_many = short_names(classes), len(classes) > MOST_IN_LEGEND
    dots = _dots(ax, points, labels, len(classes), 0.5 if len(points) < 500 else 0.25)
    columns, size = math.ceil(len(classes) / 20), "small" if is_many else None
    ax.legend(dots, names, ncols=columns, fontsize=size, **_BESIDE, **_CLOSE)
    across, up = short_names(titles, _LONGEST_TITLE)
    ax.set(xlabel=across, ylabel=up)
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
        self._results, self._labels, samples = results, labels, results.samples
        self._positions = positions(points, labels)
        self._ringed = samples.index[samples["flag"].isin(SUSPICIOUS)][:_MOST_RINGED].to_numpy()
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
        rows = records(self._results.samples.astype(object).reindex(self._shown))
        for label, row in zip(self._labels[self._shown], rows, strict=True):
            lines = [f"Class: {classes[label]}"]
            if row["true"] is None:  # a single hold-out tests only some rows
                lines.append("Not among the tested rows")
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
