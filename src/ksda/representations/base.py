"""The interface of a representation."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ksda._utils.arrays import Floats

if TYPE_CHECKING:  # it needs pandas, which is slow to import
    from ksda.representations.columns import ColumnEncoder


class Representation(ABC):
    """A fitted map from rows to vectors of features.

    A subclass is a frozen dataclass of numbers, strings and arrays. Those fields are what a model
    file stores, under the name of the class.
    """

    @abstractmethod
    def __call__(self, X: Any) -> Floats:
        """Rows × features. Each row's result depends on that row alone, and X is not written."""


@dataclass(frozen=True, eq=False)
class Table:
    """An X for `fit`: a file's features, with NaN in their gaps, and the encoder that read them.

    The estimator learns what to fill the gaps with, fills them in place, and keeps the encoder.
    `place` then moves the rows to wherever they are to be fitted.
    """

    features: Floats
    encoder: "ColumnEncoder"
    place: Callable[[Floats], Any]
