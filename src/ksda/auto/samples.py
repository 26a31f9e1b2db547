"""The rows that a fit holds in memory: all of them, or a few thousand that stand in for all.

Rows that can only be read in blocks are sampled by keys. Each row's key is a hash of its values,
and the sample holds each class's distinct rows with the smallest keys. So it is the same whatever
the order or the chunking of the rows, and the samples of two blocks merge into the sample of both.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Self

import numpy as np

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, Keys
from ksda.auto import policy
from ksda.core.rows import N_FOLDS, Rows, class_quotas, repeats_are_natural, row_keys, scramble
from ksda.core.streams import Batch, Source, Stream


@dataclass(frozen=True, eq=False)
class SampleKeys:
    """Distinct rows, sorted by class and key. Each occurs `copies` times and weighs `mass`."""

    labels: Indices
    units: Keys
    keys: Keys
    copies: Indices
    mass: Floats

    def distinct_rows(self, class_sizes: Indices, quotas: Indices) -> Floats:
        """About how many distinct rows each class has in all, from how small its keys are."""
        if self.copies.max() == 1:
            return class_sizes.astype(float)
        counts = np.bincount(self.labels)
        estimates = counts / (self.keys[np.cumsum(counts) - 1] / 2**64)
        return np.where(counts < quotas, counts, np.minimum(estimates, class_sizes))


@dataclass(frozen=True, eq=False)
class Samples:
    """Rows to tune on, candidates for landmarks, and rows to calibrate on, with their `votes`."""

    tuning: Rows
    candidates: Rows
    calibration: Rows
    votes: Floats
    folds_of: Callable[[Batch], Indices]  # for any of the source's rows
    # If no calibration row is a candidate, landmarks may be chosen by their labels.
    are_apart: bool = False
    # If few of all the rows are tuning rows, what was learned from those needs no cross-fitting.
    tuning_is_negligible: bool = False
    tunes_on_all_rows: bool = False  # and the solver reads them from here, not from the source
    holds_all_rows: bool = False  # if so, a row's position is its place in the source

    @classmethod
    def in_memory(
        cls, rows: Rows, tuning_rows: int, calibration_rows: int, random: np.random.Generator
    ) -> Self:
        """Every row is a candidate."""
        tuning, calibration = (rows.sample(n, random) for n in (tuning_rows, calibration_rows))
        # A sample favours rare classes. These factors give each class its true share of the votes.
        wanted, found = (np.bincount(each.labels, each.votes) for each in (rows, calibration))
        factors = wanted / np.where(found > 0, found, 1) * found.sum() / (wanted.sum() or 1)
        folds = rows.fold_numbers[rows.callers_order]
        votes = calibration.votes * factors[calibration.labels]

        def folds_of(batch: Batch) -> Indices:
            return folds[batch.start :][: len(batch.X)]

        return cls(tuning, rows, calibration, votes, folds_of, holds_all_rows=True)

    @classmethod
    def draw(
        cls,
        source: Source,
        batches: Stream[Batch],
        size: int,
        tuning_rows: int,
        random: np.random.Generator,
        *,
        least_candidates: int = 0,
        calibration_rows: int = 0,
    ) -> Self:
        """Draw `size` rows, and set up to `calibration_rows` of them apart for calibration."""
        salt, quotas = int(random.integers(2**31)), class_quotas(source.class_sizes, size)
        sample, X = draw_sample(batches, quotas, salt)
        keys, units = np.unique(sample.units, return_inverse=True)
        if source.has_groups:
            validation.check_groups(units, sample.labels)
        weights = None if source.weights is None else sample.mass / sample.copies
        distinct = Rows.arrange(
            X, sample.labels, units, random, units_are_copies=not source.has_groups, weights=weights
        )
        folds = np.empty(len(keys), dtype=np.intp)
        folds[units] = distinct.fold_numbers  # now a unit has one fold, even if it is a whole class
        distinct = replace(distinct, fold_numbers=folds[units])
        folds_of = partial(folds_by_key, keys, folds, salt)

        pool = candidates = calibration = distinct
        class_votes = sample.distinct_rows(source.class_sizes, quotas)
        n_apart = min(calibration_rows, len(distinct) // 3, len(distinct) - least_candidates)
        if (drawn := _with_natural_repeats(sample, X, quotas, random)) is not None:
            pool, class_votes = distinct.take(drawn), source.class_sizes.astype(float)
            if not source.has_groups:
                alone = np.arange(len(pool))
                pool = Rows.arrange(pool.X, pool.labels, alone, random, weights=pool.weights)
                folds_of = partial(folds_by_position, salt)
            calibration = pool
        elif n_apart >= policy.LEAST_FRESH_ROWS:
            pool = candidates = distinct.sample(len(distinct) - n_apart, random)
            is_apart = ~np.isin(distinct.positions, candidates.positions)
            # A class with few rows set apart is calibrated on its candidates too.
            is_scarce = np.bincount(distinct.labels, is_apart) < policy.ROWS_A_SUBCLASS
            calibration = distinct.take(np.flatnonzero(is_apart | is_scarce[distinct.labels]))
        factors = class_votes / class_votes.sum() * len(calibration) / calibration.class_sizes
        votes = calibration.votes * factors[calibration.labels]
        tuning, are_apart = pool.sample(tuning_rows, random), candidates is not distinct
        is_negligible = are_apart or source.shape[0] > 10 * len(tuning)
        return cls(tuning, candidates, calibration, votes, folds_of, are_apart, is_negligible)

    def with_candidates_apart(self, n_landmarks: int, random: np.random.Generator) -> Self:
        """Only rows that are not calibration rows, if those are enough and hold every class."""
        rows, wanted = self.candidates, policy.CANDIDATES_A_LANDMARK * n_landmarks
        free = np.flatnonzero(~np.isin(rows.positions, self.calibration.positions))
        if len(free) < wanted or len(np.unique(rows.labels[free])) < len(rows.class_sizes):
            return self
        some = np.sort(random.choice(free, min(len(free), wanted + n_landmarks), replace=False))
        return replace(self, candidates=rows.take(some), are_apart=True)


def _with_natural_repeats(
    sample: SampleKeys, X: Floats, quotas: Indices, random: np.random.Generator
) -> Indices | None:
    """If coarse columns repeat rows by nature, redraw each class's rows by their frequencies."""
    if sample.copies.max() == 1:
        return None
    by_class = []
    for label, quota in enumerate(quotas):
        rows = np.flatnonzero(sample.labels == label)
        ends = np.cumsum(sample.copies[rows])
        picks = random.choice(ends[-1], min(quota, ends[-1]), replace=False)
        by_class.append(rows[np.searchsorted(ends, picks, side="right")])
    drawn = np.concatenate(by_class)
    _, first, counts = np.unique(row_keys(X[drawn]), return_index=True, return_counts=True)
    has_repeats = len(np.unique(drawn)) < len(drawn)
    return drawn if has_repeats and repeats_are_natural(X[drawn[first]], counts) else None


