"""The splits and the rival that the benchmarks share."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import (
    GridSearchCV,
    LeaveOneGroupOut,
    RepeatedStratifiedKFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    train_test_split,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

SMALL_TABLES = [
    "breastcancer",
    "ecoli",
    "glass",
    "haberman",
    "ionosphere",
    "pima",
    "sonar",
    "vehicle",
    "yeast",
]


def load(path: Path):
    with np.load(path) as arrays:
        return arrays["X"].astype(np.float64), arrays["y"]


def suite_splits(folder: Path, first_seed: int = 0):
    """Yield (name, seed, (X_train, X_test, y_train, y_test)). Experiment on seeds from 100."""
    paths = sorted((folder / "suite").glob("*.npz"))
    if not paths:
        raise SystemExit(f"No .npz files in {folder / 'suite'}.")
    for path in paths:
        X, y = load(path)
        n_train = min(1000, int(0.7 * len(y)))
        sizes = {"train_size": n_train, "test_size": min(3000, len(y) - n_train)}
        for seed in range(first_seed, first_seed + (3 if len(y) < 1100 else 1)):
            yield path.stem, seed, train_test_split(X, y, stratify=y, random_state=seed, **sizes)


def field_splits(folder: Path, kind: str, first_seed: int = 0):
    """Yield (name, seed, frame, labels, groups, training rows, test rows)."""
    paths = sorted((folder / "field" / kind).glob("*.parquet"))
    if not paths:
        raise SystemExit(f"No .parquet files in {folder / 'field' / kind}.")
    for path in paths:
        frame = pd.read_parquet(path)
        y, rows = pd.factorize(frame.pop("class"), sort=True)[0], np.arange(len(frame))
        groups = pd.factorize(frame.pop("group"), sort=True)[0] if "group" in frame else None
        n_train = min(1000, int(0.7 * len(y)))
        sizes = {"train_size": n_train, "test_size": min(2000, len(y) - n_train)}
        n_seeds = 5 if len(y) < 300 else 2 if len(y) < 1100 else 1
        for seed in range(first_seed, first_seed + n_seeds):
            if groups is None:
                split = train_test_split(rows, stratify=y, random_state=seed, **sizes)
            else:
                splitter = StratifiedGroupKFold(3, shuffle=True, random_state=seed)
                split = next(splitter.split(rows, y, groups))
            yield path.stem, seed, frame, y, groups, *split


def series_splits(folder: Path, seed: int):
    """Yield (name, X, y, None, training rows, test rows) for each set of equal lengths.

    The archive's two parts are pooled, and drawn anew in the same sizes, up to 700 and 400.
    """
    for path in sorted((folder / "series").glob("*.npz")):
        with np.load(path) as arrays:
            X, y = (np.concatenate([arrays[f"{n}_train"], arrays[f"{n}_test"]]) for n in "Xy")
            sizes = {"train_size": min(len(arrays["y_train"]), 700)}
            sizes["test_size"] = min(len(arrays["y_test"]), 400)
        if not np.isnan(X).any():
            split = train_test_split(np.arange(len(y)), stratify=y, random_state=seed, **sizes)
            yield path.stem, X, y, None, *split


def saliva_splits(folder: Path, seed: int, *, by_person: bool):
    """Yield (name, X, y, groups, training rows, test rows) for three folds of Raman spectra.

    Unless they are `by_person`, the folds are RamanBench's, and the fit is not told the people.
    """
    with np.load(folder / "designs" / "covid_saliva.npz") as arrays:
        X, y, people = arrays["X"].astype(float), arrays["y"], arrays["groups"]
    if by_person:
        for split in StratifiedGroupKFold(3, shuffle=True, random_state=seed).split(X, y, people):
            yield "people held out", X, y, people, *split
    else:
        for split in RepeatedStratifiedKFold(n_splits=3, n_repeats=1, random_state=seed).split(
            X, y
        ):
            yield "RamanBench's folds", X, y, None, *split


def batch_splits(folder: Path):
    """Yield (name, frame, y, batches, training rows, test rows), with each batch held out."""
    gut = pd.read_parquet(folder / "designs" / "crc_wirbel.parquet")
    cells = folder / "real" / "stem_cells"
    sheet = pd.read_csv(cells / "sheet.csv", index_col=0)
    genes = pd.read_csv(cells / "genes.csv", index_col=0).T.loc[sheet.index]
    studies = {
        "crc_wirbel": (gut.drop(columns=["class", "batch"]), gut["class"], gut["batch"]),
        "stem_cells": (genes, sheet["celltype"], sheet["study"]),
    }
    for name, (frame, y, batches) in studies.items():
        for split in LeaveOneGroupOut().split(frame, y, batches):
            yield name, frame, y.to_numpy(), batches.to_numpy(), *split


def take(X, rows):
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else None if X is None else X[rows]


def text_columns(frame):
    return list(frame.select_dtypes(exclude=["number", "bool"]))


def as_numbers(frame, train):
    """Training medians in the gaps, and a column for each category of the training rows."""
    text = frame[text_columns(frame)].astype(object).fillna("").astype(str)
    numbers = frame.drop(columns=text.columns).astype(float)
    parts = [numbers.fillna(numbers.iloc[train].median()).fillna(0).to_numpy()]
    parts += [text[[name]].to_numpy() == np.unique(text[name].iloc[train]) for name in text]
    return np.hstack(parts)


def tuned_svc(n_features: int, seed: int = 0):
    grid = {"C": [0.1, 1, 10, 100, 1000], "gamma": np.array([1 / 16, 1 / 4, 1, 4, 16]) / n_features}
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    return make_pipeline(StandardScaler(), GridSearchCV(SVC(), grid, cv=folds, n_jobs=2))


def best_svc(search):
    """An unfitted SVC with the parameters that `tuned_svc` found."""
    return make_pipeline(StandardScaler(), SVC(**search[-1].best_params_))


def warm_up(*models):
    """Start the rival's worker processes and finish everyone's imports before any timing."""
    X, y = np.random.default_rng(0).normal(size=(500, 12, 12)), np.arange(500) % 2
    tuned_svc(4).fit(X[:100, 0, :4], y[:100])
    for model in models:  # a table, curves and images, so that every loop is compiled
        for rows in (X[:, 0], X.reshape(500, -1).cumsum(axis=1), X.cumsum(axis=1).cumsum(axis=2)):
            model.fit(rows.reshape(500, -1), y)
