"""In-place triangular routines that release the GIL.

`scipy.linalg.lapack` holds the GIL, so two candidates could not be factorised side by side.
These call the same routines through the C pointers that SciPy exports for Cython.

Matrices are C-ordered and only their lower triangle is read or written. LAPACK sees the
transpose, which is why every call below says "upper".
"""

import ctypes
from collections.abc import Callable
from functools import cache, lru_cache, partial
from importlib import import_module

import numpy as np

from ksda._utils.arrays import Floats, row_blocks
from ksda._utils.compiled import compiled
from ksda._utils.workers import in_parallel

_PREFIXES = {4: "s", 8: "d"}
_RECURSION_FLOOR = 64
# Python notices Ctrl-C only between calls, so large matrices are worked on in pieces.
_SLAB = 2048
_PANEL = 512

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def _routine(library: str, name: str) -> Callable[..., None]:
    capsule = import_module(f"scipy.linalg.cython_{library}").__pyx_capi__[name]
    signature = _capsule_name(capsule)
    if b" int *" not in signature:
        raise RuntimeError("ksda needs a SciPy whose Cython BLAS takes 32-bit integers.")
    return ctypes.CFUNCTYPE(None)(_capsule_pointer(capsule, signature))


@lru_cache(maxsize=4096, typed=True)
def _scalar(value: bytes | int | float, itemsize: int) -> object:
    """A number as Fortran takes it, by reference.

    They are cached because, for a small matrix, making them takes longer than the routine itself.
    """
    if isinstance(value, bytes):
        return value
    real = ctypes.c_float if itemsize == 4 else ctypes.c_double
    return ctypes.byref(ctypes.c_int(value) if isinstance(value, int) else real(value))


