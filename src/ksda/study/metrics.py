"""Accuracy, AUC and the like, each with a 95% interval.

Each answer has an influence: roughly, how far it moves the metric. Summing the influences within
each unit (a group, or a row and its copies) gives the variance that a bootstrap of whole units
would find. A row's repeats all lie in its unit, so repeating the folds does not count as more data.

A metric between 0 and 1 then gets Wilson's interval, for the number of independent trials that
would have the same variance: its effective sample size.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats
from scipy.stats.contingency import crosstab
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_curve

from ksda._utils.arrays import Floats, Indices, Mask, indicators

# The share of the folds' inflation that an accuracy needs if it is perfect, and if it is no better
# than guessing. Both were chosen by simulation, on other seeds than benchmarks/coverage.py uses.
_NEEDED_IF_PERFECT, _NEEDED_AT_CHANCE = 0.1, 0.65


@dataclass(frozen=True, eq=False)
class Answers:
    """One entry for each tested row in each repeat. `truth` and `predicted` index `classes`.

    Rows that are not independent, such as those of one subject, share a number in `units`. Classes
    that the model does not know come last, and have no column of `probabilities`. Variances are
    multiplied by `inflation`, which allows for the folds sharing their training rows.
    """

    classes: NDArray[Any]
    rows: Indices
    repeats: Indices
    folds: Indices
    units: Indices
    truth: Indices
    predicted: Indices
    probabilities: Floats | None
    inflation: float = 1.0

    @property
    def hits(self) -> Mask:
        return np.asarray(self.truth == self.predicted)

    @property
    def accuracy(self) -> float:
        return float(self.hits.mean())

    @property
    def n_repeats(self) -> int:
        return int(self.repeats.max()) + 1

    @cached_property
    def scores(self) -> Floats:
        """What ranks the rows for each class. A model without probabilities has only its labels."""
        if self.probabilities is None:
            return indicators(self.predicted, len(self.classes))
        return self.probabilities

    @property
    def by_repeat(self) -> Indices:
        """Repeats × rows: the place of each row's entry in each repeat."""
        return np.lexsort((self.rows, self.repeats)).reshape(self.n_repeats, -1)

    def for_all_classes(self, scores: Floats) -> Floats:
        """With a column of zeros for each class that the model does not know."""
        return np.pad(scores, ((0, 0), (0, len(self.classes) - scores.shape[1])))

    @cached_property
    def scores_within_folds(self) -> Floats | None:
        """Each score as its quantile in its own fold, which makes the folds' models comparable.

        None if there is only one fold, or if some fold has fewer than two units of some class.
        """
        places = self.repeats * (self.folds.max() + 1) + self.folds
        if not places.any():
            return None
        distinct = np.unique(np.c_[self.units, places, self.truth], axis=0)
        if crosstab(distinct[:, 1], distinct[:, 2]).count.min() < 2:
            return None
        ranks = pd.DataFrame(self.scores).groupby(places).rank().to_numpy()
        return np.asarray((ranks - 0.5) / np.bincount(places)[places, None])

    @cached_property
    def class_rows(self) -> Floats:
        """How many rows of each class were tested, not counting repeats."""
        return np.bincount(self.truth, minlength=len(self.classes)) / self.n_repeats

    @property
    def n_tested_classes(self) -> int:
        return int(np.count_nonzero(self.class_rows))

    @cached_property
    def class_units(self) -> Indices:
        count = len(self.classes)
        return np.bincount(np.unique(self.units * count + self.truth) % count, minlength=count)

    @property
    def confusion(self) -> Indices:
        """True × predicted classes."""
        count = len(self.classes)
        pairs = self.truth * count + self.predicted
        return np.bincount(pairs, minlength=count**2).reshape(count, count)

    @property
    def commonest_mistake(self) -> tuple[int, int] | None:
        """The true class and the one that it was taken for. None if all answers are right."""
        mistakes = self.confusion
        np.fill_diagonal(mistakes, 0)
        return divmod(int(mistakes.argmax()), len(mistakes)) if mistakes.any() else None

    @property
    def ranked_classes(self) -> Indices:
        """The classes that have an ROC curve: the model scores them, and some rows are in them
        and some are not."""
        sizes = self.class_rows[: self.scores.shape[1]]
        return np.flatnonzero((sizes > 0) & (sizes < self.class_rows.sum()))

    @property
    def has_groups(self) -> bool:
        """Whether some unit has several rows."""
        return len(np.unique(self.units)) * self.n_repeats < len(self.units)

    def inflation_at(self, accuracy: float) -> float:
        """What the variance of this accuracy is multiplied by.

        The folds' errors go together most where the model follows accidents of the training rows. A
        model that is nearly always right gives the same answers whichever rows it was trained on.
        """
        guessing = 1 / max(self.n_tested_classes, 2)
        needed = np.interp(accuracy, [guessing, 1], [_NEEDED_AT_CHANCE, _NEEDED_IF_PERFECT])
        return float(1 + (self.inflation - 1) * needed)

    def where(self, kept: Mask) -> Self:
        names = ("rows", "repeats", "folds", "units", "truth", "predicted", "probabilities")
        parts = {name: v[kept] for name in names if (v := getattr(self, name)) is not None}
        return replace(self, **parts)


# --- Metrics and their intervals ---

_NORMAL_QUANTILE = float(stats.norm.ppf(0.975))


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


HEADLINES = ("accuracy", "balanced_accuracy", "auc")  # the last needs probabilities
_UNDEFINED = Estimate(np.nan, np.nan, np.nan)


