"""What a fit weighs up, and what it comes to rely on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from ksda._utils import validation
from ksda._utils.workers import Workers
from ksda.core.criteria import CRITERIA, block_summer, starting_sigma
from ksda.core.kernel import RBF
from ksda.core.subclasses import MOST_SUBCLASSES
from ksda.study.plots.names import labels
from ksda.study.plots.style import colour, look, prepared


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
    with Workers() as workers:
        summer, distances = block_summer(X, y, range(1, MOST_SUBCLASSES + 1), workers, 1000)
        sigmas = starting_sigma(distances, kernel) * np.geomspace(1 / 20, 20, 33)
        values = np.array([[measure(s)[0] for s in summer(RBF(w))] for w in sigmas])
    best = np.unravel_index(values.argmax(), values.shape)
    values, ax = np.abs(values), prepared(ax)
    for index, curve in enumerate(values.T):
        ax.plot(sigmas, curve, markersize=4, markevery=2, label=str(index + 1), **look(index))
    ax.scatter(
        sigmas[best[0]], values[best], s=160, facecolors="none", edgecolors="black", zorder=3
    )
    ax.set(xscale="log", xlabel="Kernel width σ", ylabel=f"{name.capitalize()} criterion")
    ax.legend(title="Subclasses", frameon=False)
    return ax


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
    leading, ax = np.argsort(-shares, kind="stable")[:top], prepared(ax)
    ax.barh(range(len(leading)), shares[leading], color=colour(0))
    ax.set_yticks(range(len(leading)), labels(names[index] for index in leading))
    ax.set_ylim(len(leading) - 0.4, -0.6)
    ax.locator_params(axis="x", nbins=4)
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    ax.set_xlabel("Importance")
    return ax
