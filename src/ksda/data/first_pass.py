"""The cheap passes over all rows: checking X and drawing a sample.

The sample holds each class's distinct rows with the smallest keys. So it is the same whatever
the order or the chunking of the rows, and samples of blocks merge into a sample of the whole.
"""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices
from ksda.data.blocks import Block, Blocks
from ksda.data.folds import N_FOLDS
from ksda.data.keys import Keys, group_keys, row_keys, scramble


@dataclass(frozen=True, eq=False)
class Labeller:
    """Gives rows their class numbers, the keys of their units, their folds and weights.

    `dealt` holds the sampled units' keys and folds. Without it, equal rows need not stay together.
    `row_folds` holds every row's fold instead, where they are known.
    """

    classes: NDArray[Any]
    salt: int
    dealt: tuple[Keys, Indices] | None = None
    row_weights: Floats | None = None
    row_folds: Indices | None = None

    def weights(self, block: Block) -> Floats | None:
        rows = slice(block.start, block.start + len(block.y))
        return None if self.row_weights is None else self.row_weights[rows]

    def labels(self, block: Block) -> Indices:
        return np.searchsorted(self.classes, block.y)

    def units(self, block: Block) -> Keys:
        if block.groups is None:
            return row_keys(validation.as_numbers(block.X), self.salt)
        return group_keys(block.groups, self.salt)

    def folds(self, block: Block) -> Indices:
        """Sampled units keep their balanced folds, which matters when they are few; others draw."""
        if self.row_folds is not None:
            return self.row_folds[block.start : block.start + len(block.y)]
        if self.dealt is None:
            keys = scramble(block.start + np.arange(len(block.X)), self.salt)
            return (keys % N_FOLDS).astype(np.intp)
        keys, (known, folds) = self.units(block), self.dealt
        places = np.searchsorted(known, keys).clip(max=len(known) - 1)
        return np.where(known[places] == keys, folds[places], (keys % N_FOLDS).astype(np.intp))


@dataclass(frozen=True, eq=False)
class Sample:
    """Distinct rows, sorted by class and key. Each occurs `copies` times, with `mass` in all."""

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


def draw_sample(
    blocks: Blocks[Block], labeller: Labeller, quotas: Indices, feature_names: Any
) -> tuple[Sample, Floats]:
    """The sample and its rows, which are fetched afterwards so that merging moves only keys."""
    samples = blocks.map(partial(_sample_block, labeller, quotas, feature_names))
    sample = samples.reduce(partial(_merge, quotas), "Sampling")
    # By key, not by position: a lazy source may order its rows differently on each pass.
    found = blocks.map(partial(_fetch, labeller, sample.keys)).reduce(lambda old, new: new | old)
    if len(found) < len(sample.keys):
        raise ValueError(
            "X gave different rows when it was read again. If it is a lazy collection with a "
            "random step, call .persist() on it first."
        )
    return sample, np.array([found[key] for key in sample.keys.tolist()], dtype=np.float64)


def _identify(labeller: Labeller, block: Block) -> tuple[Indices, Keys, Keys]:
    labels, units = labeller.labels(block), labeller.units(block)
    content = units if block.groups is None else units + row_keys(block.X, labeller.salt)
    return labels, units, scramble(content + scramble(labels))


def _sample_block(labeller: Labeller, quotas: Indices, feature_names: Any, block: Block) -> Sample:
    block = replace(block, X=validation.numeric_block(block.X, feature_names, block.start))
    copies, weights = np.ones(len(block.X), np.intp), labeller.weights(block)
    mass = 1.0 * copies if weights is None else weights
    return _smallest(quotas, Sample(*_identify(labeller, block), copies, mass))


def _merge(quotas: Indices, first: Sample, second: Sample) -> Sample:
    columns = ([getattr(first, f.name), getattr(second, f.name)] for f in fields(Sample))
    return _smallest(quotas, Sample(*map(np.concatenate, columns)))


def _smallest(quotas: Indices, sample: Sample) -> Sample:
    order = np.lexsort((sample.keys, sample.labels))
    keys = sample.keys[order]
    firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    labels = sample.labels[order[firsts]]
    kept = np.arange(len(labels)) - np.searchsorted(labels, labels) < quotas[labels]
    rows = order[firsts[kept]]
    copies, mass = (np.add.reduceat(x[order], firsts)[kept] for x in (sample.copies, sample.mass))
    return Sample(labels[kept], sample.units[rows], sample.keys[rows], copies, mass)


def _fetch(labeller: Labeller, wanted: Keys, block: Block) -> dict[int, Floats]:
    block = replace(block, X=validation.as_numbers(block.X))
    keys, rows = np.unique(_identify(labeller, block)[2], return_index=True)
    is_wanted = np.isin(keys, wanted, assume_unique=True)
    return dict(zip(keys[is_wanted].tolist(), map(np.array, block.X[rows[is_wanted]]), strict=True))
