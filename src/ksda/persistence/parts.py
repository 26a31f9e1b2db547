"""The classes that a model file may hold. Their names and their fields are the file format."""

import types
from dataclasses import fields
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from ksda.core.calibration import Evidence
from ksda.core.kernel import Kernel
from ksda.core.novelty import Novelty
from ksda.core.predictor import Fallback, Predictor, PredictorWithRepeats, Repeats
from ksda.core.projection import LinearMap, Projection, Term
from ksda.core.representations.base import Block, Representation
from ksda.core.rules import BoundaryHyperplanes, Hyperplane, Rule
from ksda.core.solvers.base import Expansion
from ksda.core.solvers.cells import Ridges, Tree
from ksda.estimators.classical.gaussians import Gaussian, GaussianRule
from ksda.inputs.completion.base import Completion
from ksda.inputs.completion.bridging import Bridging
from ksda.inputs.encoding import Encoding
from ksda.inputs.normalizing import Normalizing
from ksda.inputs.samples.base import Sampling
from ksda.inputs.samples.network import Network
from ksda.inputs.samples.timing import Timing
from ksda.inputs.schema import FileOptions, Schema

# Every subclass of these is a part too, so a new kernel or representation needs no line here.
_INTERFACES = (Completion, Expansion, Kernel, Representation, Rule, Sampling)
_OTHERS = (
    *(Block, Bridging, Encoding, FileOptions, Network, Normalizing, Schema, Timing),
    *(Fallback, LinearMap, Novelty, Predictor, Projection, Term, Ridges, Tree),
    *(PredictorWithRepeats, Repeats),
    *(BoundaryHyperplanes, Evidence, Gaussian, GaussianRule, Hyperplane),
)


def parts() -> dict[str, Any]:
    kinds: list[Any] = list(_INTERFACES)
    for kind in kinds:
        kinds += kind.__subclasses__()
    return {kind.__name__: kind for kind in (*kinds, *_OTHERS)}


@cache
def field_types(name: str) -> dict[str, Any]:
    hints = get_type_hints(parts()[name])
    return {field.name: hints[field.name] for field in fields(parts()[name])}


def checked_part(name: str, values: dict[str, Any]) -> Any:
    """The values may come from a damaged file, so each must have its field's type."""
    hints = field_types(name)
    if not all(key in hints and _fits(value, hints[key]) for key, value in values.items()):
        raise ValueError(f"its {name} has the wrong fields")
    return parts()[name](**values)


def _fits(value: Any, hint: Any) -> bool:
    value = value.item() if isinstance(value, np.generic) else value  # a pickle may hold such
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is types.UnionType or str(origin) == "typing.Union":
        return any(_fits(value, option) for option in arguments)
    if origin in (list, tuple):
        return isinstance(value, origin) and all(_fits(item, arguments[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(_fits(item, arguments[1]) for item in value.values())
    if hint is Any:
        return True
    if hint is float:
        return isinstance(value, int | float)
    # NDArray is a plain alias in some NumPy versions, and a `type` statement in others.
    kind = origin or hint
    return isinstance(value, kind if isinstance(kind, type) else np.ndarray)
