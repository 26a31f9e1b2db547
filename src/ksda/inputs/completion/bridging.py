"""Filling a curve's gaps from the readings beside them, where a median would be a spike."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ksda._utils.arrays import Floats, Mask, known_medians

_FEWEST_READINGS, _READINGS_TRIED = 16, 256
_MOST_ERROR = 0.5  # the neighbours must guess a reading with under this share of the median's error
_WILD = 5  # errors are capped at so many spreads, so that one outlier cannot decide
_ABSURD = 1e12  # a reading so many spreads from its median is no guide to its neighbours


@dataclass(frozen=True, eq=False)
class Bridging:
    """Linear interpolation along each row, over the readings that begin at column `start`.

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
