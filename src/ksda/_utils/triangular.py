"""Work on one large lower-triangular matrix, shared among a pool's threads."""

from functools import partial

import numpy as np

from ksda._utils import lapack
from ksda._utils.arrays import Floats, row_blocks
from ksda._utils.workers import Workers

_STRIP = 384
_PANEL = 512
# A fixed width, so that the number of threads changes no sum.
_PIECE = 1024


def lower_square(factor: Floats, weights: Floats, workers: Workers) -> Floats:
    """The lower triangle of L' diag(weights) L, skipping the zeros of L."""
    square, column = np.zeros(factor.shape, factor.dtype), weights.astype(factor.dtype)[:, None]

    def fill(strip: slice) -> None:
        below = factor[strip.start :]
        weighted = below[:, strip] * column[strip.start :]
        np.matmul(weighted.T, below[:, : strip.stop], out=square[strip, : strip.stop])

    workers.map(fill, row_blocks(len(factor), _STRIP))
    return square


def divide(
    factor: Floats, vectors: Floats, workers: Workers, *, transposed: bool = False
) -> Floats:
    """Solve L x = v, or L'x = v, for each row v of `vectors`.

    With few vectors, the time goes into reading L from memory. So L is cut into panels of rows,
    and each thread reads only a piece of each panel.
    """
    solved, panels = vectors.astype(factor.dtype), row_blocks(len(factor), _PANEL)

    def product(panel: slice, piece: slice) -> Floats:
        return factor[panel, piece] @ solved[:, piece].T

    def eliminate(panel: slice, piece: slice) -> None:
        solved[:, piece] -= solved[:, panel] @ factor[panel, piece]

    for panel in reversed(panels) if transposed else panels:
        earlier = row_blocks(panel.start, _PIECE)
        if not transposed:
            for known in workers.map(partial(product, panel), earlier):
                solved[:, panel] -= known.T
        corner = factor[panel, panel]
        solved[:, panel] = lapack.solve_lower(corner, solved[:, panel], transposed=transposed)
        if transposed:
            workers.map(partial(eliminate, panel), earlier)
    return solved
