"""Pictures of the rows themselves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgba
from matplotlib.patches import Ellipse
from matplotlib.patheffects import withStroke
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, Mask
from ksda.study.plots.names import labels as short_names
from ksda.study.plots.style import MOST_IN_LEGEND, area, colour, look, prepared

_MOST_POINTS = 3000
MOST_WITH_ELLIPSES = 20  # more would hide the rows
_RADIUS_95 = 5.991**0.5
_GRID = 200
_LONGEST_TITLE = 32
_EDGE = to_rgba("#555555", 0.8)  # where two decision regions meet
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
    labels = _numbered(model.classes_, y)
    owners = np.repeat(np.arange(len(model.classes_)), model.n_subclasses_)
    if not np.array_equal(labels, owners[subclasses]):
        raise ValueError("y must hold the labels that the model was fitted on, in the same order.")
    n_axes = points.shape[1]
    if n_axes > 1 and not all(0 <= axis < n_axes for axis in axes):
        raise ValueError(f"axes={axes}, but the model has only {n_axes}, counted from 0.")
    ratios = model.explained_variance_ratio_
    ax = projected(points, labels, model.classes_, ratios, axes=axes, ax=ax)
    if n_axes > 1 and len(model.classes_) <= MOST_WITH_ELLIPSES:
        for index in np.flatnonzero(model.n_subclasses_ > 1).tolist():
            for subclass in np.unique(subclasses[labels == index]):
                own = points[subclasses == subclass][:, list(axes)]
                _centre(ax, own, index, 0.8)
                _outline(ax, own, index, "--", 0.5)
    return ax


def projected(
    points: Floats,
    labels: Indices,
    classes: Any,
    ratios: Floats,
    *,
    axes: tuple[int, int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """Any rows on the discriminant axes."""
    ax, titles = prepared(ax), [f"Axis {i + 1} ({share:.0%})" for i, share in enumerate(ratios)]
    if points.shape[1] == 1:
        _strips(ax, positions(points, labels), labels, classes)
        ax.set_xlabel(titles[0])
        return ax
    points = points[:, list(axes)]
    _scatter(ax, points, labels, classes)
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


def name_rows(ax: Axes, places: Floats, names: Sequence[str]) -> None:
    """Ring a few rows, and write each one's name on the side that has more room."""
    across, up = places.T
    ax.scatter(across, up, s=area(2.2), facecolors="none", edgecolors="black", lw=0.6, zorder=4)
    middle = np.mean(ax.get_xlim())
    for place, name in zip(places, short_names(names), strict=True):
        side, offset = ("right", (-4, 3)) if place[0] > middle else ("left", (4, 3))
        ax.annotate(name, place, offset, textcoords="offset points", ha=side, **_ON_DOTS)


def two_columns(
    values: Floats, labels: Indices, classes: Any, names: Sequence[str], *, ax: Axes
) -> None:
    _scatter(prepared(ax), values, labels, classes)
    across, up = short_names(names, _LONGEST_TITLE)
    ax.set(xlabel=across, ylabel=up)


def decision_regions(model: Any, X: ArrayLike, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """The class that a model of two features gives each point, under the rows X.

    Parameters
    ----------
    model : fitted classifier
        Any that was fitted on two numeric features.
    X : array or data frame of shape (n_rows, 2)
        The rows to draw. They also set the plot's range.
    y : array of shape (n_rows,)
        Their labels.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import ksda
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(60, noise=0.1, random_state=0)
    >>> ax = ksda.plots.decision_regions(ksda.KDA(kernel="rbf").fit(X, y), X, y)
    >>> ax.get_xlabel()
    'Feature 1'
    """
    check_is_fitted(model)
    points = np.asarray(X, dtype=np.float64)
    if model.n_features_in_ != 2 or points.shape[1:] != (2,):
        raise ValueError(
            "Decision regions need a model fitted on two features, and X with those two."
        )
    labels, ax = _numbered(model.classes_, y), prepared(ax)
    # The range ignores outliers, which would squeeze everything else into a corner.
    low, high = np.quantile(points, [0.005, 0.995], axis=0, method="nearest")
    margin = np.where(high > low, 0.08 * (high - low), 1.0)
    across, up = np.linspace(low - margin, high + margin, _GRID).T
    grid: Any = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    names = getattr(model, "feature_names_in_", None)
    grid = grid if names is None else pd.DataFrame(grid, columns=names)
    regions = _numbered(model.classes_, model.predict(grid)).reshape(_GRID, _GRID)
    image = np.array([to_rgba(colour(index), 0.2) for index in range(len(model.classes_))])[regions]
    image[:-1][np.diff(regions, axis=0) != 0] = image[:, :-1][np.diff(regions) != 0] = _EDGE
    ax.imshow(image, origin="lower", extent=(across[0], across[-1], up[0], up[-1]), aspect="auto")
    _scatter(ax, points, labels, model.classes_)
    titles = ["Feature 1", "Feature 2"] if names is None else short_names(names, _LONGEST_TITLE)
    ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]], xlabel=titles[0], ylabel=titles[1])
    return ax


def _numbered(classes: NDArray[Any], y: ArrayLike) -> Indices:
    column = validation.label_column("y", y)
    if not np.isin(column, classes).all():
        raise ValueError("y holds a label that the model does not know.")
    return np.searchsorted(classes, column)


def _dots(
    ax: Axes, points: Floats, labels: Indices, n_classes: int, size: float
) -> list[PathCollection]:
    style: Any = {"s": area(size), "alpha": 0.65, "linewidths": 0}
    shown = np.where(is_drawn(labels, n_classes), labels, -1)
    by_class = (points[shown == index] for index in range(n_classes))
    return [ax.scatter(own[:, 0], own[:, 1], **style, **look(i)) for i, own in enumerate(by_class)]


def _scatter(ax: Axes, points: Floats, labels: Indices, classes: NDArray[Any]) -> None:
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
    extent = np.ptp(points, axis=0) * [0.03 + 0.013 * max(map(len, names)), 0.05]
    named = np.empty((0, 2))
    for index in np.unique(labels):
        centre = points[labels == index].mean(axis=0)
        if (np.abs(named - centre) > extent).any(axis=1).all():
            named = np.vstack([named, centre])
            ax.annotate(names[index], centre, (5, 5), textcoords="offset points", **_ON_DOTS)


def _centre(ax: Axes, points: Floats, index: int, size: float) -> None:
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
    _dots(ax, places, labels, len(classes), 0.45)
    for index in np.unique(labels):
        own = places[labels == index, 0]
        ax.plot(np.quantile(own, [0.025, 0.975]), [index, index], color="black", linewidth=1)
        ax.scatter(own.mean(), index, s=area(2), edgecolors="black", zorder=3, **look(index))
    ax.set_yticks(range(len(classes)), short_names(classes))
    ax.set_ylim(len(classes) - 0.5, -0.5)
