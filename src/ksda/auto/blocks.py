"""Rows of several blocks: each is searched alone, and its members are then stacked with the rest.

That way a hundred proteins are not drowned by twenty thousand genes in one distance.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np

from ksda.auto import policy
from ksda.auto.settings import Settings
from ksda.core.members import Member
from ksda.core.representations.base import Representation
from ksda.core.representations.cross_fitted import CrossFitted
from ksda.core.representations.on_block import Block, OnColumns
from ksda.core.representations.scalings import Scaling


def widener(block: Block) -> Callable[[Member], Member]:
    """Turns members that were found on the block's columns into members that take whole rows."""
    prefix = "" if block.is_optional else f"{block.name}: "

    # What members shared before, they must still share, or it would be computed and stored twice.
    @cache
    def source(inner: Representation | None) -> OnColumns:
        return OnColumns(inner, block.seen)

    @cache
    def scaling(inner: Scaling) -> Scaling:
        return replace(inner, name=prefix + inner.name, source=source(inner.source))

    @cache
    def widened(member: Member) -> Member:
        whole, by_fold = scaling(member.scaling), tuple(map(scaling, member.representation.by_fold))
        both = CrossFitted(whole, by_fold) if member.sees_labels else whole
        return replace(member, representation=both, block=block)

    return widened


def evened(scaling: Scaling, blocks: Sequence[Block]) -> Scaling:
    """The scaling of a whole row, changed so that a wide block counts no more than a narrow one."""
    if len(blocks) == 1:
        return scaling
    owners = np.zeros(len(scaling.scale), np.intp)  # 0 for the columns that are in no block
    for number, block in enumerate(blocks, start=1):
        owners[block.seen] = number
    return scaling.rescaled(np.bincount(owners)[owners] ** -0.5)


def smaller_sets(settings: Settings) -> list[tuple[str, ...]]:
    """The sets of blocks that get a model of their own, for samples that lack the other blocks."""
    names = [block.name for block in settings.blocks if block.is_optional]
    if settings.n_neighbors is not None:  # KNDA's members cannot share their axes
        return []
    is_few = len(names) <= policy.BLOCKS_FOR_EVERY_SET
    sizes = range(len(names) - 1, 0, -1) if is_few else (len(names) - 1, 1)
    return [some for size in sizes for some in combinations(names, size)]


def joined_sets(settings: Settings) -> list[tuple[str, ...]]:
    """All the blocks, and all but each. Every set would cost too many searches on wide rows."""
    every = tuple(block.name for block in settings.blocks if block.is_optional)
    fewest = max(len(every) - 1, 2)
    return [names for names in (every, *smaller_sets(settings)) if len(names) >= fewest]


def joined(blocks: Sequence[Block]) -> Block:
    """All their columns as one table."""
    columns = np.concatenate([block.seen for block in blocks]).tolist()
    name = " + ".join(block.name for block in blocks)
    return Block("table", 0, (0,), name=name, others=tuple(columns), is_optional=True)
