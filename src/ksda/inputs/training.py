"""From a `Dataset` to the complete rows that a fit reads, and the schema that it stores."""

from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from ksda._utils.arrays import is_dask, is_sparse
from ksda.core.representations.base import Block
from ksda.core.streams import Source
from ksda.inputs.completion.base import Completion
from ksda.inputs.completion.filling import Filling
from ksda.inputs.completion.sparse import SparseCoordinates, is_wide_sparse
from ksda.inputs.dataset import Dataset
from ksda.inputs.schema import Schema
from ksda.inputs.sources.memory import MemorySource


def completed(
    data: Dataset, readings: Block, *, may_weigh: bool, keeps_distances: bool
) -> tuple[Schema, Any]:
    """Learn the completion. The last two arguments are those of `SparseCoordinates.fit`."""
    completion: Completion
    if is_dask(data.features):
        return data.schema, data.features
    if is_wide_sparse(data.features):
        completion, X = SparseCoordinates.fit(
            data.features, may_weigh=may_weigh, keeps_distances=keeps_distances
        )
    else:
        labels, coded = None if data.y is None else data.labels, data.schema.encoding.coded_features
        blocks = data.schema.blocks if data.schema.parts else (readings,)
        completion, X = Filling.fit(
            data.features, labels, lambda: data.units.numbers, coded, blocks
        )
    return replace(data.schema, completion=completion), X


def source_of(data: Dataset, X: Any) -> tuple[Source, NDArray[Any]]:
    """The complete rows X as a source, wherever they are to be fitted; and the classes."""
    placed = X if data.place is None or is_sparse(X) else data.place(X)
    if not is_dask(placed):
        return MemorySource.of(data, X), data.classes
    from ksda.inputs.sources.distributed import DaskSource, aligned

    groups = data.groups if is_dask(X) else data.kept_together
    remote = DaskSource.of(*aligned(placed, data.y, groups), data.weights, data.schema)
    return remote, remote.classes