def _call(library: str, name: str, *arguments: bytes | int | float | Floats) -> int:
    """Call a routine and return its status. An array also supplies its leading dimension."""
    last = arguments[-1]
    assert isinstance(last, np.ndarray)
    itemsize, passed = last.itemsize, list[object]()
    for value in arguments:
        if isinstance(value, np.ndarray):
            (line, step), width = value.strides, value.shape[1]
            if value.dtype != last.dtype or (width > 1 and step != itemsize):
                raise ValueError("LAPACK needs arrays of one type with contiguous rows.")
            passed += ctypes.c_void_p(value.ctypes.data), _scalar(max(line // itemsize, width), 0)
        else:
            passed.append(_scalar(value, itemsize))
    status = ctypes.c_int(0)
    if library == "lapack":
        passed.append(ctypes.byref(status))
    _routine(library, _PREFIXES[itemsize] + name)(*passed)
    return status.value


def cholesky(matrix: Floats, ridge: Floats | float = 0.0) -> None:
    """Overwrite a symmetric matrix's lower triangle with L, where L L' = matrix + diag(ridge)."""
    matrix.flat[:: len(matrix) + 1] += ridge
    start = 0
    while start < len(matrix):
        stop = len(matrix) if len(matrix) - start <= _SLAB else start + _PANEL
        corner, below = matrix[start:stop, start:stop], matrix[stop:, start:stop]
        if _call("lapack", "potrf", b"U", stop - start, corner):
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        if len(below):
            _call("blas", "trsm", b"L", b"U", b"T", b"N", _PANEL, len(below), 1.0, corner, below)
            _subtract_square(matrix[stop:, stop:], below)
        start = stop


def _subtract_square(matrix: Floats, rows: Floats) -> None:
    """Take rows · rows' from the lower triangle.

    In strips, because OpenBLAS's threaded `syrk` crashes on tens of thousands of rows.
    """
    width = rows.shape[1]
    for strip in row_blocks(len(rows), _SLAB):
        own, before = rows[strip], rows[: strip.start]
        _call("blas", "syrk", b"U", b"T", len(own), width, -1.0, own, 1.0, matrix[strip, strip])
        if len(before):
            sizes, beside = (len(before), len(own), width), matrix[strip, : strip.start]
            _call("blas", "gemm", b"T", b"N", *sizes, -1.0, before, own, 1.0, beside)


def invert_lower(factor: Floats) -> None:
    """Overwrite a lower-triangular matrix with its inverse.

    Halving turns nearly all the work into triangular products, which OpenBLAS runs faster
    than its own `trtri`: inv([[A, 0], [B, C]]) = [[inv A, 0], [-inv C · B · inv A, inv C]].
    """
    size = len(factor)
    if size <= _RECURSION_FLOOR:
        if _call("lapack", "trtri", b"U", b"N", size, factor):
            raise np.linalg.LinAlgError("The matrix is singular.")
        return
    half = size // 2
    top, corner, bottom = factor[:half, :half], factor[half:, :half], factor[half:, half:]
    invert_lower(top)
    invert_lower(bottom)
    for part in (corner[rows] for rows in row_blocks(size - half, _SLAB)):
        _call("blas", "trmm", b"L", b"U", b"N", b"N", half, len(part), 1.0, top, part)
    for part in (corner[:, columns] for columns in row_blocks(half, _SLAB)):
        _call("blas", "trmm", b"R", b"U", b"N", b"N", part.shape[1], len(part), -1.0, bottom, part)


def invert_cholesky(matrix: Floats, *, may_round: bool = True) -> None:
    """Overwrite a symmetric matrix's lower triangle with the inverse of its Cholesky factor.

    With `may_round`, the matrix is halved, and the top half's inverse is used for the rest. That is
    faster than solving with its factor, but loses about a digit more. So it is for float32
    matrices that have one to spare.
    """
    size, half = len(matrix), (len(matrix) + 31) // 32 * 16
    if size > _SLAB or not may_round:
        cholesky(matrix)
        invert_lower(matrix)
        return
    if size <= 128:
        small = matrix.copy()  # one layout, so one compilation
        if not _invert_small_cholesky(small, np.zeros((size + 5, 128), np.float32)):
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        matrix[...] = small
        return
    top, corner, bottom = matrix[:half, :half], matrix[half:, :half], matrix[half:, half:]
    invert_cholesky(top)
    _call("blas", "trmm", b"L", b"U", b"T", b"N", half, size - half, 1.0, top, corner)
    _call("blas", "syrk", b"U", b"T", size - half, half, -1.0, corner, 1.0, bottom)
    invert_cholesky(bottom)
    _call("blas", "trmm", b"L", b"U", b"N", b"N", half, size - half, 1.0, top, corner)
    _call("blas", "trmm", b"R", b"U", b"N", b"N", half, size - half, -1.0, bottom, corner)


@compiled
def _invert_small_cholesky(matrix: Floats, zeros: Floats) -> bool:
    """`invert_cholesky` for float32 and up to 128 rows, in a third of LAPACK's time.

    The inverse W grows by a row at a time. Let a be row i of the matrix left of the diagonal, d its
    diagonal entry, and l = Wa. Row i of W is then (−l'W, 1) / √(d − l'l). The rows of W are padded
    with zeros, so that every loop has a whole number of vectors.

    `zeros` is working space, 128 wide and five rows longer than the matrix. Returns whether the
    matrix was positive definite.
    """
    given, line, inverse = zeros[0], zeros[1], zeros[2:]
    for i in range(len(matrix)):
        for k in range(i):
            given[k] = matrix[i, k]
            line[k] = 0
        pivot = matrix[i, i]
        for j in range(0, i, 4):
            a = b = c = d = np.float32(0)
            for k in range(64 if j < 64 else 128):
                a += inverse[j, k] * given[k]
                b += inverse[j + 1, k] * given[k]
                c += inverse[j + 2, k] * given[k]
                d += inverse[j + 3, k] * given[k]
            for k in range(64 if j < 64 else 128):
                first = a * inverse[j, k] + b * inverse[j + 1, k]
                line[k] -= first + c * inverse[j + 2, k] + d * inverse[j + 3, k]
            pivot -= a * a + b * b + c * c + d * d
        if not pivot > 0:
            return False
        line[i], scale = 1, np.float32(1) / np.sqrt(pivot)
        for k in range(i + 1):
            matrix[i, k] = inverse[i, k] = line[k] * scale
    return True


def multiply_by_square(factor: Floats, vectors: Floats) -> Floats:
    """L'L v for each row v of `vectors`."""
    product = np.array(vectors, dtype=factor.dtype, order="C")
    for operation in (b"T", b"N"):
        sizes = len(factor), len(product)
        _call("blas", "trmm", b"L", b"U", operation, b"N", *sizes, 1.0, factor, product)
    return product


def solve_lower(factor: Floats, vectors: Floats, *, transposed: bool = False) -> Floats:
    """Solve L x = v, or L'x = v, for each row v of `vectors`."""
    solved = np.array(vectors, dtype=factor.dtype, order="C")
    operation, sizes = b"N" if transposed else b"T", (len(factor), len(solved))
    _call("blas", "trsm", b"L", b"U", operation, b"N", *sizes, 1.0, factor, solved)
    return solved


def solve_ridged(matrix: Floats, ridge: Floats | float, right: Floats) -> Floats:
    """Solve (matrix + diag(ridge)) x = right. The matrix is overwritten by its `cholesky`."""
    cholesky(matrix, ridge)
    columns = np.array(right.T, dtype=matrix.dtype, order="C")
    _call("lapack", "potrs", b"U", len(matrix), len(columns), matrix, columns)
    return columns.T


def invert_ridged(matrix: Floats, ridge: Floats | float) -> None:
    """Overwrite a symmetric matrix's lower triangle with that of (matrix + diag(ridge))⁻¹."""
    matrix.flat[:: len(matrix) + 1] += ridge
    invert_cholesky(matrix, may_round=matrix.itemsize == 4)
    _call("lapack", "lauum", b"U", len(matrix), matrix)


def multiply_symmetric(lower: Floats, vectors: Floats) -> Floats:
    """M v for each row v of `vectors`, where M is symmetric and has this lower triangle."""
    given = np.array(vectors, dtype=lower.dtype, order="C")
    product, sizes = np.empty_like(given), (len(lower), len(given))
    _call("blas", "symm", b"L", b"U", *sizes, 1.0, lower, given, 0.0, product)
    return product


# --- Work on one large lower-triangular matrix, shared among a pool's threads ---


# A fixed width, so that the number of threads changes no sum.
_PIECE = 1024


def divide(factor: Floats, vectors: Floats, *, transposed: bool = False) -> Floats:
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
            for known in in_parallel(partial(product, panel), earlier):
                solved[:, panel] -= known.T
        corner = factor[panel, panel]
        solved[:, panel] = solve_lower(corner, solved[:, panel], transposed=transposed)
        if transposed:
            in_parallel(partial(eliminate, panel), earlier)
    return solved
