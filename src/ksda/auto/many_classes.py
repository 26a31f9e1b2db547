"""For many small classes, LDA replaces the stack if it clearly does better."""

from dataclasses import replace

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

    def trial(alpha: float) -> tuple[float, float, Floats, float, Floats]:
        distances = discriminant.held_out_distances(alpha)
        sharpness, losses = _log_losses(discriminant.held_out_logits(distances), rows)
        return rows.votes @ losses, alpha, distances, sharpness, losses

    alphas = [ridge * discriminant.mean_scatter for ridge in policy.DISCRIMINANT_RIDGES]
    trials = task.cache.workers.map(trial, alphas)
    _, alpha, distances, sharpness, losses = min(trials, key=lambda each: each[0])
    gain, error = rows.mean_and_error(stack_losses - losses)
    guesses = (each.argmax(axis=1) for each in (discriminant.held_out_logits(distances), stacked))
    hits, stack_hits = (rows.votes @ (each == rows.labels) for each in guesses)
    if gain <= 2 * error + policy.DISCRIMINANT_GAIN or hits < stack_hits:
        return weights, solved
    member, solution = (
        Member(scaling, Linear(), alpha),
        discriminant.solution(alpha, distances, sharpness),
    )
    own = replace(task.scores_of(member, solution, rows.labels), are_probabilities=True)
    return {member: 1.0}, {member: own}


def _is_worth_trying(task: Task) -> bool:
    job, settings, rows = task.job, task.job.settings, task.samples.calibration
    is_free = settings.is_open and settings.alpha is None and settings.n_neighbors is None
    is_plain = task.targets.count == job.n_classes and len(settings.blocks) == 1
    is_held = rows is task.samples.candidates and len(rows) == job.n_rows
    is_small = job.n_rows <= policy.FEW_ROWS and rows.X.size <= policy.FEW_VALUES
    has_many = job.n_classes >= max(policy.MANY_CLASSES, job.n_rows / policy.SMALL_CLASS_ROWS)
    can_judge = np.count_nonzero(rows.votes) > job.n_rows / 2
    return (
        is_free
        and is_plain
        and is_held
        and is_small
        and has_many
        and can_judge
        and not settings.is_quick
    )


def _log_losses(scores: Floats, rows: Rows) -> tuple[float, Floats]:
    """The likeliest factor that turns the scores into logits, and each row's loss under it."""
    (factor,), losses = logit_weights(scores[None], rows.class_indicators, rows.votes, ridge=0.0)
    return float(factor), losses
