"""Friedman's test and its follow-ups, as Demšar (2006) gives them."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
from scipy import stats

from ksda.kernels.distances import without_noise


@dataclass(frozen=True, eq=False)
class Ranking:
    """The outcome of `rank`.

    Attributes
    ----------
    mean_ranks : Series
        By method, the best first. The best possible is 1.
    friedman_statistic, iman_davenport_statistic : float
        The latter is infinite when every data set gives the same order.
    p_value : float
        For the hypothesis that all methods are equally good.
    critical_difference : float
        Nemenyi's: mean ranks at least this far apart differ significantly.
    holm : DataFrame
        Each other method against the best: `z`, `p_value`, `adjusted_p_value`, `significant`.
    """

    mean_ranks: "pd.Series[float]"
    friedman_statistic: float
    iman_davenport_statistic: float
    p_value: float
    critical_difference: float
    holm: pd.DataFrame


def rank(
    scores: pd.DataFrame, *, higher_is_better: bool = True, significance: float = 0.05
) -> Ranking:
    """Rank methods over several data sets, and test whether they differ.

    Parameters
    ----------
    scores : DataFrame
        Data sets by methods. The result of `compare` is also taken, by its mean accuracy.
    higher_is_better : bool
        False for errors, losses or times.
    significance : float
        The level of Nemenyi's and Holm's tests.
    """
    if not (isinstance(significance, Real) and 1e-6 <= significance < 1):
        raise ValueError(f"significance must lie between 1e-6 and 1; got {significance!r}.")
    table = _checked(pd.DataFrame(scores))
    n, k = table.shape
    # Means of the same folds in another order can differ in their last bit.
    values = without_noise(table.to_numpy(), 42)
    ranks = stats.rankdata(-values if higher_is_better else values, axis=1)
    means = pd.Series(ranks.mean(axis=0), table.columns, name="mean_rank").sort_values(
        kind="stable"
    )
    friedman = 12 * n / (k * (k + 1)) * float(((means - (k + 1) / 2) ** 2).sum())
    if n * (k - 1) - friedman > 1e-9:
        iman_davenport = (n - 1) * friedman / (n * (k - 1) - friedman)
        p_value = float(stats.f.sf(iman_davenport, k - 1, (k - 1) * (n - 1)))
    else:  # F would claim certainty; this is the exact chance of n identical orders
        iman_davenport, p_value = math.inf, math.exp((1 - n) * math.lgamma(k + 1))

    error = math.sqrt(k * (k + 1) / (6 * n))
    quantile = float(stats.studentized_range.ppf(1 - significance, k, np.inf))
    z = ((means - means.iloc[0]) / error).iloc[:0:-1]
    raw = 2 * stats.norm.sf(z)
    adjusted = np.minimum(np.maximum.accumulate(raw * np.arange(k - 1, 0, -1)), 1)
    holm = pd.DataFrame(
        {
            "z": z,
            "p_value": raw,
            "adjusted_p_value": adjusted,
            "significant": adjusted < significance,
        }
    )
    return Ranking(means, friedman, iman_davenport, p_value, error * quantile / 2**0.5, holm[::-1])


def mean_scores(results: pd.DataFrame, score: str = "accuracy") -> pd.DataFrame:
    """Data sets by methods, from a row for each fold. One failed fold leaves its cell missing."""
    by_cell = results.groupby(["dataset", "method"], sort=False)[score]
    means = by_cell.mean().where(by_cell.count() == by_cell.size()).unstack()
    return pd.DataFrame(means, results["dataset"].unique(), results["method"].unique())


def _checked(scores: pd.DataFrame) -> pd.DataFrame:
    if {"dataset", "method", "accuracy"} <= set(scores.columns):
        scores = mean_scores(scores)
    if min(scores.shape) < 2:
        raise ValueError(
            "Ranking needs at least two data sets (rows) and two methods (columns); "
            f"got {scores.shape[0]} and {scores.shape[1]}."
        )
    if scores.columns.has_duplicates:
        raise ValueError(
            f"Two methods are named {scores.columns[scores.columns.duplicated()][0]!r}."
        )
    numbers: pd.DataFrame = scores.apply(pd.to_numeric, errors="coerce").astype(float)
    for row, column in np.argwhere(~np.isfinite(numbers.to_numpy()))[:1]:
        value = scores.iloc[row, column]
        problem = "missing" if pd.isna(value) else f"{value!r}, which is not a finite number"
        raise ValueError(
            f"The score of {scores.columns[column]!r} on {scores.index[row]!r} is {problem}. "
            "Fill it in, or drop that method or data set. Data set names belong in the index."
        )
    return numbers
