"""The compiled loops behind the kernels. Each inner loop runs along one line, as vector code.

They check no bounds, so their callers must. Constants are given the arrays' own type, since
float32 would otherwise be widened and lose half of its speed.

The loops that every fit needs are handed their arrays, and clear them value by value. Numba is slow
to compile an allocation or an assignment to a slice.
"""

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices
from ksda._utils.compiled import compiled, compiled_with_arrays

# So many rows are compared with so many centres at a time, which fits the fastest CPU cache.
_GROUP, _CHUNK = 16, 256
# A vectorised loop takes this many values a step, and any that are left over one by one, slowly.
_LANES = 64


@compiled
def add_absolute_differences(rows: Floats, columns: Floats, is_lower: bool, sums: Floats) -> None:
    """Add the Manhattan distances to `sums`, rows × centres. Each column of `columns` is a centre.

    Each pass adds four features, so that the sums are written a quarter as often. `is_lower`
    leaves the upper triangle alone.
    """
    whole = len(columns) - len(columns) % 4
    for i in range(len(rows)):
        line, row, count = sums[i], rows[i], i + 1 if is_lower else columns.shape[1]
        for k in range(0, whole, 4):
            a, b, c, d = row[k], row[k + 1], row[k + 2], row[k + 3]
            for j in range(count):
                first = abs(a - columns[k, j]) + abs(b - columns[k + 1, j])
                line[j] += first + abs(c - columns[k + 2, j]) + abs(d - columns[k + 3, j])
        for k in range(whole, len(columns)):
            a = row[k]
            for j in range(count):
                line[j] += abs(a - columns[k, j])


@compiled
def add_weighted_differences(columns: Floats, weights: Floats, sums: Floats) -> None:
    """For each line x of `columns`, add the sum of weights[i, j] · |x_i − x_j| over j < i."""
    for i in range(len(weights)):
        line = weights[i]
        for k in range(len(columns)):
            column, own, total = columns[k], columns[k, i], weights.dtype.type(0)
            for j in range(i):
                total += line[j] * abs(own - column[j])
            sums[k] += total


@compiled
def add_squared_differences(rows: Floats, columns: Floats, sums: Floats) -> None:
    """Add the squared Euclidean distances. Unlike a matrix product, it cancels no digits.

    It is meant for a few rows. They all use the centres' next four features while those are cached.
    """
    whole = len(columns) - len(columns) % 4
    for k in range(0, whole, 4):
        for i in range(len(rows)):
            line, row = sums[i], rows[i]
            a, b, c, d = row[k], row[k + 1], row[k + 2], row[k + 3]
            for j in range(len(line)):
                p, q = a - columns[k, j], b - columns[k + 1, j]
                r, s = c - columns[k + 2, j], d - columns[k + 3, j]
                line[j] += p * p + q * q + r * r + s * s
    for k in range(whole, len(columns)):
        for i in range(len(rows)):
            line, a = sums[i], rows[i, k]
            for j in range(len(line)):
                line[j] += (a - columns[k, j]) * (a - columns[k, j])


@compiled
def count_mismatches(rows: Floats, columns: Floats, counts: Floats) -> None:
    """Add to `counts`, rows × centres, how many features differ."""
    for i in range(len(rows)):
        line = counts[i]
        for k in range(len(columns)):
            value, column = rows[i, k], columns[k]
            for j in range(len(line)):
                line[j] += np.float32(value != column[j])


@compiled
def products_to_distances(products: Floats, left: Floats, right: Floats, is_root: bool) -> None:
    """Overwrite x·z with ‖x‖² + ‖z‖² − 2x·z, or its root, given those squared norms."""
    zero = products.dtype.type(0)
    for i in range(len(products)):
        line, norm = products[i], left[i]
        for j in range(len(line)):
            line[j] = max(norm + right[j] - (line[j] + line[j]), zero)
        if is_root:
            for j in range(len(line)):
                line[j] = np.sqrt(line[j])


@compiled
def decay(distances: Floats, rate: float, diagonal: int, out: Floats) -> None:
    """out = exp(−rate · distances) up to `diagonal` places right of the diagonal, and 0 beyond.

    This is an exponential that the compiler can vectorise. A short series gives u = eᵗ − 1 for a
    small fraction t of the exponent, and e²ᵗ − 1 = u(2 + u) then doubles t a few times. The error
    is a few roundings of 1. That is ample for a Gram matrix, but a tiny value keeps few digits.
    """
    real = out.dtype.type
    is_single = real(1e-50) == 0  # np.finfo would take long to compile
    doublings, fraction = (4, 2.0**-4) if is_single else (7, 2.0**-7)
    one, two, step, least = real(1), real(2), -rate * fraction, real(-40 * fraction)
    terms = real(1 / 2), real(1 / 6), real(1 / 24), real(1 / 120), real(1 / 720), real(1 / 5040)
    # Zeros would lead a factorisation to subnormal numbers, which are very slow. The floor is a
    # rounding error to the power 1.5.
    floor = real(2.0**-34.5 if is_single else 2.0**-78)
    for i in range(len(out)):
        line, given, count = out[i], distances[i], min(i + diagonal + 1, out.shape[1])
        for j in range(count):
            line[j] = distances.dtype.type(step) * given[j]
        for j in range(count):
            t = max(line[j], least)
            u = terms[2] + t * (terms[3] + t * (terms[4] + t * terms[5]))
            u = t * (one + t * (terms[0] + t * (terms[1] + t * u)))
            for _ in range(doublings):
                u *= two + u
            line[j] = max(one + u, floor)
        above = line[count:]
        for j in range(len(above)):
            above[j] = 0


