"""The paper's data sets, read from a folder and split as its protocols say."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ksda._utils.arrays import Floats, Indices, known_medians
from ksda.inputs.files.reading import read_dataset
from ksda.inputs.files.roles import Roles
from ksda.inputs.sheet import listed
from ksda.study.splits import Split, make_splits

DATASETS = ("eth80", "ar", "spdm", "monk1", "monk2", "monk3", "ionosphere", "pima", "mnist")
_MNIST_ROWS_A_DIGIT = 3000
_CHEAP_ROWS = 5000
_CHEAP_KERNEL_ROWS = 1000
_CHEAP_FOLDS = 10


@dataclass(frozen=True, eq=False)
class Protocol:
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


def load_protocol(name: str, paths: list[Path]) -> Protocol:
    parts = [read_dataset(path, Roles(groups_if_present="groups")) for path in paths]
    if any(part.schema.encoding.features != parts[0].schema.encoding.features for part in parts):
        raise ValueError(f"{paths[0]} and {paths[1]} do not have the same feature columns.")
    X = np.vstack([part.features for part in parts])
    X = np.where(np.isnan(X), known_medians(parts[0].features), X)
    labels = np.unique(np.concatenate([part.y for part in parts]), return_inverse=True)[1]
    if len(parts) == 1:
        groups = parts[0].groups
        if groups is None:
            raise ValueError(f"{paths[0]} needs `groups`, or must be split into _train and _test.")
        held = (groups == group for group in np.unique(groups))
        return Protocol(X, labels, groups, [(np.flatnonzero(~h), np.flatnonzero(h)) for h in held])
    _check_classes(paths, *(set(map(str, np.unique(part.y))) for part in parts))
    train, test = np.split(np.arange(len(X)), [len(parts[0].y)])
    if name == "mnist":
        train = _subsample(train, labels, _MNIST_ROWS_A_DIGIT)
        X /= 255
    if name == "pima":
        spreads = X[train].std(axis=0)
        X = (X - X[train].mean(axis=0)) / np.where(spreads > 0, spreads, 1.0)
    return Protocol(X, labels, None, [(train, test)])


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
