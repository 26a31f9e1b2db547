"""The comparison in the paper's supplement: its data sets, its protocols and its cells."""

import time
import warnings
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

import joblib
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import binomtest
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ksda._utils.arrays import Floats, Indices, Mask, known_medians
from ksda._utils.workers import parse_budget
from ksda.core.rules import RULE_NAMES, fit_rule
from ksda.data.design import NONE
from ksda.data.notes import listed
from ksda.data.prepared import Prepared, prepare
from ksda.data.sets import as_codes
from ksda.data.steps import Wishes
from ksda.io.layout import Layout
from ksda.io.opening import open_table
from ksda.io.reading import read_files
from ksda.study.baselines import DIRECT, KERNEL_METHODS, PAPER_METHODS, make_method
from ksda.study.comparison import Job, Outcome, run_jobs
from ksda.study.folds import Split, fit_with_groups, make_splits
from ksda.study.ranking import rank

# --- The data sets, split as the paper says ---

DATASETS = ("eth80", "ar", "spdm", "monk1", "monk2", "monk3", "ionosphere", "pima", "mnist")
_MNIST_ROWS_A_DIGIT = 3000
_CHEAP_ROWS = 5000
_CHEAP_KERNEL_ROWS = 1000
_CHEAP_FOLDS = 10


