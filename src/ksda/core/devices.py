"""Where the large matrices live: in the processor's memory, or on a graphics card.

The solvers are written once. A Gram matrix, a factor or a block of kernel values stays on its
device, and is worked on through the device's array API namespace, `xp`. Everything else is small
beside those, and is a NumPy array, which crosses over by `put` and comes back by `get`.

Only two things are written for each device: the kernel's values, and the triangular routines, which
the array API could not do in place. `Device` takes them from kernel.py and lapack.py, and `Card`
from torch, which is imported only when a card is opened.
"""

import itertools
import math
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ksda._utils import lapack
from ksda._utils.arrays import Floats, row_blocks
from ksda._utils.guards import InputError, MemoryBudgetError, require
from ksda._utils.validation import is_word
from ksda._utils.workers import in_parallel
from ksda.core import kernel as kernels
from ksda.core.distances import NORM_SHAVES, TILE
from ksda.core.kernel import RBF, Exponential, Hamming, Kernel, Laplacian, Linear, RadialKernel

Placed = Any  # an array on a device: NumPy's, or a tensor

_STRIP = 384  # columns of a triangle at a time: a wider strip would multiply more of its zeros


@dataclass(frozen=True)
class Device:
    """The processor. The routines take and give vectors as NumPy arrays, on any device."""

    name: str = "cpu"
    # The bytes that a fit may use here, besides those that `max_memory` counts.
    memory: float = field(default=math.inf, compare=False)

    is_card: ClassVar[bool] = False

    @property
    def xp(self) -> Any:
        return np

    def put(self, array: NDArray[Any], dtype: Any = None) -> Placed:
        """The array on this device. Any `dtype` is one of `xp`."""
        return np.asarray(array, dtype)

    def get(self, array: Placed) -> Floats:
        return np.asarray(array)

    def explaining_failure(self) -> AbstractContextManager[None]:
        """Turn the device's own errors into ones that tell the user what to change."""
        return nullcontext()

    def column_squares(self, matrix: Placed) -> Floats:
        """The sum of the squares in each column."""
        return np.asarray(np.einsum("ij,ij->j", matrix, matrix))

    def gram(
        self, kernel: Kernel, points: Placed, centres: Placed, offset: Placed = None
    ) -> Placed:
        """Points × centres of kernel values, less any `offset` for each centre."""
        values = self.xp.empty((len(points), len(centres)), dtype=centres.dtype, device=self.name)
        for strip, tile in self._tiles(len(points), len(centres)):
            block = self._values(kernel, points[strip], centres[tile])
            self.xp.subtract(block, 0 if offset is None else offset[tile], out=values[strip, tile])
        return values

    def multiply(
        self, kernel: Kernel, points: Placed, centres: Placed, coefficients: Placed
    ) -> Floats:
        """`gram` times the coefficients, without the whole matrix."""
        product = self.put(np.zeros((len(points), coefficients.shape[1])))
        for strip, tile in self._tiles(len(points), len(centres)):
            values = self._values(kernel, points[strip], centres[tile])
            product[strip] += values @ coefficients[tile]
        return self.get(product)

    def _tiles(self, n_points: int, n_centres: int) -> Iterator[tuple[slice, slice]]:
        height, width = (PANEL, 4 * PANEL) if self.is_card else (TILE, TILE)
        return itertools.product(row_blocks(n_points, height), row_blocks(n_centres, width))

    def _values(self, kernel: Kernel, rows: Placed, centres: Placed) -> Placed:
        return kernel(rows, centres)

    def lower_square(self, factor: Placed, weights: Floats) -> Placed:
        """The lower triangle of L' diag(weights) L, skipping the zeros of L."""
        square = self.xp.zeros(factor.shape, dtype=factor.dtype, device=self.name)
        column = self.put(weights[:, None], factor.dtype)

        def fill(strip: slice) -> None:
            below = factor[strip.start :]
            weighted = below[:, strip] * column[strip.start :]
            square[strip, : strip.stop] = weighted.T @ below[:, : strip.stop]

        in_parallel(fill, row_blocks(len(factor), _STRIP), worthwhile=not self.is_card)
        return square

    lower_gram = staticmethod(kernels.lower_gram)
    cholesky = staticmethod(lapack.cholesky)
    invert_cholesky = staticmethod(lapack.invert_cholesky)
    multiply_by_square = staticmethod(lapack.multiply_by_square)
    divide = staticmethod(lapack.divide)


