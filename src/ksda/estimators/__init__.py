"""The estimators: shells that build a data set, call the method, and store what it found.

This file says which of an estimator's attributes make up the sections of a stored model.
"""

from collections.abc import Callable
from typing import Any, ClassVar

from ksda._utils.arrays import is_dask

State = dict[str, Any]

# A section's name is part of the format. The attribute that holds it may be renamed at will.
_ATTRIBUTES = {
    "columns": "_schema",
    "rows": "_rows",
    "row_weights": "_row_weights",
    "predictor": "_predictor",
    "fallbacks": "_fallbacks",
    "projection": "_projection",
    "rule": "_rule",
    "n_axes": "_n_features_out",
    "study": "_cohort",
}


class Pickling:
    """How a fitted estimator's attributes become what its pickle holds, and come back.

    That is the business of `persistence`, which builds on the estimators, so they cannot import
    it. It registers these two functions when `ksda` is imported.
    """

    pack: ClassVar[Callable[[State], State]]
    unpack: ClassVar[Callable[[State], State]]


def is_fitted_attribute(name: str) -> bool:
    """Whether it is named as scikit-learn names what a fit has found."""
    return name.endswith("_") and not name.startswith("_")


def split_state(state: State) -> tuple[State, State]:
    """An estimator's attributes as the sections that a fit made, and the rest."""
    rest = dict(state)
    public = {name: rest.pop(name) for name in state if is_fitted_attribute(name)}
    sections = {section: rest.pop(name) for section, name in _ATTRIBUTES.items() if name in rest}
    # Lazy per-row results refer to the training data and its cluster, which cannot come along.
    attributes = {name: None if is_dask(value) else value for name, value in public.items()}
    return sections | {"attributes": attributes}, rest


def state_of(sections: State) -> State:
    """The attributes that hold these sections, which may come from a damaged file."""
    private = dict(sections)
    public = private.pop("attributes")
    if not all(map(is_fitted_attribute, public)) or private.keys() - _ATTRIBUTES.keys():
        raise ValueError("its attributes are wrong")
    return {_ATTRIBUTES[section]: value for section, value in private.items()} | {**public}


def section_of(model: Any, section: str) -> Any:
    """None if the model has no such section, as another library's never has."""
    return vars(model).get(_ATTRIBUTES[section])


def keep_study(model: Any, figures: State) -> None:
    """Have a fitted model remember what its study found, until it is fitted again."""
    vars(model)[_ATTRIBUTES["study"]] = figures
