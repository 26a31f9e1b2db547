"""Criteria that score a kernel width and a division into subclasses."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ksda._utils import validation
from ksda._utils.arrays import Floats
from ksda._utils.workers import Workers
from ksda.criteria.block_sums import BlockSummer, BlockSums
from ksda.criteria.divergence import negated_divergence
from ksda.criteria.fisher_ratio import fisher_ratio
from ksda.criteria.homoscedasticity import homoscedasticity
from ksda.data.training_set import TrainingSet
from ksda.kernels.functions import Kernel
from ksda.kernels.operations import KernelCache
from ksda.representations.scalings import ColumnStatistics
from ksda.subclasses.ordering import Ordering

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
    criterion: Criterion, X: ArrayLike, y: ArrayLike, sigma: float, n_subclasses: object
) -> tuple[float, float]:
    kernel = Kernel("rbf", validation.positive_number("sigma", sigma))
    with Workers() as workers:
        (sums,) = block_summer(X, y, [n_subclasses], workers)[0](kernel)
    value, slope = criterion(sums)
    return value, slope / kernel.sigma


def block_summer(
    X: ArrayLike, y: ArrayLike, counts: Sequence[object], workers: Workers, most_rows: int = 2**62
) -> tuple[BlockSummer, Floats]:
    """For a caller's unscaled rows, cut into each count of subclasses; and their distances."""
    rows, classes, labels = validation.labelled_rows(X, y)
    random = np.random.default_rng(0)
    data = TrainingSet.arrange(rows, labels, None, random, canonical=False).sample(
        most_rows, random
    )
    cache = KernelCache(data, workers)
    distances = cache.pairwise(ColumnStatistics(data.X).centred(), Kernel("rbf"))
    ordering = Ordering.of(distances, data.class_slices)
    partitions = [ordering.cut(validation.subclass_counts(h, len(classes))) for h in counts]
    distinct = list({partition.counts.tobytes(): partition for partition in partitions}.values())
    return BlockSummer(distances, ordering, distinct, workers), distances
