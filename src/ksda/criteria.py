"""Criteria that score a kernel width and a division into subclasses."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from ksda._utils import validation
from ksda._utils.workers import Workers
from ksda.core.criteria.divergence import negated_divergence
from ksda.core.criteria.fisher_ratio import fisher_ratio
from ksda.core.criteria.homoscedasticity import homoscedasticity
from ksda.core.criteria.named import Criterion
from ksda.core.criteria.of_labelled_rows import block_summer
from ksda.core.kernels.radial import RBF

__all__ = ["bregman", "fisher", "homoscedastic"]


def homoscedastic(
    X: ArrayLike, y: ArrayLike, sigma: float, n_subclasses: int | Sequence[int] = 1
) -> tuple[float, float]:
    """The homoscedastic criterion for an RBF kernel on unscaled rows.

    Parameters
    ----------
    X : array of shape (n_rows, n_features)
    y : array of shape (n_rows,)
        Class labels.
    sigma : float
        The width in exp(−‖x − z‖² / (2σ²)).
    n_subclasses : int, or one for each class in sorted order
        Capped so that every subclass keeps two rows.

    Returns
    -------
    value, gradient : float
        The criterion, higher being better, and its derivative with respect to `sigma`.
    """
    return _evaluate(homoscedasticity, X, y, sigma, n_subclasses)


def fisher(
    X: ArrayLike, y: ArrayLike, sigma: float, n_subclasses: int | Sequence[int] = 1
) -> tuple[float, float]:
    """Between- over within-subclass scatter, higher being better. See `homoscedastic`."""
    return _evaluate(fisher_ratio, X, y, sigma, n_subclasses)


def bregman(
    X: ArrayLike, y: ArrayLike, sigma: float, n_subclasses: int | Sequence[int] = 1
) -> tuple[float, float]:
    """The mean squared distance between covariances, lower being better. See `homoscedastic`."""
    value, gradient = _evaluate(negated_divergence, X, y, sigma, n_subclasses)
    return -value, -gradient


def _evaluate(
    criterion: Criterion, X: ArrayLike, y: ArrayLike, sigma: float, n_subclasses: object
) -> tuple[float, float]:
    kernel = RBF(validation.positive_number("sigma", sigma))
    with Workers() as workers:
        (sums,) = block_summer(X, y, [n_subclasses], workers)[0](kernel)
    value, slope = criterion(sums)
    return value, slope / kernel.sigma
