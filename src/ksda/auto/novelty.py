"""The views under which a row is compared with the known ones, for classes and for one class.

With one class there are no labels to choose by. So nothing is searched for: every view that suits
the rows' structure is taken, and core/spans.py averages them.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np

from ksda._utils.arrays import Floats
from ksda.auto import policy
from ksda.auto.structure import evened
from ksda.core.calibration import Subspace
from ksda.core.novelty import SpanNovelty
from ksda.core.representations.base import Block, OnColumns, Representation, varying_columns
from ksda.core.representations.learned import CrossFitted
from ksda.core.representations.scalings import ColumnStatistics, Scaling
from ksda.core.rows import N_FOLDS, Rows
from ksda.core.spans import MOST_ROWS, View, unit_of

_UNIT_ROWS = 64  # enough for a typical distance


def novelty_of_classes(
    rows: Rows, scaling: Scaling, blocks: Sequence[Block], subspace: Subspace
) -> SpanNovelty:
    """The `scaling` is that of the columns. Beside it come only the views that are quick."""
    some = rows.X[:: len(rows) // policy.VIEW_ROWS + 1]
    scalings, has_room = [scaling], some.size <= policy.FEW_VALUES
    for recipe, source in _sources(some, blocks, policy.QUICK_VIEWS if has_room else []):
        scalings.append(recipe.scaling(ColumnStatistics(source.in_blocks(some), source)))
    views: list[View] = [_in_unit(each, rows.X) for each in scalings if each.n_used]
    size = min(policy.span_rows(len(rows)), MOST_ROWS)
    return SpanNovelty.fit(rows, views, subspace.subclasses, subspace.held_out, size)


def novelty_of_one_class(rows: Rows, blocks: Sequence[Block], may_scale: bool) -> SpanNovelty:
    """Unless it `may_scale` them, the columns are coordinates whose distances must be kept."""

    def of_columns(columns: ColumnStatistics) -> Scaling:
        return evened(columns.ranged(), blocks) if may_scale else columns.centred()

    views = [_cross_fitted(rows, None, of_columns)]
    for recipe, source in _sources(rows.X, blocks, policy.VIEWS):
        views.append(_cross_fitted(rows, source, recipe.scaling))
    no_axes = np.empty((len(rows), 0))
    return SpanNovelty.fit(rows, list(filter(None, views)), rows.labels, no_axes, MOST_ROWS)


def _sources(
    X: Floats, blocks: Sequence[Block], recipes: Sequence[policy.Recipe]
) -> Iterator[tuple[policy.Recipe, Representation]]:
    """Each recipe that suits a block, with its representation of that block's columns."""
    for block, recipe in product(blocks, recipes):
        if recipe.structure == block.structure and recipe.fit is not None:
            source = recipe.fit(X[:, block.columns], np.zeros(len(X), np.intp), block.shape, 0)
            yield recipe, OnColumns(source, np.arange(block.start, block.columns.stop))


def _cross_fitted(
    rows: Rows, source: Representation | None, scale: Callable[[ColumnStatistics], Scaling]
) -> CrossFitted | None:
    """A scaling of the source's features, and one without each fold. None if they do not vary.

    A row pulls each feature's scale towards its own value, and a new row does not. Among a few
    rows of many features that adds up: without the folds, the limit would reject too many.
    """
    features = rows.X if source is None else source.in_blocks(rows.X)
    whole = scale(ColumnStatistics(features, source))
    if not whole.n_used:
        return None
    by_fold = []
    for fold in range(N_FOLDS):
        others = rows.fold_numbers != fold
        can_scale = varying_columns(features[others]).any()
        own = scale(ColumnStatistics(features[others], source)) if can_scale else whole
        by_fold.append(_in_unit(own if own.n_used else whole, rows.X[others]))
    return CrossFitted(_in_unit(whole, rows.X), tuple(by_fold))


def _in_unit(scaling: Scaling, X: Floats) -> Scaling:
    """As a span needs it: a constant feature counts if it changes, and typical rows are 1 apart."""
    scaling = scaling.noticing_constants()
    return scaling.rescaled(1 / unit_of(scaling(X[:: len(X) // _UNIT_ROWS + 1])))
