"""Accuracy, AUC and the like, each with a 95% interval.

Every metric is close to a sum of one influence for each answer. Summing those within each unit
gives the variance that resampling whole units would. A row's repeats share its unit, so they add
no rows. A share then gets Wilson's interval, at the sample size that has this variance.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from ksda._utils.arrays import Floats, Indices, Mask
from ksda.study.answers import Answers

_NORMAL_QUANTILE = float(stats.norm.ppf(0.975))


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


_UNDEFINED = Estimate(np.nan, np.nan, np.nan)


def metric_table(answers: Answers) -> pd.DataFrame:
    rows = [(metric, name, *estimate) for metric, name, estimate in _estimates(answers)]
    return pd.DataFrame(rows, columns=["metric", "class", *Estimate._fields])


def _estimates(answers: Answers) -> Iterator[tuple[str, object, Estimate]]:
    yield from ((metric, "", estimate) for metric, estimate in headline(answers).items())
    if answers.probabilities is not None and answers.truth.max() < answers.probabilities.shape[1]:
        yield "log_loss", "", log_loss(answers)
    for label, name in enumerate(answers.classes.tolist()):
        for metric, estimate in of_class(answers, label).items():
            yield metric, name, estimate


def headline(answers: Answers) -> dict[str, Estimate]:
    found = {
        "accuracy": rate(answers, answers.hits, np.ones(len(answers.truth), bool)),
        "balanced_accuracy": balanced_accuracy(answers),
    }
    if answers.probabilities is not None:
        found["auc"] = auc(answers, answers.ranked_classes)
    return found


def of_class(answers: Answers, label: int) -> dict[str, Estimate]:
    is_own, is_given = answers.truth == label, answers.predicted == label
    found = {
        "sensitivity": rate(answers, is_given, is_own),
        "specificity": rate(answers, ~is_given, ~is_own),
        "precision": rate(answers, is_own, is_given),
    }
    if answers.probabilities is not None:
        found["auc"] = auc(answers, np.intersect1d(answers.ranked_classes, label))
    return found


def rate(answers: Answers, hits: Mask, among: Mask) -> Estimate:
    if not among.any():
        return _UNDEFINED
    value, count = float(hits[among].mean()), int(among.sum())
    n_rows = count / answers.n_repeats
    n_units = min(int(np.count_nonzero(np.bincount(answers.units[among]))), n_rows)
    return _share(answers, value, among * (hits - value) / count, n_units, n_rows)


def balanced_accuracy(answers: Answers) -> Estimate:
    present, truth = answers.class_rows > 0, answers.truth
    counts = np.bincount(truth).clip(1)
    rates = np.bincount(truth, answers.hits) / counts
    influences = (answers.hits - rates[truth]) / counts[truth] / present.sum()
    sizes = (answers.class_units, answers.class_rows)
    least, most = (present.sum() ** 2 / np.sum(1 / each[present]) for each in sizes)
    return _share(answers, float(rates.sum() / present.sum()), influences, least, most)


def auc(answers: Answers, labels: Indices) -> Estimate:
    """The mean over these classes, each against all other rows.

    Pooling the folds' scores tends to blur them, so the interval reaches as high as it would on
    ranks within folds.
    """
    if not len(labels):
        return _UNDEFINED
    pooled = _auc(answers, answers.scores, labels)
    if answers.scores_within_folds is None:
        return pooled
    sharp = _auc(answers, answers.scores_within_folds, labels)
    return pooled._replace(high=max(pooled.high, sharp.high))


def _auc(answers: Answers, by_class: Floats, labels: Indices) -> Estimate:
    """The influences are DeLong's."""
    value, influences = 0.0, np.zeros(len(answers.truth))
    for label in labels:
        scores, is_own = by_class[:, label], answers.truth == label
        outranks = _placements(scores[is_own], scores[~is_own])
        is_outranked = 1 - _placements(scores[~is_own], scores[is_own])
        value += outranks.mean() / len(labels)
        for side, shares in ((is_own, outranks), (~is_own, is_outranked)):
            influences[side] += (shares - shares.mean()) / len(shares) / len(labels)

    def size(counts: Floats | Indices) -> float:
        """That of a share which varies as this AUC does on noise, by Mann and Whitney's formula."""
        own, total = counts[labels], counts.sum()
        pairs = len(labels) * max(len(labels) - 1, 1)  # one class's scores follow from the others'
        return float(pairs / np.sum((total + 1) / (3 * own * (total - own))))

    least, most = size(answers.class_units), size(answers.class_rows)
    return _share(answers, min(float(value), 1.0), influences, least, most)


def _placements(scores: Floats, others: Floats) -> Floats:
    """The share of the others below each score, with ties counting half."""
    ordered = np.sort(others)
    below = np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")
    return np.asarray(below / (2 * len(others)))


def log_loss(answers: Answers) -> Estimate:
    """Its interval is on a log scale, since a few confident mistakes skew it."""
    least = np.finfo(float).eps  # as scikit-learn clips
    own = answers.scores[np.arange(len(answers.truth)), answers.truth]
    losses = -np.log(own.clip(least, 1 - least))
    value = float(losses.mean())
    return _around(answers, losses, lambda step: value * float(np.exp(step / value)))


def accuracy_gain(answers: Answers, rival: Answers) -> Estimate:
    """How much more often these answers are right than another model's for the same rows."""
    gains = answers.hits - 1.0 * rival.hits
    return _around(answers, gains, lambda step: float(np.clip(gains.mean() + step, -1, 1)))


def _around(answers: Answers, values: Floats, moved: Callable[[float], float]) -> Estimate:
    variance, quantile = _spread(answers, (values - values.mean()) / len(values))
    half = quantile * (variance * answers.inflation) ** 0.5
    return Estimate(moved(0), moved(-half), moved(half))


def _spread(answers: Answers, influences: Floats) -> tuple[float, float]:
    """The variance of their sum over units, and how many standard errors reach 97.5%."""
    variance = float(np.sum(np.bincount(answers.units, influences) ** 2))
    count = int(np.count_nonzero(np.bincount(answers.units)))
    if count * answers.n_repeats == len(answers.units):
        return variance, _NORMAL_QUANTILE
    return variance * count / max(count - 1, 1), float(stats.t.ppf(0.975, max(count - 1, 1)))


def _share(
    answers: Answers, value: float, influences: Floats, least: float, most: float
) -> Estimate:
    """`least` is the sample size if each unit errs as one, and `most` if no two rows do."""
    variance, quantile = _spread(answers, influences)
    # A few mistakes cannot show that rows err apart, so one unit's worth is assumed to err as one.
    doubt = 1 / least
    size = min((value * (1 - value) + doubt) / (variance + doubt / least), most)
    return Estimate(value, *wilson(value, size / answers.inflation, quantile))


def wilson(share: float, size: float, quantile: float = _NORMAL_QUANTILE) -> tuple[float, float]:
    pull = quantile**2 / size
    middle = (share + pull / 2) / (1 + pull)
    half = (pull * (share * (1 - share) + pull / 4)) ** 0.5 / (1 + pull)
    return float(np.clip(middle - half, 0, share)), float(np.clip(middle + half, share, 1))
