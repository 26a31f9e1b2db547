"""Dask data frames as lazy NumPy partitions."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import dask
import dask.dataframe
import numpy as np
import pandas as pd

from ksda._utils.validation import check_frame


def lazy_partitions(frames: list[Any]) -> tuple[list[list[Any]], tuple[int, ...]]:
    """Each frame's partitions as delayed arrays, and their sizes, which the frames share.

    Converted one by one, X and y would each get their own copy of any shuffle before them, and
    the copies can order rows differently. So the frames pass through a single graph.
    """
    bundles = dask.dataframe.map_partitions(
        _bundle, *frames, meta=(None, object), align_dataframes=False, enforce_metadata=False
    ).to_delayed(optimize_graph=False)
    sizes = dask.compute(*map(dask.delayed(_size), bundles))
    unbundle = dask.delayed(_unbundle)
    return [[unbundle(bundle, place) for bundle in bundles] for place in range(len(frames))], sizes


def map_with_index(frame: Any, function: Callable[[Any, int], Any], like: Any) -> Any:
    """Answers as a series or frame, which Dask computes in one graph with the frame's labels."""
    kind = pd.Series if like.ndim == 1 else pd.DataFrame

    def answer(part: pd.DataFrame) -> Any:
        return kind(function(part, 0) if len(part) else like[:0], part.index)

    return frame.map_partitions(answer, meta=answer(frame._meta))


def _bundle(first: Any, *others: Any) -> "pd.Series[Any]":
    for other in others:
        if len(other) != len(first) or (
            not other.index.equals(first.index) and other.index.isin(first.index).all()
        ):
            raise ValueError(
                "The partitions of X and of its labels do not hold the same rows in the same "
                "order. Take them from one frame, after calling .persist() on it."
            )
    # pandas would try to unpack a plain list of frames.
    return pd.Series([SimpleNamespace(parts=(first, *others))], dtype=object)


def _size(bundle: "pd.Series[Any]") -> int:
    return len(bundle.iloc[0].parts[0])


def _unbundle(bundle: "pd.Series[Any]", place: int) -> Any:
    part = bundle.iloc[0].parts[place]
    if part.ndim == 1:  # objects, so that partitions with and without missing labels can be joined
        return part.to_numpy(dtype=object)
    check_frame(part)
    return part.to_numpy(dtype=np.float64, na_value=np.nan)
