"""Which of the things known about the rows could produce a result by themselves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.stats import norm
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import StandardScaler

from ksda._utils import validation
from ksda._utils.arrays import (
    MOST_BYTES_IN_MEMORY,
    Floats,
    Indices,
    blocks_of,
    indicators,
    is_sparse,
)
from ksda.data.dataset import COVARIATES
from ksda.data.design import MOST_ROWS_LINKED, can_link, find_units, sketch
from ksda.data.prepared import Prepared
from ksda.data.subjects import (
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
    shuffled_within,
)
from ksda.study.columns import class_means, numeric_features


class Caution(NamedTuple):
    """A reason to doubt the figures that no refit can measure.

    report/wording.py has a sentence for each `kind`. It may concern some columns or classes, and
    `n_rows` rows `among` so many.
    """

    kind: str
    names: Sequence[str] = ()
    n_rows: int = 0
    among: int = 0


# --- A stand-in for the model ---
# A plain kernel ridge regression stands in where refits would cost too much. With A = (K + αI)⁻¹
# and targets Y, the scores of a set of rows g from a fit without them are Y[g] − A[g, g]⁻¹ (AY)[g].
# So one inverse serves every way of holding rows out.

_MOST_ROWS, _RIDGE = 500, 0.1
_SHUFFLES = 3
_LEAST_LOSS = 1 / 3  # of the lead over guessing


@dataclass(frozen=True, eq=False)
class StandIn:
    data: Prepared

    @cached_property
    def rows(self) -> Indices:
        """The rows that it uses, which are a sample if there are many."""
        return np.sort(np.random.default_rng(0).permutation(self.data.n_rows)[:_MOST_ROWS])

    @cached_property
    def labels(self) -> Indices:
        return np.asarray(np.unique(self.data.labels[self.rows], return_inverse=True)[1])

    @cached_property
    def _inverse(self) -> Floats:
        X = self.data.features[self.rows].astype(np.float64)
        with np.errstate(all="ignore"):  # a column may be all gaps
            X = StandardScaler(with_mean=not is_sparse(X)).fit_transform(X)
        np.nan_to_num(X.data if is_sparse(X) else X, copy=False)
        squares = euclidean_distances(X, squared=True)
        gram = np.exp(-squares / (squares.mean() or 1.0)) + 1  # the 1 is an intercept
        return np.asarray(np.linalg.inv(gram + _RIDGE * np.eye(len(gram))))

    @cached_property
    def usual_scores(self) -> Floats:
        return self.scores(self.data.units.numbers[self.rows])

    def scores(self, sets: Indices) -> Floats:
        """The class scores of its `rows`, each from a fit without the rows of the same set."""
        scores = indicators(self.labels, self.labels.max() + 1)
        pulls = self._inverse @ scores
        order = np.argsort(sets, kind="stable")
        sizes = np.bincount(sets)[sets[order]]
        for size in np.unique(sizes):  # sets of one size are solved together
            own = order[sizes == size].reshape(-1, size)
            scores[own] -= np.linalg.solve(self._inverse[own[:, :, None], own[:, None]], pulls[own])
        return scores

    def depends_on(self, batches: Indices, units: Indices, level: float) -> bool:
        """Whether the classes are told apart clearly worse in a batch that was left out whole.

        The comparison is with false batches of the same sizes and classes, which leave as little
        to learn from. Each unit must lie within one batch.
        """
        batches, random = batches[self.rows], np.random.default_rng(0)
        centred = self.usual_scores - self.usual_scores.mean(axis=0)
        found, most = self._by_batch(batches), _credits(centred, self.labels).mean()
        if most - found.mean() <= _LEAST_LOSS * (most - 0.5):  # false ones could do no better
            return False
        _, first, units = np.unique(units[self.rows], return_index=True, return_inverse=True)
        strata, usual = self.labels[first], np.zeros(len(units))
        for _ in range(_SHUFFLES):
            false = shuffled_within(batches[first], strata, random)
            usual += self._by_batch(false[units]) / _SHUFFLES
        losses, lead = usual - found, usual.mean() - 0.5
        error = np.linalg.norm(np.bincount(units, losses - losses.mean())) / len(losses)
        return bool(lead > 0 and losses.mean() > max(_LEAST_LOSS * lead, norm.isf(level) * error))

    def _by_batch(self, batches: Indices) -> Floats:
        """Each row's credit with its batch held out.

        The scores are centred in each batch first. A batch that merely shifts all its rows does no
        harm to a study in which the classes were dealt evenly.
        """
        members = indicators(batches, batches.max() + 1)
        scores = self.scores(batches)
        scores -= (members.T @ scores / members.sum(axis=0).clip(1)[:, None])[batches]
        return _credits(scores, self.labels)


def _credits(scores: Floats, labels: Indices) -> Floats:
    """For each row, the share of the other classes that score below its own."""
    own = scores[np.arange(len(scores)), labels]
    return np.asarray(np.sum(scores < own[:, None], axis=1) / max(scores.shape[1] - 1, 1))


# --- Subjects, batches and dates ---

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

    @property
    def names(self) -> list[str]:
        return [self.trait.name, *self.twins]

    @classmethod
    def of(cls, trait: Trait, reason: Reason, codes: Indices) -> "Suspect":
        return cls(trait, reason, as_sets(codes), ranges=codes is not trait.codes)


def find_suspects(traits: list[Trait], data: Prepared, stand_in: StandIn | None) -> list[Suspect]:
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
        # The groups may go with the class, but the study has held them out already.
        ways = [c for c in _divisions(trait, rows) if not lies_within(c, data.units.numbers)]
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


# --- The rows' totals ---
# Sequencing a sample twice as deep, or loading twice as much of it, doubles all its columns.

_ROWS_LOOKED_AT = 50
_FEWEST_COLUMNS, _MANY_COLUMNS = 20, 50
_SKEW = 1.1  # the least ratio of mean to median. Logarithms and scores are more even than that.
_LARGE = 100
# This share of the columns must rise by at least a third as much as the totals, on a log scale.
_SHARE_RISING = 0.7


def total_traits(data: Prepared) -> Iterator[Trait]:
    """The totals of each block whose columns look like amounts, and rise and fall together."""
    parts = data.schema.parts
    # A step, such as normalising, has changed the totals already.
    blocks = [name for name, part in parts.items() if name != COVARIATES and not part.steps]
    for block in blocks:
        summed = data.schema.spans[block].start + np.arange(parts[block].encoding.n_numeric)
        if (totals := _totals(data, summed)) is not None:
            name = "total" if len(blocks) == 1 else f"total of {block}"
            yield Trait(name, np.arange(len(totals)), totals, summed=summed)


def _totals(data: Prepared, summed: Indices) -> Floats | None:
    features, labels = data.features, data.labels
    if len(summed) < _FEWEST_COLUMNS:
        return None
    if not _are_amounts(features[:: len(labels) // _ROWS_LOOKED_AT + 1][:, summed]):
        return None
    if is_sparse(features):
        totals = np.asarray(features[:, summed].sum(axis=1)).ravel()
    else:
        totals = np.concatenate([np.nansum(features[r][:, summed], 1) for r in blocks_of(features)])
    by_class = np.bincount(labels, totals) / np.bincount(labels)
    if not 0 < 1.01 * by_class.min() < by_class.max():  # as when they are shares already
        return None
    # A few abundant markers can raise a class's totals too, but they leave the other columns level.
    own = class_means(data)[:, np.isin(numeric_features(data.schema), summed)]
    high, low = own[[by_class.argmax(), by_class.argmin()]]
    rises = high > low * np.cbrt(by_class.max() / by_class.min())
    return totals if rises.sum() > _SHARE_RISING * np.sum(high + low > 0) else None


def _are_amounts(rows: Any) -> bool:
    values = rows.data if is_sparse(rows) else validation.as_numbers(rows)
    positive = values[values > 0]
    if not positive.size or (values < 0).any():
        return False
    middle = np.median(positive)
    # A few dozen small fractions are more likely to be measurements in mixed units.
    is_one_kind = rows.shape[1] >= _MANY_COLUMNS or middle >= _LARGE or not (positive % 1).any()
    return bool(is_one_kind and positive.mean() > _SKEW * middle and positive.max() > 10)


def with_equal_totals(features: Any, summed: Indices, totals: Floats) -> Any:
    """A copy, in which each row is scaled to the mean total."""
    factors = totals.mean() / np.where(totals > 0, totals, np.inf)
    if is_sparse(features):
        return sparse.csr_array(sparse.diags_array(factors) @ features)
    scaled = np.array(features, dtype=np.float64)
    scaled[:, summed] *= factors[:, None]
    return scaled


# --- Replicates that no column names ---


def of_replicates(data: Prepared, suspects: list[Suspect]) -> list[Caution]:
    """A caution about rows that look like replicates, unless a column has said whose they are."""
    if data.groups is not None or any(each.reason is Reason.SUBJECT for each in suspects):
        return []
    found, features = data.units, data.features
    is_in_memory = 8 * features.size <= MOST_BYTES_IN_MEMORY
    if not found.doubt and not can_link(features) and is_in_memory:
        # The table was too long to be searched for near copies, so a part is searched now. A random
        # sample would seldom hold both a row and its copy. So the rows are sorted along one
        # direction, which puts copies side by side, and the first are taken.
        rows = np.argsort(sketch(features).sum(axis=1))[: MOST_ROWS_LINKED // 10]
        found = find_units(features[rows], data.labels[rows], None)
        if found.kind == "near copies":
            return [Caution("many near copies")]
    return [Caution(found.doubt)] if found.doubt else []
