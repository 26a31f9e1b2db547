"""Ways to divide the rows into sets, and tests of how those bear on the classes.

Subjects, batches and classes are all such divisions. Each is an array with a number for each row,
which the rows of one set share. In `codes`, −1 stands for a row whose value is not known.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.sparse.csgraph import connected_components
from scipy.stats.contingency import crosstab
from sklearn.preprocessing import normalize

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, Mask

# The chance of a false alarm from a test. It is shared out among the columns.
FALSE_ALARMS = 0.02
# With two batches, holding one out leaves a model that has never seen how batches differ.
FEWEST_BATCHES = 3
_LEAST_IN_THE_REST = 0.1  # the share of a class that must lie outside its two largest batches
_MOST_CONFINED = 0.25  # the share of rows whose class may lie wholly within one set
_LEAST_STRENGTH = 0.2  # Cramér's V. In thousands of rows, far weaker links would be significant.
_LEAST_LIKENESS = 0.02  # a correlation between two rows, with a floor for the same reason
_SHUFFLES, _MANY_PAIRS = 30, 10_000


# --- Making sets ---


def as_codes(values: Any) -> Indices:
    """Each value's place among the distinct ones, in their order."""
    return np.asarray(np.unique(values, return_inverse=True)[1], np.intp)


def as_sets(codes: Indices) -> Indices:
    """Numbers from 0, in which each row with an empty cell is a set of its own."""
    return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]


def combined(first: Indices, *others: Indices) -> Indices:
    """The largest sets whose rows agree in all of these. They are numbered in their order."""
    for other in others:
        first = pd.factorize(first * (other.max() + 1) + other, sort=True)[0]
    return first


def joined(first: Indices, second: Indices) -> Indices:
    """The smallest sets of rows that split no set of either kind."""
    # In a graph whose nodes are the sets of both kinds, each row links its two sets.
    return linked(first, second + first.max() + 1)[first]


def linked(starts: Indices, ends: Indices) -> Indices:
    """A number for each node of a graph, which it shares with all those that its edges lead to."""
    size = max(starts.max(), ends.max()) + 1
    edges = sparse.csr_array((np.ones(len(starts)), (starts, ends)), (size, size))
    return connected_components(edges, directed=False)[1].astype(np.intp)


def first_rows(sets: Any) -> Indices:
    return np.unique(sets, return_index=True)[1]


def adding_up(sets: Indices) -> Any:
    """Sets × rows: a sparse matrix that sums each set's rows of whatever it multiplies."""
    return sparse.csr_array((np.ones(len(sets)), (sets, np.arange(len(sets)))))


def centred(values: Any, strata: Any) -> Floats:
    """The rows, less the mean of their stratum."""
    return np.asarray(values - pd.DataFrame(values).groupby(strata).transform("mean").to_numpy())


def shuffled_within(values: Any, strata: Indices, random: np.random.Generator) -> Any:
    """The values, after the rows of each stratum have swapped theirs at random."""
    shuffled = np.empty_like(values)
    in_random_order = np.lexsort((random.random(len(strata)), strata))
    shuffled[np.argsort(strata, kind="stable")] = values[in_random_order]
    return shuffled


# --- How the sets lie among the classes ---


def are_mixed(sets: Indices, labels: Indices | Mask) -> Mask:
    """For each row, whether its set holds more than one class."""
    of_set = np.zeros(sets.max(initial=0) + 1, np.intp)
    of_set[sets] = labels
    return np.asarray(np.bincount(sets, of_set[sets] != labels)[sets] > 0)


def lies_within(inner: Indices, outer: Indices) -> bool:
    """Whether the rows of each known inner value all have one outer value."""
    return not are_mixed(inner[inner >= 0], outer[inner >= 0]).any()


def are_same(first: Indices, second: Indices) -> bool:
    """Whether they divide the rows in the same way, however their sets are numbered."""
    return np.array_equal(as_sets(first), as_sets(second))


def count_units(sets: Indices, labels: Indices, units: Indices) -> Indices:
    """Sets × classes: how many units have rows there."""
    rows = first_rows(combined(sets, labels, units))
    return np.asarray(crosstab(sets[rows], labels[rows]).count)


