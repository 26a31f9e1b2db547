"""Turning a model's parts into JSON values and arrays, and back, without running any code.

The parts are listed in parts.py.
"""

import math
from collections.abc import Callable
from dataclasses import fields
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksda.persistence.migrations import upgraded_part
from ksda.persistence.parts import checked_part, field_types, parts

ARRAY_KINDS = "biufUSMm"


def encode(value: Any, store: Callable[[NDArray[Any]], int]) -> Any:
    """Anything but null, a Boolean, a number, a string or a list becomes {kind: contents}."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, PurePath):
        return str(value)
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
    if parts().get(name := type(value).__name__) is type(value):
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
    if version < 3:
        return upgraded_part(kind, named)
    if named.keys() != field_types(kind).keys():
        raise ValueError(f"its {kind} has the wrong fields")
    return checked_part(kind, named)
