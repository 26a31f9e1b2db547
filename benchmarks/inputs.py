"""Frames beside medians and one-hot columns, and sparse matrices beside a linear SVM."""

import multiprocessing
import resource
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import ksda
from benchmarks.measure import data_parser, show, trial
from benchmarks.protocol import as_numbers, field_splits, text_columns


def frames(folder, first_seed):
    """Tables without text or gaps are the same numbers either way, and are skipped."""
    results = []
    for name, _, frame, y, _, train, test in field_splits(folder, "tables", first_seed):
        if not text_columns(frame) and not frame.isna().any(axis=None):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            fitted = ksda.KSDA().fit(frame.iloc[train], y[train])
            ksda.save(fitted, path := Path(scratch) / "model.ksda")
            predicted = ksda.load(path).predict(frame.iloc[test])
        assert (predicted == fitted.predict(frame.iloc[test])).all()
        X = as_numbers(frame, train)
        by_hand = ksda.KSDA().fit(X[train], y[train]).score(X[test], y[test])
        results.append({"set": name, "frame": np.mean(predicted == y[test]), "by hand": by_hand})
    table = 100 * pd.DataFrame(results).groupby("set").mean()
    table.loc["mean"] = table.mean()
    show(table.assign(gain=table["frame"] - table["by hand"]))


def words(folder, first_seed):
    results = []
    svm = GridSearchCV(
        make_pipeline(TfidfTransformer(), LinearSVC()), {"linearsvc__C": [0.1, 1, 10, 100]}
    )
    for seed in range(first_seed, first_seed + 5):
        _, _, frame, y, _, train, test = next(field_splits(folder, "text", seed))
        X = sparse.csr_array(frame.to_numpy())
        for method, model in (("KSDA", ksda.KSDA()), ("linear SVM on tf-idf", svm)):
            results.append({"method": method} | trial(model, X[train], X[test], y[train], y[test]))
    show(pd.DataFrame(results).groupby("method").mean())


def _fit_wide():
    random, y = np.random.default_rng(0), np.arange(3000) % 2
    own = 50 * y[:, None] + random.integers(100, size=(3000, 20))
    columns = np.c_[own, random.integers(500_000, size=(3000, 480))]
    places = np.repeat(np.arange(3000), 500), columns.ravel()
    X = sparse.csr_array((np.ones(columns.size), places), (3000, 500_000))
    found = trial(ksda.KSDA(), X[:2000], X[2000:], y[:2000], y[2000:])
    return found | {"process's peak MiB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


def wide(folder, first_seed):
    """2,000 × 500,000 with 500 values a row, in a process that has done nothing else."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        show(pd.DataFrame([pool.submit(_fit_wide).result()]))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (wide, words, frames)}
    parser = data_parser(__doc__)
    parser.add_argument("--first-seed", type=int, default=0, help="use 100 or more to experiment")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in arguments.only:
        print(f"\n## {name}\n", flush=True)
        parts[name](arguments.data, arguments.first_seed)
