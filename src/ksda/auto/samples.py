"""The rows that a fit holds in memory: all of them, or a few thousand that stand in for all."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices
from ksda.auto import policy
from ksda.auto.sampling import SampleKeys, draw_sample, folds_by_key, folds_by_position
from ksda.core.copies import repeats_are_natural, row_keys
from ksda.core.rows import Rows, class_quotas
from ksda.core.streams import Batch, Source, Stream


@dataclass(frozen=True, eq=False)
class Samples:
    """Rows to tune on, candidates for landmarks, and rows to calibrate on, with their `votes`."""

    tuning: Rows
    candidates: Rows
    calibration: Rows
    votes: Floats
    folds_of: Callable[[Batch], Indices]  # for any of the source's rows
    # If no calibration row is a candidate, landmarks may be chosen by their labels.
    are_apart: bool = False
    # If few of all the rows are tuning rows, what was learned from those needs no cross-fitting.
    tuning_is_negligible: bool = False
    tunes_on_all_rows: bool = False  # and the solver reads them from here, not from the source
    holds_all_rows: bool = False  # if so, a row's position is its place in the source

    @classmethod
    def in_memory(
        cls, rows: Rows, tuning_rows: int, calibration_rows: int, random: np.random.Generator
    ) -> Self:
        """Every row is a candidate."""
        tuning, calibration = (rows.sample(n, random) for n in (tuning_rows, calibration_rows))
        # A sample favours rare classes. These factors give each class its true share of the votes.
        wanted, found = (np.bincount(each.labels, each.votes) for each in (rows, calibration))
        factors = wanted / np.where(found > 0, found, 1) * found.sum() / (wanted.sum() or 1)
        folds = rows.fold_numbers[np.argsort(rows.positions)]
        votes = calibration.votes * factors[calibration.labels]

        def folds_of(batch: Batch) -> Indices:
            return folds[batch.start :][: len(batch.X)]

        return cls(tuning, rows, calibration, votes, folds_of, holds_all_rows=True)

    @classmethod
    def draw(
        cls,
        source: Source,
        batches: Stream[Batch],
        size: int,
        tuning_rows: int,
        random: np.random.Generator,
        *,
        least_candidates: int = 0,
        calibration_rows: int = 0,
    ) -> Self:
        """Draw `size` rows, and set up to `calibration_rows` of them apart for calibration."""
        salt, quotas = int(random.integers(2**31)), class_quotas(source.class_sizes, size)
        sample, X = draw_sample(batches, quotas, salt)
        keys, units = np.unique(sample.units, return_inverse=True)
        if source.has_groups:
            validation.check_groups(units, sample.labels)
        weights = None if source.weights is None else sample.mass / sample.copies
        distinct = Rows.arrange(
            X, sample.labels, units, random, units_are_copies=not source.has_groups, weights=weights
        )
        folds = np.empty(len(keys), dtype=np.intp)
        folds[units] = distinct.fold_numbers  # now a unit has one fold, even if it is a whole class
        distinct = replace(distinct, fold_numbers=folds[units])
        folds_of = partial(folds_by_key, keys, folds, salt)

        pool = candidates = calibration = distinct
        class_votes = sample.distinct_rows(source.class_sizes, quotas)
        n_apart = min(calibration_rows, len(distinct) // 3, len(distinct) - least_candidates)
        if (drawn := _with_natural_repeats(sample, X, quotas, random)) is not None:
            pool, class_votes = distinct.take(drawn), source.class_sizes.astype(float)
            if not source.has_groups:
                alone = np.arange(len(pool))
                pool = Rows.arrange(pool.X, pool.labels, alone, random, weights=pool.weights)
                folds_of = partial(folds_by_position, salt)
            calibration = pool
        elif n_apart >= policy.LEAST_FRESH_ROWS:
            pool = candidates = distinct.sample(len(distinct) - n_apart, random)
            is_apart = ~np.isin(distinct.positions, candidates.positions)
            # A class with few rows set apart is calibrated on its candidates too.
            is_scarce = np.bincount(distinct.labels, is_apart) < policy.ROWS_A_SUBCLASS
            calibration = distinct.take(np.flatnonzero(is_apart | is_scarce[distinct.labels]))
        factors = class_votes / class_votes.sum() * len(calibration) / calibration.class_sizes
        votes = calibration.votes * factors[calibration.labels]
        tuning, are_apart = pool.sample(tuning_rows, random), candidates is not distinct
        is_negligible = are_apart or source.shape[0] > 10 * len(tuning)
        return cls(tuning, candidates, calibration, votes, folds_of, are_apart, is_negligible)

    def with_candidates_apart(self, n_landmarks: int, random: np.random.Generator) -> Self:
        """Only rows that are not calibration rows, if those are enough and hold every class."""
        rows, wanted = self.candidates, policy.CANDIDATES_A_LANDMARK * n_landmarks
        free = np.flatnonzero(~np.isin(rows.positions, self.calibration.positions))
        if len(free) < wanted or len(np.unique(rows.labels[free])) < len(rows.class_sizes):
            return self
        some = np.sort(random.choice(free, min(len(free), wanted + n_landmarks), replace=False))
        return replace(self, candidates=rows.take(some), are_apart=True)


def _with_natural_repeats(
    sample: SampleKeys, X: Floats, quotas: Indices, random: np.random.Generator
) -> Indices | None:
    """If coarse columns repeat rows by nature, redraw each class's rows by their frequencies."""
    if sample.copies.max() == 1:
        return None
    by_class = []
    for label, quota in enumerate(quotas):
        rows = np.flatnonzero(sample.labels == label)
        ends = np.cumsum(sample.copies[rows])
        picks = random.choice(ends[-1], min(quota, ends[-1]), replace=False)
        by_class.append(rows[np.searchsorted(ends, picks, side="right")])
    drawn = np.concatenate(by_class)
    _, first, counts = np.unique(row_keys(X[drawn]), return_index=True, return_counts=True)
    has_repeats = len(np.unique(drawn)) < len(drawn)
    return drawn if has_repeats and repeats_are_natural(X[drawn[first]], counts) else None
