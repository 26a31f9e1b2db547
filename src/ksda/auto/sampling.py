"""Drawing a sample from rows that can only be read in blocks.

Each row gets a key, which is a hash of its values. The sample holds each class's distinct rows with
the smallest keys. So it is the same whatever the order or the chunking of the rows, and the samples
of two blocks merge into the sample of both.
"""

from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from ksda._utils.arrays import Floats, Indices
from ksda.core.copies import Keys, row_keys, scramble
from ksda.core.folds import N_FOLDS
from ksda.core.streams import Batch, Stream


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
