"""Pictures of the rows themselves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Ellipse
from matplotlib.patheffects import withStroke
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices
from ksda.study.plots.names import labels as short_names
from ksda.study.plots.style import MOST_IN_LEGEND, area, colour, look, prepared

_MOST_POINTS = 3000
MOST_WITH_ELLIPSES = 20  # more would hide the rows
_RADIUS_95 = 5.991**0.5
_GRID = 200
_LONGEST_TITLE = 32


def scores(
    model: Any, y: ArrayLike, *, axes: tuple[int, int] = (0, 1), ax: Axes | None = None
) -> Axes:
    """The training rows where they project when held out, with centres and 95% ellipses.

    `y` holds the training labels. Subclasses get dashed ellipses. A model with one axis gets a
    strip for each class, with a bar over 95% of its rows. The kernels and axes were chosen on all
    rows, so the gaps are a little flattering.
    """
    check_is_fitted(model)
    if getattr(model, "held_out_embedding_", None) is None:
        raise ValueError("This plot needs held_out_embedding_, which KSDA, KDA and KNDA have.")
    points, subclasses = np.asarray(model.held_out_embedding_), np.asarray(model.subclass_labels_)
    labels = _numbered(model.classes_, y)
    if not np.array_equal(
        labels, np.repeat(np.arange(len(model.classes_)), model.n_subclasses_)[subclasses]
    ):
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
                _outline(ax, own, index, is_class=False)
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
        _strips(ax, points[:, 0], labels, classes)
        ax.set_xlabel(titles[0])
        return ax
    points = points[:, list(axes)]
    _scatter(ax, points, labels, classes)
    for index in np.unique(labels):
        _centre(ax, points[labels == index], index, 2)
        if len(classes) <= MOST_WITH_ELLIPSES:
            _outline(ax, points[labels == index], index, is_class=True)
    ax.set(xlabel=titles[axes[0]], ylabel=titles[axes[1]])
    return ax


def two_columns(
    values: Floats, labels: Indices, classes: Any, names: Sequence[str], *, ax: Axes
) -> None:
    _scatter(prepared(ax), values, labels, classes)
    across, up = short_names(names, _LONGEST_TITLE)
    ax.set(xlabel=across, ylabel=up)


def decision_regions(model: Any, X: ArrayLike, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """The class that a model of two features gives each point, under the rows X."""
    check_is_fitted(model)
    points = np.asarray(X, dtype=np.float64)
    if model.n_features_in_ != 2 or points.shape[1:] != (2,):
        raise ValueError(
            "Decision regions need a model fitted on two features, and X with those two."
        )
    labels, ax = _numbered(model.classes_, y), prepared(ax)
    # A wild value would squeeze everything else into a corner.
    low, high = np.quantile(points, [0.005, 0.995], axis=0, method="nearest")
    margin = np.where(high > low, 0.08 * (high - low), 1.0)
    across, up = np.linspace(low - margin, high + margin, _GRID).T
    grid: Any = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    names = getattr(model, "feature_names_in_", None)
    if names is not None:
        import pandas as pd

        grid = pd.DataFrame(grid, columns=names)
    regions = _numbered(model.classes_, model.predict(grid)).reshape(_GRID, _GRID)
    image = np.array([to_rgba(colour(index), 0.2) for index in range(len(model.classes_))])[regions]
    is_edge = (np.diff(regions, axis=0, append=regions[-1:]) != 0) | (
        np.diff(regions, axis=1, append=regions[:, -1:]) != 0
    )
    image[is_edge] = to_rgba("#555555", 0.8)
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


def _some(points: Floats, n_classes: int) -> Floats:
    return points[:: len(points) * n_classes // _MOST_POINTS + 1]


def _scatter(ax: Axes, points: Floats, labels: Indices, classes: NDArray[Any]) -> None:
    size = area(0.5 if len(points) < 500 else 0.25)
    dots = [
        ax.scatter(
            _some(points[labels == index, 0], len(classes)),
            _some(points[labels == index, 1], len(classes)),
            s=size,
            alpha=0.65,
            linewidths=0,
            **look(index),
        )
        for index in range(len(classes))
    ]
    is_many = len(classes) > MOST_IN_LEGEND
    ax.legend(
        dots,
        short_names(classes),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        markerscale=1.8,
        ncols=-(-len(classes) // 20),
        fontsize="small" if is_many else None,
        handletextpad=0.1,
        columnspacing=0.5,
    )
    if is_many:  # so many marks are hard to look up, so those that stand apart are named in place
        named = np.empty((0, 2))
        names = short_names(classes)
        extent = np.ptp(points, axis=0) * [0.03 + 0.013 * max(map(len, names)), 0.05]
        for index in np.unique(labels):
            centre = points[labels == index].mean(axis=0)
            if (np.abs(named - centre) > extent).any(axis=1).all():
                named = np.vstack([named, centre])
                halo = [withStroke(linewidth=2.5, foreground="white")]
                ax.annotate(
                    names[index],
                    centre,
                    (5, 5),
                    textcoords="offset points",
                    fontsize="small",
                    path_effects=halo,
                    zorder=4,
                )


def _centre(ax: Axes, points: Floats, index: int, size: float) -> None:
    across, up = points.mean(axis=0)
    ax.scatter(across, up, s=area(size), edgecolors="black", lw=0.6, zorder=3, **look(index))


def _outline(ax: Axes, points: Floats, index: int, *, is_class: bool) -> None:
    centre = points.mean(axis=0)
    if len(points) > 2:
        variances, directions = np.linalg.eigh(np.cov(points.T))
        height, width = 2 * _RADIUS_95 * np.sqrt(np.maximum(variances, 0))
        angle = float(np.degrees(np.arctan2(directions[1, 1], directions[0, 1])))
        line = (
            {"linestyle": "-", "linewidth": 0.8 * rcParams["lines.linewidth"]}
            if is_class
            else {"linestyle": "--", "linewidth": 0.5 * rcParams["lines.linewidth"]}
        )
        ax.add_patch(
            Ellipse(centre, width, height, angle=angle, fill=False, color=colour(index), **line)
        )


def _strips(ax: Axes, values: Floats, labels: Indices, classes: Sequence[Any]) -> None:
    random = np.random.default_rng(0)
    for index in np.unique(labels):
        own = values[labels == index]
        shown = _some(own, len(classes))
        ax.scatter(
            shown,
            index + random.uniform(-0.3, 0.3, len(shown)),
            s=area(0.45),
            alpha=0.65,
            linewidths=0,
            **look(index),
        )
        ax.plot(np.quantile(own, [0.025, 0.975]), [index, index], color="black", linewidth=1)
        ax.scatter(own.mean(), index, s=area(2), edgecolors="black", zorder=3, **look(index))
    ax.set_yticks(range(len(classes)), short_names(classes))
    ax.set_ylim(len(classes) - 0.5, -0.5)
