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

CURVES, TABLES = ("spectra", "series"), ("omics", "tables")
FIRST_SEED = 200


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
    "no F statistic": ({"COLUMNS_FOR_F": np.inf}, ("spectra", "omics")),
    "no homoscedastic width": ({"CRITERION_TOLERANCE": 0}, TABLES),
}


def splits_of(folder, kind):
    """Yield (name, X, y, groups, training rows, test rows)."""
    if kind == "series":
        yield from series_splits(folder, FIRST_SEED)
        return
    for name, seed, frame, y, groups, train, test in field_splits(folder, kind, FIRST_SEED):
        if seed < FIRST_SEED + 3:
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
    splits = ((kind, *split) for kind in CURVES + TABLES for split in splits_of(folder, kind))
    results = pd.DataFrame(Parallel(2)(delayed(measure)(*split) for split in splits))
    means = results.groupby(["kind", "set"], sort=False).mean().groupby("kind", sort=False).mean()
    show(means[["the default"]].T)
    show(means.sub(means["the default"], axis=0).T.reindex(list(VARIANTS)[1:]))
