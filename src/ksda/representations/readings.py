"""A curve or an image among other columns, such as a site, an age or a gap's flag."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ksda._utils.arrays import Floats, Indices
from ksda.representations.base import Examples, Occlusion, Representation, swapped

_RUN, _MOST_AT_AN_END = 4, 50
_ROWS_FOR_SPREAD = 32


def readings_among(names: Sequence[str]) -> range:
    """From the first run of names that differ only in their numbers to the last such run."""

    def before_a_run(names: Sequence[str]) -> int:
        stems = ["".join(filter(str.isalpha, name)) for name in names[: _MOST_AT_AN_END + _RUN]]
        starts = range(min(len(stems) - _RUN, len(names) // 4) + 1)
        return next((i for i in starts if len(set(stems[i : i + _RUN])) == 1), 0)

    return range(before_a_run(names), len(names) - before_a_run(names[::-1]))


def only_readings(examples: Examples, readings: range) -> Examples:
    part = slice(readings.start, readings.stop)
    return replace(examples, X=examples.X[:, part], varies=examples.varies[part])


@dataclass(frozen=True, eq=False)
class AmongOthers(Representation):
    """`source` sees the columns from `start` to `stop`. Each other stays, as a typical feature."""

    source: Representation
    start: int
    stop: int
    centres: Floats
    scales: Floats

    @classmethod
    def fit(cls, source: Representation, X: Floats, readings: range) -> Self:
        others = np.delete(X, readings, axis=1)
        some = X[:: len(X) // _ROWS_FOR_SPREAD + 1, readings.start : readings.stop]
        typical = np.sqrt(source(some).var(axis=0).mean())
        spreads = np.where(np.ptp(others, axis=0) > 0, others.std(axis=0), np.inf)
        return cls(source, readings.start, readings.stop, others.mean(axis=0), typical / spreads)

    @property
    def is_aligned(self) -> bool:
        return self.source.is_aligned

    def __call__(self, X: Floats) -> Floats:
        others = (X[:, self._others] - self.centres) * self.scales
        features = self.source(X[:, self.start : self.stop])
        return np.hstack([others[:, : self.start], features, others[:, self.start :]])

    def occlusions(self, X: Floats, others: Floats) -> Iterator[Occlusion]:
        part, ends = slice(self.start, self.stop), (self.start, X.shape[1] - self.stop)
        for window, changed in self.source.occlusions(X[:, part], others[:, part]):
            yield np.pad(window, ends), np.hstack([X[:, : self.start], changed, X[:, self.stop :]])
        for column in self._others:
            yield swapped(X, others, column)

    @property
    def _others(self) -> Indices:
        places = np.arange(len(self.centres))
        return places + (self.stop - self.start) * (places >= self.start)
