"""The steps that an estimator's parameters ask for, and that never see the labels.

A study takes them once, for all its folds. That matters most for a network, which is slow.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ksda._utils import validation
from ksda._utils.arrays import Shape, blocks_of, is_dask, is_sparse, take_rows
from ksda.core.representations.base import Block
from ksda.inputs.arguments import sampled_schema
from ksda.inputs.completion.bridging import Bridging
from ksda.inputs.dataset import Dataset
from ksda.inputs.normalizing import Normalizing
from ksda.inputs.samples.network import Network
from ksda.inputs.samples.pictures import Pictures
from ksda.inputs.samples.recordings import Recordings
from ksda.inputs.samples.timing import unpadded_length
from ksda.inputs.schema import COVARIATES, Schema

# Gaps are padding if some row ends in this share of gaps, and nearly all gaps are at the ends.
_LEAST_PADDING, _MOST_OTHER_GAPS = 0.02, 0.25


def with_padding_read(data: Dataset, readings: Block) -> Dataset:
    """Rows that end in gaps become shorter recordings, if the `readings` are a curve in time."""
    X, schema = data.features, data.schema
    if schema.sampling or is_dask(X) or is_sparse(X) or not _may_be_recordings(data, readings):
        return data
    last = readings.columns.stop - 1
    if not any(np.isnan(_numbers(data, rows)[:, last]).any() for rows in blocks_of(X)):
        return data
    X, length = validation.as_numbers(X), readings.shape[-1]
    recordings = X[:, readings.columns].reshape(len(X), -1, length)
    gaps = np.isnan(recordings)
    padding = length - unpadded_length(gaps)
    is_padded = max(2, _LEAST_PADDING * length) <= padding.max() < length
    if not is_padded or gaps.sum() > (1 + _MOST_OTHER_GAPS) * gaps.shape[1] * padding.sum():
        return data
    is_known_as_curve = readings.structure == "curve" or len(readings.shape) > 1
    if not is_known_as_curve and Bridging.for_rows(X, readings.columns) is None:
        return data
    sampling = Recordings.fit(list(recordings), readings)
    views = sampling.views(schema.encoding.n_features)
    schema = replace(schema, sampling=sampling, blocks=tuple(views))
    note = f"took {np.count_nonzero(padding):,} row(s) that end in gaps as shorter recordings"
    if data.given is not None and not is_known_as_curve:  # the command line shows the notes instead
        warnings.warn(f"The fit {note}. If those are gaps, say structure='table'.", stacklevel=2)
    remarks = replace(data.remarks, notes=[*data.remarks.notes, f"{note}; see --structure"])
    for name in schema.encoding.names[readings.columns] if remarks.tally.missing else ():
        remarks.tally.missing.pop(name, None)  # they will not be filled
    return _with_features(replace(data, remarks=remarks), schema.prepared(X), schema=schema)


def _may_be_recordings(data: Dataset, readings: Block) -> bool:
    """Time starts at about 0. A spectrum that ends early lacks wavelengths, and is no shorter."""
    if readings.structure not in ("auto", "curve") or len(readings.shape) > 2 or not readings.size:
        return False
    axis = data.schema.with_blocks(replace(readings, structure="curve")).blocks[0].axis
    return axis is None or bool(0 <= axis[0] <= max(1, axis[1] - axis[0]))


def _numbers(data: Dataset, rows: slice) -> np.ndarray:
    return validation.as_numbers(take_rows(data.features, rows))


def embedded(data: Dataset, pixels: Block, embedding: object, verbose: bool) -> Dataset:
    """With a pretrained network's features of each image, in place of most of its pixels."""
    images: Any = data.samples
    shape: Shape = ()
    if is_dask(data.features):
        raise ValueError("embedding needs the images in this process, and not on Dask.")
    if images is None and len(pixels.shape) > 1 and pixels.size == data.schema.encoding.n_features:
        shape = pixels.shape
        images = validation.as_numbers(data.features).reshape(-1, *shape)
    if images is None or data.schema.options.sample_kind or min(map(np.ndim, images)) < 2:
        raise ValueError(
            "embedding needs images: a folder of them, a list of arrays of (height, width, "
            "colours), or an array with one in each row. If X is flat, give sample_shape."
        )
    sampling = replace(Pictures.fit(images, Network.open(embedding)), flat_shape=shape)
    schema = replace(sampled_schema(sampling), options=data.schema.options)
    return _with_features(data, sampling(images, verbose), schema=schema)


def with_totals_removed(data: Dataset, method: str) -> Dataset:
    """Each block of counts or intensities is normalised by its own totals."""
    schema, X = data.schema, data.features
    if is_dask(X):
        raise ValueError("normalize needs X in this process. On Dask, normalise X before the fit.")
    if schema.sampling and schema.sampling.n_extra:
        raise ValueError("normalize is for counts and intensities, not for these kinds of sample.")
    numeric = np.arange(schema.encoding.n_numeric)
    blocks = [block for block in schema.blocks if block.is_optional]
    columns = {b.name: b.seen[b.seen < len(numeric)] for b in blocks if b.name != COVARIATES}
    steps = {
        name: Normalizing.fit(method, X, own) if len(own) > 1 else None
        for name, own in (columns if blocks else {"X": numeric}).items()
    }
    if skipped := ", ".join(name for name, step in steps.items() if step is None):
        reason = f"{skipped} has negative values or under two numeric columns"
        if not any(steps.values()):
            raise ValueError(
                f"normalize is for counts and intensities, but {reason}. If the values are "
                "logarithms already, leave normalize out."
            )
        warnings.warn(f"Not normalised: {reason}.", stacklevel=2)
    schema = replace(schema, normalizing=tuple(filter(None, steps.values())))
    return _with_features(data, schema.normalized(X), schema=schema)


def _with_features(data: Dataset, features: object, schema: Schema) -> Dataset:
    return replace(data, features=features, schema=schema, known_units=None)
