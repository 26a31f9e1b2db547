"""Giving any block of rows its subclasses and folds, from tables the size of a sample."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ksda.arrays import Floats, Indices
from ksda.kernels.distances import squared_euclidean
from ksda.rows.blocks import Block
from ksda.rows.keys import Keys, scramble
from ksda.rows.survey import Labeller
from ksda.training import N_FOLDS, TrainingSet
from ksda.validation import as_numbers
from ksda.views import View


@dataclass(frozen=True, eq=False)
class Annotated:
    X: Floats
    subclasses: Indices
    folds: Indices


@dataclass(frozen=True, eq=False)
class SubclassFinder:
    """A row joins the subclass of the nearest tuning row of its own class."""

    view: View
    points: Floats
    class_slices: list[slice]
    subclasses: Indices

    @classmethod
    def of(cls, data: TrainingSet, view: View, subclasses: Indices) -> Self:
        finder = cls(view, data.points(view), data.class_slices, subclasses)
        # Equal rows on both sides of a cut all join one side, which can leave the other empty.
        renumbered = np.unique(finder(data.X, data.labels), return_inverse=True)[1]
        return cls(view, finder.points, finder.class_slices, renumbered)

    @property
    def counts(self) -> Indices:
        return np.array([len(np.unique(self.subclasses[rows])) for rows in self.class_slices])

    def __call__(self, X: Floats, labels: Indices) -> Indices:
        if self.subclasses.max() + 1 == len(self.class_slices):
            return labels
        found, points = np.empty_like(labels), self.view(X)
        for label in np.unique(labels):
            rows, known = labels == label, self.class_slices[label]
            nearest = squared_euclidean(points[rows], self.points[known]).argmin(axis=1)
            found[rows] = self.subclasses[known][nearest]
        return found


@dataclass(frozen=True, eq=False)
class FoldDealer:
    """Sampled units keep their balanced folds, which matters when there are few; others draw lots.

    With no `units`, equal rows need not stay together and each row draws by its position.
    """

    units: Keys | None
    folds: Indices

    def __call__(self, block: Block, labeller: Labeller) -> Indices:
        if self.units is None:
            keys = scramble(block.start + np.arange(len(block.X)), labeller.salt)
            return (keys % N_FOLDS).astype(np.intp)
        keys = labeller.units(block)
        places = np.searchsorted(self.units, keys).clip(max=len(self.units) - 1)
        drawn = (keys % N_FOLDS).astype(np.intp)
        return np.where(self.units[places] == keys, self.folds[places], drawn)


@dataclass(frozen=True, eq=False)
class Annotator:
    labeller: Labeller
    subclass_finder: SubclassFinder
    fold_dealer: FoldDealer

    def __call__(self, block: Block) -> Annotated:
        block = Block(as_numbers(block.X), block.y, block.groups, block.start)
        return Annotated(block.X, self.subclasses(block), self.fold_dealer(block, self.labeller))

    def subclasses(self, block: Block) -> Indices:
        return self.subclass_finder(as_numbers(block.X), self.labeller.labels(block))
