"""The discriminant subspace for a division into subclasses, and the choice among divisions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from ksda._utils.arrays import Floats, Indices, indicators
from ksda.classifiers.calibrated import CalibratedClassifier
from ksda.solvers.base import Problem, Solution
from ksda.subclasses.axes import Axes
from ksda.subclasses.ordering import Partition
from ksda.tuning import policy
from ksda.tuning.plan import Plan


@dataclass(frozen=True, eq=False)
class Subspace:
    """`loadings` turns the ensemble's scores into projections.

    `subclasses`, `weights`, `fitted` and `held_out` are those of the calibration rows.
    """

    division: Indices
    partition: Partition
    loadings: Floats
    variance_ratios: Floats
    centres: Floats
    subclasses: Indices
    weights: Floats | None
    fitted: Floats
    held_out: Floats
    calibrated: CalibratedClassifier

    @property
    def labels(self) -> Indices:
        return self.partition.classes[self.subclasses]

    def held_out_results(self) -> tuple[Floats, Floats]:
        """Whether each row is classed correctly, and its log loss."""
        logs, labels = log_softmax(self.calibrated.logits(self.held_out), axis=1), self.labels
        return 1.0 * (logs.argmax(axis=1) == labels), -logs[np.arange(len(labels)), labels]


def best_subspace(solutions: list[Solution], plan: Plan, problem: Problem) -> Subspace:
    """Add subclasses for as long as they clearly help on held-out rows."""
    settings, weights = problem.job.settings, problem.samples.weights
    sizes, eigenvalues = solutions[0].sizes, solutions[0].eigenvalues
    fitted, held_out, means = (
        np.tensordot(list(plan.weights.values()), [getattr(each, name) for each in solutions], 1)
        for name in ("fitted", "held_out", "means")
    )

    def subspace(division: Indices) -> Subspace:
        partition = problem.targets.partition(division, sizes)
        merge = indicators(division, len(partition.sizes))
        centres = (merge.T * sizes) @ means / partition.sizes[:, None]
        if eigenvalues is None:
            axes = Axes.fit(centres @ merge, fitted @ merge, partition, settings.priors)
            ideals, ratios = (axes := axes.leading(settings.n_components)).loadings, axes.ratios
            loadings = merge @ ideals
        else:
            ideals, ratios = centres, eigenvalues / eigenvalues.sum()
            loadings = np.eye(len(ratios))
        subclasses, own, blind = division[problem.segments], fitted @ loadings, held_out @ loadings
        calibrated = CalibratedClassifier.fit(
            blind, own, subclasses, weights, ideals, partition, plan.luck
        )
        centres, given = centres @ loadings, problem.samples.calibration.weights
        return Subspace(
            division,
            partition,
            loadings,
            ratios,
            centres,
            subclasses,
            given,
            own,
            blind,
            calibrated,
        )

    first, *others = problem.targets.divisions
    best = subspace(first)
    if not others or not weights.any():
        return best
    hits, losses = best.held_out_results()
    plan.record.add_partition(plan.leader, best.partition, np.average(losses, weights=weights))
    for finer in map(subspace, others):
        new_hits, new_losses = finer.held_out_results()
        loss = np.average(new_losses, weights=weights)
        plan.record.add_partition(plan.leader, finer.partition, loss)
        gain, error = problem.samples.calibration.holdout.mean_and_error(losses - new_losses)
        if weights @ (new_hits - hits) < -1e-9 or gain <= 2 * error + policy.SUBCLASS_GAIN:
            break
        best, hits, losses = finer, new_hits, new_losses
    return best
