"""Representations that have seen the labels.

Features that were learned from a row's label make that row look predictable even when a solver
holds it out, and then pure noise seems to separate. So such a representation is *cross-fitted*:
it is learned once without each fold, and a row is only ever judged on the one that never saw it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ksda._utils.arrays import Floats
from ksda.core.representations.base import Occlusion, Representation
from ksda.core.representations.scalings import Scaling


@dataclass(frozen=True, eq=False)
class CrossFitted:
    """`whole` serves new rows, and `by_fold[f]` the training rows of fold f.

    A `Scaling` has the same three attributes, so callers need not know which they hold.
    """

    whole: Scaling
    by_fold: tuple[Scaling, ...]

    sees_labels: ClassVar[bool] = True


@dataclass(frozen=True, eq=False)
class SideBySide(Representation):
    """The features of several representations, such as those that were fitted for each fold."""

    parts: list[Representation]

    def __call__(self, X: Floats) -> Floats:
        return np.hstack([part(X) for part in self.parts])

    def occlusions(self, X: Floats, others: Floats) -> Iterator[Occlusion]:
        return self.parts[0].occlusions(X, others)
