"""Per-feature scales learned from the labels.

A round fits a kernel ridge, then multiplies each feature's scale by the root mean square of the
fitted scores' gradient along it: a diagonal recursive feature machine (Radhakrishnan, Beaglehole,
Pandit and Belkin). Scales that have seen a row make it look predictable even when held out, so
they are learned once without each fold, and a row is only ever judged by the scales blind to it.
"""

import numpy as np

from ksda.arrays import Floats
from ksda.compute import lapack
from ksda.compute.workers import Workers
from ksda.kernels.distances import squared_euclidean, typical_distance
from ksda.kernels.functions import Kernel
from ksda.kernels.gradients import euclidean_slopes
from ksda.training import N_FOLDS, TrainingSet
from ksda.tuning.judge import worth_threads
from ksda.views import View

_ALPHA = 0.1


class ScaleLearner:
    """Each call to `advance` continues from the last."""

    def __init__(self, data: TrainingSet, view: View, workers: Workers) -> None:
        self._data, self._view, self._workers = data, view, workers
        self._points = data.points(view)
        self._factors: list[Floats] = [np.ones(self._points.shape[1])] * N_FOLDS
        self._spread = self._spread_with(self._factors[0])

    def advance(self, rounds: int) -> tuple[View, tuple[View, ...]]:
        """Return the view to predict with, which averages the folds', and the folds' own."""

        def learn(fold: int) -> Floats:
            rows = self._data.folds != fold
            points, targets = self._points[rows], self._data.class_indicators[rows]
            factors = self._factors[fold]
            for _ in range(rounds):
                factors = factors * _sensitivities(points * factors, targets, self._workers)
            return self._normalised(factors)

        self._factors = self._workers.map(learn, range(N_FOLDS), parallel=worth_threads(self._data))
        mean = self._normalised(np.mean(self._factors, axis=0))
        views = [self._view.rescaled(factors, "learned") for factors in (mean, *self._factors)]
        return views[0], tuple(views[1:])

    def _spread_with(self, factors: Floats) -> float:
        points = self._points[:: max(1, len(self._points) // 64)] * factors
        return typical_distance(squared_euclidean(points, points))

    def _normalised(self, factors: Floats) -> Floats:
        """Keep the typical distance, so that σ keeps its meaning."""
        return np.asarray(factors * (self._spread / self._spread_with(factors)) ** 0.5)


def _sensitivities(points: Floats, targets: Floats, workers: Workers) -> Floats:
    """How fast each row's score for its own class changes along each feature, relative to 1."""
    unchanged = np.ones(points.shape[1])
    if len(points) < 2:
        return unchanged
    kernel = Kernel("exponential")
    distances = kernel.pairwise_square(points, points, workers)
    kernel = kernel.with_sigma(kernel.sigma_at(typical_distance(distances)))
    gram = kernel.values(distances, out=np.empty_like(distances))
    slopes = euclidean_slopes(kernel, distances, gram)

    gram.flat[:: len(gram) + 1] += _ALPHA
    lapack.cholesky(gram)
    centred = targets - targets.mean(axis=0)
    solved = lapack.solve_cholesky(gram, np.column_stack([centred, np.ones(len(gram))]))
    ones = solved[:, -1]
    coefficients = solved[:, :-1] - np.outer(ones, ones @ centred / ones.sum())

    slopes *= (targets - 1 / targets.shape[1]) @ coefficients.T
    gradients = slopes @ points - slopes.sum(axis=1)[:, None] * points
    sizes = np.sqrt(np.einsum("ij,ij->j", gradients, gradients))
    # The floor keeps a feature that these rows happen not to vary in from vanishing for good.
    return np.maximum(sizes / sizes.max(), 1e-3) if sizes.any() else unchanged
