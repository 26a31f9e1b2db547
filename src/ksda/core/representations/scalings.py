"""Scalings: the last step of every representation, which centres and weighs each feature.

`ColumnStatistics` makes them from the training rows. Ranks and shares, at the end, are for rows
whose totals mean nothing.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from ksda._utils.arrays import Floats, Indices, Mask, Shape, column_blocks, row_blocks
from ksda._utils.workers import in_parallel
from ksda.core.representations.base import Representation, varying_columns

# Squares of squares of anything outside this range leave float64.
_LARGEST_SPREAD = 1e70
_FEW_ROWS = 32
_BLOCK_VALUES = 2**18  # fewer are not worth handing to another thread


@dataclass(frozen=True, eq=False)
class Scaling(Representation):
    """z = scale · soften(x − centre), where soften(u) = knee · asinh(u / knee).

    x is the row, or its features under `source`. Softening leaves values well inside the knee
    alone and grows like a logarithm beyond it, so that a heavy tail or an outlier cannot
    dominate the distances.
    """

    name: str
    centre: Floats
    scale: Floats
    knee: Floats | None = None
    source: Representation | None = None

    sees_labels: ClassVar[bool] = False

    @property
    def whole(self) -> Self:
        return self

    @property
    def by_fold(self) -> tuple[Self]:
        """One scaling serves every fold. Compare `CrossFitted`."""
        return (self,)

    @property
    def n_used(self) -> int:
        return int(np.count_nonzero(self.scale))

    @property
    def keeps_columns(self) -> bool:
        """Whether feature j stands for column j."""
        return self.source is None or self.source.is_aligned

    @property
    def mixing(self) -> Floats | None:
        inner = None if self.source is None else self.source.mixing
        return None if inner is None else inner * self.scale

    def __call__(self, X: Floats) -> Floats:
        points = self.soften(X if self.source is None else self.source.in_blocks(X))
        points *= self.scale
        return points

    def soften(self, features: Floats, columns: slice = slice(None)) -> Floats:
        width = len(self.centre[columns])
        points = np.empty((len(features), width))

        def fill(rows: slice) -> None:
            own = points[rows]
            np.subtract(features[rows, columns], self.centre[columns], dtype=float, out=own)
            if self.knee is not None:
                own /= self.knee[columns]
                np.arcsinh(own, out=own)
                own *= self.knee[columns]

        in_parallel(fill, row_blocks(len(points), _BLOCK_VALUES // max(width, 1)))
        return points

    def noticing_constants(self) -> Self:
        """Give the features whose scale is 0 the median scale of the others.

        They were constant in training, so they say nothing of the class. But a new row that differs
        in one is novel.
        """
        used = self.scale != 0
        if used.all():
            return self
        knee = None if self.knee is None else np.where(used, self.knee, np.median(self.knee[used]))
        scale = np.where(used, self.scale, np.median(self.scale[used]))
        return replace(self, scale=scale, knee=knee)

    def only(self, columns: Indices) -> Self:
        """For rows of only these features."""
        knee = None if self.knee is None else self.knee[columns]
        return replace(self, centre=self.centre[columns], scale=self.scale[columns], knee=knee)

    def rescaled(self, factors: Floats | float, name: str | None = None) -> Self:
        return replace(self, name=name or self.name, scale=self.scale * factors)

    def weighted(self, factors: Floats, how: str) -> Self:
        """With further factors that come from the labels. `how` is added to the name."""
        return self.rescaled(factors, how if self.source is None else f"{self.name}, {how}")


@dataclass(frozen=True, eq=False)
class LazyFeatures:
    """Can be sliced like the matrix `scaling(X)`, but computes only the rows that are asked for."""

    scaling: Scaling
    X: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.X), len(self.scaling.scale)

    def __getitem__(self, rows: slice) -> Floats:
        return self.scaling(self.X[rows])


class Represented:
    """Gives one X's features under any `Scaling`, and remembers the costly steps.

    Scalings with one source share its features. Those that differ only in `scale` also share the
    softened values.
    """

    def __init__(self, X: Floats) -> None:
        self._X = X
        self._features: dict[Representation | None, Floats] = {None: X}
        self._softened: list[tuple[Scaling, Floats]] = []

    def features(self, source: Representation | None) -> Floats:
        if source is not None and source not in self._features:
            self._features[source] = source.in_blocks(self._X)
        return self._features[source]

    def __call__(self, scaling: Scaling) -> Floats:
        for seen, softened in self._softened:
            if seen.knee is scaling.knee and seen.centre is scaling.centre:
                return softened * scaling.scale
        softened = scaling.soften(self.features(scaling.source))
        self._softened.append((scaling, softened))
        return softened * scaling.scale


class ColumnStatistics:
    """Order statistics of each feature, and the scalings that they define.

    Every scaling is centred on a value that occurs in the data. That keeps distances between
    integer rows exact, and a large offset from costing precision.
    """

    def __init__(self, features: Floats, source: Representation | None = None) -> None:
        self._features, self._source = features, source
        # A source makes many features, so an error in one's median matters little, and a few rows
        # are enough to find it.
        some = features if source is None else features[:: len(features) // _FEW_ROWS + 1]
        self._centre, trimmed, self._deviation = np.hstack(
            [_order_statistics(some[:, columns]) for columns in column_blocks(some)]
        )
        self._range = np.ptp(features, axis=0)
        self._deviation = np.where(self._deviation > 0, self._deviation, self._range)
        # A column that varies by only a few rounding errors is a constant.
        self.varies: Mask = self._range > 4 * np.finfo(float).eps * np.abs(self._centre)
        self.varies &= self._range > _LARGEST_SPREAD**-2
        self._trimmed_range = np.where(self.varies, np.where(trimmed > 0, trimmed, self._range), 1)
        if source is None:
            self._check_range()
        else:  # computed features carry the rounding errors of the largest
            self.varies &= self._range > 1e-9 * self._range.max()

    def untouched(self) -> Scaling:
        """Change nothing, as a kernel that depends on the origin needs."""
        return replace(self.centred(), centre=np.zeros_like(self._centre))

    def centred(self) -> Scaling:
        return Scaling("none", self._centre, np.ones_like(self._centre), None, self._source)

    def standard(self) -> Scaling:
        scaling = self.centred()
        return scaling.rescaled(self._inverse(self._variances(scaling) ** 0.5), "standard")

    def robust(self) -> Scaling:
        """Soften values beyond about one robust standard deviation, and then standardise."""
        scaling = replace(self.centred(), knee=np.where(self.varies, 1.5 * self._deviation, 1.0))
        return scaling.rescaled(self._inverse(self._variances(scaling) ** 0.5), "robust")

    def ranged(self) -> Scaling:
        """Give each feature the same range. Standardising would magnify one that is mostly 0."""
        return self._comparable("range", self._inverse(self._trimmed_range))

    def original(self) -> Scaling:
        """Keep the features' own units, as suits pixels and spectra."""
        return self._comparable("original", self.varies.astype(float))

    @cached_property
    def _outliers_only(self) -> tuple[Scaling, Floats]:
        """A scaling that softens only outliers, and the features' variances under it."""
        scaling = replace(self.centred(), knee=3 * self._trimmed_range)
        return scaling, self._variances(scaling)

    def _comparable(self, name: str, scale: Floats) -> Scaling:
        """Bring the mean variance to 1, as standardising does."""
        scaling, variances = self._outliers_only
        mean_variance = np.sum(variances * scale * scale) / max(self.varies.sum(), 1) or 1.0
        return scaling.rescaled(scale / mean_variance**0.5, name)

    def _variances(self, scaling: Scaling) -> Floats:
        blocks = column_blocks(self._features)
        return np.concatenate([scaling.soften(self._features, b).var(axis=0) for b in blocks])

    def _inverse(self, spread: Floats) -> Floats:
        return np.where(self.varies, 1 / np.where(self.varies, spread, 1.0), 0.0)

    def _check_range(self) -> None:
        widest = int(np.argmax(self._range))
        if not (self._range > 4 * np.finfo(float).eps * np.abs(self._centre)).any():
            raise ValueError(
                "All rows of X are equal, so nothing separates the classes. "
                "At least one feature must vary."
            )
        if not 1 / _LARGEST_SPREAD < self._range[widest] < _LARGEST_SPREAD:
            raise ValueError(
                f"Column {widest} of X spans {self._range[widest]:.3g}, too extreme to square. "
                "Rescale X, or remove the value if it stands for a missing one."
            )


