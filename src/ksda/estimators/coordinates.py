"""What a kernel estimator does differently on the coordinates of wide sparse rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ksda._utils.arrays import Floats
from ksda._utils.validation import is_word
from ksda.model.projection import Projection
from ksda.representations.sparse import WIDEST_AS_DENSE

_PROBES = 30
# Coordinates keep only inner products. These are the values that need nothing else.
_ALLOWED = {
    "kernel": ("auto", "rbf", "exponential", "linear"),
    "feature_scaling": ("auto", "none"),
    "structure": ("auto", "table"),
    "sample_shape": (None,),
}


def for_coordinates(given: dict[str, Any]) -> dict[str, Any]:
    """The estimator's parameters, with each "auto" narrowed to what coordinates allow."""
    for name, values in _ALLOWED.items():
        if not (isinstance(given[name], str | None) and given[name] in values):
            raise ValueError(
                f"{name}={given[name]!r} needs the columns themselves, but a sparse X of over "
                f"{WIDEST_AS_DENSE:,} columns is fitted by its inner products. Choose from "
                f"{', '.join(map(repr, values))}, or pass X.toarray()."
            )
    # On word counts the exponential kernel is 0.6 points better. A width or criterion means rbf's.
    is_open = all(is_word(given.get(name, "auto"), "auto") for name in ("sigma", "criterion"))
    kernel = ("exponential" if is_open else "rbf") if given["kernel"] == "auto" else given["kernel"]
    return given | {"kernel": kernel, "feature_scaling": "none"}


def gradients(projection: Projection) -> Iterator[Floats]:
    """Coordinates × axes: the projection's Jacobian at some of the training rows."""
    (term,) = projection.expansions
    for row in np.unique(np.linspace(0, len(term.centres) - 1, _PROBES).astype(np.intp)):
        yield from term.gradients(term.centres[[row]])
