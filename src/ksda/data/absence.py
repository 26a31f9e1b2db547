"""Keeping a model from learning the class from which blocks a sample has.

A sample that lacks a block gets that block's medians, and a model can tell those from measurements.
If it was mostly controls that went unmeasured, it would call every measured sample a case. So the
samples with the same blocks count as a batch, and are weighted as a study weights its batches.
"""

import warnings
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from ksda._utils.arrays import Floats, Indices, Mask, Texts
from ksda.data.dataset import COVARIATES, Dataset
from ksda.data.design import Design
from ksda.data.notes import quoted
from ksda.data.schema import present_rows
from ksda.data.sets import FALSE_ALARMS, are_mixed, as_codes, predicts


def blocks_held(data: Dataset) -> Texts | None:
    """For each row, the names of the measured blocks that it has. None if all have the same."""
    names = [name for name in data.blocks if name != COVARIATES]
    if len(names) < 2:
        return None
    has = np.zeros((data.n_rows, len(names)), bool)
    for place, name in enumerate(names):
        has[present_rows(data.blocks[name]), place] = True
    held = np.array([" and ".join(compress(names, row)) for row in has], object)
    return held if len(set(held)) > 1 else None


def blind_to_absence(data: Dataset, *, can_weigh: bool) -> Dataset:
    """With one mix of classes among the samples of each set of blocks, if the mixes differ."""
    held = None if data.y is None else blocks_held(data)
    if held is None or not predicts(sets := as_codes(held), data.labels, FALSE_ALARMS):
        return data
    labels, kept = data.labels, np.flatnonzero(are_mixed(sets, data.labels))
    if len(lone := np.setdiff1d(labels, labels[kept])):
        raise ValueError(
            f"No sample of the class {quoted(data.classes[lone])} has the same blocks as one of "
            "another class, so its blocks would give it away. Fit on those that all classes have."
        )
    given = pd.Series(1.0 if data.weights is None else data.weights, range(data.n_rows))
    design = Design(batches=sets, class_sizes=given.groupby(labels).transform("sum").to_numpy())
    weights = np.zeros(data.n_rows)
    weights[kept] = design.take(kept).weights(labels[kept])
    # The caller's weights still set the mix, and count among classmates with the same blocks.
    weights *= (given / given.groupby([sets, labels]).transform("mean")).to_numpy()
    if not can_weigh:
        weights[kept] = rows_for_one_mix(weights[kept], sets[kept], labels[kept])
    warnings.warn(
        "Which blocks a sample has goes with its class. So the fit compares only samples that have "
        f"the same blocks, and uses {np.count_nonzero(weights):,} of the {data.n_rows:,} rows.",
        stacklevel=2,
    )
    return replace(data, weights=weights).weighted()


def rows_for_one_mix(weights: Floats, sets: Indices, labels: Indices) -> Mask:
    """The rows that give the same mixes without weights: of a class that weighs less, fewer.

    Each class keeps a row in each of its sets, so that none is lost to the model.
    """
    shares = weights / pd.Series(weights).groupby(sets).transform("max")
    classmates = shares.groupby([sets, labels])
    return np.asarray(classmates.cumcount() + 0.5 < classmates.transform("sum").clip(lower=1))
