"""What a step is.

Every step has the same three methods. `fit` learns it from the training rows, calling it transforms
new rows, and `credited` takes importances back. A block goes through its steps in this order:

1. An `Encoding` turns its columns into features, with NaN in the gaps.
2. *Preparing* steps may follow, such as one that takes out each row's total. They never see the
   labels, so the folds of a study share them. `PREPARING`, in schema.py, lists them.
3. The blocks are set side by side, and a `Completion` makes the rows dense and fills their gaps.
   It may use the labels, so each fit learns its own. `COMPLETIONS`, in prepared.py, lists them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices, Shape, is_sparse, take_rows
from ksda.core.representations.base import Block
from ksda.data.notes import Note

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
    # These two are about a wide sparse X. Its columns may be weighted unless a parameter refers to
    # the caller's own units, and a kernel needs the exact distances between its rows.
    may_weigh: bool = True
    keeps_distances: bool = False
    device: str = "cpu"  # on which the embedding runs


@dataclass(frozen=True)
class Context:
    """What a step may need besides the rows. It adds to `notes` whatever it had to decide."""

    notes: list[Note] = field(default_factory=list)
    verbose: bool = False
    block: str = ""  # its name, if it is one of several
    # For messages: the number of the first of these rows, and a way to get the features' names.
    first_row: int = 0
    names: Callable[[], list[str] | None] = lambda: None


@dataclass(frozen=True)
class Training(Context):
    """What is known of the training rows when a step is fitted. Each step adds to it."""

    wishes: Wishes = field(default_factory=Wishes)
    n_numeric: int = 0  # the first so many features are measurements, and the rest mark categories
    readings: Sequence[Block] = ()  # of each block, the features that may form a curve or an image
    # Only a completion is told the rest: by feature, how many categories it numbers; each row's
    # class; and a way to get each row's unit, which may take a search for copies.
    coded: dict[int, int] = field(default_factory=dict)
    indicators: Sequence[Indices] = ()  # of each other column of categories, its features
    labels: Indices | None = None
    units: Callable[[], Indices] = lambda: np.empty(0, np.intp)


class Step(ABC):
    """A change to a block's rows, which was learned from the training rows.

    A subclass is a frozen dataclass of numbers, strings and arrays, since a model stores it.
    """

    @classmethod
    @abstractmethod
    def fit(cls, rows: Any, training: Training) -> tuple[Self, Any] | None:
        """The step and the training rows' features, or None if these rows need no such step.

        They come together because learning often takes a pass over the rows, and because a step
        that sees the labels must treat the training rows otherwise than new ones.
        """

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


class Sampling(Step):
    """Makes a row of one length from a recording or an image of any size.

    The row begins with the sample's own columns, which users know by name: its readings in time, or
    its pixels. Any added features are other views of it, such as its spectrogram. It is called
    with samples, or with a matrix that holds them.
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


def is_wide_sparse(X: Any) -> bool:
    return is_sparse(X) and bool(X.shape[1] > WIDEST_AS_DENSE)


def dense(X: Any, rows: slice | Indices) -> Floats:
    """These rows of an array, a sparse matrix or a frame, as an array of numbers."""
    return validation.as_numbers(take_rows(X, rows))


def spans_of(sizes: Mapping[str, int], start: int = 0) -> dict[str, slice]:
    """Where each run of features lies, if runs of these sizes follow each other from `start`."""
    edges = pairwise(accumulate(sizes.values(), initial=start))
    return {name: slice(*own) for name, own in zip(sizes, edges, strict=True)}
