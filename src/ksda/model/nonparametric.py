"""KNDA's fit: tune as KDA does, then find nonparametric axes with and without each fold."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import svd

from ksda.arrays import Floats, Indices, row_blocks
from ksda.axes import Axes, axis_signs
from ksda.classifiers.calibrated import CalibratedClassifier
from ksda.compute.workers import Workers
from ksda.holdout import sparing_classes, without_floods
from ksda.linear.eigenproblem import class_means
from ksda.model.fitting import Fit, exact_fit, training_set, tune
from ksda.model.novelty import Novelty
from ksda.model.projection import Projection
from ksda.model.regression import Regression
from ksda.model.samples import Samples
from ksda.model.sizing import Neighbourly
from ksda.model.subspace import Subspace
from ksda.rows.annotation import FoldDealer
from ksda.rows.blocks import Block, Rows
from ksda.rows.survey import Census, Labeller
from ksda.settings import Settings
from ksda.solvers.members import Member
from ksda.solvers.nonparametric import solve_nonparametric
from ksda.subclasses import Ordering
from ksda.training import N_FOLDS, TrainingSet
from ksda.validation import as_numbers

_BLOCK_ROWS = 512


def fit_nonparametric(
    rows: Rows,
    census: Census,
    settings: Settings,
    layout: Neighbourly,
    feature_names: Any,
    random: np.random.Generator,
    workers: Workers,
) -> Fit:
    classes, class_sizes = census
    if layout.n_landmarks == rows.shape[0]:
        data = training_set(rows.gather(), classes, settings, feature_names, random)
        plan = tune(data.sample(layout.tuning_rows, random), settings, random, workers).trimmed(1)
        subspace, _ = _subspace(data, data, data.holdout.weights, plan.leader, settings, workers)
        return exact_fit(data, plan, subspace)

    # Finding neighbours is quadratic in the rows, so the axes come from a sample.
    labeller = Labeller(classes, int(random.integers(2**31)))
    samples = Samples.draw(rows, labeller, class_sizes, layout, feature_names, random, workers)
    data, landmarks = samples.witnesses, samples.candidates.sample(layout.n_landmarks, random)
    plan = tune(data.sample(layout.tuning_rows, random), settings, random, workers).trimmed(1)
    weights = samples.witness_weights()
    subspace, by_fold = _subspace(data, landmarks, weights, plan.leader, settings, workers)
    blocks = rows.blocks(layout.block_rows, workers)
    held_out = blocks.map(partial(_held_out, by_fold, samples.fold_dealer, labeller))
    return Fit(
        plan,
        subspace,
        Novelty.fit(data, plan.novelty_view, subspace),
        blocks.map(labeller.labels).stack(np.empty(0, np.intp), "Subclass labels"),
        held_out.stack(subspace.centres, "Held-out projections"),
        len(landmarks),
    )


def _subspace(
    data: TrainingSet,
    landmarks: TrainingSet,
    weights: Floats,
    member: Member,
    settings: Settings,
    workers: Workers,
) -> tuple[Subspace, list[Projection]]:
    """The subspace, and for each fold a projection onto it that never saw the fold's labels."""
    partition = Ordering.whole_classes(data.class_sizes).cut(1)
    with workers.progress.stage("Solving"):
        expansion, fitted, values = solve_nonparametric(data, landmarks, member, settings, workers)
    usable = without_floods(data.X, data.labels)
    centres = class_means(fitted[usable], data.labels[usable])
    signs = axis_signs(centres, partition)
    centres *= signs
    expansion, fitted = expansion.times(np.diag(signs)), fitted * signs

    by_fold = []
    for fold in workers.progress.track(range(N_FOLDS), N_FOLDS, "Holding out"):
        kept = np.flatnonzero(~sparing_classes(data.folds == fold, data.labels))
        train = data.take(kept)
        blind = replace(member, view=member.blind_views[fold]) if member.blind_views else member
        term, own, _ = solve_nonparametric(
            train, train if landmarks is data else landmarks, blind, settings, workers
        )
        counted = without_floods(train.X, train.labels)
        turn = _turn(own[counted], fitted[kept][counted], train.labels[counted], centres)
        by_fold.append(Projection([term.times(turn)]))
    held_out = _by_fold(by_fold, data.X, data.folds)

    calibrated = CalibratedClassifier.fit(
        held_out, fitted, data.labels, weights, centres, partition
    )
    projected, axes = (
        Regression([expansion], fitted, held_out),
        Axes(centres, values / values.sum()),
    )
    return Subspace(partition, data.labels, axes, projected, centres, calibrated), by_fold


def _turn(own: Floats, fitted: Floats, labels: Indices, centres: Floats) -> Floats:
    """Rotate a fold's axes onto the full fit's, by the rows that both saw.

    The full fit's centres lean towards each held-out row. So the span of the fold's own centres is
    laid on theirs, and nothing else may reach it.
    """
    roots = np.sqrt(np.bincount(labels))[:, None]
    left, strengths, right = svd((roots * class_means(own, labels)).T @ (roots * centres))
    rank = min(int(np.sum(strengths > 1e-10 * strengths[0])), len(centres) - 1)
    turn = left[:, :rank] @ right[:rank]
    if rank < len(strengths):
        inner, _, outer = svd(
            (own @ left[:, rank:]).T @ fitted @ right[rank:].T, full_matrices=False
        )
        turn += left[:, rank:] @ inner @ outer @ right[rank:]
    turned = own @ turn
    return np.asarray(turn * np.vdot(turned, fitted) / max(np.vdot(turned, turned), 1e-300))


def _by_fold(projections: list[Projection], X: Floats, folds: Indices) -> Floats:
    projected = np.empty((len(X), len(projections[0].expansions[0].intercept)))
    for fold, projection in enumerate(projections):
        rows = np.flatnonzero(folds == fold)
        for block in row_blocks(len(rows), _BLOCK_ROWS):
            projected[rows[block]] = projection(X[rows[block]])
    return projected


def _held_out(
    projections: list[Projection], dealer: FoldDealer, labeller: Labeller, block: Block
) -> Floats:
    block = replace(block, X=as_numbers(block.X))
    return _by_fold(projections, block.X, dealer(block, labeller))
