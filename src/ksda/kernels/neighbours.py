"""The nearest rows to each row, by brute force in strips."""

import numpy as np

from ksda.arrays import Floats, Indices, row_blocks
from ksda.kernels.distances import squared_euclidean, without_noise

_TIE_BITS = 20
_STRIP_VALUES = 2**21


def nearest_rows(rows: Floats, others: Floats | None, count: int) -> tuple[Indices, Floats]:
    """The numbers and the squared distances of up to `count` neighbours, in no order.

    With no `others`, the rows are each other's neighbours. Ties go to the earlier row.
    """
    among = rows if others is None else others
    count = min(count, len(among) - (others is None))
    found, squares = np.empty((len(rows), count), np.intp), np.empty((len(rows), count))
    if not count:
        return found, squares
    lateness = 1 + np.arange(len(among)) / (len(among) * 2.0 ** (_TIE_BITS + 1))
    for strip in row_blocks(len(rows), _STRIP_VALUES // len(among)):
        distances = squared_euclidean(rows[strip], among)
        keys = without_noise(distances, _TIE_BITS) * lateness
        if others is None:
            np.fill_diagonal(keys[:, strip], np.inf)
        found[strip] = np.argpartition(keys, count - 1, axis=1)[:, :count]
        squares[strip] = np.take_along_axis(distances, found[strip], axis=1)
    return found, squares
