"""Accuracy, AUC and the like, each with a 95% interval.

Each answer has an influence: roughly, how far it moves the metric. Summing the influences within
each unit (a group, or a row and its copies) gives the variance that a bootstrap of whole units
would find. A row's repeats all lie in its unit, so repeating the folds does not count as more data.

A metric between 0 and 1 then gets Wilson's interval, for the number of independent trials that
would have the same variance: its effective sample size. Where whole batches were tested, a new one
may differ from them all, so the interval is widened to a t interval over the batches.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, stats
from scipy.special import expit, logit
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_curve

from ksda._utils.arrays import Floats, Indices, Mask, indicators
from ksda.data.design import Design
from ksda.data.sets import FEWEST_BATCHES, are_mixed, as_codes, combined, count_units, first_rows

# The share of the folds' inflation that an accuracy needs if it is perfect, and if it is no better
# than guessing. Both were chosen by simulation, on other seeds than benchmarks/coverage.py uses.
_NEEDED_IF_PERFECT, _NEEDED_AT_CHANCE = 0.1, 0.65
# So were these: the share that an AUC needs over whole batches or pairs, and what a row of a pair
# can be worth at most, in independent rows.
_NEEDED_IN_A_DESIGN, _PAIRS_WORTH = 0.3, 2
_BY_ANSWER = "rows", "repeats", "folds", "units", "truth", "predicted", "probabilities", "novelty"


@dataclass(frozen=True, eq=False)
class Answers:
    """One entry for each tested row in each repeat. `truth` and `predicted` index `classes`.

    Rows that are not independent, such as those of one subject, share a number in `units`. Classes
    that the model does not know come last, and have no column of `probabilities`. Variances are
    multiplied by `inflation`, which allows for the folds sharing their training rows. The `design`
    has an entry for each answer too.
    """

    classes: NDArray[Any]
    rows: Indices
    repeats: Indices
    folds: Indices
    units: Indices
    truth: Indices
    predicted: Indices
    probabilities: Floats | None = None
    novelty: Floats | None = None  # as a multiple of the threshold of the model that answered
    inflation: float = 1.0
    design: Design = field(default_factory=Design)

    @cached_property
    def batches(self) -> Indices | None:
        return self.design.batch_numbers

    @property
    def is_within(self) -> bool:
        return self.design.is_within

    @cached_property
    def weights(self) -> Floats:
        """How much each answer counts. The mean is 1."""
        return self.design.weights(self.truth)

    @cached_property
    def strata(self) -> Indices:
        """Only rows that share a number here are ranked against each other."""
        return as_codes(self.design.batches) if self.is_within else np.zeros_like(self.truth)

    @property
    def chance(self) -> float:
        """The balanced accuracy of a guess, which may go by the batch but by nothing else."""
        shares = self._shares_by_stratum
        return float(np.sum((shares / shares.sum(axis=0)).max(axis=1)) / shares.shape[1])

    @property
    def majority(self) -> float:
        """The accuracy of always naming the largest class, of the batch if they are apart."""
        return float(self._shares_by_stratum.max(axis=1).sum())

    @cached_property
    def _shares_by_stratum(self) -> Floats:
        places = self.strata, as_codes(self.truth)
        return np.asarray(sparse.coo_array((self.weights, places)).toarray() / len(self.truth))

    @property
    def hits(self) -> Mask:
        return np.asarray(self.truth == self.predicted)

    @property
    def accuracy(self) -> float:
        return float(np.average(self.hits, weights=self.weights))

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
        places = combined(self.repeats, self.folds)
        if not places.any() or count_units(places, self.truth, self.units).min() < 2:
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
        rows = first_rows(combined(self.units, self.truth))
        return np.bincount(self.truth[rows], minlength=len(self.classes))

    @property
    def confusion(self) -> Indices:
        """True × predicted classes. Weighted counts are rounded."""
        counts = np.zeros((len(self.classes), len(self.classes)))
        np.add.at(counts, (self.truth, self.predicted), self.weights)
        return np.asarray(counts.round().astype(np.intp))

    @property
    def mistakes(self) -> list[tuple[int, int, int]]:
        """Each true class with one that it was taken for, and how often, the commonest first."""
        counts = self.confusion
        np.fill_diagonal(counts, 0)
        found = [(truth, given, counts[truth, given]) for truth, given in np.argwhere(counts)]
        return sorted(found, key=lambda mistake: -mistake[2])

    @property
    def ranked_classes(self) -> Indices:
        """The classes that have an ROC curve: the model scores them, and some rows are in them
        and some are not."""
        sizes = self.class_rows[: self.scores.shape[1]]
        return np.flatnonzero((sizes > 0) & (sizes < self.class_rows.sum()))

    @property
    def has_groups(self) -> bool:
        """Whether some unit has several rows."""
        return self.n_units * self.n_repeats < len(self.units)

    @cached_property
    def has_pairs(self) -> bool:
        """Whether many of the units have rows of several classes."""
        return bool(np.mean(are_mixed(self.units, self.truth)) >= _LEAST_PAIRED)

    @property
    def n_units(self) -> int:
        return len(np.unique(self.units))

    def inflation_at(self, accuracy: float) -> float:
        """What the variance of this accuracy is multiplied by.

        The folds' errors go together most where the model follows accidents of the training rows. A
        model that is nearly always right gives the same answers whichever rows it was trained on.
        """
        if self.design.is_paired:  # there each mistake counts twice, however few there are
            return self.inflation
        guessing = 1 / max(self.n_tested_classes, 2)
        needed = np.interp(accuracy, [guessing, 1], [_NEEDED_AT_CHANCE, _NEEDED_IF_PERFECT])
        return float(1 + (self.inflation - 1) * needed)

    @property
    def inflation_of_auc(self) -> float:
        """Batches get an interval of their own besides, and pairs keep every fold even."""
        design = self.design
        is_steady = design.holds_batches_out or (self.has_pairs and not design.is_paired)
        return 1 + (self.inflation - 1) * (_NEEDED_IN_A_DESIGN if is_steady else 1)

    def where(self, kept: Mask | Indices) -> Self:
        taken = {name: own[kept] for name in _BY_ANSWER if (own := vars(self)[name]) is not None}
        return replace(self, design=self.design.take(kept), **taken)


def inflation_of(folds: Indices) -> float:
    """Each fold's test rows also train the other folds, so the folds' errors are correlated.

    Nadeau and Bengio (2003) allow for that with 1/K + 1/(K − 1) in place of 1/K.
    """
    count = int(folds.max()) + 1
    return 1.0 if count == 1 else 1 + count / (count - 1)


# --- Metrics and their intervals ---

_NORMAL_QUANTILE = float(stats.norm.ppf(0.975))


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


Figures = dict[tuple[Any, ...], Estimate]
HEADLINES = ("accuracy", "balanced_accuracy", "auc")  # the last needs probabilities
_UNDEFINED = Estimate(np.nan, np.nan, np.nan)
_LEAST_PAIRED = 0.25  # the share of rows whose subjects have several classes, in a study of pairs
_TINY = 1e-300


def as_table(figures: Figures, keys: Sequence[str] = ("metric", "class")) -> pd.DataFrame:
    """A row for each figure, with columns of these names for the parts of its key."""
    rows = [(*key, *estimate) for key, estimate in figures.items()]
    return pd.DataFrame(rows, columns=[*keys, *Estimate._fields])


def figures_of(answers: Answers, further: dict[str, Estimate] | None = None) -> Figures:
    """By metric and class, which is empty for all rows. `further` holds other metrics of those."""
    whole = headline(answers)
    if answers.probabilities is not None and answers.truth.max() < answers.probabilities.shape[1]:
        least = np.finfo(float).eps  # as scikit-learn clips
        chances = answers.scores[np.arange(len(answers.truth)), answers.truth]
        whole["log_loss"] = mean_loss(answers, -np.log(chances.clip(least, 1 - least)))
    if pairs := pairs_ranked_right(answers):
        whole["pairs_ranked_right"] = pairs
    whole |= further or {}
    figures: Figures = {(metric, ""): estimate for metric, estimate in whole.items()}
    for label, name in enumerate(answers.classes.tolist()):
        figures |= {(metric, name): own for metric, own in of_class(answers, label).items()}
    return figures


def headline(answers: Answers) -> dict[str, Estimate]:
    plain = replace(answers, inflation=answers.inflation_at(answers.accuracy))
    even = replace(answers, inflation=answers.inflation_at(balanced_accuracy(answers).value))
    accuracy = rate(plain, answers.hits, np.ones(len(answers.truth), bool))
    found = {"accuracy": accuracy, "balanced_accuracy": balanced_accuracy(even)}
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
    shares = among * answers.weights / answers.weights[among].sum()
    value = float(np.average(hits[among], weights=answers.weights[among]))
    n_rows = among.sum() / answers.n_repeats
    n_units = min(int(np.count_nonzero(np.bincount(answers.units[among]))), n_rows)
    return _share(answers, value, shares * (hits - value), np.array([n_units, n_rows]), among)


def balanced_accuracy(answers: Answers) -> Estimate:
    present, truth = answers.class_rows > 0, answers.truth
    totals = np.bincount(truth, answers.weights).clip(_TINY)
    shares = answers.weights / totals[truth]
    rates = np.bincount(truth, answers.weights * answers.hits) / totals
    influences = shares * (answers.hits - rates[truth]) / present.sum()
    counts = np.array([answers.class_units, answers.class_rows])[:, present]
    sizes = present.sum() ** 2 / np.sum(1 / counts, axis=1)
    return _share(answers, float(rates.sum() / present.sum()), influences, sizes)


def auc(answers: Answers, labels: Indices) -> Estimate:
    """The mean over these classes, each against all other rows.

    Each fold has its own model, and some are more confident than others. Ranking all their scores
    together therefore understates the AUC. The interval's upper end is raised to what ranking
    within each fold gives.
    """
    answers = replace(answers, inflation=answers.inflation_of_auc)
    pooled = _auc(answers, answers.scores, labels, answers.strata)
    if answers.scores_within_folds is None or np.isnan(pooled.value):
        return pooled
    sharp = _auc(answers, answers.scores_within_folds, labels, answers.strata)
    return pooled._replace(high=max(pooled.high, sharp.high))


def auc_within(answers: Answers, values: Indices) -> Estimate | None:
    """The AUC among rows that share one of these values. None if no value has two classes."""
    strata = combined(values, answers.strata)
    is_compared = are_mixed(strata, answers.truth)
    if not is_compared.any():
        return None
    own = answers.where(is_compared)
    found = _auc(own, own.scores, own.ranked_classes, as_codes(strata[is_compared]))
    return None if np.isnan(found.value) else found


def pairs_ranked_right(answers: Answers) -> Estimate | None:
    """How often a subject's sample of a class scores above its others. None if few have several."""
    if not answers.has_pairs:
        return None
    return auc_within(answers, combined(answers.units, answers.repeats))