def _order_statistics(features: Floats) -> Floats:
    """Each column's median, trimmed range and median deviation."""
    ordered, n_rows = np.sort(features.T.copy(), axis=1), len(features)
    centre, trim = ordered[:, n_rows // 2], min(1 + n_rows // 200, (n_rows - 1) // 4)
    deviations = np.sort(np.abs(ordered - centre[:, None]), axis=1)
    # The median of the non-zero deviations: most of a sparse feature's are zero.
    middle = np.minimum(n_rows - (np.count_nonzero(deviations, axis=1) + 1) // 2, n_rows - 1)
    trimmed = ordered[:, -1 - trim] - ordered[:, trim]
    return np.array([centre, trimmed, deviations[np.arange(len(middle)), middle]])


# --- Shares and ranks, which neither a heavy tail nor a row's total can move ---


_FLOOR_QUANTILE = 0.05


@dataclass(frozen=True, eq=False)
class LogShares(Representation):
    """The logarithm of each value's share of its row's total, as suits counts and intensities.

    It is taken as asinh(share / floor), which is a logarithm well above the floor, but is also
    defined at 0 and below. The floor is a share that is small among those that are not 0.
    """

    floor: float
    is_aligned = True

    @classmethod
    def fit(cls, X: Floats, labels: Indices, shape: Shape, seed: int) -> Self:
        shares = np.abs(_shares(X[:: len(X) // _FEW_ROWS + 1]))
        seen = shares[shares > 0]
        return cls(float(np.quantile(seen, _FLOOR_QUANTILE)) if len(seen) else 1.0)

    def __call__(self, X: Floats) -> Floats:
        return np.asarray(np.arcsinh(_shares(X) / self.floor))


def _shares(X: Floats) -> Floats:
    totals = np.abs(X).sum(axis=1, keepdims=True, dtype=float)
    return np.asarray(X / np.where(totals > 0, totals, 1.0))


@dataclass(frozen=True, eq=False)
class ColumnRanks(Representation):
    """The share of its column's `knots` that a value exceeds, a tie counting half.

    Nothing fits this now, since the robust scaling does as well. Stored models may hold it.
    """

    knots: Floats  # levels × columns, each a value from the training rows
    is_aligned = True

    def __call__(self, X: Floats) -> Floats:
        halves = sum(1.0 * (level < X) + (level <= X) for level in self.knots)
        return np.asarray(halves / (2 * len(self.knots)))


@dataclass(frozen=True, eq=False)
class RowRanks(Representation):
    """Each value's rank among the row's own, as suits abundances whose total means nothing."""

    varies: Mask
    is_aligned = True

    @classmethod
    def fit(cls, X: Floats, labels: Indices, shape: Shape, seed: int) -> Self:
        return cls(varying_columns(X))

    def __call__(self, X: Floats) -> Floats:
        # scipy.stats.rankdata does the same by a stable sort, which is several times slower.
        columns, values = np.flatnonzero(self.varies), X[:, self.varies]
        order = np.argsort(values, axis=1)
        ordered = np.take_along_axis(values, order, axis=1)
        starts_tie = np.ones(values.shape, bool)
        starts_tie[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
        starts = np.flatnonzero(starts_tie)
        sizes = np.diff(starts, append=values.size)
        middles = np.repeat((starts % len(columns) + (sizes + 1) / 2) / len(columns), sizes)
        ranks = np.zeros(X.shape)
        np.put_along_axis(ranks, columns[order], middles.reshape(values.shape), axis=1)
        return ranks
