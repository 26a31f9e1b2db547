"""Turning a model's parts into JSON values and arrays, and back, without running any code.

The names here and the fields of these classes are the file format. Changing either needs a new
format version and a migration.
"""

import math
import types
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from ksda.classifiers.boundary import BoundaryHyperplanes
from ksda.classifiers.calibrated import CalibratedClassifier, Evidence
from ksda.classifiers.nearest import NearestPrototype
from ksda.classifiers.one_vs_one import Hyperplane, OneVsOne
from ksda.kernels.functions import Kernel
from ksda.linear.gaussians import Gaussian, GaussianRule
from ksda.linear.span import LinearMap
from ksda.model.novelty import Novelty
from ksda.model.predictor import Predictor
from ksda.model.projection import Projection
from ksda.persistence.migrations import upgraded
from ksda.representations.base import Representation
from ksda.representations.columns import ColumnEncoder
from ksda.representations.scalings import Scaling
from ksda.solvers.base import Expansion
from ksda.solvers.local.expansion import LocalExpansion, Ridges
from ksda.solvers.local.trees import Tree

PARTS: dict[str, Any] = {
    "calibrated": CalibratedClassifier,
    "duels": OneVsOne,
    "encoder": ColumnEncoder,
    "evidence": Evidence,
    "expansion": Expansion,
    "facets": BoundaryHyperplanes,
    "gaussian": Gaussian,
    "gaussian_rule": GaussianRule,
    "hyperplane": Hyperplane,
    "kernel": Kernel,
    "linear_map": LinearMap,
    "local_expansion": LocalExpansion,
    "nearest": NearestPrototype,
    "novelty": Novelty,
    "predictor": Predictor,
    "projection": Projection,
    "ridges": Ridges,
    "tree": Tree,
    "view": Scaling,
}
ARRAY_KINDS = "biufUSMm"


def _parts() -> dict[str, Any]:
    """`PARTS`, and every other representation under the name of its class."""
    kinds: list[Any] = [Representation]
    for kind in kinds:
        kinds += kind.__subclasses__()
    return {kind.__name__: kind for kind in kinds if kind not in PARTS.values()} | PARTS


def encode(value: Any, store: Callable[[NDArray[Any]], int]) -> Any:
    """Anything but null, a Boolean, a number, a string or a list becomes {kind: contents}."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is list:
        return [encode(item, store) for item in value]
    if type(value) is tuple:
        return {"tuple": encode(list(value), store)}
    if type(value) is dict and all(isinstance(key, str) for key in value):
        return {"dict": {key: encode(item, store) for key, item in value.items()}}
    if isinstance(value, np.ndarray) and value.dtype.kind in ARRAY_KINDS:
        return {"array": store(value)}
    if isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1:
        return {"objects": encode(value.tolist(), store)}
    for name, kind in _parts().items():
        if type(value) is kind:
            return {name: {f.name: encode(getattr(value, f.name), store) for f in fields(value)}}
    raise TypeError(type(value).__name__)


def decode(value: Any, fetch: Callable[[int], NDArray[Any]], version: int) -> Any:
    if isinstance(value, list):
        return [decode(item, fetch, version) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, contents),) = value.items()
    if kind == "float":
        return float(contents)
    if kind == "array":
        return fetch(contents)
    if kind == "tuple":
        return tuple(decode(contents, fetch, version))
    if kind == "objects":
        return np.fromiter(decode(contents, fetch, version), dtype=object)
    named = {key: decode(item, fetch, version) for key, item in contents.items()}
    if kind == "dict":
        return named
    named = upgraded(kind, named, version)
    hints = _field_types(kind)
    if named.keys() != hints.keys() or not all(_fits(named[key], hints[key]) for key in hints):
        raise ValueError(f"its {kind} has the wrong fields")
    return _parts()[kind](**named)


@cache
def _field_types(kind: str) -> dict[str, Any]:
    hints = get_type_hints(_parts()[kind])
    return {field.name: hints[field.name] for field in fields(_parts()[kind])}


def _fits(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is types.UnionType or str(origin) == "typing.Union":
        return any(_fits(value, option) for option in arguments)
    if origin in (list, tuple):
        return isinstance(value, origin) and all(_fits(item, arguments[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(_fits(item, arguments[1]) for item in value.values())
    if hint is float:
        return isinstance(value, int | float)
    # NDArray is a plain alias in some NumPy versions, and a `type` statement in others.
    kind = origin or hint
    return isinstance(value, kind if isinstance(kind, type) else np.ndarray)
