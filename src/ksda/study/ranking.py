"""Friedman's test and its follow-ups, as Demšar (2006) gives them."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import combinations, permutations
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ksda._utils.arrays import Floats
from ksda.core.distances import without_noise
from ksda.data.names import Name

# With up to this many data sets the F distribution is a poor approximation, so a permutation test
# gives the p-value.
_FEW_DATA_SETS = 12
_SHUFFLES = 50_000
_LOWEST_ACCURACY = 0.3  # a table whose median is lower may well hold errors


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
        Each other method against the best, or against the `control`: `z`, `p_value`,
        `adjusted_p_value`, `significant`.

    Examples
    --------
    >>> import ksda, pandas as pd
    >>> scores = pd.DataFrame({"a": [0.9] * 8, "b": [0.8] * 8, "c": [0.7] * 8})
    >>> ranking = ksda.rank(scores)
    >>> round(ranking.critical_difference, 2)
    1.17
    >>> ranking.holm["significant"].to_dict()
    {'b': False, 'c': True}
    """

    mean_ranks: "pd.Series[float]"
    friedman_statistic: float
    iman_davenport_statistic: float
    p_value: float
    critical_difference: float
    holm: pd.DataFrame


def rank(
    scores: pd.DataFrame,
    *,
    higher_is_better: bool = True,
    significance: float = 0.05,
    control: Hashable | None = None,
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
    control : a method's name, optional
        One that you chose before seeing the scores. Without it the others are compared with the
        best, and Holm's test corrects for all pairs, since any method could have come first.

    Returns
    -------
    Ranking
        With `mean_ranks`, Friedman's `p_value`, Nemenyi's `critical_difference` and `holm`.

    See Also
    --------
    ksda.plots.critical_difference : Draw the result.

    Examples
    --------
    >>> import ksda, pandas as pd
    >>> scores = pd.DataFrame(
    ...     {"forest": [0.91, 0.80, 0.75, 0.66], "tree": [0.85, 0.82, 0.70, 0.61]},
    ...     index=["wine", "pima", "sonar", "glass"],
    ... )
    >>> ranking = ksda.rank(scores)
    >>> ranking.mean_ranks.to_dict()
    {'forest': 1.25, 'tree': 1.75}
    >>> ranking.p_value  # four data sets are too few to show a difference
    0.625
    """
    if not (isinstance(significance, Real) and 1e-6 <= significance < 1):
        raise ValueError(f"significance must lie between 1e-6 and 1; got {significance!r}.")
    table = _checked(pd.DataFrame(scores))
    n, k = table.shape
    # Equal scores can differ in their last bit after averaging. Rounding keeps them tied.
    values = without_noise(table.to_numpy(), 42)
    ranks = stats.rankdata(-values if higher_is_better else values, axis=1)
    means = pd.Series(ranks.mean(axis=0), table.columns, name="mean_rank")
    means = means.sort_values(kind="stable")
    friedman = 12 * n / (k * (k + 1)) * float(((means - (k + 1) / 2) ** 2).sum())
    slack = n * (k - 1) - friedman
    iman_davenport = (n - 1) * friedman / slack if slack > 1e-9 else math.inf
    if slack <= 1e-9:
        # Every data set gives the same order. F would give p = 0, so use the exact chance of that.
        p_value = math.exp((1 - n) * math.lgamma(k + 1))
    elif n <= _FEW_DATA_SETS:
        p_value = _permutation_p_value(ranks)
    else:
        p_value = float(stats.f.sf(iman_davenport, k - 1, (k - 1) * (n - 1)))

    error = math.sqrt(k * (k + 1) / (6 * n))
    quantile = float(stats.studentized_range.ppf(1 - significance, k, np.inf))
    holm = _holm(means / error, control)
    holm["significant"] = holm["adjusted_p_value"] < significance
    return Ranking(means, friedman, iman_davenport, p_value, error * quantile / 2**0.5, holm)


def are_costs(scores: pd.DataFrame, score: str, file_name: str) -> bool:
    """Whether lower is better in a file's table, as far as its names tell. A doubt is an error.

    `score` names the column that a long table's scores came from.
    """
    is_long = {"dataset", "method", "accuracy"} <= set(scores.columns)
    names = [score] if is_long else list(scores.columns)
    if all(map(Name.COST.fits, names)):
        return True
    if all(map(Name.MERIT.fits, names)):
        return False
    values = _checked(scores).to_numpy()
    whole = 1 if values.max() <= 1 else 100
    # Whole numbers are more likely to be wins or points than percentages.
    are_low = (values % 1).any() and np.median(values) < _LOWEST_ACCURACY * whole
    if Name.COST.fits(file_name) or (are_low and not Name.MERIT.fits(file_name)):
        raise ValueError(
            "These scores may be errors or times, of which less is better. Give --lower-is-better "
            "or --higher-is-better."
        )
    return False


def _permutation_p_value(ranks: Floats) -> float:
    """How often shuffling each data set's ranks sets the methods as far apart as they are.

    Every possible shuffle is tried if there are few enough. Otherwise they are sampled.
    """
    sums, random, k = ranks[:1], np.random.default_rng(0), ranks.shape[1]
    is_exact = math.factorial(k) ** (len(ranks) - 1) <= _SHUFFLES
    for row in ranks[1:]:
        if is_exact:
            sums = (sums[:, None] + list(permutations(row))).reshape(-1, k)
        else:
            sums = sums + random.permuted(np.tile(row, (_SHUFFLES, 1)), axis=1)
    as_spread = (sums**2).sum(axis=1) >= (ranks.sum(axis=0) ** 2).sum() - 1e-9
    return float(np.mean(as_spread if is_exact else np.append(as_spread, True)))


def _holm(places: "pd.Series[float]", control: Any) -> pd.DataFrame:
    """`places` holds the sorted mean ranks, in units of the standard error of a difference."""
    if control is not None and control not in places.index:
        raise ValueError(f"control must be one of {list(places.index)}; got {control!r}.")
    name = places.index[0] if control is None else control
    z = places.drop(name) - places[name]
    # Without a control, correct for all pairs. Those that include the best method come first.
    gaps = [b - a for a, b in combinations(places, 2)] if control is None else z
    raw = 2 * stats.norm.sf(np.abs(gaps))
    order = np.argsort(raw, kind="stable")
    adjusted = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))[np.argsort(order)]
    columns = {"p_value": raw[: len(z)], "adjusted_p_value": np.minimum(adjusted[: len(z)], 1)}
    return pd.DataFrame({"z": z, **columns})


def _checked(scores: pd.DataFrame) -> pd.DataFrame:
    if {"dataset", "method", "accuracy"} <= set(scores.columns):
        # A row for each fold, as `compare` gives. One failed fold leaves its cell missing.
        by_cell = scores.groupby(["dataset", "method"], sort=False)["accuracy"]
        means = by_cell.mean().where(by_cell.count() == by_cell.size()).unstack()
        scores = pd.DataFrame(means, scores["dataset"].unique(), scores["method"].unique())
    if min(scores.shape) < 2:
        raise ValueError(
            "Ranking needs at least two data sets (rows) and two methods (columns); "
            f"got {scores.shape[0]} and {scores.shape[1]}."
        )
    if twice := scores.columns[scores.columns.duplicated()].tolist():
        raise ValueError(f"Two methods are named {twice[0]!r}.")
    numbers: pd.DataFrame = scores.apply(pd.to_numeric, errors="coerce").astype(float)
    if len(faults := np.argwhere(~np.isfinite(numbers.to_numpy()))):
        row, column = faults[0]
        value = scores.iloc[row, column]
        problem = "missing" if pd.isna(value) else f"{value!r}, which is not a finite number"
        raise ValueError(
            f"The score of {scores.columns[column]!r} on {scores.index[row]!r} is {problem}. "
            "Fill it in, or drop that method or data set. Data set names belong in the index."
        )
    return numbers
