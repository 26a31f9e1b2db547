"""Choosing among the divisions into subclasses, once the members are solved."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ksda._utils.arrays import Indices, indicators
from ksda.auto import policy
from ksda.auto.plan import Plan
from ksda.auto.routes.base import Scores, Task
from ksda.core.calibration import CalibratedClassifier
from ksda.core.model.subspace import Subspace


def best_subspace(solved: list[Scores], plan: Plan, task: Task) -> Subspace:
    """Add subclasses for as long as they clearly help on held-out rows."""
    weights, votes = list(plan.weights.values()), task.samples.votes
    sums: dict[str, Any] = {
        name: np.tensordot(weights, [getattr(each, name) for each in solved], 1)
        for name in ("fitted", "held_out", "means")
    }
    subspace = partial(_subspace, replace(solved[0], **sums), len(plan.candidates), task)
    first, *others = task.targets.divisions
    best = subspace(first)
    if not others or not votes.any():
        return best
    hits, losses = best.held_out_results()
    plan.record.add_partition(plan.leader, best.partition, np.average(losses, weights=votes))
    for finer in map(subspace, others):
        new_hits, new_losses = finer.held_out_results()
        loss = np.average(new_losses, weights=votes)
        plan.record.add_partition(plan.leader, finer.partition, loss)
        gain, error = task.samples.calibration.mean_and_error(losses - new_losses)
        if votes @ (new_hits - hits) < -1e-9 or gain <= 2 * error + policy.SUBCLASS_GAIN:
            break
        best, hits, losses = finer, new_hits, new_losses
    return best


def _subspace(scores: Scores, n_candidates: int, task: Task, division: Indices) -> Subspace:
    partition = task.targets.partition(division, scores.sizes)
    merge = indicators(division, len(partition.sizes))
    centres = (merge.T * scores.sizes) @ scores.means / partition.sizes[:, None]
    axes, ideals = scores.axes(merge, centres, partition, task.job.settings)
    fitted, held_out = scores.fitted @ axes.loadings, scores.held_out @ axes.loadings
    subclasses, chance_gain = division[task.segments], policy.chance_gain(n_candidates)
    calibrated = CalibratedClassifier.fit(
        held_out, fitted, subclasses, task.samples.votes, ideals, partition, chance_gain
    )
    centres = centres @ axes.loadings
    return Subspace(division, partition, axes, centres, subclasses, fitted, held_out, calibrated)
