"""Pairs of rows from two classes whose diameter sphere holds no third row.

Row z lies inside the sphere of (a, b) when (a − z)'(b − z) < 0. Nearly every pair is spoilt by a
near neighbour of one of its ends, so only the few that survive those meet all the rows.
"""

import numpy as np

from ksda.arrays import Floats, Indices, Mask, row_blocks
from ksda.kernels.distances import squared_euclidean, without_noise
from ksda.kernels.neighbours import nearest_rows

_NEIGHBOURS = 6
_STRIP_VALUES = 2**21
# A row this close to the sphere, as a share of its squared diameter, lies on it.
ON_EDGE = 1e-6
_CANDIDATES_A_PAIR = 200


def gabriel_pairs(points: Floats, n_first: int, most: int) -> Indices:
    """The `most` shortest pairs that join one of the first `n_first` rows to a later one."""
    neighbours = nearest_rows(points, None, _NEIGHBOURS)[0]
    pairs, lengths = _shortlist(points, n_first, neighbours, _CANDIDATES_A_PAIR * most)
    found = np.empty((0, 2), np.intp)
    for batch in row_blocks(len(pairs), _STRIP_VALUES // max(points.shape)):
        some, squares = pairs[batch], lengths[batch]
        for blockers in neighbours.T:
            third = points[blockers[some[:, 1]]]
            products = np.einsum("ij,ij->i", points[some[:, 0]] - third, points[some[:, 1]] - third)
            clear = products >= -ON_EDGE * squares
            some, squares = some[clear], squares[clear]
        found = np.vstack([found, some[_are_empty(points, some, squares)]])
        if len(found) >= most:
            break
    return found[:most]


def _shortlist(
    points: Floats, n_first: int, neighbours: Indices, most: int
) -> tuple[Indices, Floats]:
    """The shortest pairs that no neighbour of their first end spoils, and their squared lengths."""
    later = points[n_first:]
    pairs, lengths = np.empty((0, 2), np.intp), np.empty(0)
    for strip in row_blocks(n_first, _STRIP_VALUES // (8 * len(later))):
        squares = squared_euclidean(points[strip], later)
        clear, slack = squares > 0, -ON_EDGE * squares
        for third in points[neighbours[strip].T]:
            steps = points[strip] - third
            clear &= steps @ later.T - np.einsum("ij,ij->i", steps, third)[:, None] >= slack
        pairs = np.vstack([pairs, np.argwhere(clear) + np.array([strip.start, n_first])])
        lengths = np.append(lengths, squares[clear])
        if len(pairs) > 2 * most or strip.stop == n_first:
            kept = np.argsort(without_noise(lengths, 20), kind="stable")[:most]
            pairs, lengths = pairs[kept], lengths[kept]
    return pairs, lengths


def _are_empty(points: Floats, pairs: Indices, squares: Floats) -> Mask:
    distances = squared_euclidean(points[pairs].mean(axis=1), points)
    np.put_along_axis(distances, pairs, np.inf, axis=1)
    return np.asarray(distances.min(axis=1) >= (0.25 - ON_EDGE) * squares)
