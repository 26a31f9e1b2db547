"""In-place triangular routines that release the GIL.

`scipy.linalg.lapack` holds the GIL, so two candidates could not be factorised side by side.
These call the same routines through the C pointers that SciPy exports for Cython.

Matrices are C-ordered and only their lower triangle is read or written. LAPACK sees the
transpose, which is why every call below says "upper".
"""

import ctypes
from collections.abc import Callable
from functools import cache
from importlib import import_module

import numpy as np

from ksda._utils.arrays import Floats, row_blocks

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


def _call(library: str, name: str, *arguments: bytes | int | float | Floats) -> int:
    """Call a routine and return its status. An array also supplies its leading dimension."""
    dtype = next(value.dtype for value in arguments if isinstance(value, np.ndarray))
    real = ctypes.c_float if dtype == np.float32 else ctypes.c_double
    passed: list[object] = []
    for value in arguments:
        if isinstance(value, np.ndarray):
            if value.dtype != dtype or (value.shape[1] > 1 and value.strides[1] != dtype.itemsize):
                raise ValueError("LAPACK needs arrays of one type with contiguous rows.")
            leading = max(value.strides[0] // dtype.itemsize, value.shape[1])
            passed += [ctypes.c_void_p(value.ctypes.data), ctypes.byref(ctypes.c_int(leading))]
        elif isinstance(value, bytes):
            passed.append(value)
        else:
            passed.append(
                ctypes.byref(ctypes.c_int(value) if isinstance(value, int) else real(value))
            )
    status = ctypes.c_int(0)
    if library == "lapack":
        passed.append(ctypes.byref(status))
    _routine(library, _PREFIXES[dtype.itemsize] + name)(*passed)
    return status.value


def cholesky(matrix: Floats) -> None:
    """Overwrite a symmetric matrix's lower triangle with L, where matrix = L L'."""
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


def solve_lower(factor: Floats, vectors: Floats, *, transposed: bool = False) -> Floats:
    """Solve L x = v, or L'x = v, for each row v of `vectors`."""
    solved = np.array(vectors, dtype=factor.dtype, order="C")
    operation = b"N" if transposed else b"T"
    _call(
        "blas", "trsm", b"L", b"U", operation, b"N", len(factor), len(solved), 1.0, factor, solved
    )
    return solved


def solve_cholesky(factor: Floats, right: Floats) -> Floats:
    """Solve L L' x = right, for L from `cholesky`."""
    columns = np.array(right.T, dtype=factor.dtype, order="C")
    _call("lapack", "potrs", b"U", len(factor), len(columns), factor, columns)
    return columns.T
