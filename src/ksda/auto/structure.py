"""What a row is: a table, a curve, an image, or several such blocks side by side.

A table is told from a curve from an image by how alike its columns are at each distance apart.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from ksda._utils.arrays import Floats, Shape
from ksda._utils.guards import InputError
from ksda.auto import policy
from ksda.auto.plan import Settings
from ksda.core.members import Member
from ksda.core.representations.base import Block, OnColumns, Representation
from ksda.core.representations.learned import CrossFitted
from ksda.core.representations.scalings import Scaling


def find_structures(X: Floats, readings: Block) -> list[Block]:
    """The structures that are worth trying, from the whole row as a table to the likeliest.

    What the user did not say about the `readings` is found from X. A guess keeps the simpler
    structures in the list, so that a wrong guess costs only time.
    """
    name, shape = readings.structure, readings.shape
    shapes: dict[str, Shape] = {}
    if name == "curve" or (name == "image" and len(shape) > 1):
        shapes[name] = shape
    elif name == "auto" and len(shape) > 1:  # two numbers could be a curve's or an image's
        shapes |= {"curve": shape} if suits(shape, "curve") else {}
        shapes |= {"image": shape} if len(shape) == 3 or _could_be_image(*shape) else {}
    elif name != "table" and readings.size:
        step = max(len(X) // max(policy.VALUES_LOOKED_AT // readings.size, 16), 1)
        rows = _standardised(X[::step, readings.columns])
        picture = _picture(rows)
        shapes |= {"curve": shape} if name == "auto" and (picture or _is_curve(rows)) else {}
        shapes |= {"image": picture} if picture else {}
    if name == "image" and not shapes:
        raise InputError(
            f"structure='image', but no width shows in the {readings.size} columns of X. "
            "Give sample_shape=(height, width).",
            sample_shape=[],
            structure=[None],
        )
    found = [replace(readings, structure=name, shape=shape) for name, shape in shapes.items()]
    return [Block("table", 0, (X.shape[1],)), *found]


def suits(shape: tuple[int, ...], name: str) -> bool:
    """Whether rows of this shape can have the structure, which may be "auto"."""
    is_curve = len(shape) < 3 and shape[-1] >= policy.LEAST_READINGS
    is_image = 1 < len(shape) < 4 and min(shape[:2]) > 1 and (len(shape) == 2 or shape[2] <= 4)
    guessed = is_curve or (is_image and (len(shape) == 3 or _could_be_image(*shape)))
    return {"curve": is_curve, "image": is_image, "auto": guessed, "table": True}[name]


def _could_be_image(height: int, width: int) -> bool:
    shorter, longer = sorted((height, width))
    return shorter >= policy.SHORTEST_SIDE and longer <= 8 * shorter


def _standardised(X: Floats) -> Floats:
    """Wild values are clipped, and constant columns become 0."""
    low, high = np.quantile(X, [0.01, 0.99], axis=0, method="nearest")
    rows = (X.clip(low, high) - low) / np.where(high > low, high - low, 1.0)
    rows -= rows.mean(axis=0)
    return np.asarray(rows / np.where(high > low, rows.std(axis=0), 1.0))


def _unlikeness(rows: Floats) -> Floats:
    """At each lag, one less the mean correlation of the varying columns that lie so far apart."""
    size = next_fast_len(2 * rows.shape[1])
    products, pairs = (
        irfft(np.mean(np.abs(rfft(values, size)) ** 2, axis=0), size)[: rows.shape[1]]
        for values in (rows, 1.0 * np.any(rows, axis=0, keepdims=True))
    )
    return np.asarray(1 - products / np.maximum(pairs, 1))


def _is_curve(rows: Floats) -> bool:
    if rows.shape[1] < policy.SHORTEST_CURVE:
        return False
    gaps = _unlikeness(rows)
    return bool(gaps[1] < policy.CURVE_SMOOTHNESS * np.median(gaps[1 : len(gaps) // 2]))


def _picture(rows: Floats) -> tuple[int, ...] | None:
    n_pixels, spare = divmod(rows.shape[1], 3)
    if not spare and n_pixels >= policy.SHORTEST_SIDE**2 and _has_colours(rows):
        sides = _sides(_standardised(rows.reshape(len(rows), -1, 3).mean(axis=2)))
        if sides is not None:
            return (*sides, 3)
    return _sides(rows)


def _has_colours(rows: Floats) -> bool:
    """Whether red, green and blue take turns.

    If so, either columns three apart are more alike than neighbours, since they have the same
    colour, or every third step is larger than the others, since it goes to another pixel.
    """
    gaps, steps = _unlikeness(rows), (np.diff(rows, append=rows[:, -1:]) ** 2).mean(axis=0)
    red_green, green_blue, blue_red = np.median(steps.reshape(-1, 3), axis=0)
    return bool(gaps[3] < min(gaps[1:3]) or blue_red > 1.2 * max(red_green, green_blue))


def _sides(rows: Floats) -> tuple[int, int] | None:
    """The width is the divisor at which columns become alike again."""
    size = rows.shape[1]
    widths = [w for w in range(1, size // 2) if size % w == 0 and _could_be_image(size // w, w)]
    if not widths:
        return None
    gaps = _unlikeness(rows)
    dips = [w for w in widths if gaps[w] < min(gaps[w - 1], gaps[w + 1])]
    width = min(dips, key=lambda w: gaps[w], default=None)
    if width is None or max(gaps[1], gaps[width]) > policy.IMAGE_SMOOTHNESS * gaps[1:width].max():
        return None
    return size // width, width


# --- Rows of several blocks ---
#
# Each is searched alone, and its members are then stacked with the rest. That way a hundred
# proteins are not drowned by twenty thousand genes in one distance.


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
