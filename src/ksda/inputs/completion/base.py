"""The interface of a completion."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ksda._utils import validation
from ksda._utils.arrays import Floats, Indices
from ksda._utils.workers import Workers
from ksda.core.projection import Projection
from ksda.core.representations.base import Block
from ksda.core.representations.scalings import Scaling


@dataclass(frozen=True, eq=False)
class Completion:
    """The step from features to complete, dense rows, and the way back for what is said of those.

    This base leaves the features as they are, as a Gram matrix and a Dask collection need.
    """

    keeps_columns: ClassVar[bool] = True

    def __call__(self, features: Any, first_row: int = 0) -> Floats:
        """`first_row` is the number of the first of these rows, for messages."""
        return validation.as_numbers(features)

    def by_feature(self, values: Floats, combine: np.ufunc = np.add) -> Floats:
        """From a line for each column of the complete rows to a line for each feature."""
        return values

    def widened(self, block: Block) -> Block:
        """With the further columns that come from the block's own features among its `others`."""
        return block

    def scales(self, scaling: Scaling) -> Floats | None:
        """A scaling's factor for each feature, or None if it mixes the features together."""
        return self.by_feature(scaling.scale, np.maximum) if scaling.keeps_columns else None

    def sensitivities(self, projection: Projection, workers: Workers) -> Floats:
        """Features × axes: how strongly each axis responds to each feature."""
        return self.by_feature(projection.find_sensitivities(workers))

    def allowed(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """A kernel estimator's parameters, with each "auto" narrowed to what suits these rows."""
        return parameters

    def repeatable(self, width: int) -> Indices:
        """The columns in which a training row comes out the same when it is given again."""
        return np.arange(width)

    @property
    def gap_rule(self) -> str:
        """For a methods paragraph."""
        return "filled with the training rows' medians"
