"""Each row's strongest reasons, in words."""

from typing import Any

import numpy as np
from scipy import sparse

from ksda._utils.arrays import Indices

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
    encoding, shape = model._schema.encoding, model.sample_shape_
    columns = encoding.columns
    if model._schema.counts_features:
        return encoding.source_places, columns
    if model.structure_ == "table":
        return np.arange(len(columns)), columns
    places, owners = model.sample_columns_.reshape(shape), np.empty(len(columns), np.intp)
    if model.structure_ == "curve":
        channels = places.reshape(-1, shape[-1])
        pieces = [line[cut] for line in channels for cut in _cuts(shape[-1], _STRETCHES)]
        names = [" to ".join(dict.fromkeys([columns[p[0]], columns[p[-1]]])) for p in pieces]
    else:
        down, across = (_cuts(side, _PATCHES_A_SIDE) for side in shape[:2])
        pieces = [places[np.ix_(rows, cols)] for rows in down for cols in across]
        names = [
            f"rows {rows[0] + 1} to {rows[-1] + 1}, columns {cols[0] + 1} to {cols[-1] + 1}"
            for rows in down
            for cols in across
        ]
    others = np.setdiff1d(np.arange(len(columns)), places)
    for number, piece in enumerate([*pieces, *others]):
        owners[piece] = number
    return owners, names + [columns[place] for place in others]


def _cuts(length: int, count: int) -> list[Indices]:
    return np.array_split(np.arange(length), min(count, length))
