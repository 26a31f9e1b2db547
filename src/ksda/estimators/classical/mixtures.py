"""A Gaussian mixture for each class, its size chosen by minimum description length."""

import numpy as np

from ksda._utils.arrays import Floats, Indices
from ksda.core.copies import row_ranks
from ksda.core.scatter import covariance, ridged
from ksda.estimators.classical.gaussians import Gaussian, GaussianRule
from ksda.estimators.classical.span import Span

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
