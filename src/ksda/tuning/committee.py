"""The default: a few kernels on a few views of the features, averaged by their held-out loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ksda.compute.workers import Workers
from ksda.kernels.functions import Kernel
from ksda.settings import Settings
from ksda.solvers.members import Member
from ksda.training import TrainingSet
from ksda.tuning.candidates import CandidateTuner
from ksda.tuning.feature_scales import ScaleLearner
from ksda.tuning.judge import Judge
from ksda.tuning.named import fixed_view
from ksda.tuning.plan import Plan, Record
from ksda.views import Columns, View

# Manhattan distances have no matrix-product form, so they are too slow on wide data.
_WIDEST_FOR_LAPLACIAN = 100
_TEMPERATURE = 1.0
_LEAST_WEIGHT = 0.1
_CLEAR_GAIN = 0.85


@dataclass(frozen=True)
class Recipe:
    """The parts of the search. benchmarks/ablation.py takes them away one at a time."""

    homoscedastic_start: bool = True
    rough_kernel: bool = True
    views: tuple[Callable[[Columns], View], ...] = (
        Columns.robust,
        Columns.ranged,
        Columns.original,
    )
    learning_rounds: tuple[int, ...] = (2, 3, 6)
    most_members: int = 5


RECIPE = Recipe()


def plan_committee(
    data: TrainingSet, settings: Settings, random: np.random.Generator, workers: Workers
) -> Plan:
    columns, record, judge = Columns(data.X), Record(), Judge(data, workers)
    tuner = CandidateTuner(judge, settings)
    scaling = settings.feature_scaling
    if scaling in (None, "learned"):
        views = [make(columns) for make in RECIPE.views]
    else:
        views = [fixed_view(columns, settings)]

    members = []
    for kernel in _kernels(settings, int(columns.varies.sum())):
        start = tuner.start(views[0], kernel)
        if kernel.family == "rbf" and settings.sigma is None and RECIPE.homoscedastic_start:
            start = tuner.at_homoscedastic_width(start, random, record)
        members += _across_views(tuner, start, views[1:])
    if scaling == "learned":
        members = [_with_learned_scales(tuner, judge.best(members))]
    elif scaling is None and RECIPE.learning_rounds and columns.varies.sum() > 1:
        members.append(_with_learned_scales(tuner, judge.best(members)))

    weights = _weigh(judge, members)
    record.add_members(judge.losses)
    return Plan(weights, columns.ranged() if len(views) > 1 else views[0], record)


def _kernels(settings: Settings, n_features: int) -> list[Kernel]:
    if settings.kernel is not None:
        return [Kernel(settings.kernel)]
    if not RECIPE.rough_kernel:
        return [Kernel("rbf")]
    rough = "laplacian" if n_features <= _WIDEST_FOR_LAPLACIAN else "exponential"
    return [Kernel("rbf"), Kernel(rough)]


def _across_views(tuner: CandidateTuner, start: Member, other_views: list[View]) -> list[Member]:
    """Tune on the first view and carry the result to the others; tune again only a new best."""
    tuned = tuner.tune(start)
    members = [tuned, *(tuner.moved(tuned, view) for view in other_views)]
    best = tuner.judge.best(members)
    return [tuner.tune(m) if m is best and m is not tuned else m for m in members]


def _with_learned_scales(tuner: CandidateTuner, parent: Member) -> Member:
    """Learn scales for as long as held-out rows say that they help."""
    judge = tuner.judge
    learner = ScaleLearner(judge.data, parent.view, judge.workers)
    tried, previous = [], parent
    for rounds in RECIPE.learning_rounds:
        view, blind_views = learner.advance(rounds)
        member = replace(tuner.moved(previous, view), blind_views=blind_views)
        before, after = judge([previous, member])
        if after < _CLEAR_GAIN * before:  # so different a space wants its own σ and α
            member = tuner.tune(member)
        for blind in blind_views:
            judge.data.forget(blind)
        tried.append(member)
        if after > 0.97 * before:
            break
        previous = member
    best = judge.best(tried)
    mildest, least = judge([tried[0], best])
    # Weak features that a sample can do without are still of use to the full data.
    return tried[0] if judge.data.is_sample and least > _CLEAR_GAIN * mildest else best


def _weigh(judge: Judge, members: list[Member]) -> dict[Member, float]:
    """Weights that fall off with the excess loss, faster when more rows measure it."""
    losses = np.array(judge(members))
    if not np.isfinite(losses).any():
        return {members[0]: 1.0}
    excess = (losses + 1e-9) / (losses.min() + 1e-9) - 1
    weights = np.exp(-excess * math.sqrt(max(judge.data.holdout.weights.sum(), 1)) / _TEMPERATURE)
    weights = weights.round(2)  # so that rounding error in the losses does not reach the model
    kept = np.argsort(-weights, kind="stable")[: RECIPE.most_members]
    kept = kept[weights[kept] >= _LEAST_WEIGHT]
    return {members[index]: float(weights[index] / weights[kept].sum()) for index in kept}