def can_hold_out(sets: Indices, labels: Indices) -> bool:
    """Whether most rows have classmates in another set, from which their class can be learned."""
    return bool(validation.lone_classes(sets, labels)[labels].mean() <= _MOST_CONFINED)


def can_hold_batches_out(batches: Indices, labels: Indices) -> bool:
    """Whether each class lies in three batches or more. A few stray rows make no third one.

    A class with so few rows that it could hardly be spread has no say.
    """
    counts = np.sort(crosstab(labels, batches).count)
    sizes, beyond_two = counts.sum(axis=1), counts[:, : 1 - FEWEST_BATCHES].sum(axis=1)
    is_judged = sizes >= 2 * FEWEST_BATCHES
    is_spread = beyond_two >= _LEAST_IN_THE_REST * sizes
    return bool(is_spread[is_judged if is_judged.any() else ...].all())


def independent_rows(labels: Indices, units: Indices) -> Indices:
    """One row of each unit that has one label, and all the rows of a unit that has several."""
    order = np.random.default_rng(0).permutation(len(units))
    is_kept = are_mixed(units[order], labels[order])
    is_kept[first_rows(units[order])] = True
    return order[is_kept]


# --- Tests ---


def predicts(codes: Indices, labels: Indices, level: float) -> bool:
    """Whether the values go with the classes, both beyond chance and strongly enough to matter."""
    if np.sum(codes >= 0) < 4:
        return False
    p_value, strength = association(crosstab(codes[codes >= 0], labels[codes >= 0]).count)
    return p_value <= level and strength >= _LEAST_STRENGTH


def association(counts: Indices) -> tuple[float, float]:
    """The p-value of Pearson's χ² for a table of counts, and Cramér's V less its bias.

    Most cells here are too small for the usual χ² distribution. So a gamma distribution is given
    the exact mean and variance that χ² has over all shuffles, by Haldane's and Dawson's formulas.
    """
    n, margins = int(counts.sum()), (counts.sum(axis=1), counts.sum(axis=0))
    statistic = n * (np.sum(counts**2 / np.outer(*margins)) - 1)
    mean = (counts.shape[0] - 1) * (counts.shape[1] - 1) * n / (n - 1)
    free = np.array([(len(m) - 1) * (n - len(m)) / (n - 1) for m in margins])
    uneven = np.array([(n * np.sum(1 / m) - len(m) ** 2) / (n - 2) for m in margins])
    variance = 2 * n / (n - 3) * np.prod(free - uneven) + n**2 / (n - 1) * np.prod(uneven)
    if variance < 1e-9 or statistic <= mean:
        return 1.0, 0.0
    p_value = stats.gamma.sf(statistic, mean**2 / variance, scale=variance / mean)
    return float(p_value), float(np.sqrt((statistic - mean) / n / (min(counts.shape) - 1)))


def are_alike(points: Floats, sets: Indices, units: Indices, strata: Indices, level: float) -> bool:
    """Whether the units of a set correlate more than once each stratum's have swapped sets.

    Classmates are alike in any case, and so are the rows of one visit or one tissue. That would
    hide what a subject's rows have in common, so the means of those `strata` are removed first.
    """
    directions = normalize(adding_up(as_codes(units)) @ normalize(centred(points, strata)))
    sets, strata = sets[first_rows(units)], strata[first_rows(units)]
    sizes = np.bincount(sets)
    n_pairs = np.sum(sizes * (sizes - 1))
    if not n_pairs:
        return False

    def likeness(sets: Indices) -> float:
        # The square of a set's sum holds the products of all its pairs. It also holds each row's
        # own square, but that is the same in every shuffle.
        return float(np.sum((adding_up(sets) @ directions) ** 2) / n_pairs)

    # Among very many pairs chance comes to nothing, so a low correlation needs no shuffles.
    found = likeness(sets)
    if n_pairs > _MANY_PAIRS and found - np.sum(directions**2) / n_pairs < _LEAST_LIKENESS / 2:
        return False
    random = np.random.default_rng(0)
    by_chance = [likeness(shuffled_within(sets, strata, random)) for _ in range(_SHUFFLES)]
    margin = stats.t.isf(level, _SHUFFLES - 1) * np.std(by_chance, ddof=1)
    return bool(found - np.mean(by_chance) > max(margin, _LEAST_LIKENESS))