PROCESSOR = Device()


def device_of(array: Placed) -> Device:
    return PROCESSOR if isinstance(array, np.ndarray) else Card(str(array.device))


# --- Opening a card ---


# Of a card's whole memory. Going by what is free would make a model depend on other programs.
_SHARE_OF_CARD = 0.75


def open_device(name: object, max_memory: float = math.inf) -> Device:
    """The device that a user has named, once it has been seen to work."""
    if is_word(name, "cpu"):
        return PROCESSOR
    if not (isinstance(name, str) and re.fullmatch(r"cuda(:(0|[1-9][0-9]*))?", name)):
        raise InputError(
            f"device must be 'cpu', 'cuda' or a card such as 'cuda:1'; got {name!r}.",
            device=["cpu"],
        )
    torch = require("torch", "gpu")
    require("array_api_compat.torch", "gpu")
    if not torch.cuda.is_available():
        raise InputError(
            f"device={name!r} needs a graphics card, but torch {torch.__version__} finds none. "
            "Check the driver, and that this torch was built for CUDA; or use device='cpu'.",
            device=["cpu"],
        )
    # Each thread has a current card of its own, so the card is always named by its number.
    number, count = int(name.partition(":")[2] or 0), torch.cuda.device_count()
    if number >= count:
        raise ValueError(f"There is no card {name!r}: torch finds {count}, numbered from 0.")
    total = torch.cuda.get_device_properties(number).total_memory
    card = Card(f"cuda:{number}", min(_SHARE_OF_CARD * total, max_memory))
    _try_out(card)
    return card


def _try_out(card: "Card") -> None:
    """Factorise a small matrix, and multiply by it.

    That also has torch load its linear algebra, which fails if several threads ask for it at once.
    """
    fine = np.full((256, 256), 1 + 2.0**-15, np.float32)
    try:
        identity = card.put(np.eye(len(fine), dtype=np.float32))
        card.cholesky(identity)
        product = card.get((identity @ card.put(fine)).float())
    except RuntimeError as error:
        reason = str(error).strip().partition("\n")[0][:150].rstrip(".")
        raise ValueError(
            f"The card {card.name} cannot be used: {reason}. Name another, or use device='cpu'."
        ) from None
    if np.abs(product - fine).max() > 2.0**-18:
        raise ValueError(
            "torch has been told to round float32 products, which would spoil the distances. Call "
            "torch.set_float32_matmul_precision('highest'), and leave any autocast block."
        )


# --- A card ---


# A card works on so many rows at a time. They keep it busy, and their temporary arrays are small
# beside a matrix that needs a card.
PANEL = 2048


