"""The rows that a fit holds in memory: all of them, or a few thousand that stand in for all."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices
from ksda.data.blocks import Block, Blocks, LabelledRows
from ksda.data.first_pass import Labeller, Sample, draw_sample
from ksda.data.folds import find_copies
from ksda.data.training_set import TrainingSet, class_quotas

_LEAST_FRESH_ROWS = 1000
_LEAST_FRESH_ROWS_A_CLASS = 10


@dataclass(frozen=True, eq=False)
class Samples:
    """Rows to tune on, to choose landmarks among, and to calibrate on, with the latter's weights.

    `labeller` serves the rows that were not drawn, and is None if `calibration` holds them all.
    If `are_fresh`, no calibration row is a candidate, scarce classes aside. If `are_unseen`, few
    or none are tuning rows, and so what was learned from those can be taken as blind.
    """

    tuning: TrainingSet
    candidates: TrainingSet
    calibration: TrainingSet
    weights: Floats
    labeller: Labeller | None = None
    are_fresh: bool = False
    are_unseen: bool = False

    @classmethod
    def whole(cls, data: TrainingSet, tuning_rows: int, random: np.random.Generator) -> Self:
        return cls(data.sample(tuning_rows, random), data, data, data.holdout.weights)

    @classmethod
    def within(
        cls,
        rows: LabelledRows,
        data: TrainingSet,
        tuning_rows: int,
        calibration_rows: int,
        random: np.random.Generator,
    ) -> Self:
        """Samples of rows that are all in memory, and all candidates."""
        folds = data.folds[np.argsort(data.positions)]
        labeller = Labeller(rows.classes, 0, row_weights=rows.weights, row_folds=folds)
        tuning, calibration = (
            data.sample(size, random) for size in (tuning_rows, calibration_rows)
        )
        # These factors undo the sample's favour to rare classes, and give copies one vote.
        weights = calibration.holdout.weights
        wanted, found = (
            np.bincount(each.labels, each.holdout.weights) for each in (data, calibration)
        )
        factors = wanted / np.where(found > 0, found, 1) * found.sum() / (wanted.sum() or 1)
        return cls(tuning, data, calibration, weights * factors[calibration.labels], labeller)

    @classmethod
    def draw(
        cls,
        rows: LabelledRows,
        blocks: Blocks[Block],
        tuning_rows: int,
        least_candidates: int,
        fresh_rows: int,
        size: int,
        random: np.random.Generator,
    ) -> Self:
        """Draw `size` rows, and set aside up to `fresh_rows` of them for calibration."""
        labeller = Labeller(rows.classes, int(random.integers(2**31)), row_weights=rows.weights)
        quotas, has_groups = class_quotas(rows.class_sizes, size), rows.source.has_groups
        sample, X = draw_sample(blocks, labeller, quotas, rows.feature_names)
        keys, units = np.unique(sample.units, return_inverse=True)
        if has_groups:
            validation.encode_groups(units, sample.labels)
        distinct = TrainingSet.of_units(X, sample.labels, units, not has_groups, random)
        if rows.weights is not None:
            distinct.weights = sample.mass / sample.copies
        folds = np.empty(len(keys), dtype=np.intp)
        folds[units] = distinct.folds
        distinct.folds = folds[units]  # a class within one group was dealt row by row
        labeller = replace(labeller, dealt=(keys, folds))

        pool = candidates = calibration = distinct
        votes = sample.distinct_rows(rows.class_sizes, quotas)
        n_fresh = min(fresh_rows, len(distinct) // 3, len(distinct) - least_candidates)
        if (drawn := _with_natural_repeats(sample, X, quotas, random)) is not None:
            pool, votes = distinct.take(drawn), rows.class_sizes.astype(float)
            if not has_groups:
                alone = TrainingSet.of_units(
                    pool.X, pool.labels, np.arange(len(pool)), True, random
                )
                pool = replace(alone, weights=pool.weights)
                labeller = replace(labeller, dealt=None)
            calibration = pool
        elif n_fresh >= _LEAST_FRESH_ROWS:
            pool = candidates = distinct.sample(len(distinct) - n_fresh, random)
            fresh = ~np.isin(distinct.positions, candidates.positions)
            scarce = np.bincount(distinct.labels, fresh) < _LEAST_FRESH_ROWS_A_CLASS
            calibration = distinct.take(np.flatnonzero(fresh | scarce[distinct.labels]))

        # These factors undo the sample's favour to rare classes.
        factors = votes / votes.sum() * len(calibration) / calibration.class_sizes
        weights = calibration.holdout.weights * factors[calibration.labels]
        tuning = pool.sample(tuning_rows, random)
        are_fresh = candidates is not distinct
        are_unseen = are_fresh or rows.source.shape[0] > 10 * len(tuning)
        return cls(tuning, candidates, calibration, weights, labeller, are_fresh, are_unseen)

    def with_fresh_candidates(self, n_landmarks: int, random: np.random.Generator) -> Self:
        """Only rows that are not calibration rows, if those are enough and hold every class."""
        data = self.candidates
        rows = np.flatnonzero(~np.isin(data.positions, self.calibration.positions))
        if len(rows) < 3 * n_landmarks or len(np.unique(data.labels[rows])) < len(data.class_sizes):
            return self
        some = np.sort(random.choice(rows, min(len(rows), 4 * n_landmarks), replace=False))
        return replace(self, candidates=data.take(some), are_fresh=True)

    @property
    def tunes_on_all_rows(self) -> bool:
        return self.labeller is None and self.tuning is self.calibration


def _with_natural_repeats(
    sample: Sample, X: Floats, quotas: Indices, random: np.random.Generator
) -> Indices | None:
    """Where repeats are the data's nature, redraw each class's rows by their frequencies."""
    if sample.copies.max() == 1:
        return None
    by_class = []
    for label, quota in enumerate(quotas):
        rows = np.flatnonzero(sample.labels == label)
        ends = np.cumsum(sample.copies[rows])
        picks = random.choice(ends[-1], min(quota, ends[-1]), replace=False)
        by_class.append(rows[np.searchsorted(ends, picks, side="right")])
    drawn = np.concatenate(by_class)
    has_repeats = len(np.unique(drawn)) < len(drawn)
    return drawn if has_repeats and find_copies(X[drawn]) is None else None
