"""Bringing up to date the attributes of an estimator that was saved in format 1 or 2.

Model files and pickles both pass through here. persistence/migrations.py deals with the parts
inside the attributes.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksda.auto.plan import member_columns
from ksda.core.members import Member
from ksda.core.representations.base import Block
from ksda.inputs.encoding import Encoding
from ksda.inputs.schema import Schema


class OldPart(ABC):
    """What an old pickle holds in place of a part whose class has changed since."""

    @abstractmethod
    def upgraded(self) -> Any: ...


def upgraded_parts(value: Any) -> Any:
    """The value, with today's part in place of each old one within it."""
    if type(value) is dict:
        return {key: upgraded_parts(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(upgraded_parts, value))
    return value.upgraded() if isinstance(value, OldPart) else value


def upgraded_state(state: dict[str, Any]) -> dict[str, Any]:
    """In those formats the schema was spread over `_encoder`, `_front` and `_first_reading`."""
    if "_schema" in state or "n_features_in_" not in state:
        return state
    state, width = dict(upgraded_parts(state)), state["n_features_in_"]
    if "tuning_results_" in state and "members_" not in state:  # format 1 knew only tables
        state |= {"structure_": "table", "sample_shape_": (width,), "members_": _members(state)}
    plain = Schema(Encoding.of_numbers(width, state.get("feature_names_in_")), is_plain=True)
    schema, start = state.pop("_encoder", plain), state.pop("_first_reading", 0)
    if "_front" in state:
        schema = replace(schema, completion=state.pop("_front"))
    else:
        schema = replace(schema, counts_features=not schema.is_plain)
    if "structure_" in state:
        start *= state["structure_"] != "table"
        schema = schema.with_blocks(Block(state["structure_"], start, state["sample_shape_"]))
    return state | {"_schema": schema}


def _members(state: dict[str, Any]) -> dict[str, NDArray[Any]]:
    tried, terms = state["tuning_results_"], state["_predictor"].projection.terms
    if len(terms) == 1:  # its ridge may have been given, and so never recorded
        member = Member(terms[0].representation, terms[0].expansion.kernel, state["alpha_"])
        return member_columns({member: 1.0})
    kept = np.argsort(-np.nan_to_num(tried["weight"]), kind="stable")[: len(terms)]
    names = ("kernel", "sigma", "alpha", "weight")
    return {"representation": tried["feature_scaling"][kept]} | {n: tried[n][kept] for n in names}
