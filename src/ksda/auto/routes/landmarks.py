"""Choosing landmarks: half to cover every class, and half where classes are hard to tell apart."""

from dataclasses import replace
from functools import partial

import numpy as np

from ksda._utils.arrays import Floats, Mask, row_blocks
from ksda._utils.workers import Workers
from ksda.auto import policy
from ksda.auto.samples import Samples
from ksda.core.members import Member, solve_members
from ksda.core.representations.scalings import LazyFeatures
from ksda.core.rows import Rows


def choose_landmarks(
    samples: Samples, leader: Member, count: int, random: np.random.Generator, workers: Workers
) -> tuple[Floats, Floats | None]:
    """Their rows, and how many rows each stands for, if they do not all stand for as many."""
    candidates, tuning = samples.candidates, samples.tuning
    # Choosing by the labels would flatter the calibration, if its own rows could be chosen.
    if not samples.are_apart or count >= len(candidates):
        return candidates.X[_covering(candidates, count, random)], None
    pilot = replace(leader, representation=leader.scaling)
    features_under = partial(LazyFeatures, X=tuning.X)
    (solution,) = solve_members(
        [pilot], features_under, tuning.class_indicators, tuning.folds, workers
    )

    def errors(rows: slice) -> Floats:
        scores = solution.expansion(pilot.scaling(candidates.X[rows]))
        scores[np.arange(len(scores)), candidates.labels[rows]] -= 1
        return np.asarray((scores**2).sum(axis=1))

    chosen = _covering(candidates, count // 2, random)
    difficulty = np.concatenate(workers.map(errors, row_blocks(len(candidates), 256)))
    ranked = np.argsort(np.where(chosen, np.inf, -difficulty), kind="stable")
    hardest = ranked[: count - chosen.sum()]
    chosen[hardest] = True
    # Every hard row is a landmark, and stands for itself. An easy one stands for many.
    is_easy = difficulty < difficulty[hardest].min()
    shares = np.where(is_easy[chosen], is_easy.sum() / max(is_easy[chosen].sum(), 1), 1.0)
    return candidates.X[chosen], shares


def probe_features(member: Member, rows: Rows) -> Floats:
    """Of a few random rows, which show how landmarks like them would behave."""
    return member.scaling(
        rows.X[np.random.default_rng(0).permutation(len(rows))[: policy.PROBE_ROWS]]
    )


def _covering(candidates: Rows, count: int, random: np.random.Generator) -> Mask:
    # A sample keeps two rows of every class, which can be more than were asked for.
    positions = random.permutation(candidates.sample(count, random).positions)[:count]
    return np.isin(candidates.positions, positions)
