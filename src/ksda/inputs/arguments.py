"""From the arguments of `fit` or `assess` to a `Dataset`."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ksda._utils import validation
from ksda._utils.arrays import Indices, is_dask, take_rows
from ksda.core.representations.base import Block
from ksda.inputs import ids
from ksda.inputs.blocks import (
    are_blocks,
    check_same_rows,
    side_by_side,
    standard_blocks,
    without_absent_rows,
)
from ksda.inputs.dataset import Dataset, Remarks
from ksda.inputs.encoding import Encoding
from ksda.inputs.frames import frame_numbers, has_text, sheet_of, standard_form
from ksda.inputs.other_axis import numeric_axis
from ksda.inputs.readings import readings_among
from ksda.inputs.samples.base import Samples, Sampling
from ksda.inputs.samples.pictures import Pictures
from ksda.inputs.samples.recordings import Recordings
from ksda.inputs.scan import Scan
from ksda.inputs.schema import Schema
from ksda.inputs.sheet import as_names, listed
from ksda.inputs.weights import weighted_rows


def as_dataset(
    X: Any,
    y: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    *,
    is_gram: bool = False,
    n_readings: int = 0,
) -> Dataset:
    """X may be a `Dataset` already, as in a study.

    No column is taken for an ID if X is a Gram matrix, or if it has only the `n_readings` that the
    user has declared.
    """
    if isinstance(X, Dataset):
        has_own_groups = groups is None or groups is X.kept_together
        if y is X.y and sample_weight is X.weights and has_own_groups:
            return X if X.weights is None else X.weighted(X.weights)
        X = X.X
    if are_blocks(X):
        return _of_blocks(standard_blocks(X), y, groups, sample_weight)
    if is_dask(X):
        return _of_dask(X, y, groups, sample_weight)
    X = standard_form(X)
    kept, weights = weighted_rows(sample_weight, X.shape[0])
    if is_gram and kept is not None:
        raise ValueError(
            "With kernel='precomputed' no sample_weight may be zero. Remove those rows and "
            "their columns from the Gram matrix."
        )
    y, groups = (_column(*each, X.shape[0], kept) for each in (("y", y), ("groups", groups)))
    # Rows of zero weight are dropped before encoding, so that their categories are not learned.
    rows = X if kept is None else take_rows(X, kept)
    if isinstance(rows, pd.DataFrame):
        data = _of_frame(rows, is_gram or n_readings == X.shape[1])
    else:
        data = of_samples(rows) if rows.dtype == object else _of_array(rows)
        if rows.dtype == object and isinstance(rows[0], list | tuple):
            _warn_if_nearly_a_table(rows)
    origin = data.origin if kept is None else data.origin.set_axis(kept)
    return replace(data, origin=origin, y=y, groups=groups, weights=weights, given=rows)


def _of_blocks(blocks: dict[str, Any], y: Any, groups: Any, sample_weight: Any) -> Dataset:
    check_same_rows(blocks)
    parts = {name: as_dataset(X, y, groups, sample_weight) for name, X in blocks.items()}
    for name, part in parts.items():
        parts[name] = replace(part, features=without_absent_rows(part.features, part.given))
    return side_by_side(parts)


def _column(name: str, values: Any, n_rows: int, kept: Indices | None) -> NDArray[Any] | None:
    if values is None:
        return None
    if (length := len(np.atleast_1d(np.asarray(values)))) != n_rows:
        raise ValueError(
            f"{name} has {length} entries, but X has {n_rows} rows: "
            "inconsistent numbers of samples."
        )
    if kept is not None:  # a row without weight needs no label
        values = np.asarray(values, object if isinstance(values, list | tuple) else None)[kept]
    return validation.label_column(name, values)


def _of_array(X: Any, names: Sequence[str] | None = None) -> Dataset:
    blocks = (Block("auto", 0, X.shape[1:]),) if X.ndim > 2 else ()
    features = X.reshape(len(X), -1) if blocks else X
    schema = Schema(Encoding.of_numbers(features.shape[1], names), blocks, is_plain=True)
    return Dataset(features, schema, pd.DataFrame(index=pd.RangeIndex(X.shape[0])))


def _warn_if_nearly_a_table(rows: Samples) -> None:
    ((width, count),) = Counter(map(len, rows)).most_common(1)
    if 0.9 * len(rows) <= count < len(rows):
        warnings.warn(
            f"{len(rows) - count} row(s) of X do not have {width} values as the others do, so X is "
            "taken as recordings of unequal length. If it is a table, mend those rows.",
            stacklevel=2,
        )


def of_samples(samples: Samples) -> Dataset:
    """Recordings or images of their own sizes."""
    are_images = any(len(np.shape(sample)) > 2 for sample in samples)
    sampling = Pictures.fit(samples) if are_images else Recordings.fit(samples)
    schema, origin = sampled_schema(sampling), pd.DataFrame(index=pd.RangeIndex(len(samples)))
    return Dataset(sampling(samples), schema, origin, samples=samples)


def sampled_schema(sampling: Sampling) -> Schema:
    """The columns' names serve reports only. No new sample is expected to have them."""
    size = sampling.block.size
    encoding = Encoding(size, size, listed_names=sampling.names)
    return Schema(encoding, tuple(sampling.views(size)), sampling=sampling)


