"""The few thousand rows that stand in for a large data set on the calling machine."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ksda import validation
from ksda.arrays import Floats, Indices
from ksda.compute.workers import Workers
from ksda.holdout import repeats_are_natural, row_ranks
from ksda.model.sizing import Nystrom
from ksda.rows.annotation import FoldDealer
from ksda.rows.blocks import Rows
from ksda.rows.survey import Labeller, Sample, draw_sample
from ksda.training import TrainingSet, class_quotas

_LEAST_WITNESSES = 1000
_LEAST_WITNESSES_A_CLASS = 10


@dataclass(frozen=True, eq=False)
class Samples:
    """Landmarks are chosen among the candidates, and witnesses calibrate the model.

    If `are_fresh`, the witnesses are neither tuning rows nor candidates, scarce classes aside.
    """

    tuning: TrainingSet
    candidates: TrainingSet
    witnesses: TrainingSet
    are_fresh: bool
    fold_dealer: FoldDealer
    class_votes: Floats  # the rows of each class, with copies counted as the witnesses count them

    @classmethod
    def draw(
        cls,
        rows: Rows,
        labeller: Labeller,
        class_sizes: Indices,
        layout: Nystrom,
        feature_names: Any,
        random: np.random.Generator,
        workers: Workers,
    ) -> Self:
        quotas = class_quotas(class_sizes, layout.sample_rows)
        blocks = rows.blocks(layout.block_rows, workers)
        sample, X = draw_sample(blocks, labeller, quotas, feature_names)
        keys, units = np.unique(sample.units, return_inverse=True)
        if rows.has_groups:
            validation.encode_groups(units, sample.labels)
        distinct = TrainingSet.of_units(X, sample.labels, units, not rows.has_groups, random)
        folds = np.empty(len(keys), dtype=np.intp)
        folds[units] = distinct.folds
        distinct.folds = folds[units]  # a class within one group was dealt row by row
        dealer = FoldDealer(keys, folds)

        # Where repeats are the data's nature, their frequencies are what there is to learn.
        if sample.copies.max() > 1:
            drawn = _with_repeats(sample, quotas, random)
            if repeats_are_natural(X[drawn], row_ranks(X[drawn])):
                pool = distinct.take(drawn)
                if not rows.has_groups:
                    pool = TrainingSet.of_units(
                        pool.X, pool.labels, np.arange(len(pool)), True, random
                    )
                    dealer = FoldDealer(None, folds)
                return cls(
                    pool.sample(layout.tuning_rows, random),
                    distinct,
                    pool,
                    False,
                    dealer,
                    class_sizes.astype(float),
                )

        votes = sample.distinct_rows(class_sizes, quotas)
        n_witnesses = min(layout.witness_rows, len(distinct) // 3)
        n_candidates = max(len(distinct) - n_witnesses, layout.n_landmarks, layout.tuning_rows)
        if len(distinct) - n_candidates < _LEAST_WITNESSES:
            return cls(
                distinct.sample(layout.tuning_rows, random),
                distinct,
                distinct,
                False,
                dealer,
                votes,
            )
        candidates = distinct.sample(n_candidates, random)
        fresh = ~np.isin(distinct.positions, candidates.positions)
        scarce = np.bincount(distinct.labels, fresh) < _LEAST_WITNESSES_A_CLASS
        witnesses = distinct.take(np.flatnonzero(fresh | scarce[distinct.labels]))
        return cls(
            candidates.sample(layout.tuning_rows, random),
            candidates,
            witnesses,
            True,
            dealer,
            votes,
        )

    def witness_weights(self) -> Floats:
        """Undo the sample's favour to rare classes."""
        rows = self.witnesses
        factors = self.class_votes / self.class_votes.sum() * len(rows) / rows.class_sizes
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
