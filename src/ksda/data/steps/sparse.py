"""Wide sparse rows as dense coordinates that keep their inner products.

With B the weighted training rows and BB' = UΛU', a row x gets the coordinates Λ^(−1/2) U' B x,
and last the length of what is left of it. So its inner product with each training row is exact,
and so is its distance. Those are all that a linear or a radial kernel sees.

With very many rows, B is a sample of them. Its rows would then be the only ones with nothing left
over, and their held-out scores would say little about new rows. So each of them is placed as a new
row would be: within the span of the others.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from ksda._utils import validation
from ksda._utils.arrays import Floats, is_sparse, new_matrix, row_blocks
from ksda._utils.validation import check_sparse, is_word
from ksda._utils.workers import Workers
from ksda.core.projection import Projection
from ksda.core.representations.scalings import Scaling
from ksda.core.rows import scramble
from ksda.data.steps.base import WIDEST_AS_DENSE, Completion, Context

# Beyond so many distinct rows, a sample spans the space. Finding the axes costs their cube.
_MOST_BASIS_ROWS = 3000
_BLOCK_ROWS = 512
_NEGLIGIBLE = 1e-9
_NEEDS_COLUMNS = (
    f"needs the columns themselves, but a sparse X of over {WIDEST_AS_DENSE:,} columns is fitted "
    "by its inner products"
)
# The values of an estimator's parameters that need nothing but inner products.
_ALLOWED = {
    "kernel": ("auto", "rbf", "exponential", "linear"),
    "feature_scaling": ("auto", "none"),
    "structure": ("auto", "table"),
    "sample_shape": (None,),
}


@dataclass(frozen=True, eq=False)
class SparseCoordinates(Completion):
    """`values`, `columns` and `starts` hold B in CSR form, and `axes` is UΛ^(−1/2).

    If the columns `are_counts`, they become tf-idf: log(1 + count) times `weights`, in rows of
    unit length. Otherwise they are only multiplied by `weights`.
    """

    weights: Floats
    are_counts: bool
    values: Floats
    columns: NDArray[np.integer[Any]]
    starts: NDArray[np.integer[Any]]
    axes: Floats
    is_sample: bool = False  # whether there were more training rows than B has

    keeps_columns = False

    @classmethod
    def learn(cls, X: Any, *, may_weigh: bool, keeps_distances: bool) -> tuple[Self, Floats]:
        """Also gives the training rows' coordinates. X is a `csr_array` without repeated entries.

        Methods that estimate covariances need far fewer axes than rows. So without
        `keeps_distances`, only the leading ones are kept, as in latent semantic analysis.
        """
        check_sparse(X, 0)
        if not X.data.any():
            raise ValueError("X holds only zeros, so nothing separates the classes.")
        are_counts = may_weigh and bool((X.data >= 0).all() and (X.data % 1 == 0).all())
        weights = _weights(X, are_counts) if may_weigh else np.ones(X.shape[1])
        distinct = _distinct_rows(X)
        basis = _weighted(X[distinct[:_MOST_BASIS_ROWS]], weights, are_counts)
        variances, axes = linalg.eigh((basis @ basis.T).toarray(), driver="evd", overwrite_a=True)
        count = int(np.sum(variances > _NEGLIGIBLE * variances[-1]))
        if not keeps_distances:
            count = min(count, max(min(len(variances) // 4, 200), 2))
        axes = np.ascontiguousarray(axes[:, ::-1][:, :count] / variances[::-1][:count] ** 0.5)
        is_sample = keeps_distances and len(distinct) > _MOST_BASIS_ROWS
        fitted = cls(weights, are_counts, basis.data, basis.indices, basis.indptr, axes, is_sample)
        coordinates = new_matrix(X.shape[0], count + 1)
        for rows in row_blocks(X.shape[0], _BLOCK_ROWS):
            coordinates[rows] = fitted(X[rows], Context())
        return fitted, coordinates

    def __call__(self, rows: Any, context: Context) -> Floats:
        X = sparse.csr_array(rows if is_sparse(rows) else validation.as_numbers(rows))
        check_sparse(X, context.first_row)
        rows = _weighted(X, self.weights, self.are_counts)
        products, squares = (rows @ self._basis_by_column).toarray(), rows.power(2).sum(axis=1)
        inside = products @ self.axes
        if self.is_sample:
            self._leave_out_own_directions(inside, products, squares)
        left = squares - np.einsum("ij,ij->i", inside, inside)
        return np.column_stack([inside, np.sqrt(left * (left > 100 * _NEGLIGIBLE * squares))])

    def credited(self, values: Floats, combine: np.ufunc, rows: Floats | None = None) -> Floats:
        raise ValueError(f"This {_NEEDS_COLUMNS}. Fit a dense or a narrower X.")

    def scales(self, scaling: Scaling) -> Floats:
        return self.weights

    def allowed(self, parameters: dict[str, Any]) -> dict[str, Any]:
        for name, values in _ALLOWED.items():
            if not (isinstance(given := parameters[name], str | None) and given in values):
                raise ValueError(
                    f"{name}={given!r} {_NEEDS_COLUMNS}. Choose from "
                    f"{', '.join(map(repr, values))}, or pass X.toarray()."
                )
        # On word counts the exponential kernel is 0.6 points better. But a width or a criterion
        # that the user names is meant for the RBF.
        is_open = all(is_word(parameters[name], "auto") for name in ("sigma", "criterion"))
        usual = "exponential" if is_open else "rbf"
        kernel = usual if parameters["kernel"] == "auto" else parameters["kernel"]
        return parameters | {"kernel": kernel, "feature_scaling": "none"}

    def sensitivities(self, projection: Projection, workers: Workers) -> Floats:
        """The squared change per deviation of each column, at a few of the training rows."""
        (term,) = projection.terms
        gradients = (term.expansion.gradients(row[None])[0] for row in term.some_centres(30))
        basis = self._basis_by_column
        variances = basis.power(2).mean(axis=1) - basis.mean(axis=1) ** 2
        used = np.flatnonzero(variances > 0)
        basis = basis[used]
        squares = ((basis @ (self.axes @ gradient[:-1])) ** 2 for gradient in gradients)
        total = sum(squares, next(squares))
        result = np.zeros((len(variances), total.shape[1]))
        result[used] = variances[used, None] * total
        return result

    def _leave_out_own_directions(self, inside: Floats, products: Floats, squares: Floats) -> None:
        """Row i of `axes` is at right angles to all other rows of B, unless those span row i."""
        distances = squares[:, None] + self._basis_squares - 2 * products
        own = self.axes[distances.argmin(axis=1)]
        is_in_basis = distances.min(axis=1) <= _NEGLIGIBLE * squares
        is_alone = is_in_basis & np.isclose(np.sum(inside * own, axis=1), 1)
        inside[is_alone] -= own[is_alone] / np.sum(own[is_alone] ** 2, axis=1, keepdims=True)

    @cached_property
    def _basis_squares(self) -> Any:
        return self._basis_by_column.power(2).sum(axis=0)

    @cached_property
    def _basis_by_column(self) -> Any:
        shape = (len(self.starts) - 1, len(self.weights))
        basis = sparse.csr_array((self.values, self.columns, self.starts), shape)
        basis.check_format()  # SciPy trusts the indices, which may come from a damaged file
        return basis.T.tocsr()


def _weights(X: Any, are_counts: bool) -> Floats:
    if are_counts:
        rows_with = np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
        return np.asarray(1 + np.log((1 + X.shape[0]) / (1 + rows_with)))
    # The columns keep their units, but a few large ones among indicators must not drown those.
    largest = np.zeros(X.shape[1])
    np.maximum.at(largest, X.indices, np.abs(X.data, dtype=np.float64))
    return np.asarray(1 / np.maximum(largest, np.quantile(largest[largest > 0], 0.9)))


def _weighted(X: Any, weights: Floats, are_counts: bool) -> Any:
    rows = sparse.csr_array(X, dtype=np.float64, copy=True)
    if are_counts:
        rows.data = np.sign(rows.data) * np.log1p(np.abs(rows.data))
    rows.data *= weights[rows.indices]
    if are_counts:
        lengths = np.sqrt(rows.power(2).sum(axis=1))
        rows.data /= np.repeat(np.where(lengths > 0, lengths, 1), np.diff(rows.indptr))
    return rows


def _distinct_rows(X: Any) -> Any:
    """Their places, ordered by their content, so that the order they came in cannot matter."""
    keys = scramble((X @ np.random.default_rng(0).random(X.shape[1])).view(np.uint64))
    return np.unique(keys, return_index=True)[1]
