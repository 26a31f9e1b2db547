"""Two measures of how much each feature matters, from which its scale can be learned.

Both see the labels, so the scales that come from them must be cross-fitted.
"""

from collections.abc import Iterator

import numpy as np

from ksda._utils.arrays import Floats, Indices, column_blocks
from ksda.core.kernels.distances import squared_euclidean, typical_distance
from ksda.core.kernels.radial import Exponential
from ksda.core.solvers.ridge import ridge_coefficients


def f_statistics(points: Floats, rows: Indices, targets: Floats, floor: float) -> Floats:
    """Each feature's scatter between the classes over that within them, on the given rows.

    `floor` is added to each variance within the classes. It keeps a feature that barely varies
    from winning by chance.
    """
    ratios, targets = [], targets[rows]
    for block in _in_blocks(points, rows, np.ones(points.shape[1])):
        block -= block.mean(axis=0)
        between = 1 / np.maximum(targets.sum(axis=0), 1) @ (targets.T @ block) ** 2
        within = np.maximum((block**2).sum(axis=0) - between, 0)
        ratios.append(between / (within + floor * len(rows)))
    return np.concatenate(ratios)


def gradient_sizes(
    points: Floats, rows: Indices, factors: Floats, targets: Floats, weights: Floats, alpha: float
) -> Floats:
    """How fast a kernel ridge's scores change along each feature, relative to the fastest.

    The ridge is fitted to the given rows, with their features multiplied by `factors`. The result
    is the root mean square of the gradient of each row's score for its own class. Multiplying the
    factors by it, again and again, is a diagonal recursive feature machine (Radhakrishnan,
    Beaglehole, Pandit and Belkin, 2022).
    """
    unchanged, targets, weights = np.ones(points.shape[1]), targets[rows], weights[rows]
    if len(rows) < 2:
        return unchanged
    # Far smaller factors change nothing, and would make subnormal numbers in float32.
    factors = np.maximum(factors / factors.max(), 1e-8).astype(points.dtype)
    distances = np.sqrt(scaled_distances(points, rows, factors))
    kernel = Exponential(Exponential().sigma_at(typical_distance(distances)))
    gram = kernel.values(distances, out=np.empty_like(distances))
    slopes = kernel.slopes(distances, gram)
    coefficients = ridge_coefficients(gram, alpha / weights, targets)

    # Row i's gradient is Σ_j slopes_ij (x_j − x_i). Putting −Σ_j slopes_ij on the diagonal makes
    # that a single matrix product with the rows.
    own_class = np.sqrt(weights)[:, None] * (targets - 1 / targets.shape[1])
    slopes *= own_class.astype(slopes.dtype) @ coefficients.T.astype(slopes.dtype)
    slopes.flat[:: len(slopes) + 1] -= slopes.sum(axis=1)
    blocks = _in_blocks(points, rows, factors)
    sizes = np.concatenate([np.linalg.norm(slopes @ block, axis=0) for block in blocks])
    # The floor keeps a feature that these rows happen not to vary in from vanishing for good.
    return np.maximum(sizes / sizes.max(), 1e-3, dtype=float) if sizes.any() else unchanged


def scaled_distances(points: Floats, rows: Indices, factors: Floats) -> Floats:
    """The squared distances among some rows, once their features are multiplied by `factors`."""
    blocks = (squared_euclidean(block, block) for block in _in_blocks(points, rows, factors))
    return sum(blocks, next(blocks))


def _in_blocks(points: Floats, rows: Indices, factors: Floats) -> Iterator[Floats]:
    """A few columns at a time, so that very wide rows are never copied whole."""
    return (points[rows, columns] * factors[columns] for columns in column_blocks(points))
