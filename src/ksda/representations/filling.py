"""From features with gaps and category numbers to complete rows, as the training rows taught."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.special import chdtrc, xlogy

from ksda._utils.arrays import Floats, Indices, Mask, known_medians, row_blocks, take_rows
from ksda._utils.scratch import blocks_of, new_matrix
from ksda._utils.validation import as_numbers, encode_classes
from ksda.data.folds import find_copies, make_folds, row_ranks
from ksda.representations.base import Representation
from ksda.representations.bridging import Bridging

# Rows looked at for the medians: where there are gaps, and where only new rows could have any.
_MEDIAN_ROWS, _SPARE_MEDIAN_ROWS = 20_000, 500
# The chance that gaps which fall at random earn any column a flag, which would only add noise.
_FLAG_LEVEL = 0.01
_ALIKE = 0.8  # two columns' share of gaps in common, beyond which one flag serves both
# A category's class shares are shrunk as if it had this many more rows of no particular class.
_PRIOR_ROWS = 5
_SHARE_FOLDS = 10


def _no_features() -> Indices:
    return np.empty(0, np.intp)


@dataclass(frozen=True, eq=False)
class Filling(Representation):
    """Gaps are bridged, or take `fills`. Further features follow the given ones, in this order:

    - for each feature in `coded`, which numbers a category and is itself zeroed, that category's
      line of `shares`: how much more of each class it held than the training rows at large;
    - for each feature in `flagged`, 1 where it had a gap.
    """

    fills: Floats
    flagged: Indices = field(default_factory=_no_features)
    coded: Indices = field(default_factory=_no_features)
    shares: list[Floats] = field(default_factory=list)
    bridging: Bridging | None = None

    @classmethod
    def fit(
        cls, X: Any, y: Any, groups: Any, coded: dict[int, int], readings: range
    ) -> tuple[Self, Any]:
        """Also gives the complete training rows, which are X itself if it needs nothing.

        `coded` holds the number of categories, by feature. `y` may be None.
        """
        blocks = row_blocks(X.shape[0], 2**20 // X.shape[1])
        if not coded and not any(np.isnan(_floats(X, rows).min()) for rows in blocks):
            return cls._of_gaps(X, _SPARE_MEDIAN_ROWS, readings), X
        labels = None if y is None else encode_classes(y)[1]
        filling = replace(
            cls._of_gaps(X, _MEDIAN_ROWS, readings), coded=np.array(list(coded), np.intp)
        )
        if labels is not None:
            filling = replace(filling, flagged=_telling_gaps(X, labels, blocks))
        shares = [_shares(X[:, place], count, labels) for place, count in coded.items()]
        filling = replace(filling, shares=shares)
        complete = new_matrix(X.shape[0], len(filling.sources))
        for rows in blocks_of(complete):
            complete[rows] = filling(_floats(X, rows))
        if coded and labels is not None:
            filling._hide_own_labels(complete, X, labels, groups)
        return filling, complete

    @classmethod
    def _of_gaps(cls, X: Any, most_rows: int, readings: range) -> Self:
        rows = _spaced_rows(X, most_rows)
        return cls(fills := known_medians(rows), bridging=Bridging.fit(rows, fills, readings))

    @property
    def sources(self) -> Indices:
        """The given feature behind each complete one."""
        repeats = [shares.shape[1] for shares in self.shares]
        return np.concatenate(
            [np.arange(len(self.fills)), np.repeat(self.coded, repeats), self.flagged]
        )

    def __call__(self, X: Floats) -> Floats:
        gaps, filled = np.isnan(X), X
        if gaps.any():
            filled = self.bridging(X) if self.bridging else X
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

    def _hide_own_labels(self, complete: Floats, X: Floats, labels: Indices, groups: Any) -> None:
        """A training row's shares come from the other folds, or a rare category would leak it."""
        units = groups
        if groups is None:  # numbered in sorted order, so that the rows' own cannot matter
            ranks = row_ranks(X)
            copies = find_copies(np.nan_to_num(X), ranks)
            units = np.lexsort((labels, ranks)).argsort() if copies is None else copies
        folds = make_folds(labels, units, _SHARE_FOLDS, np.random.default_rng(0))
        start = len(self.fills)
        for place, shares in zip(self.coded, self.shares, strict=True):
            codes, stop = X[:, place], start + shares.shape[1]
            for fold in np.unique(folds):
                blind = _shares(np.where(folds == fold, np.nan, codes), len(shares) - 1, labels)
                own = np.nan_to_num(codes[folds == fold], nan=-1).astype(np.intp)
                complete[folds == fold, start:stop] = blind[own]
            start = stop


def medians(X: Any) -> Floats:
    """Each column's median among evenly spaced rows."""
    return known_medians(_spaced_rows(X, _MEDIAN_ROWS))


def _floats(X: Any, rows: slice) -> Floats:
    return as_numbers(take_rows(X, rows))


def _spaced_rows(X: Any, most: int) -> Floats:
    return _floats(X, slice(None, None, X.shape[0] // most + 1))


def _telling_gaps(X: Any, labels: Indices, blocks: Sequence[slice]) -> Indices:
    """The features whose gaps are commoner in some classes, by a G-test with Bonferroni's bound."""
    sizes = np.bincount(labels)[:, None]
    gaps = np.zeros((len(sizes), X.shape[1]))
    for rows in blocks:
        row, column = np.nonzero(np.isnan(_floats(X, rows)))
        np.add.at(gaps, (labels[rows][row], column), 1)
    tested = np.flatnonzero(gaps.any(axis=0))
    observed = np.array([gaps[:, tested], sizes - gaps[:, tested]])
    expected = observed.sum(axis=1, keepdims=True) * sizes / sizes.sum()
    statistics = 2 * (xlogy(observed, observed) - xlogy(observed, expected)).sum(axis=(0, 1))
    is_telling: Mask = chdtrc(len(sizes) - 1, statistics) * len(tested) < _FLAG_LEVEL
    # A flag must also pay for a share in every class, by Schwarz's criterion.
    is_telling &= statistics > (len(sizes) - 1) * np.log(len(labels))
    strongest = tested[is_telling][np.argsort(-statistics[is_telling], kind="stable")]
    return np.sort(_unlike_each_other(X, strongest))


def _unlike_each_other(X: Any, features: Indices) -> Indices:
    """Gaps in the same rows of several columns are one piece of evidence, and count once."""
    rows = _spaced_rows(X, _SPARE_MEDIAN_ROWS)
    gaps, kept = np.isnan(rows[:, features]).T, []
    left = np.arange(len(features))
    while len(left):
        kept.append(first := left[0])
        either, both = (
            (gaps[left] | gaps[first]).sum(axis=1),
            (gaps[left] & gaps[first]).sum(axis=1),
        )
        left = left[(both <= _ALIKE * either) & (left != first)]
    return features[kept]


def _shares(codes: Floats, n_categories: int, labels: Indices | None) -> Floats:
    """A line for each category, then zeros for an unseen one. Without labels, its frequency."""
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