def _auc(answers: Answers, by_class: Floats, labels: Indices, strata: Indices) -> Estimate:
    """Rows are ranked within their strata. The variance comes from DeLong's placement values."""
    areas = {c: _area(by_class[:, c], answers.truth == c, strata, answers.weights) for c in labels}
    found = {label: area for label, area in areas.items() if area is not None}
    if not found:
        return _UNDEFINED
    value, influences = (np.mean(each, axis=0) for each in zip(*found.values(), strict=True))
    # The effective sample sizes of this AUC on pure noise, by Mann and Whitney's variance.
    counts = np.array([answers.class_units, answers.class_rows])
    own, total = counts[:, list(found)], counts.sum(axis=1, keepdims=True)
    pairs = len(found) * max(len(found) - 1, 1)  # one class's scores follow from the others'
    sizes = pairs / np.sum((total + strata.max() + 1) / (3 * own * (total - own)), axis=1)
    return _share(answers, float(np.clip(value, 0, 1)), influences, sizes)


def _area(
    scores: Floats, is_own: Mask, strata: Indices, weights: Floats
) -> tuple[float, Floats] | None:
    """One class's AUC, and each row's influence on it. None if no stratum has both sides."""
    weights = weights * are_mixed(strata, is_own)
    own, others = weights * is_own, weights * ~is_own
    if not own.any():
        return None
    places = combined(strata, as_codes(scores))  # in order, stratum by stratum

    def share_below(side: Floats) -> Floats:
        """For each row, how much of this side of its stratum scores lower. Ties count half."""
        tied, totals = np.bincount(places, side), np.bincount(strata, side)
        below = (np.cumsum(tied) - tied / 2)[places] - (np.cumsum(totals) - totals)[strata]
        return np.asarray(below / totals.clip(_TINY)[strata])

    outranks, is_outranked = share_below(others), 1 - share_below(own)
    value = float(own @ outranks / own.sum())
    # A stratum counts by its rows of the class, and its other rows share that much between them.
    sizes = np.bincount(strata, own)
    of_stratum = (np.bincount(strata, own * outranks) / sizes.clip(_TINY))[strata]
    others = others * (sizes / np.bincount(strata, others).clip(_TINY))[strata]
    return value, (own * (outranks - value) + others * (is_outranked - of_stratum)) / own.sum()


