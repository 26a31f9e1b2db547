"""Parts that no fit makes now. They are kept so that stored models give their old answers."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices
from ksda.core.distances import nearest_distances
from ksda.core.novelty import Novelty
from ksda.data.steps import Context
from ksda.data.steps.completions import Filling
from ksda.data.steps.encoding import Encoding
from ksda.data.steps.pictures import Pictures
from ksda.data.table import Table


@dataclass(frozen=True, eq=False)
class CentreNovelty(Novelty):
    """The score of formats 1 to 3: the remoteness, plus the distance to a subclass's centre."""

    centres: Floats
    centre_unit: float | Floats  # around each centre
    limit: float

    def score(self, X: Floats, projected: Floats) -> Floats:
        remoteness = nearest_distances(self.scaling(X), self.references, self.reaches)
        strays = (cdist(projected, self.centres) / self.centre_unit).min(axis=1)
        return np.asarray(remoteness + strays)

    def threshold(self, level: float) -> float:
        """Such a model kept only its threshold for the level 0.95, so it cannot follow another."""
        return self.limit


@dataclass(frozen=True, eq=False)
class IndicatorEncoding(Encoding):
    """Format 1 counted each category as a column, in arrays and in importances.

    So these columns are the features that `of_tables` makes of a table's own.
    """

    of_tables: Encoding = field(kw_only=True)

    @property
    def used(self) -> list[str]:
        return self.of_tables.used

    def __call__(self, rows: Any, context: Context) -> Any:
        if isinstance(rows, Table):
            return self.of_tables(rows, context)
        return super().__call__(rows, context)


@dataclass(frozen=True, eq=False)
class PixelRows(Pictures):
    """Up to format 3, a model of images took an array of its own size as it came, gaps and all."""

    def split(self, X: Floats) -> Any:
        shapes = [(self.block.size,), tuple(n for n in self.picture if n > 1)]
        return list(X.reshape(len(X), -1)) if X[0].squeeze().shape in shapes else super().split(X)

    def rows_of(self, samples: Any, context: Context) -> Floats:
        are_rows = all(np.shape(sample) == (self.block.size,) for sample in samples)
        return np.vstack(list(samples)) if are_rows else super().rows_of(samples, context)


@dataclass(frozen=True, eq=False)
class ReorderedFilling(Filling):
    """Format 3 put the numbers of all blocks before their categories, and its terms expect that.

    The features are taken in this `order`, and are then filled.
    """

    order: Indices = field(kw_only=True)

    def __call__(self, rows: Any, context: Context) -> Floats:
        X = validation.as_numbers(rows)
        # An infinity is reported here, while its place still gives its column's name.
        validation.check_finite(np.where(np.isnan(X), 0, X), context.names, context.first_row)
        return super().__call__(X.take(self.order, axis=1), context)

    def credited(self, values: Floats, combine: np.ufunc, rows: Floats | None = None) -> Floats:
        return super().credited(values, combine)[np.argsort(self.order)]
