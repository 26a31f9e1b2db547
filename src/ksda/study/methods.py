"""The methods that the commands know by name."""

from collections.abc import Collection, Iterable
from typing import Any

from ksda.estimators.classical.classifiers import RDA, GaussianMixtureClassifier
from ksda.estimators.classical.projections import APAC, SDA
from ksda.estimators.kernel import KDA, KNDA, KSDA
from ksda.study.baselines import PLSDA, TunedProjection, TunedSVM

DEFAULTS = {"ksda": KSDA, "kda": KDA, "knda": KNDA}
_CRITERIA = {"h": "homoscedastic", "f": "fisher", "b": "bregman", "cv": "cv"}
_DIRECT = {
    "default": KSDA,
    **DEFAULTS,
    "mog": GaussianMixtureClassifier,
    "ksvm": TunedSVM,
    "plsda": PLSDA,
    "rda": RDA,
}
KERNEL_METHODS = tuple(f"{family}_{criterion}" for family in DEFAULTS for criterion in _CRITERIA)
PAPER_METHODS = (
    *KERNEL_METHODS,
    *("mog", "ksvm", "kpca", "pca", "lda", "nda", "apac", "hlda", "lpp", "rda", "sda"),
)


def classifies_directly(name: str) -> bool:
    return name in _DIRECT


def make_method(name: str, classifier: str = "nearest_mean") -> Any:
    """`classifier` is the rule for the methods that only project."""
    if name in _DIRECT:
        return _DIRECT[name]()
    if name in KERNEL_METHODS:
        family, criterion = name.split("_")
        return DEFAULTS[family](criterion=_CRITERIA[criterion], classifier=classifier)
    if name in ("sda", "apac"):
        return (SDA if name == "sda" else APAC)(classifier=classifier)
    return TunedProjection(name, classifier)


def chosen_names(what: str, asked: Iterable[str], known: Collection[str]) -> list[str]:
    names = list(dict.fromkeys(name.strip().lower() for name in asked if name.strip()))
    for name in names or [""]:
        if name not in known:
            raise ValueError(f"There is no {what} named {name!r}. Choose from {', '.join(known)}.")
    return names
