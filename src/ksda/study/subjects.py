"""Finding the subjects: sets of rows that would vouch for each other if the folds parted them.

Everything here takes plain things: a column's name and texts, the labels, and the rows as points.
"""

import re
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.sparse.csgraph import connected_components
from scipy.stats.contingency import crosstab
from sklearn.preprocessing import normalize

from ksda._utils.arrays import Floats, Indices

_NUMBER = r"([ _.-]?(id|no|nr|number|name|code)\.?)"
_WHO = "subject|patient|participant|person|volunteer|donor|individual|animal|mouse|specimen"
# "cost per patient" is a measurement, but "host subject id" is not.
_SUBJECT = re.compile(rf"({_WHO}|sample){_NUMBER}?|.*[ _.-]({_WHO}){_NUMBER}", re.I)
# Words for how a sample was collected or measured, as opposed to what it is.
_HANDLING = (
    "batch|plate|run|lot|site|cent(?:re|er)|hospital|lab|laboratory|study|cohort|operator|axis|"
    "technician|instrument|scanner|machine|platform|chip|slide|lane|flow ?cell|kit|cage|session"
)
_BATCH = re.compile(rf"({_HANDLING}){_NUMBER}?", re.I)
_MENTIONS_HANDLING = re.compile(rf"\b({_HANDLING}|date|day|year|order)(id)?\b", re.I)
_WORD_BREAK = re.compile(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])")
_DATE = re.compile(r"\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}\b")

# The chance of a false alarm from a test. It is shared out among the columns.
FALSE_ALARMS = 0.02
MANY_VALUES = 10  # a column with fewer is more likely to sort the samples into kinds
_FEWEST_SUBJECTS = 4  # fewer values under "donor" are kinds of donor, and too few to make folds
_PURITY = 0.9
_LEAST_STRENGTH = 0.2  # Cramér's V. In thousands of rows, far weaker links would be significant.
_LEAST_LIKENESS = 0.02  # a correlation between two rows, with a floor for the same reason
_SHUFFLES = 30
_MOST_CONFINED = 0.25  # the share of rows whose class may lie wholly within one set


