"""Pairs of rows from two classes whose diameter sphere holds no third row.

Row z lies inside the sphere of (a, b) when (a − z)'(b − z) < 0. Testing every pair against every
row would take cubic time. But if a sphere holds a row, it nearly always holds a near neighbour of a
or b. So those are tested first, and only the few pairs that pass are tested against all the rows.
"""

import numpy as np

from ksda._utils.arrays import Floats, Indices, row_blocks
from ksda.core.kernels.distances import squared_euclidean, without_noise
from ksda.core.kernels.operations import nearest_rows

_NEIGHBOURS = 6
_BATCH_VALUES = 2**18
# A row this close to the sphere, as a share of its squared diameter, lies on it.
ON_EDGE = 1e-6
_CANDIDATES_A_PAIR = 200


def gabriel_pairs(points: Floats, n_first: int, most: int) -> Indices:
    """The `most` shortest pairs that join one of the first `n_first` rows to a later one."""
    neighbours = nearest_rows(points, None, _NEIGHBOURS)[0]
    pairs, lengths = _shortlist(points, n_first, neighbours, _CANDIDATES_A_PAIR * most)
    # ‖z − m‖² − ‖m‖² for every row z, as one product with (m, 1).
    lifted = np.column_stack([-2 * points, (points**2).sum(axis=1)])
    found = np.empty((0, 2), np.intp)
    for batch in row_blocks(len(pairs), _BATCH_VALUES // max(points.shape)):
        some, squares = pairs[batch], lengths[batch]
        middles = np.ones((len(some), points.shape[1] + 1))
        middles[:, :-1] = (points[some[:, 0]] + points[some[:, 1]]) / 2
        excess = middles @ lifted.T
        np.put_along_axis(excess, some, np.inf, axis=1)
        nearest = excess.min(axis=1) + (middles[:, :-1] ** 2).sum(axis=1)
        found = np.vstack([found, some[nearest >= (0.25 - ON_EDGE) * squares]])
        if len(found) >= most:
            break
    return found[:most]


def _shortlist(
    points: Floats, n_first: int, neighbours: Indices, most: int
) -> tuple[Indices, Floats]:
    """The shortest pairs whose sphere holds no neighbour of an end, and their squared lengths."""
    later = points[n_first:]
    later_steps = [_steps(later, third) for third in points[neighbours[n_first:].T]]
    pairs, lengths = np.empty((0, 2), np.intp), np.empty(0)
    for strip in row_blocks(n_first, _BATCH_VALUES // (4 * len(later))):
        earlier = points[strip]
        squares = squared_euclidean(earlier, later)
        least = np.zeros_like(squares)
        for third, (steps, offsets) in zip(points[neighbours[strip].T], later_steps, strict=True):
            np.minimum(least, earlier @ steps.T - offsets, out=least)
            steps, offsets = _steps(earlier, third)
            np.minimum(least, steps @ later.T - offsets[:, None], out=least)
        clear = (squares > 0) & (least >= -ON_EDGE * squares)
        pairs = np.vstack([pairs, np.argwhere(clear) + np.array([strip.start, n_first])])
        lengths = np.append(lengths, squares[clear])
        if len(pairs) > 2 * most or strip.stop == n_first:
            kept = np.argsort(without_noise(lengths, 20), kind="stable")[:most]
            pairs, lengths = pairs[kept], lengths[kept]
    return pairs, lengths


def _steps(ends: Floats, thirds: Floats) -> tuple[Floats, Floats]:
    """For ends a and third rows z, the step and offset with (a − z)'(b − z) = step'b − offset."""
    steps = ends - thirds
    return steps, np.einsum("ij,ij->i", steps, thirds)
