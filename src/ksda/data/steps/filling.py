"""From features with gaps and category numbers to complete rows, as the training rows taught."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.special import chdtrc, xlogy

from ksda._utils.arrays import (
    Floats,
    Indices,
    Mask,
    blocks_of,
    known_medians,
    new_matrix,
    row_blocks,
    take_rows,
)
from ksda._utils.validation import as_numbers
from ksda.core.representations.base import Block
from ksda.core.rows import make_folds, row_ranks
from ksda.data.steps.base import Completion, Context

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


@dataclass(frozen=True, eq=False)
class Bridging:
    """Fills a curve's gaps from the readings beside them, where a median would be a spike.

    The readings begin at column `start`.
    It works on scores: a reading's distance from its column's median, in that column's `spreads`.
    So a gap at a peak that all rows share is filled with a peak.
    """

    start: int
    medians: Floats
    spreads: Floats

    @classmethod
    def fit(cls, X: Floats, medians: Floats, readings: slice) -> Self | None:
        """None unless neighbours guess a reading much better than its median does."""
        if (size := readings.stop - readings.start) < _FEWEST_READINGS:
            return None
        spare = max(size - _READINGS_TRIED, 0) // 2
        middle = slice(readings.start + spare, readings.stop - spare)
        scores = cls._of(X, medians, middle)._scores(X)
        errors = np.abs(scores[:, 1:-1] - (scores[:, :-2] + scores[:, 2:]) / 2)
        is_known = ~np.isnan(errors)
        by_neighbours, by_medians = (
            np.minimum(each[is_known], _WILD).sum() for each in (errors, np.abs(scores[:, 1:-1]))
        )
        return cls._of(X, medians, readings) if by_neighbours < _MOST_ERROR * by_medians else None

    @classmethod
    def for_rows(cls, X: Floats, readings: slice) -> Self | None:
        """The same, from a few hundred of the rows."""
        some = X[:: len(X) // 500 + 1]
        return cls.fit(some, known_medians(some), readings)

    @classmethod
    def _of(cls, X: Floats, medians: Floats, part: slice) -> Self:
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


def _no_features() -> Indices:
    return np.empty(0, np.intp)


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
    flagged: Indices = field(default_factory=_no_features)
    coded: Indices = field(default_factory=_no_features)
    shares: list[Floats] = field(default_factory=list)
    bridgings: tuple[Bridging, ...] = ()  # one for each block that is a smooth curve

    @classmethod
    def learn(
        cls,
        X: Any,
        labels: Indices | None,
        units: Callable[[], Indices],
        coded: dict[int, int],
        readings: Sequence[Block],
    ) -> tuple[Self, Any]:
        """Also gives the complete training rows, which are X itself if it needs nothing.

        `coded` holds the number of categories, by feature. `units` gives each row's unit. That can
        take a search for copies, so it is called only if it is needed.
        """
        blocks = row_blocks(X.shape[0], 2**20 // X.shape[1])
        needs_nothing = not coded and not any(np.isnan(_floats(X, rows).min()) for rows in blocks)
        some = _spaced_rows(X, _SPARE_MEDIAN_ROWS if needs_nothing else _MEDIAN_ROWS)
        fills = known_medians(some)
        found = tuple(filter(None, (Bridging.fit(some, fills, each.columns) for each in readings)))
        filling = cls(fills, bridgings=found)
        if needs_nothing:
            return filling, X
        filling = replace(
            filling,
            flagged=_no_features() if labels is None else _telling_gaps(X, labels, units(), blocks),
            coded=np.array(list(coded), np.intp),
            shares=[_shares(X[:, place], count, labels) for place, count in coded.items()],
        )
        complete = new_matrix(X.shape[0], len(filling.sources))
        for rows in blocks_of(complete):
            complete[rows] = filling._filled(_floats(X, rows))
        if coded and labels is not None:
            filling._cross_fit_shares(complete, X, labels, units())
        return filling, complete

    @property
    def sources(self) -> Indices:
        """The given feature behind each complete one."""
        repeats = [shares.shape[1] for shares in self.shares]
        return np.concatenate(
            [np.arange(len(self.fills)), np.repeat(self.coded, repeats), self.flagged]
        )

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
        looked_up = [
            shares[np.nan_to_num(X[:, place], nan=-1).astype(np.intp)]
            for place, shares in zip(self.coded, self.shares, strict=True)
        ]
        complete = np.hstack([filled, *looked_up, gaps[:, self.flagged]], dtype=np.float64)
        complete[:, self.coded] = 0
        return complete

    def _cross_fit_shares(
        self, complete: Floats, X: Floats, labels: Indices, units: Indices
    ) -> None:
        """A training row's shares come from the other folds, or a rare category would leak it."""
        # Units are numbered as they appear among the sorted rows, so the rows' order cannot matter.
        order = np.lexsort((labels, row_ranks(X)))
        firsts = np.unique(units[order], return_index=True, return_inverse=True)
        units = firsts[1][firsts[2]][np.argsort(order)]
        folds = make_folds(labels, units, _SHARE_FOLDS, np.random.default_rng(0))
        start = len(self.fills)
        for place, shares in zip(self.coded, self.shares, strict=True):
            codes, stop = X[:, place], start + shares.shape[1]
            for fold in np.unique(folds):
                others = _shares(np.where(folds == fold, np.nan, codes), len(shares) - 1, labels)
                own = np.nan_to_num(codes[folds == fold], nan=-1).astype(np.intp)
                complete[folds == fold, start:stop] = others[own]
            start = stop


def _floats(X: Any, rows: slice) -> Floats:
    return as_numbers(take_rows(X, rows))


def _spaced_rows(X: Any, most: int) -> Floats:
    return _floats(X, slice(None, None, X.shape[0] // most + 1))


def _telling_gaps(X: Any, labels: Indices, units: Indices, blocks: Sequence[slice]) -> Indices:
    """The features whose gaps are commoner in some classes, by a G-test with Bonferroni's bound.

    The replicates of a subject tend to share their gaps. Counted one by one, they would make a
    chance pattern look certain. So a unit's rows in one class count as a single row together.
    """
    _, pairs, counts = np.unique(units * (labels.max() + 1) + labels, False, True, True)
    weights = 1 / counts[pairs]
    sizes = np.bincount(labels, weights)[:, None]
    gaps = np.zeros((len(sizes), X.shape[1]))
    for rows in blocks:
        row, column = np.nonzero(np.isnan(_floats(X, rows)))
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
