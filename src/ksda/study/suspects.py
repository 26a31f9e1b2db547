"""Which of the things known about the rows could produce a result by themselves."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.sparse.csgraph import connected_components
from scipy.stats.contingency import crosstab

from ksda._utils.arrays import Indices
from ksda.inputs.dataset import Dataset
from ksda.study.origin import Trait
from ksda.study.stand_in import StandIn

# The chance of a false alarm from each of the two tests. It is shared out among the columns.
_LEVEL, _LEVEL_OF_DEPENDENCE = 0.02, 0.01
_LEAST_STRENGTH = 0.2  # Cramér's V. In thousands of rows, far weaker links would be significant.
_PURITY = 0.9
_RANGES = 4  # that numbers and dates are cut into
_FEWEST_IN_A_BATCH = 5


class Reason(Enum):
    SUBJECT = auto()  # its values repeat, each in one class or under a name such as "patient"
    CONFOUNDER = auto()  # it predicts the class
    CARRIER = auto()  # the classes are spread over it, but differ in another way in each value


@dataclass(frozen=True, eq=False)
class Suspect:
    """Rows that share a number in `sets` are to be held out together.

    Those are `ranges` of its values, if it is a number or a date. `twins` names the other columns
    that divide the rows in just the same way.
    """

    trait: Trait
    reason: Reason
    sets: Indices
    ranges: bool = False
    twins: tuple[str, ...] = ()

    @classmethod
    def of(cls, trait: Trait, reason: Reason, codes: Indices) -> "Suspect":
        apart = np.where(codes < 0, codes.max() + 1 + np.arange(len(codes)), codes)
        return cls(trait, reason, pd.factorize(apart)[0], ranges=codes is not trait.codes)


def find_suspects(traits: list[Trait], data: Dataset, stand_in: StandIn | None) -> list[Suspect]:
    """Subjects come first. Carriers are looked for only if there is a `stand_in`."""
    twins: dict[object, list[Trait]] = {}
    for trait in sorted(traits, key=lambda trait: (not trait.names_subjects, -trait.n_values)):
        is_repeated = trait.n_values < np.sum(trait.codes >= 0)
        if is_repeated or trait.amounts is not None:
            twins.setdefault(trait.codes.tobytes() if is_repeated else trait, []).append(trait)
    for same in twins.values():
        same.sort(key=lambda trait: (not trait.names_subjects, not trait.is_handling))
    others = {first: tuple(each.name for each in rest) for first, *rest in twins.values()}
    level, labels = _LEVEL / max(len(others), 1), data.labels
    found, units = [], data.units.numbers

    # A subject's rows share its age and sex. So once it is found, they count as one in later tests.
    for trait in others:
        if _is_subject(trait, labels, units, level):
            is_batch = trait.is_handling and not trait.names_subjects
            reason = Reason.CONFOUNDER if is_batch else Reason.SUBJECT
            found.append(Suspect.of(trait, reason, trait.codes))
            units = _joined(units, found[-1].sets)
    rest = [trait for trait in others if all(trait is not each.trait for each in found)]
    rows, batches = _independent_rows(labels, units), []
    for trait in rest:
        if _restates_the_class(trait.codes, labels) and not trait.is_handling:
            continue
        ways = list(_divisions(trait, rows))
        linked = (c for c in ways if _predicts(c[rows], labels[rows], level / len(ways)))
        if (codes := next(linked, None)) is not None:
            found.append(Suspect.of(trait, Reason.CONFOUNDER, codes))
        elif _may_be_batches(trait, units):
            batches.append(Suspect.of(trait, Reason.CARRIER, trait.codes))
    if stand_in is not None:
        level = _LEVEL_OF_DEPENDENCE / max(len(batches), 1)
        found += [each for each in batches if stand_in.depends_on(each.sets, units, level)]
    return [replace(each, twins=others[each.trait]) for each in found]


def _is_subject(trait: Trait, labels: Indices, units: Indices, level: float) -> bool:
    codes, n_classes = trait.codes, labels.max() + 1
    if _lies_within(codes, units):  # its rows are held out together already
        return False
    if trait.names_subjects:
        return True
    rows = _independent_rows(labels, units)
    rows = rows[codes[rows] >= 0]
    rows = rows[np.bincount(codes[rows])[codes[rows]] > 1]  # a lone row is in one class anyway
    if trait.n_values <= 2 * n_classes or not len(rows):
        return False
    counts = crosstab(codes[rows], labels[rows]).count
    is_pure = counts.max(axis=1).sum() >= _PURITY * len(rows)
    return bool(is_pure and _predicts(codes[rows], labels[rows], level))


def _divisions(trait: Trait, rows: Indices) -> Iterator[Indices]:
    """Its values, if they repeat; and ranges of them, if they are many numbers or dates."""
    has_ranges = trait.amounts is not None and trait.n_values > 2 * _RANGES
    if trait.n_values <= len(rows) / (_FEWEST_IN_A_BATCH if has_ranges else 1.5):
        yield trait.codes
    if has_ranges and trait.amounts is not None:
        edges = np.nanquantile(trait.amounts, np.arange(1, _RANGES) / _RANGES)
        yield np.where(np.isnan(trait.amounts), -1, np.searchsorted(edges, trait.amounts))


def _may_be_batches(trait: Trait, units: Indices) -> bool:
    is_few = trait.n_values * _FEWEST_IN_A_BATCH <= len(np.unique(units))
    return bool(is_few and np.mean(trait.codes < 0) < 0.1 and _lies_within(units, trait.codes))


def _restates_the_class(codes: Indices, labels: Indices) -> bool:
    """Whether each class has one value, as under a second name for the diagnosis."""
    return _lies_within(labels[codes >= 0], codes[codes >= 0])


def _lies_within(inner: Indices, outer: Indices) -> bool:
    """Whether the rows of each inner value all have one outer value."""
    inner, outer = inner[inner >= 0], outer[inner >= 0]
    of_inner = np.zeros(inner.max(initial=0) + 1, np.intp)
    of_inner[inner] = outer
    return bool((of_inner[inner] == outer).all())


def _joined(first: Indices, second: Indices) -> Indices:
    """The smallest sets of rows that split no set of either kind."""
    size = first.max() + second.max() + 2
    links = sparse.csr_array((np.ones(len(first)), (first, second + first.max() + 1)), (size, size))
    return np.asarray(connected_components(links, directed=False)[1][first], np.intp)


def _independent_rows(labels: Indices, units: Indices) -> Indices:
    """One row of each unit that has one label, and all the rows of a unit that has several."""
    order = np.random.default_rng(0).permutation(len(units))
    _, first, numbers = np.unique(units[order], return_index=True, return_inverse=True)
    is_kept = np.bincount(numbers, labels[order] != labels[order][first][numbers])[numbers] > 0
    is_kept[first] = True
    return order[is_kept]


def _predicts(codes: Indices, labels: Indices, level: float) -> bool:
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
