"""Regularised discriminant analysis (Friedman, 1989).

C_i = ((1 − λ) n_i S_i + λ n S_W) / ((1 − λ) n_i + λ n)        R_i = (1 − γ) C_i + γ (tr C_i / d) I
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ksda._utils.arrays import Floats, Indices
from ksda.core.folds import sparing_classes
from ksda.core.scatter import class_means, within_scatter
from ksda.estimators.classical.gaussians import Gaussian, GaussianRule, in_span
from ksda.estimators.classical.span import Span

# The most regularised come first, and so win a tie.
POOLINGS = (1.0, 0.5, 0.1, 0.01, 0.0)
SHRINKAGES = (1.0, 0.75, 0.5, 0.25, 0.1, 0.01, 0.0)
_FLOOR = 1e-14
_ENOUGH_TESTED = 500

Spectrum = tuple[Floats, Floats, Floats]  # a class's mean, axes and variances


def fit_regularised(
    X: Floats, labels: Indices, pooling: float, shrinkage: float, priors: Floats
) -> GaussianRule:
    span = Span.of(X, standardise=False)
    return _rule(span, _spectra(span.points, labels, pooling), shrinkage, priors)


def best_regularisation(
    X: Floats,
    labels: Indices,
    folds: Indices,
    poolings: Sequence[float],
    shrinkages: Sequence[float],
    priors: Floats,
) -> tuple[float, float]:
    """The most accurate pair on held-out rows. One eigenproblem serves every shrinkage."""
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
