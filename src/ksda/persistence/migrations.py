"""Making today's parts from those that formats 1 and 2 stored, in a model file or a pickle.

A field that was added to a part needs nothing here, as long as it has a default.
"""

from typing import Any

from ksda.core.kernel import kernel_for
from ksda.estimators.older import OldPart, upgraded_parts
from ksda.inputs.completion.base import Completion
from ksda.inputs.completion.filling import Filling
from ksda.inputs.schema import Schema
from ksda.persistence.parts import checked_part, field_types

# The parts that have only been renamed, by their names in a model file.
_RENAMED = {
    "AmongOthers": "OnBlock",
    "calibrated": "CalibratedClassifier",
    "duels": "OneVsOne",
    "evidence": "Evidence",
    "facets": "BoundaryHyperplanes",
    "gaussian": "Gaussian",
    "gaussian_rule": "GaussianRule",
    "hyperplane": "Hyperplane",
    "linear_map": "LinearMap",
    "nearest": "NearestPrototype",
    "novelty": "Novelty",
    "predictor": "Predictor",
    "ridges": "Ridges",
    "tree": "Tree",
    "view": "Scaling",
}


class PickledPart(OldPart):
    """moved.py makes a subclass under each old name, for pickle to put the old fields in."""

    kind: str

    def upgraded(self) -> Any:
        return upgraded_part(self.kind, upgraded_parts(vars(self)))


def upgraded_part(kind: str, old: dict[str, Any]) -> Any:
    """`kind` is the part's name in a model file of those formats, and `old` holds its fields."""
    if "view" in old:  # format 1's word for a scaling
        old = old | {"representation": old["view"], "scaling": old["view"]}
    if kind == "kernel":
        return kernel_for(old["family"]).with_sigma(old["sigma"])
    if kind in ("expansion", "local_expansion"):
        expansion = _with("KernelExpansion" if kind == "expansion" else "LocalExpansion", old)
        return _with("Term", old | {"expansion": expansion})
    if kind == "projection":
        return _with("Projection", old | {"terms": old["expansions"]})
    if kind == "encoder":
        listed = {"listed_names": old["names"], "listed_places": old["places"]}
        # Format 1 kept the medians here. Later they were in a part of their own.
        completion = Completion() if old.get("fills") is None else Filling(old["fills"])
        return Schema(_with("Encoding", old | listed), (), completion, _with("FileOptions", old))
    return _with(_RENAMED.get(kind, kind), old)


def _with(name: str, values: dict[str, Any]) -> Any:
    """The part, from whichever of the values are its fields."""
    return checked_part(name, {key: values[key] for key in field_types(name) if key in values})
