"""What a model takes a sample to be, in words."""

from pathlib import Path
from typing import Any

from ksda.inputs.samples.network import Network
from ksda.inputs.samples.recordings import Recordings
from ksda.inputs.schema import COVARIATES, Schema


def describe_structure(model: Any) -> str:
    schema: Schema = model._schema
    if not schema.parts:
        return _of_samples(schema) or _of_shape(model.structure_, model.sample_shape_) or "a table"
    shapes = {block.name: _of_shape(block.structure, block.shape) for block in schema.blocks}
    blocks = [
        name if name == COVARIATES else f"{name} ({shapes.get(name) or _columns(part.n_columns)})"
        for name, part in schema.parts.items()
    ]
    return f"the blocks {', '.join(blocks)}"


def network_name(network: Network) -> str:
    """Its name on the hub, or its folder's name without the path, which may name the user."""
    return network.name if network.revision else Path(network.name).name


def is_sound(schema: Schema) -> bool:
    return isinstance(schema.sampling, Recordings) and bool(schema.sampling.frame)


def _of_samples(schema: Schema) -> str:
    """Empty unless the model sees more of a sample than its columns."""
    if schema.network is not None:
        return f"photographs, as seen by {network_name(schema.network)}"
    if schema.sampling is None or not schema.sampling.n_extra:
        return ""
    shape = schema.sampling.block.shape
    channels = f", in {shape[0]} channels" if len(shape) > 1 and shape[0] > 1 else ""
    return ("sounds" if is_sound(schema) else "recordings of unequal length") + channels


def _of_shape(structure: str, shape: tuple[int, ...]) -> str:
    """Empty for a table."""
    if structure == "image":
        colours = f", in {shape[2]} colours" if shape[2:] > (1,) else ""
        return f"images, {shape[0]} pixels high and {shape[1]} wide{colours}"
    channels = f"{shape[0]} channels of " if len(shape) > 1 else ""
    return f"curves of {channels}{shape[-1]:,} readings" if structure == "curve" else ""


def _columns(count: int) -> str:
    return f"{count:,} column{'s' * (count != 1)}"