def _of_frame(frame: pd.DataFrame, has_no_ids: bool) -> Dataset:
    """A frame is read as a file is, except that a column that is left out keeps its place."""
    sheet, keep = sheet_of(frame), frame.attrs.get("keep", ())
    kept = set(sheet.names if keep is True else as_names(keep))
    roles = {place: "keep" for place, name in enumerate(sheet.names) if name in kept}
    # If every column looks like an ID, then those must be the measurements after all.
    for may_hold_ids in (sheet.may_hold_ids and not has_no_ids, False):
        scan = Scan(replace(sheet, may_hold_ids=may_hold_ids), set())
        kinds, left_out = scan.kinds(roles, ())
        if kinds:
            break
    # A reading that has only gaps, such as a dead pixel, stays so that the image keeps its shape.
    readings = readings_among(sheet.names) if left_out else range(0)
    if any(kinds.get(place) for place in readings):  # categories, so the names are alike by chance
        readings = range(0)
    for place in [p for p, why in left_out.items() if why == "empty" and p in readings]:
        kinds[place] = None
        del left_out[place]
    reasons = {scan.name(place): why for place, why in left_out.items()}
    described = listed([f"{name!r} ({why})" for name, why in reasons.items()])
    if not kinds:
        raise ValueError(f"X has no column of numbers or categories, only {described}.")

    remarks = Remarks(reasons)
    if not left_out and not has_text(frame):
        data = _of_array(frame_numbers(frame), sheet.names if sheet.has_header else None)
        if (axis := numeric_axis(frame)) is not None:
            blocks = (Block("auto", 0, axis.shape, axis),)
            data = replace(data, schema=replace(data.schema, blocks=blocks))
    else:
        if twice := sorted({repr(name) for name in frame.columns[frame.columns.duplicated()]}):
            raise ValueError(f"X has more than one column named {listed(twice)}. Rename them.")
        if left_out:
            advice = 'To use one all the same, list it in X.attrs["keep"].'
            warnings.warn(f"Left out of X: {described}. {advice}", stacklevel=2)
        every = dict(sorted((kinds | {place: [] for place in left_out}).items()))
        encoding, features, tally = scan.learn(every, None, "half")
        tally.warn_of_surprises("half")
        remarks = replace(remarks, tally=tally)
        data = Dataset(np.ascontiguousarray(features), Schema(encoding), scan.origin(left_out))
    id_names = [name for name, why in reasons.items() if ids.names_rows(why)]
    if frame.index.name is not None or frame.index.inferred_type == "string":
        id_names.insert(0, str(frame.index.name or "id"))
        data.origin[id_names[0]] = frame.index.to_numpy()
    return replace(data, id_names=tuple(id_names), remarks=remarks)


def _of_dask(X: Any, y: Any, groups: Any, sample_weight: Any) -> Dataset:
    from ksda.inputs.sources import distributed

    if sample_weight is not None and distributed.has_no_fixed_order(X):
        raise ValueError(
            "X was shuffled, sorted or merged lazily, so its rows could part from their "
            "weights. Call .persist() on the frame, and take X, y and sample_weight from that."
        )
    names = list(getattr(X, "columns", [None]))
    if suspects := [repr(name) for name in names if isinstance(name, str) and ids.is_id(name)]:
        warnings.warn(
            f"Every column of numbers in a Dask frame is a feature, but {listed(suspects)} may "
            "be IDs. Drop any that are.",
            stacklevel=2,
        )
    arrays = distributed.aligned(X, y, groups)
    kept, weights = weighted_rows(sample_weight, len(arrays[0]))
    features, y, groups = arrays if kept is None else distributed.aligned(*arrays, kept)
    data = _of_array(features, names if all(isinstance(name, str) for name in names) else None)
    return replace(data, y=y, groups=groups, weights=weights)