# --- Drawing by keys ---


def unit_keys(batch: Batch, salt: int) -> Keys:
    """The same key for the rows of a group or, without groups, for equal rows."""
    return row_keys(batch.X, salt) if batch.groups is None else scramble(batch.groups, salt)


def folds_by_key(keys: Keys, folds: Indices, salt: int, batch: Batch) -> Indices:
    """The sample's units, whose sorted `keys` are given, keep their `folds`. The rest draw theirs.

    The sample's folds are balanced by class, which matters when the units are few.
    """
    own = unit_keys(batch, salt)
    places = np.searchsorted(keys, own).clip(max=len(keys) - 1)
    return np.where(keys[places] == own, folds[places], (own % N_FOLDS).astype(np.intp))


def folds_by_position(salt: int, batch: Batch) -> Indices:
    """For rows that may each be held out alone, equal or not."""
    return (scramble(batch.start + np.arange(len(batch.X)), salt) % N_FOLDS).astype(np.intp)


def draw_sample(batches: Stream[Batch], quotas: Indices, salt: int) -> tuple[SampleKeys, Floats]:
    """The sample and its rows. The rows take a second pass, so that merging moves only keys."""
    samples = batches.map(partial(_sample_batch, quotas, salt))
    sample = samples.reduce(partial(_merge, quotas), "Sampling")
    # By key, not by position: a lazy source may order its rows differently on each pass.
    found = batches.map(partial(_fetch, sample.keys, salt)).reduce(lambda old, new: new | old)
    if len(found) < len(sample.keys):
        raise ValueError(
            "X gave different rows when it was read again. If it is a lazy collection with a "
            "random step, call .persist() on it first."
        )
    return sample, np.array([found[key] for key in sample.keys.tolist()], dtype=np.float64)


def _identify(batch: Batch, salt: int) -> tuple[Keys, Keys]:
    """The key of each row's unit, and its own, which covers its values, label and group."""
    units = unit_keys(batch, salt)
    content = units if batch.groups is None else units + row_keys(batch.X, salt)
    return units, scramble(content + scramble(batch.labels))


def _sample_batch(quotas: Indices, salt: int, batch: Batch) -> SampleKeys:
    copies = np.ones(len(batch.X), np.intp)
    mass = 1.0 * copies if batch.weights is None else batch.weights
    return _smallest(quotas, SampleKeys(batch.labels, *_identify(batch, salt), copies, mass))


def _merge(quotas: Indices, first: SampleKeys, second: SampleKeys) -> SampleKeys:
    columns = ([getattr(first, f.name), getattr(second, f.name)] for f in fields(SampleKeys))
    return _smallest(quotas, SampleKeys(*map(np.concatenate, columns)))


def _smallest(quotas: Indices, sample: SampleKeys) -> SampleKeys:
    order = np.lexsort((sample.keys, sample.labels))
    keys = sample.keys[order]
    firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    labels = sample.labels[order[firsts]]
    kept = np.arange(len(labels)) - np.searchsorted(labels, labels) < quotas[labels]
    rows = order[firsts[kept]]
    copies, mass = (np.add.reduceat(x[order], firsts)[kept] for x in (sample.copies, sample.mass))
    return SampleKeys(labels[kept], sample.units[rows], sample.keys[rows], copies, mass)


def _fetch(wanted: Keys, salt: int, batch: Batch) -> dict[int, Floats]:
    keys, rows = np.unique(_identify(batch, salt)[1], return_index=True)
    is_wanted = np.isin(keys, wanted, assume_unique=True)
    return dict(zip(keys[is_wanted].tolist(), map(np.array, batch.X[rows[is_wanted]]), strict=True))
