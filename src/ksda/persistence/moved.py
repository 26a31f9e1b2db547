"""Names that a released version had in another module, so that its pickles still open.

Each old module is made when something first imports it.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# Old module: {old name: where it is now}. Never remove a line.
MOVED = {
    "classifiers.duels": {
        "Duels": "classifiers.one_vs_one.OneVsOne",
        "Hyperplane": "classifiers.one_vs_one.Hyperplane",
    },
    "classifiers.facets": {"Facets": "classifiers.boundary.BoundaryHyperplanes"},
    "compute.memory": {"MemoryBudgetError": "_utils.errors.MemoryBudgetError"},
    "io.encoder": {"Encoder": "representations.columns.ColumnEncoder"},
    "io.guards": {"InputError": "_utils.errors.InputError"},
    "solvers.members": {"Expansion": "solvers.base.Expansion"},
    "study.ranking": {"Ranking": "evaluation.ranking.Ranking"},
    "views": {"View": "representations.scalings.Scaling"},
}


class _OldModules:
    """An import finder and loader. It comes last, so it is asked only for what does not exist."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if any(f"ksda.{old}.".startswith(f"{name}.") for old in MOVED):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for name, home in MOVED.get(module.__name__.removeprefix("ksda."), {}).items():
            path, _, new_name = home.rpartition(".")
            setattr(module, name, getattr(import_module(f"ksda.{path}"), new_name))


def serve_old_modules() -> None:
    sys.meta_path.append(_OldModules())