@dataclass(frozen=True, eq=False)
class Trait:
    """A column that describes the rows.

    Rows of one value share a number in `codes`, which is its place in `values`, and an empty cell
    has −1. A feature has no `values`, but its `place` in X. A total has numbers for its values,
    and the places of the features that it `summed`.
    """

    name: str
    codes: Indices
    values: Any = None
    is_id: bool = False
    place: int | None = None
    summed: Indices | None = None

    @classmethod
    def of_texts(cls, name: str, texts: Any, *, is_id: bool = False) -> Self:
        """Spellings that differ only in their letter case are one value."""
        cells = pd.Series(texts, dtype=object).mask(texts == "")
        codes = pd.factorize(cells.str.casefold())[0]
        numbers, first = np.unique(codes, return_index=True)
        return cls(name, codes, texts[first[numbers >= 0]], is_id)

    @property
    def n_values(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def repeats(self) -> bool:
        return bool(self.n_values < np.sum(self.codes >= 0))

    @property
    def is_handling(self) -> bool:
        """Whether its name says that it is a batch, a site or the like."""
        mentions = _MENTIONS_HANDLING.search(_WORD_BREAK.sub(" ", self.name))
        return mentions is not None and not names_subjects(self.name)

    @cached_property
    def amounts(self) -> Floats | None:
        """Each row's value, if the values are numbers or dates whose order could matter."""
        if self.values is None or self.summed is not None:
            return self.values  # type: ignore[no-any-return]
        amounts, n_rows = _amounts(self.values), len(self.codes)
        if amounts is None:
            return None
        # Files are often sorted by class, so a number that only counts the rows means nothing.
        is_serial = len(amounts) == n_rows and not (amounts % 1).any()
        counts_rows = is_serial and float(np.ptp(amounts)) < 1.25 * n_rows
        if (self.is_id or counts_rows) and not self.is_handling:
            return None
        return np.asarray(np.append(amounts, np.nan)[self.codes])


def names_subjects(name: str) -> bool:
    return _SUBJECT.fullmatch(name) is not None


def names_batches(name: str) -> bool:
    return _BATCH.fullmatch(name) is not None


def _amounts(values: Any) -> Floats | None:
    """Distinct texts as numbers, or as seconds if they are dates. None if most are neither."""
    if not any(character.isdigit() for text in values[:5] for character in text):
        return None
    texts = pd.Series(values)
    amounts: Floats = pd.to_numeric(texts.str.replace(",", "."), errors="coerce").to_numpy(float)
    if _DATE.match(values[0]):
        with warnings.catch_warnings(action="ignore"):  # pandas says which format it inferred
            ways = [
                pd.to_datetime(texts, errors="coerce", utc=True, dayfirst=day_first)
                for day_first in (False, True)
            ]
        dates = max(ways, key=lambda way: way.count())
        amounts = (dates - dates.min()).dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
    is_known = np.isfinite(amounts)
    return np.where(is_known, amounts, np.nan) if is_known.mean() > 0.8 else None


def find_subjects(
    traits: list[Trait], labels: Indices, units: Indices, points: Floats
) -> tuple[list[Trait], Indices]:
    """The traits that name subjects, and the sets of rows that must then be held out together.

    `units` numbers the rows that stay together in any case, such as copies. `points` holds the rows
    in any form that keeps their distances. A name such as "patient" is enough. Without one, the
    rows of a value must be more alike than other classmates are.
    """
    found: list[Trait] = []
    level = FALSE_ALARMS / max(len(traits), 1)
    for trait in sorted(traits, key=lambda each: (not names_subjects(each.name), -each.n_values)):
        sets = joined(units, as_sets(trait.codes))
        # A column in which one value is the usual one holds no codes, but perhaps a word's count.
        are_many = sets.max() + 1 >= _FEWEST_SUBJECTS and 2 * np.bincount(sets).max() < len(sets)
        if trait.is_handling or not are_many or not can_hold_out(sets, labels):
            continue
        is_twin = any(np.array_equal(trait.codes, each.codes) for each in found)
        if (
            is_twin
            or names_subjects(trait.name)
            or _shows_subjects(trait, labels, units, points, level)
        ):
            found.append(trait)
            units = sets
    return found, units


def _shows_subjects(
    trait: Trait, labels: Indices, units: Indices, points: Floats, level: float
) -> bool:
    # People of one age are alike too, and so are the rows that share a feature's value. So numbers
    # and features count only if each of their values also keeps to one class.
    are_codes = trait.place is None and trait.amounts is None and trait.n_values >= MANY_VALUES
    if not are_codes and not keeps_to_classes(trait, labels, units, level):
        return False
    rows = np.unique(units, return_index=True)[1]  # the rows of a known unit are alike, of course
    return _are_alike(points[rows], as_sets(trait.codes[rows]), labels[rows], level)


def _are_alike(points: Floats, sets: Indices, labels: Indices, level: float) -> bool:
    """Whether the rows of a set correlate more than they do once classmates have swapped sets."""
    sizes = np.bincount(sets)
    n_pairs = np.sum(sizes * (sizes - 1))
    if not n_pairs:
        return False
    centred = points - pd.DataFrame(points).groupby(labels).transform("mean").to_numpy()
    directions = normalize(centred)

    def likeness(sets: Indices) -> float:
        # The square of a set's sum holds the products of all its pairs. It also holds each row's
        # own square, but that is the same in every shuffle.
        adding = sparse.csr_array((np.ones(len(sets)), (sets, np.arange(len(sets)))))
        return float(np.sum((adding @ directions) ** 2) / n_pairs)

    random = np.random.default_rng(0)
    by_chance = [likeness(shuffled_within(sets, labels, random)) for _ in range(_SHUFFLES)]
    margin = stats.t.isf(level, _SHUFFLES - 1) * np.std(by_chance, ddof=1)
    return bool(likeness(sets) - np.mean(by_chance) > max(margin, _LEAST_LIKENESS))


def keeps_to_classes(trait: Trait, labels: Indices, units: Indices, level: float) -> bool:
    """Whether it has several values for each class, and the rows of a value share their class."""
    codes, rows = trait.codes, independent_rows(labels, units)
    rows = rows[codes[rows] >= 0]
    rows = rows[np.bincount(codes[rows])[codes[rows]] > 1]  # a lone row is in one class anyway
    if trait.n_values <= 2 * (labels.max() + 1) or not len(rows):
        return False
    counts = crosstab(codes[rows], labels[rows]).count
    is_pure = counts.max(axis=1).sum() >= _PURITY * len(rows)
    return bool(is_pure and predicts(codes[rows], labels[rows], level))


def can_hold_out(sets: Indices, labels: Indices) -> bool:
    """Whether most rows have classmates in another set, from which their class can be learned."""
    n_sets = np.bincount(np.unique(np.c_[labels, sets], axis=0)[:, 0])
    return bool(np.mean(n_sets[labels] == 1) <= _MOST_CONFINED)


def as_sets(codes: Indices) -> Indices:
    """Numbers from 0, in which each row with an empty cell is a set of its own."""
    return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]


def shuffled_within(values: Indices, strata: Indices, random: np.random.Generator) -> Indices:
    """The values, after the rows of each stratum have swapped theirs at random."""
    shuffled = np.empty_like(values)
    in_random_order = np.lexsort((random.random(len(strata)), strata))
    shuffled[np.argsort(strata, kind="stable")] = values[in_random_order]
    return shuffled


def lies_within(inner: Indices, outer: Indices) -> bool:
    """Whether the rows of each inner value all have one outer value."""
    inner, outer = inner[inner >= 0], outer[inner >= 0]
    of_inner = np.zeros(inner.max(initial=0) + 1, np.intp)
    of_inner[inner] = outer
    return bool((of_inner[inner] == outer).all())


def joined(first: Indices, second: Indices) -> Indices:
    """The smallest sets of rows that split no set of either kind."""
    size = first.max() + second.max() + 2
    links = sparse.csr_array((np.ones(len(first)), (first, second + first.max() + 1)), (size, size))
    return np.asarray(connected_components(links, directed=False)[1][first], np.intp)


def independent_rows(labels: Indices, units: Indices) -> Indices:
    """One row of each unit that has one label, and all the rows of a unit that has several."""
    order = np.random.default_rng(0).permutation(len(units))
    _, first, numbers = np.unique(units[order], return_index=True, return_inverse=True)
    is_kept = np.bincount(numbers, labels[order] != labels[order][first][numbers])[numbers] > 0
    is_kept[first] = True
    return order[is_kept]


def predicts(codes: Indices, labels: Indices, level: float) -> bool:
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