def mean_loss(answers: Answers, losses: Floats, most: float = np.inf) -> Estimate:
    """Its interval is on a log scale, since a few confident mistakes skew it."""
    value, half = mean_of(answers, losses)
    factor = float(np.exp(min(half / (value or 1), 50)))
    return Estimate(value, value / factor, min(value * factor, max(value, most)))


def accuracy_gain(answers: Answers, rival: Answers) -> Estimate:
    """How much more often these answers are right than another model's, on the rival's rows."""
    answers = answers.where(np.isin(answers.rows, rival.rows))
    value, half = mean_of(answers, answers.hits - 1.0 * rival.hits)
    return Estimate(value, max(value - half, -1), min(value + half, 1))


def mean_of(answers: Answers, values: Floats) -> tuple[float, float]:
    """The mean of a value for each answer, and how far its interval reaches either way."""
    mean = float(np.average(values, weights=answers.weights))
    influences = answers.weights * (values - mean) / len(values)
    variance, quantile = _spread(answers, influences)
    half = quantile * (variance * answers.inflation) ** 0.5
    return mean, max(half, _reach_over_batches(answers, influences))


def _spread(answers: Answers, influences: Floats) -> tuple[float, float]:
    """The metric's variance, and how many standard errors a 95% interval reaches either way."""
    variance = float(np.sum(np.bincount(answers.units, influences) ** 2))
    count = int(np.count_nonzero(np.bincount(answers.units)))
    if count * answers.n_repeats == len(answers.units):
        return variance, _NORMAL_QUANTILE
    return variance * count / max(count - 1, 1), float(stats.t.ppf(0.975, max(count - 1, 1)))


