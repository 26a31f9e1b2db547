"""What each part of the default adds, on splits other than the reported ones."""

import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.measure import data_parser, show
from benchmarks.protocol import as_numbers, field_splits
from ksda import KSDA
from ksda.auto import policy

CURVES, TABLES = ("spectra", "signals"), ("omics", "tables")


def without(*words):
    return {"RECIPES": [r for r in policy.RECIPES if not any(word in r.name for word in words)]}


# Each changes these constants of the policy, and is run on these kinds of data.
VARIANTS = {
    "the default": (without(), CURVES + TABLES),
    "no SNV or derivatives": (without("SNV", "derivative"), CURVES),
    "no convolutions": (without("convolutions"), CURVES),
    "no interval quantiles": (without("quantiles"), CURVES),
    "no ranks": (without("ranks"), TABLES),
    "no forest": (without("forest"), TABLES),
    "no scales from labels": ({"LEARNING_ROUNDS": (), "COLUMNS_FOR_F": np.inf}, CURVES + TABLES),
    "one member": ({"MOST_MEMBERS": 1}, CURVES + TABLES),
    "the columns alone": ({"RECIPES": []}, CURVES + TABLES),
}


def measure(kind, name, _, frame, y, groups, train, test):
    X, results = as_numbers(frame, train), {"kind": kind, "set": name}
    warnings.simplefilter("ignore", UserWarning)
    for variant, (constants, kinds) in VARIANTS.items():
        if kind in kinds:
            with patch.multiple(policy, **constants):
                model = KSDA(n_jobs=1).fit(
                    X[train], y[train], None if groups is None else groups[train]
                )
            results[variant] = 100 * model.score(X[test], y[test])
    return results


if __name__ == "__main__":
    folder = data_parser(__doc__).parse_args().data
    splits = (
        (kind, *split) for kind in CURVES + TABLES for split in field_splits(folder, kind, 200)
    )
    results = pd.DataFrame(Parallel(2)(delayed(measure)(*split) for split in splits))
    means = results.groupby(["kind", "set"], sort=False).mean().groupby("kind", sort=False).mean()
    show(means[["the default"]].T)
    show(means.sub(means["the default"], axis=0).T.loc[list(VARIANTS)[1:]])
