"""What solvers and prediction do with a kernel: Gram matrices, products and nearest rows.

Each works through `TILE` centres at a time, on a block of rows that `rows_a_block` has sized.
"""

import numpy as np
from numpy.typing import DTypeLike

from ksda._utils.arrays import Floats, Indices, row_blocks
from ksda._utils.workers import Workers
from ksda.core.kernels.base import Kernel
from ksda.core.kernels.distances import squared_euclidean, without_noise

TILE = 1024
_ROWS_AT_ONCE, _STRIP_ROWS = 600, 192
_TIE_BITS = 20


def rows_a_block(n_features: int, max_memory: int, most: int) -> int:
    """How many rows to take at once, so that a thread uses a small share of `max_memory` bytes."""
    values = min(max_memory // 256, 2**22)
    return max(min(values // max(n_features, TILE // 8), most), 1)


def gram(kernel: Kernel, points: Floats, centres: Floats, offset: Floats | None = None) -> Floats:
    """Points × centres of kernel values, less any `offset` for each centre."""
    values = np.empty((len(points), len(centres)), centres.dtype)
    for strip in row_blocks(len(points), TILE):
        for tile in row_blocks(len(centres), TILE):
            block = kernel(points[strip], centres[tile])
            np.subtract(block, 0 if offset is None else offset[tile], out=values[strip, tile])
    return values


def multiply(kernel: Kernel, points: Floats, centres: Floats, coefficients: Floats) -> Floats:
    """`gram` times the coefficients, without the whole matrix."""
    product = np.zeros((len(points), coefficients.shape[1]))
    for strip in row_blocks(len(points), TILE // 2):
        for tile in row_blocks(len(centres), TILE):
            product[strip] += kernel(points[strip], centres[tile]) @ coefficients[tile]
    return product


def pairwise_square(kernel: Kernel, points: Floats, centres: Floats, workers: Workers) -> Floats:
    """`Kernel.pairwise` of rows with themselves: half is computed, half mirrored."""
    if len(points) <= _ROWS_AT_ONCE:
        return np.ascontiguousarray(kernel.pairwise(points, centres))
    matrix = np.empty((len(points), len(points)), points.dtype)

    def fill(strip: slice) -> None:
        block = kernel.pairwise(points[strip], centres[: strip.stop])
        matrix[strip, : strip.stop] = block
        matrix[: strip.start, strip] = block[:, : strip.start].T

    workers.map(fill, row_blocks(len(points), _STRIP_ROWS)[::-1])
    return matrix


def lower_gram(
    kernel: Kernel, points: Floats, centres: Floats, dtype: DTypeLike, workers: Workers
) -> Floats:
    """The Gram matrix's lower triangle, with zeros above. `centres` are the same rows."""
    matrix = np.empty((len(points), len(points)), dtype)
    if len(points) <= _ROWS_AT_ONCE:  # in one piece, BLAS sees that the product is symmetric
        kernel.lower_values(kernel.pairwise(points, centres), matrix)
        return matrix

    def fill(strip: slice) -> None:
        block = kernel.pairwise(points[strip], centres[: strip.stop])
        kernel.lower_values(block, matrix[strip], strip.start)

    workers.map(fill, row_blocks(len(points), _STRIP_ROWS)[::-1])
    return matrix


def nearest_distances(points: Floats, centres: Floats, units: Floats) -> Floats:
    """Each point's least distance to a centre, as a multiple of that centre's entry in `units`."""
    least = np.full(len(points), np.inf)
    for strip in row_blocks(len(points), TILE // 2):
        for tile in row_blocks(len(centres), TILE):
            squares = squared_euclidean(points[strip], centres[tile]) / units[tile] ** 2
            least[strip] = np.minimum(least[strip], squares.min(axis=1))
    return np.asarray(np.sqrt(least))


def nearest_rows(rows: Floats, others: Floats | None, count: int) -> tuple[Indices, Floats]:
    """The numbers and the squared distances of up to `count` neighbours, in no order.

    With no `others`, the rows are each other's neighbours. Ties go to the earlier row.
    """
    among = rows if others is None else others
    count = min(count, len(among) - (others is None))
    found, squares = np.empty((len(rows), count), np.intp), np.empty((len(rows), count))
    if not count:
        return found, squares
    # Distances are rounded, and then raised by less than a rounding step the later the row is.
    lateness = 1 + np.arange(len(among)) / (len(among) * 2.0 ** (_TIE_BITS + 1))
    for strip in row_blocks(len(rows), 2 * TILE**2 // len(among)):
        distances = squared_euclidean(rows[strip], among)
        keys = without_noise(distances, _TIE_BITS) * lateness
        if others is None:
            np.fill_diagonal(keys[:, strip], np.inf)
        found[strip] = np.argpartition(keys, count - 1, axis=1)[:, :count]
        squares[strip] = np.take_along_axis(distances, found[strip], axis=1)
    return found, squares
