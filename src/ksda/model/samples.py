"""The few thousand rows that stand in for a large data set on the calling machine."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ksda import validation
from ksda.arrays import Floats, Indices
from ksda.holdout import repeats_are_natural, row_ranks
from ksda.model.sizing import Nystrom
from ksda.rows.annotation import FoldDealer
from ksda.rows.blocks import Block, Blocks
from ksda.rows.survey import Labeller, Sample, draw_sample
from ksda.training import TrainingSet, class_quotas

_LEAST_WITNESSES = 1000
_LEAST_WITNESSES_A_CLASS = 10


@dataclass(frozen=True, eq=False)
class Samples:
    """Witnesses calibrate the model. If `are_fresh`, they are not tuning rows or landmarks."""

    tuning: TrainingSet
    landmarks: TrainingSet
    witnesses: TrainingSet
    are_fresh: bool
    fold_dealer: FoldDealer

    @classmethod
    def draw(
        cls,
        blocks: Blocks[Block],
        labeller: Labeller,
        class_sizes: Indices,
        layout: Nystrom,
        has_groups: bool,
        feature_names: Any,
        random: np.random.Generator,
    ) -> Self:
        quotas = class_quotas(class_sizes, layout.sample_rows)
        sample = draw_sample(blocks, labeller, quotas, feature_names)
        X = np.asarray(sample.X, dtype=np.float64)
        keys, units = np.unique(sample.units, return_inverse=True)
        if has_groups:
            validation.encode_groups(units, sample.labels)
        distinct = TrainingSet.of_units(X, sample.labels, units, not has_groups, random)
        folds = np.empty(len(keys), dtype=np.intp)
        folds[units[distinct.positions]] = distinct.folds
        pool, dealer = distinct, FoldDealer(keys, folds)

        # Where repeats are the data's nature, their frequencies are what there is to learn.
        if sample.copies.max() > 1:
            rows = _with_repeats(sample, quotas, random)
            if repeats_are_natural(X[rows], row_ranks(X[rows])):
                own = units[rows] if has_groups else np.arange(len(rows))
                pool = TrainingSet.of_units(
                    X[rows], sample.labels[rows], own, not has_groups, random
                )
                if has_groups:
                    pool.folds = folds[own[pool.positions]]
                else:
                    dealer = FoldDealer(None, folds)

        core = pool.sample(max(layout.n_landmarks, layout.tuning_rows), random)
        fresh = ~np.isin(pool.positions, core.positions)
        are_fresh = fresh.sum() >= max(_LEAST_WITNESSES, len(pool) // 4)
        scarce = np.bincount(pool.labels, fresh) < _LEAST_WITNESSES_A_CLASS
        return cls(
            core.sample(layout.tuning_rows, random),
            (core if pool is distinct else distinct).sample(layout.n_landmarks, random),
            pool.take(np.flatnonzero(fresh | scarce[pool.labels])) if are_fresh else pool,
            bool(are_fresh),
            dealer,
        )

    def witness_weights(self, class_sizes: Indices) -> Floats:
        """Undo the sample's favour to rare classes."""
        rows = self.witnesses
        factors = class_sizes / class_sizes.sum() * len(rows) / rows.class_sizes
        return np.asarray(rows.holdout.weights * factors[rows.labels])


def _with_repeats(sample: Sample, quotas: Indices, random: np.random.Generator) -> Indices:
    """Redraw each class's quota from its distinct rows, in proportion to their copies."""
    drawn = []
    for label, quota in enumerate(quotas):
        rows = np.flatnonzero(sample.labels == label)
        ends = np.cumsum(sample.copies[rows])
        picks = random.choice(ends[-1], min(quota, ends[-1]), replace=False)
        drawn.append(rows[np.searchsorted(ends, picks, side="right")])
    return np.concatenate(drawn)
