"""Plots. Each draws on the Matplotlib `ax` that it is given, or a new one, and returns it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import confusion_matrix
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted

from ksda._utils import validation
from ksda._utils.arrays import Indices
from ksda._utils.workers import Workers
from ksda.core.criteria import CRITERIA, block_summer, starting_sigma
from ksda.core.kernel import RBF
from ksda.core.subclasses import MOST_SUBCLASSES
from ksda.estimators.kernel_base import training_labels
from ksda.report import charts, scatter
from ksda.report.canvas import colour, look, short_names, unframed
from ksda.study.ranking import Ranking

__all__ = [
    "calibration",
    "confusion",
    "criterion",
    "critical_difference",
    "decision_regions",
    "importances",
    "scores",
]

_GRID = 200
_EDGE = to_rgba("#555555", 0.8)  # where two decision regions meet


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
    labels, n_axes = _class_numbers(model.classes_, y), len(model.explained_variance_ratio_)
    if not np.array_equal(labels, training_labels(model)):
        raise ValueError("y must hold the labels that the model was fitted on, in the same order.")
    if n_axes > 1 and not all(0 <= axis < n_axes for axis in axes):
        raise ValueError(f"axes={axes}, but the model has only {n_axes}, counted from 0.")
    return scatter.held_out(model, labels, unframed(ax), axes)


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
    leading, ax = np.argsort(-shares, kind="stable")[:top], unframed(ax)
    charts.bars([names[place] for place in leading], shares[leading], ax, "Importance")
    return ax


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
    counts = confusion_matrix(y, predicted)
    return charts.confusion_counts(counts, unique_labels(y, predicted), unframed(ax))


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
    hits = names[table.argmax(axis=1)] == truth
    return charts.reliability(table.max(axis=1), hits, len(truth), unframed(ax))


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
    labels, ax = _class_numbers(model.classes_, y), unframed(ax)
    # The range ignores outliers, which would squeeze everything else into a corner.
    low, high = np.quantile(points, [0.005, 0.995], axis=0, method="nearest")
    margin = np.where(high > low, 0.08 * (high - low), 1.0)
    across, up = np.linspace(low - margin, high + margin, _GRID).T
    grid: Any = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    names = getattr(model, "feature_names_in_", None)
    grid = grid if names is None else pd.DataFrame(grid, columns=names)
    regions = _class_numbers(model.classes_, model.predict(grid)).reshape(_GRID, _GRID)
    image = np.array([to_rgba(colour(index), 0.2) for index in range(len(model.classes_))])[regions]
    image[:-1][np.diff(regions, axis=0) != 0] = _EDGE
    image[:, :-1][np.diff(regions) != 0] = _EDGE
    ax.imshow(image, origin="lower", extent=(across[0], across[-1], up[0], up[-1]), aspect="auto")
    titles = ["Feature 1", "Feature 2"] if names is None else names
    scatter.scatter_classes(ax, points, labels, model.classes_, titles)
    ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]])
    return ax


def criterion(
    X: ArrayLike, y: ArrayLike, *, name: str = "homoscedastic", ax: Axes | None = None
) -> Axes:
    """A criterion against the RBF width, for one to five subclasses, on up to 1,000 rows of X.

    The best point is ringed.

    Parameters
    ----------
    X : array of shape (n_rows, n_features)
        Numbers, which are used as they are, without scaling.
    y : array of shape (n_rows,)
        Class labels.
    name : {"homoscedastic", "fisher", "bregman"}
        The criterion.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import ksda
    >>> from sklearn.datasets import load_iris
    >>> ax = ksda.plots.criterion(*load_iris(return_X_y=True), name="fisher")
    >>> ax.get_ylabel(), len(ax.lines)
    ('Fisher criterion', 5)
    """
    measure, kernel = CRITERIA[validation.one_of("name", name, CRITERIA)], RBF()
    with Workers():
        summer, distances = block_summer(X, y, range(1, MOST_SUBCLASSES + 1), 1000)
        sigmas = starting_sigma(distances, kernel) * np.geomspace(1 / 20, 20, 33)
        values = np.array([[measure(s)[0] for s in summer(RBF(w))] for w in sigmas])
    best = np.unravel_index(values.argmax(), values.shape)
    values, ax = np.abs(values), unframed(ax)
    for index, curve in enumerate(values.T):
        ax.plot(sigmas, curve, markersize=4, markevery=2, label=str(index + 1), **look(index))
    sigma, value = sigmas[best[0]], values[best]
    ax.scatter(sigma, value, s=160, facecolors="none", edgecolors="black", zorder=3)
    ax.set(xscale="log", xlabel="Kernel width σ", ylabel=f"{name.capitalize()} criterion")
    ax.legend(title="Subclasses", frameon=False)
    return ax


def critical_difference(ranking: Ranking, *, ax: Axes | None = None) -> Axes:
    """Mean ranks, with a bar joining each run of methods that Nemenyi's test cannot tell apart.

    Parameters
    ----------
    ranking : Ranking
        The result of `ksda.rank`.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import ksda
    >>> import pandas as pd
    >>> scores = pd.DataFrame({"a": [0.9, 0.8, 0.7], "b": [0.8, 0.9, 0.6], "c": [0.7, 0.6, 0.5]})
    >>> ax = ksda.plots.critical_difference(ksda.rank(scores))
    >>> [text.get_text().strip() for text in ax.texts]
    ['a (1.33)', 'b (1.67)', 'c (3.00)', 'Critical difference: 1.91']
    """
    ranks, gap = ranking.mean_ranks, ranking.critical_difference
    values, count, ax = ranks.to_numpy(), len(ranks), unframed(ax)
    # Each method's run reaches to the last method within the critical difference of it. A run that
    # ends where the one before it does lies inside that one, and gets no bar.
    ends, starts = np.unique(np.searchsorted(values, values + gap) - 1, return_index=True)
    runs = np.column_stack([starts, ends])[ends > starts]
    for level, run in enumerate(runs):
        span, height = values[run] + np.array([-1, 1]) * 0.006 * count, 0.6 + 0.45 * level
        ax.plot(span, [height, height], color=colour(0), linewidth=3.5, zorder=3, gid="join")

    top, half, reach = 1 + 0.45 * len(runs), -(-count // 2), max(count, 1 + gap)
    # The better half are named on the left and the others on the right, so that no lines cross.
    for place, name in enumerate(short_names(ranks.index)):
        value, is_left = values[place], place < half
        depth = top + (place if is_left else count - 1 - place)
        edge = 1 - 0.04 * reach if is_left else count + 0.04 * reach
        ax.plot([value, value, edge], [0, depth, depth], color="#555555", linewidth=0.8)
        side = "right" if is_left else "left"
        ax.text(edge, depth, f" {name} ({value:.2f}) ", ha=side, va="center")
    ax.plot([1, 1 + gap], [top + half] * 2, color="black", marker="|")
    ax.text(1, top + half + 0.3, f"Critical difference: {gap:.2f}", va="top")
    ax.set(xlim=(1 - 0.05 * reach, 1.05 * reach), ylim=(top + half + 1, 0), yticks=[])
    ax.set_xticks(range(1, count + 1, 1 + count // 16))
    ax.spines[:].set_visible(False)
    ax.spines["top"].set(visible=True, bounds=(1, count))
    ax.xaxis.tick_top()
    ax.xaxis.set_label_position("top")
    ax.set_xlabel("Mean rank (1 is best)")
    return ax


def _class_numbers(classes: NDArray[Any], y: ArrayLike) -> Indices:
    """Each of the caller's labels as its place among a model's classes."""
    column = validation.label_column("y", y)
    if not np.isin(column, classes).all():
        raise ValueError("y holds a label that the model does not know.")
    return np.searchsorted(classes, column)
