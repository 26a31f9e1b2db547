"""Criteria that score a kernel width and a division into subclasses."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.typing import ArrayLike

from ksda._utils import validation
from ksda._utils.workers import Workers
from ksda.core.criteria import CRITERIA, block_summer
from ksda.core.kernel import RBF

__all__ = ["bregman", "fisher", "homoscedastic"]


def homoscedastic(
    X: ArrayLike, y: ArrayLike, sigma: float, n_subclasses: int | Sequence[int] = 1
) -> tuple[float, float]:
    """The criterion of You, Hamsici and Martinez: subclasses alike in scatter, and far apart.

    It is a product of two terms, both over the pairs of subclasses of different classes, and in
    the kernel's feature space. The first is the mean of tr(S T) / (tr(S S) + tr(T T)) for their
    scatter matrices S and T, which is ½ if those are equal. The second is the sum of the squared
    distances between their means, each times the two subclasses' shares of the rows.

    Parameters
    ----------
    X : array of shape (n_rows, n_features)
        Finite numbers, which are used as they are, with no scaling.
    y : array of shape (n_rows,)
        Class labels.
    sigma : float
        The width σ of the RBF kernel, exp(−‖x − z‖² / (2σ²)).
    n_subclasses : int, or one for each class in sorted order, default=1
        How many subclasses each class is cut into. A class gets fewer if a subclass would
        otherwise have under two rows.

    Returns
    -------
    value : float
        The criterion. Higher is better.
    gradient : float
        Its derivative with respect to `sigma`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from ksda.criteria import homoscedastic
    >>> X, y = load_iris(return_X_y=True)
    >>> value, gradient = homoscedastic(X, y, sigma=1.0)
    >>> print(f"{value:.3f} {gradient:.3f}")
    0.014 0.012

    The best of a few widths, with two subclasses in each class:

    >>> max([0.3, 1.0, 3.0, 10.0], key=lambda sigma: homoscedastic(X, y, sigma, 2)[0])
    3.0
    """
    return _evaluate("homoscedastic", X, y, sigma, n_subclasses)


def fisher(
    X: ArrayLike, y: ArrayLike, sigma: float, n_subclasses: int | Sequence[int] = 1
) -> tuple[float, float]:
    """Fisher's criterion: the scatter between the subclasses over the scatter within them.

    Both are measured in the kernel's feature space. Only the distances between subclasses of
    different classes count as scatter between them.

    Parameters
    ----------
    X : array of shape (n_rows, n_features)
        Finite numbers, which are used as they are, with no scaling.
    y : array of shape (n_rows,)
        Class labels.
    sigma : float
        The width σ of the RBF kernel, exp(−‖x − z‖² / (2σ²)).
    n_subclasses : int, or one for each class in sorted order, default=1
        How many subclasses each class is cut into. A class gets fewer if a subclass would
        otherwise have under two rows.

    Returns
    -------
    value : float
        The criterion. Higher is better.
    gradient : float
        Its derivative with respect to `sigma`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from ksda.criteria import fisher
    >>> X, y = load_iris(return_X_y=True)
    >>> value, gradient = fisher(X, y, sigma=1.0)
    >>> print(f"{value:.2f} {gradient:.2f}")
    1.03 1.72
    """
    return _evaluate("fisher", X, y, sigma, n_subclasses)


def bregman(
    X: ArrayLike, y: ArrayLike, sigma: float, n_subclasses: int | Sequence[int] = 1
) -> tuple[float, float]:
    """The Bregman criterion: how far apart the subclasses' covariance matrices are.

    It is the mean of their squared Frobenius distances in the kernel's feature space, over the
    pairs of subclasses of different classes. It tends to 0 as `sigma` grows.

    Parameters
    ----------
    X : array of shape (n_rows, n_features)
        Finite numbers, which are used as they are, with no scaling.
    y : array of shape (n_rows,)
        Class labels.
    sigma : float
        The width σ of the RBF kernel, exp(−‖x − z‖² / (2σ²)).
    n_subclasses : int, or one for each class in sorted order, default=1
        How many subclasses each class is cut into. A class gets fewer if a subclass would
        otherwise have under two rows.

    Returns
    -------
    value : float
        The criterion. Lower is better.
    gradient : float
        Its derivative with respect to `sigma`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from ksda.criteria import bregman
    >>> X, y = load_iris(return_X_y=True)
    >>> value, gradient = bregman(X, y, sigma=1.0)
    >>> print(f"{value:.3f}")
    0.064
    >>> bregman(X, y, sigma=10.0)[0] < value
    True
    """
    value, gradient = _evaluate("bregman", X, y, sigma, n_subclasses)
    return -value, -gradient  # the table holds it negated, since searches maximise


def _evaluate(
    name: str, X: ArrayLike, y: ArrayLike, sigma: float, n_subclasses: object
) -> tuple[float, float]:
    kernel = RBF(validation.positive_number("sigma", sigma))
    with Workers():
        (sums,) = block_summer(X, y, [n_subclasses])[0](kernel)
    value, slope = CRITERIA[name](sums)
    return value, slope / kernel.sigma