def metric_table(answers: Answers) -> pd.DataFrame:
    whole = headline(answers)
    if answers.probabilities is not None and answers.truth.max() < answers.probabilities.shape[1]:
        whole["log_loss"] = log_loss(answers)
    rows = [(metric, "", *estimate) for metric, estimate in whole.items()]
    for label, name in enumerate(answers.classes.tolist()):
        rows += [(metric, name, *estimate) for metric, estimate in of_class(answers, label).items()]
    return pd.DataFrame(rows, columns=["metric", "class", *Estimate._fields])


def headline(answers: Answers) -> dict[str, Estimate]:
    every = np.ones(len(answers.truth), bool)
    plain = replace(answers, inflation=answers.inflation_at(answers.accuracy))
    even = replace(answers, inflation=answers.inflation_at(balanced_accuracy(answers).value))
    found = {
        "accuracy": rate(plain, answers.hits, every),
        "balanced_accuracy": balanced_accuracy(even),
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

    Each fold has its own model, and some are more confident than others. Ranking all their scores
    together therefore understates the AUC. The interval's upper end is raised to what ranking
    within each fold gives.
    """
    if not len(labels):
        return _UNDEFINED
    pooled = _auc(answers, answers.scores, labels)
    if answers.scores_within_folds is None:
        return pooled
    sharp = _auc(answers, answers.scores_within_folds, labels)
    return pooled._replace(high=max(pooled.high, sharp.high))


def _auc(answers: Answers, by_class: Floats, labels: Indices) -> Estimate:
    """The variance comes from DeLong's placement values."""
    value, influences = 0.0, np.zeros(len(answers.truth))
    for label in labels:
        scores, is_own = by_class[:, label], answers.truth == label
        outranks = _placements(scores[is_own], scores[~is_own])
        is_outranked = 1 - _placements(scores[~is_own], scores[is_own])
        value += outranks.mean() / len(labels)
        for side, shares in ((is_own, outranks), (~is_own, is_outranked)):
            influences[side] += (shares - shares.mean()) / len(shares) / len(labels)

    def size(counts: Floats | Indices) -> float:
        """The effective sample size of this AUC on pure noise, by Mann and Whitney's variance."""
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
    """An interval for the mean of the values. `moved` gives the point a step away from it."""
    variance, quantile = _spread(answers, (values - values.mean()) / len(values))
    half = quantile * (variance * answers.inflation) ** 0.5
    return Estimate(moved(0), moved(-half), moved(half))


def _spread(answers: Answers, influences: Floats) -> tuple[float, float]:
    """The metric's variance, and how many standard errors a 95% interval reaches either way."""
    variance = float(np.sum(np.bincount(answers.units, influences) ** 2))
    count = int(np.count_nonzero(np.bincount(answers.units)))
    if count * answers.n_repeats == len(answers.units):
        return variance, _NORMAL_QUANTILE
    return variance * count / max(count - 1, 1), float(stats.t.ppf(0.975, max(count - 1, 1)))


def _share(
    answers: Answers, value: float, influences: Floats, least: float, most: float
) -> Estimate:
    """Wilson's interval for a metric between 0 and 1, at its effective sample size.

    That size is `least` if all the rows of a unit are right or wrong together, and `most` if they
    are independent.
    """
    variance, quantile = _spread(answers, influences)
    # With few mistakes, the variance cannot show whether the rows of a unit fail together. To be
    # safe, add the variance of one more unit whose rows are all wrong. With many mistakes this
    # hardly matters, and with none the effective size becomes `least`.
    one_unit = 1 / least
    size = min((value * (1 - value) + one_unit) / (variance + one_unit / least), most)
    return Estimate(value, *wilson(value, size / answers.inflation, quantile))


def wilson(share: float, size: float, quantile: float = _NORMAL_QUANTILE) -> tuple[float, float]:
    pull = quantile**2 / size
    middle = (share + pull / 2) / (1 + pull)
    half = (pull * (share * (1 - share) + pull / 4)) ** 0.5 / (1 + pull)
    return float(np.clip(middle - half, 0, share)), float(np.clip(middle + half, share, 1))


# --- The points of curves ---

_MOST_POINTS = 2000


def roc_points(is_own: Mask, scores: Floats) -> Floats:
    return _thinned(np.column_stack(roc_curve(is_own, scores)[:2]))


def precision_points(is_own: Mask, scores: Floats) -> Floats:
    """As steps, since precision is not linear between thresholds."""
    precision, recall, _ = precision_recall_curve(is_own, scores, drop_intermediate=True)
    recall, precision = _thinned(np.column_stack([recall, precision])).T
    return np.column_stack([np.repeat(recall, 2)[1:], np.repeat(precision, 2)[:-1]])


def _thinned(points: Floats) -> Floats:
    kept = np.unique(np.linspace(0, len(points) - 1, _MOST_POINTS).round().astype(int))
    return np.asarray(points[kept])


def average_precision(answers: Answers, label: int) -> float:
    return float(average_precision_score(answers.truth == label, answers.scores[:, label]))


def calibration_points(
    confidence: Floats, hits: Mask, n_units: int
) -> list[tuple[float, Estimate]]:
    """For each tenth of the range of confidence, its mean and the share of right answers.

    The intervals count each unit once, however many rows it has.
    """
    bins, points = np.minimum(confidence * 10, 9).astype(int), []
    for own in (bins == index for index in np.unique(bins)):
        share, size = hits[own].mean(), n_units / len(hits) * own.sum()
        points.append((confidence[own].mean(), Estimate(share, *wilson(share, size))))
    return points
