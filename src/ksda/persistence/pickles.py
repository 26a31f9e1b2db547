"""What must be in place before any pickle of a model is written or opened.

A new pickle holds the model's document, and names no class but the estimator's. Those of formats 1
to 3 name the class of each part, by the module that it was in. So these modules are served for
ever, and answer those names with empty classes. Pickle puts the old fields into them, and
migrations.py reads the fields out again. Never remove a name from the lists below.
"""

import sys
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from typing import Any

from ksda.estimators import Pickling

_MODULES_BY_PACKAGE = {
    # Formats 1 and 2
    "ksda": "views",
    "ksda.classifiers": "boundary calibrated duels facets nearest one_vs_one rules",
    "ksda.compute": "memory",
    "ksda.evaluation": "ranking",
    "ksda.io": "encoder guards",
    "ksda.kernels": "functions",
    "ksda.linear": "gaussians span",
    "ksda.model": "novelty predictor projection",
    "ksda.representations": """bridging columns convolutions curves filling forest images quantiles
        ranks readings scalings sparse""",
    "ksda.solvers": "base members",
    "ksda.solvers.local": "expansion trees",
    # From format 3 on. A module that holds an estimator belongs here too, once it is released.
    "ksda._utils": "errors",
    "ksda.core": "calibration linear_discriminant",
    "ksda.core.classifiers": "boundary nearest one_vs_one rules",
    "ksda.core.kernels": "plain radial",
    "ksda.core.model": "novelty predictor projection repeats",
    "ksda.core.representations": """convolutions cross_fitted curves forest images on_block
        quantiles ranks scalings shapelets""",
    "ksda.core.solvers": "base",
    "ksda.core.solvers.local": "expansion trees",
    "ksda.estimators": "gaussian kda kernel knda linear lpp one_class smooth",
    "ksda.estimators.classical": "classifiers density gaussians lpp projections smooth",
    "ksda.inputs": "dataset encoding normalizing schema",
    "ksda.inputs.completion": "base bridging filling sparse",
    "ksda.inputs.samples": "network pictures recordings timing",
    "ksda.study": "assess",
}
_MODULES = set(_MODULES_BY_PACKAGE).union(
    f"{package}.{module}"
    for package, modules in _MODULES_BY_PACKAGE.items()
    for module in modules.split()
)
_PART_NAMES = """
    AmongOthers Block BoundaryHyperplanes Bridging CalibratedClassifier CallableKernel ColumnEncoder
    ColumnRanks Completion Convolutions Derivative Duels Encoder Encoding Evidence Expansion
    Exponential ExternalClassifier Facets Fallback FileOptions Filling ForestLeaves Gaussian
    GaussianRule GradientDirections Hamming Hyperplane IntervalQuantiles Kernel KernelExpansion
    Laplacian Linear LinearMap LocalExpansion NearestPrototype Network Normalizing Novelty OnBlock
    OnColumns OneVsOne Pictures Posteriors Precomputed Predictor PredictorWithRepeats Projection RBF
    Recordings Repeats Ridges RowRanks Scaling Schema Shapelets SideBySide SparseCoordinates Term
    Timing Tree View
"""
_PARTS = set(_PART_NAMES.split())
# What a pickle gives back to the user must be of today's class. By where those are now.
# Dataset and Study are here because a released manual gave their modules, so programs import them.
_LIVING = {
    "ksda": """APAC GaussianMixtureClassifier HLDA KDA KNDA KSDA LPP NDA OneClassKDA RDA
        SDA SmoothNearestNeighbor""",
    "ksda._utils.guards": "InputError MemoryBudgetError",
    "ksda.assessment": "Study",
    "ksda.data.dataset": "Dataset",
    "ksda.study.ranking": "Ranking",
}


def is_old_part(thing: object) -> bool:
    """Whether it holds the fields of a part, if an old pickle made it.

    Its class is an empty one, or else today's class of that name, whose fields may be others.
    """
    return type(thing).__name__ in _PARTS and type(thing).__module__.startswith("ksda.")


def _old_class(module: str, name: str) -> Any:
    """Python asks this for any name that one of the old modules lacks."""
    if name in _PARTS:
        return type(name, (), {"__module__": module})
    for home, names in _LIVING.items():
        if name in names.split():
            return getattr(import_module(home), name)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


class _OldModules:
    """A finder and loader. It imports an old module as it is today, or else as an empty one."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _MODULES:
            return None
        found = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, found), ModuleSpec(name, None))
        if name in _MODULES_BY_PACKAGE and spec.submodule_search_locations is None:
            spec.submodule_search_locations = []  # it is gone, or has become a single file
        spec.loader_state, spec.loader = spec.loader, self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """None asks for an ordinary module."""

    def exec_module(self, module: Any) -> None:
        module.__getattr__ = partial(_old_class, module.__name__)
        if loader := module.__spec__.loader_state:
            # Tracebacks ask a module's own loader for its source.
            module.__loader__ = module.__spec__.loader = loader
            loader.exec_module(module)


def _in_model_file(function: str, state: dict[str, Any]) -> Any:
    """That module brings in scikit-learn, so it is imported only when it is needed."""
    return getattr(import_module("ksda.persistence.model_file"), function)(state)


def prepare_for_pickles() -> None:
    sys.meta_path.insert(0, _OldModules())
    Pickling.pack = partial(_in_model_file, "packed")
    Pickling.unpack = partial(_in_model_file, "unpacked")
