"""Names that a released version had in another module, so that its pickles still open.

Each old module is made when something first imports it. Never remove a line from the two tables.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# Classes that are as they were. By old module: where they are now, and their names.
MOVED = {
    "classifiers.rules": ("core.rules", "ExternalClassifier"),
    "compute.memory": ("_utils.validation", "MemoryBudgetError"),
    "estimators.gaussian": ("estimators.classical.classifiers", "RDA GaussianMixtureClassifier"),
    "estimators.kda": ("estimators.kernel", "KSDA KDA"),
    "estimators.knda": ("estimators.kernel", "KNDA"),
    "estimators.linear": ("estimators.classical.projections", "APAC HLDA NDA SDA"),
    "estimators.lpp": ("estimators.classical.projections", "LPP"),
    "estimators.smooth": ("estimators.classical.classifiers", "SmoothNearestNeighbor"),
    "evaluation.ranking": ("study.ranking", "Ranking"),
    "io.guards": ("_utils.validation", "InputError"),
    "_utils.errors": ("_utils.validation", "InputError MemoryBudgetError NoLabelsError"),
    "core.classifiers.boundary": ("core.rules", "BoundaryHyperplanes"),
    "core.classifiers.nearest": ("core.rules", "NearestPrototype"),
    "core.classifiers.one_vs_one": ("core.rules", "Hyperplane OneVsOne"),
    "core.classifiers.rules": ("core.rules", "ExternalClassifier"),
    "core.kernels.plain": ("core.kernel", "CallableKernel Linear Precomputed"),
    "core.kernels.radial": ("core.kernel", "Exponential Hamming Laplacian RBF"),
    "core.linear_discriminant": ("core.linear", "Posteriors"),
    "core.model.novelty": ("core.novelty", "Novelty"),
    "core.model.predictor": ("core.predictor", "Fallback Predictor"),
    "core.model.projection": ("core.projection", "LinearMap Projection Term"),
    "core.model.repeats": ("core.predictor", "PredictorWithRepeats Repeats"),
    "core.representations.convolutions": ("core.representations.curves", "Convolutions"),
    "core.representations.cross_fitted": ("core.representations.learned", "SideBySide"),
    "core.representations.forest": ("core.representations.learned", "ForestLeaves"),
    "core.representations.on_block": ("core.representations.base", "Block OnBlock OnColumns"),
    "core.representations.quantiles": ("core.representations.curves", "IntervalQuantiles"),
    "core.representations.ranks": ("core.representations.scalings", "ColumnRanks RowRanks"),
    "core.solvers.local.expansion": ("core.solvers.cells", "LocalExpansion Ridges"),
    "core.solvers.local.trees": ("core.solvers.cells", "Tree"),
    "estimators.classical.density": (
        "estimators.classical.classifiers",
        "RDA GaussianMixtureClassifier",
    ),
    "estimators.classical.lpp": ("estimators.classical.projections", "LPP"),
    "estimators.classical.smooth": ("estimators.classical.classifiers", "SmoothNearestNeighbor"),
}
# Parts, which are upgraded as those in a model file are. By old module: each class's old name,
# followed by its name in a model file if that was another.
OLD_PARTS = {
    "classifiers.boundary": "BoundaryHyperplanes",
    "classifiers.calibrated": "CalibratedClassifier Evidence",
    "classifiers.duels": "Duels:duels Hyperplane",
    "classifiers.facets": "Facets:facets",
    "classifiers.nearest": "NearestPrototype",
    "classifiers.one_vs_one": "Hyperplane OneVsOne",
    "io.encoder": "Encoder:encoder",
    "kernels.functions": "Kernel:kernel",
    "linear.gaussians": "Gaussian GaussianRule",
    "linear.span": "LinearMap",
    "model.novelty": "Novelty",
    "model.predictor": "Predictor",
    "model.projection": "Projection:projection",
    "representations.bridging": "Bridging",
    "representations.columns": "ColumnEncoder:encoder",
    "representations.convolutions": "Convolutions",
    "representations.curves": "Derivative",
    "representations.filling": "Filling",
    "representations.forest": "ForestLeaves",
    "representations.images": "GradientDirections",
    "representations.quantiles": "IntervalQuantiles",
    "representations.ranks": "ColumnRanks RowRanks",
    "representations.readings": "AmongOthers",
    "representations.scalings": "Scaling",
    "representations.sparse": "SparseCoordinates",
    "solvers.base": "Expansion:expansion",
    "solvers.local.expansion": "LocalExpansion:local_expansion Ridges",
    "solvers.local.trees": "Tree",
    "solvers.members": "Expansion:expansion",
    "views": "View:view",
}


class _OldModules:
    """An import finder and loader. It comes last, so it is asked only for what does not exist."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if any(f"ksda.{old}.".startswith(f"{name}.") for old in (*MOVED, *OLD_PARTS)):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.removeprefix("ksda.")
        home, names = MOVED.get(old, ("", ""))
        for name in names.split():
            setattr(module, name, getattr(import_module(f"ksda.{home}"), name))
        for name, _, kind in (each.partition(":") for each in OLD_PARTS.get(old, "").split()):
            migrations = import_module("ksda.persistence.migrations")  # too slow for the top
            setattr(module, name, type(name, (migrations.PickledPart,), {"kind": kind or name}))


def serve_old_modules() -> None:
    sys.meta_path.append(_OldModules())