@compiled_with_arrays
def fourth_power_sums_apart(lower: Floats, units: NDArray[np.int32]) -> Floats:
    """Each row's Σ k⁴ over the rows of other units, from a Gram matrix's lower triangle."""
    real = lower.dtype.type
    sums, least = np.zeros(len(lower), lower.dtype), real(1e-8)
    for i in range(len(lower)):
        line, unit, total = lower[i], units[i], real(0)
        for j in range(i):
            square = max(line[j], least) * max(line[j], least)
            power = square * square * real(units[j] != unit)
            total += power
            sums[j] += power
        sums[i] += total
    return sums


@compiled_with_arrays
def add_cell_sums(
    points: Floats,
    rows: Indices,
    centres: Floats,
    members: NDArray[np.int32],
    factors: Floats,
    coefficients: Floats,
    form: tuple[bool, bool],
    sums: Floats,
) -> None:
    """Add k(points[rows], centres[members]) · coefficients to `sums[rows]`.

    `sums` has one more column than there are outputs, and Σ k⁴ is added to that.

    Features are multiplied by `factors`, and σ is 1. `form` says whether differences are squared,
    and whether their sum's root is taken. A feature that is constant in a chunk of centres, as
    most one-hot columns are, costs one subtraction for each row.
    """
    zero, (is_squared, is_root) = np.float32(0), form
    for start in range(0, len(members), _CHUNK):
        chunk = members[start : start + _CHUNK]
        first = centres[chunk[0]]
        varying, columns = _varying_columns(centres, chunk, factors)
        constant = factors.copy()
        constant[varying] = 0
        weights = np.zeros((coefficients.shape[1], columns.shape[1]), np.float32)
        for output in range(len(weights)):
            for j in range(len(chunk)):
                weights[output, j] = coefficients[start + j, output]
        for place in range(0, len(rows), _GROUP):
            group = rows[place : place + _GROUP]
            own = np.empty((len(group), len(varying)), np.float32)
            for i, row in enumerate(group):
                for k, feature in enumerate(varying):
                    own[i, k] = points[row, feature] * factors[feature]
            values = np.zeros((len(group), columns.shape[1]), np.float32)
            if is_squared:
                add_squared_differences(own, columns, values)
            else:
                add_absolute_differences(own, columns, False, values)
            for i, row in enumerate(group):
                point, line, rest = points[row], values[i], zero
                for k in range(len(first) if len(varying) < len(first) else 0):
                    gap = abs(point[k] - first[k]) * constant[k]
                    rest += gap * gap if is_squared else gap
                for j in range(len(line)):
                    line[j] += rest
                for j in range(len(line) if is_root else 0):
                    line[j] = np.sqrt(line[j])
            decay(values, 0.5, values.shape[1], values)
            _add_weighted_sums(values, weights, len(chunk), group, sums)


@compiled_with_arrays
def _varying_columns(
    centres: Floats, chunk: NDArray[np.int32], factors: Floats
) -> tuple[Indices, Floats]:
    """The features that vary, and their scaled values as lines, padded to whole vectors."""
    first, spread = centres[chunk[0]], np.zeros(len(factors), np.float32)
    for member in chunk:
        centre = centres[member]
        for k in range(len(first)):
            spread[k] += abs(centre[k] - first[k])
    varying = np.flatnonzero(spread * factors)
    columns = np.zeros((len(varying), -(-len(chunk) // _LANES) * _LANES), np.float32)
    for k, feature in enumerate(varying):
        for j, member in enumerate(chunk):
            columns[k, j] = centres[member, feature] * factors[feature]
    return varying, columns


@compiled
def _add_weighted_sums(
    values: Floats, weights: Floats, count: int, rows: Indices, sums: Floats
) -> None:
    """Values past `count` are padding. The floor keeps the fourth powers from being subnormal."""
    zero, least = np.float32(0), np.float32(1e-8)
    for i, row in enumerate(rows):
        line = values[i]
        for output in range(len(weights)):
            total = zero
            for j in range(len(line)):
                total += line[j] * weights[output, j]
            sums[row, output] += total
        total = zero
        for j in range(len(line)):
            square = max(line[j], least) * max(line[j], least)
            total += square * square if j < count else zero
        sums[row, -1] += total
