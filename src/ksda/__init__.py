"""Kernel discriminant analysis: a nonlinear classifier and projection with nothing to tune."""

from importlib import import_module
from typing import TYPE_CHECKING

from ksda.persistence.pickles import prepare_for_pickles

if TYPE_CHECKING:
    from ksda import criteria as criteria, plots as plots
    from ksda.assessment import assess as assess
    from ksda.estimators.classical.classifiers import (
        RDA as RDA,
        GaussianMixtureClassifier as GaussianMixtureClassifier,
        SmoothNearestNeighbor as SmoothNearestNeighbor,
    )
    from ksda.estimators.classical.projections import (
        APAC as APAC,
        HLDA as HLDA,
        LPP as LPP,
        NDA as NDA,
        SDA as SDA,
    )
    from ksda.estimators.kernel import KDA as KDA, KNDA as KNDA, KSDA as KSDA
    from ksda.estimators.one_class import OneClassKDA as OneClassKDA
    from ksda.io.reading import read as read
    from ksda.persistence.model_file import load as load, save as save
    from ksda.study.comparison import compare as compare
    from ksda.study.ranking import rank as rank

# Loaded on first use, so that the command line starts without importing scikit-learn.
_HOMES = {
    "assessment": ("assess",),
    "estimators.classical.classifiers": (
        "RDA",
        "GaussianMixtureClassifier",
        "SmoothNearestNeighbor",
    ),
    "estimators.classical.projections": ("APAC", "HLDA", "LPP", "NDA", "SDA"),
    "estimators.kernel": ("KDA", "KNDA", "KSDA"),
    "estimators.one_class": ("OneClassKDA",),
    "io.reading": ("read",),
    "persistence.model_file": ("load", "save"),
    "study.comparison": ("compare",),
    "study.ranking": ("rank",),
}
__all__ = [name for names in _HOMES.values() for name in names]
_MODULES = ("criteria", "plots")

prepare_for_pickles()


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
