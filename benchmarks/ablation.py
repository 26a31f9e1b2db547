"""What each part of the default adds, on splits other than the reported ones."""

import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.measure import data_parser, show
from benchmarks.protocol import as_numbers, field_splits, series_splits
from ksda import KSDA
from ksda.auto import policy

CURVES, TABLES = ("spectra", "mixtures", "series"), ("omics", "markers", "tables")
FIRST_SEEDS = (200, 300, 400)
# Made-up panels: rows, columns, how many of those matter, and by how many SD.
MARKERS = [(60, 2000, 5, 1.5), (60, 2000, 200, 0.4), (200, 2000, 10, 0.8), (100, 10_000, 30, 1.0)]


def without(*words):
    return {"RECIPES": [r for r in policy.RECIPES if not any(word in r.name for word in words)]}


# Each changes these constants of the policy, and is run on these kinds of data.
VARIANTS = {
    "the default": (without(), CURVES + TABLES),
    "no linear kernel": (without("linear"), CURVES),
    "no derivatives": (without("derivative"), CURVES),
    "no convolutions": (without("convolutions"), CURVES),
    "no shapelets": (without("shapelets"), CURVES),
    "no shapelets of the slope": (without("slope"), CURVES),
    "no interval quantiles": (without("quantiles"), CURVES),
    "no ranks": (without("ranks"), ("omics",)),
    "no forest": (without("forest"), TABLES),
    "no learned scales": ({"LEARNING_STEPS": ()}, ("spectra", *TABLES)),
    "no F statistic": ({"COLUMNS_FOR_F": np.inf}, ("spectra", "omics", "markers")),
    "no homoscedastic width": ({"CRITERION_TOLERANCE": 0}, TABLES),
}


def marker_splits(seed):
    random = np.random.default_rng(seed)
    for n_rows, n_columns, n_markers, shift in MARKERS:
        rows = np.arange(n_rows + 600)
        X, y = random.normal(size=(len(rows), n_columns)), rows % 2
        X[:, random.choice(n_columns, n_markers, replace=False)] += shift * y[:, None]
        yield f"{n_markers} of {n_columns}", X, y, None, rows[:n_rows], rows[n_rows:]


def mixture_splits(seed):
    """Spectra that are sums of twelve overlapping bands. The class is a trace of one band."""
    random, rows = np.random.default_rng(seed), np.arange(700)
    bands, y = np.exp(-((np.arange(100) - 9.0 * np.c_[:12]) ** 2) / 200), rows % 2
    for trace in (0.01, 0.1):
        amounts = 5 + random.normal(size=(len(rows), 12))
        amounts[:, 5] = 5 + trace * y
        yield f"a trace of {trace}", amounts @ bands, y, None, rows[:100], rows[100:]


def splits_of(folder, kind, first_seed):
    """Yield (name, X, y, groups, training rows, test rows)."""
    if kind == "series":
        yield from series_splits(folder, first_seed)
    elif kind == "mixtures":
        yield from mixture_splits(first_seed)
    elif kind == "markers":
        yield from marker_splits(first_seed)
    else:
        for name, seed, frame, y, groups, train, test in field_splits(folder, kind, first_seed):
            if seed < first_seed + 3:
                yield name, as_numbers(frame, train), y, groups, train, test


def measure(kind, name, X, y, groups, train, test):
    results, structure = {"kind": kind, "set": name}, "curve" if kind == "series" else "auto"
    warnings.simplefilter("ignore", UserWarning)
    for variant, (constants, kinds) in VARIANTS.items():
        if kind in kinds:
            with patch.multiple(policy, **constants):
                model = KSDA(structure=structure, n_jobs=1)
                model.fit(X[train], y[train], None if groups is None else groups[train])
            results[variant] = 100 * model.score(X[test], y[test])
    return results


if __name__ == "__main__":
    folder = data_parser(__doc__).parse_args().data
    splits = (
        (kind, *split)
        for kind in CURVES + TABLES
        for seed in FIRST_SEEDS
        for split in splits_of(folder, kind, seed)
    )
    results = pd.DataFrame(Parallel(2)(delayed(measure)(*split) for split in splits))
    means = results.groupby(["kind", "set"], sort=False).mean().groupby("kind", sort=False).mean()
    show(means[["the default"]].T)
    show(means.sub(means["the default"], axis=0).T.reindex(list(VARIANTS)[1:]))
