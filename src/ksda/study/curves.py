"""A criterion against σ, for each number of subclasses."""

import numpy as np
from numpy.typing import ArrayLike

from ksda import validation
from ksda.arrays import Floats
from ksda.compute.workers import Workers
from ksda.criteria import CRITERIA
from ksda.criteria.block_sums import BlockSummer
from ksda.kernels.functions import Kernel
from ksda.settings import MOST_SUBCLASSES
from ksda.subclasses import Ordering
from ksda.training import TrainingSet
from ksda.tuning.bandwidth import starting_sigma
from ksda.views import Columns

_ROWS = 1000


def criterion_curves(X: ArrayLike, y: ArrayLike, name: str) -> tuple[Floats, Floats]:
    """The widths, and widths × subclass counts of the value that the search maximises."""
    criterion = CRITERIA[validation.one_of("name", name, CRITERIA)]
    rows, _, labels = validation.labelled_rows(X, y)
    random, kernel = np.random.default_rng(0), Kernel("rbf")
    data = TrainingSet.arrange(rows, labels, None, random, canonical=False).sample(_ROWS, random)
    with Workers() as workers:
        distances = data.pairwise(Columns(data.X).centred(), kernel, workers)
        ordering = Ordering.of(distances, data.class_slices)
        summer = BlockSummer(
            distances, ordering, ordering.candidates(None, MOST_SUBCLASSES), workers
        )
        sigmas = starting_sigma(distances, kernel) * np.geomspace(1 / 20, 20, 33)
        values = [[criterion(sums)[0] for sums in summer(kernel.with_sigma(s))] for s in sigmas]
    return sigmas, np.array(values)
