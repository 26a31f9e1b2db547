"""The fit for many rows: tune on a sample, then solve by Nyström from blocks of all rows."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ksda.arrays import Floats, Indices
from ksda.compute.workers import Workers
from ksda.model.block_regression import BlockRegression
from ksda.model.fitting import Fit, subclass_candidates, tune
from ksda.model.landmarks import LandmarkRows, choose_landmarks
from ksda.model.novelty import Novelty
from ksda.model.projection import Projection
from ksda.model.regression import Regression, regress_exactly
from ksda.model.samples import Samples
from ksda.model.sizing import Job, Nystrom, in_float64
from ksda.model.subspace import Subspace, best_subspace
from ksda.rows.annotation import Annotated, Annotator, SubclassFinder
from ksda.rows.blocks import Rows
from ksda.rows.survey import Census, Labeller
from ksda.settings import Settings
from ksda.solvers.iterative import TooCoarse
from ksda.solvers.preconditioner import float32_is_safe
from ksda.subclasses import Partition
from ksda.training import TrainingSet
from ksda.tuning.plan import Plan
from ksda.views import View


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
    samples = Samples.draw(rows, labeller, class_sizes, layout, feature_names, random, workers)
    plan, finder, pilot = _plan(samples.tuning, settings, random, workers)
    member = plan.leader
    if layout.single and not float32_is_safe(
        samples.candidates.X, member, layout.n_landmarks, job.n_rows
    ):
        layout = in_float64(job)
    # Choosing by the labels would flatter the calibration if its rows could be chosen.
    guide = pilot if samples.are_fresh else None

    annotator = Annotator(labeller, finder, samples.fold_dealer)

    def solve(
        view: View, landmarks: LandmarkRows, layout: Nystrom, *, keep: bool
    ) -> BlockRegression:
        annotated = rows.blocks(layout.block_rows, workers).map(annotator)
        n_subclasses = int(finder.counts.sum())
        regression = BlockRegression.solve(
            annotated, landmarks, replace(member, view=view), layout, n_subclasses, keep, workers
        )
        # Folds of whole groups can differ in their labels, which the intercepts would give away.
        return regression.with_common_mean() if rows.has_groups else regression

    # Witnesses that helped to learn the scales must be judged by scales that were blind to them.
    few_have_helped = samples.are_fresh or job.n_rows > 10 * len(samples.tuning)
    blind_views = () if few_have_helped else member.blind_views

    def solve_all(layout: Nystrom) -> tuple[list[BlockRegression], BlockRegression]:
        landmarks = choose_landmarks(samples.candidates, layout.n_landmarks, guide, random, workers)
        blind = [solve(view, landmarks, layout, keep=False) for view in blind_views]
        # A lazy result that pointed at kept blocks would hold the cluster's memory for good.
        return blind, solve(member.view, landmarks, layout, keep=not rows.is_remote)

    solved = None
    with suppress(TooCoarse):  # left before the second try, so that the first's blocks are freed
        solved = solve_all(layout)
    blind, main = solved or solve_all(layout := in_float64(job))
    blocks = rows.blocks(layout.block_rows, workers)

    witnesses = samples.witnesses
    subclasses = finder(witnesses.X, witnesses.labels)
    subspace = Subspace.fit(
        _on_witnesses(main, blind, witnesses, subclasses, workers),
        main.fit.subclass_means(main.sums),
        Partition(finder.counts, main.sums.counts.sum(axis=0).astype(np.intp)),
        subclasses,
        samples.witness_weights(),
        settings,
    )
    return Fit(
        plan,
        subspace,
        Novelty.fit(witnesses, plan.novelty_view, subspace),
        blocks.map(annotator.subclasses).stack(np.empty(0, np.intp), "Subclass labels"),
        _embedding(main, blind, subspace.axes.loadings),
        len(main.landmarks),
    )


def _plan(
    tuning: TrainingSet, settings: Settings, random: np.random.Generator, workers: Workers
) -> tuple[Plan, SubclassFinder, Projection]:
    tuning = tuning.take(np.arange(len(tuning)))  # with its own cache, freed on return
    plan = tune(tuning, settings, random, workers).trimmed(1)
    ordering, partitions = subclass_candidates(tuning, plan, settings, workers)
    partition = partitions[0]
    if len(partitions) > 1:
        partition = best_subspace(tuning, plan, ordering, partitions, settings, workers).partition
    finder = SubclassFinder.of(tuning, plan.leader.view, ordering.labels(partition))
    weights = {replace(plan.leader, blind_views=()): 1.0}
    pilot = regress_exactly(tuning, weights, tuning.class_indicators, workers)
    return plan, finder, Projection(pilot.expansions)


def _on_witnesses(
    main: BlockRegression,
    blind: list[BlockRegression],
    witnesses: TrainingSet,
    subclasses: Indices,
    workers: Workers,
) -> Regression:
    rows = Annotated(witnesses.X, subclasses, witnesses.folds)
    fitted, held_out = main.scores(rows, workers)
    for fold, regression in enumerate(blind):
        own = witnesses.folds == fold
        held_out[own] = regression.scores(rows, workers)[1][own]
    return Regression([main.expansion], fitted, held_out)


def _embedding(main: BlockRegression, blind: list[BlockRegression], loadings: Floats) -> Any:
    if not blind:
        return main.held_out(loadings)
    return sum(regression.held_out(loadings, fold) for fold, regression in enumerate(blind))
