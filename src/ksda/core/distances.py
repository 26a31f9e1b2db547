"""Distances between rows, and the nearest rows by them.

The rows should be centred, or squaring them would lose digits.
"""

import numpy as np
from numpy.typing import DTypeLike
from scipy.spatial.distance import cdist

from ksda._utils.arrays import Floats, Indices, row_blocks
from ksda._utils.compiled import is_worth_a_loop
from ksda.core import loops

TILE = 1024
_TIE_BITS = 20
# So few differences take SciPy next to no time, and a small fit then has a loop less to compile.
_FEW_STEPS = 2**17


# Equal rows should be exactly 0 apart, since a square root would turn a rounding error of 1e-16
# into 1e-8. So the norms are made a few roundings too small, and negative distances become 0.
NORM_SHAVES = {4: 1.0 - 2.0**-20, 8: 1.0 - 2.0**-44}  # by the size of a float


def squared_euclidean(rows: Floats, others: Floats, *, is_root: bool = False) -> Floats:
    """Rows × others of ‖x − z‖², by one matrix product. With `is_root`, of ‖x − z‖."""
    products: Floats = np.ascontiguousarray(rows @ others.T)
    shave = NORM_SHAVES[products.itemsize]
    if others is rows:
        left = right = shave * products.diagonal()
    else:
        left, right = (shave * np.einsum("ij,ij->i", side, side) for side in (rows, others))
    if is_worth_a_loop(4 * products.size):
        loops.products_to_distances(products, left, right, is_root)
        return products
    with np.errstate(all="ignore"):  # as the loop is silent about a row of extreme values
        squares = np.maximum(left[:, None] + right - 2 * products, 0, out=products)
    return np.sqrt(squares) if is_root else squares


def manhattan(rows: Floats, others: Floats, *, is_lower: bool = False) -> Floats:
    n_steps = len(rows) * others.size
    if rows.dtype == np.float64 and (n_steps <= _FEW_STEPS or not is_worth_a_loop(n_steps)):
        return cdist(rows, others, "cityblock")
    sums = np.zeros((len(rows), len(others)), rows.dtype)
    loops.add_absolute_differences(*_rows_and_columns(rows, others, rows.dtype), is_lower, sums)
    return sums


def hamming(rows: Floats, others: Floats) -> Floats:
    """The share of the features that differ, which are compared in single precision."""
    counts = np.zeros((len(rows), len(others)), np.float32)
    loops.count_mismatches(*_rows_and_columns(rows, others, np.float32), counts)
    return np.asarray(np.divide(counts, rows.shape[1], dtype=rows.dtype))


def _rows_and_columns(rows: Floats, others: Floats, dtype: DTypeLike) -> tuple[Floats, Floats]:
    if rows.shape[1] != others.shape[1]:
        raise ValueError("The rows and the centres have different numbers of features.")
    return np.array(rows, dtype, order="C"), np.array(others.T, dtype, order="C")


def typical_distance(distances: Floats) -> float:
    """The median positive distance, from a regular sample of a square matrix.

    Unlike a mean, it is moved neither by an outlier nor by many identical rows.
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