def _reach_over_batches(answers: Answers, influences: Floats, among: Mask | None = None) -> float:
    """Half of a t interval over whole batches; 0 if there are too few, or they are not compared.

    It is the jackknife's, so for batches of one size it is that of their own figures.
    """
    if answers.batches is None or answers.is_within:
        return 0.0
    sizes = np.bincount(answers.batches, among)
    count = np.count_nonzero(sizes)
    if count < FEWEST_BATCHES:
        return 0.0
    moves = np.bincount(answers.batches, influences) / (1 - sizes / sizes.sum())
    return float(stats.t.ppf(0.975, count - 1) * np.sqrt(np.sum(moves**2) * (count - 1) / count))


def _share(
    answers: Answers, value: float, influences: Floats, sizes: Floats, among: Mask | None = None
) -> Estimate:
    """Wilson's interval for a metric between 0 and 1, at its effective sample size.

    That lies between two `sizes`: the least, if all the rows of a unit are right or wrong together,
    and the most, if they are independent. The metric may rest on only the rows that it is `among`.
    """
    variance, quantile = _spread(answers, influences)
    # Rows of unequal weight are worth fewer rows, by Kish's formula.
    among = None if among is None or among.all() else among
    weights = answers.weights if among is None else answers.weights[among]
    least, most = sizes * weights.mean() ** 2 / np.mean(weights**2)
    if answers.design.is_paired:  # a subject's changes mirror each other, and fail together
        least = min(least, answers.n_units)
    elif answers.has_pairs and among is None:
        # What sets a subject apart helps its sample of one class as much as it harms the other's.
        # So pairs can be worth more than as many independent rows.
        least, most = _PAIRS_WORTH * least, _PAIRS_WORTH * most
    # With few mistakes, the variance cannot show whether the rows of a unit fail together. To be
    # safe, add the variance of one more unit whose rows are all wrong. With many mistakes this
    # hardly matters, and with none the effective size becomes `least`.
    one_unit = 1 / least
    size = min((value * (1 - value) + one_unit) / (variance + one_unit / least), most)
    low, high = wilson(value, size / answers.inflation, quantile)
    if 0 < value < 1:  # on the logit scale, so that the interval stays between 0 and 1
        reach = _reach_over_batches(answers, influences, among) / (value * (1 - value))
        low, high = min(low, expit(logit(value) - reach)), max(high, expit(logit(value) + reach))
    return Estimate(value, float(low), float(high))


