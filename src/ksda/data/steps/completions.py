"""The last step, which makes the rows dense and complete, as the training rows taught.

Most rows need a `Filling`, which fills their gaps and replaces the numbers of categories. Wide
sparse rows become `SparseCoordinates` instead.
"""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.special import chdtrc, xlogy

from ksda._utils import arrays
from ksda._utils.arrays import Floats, Indices, Mask, blocks_of, known_medians
from ksda._utils.validation import as_numbers, check_sparse, is_word
from ksda.core.projection import Projection
from ksda.core.representations.base import Block
from ksda.core.representations.scalings import Scaling
from ksda.core.rows import make_folds, row_ranks, scramble
from ksda.data.steps import WIDEST_AS_DENSE, Context, Step, Training, dense, is_wide_sparse

# How many rows the medians come from. Fewer will do if the training rows have no gaps, since the
# medians are then only kept in case a new row has one.
_MEDIAN_ROWS, _SPARE_MEDIAN_ROWS = 20_000, 500
# A flag is a feature that marks a column's gaps. If the gaps fall at random it only adds noise, and
# this is the chance that any column gets one all the same.
_FLAG_LEVEL = 0.01
_ALIKE = 0.8  # two columns that share more of their gaps than this get one flag between them
# A category's class shares are shrunk as if it had this many more rows of no particular class.
_PRIOR_ROWS = 5
_SHARE_FOLDS = 10