@dataclass(frozen=True, eq=False)
class PaperSet:
    """A data set and its folds. `shortcut` says how they are cheaper than the paper's, if so."""

    X: Floats
    labels: Indices
    groups: NDArray[Any] | None
    splits: list[Split]
    shortcut: str = ""

    def cheaper(self, *, for_kernels: bool) -> Self:
        """At most ten folds, and a cap on the training rows, which is lower for kernel methods."""
        splits, shortcuts = self.splits, []
        if len(splits) > _CHEAP_FOLDS:
            splits = make_splits(self.labels, self.groups, _CHEAP_FOLDS)
            shortcuts.append(f"{len(splits)} folds by group")
        most = _CHEAP_KERNEL_ROWS if for_kernels and len(splits) > 1 else _CHEAP_ROWS
        if max(len(train) for train, _ in splits) > most:
            each = max(most // (self.labels.max() + 1), 2)
            splits = [(_subsample(train, self.labels, each), test) for train, test in splits]
            shortcuts.append(f"{len(splits[0][0]):,} training rows")
        return replace(self, splits=splits, shortcut=", ".join(shortcuts))


def find_files(folder: Path, name: str) -> list[Path]:
    """A training and a test file, or one file with groups, or nothing."""
    for stems in ((f"{name}_train", f"{name}_test"), (name,)):
        for suffix in (".npz", ".csv"):
            paths = [folder / f"{stem}{suffix}" for stem in stems]
            if all(path.is_file() for path in paths):
                return paths
    return []


def load_protocol(name: str, paths: list[Path]) -> PaperSet:
    """Two files are a training and a test set. In one file, each group is held out in turn."""
    parts = list(map(_read, paths))
    if len({tuple(part.schema.first.encoding.feature_names) for part in parts}) > 1:
        raise ValueError(f"{paths[0]} and {paths[1]} do not have the same feature columns.")
    X = np.vstack([part.features for part in parts])
    X = np.where(np.isnan(X), known_medians(parts[0].features), X)
    labels = as_codes(np.concatenate([part.y for part in parts]))
    if len(parts) == 1:
        groups = parts[0].groups
        if groups is None:
            raise ValueError(f"{paths[0]} needs `groups`, or must be split into _train and _test.")
        return PaperSet(X, labels, groups, list(LeaveOneGroupOut().split(X, labels, groups)))
    _check_classes(paths, *(set(map(str, np.unique(part.y))) for part in parts))
    train, test = np.split(np.arange(len(X)), [len(parts[0].y)])
    if name == "mnist":
        train = _subsample(train, labels, _MNIST_ROWS_A_DIGIT)
        X /= 255
    if name == "pima":
        X = np.asarray(StandardScaler().fit(X[train]).transform(X))
    return PaperSet(X, labels, None, [(train, test)])


def _read(path: Path) -> Prepared:
    """The folds are the paper's, so no subjects are looked for."""
    groups = open_table(path, Layout()).look_for("groups") or NONE
    data = read_files({path.stem: path}, Layout.asked(groups=groups))
    return prepare(data, Wishes(structure="table"))


def _check_classes(paths: list[Path], taught: set[str], tested: set[str]) -> None:
    problem = (
        f"{paths[1]} has the classes {listed(sorted(tested - taught))}, but {paths[0]} has only "
        f"{listed(sorted(taught))}."
    )
    if tested.isdisjoint(taught):
        raise ValueError(f"{problem} Spell the labels alike in both.")
    if not tested <= taught:
        warnings.warn(f"{problem} Their rows count as errors.", stacklevel=2)


def _subsample(rows: Indices, labels: Indices, each: int) -> Indices:
    shuffled = np.random.default_rng(0).permutation(rows)
    by_class = [shuffled[labels[shuffled] == label][:each] for label in np.unique(labels)]
    return np.sort(np.concatenate(by_class))


# --- The cells ---
# Each fold has one fit, which serves all four classifiers.

_ALWAYS_IN_FULL = ("ksda_h", "kda_h", "default")
_KERNEL_BASED = (*KERNEL_METHODS, "ksvm", "kpca", "default")
_CHEAP_LANDMARKS = 1000
# HLDA takes a matrix logarithm for each pair of classes. With more classes than this that takes
# hours, so its cheap protocol is on a few principal components.
_HLDA_CLASSES, _CHEAP_COMPONENTS = 50, 100
# A fit on more rows than this gets the machine to itself.
_ROWS_RUN_ALONE = 10_000


class Cell(NamedTuple):
    """One method on one data set. `hits` marks the test rows that each classifier got right."""

    hits: dict[str, Mask]
    seconds: float
    shortcut: str
    error: str = ""


def compute_cells(
    name: str,
    paths: list[Path],
    methods: list[str],
    effort: str,
    n_jobs: int | None,
    checkpoint: Path | None,
) -> dict[str, Cell]:
    """`effort` is "full", "cheap", or "auto", which is full only for `_ALWAYS_IN_FULL`."""
    full = load_protocol(name, paths)
    source = joblib.hash((full.X, full.labels, full.groups, version("ksda")))
    batches: dict[bool, dict[str, Job]] = {False: {}, True: {}}
    plans = {}
    for method in methods:
        in_full = effort == "full" or (effort == "auto" and method in _ALWAYS_IN_FULL)
        protocol = full if in_full else full.cheaper(for_kernels=method in _KERNEL_BASED)
        n_rows = max(len(train) for train, _ in protocol.splits)
        model, shortcut = _model(method, protocol, n_rows, in_full=in_full)
        keys = [f"{name} {method} {shortcut} {n} {source}" for n in range(len(protocol.splits))]
        jobs = [partial(_fold, method, model, protocol, split) for split in protocol.splits]
        batches[n_rows > _ROWS_RUN_ALONE].update(zip(keys, jobs, strict=True))
        plans[method] = keys, protocol, shortcut
    outcomes: dict[str, Outcome] = {}
    for alone, batch in batches.items():
        outcomes |= run_jobs(batch, 1 if alone else n_jobs, checkpoint, verbose=True, label=name)
    return {
        method: _cell([outcomes[key] for key in keys], protocol, shortcut)
        for method, (keys, protocol, shortcut) in plans.items()
    }


def _model(method: str, protocol: PaperSet, n_rows: int, *, in_full: bool) -> tuple[Any, str]:
    model, shortcuts = make_method(method), [protocol.shortcut]
    is_wide = min(n_rows, protocol.X.shape[1]) > _CHEAP_COMPONENTS
    if method == "hlda" and is_wide and protocol.labels.max() >= _HLDA_CLASSES and not in_full:
        model = make_pipeline(PCA(_CHEAP_COMPONENTS, svd_solver="full"), model)
        shortcuts.append(f"{_CHEAP_COMPONENTS} principal components")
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


def _fold(method: str, model: Any, protocol: PaperSet, split: Split) -> Outcome:
    """The seconds of the fit, and for each classifier the test rows that it got wrong."""
    train, test = split
    X, labels = protocol.X[train], protocol.labels[train]
    groups = None if protocol.groups is None else protocol.groups[train]
    start = time.perf_counter()
    # The Bregman and Fisher criteria often end at their bound; the tables show the result.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = fit_with_groups(clone(model), X, labels, groups)
    outcome: Outcome = {"seconds": time.perf_counter() - start}
    if method in DIRECT:
        guesses = dict.fromkeys(RULE_NAMES, fitted.predict(protocol.X[test]))
    else:
        known, new = fitted.transform(X), fitted.transform(protocol.X[test])
        classes, numbers = np.unique(labels, return_inverse=True)
        guesses = {"nearest_mean": fitted.predict(protocol.X[test])}
        for rule in RULE_NAMES[1:]:
            guesses[rule] = classes[fit_rule(rule, known, numbers, numbers, classes).predict(new)]
    truth = protocol.labels[test]
    return outcome | {rule: test[guess != truth].tolist() for rule, guess in guesses.items()}


def _cell(outcomes: list[Outcome], protocol: PaperSet, shortcut: str) -> Cell:
    for outcome in outcomes:
        if "error" in outcome:
            return Cell({}, np.nan, shortcut, outcome["error"])
    tested = np.sort(np.concatenate([test for _, test in protocol.splits]))
    sums = pd.DataFrame(outcomes).sum()  # which joins the folds' lists of mistakes
    hits = {rule: ~np.isin(tested, sums[rule]) for rule in RULE_NAMES}
    return Cell(hits, sums["seconds"] / len(outcomes), shortcut)


# --- The figures of the tables ---

Cells = dict[str, dict[str, Cell]]  # by data set, then by method
KEYS = ["classifier", "dataset", "method"]
_SIGNIFICANCE = 0.05


def accuracies(results: Cells) -> pd.DataFrame:
    """A row for each classifier and cell, with the `published` accuracy beside ours.

    `is_best` marks those that cannot be told from the best of the paper's methods on that data set.
    """
    rows = []
    for rule, (dataset, cells) in product(RULE_NAMES, results.items()):
        hits = {method: cell.hits[rule] for method, cell in cells.items() if not cell.error}
        best = max((hits[name] for name in hits if name in PAPER_METHODS), key=np.sum, default=None)
        for method, cell in cells.items():
            accuracy = np.nan if cell.error else 100 * hits[method].mean()
            is_best = best is not None and not cell.error and is_as_good(hits[method], best)
            rows.append((rule, dataset, method, accuracy, is_best, *cell[1:]))
    table = pd.DataFrame(rows, columns=[*KEYS, "accuracy", "is_best", *Cell._fields[1:]])
    return table.merge(_published("accuracy"), how="left")


def mean_ranks(table: pd.DataFrame) -> pd.DataFrame:
    """From one classifier's `accuracies`. Empty without two data sets and two of the methods.

    `is_best` marks those that Holm's test cannot tell from the first.
    """
    own = table[table["method"].isin(PAPER_METHODS)]
    scores = own.pivot(index="dataset", columns="method", values="accuracy").dropna(axis=1)
    if min(scores.shape) < 2:
        return pd.DataFrame()
    ranking = rank(scores)
    ranks = ranking.mean_ranks.reset_index().assign(classifier=table["classifier"].iloc[0])
    worse = ranking.holm.index[ranking.holm["significant"]]
    return ranks.assign(is_best=~ranks["method"].isin(worse)).merge(_published("ranks"))


def is_as_good(hits: Mask, best: Mask) -> bool:
    """Whether McNemar's exact test fails to find `hits` worse than `best`."""
    wins, losses = int(np.sum(hits & ~best)), int(np.sum(best & ~hits))
    return wins >= losses or bool(binomtest(wins, wins + losses).pvalue >= _SIGNIFICANCE)


def _published(what: str) -> pd.DataFrame:
    figures = pd.read_csv(Path(__file__).with_name(f"published_{what}.csv"))
    return figures.rename(columns={"accuracy": "published", "mean_rank": "published"})
