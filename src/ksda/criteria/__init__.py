"""Criteria that score a kernel width and a division into subclasses."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ksda import validation
from ksda.compute.workers import Workers
from ksda.criteria.block_sums import BlockSummer, BlockSums
from ksda.criteria.divergence import negated_divergence
from ksda.criteria.fisher_ratio import fisher_ratio
from ksda.criteria.homoscedasticity import homoscedasticity
from ksda.kernels.functions import Kernel
from ksda.subclasses import Ordering
from ksda.training import TrainingSet
from ksda.views import Columns

__all__ = ["bregman", "fisher", "homoscedastic"]

# A criterion returns a value to maximise and its derivative in log σ.
Criterion = Callable[[BlockSums], tuple[float, float]]
CRITERIA: dict[str, Criterion] = {
    "homoscedastic": homoscedasticity,
    "fisher": fisher_ratio,
    "bregman": negated_divergence,
}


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
    criterion: Criterion,
    X: ArrayLike,
    y: ArrayLike,
    sigma: float,
    n_subclasses: int | Sequence[int],
) -> tuple[float, float]:
    kernel = Kernel("rbf", validation.positive_number("sigma", sigma))
    rows, classes, labels = validation.labelled_rows(X, y)
    counts = validation.subclass_counts(n_subclasses, len(classes))
    data = TrainingSet.arrange(rows, labels, None, np.random.default_rng(0), canonical=False)
    with Workers() as workers:
        distances = data.pairwise(Columns(rows).centred(), kernel, workers)
        ordering = Ordering.of(distances, data.class_slices)
        (sums,) = BlockSummer(distances, ordering, [ordering.cut(counts)], workers)(kernel)
    value, slope = criterion(sums)
    return value, slope / kernel.sigma
