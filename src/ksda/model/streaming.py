"""The fit for many rows: tune on a sample, then solve by Nyström from blocks of all rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ksda.arrays import Floats, Indices, row_blocks
from ksda.compute.workers import Workers
from ksda.model.fitting import Fit, subclass_candidates, tune
from ksda.model.novelty import Novelty
from ksda.model.regression import Regression, not_positive_definite
from ksda.model.samples import Samples
from ksda.model.sizing import DIRECT_LANDMARKS, Job, Nystrom, choose_layout
from ksda.model.subspace import Subspace, best_subspace
from ksda.rows.annotation import Annotated, Annotator, SubclassFinder
from ksda.rows.blocks import Blocks, Rows
from ksda.rows.survey import Census, Labeller
from ksda.settings import Settings
from ksda.solvers.direct import solve_directly
from ksda.solvers.iterative import float32_is_safe, solve_iteratively
from ksda.solvers.members import Expansion, Member
from ksda.solvers.nystrom import KernelBlock, Landmarks, NystromFit, Sums
from ksda.subclasses import Partition
from ksda.training import TrainingSet
from ksda.tuning.plan import Plan
from ksda.views import View


@dataclass(frozen=True, eq=False)
class _Solved:
    """One view's models. `blocks` gives its kernel blocks again, from memory if they were kept."""

    landmarks: Landmarks
    fit: NystromFit
    sums: Sums
    blocks: Blocks[KernelBlock]


def fit_by_blocks(
    rows: Rows,
    census: Census,
    job: Job,
    layout: Nystrom,
    feature_names: Any,
    random: np.random.Generator,
    workers: Workers,
) -> Fit:
    (classes, class_sizes), settings = census, job.settings
    labeller = Labeller(classes, int(random.integers(2**31)))
    blocks = rows.blocks(layout.block_rows, workers)
    samples = Samples.draw(
        blocks, labeller, class_sizes, layout, rows.has_groups, feature_names, random
    )
    plan, finder = _plan(samples.tuning, settings, random, workers)
    member, n_subclasses = plan.leader, int(finder.counts.sum())
    layout = _with_safe_precision(layout, job, samples.landmarks, member)
    landmarks = samples.landmarks.sample(layout.n_landmarks, random)

    annotator = Annotator(labeller, finder, samples.fold_dealer)
    annotated = rows.blocks(layout.block_rows, workers).map(annotator)

    def solve(view: View, keep: bool) -> _Solved:
        return _solve(
            annotated, landmarks, replace(member, view=view), layout, n_subclasses, keep, workers
        )

    # Witnesses that helped to learn the scales must be judged by scales that were blind to them.
    blind = [] if samples.are_fresh else [solve(view, False) for view in member.blind_views]
    # A lazy result that pointed at kept blocks would hold the cluster's memory for good.
    main = solve(member.view, not rows.is_remote)

    witnesses = samples.witnesses
    subclasses = finder(witnesses.X, witnesses.labels)
    fitted, held_out = _witness_scores(main, witnesses, subclasses, layout, workers)
    for fold, solved in enumerate(blind):
        own = witnesses.folds == fold
        held_out[own] = _witness_scores(solved, witnesses, subclasses, layout, workers)[1][own]
    coefficients = main.fit.coefficients[0].T
    intercept = main.fit.intercepts[0] - main.landmarks.offset @ coefficients
    expansion = Expansion(
        member.view, member.kernel, member.view(landmarks.X), coefficients, intercept
    )
    subspace = Subspace.fit(
        Regression([expansion], fitted, held_out),
        main.fit.subclass_means(main.sums),
        Partition(finder.counts, main.sums.counts.sum(axis=0).astype(np.intp)),
        subclasses,
        samples.witness_weights(class_sizes),
        settings,
    )

    embedding = _embedding(main, blind, subspace.axes.loadings)
    subclass_labels = blocks.map(annotator.subclasses).stack(np.empty(0, np.intp), "Labelling")
    novelty = Novelty.fit(witnesses, plan.novelty_view, subspace)
    return Fit(plan, subspace, novelty, subclass_labels, embedding, len(landmarks))


def _plan(
    tuning: TrainingSet, settings: Settings, random: np.random.Generator, workers: Workers
) -> tuple[Plan, SubclassFinder]:
    tuning = tuning.take(np.arange(len(tuning)))  # its own cache, freed on return
    plan = tune(tuning, settings, random, workers).trimmed(1)
    ordering, partitions = subclass_candidates(tuning, plan, settings, workers)
    if len(partitions) > 1:
        partitions = [
            best_subspace(tuning, plan, ordering, partitions, settings, workers).partition
        ]
    return plan, SubclassFinder.of(tuning, plan.leader.view, ordering.labels(partitions[0]))


def _with_safe_precision(
    layout: Nystrom, job: Job, landmarks: TrainingSet, member: Member
) -> Nystrom:
    """A kernel too smooth for float32 has few directions, so it needs few landmarks too."""
    if not layout.single or float32_is_safe(
        landmarks.X, member.view, member.kernel, member.alpha, job.n_rows
    ):
        return layout
    settings = replace(job.settings, solver="nystrom")
    doubled = choose_layout(
        replace(job, settings=settings), float32=False, most_landmarks=DIRECT_LANDMARKS
    )
    assert isinstance(doubled, Nystrom)
    return doubled


def _solve(
    rows: Blocks[Annotated],
    landmark_rows: TrainingSet,
    member: Member,
    layout: Nystrom,
    n_subclasses: int,
    keep: bool,
    workers: Workers,
) -> _Solved:
    dtype = np.float32 if layout.single else np.float64
    landmarks = Landmarks.of(landmark_rows.X, member.view, member.kernel, dtype)
    lazy = rows.map(landmarks)
    blocks = lazy.kept("Kernel blocks") if layout.keep_blocks else lazy
    solver = solve_iteratively if layout.iterative else solve_directly
    try:
        fit, sums = solver(blocks, landmarks, member.alpha, n_subclasses, workers)
    except np.linalg.LinAlgError:
        raise not_positive_definite(member) from None
    return _Solved(landmarks, fit, sums, blocks if keep else lazy)


def _witness_scores(
    solved: _Solved, witnesses: TrainingSet, subclasses: Indices, layout: Nystrom, workers: Workers
) -> tuple[Floats, Floats]:
    def score(rows: slice) -> tuple[Floats, Floats]:
        annotated = Annotated(witnesses.X[rows], subclasses[rows], witnesses.folds[rows])
        return solved.fit.scores(solved.landmarks(annotated))

    scores = workers.map(score, row_blocks(len(witnesses), min(layout.block_rows, 512)))
    return np.vstack([pair[0] for pair in scores]), np.vstack([pair[1] for pair in scores])


def _embedding(main: _Solved, blind: list[_Solved], loadings: Floats) -> Any:
    """Every row's held-out projection: a NumPy array, or a lazy one if the rows are Dask's."""

    def project(solved: _Solved, fold: int | None) -> Any:
        held_out = partial(_held_out, solved.fit.times(loadings), fold)
        return solved.blocks.map(held_out).stack(loadings, "Held-out projections")

    if not blind:
        return project(main, None)
    return sum(project(solved, fold) for fold, solved in enumerate(blind))


def _held_out(fit: NystromFit, only_fold: int | None, block: KernelBlock) -> Floats:
    scores = fit.scores(block)[1]
    return scores if only_fold is None else scores * (block.folds == only_fold)[:, None]
