"""Choosing among the divisions into subclasses, once the members are solved."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ksda._utils.arrays import Indices, indicators
from ksda.auto import policy
from ksda.auto.plan import Plan
from ksda.auto.routes.base import Scores, Task
from ksda.core.calibration import CalibratedClassifier, design_effect
from ksda.core.discriminant import Axes
from ksda.core.model.subspace import Subspace


def best_subspace(solved: list[Scores], plan: Plan, task: Task) -> Subspace:
    """Add subclasses for as long as they clearly help on held-out rows."""
    subspace, votes = partial(_subspace, _sum(solved, plan), plan, task), task.samples.votes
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


def on_same_axes(whole: Subspace, solved: list[Scores], plan: Plan, task: Task) -> Subspace:
    """The subspace of other members. It is calibrated anew, but the axes keep their meaning."""
    return _subspace(_sum(solved, plan), plan, task, whole.division, whole.axes)


def _sum(solved: list[Scores], plan: Plan) -> Scores:
    sums: dict[str, Any] = {
        name: np.tensordot(list(plan.weights.values()), [getattr(each, name) for each in solved], 1)
        for name in ("fitted", "held_out", "means")
    }
    return replace(solved[0], **sums)


def _subspace(
    scores: Scores, plan: Plan, task: Task, division: Indices, axes: Axes | None = None
) -> Subspace:
    partition = task.targets.partition(division, scores.sizes)
    merge = indicators(division, len(partition.sizes))
    centres = (merge.T * scores.sizes) @ scores.means / partition.sizes[:, None]
    if axes is None:
        axes, ideals = scores.axes(merge, centres, partition, task.job.settings)
    else:
        ideals = axes.loadings[merge.argmax(axis=0)]
    fitted, held_out = scores.fitted @ axes.loadings, scores.held_out @ axes.loadings
    subclasses, chance_gain = division[task.segments], policy.chance_gain(len(plan.candidates))
    rows, votes = task.samples.calibration, task.samples.votes
    if not rows.units_are_copies:  # copies share one vote already
        votes = votes / design_effect(held_out, ideals[subclasses], votes, rows.folds.units)
    calibrated = CalibratedClassifier.fit(
        held_out,
        fitted,
        subclasses,
        votes,
        ideals,
        partition,
        chance_gain,
        scores.are_probabilities,
    )
    centres = centres @ axes.loadings
    return Subspace(division, partition, axes, centres, subclasses, fitted, held_out, calibrated)
