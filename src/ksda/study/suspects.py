"""Which of the things known about the rows could produce a result by themselves."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from ksda._utils.arrays import Indices
from ksda.inputs.dataset import Dataset
from ksda.study.stand_in import StandIn
from ksda.study.subjects import (
    FALSE_ALARMS,
    MANY_VALUES,
    Trait,
    as_sets,
    independent_rows,
    joined,
    keeps_to_classes,
    lies_within,
    names_subjects,
    predicts,
)

_FALSE_CARRIERS = 0.01  # the chance of a false alarm, which is shared out among the columns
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
        return cls(trait, reason, as_sets(codes), ranges=codes is not trait.codes)


def find_suspects(traits: list[Trait], data: Dataset, stand_in: StandIn | None) -> list[Suspect]:
    """Subjects come first. Carriers are looked for only if there is a `stand_in`."""
    twins: dict[object, list[Trait]] = {}
    for trait in sorted(traits, key=lambda trait: (not _is_named(trait), -trait.n_values)):
        if trait.repeats or trait.amounts is not None:
            twins.setdefault(trait.codes.tobytes() if trait.repeats else trait, []).append(trait)
    for same in twins.values():
        same.sort(key=lambda trait: (not _is_named(trait), not trait.is_handling))
    others = {first: tuple(each.name for each in rest) for first, *rest in twins.values()}
    level, labels = FALSE_ALARMS / max(len(others), 1), data.labels
    found, units = [], data.units.numbers

    # A subject's rows share its age and sex. So once it is found, they count as one in later tests.
    for trait in others:
        if lies_within(trait.codes, units):  # its rows are held out together already
            continue
        if _is_named(trait) or keeps_to_classes(trait, labels, units, level):
            reason = Reason.CONFOUNDER if trait.is_handling else Reason.SUBJECT
            found.append(Suspect.of(trait, reason, trait.codes))
            units = joined(units, found[-1].sets)
    rest = [trait for trait in others if all(trait is not each.trait for each in found)]
    rows, batches = independent_rows(labels, units), []
    for trait in rest:
        if _restates_the_class(trait.codes, labels) and not trait.is_handling:
            continue
        ways = list(_divisions(trait, rows))
        linked = (c for c in ways if predicts(c[rows], labels[rows], level / len(ways)))
        if (codes := next(linked, None)) is not None:
            found.append(Suspect.of(trait, Reason.CONFOUNDER, codes))
        elif _may_be_batches(trait, units):
            batches.append(Suspect.of(trait, Reason.CARRIER, trait.codes))
    if stand_in is not None:
        level = _FALSE_CARRIERS / max(len(batches), 1)
        found += [each for each in batches if stand_in.depends_on(each.sets, units, level)]
    return [replace(each, twins=others[each.trait]) for each in found]


def _is_named(trait: Trait) -> bool:
    """Whether its name, or its being an ID, suggests that its values are subjects."""
    is_id = trait.is_id and trait.n_values >= MANY_VALUES and not trait.is_handling
    return is_id or names_subjects(trait.name)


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
    return bool(is_few and np.mean(trait.codes < 0) < 0.1 and lies_within(units, trait.codes))


def _restates_the_class(codes: Indices, labels: Indices) -> bool:
    """Whether each class has one value, as under a second name for the diagnosis."""
    return lies_within(labels[codes >= 0], codes[codes >= 0])
