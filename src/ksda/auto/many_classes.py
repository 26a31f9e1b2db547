"""For many small classes, LDA replaces the stack if it clearly does better."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ksda._utils.arrays import Floats
from ksda.auto import policy
from ksda.auto.routes.base import Scores, Task
from ksda.core.kernels.plain import Linear
from ksda.core.linear_discriminant import LinearDiscriminant
from ksda.core.members import Member
from ksda.core.representations.scalings import ColumnStatistics
from ksda.core.rows import Rows
from ksda.core.stacking import logit_weights


class _Trial(NamedTuple):
    """LDA at one ridge. The arrays are of held-out rows."""

    alpha: float
    distances: Floats
    logits: Floats
    sharpness: float
    losses: Floats


def with_linear_discriminant(
    weights: dict[Member, float], solved: dict[Member, Scores], task: Task
) -> tuple[dict[Member, float], dict[Member, Scores]]:
    """The weights and the solved members, which are those given unless LDA is better."""
    if not _is_worth_trying(task):
        return weights, solved
    rows, scores = task.samples.calibration, [task.class_scores(solved[m]) for m in weights]
    stacked = np.tensordot(list(weights.values()), scores, 1)
    stack_losses = _log_losses(stacked, rows)[1]
    if np.average(stack_losses, weights=rows.votes) < 2 * policy.DISCRIMINANT_GAIN:
        return weights, solved
    scaling = replace(ColumnStatistics(rows.X).standard(), name="linear discriminant")
    discriminant = LinearDiscriminant(scaling(rows.X), rows.labels, rows.folds)

    def trial(ridge: float) -> _Trial | None:
        alpha = ridge * discriminant.mean_scatter
        try:
            distances = discriminant.held_out_distances(alpha)
        except np.linalg.LinAlgError:  # too small a ridge for float64
            return None
        logits = discriminant.held_out_logits(distances)
        return _Trial(alpha, distances, logits, *_log_losses(logits, rows))

    trials = filter(None, task.cache.workers.map(trial, policy.DISCRIMINANT_RIDGES))
    best = min(trials, key=lambda each: float(rows.votes @ each.losses))
    gain, error = rows.mean_and_error(stack_losses - best.losses)
    hits, stack_hits = (
        rows.votes @ (s.argmax(axis=1) == rows.labels) for s in (best.logits, stacked)
    )
    if gain <= 2 * error + policy.DISCRIMINANT_GAIN or hits < stack_hits:
        return weights, solved
    member = Member(scaling, Linear(), best.alpha)
    solution = discriminant.solution(best.alpha, best.distances, best.sharpness)
    own = replace(task.scores_of(member, solution, rows.labels), are_probabilities=True)
    return {member: 1.0}, {member: own}


def _is_worth_trying(task: Task) -> bool:
    job, settings, rows = task.job, task.job.settings, task.samples.calibration
    is_free = settings.is_open and settings.alpha is None and not settings.is_quick
    # KNDA's neighbours, subclasses, blocks and a few chosen axes all need a regression's scores.
    is_plain = task.targets.count == job.n_classes and len(settings.blocks) == 1
    is_plain &= settings.n_neighbors is None and not settings.may_need_subclasses
    is_held = rows is task.samples.candidates and len(rows) == job.n_rows
    is_small = job.n_rows <= policy.FEW_ROWS and rows.X.size <= policy.FEW_VALUES
    has_many = job.n_classes >= max(policy.MANY_CLASSES, job.n_rows / policy.SMALL_CLASS_ROWS)
    can_judge = np.count_nonzero(rows.votes) > job.n_rows / 2
    return all((is_free, is_plain, is_held, is_small, has_many, can_judge))


def _log_losses(scores: Floats, rows: Rows) -> tuple[float, Floats]:
    """The likeliest factor that turns the scores into logits, and each row's loss under it."""
    (factor,), losses = logit_weights(scores[None], rows.class_indicators, rows.votes, ridge=0.0)
    return float(factor), losses