@dataclass(frozen=True)
class Card(Device):
    """Each method does what the processor's does. A triangular matrix must have zeros above."""

    is_card = True

    @property
    def xp(self) -> Any:
        return require("array_api_compat.torch", "gpu")

    @property
    def _torch(self) -> Any:
        return require("torch", "gpu")

    def put(self, array: NDArray[Any], dtype: Any = None) -> Placed:
        # It is copied because torch takes no array that is read-only or runs backwards.
        return self._torch.from_numpy(np.array(array, order="C")).to(self.name, dtype)

    def get(self, array: Placed) -> Floats:
        return np.asarray(array.cpu().numpy())

    @contextmanager
    def explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            # torch's own allocator has an error class for this, but CUDA and cuBLAS have not.
            if not re.search("out of memory|ALLOC_FAILED", str(error)):
                raise
            raise MemoryBudgetError(
                f"The card {self.name} is out of memory. If other programs are using it, set "
                "max_memory to what they leave, name another card, or use device='cpu'."
            ) from None

    def column_squares(self, matrix: Placed) -> Floats:
        return self.get(sum(strip.square().sum(dim=0) for strip in matrix.split(PANEL)))

    # --- The kernel's values ---

    def lower_gram(
        self, kernel: Kernel, points: Placed, centres: Placed, dtype: DTypeLike
    ) -> Placed:
        own_type = getattr(self.xp, np.dtype(dtype).name)
        matrix = points.new_zeros((len(points), len(points)), dtype=own_type)
        for strip in row_blocks(len(points), PANEL):
            values = self._values(kernel, points[strip], centres[: strip.stop])
            matrix[strip, : strip.stop] = values.tril_(strip.start)
        return matrix

    def _values(self, kernel: Kernel, rows: Placed, centres: Placed) -> Placed:
        """Rows × centres of k. The processor computes any kernel that is the caller's own."""
        kind = type(kernel)
        if kind is Linear:
            return rows @ centres.T
        if kind is RBF:
            distances = self._squared_euclidean(rows, centres)
        elif kind is Exponential:
            distances = self._squared_euclidean(rows, centres).sqrt_()
        elif kind is Laplacian:
            distances = self._torch.cdist(rows, centres, p=1)
        elif kind is Hamming:
            counts = self._torch.cdist(rows.float(), centres.float(), p=0)
            distances = counts.to(rows.dtype).div_(rows.shape[1])
        else:
            return self.put(kernel(self.get(rows), self.get(centres)), centres.dtype)
        return distances.mul_(-cast(RadialKernel, kernel).rate).exp_()

    def _squared_euclidean(self, rows: Placed, centres: Placed) -> Placed:
        """As in distances.py, with the same care that equal rows are exactly 0 apart."""
        shave, norm = NORM_SHAVES[rows.element_size()], self._torch.linalg.vector_norm
        left, right = (shave * norm(side, dim=1) ** 2 for side in (rows, centres))
        return (left[:, None] + right).addmm_(rows, centres.T, alpha=-2).clamp_(min=0)

    # --- Triangular routines. They go by panels, since torch's own would copy the matrix ---

    def cholesky(self, matrix: Placed, ridge: Floats | float = 0.0) -> None:
        linalg = self._torch.linalg
        matrix.diagonal().add_(self.put(np.asarray(ridge), matrix.dtype))
        for panel in row_blocks(len(matrix), PANEL):
            earlier, column = matrix[panel.start :, : panel.start], matrix[panel.start :, panel]
            column -= earlier @ matrix[panel, : panel.start].T
            corner, below = matrix[panel, panel], matrix[panel.stop :, panel]
            factor, status = linalg.cholesky_ex(corner.tril() + corner.tril(-1).T)
            if status.item() or not factor.isfinite().all().item():
                raise np.linalg.LinAlgError("The matrix is not positive definite.")
            corner[:] = factor
            below[:] = linalg.solve_triangular(factor.T, below, upper=True, left=False)
            matrix[panel, panel.stop :] = 0

    def invert_cholesky(self, matrix: Placed, *, may_round: bool = True) -> None:
        """Row after row of panels, by inv([[A, 0], [B, C]]) in `lapack.invert_lower`."""
        self.cholesky(matrix)
        for panel in row_blocks(len(matrix), PANEL):
            corner = matrix[panel, panel]
            identity = self.xp.eye(len(corner), dtype=matrix.dtype, device=self.name)
            corner[:] = self._torch.linalg.solve_triangular(corner, identity, upper=False)
            for piece in row_blocks(panel.start, PANEL):
                between = slice(piece.start, panel.start)
                matrix[panel, piece] = -corner @ (matrix[panel, between] @ matrix[between, piece])

    def multiply_by_square(self, factor: Placed, vectors: Floats) -> Floats:
        return self.get(self.put(vectors, factor.dtype) @ factor.T @ factor)

    def divide(self, factor: Placed, vectors: Floats, *, transposed: bool = False) -> Floats:
        triangle, columns = factor.T if transposed else factor, self.put(vectors.T, factor.dtype)
        return self.get(self._torch.linalg.solve_triangular(triangle, columns, upper=transposed).T)
