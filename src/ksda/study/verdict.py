"""Whether the classes separate: whether held-out rows are ranked better than by luck."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from ksda._utils.arrays import Floats, Indices, Mask
from ksda.study.answers import Answers
from ksda.study.fitting import balanced_accuracy

SHUFFLES = 999
_ROWS_A_CLASS_SHUFFLED = 2000
LEVEL = 0.05
# Folds share training rows, so luck reaches further than a test on independent predictions allows.
# At this level about 3% of studies of noise pass.
_LEVEL_ACROSS_FOLDS = 0.003
_FEW_UNITS = 16
FEWEST_UNITS = 5  # for a class to have a say
# Below this ratio of errors to those of guessing, classes separate well; below the next, partly.
_WELL, _PARTLY = 0.15, 0.6


@dataclass(frozen=True)
class Finding:
    """`level` is the p-value at which separation counts as found. `too_small` had no say.

    `n_refits` counts the whole tests on shuffled labels, if those decided.
    """

    verdict: str
    separates: bool
    level: float | None
    too_small: list[str]
    permutation_p_value: float | None = None
    n_refits: int = 0


def judge(answers: Answers, by_chance: Sequence[float] = ()) -> Finding:
    """`by_chance` holds `ranking_score` for each whole test on shuffled labels."""
    is_judged = _judged_classes(answers)
    too_small = [str(name) for name in answers.classes[~is_judged & (answers.class_rows > 0)]]
    if is_judged.sum() < 2:
        return Finding("With one class, separation cannot be judged.", False, None, too_small)
    p_value = _p_value(ranking_score(answers), by_chance) if by_chance else None
    answers = answers.where(is_judged[answers.truth])
    n_refits = len(by_chance) if 1 / (len(by_chance) + 1) <= LEVEL else 0
    if p_value is not None and n_refits:
        separates, level = p_value <= LEVEL, LEVEL
    else:
        separates, level = _beats_shuffles(answers)
    verdict = _how_well(answers) if separates else "No separation was found."
    return Finding(verdict, separates, level, too_small, p_value, n_refits)


def ranking_score(answers: Answers) -> float:
    """The mean AUC of the classes that have a say."""
    ranks, truth, _ = _ranks(answers.where(_judged_classes(answers)[answers.truth]))
    return _mean_auc(ranks, truth)


def _judged_classes(answers: Answers) -> Mask:
    """Those with enough units, unless most rows are in smaller classes."""
    is_large = answers.class_units >= FEWEST_UNITS
    if is_large.sum() >= 2 and 2 * answers.class_rows[is_large].sum() >= answers.class_rows.sum():
        return is_large
    return answers.class_units > 0


def _ranks(answers: Answers) -> tuple[Floats, Indices, Indices]:
    """Each row's rank for each class, averaged over the repeats; its class; and its unit."""
    by_repeat = np.lexsort((answers.rows, answers.repeats)).reshape(answers.n_repeats, -1)
    truth, random = answers.truth[by_repeat[0]], np.random.default_rng(0)
    members = (np.flatnonzero(truth == label) for label in np.unique(truth))
    kept = np.concatenate([random.permutation(own)[:_ROWS_A_CLASS_SHUFFLED] for own in members])
    scores = answers.scores if answers.scores_within_folds is None else answers.scores_within_folds
    scores = np.pad(scores, ((0, 0), (0, len(answers.classes) - scores.shape[1])))
    ranks = np.mean([rankdata(scores[rows], axis=0) for rows in by_repeat[:, kept]], axis=0)
    return ranks, truth[kept], np.unique(answers.units[by_repeat[0, kept]], return_inverse=True)[1]


def _mean_auc(ranks: Floats, labels: Indices) -> float:
    sums, sizes = np.bincount(labels, ranks[np.arange(len(labels)), labels]), np.bincount(labels)
    sums, sizes = sums[sizes > 0], sizes[sizes > 0]
    return float(np.mean((sums / sizes - (sizes + 1) / 2) / (len(labels) - sizes)))


def _beats_shuffles(answers: Answers) -> tuple[bool, float]:
    (ranks, truth, units), random = _ranks(answers), np.random.default_rng(0)

    def p_value(ranks: Floats) -> float:
        by_chance = [_mean_auc(ranks, shuffled(truth, units, random)) for _ in range(SHUFFLES)]
        return _p_value(_mean_auc(ranks, truth), by_chance)

    level = LEVEL if answers.inflation == 1 else _LEVEL_ACROSS_FOLDS
    if units.max() + 1 < _FEW_UNITS:  # even perfect predictions might not reach a strict level
        perfect = rankdata(truth[:, None] == np.arange(ranks.shape[1]), axis=0)
        level = min(max(2 * p_value(perfect), level), LEVEL)
    return p_value(ranks) <= level, level


def _how_well(answers: Answers) -> str:
    """By balanced accuracy, also with the classes' shares divided out: a rare one seldom wins."""
    sizes = answers.class_rows[: answers.scores.shape[1]]
    evened = (answers.scores / np.where(sizes > 0, sizes, np.inf)).argmax(axis=1)
    best = max(
        balanced_accuracy(answers.truth, answers.truth == each)
        for each in (answers.predicted, evened)
    )
    errors = (1 - best) / (1 - 1 / np.count_nonzero(answers.class_rows))
    if errors < _WELL:
        return "The classes separate well."
    if errors < _PARTLY:
        return "The classes separate in part."
    return "The classes differ, but overlap heavily."


def shuffled(labels: Indices, units: Indices, random: np.random.Generator) -> Indices:
    """Units of a single class swap labels whole. Within any other, the rows do."""
    if len(np.unique(units)) == len(units):
        return random.permutation(labels)
    of_unit = np.zeros(units.max() + 1, np.intp)
    of_unit[units] = labels
    is_pure = (np.bincount(units, of_unit[units] != labels) == 0) & (np.bincount(units) > 0)
    of_unit[is_pure] = random.permutation(of_unit[is_pure])
    if is_pure.all():
        return of_unit[units]
    within = np.empty_like(labels)
    within[np.argsort(units, kind="stable")] = labels[
        np.lexsort((random.random(len(units)), units))
    ]
    return np.where(is_pure[units], of_unit[units], within)


def _p_value(score: float, by_chance: Sequence[float]) -> float:
    return (1 + sum(other >= score - 1e-12 for other in by_chance)) / (1 + len(by_chance))