def wilson(share: float, size: float, quantile: float = _NORMAL_QUANTILE) -> tuple[float, float]:
    pull = quantile**2 / size
    middle = (share + pull / 2) / (1 + pull)
    half = (pull * (share * (1 - share) + pull / 4)) ** 0.5 / (1 + pull)
    return float(np.clip(middle - half, 0, share)), float(np.clip(middle + half, share, 1))


# --- The points of curves ---

_MOST_POINTS = 2000


def roc_points(answers: Answers, label: int) -> Floats:
    """Within batches it is the mean of their own curves, so that its area is the AUC."""
    is_own, strata = answers.truth == label, answers.strata
    curves, sizes = [], []
    for stratum in np.unique(strata[are_mixed(strata, is_own)]):
        rows = strata == stratum
        scores, weights = answers.scores[rows, label], answers.weights[rows]
        curves.append(np.column_stack(roc_curve(is_own[rows], scores, sample_weight=weights)[:2]))
        sizes.append(weights @ is_own[rows])
    return mean_curve(curves, sizes)


def mean_curve(curves: list[Floats], weights: list[float] | None = None) -> Floats:
    """The mean sensitivity of these ROC curves at each specificity."""
    if len(curves) == 1:
        return _few_enough(curves[0])
    across = np.linspace(0, 1, _MOST_POINTS)
    up = np.average([np.interp(across, *curve.T) for curve in curves], axis=0, weights=weights)
    return np.vstack([[0, 0], np.column_stack([across, up])])


def precision_points(answers: Answers, label: int) -> Floats:
    """As steps, since precision is not linear between thresholds."""
    precision, recall, _ = precision_recall_curve(
        answers.truth == label,
        answers.scores[:, label],
        sample_weight=answers.weights,
        drop_intermediate=True,
    )
    recall, precision = _few_enough(np.column_stack([recall, precision])).T
    return np.column_stack([np.repeat(recall, 2)[1:], np.repeat(precision, 2)[:-1]])


def _few_enough(points: Floats) -> Floats:
    kept = np.unique(np.linspace(0, len(points) - 1, _MOST_POINTS).round().astype(int))
    return np.asarray(points[kept])


def average_precision(answers: Answers, label: int) -> float:
    is_own, scores = answers.truth == label, answers.scores[:, label]
    return float(average_precision_score(is_own, scores, sample_weight=answers.weights))


def calibration_points(
    confidence: Floats, hits: Mask, n_units: int, weights: Floats | None = None
) -> list[tuple[float, Estimate]]:
    """For each tenth of the range of confidence, its mean and the share of right answers.

    The intervals count each unit once, however many rows it has.
    """
    bins, points = np.minimum(confidence * 10, 9).astype(int), []
    weights = np.ones(len(hits)) if weights is None else weights
    for own in (bins == index for index in np.unique(bins)):
        place, share = np.average([confidence[own], hits[own]], axis=1, weights=weights[own])
        size = n_units / len(hits) * weights[own].sum() ** 2 / np.sum(weights[own] ** 2)
        points.append((place, Estimate(share, *wilson(min(share, 1), size))))
    return points
