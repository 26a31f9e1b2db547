"""Classes as Gaussians, or mixtures of them, in the span of the training rows.

Both ways of fitting them here give a `GaussianRule`. Their estimators are in classifiers.py.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from ksda._utils.arrays import Floats, Indices
from ksda.core.linear import class_means, covariance, ridged, within_scatter
from ksda.core.projection import LinearMap
from ksda.core.rows import Rows, make_folds, row_ranks, sparing_classes
from ksda.estimators.classical.axes import Span


@dataclass(frozen=True, eq=False)
class Gaussian:
    """`outside_precision` is the inverse variance in each direction outside the span."""

    label: int
    mean: Floats
    whitener: Floats
    outside_precision: float
    log_scale: float

    @classmethod
    def of(cls, label: int, weight: float, mean: Floats, axes: Floats, variances: Floats) -> Self:
        log_scale = np.log(weight) - np.log(variances).sum() / 2
        return cls(label, mean, axes / np.sqrt(variances), 0.0, float(log_scale))

    def log_density(self, points: Floats, outside: Floats) -> Floats:
        squares = (((points - self.mean) @ self.whitener) ** 2).sum(axis=1)
        return np.asarray(self.log_scale - (squares + self.outside_precision * outside) / 2)


@dataclass(frozen=True, eq=False)
class GaussianRule:
    basis: LinearMap
    components: list[Gaussian]
    priors: Floats

    def log_joint(self, points: Floats, outside: Floats) -> Floats:
        """Rows × classes: the log of each class's prior times its density. See `in_span`."""
        logs = np.full((len(points), len(self.priors)), -np.inf)
        for part in self.components:
            density = part.log_density(points, outside)
            logs[:, part.label] = np.logaddexp(logs[:, part.label], density)
        return np.asarray(logs + np.log(self.priors))

    def predict_proba(self, X: Floats) -> Floats:
        return np.asarray(softmax(self.log_joint(*in_span(self.basis, X)), axis=1))

    def predict(self, X: Floats) -> Indices:
        return np.asarray(self.predict_proba(X).argmax(axis=1))


def in_span(basis: LinearMap, X: Floats) -> tuple[Floats, Floats]:
    """Rows' coordinates in the span, and their squared distances from it."""
    rows = basis.scaling(X) - basis.mean
    points = rows @ basis.matrix
    return points, ((rows - points @ basis.matrix.T) ** 2).sum(axis=1)


# --- Regularised discriminant analysis (Friedman, 1989) ---
#
#     C_i = ((1 − λ) n_i S_i + λ n S_W) / ((1 − λ) n_i + λ n)
#     R_i = (1 − γ) C_i + γ (tr C_i / d) I


# The most regularised come first, and so win a tie.
POOLINGS = (1.0, 0.5, 0.1, 0.01, 0.0)
SHRINKAGES = (1.0, 0.75, 0.5, 0.25, 0.1, 0.01, 0.0)
_FLOOR = 1e-14
_FOLDS, _ENOUGH_TESTED = 5, 500

Spectrum = tuple[Floats, Floats, Floats]  # a class's mean, axes and variances


def fit_regularised(rows: Rows, pooling: float, shrinkage: float, priors: Floats) -> GaussianRule:
    span = Span.of(rows.X, standardise=False)
    return _rule(span, _spectra(span.points, rows.labels, pooling), shrinkage, priors)


def best_regularisation(
    rows: Rows, pooling: float | None, shrinkage: float | None, priors: Floats, random: Generator
) -> tuple[float, float]:
    """Fill in each None with what is most accurate on held-out rows.

    One eigenproblem serves every shrinkage.
    """
    poolings = POOLINGS if pooling is None else [pooling]
    shrinkages = SHRINKAGES if shrinkage is None else [shrinkage]
    X, labels = rows.X, rows.labels
    folds = make_folds(labels, rows.folds.units, _FOLDS, random)
    hits = np.zeros((len(poolings), len(shrinkages)))
    emphasis = (priors / np.bincount(labels))[labels]
    n_tested = 0
    for fold in np.unique(folds):
        if n_tested >= _ENOUGH_TESTED:
            break
        held = sparing_classes(folds == fold, labels)
        if not held.any() or not np.ptp(X[~held], axis=0).any():
            continue
        n_tested += int(held.sum())
        span = Span.of(X[~held], standardise=False)
        inside = in_span(span.basis, X[held])
        for row, pooling in enumerate(poolings):
            spectra = list(_spectra(span.points, labels[~held], pooling))
            for column, shrinkage in enumerate(shrinkages):
                choices = _rule(span, spectra, shrinkage, priors).log_joint(*inside).argmax(axis=1)
                hits[row, column] += (choices == labels[held]) @ emphasis[held]
    row, column = divmod(int(hits.round(9).argmax()), len(shrinkages))
    return poolings[row], shrinkages[column]


