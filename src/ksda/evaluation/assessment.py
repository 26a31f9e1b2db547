"""Accuracy on rows that neither fitting nor tuning has seen, and how far it can be trusted."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from ksda._utils.arrays import Floats, Indices
from ksda._utils.progress import Progress
from ksda.data.folds import Split, make_splits
from ksda.evaluation.fitting import balanced_accuracy, copies

_FOLDS = 5
# With this many rows one fold measures accuracy well enough.
_ROWS_FOR_ONE_FOLD = 5000
_SHUFFLES = 999
_ROWS_SHUFFLED = 20_000
# Folds share training rows, so their errors are correlated and luck reaches further than a test
# on independent predictions allows. Hence a strict level, unless the fits were really repeated.
_LEVEL_WITHOUT_REFITS = 0.002
_LEVEL = 0.05
_FEW_UNITS = 16

# (labels, training rows, test rows) to the test rows' class numbers and any probabilities
FoldFitter = Callable[[Indices, Indices, Indices], tuple[Indices, Floats | None]]


@dataclass(frozen=True, eq=False)
class Assessment:
    """`truth`, `predicted` and `probabilities` cover the tested rows."""

    method: str
    accuracy: float
    interval: tuple[float, float]
    balanced_accuracy: float
    majority_baseline: float
    separates: bool
    permutation_p_value: float | None
    truth: Indices
    predicted: Indices
    probabilities: Floats | None


def assess(
    fit_fold: FoldFitter,
    X: Floats,
    labels: Indices,
    groups: NDArray[Any] | None,
    n_permutations: int = 0,
    progress: Progress | None = None,
) -> Assessment:
    progress, random = progress or Progress(), np.random.default_rng(0)
    units = copies(X) if groups is None else np.unique(groups, return_inverse=True)[1]
    splits, method = _outer_folds(labels, units, by_group=groups is not None)
    tested, predicted, probabilities = _predict(fit_fold, labels, splits, progress)
    truth, tested_units = labels[tested], None if units is None else units[tested]
    score = _balanced(truth, predicted)

    p_value = None
    if n_permutations:
        by_luck = []
        for _ in progress.track(range(n_permutations), n_permutations, "Permuting"):
            shuffled = _shuffled(labels, units, random)
            splits, _ = _outer_folds(shuffled, units, by_group=groups is not None)
            rows, guesses, _ = _predict(fit_fold, shuffled, splits, Progress())
            by_luck.append(_balanced(shuffled[rows], guesses))
        p_value = _p_value(score, by_luck)
    if p_value is not None and 1 / (n_permutations + 1) <= _LEVEL:
        separates = p_value <= _LEVEL
    else:
        level = _LEVEL_WITHOUT_REFITS
        if len(truth if tested_units is None else np.unique(tested_units)) < _FEW_UNITS:
            # Here even perfect predictions might not reach that level.
            level = min(max(2 * _agreement(truth, truth, tested_units, random), level), _LEVEL)
        separates = _agreement(truth, predicted, tested_units, random) <= level
    return Assessment(
        method,
        float(np.mean(truth == predicted)),
        accuracy_interval(truth == predicted, tested_units),
        score,
        float(np.bincount(truth).max() / len(truth)),
        separates,
        p_value,
        truth,
        predicted,
        probabilities,
    )


def accuracy_interval(hits: NDArray[Any], units: Indices | None) -> tuple[float, float]:
    """Wilson's 95% interval. Rows whose unit errs as one count for less."""
    share, size, quantile = float(hits.mean()), float(len(hits)), float(stats.norm.ppf(0.975))
    if units is not None and (count := len(np.unique(units))) < len(hits):
        variance = (
            np.sum(np.bincount(units, hits - share) ** 2) / size**2 * count / max(count - 1, 1)
        )
        is_known = count > 1 and 0 < share < 1
        size = (
            float(np.clip(share * (1 - share) / max(variance, 1e-300), count, size))
            if is_known
            else count
        )
        quantile = float(stats.t.ppf(0.975, max(count - 1, 1)))
    pull = quantile**2 / size
    middle = (share + pull / 2) / (1 + pull)
    half = (pull * (share * (1 - share) + pull / 4)) ** 0.5 / (1 + pull)
    return max(middle - half, 0.0), min(middle + half, 1.0)


def _outer_folds(
    labels: Indices, units: Indices | None, *, by_group: bool
) -> tuple[list[Split], str]:
    splits = make_splits(labels, units, _FOLDS)
    method = f"{len(splits)}-fold cross-validation"
    # A fifth of a few groups would be too few to judge by, however many rows they have.
    if len(labels) >= _ROWS_FOR_ONE_FOLD and (units is None or units.max() >= 200):
        splits, method = splits[:1], f"a hold-out of {len(splits[0][1]):,} rows"
    if by_group:
        return splits, f"{method}, by group"
    return splits, method if units is None else f"{method}, with copies of a row kept together"


def _predict(
    fit_fold: FoldFitter, labels: Indices, splits: list[Split], progress: Progress
) -> tuple[Indices, Indices, Floats | None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the fit on all rows gives the same ones
        tracked = progress.track(splits, len(splits), "Testing")
        guesses, probabilities = zip(*(fit_fold(labels, *split) for split in tracked), strict=True)
    return (
        np.concatenate([test for _, test in splits]),
        np.concatenate(guesses),
        None if any(part is None for part in probabilities) else np.vstack(probabilities),
    )


def _balanced(truth: Indices, predicted: Indices) -> float:
    return balanced_accuracy(truth, truth == predicted)


def _shuffled(labels: Indices, units: Indices | None, random: np.random.Generator) -> Indices:
    """Units of a single class swap labels whole. Within any other, the rows do."""
    if units is None:
        return random.permutation(labels)
    of_unit = np.zeros(units.max() + 1, np.intp)
    of_unit[units] = labels
    is_pure = (np.bincount(units, of_unit[units] != labels) == 0) & (np.bincount(units) > 0)
    of_unit[is_pure] = random.permutation(of_unit[is_pure])
    within = np.empty_like(labels)
    within[np.argsort(units, kind="stable")] = labels[
        np.lexsort((random.random(len(units)), units))
    ]
    return np.where(is_pure[units], of_unit[units], within)


def _agreement(
    truth: Indices, predicted: Indices, units: Indices | None, random: np.random.Generator
) -> float:
    """How often shuffled labels match these predictions as well as the real ones do."""
    rows = random.permutation(len(truth))[:_ROWS_SHUFFLED]
    truth, predicted = truth[rows], predicted[rows]
    units = None if units is None else np.unique(units[rows], return_inverse=True)[1]
    by_luck = [_balanced(_shuffled(truth, units, random), predicted) for _ in range(_SHUFFLES)]
    return _p_value(_balanced(truth, predicted), by_luck)


def _p_value(score: float, by_luck: list[float]) -> float:
    return (1 + sum(other >= score - 1e-12 for other in by_luck)) / (1 + len(by_luck))
