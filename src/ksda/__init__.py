"""Kernel discriminant analysis: a nonlinear classifier and projection with nothing to tune."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ksda import criteria as criteria
    from ksda.estimators.kda import KDA, KSDA

__all__ = ["KDA", "KSDA"]

# Loaded on first use, so that the command line starts without importing scikit-learn.
_HOMES = {"KDA": "ksda.estimators.kda", "KSDA": "ksda.estimators.kda"}


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name == "criteria":
        return import_module("ksda.criteria")
    if name == "__version__":
        return import_module("importlib.metadata").version("ksda")
    raise AttributeError(f"module 'ksda' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "criteria", "__version__"]