def _spectra(points: Floats, labels: Indices, pooling: float) -> Iterator[Spectrum]:
    pooled = within_scatter(points, labels)
    shared = np.linalg.eigh(pooled) if pooling == 1 else None
    for label, mean in enumerate(class_means(points, labels)):
        rows = points[labels == label] - mean
        share = pooling * len(points) / ((1 - pooling) * len(rows) + pooling * len(points))
        variances, axes = shared or np.linalg.eigh(
            (1 - share) * rows.T @ rows / len(rows) + share * pooled
        )
        yield mean, axes, np.maximum(variances, 0.0)


def _rule(
    span: Span, spectra: Iterable[Spectrum], shrinkage: float, priors: Floats
) -> GaussianRule:
    components, floor = [], _FLOOR * float(np.mean(span.points[:, 0] ** 2))
    for label, (mean, axes, variances) in enumerate(spectra):
        # Shrinking adds this variance in every direction, also those outside the rows' span.
        common = shrinkage * float(variances.sum()) / span.n_features + floor
        part = Gaussian.of(label, 1.0, mean, axes, (1 - shrinkage) * variances + common)
        n_outside = span.n_features - len(variances)
        log_scale = part.log_scale - n_outside * float(np.log(common)) / 2
        # Without it, no class varies outside the span, so nothing there can tell them apart.
        precision = 1 / common if shrinkage and n_outside else 0.0
        components.append(replace(part, outside_precision=precision, log_scale=log_scale))
    return GaussianRule(span.basis, components, priors)


# --- A mixture for each class, its size chosen by minimum description length ---


# Added to every variance of the standardised features, so that no component can collapse.
_RIDGE = 1e-4


def fit_mixtures(
    X: Floats, labels: Indices, sizes: range, priors: Floats, seed: int
) -> GaussianRule:
    span = Span.of(X, standardise=True)
    components = []
    for label in range(len(priors)):
        own = labels == label
        for weight, mean, scatter in _shortest(span.points[own], row_ranks(X[own]), sizes, seed):
            variances, axes = np.linalg.eigh(scatter)
            components.append(Gaussian.of(label, weight, mean, axes, variances))
    return GaussianRule(span.basis, components, priors)


def _shortest(
    points: Floats, ranks: Indices, sizes: range, seed: int
) -> list[tuple[float, Floats, Floats]]:
    """(weight, mean, covariance) for each component. MDL is half of scikit-learn's BIC."""
    distinct, copies = np.unique(ranks, return_index=True, return_counts=True)[1:]
    # Copying every row adds no evidence, but would shorten the description of a larger mixture.
    points = points[np.repeat(distinct, copies // np.gcd.reduce(copies))]
    # A component with fewer rows than this has no covariance to estimate.
    most = len(distinct) // (points.shape[1] + 1) if len(sizes) > 1 else len(distinct)
    sizes = range(min(sizes.start, max(most, 1)), min(sizes.stop, most + 1))
    if sizes.stop <= 2:
        return [(1.0, points.mean(axis=0), ridged(covariance(points), _RIDGE))]
    from sklearn.mixture import GaussianMixture  # opening any model file would wait for this

    mixtures = [GaussianMixture(n, reg_covar=_RIDGE, random_state=seed).fit(points) for n in sizes]
    best = min(mixtures, key=lambda mixture: float(mixture.bic(points)))
    return list(zip(best.weights_.tolist(), best.means_, best.covariances_, strict=True))
