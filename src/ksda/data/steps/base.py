"""What a step is.

A block goes through its steps in this order:

1. An `Encoding` turns its columns into features, with NaN in the gaps.
2. *Preparing* steps may follow, such as one that takes out each row's total. They never see the
   labels, so the folds of a study share them. `PREPARING`, in schema.py, lists them.
3. The blocks are set side by side, and a `Completion` makes the rows dense and fills their gaps.
   It may use the labels, so each fit learns its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, Shape, is_sparse
from ksda._utils.workers import Workers
from ksda.core.projection import Projection
from ksda.core.representations.base import Block
from ksda.core.representations.scalings import Scaling
from ksda.data.notes import Note
from ksda.data.samples import Samples, are_samples

# Up to this width, blocks of a sparse matrix's own rows are no larger than coordinates would be.
WIDEST_AS_DENSE = 1024


@dataclass(frozen=True)
class Wishes:
    """The parameters of an estimator that bear on how its data is prepared."""

    structure: str = "auto"
    sample_shape: Shape | None = None
    embedding: object = None
    normalize: str | None = None
    is_gram: bool = False  # then the columns are similarities to rows, and must stay as they are


@dataclass(frozen=True)
class Context:
    """What a step may need besides the rows. It adds to `notes` whatever it had to decide."""

    notes: list[Note] = field(default_factory=list)
    verbose: bool = False
    block: str = ""  # its name, if it is one of several
    # For messages: the number of the first of these rows, and a way to get the features' names.
    first_row: int = 0
    names: Callable[[], list[str] | None] = lambda: None


class Step(ABC):
    """A change to a block's rows, which was learned from the training rows.

    A subclass is a frozen dataclass of numbers, strings and arrays, since a model stores it.
    """

    @classmethod
    def fit(cls, rows: Any, columns: "Columns", wishes: Wishes, context: Context) -> Self | None:
        """A preparing step for these training rows, or None if they need none of this kind."""
        return None

    @abstractmethod
    def __call__(self, rows: Any, context: Context) -> Any:
        """Rows × features. Each row's result depends on that row alone."""

    @property
    def n_added(self) -> int:
        """How many features it puts after those that it is given."""
        return 0

    def credited(self, values: Floats, combine: np.ufunc, rows: Floats | None = None) -> Floats:
        """From a line of values for each feature that it gives to one for each that it takes.

        Importances and reasons travel back to the user's columns in this way. If each column of
        `values` belongs to one sample, `rows` holds what the step gave for those samples.
        """
        return values


class Columns(NamedTuple):
    """What is known of a block's features when a preparing step is fitted."""

    n_numeric: int  # the first so many are measurements, and the rest mark categories
    readings: Block  # those that may form a curve or an image
    find_axis: Callable[[Block], Block]  # gives those readings any axis that their names hold


class Sampling(Step):
    """Makes a row of one length from a recording or an image of any size.

    The row begins with the sample's own columns, which users know by name: its readings in time, or
    its pixels. Any added features are other views of it, such as its spectrogram.
    """

    @property
    @abstractmethod
    def block(self) -> Block:
        """Where the sample's columns lie among the features, and their shape."""

    @property
    def names(self) -> list[str]:
        """Those of the columns, or none if they are just numbered."""
        return []

    @abstractmethod
    def views(self, start: int) -> list[Block]:
        """The blocks that get members of their own, if the added features begin at `start`."""

    @abstractmethod
    def split(self, X: Floats) -> Sequence[Any]:
        """The samples in an array, which has one in each row."""

    @abstractmethod
    def rows_of(self, samples: Sequence[Any] | Samples, context: Context) -> Floats:
        """Samples × (columns + added features)."""

    def __call__(self, rows: Any, context: Context) -> Floats:
        """Takes samples, or a matrix that holds them, perhaps with other features beside them."""
        if are_samples(rows):
            return self.rows_of(rows, context)
        features, block = validation.as_numbers(rows), self.block
        own = self.rows_of(self.split(features[:, block.columns]), context)
        before, after = features[:, : block.start], features[:, block.columns.stop :]
        return np.hstack([before, own[:, : block.size], after, own[:, block.size :]])


@dataclass(frozen=True, eq=False)
class Completion(Step):
    """The last step, after which the rows are dense and have no gaps.

    It also says what the method may do with those rows. This base leaves them as they are, as a
    Gram matrix and a Dask collection need.
    """

    keeps_columns: ClassVar[bool] = True

    def __call__(self, rows: Any, context: Context) -> Floats:
        return validation.as_numbers(rows)

    def widened(self, block: Block) -> Block:
        """With the added features that come from the block's own among its `others`."""
        return block

    def scales(self, scaling: Scaling) -> Floats | None:
        """A scaling's factor for each feature, or None if it mixes the features together."""
        return self.credited(scaling.scale, np.maximum) if scaling.keeps_columns else None

    def sensitivities(self, projection: Projection, workers: Workers) -> Floats:
        """Features × axes: how strongly each axis responds to each feature."""
        return self.credited(projection.find_sensitivities(workers), np.add)

    def allowed(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """A kernel estimator's parameters, with each "auto" narrowed to what suits these rows."""
        return parameters

    def repeatable(self, width: int) -> Indices:
        """The features in which a training row comes out the same when it is given again."""
        return np.arange(width)

    @property
    def interpolates(self) -> bool:
        """Whether it fills some gaps from their neighbours, and not with medians."""
        return False


def is_wide_sparse(X: Any) -> bool:
    return is_sparse(X) and bool(X.shape[1] > WIDEST_AS_DENSE)
