"""Two measures of how much each feature matters, from which its scale can be learned.

Both see the labels, so the scales that come from them must be cross-fitted.
"""

import numpy as np

from ksda._utils import lapack
from ksda._utils.arrays import Floats, Indices, column_blocks
from ksda.core.kernels.radial import Exponential, Laplacian


def f_statistics(points: Floats, rows: Indices, targets: Floats, floor: float) -> Floats:
    """Each feature's scatter between the classes over that within them, on the given rows.

    `floor` is added to each variance within the classes. It keeps a feature that barely varies
    from winning by chance.
    """
    ratios, targets = [], targets[rows]
    for columns in column_blocks(points):  # so that very wide rows are never copied whole
        block = points[rows, columns]
        block -= block.mean(axis=0)
        between = 1 / np.maximum(targets.sum(axis=0), 1) @ (targets.T @ block) ** 2
        within = np.maximum((block**2).sum(axis=0) - between, 0)
        ratios.append(between / (within + floor * len(rows)))
    return np.concatenate(ratios)


def likelihood_gradient(
    kernel: Exponential | Laplacian, points: Floats, targets: Floats, ridges: Floats
) -> Floats:
    """How the log marginal likelihood of a Gaussian process changes with the kernel's settings.

    Gives its derivative in the logarithm of each feature's scale, and last in that of the ridges.
    The n × (c + 1) `targets` Y are centred class indicators, so they have c free columns. With G
    the inverse of the Gram matrix plus the ridges, and the targets' variance at its best value, the
    log likelihood is, up to a constant,

        c/2 · log det G  −  nc/2 · log tr(Y'GY)

    Its derivative in the Gram matrix is (nc · GYY'G / tr(Y'GY) − cG) / 2.
    """
    (n_rows, n_classes), distances = targets.shape, kernel.lower_pairwise(points)
    kernel.lower_values(distances, gram := np.empty_like(distances))
    inverse = gram.copy()
    lapack.invert_ridged(inverse, ridges)
    solved = lapack.multiply_symmetric(inverse, targets.T)
    solved *= (n_rows / (np.vdot(solved, targets.T) + 1e-30)) ** 0.5
    slopes = solved.T @ solved
    slopes -= inverse
    by_ridge = slopes.diagonal() @ ridges / 2
    # Only the lower triangle of `gram` is filled. So each pair counts once, which is the half.
    slopes *= gram
    by_scale = -kernel.rate * kernel.distance_shares(points, distances, slopes)
    return np.asarray((n_classes - 1) * np.append(by_scale, by_ridge))
