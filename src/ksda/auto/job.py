"""The size of a fit, from which its solver and its memory are planned."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from ksda.auto import policy
from ksda.auto.settings import Settings
from ksda.core.streams import Source
from ksda.core.subclasses.ordering import MOST_SUBCLASSES


@dataclass(frozen=True)
class Job:
    source: Source
    settings: Settings
    n_threads: int
    is_table: bool  # as far as is known
    most_subclasses: int = MOST_SUBCLASSES  # fewer if the budget has no room for them

    @classmethod
    def of(cls, source: Source, settings: Settings, n_threads: int) -> Self:
        """Rows count as a table, unless the user has given them a structure or a shape."""
        is_table = all(
            block.structure == "table" or (block.structure == "auto" and len(block.shape) == 1)
            for block in settings.blocks
        )
        return cls(source, settings, n_threads, is_table)

    @property
    def n_rows(self) -> int:
        return self.source.shape[0]

    @property
    def n_features(self) -> int:
        return self.source.shape[1]

    @property
    def n_classes(self) -> int:
        return len(self.source.class_sizes)

    @property
    def width(self) -> int:
        """The most features that a member can have."""
        return max(self.n_features, 0 if self.is_table else policy.MOST_FEATURES)

    @property
    def n_outputs(self) -> int:
        """The most subclasses that a solve can have."""
        counts = self.settings.n_subclasses
        most = self.most_subclasses * self.n_classes if counts is None else counts.sum()
        return min(int(most), self.n_rows)

    def tuning_sizes(self, wanted: int) -> Iterator[int]:
        """Rows to tune on: as near to `wanted` as the policy allows, then fewer and fewer."""
        least, usual, most = policy.TUNING_ROWS
        yield (rows := min(max(wanted, usual), most, self.n_rows))
        while rows > least:
            yield (rows := max(int(rows * 0.7), least))

    def landmark_counts(self, first: int) -> Iterator[int]:
        """Fewer and fewer, unless the user has fixed their number."""
        least, settings = policy.LANDMARKS[0], self.settings
        yield first
        while first > least and settings.n_landmarks is None and settings.solver != "exact":
            yield (first := max(int(first * 0.8), least))

    def exact_bytes(self, n_rows: int, tuning_rows: int) -> float:
        """What it takes to tune on `tuning_rows`, and then to solve exactly on `n_rows`.

        The factors count the arrays that are alive at once. The tests check them against real fits.
        """
        n_rows, tuning_rows = (
            min(max(n, 2 * self.n_classes), self.n_rows) for n in (n_rows, tuning_rows)
        )
        settings, is_default = self.settings, self.settings.criterion is None
        learns = is_default or settings.feature_scaling == "learned"

        def matrices(rows: int, cached: int) -> float:
            if rows <= policy.FEW_ROWS:
                return rows**2 * (cached + 1.5 * self.n_threads)
            return rows**2 * (2.3 + 2 * learns * (rows == tuning_rows))

        squares = matrices(n_rows, 8 if learns else 1)
        if settings.criterion == "cv":
            squares += min(n_rows, policy.CV_ROWS) ** 2 * (1 + 3 * self.n_threads)
        if is_default:
            squares = max(squares, matrices(tuning_rows, 15))
        values = n_rows * self.width
        cached = (20 if self.is_table else 28) * learns * min(values, policy.FEW_VALUES)
        segments = self.n_outputs * (1 if settings.n_subclasses is not None else 2.2)
        scores = n_rows * (24 if is_default else 12) * segments
        return 8 * (squares + max(6 * values, cached) + scores) + 2**21
