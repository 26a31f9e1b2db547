"""Kernel discriminant analysis: a nonlinear classifier and projection with nothing to tune."""

from importlib import import_module
from typing import TYPE_CHECKING

from ksda.persistence.moved import serve_old_modules

if TYPE_CHECKING:
    from ksda import criteria as criteria, plots as plots
    from ksda.estimators.gaussian import (
        RDA as RDA,
        GaussianMixtureClassifier as GaussianMixtureClassifier,
    )
    from ksda.estimators.kda import KDA as KDA, KSDA as KSDA
    from ksda.estimators.knda import KNDA as KNDA
    from ksda.estimators.linear import APAC as APAC, HLDA as HLDA, NDA as NDA, SDA as SDA
    from ksda.estimators.lpp import LPP as LPP
    from ksda.estimators.smooth import SmoothNearestNeighbor as SmoothNearestNeighbor
    from ksda.evaluation.comparison import compare as compare
    from ksda.evaluation.ranking import rank as rank
    from ksda.persistence.model_file import load as load, save as save
    from ksda.report.study import assess as assess

# Loaded on first use, so that the command line starts without importing scikit-learn.
_HOMES = {
    "estimators.gaussian": ("RDA", "GaussianMixtureClassifier"),
    "estimators.kda": ("KDA", "KSDA"),
    "estimators.knda": ("KNDA",),
    "estimators.linear": ("APAC", "HLDA", "NDA", "SDA"),
    "estimators.lpp": ("LPP",),
    "estimators.smooth": ("SmoothNearestNeighbor",),
    "persistence.model_file": ("load", "save"),
    "report.study": ("assess",),
    "evaluation.comparison": ("compare",),
    "evaluation.ranking": ("rank",),
}
__all__ = [name for names in _HOMES.values() for name in names]
_MODULES = ("criteria", "plots")

serve_old_modules()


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
