"""The interface of a sampling, and what counts as a list of samples."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils.arrays import Floats
from ksda.core.representations.base import Block
from ksda.inputs.samples.photo import Photo
from ksda.inputs.samples.trace import Trace

# An array of objects. Each is a `Trace`, a `Photo`, or an array of any size.
Samples = NDArray[np.object_]


class Sampling(ABC):
    """How a sample of any size becomes a row of one length. It never sees the labels.

    The row begins with the sample's *columns*, which users know by name: its readings in time, or
    its pixels. Then come `n_extra` features that are other views of it, such as its spectrogram.

    A subclass is a frozen dataclass, whose fields are what a model file stores.
    """

    @property
    @abstractmethod
    def block(self) -> Block:
        """Where the sample's columns lie among the features, and their shape."""

    @abstractmethod
    def views(self, start: int) -> list[Block]:
        """The blocks that get members of their own, if the extra features begin at `start`."""

    @property
    @abstractmethod
    def n_extra(self) -> int: ...

    @abstractmethod
    def __call__(self, samples: Sequence[Any] | Samples, verbose: bool = False) -> Floats:
        """Samples × (columns + extra features). Slow work shows its progress if `verbose`."""

    @abstractmethod
    def split(self, X: Floats) -> Sequence[Any]:
        """The samples in an array, which has one in each row."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """Those of the columns, or none if they are just numbered."""

    @abstractmethod
    def credited(self, values: Floats, extras: Floats | None) -> Floats:
        """From a line of `values` for each extra feature to a line for each column.

        The sums stay the same. If each column of values belongs to one sample, `extras` holds those
        samples' extra features.
        """


def as_samples(X: Any) -> Samples | None:
    """X as samples, or None if it is a matrix, or a list that NumPy can stack into an array."""
    is_of_objects = isinstance(X, np.ndarray | pd.Series) and X.dtype == object and X.ndim == 1
    if not (is_of_objects or isinstance(X, list | tuple)) or not len(X):
        return None
    items = list(X)
    are_from_files = isinstance(items[0], Trace | Photo)
    try:
        shapes = set() if are_from_files else {np.shape(item) for item in items}
    except ValueError:
        raise ValueError("The channels of a recording in X must all have one length.") from None
    if () in shapes or (len(shapes) == 1 and not is_of_objects):
        return None
    return in_array(items)


def in_array(items: Sequence[Any]) -> Samples:
    """Unlike a list, this can be indexed by an array of rows, as cross-validation does."""
    return np.fromiter(items, object, len(items))


def name_of(sample: Any, place: int) -> str:
    """For messages."""
    return getattr(sample, "name", "") or f"Sample {place} of X, counting from 0,"
