"""What solvers and prediction do with a kernel: Gram matrices, products and nearest rows.

Each works through `TILE` centres at a time, on a block of rows that `rows_a_block` has sized.
"""

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices, Precision, row_blocks
from ksda._utils.workers import Workers
from ksda.data.training_set import TrainingSet
from ksda.kernels import loops
from ksda.kernels.functions import Kernel, squared_euclidean, typical_distance, without_noise
from ksda.representations.base import Representation
from ksda.representations.scalings import Represented, Scaling

TILE = 1024
# Up to this many rows, several n×n matrices may be alive at once.
FEW_ROWS = 2500
# Up to this many values, the rows may be held under several scalings at once.
FEW_VALUES = 2**23
_ROWS_WORTH_THREADS, _VALUES_WORTH_THREADS = 200, 40_000
_ROWS_AT_ONCE, _STRIP_ROWS = 600, 192
_TIE_BITS = 20


def rows_a_block(n_features: int, max_memory: int, most: int, least_width: int = TILE // 2) -> int:
    """As many rows as keep a thread's temporaries to a small share of the budget."""
    values = min(max_memory // 256, 2**22)
    return max(min(values // max(n_features, least_width), most), 1)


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
    kernel: Kernel, given: Floats, dtype: Precision, workers: Workers, *, is_pairwise: bool
) -> Floats:
    """The Gram matrix's lower triangle with zeros above, from points or their pairwise matrix."""
    matrix = np.empty((len(given), len(given)), dtype)

    def fill(strip: slice) -> None:
        if is_pairwise:
            kernel.lower_values(given[strip], matrix[strip], strip.start)
        else:
            matrix[strip, strip.stop :] = 0
            matrix[strip, : strip.stop] = gram(kernel, given[strip], given[: strip.stop])
            matrix[strip, strip] *= np.tri(strip.stop - strip.start, dtype=dtype)

    workers.map(fill, row_blocks(len(given), _ROWS_AT_ONCE)[::-1])
    return matrix


def add_cell_sums(
    family: object,
    points: Floats,
    rows: Indices,
    centres: Floats,
    members: NDArray[np.int32],
    factors: Floats,
    coefficients: Floats,
    sums: Floats,
) -> None:
    """`multiply` for some points and centres, in one pass. The last of the `sums` is Σ k⁴."""
    form = family != "laplacian", family == "exponential"
    loops.add_cell_sums(points, rows, centres, members, factors, coefficients, form, sums)


def held_out_closeness(lower: Floats, units: Indices) -> Floats:
    """Each row's Σ k⁴ over the rows of other units, from the Gram matrix's lower triangle."""
    return loops.fourth_power_sums_apart(lower, units.astype(np.int32))


def nearest_distances(points: Floats, centres: Floats, units: Floats) -> Floats:
    """The least distance from each point to a centre, measured in that centre's unit."""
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
    lateness = 1 + np.arange(len(among)) / (len(among) * 2.0 ** (_TIE_BITS + 1))
    for strip in row_blocks(len(rows), 2 * TILE**2 // len(among)):
        distances = squared_euclidean(rows[strip], among)
        keys = without_noise(distances, _TIE_BITS) * lateness
        if others is None:
            np.fill_diagonal(keys[:, strip], np.inf)
        found[strip] = np.argpartition(keys, count - 1, axis=1)[:, :count]
        squares[strip] = np.take_along_axis(distances, found[strip], axis=1)
    return found, squares


class KernelCache:
    """Some training rows' points and pairwise matrices, each computed once if there is room."""

    def __init__(self, data: TrainingSet, workers: Workers) -> None:
        self.data, self.workers = data, workers
        self.represented = Represented(data.X)
        self.is_wide = data.X.size > FEW_VALUES
        # Small fits are mostly Python, and large ones fill memory.
        self.worth_threads = _ROWS_WORTH_THREADS <= len(data) <= FEW_ROWS
        self.has_long_rows = (
            len(data) <= FEW_ROWS and _VALUES_WORTH_THREADS < data.X.size <= FEW_VALUES
        )
        self._pairwise: dict[tuple[Scaling, str], Floats] = {}
        self._typical: dict[tuple[Scaling, str], float] = {}

    def features(self, source: Representation | None) -> Floats:
        if self.is_wide and source is not None:
            return source.in_blocks(self.data.X, self.workers.stream)
        return self.represented.features(source, self.workers.stream)

    def points(self, scaling: Scaling) -> Floats:
        return scaling(self.data.X) if self.is_wide else self.represented(scaling)

    def centres(self, scaling: Scaling, kernel: Kernel) -> Floats:
        """The rows as a kernel's second argument."""
        if kernel.family == "precomputed":
            return self.data.positions[:, None].astype(float)
        return self.points(scaling)

    def pairwise(self, scaling: Scaling, kernel: Kernel) -> Floats:
        """The kernel's σ-free matrix. Callers must not write to it."""
        key = (scaling, str(kernel.family))
        if key not in self._pairwise:
            if len(self.data) > FEW_ROWS:
                self._pairwise.clear()
            if kernel.family == "exponential" and (scaling, "rbf") in self._pairwise:
                self._pairwise[key] = np.sqrt(self._pairwise[scaling, "rbf"])
            else:
                centres = self.centres(scaling, kernel)
                points = self.data.X if kernel.family == "precomputed" else centres
                self._pairwise[key] = pairwise_square(kernel, points, centres, self.workers)
        return self._pairwise[key]

    def prepare(self, wanted: list[tuple[Scaling, Kernel]]) -> None:
        """Compute these matrices side by side, so that no two threads later compute the same."""
        if self.worth_threads or self.has_long_rows:
            by_key = {
                (scaling, str(kernel.family)): (scaling, kernel) for scaling, kernel in wanted
            }
            new = [pair for key, pair in by_key.items() if key not in self._pairwise]
            self.workers.map(lambda pair: self.pairwise(*pair), new, parallel=not self.is_wide)

    def typical_distance(self, scaling: Scaling, kernel: Kernel) -> float:
        key = (scaling, str(kernel.family))
        if key not in self._typical:
            self._typical[key] = typical_distance(self.pairwise(scaling, kernel))
        return self._typical[key]

    def forget(self, scaling: Scaling) -> None:
        for key in [key for key in self._pairwise if key[0] is scaling]:
            del self._pairwise[key]
