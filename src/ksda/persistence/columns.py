"""The section `columns` of a document: how a sample becomes a complete row of numbers.

No other module of this package knows what that section holds.
"""

from typing import Any

import numpy as np
import pandas as pd

from ksda.core.representations.base import Block
from ksda.inputs.completion.base import Completion
from ksda.inputs.completion.bridging import Bridging
from ksda.inputs.completion.filling import Filling
from ksda.inputs.completion.sparse import SparseCoordinates
from ksda.inputs.dataset import Dataset
from ksda.inputs.encoding import Encoding
from ksda.inputs.guards import MOST_COLUMNS
from ksda.inputs.normalizing import Normalizing
from ksda.inputs.readings import axis_of
from ksda.inputs.samples.network import Network
from ksda.inputs.samples.pictures import Pictures
from ksda.inputs.samples.recordings import Recordings
from ksda.inputs.samples.timing import Timing
from ksda.inputs.schema import FileOptions, Schema
from ksda.persistence import Part

# As in the table of document.py, which takes these in.
COLUMN_KINDS: dict[str, tuple[type, str]] = {
    "Schema": (
        Schema,
        "encoding blocks completion options is_plain counts_features sampling normalizing parts",
    ),
    "Encoding": (
        Encoding,
        """width target_place has_header listed_names listed_places categories coded below_limit
        ranges""",
    ),
    "FileOptions": (
        FileOptions,
        """target groups positive kept_classes dropped_classes decimal is_turned first_index picture
        long columns missing sample_kind quantity""",
    ),
    "Block": (Block, "structure start shape axis unit channels name others is_optional"),
    "Pictures": (Pictures, "picture network flat_shape"),
    "Network": (Network, "asked name revision n_whole n_features signature"),
    "Recordings": (
        Recordings,
        "timing shape span usual_length levels n_stretched frame floor start",
    ),
    "Timing": (Timing, "n_channels channels step unit is_sound"),
    "Normalizing": (Normalizing, "method columns floor"),
    "Completion": (Completion, ""),
    "Filling": (Filling, "fills flagged coded shares bridging"),
    "Bridging": (Bridging, "start medians spreads"),
    "SparseCoordinates": (
        SparseCoordinates,
        "weights are_counts values columns starts axes is_sample",
    ),
}


def trial_row(schema: Schema, n_columns: int) -> Dataset:
    """A row for a model that has just been loaded, and that claims to take so many columns."""
    if not 0 < n_columns <= MOST_COLUMNS * 100 or schema.n_columns != n_columns:
        raise ValueError("its attributes are wrong")
    return Dataset(np.zeros((1, schema.n_features)), schema, pd.DataFrame(), is_prepared=True)


def with_schema_of_format_3(old: dict[str, Any]) -> dict[str, Any]:
    """Gather into one `Schema` what formats 1 and 2 spread over an estimator's attributes.

    A field that those formats did not have is left out, and so takes its default.
    """
    state = dict(old)
    is_plain = "_encoder" not in state
    encoder = _plain_encoder(state) if is_plain else state.pop("_encoder")
    # Format 1 kept the medians in the encoder. Format 2 had a part of their own, called the front.
    counts_features = not is_plain and "_front" not in state
    fills = encoder.get("fills")
    medians = Part("Completion", {}) if fills is None else Part("Filling", {"fills": fills})
    completion = state.pop("_front", medians)
    start = state.pop("_first_reading", 0)
    listed = {"listed_names": encoder["names"], "listed_places": encoder["places"]}
    schema = {
        # The encoder held the fields of both. Each later loses those that are not its own.
        "encoding": Part("Encoding", encoder | listed),
        "options": Part("FileOptions", encoder),
        "blocks": (_only_block(state, encoder, start),) if "structure_" in state else (),
        "completion": completion,
        "is_plain": is_plain,
        "counts_features": counts_features,
    }
    return state | {"_schema": Part("Schema", schema)}


def _plain_encoder(state: dict[str, Any]) -> dict[str, Any]:
    """A model that was fitted on nothing but numbers had none."""
    width, names = state["n_features_in_"], list(state.get("feature_names_in_", ()))
    sizes = {"width": width, "target_place": width}
    return sizes | {"has_header": bool(names), "names": names, "places": []}


def _only_block(state: dict[str, Any], encoder: dict[str, Any], start: int) -> Part:
    structure, shape = state["structure_"], state["sample_shape_"]
    block = {"structure": structure, "start": 0 if structure == "table" else start, "shape": shape}
    if structure == "curve" and len(shape) == 1 and encoder["has_header"]:
        block["axis"], block["unit"] = axis_of(encoder["names"][start : start + shape[0]])
    return Part("Block", block)
