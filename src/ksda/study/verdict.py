"""Whether the classes separate: whether held-out rows are ranked better than by chance."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import pandas as pd
from scipy import stats

from ksda._utils.arrays import Floats, Indices, Mask
from ksda.data.design import Exchange
from ksda.data.sets import FEWEST_BATCHES, are_mixed
from ksda.study.metrics import Answers, auc, balanced_accuracy

SHUFFLES = 999
_ROWS_A_CLASS_SHUFFLED = 2000
LEVEL = 0.05
# The shuffle test assumes independent predictions, but folds share training rows, so at 0.05 it
# would too often find separation in noise. At this stricter level about 3% of such studies pass.
_LEVEL_ACROSS_FOLDS = 0.003
_NEAR_MISS = 0.1  # a p-value up to this is worded as a hint, though it is no finding
_FEW_UNITS = 16
FEWEST_UNITS = 5  # a smaller class is left out of the verdict
# The error rate as a share of that of guessing. Below the first, the classes separate well; below
# the second, in part.
_WELL, _PARTLY = 0.15, 0.6


class Grade(Enum):
    WELL = auto()
    IN_PART = auto()
    OVERLAP = auto()
    NOTHING = auto()
    UNSTEADY = auto()  # the rows are ranked well in some batches, but the batches disagree
    REVERSED = auto()  # a new batch's rows are ranked clearly worse than by chance
    ONE_CLASS = auto()  # so there was nothing to test


@dataclass(frozen=True)
class Finding:
    """The verdict, and how it was reached.

    `level` is the p-value at or below which separation counts as found. `too_small` names the
    classes that were left out. `n_refits` is how often the whole study was repeated on shuffled
    labels, or 0 if that test did not decide the verdict. `p_value` is that of the test which did.
    """

    grade: Grade
    level: float | None
    too_small: list[str]
    permutation_p_value: float | None = None
    n_refits: int = 0
    p_value: float | None = None

    @property
    def separates(self) -> bool:
        return self.grade in (Grade.WELL, Grade.IN_PART, Grade.OVERLAP)

    @property
    def is_near_miss(self) -> bool:
        """Whether shuffled labels seldom do as well, though too often to claim a separation."""
        return (
            self.grade is Grade.NOTHING and self.p_value is not None and self.p_value <= _NEAR_MISS
        )


def judge(
    answers: Answers, by_chance: Sequence[float] = (), *, is_new_batch: bool = False
) -> Finding:
    """`by_chance` holds the `ranking_score` of each repeat of the study on shuffled labels."""
    is_judged = _judged_classes(answers)
    too_small = [str(name) for name in answers.classes[~is_judged & (answers.class_rows > 0)]]
    if is_judged.sum() < 2:
        return Finding(Grade.ONE_CLASS, None, too_small)
    of_refits = _p_value(ranking_score(answers), by_chance) if by_chance else None
    answers = answers.where(is_judged[answers.truth])
    n_refits = len(by_chance) if 1 / (len(by_chance) + 1) <= LEVEL else 0
    if of_refits is not None and n_refits:
        p_value, p_of_worse, level = of_refits, 1.0, LEVEL
    else:
        p_value, p_of_worse, level = _against_shuffles(answers)
    # Cross-validation often ranks noise worse than chance, so only a new batch can show a reversal.
    if is_new_batch and p_of_worse <= LEVEL / 2:
        grade = Grade.REVERSED
    elif p_value > level:
        grade = Grade.NOTHING
    else:
        grade = _how_well(answers) if _batches_agree(answers) else Grade.UNSTEADY
    return Finding(grade, level, too_small, of_refits, n_refits, p_value)


def ranking_score(answers: Answers) -> float:
    """The mean AUC of the classes that are large enough to judge."""
    ranks, truth, _ = _ranks(answers.where(_judged_classes(answers)[answers.truth]))
    return _mean_auc(ranks, truth)


def _judged_classes(answers: Answers) -> Mask:
    """The classes with enough units. If most rows are in smaller classes, all are judged."""
    is_large = answers.class_units >= FEWEST_UNITS
    if is_large.sum() >= 2 and 2 * answers.class_rows[is_large].sum() >= answers.class_rows.sum():
        return is_large
    return answers.class_units > 0


def _ranks(answers: Answers) -> tuple[Floats, Indices, Exchange]:
    """Each row's rank for each class, averaged over the repeats; its class; and what may swap.

    A row is ranked within its batch, if that has several classes. Batches differ in any case.
    """
    by_repeat = answers.by_repeat
    truth, random = answers.truth[by_repeat[0]], np.random.default_rng(0)
    members = (np.flatnonzero(truth == label) for label in np.unique(truth))
    kept = np.concatenate([random.permutation(own)[:_ROWS_A_CLASS_SHUFFLED] for own in members])
    truth, first = truth[kept], by_repeat[0, kept]
    batches = None if answers.batches is None else answers.batches[first]
    strata = np.zeros_like(kept) if batches is None else are_mixed(batches, truth) * (batches + 1)
    scores = answers.scores if answers.scores_within_folds is None else answers.scores_within_folds
    scores = answers.for_all_classes(scores)
    ranks = [pd.DataFrame(scores[rows]).groupby(strata).rank() for rows in by_repeat[:, kept]]
    # The ranks of each batch are stretched to the range that those of all rows would have.
    ranks = (np.mean(ranks, axis=0) - 0.5) * (len(kept) / np.bincount(strata)[strata, None]) + 0.5
    return ranks, truth, Exchange.of(truth, answers.units[first], batches)


def _mean_auc(ranks: Floats, labels: Indices) -> float:
    sums, sizes = np.bincount(labels, ranks[np.arange(len(labels)), labels]), np.bincount(labels)
    sums, sizes = sums[sizes > 0], sizes[sizes > 0]
    return float(np.mean((sums / sizes - (sizes + 1) / 2) / (len(labels) - sizes)))


def _against_shuffles(answers: Answers) -> tuple[float, float, float]:
    """How often shuffled labels suit the scores as well, and as badly; and the level to use."""
    (ranks, truth, exchange), random = _ranks(answers), np.random.default_rng(0)

    def p_values(ranks: Floats) -> tuple[float, float]:
        by_chance = [_mean_auc(ranks, exchange.shuffled(random)) for _ in range(SHUFFLES)]
        score = _mean_auc(ranks, truth)
        return _p_value(score, by_chance), _p_value(-score, [-other for other in by_chance])

    level = LEVEL if answers.inflation == 1 else _LEVEL_ACROSS_FOLDS
    # With few units even perfect predictions might not reach the strict level, so it is eased.
    if answers.n_units < _FEW_UNITS:
        perfect = stats.rankdata(truth[:, None] == np.arange(ranks.shape[1]), axis=0)
        level = min(max(2 * p_values(perfect)[0], level), LEVEL)
    return *p_values(ranks), level


def _batches_agree(answers: Answers) -> bool:
    """Whether the batches that were held out are ranked better than chance, by a one-sided t test.

    The shuffles ask only whether these batches are. If the classes differ in another way in each,
    a model is right in some and wrong in others, and promises nothing for the next.
    """
    if answers.batches is None or answers.is_within:
        return True
    # Ranks within batches can be right while the batches' shifts turn the pooled ones around.
    if auc(answers, answers.ranked_classes).value <= 0.5:
        return False
    parts = (answers.where(answers.batches == batch) for batch in np.unique(answers.batches))
    areas = [auc(part, part.ranked_classes).value for part in parts if len(part.ranked_classes)]
    if len(areas) < FEWEST_BATCHES:
        return True
    margin = stats.t.isf(LEVEL, len(areas) - 1) * stats.sem(areas)
    return bool(np.mean(areas) - 0.5 > margin)


def _how_well(answers: Answers) -> Grade:
    """Grade the separation by the balanced accuracy, as it is shown: to a tenth of a percent."""
    errors = (1 - round(balanced_accuracy(answers).value, 3)) / (1 - answers.chance)
    if errors < _WELL:
        return Grade.WELL
    return Grade.IN_PART if errors < _PARTLY else Grade.OVERLAP


def _p_value(score: float, by_chance: Sequence[float]) -> float:
    return (1 + sum(other >= score - 1e-12 for other in by_chance)) / (1 + len(by_chance))
