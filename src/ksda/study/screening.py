"""The figures of a screening test: its cut-off, its predictive values and its calibration."""

from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from ksda._utils.arrays import Floats, indicators
from ksda.core.predictor import as_counts, at_rank
from ksda.study.metrics import Answers, Estimate, mean_loss, mean_of, of_class

_SUREST = 1e-6  # probabilities are kept this far from 0 and 1, so that their log odds are finite
_FLAT = 0.05  # log odds that vary less than this say nothing, and would give any slope at all


def cutoff_for(sensitivity: float, of_cases: Floats, weights: Floats | None = None) -> float:
    """The probability that this share of new cases will reach, from some cases' held-out ones.

    A new case is as likely to fall into any of the n + 1 gaps between n others, so the cut-off lies
    (1 − sensitivity)(n + 1) cases from the bottom. It is lowered by half a case, since tuning has
    seen these scores and flatters them. Uneven weights count as fewer cases.
    """
    counts = as_counts(np.ones(len(of_cases)) if weights is None else weights)
    return at_rank((1 - sensitivity) * (counts.sum() + 1) - 0.5, of_cases, counts)


# --- Predictive values ---


def predictive_values(answers: Answers, positive: int, prevalence: float) -> dict[str, Estimate]:
    """How often a positive and a negative answer are right, where the cases are this common."""
    rates = of_class(answers, positive)
    found, cleared = np.array(rates["sensitivity"]), np.array(rates["specificity"])
    if np.isnan([found, cleared]).any():
        return {}
    missed, alarmed = (1 - rate[[0, 2, 1]] for rate in (found, cleared))
    return {
        "ppv": _share_of_first(prevalence * found, (1 - prevalence) * alarmed),
        "npv": _share_of_first((1 - prevalence) * cleared, prevalence * missed),
    }


def _share_of_first(first: Floats, second: Floats) -> Estimate:
    """first / (first + second), for two independent amounts that come with their intervals."""
    if not first[0] + second[0]:
        return Estimate(np.nan, np.nan, np.nan)
    value = float(first[0] / (first[0] + second[0]))
    return Estimate(value, _least_share(first, second), 1 - _least_share(second, first))


def _least_share(own: Floats, other: Floats) -> float:
    """The share p at which (1 − p)·own − p·other could just be 0, by Zou and Donner's method.

    That takes the margin of a difference from the two margins that face each other, so it also
    serves where a rate is 0 or 1.
    """

    def slack(share: float) -> float:
        margins = (1 - share) * (own[0] - own[1]), share * (other[2] - other[0])
        return float((1 - share) * own[0] - share * other[0] - np.hypot(*margins))

    return float(brentq(slack, 0, 1)) if own[1] > 0 else 0.0


# --- Whether the probabilities can be taken at their word ---


def calibration(answers: Answers) -> dict[str, Estimate]:
    """The Brier score and, for two classes, the calibration slope. They need probabilities."""
    chances = answers.probabilities
    if chances is None or answers.truth.max() >= chances.shape[1]:
        return {}
    squares = (chances - indicators(answers.truth, chances.shape[1])) ** 2
    # By custom only one of two classes counts, as in scikit-learn.
    brier = mean_loss(answers, squares[:, 0] if chances.shape[1] == 2 else squares.sum(axis=1), 1)
    slope = _slope(answers, chances[:, 1]) if chances.shape[1] == 2 else None
    return {"brier": brier, "calibration_slope": slope} if slope else {"brier": brier}


def _slope(answers: Answers, chances: Floats) -> Estimate | None:
    """That of a logistic regression of the class on the predicted log odds.

    It is 1 if those are right, and lower if they are too sure. If the classes do not overlap at
    all, no slope is steep enough, and there is none.
    """
    odds, is_second = logit(chances.clip(_SUREST, 1 - _SUREST)), answers.truth == 1
    firsts, seconds = odds[~is_second], odds[is_second]
    has_both = len(firsts) and len(seconds)
    do_overlap = has_both and firsts.max() > seconds.min() and seconds.max() > firsts.min()
    if not do_overlap or odds.std() < _FLAT:
        return None
    line: Any = LogisticRegression(C=1e9, tol=1e-8, max_iter=1000)
    line.fit(odds[:, None], is_second, answers.weights)
    fitted, X = expit(line.decision_function(odds[:, None])), np.c_[odds, np.ones(len(odds))]
    # Each row moves the slope by its error, times its place in the inverse of the information.
    information = X.T * (answers.weights * fitted * (1 - fitted)) @ X
    moves = (is_second - fitted) * (X @ np.linalg.pinv(information)[0])
    slope, half = float(line.coef_.item()), mean_of(answers, len(moves) * moves)[1]
    return Estimate(slope, slope - half, slope + half)