_FEWEST_READINGS, _READINGS_TRIED = 16, 256
_MOST_ERROR = 0.5  # the neighbours must guess a reading with under this share of the median's error
_WILD = 5  # errors are capped at so many spreads, so that one outlier cannot decide
_ABSURD = 1e12  # a reading so many spreads from its median is no guide to its neighbours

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
class Completion(Step):
    """The last step, after which the rows are dense and have no gaps.

    It also says what the method may do with those rows. This base leaves them as they are, as a
    Gram matrix and a Dask collection need.
    """

    keeps_columns: ClassVar[bool] = True

    @classmethod
    def fit(cls, rows: Any, training: Training) -> tuple[Self, Any] | None:
        return (cls(), rows) if arrays.is_dask(rows) or training.wishes.is_gram else None

    def __call__(self, rows: Any, context: Context) -> Floats:
        return as_numbers(rows)

    def widened(self, block: Block) -> Block:
        """With the added features that come from the block's own among its `others`."""
        return block

    def scales(self, scaling: Scaling) -> Floats | None:
        """A scaling's factor for each feature, or None if it mixes the features together."""
        return self.credited(scaling.scale, np.maximum) if scaling.keeps_columns else None

    def sensitivities(self, projection: Projection) -> Floats:
        """Features × axes: how strongly each axis responds to each feature."""
        return self.credited(projection.find_sensitivities(), np.add)

    def allowed(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """A kernel estimator's parameters, with each "auto" narrowed to what suits these rows."""
        return parameters

    def repeatable(self, width: int) -> Indices:
        """The features in which a training row comes out the same when it is given again."""
        return np.arange(width)

    @property
    def interpolates(self) -> bool:
        """Whether it fills some gaps from their neighbours, and not with medians."""
        return False


# --- Gaps, and columns of many categories ---


@dataclass(frozen=True, eq=False)
class Bridging:
    """Fills a curve's gaps from the readings beside them, where a median would be a spike.

    The readings begin at column `start`. It works on scores: a reading's distance from its column's
    median, in that column's `spreads`. So a gap at a peak that all rows share is filled with one.
    """

    start: int
    medians: Floats
    spreads: Floats

    @classmethod
    def of(cls, X: Floats, medians: Floats, readings: slice) -> Self | None:
        """None unless neighbours guess a reading much better than its median does."""
        if (size := readings.stop - readings.start) < _FEWEST_READINGS:
            return None
        spare = max(size - _READINGS_TRIED, 0) // 2
        middle = slice(readings.start + spare, readings.stop - spare)
        scores = cls._for(X, medians, middle)._scores(X)
        errors = np.abs(scores[:, 1:-1] - (scores[:, :-2] + scores[:, 2:]) / 2)
        is_known = ~np.isnan(errors)
        by_neighbours = np.minimum(errors[is_known], _WILD).sum()
        by_medians = np.minimum(np.abs(scores[:, 1:-1][is_known]), _WILD).sum()
        return cls._for(X, medians, readings) if by_neighbours < _MOST_ERROR * by_medians else None

    @classmethod
    def _for(cls, X: Floats, medians: Floats, part: slice) -> Self:
        return cls(part.start, medians[part], known_medians(np.abs(X[:, part] - medians[part])))

    def __call__(self, X: Floats) -> Floats:
        """A row with no reading at all keeps its gaps."""
        X, places = X.astype(np.float64), np.arange(len(self.medians))
        readings = X[:, self.start : self.start + len(places)]
        for row, scores in zip(readings, self._scores(X), strict=True):
            gaps: Mask = np.isnan(row)
            if gaps.any() and (is_known := ~np.isnan(scores)).any():
                guesses = np.interp(places[gaps], places[is_known], scores[is_known])
                row[gaps] = self.medians[gaps] + self.spreads[gaps] * guesses
        return X

    def _scores(self, X: Floats) -> Floats:
        readings = X[:, self.start : self.start + len(self.medians)]
        with np.errstate(all="ignore"):  # an infinity is reported later, with its place
            scores = (readings - self.medians) / self.spreads
        return np.where(np.abs(scores) < _ABSURD, scores, np.nan)


@dataclass(frozen=True, eq=False)
class Filling(Completion):
    """A gap is interpolated by one of the `bridgings`, or else takes its value in `fills`.

    Further features follow the given ones, in this order:

    - Target encoding for each feature in `coded`, which holds a category's number and is itself set
      to 0. The category's line of `shares` says how much commoner each class was in that category
      than in all the training rows.
    - A flag for each feature in `flagged`, which is 1 where that had a gap.
    """

    fills: Floats
    flagged: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    coded: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    shares: list[Floats] = field(default_factory=list)
    bridgings: tuple[Bridging, ...] = ()  # one for each block that is a smooth curve

    @classmethod
    def fit(cls, rows: Any, training: Training) -> tuple[Self, Any]:
        """Rows that need nothing are given back as they are, and not copied."""
        X, labels, coded = rows, training.labels, training.coded
        has_gaps = any(np.isnan(dense(X, block).min()) for block in blocks_of(X))
        some = _spaced_rows(X, _MEDIAN_ROWS if has_gaps or coded else _SPARE_MEDIAN_ROWS)
        fills = known_medians(some)
        # The medians may mark no category, which no row does. So a gap gets the commonest one.
        for own in training.indicators:
            fills[own] = own == own[np.nansum(some[:, own], axis=0).argmax()]
        bridgings = (Bridging.of(some, fills, each.columns) for each in training.readings)
        filling = cls(fills, bridgings=tuple(filter(None, bridgings)))
        if not (has_gaps or coded):
            return filling, X
        shares = [_shares(X[:, place], count, labels) for place, count in coded.items()]
        filling = replace(filling, coded=np.array(list(coded), np.intp), shares=shares)
        if labels is not None:
            filling = replace(filling, flagged=_telling_gaps(X, labels, training.units()))
        complete = arrays.new_matrix(X.shape[0], len(filling.sources))
        for block in blocks_of(complete):
            complete[block] = filling._filled(dense(X, block))
        if coded and labels is not None:
            filling._cross_fit(complete, X, labels, training.units())
        return filling, complete

    @property
    def sources(self) -> Indices:
        """The given feature behind each complete one."""
        of_shares = np.repeat(self.coded, [shares.shape[1] for shares in self.shares])
        return np.concatenate([np.arange(len(self.fills)), of_shares, self.flagged])

    @property
    def interpolates(self) -> bool:
        return bool(self.bridgings)

    def credited(self, values: Floats, combine: np.ufunc, rows: Floats | None = None) -> Floats:
        totals = np.zeros((len(self.fills), *values.shape[1:]))
        combine.at(totals, self.sources, values)
        return totals

    def widened(self, block: Block) -> Block:
        further = np.flatnonzero(np.isin(self.sources, block.seen))
        return replace(block, others=(*block.others, *further[further >= len(self.fills)].tolist()))

    def repeatable(self, width: int) -> Indices:
        # A training row's class shares came from the other folds, and a new row's from them all.
        return np.flatnonzero(~np.isin(self.sources, self.coded))

    def __call__(self, rows: Any, context: Context) -> Floats:
        X = as_numbers(rows)
        if np.isnan(X[:, 0]).any() and (is_empty := np.isnan(X).all(axis=1)).any():
            warnings.warn(
                f"Row {context.first_row + is_empty.argmax()} of X, counting from 0, has only "
                "gaps. It is answered as a typical training row would be.",
                stacklevel=2,
            )
        return self._filled(X)

    def _filled(self, X: Floats) -> Floats:
        gaps, filled = np.isnan(X), X
        if gaps.any():
            for bridging in self.bridgings:
                filled = bridging(filled)
            filled = np.where(np.isnan(filled), self.fills, filled)
        if not len(self.flagged) and not len(self.coded):
            return filled
        looked_up = map(_looked_up, self.shares, X[:, self.coded].T)
        complete = np.hstack([filled, *looked_up, gaps[:, self.flagged]], dtype=np.float64)
        complete[:, self.coded] = 0
        return complete

    def _cross_fit(self, complete: Floats, X: Floats, labels: Indices, units: Indices) -> None:
        """A training row's shares come from the other folds, or a rare category would leak it."""
        # Units are numbered as they appear among the sorted rows, so the rows' order cannot matter.
        order = np.lexsort((labels, row_ranks(X)))
        _, firsts, places = np.unique(units[order], return_index=True, return_inverse=True)
        units = firsts[places][np.argsort(order)]
        folds = make_folds(labels, units, _SHARE_FOLDS, np.random.default_rng(0))
        start = len(self.fills)
        for place, shares in zip(self.coded, self.shares, strict=True):
            codes, stop = X[:, place], start + shares.shape[1]
            for is_held in folds == np.unique(folds)[:, None]:
                others = _shares(np.where(is_held, np.nan, codes), len(shares) - 1, labels)
                complete[is_held, start:stop] = _looked_up(others, codes[is_held])
            start = stop


def _spaced_rows(X: Any, most: int) -> Floats:
    return dense(X, slice(None, None, X.shape[0] // most + 1))


def _telling_gaps(X: Any, labels: Indices, units: Indices) -> Indices:
    """The features whose gaps are commoner in some classes, by a G-test with Bonferroni's bound.

    The replicates of a subject tend to share their gaps. Counted one by one, they would make a
    chance pattern look certain. So a unit's rows in one class count as a single row together.
    """
    _, pairs, counts = np.unique(units * (labels.max() + 1) + labels, False, True, True)
    weights = 1 / counts[pairs]
    sizes = np.bincount(labels, weights)[:, None]
    gaps = np.zeros((len(sizes), X.shape[1]))
    for rows in blocks_of(X):
        row, column = np.nonzero(np.isnan(dense(X, rows)))
        np.add.at(gaps, (labels[rows][row], column), weights[rows][row])
    tested = np.flatnonzero(gaps.any(axis=0))
    observed = np.array([gaps[:, tested], np.maximum(sizes - gaps[:, tested], 0)])
    expected = observed.sum(axis=1, keepdims=True) * sizes / sizes.sum()
    statistics = 2 * (xlogy(observed, observed) - xlogy(observed, expected)).sum(axis=(0, 1))
    is_telling: Mask = chdtrc(len(sizes) - 1, statistics) * len(tested) < _FLAG_LEVEL
    # With many classes that test is too easily passed, so Schwarz's criterion (BIC) must agree.
    is_telling &= statistics > (len(sizes) - 1) * np.log(sizes.sum())
    strongest = tested[is_telling][np.argsort(-statistics[is_telling], kind="stable")]
    return np.sort(_unlike_each_other(X, strongest))


def _unlike_each_other(X: Any, features: Indices) -> Indices:
    """Gaps in the same rows of several columns are one piece of evidence, and count once."""
    rows = _spaced_rows(X, _SPARE_MEDIAN_ROWS)
    gaps, kept = np.isnan(rows[:, features]).T, []
    left = np.arange(len(features))
    while len(left):
        kept.append(first := left[0])
        either = (gaps[left] | gaps[first]).sum(axis=1)
        both = (gaps[left] & gaps[first]).sum(axis=1)
        left = left[(both <= _ALIKE * either) & (left != first)]
    return features[kept]


def _shares(codes: Floats, n_categories: int, labels: Indices | None) -> Floats:
    """A line of class shares for each category, and a last line of zeros for an unseen one.

    Without labels, a category's line holds its frequency instead.
    """
    is_known = ~np.isnan(codes)
    known = codes[is_known].astype(np.intp)
    sizes = np.bincount(known, minlength=n_categories + 1)[:, None]
    if labels is None:
        return sizes / len(codes)
    priors = np.bincount(labels) / len(labels)
    counts = np.zeros((n_categories + 1, len(priors)))
    np.add.at(counts, (known, labels[is_known]), 1)
    excess = (counts - sizes * priors) / (sizes + _PRIOR_ROWS)
    return excess[:, 1:] if len(priors) == 2 else excess


def _looked_up(shares: Floats, codes: Floats) -> Floats:
    return shares[np.nan_to_num(codes, nan=-1).astype(np.intp)]


# --- Wide sparse rows ---


@dataclass(frozen=True, eq=False)
class SparseCoordinates(Completion):
    """Wide sparse rows as dense coordinates that keep their inner products.

    With B the weighted training rows and BB' = UΛU', a row x gets the coordinates Λ^(−1/2) U' B x,
    and last the length of what is left of it. So its inner product with each training row is exact,
    and so is its distance. Those are all that a linear or a radial kernel sees.

    With very many rows, B is a sample of them. Its rows would then be the only ones with nothing
    left over, and their held-out scores would say little about new rows. So each of them is placed
    as a new row would be: within the span of the others.

    `values`, `columns` and `starts` hold B in CSR form, and `axes` is UΛ^(−1/2).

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
    def fit(cls, rows: Any, training: Training) -> tuple[Self, Floats] | None:
        """Methods that estimate covariances need far fewer axes than rows. So unless the distances
        must be kept, only the leading axes are, as in latent semantic analysis.
        """
        if not is_wide_sparse(X := rows):
            return None
        may_weigh, keeps_distances = training.wishes.may_weigh, training.wishes.keeps_distances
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
        coordinates = arrays.new_matrix(X.shape[0], count + 1)
        for block in arrays.row_blocks(X.shape[0], _BLOCK_ROWS):
            coordinates[block] = fitted(X[block], training)
        return fitted, coordinates

    def __call__(self, rows: Any, context: Context) -> Floats:
        X = sparse.csr_array(rows if arrays.is_sparse(rows) else as_numbers(rows))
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

    def sensitivities(self, projection: Projection) -> Floats:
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
