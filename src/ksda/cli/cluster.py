"""Sending rows to the user's Dask cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ksda._utils.arrays import Floats, blocks_of
from ksda.inputs.guards import require

_SECONDS_TO_CONNECT = 10


@contextmanager
def placer(address: str | None) -> Iterator[Callable[[Floats], Any] | None]:
    """A function that puts rows on the cluster, or None if there is no cluster."""
    if address is None:
        yield None
        return
    distributed, array = require("distributed", "dask"), require("dask.array", "dask")
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError, RuntimeError):
        raise ValueError(f"--scheduler: no Dask scheduler answers at {address}.") from None

    # The cluster frees a block as soon as nothing refers to its future, so these are kept.
    held: list[Any] = []

    def place(X: Floats) -> Any:
        # Sent block by block, so the workers need no access to the file.
        blocks = [X[rows] for rows in blocks_of(X)]
        held.clear()
        held.extend(client.scatter(np.array(block), hash=False) for block in blocks)
        pairs = zip(held, blocks, strict=True)
        return array.concatenate(
            [array.from_delayed(f, block.shape, X.dtype) for f, block in pairs]
        )

    with client:
        if not client.nthreads():
            raise ValueError(f"--scheduler: the cluster at {address} has no workers.")
        try:
            yield place
        except (distributed.CancelledError, distributed.KilledWorker) as error:
            raise ValueError(f"The cluster lost a worker, and its rows with it: {error}") from None
