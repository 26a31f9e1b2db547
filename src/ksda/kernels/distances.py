"""Distances between two sets of rows, which should already be centred."""

import numpy as np
from scipy.spatial.distance import cdist

from ksda.arrays import Floats

# Shaving the norms by a few roundings makes equal rows exactly 0 apart. Otherwise a
# square root would blow their rounding error up to 1e-8.
_NORM_SHAVES = {4: 1.0 - 2.0**-20, 8: 1.0 - 2.0**-44}  # by the size of a float


def squared_euclidean(rows: Floats, others: Floats) -> Floats:
    if rows.shape[1] < len(others):
        distances: Floats = (-2.0 * rows) @ others.T
    else:
        distances = rows @ others.T
        distances *= -2.0
    shave = _NORM_SHAVES[distances.itemsize]
    distances += shave * np.einsum("ij,ij->i", rows, rows)[:, None]
    distances += shave * np.einsum("ij,ij->i", others, others)
    np.maximum(distances, 0.0, out=distances)
    return distances


def euclidean(rows: Floats, others: Floats) -> Floats:
    distances = squared_euclidean(rows, others)
    np.sqrt(distances, out=distances)
    return distances


def manhattan(rows: Floats, others: Floats) -> Floats:
    return cdist(rows, others, "cityblock")


def typical_distance(distances: Floats) -> float:
    """The median positive distance, from a regular sample of a square matrix.

    Neither a wild row nor a mass of identical rows moves it.
    """
    step = max(1, len(distances) // 64)
    for block in (distances[::step, ::step], distances[:1]):
        positive = block[block > 0]
        if positive.size:
            middle = positive.size // 2
            return float(np.partition(positive, middle)[middle])
    return 1.0


def without_noise(distances: Floats, bits: int) -> Floats:
    """Keep only the leading bits, so that row order and not rounding error breaks ties."""
    mantissas, exponents = np.frexp(distances)
    return np.asarray(np.ldexp(np.rint(np.ldexp(mantissas, bits)), exponents - bits))
