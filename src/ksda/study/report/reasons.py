"""Each row's strongest reasons, in words."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from ksda._utils.arrays import Indices
from ksda.core.representations.base import Block
from ksda.inputs.readings import channel_names, time_name

# One reading or pixel says little, and its neighbours say the same. So a curve is cut into
# stretches and an image into patches, and each of those is one reason.
_STRETCHES, _PATCHES_A_SIDE = 24, 4


def leading_reasons(model: Any, X: Any, count: int) -> dict[str, list[str]]:
    """The columns `reason_1` and so on, with a text such as "mass (+1.20)" for each row.

    The number is what that part added to the log odds. The text is empty if it added nothing.
    """
    owners, names = _parts(model)
    if count > len(names):
        raise ValueError(f"--explain {count} is more than this model's {len(names)} reasons.")
    parts = sparse.csr_array((np.ones(len(owners)), (np.arange(len(owners)), owners)))
    credits = model.explain(X) @ parts
    order = np.argsort(-credits, kind="stable")[:, :count]
    return {
        f"reason_{rank + 1}": [
            f"{names[part]} ({row[part]:+.2f})" if row[part] >= 0.005 else ""
            for row, part in zip(credits, ranked, strict=True)
        ]
        for rank, ranked in enumerate(order.T)
    }


def _parts(model: Any) -> tuple[Indices, list[str]]:
    """The number of the part that each column belongs to, and the parts' names."""
    schema = model._schema
    columns, sources = schema.encoding.columns, schema.encoding.source_places
    if schema.counts_features:
        return sources, columns
    named: list[tuple[Indices, str]] = []
    for block in [schema.main_block] if schema.sampling else schema.blocks:
        if block.structure != "table":
            places = sources[block.columns].reshape(block.shape)
            cut = (
                _patches(places)
                if block.structure == "image"
                else _stretches(places, block, columns)
            )
            prefix = f"{block.name}: " if block.is_optional and len(block.shape) > 1 else ""
            named += [(piece, prefix + name) for piece, name in cut]
    owners = np.full(len(columns), -1)
    for number, (piece, _) in enumerate(named):
        owners[piece] = number
    alone = np.flatnonzero(owners < 0)
    owners[alone] = len(named) + np.arange(len(alone))
    return owners, [name for _, name in named] + [columns[place] for place in alone]


def _stretches(places: Indices, block: Block, columns: list[str]) -> Iterator[tuple[Indices, str]]:
    """One channel goes by its columns' names, and several by the channel and the time."""
    length = block.shape[-1]
    times = 1.0 + np.arange(length) if block.axis is None else block.axis
    for channel, line in zip(channel_names(block), places.reshape(-1, length), strict=True):
        for cut in _cuts(length, _STRETCHES):
            ends, prefix = [columns[place] for place in line[cut[[0, -1]]]], ""
            if len(block.shape) > 1 or block.channels:
                ends = [time_name(time, block.unit or "reading") for time in times[cut[[0, -1]]]]
                prefix = f"{channel}, "
            yield line[cut], prefix + " to ".join(dict.fromkeys(ends))


def _patches(places: Indices) -> Iterator[tuple[Indices, str]]:
    for rows, cols in product(*(_cuts(side, _PATCHES_A_SIDE) for side in places.shape[:2])):
        name = f"rows {rows[0] + 1} to {rows[-1] + 1}, columns {cols[0] + 1} to {cols[-1] + 1}"
        yield places[np.ix_(rows, cols)], name


def _cuts(length: int, count: int) -> list[Indices]:
    return np.array_split(np.arange(length), min(count, length))
