"""Kernel discriminant analysis: a nonlinear classifier and projection with nothing to tune."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ksda import criteria as criteria
    from ksda import plots as plots
    from ksda.estimators.gaussian import RDA, GaussianMixtureClassifier
    from ksda.estimators.kda import KDA, KSDA
    from ksda.estimators.knda import KNDA
    from ksda.estimators.linear import APAC, HLDA, NDA, SDA
    from ksda.estimators.lpp import LPP
    from ksda.estimators.smooth import SmoothNearestNeighbor
    from ksda.io.model_file import load, save
    from ksda.study.comparison import compare
    from ksda.study.ranking import rank

__all__ = [
    "APAC",
    "HLDA",
    "KDA",
    "KNDA",
    "KSDA",
    "LPP",
    "NDA",
    "RDA",
    "SDA",
    "GaussianMixtureClassifier",
    "SmoothNearestNeighbor",
    "compare",
    "load",
    "rank",
    "save",
]

# Loaded on first use, so that the command line starts without importing scikit-learn.
_HOMES = {
    "estimators.gaussian": ("RDA", "GaussianMixtureClassifier"),
    "estimators.kda": ("KDA", "KSDA"),
    "estimators.knda": ("KNDA",),
    "estimators.linear": ("APAC", "HLDA", "NDA", "SDA"),
    "estimators.lpp": ("LPP",),
    "estimators.smooth": ("SmoothNearestNeighbor",),
    "io.model_file": ("load", "save"),
    "study.comparison": ("compare",),
    "study.ranking": ("rank",),
}
_MODULES = ("criteria", "plots")


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"ksda.{home}"), name)
    if name in _MODULES:
        return import_module(f"ksda.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("ksda")
    raise AttributeError(f"module 'ksda' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES, "__version__"]
