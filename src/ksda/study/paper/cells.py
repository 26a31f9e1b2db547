"""Computing the cells of the paper's tables: one fit for each fold, under all four classifiers."""

import time
import warnings
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from ksda._utils.arrays import Mask
from ksda._utils.workers import parse_budget
from ksda.core.rules import RULE_NAMES, fit_rule
from ksda.study.fitting import fit_with_groups
from ksda.study.jobs import Outcome, Trial, run_jobs
from ksda.study.methods import KERNEL_METHODS, classifies_directly, make_method
from ksda.study.paper.datasets import Protocol
from ksda.study.splits import Split

_ALWAYS_IN_FULL = ("ksda_h", "kda_h", "default")
_KERNEL_BASED = (*KERNEL_METHODS, "ksvm", "kpca", "default")
_CHEAP_LANDMARKS = 1000
# A fit on more rows than this gets the machine to itself.
_ROWS_RUN_ALONE = 10_000


@dataclass(frozen=True, eq=False)
class Cell:
    """One method on one data set. `hits` marks the test rows that each classifier got right."""

    hits: dict[str, Mask]
    seconds: float
    shortcut: str
    error: str = ""


def compute_cells(
    name: str,
    full: Protocol,
    methods: list[str],
    effort: str,
    n_jobs: int | None,
    checkpoint: Path | None,
) -> dict[str, Cell]:
    """`effort` is "full", "cheap", or "auto", which is full only for `_ALWAYS_IN_FULL`."""
    source = joblib.hash((full.X, full.labels, full.groups, version("ksda")))
    batches: dict[bool, dict[str, Trial]] = {False: {}, True: {}}
    plans = {}
    for method in methods:
        in_full = effort == "full" or (effort == "auto" and method in _ALWAYS_IN_FULL)
        protocol = full if in_full else full.cheaper(for_kernels=method in _KERNEL_BASED)
        n_rows = max(len(train) for train, _ in protocol.splits)
        model, shortcut = _model(method, protocol, n_rows)
        jobs: dict[str, Trial] = {
            f"{name} {method} {shortcut} {fold} {source}": partial(
                _fold, method, model, protocol, split
            )
            for fold, split in enumerate(protocol.splits)
        }
        batches[n_rows > _ROWS_RUN_ALONE] |= jobs
        plans[method] = list(jobs), protocol, shortcut
    outcomes: dict[str, Outcome] = {}
    for alone, batch in batches.items():
        outcomes |= run_jobs(batch, 1 if alone else n_jobs, checkpoint, verbose=True, label=name)
    return {
        method: _cell([outcomes[key] for key in keys], protocol, shortcut)
        for method, (keys, protocol, shortcut) in plans.items()
    }


def _model(method: str, protocol: Protocol, n_rows: int) -> tuple[Any, str]:
    model, shortcuts = make_method(method), [protocol.shortcut]
    if method in KERNEL_METHODS:
        # The paper's method is exact, so use the exact solver whenever its matrices fit in memory:
        # about 2.6 of rows × rows, or 16 for KNDA.
        budget, is_knda = int(1.7 * parse_budget("auto")), method.startswith("knda")
        if is_knda and protocol.shortcut and n_rows > _CHEAP_LANDMARKS:
            model.set_params(n_landmarks=_CHEAP_LANDMARKS)
            shortcuts.append(f"{_CHEAP_LANDMARKS:,} landmarks")
        elif 8 * n_rows**2 * (16 if is_knda else 2.6) < budget - 2**28:
            model.set_params(solver="exact", max_memory=budget)
        else:
            model.set_params(solver="nystrom")
            shortcuts.append("landmarks")
    return model, ", ".join(filter(None, shortcuts))


def _fold(method: str, model: Any, protocol: Protocol, split: Split) -> Outcome:
    train, test = split
    X, labels = protocol.X[train], protocol.labels[train]
    groups = None if protocol.groups is None else protocol.groups[train]
    start = time.perf_counter()
    with warnings.catch_warnings():
        # The Bregman and Fisher criteria often end at their bound; the tables show the result.
        warnings.simplefilter("ignore", ConvergenceWarning)
        fitted = fit_with_groups(clone(model), X, labels, groups)
    outcome: Outcome = {"seconds": time.perf_counter() - start}
    if classifies_directly(method):
        guesses = dict.fromkeys(RULE_NAMES, fitted.predict(protocol.X[test]))
    else:
        known, new = fitted.transform(X), fitted.transform(protocol.X[test])
        classes, numbers = np.unique(labels, return_inverse=True)
        guesses = {"nearest_mean": fitted.predict(protocol.X[test])}
        for rule in RULE_NAMES[1:]:
            guesses[rule] = classes[fit_rule(rule, known, numbers, numbers, classes).predict(new)]
    truth = protocol.labels[test]
    return outcome | {rule: test[guess != truth].tolist() for rule, guess in guesses.items()}


def _cell(outcomes: list[Outcome], protocol: Protocol, shortcut: str) -> Cell:
    for outcome in outcomes:
        if "error" in outcome:
            return Cell({}, np.nan, shortcut, outcome["error"])
    tested = np.sort(np.concatenate([test for _, test in protocol.splits]))
    hits = {
        rule: ~np.isin(tested, [row for outcome in outcomes for row in outcome[rule]])
        for rule in RULE_NAMES
    }
    return Cell(hits, float(np.mean([outcome["seconds"] for outcome in outcomes])), shortcut)
