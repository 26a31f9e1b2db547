"""Locality preserving projections (He and Niyogi, 2003)."""

import numpy as np
from scipy.sparse import csr_array

from ksda._utils.arrays import Floats
from ksda.core.kernels.operations import nearest_rows
from ksda.core.scatter import RIDGE, leading_axes


def locality_axes(
    points: Floats, places: Floats, n_neighbors: int, sigma: float | None
) -> tuple[Floats, Floats]:
    """The smallest solutions of X'LXv = λX'DXv, and the mean that X is centred on."""
    found, squares = nearest_rows(places, None, n_neighbors)
    heat = (float(squares.mean()) or 1.0) if sigma is None else 2 * sigma**2
    starts = np.arange(0, found.size + 1, found.shape[1])
    links = csr_array((np.exp(-squares / heat).ravel(), found.ravel(), starts), (len(found),) * 2)
    links = links.maximum(links.T)
    degrees = np.asarray(links.sum(axis=1))
    if degrees.sum() < 1e-200:
        raise ValueError(f"sigma={sigma} is so small that no two rows are linked. Raise it.")
    mean = degrees @ points / degrees.sum()
    centred = points - mean
    spread = (centred.T * degrees) @ centred / degrees.sum()
    # L = D − W, so these are the largest of X'(D + W)X, which is positive semi-definite.
    closeness = spread + centred.T @ (links @ centred) / degrees.sum()
    return leading_axes(closeness, spread + RIDGE * np.eye(len(spread)))[0], mean
