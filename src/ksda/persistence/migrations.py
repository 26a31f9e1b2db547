"""From what earlier formats stored to today's document, a format at a time.

Formats 1 to 3 stored an estimator's attributes under their own names, which are its *state* here.
Everything in this module goes from dictionaries to dictionaries, and builds no part of a model.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ksda.persistence import Converter, Record
from ksda.persistence.columns import schema_of_format_4, with_schema_of_format_3
from ksda.persistence.document import attributes_of
from ksda.persistence.pickles import is_old_part

State = dict[str, Any]

# By its name in format 3, what a file or a pickle of format 1 or 2 called a kind.
_EARLIER_NAMES = {
    "BoundaryHyperplanes": "facets Facets",
    "CalibratedClassifier": "calibrated",
    "Evidence": "evidence",
    "Gaussian": "gaussian",
    "GaussianRule": "gaussian_rule",
    "Hyperplane": "hyperplane",
    "Kernel": "kernel",
    "KernelExpansion": "expansion Expansion",
    "LinearMap": "linear_map",
    "LocalExpansion": "local_expansion",
    "NearestPrototype": "nearest",
    "Novelty": "novelty",
    "OnBlock": "AmongOthers",
    "OneVsOne": "duels Duels",
    "Predictor": "predictor",
    "Projection": "projection",
    "Ridges": "ridges",
    "Scaling": "view View",
    "Tree": "tree",
}
_RENAMED = {old: kind for kind, names in _EARLIER_NAMES.items() for old in names.split()}
# By its section in format 4, each private attribute that format 3 stored.
_SECTIONS = {
    "columns": "_schema",
    "row_weights": "_row_weights",
    "predictor": "_predictor",
    "fallbacks": "_fallbacks",
    "projection": "_projection",
    "rule": "_rule",
    "n_axes": "_n_features_out",
    "study": "_cohort",
}


def document_from(state: State, version: int) -> tuple[State, State]:
    """The document for a state of format 1 to 3, and the entries that no fit made."""
    rest = _in_format_3(state) if version < 3 else dict(state)
    public = [name for name in rest if name.endswith("_") and not name.startswith("_")]
    document = {section: rest.pop(name) for section, name in _SECTIONS.items() if name in rest}
    document["attributes"] = {name: rest.pop(name) for name in public}
    document["columns"] = schema_of_format_4(document["columns"])
    return _OwnFieldsOnly()(document), rest


def document_from_pickle(state: State) -> tuple[State, State]:
    """The same, for the attributes that an old pickle gives to its estimator."""
    return document_from(_PickledParts()(state), version=3 if "_schema" in state else 2)


class _PickledParts(Converter):
    """Makes of a pickle's objects what a model file of the same format held."""

    def convert(self, thing: Any) -> Any:
        return Record(type(thing).__name__, self(vars(thing))) if is_old_part(thing) else thing


class _OwnFieldsOnly(Converter):
    """Drops what is no field of its part, such as the cached values that pickles took along."""

    def convert(self, thing: Any) -> Any:
        if not isinstance(thing, Record):
            return thing
        own = {field: thing[field] for field in attributes_of(thing.kind) if field in thing}
        return Record(thing.kind, self(own))


# --- From formats 1 and 2 to format 3 ---


def _in_format_3(old: State) -> State:
    state = _PartsOfFormat3()(old)
    if "tuning_results_" in state and "members_" not in state:  # format 1 knew only tables
        state |= {"structure_": "table", "sample_shape_": (state["n_features_in_"],)}
        state["members_"] = _members(state)
    return with_schema_of_format_3(state)


class _PartsOfFormat3(Converter):
    def convert(self, thing: Any) -> Any:
        if not isinstance(thing, Record):
            return thing
        kind, fields = _RENAMED.get(thing.kind, thing.kind), self(dict(thing))
        if "view" in fields:  # format 1's word for a scaling
            fields |= {"representation": fields["view"], "scaling": fields["view"]}
        if kind == "Kernel":
            return _kernel(fields["family"], fields["sigma"])
        if kind in ("KernelExpansion", "LocalExpansion"):  # these held their own representation
            return Record("Term", fields | {"expansion": Record(kind, fields)})
        if kind == "Projection":
            fields["terms"] = fields["expansions"]
        return Record(kind, fields)


def _kernel(family: Any, sigma: float | None) -> Record:
    """One kind served for all kernels. Its family was a name, or the user's own function."""
    if callable(family):
        return Record("CallableKernel", {"function": family})
    return Record("RBF" if family == "rbf" else family.capitalize(), {"sigma": sigma})


def _members(state: State) -> dict[str, NDArray[Any]]:
    """`members_`, which format 1 did not have."""
    tried, terms = state["tuning_results_"], state["_predictor"]["projection"]["terms"]
    if len(terms) > 1:
        kept = np.argsort(-np.nan_to_num(tried["weight"]), kind="stable")[: len(terms)]
        columns = {name: tried[name][kept] for name in ("kernel", "sigma", "alpha", "weight")}
        return {"representation": tried["feature_scaling"][kept]} | columns
    # A lone member's ridge may have been given, and so never have been recorded as tried.
    member = {
        "representation": terms[0]["representation"]["name"],
        "kernel": "callable" if callable(state["kernel_"]) else state["kernel_"],
        "sigma": state["sigma_"] or np.nan,
        "alpha": state["alpha_"],
        "weight": 1.0,
        "block": "",
    }
    return {name: np.array([value]) for name, value in member.items()}
